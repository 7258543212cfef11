"""Exact inference by bucket-tree elimination (Kask, Dechter, Larrosa and Dechter, 2005)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, kernel, loop
from pgm_gaze._utils.ragged import (
    compute_lengths,
    compute_offsets,
    compute_segment_ids,
    gather_segments,
    get_segment,
    group_indices,
)
from pgm_gaze.exceptions import InputError, TimeLimitError, UnsupportedModelError, check_count
from pgm_gaze.graph.arrays import (
    GraphArrays,
    accumulate_entry,
    advance_labels,
    compute_entry_offsets,
    get_factor_score,
    get_table_size,
    reduce_by_factor,
)
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    MarginalsResult,
    Reduction,
    SampleResult,
    build_sample_result,
    check_feasible,
    describe_graph,
    estimate_sweep_work,
    get_thread_count,
    run_over_graphs,
    solver_task,
)
from pgm_gaze.inference.core.random import Streams, create_streams
from pgm_gaze.inference.exact.buckets import (
    Buckets,
    decode_labels,
    run_downward_pass,
    run_upward_pass,
)
from pgm_gaze.inference.exact.elimination import BucketTree, build_bucket_tree, plan_elimination

STEPS_PER_SECOND = 6e8  # clique entries, for one pass on one core of a recent machine


class TreeOutput(NamedTuple):
    """The outputs of `solve_tree`, across the batch. Arrays that were not requested are empty."""

    log_z: Floats
    labels: Ints  # (n_labellings, n_variables)
    probabilities: Floats
    entry_offsets: Ints
    factor_marginals: Floats


@dataclass(frozen=True, kw_only=True)
class JunctionTree:
    """Exact inference, in time and memory that are exponential in the treewidth.

    Parameters
    ----------
    max_gb : float, default=4.0
        The memory limit in gigabytes. The requirement is computed before allocation, and a model
        that exceeds the limit raises `UnsupportedModelError`. Marginals need twice the memory of
        MAP.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> graph = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5)
    >>> pg.JunctionTree().marginals(graph).marginals.round(2)
    array([[0.73, 0.27],
           [0.72, 0.28]])
    """

    max_gb: float = 4.0
    capabilities = Capabilities(
        tasks=("map", "marginals", "sample"), exact=True, factor_marginals=True
    )

    def __post_init__(self) -> None:
        if not self.max_gb > 0:
            raise InputError(f"max_gb must be above 0, not {self.max_gb}")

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
        reduction, tree = self._plan_tree(graph, copy_count=1)
        output = solve_tree(reduction.components, tree, self.max_gb, n_labellings=1)
        return reduction.build_map_result(output.labels[0], exact=True)

    @solver_task
    def marginals(self, graph: FactorGraph, *, factors: bool = False) -> MarginalsResult:
        """Compute exact marginals and log Z.

        Parameters
        ----------
        graph : FactorGraph
        factors : bool, default=False
            Also compute the marginals of the factors.

        Returns
        -------
        MarginalsResult
        """
        reduction, tree = self._plan_tree(graph, copy_count=2)
        output = solve_tree(reduction.components, tree, self.max_gb, marginals=True)
        factor_marginals = output.factor_marginals if factors else None
        return reduction.build_marginals_result(
            output.probabilities, output.log_z, factor_marginals, exact=True
        )

    @solver_task
    def sample(self, graph: FactorGraph, n: int = 1, seed: int = 0) -> SampleResult:
        """Draw independent, exact samples.

        Parameters
        ----------
        graph : FactorGraph
        n : int, default=1
            The number of samples of each graph.
        seed : int, default=0

        Returns
        -------
        SampleResult
        """
        check_count("n", n, 1)
        check_count("seed", seed, 0)
        reduction, tree = self._plan_tree(graph, copy_count=1)
        output = solve_tree(reduction.components, tree, self.max_gb, n_labellings=n, seed=seed)
        check_feasible(graph, reduction.sum_by_graph(output.log_z))
        return build_sample_result(graph, reduction.expand_labels(output.labels), exact=True)

    def _plan_tree(self, graph: FactorGraph, copy_count: int) -> tuple[Reduction, BucketTree]:
        if copy_count * estimate_grid_gigabytes(graph) > self.max_gb:
            raise self._build_memory_error("the grid", np.inf)
        reduction = Reduction(graph)
        tree = plan_elimination(reduction.components, max_steps=self.max_gb * 1e9 / 4 / copy_count)
        required_gb = copy_count * compute_tree_gigabytes(reduction.components.arrays, tree)
        if required_gb.max(initial=0) > self.max_gb:
            raise self._build_memory_error(
                describe_graph(graph, reduction.graph_indices[required_gb.argmax()]),
                required_gb.max(),
            )
        return reduction, tree

    def _build_memory_error(self, description: str, required_gb: float) -> UnsupportedModelError:
        amount = (
            f"{required_gb:.3g} GB"
            if np.isfinite(required_gb)
            else "more memory than can be estimated"
        )
        return UnsupportedModelError(
            f"{description} is too wide for a junction tree: it needs {amount}, and the limit "
            f"(max_gb) is {self.max_gb:g} GB. Use 'auto'"
        )


def estimate_grid_gigabytes(graph: FactorGraph) -> float:
    """Return a lower bound on the tree's memory for a grid without evidence, and else 0.

    In any elimination order, some message spans the grid's shorter side.
    """
    grid = graph.grid_data
    if grid is None or grid.unary.min(initial=0) == -np.inf:
        return 0.0
    _, h, w, k = grid.unary.shape
    return 8e-9 * 2 ** min(min(h, w) * np.log2(k), 1000)


def compute_tree_gigabytes(model: GraphArrays, tree: BucketTree) -> Floats:
    """Return the memory of each graph's tables and messages. Marginals need twice as much."""
    table_sizes = reduce_by_factor(np.multiply, model, compute_lengths(model.state_start))
    table_entries = np.bincount(
        compute_segment_ids(model.factor_start), table_sizes, len(tree.steps)
    )
    table_entries = table_entries + compute_lengths(model.state_start[model.graph_start])
    return np.where(np.isfinite(tree.steps), 8e-9 * (tree.message_entries + table_entries), np.inf)


def select_tractable_graphs(
    components: FactorGraph, seconds: float, max_gb: float
) -> tuple[Ints, FactorGraph, BucketTree]:
    """Return the indices, the batch and the tree of the components that fit both limits."""
    model, max_steps = components.arrays, min(seconds * STEPS_PER_SECOND, max_gb * 1e9)
    tree = plan_elimination(components, max_steps)
    # Also accept a tree that costs no more than a few sweeps of an approximate solver.
    is_fast = tree.steps <= np.maximum(max_steps, 20 * estimate_sweep_work(model))
    indices = np.flatnonzero(is_fast & (compute_tree_gigabytes(model, tree) <= max_gb))
    if len(indices) == components.n_graphs:
        return indices, components, tree
    subset, positions = components[indices], gather_segments(model.graph_start, indices)[0]
    order = tree.order[positions] - positions + np.arange(len(positions))
    return (
        indices,
        subset,
        build_bucket_tree(subset.arrays, subset.links, order, np.ones(len(indices), bool)),
    )


def solve_tree(
    graph: FactorGraph,
    tree: BucketTree,
    max_gb: float,
    *,
    marginals: bool = False,
    n_labellings: int = 0,
    seed: int | None = None,
) -> TreeOutput:
    """Run bucket-tree elimination on a batch of connected graphs.

    The `n_labellings` labellings are samples if there is a `seed`, and otherwise optimal. `max_gb`
    decides whether several graphs may be solved concurrently.
    """
    model = graph.arrays
    buckets, sizes = _build_buckets(model, tree)
    entry_offsets = compute_entry_offsets(model)
    output = TreeOutput(
        np.zeros(graph.n_graphs),
        np.zeros((n_labellings, len(tree.order)), np.int64),
        np.zeros(len(model.unary) * marginals),
        entry_offsets,
        np.zeros(entry_offsets[-1] * marginals),
    )
    streams = create_streams(seed or 0, 0 if seed is None else graph.n_graphs)
    labels = np.zeros(len(tree.order), np.int64)
    maximise = seed is None and not marginals

    def solve(first: int, last: int, stop_flag: Bools) -> None:
        # Allocated by numpy, which requests huge pages; untouched zeros use no memory.
        store_size = sizes[first:last].max(initial=0)
        store, mass = np.empty(store_size), np.zeros(store_size * marginals)
        _solve_graphs(
            first, last, stop_flag, model, buckets, maximise, streams, labels, store, mass, output
        )

    exceeds_memory = 8e-9 * (1 + marginals) * np.sort(sizes)[-get_thread_count() :].sum() > max_gb
    work = tree.steps + (100 + n_labellings) * graph.sizes
    if not run_over_graphs(solve, work, threads=1 if exceeds_memory else None):
        raise TimeLimitError
    return output._replace(labels=output.labels[:, tree.position])


def _build_buckets(model: GraphArrays, tree: BucketTree) -> tuple[Buckets, Ints]:
    """Assign each table to a bucket. Also return the size of each graph's `store`."""
    n, cardinalities = len(tree.order), compute_lengths(model.state_start)[tree.order]
    arities = (
        compute_lengths(tree.separator_start),
        np.ones(n, np.int64),
        compute_lengths(model.scope_start),
    )
    scope_start = compute_offsets(np.concatenate(arities))
    scope = np.concatenate([tree.separator, tree.position, tree.position[model.scope]])
    # A root's message has an empty scope and is no bucket's input, so it gets bucket n.
    first, is_root = scope_start[:-1], compute_lengths(scope_start) == 0
    bucket = np.where(is_root, n, np.minimum.reduceat(scope, first))
    sizes = np.where(is_root, 1, np.multiply.reduceat(cardinalities[scope], first))
    graph_indices = compute_segment_ids(model.graph_start)
    table_graphs = np.concatenate(
        [graph_indices, graph_indices, compute_segment_ids(model.factor_start)]
    )
    graph_start, by_graph = group_indices(table_graphs, len(tree.steps))
    offsets, table_start = compute_offsets(sizes[by_graph]), np.empty_like(sizes)
    table_start[by_graph] = offsets[:-1] - offsets[graph_start][table_graphs[by_graph]]
    buckets = Buckets(cardinalities, scope_start, scope, table_start, *group_indices(bucket, n + 1))
    return buckets, compute_lengths(offsets[graph_start])


@kernel
def _solve_graphs(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    buckets: Buckets,
    maximise: bool,
    streams: Streams,
    labels: Ints,
    store: Floats,
    mass: Floats,
    output: TreeOutput,
) -> None:
    """Solve the graphs ``range(first, last)`` and fill `output`, with labels by position.

    `store` holds one graph's messages and tables, and `mass`, which is empty unless marginals are
    requested, their probabilities. `labels` is a scratch array of zeros.
    """
    for graph in range(first, last):
        positions = model.graph_start[graph], model.graph_start[graph + 1]
        used_size = _load_tables(model, buckets, graph, labels, store)
        output.log_z[graph] = run_upward_pass(buckets, *positions, maximise, stop_flag, store)
        if stop_flag[0]:
            return
        scores = np.empty(model.state_start[positions[1]] - model.state_start[positions[0]])
        for labelling in range(len(output.labels)):
            decode_labels(
                buckets, *positions, store, streams, graph, scores, output.labels[labelling]
            )
            if stop_flag[0]:
                return
        if len(mass):
            run_downward_pass(buckets, *positions, stop_flag, store, mass)
            _extract_marginals(model, buckets, graph, labels, mass, output)
            for entry in range(used_size if graph < last - 1 else 0):
                mass[entry] = 0.0


@inline
def _get_table_offset(buckets: Buckets, section: int, index: int) -> int:
    """Return a table's offset in `store`. Section 1 has the unary scores, and 2 the factors."""
    return buckets.table_start[section * len(buckets.cardinalities) + index]


@loop
def _load_tables(
    model: GraphArrays, buckets: Buckets, graph: int, labels: Ints, store: Floats
) -> int:
    """Copy a graph's tables into `store`, expanding Potts tables. Return the end offset."""
    end = 0
    for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
        end = _get_table_offset(buckets, 1, variable)
        for score in get_segment(model.unary, model.state_start, variable):
            store[end], end = score, end + 1
    for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
        for _ in range(get_table_size(model, factor)):
            store[end], end = get_factor_score(model, factor, labels), end + 1
            advance_labels(model, factor, labels)
    return end


@loop
def _extract_marginals(
    model: GraphArrays,
    buckets: Buckets,
    graph: int,
    labels: Ints,
    mass: Floats,
    output: TreeOutput,
) -> None:
    """Copy a graph's variable and factor marginals from `mass` to `output`."""
    for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
        out = get_segment(output.probabilities, model.state_start, variable)
        for state in range(len(out)):
            out[state] = mass[_get_table_offset(buckets, 1, variable) + state]
    for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
        out = get_segment(output.factor_marginals, output.entry_offsets, factor)
        first = _get_table_offset(buckets, 2, factor)
        for entry in range(get_table_size(model, factor)):
            accumulate_entry(model, factor, labels, mass[first + entry], out)
            advance_labels(model, factor, labels)
