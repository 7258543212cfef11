"""Convert score maps to densities, by maximising the likelihood of the fixations.

The log-density is a non-decreasing, piecewise linear function of the blurred score, plus a multiple
of the log centre bias (after Kümmerer, Wallis and Bethge, 2015).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.vision.maps import Map, Shape, blur_map, resize_map

RELATIVE_SIGMAS = 0.0, 0.005, 0.01, 0.02, 0.04  # as fractions of the map's side
MAX_TUNING_IMAGES = 120
SEGMENT_COUNT = 8
MAX_FIT_SIDE = 50
KNOT_STRIDE = 7  # the knots are quantiles of a subsample of the pixels
RIDGE = 0.02  # the L2 penalty on the weights; it matters only with few images
UNIFORM_WEIGHT = 1e-3  # so that every pixel has a positive density


class Calibration(NamedTuple):
    """The parameters of the function from scores to log-densities."""

    relative_sigma: float  # of the blur, as a fraction of the map's side
    knots: Floats  # increasing scores
    knot_values: Floats  # the unnormalised log-density at each knot
    centre_weight: float  # the exponent of the centre bias


def apply_calibration(
    calibration: Calibration, scores: Map, centre_bias: Floats, shape: Shape
) -> Map:
    """Convert a square score map to a density of `shape`, with sum 1."""
    relative_sigma, knots, knot_values, centre_weight = calibration
    log_density = np.interp(blur_map(scores, relative_sigma * len(scores)), knots, knot_values)
    log_density += centre_weight * np.log(resize_map(centre_bias, scores.shape))
    values = np.exp(log_density - log_density.max())
    density = resize_map((values + UNIFORM_WEIGHT * values.mean()).astype(np.float32), shape)
    density /= density.sum(dtype=float)
    return density


def fit_calibration(
    scores: Sequence[Map] | Map,
    count_maps: Sequence[Floats] | Floats,
    centre_bias: Floats,
    relative_sigmas: Sequence[float] = RELATIVE_SIGMAS,
) -> tuple[Calibration, float]:
    """Fit a calibration for each blur, and select the one with the lowest loss.

    Parameters
    ----------
    scores, count_maps : array-like of shape (n_images, side, side)
        The predicted scores, and the weight of the fixations in each pixel.
    centre_bias : ndarray of shape (n_rows, n_columns)
    relative_sigmas : sequence of float
        The candidate blurs, as fractions of `side`.

    Returns
    -------
    calibration : Calibration
    loss : float
        The penalised negative log-likelihood, per image.
    """
    shape = (min(MAX_FIT_SIDE, len(scores[0])),) * 2
    targets = np.array([resize_map(counts, shape).ravel() for counts in count_maps], np.float32)
    targets /= targets.sum(axis=1, keepdims=True)
    log_bias = np.log(resize_map(centre_bias, shape)).ravel()
    candidates = []
    for sigma in relative_sigmas:
        values = np.array(
            [resize_map(blur_map(score, sigma * len(score)), shape).ravel() for score in scores]
        )
        knots = _select_knots(values, targets)
        basis = np.empty((len(values), SEGMENT_COUNT + 1, values.shape[1]), np.float32)
        for segment, (low, high) in enumerate(zip(knots, knots[1:], strict=False)):
            basis[:, segment] = (values.clip(low, high) - low) / (high - low)
        basis[:, -1] = log_bias - log_bias.mean()
        weights, loss = _fit_nonnegative_softmax(basis, targets)
        knot_values = np.append(0, weights[:-1].cumsum())
        candidates.append((Calibration(sigma, knots, knot_values, float(weights[-1])), loss))
    return min(candidates, key=lambda candidate: candidate[1])


def _select_knots(values: Map, targets: Map) -> Floats:
    """Return quantiles of `values` weighted by `targets`, strictly increasing even among ties."""
    minimum, maximum = values.min(), values.max()
    values, targets = values[:, ::KNOT_STRIDE], targets[:, ::KNOT_STRIDE]
    order = values.argsort(axis=None)
    cdf = (targets.ravel()[order] + 0.3 / values.shape[1] / KNOT_STRIDE).cumsum(dtype=float)
    levels = np.arange(1, SEGMENT_COUNT) / SEGMENT_COUNT
    quantiles = np.interp(levels, cdf / cdf[-1], values.ravel()[order])
    min_spacing = 1e-4 * max(abs(minimum), abs(maximum), 1e-3)
    knots = np.array([minimum, *quantiles, maximum], float)
    return knots + min_spacing * np.arange(SEGMENT_COUNT + 1)


def _fit_nonnegative_softmax(basis: Map, targets: Map) -> tuple[Floats, float]:
    """Minimise the cross-entropy of `softmax(weights @ basis)` subject to `weights >= 0`.

    Each Newton step solves the bounded quadratic model by non-negative least squares. `basis` has
    shape (n_images, n_weights, n_pixels), and `targets` (n_images, n_pixels).
    """
    observed = (basis @ targets[..., None]).sum(axis=0, dtype=float)[:, 0]

    def compute_loss(weights: Floats) -> tuple[float, Map]:
        logits = weights.astype(np.float32) @ basis
        maxima = logits.max(axis=1, keepdims=True)
        exponentials = np.exp(logits - maxima)
        totals = exponentials.sum(axis=1, keepdims=True)
        log_z = (np.log(totals, dtype=float) + maxima).sum()
        return log_z - observed @ weights + RIDGE * weights @ weights / 2, exponentials / totals

    weights = np.full(len(observed), 0.5)
    loss, probabilities = compute_loss(weights)
    for _ in range(30):
        weighted = basis * probabilities[:, None]
        means = weighted.sum(axis=2).astype(float)
        hessian = (weighted @ basis.transpose(0, 2, 1)).sum(axis=0, dtype=float) - means.T @ means
        factor = np.linalg.cholesky(hessian + RIDGE * np.eye(len(observed)))
        gradient = means.sum(axis=0) - observed + RIDGE * weights
        right_hand_side = factor.T @ weights - solve_triangular(factor, gradient, lower=True)
        step = nnls(factor.T, right_hand_side)[0] - weights
        if -gradient @ step < 1e-4 * len(targets):
            break
        while (trial := compute_loss(weights + step))[0] > loss and np.abs(step).max() > 1e-4:
            step /= 2
        weights, (loss, probabilities) = weights + step, trial
    return weights, loss / len(targets)
