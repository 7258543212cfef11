"""Exact MAP for binary submodular models, by one minimum cut (Kolmogorov and Zabih, 2004)."""

from dataclasses import dataclass

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import loop
from pgm_gaze._utils.ragged import compute_lengths, compute_segment_ids
from pgm_gaze.exceptions import TimeLimitError, UnsupportedModelError
from pgm_gaze.graph.arrays import GraphArrays
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.grid import Grid
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    Reduction,
    build_map_result,
    solve_map_with_penalties,
    solver_task,
)
from pgm_gaze.inference.cuts.moves import NO_FLOW_CACHE, GraphMoves, GridMoves, compute_move_scores


@dataclass(frozen=True, kw_only=True)
class GraphCut:
    """Exact MAP for binary pairwise submodular models, by one minimum cut.

    On every edge, the scores of (0, 0) and (1, 1) must sum to at least those of (0, 1) and (1, 0).

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> image = pg.FactorGraph.grid([[[2, 0], [0, 1], [2, 0]]], 1, 0)
    >>> pg.GraphCut().map(image).labels
    array([[0, 0, 0]])
    """

    capabilities = Capabilities(
        tasks=("map",),
        exact=True,
        requires_pairwise=True,
        requires_binary=True,
        requires_submodular=True,
    )

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find the optimal labelling.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        grid = get_attractive_grid(graph)
        if grid is not None and grid.unary.shape[-1] == 2:
            return build_map_result(graph, _compute_cut_labels(GridMoves(grid), graph), exact=True)
        return solve_map_with_penalties(self._solve_map, graph)

    def _solve_map(self, graph: FactorGraph) -> MapResult:
        reduction = Reduction(graph)
        model = reduction.components.arrays
        if not is_pairwise(model).all():
            raise UnsupportedModelError("graph-cut supports only pairwise models. Use 'auto'")
        if not is_binary(model).all():
            raise UnsupportedModelError(
                "graph-cut supports only binary variables. Use 'auto', or 'alpha-expansion'"
            )
        if not is_submodular(model).all():
            raise UnsupportedModelError(
                "graph-cut supports only submodular edges, but an edge favours unequal labels. "
                "Use 'qpbo', or 'auto'"
            )
        return reduction.build_map_result(
            _compute_cut_labels(GraphMoves(model), reduction.components), exact=True
        )


def _compute_cut_labels(moves: GraphMoves | GridMoves, graph: FactorGraph) -> Ints:
    labels = np.zeros(graph.sizes.sum(), np.int64)
    if not moves.expand_label(labels, 1, NO_FLOW_CACHE)[1]:
        raise TimeLimitError
    return labels


def get_attractive_grid(graph: FactorGraph) -> Grid | None:
    """Return the graph's grid if all of its costs are finite and non-negative, and else None."""
    grid = graph.grid_data
    if grid is None or any(
        scores.max(initial=0) > 0 or scores.min(initial=0) == -np.inf for scores in grid[1:]
    ):
        return None
    return grid


def _has_no_flag(flags: Bools, offsets: Ints) -> Bools:
    return np.bincount(compute_segment_ids(offsets), flags, len(offsets) - 1) == 0


def is_pairwise(model: GraphArrays) -> Bools:
    """Return, for each graph, whether all factors have two variables."""
    return _has_no_flag(compute_lengths(model.scope_start) > 2, model.factor_start)


def is_binary(model: GraphArrays) -> Bools:
    """Return, for each graph, whether all variables have two states."""
    return _has_no_flag(compute_lengths(model.state_start) != 2, model.graph_start)


def is_submodular(model: GraphArrays) -> Bools:
    """Return, for each binary pairwise graph, whether all edges are submodular."""
    return _has_no_flag(~find_submodular_edges(extract_binary_tables(model)), model.factor_start)


def find_submodular_edges(tables: Floats) -> Bools:
    """Return which rows of `extract_binary_tables` are submodular, up to rounding."""
    equal_sum, unequal_sum = tables[:, 0] + tables[:, 3], tables[:, 1] + tables[:, 2]
    rounding = 1e-12 * np.abs(np.where(tables > -np.inf, tables, 0)).sum(axis=1)
    return equal_sum + rounding >= unequal_sum


def extract_binary_tables(model: GraphArrays) -> Floats:
    """Return each edge's scores for 00, 01, 10 and 11, with shape (n_edges, 4)."""
    tables = np.empty((len(model.potts), 4))
    _fill_tables(model, np.zeros(len(model.state_start) - 1, np.int64), tables)
    return tables


@loop
def _fill_tables(model: GraphArrays, zeros: Ints, tables: Floats) -> None:
    for factor in range(len(tables)):
        for entry, score in enumerate(compute_move_scores(model, factor, zeros, 1)):
            tables[factor, entry] = score
