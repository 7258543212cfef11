"""Other libraries' solvers behind this package's interface."""
