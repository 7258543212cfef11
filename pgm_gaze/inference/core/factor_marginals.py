"""Factor marginals from any solver, including one that returns only variable marginals."""

import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.ragged import compute_lengths, compute_segment_ids
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import compute_entry_offsets
from pgm_gaze.graph.evidence import UNOBSERVED
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import MarginalsSolver, get_capabilities
from pgm_gaze.inference.core.results import MarginalsResult


def compute_factor_marginals(solver: MarginalsSolver, graph: FactorGraph) -> MarginalsResult:
    """Compute marginals, including those of the factors.

    Parameters
    ----------
    solver : MarginalsSolver
        Without the capability `factor_marginals`, it is called once more for each state of each
        variable position, and `graph` must be pairwise.
    graph : FactorGraph

    Returns
    -------
    MarginalsResult
        `factors` has shape (n_entries,): the probability of each entry of each factor's table.
    """
    if get_capabilities(solver).factor_marginals:
        return solver.marginals(graph, factors=True)  # type: ignore[call-arg]
    result = solver.marginals(graph)
    return result._replace(
        factors=_compute_by_conditioning(solver, graph, graph.flatten(result.marginals))
    )


def _compute_by_conditioning(
    solver: MarginalsSolver, graph: FactorGraph, marginals: Floats
) -> Floats:
    """Compute P(a, b) = P(a) P(b | a), conditioning all graphs of the batch at once."""
    model, cardinalities = graph.arrays, graph.cardinalities
    if (compute_lengths(model.scope_start) > 2).any():
        raise InputError(f"{solver!r} computes factor marginals only for pairwise models")
    entry_offsets, (first, second) = compute_entry_offsets(model), model.scope.reshape(-1, 2).T
    graph_indices = compute_segment_ids(model.graph_start)
    factor_marginals = np.zeros(entry_offsets[-1])
    local_indices = first - model.graph_start[graph_indices[first]]
    for local_index in np.unique(local_indices):
        for state in range(marginals.shape[1]):
            edges = np.flatnonzero((local_indices == local_index) & (marginals[first, state] > 0))
            if not edges.size:
                continue
            evidence = np.full(len(cardinalities), UNOBSERVED)
            evidence[first[edges]] = state
            conditional = solver.marginals(graph.given(graph.unflatten(evidence))).marginals
            rows = marginals[first[edges], state, None] * graph.flatten(conditional)[second[edges]]
            is_potts = model.potts[edges]
            factor_marginals[entry_offsets[edges[is_potts]]] += (
                rows[is_potts].sum(axis=1) - rows[is_potts, state]
            )
            width, other_states = cardinalities[second[edges], None], np.arange(rows.shape[1])
            is_entry = ~is_potts[:, None] & (other_states < width)
            factor_marginals[
                (entry_offsets[edges, None] + state * width + other_states)[is_entry]
            ] = rows[is_entry]
    return factor_marginals
