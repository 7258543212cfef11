"""The methods that learn an attribute."""
