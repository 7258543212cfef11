"""Array types, numba decorators, ragged arrays, progress bars, parallelism and cross-validation."""
