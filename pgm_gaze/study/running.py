"""The state of a running study: each viewer's next step and its result, independent of HTTP."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pgm_gaze._utils.progress import log_note
from pgm_gaze.datasets.directories import IMAGE_DIRECTORY
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.detection import detect_fixations
from pgm_gaze.study import trials
from pgm_gaze.study.gazepoint import Gazepoint
from pgm_gaze.study.plan import Item, Plan, check_images, split_instructions
from pgm_gaze.study.protocol import Protocol
from pgm_gaze.study.recordings import (
    CalibrationRecord,
    Session,
    StepResult,
    allocate_viewer_number,
    create_session,
    read_sessions,
)
from pgm_gaze.study.report import SCHEMAS, check_tables, flag_trials, read_viewer_ids, write_report
from pgm_gaze.study.schedule import Step, build_schedule
from pgm_gaze.vision.images import read_image_size

PAGE_SETTINGS = "source", "yes_key", "no_key", "question_seconds", "image_size", "spotlight"
# Stored as they were sent, so they distinguish a retried report from another tab's.
REPORT_IDENTITY_KEYS = "answer", "response_ms", "shown_ms", "box"
MAX_OVERRUN_MS = 250  # an image that is shown for longer than this after its end was interrupted

type Outcome = Literal["saved", "repeat", "stale"]


class Study:
    """A running study. Its methods may be called from several threads.

    Parameters
    ----------
    plan : Plan

    Attributes
    ----------
    sessions : dict of str to Session
        By token.

    Raises
    ------
    InputError
        If a table, a recording or an image is missing or damaged.
    """

    def __init__(self, plan: Plan) -> None:
        check_tables(plan.directory)
        self.plan = plan
        self.sessions = {session.token: session for session in read_sessions(plan.directory)}
        self._check_images()
        self._lock = threading.Lock()
        self._tracker: Gazepoint | None = None
        self._calibrated_block: tuple[str, int] | None = None
        # Tables are written in the background, so that large ones do not delay the viewer.
        self._executor = ThreadPoolExecutor(1)
        self._pending_write: Future[None] = self._executor.submit(self._write_tables)
        detect_fixations([0, 10], [0, 0], [0, 0])  # compiles the kernel before the first trial

    def connect_tracker(self) -> Gazepoint:
        """Return the open connection to the tracker, reconnecting if necessary."""
        if not (self._tracker and self._tracker.is_open):
            self._calibrated_block, self._tracker = None, Gazepoint(self.plan.protocol.tracker)
        return self._tracker

    def close(self) -> None:
        """Disconnect the tracker, and wait until the tables are written."""
        if self._tracker:
            self._tracker.close()
        with self._lock:  # a calibration in progress hides its window first
            self._executor.shutdown()

    def describe_welcome(self) -> dict[str, object]:
        """Return the JSON for the first screen: instructions, settings and resumable sessions."""
        heading, paragraphs = split_instructions(self.plan.instructions)
        return {
            "heading": heading,
            "paragraphs": paragraphs,
            "settings": _get_page_settings(self.plan.protocol),
            "unfinished": [
                {"viewer": s.viewer, "token": s.token, "settings": _get_page_settings(s.protocol)}
                for s in self._list_sessions()
                if s.status == "unfinished"
            ],
        }

    def start_session(self) -> Session:
        """Create, store and return the session of a viewer who has just consented."""
        with self._lock:
            recorded_counts, pending_counts = Counter[Item](), Counter[Item]()
            for session in self._list_sessions():
                usable_records = [record for _, record, flag in flag_trials(session) if not flag]
                recorded_counts.update(map(_get_item, usable_records))
                if session.status == "unfinished":
                    steps = session.steps[len(session.records) :]
                    pending_counts.update(_get_item(s) for s in steps if s["kind"] == "trial")
            used_ids = set[str]()  # rows that were added from another study keep their ids
            with suppress(InputError):  # `_write_tables` reports it, and the viewer can begin
                used_ids = read_viewer_ids(self.plan.directory, *SCHEMAS)
            viewer_number = allocate_viewer_number(self.plan, used_ids)
            steps = build_schedule(self.plan, recorded_counts, pending_counts, viewer_number)
            session = create_session(self.plan, viewer_number, steps)
            self.sessions[session.token] = session
            return session

    def describe_next_step(self, session: Session) -> dict[str, object]:
        """Return the JSON for a viewer's next step.

        Parameters
        ----------
        session : Session

        Returns
        -------
        dict
            `viewer`, the step's `number`, `settings`, `kind`, and the parameters of that kind.
            The kind is a final status, "calibration", or that of the step. A check is a "trial".
        """
        index, protocol = len(session.records), session.protocol
        settings = _get_page_settings(protocol)
        state: dict[str, object] = {"viewer": session.viewer, "number": index, "settings": settings}
        if session.status != "unfinished":
            return state | {"kind": session.status}
        step = session.steps[index]
        if step["kind"] == "break":
            elapsed = max(time.time() - session.records[-1]["saved"], 0)
            return state | {"kind": "break", "seconds": 60 * protocol.break_minutes - elapsed}
        if protocol.source == "gazepoint":
            if not (self._tracker and self._tracker.is_open and self._is_calibrated(session)):
                return state | {"kind": "calibration"}
            state["screen"] = session.calibrations[-1]["screen"]
            state["screen_origin"] = session.calibrations[-1]["screen_origin"]
        return state | {
            "kind": "screening" if step["kind"] == "screening" else "trial",
            "question": protocol.questions[step["attribute"]],
            "mark": step.get("mark"),
            "seconds": protocol.get_step_seconds(step["kind"]),
            "progress": index / len(session.steps),
        }

    def calibrate(self, session: Session) -> CalibrationRecord:
        """Calibrate the tracker for the current block of `session`; store and return the result."""
        with self._lock:
            self._calibrated_block = None
            result = self.connect_tracker().calibrate()
            passed = (
                result["valid_points"] >= max(result["points"] - 1, 1)
                and result["error_px"] <= session.protocol.calibration_error
            )
            record = session.add_calibration(result, passed)
            if passed:
                self._calibrated_block = _get_block_id(session)
            return record

    def finish_step(self, session: Session, index: int, report: Mapping[str, Any]) -> Outcome:
        """Store the result of a step. The call is idempotent, so the page can retry it.

        Parameters
        ----------
        session : Session
        index : int
            Index into `session.steps`.
        report : mapping
            The fields of `PageReport`. Empty for a break.

        Returns
        -------
        {"saved", "repeat", "stale"}
            "repeat" if the gaze was lost or a screening step was interrupted, and "stale" if
            another report completed the step. Nothing is stored in either case.
        """
        with self._lock:
            if index < len(session.records):
                record = session.records[index]
                is_retry = all(record.get(key) == report.get(key) for key in REPORT_IDENTITY_KEYS)
                return "saved" if is_retry else "stale"
            if index > len(session.records) or session.status != "unfinished":
                return "stale"
            step = session.steps[index]
            is_break = step["kind"] == "break"
            result = StepResult() if is_break else self._compute_result(session, step, report)
            if result is None or (step["kind"] == "screening" and result["hit"] is None):
                return "repeat"
            session.add_result(result)
            self._pending_write.cancel()  # if it is still queued, the next write supersedes it
            self._pending_write = self._executor.submit(self._write_tables)
            if session.status != "unfinished":
                self._pending_write.result()
            return "saved"

    def get_image_path(self, step: Step) -> Path:
        """Return the path of a step's image, or raise InputError if it is outside images/."""
        image_directory, name = self.plan.directory / IMAGE_DIRECTORY, Path(step["image"])
        if name.anchor or ".." in name.parts:
            raise InputError(f"{name} is not in {image_directory}")
        return image_directory / name

    def _check_images(self) -> None:
        """Require the images that the tables refer to, and decode those that may yet be shown."""
        names = [*(image for _, image in self.plan.items), *self.plan.background_images]
        pending_paths = {self.plan.directory / IMAGE_DIRECTORY / name for name in names}
        for session in self.sessions.values():
            is_unfinished = session.status == "unfinished"
            for index, step in enumerate(session.steps):
                if step["kind"] == "trial" or (is_unfinished and "image" in step):
                    if not (path := self.get_image_path(step)).is_file():
                        raise InputError(
                            f"{path} is missing, but is in the schedule of {session.viewer}: "
                            "restore it"
                        )
                    if is_unfinished and index >= len(session.records):
                        pending_paths.add(path)
        check_images(sorted(pending_paths))

    def _compute_result(
        self, session: Session, step: Step, fields: Mapping[str, Any]
    ) -> StepResult | None:
        """Return None if the tracker's samples of the step are lost."""
        try:
            report = trials.PageReport(**fields)
        except TypeError, ValueError:
            raise InputError("the page's report is not valid") from None
        if step["kind"] == "trial" and report.answer is None:
            raise InputError("the trial has no answer")
        size = read_image_size(self.get_image_path(step))
        if session.protocol.source == "mouse":
            gaze = trials.compute_pointer_gaze(report, size)
        else:
            if not (self._tracker and self._is_calibrated(session)):
                return None
            start, end = report.onset / 1000, (report.onset + report.shown_ms) / 1000
            if (samples := self._tracker.get_samples(start, end)) is None:
                return None
            gaze = trials.compute_tracker_gaze(report, size, samples)
        overrun_ms = report.shown_ms - 1000 * session.protocol.get_step_seconds(step["kind"])
        result: StepResult = {
            "shown_ms": report.shown_ms,
            "window": report.window,
            "box": report.box,
            "pixel_ratio": report.pixel_ratio,
            "answer": report.answer,
            "response_ms": report.response_ms,
            "interrupted": bool(report.interrupted or overrun_ms > MAX_OVERRUN_MS),
            **gaze,
            "size": list(size),
        }
        if "mark" in step:
            is_hit = trials.is_mark_hit(step["mark"], gaze, size, report.shown_ms)
            result["hit"] = None if result["interrupted"] and not is_hit else is_hit
        return result

    def _list_sessions(self) -> list[Session]:
        return [session for session in list(self.sessions.values()) if not session.is_deleted]

    def _is_calibrated(self, session: Session) -> bool:
        return self._calibrated_block == _get_block_id(session)

    def _write_tables(self) -> None:
        try:
            if self.sessions:
                write_report(self.plan.directory, list(self.sessions.values()))
        except (OSError, InputError) as error:  # a spreadsheet program may have locked a table
            log_note(f"the tables are out of date until 'pgm-gaze study report' is run: {error}")


def _get_page_settings(protocol: Protocol) -> dict[str, str | float]:
    return {name: getattr(protocol, name) for name in PAGE_SETTINGS}


def _get_block_id(session: Session) -> tuple[str, int]:
    return session.token, len(session.get_records("break"))


def _get_item(step: Step) -> Item:
    return step["attribute"], step["image"]
