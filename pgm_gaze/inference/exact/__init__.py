"""Exact solvers: enumeration and the junction tree."""
