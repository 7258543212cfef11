"""jsPsych's data, in which the WebGazer extension stores each trial's samples and targets."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from typing import override
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd

from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.exports.columns import assign_roles
from pgm_gaze.gaze.exports.formats import JSPSYCH
from pgm_gaze.gaze.options import ConversionOptions, check_column_roles
from pgm_gaze.gaze.recording import BOX, TRIAL_LABELS, Export, Recording, build_trials
from pgm_gaze.io.cells import normalize_column_name
from pgm_gaze.io.table_sources import TableHeader, TableSource
from pgm_gaze.io.tables import get_other_columns, read_columns
from pgm_gaze.io.text_files import read_text
from pgm_gaze.vision.image_files import SUFFIXES

type Box = dict[str, float]


class _ImageParser(HTMLParser):
    """Collects the selector and the source of each <img>."""

    def __init__(self) -> None:
        super().__init__()
        self.images: list[tuple[str, str]] = []

    @override
    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "img" and (source := attributes.get("src")):
            self.images.append((f"#{attributes.get('id')}", source))


def read_csv(source: TableSource, options: ConversionOptions) -> Export:
    """Read jsPsych's CSV, with a row for each trial."""
    names = [name for name in source.header.names if name and source.header.names.count(name) == 1]
    return _build_export(
        source, read_columns(source, dict.fromkeys(names, "verbatim")), "line", options
    )


def read_json(path: Path, options: ConversionOptions) -> Export:
    """Read jsPsych's JSON: a list of trials, or an object that has one under "trials"."""
    try:
        content = json.loads(read_text(path))
        cells = [
            {
                name: value if isinstance(value, str) else json.dumps(value)
                for name, value in trial.items()
            }
            for trial in (content["trials"] if isinstance(content, dict) else content)
        ]
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a JSON list of jsPsych trials: {error}") from None
    table = pd.DataFrame(cells, range(1, len(cells) + 1)).fillna("")
    header = TableHeader(0, "", list(map(normalize_column_name, table)), list(table))
    if "webgazer_data" not in header.names:
        raise InputError(f"{path} has no jsPsych trial with webgazer_data")
    return _build_export(
        TableSource(path, "", header), table.rename(columns=normalize_column_name), "entry", options
    )


def _build_export(
    source: TableSource, table: pd.DataFrame, row_noun: str, options: ConversionOptions
) -> Export:
    check_column_roles(source.path, options, ["image", *TRIAL_LABELS], "jsPsych")
    _, columns = assign_roles(source, JSPSYCH, options)
    table = table.replace(["null", "undefined"], "")
    table = table[~table[columns["samples"]].isin(["", "[]", "NA"])]
    if table.empty:
        raise InputError(f"{source.path} has no trial with samples in webgazer_data")
    roles = pd.DataFrame({role: table[name] for role, name in columns.items()})
    samples, presentations = [], []
    for index, (line, trial) in enumerate(roles.iterrows()):
        try:
            points = [(index, p["t"], p["x"], p["y"]) for p in json.loads(trial["samples"])]
            samples.append(np.array(points, float))
            images = _find_images(trial.get("image", ""), "image" in options.columns)
            boxes = _match_targets(images, json.loads(trial.get("targets") or "{}"))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{source.path}, {row_noun} {line}: cannot read webgazer_data or webgazer_targets "
                f"({error}). A spreadsheet cuts a cell at 32,767 characters"
            ) from None
        if boxes is None:
            raise InputError(
                f"{source.path}, {row_noun} {line}: webgazer_targets does not tell where each "
                "image was. Give each <img> an id, and name it among the extension's targets"
            )
        for (_, image), box in zip(images, boxes, strict=True):
            presentations.append({"trial_index": index, "stream": index, "image": image, **box})
    rows = pd.DataFrame(np.concatenate(samples), columns=["stream", "time", "x", "y"])
    rows = rows.dropna(subset="time").sort_values(["stream", "time"], ignore_index=True)
    other_names, ignored = get_other_columns(
        source.header, columns.values(), JSPSYCH.vendor_columns
    )
    conditions = table[list(other_names)].rename(columns=other_names)
    is_empty = (conditions == "").all()
    trials = build_trials(
        roles,
        conditions.loc[:, ~is_empty],
        pd.DataFrame(presentations).assign(start=-np.inf, end=np.inf, onset=0.0),
    )
    recording = Recording(
        rows.assign(valid=rows[["x", "y"]].notna().all(axis=1)),
        has_samples=True,
        clock_error="its clock restarts with each trial",
    )
    return Export(JSPSYCH.name, recording, trials, [*ignored, *conditions.columns[is_empty]])


def _find_images(stimulus: str, is_name: bool) -> list[tuple[str, str]]:
    """Return the selector and the name of each image in a stimulus, which is a path or HTML."""
    parser = _ImageParser()
    parser.feed(stimulus)
    images = [(selector, unquote(urlsplit(url).path)) for selector, url in parser.images]
    path = unquote(urlsplit(stimulus).path) if "://" in stimulus else stimulus
    return images or [
        ("", path if is_name or PurePosixPath(path).suffix.lower() in SUFFIXES else "")
    ]


def _match_targets(
    images: list[tuple[str, str]], targets: dict[str, Box] | list[dict[str, float | str]]
) -> list[Box] | None:
    """Return each image's box, which is empty if none was recorded; or None if it is ambiguous."""
    if isinstance(targets, list):  # as jsPsych 6.3 stores them
        targets = {
            str(t["selector"]): {k: float(t[k]) for k in t if k != "selector"} for t in targets
        }
    boxes = {
        selector: dict(zip(BOX, _get_rectangle(target), strict=True))
        for selector, target in targets.items()
        if min(_get_rectangle(target)[2:]) > 0  # 0 if it was measured before the image loaded
    }
    if all(selector in boxes for selector, _ in images):
        return [boxes[selector] for selector, _ in images]
    if len(images) > 1:
        return None
    # An image plugin's stimulus is the image. In HTML, another element may be of any size.
    pattern = "img$" if images[0][0] else "image|img|stim"
    candidates = [box for selector, box in boxes.items() if re.search(pattern, selector)]
    return [candidates[0] if len(candidates) == 1 else {}]


def _get_rectangle(target: Box) -> tuple[float, float, float, float]:
    left, top = (target["left"], target["top"]) if "left" in target else (target["x"], target["y"])
    if "width" in target:
        return left, top, target["width"], target["height"]
    return left, top, target["right"] - left, target["bottom"] - top
