"""Unary scores from a linear SVM on the features of Judd et al. (2009)."""

from collections.abc import Iterable, Sequence

import numpy as np

from pgm_gaze._utils.array_types import Ints
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze._utils.parallel import map_parallel
from pgm_gaze.exceptions import InputError
from pgm_gaze.fixation.targets import Target, TargetFactory
from pgm_gaze.learning.linear_svm import fit_linear_svm
from pgm_gaze.vision.images import ImageLike, Pixels, read_image
from pgm_gaze.vision.judd import NAMES, compute_judd_features
from pgm_gaze.vision.maps import Map, blur_map, resize_map

SURROUNDS = 0.04, 0.12  # sigmas, as fractions of the grid's side
HEAVY_TAILED_COUNT = NAMES.index("red")  # the energies and conspicuity maps come first
MAX_SAMPLE_COUNT = 50_000  # per class over all images, which bounds the memory


def compute_grid_features(image: Pixels, grid: int) -> Map:
    """Compute Judd's features on the CRF's grid, with square roots of the heavy-tailed ones.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
    grid : int

    Returns
    -------
    ndarray of shape (31, grid, grid)
    """
    features = np.array(
        [resize_map(values, (grid, grid)) for values in compute_judd_features(image)]
    )
    features[:HEAVY_TAILED_COUNT] = np.sqrt(features[:HEAVY_TAILED_COUNT].clip(0))
    return features


def append_surround_features(features: Map, surrounds: Sequence[float]) -> Map:
    """Append blurred copies of features, so that a linear model can use centre-surround contrast.

    Parameters
    ----------
    features : ndarray of shape (n_features, side, side)
    surrounds : sequence of float
        The sigmas, as fractions of `side`.

    Returns
    -------
    ndarray of shape (n_features * (1 + len(surrounds)), side, side)
    """
    return np.array(
        [blur_map(values, sigma * len(values)) for sigma in (0, *surrounds) for values in features]
    )


def sample_pixels(target: Target, sample_count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw training pixels of each class, with replacement.

    Parameters
    ----------
    target : Target
    sample_count : int
        The number for each class that occurs in `target`.
    rng : numpy.random.Generator

    Returns
    -------
    pixel_indices, labels : ndarray of shape (n_samples,)
        Indices into the flattened grid, and 1 for fixated or 0.
    """
    class_masks = np.array([target.negative.ravel(), target.positive.ravel()])
    labels = np.flatnonzero(class_masks.any(axis=1))
    indices = [rng.choice(np.flatnonzero(class_masks[label]), sample_count) for label in labels]
    return np.array(indices, np.int64).ravel(), labels.repeat(sample_count)


def select_feature_rows(features: Map, pixel_indices: Ints) -> Map:
    """Gather the feature vectors of pixels.

    Parameters
    ----------
    features : ndarray of shape (n_features, n_rows, n_columns)
    pixel_indices : ndarray of shape (n_samples,)
        Indices into the flattened grid.

    Returns
    -------
    ndarray of shape (n_samples, n_features)
    """
    return features.reshape(len(features), -1)[:, pixel_indices].T


def fit_pixel_svm(rows: Iterable[Map], labels: Ints, C: float) -> Map:
    """Fit a linear SVM on standardised pixel features.

    Parameters
    ----------
    rows : iterable of ndarray of shape (n_samples_in_image, n_features)
    labels : ndarray of shape (n_samples,)
        For the concatenated `rows`. Both 0 and 1 must occur.
    C : float
        The weight of the loss.

    Returns
    -------
    ndarray of shape (n_features + 1,)
        The weights of the unstandardised features, then the intercept.
    """
    if len(set(labels)) < 2:
        raise InputError("the training pixels have only one class: all are fixated, or none is")
    features = np.concatenate(list(rows))
    mean, std = features.mean(axis=0), features.std(axis=0) + 1e-3
    coefficients = fit_linear_svm((features - mean) / std, labels, C)
    weights = coefficients[:-1] / std
    return np.append(weights, coefficients[-1] - weights @ mean).astype(np.float32)


def fit_judd_svm(
    images: Sequence[ImageLike],
    build_target: TargetFactory,
    grid: int,
    surrounds: Sequence[float],
    sample_count: int,
    C: float,
    seed: int,
) -> Map:
    """Apply `fit_pixel_svm` to at most `sample_count` pixels per class from each image."""
    rng = np.random.default_rng(seed)
    sample_count = min(sample_count, max(MAX_SAMPLE_COUNT // len(images), 1))
    targets = (build_target(index, (grid, grid)) for index in range(len(images)))
    indices, labels = zip(
        *(sample_pixels(target, sample_count, rng) for target in targets), strict=True
    )

    def compute_rows(task: tuple[ImageLike, Ints]) -> Map:
        with limit_blas_threads():  # as a decorator, it could not be pickled for a worker
            features = compute_grid_features(read_image(task[0]), grid)
            return select_feature_rows(append_surround_features(features, surrounds), task[1])

    rows = map_parallel(compute_rows, list(zip(images, indices, strict=True)), "Judd features")
    return fit_pixel_svm(rows, np.concatenate(labels), C)


def compute_svm_margins(weights: Map, features: Map, surrounds: Sequence[float]) -> Map:
    """Apply an SVM that was fitted with surround features to `features`, which lack them.

    Blurring is linear, so each surround requires one blur and not one for each feature.
    """
    terms = np.tensordot(weights[:-1].reshape(-1, len(features)), features, 1)
    pairs = zip(terms, (0, *surrounds), strict=True)
    return sum(blur_map(term, sigma * len(term)) for term, sigma in pairs) + weights[-1]
