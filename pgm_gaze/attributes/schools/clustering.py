"""k-means with a significance test for the number of clusters, which may be 1.

The test is after SigClust (Liu, Hayes, Nobel and Marron, 2008): it compares the within-cluster
dispersion with that of samples from one Gaussian with the same covariance.
"""

import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints

MAX_CLUSTER_COUNT, MIN_CLUSTER_SIZE = 6, 2
BATCH_SIZE = 200  # null samples, and also restarts on the observed points
NULL_RESTART_COUNT, ITERATION_COUNT = 10, 12
# In standard deviations of the null log-dispersion: the gap that is significant, and the margin by
# which more clusters must exceed the gap of fewer.
MIN_GAP, MIN_GAP_INCREASE = 3.0, 2.0


def find_significant_clusters(points: Floats, cluster_count: int | None, seed: int) -> Ints:
    """Label the rows of `points`, from 0 for the largest cluster.

    If `cluster_count` is None, the significant count with the largest gap is used, or else 1.
    """
    rng, labels = np.random.default_rng(seed), np.zeros(len(points), np.int64)
    points = points - points.mean(axis=0)
    if cluster_count:
        labels = _find_best_clustering(points, cluster_count, rng)[0]
    elif points.any():
        scales = np.linalg.svd(points, compute_uv=False)
        null_samples = rng.normal(size=(BATCH_SIZE, len(points), len(scales))) * scales
        best_gap = 0.0
        for k in range(2, min(MAX_CLUSTER_COUNT, len(points) // (MIN_CLUSTER_SIZE + 1)) + 1):
            candidate, dispersion = _find_best_clustering(points, k, rng)
            runs = [_run_batched_k_means(null_samples, k, rng) for _ in range(NULL_RESTART_COUNT)]
            null_dispersion = np.min([dispersions for _, dispersions in runs], axis=0)
            gap, std = null_dispersion.mean() - dispersion, null_dispersion.std()
            is_valid = gap > MIN_GAP * std and np.bincount(candidate).min() >= MIN_CLUSTER_SIZE
            if is_valid and gap - MIN_GAP_INCREASE * std > best_gap:
                labels, best_gap = candidate, gap
    return np.argsort(-np.bincount(labels), kind="stable").argsort()[labels]


def _find_best_clustering(points: Floats, k: int, rng: np.random.Generator) -> tuple[Ints, float]:
    labels, dispersions = _run_batched_k_means(np.tile(points, (BATCH_SIZE, 1, 1)), k, rng)
    return labels[dispersions.argmin()], dispersions.min()


def _run_batched_k_means(samples: Floats, k: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Run Lloyd's algorithm on many small data sets at once.

    One test takes up to 11,000 runs on a few dozen points. scikit-learn's KMeans has no batch axis,
    and its overhead per call makes it about 50 times slower here.

    Parameters
    ----------
    samples : ndarray of shape (n_sets, n_points, n_dimensions)

    Returns
    -------
    labels : ndarray of shape (n_sets, n_points)
    log_dispersion : ndarray of shape (n_sets,)
        The logarithm of the fraction of the variance that is within clusters.
    """
    initial_indices = rng.random(samples.shape[:2]).argsort(axis=1)[:, :k, None]
    centres = np.take_along_axis(samples, initial_indices, axis=1)
    for _ in range(ITERATION_COUNT):
        similarity = samples @ centres.transpose(0, 2, 1) - (centres**2).sum(axis=2)[:, None] / 2
        labels = similarity.argmax(axis=2)
        one_hot = np.eye(k)[labels]
        centres = one_hot.transpose(0, 2, 1) @ samples / one_hot.sum(axis=1).clip(1)[..., None]
    within = np.square(samples - one_hot @ centres).sum(axis=(1, 2))
    total = samples.var(axis=1).sum(axis=1) * samples.shape[1]
    return labels, np.log(within / (total + 1e-300) + 1e-9)
