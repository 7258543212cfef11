"""Naive mean field (Wainwright and Jordan, 2008, section 5.3), by coordinate ascent.

`q` holds the fully factorised distribution, in the unary layout. `labels` is a scratch array of
zeros.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop
from pgm_gaze._utils.ragged import compute_segment_ids, concatenate_segments, get_segment
from pgm_gaze.exceptions import UnsupportedModelError, check_count, check_tolerance
from pgm_gaze.graph.arrays import (
    Adjacency,
    GraphArrays,
    advance_labels,
    compute_entry_offsets,
    get_table_size,
    select_best_labels,
)
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    MarginalsResult,
    Reduction,
    estimate_sweep_work,
    run_over_graphs,
    solver_task,
)
from pgm_gaze.inference.core.logspace import normalise_log_probabilities
from pgm_gaze.inference.core.time_limit import get_remaining_time
from pgm_gaze.inference.local.icm import ICM


@dataclass(frozen=True, kw_only=True)
class MeanField:
    """Approximate the distribution by a product of independent marginals.

    Parameters
    ----------
    max_sweeps : int, default=500
    tolerance : float, default=1e-6
        The run has converged when a sweep changes every probability by less than this.
    """

    max_sweeps: int = 500
    tolerance: float = 1e-6
    capabilities = Capabilities(tasks=("map", "marginals"), factor_marginals=True)

    def __post_init__(self) -> None:
        check_count("max_sweeps", self.max_sweeps, 1)
        check_tolerance(self.tolerance)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Select each variable's most probable state under the approximation.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        reduction = Reduction(graph)
        q, converged, _ = self._fit_distribution(reduction.components)
        return reduction.build_map_result(
            select_best_labels(reduction.components.arrays, q), converged=converged
        )

    @solver_task
    def marginals(self, graph: FactorGraph, *, factors: bool = False) -> MarginalsResult:
        """Compute approximate marginals. `log_z` is a lower bound.

        Parameters
        ----------
        graph : FactorGraph
        factors : bool, default=False
            Also compute the marginals of the factors.

        Returns
        -------
        MarginalsResult
        """
        reduction = Reduction(graph)
        model = reduction.components.arrays
        q, converged, feasible = self._fit_distribution(reduction.components)
        if not feasible.all():
            raise UnsupportedModelError(
                "mean-field found no feasible labelling to start from. Use 'auto'"
            )
        entry_offsets = compute_entry_offsets(model)
        factor_marginals, expected_scores = np.zeros(entry_offsets[-1]), np.zeros(len(model.potts))
        _compute_factor_expectations(
            model,
            q,
            np.zeros(len(model.state_start) - 1, np.int64),
            entry_offsets,
            factor_marginals,
            expected_scores,
        )
        graph_of_state = compute_segment_ids(model.state_start[model.graph_start])
        log_z = np.bincount(graph_of_state, q * model.unary + entr(q), len(converged))
        log_z = log_z + np.bincount(
            compute_segment_ids(model.factor_start), expected_scores, len(converged)
        )
        has_no_factors = np.diff(model.factor_start) == 0
        return reduction.build_marginals_result(
            q,
            log_z.astype(float),
            factor_marginals if factors else None,
            exact=has_no_factors,
            converged=converged,
        )

    def _fit_distribution(self, components: FactorGraph) -> tuple[Floats, Bools, Bools]:
        """Return `q`, and each graph's flags for convergence and for a feasible start."""
        model, cardinalities = components.arrays, components.cardinalities
        q, feasible = (1 / cardinalities).repeat(cardinalities), np.ones(components.n_graphs, bool)
        if model.values.min(initial=0) == -np.inf:
            # Any mass on a forbidden entry makes the bound -inf, so start from one labelling.
            start = ICM(restarts=20 if get_remaining_time() else 0).map(components)
            q, feasible = np.zeros_like(q), start.feasible
            q[model.state_start[:-1] + concatenate_segments(start.labels)] = 1
        converged = np.zeros(components.n_graphs, bool)
        options = int(self.max_sweeps), float(self.tolerance)
        scratch = np.zeros_like(cardinalities), np.empty_like(q)
        work = 100 * estimate_sweep_work(model)
        run_over_graphs(
            _run_coordinate_ascent, work, model, components.links, *options, *scratch, q, converged
        )
        return q, converged, feasible


@inline
def _weight_score(probability: float, score: float) -> float:
    """Return ``probability * score``, with 0 * -inf defined as 0."""
    return probability * score if probability > 0 else 0.0


@inline
def _multiply_probabilities(
    model: GraphArrays, factor: int, q: Floats, labels: Ints, excluded_variable: int
) -> float:
    product = 1.0
    for variable in get_segment(model.scope, model.scope_start, factor):
        product *= (
            1.0
            if variable == excluded_variable
            else q[model.state_start[variable] + labels[variable]]
        )
    return product


@inline
def _add_expected_scores(
    model: GraphArrays, factor: int, variable: int, q: Floats, labels: Ints, scores: Floats
) -> None:
    """Add to each state's score the factor's expectation over its other variables."""
    table = model.values[model.table_start[factor] :]
    scope = get_segment(model.scope, model.scope_start, factor)
    if model.potts[factor]:
        for state, equal_probability in enumerate(
            get_segment(q, model.state_start, scope[0] + scope[1] - variable)
        ):
            scores[state] += _weight_score(1 - equal_probability, table[0])
        return
    for entry in range(get_table_size(model, factor)):
        weight = _multiply_probabilities(model, factor, q, labels, variable)
        scores[labels[variable]] += _weight_score(weight, table[entry])
        advance_labels(model, factor, labels)


@loop
def _run_coordinate_ascent(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    links: Adjacency,
    max_sweeps: int,
    tolerance: float,
    labels: Ints,
    all_scores: Floats,
    q: Floats,
    converged: Bools,
) -> None:
    """Update `q` one variable at a time. `all_scores` is scratch, in the unary layout."""
    for graph in range(first, last):
        for _ in range(max_sweeps):
            change = 0.0
            for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
                scores = get_segment(all_scores, model.state_start, variable)
                probabilities = get_segment(q, model.state_start, variable)
                for state, score in enumerate(
                    get_segment(model.unary, model.state_start, variable)
                ):
                    scores[state] = score
                for factor in get_segment(links.factor, links.start, variable):
                    _add_expected_scores(model, factor, variable, q, labels, scores)
                for state in range(
                    len(probabilities) if normalise_log_probabilities(scores) > -np.inf else 0
                ):
                    probability = np.exp(scores[state])
                    change = max(change, abs(probability - probabilities[state]))
                    probabilities[state] = probability
            converged[graph] = change < tolerance
            if converged[graph] or stop_flag[0]:
                break


@loop
def _compute_factor_expectations(
    model: GraphArrays,
    q: Floats,
    labels: Ints,
    entry_offsets: Ints,
    factor_marginals: Floats,
    expected_scores: Floats,
) -> None:
    """Write each factor's marginals under `q`, and its expected score."""
    for factor in range(len(expected_scores)):
        out = get_segment(factor_marginals, entry_offsets, factor)
        scope = get_segment(model.scope, model.scope_start, factor)
        if model.potts[factor]:
            other = get_segment(q, model.state_start, scope[1])
            for state, probability in enumerate(get_segment(q, model.state_start, scope[0])):
                out[0] += probability * (1 - other[state])
        else:
            for entry in range(len(out)):
                out[entry] = _multiply_probabilities(model, factor, q, labels, -1)
                advance_labels(model, factor, labels)
        for entry, probability in enumerate(out):
            expected_scores[factor] += _weight_score(
                probability, model.values[model.table_start[factor] + entry]
            )
