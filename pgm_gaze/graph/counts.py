"""Count factors, which score the number of ones among a graph's binary variables."""

from functools import cache

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.ragged import (
    compute_lengths,
    compute_offsets,
    compute_segment_ids,
)
from pgm_gaze.graph.arrays import GraphArrays, freeze_arrays

MAX_COUNT_FACTOR_ARITY = 14  # a count factor is a full table, shared by the graphs of one size


@cache
def _build_popcount_tables() -> tuple[Ints, Ints]:
    """Concatenate, for all arities, the number of ones in each table entry; also give offsets."""
    tables = [np.bitwise_count(np.arange(2**arity)) for arity in range(MAX_COUNT_FACTOR_ARITY + 1)]
    return np.concatenate(tables).astype(np.int64), compute_offsets(list(map(len, tables)))


def append_count_factors(model: GraphArrays, scores: Floats, is_counted: Bools) -> GraphArrays:
    """Append a count factor to each graph that has two or more variables.

    Parameters
    ----------
    model : GraphArrays
        Binary variables and pairwise factors.
    scores : ndarray of shape (MAX_COUNT_FACTOR_ARITY + 1,)
        ``scores[k]`` is the score of exactly k ones among the counted variables.
    is_counted : ndarray of bool, of shape (n_variables,)
        True for ``min(size, MAX_COUNT_FACTOR_ARITY)`` variables of each graph.

    Returns
    -------
    GraphArrays
        The count factor is each graph's last factor.
    """
    popcounts, table_offsets = _build_popcount_tables()
    arities = compute_lengths(model.graph_start).clip(0, MAX_COUNT_FACTOR_ARITY)
    has_factor = arities > 1
    indices, arities = model.factor_start[1:][has_factor], arities[has_factor]
    variables = np.flatnonzero(is_counted & has_factor[compute_segment_ids(model.graph_start)])
    return freeze_arrays(
        model._replace(
            factor_start=model.factor_start + compute_offsets(has_factor),
            scope_start=compute_offsets(
                np.insert(compute_lengths(model.scope_start), indices, arities)
            ),
            scope=np.insert(model.scope, (2 * indices).repeat(arities), variables),
            table_start=np.insert(
                model.table_start, indices, len(model.values) + table_offsets[arities]
            ),
            potts=np.insert(model.potts, indices, False),
            values=np.concatenate([model.values, scores[popcounts]]),
        )
    )


def sum_by_count(table_gradient: Floats) -> Floats:
    """Convert a gradient of the stored tables to one of the `scores` of `append_count_factors`.

    Parameters
    ----------
    table_gradient : ndarray
        In the layout of the `values` that `append_count_factors` returns.

    Returns
    -------
    ndarray of shape (MAX_COUNT_FACTOR_ARITY + 1,)
    """
    popcounts = _build_popcount_tables()[0]
    return np.bincount(popcounts, table_gradient[-len(popcounts) :]).astype(float)
