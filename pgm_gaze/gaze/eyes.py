"""Merge the samples or the fixations of two eyes."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def average_eyes(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]:
    """Average samples of shape (n, 2) over the eyes that are neither NaN nor at (0, 0)."""
    left_valid, right_valid = (
        (np.isfinite(eye).all(axis=1) & eye.any(axis=1))[:, None] for eye in (left, right)
    )
    return (np.where(left_valid, left, right) + np.where(right_valid, right, left)) / 2


def merge_eyes(fixations: pd.DataFrame) -> pd.DataFrame:
    """Merge the fixations of two eyes that overlap in time.

    In each stream the eye with more valid fixation time is the primary one. The other eye's
    fixations are averaged into those that they overlap, and kept where they overlap none.

    Parameters
    ----------
    fixations : DataFrame
        As `Recording.rows`.

    Returns
    -------
    DataFrame
        The remaining rows, in the same order.
    """
    if "eye" not in fixations or fixations["eye"].nunique() < 2:
        return fixations
    x, y, onset, duration = (
        fixations[name].to_numpy(float, copy=True) for name in ("x", "y", "time", "duration")
    )
    end, valid = onset + duration, fixations["valid"].to_numpy()
    eye = pd.factorize(fixations["eye"], sort=True)[0]
    is_remaining = np.ones(len(fixations), bool)
    for indices in fixations.groupby("stream").indices.values():
        total_durations = np.bincount(eye[indices], np.where(valid[indices], duration[indices], 0))
        is_primary = eye[indices] == total_durations.argmax()
        for is_target in valid[indices] & is_primary, valid[indices] & ~is_primary, is_primary:
            targets = indices[is_target & is_remaining[indices]]
            if not len(targets):
                continue
            sources = indices[is_remaining[indices] & (eye[indices] != eye[targets[0]])]
            matches, overlap = _find_largest_overlap(onset, end, targets, sources)
            overlaps = overlap > 0
            sources, matches, overlap = sources[overlaps], matches[overlaps], overlap[overlaps]
            is_remaining[sources] = False
            weights = valid[sources] * overlap / np.minimum(duration[matches], duration[sources])
            merged, inverse = np.unique(matches, return_inverse=True)
            total_weights = np.bincount(inverse, weights)
            for values in x, y:
                shifts = np.bincount(
                    inverse, np.nan_to_num(values[sources] - values[matches]) * weights
                )
                values[merged] += shifts / np.where(total_weights > 0, 2 * total_weights, 1)
    return fixations.assign(x=x, y=y)[is_remaining]


def _find_largest_overlap(
    onset: NDArray[np.float64],
    end: NDArray[np.float64],
    targets: NDArray[np.intp],
    sources: NDArray[np.intp],
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """For each source, find the adjacent target that overlaps it longest, and that overlap."""
    following = onset[targets].searchsorted(onset[sources])
    neighbours = targets[np.clip([following - 1, following], 0, len(targets) - 1)]
    overlap = np.minimum(end[neighbours], end[sources]) - np.maximum(
        onset[neighbours], onset[sources]
    )
    best = overlap.argmax(axis=0), np.arange(len(sources))
    return neighbours[best], overlap[best]
