"""Roof duality for binary pairwise models, by a minimum cut with two nodes per variable.

See Kolmogorov and Rother, "Minimizing nonsubmodular functions with graph cuts: a review", 2007.
"""

from dataclasses import dataclass

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.ragged import compute_lengths, concatenate_segments
from pgm_gaze.exceptions import UnsupportedModelError
from pgm_gaze.graph.evidence import UNOBSERVED
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.simplify import soften_constraints
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    Reduction,
    Shaped,
    has_penalties,
    solve_map_with_penalties,
    solver_task,
)
from pgm_gaze.inference.cuts.graph_cut import (
    extract_binary_tables,
    find_submodular_edges,
    is_binary,
    is_pairwise,
)
from pgm_gaze.inference.cuts.moves import NO_FLOW_CACHE, GraphMoves
from pgm_gaze.inference.local.icm import ICM


@dataclass(frozen=True, kw_only=True)
class QPBO:
    """Quadratic pseudo-Boolean optimisation: a bound, and part of an optimal labelling.

    It accepts binary pairwise models with any edges.
    """

    capabilities = Capabilities(
        tasks=("map", "persistent"), requires_pairwise=True, requires_binary=True
    )

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Compute the bound and the persistent labels, and complete them with ICM.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        return solve_map_with_penalties(self._solve_map, graph)

    def _solve_map(self, graph: FactorGraph) -> MapResult:
        reduction = Reduction(graph)
        components = reduction.components
        labels, _, bound, finished = _solve_roof_dual(components)
        refined_labels = concatenate_segments(
            ICM().map(components, start=components.unflatten(labels)).labels
        )
        return reduction.build_map_result(refined_labels, bound=bound, converged=finished)

    @solver_task
    def persistent(self, graph: FactorGraph) -> Shaped[Ints]:
        """Find the labels that are proved to belong to an optimal labelling.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        ndarray of int, of shape graph.shape
            -1 where nothing is proved, so the array is valid evidence for `FactorGraph.given`.
        """
        reduction = Reduction(graph)
        labels, is_persistent, _, _ = _solve_roof_dual(reduction.components)
        is_persistent &= not has_penalties(graph)  # rounding would invalidate the proof
        persistent_labels = reduction.expand_labels(labels)
        persistent_labels[
            persistent_labels
            != reduction.expand_labels(np.where(is_persistent, labels, 1 - labels))
        ] = UNOBSERVED
        return graph.unflatten(persistent_labels)


def _solve_roof_dual(components: FactorGraph) -> tuple[Ints, Bools, Floats, bool]:
    """Return the labels, their persistency mask, the bounds, and whether the cut finished.

    Node 2v is variable v, and node 2v + 1 its negation. A non-submodular edge joins each variable
    to the other's negation, which makes it submodular.
    """
    model = soften_constraints(components.arrays)
    if not (is_pairwise(model).all() and is_binary(model).all()):
        raise UnsupportedModelError("qpbo supports only binary pairwise models. Use 'trws'")
    unary, tables = model.unary.reshape(-1, 2), extract_binary_tables(model)
    is_supermodular = ~find_submodular_edges(tables)
    tables[is_supermodular] = tables[is_supermodular][:, [1, 0, 3, 2]]
    edges = 2 * model.scope.reshape(-1, 2) + np.outer(is_supermodular, [0, 1])
    doubled = FactorGraph.pairwise(
        np.hstack([unary, unary[:, ::-1]]).reshape(-1, 2),
        np.hstack([edges, edges ^ 1]).reshape(-1, 2),
        np.hstack([tables, tables[:, ::-1]]).reshape(-1, 2, 2),
        sizes=2 * compute_lengths(model.graph_start),
    )
    sides = np.zeros(2 * len(unary), np.int64)
    _, finished = GraphMoves(doubled.arrays).expand_label(sides, 1, NO_FLOW_CACHE)
    bound = doubled.flat_scores(sides) / 2 if finished else np.full(components.n_graphs, np.inf)
    return sides[::2].copy(), (sides[::2] != sides[1::2]) & finished, bound, finished
