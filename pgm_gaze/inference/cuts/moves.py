"""Expansion moves (Boykov, Veksler and Zabih, 2001).

One minimum cut decides for every variable whether it keeps its label or switches to `alpha`. On a
binary model, the move from all 0 to 1 solves the whole problem.

A `flow_cache` records the flow on each edge after a move, and initialises the next move to the same
label, which then needs few augmentations. An empty cache disables this.
"""

import numpy as np
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop, unsigned
from pgm_gaze.graph.arrays import GraphArrays, get_cardinality, get_factor_score
from pgm_gaze.graph.grid import Grid
from pgm_gaze.inference.core import estimate_sweep_work, run_over_graphs
from pgm_gaze.inference.cuts.maxflow import (
    FREE,
    MAX_CAPACITY,
    SOURCE,
    Arcs,
    Network,
    allocate_network,
    build_arcs,
    compute_max_flow,
    initialise_trees,
    split_edge,
)

BAND_PIXELS = 2**14  # a band's network fits the L2 cache
MIN_GAIN = 1e-10  # a smaller gain is rounding error, and could cause an endless loop

FlowCache = NDArray[np.float32]
NO_FLOW_CACHE: FlowCache = np.zeros(0, np.float32)


class GraphMoves:
    """Expansion moves on a batch of pairwise graphs without unary scores of -inf."""

    def __init__(self, model: GraphArrays) -> None:
        n = len(model.state_start) - 1
        self.model, self.work = model, 20 * estimate_sweep_work(model)
        self.arcs, self.arc_of_slot = build_arcs(model.scope.copy(), n)
        self.network, self.flow_cache_size = allocate_network(n, len(model.scope)), len(model.potts)

    def expand_label(self, labels: Ints, alpha: int, flow_cache: FlowCache) -> tuple[bool, bool]:
        """Apply the best move to `labels`. Return whether it gained, and whether it finished."""
        gains, network = np.zeros(len(self.work)), (self.network, self.arcs, self.arc_of_slot)
        ranges = np.column_stack([self.model.graph_start[:-1], self.model.graph_start[1:]])
        arguments = self.model, *network, ranges, labels, alpha, flow_cache, gains
        finished = run_over_graphs(_expand_graphs, self.work, *arguments)
        return bool((gains > MIN_GAIN).any()), finished


class GridMoves:
    """Expansion moves on a batch of Potts grids, stacked vertically.

    Bands of rows are solved in parallel, and their search trees are then merged.
    """

    def __init__(self, grid: Grid) -> None:
        n_graphs, h, self.width, _ = grid.unary.shape
        self.grid, self.size = grid, n_graphs * h * self.width
        self.network = allocate_network(self.size, 4 * self.size)
        self.flow_cache_size = 2 * self.size
        n_bands = 2 * round(self.size / BAND_PIXELS / 2 + 0.3) or 1  # even, to balance the threads
        band_starts = np.arange(0, self.size, max(-(-n_graphs * h // n_bands), 16) * self.width)
        self.bands = np.column_stack(
            [band_starts, np.append(band_starts[1:], self.size)[: len(band_starts)]]
        )
        self.boundaries = np.column_stack(
            [band_starts[1:] - self.width, band_starts[1:] + self.width]
        )

    def expand_label(self, labels: Ints, alpha: int, flow_cache: FlowCache) -> tuple[bool, bool]:
        """Apply the best move to `labels`. Return whether it gained, and whether it finished."""
        timestamps, gain = np.zeros(len(self.bands), np.int64), np.zeros(1)
        work = 20 * np.diff(self.bands).ravel()
        arguments = self.grid, self.network, labels, alpha, flow_cache
        finished = run_over_graphs(
            _cut_bands, work, *arguments, self.bands, timestamps
        ) and run_over_graphs(
            _merge_bands,
            np.array([2 * self.size]),
            *arguments,
            self.boundaries,
            timestamps.max(initial=0),
            gain,
        )
        return bool(gain[0] > MIN_GAIN), finished


@inline
def _apply_cut(network: Network, low: int, high: int, labels: Ints, alpha: int) -> float:
    """Relabel the source side as `alpha`. Return the gain, which is the residual source excess."""
    gain = 0.0
    for node in range(unsigned(low), unsigned(high)):
        gain += max(network.excess[node], 0.0)
    for node in range(unsigned(low), unsigned(high)):
        labels[node] = alpha if network.tree[node] == SOURCE else labels[node]
    return gain


@inline
def _get_proposed_label(model: GraphArrays, variable: int, labels: Ints, alpha: int) -> int:
    """Return `alpha`, or the current label if the variable has no such state."""
    return alpha if alpha < get_cardinality(model, variable) else labels[variable]


@inline
def compute_move_scores(
    model: GraphArrays, factor: int, labels: Ints, alpha: int
) -> tuple[float, float, float, float]:
    """Return an edge's scores when neither, the second, the first and both variables switch."""
    a, b = model.scope[2 * factor], model.scope[2 * factor + 1]
    old_a, old_b, neither = labels[a], labels[b], get_factor_score(model, factor, labels)
    labels[b] = _get_proposed_label(model, b, labels, alpha)
    second = get_factor_score(model, factor, labels)
    labels[a] = _get_proposed_label(model, a, labels, alpha)
    both = get_factor_score(model, factor, labels)
    labels[b] = old_b
    first = get_factor_score(model, factor, labels)
    labels[a] = old_a
    return neither, second, first, both


@loop
def _expand_graphs(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    network: Network,
    arcs: Arcs,
    arc_of_slot: Ints,
    ranges: Ints,
    labels: Ints,
    alpha: int,
    flow_cache: FlowCache,
    gains: Floats,
) -> None:
    """Build and cut the network of each graph, and write the move's gain to `gains`.

    `ranges` has each graph's node range, and `arc_of_slot` the arc that leaves each edge endpoint.
    """
    for graph in range(first, last):
        low, high = ranges[graph]
        factors = range(model.factor_start[graph], model.factor_start[graph + 1])
        for variable in range(low, high):
            unary = model.unary[model.state_start[variable] :]
            network.excess[variable] = (
                unary[_get_proposed_label(model, variable, labels, alpha)] - unary[labels[variable]]
            )
        for factor in factors:
            initial_gain = flow_cache[factor] if len(flow_cache) else 0.0
            a, b, forward, backward = split_edge(
                *compute_move_scores(model, factor, labels, alpha), initial_gain
            )
            network.excess[model.scope[2 * factor]] += a
            network.excess[model.scope[2 * factor + 1]] += b
            network.capacity[arc_of_slot[2 * factor]] = forward
            network.capacity[arc_of_slot[2 * factor + 1]] = backward
            if len(flow_cache):
                flow_cache[factor] = a - forward
        initialise_trees(network, arcs, 0, low, high)
        compute_max_flow(network, arcs, 0, low, high, ranges[graph : graph + 1], 1, stop_flag)
        if stop_flag[0]:
            return
        for factor in factors:
            if len(flow_cache):
                flow_cache[factor] += network.capacity[arc_of_slot[2 * factor]]
        for variable in range(low, high):
            if alpha >= get_cardinality(model, variable):  # it keeps its label on either side
                network.tree[variable] = FREE
        gains[graph] = _apply_cut(network, low, high, labels, alpha)


@inline
def _split_potts_edge(
    edge_score: float, a: int, b: int, alpha: int, flow_cache: FlowCache, edge: int
) -> tuple[float, float, float, float]:
    """Apply `split_edge` to a Potts edge whose endpoints have the labels `a` and `b`."""
    neither = edge_score * (a != b)
    second = edge_score * (a != alpha)
    first = edge_score * (b != alpha)
    return split_edge(
        neither, second, first, 0.0, flow_cache[unsigned(edge)] if len(flow_cache) else 0.0
    )


@loop
def _cut_bands(
    first: int,
    last: int,
    stop_flag: Bools,
    grid: Grid,
    network: Network,
    labels: Ints,
    alpha: int,
    flow_cache: FlowCache,
    bands: Ints,
    timestamps: Ints,
) -> None:
    """Build the network of the node ranges ``bands[first:last]``, and solve each separately."""
    _, h, w, _ = grid.unary.shape
    for band in range(first, last):
        low, high = bands[band]
        for row in range(low // w, high // w):
            graph, y = divmod(row, h)
            unary, row_labels = grid.unary[graph, y], labels[row * w :]
            excess, capacity = network.excess[row * w :], network.capacity[4 * row * w :]
            right_gain = capacity[1] = 0.0
            for x in range(w):
                gain = unary[x, unsigned(alpha)] - unary[x, unsigned(row_labels[x])]
                excess[x] = (
                    min(max(gain, -MAX_CAPACITY), MAX_CAPACITY) if gain == gain else 0.0
                ) + right_gain
                capacity[4 * x] = capacity[4 * x + 2] = capacity[4 * x + 3] = 0.0
                if x < w - 1:
                    edge = 2 * (row * w + x)
                    gain, right_gain, capacity[4 * x], capacity[4 * x + 5] = _split_potts_edge(
                        grid.right[graph, y, x],
                        row_labels[x],
                        row_labels[x + 1],
                        alpha,
                        flow_cache,
                        edge,
                    )
                    excess[x] += gain
            # Both rows compute the edge between them, so that no band writes to another.
            for x in range(w if y < h - 1 else 0):
                gain, _, capacity[4 * x + 2], _ = _split_potts_edge(
                    grid.down[graph, y, x],
                    row_labels[x],
                    row_labels[x + w],
                    alpha,
                    flow_cache,
                    2 * (row * w + x) + 1,
                )
                excess[x] += gain
            for x in range(w if y else 0):
                above = (row - 1) * w + x
                _, gain, _, capacity[4 * x + 3] = _split_potts_edge(
                    grid.down[graph, y - 1, x],
                    labels[unsigned(above)],
                    row_labels[x],
                    alpha,
                    flow_cache,
                    2 * above + 1,
                )
                excess[x] += gain
        initialise_trees(network, None, w, low, high)
        timestamps[band] = compute_max_flow(
            network, None, w, low, high, bands[band : band + 1], 1, stop_flag
        )
        if stop_flag[0]:
            return


@loop
def _merge_bands(
    first: int,
    last: int,
    stop_flag: Bools,
    grid: Grid,
    network: Network,
    labels: Ints,
    alpha: int,
    flow_cache: FlowCache,
    boundaries: Ints,
    timestamp: int,
    gain: Floats,
) -> None:
    """Complete the flow across the band `boundaries`, update `flow_cache`, and apply the cut."""
    n_graphs, h, w, _ = grid.unary.shape
    compute_max_flow(network, None, w, 0, len(labels), boundaries, timestamp, stop_flag)
    if stop_flag[0]:
        return
    for row in range(n_graphs * h if len(flow_cache) else 0):
        graph, y = divmod(row, h)
        row_labels = labels[row * w :]
        capacity = network.capacity[4 * row * w :]
        row_cache = flow_cache[2 * row * w :]
        for x in range(w - 1):
            cost_change = (row_labels[x + 1] != alpha) - (row_labels[x] != row_labels[x + 1])
            row_cache[2 * x] = capacity[4 * x] + grid.right[graph, y, x] * cost_change
        for x in range(w if y < h - 1 else 0):
            cost_change = (row_labels[x + w] != alpha) - (row_labels[x] != row_labels[x + w])
            row_cache[2 * x + 1] = capacity[4 * x + 2] + grid.down[graph, y, x] * cost_change
    gain[0] = _apply_cut(network, 0, len(labels), labels, alpha)
