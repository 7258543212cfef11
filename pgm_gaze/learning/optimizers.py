"""Minimise ``sum(penalties * parameters**2) / 2 + C * loss`` within a `ParameterSpace`."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import Bounds, minimize

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.progress import create_progress_bar, track_progress
from pgm_gaze.exceptions import InputError, check_count
from pgm_gaze.learning.protocols import FitResult, ParameterSpace

type Loss = Callable[[Floats], tuple[float, Floats]]  # returns the value and its gradient

LBFGS_TOLERANCE = 1e-8  # the relative decrease of the objective at which L-BFGS stops
LBFGS_MAX_ITER = 500
ADAM_STEP_COUNT = 200


def check_options(C: float, tol: float | None, max_iter: int | None, seed: int) -> None:
    """Validate the options that all learners take."""
    check_count("seed", seed, 0)
    check_count("max_iter", 1 if max_iter is None else max_iter, 1)
    if not (0 < C < np.inf and (tol is None or tol > 0)):
        raise InputError(f"C and tol must be above 0, not {C} and {tol}")


def compute_objective(
    loss: Loss, space: ParameterSpace, C: float, parameters: Floats
) -> tuple[float, Floats]:
    """Return the penalised objective at `parameters`, and its gradient."""
    value, gradient = loss(parameters)
    penalty_gradient = np.multiply(space.penalties, parameters)
    return float(parameters @ penalty_gradient / 2 + C * value), penalty_gradient + C * gradient


def compute_step_units(space: ParameterSpace, C: float) -> Floats:
    """Return the inverse square root of the objective's approximate diagonal curvature."""
    curvature = np.add(space.penalties, C * np.square(space.scales))
    return np.where(curvature > 0, curvature, 1.0) ** -0.5


def minimize_lbfgs(
    loss: Loss,
    space: ParameterSpace,
    C: float,
    initial: Floats,
    tol: float | None,
    max_iter: int | None,
) -> FitResult:
    """Run SciPy's L-BFGS-B in the units of `compute_step_units`."""
    units = compute_step_units(space, C)

    def compute_scaled_objective(scaled: Floats) -> tuple[float, Floats]:
        value, gradient = compute_objective(loss, space, C, units * scaled)
        return value, units * gradient

    with create_progress_bar("Fitting") as progress:
        result = minimize(
            compute_scaled_objective,
            initial / units,
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.divide(space.lower, units), np.divide(space.upper, units)),
            callback=lambda _: progress.update(),
            options={
                "maxiter": max_iter or LBFGS_MAX_ITER,
                "ftol": tol or LBFGS_TOLERANCE,
                "maxcor": 30,
                "maxls": 8,
            },
        )
    parameters = np.clip(units * result.x, space.lower, space.upper)
    return FitResult(parameters, result.fun, result.nit, result.success)


def minimize_adam(
    loss: Loss,
    space: ParameterSpace,
    C: float,
    parameters: Floats,
    variable_count: float,
    max_iter: int | None,
) -> FitResult:
    """Run Adam (Kingma and Ba, 2015), for a noisy loss on which a line search fails.

    The rate decays linearly, and the result is the mean of the second half of the iterates.
    """
    step_count = max_iter or ADAM_STEP_COUNT
    # A step of this size changes a variable's score by about 0.1.
    rate = 0.1 * compute_step_units(space, C) * np.sqrt(1 + C * variable_count)
    mean, square, iterates = np.zeros_like(parameters), np.zeros_like(parameters), []
    for step in track_progress(range(1, step_count + 1), "Fitting"):
        gradient = compute_objective(loss, space, C, parameters)[1]
        mean, square = 0.8 * mean + 0.2 * gradient, 0.9 * square + 0.1 * gradient**2
        direction = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.9**step)) + 1e-12)
        parameters = parameters - rate * (1 - (step - 1) / step_count) * direction
        iterates.append(parameters := np.clip(parameters, space.lower, space.upper))
    *_, third, fourth = np.array_split(np.array(iterates), 4)
    converged = step_count >= 20 and bool((abs(fourth.mean(0) - third.mean(0)) < rate).all())
    parameters = np.mean(iterates[step_count // 2 :], axis=0)
    objective = compute_objective(loss, space, C, parameters)[0]
    return FitResult(parameters, objective, step_count, converged)


def minimize_stochastic(
    losses: Sequence[Loss],
    space: ParameterSpace,
    step_count: int,
    *,
    learning_rate: ArrayLike = 0.1,
    C: float = 1.0,
) -> Floats:
    """Run mini-batch gradient descent, with each parameter's step divided by its curvature.

    The objective is ``sum(penalties * parameters**2) / 2 + C * sum(losses)``.

    Parameters
    ----------
    losses : sequence of callable
        One for each mini-batch, such as those of `build_likelihood_loss`, visited cyclically.
        ``loss(parameters)`` returns the value and its gradient.
    space : ParameterSpace
        Its `scales` are those of the whole training set.
    step_count : int
        The number of mini-batch steps.
    learning_rate : float or array-like of shape (n_parameters,)
        1 is a diagonal Newton step; correlated features need less. It is constant for the first
        half of the steps, and then decays linearly to 0.
    C : float
        The weight of the loss.

    Returns
    -------
    ndarray of shape (n_parameters,)
        The last iterate.
    """
    parameters = np.asarray(space.initial, float)
    rate = np.multiply(learning_rate, compute_step_units(space, C) ** 2)
    for step in track_progress(range(step_count), "Fitting"):
        gradient = compute_objective(
            losses[step % len(losses)], space, C * len(losses), parameters
        )[1]
        parameters = parameters - rate * min(1, 2 * (1 - step / step_count)) * gradient
        parameters = np.clip(parameters, space.lower, space.upper)
    return parameters
