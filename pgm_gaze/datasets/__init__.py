"""Readers of data directories and public data sets, and generators of synthetic data."""
