"""Trials from a user's log of which image each viewer saw when."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.exports.formats import TABLE, find_columns
from pgm_gaze.gaze.options import MILLISECONDS
from pgm_gaze.gaze.recording import (
    BOX,
    SCREEN,
    TRIAL_LABELS,
    Export,
    Trials,
    build_trials,
    find_previous,
    make_time_keys,
)
from pgm_gaze.io.cells import normalize_column_name
from pgm_gaze.io.decimals import is_rounded
from pgm_gaze.io.table_sources import open_table
from pgm_gaze.io.tables import ColumnKind, read_table

LOG_COLUMNS = "image", "start", "end", "start_ms", "end_ms", *TRIAL_LABELS
LABEL_PATTERNS = {role: TABLE.optional[role] for role in ("viewer", "trial")}


def read_trial_log(path: Path) -> pd.DataFrame:
    """Read `image`, `start` and `end` (or `start_ms` and `end_ms`), and all other columns."""
    names = open_table(path, ["image"]).header.names
    suffix, aliases = "_ms" * ("start_ms" in names), find_columns(LABEL_PATTERNS, names)
    time_columns = [f"start{suffix}", f"end{suffix}"]
    required: dict[str, ColumnKind] = {"image": "text", **dict.fromkeys(time_columns, "number")}
    optional: dict[str, ColumnKind] = {"attribute": "text", **dict.fromkeys(aliases.values(), "id")}
    log = read_table(path, required, optional, keep_others=True)
    log = log.rename(columns={name: role for role, name in aliases.items()})
    if (
        is_rounded(log[time_columns].to_numpy().ravel())
        and log[time_columns].nunique(axis=1).min() < 2
    ):
        raise InputError(f"{path}: its times were rounded, as a spreadsheet does on saving")
    return log


def apply_trial_log(path: Path, export: Export, log: pd.DataFrame) -> Trials:
    """Replace an export's trials with those that `log` lists for its viewers.

    Parameters
    ----------
    path : Path
        The export, for messages.
    export : Export
    log : DataFrame
        From `read_trial_log`.

    Returns
    -------
    Trials
        What the log does not state comes from the export's trial at the same time.
    """
    recording, (labels, conditions, presentations) = export.recording, export.trials
    if recording.clock_error:
        raise InputError(f"{path}: {recording.clock_error}, so a trial log cannot be matched to it")
    if "start_ms" not in log:
        scale = MILLISECONDS[recording.clock_unit]
        log = log.assign(start_ms=log["start"] * scale, end_ms=log["end"] * scale)
    viewers = (
        labels["viewer"]
        .iloc[presentations["trial_index"]]
        .groupby(presentations["stream"].to_numpy())
        .first()
    )
    log_viewers = (
        _match_viewers(log["viewer"], viewers.unique().tolist()) if "viewer" in log else None
    )
    parts = []
    for viewer, rows in recording.rows.groupby(recording.rows["stream"].map(viewers), sort=False):
        viewer_log = (log if log_viewers is None else log[log_viewers == viewer]).sort_values(
            "start_ms"
        )
        spans = rows.groupby("stream")["time"].agg(["min", "max"]).sort_values("min")
        if (spans["min"] < spans["max"].shift()).any():
            raise InputError(
                f"{path}: the clock of viewer {viewer!r} restarts, so a trial log cannot be "
                "matched to it. Take the image from a column: --column image=NAME"
            )
        _check_trials(path, viewer_log, str(viewer), rows["time"], recording.clock_unit)
        for stream in spans.index:
            parts.append(
                viewer_log.assign(viewer=viewer).set_index(np.full(len(viewer_log), stream))
            )
    entries = pd.concat(parts)
    streams, entries = entries.index.to_numpy(), entries.reset_index(drop=True)
    midpoints = make_time_keys(streams, (entries["start_ms"] + entries["end_ms"]) / 2)
    inherited = presentations.iloc[find_previous(presentations, midpoints)].reset_index(drop=True)
    new_conditions = entries[[name for name in entries if name not in LOG_COLUMNS]]
    overridden = set(map(normalize_column_name, new_conditions))
    old_conditions = conditions[
        [name for name in conditions if normalize_column_name(name) not in overridden]
    ]
    old_labels = labels.iloc[inherited["trial_index"]].reset_index(drop=True)
    # An id that spans several of the log's trials does not identify them.
    old_labels["trial"] = old_labels["trial"].mask(
        inherited["trial_index"].duplicated(keep=False), ""
    )
    return build_trials(
        old_labels.assign(**{name: entries[name] for name in TRIAL_LABELS if name in entries}),
        new_conditions.join(old_conditions.iloc[inherited["trial_index"]].reset_index(drop=True)),
        inherited[[*BOX, *SCREEN, "is_centred"]].assign(
            stream=streams,
            trial_index=entries.index,
            image=entries["image"],
            start=entries["start_ms"],
            end=entries["end_ms"],
            onset=entries["start_ms"],
        ),
    )


def _match_viewers(log_viewers: pd.Series, viewers: Sequence[str]) -> pd.Series:
    """Spell the log's viewers as the export does, ignoring case and a number's leading zeros."""

    def normalize_id(viewer: str) -> str:
        return re.sub(r"(?<!\d)0+(?=\d)", "", viewer.removesuffix(".0").casefold())

    spellings = defaultdict(list)
    for viewer in viewers:
        spellings[normalize_id(viewer)].append(viewer)
    matches = {name: spellings[normalize_id(name)] for name in log_viewers.unique()}
    return log_viewers.map({name: m[0] if len(m) == 1 else name for name, m in matches.items()})


def _check_trials(
    path: Path, log: pd.DataFrame, viewer: str, times: pd.Series, clock_unit: str
) -> None:
    """Refuse one viewer's sorted trials if they are absent, overlap or are on another clock."""
    log_path = log.attrs["path"]
    if log.empty:
        raise InputError(
            f"{log_path} has no trial of viewer {viewer!r} of {path}. "
            "Use that id in the log, or set it with --viewer"
        )
    start, end = log["start_ms"].to_numpy(), log["end_ms"].to_numpy()
    if (is_invalid := (end <= start) | (start < np.append(-np.inf, end[:-1]))).any():
        raise InputError(
            f"{log_path}, line {log.index[is_invalid][0]}: the trial ends before it starts, or "
            "overlaps another of its viewer"
        )
    empty_count = int((np.diff(np.sort(times).searchsorted([start, end]), axis=0) == 0).sum())
    if empty_count == len(log) or (2 * empty_count >= len(log) and end[-1] > 100 * times.max()):
        raise InputError(
            f"{log_path}: the trials of viewer {viewer!r} run from {start[0]:,.0f} to "
            f"{end[-1]:,.0f} ms, but the gaze from {times.min():,.0f} to {times.max():,.0f} ms. "
            f"Give start and end on the export's clock, in its unit ({clock_unit}), or call "
            "the columns start_ms and end_ms"
        )
    if empty_count:
        log_note(
            f"{log_path}: {empty_count} of the {len(log)} trials of viewer {viewer!r} have no gaze"
        )
