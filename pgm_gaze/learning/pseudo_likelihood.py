"""Maximum pseudo-likelihood (Besag, 1975): each variable conditioned on all the others."""

import numpy as np
from scipy import sparse

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import loop
from pgm_gaze._utils.ragged import compute_lengths
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import GraphArrays, get_cardinality
from pgm_gaze.inference.core.protocols import (
    SolverLike,
)
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.learning.optimizers import Loss, check_options, minimize_lbfgs
from pgm_gaze.learning.problem import TrainingProblem, get_tables, get_unary, normalize_segments
from pgm_gaze.learning.protocols import FitResult, TableGradient

IMPUTATION_ROUNDS = 5


def build_pseudo_likelihood_loss[Data](
    problem: TrainingProblem[Data], marginals: Floats | None = None
) -> Loss:
    """Build the weighted negative log-pseudo-likelihood, without a penalty.

    Parameters
    ----------
    problem : TrainingProblem
    marginals : ndarray of shape (n_variables, n_states), optional
        The distribution of each variable of the observations where it is another's neighbour.
        By default, it is uniform over the states that the evidence allows.

    Returns
    -------
    callable
        ``loss(parameters)`` returns the value, and its gradient of shape (n_parameters,).
    """
    if problem.has_groups:
        raise InputError("the pseudo-likelihood does not support groups; use the likelihood")
    structure, allowed = problem.structure, np.flatnonzero(problem.allowed)
    starts, cardinalities = structure.arrays.state_start[:-1], structure.cardinalities
    allowed_starts = allowed.searchsorted(starts)
    is_observed = np.diff(allowed_starts, append=len(allowed)) < cardinalities  # at least partly
    if marginals is None:
        probabilities = normalize_segments(np.where(problem.allowed, 0.0, -np.inf), starts)[1]
    else:
        probabilities = marginals[np.arange(marginals.shape[1]) < cardinalities[:, None]]
    conditionals = _build_conditional_matrix(structure.arrays, probabilities, is_observed)
    transposed = conditionals.T
    weights = problem.weights.repeat(structure.sizes)
    state_weights = weights.repeat(cardinalities)

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        graph = problem.select_observed(problem.build_offset_graph(parameters))
        scores = get_unary(graph) + conditionals @ get_tables(graph)
        log_z, residuals = normalize_segments(scores, starts)
        log_masses, shares = normalize_segments(scores[allowed], allowed_starts)
        if not np.isfinite(log_masses).all():
            raise InputError(
                "a -inf score forbids an observed variable's states given its imputed neighbours; "
                "use the likelihood"
            )
        residuals[allowed] -= shares
        residuals *= state_weights
        gradient = problem.merge_observed(TableGradient(residuals, transposed @ residuals))
        return float(weights @ (log_z - log_masses)), problem.backpropagate(parameters, gradient)

    return compute_loss


def _build_conditional_matrix(
    arrays: GraphArrays, probabilities: Floats, is_observed: Bools
) -> sparse.coo_array:
    """Build the matrix that maps the stored tables to each state's score given its neighbours.

    Its shape is (n_unary_scores, n_table_entries). `probabilities` is laid out as the unary scores.
    The rows of a variable without `is_observed` are empty, as its loss is always 0.
    """
    support = np.flatnonzero(probabilities)
    support_offsets = support.searchsorted(arrays.state_start)
    sizes = compute_lengths(support_offsets)[arrays.scope]
    products = np.multiply.reduceat(sizes, arrays.scope_start[:-1])
    term_counts = products.repeat(compute_lengths(arrays.scope_start)) // sizes
    term_counts *= (compute_lengths(arrays.state_start) * is_observed)[arrays.scope]
    indices, weights = np.empty((2, term_counts.sum()), np.int64), np.empty(term_counts.sum())
    n = _list_terms(arrays, probabilities, support, support_offsets, term_counts, indices, weights)
    return sparse.coo_array((weights[:n], indices[:, :n]), (arrays.unary.size, arrays.values.size))


@loop
def _list_terms(
    arrays: GraphArrays,
    probabilities: Floats,
    support: Ints,
    support_offsets: Ints,
    term_counts: Ints,
    indices: Ints,
    weights: Floats,
) -> int:
    """Write the conditional matrix's coordinates to `indices` and its values to `weights`.

    Each slot of each factor has `term_counts[slot]` terms: a state of its variable, with a state
    from the `support` (indices of nonzero `probabilities`) of each other variable. A term's number
    encodes these states in mixed radix. Returns the number of terms that use a stored score.
    """
    count = 0
    for factor, is_potts in enumerate(arrays.potts):
        start, stop = arrays.scope_start[factor], arrays.scope_start[factor + 1]
        for target in range(start, stop):
            for term in range(term_counts[target]):
                remainder, entry, weights[count] = term, 0, 1.0
                for slot in range(start, stop):
                    variable = arrays.scope[slot]
                    first, k = arrays.state_start[variable], get_cardinality(arrays, variable)
                    if slot == target:
                        remainder, state = divmod(remainder, k)
                        indices[0, count] = first + state
                    else:
                        offset = support_offsets[variable]
                        remainder, digit = divmod(remainder, support_offsets[variable + 1] - offset)
                        state = support[offset + digit] - first
                        weights[count] *= probabilities[first + state]
                    entry = entry * k + state
                indices[1, count] = arrays.table_start[factor] + (0 if is_potts else entry)
                count += not is_potts or entry % (k + 1) > 0  # a Potts table's diagonal is 0
    return count


def fit_pseudo_likelihood[Data](
    problem: TrainingProblem[Data],
    solver: SolverLike = "auto",
    *,
    C: float = 1.0,
    tol: float | None = None,
    max_iter: int | None = None,
    seed: int = 0,
) -> FitResult:
    """Minimise the L2 penalty plus `C` times the negative log-pseudo-likelihood, by L-BFGS.

    Parameters
    ----------
    problem : TrainingProblem
    solver : str or Solver
        It is called only if variables are latent. They are then imputed by their marginals before
        each of five fits.
    C : float
        The weight of the loss.
    tol : float, optional
        The relative decrease of the objective at which L-BFGS stops; 1e-8 by default.
    max_iter : int, optional
        500 by default.
    seed : int
        For the initial values where variables are latent.

    Returns
    -------
    FitResult
    """
    check_options(C, tol, max_iter, seed)
    imputer = resolve_solver("marginals", solver)
    parameters, marginals = problem.draw_initial_parameters(seed), None
    for _ in range(1 if problem.is_complete else IMPUTATION_ROUNDS):
        if not problem.is_complete:
            observed = problem.select_observed(problem.build_offset_graph(parameters))
            posterior = imputer.marginals(problem.apply_evidence(observed))
            marginals = observed.flatten(posterior.marginals)
        loss = build_pseudo_likelihood_loss(problem, marginals)
        result = minimize_lbfgs(loss, problem.space, C, parameters, tol, max_iter)
        parameters = result.parameters
    return result
