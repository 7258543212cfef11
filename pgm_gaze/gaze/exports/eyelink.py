"""EyeLink's .asc files: fixations or samples, and the messages between them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.exports.eyelink_trials import Message, parse_trials
from pgm_gaze.gaze.eyes import average_eyes
from pgm_gaze.gaze.options import ConversionOptions
from pgm_gaze.gaze.recording import Export, Recording
from pgm_gaze.io.text_files import iterate_lines

SIGNATURE = re.compile(r"^(\*\* CONVERTED FROM|EFIX [LR]\s)", re.M)
MESSAGE = re.compile(r"MSG\s+([\d.]+)\s+(?:([-+]?\d+)\s+)?(.*)")

type Frame = tuple[float, float, float, float]
"""The left and top edges of a coordinate system, and its signed width and height."""


def read_asc(path: Path, text: str, options: ConversionOptions) -> Export:
    """Read the EFIX lines or, in a file with none, the samples, in pixels of the display."""
    has_samples = re.search(r"(?:^|[\r\n])EFIX\s", text) is None
    values: list[tuple[float, ...]] = []
    eyes: list[str] = []
    messages: list[Message] = []
    frames: dict[str, Frame] = {}
    frame_changes: list[tuple[int, Frame | None, Frame | None]] = [(0, None, None)]
    stream, eye_count, latest_start = 0, 1, -np.inf
    for line_number, line in enumerate(iterate_lines(text), 1):
        try:
            if line[0].isdigit():
                if has_samples:
                    words = line.split()
                    cells = words[0], *words[1:3], *words[3 * eye_count - 2 : 3 * eye_count]
                    time, left_x, left_y, right_x, right_y = map(_parse_number, cells)
                    values.append((stream, time, left_x, left_y, right_x, right_y))
            elif line.startswith("EFIX"):
                _, eye, onset, _, duration, x, y, _, *_ = line.split()
                values.append((stream, *map(_parse_number, (onset, x, y, duration))))
                eyes.append(eye)
            elif line.startswith(("SAMPLES", "EVENTS")):
                if "GAZE" not in line.split():
                    raise InputError(f"{path} has head-referenced or raw data: export GAZE")
                eye_count = max(("LEFT" in line) + ("RIGHT" in line), 1)
            elif match := MESSAGE.match(line) or re.match(r"(?=(START|END)\s+([\d.]+))", line):
                if line.startswith("MSG"):
                    time, content = float(match[1]) - float(match[2] or 0), match[3].strip()
                else:
                    time, content = float(match[2]), match[1]
                if content == "START":  # joined files, or a restarted tracker
                    if time < latest_start:
                        stream += 1
                        _move_preamble(messages, stream)
                    latest_start = time
                if coordinates := re.match(r"(GAZE|DISPLAY)_COORDS\b", content):
                    frames[coordinates[1]] = _parse_frame(content)
                    frame_changes.append((len(values), frames.get("GAZE"), frames.get("DISPLAY")))
                else:
                    messages.append(
                        Message(stream, time, content, frames.get("DISPLAY") or frames.get("GAZE"))
                    )
        except InputError:
            raise
        except ValueError, IndexError:
            raise InputError(
                f"{path}, line {line_number}: cannot parse it; is it truncated?"
            ) from None
    if not values:
        raise InputError(f"{path} (EyeLink .asc) has no fixations or samples")
    array = np.array(values)
    points = average_eyes(array[:, 2:4], array[:, 4:6]) if has_samples else array[:, 2:4]
    is_valid = np.isfinite(points).all(axis=1)
    rows = pd.DataFrame({"stream": array[:, 0], "time": array[:, 1], "valid": is_valid})
    rows[["x", "y"]] = _convert_to_display(points, frame_changes)
    if not has_samples:
        rows = rows.assign(onset=rows["time"], duration=array[:, 4], eye=eyes)
    rows = rows.sort_values(["stream", "time"], ignore_index=True)
    trials = parse_trials(
        path, messages, rows, frames.get("DISPLAY") or frames.get("GAZE"), options
    )
    return Export("EyeLink .asc", Recording(rows, has_samples), trials)


def _move_preamble(messages: list[Message], stream: int) -> None:
    """Move the messages after the clock ran backwards, which precede START, to the new stream."""
    for index in reversed(range(1, len(messages))):
        if messages[index].content == "END":
            return
        if messages[index].time < messages[index - 1].time:
            messages[index:] = [message._replace(stream=stream) for message in messages[index:]]
            return


def _parse_number(word: str) -> float:
    return np.nan if word == "." else float(word)


def _parse_frame(content: str) -> Frame:
    """The message gives the last pixel, but many programs send the size, which is even."""
    left, top, right, bottom = (
        round(float(word)) for word in content.replace(",", " ").split()[-4:]
    )
    width, height = (span + np.sign(span) * (span % 2) for span in (right - left, bottom - top))
    if not (width and height):
        raise ValueError(content)
    return left, top, width, height


def _convert_to_display(
    points: np.ndarray, frame_changes: list[tuple[int, Frame | None, Frame | None]]
) -> np.ndarray:
    """Convert from GAZE_COORDS to pixels from the top left of DISPLAY_COORDS."""
    points = points.copy()
    stops = [start for start, _, _ in frame_changes[1:]] + [len(points)]
    for (start, gaze, display), stop in zip(frame_changes, stops, strict=True):
        if source := gaze or display:
            scale = np.abs((display or source)[2:]) / source[2:]
            points[start:stop] = (points[start:stop] - source[:2]) * scale
    return points
