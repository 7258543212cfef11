"""The solver that selects another for each connected component."""
