"""Store sessions: a directory for each viewer, with a JSON file for each completed step.

Each file is written once and atomically, and is flushed to disk before the next step begins.
"""

import json
import re
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from pgm_gaze.exceptions import InputError
from pgm_gaze.io.outputs import write_file_atomically
from pgm_gaze.study.gazepoint import CalibrationResult
from pgm_gaze.study.plan import RECORDINGS, Plan
from pgm_gaze.study.protocol import FORMAT_VERSION, Protocol, check_format_version
from pgm_gaze.study.schedule import Step, StepKind

SESSION_FILE, COUNTER_FILE = "session.json", "viewers.json"


class StepResult(TypedDict, total=False):
    """The measurements of one step, from its `PageReport` and `Gaze`. A break has none."""

    shown_ms: float
    window: list[float]
    box: list[float]
    pixel_ratio: float
    answer: int | None
    response_ms: float | None
    interrupted: bool
    samples: list[list[float]]
    fixations: list[list[float]]
    tracked: float | None
    size: list[int]  # the image's width and height
    hit: bool | None  # only with a mark; None for a miss during an interruption


class StepRecord(Step, StepResult):
    """The content of step-N.json."""

    saved: float  # Unix time


class CalibrationRecord(CalibrationResult):
    """The content of calibration-N.json."""

    passed: bool
    before_step: int


@dataclass
class Session:
    """One viewer's schedule and results.

    Attributes
    ----------
    directory : Path
    token : str
        Identifies the session to the page, and is unique across studies.
    protocol : Protocol
        The settings at the start of the session.
    steps : list of Step
    records : list of StepRecord
        One for each completed step, without its `samples`.
    calibrations : list of CalibrationRecord
    """

    directory: Path
    token: str
    protocol: Protocol
    steps: list[Step]
    records: list[StepRecord] = field(default_factory=list)
    calibrations: list[CalibrationRecord] = field(default_factory=list)

    @property
    def viewer(self) -> str:
        """The viewer's id, such as "v001"."""
        return self.directory.name

    @property
    def is_deleted(self) -> bool:
        """Whether the recordings were deleted after they were read."""
        return not (self.directory / SESSION_FILE).exists()

    @property
    def status(self) -> Literal["screened out", "finished", "unfinished"]:
        """The state of the session, as in quality.csv."""
        if self.count_misses("screening") > self.protocol.screening_misses:
            return "screened out"
        return "finished" if len(self.records) == len(self.steps) else "unfinished"

    def get_records(self, kind: StepKind) -> list[StepRecord]:
        """Return the records of the completed steps of one `kind`."""
        return [record for record in self.records if record["kind"] == kind]

    def count_misses(self, kind: StepKind) -> int:
        """Count the missed marks in the "screening" or the "check" steps."""
        return sum(record["hit"] is False for record in self.get_records(kind))

    def add_result(self, result: StepResult) -> None:
        """Store `result` as that of the first uncompleted step."""
        index = len(self.records)
        record: StepRecord = {**self.steps[index], **result, "saved": round(time.time(), 3)}
        _write_json(self.directory / f"step-{index:04}.json", record)
        record.pop("samples", None)
        self.records.append(record)

    def add_calibration(self, result: CalibrationResult, passed: bool) -> CalibrationRecord:
        """Store the `result` of a calibration and whether it `passed`, and return its record."""
        record: CalibrationRecord = {**result, "passed": passed, "before_step": len(self.records)}
        _write_json(self.directory / f"calibration-{len(self.calibrations):04}.json", record)
        self.calibrations.append(record)
        return record


def create_session(plan: Plan, viewer_number: int, steps: list[Step]) -> Session:
    """Store a new session, with the consent text that its viewer has accepted.

    Parameters
    ----------
    plan : Plan
    viewer_number : int
        From `allocate_viewer_number`.
    steps : list of Step

    Returns
    -------
    Session
    """
    directory = plan.directory / RECORDINGS / f"v{viewer_number:03}"
    session = Session(directory, secrets.token_hex(8), plan.protocol, steps)
    header = {
        "format_version": FORMAT_VERSION,
        "token": session.token,
        "consent": {"text": plan.instructions, "date": time.strftime("%Y-%m-%d")},
        "protocol": asdict(plan.protocol),
        "steps": steps,
    }
    _write_json(directory / SESSION_FILE, header)
    return session


def read_sessions(directory: Path) -> list[Session]:
    """Read all sessions of a study.

    Parameters
    ----------
    directory : Path
        The study's directory.

    Returns
    -------
    list of Session
        Sorted by viewer id.

    Raises
    ------
    InputError
        If a file is damaged, or a session is a copy of another.
    """
    sessions: dict[str, Session] = {}
    # The pattern excludes staging directories.
    for path in sorted(directory.glob(f"{RECORDINGS}/[!.]*/{SESSION_FILE}")):
        session = _read_session(path.parent)
        if (original := sessions.setdefault(session.token, session)) is not session:
            raise InputError(f"{session.directory} is a copy of {original.directory}: move it away")
    return list(sessions.values())


def allocate_viewer_number(plan: Plan, used_ids: Iterable[str]) -> int:
    """Reserve a viewer number. None is reused, because requests for deletion refer to it.

    Parameters
    ----------
    plan : Plan
    used_ids : iterable of str
        Viewer ids to avoid, in addition to those in the recordings.

    Returns
    -------
    int
    """
    counter_path = plan.directory / RECORDINGS / COUNTER_FILE
    viewer_ids = [*used_ids, *(path.name for path in counter_path.parent.glob("*"))]
    matches = (re.fullmatch(r"v(\d{1,9})", viewer_id) for viewer_id in viewer_ids)
    last_number = _read_json(counter_path).get("last", 0) if counter_path.exists() else 0
    number = 1 + max([last_number, *(int(match[1]) for match in matches if match)])
    _write_json(counter_path, {"last": number})
    return number


def _read_session(directory: Path) -> Session:
    header = _read_json(directory / SESSION_FILE)
    try:
        check_format_version(header["format_version"])
        token, protocol, steps = header["token"], Protocol(**header["protocol"]), header["steps"]
    except InputError as error:
        raise InputError(f"{directory / SESSION_FILE}: {error}") from None
    except KeyError, TypeError:
        raise InputError(f"{directory / SESSION_FILE} is damaged") from None
    records = cast(list[StepRecord], _read_records(directory, "step"))
    calibrations = cast(list[CalibrationRecord], _read_records(directory, "calibration"))
    return Session(directory, token, protocol, steps, records, calibrations)


def _read_records(directory: Path, prefix: str) -> list[dict[str, Any]]:
    records = []
    for index in range(len(list(directory.glob(f"{prefix}-{'[0-9]' * 4}*.json")))):
        records.append(_read_json(directory / f"{prefix}-{index:04}.json"))
        records[-1].pop("samples", None)
    return records


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError, TypeError:
        raise InputError(f"{path} is damaged: restore it from a backup") from None


def _write_json(path: Path, content: Mapping[str, object]) -> None:
    is_replaceable = path.name == COUNTER_FILE  # a recording is never replaced
    with write_file_atomically(path, lambda _: is_replaceable, durable=True) as staged_path:
        staged_path.write_text(json.dumps(content, allow_nan=False), "utf-8")
