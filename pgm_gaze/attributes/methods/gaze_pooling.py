"""Predict a gaze map for any image, and pool the cell features with it as weights.

Gaze falls on object parts, such as a bill or a toe, at any position. So the fixated cells are
clustered by appearance into parts, and each part is pooled separately.
"""

import numpy as np
from scipy.special import softmax

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.attributes.clustering import fit_k_means
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.attributes.features.descriptors import Descriptor, normalize_rows
from pgm_gaze.attributes.features.image_set import ImageSet
from pgm_gaze.attributes.methods.templates import compute_gaze_density
from pgm_gaze.attributes.options import CELL_COUNT, GRID_SIZE
from pgm_gaze.attributes.task import Settings
from pgm_gaze.io.model_files import NamedArrays
from pgm_gaze.vision.maps import Map, compute_pixel_centres

BLUR_FRACTION, CENTRE_STD = 0.04, 0.25  # fractions of the image's side
MAX_GAZE_IMAGES = 800
RIDGE_PENALTY = 1e-3  # relative to the mean diagonal of the scatter matrix
MIN_CELL_WEIGHT = 0.01  # the mean weight is about 1
PART_COUNT, SAMPLED_CELL_COUNT, INVERSE_TEMPERATURE = 8, 6000, 30


def compute_centre_prior() -> Floats:
    """Return a centred Gaussian distribution over the cells, with shape (n_cells,)."""
    profile = np.exp(-((compute_pixel_centres(GRID_SIZE) / (2 * CENTRE_STD)) ** 2) / 2)
    return np.outer(profile, profile).ravel() / profile.sum() ** 2


def fit_pooling(data: AttributeData, settings: Settings) -> NamedArrays:
    """Fit the gaze regression and the parts on the fixated images, labelled or not.

    The method "centre" uses all images, with the centre prior as their gaze.
    """
    rng, use_gaze = np.random.default_rng(settings.seed), settings.method == "latent"
    indices = rng.permutation(np.flatnonzero(data.counts) if use_gaze else len(data))
    indices = indices[:MAX_GAZE_IMAGES]
    densities = [
        compute_gaze_density(data.points(i), BLUR_FRACTION) if use_gaze else compute_centre_prior()
        for i in indices
    ]
    # The square root keeps the few most fixated cells from dominating the regression.
    targets = np.sqrt(np.array(densities, np.float32) * CELL_COUNT)
    cells = settings.descriptor.get_cell_features(data.image_set[indices])
    position_means = cells.mean(axis=0)
    features = (cells - position_means).reshape(-1, cells.shape[2])
    scatter = (features.T @ features).astype(float)
    penalty = (RIDGE_PENALTY * scatter.diagonal().mean() + 1e-9) * np.eye(len(scatter))
    weights = np.linalg.solve(
        scatter + penalty, features.T @ (targets - targets.mean(axis=0)).ravel()
    )

    mass = targets.ravel().astype(float)
    sample_indices = rng.choice(len(mass), SAMPLED_CELL_COUNT, p=mass / mass.sum())
    sample = cells.reshape(features.shape)[sample_indices]
    mean = sample.mean(axis=0)
    part_count = min(PART_COUNT, len({row.tobytes() for row in sample[:200]}))
    parts = fit_k_means(normalize_rows(sample - mean), part_count, settings.seed, n_init=1)
    return {
        "gaze_weights": weights.astype(np.float32),
        "gaze_position_bias": (targets.mean(axis=0) - position_means @ weights).astype(np.float32),
        "cell_mean": mean,
        "part_centres": normalize_rows(parts.cluster_centers_),
    }


def pool_by_gaze(fitted: NamedArrays, images: ImageSet, descriptor: Descriptor) -> tuple[Map, Map]:
    """Apply the arrays of `fit_pooling` to images.

    Parameters
    ----------
    fitted : dict of str to ndarray
    images : ImageSet
    descriptor : Descriptor

    Returns
    -------
    cell_weights : ndarray of shape (n_images, n_cells)
        The square root of the predicted gaze density, relative to a uniform one.
    part_features : ndarray of shape (n_images, n_parts, n_channels)
    """
    # Attributes that share a pooling model reuse the latest result.
    key = fitted["part_centres"].tobytes(), fitted["gaze_position_bias"].tobytes()
    if images.memo.get("pooled", (None,))[0] != key:
        cells = descriptor.get_cell_features(images)
        cell_weights = cells @ fitted["gaze_weights"] + fitted["gaze_position_bias"]
        cell_weights, centred = cell_weights.clip(MIN_CELL_WEIGHT), cells - fitted["cell_mean"]
        similarity = normalize_rows(centred) @ fitted["part_centres"].T
        weights = softmax(INVERSE_TEMPERATURE * similarity, axis=2) * cell_weights[..., None]
        parts = weights.transpose(0, 2, 1) @ centred / (weights.sum(axis=1)[..., None] + 1e-12)
        images.memo["pooled"] = key, cell_weights, parts
    return images.memo["pooled"][1:]
