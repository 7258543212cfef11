"""Build the flat arrays from factors of any arity, and concatenate or subset batches."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Ints
from pgm_gaze._utils.ragged import compute_lengths, compute_offsets, gather_segments
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import GraphArrays, freeze_arrays
from pgm_gaze.graph.checks import check_shape, convert_indices, convert_scores, count_axes

MAX_STATE_COUNT = 2**31  # summed over all variables

# A scope is a variable, a sequence of variables, or a stack of such sequences.
type Factor = tuple[Any, ArrayLike]


def build_factor_arrays(
    cardinalities: ArrayLike,
    factors: Iterable[Factor],
    index_by_name: Mapping[Hashable, int] | None = None,
) -> GraphArrays:
    """Build one graph; see `FactorGraph.from_factors`. With `index_by_name`, scopes hold names."""
    counts = convert_indices(cardinalities, "cardinalities")
    if counts.ndim != 1 or counts.min(initial=1) < 1 or counts.sum(dtype=float) > MAX_STATE_COUNT:
        raise InputError("cardinalities must be a list of positive integers that sum to <= 2**31")
    state_start = compute_offsets(counts)
    unary, values, value_count = np.zeros(state_start[-1]), [np.zeros(0)], 0
    arities, scopes, table_starts = ([np.zeros(0, np.int64)] for _ in range(3))
    for index, (raw_scope, raw_table) in enumerate(factors):
        stack = _convert_scopes(raw_scope, index_by_name, len(counts), f"factor {index}")
        table = convert_scores(raw_table, f"the table of factor {index}")
        stack_size, arity = stack.shape
        if stack_size == 0:
            continue
        shapes = counts[stack]
        if (shapes != shapes[0]).any():
            raise InputError(f"factor {index}: the scopes of a stack must have equal cardinalities")
        shape = tuple(shapes[0].tolist())
        check_shape(table, f"the table of factor {index}", shape, (stack_size, *shape))
        if arity == 0:  # a constant is added to every state of the first variable
            unary[: state_start[min(1, len(counts))]] += table.sum()
        elif arity == 1:
            states = state_start[stack] + np.arange(shape[0])
            np.add.at(unary, states, np.broadcast_to(table, states.shape))
        else:
            stride = table.size // stack_size if table.ndim > arity else 0
            arities.append(np.full(stack_size, arity))
            scopes.append(stack.ravel())
            table_starts.append(value_count + stride * np.arange(stack_size))
            values.append(table.ravel())
            value_count += table.size
    table_start = np.concatenate(table_starts)
    return freeze_arrays(
        GraphArrays(
            graph_start=compute_offsets([len(counts)]),
            factor_start=compute_offsets([len(table_start)]),
            state_start=state_start,
            unary=unary,
            scope_start=compute_offsets(np.concatenate(arities)),
            scope=np.concatenate(scopes),
            table_start=table_start,
            potts=np.zeros(len(table_start), bool),
            values=np.concatenate(values),
        )
    )


def _convert_scopes(
    scope: Any, index_by_name: Mapping[Hashable, int] | None, variable_count: int, argument: str
) -> Ints:
    """Convert a variable, a scope or a stack of scopes to indices of shape (stack_size, arity)."""
    items = scope if count_axes(scope) else [scope]
    if index_by_name is not None:
        try:
            items = [
                index_by_name[item]
                # A tuple is either a name or one scope of a stack.
                if count_axes(item) == 0 or (isinstance(item, tuple) and item in index_by_name)
                else [index_by_name[name] for name in item]
                for item in items
            ]
        except KeyError as error:
            raise InputError(f"{argument}: no variable is named {error}") from None
    stack = np.atleast_2d(convert_indices(items, f"the scope of {argument}"))
    if stack.ndim != 2:
        raise InputError(f"{argument}: the scope has shape {stack.shape}; expected 1 or 2 axes")
    if stack.size and not 0 <= stack.min() <= stack.max() < variable_count:
        raise InputError(f"{argument}: a variable is outside the range 0 to {variable_count - 1}")
    sorted_stack = np.sort(stack, axis=1)
    if (sorted_stack[:, 1:] == sorted_stack[:, :-1]).any():
        raise InputError(f"{argument}: a variable occurs twice in one scope (a self-loop)")
    return stack


def concatenate_graphs(models: Sequence[GraphArrays]) -> GraphArrays:
    """Concatenate batches. A `values` array that several of them share is stored once."""

    def concatenate_field(field: str, shifts: ArrayLike) -> Ints:
        parts = [getattr(model, field) for model in models]
        return np.concatenate(parts) + np.repeat(shifts, list(map(len, parts)))

    def concatenate_offsets(field: str) -> Ints:
        lengths = compute_lengths(np.concatenate([getattr(model, field) for model in models]))
        # Drop the differences across two models. Offsets restart at 0 there.
        boundaries = np.cumsum([len(getattr(model, field)) for model in models])[:-1] - 1
        return compute_offsets(np.delete(lengths, boundaries))

    values_by_id = {id(model.values): model.values for model in models}
    value_offsets = compute_offsets(list(map(len, values_by_id.values())))
    offset_by_id = dict(zip(values_by_id, value_offsets.tolist(), strict=False))
    variable_offsets = compute_offsets([len(model.state_start) - 1 for model in models])
    return freeze_arrays(
        GraphArrays(
            graph_start=concatenate_offsets("graph_start"),
            factor_start=concatenate_offsets("factor_start"),
            state_start=concatenate_offsets("state_start"),
            unary=np.concatenate([model.unary for model in models]),
            scope_start=concatenate_offsets("scope_start"),
            scope=concatenate_field("scope", variable_offsets[:-1]),
            table_start=concatenate_field(
                "table_start", [offset_by_id[id(model.values)] for model in models]
            ),
            potts=np.concatenate([model.potts for model in models]),
            values=np.concatenate(list(values_by_id.values())),
        )
    )


def select_graphs(model: GraphArrays, graph_indices: Ints) -> GraphArrays:
    """Build the batch of the graphs at `graph_indices`. It shares `model.values`."""
    variables, graph_start = gather_segments(model.graph_start, graph_indices)
    factors, factor_start = gather_segments(model.factor_start, graph_indices)
    subset = rearrange_graphs(model, variables, factors, graph_start, factor_start)
    shifts = graph_start[:-1] - model.graph_start[graph_indices]
    slot_counts = compute_lengths(subset.scope_start[factor_start])
    return freeze_arrays(subset._replace(scope=subset.scope + shifts.repeat(slot_counts)))


def rearrange_graphs(
    model: GraphArrays, variables: Ints, factors: Ints, graph_start: Ints, factor_start: Ints
) -> GraphArrays:
    """Gather variables and factors into new graphs, which share `model.values`.

    Parameters
    ----------
    model : GraphArrays
    variables, factors : ndarray
        Indices into `model`, in their new order.
    graph_start, factor_start : ndarray of shape (n_new_graphs + 1,)
        Offsets of each new graph in `variables` and in `factors`.

    Returns
    -------
    GraphArrays
        Its `scope` still holds the variable indices of `model`. The caller must renumber it and
        call `freeze_arrays`.
    """
    states, state_start = gather_segments(model.state_start, variables)
    slots, scope_start = gather_segments(model.scope_start, factors)
    return GraphArrays(
        graph_start=graph_start,
        factor_start=factor_start,
        state_start=state_start,
        unary=model.unary[states],
        scope_start=scope_start,
        scope=model.scope[slots],
        table_start=model.table_start[factors],
        potts=model.potts[factors],
        values=model.values,
    )
