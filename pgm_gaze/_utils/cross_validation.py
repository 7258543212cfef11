"""Splits, folds and bootstrap intervals that keep groups together.

Published figures depend on the exact random draws, which scikit-learn's splitters do not
reproduce.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.exceptions import InputError, check_count

FOLD_COUNT = 4
RESAMPLE_COUNT = 2000
MIN_GROUP_COUNT = 5


def draw_split_masks(
    groups: ArrayLike, fractions: Sequence[float], seed: int, item_name: str
) -> list[Bools]:
    """Split items at random, so that each group is in one part and each part has a group.

    Parameters
    ----------
    groups : array-like of shape (n_items,)
        The group of each item.
    fractions : sequence of float
        The relative number of groups in each part.
    seed : int
    item_name : str
        A plural noun for error messages, such as "images".

    Returns
    -------
    list of bool ndarray of shape (n_items,)
        One mask for each part.

    Examples
    --------
    >>> train_mask, test_mask = draw_split_masks([0, 0, 1, 1, 2, 2], (2, 1), 0, "images")
    >>> test_mask
    array([False, False,  True,  True, False, False])
    """
    check_count("seed", seed, 0)
    if len(fractions) < 2 or not min(fractions) > 0:
        raise InputError(f"a split needs at least 2 fractions, all above 0, not {tuple(fractions)}")
    shuffled_groups = np.random.default_rng(seed).permutation(np.unique(groups))
    if len(shuffled_groups) < len(fractions):
        raise InputError(
            f"a split into {len(fractions)} parts needs at least {len(fractions)} {item_name} in "
            f"different groups, and there are {len(shuffled_groups)}"
        )
    counts = np.diff(
        np.rint(np.cumsum([0, *fractions]) / sum(fractions) * len(shuffled_groups))
    ).astype(int)
    for index in np.flatnonzero(counts == 0):
        counts[counts.argmax()] -= 1
        counts[index] = 1
    return [np.isin(groups, part) for part in np.split(shuffled_groups, counts.cumsum()[:-1])]


def build_validation_folds(is_positive: Bools, groups: ArrayLike, seed: int) -> list[Bools]:
    """Build up to `FOLD_COUNT` stratified cross-validation folds.

    The folds keep `groups` together, unless that leaves a training set with only one class.
    scikit-learn's StratifiedGroupKFold rejects the smallest valid data (2 images per class, or
    fewer groups than folds), and takes as long as the SVMs that these folds validate.

    Parameters
    ----------
    is_positive : bool ndarray of shape (n_items,)
    groups : array-like of shape (n_items,)
    seed : int

    Returns
    -------
    list of bool ndarray of shape (n_items,)
        The validation mask of each fold.
    """
    rng = np.random.default_rng(seed)
    for units in groups, np.arange(len(is_positive)):
        group = np.unique(units, return_inverse=True)[1]
        positive_rate = np.bincount(group, is_positive) / np.bincount(group)
        rank = np.lexsort([rng.random(len(positive_rate)), positive_rate]).argsort()
        fold = rank[group] % FOLD_COUNT
        folds = [fold == index for index in np.unique(fold)]
        if all(len(set(is_positive[~mask])) == 2 for mask in folds):
            break
    return folds


def compute_mean_interval(values: Floats, groups: ArrayLike, seed: int = 0) -> list[float] | None:
    """Compute a 95% percentile interval of the mean, by a bootstrap over groups.

    Parameters
    ----------
    values : ndarray of shape (n_items,)
    groups : array-like of shape (n_items,)
    seed : int

    Returns
    -------
    list of two floats, or None
        None for fewer than `MIN_GROUP_COUNT` groups, where the interval would be too narrow.
    """
    group_indices = np.unique(groups, return_inverse=True)[1]
    totals, sizes = np.bincount(group_indices, values), np.bincount(group_indices)
    interval = compute_ratio_intervals(totals, sizes, seed)
    return None if interval is None else interval.tolist()


def compute_ratio_intervals(
    numerators: Floats, denominators: Floats | Ints, seed: int = 0
) -> Floats | None:
    """Compute 95% percentile intervals of ratios of sums, all from the same resamples of groups.

    Parameters
    ----------
    numerators, denominators : ndarray of shape (..., n_groups)
        Each group's totals. A resample with a denominator of 0 has the ratio 0.
    seed : int

    Returns
    -------
    ndarray of shape (..., 2), or None
        None for fewer than `MIN_GROUP_COUNT` groups, where the intervals would be too narrow.
    """
    from scipy.stats import bootstrap  # slow to import, and splitting does not need it

    if (n_groups := numerators.shape[-1]) < MIN_GROUP_COUNT:
        return None
    totals = np.array([numerators, denominators], float)

    def compute_ratios(indices: Ints) -> Floats:
        sums = totals @ np.bincount(indices, minlength=n_groups)
        return np.divide(sums[0], sums[1], out=np.zeros_like(sums[0]), where=sums[1] != 0)

    result = bootstrap(
        [np.arange(n_groups)],
        compute_ratios,
        n_resamples=RESAMPLE_COUNT,
        batch=100,
        method="percentile",
        rng=np.random.default_rng(seed),
    )
    return np.stack(result.confidence_interval, axis=-1)
