"""k-means clustering, on scikit-learn."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.blas import limit_openmp_threads
from pgm_gaze.vision.maps import Map

if TYPE_CHECKING:
    from sklearn.cluster import KMeans

MAX_AUTO_CLUSTERS = 8


def fit_k_means(points: Map | Floats, cluster_count: int, seed: int, **options: Any) -> KMeans:
    """Fit `KMeans(cluster_count, **options)` on one thread, for reproducible sums."""
    from sklearn.cluster import KMeans  # not needed to read a data directory

    with limit_openmp_threads():
        return KMeans(cluster_count, random_state=seed, **options).fit(points)


def compute_cluster_labels(points: Map | Floats, cluster_count: int | str, seed: int) -> Ints:
    """Cluster the rows of `points` into at most as many clusters as there are distinct rows.

    With `cluster_count="auto"`, the count with the highest silhouette score is used. The labels
    are consecutive from 0.
    """
    from sklearn.metrics import silhouette_score

    distinct_count = len({row.tobytes() for row in points})
    if len(points) < points.shape[1]:  # QR preserves the distances, in fewer dimensions
        points = np.transpose(np.linalg.qr(points.T, "r"))

    def fit_labels(count: int) -> Ints:
        return np.unique(fit_k_means(points, count, seed, n_init=4).labels_, return_inverse=True)[1]

    if not isinstance(cluster_count, str):
        return fit_labels(min(cluster_count, distinct_count))
    return max(
        map(fit_labels, range(2, min(MAX_AUTO_CLUSTERS + 1, distinct_count))),
        key=lambda labels: silhouette_score(points, labels),
        default=np.zeros(len(points), np.int64),
    )
