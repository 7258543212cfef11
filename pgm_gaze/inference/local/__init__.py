"""Local search and sampling."""
