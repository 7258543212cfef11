"""A linear SVM that is solved in the dual, on a Gram matrix shared by all cross-validation fits.

`learning.linear_svm` solves one primal problem with the squared hinge loss, which suits many
samples with few features. Here about 60 images have thousands of features, and the selection of C
takes 17 fits, so the Gram matrix is computed once and each fit works on a submatrix of it. That is
about 10 times faster than the primal fits.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.svm import SVC

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze._utils.cross_validation import build_validation_folds
from pgm_gaze.fixation.metrics import compute_auc
from pgm_gaze.vision.maps import Map

C_GRID = 0.1, 1, 10, 100


def fit_gram_svm_cv(
    features: Map, is_positive: Bools, groups: NDArray[np.str_], seed: int
) -> tuple[Map, Floats]:
    """Fit a class-balanced hinge-loss SVM, with C selected from `C_GRID` by cross-validation.

    Parameters
    ----------
    features : ndarray of shape (n_images, n_features)
    is_positive : ndarray of shape (n_images,)
    groups : ndarray of shape (n_images,)
        The folds keep each group together.
    seed : int

    Returns
    -------
    weights : ndarray of shape (n_features + 1,)
        The weights, then the intercept.
    validation_margins : ndarray of shape (n_images,)
        The out-of-fold margins at the selected C.
    """
    gram = (features @ features.T).astype(float)
    folds = build_validation_folds(is_positive, groups, seed)

    def solve_dual(train_mask: Bools, C: float) -> tuple[Floats, float]:
        labels, coefficients = is_positive[train_mask], np.zeros(len(features))
        svm = SVC(kernel="precomputed", C=C, class_weight={0: labels.sum() / (~labels).sum()})
        with config_context(assume_finite=True, skip_parameter_validation=True):
            svm.fit(gram[train_mask][:, train_mask], labels.astype(int))
        coefficients[np.flatnonzero(train_mask)[svm.support_]] = svm.dual_coef_[0]
        return coefficients, svm.intercept_[0]

    validation_margins = np.zeros((len(C_GRID), len(features)))
    for margins, C in zip(validation_margins, C_GRID, strict=True):
        for validation_mask in folds:
            coefficients, intercept = solve_dual(~validation_mask, C)
            margins[validation_mask] = gram[validation_mask] @ coefficients + intercept
    best = np.argmax([score_margins(margins, is_positive) for margins in validation_margins])
    coefficients, intercept = solve_dual(np.ones(len(features), bool), C_GRID[best])
    weights = np.append(coefficients @ features, intercept).astype(np.float32)
    return weights, validation_margins[best]


def compute_test_margins(
    train: Map, test: Map, is_positive: Bools, groups: NDArray[np.str_], seed: int
) -> Floats:
    """Fit on the descriptors `train`, and return the margins of the descriptors `test`."""
    weights = fit_gram_svm_cv(train, is_positive, groups, seed)[0]
    return test @ weights[:-1] + weights[-1]


def score_margins(margins: Floats, is_positive: Bools) -> float:
    """Return balanced accuracy plus ROC AUC. The F-measure would favour always answering yes."""
    positives, negatives = margins[is_positive], margins[~is_positive]
    return ((positives > 0).mean() + (negatives <= 0).mean()) / 2 + compute_auc(
        positives, negatives
    )
