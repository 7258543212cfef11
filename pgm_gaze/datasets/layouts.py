"""Read and write the objects of a directory's images, in COCO's format with any categories."""

import json
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any
from unicodedata import normalize

import numpy as np

from pgm_gaze._utils.progress import log_note
from pgm_gaze.datasets.public.coco import list_instance_files, read_json
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.collection import GazeData
from pgm_gaze.vision.decoding import MAX_PIXELS
from pgm_gaze.vision.regions import Layout, decode_run_lengths

type JsonObject = dict[str, Any]
type ImageId = int | str

OBJECTS = "objects.json"
MAX_COORDINATE = 2**24  # pixels


def find_layouts(directory: Path) -> Path:
    """Find the object annotations of a data directory.

    Parameters
    ----------
    directory : Path

    Returns
    -------
    Path
        objects.json, or else a COCO instances file.

    Raises
    ------
    InputError
        If there is neither.
    """
    for path in [directory / OBJECTS, *list_instance_files(directory)]:
        if path.exists():
            return path
    raise InputError(
        f"{directory} has no {OBJECTS}. Name a file in COCO's format with --objects, "
        "or a model with --detector"
    )


def read_layouts(path: Path, data: GazeData) -> list[Layout]:
    """Read the objects of each image from a file in COCO's format.

    Parameters
    ----------
    path : Path
    data : GazeData
        The images. The file may describe one at another resolution with the same aspect ratio.

    Returns
    -------
    list of Layout
        One for each image of `data`; without objects if the file does not list the image.
    """
    content = read_json(path)
    try:
        categories = {record["id"]: record["name"].strip() for record in content["categories"]}
        images = {record["id"]: record for record in content["images"]}
        objects: dict[ImageId, list[JsonObject]] = {image_id: [] for image_id in images}
        for record in content["annotations"]:
            if "segments_info" in record:
                raise InputError(f"{path} is in the panoptic format: use the instances format")
            if record.get("segmentation") == [[]]:  # as some tools write a box
                del record["segmentation"]
            objects[record["image_id"]].append(
                record | {"category": categories[record["category_id"]]}
            )
        if len(images) < len(content["images"]) or len(categories) < len(content["categories"]):
            raise InputError(f"{path}: two images, or two categories, have the same id")
        image_ids = _match_image_ids(
            {image_id: record["file_name"] for image_id, record in images.items()}, data.names, path
        )
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is not in COCO's format, or an annotation's image or category is not listed "
            f"({error})"
        ) from None
    if unlisted := [name for name in data.names if name not in image_ids]:
        message = f"{path} does not list {len(unlisted):,} of the images, such as {unlisted[0]}"
        if not image_ids:
            raise InputError(message)
        log_note(f"{message}; they count as having no objects")
    layouts = []
    for name, size in zip(data.names, data.sizes.tolist(), strict=True):
        try:
            image_id = image_ids.get(name, "")
            layouts.append(_build_layout(images.get(image_id, {}), objects.get(image_id, []), size))
        except InputError as error:
            raise InputError(f"{path}, image {name}: {error}") from None
    return layouts


def _match_image_ids(
    files: dict[ImageId, str], names: Iterable[str], path: Path
) -> dict[str, ImageId]:
    """Map each name to its image id. Annotation tools prefix file names with directories."""
    ids_by_suffix: dict[tuple[str, ...], list[ImageId]] = {}
    for image_id, file in files.items():
        parts = PureWindowsPath(file.lower()).parts
        for start in range(len(parts)):
            ids_by_suffix.setdefault(parts[start:], []).append(image_id)
        ids_by_suffix.setdefault(("", *parts), []).append(image_id)
    image_ids = {}
    for name in names:
        parts = PureWindowsPath(normalize("NFC", name).lower()).parts
        if (
            matches := ids_by_suffix.get(("", *parts))
            or ids_by_suffix.get(parts)
            or ids_by_suffix.get(("", parts[-1]))
        ):
            if len(matches) > 1:
                raise InputError(
                    f"{path}: {name} could be {files[matches[0]]} or {files[matches[1]]}"
                )
            image_ids[name] = matches[0]
    if len(set(image_ids.values())) < len(image_ids):
        raise InputError(
            f"{path}: include the directory in each file_name, as several images have one name"
        )
    return image_ids


def _build_layout(image: JsonObject, objects: list[JsonObject], size: list[int]) -> Layout:
    try:
        width, height = int(image.get("width") or size[0]), int(image.get("height") or size[1])
        if (
            not 0 < width * height <= MAX_PIXELS
            or abs(width * size[1] / height / size[0] - 1) > 0.02
        ):
            raise InputError(
                f"it is {width}x{height} there, but the upright image is {size[0]}x{size[1]}"
            )
        if all(_is_valid_annotation(record, width, height) for record in objects) and width > 0:
            return Layout(width, height, objects)
    except InputError:
        raise
    except KeyError, TypeError, ValueError:
        pass
    raise InputError(
        "each object needs a bbox of four numbers, polygons, or run lengths of the image's size"
    )


def _is_valid_annotation(record: JsonObject, width: int, height: int) -> bool:
    segmentation = record.get("segmentation")
    if isinstance(segmentation, dict):
        runs = decode_run_lengths(segmentation["counts"])
        are_integers = all(isinstance(run, int) and run >= 0 for run in runs)
        return (
            are_integers and sum(runs) == width * height and segmentation["size"] == [height, width]
        )
    shapes = [np.reshape(shape, (-1, 2)) for shape in segmentation or [record["bbox"]]]
    if not segmentation and (len(shapes[0]) != 2 or shapes[0][1].min() < 0):
        return False
    return all(len(shape) and np.abs(shape).max() < MAX_COORDINATE for shape in shapes)


def write_layouts(path: Path, names: Iterable[str], layouts: Iterable[Layout]) -> None:
    """Write one layout for each image name, in COCO's format."""
    images, annotations, category_ids = [], list[JsonObject](), dict[str, int]()
    for image_id, (name, layout) in enumerate(zip(names, layouts, strict=True), 1):
        size = {"width": layout.width, "height": layout.height}
        images.append({"id": image_id, "file_name": name, **size})
        for record in layout.objects:
            category_id = category_ids.setdefault(record["category"], len(category_ids) + 1)
            links = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category_id}
            annotations.append(
                links | {field: record[field] for field in record if field != "category"}
            )
    categories = [{"id": category_id, "name": name} for name, category_id in category_ids.items()]
    content = {"images": images, "categories": categories, "annotations": annotations}
    path.write_text(json.dumps(content))
