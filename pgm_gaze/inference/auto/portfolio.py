"""The MAP search of `auto`: cheap exact methods, then bounds, then expensive solvers."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.ragged import compute_segment_ids, concatenate_segments, gather_segments
from pgm_gaze.exceptions import InfeasibleError, TimeLimitError
from pgm_gaze.graph.arrays import compute_total_scores
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core import MapResult, Reduction, certify_optimality, estimate_sweep_work
from pgm_gaze.inference.core.time_limit import (
    get_remaining_time,
    pause_clock,
    read_solver_clock,
    time_limit,
)
from pgm_gaze.inference.cuts.expansion import AlphaExpansion
from pgm_gaze.inference.cuts.graph_cut import GraphCut, is_binary, is_pairwise, is_submodular
from pgm_gaze.inference.cuts.qpbo import QPBO
from pgm_gaze.inference.exact.enumeration import Enumeration, count_log2_labellings
from pgm_gaze.inference.exact.junction_tree import select_tractable_graphs, solve_tree
from pgm_gaze.inference.local.gibbs import Gibbs
from pgm_gaze.inference.local.icm import ICM
from pgm_gaze.inference.local.neighbourhoods import improve_by_neighbourhoods
from pgm_gaze.inference.message_passing.trws import TRWS

METHODS = [
    "enumeration",
    "graph-cut",
    "trws",
    "icm",
    "alpha-expansion",
    "qpbo",
    "gibbs",
    "neighbourhoods",
    "junction-tree",
    "ilp",
]
MAX_ENUMERATION_BITS = 20  # log2 of the labelling count up to which enumeration is used
EXACT_TIME_FRACTION = 0.85  # the rest of a time limit is reserved for an approximation
WORK_PER_SECOND = 1e8  # approximate, in units of `estimate_sweep_work`
ILP_ENTRIES_PER_SECOND = 5_000  # above this, HiGHS rarely solves even the relaxation


class Budget(NamedTuple):
    """The resources that `auto` may use for one graph, and its seed."""

    seconds: float
    max_gb: float
    seed: int


class Search:
    """The best labels, the tightest bound and the contributing solvers of each component."""

    def __init__(self, components: FactorGraph) -> None:
        self.components = components
        self.labels = np.zeros(components.sizes.sum(), np.int64)
        self.score = np.full(components.n_graphs, -np.inf)
        self.bound = np.full(components.n_graphs, np.inf)
        self.methods = np.zeros(components.n_graphs, np.int64)  # a bit for each of METHODS

    def find_unsolved(self, mask: Bools | bool = True) -> Ints:
        """Return the indices of the components in `mask` that are not proved optimal."""
        return np.flatnonzero(~certify_optimality(self.score, self.bound, False)[1] & mask)

    def select_graphs(self, indices: Ints) -> FactorGraph:
        return (
            self.components
            if len(indices) == self.components.n_graphs
            else self.components[indices]
        )

    def select_variables(self, indices: Ints) -> Ints:
        return gather_segments(self.components.arrays.graph_start, indices)[0]

    def record_labels(
        self, method: str | Ints, indices: Ints, labels: Ints, bound: Floats | None
    ) -> None:
        """Keep the labels and bounds that improve. ``bound=None`` marks `labels` as optimal.

        `method` is one of METHODS, or a bit mask of them for each of the components `indices`.
        """
        graphs = self.select_graphs(indices)
        score = compute_total_scores(graphs.arrays, labels)
        bound = score if bound is None else bound
        is_better = (score > self.score[indices] + 1e-9) | (self.methods[indices] == 0)
        is_updated = is_better.repeat(graphs.sizes)
        self.labels[self.select_variables(indices)[is_updated]] = labels[is_updated]
        self.score[indices[is_better]] = score[is_better]
        method_mask = 1 << METHODS.index(method) if isinstance(method, str) else method
        self.methods[indices] |= method_mask * (is_better | (bound < self.bound[indices]))
        self.bound[indices] = np.minimum(self.bound[indices], bound)

    def run_solver(
        self,
        method: str,
        solve: Callable[..., MapResult],
        mask: Bools | bool = True,
        warm_start: bool = False,
    ) -> None:
        """Solve the unsolved components in `mask`; with `warm_start`, from their best labels."""
        if (indices := self.find_unsolved(mask)).size:
            graphs = self.select_graphs(indices)
            options = (
                {"start": graphs.unflatten(self.labels[self.select_variables(indices)])}
                if warm_start
                else {}
            )
            with suppress(TimeLimitError):
                result = solve(graphs, **options)
                self.record_labels(
                    method, indices, concatenate_segments(result.labels), result.bound
                )

    def run_junction_tree(self, seconds: float, max_gb: float) -> None:
        """Solve exactly the unsolved components whose junction tree fits the limits."""
        if (indices := self.find_unsolved()).size and get_remaining_time():
            with suppress(TimeLimitError), time_limit(EXACT_TIME_FRACTION * get_remaining_time()):
                tractable, subset, tree = select_tractable_graphs(
                    self.select_graphs(indices), seconds, max_gb
                )
                labels = solve_tree(subset, tree, max_gb, n_labellings=1).labels[0]
                self.record_labels("junction-tree", indices[tractable], labels, None)

    def count_affordable_sweeps(self, seconds: float, max_sweeps: int) -> int:
        """Return how many sweeps over the largest unsolved component fit in `seconds`."""
        work = estimate_sweep_work(self.components.arrays)[self.find_unsolved()].max(initial=1)
        return int(np.clip(seconds * WORK_PER_SECOND / work, 1, max_sweeps))


def search_map(graph: FactorGraph, budget: Budget) -> tuple[MapResult, Ints]:
    """Return the MAP result and, for each graph, a bit mask of the METHODS that contributed."""
    start_time, reduction = read_solver_clock(), Reduction(graph)
    search, model = Search(reduction.components), reduction.components.arrays
    pairwise_mask = is_pairwise(model)
    binary_mask = pairwise_mask & is_binary(model)
    search.run_solver(
        "enumeration",
        Enumeration().map,
        count_log2_labellings(reduction.components) <= MAX_ENUMERATION_BITS,
    )
    submodular_mask = np.zeros_like(binary_mask)
    indices = search.find_unsolved(binary_mask)
    submodular_mask[indices] = is_submodular(search.select_graphs(indices).arrays)
    search.run_solver("graph-cut", GraphCut().map, submodular_mask)
    search.run_junction_tree(budget.seconds / 200, budget.max_gb)

    if (indices := search.find_unsolved()).size:
        graphs = search.select_graphs(indices)
        max_sweeps = search.count_affordable_sweeps(budget.seconds / 40, 500)
        dual = TRWS(max_sweeps=max_sweeps).solve_dual(graphs)
        search.record_labels("trws", indices, dual.labels, dual.bound)
        search.run_solver("icm", ICM().map, warm_start=True)
        search.run_solver(
            "alpha-expansion",
            AlphaExpansion(max_cycles=5).map,
            pairwise_mask & ~binary_mask,
            warm_start=True,
        )
        # A state whose regret exceeds the gap is in no better labelling, so it is pruned.
        gap = dual.bound - search.score[indices] + 1e-7 * (1 + np.abs(dual.bound))
        state_offsets = graphs.arrays.state_start[graphs.arrays.graph_start]
        unary = np.where(
            dual.regret > gap[compute_segment_ids(state_offsets)], -np.inf, graphs.arrays.unary
        )
        is_unsolved = np.isin(indices, search.find_unsolved())
        if is_unsolved.any() and get_remaining_time():
            pruned, indices = graphs.with_unary(unary)[is_unsolved], indices[is_unsolved]
            if binary_mask[indices].all():
                with suppress(InfeasibleError):  # the solvers below report infeasibility
                    pruned = pruned.given(QPBO().persistent(pruned))
            result, methods = _run_expensive_solvers(
                pruned, budget, deadline=start_time + budget.seconds
            )
            methods |= int(binary_mask[indices].all()) << METHODS.index("qpbo")
            search.record_labels(
                methods, indices, concatenate_segments(result.labels), result.bound
            )
    return _build_search_result(reduction, search)


def _run_expensive_solvers(
    graph: FactorGraph, budget: Budget, deadline: float
) -> tuple[MapResult, Ints]:
    """Run a large junction tree, annealing, neighbourhood search and ILP, in that order."""
    with pause_clock():  # imported here, because scipy.sparse takes long to import
        from pgm_gaze.inference.external.ilp import ILP, count_table_entries

    reduction = Reduction(graph)
    search = Search(reduction.components)
    search.run_junction_tree(budget.seconds / 2, budget.max_gb)
    sweeps = search.count_affordable_sweeps(budget.seconds / 50, 5000)
    search.run_solver("gibbs", Gibbs(sweeps=sweeps, seed=budget.seed).map)
    search.run_solver(
        "neighbourhoods",
        partial(improve_by_neighbourhoods, seconds=budget.seconds / 3, seed=budget.seed),
        warm_start=True,
    )
    is_small = (
        count_table_entries(reduction.components.arrays) <= ILP_ENTRIES_PER_SECOND * budget.seconds
    )
    with time_limit(max(deadline - read_solver_clock(), 0) * EXACT_TIME_FRACTION):
        search.run_solver("ilp", ILP().map, is_small)
    return _build_search_result(reduction, search)


def _build_search_result(reduction: Reduction, search: Search) -> tuple[MapResult, Ints]:
    exact = certify_optimality(search.score, search.bound, False)[1]
    result = reduction.build_map_result(search.labels, bound=search.bound, converged=exact)
    return result, reduction.merge_bit_masks(search.methods)


def format_methods(masks: Ints, names: Sequence[str] = METHODS) -> np.ndarray:
    """Join the `names` in each bit mask with "+". A mask of 0 means that pruning sufficed."""
    unique_masks, inverse = np.unique(masks, return_inverse=True)
    texts = [
        "+".join(n for i, n in enumerate(names) if mask >> i & 1) or "pruning"
        for mask in unique_masks
    ]
    return np.array(texts, dtype=str)[inverse]
