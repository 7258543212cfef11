"""Tobii Pro Lab's fixations mapped to snapshots, which have a set of columns each."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from pgm_gaze.io.table_sources import TableHeader
from pgm_gaze.io.tables import ColumnKind

ROLE_LABELS = {
    "fixation x": "x",
    "fixation y": "y",
    "eye movement type": "event",
    "eye movement type index": "fixation",
}
UNIT = re.compile(r"\s*[\[(]MCS ?px[\])]", re.IGNORECASE)
MAPPED_COLUMN = re.compile(r"mapped[ _](.+?)[ _]*\[(.+)\]", re.IGNORECASE)

type SnapshotColumns = dict[str, dict[str, str]]
"""For each snapshot's name, the column of each role."""


def find_snapshot_columns(header: TableHeader) -> SnapshotColumns:
    """Find the snapshots that have both x and y in pixels."""
    snapshots: SnapshotColumns = defaultdict(dict)
    for name, label in zip(header.names, header.original_names, strict=True):
        match = MAPPED_COLUMN.fullmatch(UNIT.sub("", label))
        role = ROLE_LABELS.get(match[1].lower().replace("_", " ")) if match else None
        if match and role and "mcs_norm" not in name:
            snapshots[match[2]][role] = name
    return {image: columns for image, columns in snapshots.items() if {"x", "y"} <= set(columns)}


def get_column_kinds(snapshots: SnapshotColumns) -> dict[str, ColumnKind]:
    """Return how each of the snapshots' columns is read."""
    return {
        name: "measure" if role in "xy" else "text"
        for columns in snapshots.values()
        for role, name in columns.items()
    }


def select_snapshots(
    rows: pd.DataFrame, table: pd.DataFrame, snapshots: SnapshotColumns
) -> pd.DataFrame:
    """Give each of `rows` the image, position and event of the snapshot that it is mapped to.

    Parameters
    ----------
    rows : DataFrame
        The unmapped events by role, with times in milliseconds.
    table : DataFrame
        The same rows, with the snapshots' columns.
    snapshots : SnapshotColumns

    Returns
    -------
    DataFrame
        An unmapped fixation has no image.
    """
    raw_ids = rows.get("fixation", pd.Series("", rows.index))
    rows = rows.assign(image="", x=np.nan, y=np.nan)
    rows["event"] = rows.get("event", "")
    rows["fixation"] = raw_ids
    for image, columns in snapshots.items():
        x, y = table[columns["x"]], table[columns["y"]]
        is_mapped = x.notna() & y.notna() & (rows["image"] == "")
        ids = table[columns["fixation"]] if "fixation" in columns else x.astype(str) + y.astype(str)
        mapped = pd.DataFrame({"image": image, "x": x, "y": y, "fixation": f"{image} " + ids})
        mapped["event"] = table[columns["event"]] if "event" in columns else "Fixation"
        rows.loc[is_mapped, list(mapped)] = mapped[is_mapped]
    if {"onset", "duration"} <= set(rows):
        # Pro Lab classifies mapped gaze again, so the unmapped event may be longer or shorter.
        keys = [rows[name] for name in ("viewer", "recording", "fixation") if name in rows]
        onsets = rows["onset"].groupby(keys)
        span, count = onsets.transform("max") - onsets.transform("min"), onsets.transform("size")
        interval = span / (count - 1)
        differs = ((span - rows["duration"]).abs() > 2 * interval).groupby(keys).transform("any")
        rows["duration"] = rows["duration"].mask(differs & (rows["image"] != ""), span + interval)
    return rows
