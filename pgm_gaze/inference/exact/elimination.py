"""Find a cheap variable elimination order, and compute its cost.

Greedy min-fill (Kjaerulff, 1990) suits irregular graphs, and a breadth-first sweep suits grids.
Several orders are therefore evaluated, and each graph keeps its cheapest.
"""

import heapq
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, kernel, loop
from pgm_gaze._utils.ragged import compute_segment_ids, get_segment
from pgm_gaze.graph.arrays import Adjacency, GraphArrays, get_cardinality
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.traversal import traverse_breadth_first
from pgm_gaze.inference.core import estimate_sweep_work, run_over_graphs
from pgm_gaze.inference.core.random import Streams, draw_uniform
from pgm_gaze.inference.core.time_limit import get_remaining_time

MAX_CLIQUE_ENTRIES = 2.0**44  # an order with a larger separator table is abandoned
SEARCH_WORK_FRACTION = 0.15  # of a graph's solving cost, spent on finding a cheaper order
MIN_FILL_WORK = 300  # the approximate cost of min-fill, in sweeps
MAX_ORDER_ATTEMPTS = 200


class BucketTree(NamedTuple):
    """The bucket tree of an elimination order: one clique for each variable.

    A variable's *position* is its index in the order. Its clique is the variable and its separator.
    """

    order: Ints  # by position: the variable. Each graph is permuted within its range
    position: Ints  # by variable
    separator_start: Ints  # offsets into `separator`, by position
    separator: Ints  # ascending positions; the first of each separator is the parent
    steps: Floats  # per graph: total clique entries; inf above MAX_CLIQUE_ENTRIES
    message_entries: Floats  # per graph: the entries of its messages


def plan_elimination(graph: FactorGraph, max_steps: float) -> BucketTree:
    """Return the bucket tree of the cheapest order found for each graph.

    The search ends for a graph when its cost is low, or far above `max_steps`.
    """
    model, links = graph.arrays, graph.links
    graph_indices = compute_segment_ids(model.graph_start)
    initial_tree = build_bucket_tree(
        model, links, np.arange(len(graph_indices)), np.ones(graph.n_graphs, bool)
    )
    order = initial_tree.order
    steps = initial_tree.steps
    search_work = 3.0 * estimate_sweep_work(model)
    sweep = traverse_breadth_first(model, links).variables
    for attempt in range(MAX_ORDER_ATTEMPTS):
        is_selected = search_work < SEARCH_WORK_FRACTION * np.minimum(steps, max_steps)
        if attempt < 3:
            is_selected |= steps > max_steps
        else:
            is_selected &= steps < 300 * max_steps
        if attempt > 1:  # min-fill itself must be affordable
            is_selected &= MIN_FILL_WORK * estimate_sweep_work(model) < max(max_steps, 1e7)
        if not is_selected.any() or (attempt > 1 and not get_remaining_time()):
            break
        if attempt < 2:  # a sweep from the farthest variable (a grid's corner), then leaves first
            reversal_offsets = (
                model.graph_start[graph_indices] + model.graph_start[graph_indices + 1] - 1
            )
            candidate = sweep[reversal_offsets - np.arange(len(graph_indices))]
            if attempt:
                candidate = traverse_breadth_first(model, links, candidate).variables
        else:
            candidate, streams = order.copy(), np.full(graph.n_graphs, attempt, np.uint64)
            noise = 0.0 if attempt == 2 else 0.6
            work = is_selected * MIN_FILL_WORK * estimate_sweep_work(model)
            run_over_graphs(
                _find_min_fill_orders,
                work,
                model,
                links,
                is_selected,
                noise,
                streams,
                candidate,
                search_work,
            )
        tree = build_bucket_tree(model, links, candidate, is_selected)
        is_better = tree.steps < steps
        order, steps = (
            np.where(is_better[graph_indices], candidate, order),
            np.minimum(tree.steps, steps),
        )
    if (steps == initial_tree.steps).all():
        return initial_tree
    return build_bucket_tree(model, links, order, np.isfinite(steps))


def build_bucket_tree(
    model: GraphArrays, links: Adjacency, order: Ints, is_selected: Bools
) -> BucketTree:
    """Build the tree of `order` for the graphs in `is_selected`; the others get infinite cost."""
    n = len(order)
    position = np.empty(n, np.int64)
    position[order] = np.arange(n)
    capacity = 4 * n + 64
    while True:
        totals = np.zeros((2, len(is_selected)))
        tree = BucketTree(
            order, position, np.zeros(n + 1, np.int64), np.empty(capacity, np.int64), *totals
        )
        if _compute_separators(model, links, is_selected, tree, np.full((3, n), -1)):
            return tree._replace(separator=tree.separator[: tree.separator_start[-1]])
        capacity *= 4


@loop
def _compute_separators(
    model: GraphArrays, links: Adjacency, is_selected: Bools, tree: BucketTree, scratch: Ints
) -> bool:
    """Fill `tree`. Return False if ``tree.separator`` is too short.

    A variable's separator is the union of its later neighbours and its children's separators.
    `scratch` has shape (3, n_variables) and is filled with -1.
    """
    last_seen, last_child, sibling = scratch[0], scratch[1], scratch[2]
    filled = 0
    for graph in range(len(is_selected)):
        tree.steps[graph] = 0.0 if is_selected[graph] else np.inf
        for position in range(model.graph_start[graph], model.graph_start[graph + 1]):
            first = tree.separator_start[position + 1] = filled
            if tree.steps[graph] == np.inf:
                continue
            if first + 64 > len(tree.separator):
                return False
            variable, child = tree.order[position], last_child[position]
            for factor in get_segment(links.factor, links.start, variable):
                for other in get_segment(model.scope, model.scope_start, factor):
                    filled = _insert_sorted(
                        tree.separator, first, filled, tree.position[other], position, last_seen
                    )
            while child >= 0:
                for other in get_segment(tree.separator, tree.separator_start, child):
                    filled = _insert_sorted(
                        tree.separator, first, filled, other, position, last_seen
                    )
                child = sibling[child]
            tree.separator_start[position + 1], size = filled, 1.0
            for other in tree.separator[first:filled]:
                size *= get_cardinality(model, tree.order[other])
            tree.message_entries[graph] += size
            tree.steps[graph] += (
                size * get_cardinality(model, variable) if size < MAX_CLIQUE_ENTRIES else np.inf
            )
            if filled > first:
                parent = tree.separator[first]
                sibling[position], last_child[parent] = last_child[parent], position
    return True


@inline
def _insert_sorted(
    items: Ints, first: int, end: int, item: int, position: int, last_seen: Ints
) -> int:
    """Insert `item` into the sorted ``items[first:end]`` if it is new and after `position`.

    Returns the new end. The length is capped at 64, which already exceeds MAX_CLIQUE_ENTRIES.
    """
    if item <= position or last_seen[item] == position or end - first == 64:
        return end
    last_seen[item], index = position, end
    while index > first and items[index - 1] > item:
        items[index] = items[index - 1]
        index -= 1
    items[index] = item
    return end + 1


@kernel
def _find_min_fill_orders(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    links: Adjacency,
    is_selected: Bools,
    noise: float,
    streams: Streams,
    order: Ints,
    search_work: Floats,
) -> None:
    """Write a weighted min-fill order of each selected graph to `order`.

    Each step eliminates the variable whose fill edges have the least weight, scaled by a random
    factor in [1, 1 + noise). The operation count is added to `search_work`.
    """
    for graph in range(first, last):
        if not is_selected[graph]:
            continue
        first_variable = model.graph_start[graph]
        n = model.graph_start[graph + 1] - first_variable
        # The neighbour lists share one array. A full list moves to the end, at twice its size.
        start = np.zeros(n, np.int64)
        degree = np.zeros(n, np.int64)
        capacity = np.zeros(n, np.int64)
        bits, marks, is_changed = np.empty(n), np.full(n, -1), np.zeros(n, np.int64)
        neighbours = np.empty(
            _allocate_neighbour_lists(model, links, first_variable, start, capacity, bits), np.int64
        )
        _fill_neighbour_lists(model, links, first_variable, start, degree, marks, neighbours)
        filled, stamp, score = len(neighbours), n, np.zeros(n)
        heap = [(0.0, 0) for _ in range(0)]
        changed, n_changed, is_eliminated = np.arange(n), n, np.zeros(n, np.bool_)
        for position in range(n):
            for variable in changed[:n_changed]:
                stamp += 1
                is_changed[variable] = 0
                fill, steps = _compute_fill_weight(
                    variable, start, degree, neighbours, bits, marks, stamp
                )
                score[variable] = fill * (1 + noise * draw_uniform(streams, graph))
                search_work[graph] += steps + 50
                heapq.heappush(heap, (score[variable], variable))
            value, variable = heapq.heappop(heap)
            while is_eliminated[variable] or value != score[variable]:
                value, variable = heapq.heappop(heap)
            if value == np.inf or stop_flag[0]:  # intractable, so the order is irrelevant
                for remaining in range(n):
                    if not is_eliminated[remaining]:
                        order[first_variable + position] = first_variable + remaining
                        position += 1
                break
            order[first_variable + position] = first_variable + variable
            is_eliminated[variable] = True
            for i in range(degree[variable]):
                a = neighbours[start[variable] + i]
                if degree[a] + degree[variable] > capacity[a]:
                    capacity[a] = 2 * (degree[a] + degree[variable])
                    if filled + capacity[a] > len(neighbours):
                        neighbours = _grow_array(neighbours, 2 * (filled + capacity[a]))
                    for j in range(degree[a]):
                        neighbours[filled + j] = neighbours[start[a] + j]
                    start[a], filled = filled, filled + capacity[a]
            n_changed = _connect_neighbours(
                variable, start, degree, neighbours, marks, stamp, is_changed, changed
            )
            stamp += degree[variable]


@kernel
def _grow_array(items: Ints, size: int) -> Ints:
    larger = np.empty(size, np.int64)
    for i in range(len(items)):
        larger[i] = items[i]
    return larger


@inline
def _allocate_neighbour_lists(
    model: GraphArrays,
    links: Adjacency,
    first_variable: int,
    start: Ints,
    capacity: Ints,
    bits: Floats,
) -> int:
    """Fill each variable's list offset, capacity and log2 cardinality. Return the total."""
    total = 0
    for variable in range(len(start)):
        for factor in get_segment(links.factor, links.start, first_variable + variable):
            capacity[variable] += model.scope_start[factor + 1] - model.scope_start[factor] - 1
        start[variable] = total
        bits[variable] = np.log2(get_cardinality(model, first_variable + variable))
        total += capacity[variable]
    return total


@inline
def _fill_neighbour_lists(
    model: GraphArrays,
    links: Adjacency,
    first_variable: int,
    start: Ints,
    degree: Ints,
    marks: Ints,
    neighbours: Ints,
) -> None:
    for variable in range(len(start)):
        marks[variable] = variable
        for factor in get_segment(links.factor, links.start, first_variable + variable):
            for other in get_segment(model.scope, model.scope_start, factor):
                if marks[other - first_variable] != variable:
                    marks[other - first_variable] = variable
                    neighbours[start[variable] + degree[variable]] = other - first_variable
                    degree[variable] += 1


@inline
def _compute_fill_weight(
    variable: int,
    start: Ints,
    degree: Ints,
    neighbours: Ints,
    bits: Floats,
    marks: Ints,
    stamp: int,
) -> tuple[float, int]:
    """Return the weight of the fill edges, with clique size as a tie-break, and the work done."""
    if degree[variable] > np.log2(MAX_CLIQUE_ENTRIES):
        return np.inf, 0
    clique, total = neighbours[start[variable] : start[variable] + degree[variable]], 0.0
    for a in clique:
        marks[a], total = stamp, total + bits[a]
    fill, steps = 0.0, 0
    for a in clique:
        missing_bits = total - bits[a]
        for b in neighbours[start[a] : start[a] + degree[a]]:
            missing_bits -= bits[b] if marks[b] == stamp else 0.0
        fill, steps = fill + bits[a] * missing_bits, steps + degree[a]
    return fill + 0.01 * (total + bits[variable]), steps


@inline
def _connect_neighbours(
    variable: int,
    start: Ints,
    degree: Ints,
    neighbours: Ints,
    marks: Ints,
    stamp: int,
    is_changed: Ints,
    changed: Ints,
) -> int:
    """Eliminate `variable` and make its neighbours a clique.

    Writes the variables whose fill weight may have changed to `changed`, and returns their count.
    """
    clique, n_changed = neighbours[start[variable] : start[variable] + degree[variable]], 0
    for a in clique:
        stamp += 1
        retained_count, old_neighbours = 0, neighbours[start[a] : start[a] + degree[a]]
        for b in old_neighbours:
            if b != variable:
                marks[b], old_neighbours[retained_count] = stamp, b
                retained_count += 1
        degree[a] = retained_count
        for b in clique:
            if b != a and marks[b] != stamp:
                neighbours[start[a] + degree[a]] = b
                degree[a] += 1
        for b in old_neighbours[
            : retained_count if degree[a] > retained_count else 0
        ]:  # adjacent to a fill edge
            if not is_changed[b]:
                is_changed[b], changed[n_changed] = 1, b
                n_changed += 1
        if not is_changed[a]:
            is_changed[a], changed[n_changed] = 1, a
            n_changed += 1
    return n_changed
