"""Result tables as text."""
