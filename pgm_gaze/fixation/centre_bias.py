"""The image-independent density of fixations, which is the baseline of information gain."""

from itertools import product

import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.gaze.collection import GazeData, compute_count_map
from pgm_gaze.vision.maps import blur_map, compute_pixel_centres

SIDE = 64
RELATIVE_SIGMAS = 0.02, 0.03, 0.045, 0.07, 0.1, 0.15  # as fractions of the side
PRIOR_WEIGHTS = 0.01, 0.03, 0.1, 0.3, 0.6
FOLD_COUNT = 10


def fit_centre_bias(data: GazeData) -> tuple[Floats, list[Floats]]:
    """Estimate the density of the fixations, with a smoothing selected by cross-validation.

    Parameters
    ----------
    data : GazeData
        Image `i` is in fold ``i % FOLD_COUNT``.

    Returns
    -------
    centre_bias : ndarray of shape (SIDE, SIDE)
        From all images.
    held_out_biases : list of ndarray of shape (SIDE, SIDE)
        For each image, from the folds that do not contain it.
    """
    folds = np.arange(len(data)) % FOLD_COUNT
    fold_counts = np.zeros((min(FOLD_COUNT, len(data)), SIDE, SIDE))
    for index, fold in enumerate(folds):
        fold_counts[fold] += compute_count_map(data.points(index), (SIDE, SIDE))
    total = fold_counts.sum(axis=0)

    def estimate_held_out(smoothing: tuple[float, float]) -> list[Floats]:
        return [_estimate_density(total - counts, *smoothing) for counts in fold_counts]

    best = max(
        product(RELATIVE_SIGMAS[::-1], PRIOR_WEIGHTS[::-1]),
        key=lambda smoothing: np.sum(fold_counts * np.log(estimate_held_out(smoothing))),
    )
    biases = estimate_held_out(best)
    return _estimate_density(total, *best), [biases[fold] for fold in folds]


def _estimate_density(counts: Floats, relative_sigma: float, prior_weight: float) -> Floats:
    """Mix the blurred `counts` with a prior: a wide Gaussian plus a constant."""
    squares = compute_pixel_centres(SIDE) ** 2
    prior = (np.exp(-(squares[:, None] + squares) / (2 * 0.5**2)) + 0.05).astype(float)
    prior /= prior.sum()
    if counts.sum() < 0.5:
        return prior
    smoothed = blur_map(counts.clip(0), relative_sigma * SIDE)
    return (1 - prior_weight) * smoothed / smoothed.sum() + prior_weight * prior
