"""Ragged arrays: segments of any length, concatenated, with an array of their offsets.

Segment `i` is ``values[offsets[i]:offsets[i + 1]]``, so n segments have n + 1 offsets.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_gaze._utils.array_types import Ints
from pgm_gaze._utils.jit import kernel


def compute_offsets(lengths: ArrayLike) -> Ints:
    """Compute the offsets of segments with these lengths.

    Parameters
    ----------
    lengths : array-like of shape (n_segments,)

    Returns
    -------
    ndarray of shape (n_segments + 1,)

    Examples
    --------
    >>> compute_offsets([2, 0, 3])
    array([0, 2, 2, 5])
    """
    lengths = np.asarray(lengths, dtype=np.int64)
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def compute_lengths(offsets: Ints) -> Ints:
    """Compute the length of each segment.

    Parameters
    ----------
    offsets : ndarray of shape (n_segments + 1,)

    Returns
    -------
    ndarray of shape (n_segments,)
    """
    return offsets[1:] - offsets[:-1]


def compute_segment_ids(offsets: Ints) -> Ints:
    """Compute the index of each entry's segment.

    Parameters
    ----------
    offsets : ndarray of shape (n_segments + 1,)

    Returns
    -------
    ndarray of shape (n_entries,)
    """
    return np.arange(len(offsets) - 1).repeat(compute_lengths(offsets))


def gather_segments(offsets: Ints, segments: Ints) -> tuple[Ints, Ints]:
    """Select segments.

    Parameters
    ----------
    offsets : ndarray of shape (n_segments + 1,)
    segments : ndarray of shape (n_selected,)
        Segment indices, in any order and possibly repeated.

    Returns
    -------
    indices : ndarray of shape (n_selected_entries,)
        ``values[indices]`` is the concatenation of the selected segments.
    new_offsets : ndarray of shape (n_selected + 1,)
    """
    new_offsets = compute_offsets(offsets[segments + 1] - offsets[segments])
    shifts = offsets[segments] - new_offsets[:-1]
    return np.arange(new_offsets[-1]) + shifts[compute_segment_ids(new_offsets)], new_offsets


def concatenate_segments(segments: Sequence[Any] | NDArray[Any]) -> NDArray[Any]:
    """Concatenate a batch's per-graph labels or marginals.

    Parameters
    ----------
    segments : sequence of ndarray
        May be empty.

    Returns
    -------
    ndarray of shape (n_entries, ...)
    """
    return np.concatenate(segments) if len(segments) else np.zeros(0, np.int64)


@numba.njit(inline="always")  # a `loop` may not return an array, so this is inlined instead
def get_segment(values: Any, offsets: Ints, segment: int) -> Any:
    """Get one segment, inside a kernel.

    Parameters
    ----------
    values : ndarray of shape (n_entries, ...)
    offsets : ndarray of shape (n_segments + 1,)
    segment : int

    Returns
    -------
    ndarray
        A view of `values`.
    """
    return values[offsets[np.uint64(segment)] : offsets[np.uint64(segment + 1)]]


@kernel
def group_indices(keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """Group indices by key, with a stable counting sort.

    Parameters
    ----------
    keys : ndarray of shape (n_entries,)
        From 0 to ``n_keys - 1``.
    n_keys : int

    Returns
    -------
    offsets : ndarray of shape (n_keys + 1,)
    order : ndarray of shape (n_entries,)
        ``order[offsets[k]:offsets[k + 1]]`` are the indices with key k, ascending.
    """
    offsets = np.zeros(n_keys + 2, np.int64)
    for key in keys:
        offsets[key + 2] += 1
    for key in range(n_keys):
        offsets[key + 2] += offsets[key + 1]
    order = np.empty(len(keys), np.int64)
    for index, key in enumerate(keys):
        order[offsets[key + 1]] = index
        offsets[key + 1] += 1
    return offsets[:-1], order
