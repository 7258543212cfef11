"""Gibbs sampling and simulated annealing (Geman and Geman, 1984)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop, unsigned
from pgm_gaze._utils.ragged import compute_segment_ids, concatenate_segments, get_segment
from pgm_gaze.exceptions import TimeLimitError, UnsupportedModelError, check_count
from pgm_gaze.graph.arrays import (
    Adjacency,
    GraphArrays,
    accumulate_entry,
    compute_entry_offsets,
    get_cardinality,
    get_factor_score,
)
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    MarginalsResult,
    Reduction,
    SampleResult,
    build_sample_result,
    check_feasible,
    estimate_sweep_work,
    run_over_graphs,
    solver_task,
)
from pgm_gaze.inference.core.logspace import add_in_log_space, compute_log_sum
from pgm_gaze.inference.core.random import Streams, create_streams, draw_state
from pgm_gaze.inference.local.icm import ICM

# Per unit of the typical factor range.
INITIAL_INVERSE_TEMPERATURE, FINAL_INVERSE_TEMPERATURE = 0.5, 30.0
ANNEALING_PENALTY = 4.0  # of a forbidden entry during annealing, in the same units
SAMPLING_PENALTY = 1e290  # of a forbidden entry after the burn-in


class Chains(NamedTuple):
    """The model and the current state of one Markov chain for each graph."""

    model: GraphArrays
    links: Adjacency
    streams: Streams
    labels: Ints
    scores: Floats  # scratch, in the unary layout


class Accumulators(NamedTuple):
    """Sums over the recorded sweeps. Arrays that were not requested are empty."""

    log_z: Floats
    draw_counts: Ints  # per graph: the number of recorded sweeps
    probabilities: Floats
    entry_offsets: Ints
    factor_marginals: Floats
    samples: Ints


@dataclass(frozen=True, kw_only=True)
class Gibbs:
    """Gibbs sampling for marginals and samples, and simulated annealing for MAP.

    Parameters
    ----------
    sweeps : int, default=500
        The recorded sweeps of each chain for `marginals`; the annealing schedule's length for
        `map`.
    burn_in : int, default=100
        The sweeps over which a chain raises its factors' weight from 0 to 1, for `marginals` and
        `sample`. This also estimates log Z, by annealed importance sampling (Neal, 2001).
    chains : int, default=4
    seed : int, default=0
    """

    sweeps: int = 500
    burn_in: int = 100
    chains: int = 4
    seed: int = 0
    capabilities = Capabilities(
        tasks=("map", "marginals", "sample"), factor_marginals=True, slow=True, stochastic=True
    )

    def __post_init__(self) -> None:
        for name in ("sweeps", "burn_in", "chains"):
            check_count(name, getattr(self, name), 1)
        check_count("seed", self.seed, 0)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Anneal each chain, and refine the best labelling with ICM.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        reduction = Reduction(graph)
        components, chains = reduction.components, _create_chains(reduction.components, self.seed)
        best_labels = chains.labels.copy()
        work = self.chains * self.sweeps * estimate_sweep_work(components.arrays)
        finished = run_over_graphs(
            _run_annealing, work, chains, int(self.chains), int(self.sweeps), best_labels
        )
        refined_labels = concatenate_segments(
            ICM().map(components, start=components.unflatten(best_labels)).labels
        )
        return reduction.build_map_result(refined_labels, converged=finished)

    @solver_task
    def marginals(self, graph: FactorGraph, *, factors: bool = False) -> MarginalsResult:
        """Estimate marginals and log Z.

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
        accumulators, finished = self._collect_samples(
            reduction.components, self.seed, factors, n_samples=0
        )
        probabilities = (
            accumulators.probabilities
            / accumulators.draw_counts[compute_segment_ids(model.state_start[model.graph_start])]
        )
        factor_marginals = None
        if factors:
            factor_marginals = (
                accumulators.factor_marginals
                / accumulators.draw_counts[
                    compute_segment_ids(accumulators.entry_offsets[model.factor_start])
                ]
            )
        return reduction.build_marginals_result(
            probabilities, accumulators.log_z, factor_marginals, converged=finished
        )

    @solver_task
    def sample(
        self, graph: FactorGraph, n: int = 1, seed: int | None = None, *, thin: int = 10
    ) -> SampleResult:
        """Draw correlated samples, divided equally among the chains.

        Parameters
        ----------
        graph : FactorGraph
        n : int, default=1
            The number of samples of each graph.
        seed : int, optional
            Overrides the solver's `seed`.
        thin : int, default=10
            The number of sweeps between samples.

        Returns
        -------
        SampleResult
        """
        seed = self.seed if seed is None else seed
        for name, value, least in [("n", n, 1), ("seed", seed, 0), ("thin", thin, 1)]:
            check_count(name, value, least)
        reduction = Reduction(graph)
        check_feasible(graph, reduction.constant_scores)
        accumulators, finished = self._collect_samples(
            reduction.components, seed, False, int(n), int(thin)
        )
        if not finished:
            raise TimeLimitError
        return build_sample_result(
            graph, reduction.expand_labels(accumulators.samples), exact=False
        )

    def _collect_samples(
        self, components: FactorGraph, seed: int, factors: bool, n_samples: int, thin: int = 1
    ) -> tuple[Accumulators, bool]:
        model, chains = components.arrays, _create_chains(components, seed)
        entry_offsets = compute_entry_offsets(model)
        accumulators = Accumulators(
            np.zeros(components.n_graphs),
            np.zeros(components.n_graphs, np.int64),
            np.zeros(len(model.unary)),
            entry_offsets,
            np.zeros(entry_offsets[-1] * factors),
            np.zeros((n_samples, len(chains.labels)), np.int64),
        )
        draw_count = n_samples or int(self.chains * self.sweeps)
        options = min(int(self.chains), draw_count), int(self.burn_in), draw_count, thin
        work = (self.chains * self.burn_in + draw_count * thin) * estimate_sweep_work(model)
        finished = run_over_graphs(_run_chains, work, chains, *options, accumulators)
        if (accumulators.draw_counts < (draw_count if finished else 1)).any():
            raise UnsupportedModelError("gibbs found no feasible labelling. Use 'junction-tree'")
        return accumulators, finished


def _create_chains(components: FactorGraph, seed: int) -> Chains:
    model = components.arrays
    labels = np.zeros(len(model.state_start) - 1, np.int64)
    streams = create_streams(seed, components.n_graphs)
    return Chains(model, components.links, streams, labels, np.empty_like(model.unary))


@loop
def _run_sweep(chains: Chains, graph: int, coupling: float, scale: float, penalty: float) -> None:
    """Resample each variable from the scores ``scale * (unary + coupling * factors)``.

    A forbidden entry costs `penalty`, so that at a high temperature a chain can pass through
    infeasible labellings. The conditional probabilities remain in ``chains.scores``.
    """
    model, labels = chains.model, chains.labels
    for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
        scores = get_segment(chains.scores, model.state_start, variable)
        for state, unary in enumerate(get_segment(model.unary, model.state_start, variable)):
            labels[unsigned(variable)], total, violation_count = state, 0.0, 0
            for factor in get_segment(chains.links.factor, chains.links.start, variable):
                score = get_factor_score(model, factor, labels)
                total, violation_count = (
                    (total + score, violation_count)
                    if score > -np.inf
                    else (total, violation_count + 1)
                )
            scores[state] = scale * (unary + coupling * total) - penalty * violation_count
        labels[unsigned(variable)] = draw_state(scores, chains.streams, graph)


@inline
def _sum_factor_scores(chains: Chains, graph: int) -> tuple[float, int]:
    """Return the sum of the finite factor scores, and the number of forbidden entries."""
    total, violation_count = 0.0, 0
    for factor in range(chains.model.factor_start[graph], chains.model.factor_start[graph + 1]):
        score = get_factor_score(chains.model, factor, chains.labels)
        total, violation_count = (
            (total + score, violation_count) if score > -np.inf else (total, violation_count + 1)
        )
    return total, violation_count


@inline
def _estimate_score_scale(chains: Chains, graph: int) -> float:
    """Return the mean change of a factor's score with one label, over random labellings."""
    model, total, count = chains.model, 0.0, 0
    for _ in range(8):
        _run_sweep(chains, graph, 0.0, 0.0, 0.0)
        for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
            variable = model.scope[model.scope_start[factor]]
            label, before = chains.labels[variable], get_factor_score(model, factor, chains.labels)
            chains.labels[variable] = (label + 1) % get_cardinality(model, variable)
            after, chains.labels[variable] = get_factor_score(model, factor, chains.labels), label
            if before != after and min(before, after) > -np.inf:
                total, count = total + abs(before - after), count + 1
    return total / count if count else 1.0


@loop
def _run_annealing(
    first: int,
    last: int,
    stop_flag: Bools,
    chains: Chains,
    n_chains: int,
    sweeps: int,
    best_labels: Ints,
) -> None:
    """Anneal with a geometric schedule, and write the best labelling visited to `best_labels`."""
    model = chains.model
    for graph in range(first, last):
        variables = range(model.graph_start[graph], model.graph_start[graph + 1])
        score_scale = _estimate_score_scale(chains, graph)
        best_objective = (-len(model.potts) - 1, 0.0)
        for step in range(n_chains * sweeps):
            inverse_temperature = INITIAL_INVERSE_TEMPERATURE * (
                FINAL_INVERSE_TEMPERATURE / INITIAL_INVERSE_TEMPERATURE
            ) ** (step % sweeps / sweeps)
            _run_sweep(
                chains,
                graph,
                1.0,
                inverse_temperature / score_scale,
                ANNEALING_PENALTY * inverse_temperature,
            )
            score, violation_count = _sum_factor_scores(chains, graph)
            for variable in variables:
                score += model.unary[model.state_start[variable] + chains.labels[variable]]
            if (-violation_count, score) > best_objective:
                best_objective = -violation_count, score
                for variable in variables:
                    best_labels[variable] = chains.labels[variable]
            if stop_flag[0]:
                break


@inline
def _run_burn_in(chains: Chains, graph: int, sweeps: int, stop_flag: Bools) -> float:
    """Start a chain. Return its log importance weight, which is -inf if it ends infeasible."""
    log_weight = coupling = 0.0
    for step in range(1, sweeps + 1):
        _run_sweep(
            chains, graph, coupling, 1.0, coupling * ANNEALING_PENALTY * FINAL_INVERSE_TEMPERATURE
        )
        next_coupling = 1.0 if stop_flag[0] else (step / sweeps) ** 2
        total, violation_count = _sum_factor_scores(chains, graph)
        log_weight += (next_coupling - coupling) * (
            total - ANNEALING_PENALTY * FINAL_INVERSE_TEMPERATURE * violation_count
        )
        coupling = next_coupling
        if coupling == 1:
            return -np.inf if violation_count else log_weight
    return log_weight


@loop
def _run_chains(
    first: int,
    last: int,
    stop_flag: Bools,
    chains: Chains,
    n_chains: int,
    burn_in: int,
    draw_count: int,
    thin: int,
    accumulators: Accumulators,
) -> None:
    """Run chains until `n_chains` are feasible, and record `draw_count` sweeps of each graph."""
    model, labels = chains.model, chains.labels
    for graph in range(first, last):
        variables = range(model.graph_start[graph], model.graph_start[graph + 1])
        log_weight_sum, started_count, feasible_count = -np.inf, 0, 0
        while (
            feasible_count < n_chains
            and started_count < 50 * n_chains
            and not (stop_flag[0] and started_count)
        ):
            log_weight, started_count = (
                _run_burn_in(chains, graph, burn_in, stop_flag),
                started_count + 1,
            )
            if log_weight == -np.inf:
                continue
            log_weight_sum, feasible_count = (
                add_in_log_space(log_weight_sum, log_weight, False),
                feasible_count + 1,
            )
            while accumulators.draw_counts[graph] < draw_count * feasible_count // n_chains:
                for _ in range(thin):
                    _run_sweep(chains, graph, 1.0, 1.0, SAMPLING_PENALTY)
                # Rao-Blackwellisation: conditional probabilities have less variance than labels.
                for state in range(
                    model.state_start[variables.start], model.state_start[variables.stop]
                ):
                    accumulators.probabilities[state] += chains.scores[state]
                for variable in range(
                    variables.start, variables.stop if len(accumulators.samples) else 0
                ):
                    accumulators.samples[accumulators.draw_counts[graph], variable] = labels[
                        variable
                    ]
                for factor in range(
                    model.factor_start[graph],
                    model.factor_start[graph + 1] if len(accumulators.factor_marginals) else 0,
                ):
                    accumulate_entry(
                        model,
                        factor,
                        labels,
                        1.0,
                        get_segment(
                            accumulators.factor_marginals, accumulators.entry_offsets, factor
                        ),
                    )
                accumulators.draw_counts[graph] += 1
                if stop_flag[0]:
                    break
        accumulators.log_z[graph] = log_weight_sum - np.log(started_count)
        for variable in variables:
            accumulators.log_z[graph] += compute_log_sum(
                get_segment(model.unary, model.state_start, variable), False
            )
