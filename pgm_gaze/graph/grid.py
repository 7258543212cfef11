"""Four-connected grids with Potts edges, stored as images until a solver needs the flat arrays."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.jit import loop, unsigned
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import GraphArrays, freeze_arrays
from pgm_gaze.graph.checks import check_shape, convert_numbers, convert_scores
from pgm_gaze.graph.pairwise import assemble_arrays


class Grid(NamedTuple):
    """A batch of equally sized grids, as read-only float64 arrays. One grid is a batch of one.

    An edge score applies where the edge's two labels differ, so it is the negated Potts cost.

    Attributes
    ----------
    unary : ndarray of shape (n_graphs, h, w, k)
        The score of each state of each pixel.
    right : ndarray of shape (n_graphs, h, w - 1)
        The score of the edge between the pixels (y, x) and (y, x + 1).
    down : ndarray of shape (n_graphs, h - 1, w)
        The score of the edge between the pixels (y, x) and (y + 1, x).
    """

    unary: Floats
    right: Floats
    down: Floats


def build_grid(unary: ArrayLike, right: ArrayLike, down: ArrayLike) -> Grid:
    """Validate and copy the arguments of `FactorGraph.grid`."""
    scores = convert_scores(unary, "unary")
    if scores.ndim not in (3, 4) or 0 in scores.shape[-3:]:
        raise InputError(f"unary has shape {scores.shape}; expected (h, w, n_states) for a grid")
    *batch_shape, h, w, k = scores.shape
    scores = scores.reshape(-1, h, w, k)

    def convert_costs(costs: ArrayLike, argument: str, shape: tuple[int, int]) -> Floats:
        numbers = convert_numbers(costs, argument)
        check_shape(numbers, argument, (*batch_shape, *shape), shape, ())
        edge_scores = convert_scores(numbers, argument, negate=True)
        return np.ascontiguousarray(np.broadcast_to(edge_scores, (len(scores), *shape)))

    edge_scores = convert_costs(right, "right", (h, w - 1)), convert_costs(down, "down", (h - 1, w))
    return freeze_arrays(Grid(scores, *edge_scores))


def _flatten_edges[Scalar: np.generic](*directions: NDArray[Scalar]) -> NDArray[Scalar]:
    """Flatten the `right` and `down` arrays into the edge order of `build_grid_edges`."""
    rows = [part.reshape(len(part), part.shape[1] * part.shape[2]) for part in directions]
    return np.concatenate(rows, axis=1).ravel()


def build_grid_edges(n_graphs: int, h: int, w: int) -> Ints:
    """List the edges of a batch of four-connected grids.

    Parameters
    ----------
    n_graphs, h, w : int

    Returns
    -------
    ndarray of shape (n_graphs * (2 * h * w - h - w), 2)
        Row-major pixel indices across the batch. Each graph has its horizontal edges in
        row-major order, then its vertical edges.
    """
    pixels = np.arange(n_graphs * h * w).reshape(n_graphs, h, w)
    sources = _flatten_edges(pixels[:, :, :-1], pixels[:, :-1])
    return np.column_stack([sources, _flatten_edges(pixels[:, :, 1:], pixels[:, 1:])])


def build_grid_arrays(grid: Grid) -> GraphArrays:
    """Convert to flat arrays, with the pixels in row-major order."""
    n_graphs, h, w, k = grid.unary.shape
    sizes, edge_counts = np.full(n_graphs, h * w), np.full(n_graphs, 2 * h * w - h - w)
    edges, values = build_grid_edges(n_graphs, h, w), _flatten_edges(grid.right, grid.down)
    return assemble_arrays(grid.unary.reshape(-1, k), edges, values, True, sizes, edge_counts)


def compute_grid_scores(grid: Grid, labels: Ints) -> Floats:
    """Compute each grid's score for flat, valid `labels`, without building the flat arrays."""
    scores = np.zeros(len(grid.unary))
    _accumulate_grid_scores(grid, labels.reshape(grid.unary.shape[:3]), scores)
    return scores


@loop
def _accumulate_grid_scores(grid: Grid, labels: Ints, scores: Floats) -> None:
    """Add each grid's score for `labels` (n_graphs, h, w) to `scores` (n_graphs,)."""
    n_graphs, h, w = labels.shape
    for graph in range(n_graphs):
        for y in range(h):
            row, unary, right = labels[graph, y], grid.unary[graph, y], grid.right[graph, y]
            row_score = 0.0
            for x in range(w):
                row_score += unary[x, unsigned(row[x])]
                if x < w - 1 and row[x] != row[x + 1]:
                    row_score += right[x]
                if y < h - 1 and row[x] != labels[graph, y + 1, x]:
                    row_score += grid.down[graph, y, x]
            scores[graph] += row_score
