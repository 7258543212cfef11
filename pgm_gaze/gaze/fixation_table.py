"""The columns of fixations.csv, and how the fixations of several exports become one table."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note, log_note_once
from pgm_gaze.io.cells import normalize_column_name
from pgm_gaze.io.tables import ColumnKind

COLUMNS: dict[str, ColumnKind] = {"image": "text", "x": "measure", "y": "measure"}
OPTIONAL_COLUMNS: dict[str, ColumnKind] = {
    "viewer": "id",
    **dict.fromkeys(["attribute", "trial"], "text"),
    **dict.fromkeys(["onset_ms", "duration_ms", "image_onset_ms", "fixation_rank"], "measure"),
    "pixels_per_degree": "measure",
    "valid": "flag",
    "coordinate_frame": "text",
    **dict.fromkeys(["frame_width", "frame_height"], "measure"),
    **dict.fromkeys(["source", "flag"], "text"),  # a study's
}
INTERNAL_COLUMNS = ["export_index", "trial_index", "has_file_viewer"]
RESERVED_NAMES = {*COLUMNS, *OPTIONAL_COLUMNS, *INTERNAL_COLUMNS, "owner", "weight"}


def get_condition_names(table: pd.DataFrame) -> list[str]:
    """Return the columns of a fixation table that are the experimenter's own."""
    return [name for name in table if name not in RESERVED_NAMES]


def rename_reserved(conditions: pd.DataFrame, exempt_names: Collection[str] = ()) -> pd.DataFrame:
    """Prefix each column, except `exempt_names`, whose name has another use in a fixation table."""
    taken_names, names = set(RESERVED_NAMES), {}
    for name in [name for name in map(str, conditions) if name not in exempt_names]:
        names[name] = name
        while normalize_column_name(names[name]) in taken_names:
            names[name] = f"export_{names[name]}"
        taken_names.add(normalize_column_name(names[name]))
        if names[name] != name:
            log_note_once(f"the column {name!r} is kept as {names[name]!r}, as its name is in use")
    return conditions.rename(columns=names)


def add_conditions(fixations: pd.DataFrame, conditions: pd.DataFrame) -> pd.DataFrame:
    """Append the conditions of each fixation's `trial_index`, and drop intermediate columns."""
    known_names = [name for name in fixations if name in RESERVED_NAMES]
    rows = rename_reserved(conditions).iloc[fixations["trial_index"]].set_axis(fixations.index)
    return pd.concat([fixations[known_names], rows], axis=1)


def concatenate_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables, with each condition under its first spelling, and "" where absent."""
    spellings: dict[str, str] = {}
    renamed_tables = []
    for table in tables:
        names = {name: spellings.setdefault(normalize_column_name(name), name) for name in table}
        if len(set(names.values())) == len(names):
            table = table.rename(columns=names)
        renamed_tables.append(table)
    result = pd.concat(renamed_tables, ignore_index=True)
    text_names = [*get_condition_names(result), "viewer", "attribute", "trial"]
    return result.fillna({name: "" for name in text_names if name in result})


def select_rows(fixations: pd.DataFrame, keep_invalid: bool) -> pd.DataFrame:
    """Select the fixations to write: each once, numbered by trial, and valid unless asked."""
    fixations = number_trials(drop_repeated(fixations))
    return fixations if keep_invalid else fixations[fixations["valid"]]


def drop_repeated(table: pd.DataFrame) -> pd.DataFrame:
    """Drop fixations that an earlier `export_index` has too, as Gazepoint saves each twice."""
    if table["export_index"].nunique() < 2:
        return table
    # A condition that one of the exports lacks cannot tell them apart.
    has_values = (
        (table[get_condition_names(table)] != "").groupby(table["export_index"]).any().all()
    )
    names = ["viewer", "image", "attribute", "onset_ms", "x", "y", *has_values.index[has_values]]
    keys = [table[name] for name in names + ["trial"] * bool((table["trial"] != "").all())]
    is_repeated = table["export_index"] > table["export_index"].groupby(
        keys, dropna=False
    ).transform("min")
    # Without a clock, one position may recur by chance, so the whole trial must.
    trials = is_repeated.groupby([table["export_index"], table["trial_index"]], dropna=False)
    is_repeated &= table["onset_ms"].notna() | trials.transform("all")
    if is_repeated.any():
        log_note(
            f"{is_repeated.sum():,} fixations are in more than one export, and are written once"
        )
    return table[~is_repeated]


def number_trials(table: pd.DataFrame) -> pd.DataFrame:
    """Number each viewer's trials that have no id, after that viewer's highest numeric id."""
    is_unnumbered = (table["trial"] == "") & table["trial_index"].notna()
    offsets = (
        pd.to_numeric(table["trial"], errors="coerce").groupby(table["viewer"]).transform("max")
    )
    unnumbered = table[is_unnumbered]
    order = unnumbered.groupby(["export_index", "trial_index"]).ngroup()
    numbers = order.groupby(unnumbered["viewer"]).rank("dense") + offsets[is_unnumbered].fillna(0)
    return table.assign(trial=table["trial"].mask(is_unnumbered, numbers.astype(int).astype(str)))


def build_table(fixations: pd.DataFrame) -> pd.DataFrame:
    """Order the columns as fixations.csv has them, without those that are empty throughout."""
    is_empty = (fixations.isna() | (fixations == "")).all() & (len(fixations) > 0)
    names = [
        n
        for n in COLUMNS | OPTIONAL_COLUMNS
        if n in COLUMNS or (n in fixations and not is_empty[n])
    ]
    table = fixations[[*names, *get_condition_names(fixations)]].reset_index(drop=True)
    if "trial" in table and table["trial"].str.fullmatch(r"0|[1-9]\d{0,17}").all():
        table["trial"] = table["trial"].astype(np.int64)
    sizes = {
        name: "Int64"
        for name in ("fixation_rank", "frame_width", "frame_height")
        if name in table and not (table[name] % 1).any()
    }
    return table.astype({"valid": int, **sizes})
