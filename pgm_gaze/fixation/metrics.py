"""The standard metrics of saliency maps.

A metric that treats a map as a density divides it by its sum, after subtracting its minimum if
that is negative. A map of zeros is uniform.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_gaze.exceptions import InputError

EPSILON = 2.2204e-16  # keeps logarithms finite, as in the MIT saliency benchmark

Weights = list[float] | np.ndarray | None


def auc(values: ArrayLike, fixations: ArrayLike, weights: Weights = None) -> float:
    """Compute the area under the ROC curve, with all pixels as negatives.

    Parameters
    ----------
    values : array-like of shape (height, width)
        The predicted map.
    fixations : array-like of shape (n_fixations, 2)
        x and y, in pixels of the map.
    weights : array-like of shape (n_fixations,), optional

    Returns
    -------
    float
        The probability that a fixated pixel has a higher value than a random pixel, with ties
        counted as one half.

    Examples
    --------
    >>> auc([[0, 1], [2, 3]], [(1, 1)])
    0.875
    """
    return compute_auc(_sample_map(values, fixations), np.ravel(values), weights)


def sauc(
    values: ArrayLike, fixations: ArrayLike, others: ArrayLike, weights: Weights = None
) -> float:
    """Compute the shuffled AUC, whose negatives cancel the centre bias.

    Parameters
    ----------
    values : array-like of shape (height, width)
        The predicted map.
    fixations : array-like of shape (n_fixations, 2)
        x and y, in pixels of the map.
    others : array-like of shape (n_negatives, 2)
        The fixations on other images, in the same coordinates.
    weights : array-like of shape (n_fixations,), optional

    Returns
    -------
    float
        From 0 to 1; 0.5 for a constant map.
    """
    return compute_auc(_sample_map(values, fixations), _sample_map(values, others), weights)


def nss(values: ArrayLike, fixations: ArrayLike, weights: Weights = None) -> float:
    """Compute the normalised scanpath saliency.

    Parameters
    ----------
    values : array-like of shape (height, width)
        The predicted map.
    fixations : array-like of shape (n_fixations, 2)
        x and y, in pixels of the map.
    weights : array-like of shape (n_fixations,), optional

    Returns
    -------
    float
        The map's mean z-score at the fixations; 0 for a constant map.
    """
    return float(np.average(_sample_map(_standardize_map(values), fixations), weights=weights))


def ig(
    values: ArrayLike, fixations: ArrayLike, baseline: ArrayLike, weights: Weights = None
) -> float:
    """Compute the information gain of one density over another.

    Parameters
    ----------
    values : array-like of shape (height, width)
        The predicted map.
    fixations : array-like of shape (n_fixations, 2)
        x and y, in pixels of the map.
    baseline : array-like of shape (height, width)
        Usually the centre bias.
    weights : array-like of shape (n_fixations,), optional

    Returns
    -------
    float
        The mean log-likelihood ratio, in bits per fixation.

    Examples
    --------
    >>> round(ig([[0, 1], [1, 2]], [(1, 1)], baseline=[[1, 1], [1, 1]]), 6)
    1.0
    """
    predicted, reference = (
        _sample_map(density, fixations) + EPSILON for density in _normalize_maps(values, baseline)
    )
    return float(np.average(np.log2(predicted / reference), weights=weights))


def cc(values: ArrayLike, human: ArrayLike) -> float:
    """Compute Pearson's correlation between two maps.

    Parameters
    ----------
    values, human : array-like of shape (height, width)
        The predicted map, and the heat map of the fixations.

    Returns
    -------
    float
        From -1 to 1; 0 if either map is constant.
    """
    predicted, observed = map(_standardize_map, _normalize_maps(values, human))
    return float(np.vdot(predicted, observed) / predicted.size)


def sim(values: ArrayLike, human: ArrayLike) -> float:
    """Compute the similarity, or histogram intersection, of two densities.

    Parameters
    ----------
    values, human : array-like of shape (height, width)
        The predicted map, and the heat map of the fixations.

    Returns
    -------
    float
        From 0 to 1.
    """
    return float(np.minimum(*_normalize_maps(values, human)).sum())


def kl(values: ArrayLike, human: ArrayLike) -> float:
    """Compute the Kullback-Leibler divergence KL(human || values).

    Parameters
    ----------
    values, human : array-like of shape (height, width)
        The predicted map, and the heat map of the fixations.

    Returns
    -------
    float
        In nats. Lower is better.
    """
    predicted, observed = _normalize_maps(values, human)
    return float(np.vdot(observed, np.log(EPSILON + observed / (predicted + EPSILON))))


def compute_auc(positives: np.ndarray, negatives: np.ndarray, weights: Weights = None) -> float:
    """Compute the area under the ROC curve from the scores of two classes.

    It equals scikit-learn's `roc_auc_score`, but sorts only the values of the negatives and builds
    no curve, which is much faster when they are all the pixels of an image.

    Parameters
    ----------
    positives : ndarray of shape (n_positives,)
    negatives : ndarray of shape (n_negatives,)
    weights : array-like of shape (n_positives,), optional

    Returns
    -------
    float
        The probability that a positive scores above a negative, with ties counted as one half.
    """
    negatives = np.sort(negatives)
    ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(np.average(ranks, weights=weights)) / (2 * len(negatives))


def _sample_map(values: ArrayLike, fixations: ArrayLike) -> np.ndarray:
    values, positions = np.asarray(values), np.asarray(fixations).reshape(-1, 2)
    if not len(positions) or not ((positions >= 0) & (positions < values.shape[::-1])).all():
        raise InputError(
            f"fixations must be non-empty, with all x and y inside the map of shape {values.shape}"
        )
    x, y = positions.astype(int).T
    return values[y, x]


def _standardize_map(values: ArrayLike) -> NDArray[np.float64]:
    values = np.asarray(values, float)
    if values.min() == values.max():
        return np.zeros(values.shape)
    centred = values - values.mean()
    return centred / np.sqrt(np.vdot(centred, centred) / centred.size)


def _normalize_maps(*maps: ArrayLike) -> list[NDArray[np.float64]]:
    if len(set(map(np.shape, maps))) > 1:
        shapes = " and ".join(str(np.shape(values)) for values in maps)
        raise InputError(f"the maps differ in shape: {shapes}")
    densities = []
    for values in (np.asarray(array, float) for array in maps):
        values = values - minimum if (minimum := values.min()) < 0 else values
        densities.append(values / total if (total := values.sum()) else values + 1 / values.size)
    return densities
