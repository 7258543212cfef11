"""Calibration of scores to probabilities (Platt, 1999)."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from pgm_gaze._utils.array_types import Bools, Floats, Ints


def fit_platt_scaling(scores: Floats, targets: Floats | Bools | Ints) -> tuple[float, float]:
    """Fit ``expit(slope * scores + intercept)`` to the targets by logistic regression.

    Parameters
    ----------
    scores : ndarray of shape (n_samples,)
    targets : ndarray of shape (n_samples,)
        From 0 to 1. They are smoothed, so they may all be equal.

    Returns
    -------
    slope, intercept : float
    """
    smoothed = (targets * len(targets) + 1) / (len(targets) + 2)
    regression = LogisticRegression(solver="newton-cholesky").fit(
        np.tile(scores, 2)[:, None], np.repeat([1, 0], len(scores)), np.r_[smoothed, 1 - smoothed]
    )
    return regression.coef_.item(), regression.intercept_.item()
