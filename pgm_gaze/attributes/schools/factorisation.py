"""Low-rank factorization of a sparse viewer-by-image table whose entries are vectors.

An entry is approximated by [1, the viewer's factors] times the image's loadings. The loadings are
shrunk toward shared ones, because an image has only a few viewers. In every function, `entries`
has shape (n_trials, n_channels), and `viewers` and `images` hold the indices of its rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pgm_gaze._utils.array_types import Floats, Ints

RANK, ITERATION_COUNT = 3, 25
# Ridge penalties. Those of the loadings begin with the intercept's.
VIEWER_PENALTIES = [1.0] * RANK
SHARED_PENALTIES, IMAGE_PENALTIES = [1e-6, *[10.0] * RANK], [1.0, *[5.0] * RANK]


class Factorization(NamedTuple):
    loadings: Floats  # (n_images + 1, 1 + RANK, n_channels); the last is for an unseen image
    projection: Floats  # (RANK, RANK); after it, distances equal those between the fitted rows


def fit_factorization(viewers: Ints, images: Ints, entries: Floats, seed: int) -> Factorization:
    """Fit the loadings by alternating least squares."""
    factors = np.random.default_rng(seed).normal(0, 0.1, (viewers.max() + 1, RANK))
    offsets = np.zeros((images.max() + 2, 1 + RANK, entries.shape[1]))
    for _ in range(ITERATION_COUNT):
        design = np.column_stack([np.ones(len(entries)), factors[viewers]])[:, None]
        residuals = entries[:, None] - design @ offsets[images]
        shared = _solve_grouped_ridge(np.zeros_like(images), 1, design, residuals, SHARED_PENALTIES)
        residuals = entries[:, None] - design @ shared
        offsets = _solve_grouped_ridge(images, len(offsets), design, residuals, IMAGE_PENALTIES)
        factors = _solve_factors(shared + offsets, viewers, images, entries)
    stacked = (shared + offsets)[:-1, 1:].transpose(0, 2, 1).reshape(-1, RANK)
    _, scales, axes = np.linalg.svd(
        np.vstack([stacked, np.zeros((RANK, RANK))]), full_matrices=False
    )
    return Factorization(shared + offsets, axes.T * scales)


def embed_viewers(model: Factorization, viewers: Ints, images: Ints, entries: Floats) -> Floats:
    """Return shape (n_viewers, RANK), also for new viewers. An unseen image has the index -1."""
    return _solve_factors(model.loadings, viewers, images, entries) @ model.projection


def _solve_factors(loadings: Floats, viewers: Ints, images: Ints, entries: Floats) -> Floats:
    design = loadings[images, 1:].transpose(0, 2, 1)
    targets, viewer_count = (entries - loadings[images, 0])[..., None], int(viewers.max()) + 1
    return _solve_grouped_ridge(viewers, viewer_count, design, targets, VIEWER_PENALTIES)[..., 0]


def _solve_grouped_ridge(
    groups: Ints, group_count: int, design: Floats, targets: Floats, penalties: Sequence[float]
) -> Floats:
    """Solve one ridge regression per group, on its stacked blocks of `design` and `targets`."""
    shape = group_count, len(groups)
    indicator = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape)

    def sum_products(right: Floats) -> Floats:
        products = design.transpose(0, 2, 1) @ right
        return (indicator @ products.reshape(len(groups), -1)).reshape(-1, *products.shape[1:])

    return np.linalg.solve(sum_products(design) + np.diag(penalties), sum_products(targets))
