"""Alpha-expansion (Boykov, Veksler and Zabih, 2001): approximate MAP for pairwise models."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop
from pgm_gaze._utils.ragged import concatenate_segments
from pgm_gaze.exceptions import UnsupportedModelError, check_count
from pgm_gaze.graph.arrays import GraphArrays, get_cardinality, select_best_labels
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.simplify import soften_constraints
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    broadcast_per_graph,
    build_map_result,
    solver_task,
)
from pgm_gaze.inference.core.time_limit import get_remaining_time
from pgm_gaze.inference.cuts.graph_cut import get_attractive_grid, is_pairwise
from pgm_gaze.inference.cuts.moves import GraphMoves, GridMoves
from pgm_gaze.inference.message_passing.trws import TRWS

TRWS_SWEEPS = 100


@dataclass(frozen=True, kw_only=True)
class AlphaExpansion:
    """Approximate MAP by graph cuts, each of which lets any variables switch to one label.

    It suits metric tables, such as Potts. On other tables a move optimises a lower bound and stalls
    far from the optimum, so those graphs start from the labels of TRW-S, which `method` reports.

    Parameters
    ----------
    max_cycles : int, default=100
        The limit on cycles through all labels.
    """

    max_cycles: int = 100
    capabilities = Capabilities(tasks=("map",), warm_start=True, requires_pairwise=True)

    def __post_init__(self) -> None:
        check_count("max_cycles", self.max_cycles, 1)

    @solver_task
    def map(self, graph: FactorGraph, *, start: ArrayLike | None = None) -> MapResult:
        """Apply expansion moves until none improves the score.

        Parameters
        ----------
        graph : FactorGraph
        start : array-like of shape graph.shape, optional
            The initial labels. Defaults to each variable's best unary state.

        Returns
        -------
        MapResult
        """
        grid = get_attractive_grid(graph)
        if grid is not None and start is None:
            labels = grid.unary.argmax(axis=-1).ravel()
            converged = self._run_cycles(GridMoves(grid), labels, grid.unary.shape[-1])
            return build_map_result(graph, labels, converged=converged)
        model = graph.merged().arrays
        if not is_pairwise(model).all():
            raise UnsupportedModelError("alpha-expansion supports only pairwise models. Use 'trws'")
        labels, is_metric = select_best_labels(model, model.unary), np.ones(graph.n_graphs, bool)
        if start is not None:
            start_labels = graph.flat_labels(start, "start")
            labels = np.where(
                model.unary[model.state_start[:-1] + start_labels] > -np.inf, start_labels, labels
            )
        else:
            _find_metric_graphs(model, is_metric)
        if not is_metric.all():
            initial = TRWS(max_sweeps=TRWS_SWEEPS).map(FactorGraph(model, True)[~is_metric])
            labels[(~is_metric).repeat(graph.sizes)] = concatenate_segments(initial.labels)
        moves = GraphMoves(soften_constraints(model))
        converged = self._run_cycles(moves, labels, int(graph.cardinalities.max(initial=1)))
        result = build_map_result(graph, labels, converged=converged)
        if is_metric.all():
            return result
        methods = np.where(is_metric, "alpha-expansion", "trws+alpha-expansion")
        return result._replace(method=broadcast_per_graph(graph, methods))

    def _run_cycles(self, moves: GraphMoves | GridMoves, labels: Ints, n_labels: int) -> bool:
        """Improve `labels` in place. Return whether a full cycle left them unchanged."""
        flow_cache, stable_count = np.zeros((n_labels, moves.flow_cache_size), np.float32), 0
        for step in range(self.max_cycles * n_labels):
            alpha = step % n_labels
            changed, finished = moves.expand_label(labels, alpha, flow_cache[alpha])
            stable_count = 1 if changed else stable_count + 1  # repeating a move cannot gain
            if not finished or stable_count == n_labels:
                return finished
            if not get_remaining_time():
                break
        return False


@loop
def _find_metric_graphs(model: GraphArrays, is_metric: Bools) -> None:
    """Clear the flag of each pairwise graph in which some expansion move is not submodular."""
    for graph in range(len(is_metric)):
        checked_offset = -1  # consecutive factors often share a table
        for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
            offset = model.table_start[factor]
            if model.potts[factor]:
                is_metric[graph] = model.values[offset] <= 0
            elif offset != checked_offset:
                row_count = get_cardinality(model, model.scope[2 * factor])
                column_count = get_cardinality(model, model.scope[2 * factor + 1])
                is_metric[graph] = _is_metric(model.values[offset:], row_count, column_count)
                checked_offset = offset
            if not is_metric[graph]:
                break


@inline
def _is_metric(table: Floats, row_count: int, column_count: int) -> bool:
    """Return whether every expansion move on the flat `table` is submodular."""
    for alpha in range(min(row_count, column_count)):
        alpha_row, violation_count = table[alpha * column_count :], 0
        for first in range(row_count):
            row = table[first * column_count :]
            for second in range(column_count):
                gap = row[alpha] + alpha_row[second] - row[second] - alpha_row[alpha]
                violation_count += gap > 1e-9
        if violation_count:
            return False
    return True
