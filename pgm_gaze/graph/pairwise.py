"""Build the flat arrays of pairwise graphs and of batches of them."""

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.jit import kernel
from pgm_gaze._utils.ragged import compute_offsets
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import GraphArrays, freeze_arrays
from pgm_gaze.graph.checks import (
    NestedArray,
    check_shape,
    convert_indices,
    convert_numbers,
    convert_scores,
    count_axes,
)

# The constructor argument that holds the edge values. The last two have one number for each edge.
type EdgeArgument = Literal["tables", "costs", "edge_weights"]


def resolve_edge_names(edges: NestedArray, names: Sequence[Hashable] | None) -> NestedArray:
    """Replace variable names in `edges` with indices. Edges of indices are returned unchanged."""
    if names is None or count_axes(edges) != 2 or not len(edges):
        return edges
    index_by_name = {name: index for index, name in enumerate(names)}
    pairs = edges if isinstance(edges, list | tuple) else np.asarray(edges).tolist()
    endpoints = {endpoint for pair in pairs for endpoint in pair}
    if unknown_names := endpoints - index_by_name.keys():
        if isinstance(pairs[0][0], str):
            raise InputError(f"edges: no variable is named {unknown_names.pop()!r}")
        return edges
    if endpoints <= set(range(len(names))) and any(index_by_name[e] != e for e in endpoints):
        raise InputError(
            "edges is ambiguous: its integers are both indices and names of other variables. "
            "Use names that are strings, or FactorGraph.from_factors"
        )
    return [[index_by_name[endpoint] for endpoint in pair] for pair in pairs]


def build_pairwise_arrays(
    unary: NestedArray,
    edges: NestedArray,
    edge_values: ArrayLike,
    argument: EdgeArgument,
    sizes: ArrayLike | None,
) -> GraphArrays:
    """Build one graph or, with `sizes`, a batch from concatenated arrays."""
    scores, pairs = _convert_unary(unary, copy=True), _convert_edges(edges).copy()
    check_edges(pairs, np.array([0, len(pairs)]), np.array([0, len(scores)]))
    values = _convert_edge_values(edge_values, argument, len(pairs), scores.shape[1], copy=True)
    is_potts = argument != "tables"
    if sizes is None:
        return assemble_arrays(scores, pairs, values, is_potts, [len(scores)], [len(pairs)])

    sizes = convert_indices(sizes, "sizes")
    if sizes.ndim != 1 or sizes.sum() != len(scores) or sizes.min(initial=0) < 0:
        raise InputError(f"sizes must be non-negative and sum to the {len(scores)} rows of unary")
    graphs = np.arange(len(sizes)).repeat(sizes)[pairs]
    for edge in np.flatnonzero(graphs[:, 0] != graphs[:, 1]):
        raise InputError(
            f"edges[{edge}] = {tuple(pairs[edge].tolist())} connects graphs {graphs[edge, 0]} "
            f"and {graphs[edge, 1]}; both endpoints must be in one graph"
        )
    if (np.diff(graphs[:, 0]) < 0).any():
        raise InputError("with sizes, edges must be sorted by graph")
    edge_counts = np.bincount(graphs[:, 0], minlength=len(sizes))
    return assemble_arrays(scores, pairs, values, is_potts, sizes, edge_counts)


def build_batch_arrays(
    unaries: NestedArray, edges: NestedArray, edge_values: Any, argument: EdgeArgument
) -> GraphArrays:
    """Build a batch whose `edges` and `edge_values` are either per graph or shared by all."""
    graph_count = len(unaries)
    unary, sizes = _concatenate_graphs(unaries, "unary", graph_count)
    scores = _convert_unary(unary, copy=False)

    if _has_batch_axis(edges, 2):
        edges, edge_counts = _concatenate_graphs(edges, "edges", graph_count)
    else:
        edge_counts = np.full(graph_count, len(edges := _convert_edges(edges)))
        edges = np.tile(edges, (graph_count, 1))
    pairs = np.ascontiguousarray(_convert_edges(edges))
    check_edges(pairs, compute_offsets(edge_counts), compute_offsets(sizes))

    axis_count = 3 if argument == "tables" else 1
    if is_per_graph := _has_batch_axis(edge_values, axis_count):
        edge_values, value_counts = _concatenate_graphs(edge_values, argument, graph_count)
    elif count_axes(edge_values) == axis_count:
        value_counts = np.full(graph_count, len(edge_values))
    else:  # one value for all edges
        value_counts = edge_counts
    for graph in np.flatnonzero(value_counts != edge_counts):
        raise InputError(
            f"graph {graph} has {edge_counts[graph]} edges but {value_counts[graph]} {argument}"
        )
    count = len(pairs) if is_per_graph else int(edge_counts.max(initial=0))
    values = _convert_edge_values(edge_values, argument, count, scores.shape[1], not is_per_graph)
    return assemble_arrays(scores, pairs, values, argument != "tables", sizes, edge_counts)


def assemble_arrays(
    unary: Floats,
    edges: Ints,
    values: Floats,
    is_potts: bool,
    sizes: ArrayLike,
    edge_counts: ArrayLike,
) -> GraphArrays:
    """Wrap validated arrays as `GraphArrays`, without copying them.

    Parameters
    ----------
    unary : ndarray of shape (n_variables, k)
    edges : ndarray of shape (n_edges, 2)
        Variable indices across the batch.
    values : ndarray
        Tables of shape (k, k), or Potts scores. If there are fewer than edges, they are reused
        cyclically.
    is_potts : bool
    sizes, edge_counts : array-like of shape (n_graphs,)
        Number of variables and of edges in each graph.

    Returns
    -------
    GraphArrays
    """
    table_size = 1 if is_potts else unary.shape[1] ** 2
    table_start = np.arange(0, len(edges) * table_size, table_size)
    if 0 < values.size < len(edges) * table_size:
        table_start %= values.size
    return freeze_arrays(
        GraphArrays(
            graph_start=compute_offsets(sizes),
            factor_start=compute_offsets(edge_counts),
            state_start=np.arange(0, unary.size + 1, unary.shape[1]),
            unary=unary.ravel(),
            scope_start=np.arange(0, edges.size + 1, 2),
            scope=edges.ravel(),
            table_start=table_start,
            potts=np.full(len(edges), is_potts),
            values=values.ravel(),
        )
    )


def scale_shared_table(model: GraphArrays, table: ArrayLike) -> GraphArrays:
    """Replace each edge's weight by that weight times `table`.

    Parameters
    ----------
    model : GraphArrays
        Potts factors whose `values` are the edge weights.
    table : array-like of shape (k, k)

    Returns
    -------
    GraphArrays
        Potts factors, if `table` is 0 on its diagonal and one nonzero value elsewhere. Otherwise
        full factors that share one table for each distinct weight, by ascending weight.
    """
    table = convert_scores(table, "tables")
    cardinality = int(model.state_start[1]) if len(model.unary) else len(table)
    check_shape(table, "with edge_weights, tables", (cardinality, cardinality))
    if table.min() == -np.inf and (min_weight := model.values.min(initial=1)) <= 0:
        raise InputError(f"tables has -inf, so edge_weights must be positive, not {min_weight}")
    if table[0, -1] and (table == np.where(np.eye(cardinality), 0, table[0, -1])).all():
        products = model.values * table[0, -1]
    else:
        weights, weight_indices = np.unique(model.values, return_inverse=True)
        products = np.multiply.outer(weights, table)
        model = model._replace(
            table_start=weight_indices[model.table_start] * table.size,
            potts=np.zeros_like(model.potts),
        )
    values = convert_scores(products, "(edge_weights * tables)", copy=False)
    return freeze_arrays(model._replace(values=values.ravel()))


def _has_batch_axis(value: object, axis_count: int) -> bool:
    """Test for more than `axis_count` axes. A first graph without edges may be written as `[]`."""
    if isinstance(value, list | tuple) and value and count_axes(value[0]) and not len(value[0]):
        return True
    return count_axes(value) > axis_count


def _concatenate_graphs(
    parts: NestedArray, argument: str, graph_count: int
) -> tuple[NDArray[Any], Ints]:
    """Concatenate per-graph arrays into a new array, and also return their lengths."""
    if len(parts) != graph_count:
        raise InputError(f"unary has {graph_count} graphs, but {argument} has {len(parts)}")
    if isinstance(parts, np.ndarray) and parts.dtype != object:
        shape = graph_count * parts.shape[1], *parts.shape[2:]
        return parts.copy().reshape(shape), np.full(graph_count, parts.shape[1])
    try:
        lengths = np.fromiter(map(len, parts), np.int64, graph_count)
        nonempty_parts = parts if lengths.all() else [part for part in parts if len(part)]
        return np.concatenate(nonempty_parts if len(nonempty_parts) else parts[:1]), lengths
    except TypeError, ValueError:
        raise InputError(
            f"{argument}: the graphs' arrays may differ in their first axis only. "
            "For graphs of different cardinalities, use FactorGraph.batch"
        ) from None


def _convert_unary(unary: NestedArray, copy: bool) -> Floats:
    scores = convert_scores(unary, "unary", copy=copy)
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise InputError(f"unary has shape {scores.shape}; expected (n_variables, n_states)")
    return scores


def _convert_edges(edges: NestedArray) -> Ints:
    pairs = convert_indices(edges, "edges")
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise InputError(f"edges has shape {pairs.shape}; expected (n_edges, 2)")
    return pairs.reshape(-1, 2)


def _convert_edge_values(
    edge_values: ArrayLike, argument: EdgeArgument, edge_count: int, cardinality: int, copy: bool
) -> Floats:
    numbers = convert_numbers(edge_values, argument)
    shape = (cardinality, cardinality) if argument == "tables" else ()
    if edge_count or numbers.size:
        check_shape(numbers, argument, (edge_count, *shape), shape)
    if argument == "edge_weights" and not np.isfinite(numbers).all():
        raise InputError(f"edge_weights must be finite, not {numbers[~np.isfinite(numbers)][0]}")
    return convert_scores(numbers, argument, negate=argument == "costs", copy=copy)


def check_edges(edges: Ints, edge_start: Ints, graph_start: Ints) -> None:
    """Validate per-graph edges, and convert them in place to variable indices across the batch.

    Parameters
    ----------
    edges : ndarray of shape (n_edges, 2)
        Variable indices within each edge's graph.
    edge_start, graph_start : ndarray of shape (n_graphs + 1,)
        Offsets of each graph's edges and variables.

    Raises
    ------
    InputError
        For a self-loop or an index out of range.
    """
    graph, edge = _offset_edges(edges, edge_start, graph_start)
    if edge < 0:
        return
    source, target = edges[edge]
    location = f"edges[{edge - edge_start[graph]}] = ({source}, {target})"
    location += f" of graph {graph}" if len(graph_start) > 2 else ""
    if source == target:
        raise InputError(f"{location} is a self-loop; add its table's diagonal to unary instead")
    max_index = graph_start[graph + 1] - graph_start[graph] - 1
    raise InputError(f"{location} is out of range; the variables are 0 to {max_index}")


@kernel
def _offset_edges(edges: Ints, edge_start: Ints, graph_start: Ints) -> tuple[int, int]:
    """Add each graph's offset to its edges. Return the first invalid (graph, edge), or (-1, -1)."""
    for graph in range(len(graph_start) - 1):
        offset, size = graph_start[graph], graph_start[graph + 1] - graph_start[graph]
        for edge in range(edge_start[graph], edge_start[graph + 1]):
            source, target = edges[edge, 0], edges[edge, 1]
            if source == target or min(source, target) < 0 or max(source, target) >= size:
                return graph, edge
            edges[edge, 0], edges[edge, 1] = source + offset, target + offset
    return -1, -1
