"""Atomic writes, table readers and writers, and model files."""
