"""COCO's instances and captions (Lin et al., 2014), as published.

A node is a category in an image. Splitting a mention among its instances would make every
crowd unimportant.
"""

import json
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.text_files import read_text
from pgm_gaze.scenes.collection import Scenes
from pgm_gaze.scenes.vocabulary import COCO

INSTANCES_PATTERN = "instances*.json"
MIN_CROWD_SIZE = 2  # COCO does not count the instances in a crowd


def list_instance_files(directory: Path) -> list[Path]:
    """List the instances files in `directory` and in its annotations/."""
    return sorted(
        [*directory.glob(INSTANCES_PATTERN), *directory.glob(f"annotations/{INSTANCES_PATTERN}")]
    )


def get_captions_path(instances: Path) -> Path:
    """Return the path of the captions file that belongs to an instances file."""
    return instances.with_name(instances.name.replace("instances", "captions", 1))


def read_coco(paths: list[Path], with_sentences: bool = True) -> Scenes:
    """Read instances files. Scene ids are image ids; coordinates are fractions of the image."""
    tables, image_ids = zip(*map(_read_objects, paths), strict=True)
    objects = pd.concat(tables, ignore_index=True)
    if objects.duplicated(["scene", "name"]).any():
        raise InputError(
            f"{paths[0].parent} has the same images in several files: keep one of them"
        )
    sentences = None
    if with_sentences:
        sentences = pd.concat(
            map(_read_captions, map(get_captions_path, paths), image_ids, strict=True)
        )
        sentences = sentences[sentences["scene"].isin(objects["scene"])]
    return Scenes(objects, sentences, vocabulary=COCO)


def read_json(path: Path, with_segmentation: bool = True) -> Any:
    """Parse a COCO file, optionally without the segmentations."""

    def drop_segmentation(record: dict[str, Any]) -> dict[str, Any]:
        record.pop("segmentation", None)  # most of the file, and of the memory
        if "bbox" in record:
            record.setdefault("iscrowd", 0)
        return record

    try:
        text = normalize("NFC", read_text(path))
        return json.loads(text, object_hook=None if with_segmentation else drop_segmentation)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: it is cut short, or not JSON") from None


def _read_tables(path: Path, **columns: list[str]) -> list[pd.DataFrame]:
    content = read_json(path, with_segmentation=False)
    try:
        return [
            pd.DataFrame([[row[key] for key in keys] for row in content[name]], columns=keys)
            for name, keys in columns.items()
        ]
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not in COCO's format: it lacks {error}") from None


def _read_captions(path: Path, images: pd.Series) -> pd.DataFrame:
    [table] = _read_tables(path, annotations=["image_id", "caption"])
    if (is_unlisted := ~table["image_id"].map(repr).isin(images.map(repr))).any():
        image = table["image_id"][is_unlisted].iloc[0]
        raise InputError(
            f"{path}: a caption is of image {image!r}, which the instances do not list"
        )
    return table.set_axis(["scene", "sentence"], axis=1)


def _read_objects(path: Path) -> tuple[pd.DataFrame, pd.Series]:
    """Return the merged objects, and the ids of all images."""
    images, categories, boxes = _read_tables(
        path,
        images=["id", "width", "height"],
        categories=["id", "name", "supercategory"],
        annotations=["image_id", "category_id", "bbox", "iscrowd"],
    )
    try:
        size = images.set_index("id").loc[boxes["image_id"]].to_numpy(float)
        category = categories.set_index("id").loc[boxes["category_id"]].to_numpy()
        corner, sides = (
            np.array(boxes["bbox"].tolist(), float).reshape(len(boxes), 2, 2).swapaxes(0, 1)
        )
        if not ((size > 0).all() and (sides >= 0).all() and np.isfinite(corner).all()):
            raise ValueError
        if (
            not (images["id"].is_unique and categories["id"].is_unique)
            or pd.isna(category[:, 0]).any()
        ):
            raise ValueError
    except KeyError, ValueError, TypeError:
        raise InputError(
            f"{path}: each annotation needs a listed image with a size, a listed category and a "
            "bbox of four numbers; ids must not repeat, and categories need names"
        ) from None
    if empty_count := len(images) - boxes["image_id"].nunique():
        log_note(f"{path}: {empty_count:,} images have no object, and are left out")
    table = pd.DataFrame(
        {"scene": boxes["image_id"], "name": category[:, 0], "category": category[:, 1]}
    )
    table[["x", "y", "width", "height"]] = np.hstack([(corner + sides / 2) / size, sides / size])
    table["area"] = table["width"] * table["height"]
    is_crowd = boxes["iscrowd"].isin([1, "1"])
    table["count"] = np.where(is_crowd, MIN_CROWD_SIZE, 1)
    keys = [table["scene"], table["name"]]
    nodes = table.groupby(keys, sort=False)
    # A node has the box of its largest instance, and the count, total area and spread of all.
    # A crowd's box is not an instance, so it is used only if the category has no other box.
    ranks = table["area"].where(~is_crowd, -1 / (1 + table["area"]))
    merged = table.loc[ranks.groupby(keys, sort=False).idxmax()].assign(
        count=nodes["count"].sum().to_numpy(),
        area=nodes["area"].sum().to_numpy(),
        spread=np.sqrt(nodes[["x", "y"]].var(ddof=0).sum(axis=1).to_numpy()),
    )
    return merged, images["id"]
