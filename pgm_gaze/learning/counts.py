"""How often each stored score of a batch is used: by labellings, or in expectation.

These counts are the gradients of a labelling's score and of log Z with respect to the scores.
"""

from itertools import pairwise

import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.jit import loop
from pgm_gaze.graph.arrays import (
    GraphArrays,
    compute_entry_offsets,
    get_table_index,
    get_table_size,
    labels_differ,
)
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.factor_marginals import compute_factor_marginals
from pgm_gaze.inference.core.protocols import (
    MarginalsSolver,
)
from pgm_gaze.learning.protocols import TableGradient

CHUNK_ENTRY_COUNT = 2**23  # 64 MB of factor marginals


def count_labels(graph: FactorGraph, labels: Ints, weights: Floats) -> TableGradient:
    """Compute the gradient of ``weights @ graph.flat_scores(labels)``.

    Parameters
    ----------
    graph : FactorGraph
    labels : ndarray of shape (n_variables,)
        Valid states, concatenated across the batch.
    weights : ndarray of shape (n_graphs,)

    Returns
    -------
    TableGradient
    """
    arrays = graph.arrays
    counts = TableGradient(np.zeros(arrays.unary.size), np.zeros(arrays.values.size))
    _accumulate_labels(arrays, labels, weights, counts)
    return counts


def compute_expected_counts(
    solver: MarginalsSolver, graph: FactorGraph, weights: Floats
) -> tuple[Floats, TableGradient]:
    """Compute log Z, and the gradient of ``weights @ log_z``.

    Parameters
    ----------
    solver : MarginalsSolver
    graph : FactorGraph
    weights : ndarray of shape (n_graphs,)

    Returns
    -------
    log_z : ndarray of shape (n_graphs,)
    gradient : TableGradient
    """
    arrays, log_z = graph.arrays, np.empty(graph.n_graphs)
    counts = TableGradient(np.zeros(arrays.unary.size), np.zeros(arrays.values.size))
    # A solver returns a table for each factor, so solve a batch with shared tables in chunks.
    entry_offsets = compute_entry_offsets(arrays)[arrays.factor_start[:-1]]
    chunk_ids = entry_offsets // max(CHUNK_ENTRY_COUNT, arrays.values.size + 1)
    for start, stop in pairwise([*np.unique(chunk_ids, return_index=True)[1], graph.n_graphs]):
        chunk = graph if stop - start == graph.n_graphs else graph[start:stop]
        result = compute_factor_marginals(solver, chunk)
        marginals, log_z[start:stop] = chunk.flatten(result.marginals), result.log_z
        view = counts._replace(unary=counts.unary[arrays.state_start[arrays.graph_start[start]] :])
        _accumulate_marginals(chunk.arrays, marginals, result.factors, weights[start:stop], view)
    return log_z, counts


@loop
def _accumulate_labels(
    arrays: GraphArrays, labels: Ints, weights: Floats, counts: TableGradient
) -> None:
    """Add each graph's weight to `counts` at every stored score that `labels` selects."""
    for graph, weight in enumerate(weights):
        for variable in range(arrays.graph_start[graph], arrays.graph_start[graph + 1]):
            counts.unary[arrays.state_start[variable] + labels[variable]] += weight
        for factor in range(arrays.factor_start[graph], arrays.factor_start[graph + 1]):
            start = arrays.table_start[factor]
            if not arrays.potts[factor]:
                counts.tables[start + get_table_index(arrays, factor, labels)] += weight
            elif labels_differ(arrays, factor, labels):
                counts.tables[start] += weight


@loop
def _accumulate_marginals(
    arrays: GraphArrays, marginals: Floats, factors: Floats, weights: Floats, counts: TableGradient
) -> None:
    """Add the weighted `marginals` (n_variables, n_states) and flat `factors` to `counts`."""
    offset = 0
    for graph, weight in enumerate(weights):
        for variable in range(arrays.graph_start[graph], arrays.graph_start[graph + 1]):
            start = arrays.state_start[variable]
            for state in range(arrays.state_start[variable + 1] - start):
                counts.unary[start + state] += weight * marginals[variable, state]
        for factor in range(arrays.factor_start[graph], arrays.factor_start[graph + 1]):
            size = 1 if arrays.potts[factor] else get_table_size(arrays, factor)
            table, source = counts.tables[arrays.table_start[factor] :], factors[offset:]
            for entry in range(size):
                table[entry] += weight * source[entry]
            offset += size
