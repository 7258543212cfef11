"""Read a table's columns by their roles, with times in milliseconds."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.exports import snapshots
from pgm_gaze.gaze.exports.formats import (
    FORMATS,
    PRO_LAB_MAPPED,
    TABLE,
    Format,
    find_columns,
    matches_format,
)
from pgm_gaze.gaze.eyes import average_eyes
from pgm_gaze.gaze.options import MILLISECONDS, ConversionOptions, parse_size
from pgm_gaze.gaze.recording import SCREEN
from pgm_gaze.io.cells import normalize_column_name, parse_flag
from pgm_gaze.io.decimals import is_rounded
from pgm_gaze.io.table_sources import (
    TableHeader,
    TableSource,
    find_header,
    iterate_candidate_headers,
)
from pgm_gaze.io.tables import ColumnKind, get_other_columns, read_columns

ROLE_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(["image", "attribute", "eye", "event", "screen", "trial"], "text"),
    **dict.fromkeys(["viewer", "recording", "fixation", "valid"], "id"),
}
CLOCK_ROLES = "onset", "end", "time", "row_time", "image_onset"
STATED_UNIT = re.compile(r".*[_\[(](s|ms|[uμµ]s|ns)[\])]?")
PREAMBLE_LABELS = {
    "viewer": "Subject|Participant",
    "image": "Stimulus",
    "screen": "Screen resolution|Calibration Area",
}
EVENT_COLUMN = (
    r"((gaze_?|eye_?)?(event|movement)_?)?(type|label|class|kind|category|name)?|classification"
)
FIXATION_EVENT = re.compile(r"(fix(ations?|a)?|f|efix|visual_intake)(_([lrb]|left|right))?")
OTHER_EVENT = re.compile(r"sacc(ades?)?|blinks?")
MIN_CONFIDENCE = 0.6  # Pupil Labs' threshold for useful data
MAX_TOBII_CODE = 1  # Tobii advises against samples with a validity code of 2 or more
ROUNDED_CLOCK = "its timestamps were rounded, as a spreadsheet does on saving (export it again)"


class RoleTable(NamedTuple):
    """A table's rows in file order, with a column for each role, and its other columns as text."""

    path: Path
    table_format: Format  # with its units and clock unit resolved
    rows: pd.DataFrame
    other_columns: pd.DataFrame
    ignored_columns: list[str]
    clock_error: str


def recognise_format(
    path: Path, text: str, options: ConversionOptions
) -> tuple[Format, TableHeader]:
    """Find the header in `text`, and the vendor's format that it matches, or else `TABLE`."""
    formats = [f for f in FORMATS if not (f is PRO_LAB_MAPPED and options.camera)]
    for header in iterate_candidate_headers(text):
        for table_format in formats:
            if matches_format(table_format, header.names):
                return table_format, header
    try:
        return TABLE, find_header(
            path, text, [normalize_column_name(options.columns.get(r, r)) for r in "xy"]
        )
    except InputError:
        if re.match(r"\s*([-+]?[\d.]+(e[-+]?\d+)?[\s,;|]+){2}", text, re.IGNORECASE):
            raise InputError(
                f"{path} has no header. Add a first line that names each column, with the file's "
                "separator: time_ms, x and y for samples, or x, y, onset_ms and duration_ms for "
                "fixations"
            ) from None
        if "x" in options.columns or not text.strip():
            raise
        raise InputError(
            f"{path} is in no known format. Name its columns, as in --column x=GazeX "
            "--column y=GazeY"
        ) from None


def assign_roles(
    source: TableSource, table_format: Format, options: ConversionOptions
) -> tuple[Format, dict[str, str]]:
    """Return the format, without its units if x and y are not its own, and each role's column."""
    path, _, header = source
    named = {role: normalize_column_name(name) for role, name in options.columns.items()}
    if ("x" in named) != ("y" in named):
        raise InputError("--column names only one of x and y; specify both")
    if len(set(named.values())) < len(named):
        raise InputError("--column names one column for two roles")
    if missing := [options.columns[role] for role in named if named[role] not in header.names]:
        known = ", ".join(filter(None, header.names))
        raise InputError(f"{path} has no column {missing[0]!r}. It has: {known}")
    columns = find_columns(table_format.required | table_format.optional, header.names)
    if named.get("x", columns.get("x")) != columns.get("x"):
        table_format = table_format._replace(units="", origin="top-left")
        columns = {role: name for role, name in columns.items() if not role.startswith("right_")}
    columns = {role: name for role, name in columns.items() if name not in named.values()}
    if "time" in named:
        if (
            table_format.name != TABLE.name
            and "time" not in table_format.required
            and "x" not in named
        ):
            sample_columns = find_columns(table_format.samples, header.names)
            if "x" not in sample_columns:
                raise InputError(f"{path}: name the columns of the raw samples' x and y too")
            columns.pop("valid", None)
            columns |= sample_columns
        for role in "onset", "duration", "end", "row_time", "event", "fixation":
            columns.pop(role, None)
    elif {"onset", "duration", "end"} & {*columns, *named} and "time" in columns:
        columns.setdefault("onset", columns.pop("time"))
    return table_format, columns | named


def read_roles(source: TableSource, table_format: Format, options: ConversionOptions) -> RoleTable:
    """Read the columns that have a role, and those that may be conditions."""
    path, _, header = source
    is_mapped = table_format is PRO_LAB_MAPPED and "x" not in options.columns
    table_format, columns = assign_roles(source, table_format, options)
    kinds = {name: ROLE_KINDS.get(role, "measure") for role, name in columns.items()}
    snapshot_columns = snapshots.find_snapshot_columns(header) if is_mapped else {}
    kinds |= snapshots.get_column_kinds(snapshot_columns)
    other_names, ignored = get_other_columns(header, kinds, table_format.vendor_columns)
    table = read_columns(source, kinds | dict.fromkeys(other_names, "verbatim"))
    if table.empty:
        raise InputError(f"{path} ({table_format.name}) has no rows below its header")
    rows = pd.DataFrame({role: table[name] for role, name in columns.items()}, table.index)
    if table_format.name == TABLE.name:
        log_note(
            f"{path}: each row is read as {'a raw sample' if 'time' in rows else 'a fixation'}"
        )
        if "event" not in rows and (event_name := _find_event_column(table[list(other_names)])):
            rows["event"] = table[event_name]
            del other_names[event_name]
    _fill_from_preamble(rows, source)
    if "fixation" in rows:
        rows["fixation"] = rows["fixation"].mask(
            rows["fixation"].str.fullmatch(r"(?i)nan?|#?n/a|null|[.-]|-1(\.0*)?"), ""
        )
    clock_error = "" if {"onset", "time"} & set(rows) else "it has no times"
    if any(_is_clock_rounded(rows, role) for role in ("onset", "time")):
        if "time" in rows:
            raise InputError(f"{path}: {ROUNDED_CLOCK}, so fixations cannot be detected")
        clock_error, rows = ROUNDED_CLOCK, rows.drop(columns=list(CLOCK_ROLES), errors="ignore")
        log_note(f"{path}: {ROUNDED_CLOCK}, so onsets are left out")
    table_format = _convert_times(path, table_format, columns, rows, options.time_unit)
    if snapshot_columns:
        rows = snapshots.select_snapshots(rows, table, snapshot_columns)
    if "right_x" in rows and "right_y" in rows:
        left, right = (
            rows[names].to_numpy(copy=True) for names in (["x", "y"], ["right_x", "right_y"])
        )
        if "status" in rows:  # ioHub's has a digit for each eye, which is 0 if it was tracked
            left_status, right_status = np.divmod(rows.pop("status").to_numpy(), 10)
            left[left_status > 0] = right[right_status > 0] = np.nan
        rows[["x", "y"]] = average_eyes(left, right)
    rows["valid"] = _get_validity(path, table_format, rows, columns.get("valid", ""))
    other_columns = table[list(other_names)].rename(columns=other_names)
    return RoleTable(path, table_format, rows, other_columns, ignored, clock_error)


def _find_event_column(table: pd.DataFrame) -> str | None:
    """Find a column such as `type` that names fixations, saccades or blinks."""
    for name in filter(re.compile(EVENT_COLUMN).fullmatch, map(str, table)):
        events = map(normalize_column_name, table[name].unique())
        if any(
            OTHER_EVENT.fullmatch(e) or (len(e) > 1 and FIXATION_EVENT.fullmatch(e)) for e in events
        ):
            return name
    return None


def _is_clock_rounded(rows: pd.DataFrame, role: str) -> bool:
    """Test whether rounding has given rows at different positions the same time."""
    if role not in rows or not is_rounded(rows[role].to_numpy()):
        return False
    keys = [name for name in ("viewer", "recording", "trial", "eye", role) if name in rows]
    return bool(rows.drop_duplicates([*keys, *({"x", "y"} & set(rows))]).duplicated(keys).any())


def _fill_from_preamble(rows: pd.DataFrame, source: TableSource) -> None:
    """Set the viewer, the image and the screen's size from the lines above the header."""
    line_count = source.header.line_index
    lines = re.split(r"\r\n?|\n", source.text[:100_000], maxsplit=line_count)[:line_count]
    for role, label in PREAMBLE_LABELS.items():
        match = re.search(
            rf"^(?:## )?(?:{label}):[ \t,;]*([^\s,;].*?)[\s,;]*$", "\n".join(lines), re.M
        )
        if match and (role not in rows or (rows[role] == "").all()):
            rows[role] = match[1]
    if "screen" in rows:
        codes, sizes = pd.factorize(
            rows.pop("screen").str.replace(r"(?<=\d)[\s;]+(?=\d)", "x", regex=True)
        )
        parsed_sizes = [parse_size(size) if size else (np.nan, np.nan) for size in sizes]
        rows[SCREEN] = np.reshape(parsed_sizes, (-1, 2))[codes]


def _get_validity(path: Path, table_format: Format, rows: pd.DataFrame, name: str) -> pd.Series:
    """Combine the position, the tracker's flag or code, its status and its confidence."""
    is_valid = rows[["x", "y"]].notna().all(axis=1)
    if "confidence" in rows:
        is_valid &= ~(rows["confidence"] < MIN_CONFIDENCE)
    if "status" in rows:
        is_valid &= ~(rows["status"] > 0)
    if "valid" not in rows:
        return is_valid
    words = {"valid": 1.0, "invalid": 0.0, **dict.fromkeys(["2", "3", "4"], 2.0)}
    words |= dict.fromkeys(["", "na", "n/a", "#n/a", "null"], -1.0)
    values = rows["valid"].map(
        {
            c: words.get(re.sub(r"[.,]0+$", "", c.lower()), parse_flag(c))
            for c in rows["valid"].unique()
        }
    )
    if values.isna().any():
        line = values.isna().idxmax()
        raise InputError(
            f"{path}, line {line}: {name} is {rows['valid'][line]!r}, not 1, 0, yes, no or a Tobii "
            "validity code from 0 to 4"
        )
    # Tobii's newer SDK has flags under similar names, and those are not all 0.
    is_tobii_name = re.fullmatch(r"validity_?(left|right)(_?eye)?", name)
    is_studio = table_format.name.startswith("Tobii Studio")
    is_code = rows["valid"].iloc[values.argmax() :][:1].str.match(r"\d").all() and (
        (values == 2).any() or (is_tobii_name and (is_studio or not (values == 1).any()))
    )
    return is_valid & (values <= MAX_TOBII_CODE if is_code else values != 0)


def _convert_times(
    path: Path,
    table_format: Format,
    columns: dict[str, str],
    rows: pd.DataFrame,
    time_unit: str | None,
) -> Format:
    """Convert `rows` to milliseconds in place, and return the format with its clock's unit."""
    is_vendor = table_format.name != TABLE.name
    for role in [role for role in ("duration", *reversed(CLOCK_ROLES)) if role in rows]:
        match = STATED_UNIT.fullmatch(columns[role])
        unit = re.sub("[μµ]", "u", match[1]) if match else None
        if is_vendor and role == "duration":
            unit = unit or table_format.duration_unit
        unit = (
            unit
            or time_unit
            or (table_format.clock_unit or _infer_clock_unit(path, rows) if is_vendor else None)
        )
        if unit is None:
            raise InputError(
                f"{path}: in which unit is {columns[role]!r}? Give --time-unit s, ms, us or ns"
            )
        rows[role] *= MILLISECONDS[unit]
        if role in ("onset", "time"):
            table_format = table_format._replace(clock_unit=unit)
    if "end" in rows and "onset" in rows and "duration" not in rows:
        rows["duration"] = rows["end"] - rows["onset"]
    return table_format


def _infer_clock_unit(path: Path, rows: pd.DataFrame) -> str | None:
    """From one event to the next takes about its duration in ms, or 1,000 times that in µs."""
    if not {"fixation", "onset", "duration"} <= set(rows):
        return None
    recording_keys = [name for name in ("viewer", "recording") if name in rows]
    rows = rows[rows["duration"] > 0].sort_values([*recording_keys, "onset"])
    event_keys = rows[[*recording_keys, "fixation", "duration"]]
    is_boundary = (event_keys != event_keys.shift()).any(axis=1)
    is_boundary |= (rows[recording_keys] != rows[recording_keys].shift(-1)).any(axis=1)
    boundaries = rows[is_boundary | (np.arange(len(rows)) == len(rows) - 1)]
    ratios = -boundaries["onset"].diff(-1) / boundaries["duration"]
    if (ratio := ratios[ratios > 0].median()) < 0.01:
        raise InputError(
            f"{path}: its timestamps are too small for its durations. If a point marks thousands "
            "in them, remove it; if they are seconds, give --time-unit s"
        )
    return "us" if ratio > 30 else "ms"
