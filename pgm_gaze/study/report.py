"""Generate the tables of fixations, answers and viewer quality from the recordings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import SupportsFloat

import numpy as np
import pandas as pd

from pgm_gaze.datasets.attributes import ANSWERS_FILE
from pgm_gaze.datasets.gaze import FIXATIONS_FILE
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.outputs import lock_output
from pgm_gaze.study.merging import TableSchema, read_csv_file, update_table
from pgm_gaze.study.plan import QUALITY, RECORDINGS
from pgm_gaze.study.recordings import Session, StepRecord, read_sessions

MISSED_CHECK, INTERRUPTED, LITTLE_GAZE = "missed check", "interrupted", "little gaze"
TRIAL_COLUMNS = "image", "attribute", "viewer", "trial"
STATE_COLUMNS = "valid", "flag", "source"
FIXATION_SCHEMA = TableSchema(
    FIXATIONS_FILE,
    (*TRIAL_COLUMNS, "x", "y", "onset_ms", "duration_ms", *STATE_COLUMNS),
    (*TRIAL_COLUMNS, "source"),
)
ANSWER_SCHEMA = TableSchema(
    ANSWERS_FILE,
    (*TRIAL_COLUMNS, "answer", "response_ms", *STATE_COLUMNS),
    (*TRIAL_COLUMNS, "source"),
)
QUALITY_SCHEMA = TableSchema(
    QUALITY,
    (
        *("viewer", "status", "source", "trials", "usable", "checks", "checks_missed", "tracked"),
        *("fixations_per_trial", "response_ms", "calibration_px", "agreement"),
    ),
    ("viewer", "source"),
    is_summary=True,
)
SCHEMAS = FIXATION_SCHEMA, ANSWER_SCHEMA, QUALITY_SCHEMA


def flag_trials(session: Session) -> Iterator[tuple[int, StepRecord, str]]:
    """Decide which of a session's completed trials are excluded from training.

    Parameters
    ----------
    session : Session

    Yields
    ------
    index : int
        Index into `session.steps`.
    record : StepRecord
    flag : str
        The first reason for exclusion, or "" if there is none.
    """
    is_attentive = True
    for index, record in enumerate(session.records[:]):
        if record["kind"] == "check" and record["hit"] is not None:
            is_attentive = record["hit"]
        elif record["kind"] == "trial":
            conditions = {
                MISSED_CHECK: not is_attentive,
                INTERRUPTED: record["interrupted"],
                LITTLE_GAZE: _has_little_gaze(record, session.protocol.least_tracked),
            }
            yield index, record, next((flag for flag, is_met in conditions.items() if is_met), "")


def _has_little_gaze(record: StepRecord, min_tracked_fraction: float) -> bool:
    (width, height), tracked_fraction = record["size"], record["tracked"]
    is_fixated = any(0 <= x < width and 0 <= y < height for x, y, *_ in record["fixations"])
    is_tracked = tracked_fraction is None or tracked_fraction >= min_tracked_fraction
    return not (is_fixated and is_tracked)


def check_tables(directory: Path) -> None:
    """Refuse a study whose tables cannot be updated.

    Parameters
    ----------
    directory : Path
        The study's directory.

    Raises
    ------
    InputError
        If a table is not the study's, or lists viewers while the recordings are missing.
    """
    for schema in SCHEMAS:
        read_csv_file(directory / schema.file_name, schema)
    if not (directory / RECORDINGS).is_dir() and read_viewer_ids(directory, QUALITY_SCHEMA):
        raise InputError(
            f"{directory} has lost its {RECORDINGS}/: restore that directory or, to start again, "
            "move the tables away"
        )


def read_viewer_ids(directory: Path, *schemas: TableSchema) -> set[str]:
    """Read the viewer ids that occur in a study's tables.

    Parameters
    ----------
    directory : Path
        The study's directory.
    *schemas : TableSchema
        The tables to read. One that does not exist is skipped.

    Returns
    -------
    set of str
    """
    viewer_ids = set()
    for schema in schemas:
        if file := read_csv_file(directory / schema.file_name, schema):
            index = file.column_indices[schema.columns.index("viewer")]
            viewer_ids |= {row[index] for row in file.rows}
    return viewer_ids


def write_report(directory: Path, sessions: Sequence[Session] | None = None) -> pd.DataFrame:
    """Update fixations.csv, answers.csv and quality.csv from the recordings.

    Parameters
    ----------
    directory : Path
        The study's directory.
    sessions : sequence of Session, optional
        All of the study's sessions. By default they are read from `directory`.

    Returns
    -------
    DataFrame
        The generated rows of quality.csv, one for each viewer.
    """
    with ExitStack() as locks:
        for schema in SCHEMAS:
            locks.enter_context(lock_output(directory / schema.file_name))
        # Under the locks, so that an older state of the recordings never replaces a newer one.
        sessions = read_sessions(directory) if sessions is None else sessions
        tables = _build_tables([session for session in sessions if not session.is_deleted])
        previous_viewers = read_viewer_ids(directory, QUALITY_SCHEMA)
        for schema, table in zip(SCHEMAS, tables, strict=True):
            snapshot_path = directory / RECORDINGS / f"generated-{schema.file_name}"
            update_table(
                directory / schema.file_name, snapshot_path, schema, table, previous_viewers
            )
    return tables[-1]


def _build_tables(sessions: Sequence[Session]) -> list[pd.DataFrame]:
    """Return one table for each of `SCHEMAS`."""
    fixations, answers = [], []
    for session in sessions:
        source = session.protocol.source
        for index, record, flag in flag_trials(session):
            keys = record["image"], record["attribute"], session.viewer, index
            fixations += [(*keys, *row, int(not flag), flag, source) for row in record["fixations"]]
            # Poor tracking leaves the answer valid, but with an idle mouse the image was blurred.
            is_valid = int(not flag or (flag == LITTLE_GAZE and source != "mouse"))
            answers.append((*keys, record["answer"], record["response_ms"], is_valid, flag, source))
    answer_table = pd.DataFrame(answers, columns=ANSWER_SCHEMA.columns)
    agreement = _compute_agreement(answer_table[answer_table["valid"] == 1])
    quality = [
        _summarize_session(session) | {"agreement": agreement.get(session.viewer)}
        for session in sessions
    ]
    return [
        pd.DataFrame(fixations, columns=FIXATION_SCHEMA.columns),
        answer_table,
        pd.DataFrame(quality, columns=QUALITY_SCHEMA.columns).round(3),
    ]


def _compute_agreement(answers: pd.DataFrame) -> pd.Series:
    """Return, for each viewer, the mean fraction of other viewers with the same answer."""
    other_counts = answers.groupby(["image", "attribute"])["viewer"].transform("size") - 1
    match_counts = answers.groupby(["image", "attribute", "answer"])["viewer"].transform("size") - 1
    return (match_counts / other_counts.where(other_counts > 0)).groupby(answers["viewer"]).mean()


def _summarize_session(session: Session) -> dict[str, str | float]:
    trials, flags = session.get_records("trial"), [flag for *_, flag in flag_trials(session)]
    errors = [record["error_px"] for record in session.calibrations if record["passed"]]
    return {
        "viewer": session.viewer,
        "status": session.status,
        "source": session.protocol.source,
        "trials": len(flags),
        "usable": flags.count(""),
        "checks": len(session.get_records("check")),
        "checks_missed": session.count_misses("check"),
        "tracked": _aggregate_values(np.mean, [trial["tracked"] for trial in trials]),
        "fixations_per_trial": _aggregate_values(np.mean, [len(t["fixations"]) for t in trials]),
        "response_ms": _aggregate_values(np.median, [trial["response_ms"] for trial in trials]),
        "calibration_px": _aggregate_values(np.max, errors),
    }


def _aggregate_values(
    statistic: Callable[[list[float]], SupportsFloat], values: Sequence[float | None]
) -> float:
    present_values = [value for value in values if value is not None]
    return float(statistic(present_values)) if present_values else np.nan
