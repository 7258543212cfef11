"""Preprocessing for solvers, which preserves the score of every feasible labelling."""

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop
from pgm_gaze._utils.ragged import compute_lengths, compute_offsets, gather_segments, get_segment
from pgm_gaze.graph.arrays import (
    Adjacency,
    GraphArrays,
    advance_labels,
    freeze_arrays,
    get_factor_score,
    get_table_size,
    reduce_by_factor,
)


def merge_repeated_factors(model: GraphArrays) -> tuple[GraphArrays, Ints]:
    """Sum the factors that have the same set of variables into the first of them.

    Unmerged, they form a cycle, and belief propagation on a tree is no longer exact. A sum of
    Potts factors is a Potts factor, and factors that are not repeated keep their shared tables.

    Parameters
    ----------
    model : GraphArrays

    Returns
    -------
    merged_model : GraphArrays
        `model` itself if no factor is repeated.
    new_factor_indices : ndarray of shape (n_factors,)
        Index of each factor in `merged_model`.
    """
    factor_count, cardinalities = len(model.potts), compute_lengths(model.state_start)
    representatives = np.empty(factor_count, np.int64)
    _find_representatives(model, np.full(2 * factor_count + 1, -1), representatives)
    is_representative = representatives == np.arange(factor_count)
    if is_representative.all():
        return model, representatives

    is_sum = np.bincount(representatives, minlength=factor_count) > 1
    is_potts = np.bincount(representatives, ~model.potts, factor_count) == 0
    table_sizes = np.where(is_potts, 1, reduce_by_factor(np.multiply, model, cardinalities))
    offsets = compute_offsets(table_sizes * is_sum)
    sums = np.zeros(offsets[-1])
    _sum_tables(model, representatives, is_potts & is_sum, offsets, 0 * cardinalities, sums)

    factors, new_indices = np.flatnonzero(is_representative), compute_offsets(is_representative)
    slots, scope_start = gather_segments(model.scope_start, factors)
    merged_model = model._replace(
        factor_start=new_indices[model.factor_start],
        scope_start=scope_start,
        scope=model.scope[slots],
        table_start=np.where(is_sum, len(model.values) + offsets[:-1], model.table_start)[factors],
        potts=is_potts[factors],
        values=np.concatenate([model.values, sums]),
    )
    return freeze_arrays(merged_model), new_indices[representatives]


@inline
def _has_same_variables(model: GraphArrays, factor: int, other: int) -> bool:
    start, shared_count = model.scope_start, 0
    for slot in range(start[factor], start[factor + 1]):
        for other_slot in range(start[other], start[other + 1]):
            shared_count += model.scope[slot] == model.scope[other_slot]
    return shared_count == start[factor + 1] - start[factor] == start[other + 1] - start[other]


@loop
def _find_representatives(model: GraphArrays, buckets: Ints, representatives: Ints) -> None:
    """Write to `representatives` the first factor with each factor's set of variables.

    `buckets` is a hash table with linear probing: it has more entries than there are factors, and
    -1 marks an empty one. The hash is a sum over the scope, so it is independent of the order.
    """
    for factor in range(len(representatives)):
        scope_hash = 0
        for slot in range(model.scope_start[factor], model.scope_start[factor + 1]):
            bits = (model.scope[slot] + 1) * 0x2545F4914F6CDD1D
            scope_hash += (bits ^ (bits >> 29)) * 0x5851F42D4C957F2D
        index = scope_hash % len(buckets)
        while buckets[index] >= 0 and not _has_same_variables(model, buckets[index], factor):
            index = (index + 1) % len(buckets)
        if buckets[index] < 0:
            buckets[index] = factor
        representatives[factor] = buckets[index]


@loop
def _sum_tables(
    model: GraphArrays,
    representatives: Ints,
    is_potts_sum: Bools,
    offsets: Ints,
    labels: Ints,
    sums: Floats,
) -> None:
    """Add each factor's table to its representative's segment of `sums`, which may be empty.

    The sum has the representative's axis order. `labels` is a zeroed work array.
    """
    for factor, representative in enumerate(representatives):
        table = get_segment(sums, offsets, representative)
        if is_potts_sum[representative]:
            table[0] += model.values[model.table_start[factor]]
            continue
        for entry in range(len(table)):
            table[entry] += get_factor_score(model, factor, labels)
            advance_labels(model, representative, labels)


def soften_constraints(model: GraphArrays) -> GraphArrays:
    """Replace -inf with a finite penalty, under which no infeasible labelling beats a feasible one.

    Parameters
    ----------
    model : GraphArrays

    Returns
    -------
    GraphArrays
        `model` itself if it has no -inf. An upper bound on its scores also holds for `model`.
    """
    scores = np.concatenate([model.unary, model.values])
    if scores.min(initial=0) > -np.inf:
        return model
    term_count = compute_lengths(model.graph_start + model.factor_start).max(initial=0)
    penalty = 2 * np.abs(scores[scores > -np.inf]).max(initial=0) * term_count + 1
    # Violating evidence costs more than violating all factors.
    unary = np.maximum(model.unary, -penalty * term_count)
    return freeze_arrays(model._replace(unary=unary, values=np.maximum(model.values, -penalty)))


def find_feasible_states(model: GraphArrays, links: Adjacency) -> Bools:
    """Find the states that remain under generalized arc consistency.

    Parameters
    ----------
    model : GraphArrays
    links : Adjacency

    Returns
    -------
    ndarray of bool, of shape (n_states,)
        A False state is in no feasible labelling. A True state is not guaranteed to be in one.
    """
    state_mask = model.unary > -np.inf
    if model.values.min(initial=0) == -np.inf:
        stack, is_pending = np.arange(len(model.potts)), np.ones(len(model.potts), bool)
        is_supported, labels = np.zeros_like(state_mask), np.zeros_like(model.state_start[1:])
        _enforce_arc_consistency(model, links, state_mask, is_supported, labels, stack, is_pending)
    return state_mask


@loop
def _enforce_arc_consistency(
    model: GraphArrays,
    links: Adjacency,
    state_mask: Bools,
    is_supported: Bools,
    labels: Ints,
    stack: Ints,
    is_pending: Bools,
) -> None:
    """Clear unsupported states in `state_mask` by AC-3 (Mackworth, 1977), for any arity.

    A factor supports a state if it has a finite entry with that state whose other states are
    in `state_mask`. `stack` holds the factors to revise, and `is_pending` marks its members.
    `is_supported` (n_states,) and `labels` (n_variables,) are zeroed work arrays.
    """
    stack_size = len(stack)
    while stack_size:
        stack_size -= 1
        factor = stack[stack_size]
        is_pending[factor] = False
        if model.potts[factor] and model.values[model.table_start[factor]] > -np.inf:
            continue
        scope = get_segment(model.scope, model.scope_start, factor)
        for _ in range(get_table_size(model, factor)):
            is_allowed = get_factor_score(model, factor, labels) > -np.inf
            for variable in scope:
                is_allowed &= state_mask[model.state_start[variable] + labels[variable]]
            for variable in scope:
                is_supported[model.state_start[variable] + labels[variable]] |= is_allowed
            advance_labels(model, factor, labels)
        for variable in scope:
            is_pruned = False
            for state in range(model.state_start[variable], model.state_start[variable + 1]):
                is_pruned |= state_mask[state] and not is_supported[state]
                state_mask[state], is_supported[state] = is_supported[state], False
            for link in range(links.start[variable], links.start[variable + 1] if is_pruned else 0):
                other = links.factor[link]
                if other != factor and not is_pending[other]:
                    stack[stack_size], is_pending[other] = other, True
                    stack_size += 1
