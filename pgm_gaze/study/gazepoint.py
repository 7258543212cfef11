"""A Gazepoint client, for version 2 of the Open Gaze API: one XML element per line, over TCP."""

import math
import re
import socket
import threading
import time
from collections import deque
from contextlib import closing, suppress
from typing import NamedTuple, TypedDict

from pgm_gaze.exceptions import InputError

REPLY_TIMEOUT_SECONDS = 3.0  # for a connection or a command
CALIBRATION_TIMEOUT_SECONDS = 90.0
STREAM_TIMEOUT_SECONDS = 1.5  # a tracker streams continuously, even if it detects no eyes
CLOCK_WINDOW_SECONDS = 10.0  # older samples do not estimate the offset, because the clocks drift
MAX_SAMPLE_COUNT = 150 * 300  # five minutes at the highest sampling rate
MAX_LINE_BYTES = 2**16
STREAM_NAMES = "TIME", "POG_FIX", "POG_BEST", "DATA"  # the last one starts the stream
# Not an XML parser: the API's own example of CALIB_RESULT is not well formed.
FIELD_PATTERN = re.compile(r'(\w+)\s*=\s*"\s*([^"]*?)\s*(?:"|(?=\s\w+="))')


class TrackerError(InputError):
    """The tracker is unreachable, timed out or refused a command."""


class Sample(NamedTuple):
    """The fields of a REC message.

    Coordinates are fractions of the screen from its top left corner, and times are seconds.
    `BPOG` is the best point of gaze, `FPOG` the current fixation, and a final `V` their validity.
    """

    TIME: float
    BPOGX: float
    BPOGY: float
    BPOGV: float
    FPOGX: float
    FPOGY: float
    FPOGS: float
    FPOGD: float
    FPOGID: float
    FPOGV: float


class CalibrationResult(TypedDict):
    """The tracker's summary of a calibration. Lengths are screen pixels."""

    error_px: float
    valid_points: int
    points: int
    screen: list[int]  # width, height
    screen_origin: list[int]  # left, top


class Gazepoint:
    """One connection to a tracker, which buffers its samples. It does not reconnect.

    Parameters
    ----------
    address : str
        HOST:PORT of Gazepoint Control.

    Attributes
    ----------
    is_open : bool

    Raises
    ------
    TrackerError
        If the tracker is unreachable or does not start its stream.
    """

    def __init__(self, address: str) -> None:
        self._address = address
        host, _, port = address.rpartition(":")
        try:
            self._socket = socket.create_connection((host, int(port)), REPLY_TIMEOUT_SECONDS)
        except OSError as error:
            raise TrackerError(
                f"cannot connect to a Gazepoint tracker at {address} ({error.strerror or error}). "
                "Start Gazepoint Control"
            ) from None
        self._socket.settimeout(None)
        self._condition = threading.Condition()
        self._replies: dict[str, dict[str, str]] = {}
        self._samples = deque[tuple[float, Sample]](maxlen=MAX_SAMPLE_COUNT)  # with arrival times
        self.is_open = True
        threading.Thread(target=self._receive_messages, daemon=True).start()
        try:
            for stream_name in STREAM_NAMES:
                self._set_state(f"ENABLE_SEND_{stream_name}", True)
        except TrackerError:
            self.close()
            raise

    def close(self) -> None:
        """Close the connection, which ends any pending wait. Buffered samples stay readable."""
        with self._condition, suppress(OSError):
            self.is_open = False
            self._condition.notify_all()
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def calibrate(self) -> CalibrationResult:
        """Run the tracker's calibration routine, in the tracker's window.

        Returns
        -------
        CalibrationResult

        Raises
        ------
        TrackerError
            If the routine fails or times out. The window is then hidden and the connection closed.
        """
        try:
            self._send_command("SET", "CALIBRATE_RESET")
            self._replies.pop("CALIB_RESULT", None)
            self._set_state("CALIBRATE_SHOW", True)
            self._set_state("CALIBRATE_START", True)
            point_fields = self._wait_for_reply("CALIB_RESULT", CALIBRATION_TIMEOUT_SECONDS)
            self._set_state("CALIBRATE_SHOW", False)
            summary = self._send_command("GET", "CALIBRATE_RESULT_SUMMARY")
            screen = self._send_command("GET", "SCREEN_SIZE")
        except TrackerError:
            self._abort_calibration()
            raise
        with self._condition:
            self._samples.clear()  # a calibration resets the tracker's clock
        error_px, valid_count, left, top, width, height = _parse_numbers(
            summary | screen, "AVE_ERROR", "VALID_POINTS", "X", "Y", "WIDTH", "HEIGHT"
        )
        return {
            "error_px": error_px,
            "valid_points": int(valid_count),
            "points": sum(name.startswith("CALX") for name in point_fields),
            "screen": [int(width), int(height)],
            "screen_origin": [int(left), int(top)],
        }

    def get_samples(self, start: float, end: float) -> list[Sample] | None:
        """Return the samples of a time interval, after waiting for its last one.

        Parameters
        ----------
        start, end : float
            Seconds of `time.perf_counter`.

        Returns
        -------
        list of Sample or None
            With `TIME` and `FPOGS` relative to `start`. None if the buffer does not cover the
            interval, as after a disconnection.
        """
        with self._condition:
            if not self._condition.wait_for(lambda: self._is_past(end), STREAM_TIMEOUT_SECONDS):
                self.close()
            if not (self._samples and self._samples[0][0] <= start and self._samples[-1][0] >= end):
                return None
            recent = [pair for pair in self._samples if pair[0] > start - CLOCK_WINDOW_SECONDS]
        # Latency is never negative, so the minimum is the best estimate of the clocks' offset.
        offset = min(arrival_time - sample.TIME for arrival_time, sample in recent) - start
        return [
            sample._replace(TIME=sample.TIME + offset, FPOGS=sample.FPOGS + offset)
            for _, sample in recent
            if 0 <= sample.TIME + offset <= end - start
        ]

    def _abort_calibration(self) -> None:
        """Hide the calibration window, which covers the page, and close the connection."""
        with (
            suppress(TrackerError),
            closing(self if self.is_open else Gazepoint(self._address)) as tracker,
        ):
            for name in "CALIBRATE_START", "CALIBRATE_SHOW":
                with suppress(TrackerError):
                    tracker._set_state(name, False)

    def _is_past(self, end_time: float) -> bool:
        """Whether no further sample from before `end_time` can arrive."""
        return not self.is_open or (bool(self._samples) and self._samples[-1][0] > end_time + 0.05)

    def _set_state(self, name: str, is_enabled: bool) -> None:
        self._send_command("SET", name, f'STATE="{is_enabled:d}" ')

    def _send_command(self, verb: str, name: str, arguments: str = "") -> dict[str, str]:
        self._replies.pop(name, None)
        with suppress(OSError):  # `_wait_for_reply` reports the failure
            self._socket.sendall(f'<{verb} ID="{name}" {arguments}/>\r\n'.encode())
        return self._wait_for_reply(name, REPLY_TIMEOUT_SECONDS)

    def _wait_for_reply(self, name: str, timeout: float) -> dict[str, str]:
        with self._condition:
            self._condition.wait_for(lambda: name in self._replies or not self.is_open, timeout)
            if name not in self._replies:
                if not self.is_open:
                    raise TrackerError("the tracker closed the connection")
                raise TrackerError(f"the tracker did not send {name} within {timeout:g} s")
            if self._replies[name]["tag"] == "NACK":
                raise TrackerError(f"the tracker refused {name}")
            return self._replies[name]

    def _receive_messages(self) -> None:
        with suppress(OSError, ValueError), self._socket.makefile("rb") as stream:
            while line := stream.readline(MAX_LINE_BYTES):
                self._handle_message(line.decode("ascii", "replace").strip(), time.perf_counter())
        self.close()

    def _handle_message(self, line: str, arrival_time: float) -> None:
        if not (line.startswith("<") and line.endswith("/>")):
            return
        tag, fields = line[1:].split()[0], dict(FIELD_PATTERN.findall(line))
        with self._condition, suppress(TrackerError):  # a malformed sample is dropped
            if tag == "REC":
                sample = Sample(*_parse_numbers(fields, *Sample._fields))
                if self._samples and self._samples[-1][1].TIME > sample.TIME:
                    self._samples.clear()  # a calibration in Gazepoint Control reset the clock
                self._samples.append((arrival_time, sample))
            else:
                self._replies[fields.get("ID", "")] = fields | {"tag": tag}
            self._condition.notify_all()


def _parse_numbers(fields: dict[str, str], *names: str) -> list[float]:
    with suppress(KeyError, ValueError):
        values = [float(fields[name]) for name in names]
        if all(map(math.isfinite, values)):
            return values
    raise TrackerError(f"the tracker's reply lacks a finite value for one of {', '.join(names)}")
