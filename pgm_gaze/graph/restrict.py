"""Restrict a model to a subset of its states."""

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import loop
from pgm_gaze._utils.ragged import (
    compute_lengths,
    compute_offsets,
    compute_segment_ids,
    gather_segments,
    get_segment,
)
from pgm_gaze.graph.arrays import (
    GraphArrays,
    advance_labels,
    freeze_arrays,
    get_factor_score,
    get_table_size,
    reduce_by_factor,
)


def restrict_states(
    model: GraphArrays, state_mask: Bools, labels: Ints
) -> tuple[GraphArrays, Floats, Ints, Ints]:
    """Remove the states outside `state_mask`, and the variables that have one state left.

    A graph in which some variable has no allowed state is fixed entirely at `labels`.

    Parameters
    ----------
    model : GraphArrays
    state_mask : ndarray of bool, of shape (n_states,)
    labels : ndarray of shape (n_variables,)
        An allowed state of each variable that has one.

    Returns
    -------
    restricted_model : GraphArrays
        It has the same number of graphs, some of which may be empty.
    constants : ndarray of shape (n_graphs,)
        The score of the removed variables and factors.
    source_states : ndarray of shape (n_new_states,)
        Index into `model.unary` of each remaining state.
    new_factor_indices : ndarray of shape (n_factors,)
        Index of each factor in `restricted_model`, or -1 if under two of its variables remain.
    """
    n_graphs, state_variables = len(model.graph_start) - 1, compute_segment_ids(model.state_start)
    variable_graphs = compute_segment_ids(model.graph_start)
    factor_graphs = compute_segment_ids(model.factor_start)
    has_no_state = np.bincount(state_variables, state_mask) == 0
    is_feasible = np.bincount(variable_graphs, has_no_state, n_graphs) == 0
    state_mask = state_mask & is_feasible[variable_graphs][state_variables]
    state_mask[model.state_start[:-1] + labels] = True
    state_counts = np.bincount(state_variables, state_mask).astype(np.int64)
    is_free = state_counts > 1

    arities = reduce_by_factor(np.add, model, is_free.astype(np.int64))
    is_changed = reduce_by_factor(
        np.logical_or, model, ~is_free | (state_counts < compute_lengths(model.state_start))
    )
    tables, offsets = restrict_tables(model, is_changed, state_mask, state_counts)

    # A factor with one free variable is added to that variable's unary scores.
    source_states = np.flatnonzero(state_mask & is_free[state_variables])
    state_start, new_indices = compute_offsets(state_counts[is_free]), is_free.cumsum() - 1
    slot_arities = arities[compute_segment_ids(model.scope_start)] * is_free[model.scope]
    unary = model.unary[source_states] + np.bincount(
        gather_segments(state_start, new_indices[model.scope[slot_arities == 1]])[0],
        tables[gather_segments(offsets, np.flatnonzero(arities == 1))[0]],
        len(source_states),
    )
    # A factor with no free variable is a constant, as is a fixed variable's unary score.
    fixed_unary = model.unary[model.state_start[:-1] + labels][~is_free]
    constants = np.zeros(n_graphs) + np.bincount(variable_graphs[~is_free], fixed_unary, n_graphs)
    constants += np.bincount(
        factor_graphs[arities == 0], tables[offsets[:-1][arities == 0]], n_graphs
    )

    factor_mask = arities > 1
    table_start = np.where(is_changed, len(model.values) + offsets[:-1], model.table_start)
    restricted_model = GraphArrays(
        graph_start=compute_offsets(np.bincount(variable_graphs[is_free], minlength=n_graphs)),
        factor_start=compute_offsets(np.bincount(factor_graphs[factor_mask], minlength=n_graphs)),
        state_start=state_start,
        unary=unary,
        scope_start=compute_offsets(arities[factor_mask]),
        scope=new_indices[model.scope[slot_arities > 1]],
        table_start=table_start[factor_mask],
        potts=(model.potts & ~is_changed)[factor_mask],
        values=np.concatenate([model.values, tables]),
    )
    new_factor_indices = np.where(factor_mask, factor_mask.cumsum() - 1, -1)
    return freeze_arrays(restricted_model), constants, source_states, new_factor_indices


def restrict_tables(
    model: GraphArrays, factor_mask: Bools, state_mask: Bools, state_counts: Ints
) -> tuple[Floats, Ints]:
    """Build the full tables of the selected factors over the allowed states.

    Parameters
    ----------
    model : GraphArrays
    factor_mask : ndarray of bool, of shape (n_factors,)
    state_mask : ndarray of bool, of shape (n_states,)
    state_counts : ndarray of shape (n_variables,)
        Number of True entries of `state_mask` for each variable.

    Returns
    -------
    tables : ndarray
        The concatenated tables, each in C order.
    offsets : ndarray of shape (n_factors + 1,)
        Offsets into `tables`. An unselected factor has an empty segment.
    """
    offsets = compute_offsets(reduce_by_factor(np.multiply, model, state_counts) * factor_mask)
    tables, labels = np.empty(offsets[-1]), np.zeros_like(state_counts)
    _copy_allowed_entries(model, np.flatnonzero(factor_mask), state_mask, labels, tables)
    return tables, offsets


@loop
def _copy_allowed_entries(
    model: GraphArrays, factors: Ints, state_mask: Bools, labels: Ints, tables: Floats
) -> None:
    """Fill `tables` with the allowed entries of `factors`. `labels` is a zeroed work array."""
    entry_count = 0
    for factor in factors:
        for _ in range(get_table_size(model, factor)):
            is_allowed = True
            for variable in get_segment(model.scope, model.scope_start, factor):
                is_allowed &= state_mask[model.state_start[variable] + labels[variable]]
            if is_allowed:
                tables[entry_count] = get_factor_score(model, factor, labels)
                entry_count += 1
            advance_labels(model, factor, labels)
