"""Write and read a study's directory: its settings, items, instructions and images."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note
from pgm_gaze.datasets.attributes import ANSWERS_FILE, LABELS_FILE
from pgm_gaze.datasets.directories import (
    IMAGE_DIRECTORY,
    SYNTHETIC_MARKER_FILE,
    check_new_entries,
    resolve_image_names,
)
from pgm_gaze.datasets.gaze import FIXATIONS_FILE
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.cells import normalize_column_name
from pgm_gaze.io.outputs import write_directory_atomically
from pgm_gaze.io.table_sources import find_table_file
from pgm_gaze.io.table_writing import write_table
from pgm_gaze.io.tables import read_table, unify_spellings
from pgm_gaze.io.text_files import read_text
from pgm_gaze.study.protocol import (
    Protocol,
    format_default_question,
    format_protocol,
    read_protocol,
)
from pgm_gaze.study.selection import check_attribute_names
from pgm_gaze.vision.image_files import index_images_by_name
from pgm_gaze.vision.images import map_images

type Item = tuple[str, str]
"""An attribute and an image's name."""

SETTINGS, ITEMS, INSTRUCTIONS = "plan.toml", "items.csv", "instructions.txt"
RECORDINGS, QUALITY = "recordings", "quality.csv"
MAX_HEADING_LENGTH = 120  # characters
MAX_BACKGROUND_COUNT = 30  # one image for each screening step and check of the default protocol
SYNTHETIC_NOTICE = (
    "This study's images were generated; its gaze and answers are recorded. Results on it are\n"
    "marked as synthetic for as long as this file is here.\n"
)


class Plan(NamedTuple):
    """The content of a study's directory.

    Attributes
    ----------
    directory : Path
    protocol : Protocol
        With a question for each attribute.
    items : list of Item
    instructions : str
        The instructions and consent text.
    background_images : list of str
        Images that are in no item, on which marks are drawn.
    """

    directory: Path
    protocol: Protocol
    items: list[Item]
    instructions: str
    background_images: list[str]


def write_plan(
    directory: Path, image_directory: Path, items: pd.DataFrame, protocol: Protocol
) -> None:
    """Create a self-contained study, with its own copy of the images.

    Parameters
    ----------
    directory : Path
        The study's directory.
    image_directory : Path
    items : DataFrame
        With the columns `attribute` and `image`.
    protocol : Protocol
        Its `questions` are replaced by the default ones.

    Raises
    ------
    InputError
        If `directory` contains a study's file already, or an image is damaged.
    """
    needs_copy = (directory / IMAGE_DIRECTORY).resolve() != image_directory.resolve()
    entries = [
        SETTINGS,
        ITEMS,
        INSTRUCTIONS,
        RECORDINGS,
        FIXATIONS_FILE,
        ANSWERS_FILE,
        LABELS_FILE,
        QUALITY,
    ]
    check_new_entries(directory, entries + [IMAGE_DIRECTORY] * needs_copy)
    questions = {name: format_default_question(name) for name in items["attribute"]}
    background_images = _sample_background_images(image_directory, items["image"], protocol.seed)
    image_names = [*items["image"].unique(), *background_images]
    check_images(image_directory / name for name in image_names)
    with write_directory_atomically(directory) as staging_directory:
        if needs_copy:
            for name in image_names:
                (staging_directory / IMAGE_DIRECTORY / name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                shutil.copyfile(image_directory / name, staging_directory / IMAGE_DIRECTORY / name)
        write_table(staging_directory / ITEMS, items)
        text = format_protocol(replace(protocol, questions=questions))
        (staging_directory / SETTINGS).write_text(text, "utf-8")
        (staging_directory / INSTRUCTIONS).write_bytes(
            (files("pgm_gaze.study") / INSTRUCTIONS).read_bytes()
        )
        if (image_directory.parent / SYNTHETIC_MARKER_FILE).exists():
            (staging_directory / SYNTHETIC_MARKER_FILE).write_text(SYNTHETIC_NOTICE, "utf-8")


def read_plan(path: Path) -> Plan:
    """Read and validate a study's plan.

    Parameters
    ----------
    path : Path
        The study's directory, or its plan.toml.

    Returns
    -------
    Plan
    """
    settings_path = find_settings_file(path)
    directory, protocol = settings_path.parent, read_protocol(settings_path)
    items_path = find_table_file(directory, ITEMS)
    table = read_table(
        items_path, {"attribute": "text", "image": "text"}, {"kind": "text", "score": "text"}
    )
    table = resolve_image_names(table, directory / IMAGE_DIRECTORY)
    table["attribute"] = unify_spellings(table["attribute"])
    items = list(dict.fromkeys(zip(table["attribute"], table["image"], strict=True)))
    if not items:
        raise InputError(f"{items_path} lists no images")
    background_images = _sample_background_images(
        directory / IMAGE_DIRECTORY, table["image"], protocol.seed
    )
    check_attribute_names(table["attribute"])
    unused_questions = {
        normalize_column_name(name): text for name, text in protocol.questions.items()
    }
    questions = {
        name: unused_questions.pop(normalize_column_name(name), format_default_question(name))
        for name in table["attribute"].unique()
    }
    if unused_questions:
        names = ", ".join(unused_questions)
        log_note(f"{settings_path}: {ITEMS} has no images for the question on {names}")
    if (labels_path := find_table_file(directory, LABELS_FILE)).exists():
        log_note(f"{labels_path} exists, so models will not learn from the viewers' answers")
    instructions = read_text(directory / INSTRUCTIONS)
    if not instructions.strip():
        raise InputError(f"{directory / INSTRUCTIONS} is empty: it must contain the consent text")
    protocol = replace(protocol, questions=questions)
    return Plan(directory, protocol, items, instructions, background_images)


def find_settings_file(path: Path) -> Path:
    """Return the plan.toml that `path` is or contains, or raise InputError."""
    settings_path = path / SETTINGS if path.is_dir() else path
    if not settings_path.is_file():
        raise InputError(f"{settings_path} does not exist: 'pgm-gaze study plan' writes one")
    return settings_path


def check_images(paths: Iterable[Path]) -> None:
    """Decode each of `paths` completely, and raise InputError for the first that is damaged."""
    list(map_images(len, list(paths), "Checking images"))


def split_instructions(text: str) -> tuple[str, list[str]]:
    """Split plain text into a heading and paragraphs.

    Parameters
    ----------
    text : str
        Not blank. Its paragraphs are separated by blank lines or, if it has none, by line breaks.

    Returns
    -------
    heading : str
        The first line, or "" if it is too long for a heading or continues in the next line.
    paragraphs : list of str
    """
    lines = [line.strip() for line in text.strip().splitlines()]
    separator = "\n\n" if "" in lines else "\n"
    is_continued = len(lines) > 1 and lines[1][:1].islower()
    heading = "" if is_continued or len(lines[0]) > MAX_HEADING_LENGTH else lines.pop(0)
    paragraphs = "\n".join(lines).split(separator)
    return heading, [paragraph.strip() for paragraph in paragraphs if paragraph.strip()]


def _sample_background_images(
    image_directory: Path, item_images: pd.Series, seed: int
) -> list[str]:
    candidates = sorted(index_images_by_name(image_directory).keys() - set(item_images))
    order = np.random.default_rng(seed).permutation(len(candidates))
    return [candidates[index] for index in order[:MAX_BACKGROUND_COUNT]]
