"""Fixations from raw samples, by dispersion (I-DT; Salvucci and Goldberg, 2000).

Plain I-DT takes in the slow first and last samples of a saccade. Here a fixation's ends are
trimmed while they lie far from it, by the measure of the recording's own noise.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.jit import kernel
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.options import DISPERSION, MIN_DURATION_MS

MAX_GAP_MS = 75.0  # milliseconds of lost samples that a fixation may bridge; blinks are longer
OUTLIER_DISTANCE = (
    4.0  # times the median distance from the fixation's centre; 4.7 sigma of Gaussian noise
)


def detect_fixations(
    time_ms: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    dispersion: float = DISPERSION,
    shortest_ms: float = MIN_DURATION_MS,
) -> pd.DataFrame:
    """Detect the fixations in one recording of raw samples.

    Parameters
    ----------
    time_ms, x, y : array-like of shape (n_samples,)
        In time order. NaN marks a lost sample. Each sample lasts one sampling interval.
    dispersion : float
        The largest range of x plus range of y within a fixation.
    shortest_ms : float
        The minimum duration of a fixation.

    Returns
    -------
    DataFrame
        `x`, `y`, `onset_ms`, `duration_ms`, and the index of the first `sample`.
    """
    arrays = compute_fixation_arrays(time_ms, x, y, dispersion, shortest_ms)
    return pd.DataFrame(
        dict(zip(["x", "y", "onset_ms", "duration_ms", "sample"], arrays, strict=True))
    )


def compute_fixation_arrays(
    time_ms: ArrayLike, x: ArrayLike, y: ArrayLike, dispersion: float, shortest_ms: float
) -> tuple[Floats, Floats, Floats, Floats, Ints]:
    """Return the columns of `detect_fixations` as arrays, which is faster for many short trials."""
    if not (dispersion > 0 and shortest_ms > 0):
        raise InputError("the dispersion and the shortest duration must be above 0")
    if not np.shape(time_ms) == np.shape(x) == np.shape(y):
        raise InputError("time, x and y must be of one length")
    samples = np.array([time_ms, x, y], dtype=float)
    steps = np.diff(samples[0])
    if (steps < 0).any():
        raise InputError("the samples are not in order of time")
    interval = np.median(steps[steps > 0]) if (steps > 0).any() else 0.0
    valid_indices = np.flatnonzero(np.isfinite(samples).all(axis=0))
    time, valid_x, valid_y = np.ascontiguousarray(samples[:, valid_indices])
    jumps = np.append(np.hypot(np.diff(valid_x), np.diff(valid_y)), 0)
    noise = np.median(jumps[jumps <= 3 * np.median(jumps)]) / 2**0.5  # without the saccades
    span = shortest_ms - 1.5 * interval  # half an interval allows for a jittery clock
    limits = float(dispersion), float(span), MAX_GAP_MS + interval, max(noise, dispersion / 100)
    first, last = _find_windows(time, valid_x, valid_y, *limits).T
    sums = np.cumsum([np.append(0, valid_x), np.append(0, valid_y)], axis=1)
    mean_x, mean_y = (sums[:, last + 1] - sums[:, first]) / (last + 1 - first)
    return mean_x, mean_y, time[first], time[last] - time[first] + interval, valid_indices[first]


@kernel
def _find_windows(
    time: Floats, x: Floats, y: Floats, dispersion: float, span: float, gap: float, noise: float
) -> Ints:
    """Return the first and last sample index of each I-DT window, with shape (n_fixations, 2)."""
    windows, count, first = np.empty((len(time), 2), np.int64), 0, 0
    is_trimmed = False
    while first < len(time):
        last, left, right, top, bottom = first, x[first], x[first], y[first], y[first]
        while last + 1 < len(time) and time[last + 1] - time[last] <= gap:
            left, right = min(left, x[last + 1]), max(right, x[last + 1])
            top, bottom = min(top, y[last + 1]), max(bottom, y[last + 1])
            if right - left + bottom - top > dispersion:
                break
            last += 1
        start = first
        if time[last] - time[first] >= span:
            window_x, window_y = x[first : last + 1], y[first : last + 1]
            distance = np.hypot(window_x - np.median(window_x), window_y - np.median(window_y))
            inliers = np.flatnonzero(distance <= OUTLIER_DISTANCE * max(np.median(distance), noise))
            start, last = first + inliers[0], first + inliers[-1]
        if (
            start > first and not is_trimmed
        ):  # the outliers used up dispersion, so grow the window again
            first, is_trimmed = start, True
            continue
        if last > start and time[last] - time[start] >= span:
            windows[count, 0], windows[count, 1] = start, last
            count, first = count + 1, last
        first, is_trimmed = first + 1, False
    return windows[:count]
