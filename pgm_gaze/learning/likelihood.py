"""Maximum likelihood, with latent variables summed out."""

from dataclasses import is_dataclass, replace
from itertools import count

import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import (
    MarginalsSolver,
    SolverLike,
    get_capabilities,
)
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.learning.counts import compute_expected_counts, count_labels
from pgm_gaze.learning.optimizers import (
    LBFGS_MAX_ITER,
    Loss,
    check_options,
    minimize_adam,
    minimize_lbfgs,
)
from pgm_gaze.learning.problem import TrainingProblem, normalize_segments
from pgm_gaze.learning.protocols import FitResult, TableGradient


def build_likelihood_loss[Data](
    problem: TrainingProblem[Data], solver: SolverLike = "auto", seed: int = 0
) -> Loss:
    """Build the weighted negative log-likelihood of the observations, without a penalty.

    Parameters
    ----------
    problem : TrainingProblem
    solver : str or Solver
        It must offer `marginals`.
    seed : int
        A stochastic dataclass with a `seed` field gets a new one for each call, counting up from
        the sum of the two.

    Returns
    -------
    callable
        ``loss(parameters)`` returns the value, and its gradient of shape (n_parameters,).
    """
    resolved, seeds = resolve_solver("marginals", solver), count(seed)
    starts, weights, labels = problem.sample_starts, problem.weights, problem.labels
    is_constant = problem.is_complete and not problem.has_groups
    constant_counts = count_labels(problem.structure, labels, weights) if is_constant else None

    def get_solver() -> MarginalsSolver:
        solver_seed = getattr(resolved, "seed", None) if is_dataclass(type(resolved)) else None
        if get_capabilities(resolved).stochastic and solver_seed is not None:
            return replace(
                resolved, seed=solver_seed + next(seeds)
            )  # so that its noise averages out
        return resolved

    def score_observations(observed: FactorGraph) -> tuple[float, TableGradient]:
        """Return the samples' summed unnormalised log-likelihood, and its gradient."""
        if problem.is_complete:
            log_masses, shares = normalize_segments(observed.flat_scores(labels), starts)
            counts = constant_counts or count_labels(problem.structure, labels, weights * shares)
            return float(weights[starts] @ log_masses), counts
        clamped, shares = problem.apply_evidence(observed), np.ones(len(weights))
        if problem.has_groups:
            shares = normalize_segments(get_solver().marginals(clamped).log_z, starts)[1]
        log_z, counts = compute_expected_counts(get_solver(), clamped, weights * shares)
        return float(weights[starts] @ normalize_segments(log_z, starts)[0]), counts

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        graph = problem.build_offset_graph(parameters)
        graph_weights = np.bincount(problem.graph_indices[starts], weights[starts], graph.n_graphs)
        log_z, gradient = compute_expected_counts(get_solver(), graph, graph_weights)
        score, counts = score_observations(problem.select_observed(graph))
        for expected, observed in zip(gradient, problem.merge_observed(counts), strict=True):
            expected -= observed
        return float(graph_weights @ log_z - score), problem.backpropagate(parameters, gradient)

    return compute_loss


def fit_likelihood[Data](
    problem: TrainingProblem[Data],
    solver: SolverLike = "auto",
    *,
    C: float = 1.0,
    tol: float | None = None,
    max_iter: int | None = None,
    seed: int = 0,
) -> FitResult:
    """Minimise the L2 penalty plus `C` times the negative log-likelihood.

    The optimiser is L-BFGS. With a stochastic solver, or if an approximate log Z makes the line
    search fail, it is Adam.

    Parameters
    ----------
    problem : TrainingProblem
    solver : str or Solver
        It must offer `marginals`.
    C : float
        The weight of the loss.
    tol : float, optional
        The relative decrease of the objective at which L-BFGS stops; 1e-8 by default. It must be
        None with a stochastic solver.
    max_iter : int, optional
        By default, at most 500 iterations of L-BFGS, and 200 of Adam.
    seed : int
        For a stochastic solver, and for the initial values where variables are latent.

    Returns
    -------
    FitResult
    """
    check_options(C, tol, max_iter, seed)
    loss = build_likelihood_loss(problem, solver, seed)
    parameters = problem.draw_initial_parameters(seed)
    if not get_capabilities(resolve_solver("marginals", solver)).stochastic:
        result = minimize_lbfgs(loss, problem.space, C, parameters, tol, max_iter)
        if result.converged or result.n_iter >= (max_iter or LBFGS_MAX_ITER):
            return result
        # The line search failed: an approximate log Z jumps where its solver changes fixed point.
        parameters = result.parameters
    elif tol is not None:
        raise InputError(f"tol does not apply to the stochastic solver {solver!r}; set max_iter")
    variable_count = (problem.weights * problem.structure.sizes)[problem.sample_starts].sum()
    return minimize_adam(loss, problem.space, C, parameters, variable_count, max_iter)
