"""CUB-200-2011 (Wah et al., 2011) with the gaze of CUB-GHA (Rong et al., 2021), as published."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_gaze._utils.progress import log_note
from pgm_gaze.datasets.directories import find_directory_with
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.text_files import read_text
from pgm_gaze.vision.images import Crop, read_image_size

MARKER = "data_5runs"
PRESENCE_THRESHOLD = 50  # percent of the people who judged the species
MIN_CLASS_FRACTION = 0.2  # of the species, for each class of an attribute
MAX_SCREEN_DISTANCE = 0.02  # in screen heights: the rounding of a small image's pixels


def find_cub_directory(directory: Path) -> Path:
    """Find CUB_200_2011 in or below `directory`."""
    if root := find_directory_with(directory, "images.txt"):
        return root
    raise InputError(f"{directory} has CUB-GHA's gaze, but not CUB_200_2011: unpack that there too")


def read_listing(path: Path) -> dict[str, str]:
    """Read a CUB file that has an id and a value on each line."""
    lines = [line.split(maxsplit=1) for line in read_text(path).splitlines() if line.strip()]
    if any(len(line) < 2 for line in lines):
        raise InputError(f"{path}: each line must have an id and a value")
    return {key: value.strip() for key, value in lines}


def read_cub_gha(directory: Path) -> tuple[dict[str, Path], pd.DataFrame, dict[str, str]]:
    """Return the images, the fixation table and each image's species. A run is a viewer."""
    cub_directory = find_cub_directory(directory)
    names = read_listing(cub_directory / "images.txt")
    trials, carried_count = [], 0
    for path in sorted((directory / MARKER).glob("*.txt")):
        previous = None
        for line_number, line in enumerate(read_text(path).splitlines(), 1):
            if not line.strip():
                continue
            try:
                key, width, height, *values = line.strip().rstrip(",").split(",")
                fixations, size = np.array(values, float).reshape(-1, 3), (int(width), int(height))
                name = names[key]
            except ValueError, KeyError:
                raise InputError(
                    f"{path}, line {line_number}: expected an id from images.txt, "
                    "a width and a height, then x, y and ms for each fixation"
                ) from None
            if len(fixations):
                is_carried = previous is not None and _is_same_fixation(
                    *previous, fixations[0], size
                )
                trials.append((name, path.stem, fixations[int(is_carried) :]))
                previous, carried_count = (fixations[-1], size), carried_count + is_carried
    if carried_count:
        log_note(f"{carried_count:,} fixations that began on the previous bird are left out")
    if not trials:
        raise InputError(f"{directory / MARKER} holds no fixations")
    image_names, runs, parts = zip(*trials, strict=True)
    counts = list(map(len, parts))
    table = pd.DataFrame(np.concatenate(parts), columns=["x", "y", "duration_ms"])
    table = table.assign(image=np.repeat(image_names, counts), viewer=np.repeat(runs, counts))
    images = {name: cub_directory / "images" / name for name in sorted(set(image_names))}
    return images, table, {name: name.split("/")[0] for name in images}


def _is_same_fixation(
    first: NDArray[np.float64],
    first_size: tuple[int, int],
    second: NDArray[np.float64],
    second_size: tuple[int, int],
) -> bool:
    """Compare x, y and duration on two images, each centred and scaled to fit a 16:9 screen."""
    positions = [
        (fixation[:2] - (width / 2, height / 2)) / max(height, width * 9 / 16)
        for fixation, (width, height) in ((first, first_size), (second, second_size))
    ]
    is_near = np.abs(positions[0] - positions[1]).max() <= MAX_SCREEN_DISTANCE
    return bool(first[2] == second[2] and (is_near or (first == second).all()))


def read_boxes(directory: Path, images: dict[str, Path]) -> dict[str, Crop]:
    """Crop each image to its bird's bounding box, which roughly aligns the birds."""
    cub_directory = find_cub_directory(directory)
    ids = {name: key for key, name in read_listing(cub_directory / "images.txt").items()}
    boxes, crops = read_listing(cub_directory / "bounding_boxes.txt"), {}
    for name, path in images.items():
        try:
            left, top, width, height = (int(float(token)) for token in boxes[ids[name]].split())
        except KeyError, ValueError:
            raise InputError(
                f"{cub_directory / 'bounding_boxes.txt'} has no box for {name}"
            ) from None
        right, bottom = np.minimum(read_image_size(path), (left + width, top + height)).tolist()
        crops[name] = Crop(path, left, top, right - left, bottom - top)
    return crops


def read_species_labels(directory: Path, names: list[str]) -> pd.DataFrame:
    """Give each image its species' labels, without the nearly constant attributes."""
    cub_directory = find_cub_directory(directory)
    path = cub_directory / "attributes" / "class_attribute_labels_continuous.txt"
    # The published archive has the names next to CUB_200_2011/, not in it.
    listing = next(
        (p for p in (cub_directory, cub_directory.parent) if (p / "attributes.txt").exists()),
        cub_directory,
    )
    attributes = list(read_listing(listing / "attributes.txt").values())
    try:
        has_attribute = np.loadtxt(read_text(path).splitlines()) > PRESENCE_THRESHOLD
        species = np.array([int(name.partition(".")[0]) - 1 for name in names])
        species_fraction = has_attribute[np.unique(species)].mean(axis=0)
        table = pd.DataFrame(has_attribute[species].astype(float), columns=attributes)
    except ValueError, IndexError:
        raise InputError(
            f"{path} must have one row per species and one column per attribute"
        ) from None
    return table.loc[
        :, (species_fraction >= MIN_CLASS_FRACTION) & (species_fraction <= 1 - MIN_CLASS_FRACTION)
    ].assign(image=names)
