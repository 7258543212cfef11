"""The structured SVM, by one-slack cutting planes (Joachims, Finley and Yu, 2009).

The loss is the Hamming loss. Latent labels are imputed with their MAP between fits (Yu and
Joachims, 2009).
"""

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import loop
from pgm_gaze._utils.progress import create_progress_bar
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import (
    MapSolver,
    SolverLike,
)
from pgm_gaze.inference.local.icm import ICM
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.learning.counts import count_labels
from pgm_gaze.learning.optimizers import check_options
from pgm_gaze.learning.problem import TrainingProblem, get_unary
from pgm_gaze.learning.protocols import FitResult
from pgm_gaze.learning.pseudo_likelihood import fit_pseudo_likelihood

TOLERANCE = 0.01  # of the duality gap, relative to the objective
MAX_ITER = 5000
MAX_PLANES = 300
MAX_IMPUTATION_ROUNDS = 10
# The next plane is generated this fraction of the way from the best parameters to the optimum of
# the current planes. The full step of the plain method oscillates.
STEP_FRACTION = 0.3


class CuttingPlanes:
    """Lower bounds ``offset - slope @ parameters`` on the summed loss, and the dual over them.

    The first `bound_count` rows are the non-negativity constraints, whose multipliers are
    unbounded above. The multipliers of the planes sum to `C`. The first plane is the constant 0.
    """

    def __init__(self, non_negative: Bools, C: float) -> None:
        bounded, self.non_negative = np.flatnonzero(non_negative), non_negative
        self.bound_count, self.row_count = len(bounded), len(bounded) + 1
        capacity, rows = len(bounded) + MAX_PLANES, np.arange(len(bounded))
        self.slopes, self.gram = np.zeros((capacity, len(non_negative))), np.zeros((capacity,) * 2)
        self.offsets, self.multipliers = np.zeros((2, capacity))
        self.slopes[rows, bounded] = self.gram[rows, rows] = 1
        self.multipliers[self.bound_count] = C

    def add_plane(self, slope: Floats, offset: float) -> None:
        if self.row_count == len(self.multipliers):
            self._merge_planes()
        row, self.row_count = self.row_count, self.row_count + 1
        self.slopes[row], self.offsets[row], self.multipliers[row] = slope, offset, 0
        self.gram[row, : row + 1] = self.gram[: row + 1, row] = self.slopes[: row + 1] @ slope

    def _merge_planes(self) -> None:
        """Replace the half with the smallest multipliers by its mean, which preserves the dual."""
        start = self.bound_count + 1
        order = start + np.argsort(self.multipliers[start:], kind="stable")
        merged, retained = np.array_split(order, 2)
        total = self.multipliers[merged].sum()
        shares = self.multipliers[merged] / (total or 1)
        mean_row = shares @ self.slopes[merged], shares @ self.offsets[merged], total
        self.row_count = stop = start + len(retained) + 1
        arrays = self.slopes, self.offsets, self.multipliers
        for array, value in zip(arrays, mean_row, strict=True):
            array[start : stop - 1], array[stop - 1] = array[retained], value
        self.gram[:stop, :stop] = self.slopes[:stop] @ self.slopes[:stop].T

    def compute_loss(self, parameters: Floats) -> float:
        rows = slice(self.bound_count, self.row_count)
        return (self.offsets[rows] - self.slopes[rows] @ parameters).max()

    def solve_dual(self, tolerance: float) -> tuple[Floats, float]:
        """Return the parameters, and the dual's value, which is a lower bound on the objective."""
        multipliers, slopes, offsets = (
            array[: self.row_count] for array in (self.multipliers, self.slopes, self.offsets)
        )
        gradient = offsets - slopes @ (multipliers @ slopes)
        _maximize_dual(self.gram, gradient, multipliers, self.bound_count, tolerance)
        parameters = multipliers @ slopes
        dual = multipliers @ offsets - parameters @ parameters / 2
        return np.where(self.non_negative & (parameters < 0), 0.0, parameters), float(dual)


@loop
def _maximize_dual(
    gram: Floats, gradient: Floats, multipliers: Floats, bound_count: int, tolerance: float
) -> None:
    """Sequential minimal optimisation, with second-order selection (Fan, Chen and Lin, 2005).

    `gram` holds the inner products of the rows. The dual's `gradient` and `multipliers`, with an
    entry for each row, are updated in place until the duality gap is at most `tolerance`. The
    first `bound_count` rows take coordinate steps.
    """
    row_count = len(multipliers)
    for _ in range(200 * row_count):
        gap = 0.0
        for i in range(bound_count):
            step = max(gradient[i], -multipliers[i])
            multipliers[i], gap = (
                multipliers[i] + step,
                gap + abs(step) * (multipliers[i] + abs(step)),
            )
            for row in range(row_count):
                gradient[row] -= step * gram[i, row]
        target, source, best_gain, step = bound_count, bound_count, 0.0, 0.0
        for i in range(bound_count, row_count):
            target = i if gradient[i] > gradient[target] else target
        for i in range(bound_count, row_count):
            if multipliers[i] > 0:
                slope = gradient[target] - gradient[i]
                curvature = max(gram[target, target] + gram[i, i] - 2 * gram[target, i], 1e-12)
                trial_step = min(slope / curvature, multipliers[i])
                gap += multipliers[i] * slope
                gain = trial_step * (slope - trial_step * curvature / 2)
                if gain > best_gain:
                    source, best_gain, step = i, gain, trial_step
        if gap <= tolerance:
            return
        multipliers[target] += step
        multipliers[source] -= step
        for row in range(row_count):
            gradient[row] -= step * (gram[target, row] - gram[source, row])


def fit_ssvm[Data](
    problem: TrainingProblem[Data],
    solver: SolverLike = "auto",
    *,
    C: float = 1.0,
    tol: float | None = None,
    max_iter: int | None = None,
    seed: int = 0,
) -> FitResult:
    """Minimise ``|parameters|**2 / 2`` plus `C` times the margin-rescaled hinge loss.

    Parameters
    ----------
    problem : TrainingProblem
        Of a `LinearModel` whose penalties are 1 and whose only bounds are lower bounds of 0.
    solver : str or Solver
        It must offer `map`.
    C : float
        The weight of the loss.
    tol : float, optional
        The duality gap at which to stop, relative to the objective; 0.01 by default.
    max_iter : int, optional
        The limit on the number of planes; 5,000 by default.
    seed : int
        For the initial values where variables are latent.

    Returns
    -------
    FitResult
        With latent variables, `dual` is a bound only for their last imputation.
    """
    check_options(C, tol, max_iter, seed)
    map_solver, space = resolve_solver("map", solver), problem.space
    if not getattr(problem.model, "is_linear", False) or problem.has_groups:
        raise InputError("the structured SVM requires a model with is_linear = True, and no groups")
    allowed_values = (space.lower, [0, -np.inf]), (space.upper, np.inf), (space.penalties, 1)
    if not all(np.isin(field, values).all() for field, values in allowed_values):
        raise InputError(
            "the structured SVM requires lower = 0 or -inf, upper = inf, penalties = 1"
        )
    if problem.is_complete:
        initial = np.asarray(space.initial, float)
        return _fit_complete(problem, problem.labels, initial, map_solver, C, tol, max_iter)
    # Labels imputed from random parameters would reinforce themselves, so start from a real fit.
    parameters = fit_pseudo_likelihood(problem, "bp", C=C, tol=1e-4, seed=seed).parameters
    labels, n_iter = np.zeros(0, np.int64), 0
    for _ in range(MAX_IMPUTATION_ROUNDS):
        graph = problem.apply_evidence(problem.select_observed(problem.build_graph(parameters)))
        if np.array_equal(imputed := graph.flatten(map_solver.map(graph).labels), labels):
            break
        result = _fit_complete(problem, imputed, parameters, map_solver, C, tol, max_iter)
        parameters, labels, n_iter = result.parameters, imputed, n_iter + result.n_iter
    return result._replace(n_iter=n_iter, objective_is_exact=False)


def _fit_complete[Data](
    problem: TrainingProblem[Data],
    labels: Ints,
    best: Floats,
    final_solver: MapSolver,
    C: float,
    tol: float | None,
    max_iter: int | None,
) -> FitResult:
    """Fit to complete `labels`, starting from the parameters `best`.

    Any labelling gives a valid plane, so ICM generates cheap ones before `final_solver` runs.
    """
    structure, weights, tolerance = problem.structure, problem.weights, tol or TOLERANCE
    planes = CuttingPlanes(np.broadcast_to(problem.space.lower, best.shape) == 0, C)
    costs = 1.0 * ~problem.allowed
    if problem.class_weight is not None:
        costs *= problem.class_weight[labels].repeat(structure.cardinalities)

    def compute_features(labelling: Ints) -> Floats:
        counts = problem.merge_observed(count_labels(structure, labelling, weights))
        return problem.backpropagate(best, counts)

    def build_augmented_graph(parameters: Floats) -> FactorGraph:
        graph = problem.select_observed(problem.build_graph(parameters))
        return graph.with_unary(get_unary(graph) + costs)

    # A plane's offset is its value at the origin: the Hamming loss plus any constant scores.
    true_features, origin = compute_features(labels), build_augmented_graph(np.zeros_like(best))
    true_offsets = origin.flat_scores(labels)

    def add_tangent(solver: MapSolver, parameters: Floats) -> bool:
        """Add the plane of the loss-augmented MAP, and return whether that MAP is exact."""
        result = solver.map(graph := build_augmented_graph(parameters))
        # An approximate solver may score below the true labels, whose hinge loss is 0.
        is_satisfied = result.score < graph.flat_scores(labels)
        violating = np.where(is_satisfied.repeat(graph.sizes), labels, graph.flatten(result.labels))
        offset = float(weights @ (origin.flat_scores(violating) - true_offsets))
        planes.add_plane(true_features - compute_features(violating), offset)
        return bool(np.all(result.exact))

    def estimate_objective(parameters: Floats) -> float:
        """Return a lower bound, which is tight where an exact solver generated a plane."""
        return float(parameters @ parameters / 2 + C * planes.compute_loss(parameters))

    n_iter, max_iter = 0, max_iter or MAX_ITER
    with create_progress_bar("Fitting") as progress:
        for solver, iteration_limit in (ICM(), max_iter // 2), (final_solver, max_iter):
            exact, primal, dual = add_tangent(solver, best), estimate_objective(best), 0.0
            while True:
                target, dual = planes.solve_dual(0.05 * max(primal - dual, tolerance * primal))
                if primal - dual <= tolerance * primal or n_iter >= iteration_limit:
                    break
                parameters = best + STEP_FRACTION * (target - best)
                is_tangent = add_tangent(solver, parameters)
                primal = max(primal, estimate_objective(best))  # inexact planes underestimate it
                if (value := estimate_objective(parameters)) < primal:
                    best, primal, exact = parameters, value, is_tangent
                n_iter += 1
                progress.update()
    converged = primal - dual <= tolerance * primal
    return FitResult(best, max(primal, dual), n_iter, converged, dual, exact)
