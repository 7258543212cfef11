"""Split a table whose rows carry both gaze and labels into a recording and its trials."""

import re

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.exports.columns import FIXATION_EVENT, RoleTable
from pgm_gaze.gaze.exports.formats import PRO_LAB_MAPPED, TABLE
from pgm_gaze.gaze.exports.ordering import order_rows, order_untimed_rows
from pgm_gaze.gaze.recording import BOX, SCREEN, Export, Recording, Trials, build_trials
from pgm_gaze.io.cells import normalize_column_name, parse_flag

# A change in such a column begins a trial, even where the image stays the same.
DESIGN_COLUMN = re.compile(
    r"(.+_)?(cond(ition)?|block|task|session|phase|run|repetition)"
    r"(_?(id|nr|no|num(ber)?|index|name|label|type|\d+))?"
)
MAX_LABEL_GAP_MS = 100.0  # rows of key presses and other events may lack the image
MAX_FIRST_ONSET_MS = 2000.0  # on a clock that restarts with each trial


def build_export(table: RoleTable) -> Export:
    """Put the rows in time order, derive the trials, and reduce repeated rows to fixations."""
    path, table_format, rows, other_columns, ignored_columns, clock_error = table
    has_samples = "time" in rows
    design = other_columns[
        [n for n in other_columns if DESIGN_COLUMN.fullmatch(normalize_column_name(n))]
    ]
    is_complete = (design != "").all()
    rows = _flag_fixations(table, _encode_labels(rows, design.loc[:, is_complete]))
    if "eye" in rows and rows["eye"].groupby(rows["label"]).nunique().max() < 2:
        rows = rows.drop(columns="eye")  # each trial tracked one eye, so there are none to pair
    if table_format.is_cumulative and "row_time" not in rows and "onset" in rows:
        rows["row_time"] = rows["onset"] + rows["duration"]
    is_sampled = has_samples or _repeats_on_samples(rows)
    if not is_sampled:
        rows = rows[rows["is_fixation"]]
    if not has_samples and not clock_error:
        rows["time"] = rows["row_time"] if is_sampled and "row_time" in rows else rows["onset"]
        if not is_sampled and rows["time"].isna().any():
            rows["time"] = _fill_missing_onsets(rows)
    rows = rows if clock_error else rows.dropna(subset="time")
    if rows.empty:
        raise InputError(f"{path} ({table_format.name}) has no fixations")
    if "sequence" in rows and rows["sequence"].is_unique:
        rows = rows.sort_values("sequence")
    rows = order_untimed_rows(path, rows) if clock_error else order_rows(path, rows, is_sampled)
    if is_sampled and "image" in rows:
        rows = _bridge_label_gaps(rows)
    rows = _split_labels(rows, design.loc[rows.index, ~is_complete])
    gaze = rows
    if "fixation" in rows:
        gaze = _collapse_fixations(rows, table_format.is_cumulative, is_sampled)
    elif not has_samples:
        gaze = rows[rows["is_fixation"]]
    if "row_time" in rows and is_sampled:  # the first row of a fixation may come after its onset
        earliest = rows["time"].groupby(rows["stream"]).shift().reindex(gaze.index)
        gaze = gaze.assign(time=gaze["time"].mask(~(gaze["onset"] <= earliest), gaze["onset"]))
        rows = rows.assign(time=np.fmin(rows["time"], gaze["time"].reindex(rows.index)))
    trials, varying_columns = _derive_trials(table, rows, is_sampled)
    if has_samples or len(gaze) < len(rows):
        gaze = gaze.reset_index(drop=True)
    names = ["stream", "time", "x", "y", "valid", "eye", "onset", "duration", "rank"]
    recording = Recording(
        gaze[[name for name in names if name in gaze]],
        has_samples,
        table_format.units,
        table_format.origin,
        table_format.clock_unit or "ms",
        clock_error,
    )
    return Export(table_format.name, recording, trials, [*ignored_columns, *varying_columns])


def _encode_labels(rows: pd.DataFrame, design_columns: pd.DataFrame) -> pd.DataFrame:
    """Add nested codes: `recording_code`, then `trial_code`, then `label` with the image."""

    def encode(keys: list[pd.Series]) -> pd.Series:
        return rows.groupby(keys, sort=False, dropna=False).ngroup()

    def select(*names: str) -> list[pd.Series]:
        return [rows[name] for name in names if name in rows]

    recording = encode([pd.Series(0, rows.index), *select("viewer", "recording")])
    trial = encode(
        [recording, *select("trial", "attribute"), *(c for _, c in design_columns.items())]
    )
    label = encode([trial, *select("image", "image_onset")])
    return rows.assign(recording_code=recording, trial_code=trial, label=label)


def _split_labels(rows: pd.DataFrame, sparse_design: pd.DataFrame) -> pd.DataFrame:
    """Split ordered rows' labels by columns that some rows, such as key presses, leave empty."""
    box_names = [name for name in BOX if name in rows]
    if sparse_design.empty and not box_names:
        return rows
    runs = ((rows["stream"].diff() != 0) | (rows["label"].diff() != 0)).cumsum()
    boxes, design = (
        columns.groupby(runs).ffill().groupby(runs).bfill()
        for columns in (rows[box_names], sparse_design.mask(sparse_design == ""))
    )
    rows = rows.assign(**boxes)
    for name, columns in ("trial_code", design), ("label", pd.concat([design, boxes], axis=1)):
        keys = [rows[name], *(column for _, column in columns.items())]
        rows[name] = rows.groupby(keys, sort=False, dropna=False).ngroup()
    return rows


def _flag_fixations(table: RoleTable, rows: pd.DataFrame) -> pd.DataFrame:
    """Add `is_fixation`, from the event types and the ids. Raw samples need neither."""
    rows["is_fixation"], is_plain_table = True, table.table_format.name == TABLE.name
    if "time" in rows:
        if "event" in rows:
            rows["valid"] &= ~rows["event"].str.lower().str.startswith("blink")
        return rows.drop(columns="fixation", errors="ignore")
    if "event" in rows:
        events = [
            e
            for e in rows["event"].unique()
            if not FIXATION_EVENT.fullmatch(normalize_column_name(e))
        ]
        rows["is_fixation"] = ~rows["event"].isin(events)
        if events and is_plain_table:
            log_note(
                f"{table.path}: these events are not fixations: {', '.join(map(repr, events[:10]))}"
            )
    if "fixation" not in rows:
        return rows
    rows["is_fixation"] &= rows["fixation"] != ""
    return _resolve_ids(rows) if is_plain_table else rows


def _resolve_ids(rows: pd.DataFrame) -> pd.DataFrame:
    """Tell a user's `fixation` ids from a flag, and from ids in which 0 means no fixation."""
    ids = rows["fixation"]
    flags = ids.map({value: parse_flag(value) for value in ids.unique()})
    ordered = rows.assign(flag=flags)[ids != ""]
    ordered = ordered.sort_values(["label", *({"onset"} & set(rows))], kind="stable")
    previous, following = (ordered.groupby("label").shift(offset) for offset in (1, -1))
    returns_to_zero = (
        (ordered["flag"] == 0) & previous["fixation"].notna() & (previous["flag"] != 0)
    )
    is_alone = ~ordered["label"].duplicated(keep=False)  # such as a row of totals
    if (ordered["flag"].notna() | is_alone).all():
        is_flag = ids.str.match(r"[A-Za-z]").any() or returns_to_zero.any()
        if {"onset", "duration"} <= set(rows):  # the rows of one id overlap in time
            is_later = ordered["onset"] >= previous["onset"] + previous["duration"]
            is_flag |= (is_later & (ordered["flag"] == previous["flag"])).any()
        elif (ordered["flag"] == 1).all():  # the rows of one id share a duration
            is_flag |= (
                "duration" not in rows
                or (ordered["duration"] - previous["duration"]).abs().max() > 0
            )
        if is_flag:
            is_fixation = rows["is_fixation"] & (flags == 1)
            return rows.assign(is_fixation=is_fixation).drop(columns="fixation")
    elif (returns_to_zero & (following["flag"] != 1)).any():  # ids that restart go on with 1
        return rows.assign(is_fixation=rows["is_fixation"] & (flags != 0))
    return rows


def _fill_missing_onsets(rows: pd.DataFrame) -> pd.Series:
    """Position a fixation that has no onset next to its neighbours in the file."""
    onsets, durations = rows["onset"], rows.get("duration", 1)
    after_previous = (onsets + durations).groupby(rows["label"]).ffill()
    before_next = onsets.groupby(rows["label"]).bfill() - durations
    return onsets.fillna(after_previous).fillna(before_next).fillna(0)


def _repeats_on_samples(rows: pd.DataFrame) -> bool:
    """Test whether a fixation has a row for each of its samples, with that sample's time."""
    if "fixation" not in rows or "onset" not in rows:
        return False
    clock, constant = ("row_time", "onset") if "row_time" in rows else ("onset", "duration")
    keys = [name for name in ("label", "eye", "fixation", constant) if name in rows]
    return bool(
        rows[rows["is_fixation"]].drop_duplicates([*keys, clock]).duplicated(keys).mean() > 1 / 3
    )


def _bridge_label_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop a brief run of rows with no image or trial inside one presentation."""
    is_labelled = (rows["image"] != "") & (rows.get("trial", "1") != "")
    labelled = rows[["stream", "label", "time"]].where(is_labelled)
    before, after = labelled.ffill(), labelled.bfill()
    is_inside = (before[["stream", "label"]] == after[["stream", "label"]]).all(axis=1)
    is_gap = ~is_labelled & is_inside & (after["time"] - before["time"] < MAX_LABEL_GAP_MS)
    return rows[~is_gap]


def _collapse_fixations(rows: pd.DataFrame, is_cumulative: bool, is_sampled: bool) -> pd.DataFrame:
    """Reduce the consecutive rows of each id to its first row, with the fixation's position."""
    order = rows.index
    rows = rows[rows["is_fixation"]].sort_values(
        [n for n in ("stream", "eye") if n in rows], kind="stable"
    )
    keys = rows[[name for name in ("stream", "eye", "fixation") if name in rows]]
    is_first = (keys != keys.shift()).any(axis=1)
    # Across images an id is the same fixation only if it runs on; otherwise the ids restarted.
    times = rows.reindex(columns=["onset", "duration", "x", "y"])
    is_same = times == times.shift()
    is_under_way = (
        times["onset"]
        < times["onset"].groupby(is_first.cumsum()).transform("first") + times["duration"]
    )
    runs_on = is_same["onset"] | (is_same["duration"] & is_under_way)
    if "onset" not in rows:
        runs_on = is_same[["duration", "x", "y"]].all(axis=1)
    may_restart = rows["label"].diff() != 0
    if not is_sampled and {"onset", "duration"} <= set(rows):
        may_restart |= ~is_under_way
    groups = (is_first | (may_restart & ~runs_on)).cumsum()
    has_valid_row = rows["valid"].groupby(groups).transform("any")
    is_used = rows["valid"] | ~has_valid_row
    if is_cumulative:  # such an id also runs on between fixations, flagged invalid
        is_used = rows["valid"] | ~groups.duplicated(keep=False)
    rows, groups = rows.assign(valid=has_valid_row), groups.rename("group")
    first_rows = rows[is_used] if is_cumulative else rows
    fixations = first_rows[~groups[first_rows.index].duplicated()].copy()
    measurements = rows.loc[is_used, [name for name in ("x", "y", "duration") if name in rows]]
    if is_cumulative:
        aggregated = measurements.sort_values("duration", kind="stable").groupby(groups).last()
    else:
        aggregated = measurements.groupby(groups).mean()
    fixations[list(measurements)] = aggregated.to_numpy()
    return fixations.loc[order[order.isin(fixations.index)]]


def _derive_trials(
    table: RoleTable, rows: pd.DataFrame, is_sampled: bool
) -> tuple[Trials, list[str]]:
    """Return the trials of ordered `rows`, and the other columns that vary within a trial."""
    is_first = (rows["stream"].diff() != 0) | (rows["label"].diff() != 0)
    presentations = rows[is_first].copy()
    has_ids = "trial" in rows
    keys = presentations[["stream", "trial_code" if has_ids else "label"]]
    format_name = table.table_format.name
    if format_name == PRO_LAB_MAPPED.name or (
        format_name == TABLE.name and not is_sampled and not has_ids
    ):
        # Gaze may alternate between images that are visible together.
        presentations["trial_index"] = keys.groupby(list(keys), sort=False).ngroup()
    else:
        presentations["trial_index"] = (keys != keys.shift()).any(axis=1).cumsum() - 1
    presentations["onset"] = _get_image_onsets(table, presentations, is_sampled)
    previous_times = rows["time"].groupby(rows["stream"]).shift()[is_first]
    onsets, times = presentations["onset"], presentations["time"]
    boundaries = times.mask((onsets < times) & (onsets > previous_times), onsets)
    presentations["start"] = np.fmax(boundaries, onsets)  # earlier rows precede the image
    presentations["end"] = boundaries.groupby(presentations["stream"]).shift(-1).fillna(np.inf)
    trial_indices = presentations["trial_index"].reindex(rows.index).ffill().to_numpy(int)
    for name in {*SCREEN} & set(rows):
        presentations[name] = rows[name].groupby(trial_indices).transform("first")
    conditions, varying_columns = {}, []
    for name, column in table.other_columns.loc[rows.index].items():
        values = column.mask(column == "").groupby(trial_indices)
        if values.nunique().max() == 1:
            conditions[name] = values.first()
        else:
            varying_columns.append(str(name))
    labels = presentations.drop_duplicates("trial_index")
    trials = build_trials(labels, pd.DataFrame(conditions, range(len(labels))), presentations)
    return trials, varying_columns


def _get_image_onsets(table: RoleTable, presentations: pd.DataFrame, is_sampled: bool) -> pd.Series:
    """Take the onsets from a column, from the first samples, or from a clock that restarts."""
    times = presentations["time"]
    if "image_onset" in presentations and presentations["image_onset"].notna().any():
        return presentations["image_onset"]
    if table.clock_error or table.table_format.name == PRO_LAB_MAPPED.name:
        return times * np.nan
    if is_sampled:
        return times
    streams = presentations["stream"]
    restarts = streams.groupby(presentations["recording_code"]).transform("nunique") > 1
    starts_at_zero = restarts & times.between(0, MAX_FIRST_ONSET_MS)
    is_zero = ~streams.duplicated() & (starts_at_zero | table.table_format.has_trial_clock)
    return pd.Series(0.0, times.index).where(is_zero)
