"""Images of what an attribute model has learned."""
