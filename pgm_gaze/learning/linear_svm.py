"""The linear SVM that computes the models' unary scores."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgm_gaze._utils.array_types import Bools, Floats, Ints


def fit_linear_svm(
    features: NDArray[np.floating] | sparse.csr_array, labels: Bools | Ints, C: float
) -> Floats:
    """Fit a binary SVM with the squared hinge loss, in the primal, which is deterministic.

    Parameters
    ----------
    features : ndarray or csr_array of shape (n_samples, n_features)
    labels : ndarray of shape (n_samples,)
        With only one class, the result is the constant margin 1 or -1.
    C : float
        The weight of the loss.

    Returns
    -------
    ndarray of shape (n_features + 1,)
        The weights, then the intercept.
    """
    from sklearn.svm import LinearSVC

    if labels.all() or not labels.any():
        return np.append(np.zeros(features.shape[1]), 1.0 if labels[0] else -1.0)
    if isinstance(features, sparse.csr_array):  # liblinear takes 32-bit indices
        features.indices, features.indptr = sparse.safely_cast_index_arrays(features)
    svm = LinearSVC(C=C, dual=False).fit(features, labels)
    return np.append(svm.coef_, svm.intercept_)
