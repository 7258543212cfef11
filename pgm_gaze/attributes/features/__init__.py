"""Image features on the grid, and their pooling under a mask."""
