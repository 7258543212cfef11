"""Conversions to and from UAI files, networkx and pgmpy."""
