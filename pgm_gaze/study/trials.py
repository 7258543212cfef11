"""Convert the page's report and the tracker's samples of one image to fixations in its pixels."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.detection import detect_fixations
from pgm_gaze.study.gazepoint import Sample

MAX_SHOWN_MS = 3_600_000
POINTER_INTERVAL_MS, MIN_DWELL_MS = 10, 150
MAX_DWELL_DISPERSION = 0.04  # of the image's longer side
MIN_FIXATION_MS = 50  # after clipping to the image's time on screen
MIN_CARRYOVER_MS = 500  # the same, for a fixation that began before the image
MARK_MARGIN = 0.04  # of the image's sides, for the tracker's error
MIN_MARK_FIXATION_MS = 200


class Gaze(TypedDict):
    """The gaze on one image, in image pixels and in milliseconds from its onset."""

    samples: list[list[float]]  # rows of time, x, y, valid
    fixations: list[list[float]]  # rows of x, y, onset, duration
    tracked: float | None  # the fraction of the time with valid samples; None for the mouse


@dataclass(frozen=True)
class PageReport:
    """The page's report on one image. Times are milliseconds, and lengths CSS pixels.

    Raises
    ------
    InputError
        If a field has the wrong shape or is out of range.
    """

    onset: float  # on the server's `time.perf_counter`
    shown_ms: float
    window: list[float]  # width, height
    box: list[float]  # of the image in the window: left, top, width, height
    pixel_ratio: float
    pointer: list[list[float]]  # rows of time since the onset, x, y
    answer: int | None
    response_ms: float | None
    interrupted: bool

    def __post_init__(self) -> None:
        scalars = [self.onset, self.shown_ms, self.pixel_ratio, self.response_ms or 0]
        numbers = np.array([*scalars, *self.window, *self.box, *np.ravel(self.pointer)])
        if not (
            numbers.dtype.kind in "if"
            and np.isfinite(numbers).all()
            and (len(self.window), len(self.box)) == (2, 4)
            and min(*self.window, *self.box[2:]) > 0
            and 0 < self.shown_ms < MAX_SHOWN_MS
            and all(len(event) == 3 for event in self.pointer)
            and self.answer in (0, 1, None)
        ):
            raise InputError("the page's report is not valid")

    def to_image_pixels(self, points: ArrayLike, size: tuple[int, int]) -> NDArray[np.float64]:
        """Map `points` of shape (n, 2) from the window to an image of `size` (width, height)."""
        return (np.asarray(points, float).reshape(-1, 2) - self.box[:2]) / self.box[2:] * size


def compute_pointer_gaze(report: PageReport, size: tuple[int, int]) -> Gaze:
    """Detect the pointer's dwells on an image.

    Parameters
    ----------
    report : PageReport
    size : tuple of int
        The image's width and height.

    Returns
    -------
    Gaze
    """
    events = np.reshape(sorted(report.pointer, key=lambda event: event[0]), (-1, 3))
    positions = report.to_image_pixels(events[:, 1:], size)
    fixations: NDArray[np.float64] = np.zeros((0, 4))
    # A browser reports only movement, so resampling holds each position until the next event.
    times = np.arange(0, report.shown_ms - POINTER_INTERVAL_MS / 2, POINTER_INTERVAL_MS)
    event_indices = events[:, 0].searchsorted(times, "right") - 1
    if (has_position := event_indices >= 0).any():
        x, y = positions[event_indices[has_position]].T
        dispersion = MAX_DWELL_DISPERSION * max(size)
        dwells = detect_fixations(times[has_position], x, y, dispersion, MIN_DWELL_MS)
        fixations = dwells[["x", "y", "onset_ms", "duration_ms"]].to_numpy()
    samples = np.column_stack([events[:, 0], positions, np.ones(len(events))])
    return _create_gaze(samples, fixations, None)


def compute_tracker_gaze(
    report: PageReport, size: tuple[int, int], tracker_samples: list[Sample]
) -> Gaze:
    """Clip the tracker's fixations to an image's time on screen.

    Parameters
    ----------
    report : PageReport
        Its window covers the tracked screen, so fractions of the two are equal.
    size : tuple of int
        The image's width and height.
    tracker_samples : list of Sample
        With times relative to the image's onset.

    Returns
    -------
    Gaze
    """
    table = pd.DataFrame(tracker_samples, columns=list(Sample._fields), dtype=float)
    positions = report.to_image_pixels(table[["BPOGX", "BPOGY"]].to_numpy() * report.window, size)
    samples = np.column_stack([1000 * table["TIME"], positions, table["BPOGV"]])
    # Each sample updates the current fixation, so the last valid one has its final values.
    final = table[table["FPOGV"] == 1].drop_duplicates("FPOGID", keep="last")
    start_ms = 1000 * final["FPOGS"].to_numpy()
    end_ms = (start_ms + 1000 * final["FPOGD"].to_numpy()).clip(max=report.shown_ms)
    positions = report.to_image_pixels(final[["FPOGX", "FPOGY"]].to_numpy() * report.window, size)
    fixations = np.column_stack([positions, start_ms.clip(0), end_ms - start_ms.clip(0)])
    is_long_enough = fixations[:, 3] >= np.where(start_ms < 0, MIN_CARRYOVER_MS, MIN_FIXATION_MS)
    interval_ms = np.median(np.diff(samples[:, 0])) if len(samples) > 1 else 0
    tracked_fraction = min((table["BPOGV"] == 1).sum() * interval_ms / report.shown_ms, 1)
    return _create_gaze(samples, fixations[is_long_enough], round(float(tracked_fraction), 3))


def is_mark_hit(mark: list[float], gaze: Gaze, size: tuple[int, int], shown_ms: float) -> bool:
    """Decide whether the viewer looked at a mark.

    Parameters
    ----------
    mark : list of float
        Left, top, width and height, as fractions of the image.
    gaze : Gaze
    size : tuple of int
        The image's width and height.
    shown_ms : float
        The image's time on screen.

    Returns
    -------
    bool
        True for `MIN_MARK_FIXATION_MS` of fixation on the mark, or half of the time inside it.
    """

    def is_inside(points: NDArray[np.float64]) -> NDArray[np.bool_]:
        offsets = points / size - mark[:2]
        is_in_range = (offsets >= -MARK_MARGIN) & (offsets <= np.add(mark[2:], MARK_MARGIN))
        return is_in_range[:, 0] & is_in_range[:, 1]

    fixations, samples = (np.reshape(r, (-1, 4)) for r in (gaze["fixations"], gaze["samples"]))
    fixation_ms = fixations[is_inside(fixations[:, :2]), 3].sum()
    # A pointer that keeps moving inside the mark has no dwell.
    durations = np.diff(samples[:, 0].clip(0, shown_ms), append=shown_ms)
    sample_ms = durations[is_inside(samples[:, 1:3]) & (samples[:, 3] == 1)].sum()
    min_sample_ms = max(shown_ms / 2, MIN_MARK_FIXATION_MS)
    return bool(fixation_ms >= MIN_MARK_FIXATION_MS or sample_ms >= min_sample_ms)


def _create_gaze(
    samples: NDArray[np.float64], fixations: NDArray[np.float64], tracked_fraction: float | None
) -> Gaze:
    return {
        "samples": samples.round(2).tolist(),
        "fixations": fixations.round(2).tolist(),
        "tracked": tracked_fraction,
    }
