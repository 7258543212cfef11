"""Readers of eye trackers' exports. Each returns a recording and its trials."""
