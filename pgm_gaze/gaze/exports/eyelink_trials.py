"""Trials from an EyeLink file's messages, in Data Viewer's protocol or OpenSesame's."""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note_once
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.options import ConversionOptions, check_column_roles
from pgm_gaze.gaze.recording import BOX, SCREEN, TRIAL_LABELS, Trials, build_trials, make_time_keys

IMAGE_LOAD = re.compile(r"!V IMGLOAD (FILL|CENTER|TOP_LEFT)\s+(.+?)((?:\s+-?[\d.]+){0,4})")
VARIABLE = re.compile(r"(?:!V TRIAL_VAR|var)\s+(\S+)\s*(.*)")
IMAGE_VARIABLES = "image", "image_name", "image_file", "picture", "stimulus"
ONSET_MESSAGES = "SYNCTIME", "DISPLAY_SCREEN"  # SR Research's, for the onset of the stimulus
MIN_DISPLAY_MS = 50.0  # an image that is cleared sooner was only named
MESSAGE_DELAY_MS = 250.0  # how long a script may take to send a message at a trial's start or end


class Message(NamedTuple):
    """A MSG line, or START or END, with the display's left, top, width and height at that time."""

    stream: int
    time: float
    content: str
    display: tuple[float, float, float, float] | None


@dataclass
class Trial:
    """The messages from one start marker to the next."""

    stream: int
    start: float
    id: str = ""
    end: float = np.inf
    recording_start: float = np.nan  # of a recording that began before this trial, and in no other
    close: float = np.inf  # the end marker or the last END, whichever is first
    display: tuple[float, float, float, float] | None = None
    messages: list[Message] = field(default_factory=list)


def parse_trials(
    path: Path,
    messages: list[Message],
    rows: pd.DataFrame,
    display: tuple[float, float, float, float] | None,
    options: ConversionOptions,
) -> Trials:
    """Build the trials, with their variables as conditions.

    Parameters
    ----------
    path : Path
        The file, for error messages.
    messages : list of Message
        In file order.
    rows : DataFrame
        As `Recording.rows`.
    display : tuple or None
        The display, for trials that began before the file stated it.
    options : ConversionOptions
        Its `columns` name variables, and a message for "image_onset".

    Returns
    -------
    Trials
    """
    trials = _split_messages(messages)
    onset_message = options.columns.get("image_onset")
    if onset_message and not any(m.content.startswith(onset_message) for m in messages):
        raise InputError(f"{path} has no message {onset_message!r}")
    variables = pd.DataFrame(list(map(_parse_variables, trials)), range(len(trials))).fillna("")
    names = _assign_variables(path, list(variables), options)
    has_loads = any(IMAGE_LOAD.fullmatch(m.content) for m in messages)
    if not (has_loads or options.image or options.trials or "image" in names):
        image_names = [name for name in map(str, variables) if name.lower() in IMAGE_VARIABLES]
        names |= {"image": image_names[0]} if image_names else {}
    keys = make_time_keys(rows["stream"], rows["time"])
    gaze_ends = (rows["time"] + rows.get("duration", 0)).to_numpy()
    presentations = []
    for index, trial in enumerate(trials):
        left, top, *size = trial.display or display or (0, 0, np.nan, np.nan)
        shared = {
            "trial_index": index,
            "stream": trial.stream,
            **dict(zip(SCREEN, np.abs(size), strict=True)),
        }
        image = variables[names["image"]][index] if "image" in names else ""
        start = _find_onset(trial, options)
        layers = [{"image": image, "start": start, "end": trial.end, "is_centred": False}]
        if "image" not in names:
            first, stop = keys.searchsorted(
                make_time_keys([trial.stream] * 2, [trial.start, trial.end])
            )
            close = min(trial.close, trial.end)
            if stop > first:
                start, close = (
                    keys[first].imag,
                    close if np.isfinite(close) else gaze_ends[stop - 1],
                )
            layers += _parse_drawings(path, trial, (start, close), (left, top), options)
        presentations += [shared | layer for layer in layers]
    table = pd.DataFrame(presentations)
    labels = pd.DataFrame({"trial": [trial.id for trial in trials]})
    return build_trials(
        labels.assign(**{role: variables[names[role]] for role in TRIAL_LABELS if role in names}),
        variables.drop(columns=list(names.values())),
        table.assign(onset=table["start"].replace([-np.inf, np.inf], np.nan)),
    )


def _assign_variables(path: Path, known: list[str], options: ConversionOptions) -> dict[str, str]:
    """Return the variable for each role that has one."""
    columns = {role: name for role, name in options.columns.items() if role != "image_onset"}
    check_column_roles(path, options, ["image", "image_onset", *TRIAL_LABELS], "an .asc file")
    spellings = {name.lower(): name for name in known}
    for name in columns.values():
        if name.lower() not in spellings:
            raise InputError(
                f"{path} has no TRIAL_VAR or var {name!r}. It has: {', '.join(known) or 'none'}"
            )
    requested = {"attribute": "attribute", "trial": "trial", **columns}
    return {
        role: spellings[name.lower()]
        for role, name in requested.items()
        if name.lower() in spellings
    }


def _split_messages(messages: list[Message]) -> list[Trial]:
    """Split at the file's most frequent trial marker or, if it has none, at each recording."""
    counts = Counter(message.content.partition(" ")[0] for message in messages)
    start_marker = max("TRIALID", "start_trial", key=counts.__getitem__)
    start_marker = start_marker if counts[start_marker] else "START"
    end_marker = max("TRIAL_RESULT", "stop_trial", key=counts.__getitem__)
    trials, labels = [Trial(0, -np.inf)], list[str]()
    latest, recording_start = -np.inf, np.nan
    for message in messages:
        trial, (keyword, _, argument) = trials[-1], message.content.partition(" ")
        if message.stream != trial.stream and keyword == start_marker:
            latest = -np.inf
        if keyword in ("START", "END"):
            recording_start = message.time if keyword == "START" else np.nan
            trial.close = min(
                trial.end,
                np.inf if keyword == "START" and keyword != start_marker else message.time,
            )
        if keyword == start_marker:
            start = max(message.time, latest)  # a marker with a wrong stamp keeps its position
            if message.stream == trial.stream:
                trial.end = min(trial.end, start)
            trials.append(Trial(message.stream, start, argument.strip(), np.inf, recording_start))
            recording_start = np.nan
        elif keyword == end_marker:
            trial.end = min(trial.end, message.time)
            trial.close = min(trial.close, trial.end)
        elif "TRIAL_VAR_LABELS" in message.content.split()[:2]:
            labels = message.content.partition("TRIAL_VAR_LABELS")[2].split()
        elif message.content.startswith("!V TRIAL_VAR_DATA"):
            for name, value in zip(labels, message.content.split()[2:], strict=False):
                trial.messages.append(message._replace(content=f"var {name} {value}"))
        else:
            trial.messages.append(message)
        if message.time <= trials[-1].end:
            trials[-1].display = message.display
        latest = max(latest, message.time)
    if len(trials) > 1:
        _reassign_leading_messages(trials)
    return trials[1:] or trials


def _get_subject(message: Message) -> str | None:
    """Return the variable that a message sets, "" for an image, or None."""
    if match := VARIABLE.fullmatch(message.content):
        return match[1]
    return "" if message.content.startswith("!V IMGLOAD") else None


def _reassign_leading_messages(trials: list[Trial]) -> None:
    """Move variables and images that a script sends before each start marker to that trial.

    The first entry of `trials` has the messages before the first marker.
    """
    for subject in set(map(_get_subject, trials[0].messages)) - {None}:
        groups = [[m for m in trial.messages if _get_subject(m) == subject] for trial in trials]
        precedes_next = [
            group[0].time > (trial.close + following.start) / 2
            if trial.close < np.inf
            else not groups[-1]
            for (trial, following), group in zip(pairwise(trials[1:]), groups[1:], strict=False)
            if group
        ]
        if not any(groups[1:]):  # sent once, for the whole file
            groups = groups[:1] * len(trials)
        elif 2 * sum(precedes_next) <= len(precedes_next):
            continue
        for trial, group in zip(trials[1:], groups, strict=False):
            trial.messages = group + [m for m in trial.messages if _get_subject(m) != subject]


def _parse_variables(trial: Trial) -> dict[str, str]:
    matches = (VARIABLE.fullmatch(message.content) for message in trial.messages)
    return {match[1]: match[2].strip('"') for match in matches if match}


def _find_onset(trial: Trial, options: ConversionOptions) -> float:
    """Find when an image that no IMGLOAD names appeared: at a message, or as recording began."""
    named = options.columns.get("image_onset")
    for message in trial.messages:
        words = message.content.split()
        is_onset = (
            message.content.startswith(named) if named else words[:1] and words[0] in ONSET_MESSAGES
        )
        if is_onset and message.time < trial.end:
            return max(message.time, trial.start)
    if named:
        return trial.end
    if options.image and 0 < trial.start - trial.recording_start <= MESSAGE_DELAY_MS:
        return trial.recording_start
    recording_marks = [
        m for m in trial.messages if m.content in ("START", "END") and m.time < trial.end
    ]
    return (
        recording_marks[0].time
        if recording_marks and recording_marks[0].content == "START"
        else trial.start
    )


def _parse_drawings(
    path: Path,
    trial: Trial,
    gaze_span: tuple[float, float],
    origin: tuple[float, float],
    options: ConversionOptions,
) -> list[dict[str, str | float | bool]]:
    """Return a presentation for each IMGLOAD, which lasts until a CLEAR or the trial's end."""
    loads = [
        (message, match)
        for message in trial.messages
        if (match := IMAGE_LOAD.fullmatch(message.content))
    ]
    if not loads:
        return []
    # Many scripts name the image with the trial's variables, after it was seen.
    time = loads[0][0].time
    clears = [m.time for m in trial.messages if m.content.startswith("!V CLEAR")]
    is_brief = any(MIN_DISPLAY_MS <= clear - time <= gaze_span[1] - time for clear in clears)
    remaining = gaze_span[1] - time
    if (
        is_late := remaining <= MESSAGE_DELAY_MS
        and remaining < time - gaze_span[0]
        and not is_brief
    ):
        log_note_once(f"{path}: an IMGLOAD at the end of a trial is taken to cover that trial")
    layers = []
    for message, match in loads:
        later = trial.messages[trial.messages.index(message) :]
        clear_times = [m.time for m in later if m.content.startswith("!V CLEAR") and not is_late]
        numbers = np.array(match[3].split(), float)
        numbers[:2] -= origin[: len(numbers)]
        box = (0, 0, np.inf, np.inf) if match[1] == "FILL" else numbers
        layers.append(
            {
                "image": match[2].strip('"'),
                "start": _find_onset(trial, options) if is_late else max(message.time, trial.start),
                "end": min([trial.end, *clear_times]),
                "is_centred": match[1] == "CENTER",
                **dict(zip(BOX, box, strict=False)),
            }
        )
    return layers
