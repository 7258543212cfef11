"""The flat arrays that every solver reads, and the kernels that define their meaning.

Throughout the package, `labels` is an array with a state index for each variable of the batch.
The `inline` functions can be called from kernels only.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop, unsigned
from pgm_gaze._utils.ragged import (
    compute_lengths,
    compute_offsets,
    compute_segment_ids,
    group_indices,
)

LARGE_SCORE = 1e6  # from this magnitude on, a score reduces the precision of a sum's other terms


class GraphArrays(NamedTuple):
    """A batch of factor graphs as concatenated read-only arrays. One graph is a batch of one.

    Variables, states and factors are indexed across the batch. A factor has two or more
    variables: unary factors are summed into `unary`. A *slot* is an index into `scope`, so it
    identifies one variable of one factor. Integers are int64 and scores are float64.

    Attributes
    ----------
    graph_start : ndarray of shape (n_graphs + 1,)
        Graph g has the variables ``graph_start[g]:graph_start[g + 1]``.
    factor_start : ndarray of shape (n_graphs + 1,)
        Graph g has the factors ``factor_start[g]:factor_start[g + 1]``.
    state_start : ndarray of shape (n_variables + 1,)
        Variable v has the states ``state_start[v]:state_start[v + 1]``.
    unary : ndarray of shape (n_states,)
        ``unary[state_start[v] + s]`` is the score of label s for variable v.
    scope_start : ndarray of shape (n_factors + 1,)
        Factor f has the slots ``scope_start[f]:scope_start[f + 1]``.
    scope : ndarray of shape (n_slots,)
        The variable in each slot. A factor's variables are distinct and in table axis order.
    table_start : ndarray of shape (n_factors,)
        Index into `values` of each factor's first table entry. Unlike the other `*_start` arrays
        it is unsorted and has no final entry: factors that share a table have equal values.
    potts : ndarray of bool, of shape (n_factors,)
        Whether the factor is a Potts factor: it has two variables of equal cardinality, and
        scores ``values[table_start[f]]`` if their labels differ and 0 otherwise.
    values : ndarray of shape (n_values,)
        The stored tables, each in C order. It may include tables that no factor uses.
    """

    graph_start: Ints
    factor_start: Ints
    state_start: Ints
    unary: Floats
    scope_start: Ints
    scope: Ints
    table_start: Ints
    potts: Bools
    values: Floats


class Adjacency(NamedTuple):
    """The factors of each variable, in compressed sparse row form.

    Attributes
    ----------
    start : ndarray of shape (n_variables + 1,)
        Variable v has the entries ``start[v]:start[v + 1]`` of `factor` and `slot`.
    factor : ndarray of shape (n_slots,)
        The factors that contain the variable, in ascending order.
    slot : ndarray of shape (n_slots,)
        The variable's slot in that factor: ``model.scope[slot[i]] == v``.
    """

    start: Ints
    factor: Ints
    slot: Ints


def freeze_arrays[Arrays: tuple[NDArray[np.generic], ...]](arrays: Arrays) -> Arrays:
    """Make arrays read-only in place, so that numba also compiles each kernel for one type only.

    Parameters
    ----------
    arrays : GraphArrays, Grid or tuple of ndarray

    Returns
    -------
    GraphArrays, Grid or tuple of ndarray
        The same object.
    """
    for array in arrays:
        array.setflags(write=False)
    return arrays


def reduce_by_factor[Scalar: np.generic](
    operation: np.ufunc, model: GraphArrays, variable_values: NDArray[Scalar]
) -> NDArray[Scalar]:
    """Reduce per-variable values over the scope of each factor.

    Parameters
    ----------
    operation : numpy.ufunc
        A binary operation, such as `numpy.add`.
    model : GraphArrays
    variable_values : ndarray of shape (n_variables,)

    Returns
    -------
    ndarray of shape (n_factors,)
    """
    return operation.reduceat(variable_values[model.scope], model.scope_start[:-1])


def compute_entry_offsets(model: GraphArrays) -> Ints:
    """Compute the layout of flat factor marginals, which factors never share.

    Parameters
    ----------
    model : GraphArrays

    Returns
    -------
    ndarray of shape (n_factors + 1,)
        Offsets of each factor's entries. A factor has one for each table entry, in C order;
        a Potts factor has a single one, for the event that its labels differ.
    """
    table_sizes = reduce_by_factor(np.multiply, model, compute_lengths(model.state_start))
    return compute_offsets(np.where(model.potts, 1, table_sizes))


def select_best_labels(model: GraphArrays, scores: Floats) -> Ints:
    """Select the highest-scoring state of each variable; the first one wins a tie.

    Parameters
    ----------
    model : GraphArrays
    scores : ndarray of shape (n_states,)
        In the order of `model.unary`.

    Returns
    -------
    ndarray of shape (n_variables,)
    """
    offsets, cardinalities = model.state_start[:-1], compute_lengths(model.state_start)
    is_maximum = scores == np.maximum.reduceat(scores, offsets).repeat(cardinalities)
    candidates = np.where(is_maximum, np.arange(len(scores)), len(scores))
    return np.minimum.reduceat(candidates, offsets) - offsets


@inline
def get_cardinality(model: GraphArrays, variable: int) -> int:
    """Get the number of states of a variable.

    Parameters
    ----------
    model : GraphArrays
    variable : int

    Returns
    -------
    int
    """
    return model.state_start[unsigned(variable + 1)] - model.state_start[unsigned(variable)]


@inline
def get_table_size(model: GraphArrays, factor: int) -> int:
    """Get the number of joint states of a factor's variables, also for a Potts factor.

    Parameters
    ----------
    model : GraphArrays
    factor : int

    Returns
    -------
    int
    """
    size = 1
    for slot in range(model.scope_start[factor], model.scope_start[factor + 1]):
        size *= get_cardinality(model, model.scope[slot])
    return size


@inline
def get_table_index(model: GraphArrays, factor: int, labels: Ints) -> int:
    """Get the C-order index of `labels` in a factor's full table.

    Parameters
    ----------
    model : GraphArrays
    factor : int
    labels : ndarray of shape (n_variables,)

    Returns
    -------
    int
    """
    first_slot = model.scope_start[unsigned(factor)]
    second_variable, slot = model.scope[unsigned(first_slot + 1)], first_slot + 2
    index = (
        labels[unsigned(model.scope[unsigned(first_slot)])]
        * get_cardinality(model, second_variable)
        + labels[unsigned(second_variable)]
    )
    while slot < model.scope_start[unsigned(factor + 1)]:
        variable = model.scope[unsigned(slot)]
        index = index * get_cardinality(model, variable) + labels[unsigned(variable)]
        slot += 1
    return index


@inline
def labels_differ(model: GraphArrays, factor: int, labels: Ints) -> bool:
    """Test whether the two variables of a pairwise factor have different labels.

    Parameters
    ----------
    model : GraphArrays
    factor : int
    labels : ndarray of shape (n_variables,)

    Returns
    -------
    bool
    """
    first_slot = model.scope_start[unsigned(factor)]
    return (
        labels[unsigned(model.scope[unsigned(first_slot)])]
        != labels[unsigned(model.scope[unsigned(first_slot + 1)])]
    )


@inline
def get_factor_score(model: GraphArrays, factor: int, labels: Ints) -> float:
    """Get a factor's score for `labels`.

    Parameters
    ----------
    model : GraphArrays
    factor : int
    labels : ndarray of shape (n_variables,)

    Returns
    -------
    float
    """
    offset = model.table_start[unsigned(factor)]
    if model.potts[unsigned(factor)]:
        return model.values[unsigned(offset)] if labels_differ(model, factor, labels) else 0.0
    return model.values[unsigned(offset + get_table_index(model, factor, labels))]


@inline
def accumulate_entry(
    model: GraphArrays, factor: int, labels: Ints, weight: float, entries: Floats
) -> None:
    """Add `weight` to the entry of a factor's marginal that `labels` selects.

    Parameters
    ----------
    model : GraphArrays
    factor : int
    labels : ndarray of shape (n_variables,)
    weight : float
    entries : ndarray
        This factor's segment of the layout of `compute_entry_offsets`; modified in place.
    """
    if not model.potts[unsigned(factor)]:
        entries[get_table_index(model, factor, labels)] += weight
    elif labels_differ(model, factor, labels):
        entries[0] += weight


@inline
def advance_labels(model: GraphArrays, factor: int, labels: Ints) -> None:
    """Advance a factor's labels to the next table entry in C order, wrapping around to all 0.

    Parameters
    ----------
    model : GraphArrays
    factor : int
    labels : ndarray of shape (n_variables,)
        Modified in place.
    """
    for slot in range(model.scope_start[factor + 1] - 1, model.scope_start[factor] - 1, -1):
        variable = model.scope[slot]
        labels[variable] += 1
        if labels[variable] < get_cardinality(model, variable):
            return
        labels[variable] = 0


def compute_total_scores(model: GraphArrays, labels: Ints) -> Floats:
    """Sum the unary and factor scores of each graph.

    Parameters
    ----------
    model : GraphArrays
    labels : ndarray of shape (n_variables,)
        Not validated.

    Returns
    -------
    ndarray of shape (n_graphs,)
    """
    scores = np.empty(len(model.graph_start) - 1)
    _fill_total_scores(model, labels, scores)
    return scores


@loop
def _fill_total_scores(model: GraphArrays, labels: Ints, scores: Floats) -> None:
    """Write each graph's score for `labels` to `scores` (n_graphs,)."""
    for graph in range(len(scores)):
        score = 0.0
        for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
            score += model.unary[model.state_start[variable] + labels[variable]]
        for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
            score += get_factor_score(model, factor, labels)
        scores[graph] = score


@loop
def count_large_scores(scores: Floats) -> int:
    """Count the finite entries of a 1-D array whose magnitude is at least `LARGE_SCORE`."""
    count = 0
    for index in range(len(scores)):  # branch-free, so that it is vectorized
        count += (abs(scores[index]) >= LARGE_SCORE) & (scores[index] > -np.inf)
    return count


def build_adjacency(model: GraphArrays) -> Adjacency:
    """Group the slots by variable. `FactorGraph.links` caches the result."""
    start, slot = group_indices(model.scope, len(model.state_start) - 1)
    return Adjacency(start, compute_segment_ids(model.scope_start)[slot], slot)


def expand_table(model: GraphArrays, factor: int) -> tuple[Ints, Floats]:
    """Get a factor's scope and its full table, also for a Potts factor.

    Parameters
    ----------
    model : GraphArrays
    factor : int

    Returns
    -------
    scope : ndarray of shape (arity,)
    table : ndarray
        With one axis for each variable of `scope`. It may be a read-only view.
    """
    scope = model.scope[model.scope_start[factor] : model.scope_start[factor + 1]]
    shape = model.state_start[scope + 1] - model.state_start[scope]
    offset = model.table_start[factor]
    if model.potts[factor]:
        return scope, np.where(np.eye(shape[0]) == 1, 0.0, model.values[offset])
    return scope, model.values[offset : offset + shape.prod()].reshape(shape)
