"""Scenes: objects, the sentences that describe them, and the matching of words to objects."""
