"""Restore the time order of a table's rows, which a spreadsheet may have sorted in any way.

Rows that can lie on one clock are sorted by it. Where they cannot, the clock restarted: with each
label (trial, image and condition), or else wherever it runs backwards in the file. If the file's
order does not fit that either, the order is lost and the table is refused.
"""

from pathlib import Path
from typing import NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_gaze.exceptions import InputError

type Indices = NDArray[np.intp]

MAX_CONFLICT_SHARE = 0.2  # of the rows that would be merged into the longest run
MAX_RESTART_SHARE = {True: 0.02, False: 0.25}  # of samples, and of fixations; shuffling gives 0.5


class Timeline(NamedTuple):
    """What decides whether rows can share a clock. Each field has one entry for each row."""

    time: NDArray[np.float64]
    duration: NDArray[np.float64]  # NaN for a sample
    points: NDArray[np.float64]
    eye: Indices
    label: Indices
    fixation: Indices  # the code of its id, or a unique number
    run: Indices  # a sequence of rows in the file in which the clock advances

    def select(self, indices: Indices) -> Self:
        """Return the rows at `indices`."""
        return self._replace(**{name: getattr(self, name)[indices] for name in self._fields})

    def sort(self) -> Self:
        """Return the rows sorted by eye and time."""
        return self.select(np.lexsort([self.duration, self.time, self.eye]))


def order_rows(path: Path, rows: pd.DataFrame, is_sampled: bool) -> pd.DataFrame:
    """Assign each row to a stream, which is one continuous clock, and sort by stream and time.

    Parameters
    ----------
    path : Path
        The table, for messages.
    rows : DataFrame
        In file order, with `time`, `x`, `y`, integer codes `recording_code` and `label`, and
        optionally `duration`, `eye` and `fixation`.
    is_sampled : bool
        Whether a row is a sample, as opposed to a fixation.

    Returns
    -------
    DataFrame
        With the column `stream`.

    Raises
    ------
    InputError
        If rows overlap in time, and nothing tells their trials apart.
    """
    timeline = _build_timeline(rows, is_sampled)
    stream_keys = np.zeros((2, len(rows)), np.intp)  # the label and the restart, where they count
    for indices in map(np.asarray, rows.groupby("recording_code").indices.values()):
        if not _has_conflicts(timeline.select(indices), is_sampled):
            continue
        stream_keys[0, indices] = timeline.label[indices] + 1
        runs = pd.Series(timeline.run[indices], indices)
        restarts = runs.groupby([timeline.label[indices], timeline.eye[indices]]).rank("dense")
        restarts = restarts[restarts.groupby(timeline.label[indices]).transform("max") > 1]
        for _, label_restarts in restarts.groupby(timeline.label[restarts.index]):
            label_rows = timeline.select(label_restarts.index.to_numpy())
            if _has_conflicts(label_rows, is_sampled):
                if not _is_recorded_order(label_rows, is_sampled):
                    _refuse_overlap(path, rows.index[label_restarts.index[0]])
                stream_keys[1, label_restarts.index] = label_restarts
    streams = rows.groupby([rows["recording_code"], *stream_keys], sort=False).ngroup().to_numpy()
    _check_overlaps(path, timeline, streams, is_sampled, rows.index)
    order = np.lexsort([timeline.eye, timeline.time, streams])
    return rows.assign(stream=streams).iloc[order]


def order_untimed_rows(path: Path, rows: pd.DataFrame) -> pd.DataFrame:
    """As `order_rows`, for a table with no clock: by fixation id, or else in file order."""
    id_name = next((name for name in ("fixation", "order", "rank") if name in rows), None)
    ids = pd.to_numeric(rows[id_name], errors="coerce") if id_name else rows["x"] * np.nan
    groups = ids.groupby(rows["label"])
    is_recorded = ((groups.diff() >= 0) | (ids == groups.transform("min")) | ids.isna()).all()
    if not is_recorded:
        rows = rows.assign(id=ids).iloc[np.lexsort([ids, rows["label"]])]
        steps = rows.reindex(columns=["label", "id", "duration"]).diff().iloc[1:]
        differs = _find_jumps(rows[["x", "y"]].to_numpy()) | (steps["duration"].abs() > 0)
        if (is_restart := differs & (steps[["label", "id"]] == 0).all(axis=1)).any():
            _refuse_overlap(path, int(is_restart.idxmax()), "its fixation ids repeat")
    rows = rows.assign(stream=rows["trial_code"], time=np.arange(len(rows), dtype=float))
    return rows.sort_values("stream", kind="stable")


def _build_timeline(rows: pd.DataFrame, is_sampled: bool) -> Timeline:
    time, unique = rows["time"].to_numpy(), np.arange(len(rows))
    eye = pd.factorize(rows["eye"], sort=True)[0] if "eye" in rows else np.zeros_like(unique)
    fixation = pd.factorize(rows["fixation"])[0] if "fixation" in rows else unique
    order = np.lexsort([eye, rows["recording_code"]])
    steps = np.diff(time[order])
    is_restart = (steps < 0) | (np.diff(eye[order]) != 0)
    has_durations = "duration" in rows and not is_sampled
    duration = rows["duration"].to_numpy() if has_durations else np.full(len(rows), np.nan)
    if not is_sampled:
        is_repeat = ~np.diff([fixation[order], np.nan_to_num(duration[order])]).any(axis=0)
        is_restart |= (steps == 0) & ~is_repeat
    run = np.empty_like(unique)
    run[order] = np.append(0, is_restart.cumsum())
    return Timeline(
        time, duration, rows[["x", "y"]].to_numpy(), eye, rows["label"].to_numpy(), fixation, run
    )


def _find_repeats(rows: Timeline) -> NDArray[np.bool_]:
    """Flag each pair of consecutive rows that are the same fixation."""
    return ~np.diff([rows.fixation, rows.time, rows.label, rows.duration]).any(axis=0)


def _find_overlaps(rows: Timeline) -> NDArray[np.bool_]:
    """Flag each pair of consecutive fixations that share more than half of the shorter one."""
    overlap = rows.duration[:-1] - np.diff(rows.time)
    is_overlap = overlap > np.minimum(rows.duration[:-1], rows.duration[1:]) / 2
    return is_overlap & ~_find_repeats(rows) & (np.diff(rows.eye) == 0)


def _find_jumps(points: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Flag each step between samples that is far above noise, in any unit."""
    valid_points = points[np.isfinite(points).all(axis=1) & points.any(axis=1)]
    if not len(valid_points):
        return np.zeros(len(points) - 1, bool)
    threshold = max(np.hypot(*valid_points.std(axis=0)) / 2, np.abs(valid_points).mean() / 20)
    is_seen = points.any(axis=1)
    return (np.hypot(*np.diff(points, axis=0).T) > threshold) & is_seen[:-1] & is_seen[1:]


def _has_conflicts(rows: Timeline, is_sampled: bool) -> bool:
    """Test whether `rows`, sorted by time, interleave what must be separate recordings."""
    sources = pd.Series(rows.time).groupby([rows.eye, rows.run, rows.label])
    sizes, starts = sources.size(), sources.min()
    merged_count = len(rows.time) - sizes.groupby(level=0).max().sum()
    if not merged_count:
        return False
    # Without durations, runs that start together are the only sign of a restart on one image.
    has_extent = is_sampled or np.isfinite(rows.duration).any()
    tolerance = 0 if has_extent else np.ptp(rows.time) / 10
    if (starts <= rows.time.min() + tolerance).all() and sizes.min() > 1:
        return True
    rows = rows.sort()
    changes_label, changes_run = np.diff(rows.label) != 0, np.diff(rows.run) != 0
    is_tie = (np.diff(rows.time) == 0) & (np.diff(rows.eye) == 0)
    if not is_sampled and (is_tie & changes_label).any():
        return True
    if not is_sampled and has_extent:
        is_conflict = _find_overlaps(rows) & (changes_label | changes_run)
        merged_count = min(merged_count, (~_find_repeats(rows)).sum())
        return bool(is_conflict.sum() > MAX_CONFLICT_SHARE * merged_count)
    if not is_sampled:  # without durations, only a return to a label shows a restart
        return bool(is_tie.any() or changes_label.sum() >= len(np.unique(rows.label)))
    is_conflict = changes_label[:-1] & changes_label[1:]
    steps, is_jump = np.diff(rows.points, axis=0), _find_jumps(rows.points)
    # A saccade goes on in its direction, while two recordings alternate.
    is_reversal = is_jump[:-1] & is_jump[1:] & ((steps[:-1] * steps[1:]).sum(axis=1) < 0)
    is_conflict |= is_reversal & (changes_run[:-1] | changes_run[1:])
    is_tie &= (changes_label | changes_run) & np.isfinite(steps).all(axis=1)
    return bool(is_conflict.sum() + is_tie.sum() > max(MAX_CONFLICT_SHARE * merged_count, 1))


def _is_recorded_order(rows: Timeline, is_sampled: bool) -> bool:
    """Test whether each run looks like a whole trial, and not like a piece of a shuffled file."""
    rows = rows.select(np.argsort(rows.run, kind="stable"))
    continues_run = np.diff(rows.run) == 0
    if (_find_overlaps(rows) & continues_run).sum() > 0.05 * len(rows.time):
        return False
    starts = rows.time[np.append(True, ~continues_run)]
    tolerance = np.ptp(rows.time) / 10
    if np.isfinite(rows.duration).any():
        tolerance = np.nanmedian(rows.duration) / 2
    is_long = len(starts) <= MAX_RESTART_SHARE[is_sampled] * (~_find_repeats(rows)).sum()
    return bool(is_long or np.ptp(starts) <= tolerance)


def _check_overlaps(
    path: Path, rows: Timeline, streams: Indices, is_sampled: bool, lines: pd.Index
) -> None:
    """Refuse rows that overlap although the file is in time order."""
    order = np.lexsort([rows.duration, rows.time, rows.eye, streams])
    rows, pair_streams = rows.select(order), streams[order][1:]
    is_overlap, max_share = _find_overlaps(rows), MAX_CONFLICT_SHARE
    if is_sampled:  # one eye is never at two distant points at once
        is_tie = (np.diff(rows.time) == 0) & (np.diff(rows.eye) == 0)
        is_overlap, max_share = is_tie & _find_jumps(rows.points), MAX_CONFLICT_SHARE / 5
    is_overlap &= np.diff(streams[order]) == 0
    totals = np.bincount(pair_streams, ~_find_repeats(rows))
    is_refused = np.bincount(pair_streams, is_overlap) > np.maximum(max_share * totals, 1)
    if is_refused.any():
        _refuse_overlap(path, lines[order[1:][is_overlap & is_refused[pair_streams]][0]])


def _refuse_overlap(path: Path, line: int, cause: str = "its rows overlap in time") -> NoReturn:
    raise InputError(
        f"{path}, line {line}: {cause}. If the table was sorted, the order of its trials is lost: "
        "convert the original, or name a column with --column trial=NAME or viewer=NAME. For raw "
        "samples give --column time=NAME; for a fixation that repeats, --column fixation=NAME; or "
        "check --time-unit"
    )
