"""BIDS eye tracking: a headerless `_physio.tsv.gz` for each eye, its sidecars, and the events."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.options import MILLISECONDS, ConversionOptions, check_column_roles, parse_size
from pgm_gaze.gaze.recording import SCREEN, TRIAL_LABELS, Export, Recording, Trials, build_trials
from pgm_gaze.io.cells import normalize_column_name
from pgm_gaze.io.table_sources import TableHeader, TableSource
from pgm_gaze.io.tables import ColumnKind, read_columns, read_table
from pgm_gaze.io.text_files import read_text

PHYSIO_NAME = re.compile(r"(sub-.+)_physio\.tsv(\.gz)?")
SOUND_SUFFIXES = ".wav", ".mp3", ".ogg", ".flac"
ORIGINS = {("top", "left"): "top-left", ("bottom", "left"): "bottom-left"}
TIME_UNITS = {"": "s", "milli": "ms", "micro": "us", "nano": "ns"}
CONDITION_ENTITIES = {"ses": "session", "task": "task", "run": "run"}

type Metadata = dict[str, Any]  # parsed JSON


def is_physio_file(path: Path) -> bool:
    """Test whether `path` is named as a BIDS recording."""
    return PHYSIO_NAME.fullmatch(path.name) is not None


def get_run_path(path: Path) -> Path:
    """Return a path that the files of both eyes share. Other exports keep their own."""
    return (
        path.with_name(re.sub(r"_recording-[^_]+", "", path.name)) if is_physio_file(path) else path
    )


def read_bids(paths: Sequence[Path], options: ConversionOptions) -> Export:
    """Read one run's files of one or both eyes, on the clock of its events."""
    path = paths[0]
    check_column_roles(path, options, ["image", "trial", "attribute"], "BIDS")
    eyes = [_read_samples(eye_path, options) for eye_path in paths]
    # A file that combines the eyes would count as a third one.
    eyes = [eye for eye in eyes if eye[0]["eye"].iloc[0] != "cyclopean"] or eyes
    rows = pd.concat([samples for samples, _ in eyes]).sort_values(
        "time", kind="stable", ignore_index=True
    )
    display = _read_sidecars(path, "events").get("StimulusPresentation", {})
    origin = options.origin or ORIGINS.get(tuple(display.get("ScreenOrigin", ("top", "left"))))
    if not origin:
        raise InputError(
            f"{path}: ScreenOrigin {display['ScreenOrigin']} does not tell which way y points. "
            "Give --origin centre (down) or centre-y-up"
        )
    trials = _read_events(path, options)
    if isinstance(resolution := display.get("ScreenResolution"), list):
        trials.presentations[SCREEN] = parse_size(resolution)
    recording = Recording(rows, has_samples=True, origin=origin, clock_unit="s")
    return Export("BIDS", recording, trials, [name for _, ignored in eyes for name in ignored])


def _get_entities(path: Path) -> dict[str, str]:
    return dict(re.findall(r"(?:^|_)([a-z]+)-([^_]+)", path.name))


def _find_inherited(path: Path, ending: str) -> list[Path]:
    """Find the files that apply to `path` by BIDS inheritance, the most specific last."""
    directories = []
    for directory in path.absolute().parents[:4]:  # the data type, session, subject and root
        directories.append(directory)
        if (directory / "dataset_description.json").exists():
            break
    entities = _get_entities(path).items()
    return [
        file
        for directory in reversed(directories)
        for file in sorted(directory.glob(f"*{ending}"), key=lambda file: len(file.name))
        if _get_entities(file).items() <= entities
        and re.fullmatch(r"([a-z]+-[^_]+_)*", file.name.removesuffix(ending))
    ]


def _read_sidecars(path: Path, suffix: str) -> Metadata:
    metadata: Metadata = {}
    for file in _find_inherited(path, f"{suffix}.json"):
        try:
            metadata |= json.loads(read_text(file))
        except (json.JSONDecodeError, TypeError) as error:
            raise InputError(f"{file} is not a JSON object: {error}") from None
    for key in "StimulusPresentation", "timestamp", "x_coordinate":
        if not isinstance(metadata.get(key, {}), dict):
            raise InputError(
                f"{path}: {key} in its _{suffix}.json is {metadata[key]!r}, not an object"
            )
    return metadata


def _read_samples(path: Path, options: ConversionOptions) -> tuple[pd.DataFrame, list[str]]:
    """Return one eye's samples, and the names of its other columns."""
    metadata = _read_sidecars(path, "physio")
    names = list(metadata.get("Columns", ()))
    if not {"x_coordinate", "y_coordinate"} <= set(names):
        raise InputError(
            f"{path} needs a _physio.json sidecar whose Columns name x_coordinate and y_coordinate"
        )
    if (system := metadata.get("SampleCoordinateSystem", "gaze-on-screen")) != "gaze-on-screen":
        raise InputError(f"{path}: SampleCoordinateSystem is {system!r}, not 'gaze-on-screen'")
    units = metadata.get("x_coordinate", {}).get("Units", "pixel")
    if not options.units and not re.fullmatch(r"(?i)p(ixels?|ix|x)", units):
        raise InputError(
            f"{path}: x_coordinate is in {units!r}. Convert it to pixels, or give --units"
        )
    source = TableSource(path, read_text(path), TableHeader(-1, "\t", names, names))
    kinds: dict[str, ColumnKind] = dict.fromkeys(
        ["timestamp", "x_coordinate", "y_coordinate"], "measure"
    )
    table = read_columns(source, kinds)
    if table.empty:
        raise InputError(f"{path} has no samples")
    time_unit = str(metadata.get("timestamp", {}).get("Units", "")).lower().replace("µ", "u")
    time_unit = TIME_UNITS.get(re.sub("seconds?", "", time_unit or "?"), time_unit)
    try:
        if "timestamp" in table and (time_unit := options.time_unit or time_unit) in MILLISECONDS:
            time = (table["timestamp"] - table["timestamp"].min()) * MILLISECONDS[time_unit]
        else:
            time = pd.Series(
                np.arange(len(table)) * (1e3 / metadata["SamplingFrequency"]), table.index
            )
        time += 1e3 * metadata["StartTime"]
    except KeyError, TypeError, ZeroDivisionError:
        raise InputError(
            f"{path}: its sidecar needs numbers for StartTime and SamplingFrequency"
        ) from None
    points = table[["x_coordinate", "y_coordinate"]].set_axis(["x", "y"], axis=1)
    eye = metadata.get("RecordedEye", path.name)
    samples = points.assign(stream=0, time=time.round(6), valid=points.notna().all(axis=1), eye=eye)
    return samples.dropna(subset="time"), [name for name in names if name not in kinds]


def _read_events(path: Path, options: ConversionOptions) -> Trials:
    """Make a trial of each event with a stimulus, or else with a duration, or else of the run."""
    entities = _get_entities(path)
    columns = {"image": "stim_file", "trial": "trial", "attribute": "attribute"}
    columns |= {role: normalize_column_name(name) for role, name in options.columns.items()}
    events = pd.DataFrame({"onset": [], "duration": [], columns["image"]: pd.Series(dtype=str)})
    if files := _find_inherited(path, "events.tsv"):
        required: dict[str, ColumnKind] = {"onset": "measure", "duration": "measure"}
        required |= {columns[role]: "text" for role in options.columns}
        optional: dict[str, ColumnKind] = dict.fromkeys(columns.values(), "text")
        names = [name for name in required if name not in columns.values()]
        events = read_table(files[-1], {n: required[n] for n in names}, optional, keep_others=True)
        if missing := [name for name in required if name not in events]:
            raise InputError(f"{files[-1]} has no column {missing[0]!r}")
    events = events.dropna(subset="onset").sort_values("onset", kind="stable")
    images = events.get(columns["image"], pd.Series("", events.index))
    images = images.mask(images.str.lower().str.endswith(SOUND_SUFFIXES), "")
    has_duration, start = events["duration"] > 0, (events["onset"] * 1e3).round(6)
    # An instant that repeats the stimulus is a response to it.
    is_trial = (images != "") & (has_duration | (images != images.shift()))
    is_trial = is_trial if is_trial.any() else has_duration
    is_blank = events.get("trial_type", images).str.contains(
        "blank|fixation|mask|offset|iti|isi", case=False
    )
    next_start = (
        start.where(is_trial | has_duration | (is_blank & (images == ""))).bfill().shift(-1)
    )
    end = (start + events["duration"].where(has_duration) * 1e3).fillna(next_start).fillna(np.inf)
    presentations = pd.DataFrame(
        {"start": start, "onset": start, "end": end.round(6), "image": images}
    )
    events, presentations = events[is_trial], presentations[is_trial]
    if events.empty:
        events = pd.DataFrame(index=[0])
        presentations = pd.DataFrame({"start": [-np.inf], "end": np.inf})
    labels = pd.DataFrame(
        {role: events.get(columns.get(role), "") for role in TRIAL_LABELS}, events.index
    )
    conditions = events.drop(columns=["onset", "duration", *columns.values()], errors="ignore")
    run = {name: entities[key] for key, name in CONDITION_ENTITIES.items() if key in entities}
    return build_trials(
        labels.assign(viewer=entities["sub"]),
        conditions.replace("n/a", "").assign(
            **{n: v for n, v in run.items() if n not in conditions}
        ),
        presentations.assign(stream=0, trial_index=np.arange(len(presentations))),
    )
