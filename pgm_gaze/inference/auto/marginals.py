"""The marginals of `auto`: enumeration, else a junction tree, else belief propagation."""

from contextlib import suppress

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.ragged import compute_lengths, concatenate_segments, gather_segments
from pgm_gaze.exceptions import InfeasibleError, TimeLimitError
from pgm_gaze.graph.arrays import compute_entry_offsets
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.auto.portfolio import EXACT_TIME_FRACTION, MAX_ENUMERATION_BITS, Budget
from pgm_gaze.inference.core import MarginalsResult, Reduction, build_marginals_result
from pgm_gaze.inference.core.time_limit import get_remaining_time, time_limit
from pgm_gaze.inference.exact.enumeration import Enumeration, count_log2_labellings
from pgm_gaze.inference.exact.junction_tree import select_tractable_graphs, solve_tree
from pgm_gaze.inference.message_passing.bp import BeliefPropagation

MARGINAL_METHODS = "junction-tree", "bp", "enumeration"
TREE_BIT, BP_BIT, ENUMERATION_BIT = 1, 2, 4
# Planning and running a junction tree costs, per variable and per factor, about as much as
# enumerating this many labellings.
TREE_OVERHEAD = 128


class BatchMarginals:
    """The flat marginals of a batch, assembled from the results for subsets of its graphs."""

    def __init__(self, batch: FactorGraph, factors: bool) -> None:
        model = batch.arrays
        self.batch, self.state_offsets = batch, model.state_start[model.graph_start]
        self.entry_offsets = compute_entry_offsets(model)[model.factor_start] * factors
        self.probabilities = np.empty(self.state_offsets[-1])
        self.factor_marginals = np.empty(self.entry_offsets[-1])
        self.log_z = np.empty(batch.n_graphs)
        self.exact, self.converged = np.ones((2, batch.n_graphs), bool)

    def store(
        self, indices: Ints, probabilities: Floats, factor_marginals: Floats, log_z: Floats
    ) -> None:
        """Store flat marginals for the graphs `indices`, which are ascending."""
        self.probabilities[gather_segments(self.state_offsets, indices)[0]] = probabilities
        self.log_z[indices] = log_z
        if len(indices) == self.batch.n_graphs:
            self.factor_marginals = factor_marginals
        elif self.factor_marginals.size:
            entries = gather_segments(self.entry_offsets, indices)[0]
            self.factor_marginals[entries] = factor_marginals

    def store_result(self, indices: Ints, subset: FactorGraph, result: MarginalsResult) -> None:
        """Store a solver's `result` for `subset`, which is ``batch[indices]``."""
        rows = concatenate_segments(result.marginals)
        probabilities = rows[np.arange(rows.shape[1]) < subset.cardinalities[:, None]]
        self.store(indices, probabilities, result.factors, result.log_z)
        self.exact[indices], self.converged[indices] = result.exact, result.converged


def compute_marginals(
    graph: FactorGraph, factors: bool, budget: Budget
) -> tuple[MarginalsResult, Ints | int]:
    """Return the marginals and, for each graph, a bit mask of the `MARGINAL_METHODS` used."""
    if not factors and (is_small := _is_cheap_to_enumerate(graph)).any():
        # The general path reports an infeasible graph with its index in the whole batch.
        with suppress(TimeLimitError, InfeasibleError):
            return _enumerate_small_graphs(graph, is_small, budget)
    return _solve_components(graph, factors, budget)


def _is_cheap_to_enumerate(graph: FactorGraph) -> Bools:
    """Return, for each graph, whether enumeration is faster than a junction tree."""
    model, bits = graph.arrays, count_log2_labellings(graph)
    if not (is_small := bits <= MAX_ENUMERATION_BITS).any():
        return is_small
    tree_cost = compute_lengths(compute_entry_offsets(model)[model.factor_start])
    tree_cost += TREE_OVERHEAD * (graph.sizes + compute_lengths(model.factor_start))
    return is_small & (bits <= np.log2(tree_cost + 1))


def _enumerate_small_graphs(
    graph: FactorGraph, is_small: Bools, budget: Budget
) -> tuple[MarginalsResult, Ints | int]:
    small_graphs = graph if is_small.all() else graph[is_small]
    with time_limit(EXACT_TIME_FRACTION * get_remaining_time()):
        small_result = Enumeration().marginals(small_graphs)
    if is_small.all():
        return small_result, ENUMERATION_BIT
    output, large_graphs = BatchMarginals(graph, False), graph[~is_small]
    methods = np.full(graph.n_graphs, ENUMERATION_BIT)
    large_result, methods[~is_small] = _solve_components(large_graphs, False, budget)
    output.store_result(np.flatnonzero(is_small), small_graphs, small_result)
    output.store_result(np.flatnonzero(~is_small), large_graphs, large_result)
    result = build_marginals_result(
        graph, output.probabilities, output.log_z, exact=output.exact, converged=output.converged
    )
    return result, methods


def _solve_components(
    graph: FactorGraph, factors: bool, budget: Budget
) -> tuple[MarginalsResult, Ints]:
    reduction = Reduction(graph)
    components = reduction.components
    output, methods = BatchMarginals(components, factors), np.full(components.n_graphs, BP_BIT)
    with suppress(TimeLimitError), time_limit(EXACT_TIME_FRACTION * get_remaining_time()):
        indices, subset, tree = select_tractable_graphs(
            components, budget.seconds / 4, budget.max_gb / 2
        )
        solution = solve_tree(subset, tree, budget.max_gb, marginals=True)
        output.store(indices, solution.probabilities, solution.factor_marginals, solution.log_z)
        methods[indices] = TREE_BIT
    if (indices := np.flatnonzero(methods == BP_BIT)).size:
        subset = components[indices]
        output.store_result(indices, subset, BeliefPropagation().marginals(subset, factors=factors))
    result = reduction.build_marginals_result(
        output.probabilities,
        output.log_z,
        output.factor_marginals if factors else None,
        exact=output.exact,
        converged=output.converged,
    )
    return result, reduction.merge_bit_masks(methods)
