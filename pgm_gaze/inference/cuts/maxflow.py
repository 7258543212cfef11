"""Maximum flow with two search trees that persist between augmentations.

See Boykov and Kolmogorov, "An experimental comparison of min-cut/max-flow algorithms for energy
minimization", 2004. The kernels operate on the nodes ``range(low, high)``.

For a grid, `arcs` is None and `width` defines the topology: pixel v has the arcs 4v to 4v + 3, to
the right, left, down and up. An arc that leaves the grid has no capacity in either direction.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop, unsigned
from pgm_gaze._utils.ragged import group_indices

SOURCE, FREE, SINK = 1, 0, -1
TERMINAL, ORPHAN = -1, -2  # sentinel values of `Network.parent`
INACTIVE = -1  # sentinel value of `Network.next_active`
MAX_DISTANCE = 2**30
MAX_CAPACITY = 1e290  # replaces inf, which cannot be subtracted

Int32s = NDArray[np.int32]


class Arcs(NamedTuple):
    """The arcs of a general graph, in compressed sparse row form."""

    start: Ints  # offsets of the outgoing arcs, by node
    head: Ints
    reverse: Ints  # the arc in the opposite direction


class Network(NamedTuple):
    """The residual network and its two search trees."""

    capacity: Floats  # per arc: the residual capacity
    excess: Floats  # per node: residual capacity from the source or, if negative, to the sink
    tree: NDArray[np.int8]  # at the end, SOURCE marks the minimal source side of a minimum cut
    parent: Int32s
    timestamp: Int32s  # when `distance` was last validated
    distance: Int32s  # to the terminal
    next_active: Int32s  # the active queue as a linked list; the last node points to itself
    orphans: Int32s


def allocate_network(n_nodes: int, n_arcs: int) -> Network:
    """Return an uninitialised network."""
    # One allocation, large enough for huge pages; page faults would otherwise rival the solve.
    floats = np.empty(n_arcs + n_nodes + (21 * n_nodes + 7) // 8)
    byte_view = floats[n_arcs + n_nodes :].view(np.int8)
    integers = byte_view[: 20 * n_nodes].view(np.int32).reshape(5, n_nodes)
    return Network(
        floats[:n_arcs], floats[n_arcs:][:n_nodes], byte_view[20 * n_nodes :][:n_nodes], *integers
    )


def build_arcs(endpoints: Ints, n_nodes: int) -> tuple[Arcs, Ints]:
    """Build arcs from consecutive pairs of `endpoints`. Also return the arc that leaves each."""
    start, entry = group_indices(endpoints, n_nodes)
    arc = np.empty_like(entry)
    arc[entry] = np.arange(len(entry))
    return Arcs(start, endpoints[entry ^ 1], arc[entry ^ 1]), arc


@inline
def split_edge(
    neither: float, second: float, first: float, both: float, initial_gain: float
) -> tuple[float, float, float, float]:
    """Decompose an edge's four move scores into two unary gains and two arc capacities.

    The arguments are the scores with neither, only the second, only the first and both endpoints on
    the source side. The first gain is as close to `initial_gain` as possible. A non-submodular edge
    is underestimated where its endpoints are on different sides, and is exact elsewhere.
    """
    lowest, highest = first - neither, both - second
    gain = min(max(initial_gain, min(lowest, highest)), max(lowest, highest))
    return (
        gain,
        both - neither - gain,
        min(max(gain - lowest, 0.0), MAX_CAPACITY),
        min(max(highest - gain, 0.0), MAX_CAPACITY),
    )


@inline
def _get_arc_range(arcs: Arcs | None, node: int) -> tuple[int, int]:
    """Return the range of the arcs that leave `node`."""
    if arcs is None:
        return 4 * node, 4 * node + 4
    return arcs.start[unsigned(node)], arcs.start[unsigned(node + 1)]


@inline
def _follow_arc(arcs: Arcs | None, width: int, arc: int | np.int64) -> tuple[Any, Any]:
    """Return an arc's head and its reverse arc."""
    if arcs is None:
        step = width if arc & 2 else 1
        head = (arc >> 2) + (-step if arc & 1 else step)
        return head, 4 * head + ((arc & 3) ^ 1)
    return arcs.head[unsigned(arc)], arcs.reverse[unsigned(arc)]


@loop
def initialise_trees(network: Network, arcs: Arcs | None, width: int, low: int, high: int) -> None:
    """Cancel opposite excess between neighbours, which is most of the flow, and set the roots."""
    capacity, excess = network.capacity, network.excess
    for node in range(low, high):
        for arc in range(*_get_arc_range(arcs, node)):
            other, reverse_arc = _follow_arc(arcs, width, arc)
            if node < other < high:
                node_excess, other_excess = excess[unsigned(node)], excess[unsigned(other)]
                forward = max(min(node_excess, -other_excess, capacity[unsigned(arc)]), 0.0)
                flow = forward - max(
                    min(-node_excess, other_excess, capacity[unsigned(reverse_arc)]), 0.0
                )
                excess[unsigned(node)] = node_excess - flow
                excess[unsigned(other)] = other_excess + flow
                capacity[unsigned(arc)] -= flow
                capacity[unsigned(reverse_arc)] += flow
    for node in range(unsigned(low), unsigned(high)):
        network.tree[node] = (excess[node] > 0) - (excess[node] < 0)
        network.parent[node], network.timestamp[node], network.distance[node] = TERMINAL, 0, 1
        network.next_active[node] = INACTIVE


@inline
def _activate_node(network: Network, node: int, first: int, last: int) -> tuple[int, int]:
    """Append `node` to the active queue unless it is in it. Return the queue's first and last."""
    if network.next_active[unsigned(node)] != INACTIVE:
        return first, last
    network.next_active[unsigned(node)] = node
    if first == INACTIVE:
        return node, node
    network.next_active[unsigned(last)] = node
    return first, node


@loop
def compute_max_flow(
    network: Network,
    arcs: Arcs | None,
    width: int,
    low: int,
    high: int,
    boundaries: Ints,
    time: int,
    stop_flag: Bools,
) -> int:
    """Compute the maximum flow within the nodes ``range(low, high)``.

    The trees grow from the node ranges in `boundaries`, and must be maximal elsewhere; this merges
    regions that were solved separately. `time` must exceed every timestamp, as the return value
    does.
    """
    first = last = INACTIVE
    for boundary in range(len(boundaries)):
        for node in range(boundaries[boundary, 0], boundaries[boundary, 1]):
            side, can_grow = network.tree[unsigned(node)], False
            for arc in range(*_get_arc_range(arcs, node)):
                other, reverse_arc = _follow_arc(arcs, width, arc)
                if low <= other < high:
                    residual = network.capacity[unsigned(arc if side == SOURCE else reverse_arc)]
                    can_grow |= (
                        (residual > 0) & (network.tree[unsigned(other)] != side) & (side != FREE)
                    )
            if can_grow:
                first, last = _activate_node(network, node, first, last)

    while first != INACTIVE and not stop_flag[0]:
        node, side, connecting_arc = first, network.tree[unsigned(first)], -1
        for arc in range(*_get_arc_range(arcs, node)):
            other, reverse_arc = _follow_arc(arcs, width, arc)
            outward = arc if side == SOURCE else reverse_arc
            if side == FREE or not low <= other < high or network.capacity[unsigned(outward)] <= 0:
                continue
            if network.tree[unsigned(other)] == -side:
                connecting_arc = outward
                break
            is_free = network.tree[unsigned(other)] == FREE
            distance = network.distance[unsigned(node)]
            if is_free or (
                network.timestamp[unsigned(other)] <= network.timestamp[unsigned(node)]
                and network.distance[unsigned(other)] > distance + 1
            ):
                network.tree[unsigned(other)], network.parent[unsigned(other)] = side, reverse_arc
                network.timestamp[unsigned(other)] = network.timestamp[unsigned(node)]
                network.distance[unsigned(other)] = distance + 1
                if is_free:
                    first, last = _activate_node(network, other, first, last)
        if connecting_arc < 0:
            first = INACTIVE if node == last else network.next_active[unsigned(node)]
            network.next_active[unsigned(node)] = INACTIVE
            continue
        time += 1
        top = _augment_path(network, arcs, width, connecting_arc, low)
        while top > low:
            orphan, top = network.orphans[unsigned(top - 1)], top - 1
            if not _adopt_orphan(network, arcs, width, low, high, orphan, time):
                side, network.tree[unsigned(orphan)] = network.tree[unsigned(orphan)], FREE
                for arc in range(*_get_arc_range(arcs, orphan)):
                    other, reverse_arc = _follow_arc(arcs, width, arc)
                    if not low <= other < high or network.tree[unsigned(other)] != side:
                        continue
                    if network.capacity[unsigned(reverse_arc if side == SOURCE else arc)] > 0:
                        first, last = _activate_node(network, other, first, last)
                    if network.parent[unsigned(other)] == reverse_arc:
                        network.parent[unsigned(other)] = ORPHAN
                        network.orphans[unsigned(top)] = other
                        top += 1
    return time + 1


@inline
def _augment_path(
    network: Network, arcs: Arcs | None, width: int, connecting_arc: int, top: int
) -> int:
    """Saturate the path through `connecting_arc`. Push the orphans, and return the stack's top."""
    sink_end, reverse_arc = _follow_arc(arcs, width, connecting_arc)
    source_end, _ = _follow_arc(arcs, width, reverse_arc)
    flow = min(
        network.capacity[unsigned(connecting_arc)],
        _find_bottleneck(network, arcs, width, source_end, SOURCE),
        _find_bottleneck(network, arcs, width, sink_end, SINK),
    )
    network.capacity[unsigned(connecting_arc)] -= flow
    network.capacity[unsigned(reverse_arc)] += flow
    top = _push_flow(network, arcs, width, source_end, SOURCE, flow, top)
    return _push_flow(network, arcs, width, sink_end, SINK, flow, top)


@inline
def _find_bottleneck(
    network: Network, arcs: Arcs | None, width: int, node: int, side: int
) -> float:
    """Return the minimum residual capacity on the path from `node` to its terminal."""
    residual = np.inf
    while network.parent[unsigned(node)] != TERMINAL:
        parent_arc = np.int64(network.parent[unsigned(node)])
        node, child_arc = _follow_arc(arcs, width, parent_arc)
        residual = min(
            residual, network.capacity[unsigned(child_arc if side == SOURCE else parent_arc)]
        )
    return min(residual, side * network.excess[unsigned(node)])


@inline
def _push_flow(
    network: Network, arcs: Arcs | None, width: int, node: int, side: int, flow: float, top: int
) -> int:
    """Send `flow` between `node` and its terminal. Push the orphans, and return the stack's top."""
    while network.parent[unsigned(node)] != TERMINAL:
        parent_arc = np.int64(network.parent[unsigned(node)])
        parent, child_arc = _follow_arc(arcs, width, parent_arc)
        forward_arc, reverse_arc = (
            (child_arc, parent_arc) if side == SOURCE else (parent_arc, child_arc)
        )
        network.capacity[unsigned(reverse_arc)] += flow
        network.capacity[unsigned(forward_arc)] -= flow
        if network.capacity[unsigned(forward_arc)] == 0:
            network.parent[unsigned(node)], network.orphans[unsigned(top)] = ORPHAN, node
            top += 1
        node = parent
    network.excess[unsigned(node)] -= side * flow
    if network.excess[unsigned(node)] == 0:
        network.parent[unsigned(node)], network.orphans[unsigned(top)] = ORPHAN, node
        top += 1
    return top


@inline
def _adopt_orphan(
    network: Network, arcs: Arcs | None, width: int, low: int, high: int, orphan: int, time: int
) -> bool:
    """Attach `orphan` to the neighbour nearest to its terminal. Return False if there is none."""
    side, best_arc, best_distance = network.tree[unsigned(orphan)], ORPHAN, MAX_DISTANCE
    for arc in range(*_get_arc_range(arcs, orphan)):
        other, reverse_arc = _follow_arc(arcs, width, arc)
        if not low <= other < high or network.tree[unsigned(other)] != side:
            continue
        if network.capacity[unsigned(reverse_arc if side == SOURCE else arc)] <= 0:
            continue
        node, distance = other, 0
        while network.timestamp[unsigned(node)] != time and network.parent[unsigned(node)] >= 0:
            node, distance = (
                _follow_arc(arcs, width, network.parent[unsigned(node)])[0],
                distance + 1,
            )
        if network.timestamp[unsigned(node)] != time:
            if network.parent[unsigned(node)] == ORPHAN:
                continue
            network.timestamp[unsigned(node)], network.distance[unsigned(node)] = time, 1
        distance += network.distance[unsigned(node)]
        if distance < best_distance:
            best_arc, best_distance = arc, distance
        while network.timestamp[unsigned(other)] != time:
            network.timestamp[unsigned(other)], network.distance[unsigned(other)] = time, distance
            other, distance = (
                _follow_arc(arcs, width, network.parent[unsigned(other)])[0],
                distance - 1,
            )
    if best_arc != ORPHAN:
        network.parent[unsigned(orphan)], network.timestamp[unsigned(orphan)] = best_arc, time
        network.distance[unsigned(orphan)] = best_distance + 1
    return best_arc != ORPHAN
