"""Abstract Scenes v1.1 (Zitnick and Parikh, 2013), as published."""

import re
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from pgm_gaze._utils.array_types import Ints
from pgm_gaze._utils.ragged import compute_offsets
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.text_files import read_text
from pgm_gaze.scenes.clipart import CHILD_SPRITES, EXPRESSIONS, POSES, SPRITE_TYPES
from pgm_gaze.scenes.collection import Scenes

LAYOUT_FILE = "Scenes_10020.txt"
SENTENCE_DIRECTORY = "SimpleSentences"
SPRITE_DIRECTORY = "Pngs"
PUBLISHED_COUNT = 10020
PUBLISHED_SENTENCES = [f"SimpleSentences{part}_10020.txt" for part in (1, 2)]
CLASS_SIZE = 10  # consecutive scenes that illustrate one story
FIELDS = ["type", "subtype", "x", "y", "depth", "flip"]  # after the sprite's file name


def read_abstract_scenes(directory: Path, with_sentences: bool = True) -> Scenes:
    """Read the data set. A scene's id is its index in the file, and its group is its class."""
    scene_count, scene, fields = _read_layouts(directory / LAYOUT_FILE)
    objects = build_clipart_objects(scene, fields)
    sentences = None
    if with_sentences:
        sentences = _read_sentences(
            directory / SENTENCE_DIRECTORY, scene_count, int(scene.max(initial=0))
        )
        sentences = sentences[np.isin(sentences["scene"], scene)]  # an empty scene may have some
    ids = np.unique(scene)
    groups = pd.DataFrame({"scene": ids, "group": ids // CLASS_SIZE})
    sprites = directory / SPRITE_DIRECTORY
    return Scenes(
        objects, sentences, groups, sprite_directory=sprites if sprites.is_dir() else None
    )


def build_clipart_objects(scene: Ints, fields: Ints) -> pd.DataFrame:
    """Build the object table from each object's scene and its row of `FIELDS`."""
    catalogue = pd.DataFrame(
        {
            "name": name,
            "category": sprite_type.category,
            "pose": POSES[subtype // len(EXPRESSIONS)]
            if len(sprite_type.names) == CHILD_SPRITES
            else "",
            "expression": EXPRESSIONS[subtype % len(EXPRESSIONS)]
            if len(sprite_type.names) == CHILD_SPRITES
            else "",
            "sprite": f"{sprite_type.prefix}_{subtype}s.png",
        }
        for sprite_type in SPRITE_TYPES
        for subtype, name in enumerate(sprite_type.names)
    )
    type_offsets = compute_offsets([len(sprite_type.names) for sprite_type in SPRITE_TYPES])
    objects = catalogue.iloc[type_offsets[fields[:, 0]] + fields[:, 1]].reset_index(drop=True)
    objects.insert(0, "scene", scene)
    objects[FIELDS[2:]] = fields[:, 2:]
    return objects


def _read_layouts(path: Path) -> tuple[int, Ints, Ints]:
    """Return the number of scenes, each object's scene, and each object's `FIELDS`."""
    text = read_text(path)
    tokens = text.split()

    def raise_error(index: int, cause: str) -> NoReturn:
        token = next(islice(re.finditer(r"\S+", text), index, None))
        raise InputError(f"{path}, line {text.count(chr(10), 0, token.start()) + 1}: {cause}")

    def parse_integer(index: int, description: str, minimum: int) -> int:
        if not re.fullmatch(r"-?\d{1,9}", tokens[index]) or int(tokens[index]) < minimum:
            raise_error(index, f"expected {description}, an integer, but found {tokens[index]!r}")
        return int(tokens[index])

    if not tokens:
        raise InputError(f"{path} is empty")
    scene_count, index, record_length = (
        parse_integer(0, "the number of scenes", 1),
        1,
        len(FIELDS) + 1,
    )
    scenes: list[int] = []
    offsets: list[int] = []
    for scene in range(scene_count):
        object_count = (
            parse_integer(index + 1, "a count of objects", 0) if index + 1 < len(tokens) else 0
        )
        index += 2 + object_count * record_length
        if index > len(tokens):
            raise InputError(f"{path} is truncated: it ends in scene {scene} of {scene_count}")
        scenes += [scene] * object_count
        offsets += range(index - object_count * record_length, index, record_length)
    if index < len(tokens):
        raise_error(index, f"the file continues after the {scene_count} scenes that it declares")

    field_indices = np.array(offsets, np.int64)[:, None] + np.arange(1, record_length)
    try:
        fields = np.array(tokens, dtype=object)[field_indices].astype(np.int64)
    except ValueError, OverflowError:
        for (_, column), token in np.ndenumerate(field_indices):
            parse_integer(int(token), FIELDS[column], -(10**9))
        raise
    subtypes = np.array([len(sprite_type.names) for sprite_type in SPRITE_TYPES])
    limits = {0: len(subtypes), 1: subtypes.take(fields[:, 0], mode="clip"), 4: 3, 5: 2}
    for column, upper_bound in limits.items():
        limit = np.broadcast_to(upper_bound, len(fields))
        for row in np.flatnonzero((fields[:, column] < 0) | (fields[:, column] >= limit)):
            raise_error(
                field_indices[row, column],
                f"the sprite's {FIELDS[column]} {fields[row, column]} is out of range "
                f"(0 to {limit[row] - 1})",
            )
    return scene_count, np.array(scenes, np.int64), fields


def _read_sentences(directory: Path, scene_count: int, last_scene: int) -> pd.DataFrame:
    paths = set(directory.glob("[!.]*.txt"))
    if scene_count == PUBLISHED_COUNT or not paths:  # so that a missing file is reported
        paths |= {directory / name for name in PUBLISHED_SENTENCES}
    rows = []
    for path in sorted(paths):
        text, max_scene = read_text(path, errors="replace"), -1  # the files have invalid bytes
        for line_number, line in enumerate(text.split("\n"), 1):
            if not (parts := line.split(None, 2)):
                continue
            if len(parts) < 2 or not (parts[0].isdecimal() and parts[1].isdecimal()):
                raise InputError(f"{path}, line {line_number}: expected scene, number and sentence")
            scene = int(parts[0])
            if scene >= scene_count:
                raise InputError(f"{path}, line {line_number}: {LAYOUT_FILE} has no scene {scene}")
            max_scene = max(max_scene, scene)
            if len(parts) == 3:
                rows.append((scene, parts[2].rstrip()))
        # A few scenes have no sentences, but never a whole class.
        if max_scene < last_scene - (CLASS_SIZE if text.endswith("\n") else 0):
            raise InputError(
                f"{path} is truncated: it ends before scene {max_scene + 1} of {scene_count}"
            )
    return pd.DataFrame(rows, columns=["scene", "sentence"])
