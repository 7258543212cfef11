"""Solvers based on minimum cuts."""
