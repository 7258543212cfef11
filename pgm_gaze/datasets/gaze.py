"""Read and write directories of images and fixations."""

from pathlib import Path
from typing import Any

import pandas as pd

from pgm_gaze._utils.progress import log_note
from pgm_gaze.datasets.directories import (
    GROUPS_FILE,
    IMAGE_DIRECTORY,
    SYNTHETIC_MARKER_FILE,
    find_directory_with,
    read_image_table,
    write_data_directory,
)
from pgm_gaze.datasets.public import cub, osie
from pgm_gaze.datasets.public.downloads import locate_dataset
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.collection import GazeData
from pgm_gaze.gaze.fixation_table import (
    COLUMNS,
    OPTIONAL_COLUMNS,
    get_condition_names,
    rename_reserved,
)
from pgm_gaze.gaze.validity import format_exclusions
from pgm_gaze.io.table_sources import SUFFIXES, find_table_file
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.vision.image_files import index_images_by_name

FIXATIONS_FILE = "fixations.csv"


def read_gaze(data: PathLike, **options: Any) -> GazeData:
    """Read images with their fixations.

    Parameters
    ----------
    data : path-like
        A directory with images/ and fixations.csv, or the directory of OSIE or CUB-GHA.
    **options
        Passed to `GazeData`.

    Returns
    -------
    GazeData

    Raises
    ------
    InputError
        If the directory has none of these layouts, or a table is invalid.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> data = pg.read_gaze("osie/data")  # doctest: +SKIP
    """
    directory, groups = locate_dataset(data), None
    if (path := find_table_file(directory, FIXATIONS_FILE)).exists():
        images, groups = read_images_and_groups(directory)
        table = read_fixations(path)
    elif root := find_directory_with(directory, osie.MARKER):
        images, table = osie.read_osie(root)
    elif root := find_directory_with(directory, cub.MARKER):
        images, table, groups = cub.read_cub_gha(root)
    else:
        raise InputError(
            f"{directory} contains no {FIXATIONS_FILE}, and is neither OSIE nor CUB-GHA. "
            "'pgm-gaze gaze convert' creates that table from a tracker's export"
        )
    images, table = drop_absent_images(images, table)
    result = GazeData(
        images, table, groups, synthetic=(directory / SYNTHETIC_MARKER_FILE).exists(), **options
    )
    log_exclusions(result)
    return result


def read_fixations(path: Path) -> pd.DataFrame:
    """Read the fixation table of a data directory, with its other columns as conditions."""
    table = read_image_table(path, COLUMNS, OPTIONAL_COLUMNS, keep_others=True)
    return rename_reserved(table, exempt_names=COLUMNS | OPTIONAL_COLUMNS)


def drop_absent_images(
    images: dict[str, Path], table: pd.DataFrame
) -> tuple[dict[str, Path], pd.DataFrame]:
    """Drop the images whose files are missing, so that part of a public set can be read."""
    if absent := [name for name, path in images.items() if not path.exists()]:
        log_note(
            f"{len(absent):,} images of the data set are missing ({absent[0]}), and are skipped"
        )
        images = {name: path for name, path in images.items() if path.exists()}
    return images, table[table["image"].isin(images)]


def log_exclusions(data: GazeData) -> None:
    """Log how many fixations were excluded, by cause."""
    if summary := format_exclusions(data.left_out):
        total = len(data.fixations) + sum(data.left_out.values())
        log_note(f"of {total:,} fixations these are left out: {summary}")


def list_gaze_files(data: PathLike, gaze: GazeData) -> list[Path]:
    """List the input files of a gaze directory, which no output may replace.

    Parameters
    ----------
    data : path-like
        As for `read_gaze`.
    gaze : GazeData
        The result of reading `data`.

    Returns
    -------
    list of Path
    """
    directory = locate_dataset(data)
    public_files = [*directory.glob(f"**/{osie.MARKER}"), *directory.glob(f"**/{cub.MARKER}/*.txt")]
    images = [getattr(image, "path", image) for image in gaze.images]
    tables = [path for path in directory.glob("*") if path.name.lower().endswith(SUFFIXES)]
    return [*tables, *public_files, *(image for image in images if isinstance(image, Path))]


def read_images_and_groups(directory: Path) -> tuple[dict[str, Path], dict[str, str] | None]:
    """Return the image files by their paths below images/, and their groups, if specified."""
    if not (directory / IMAGE_DIRECTORY).is_dir():
        raise InputError(f"{directory} has no subdirectory {IMAGE_DIRECTORY}/")
    images = index_images_by_name(directory / IMAGE_DIRECTORY)
    if not (path := find_table_file(directory, GROUPS_FILE)).exists():
        return images, None
    table = read_image_table(path, {"image": "text", "group": "text"})
    if (is_conflict := table.groupby("image")["group"].transform("nunique") > 1).any():
        raise InputError(f"{path}, line {is_conflict.idxmax()}: the image is in two groups")
    return images, dict(zip(table["image"], table["group"], strict=True))


def write_gaze(
    data: GazeData, directory: PathLike, tables: dict[str, pd.DataFrame] | None = None
) -> None:
    """Write a directory for `read_gaze`, with additional `tables`. No file is replaced."""
    columns = [name for name in COLUMNS | OPTIONAL_COLUMNS if name in data.fixations]
    columns += get_condition_names(data.fixations)
    fixations = data.fixations[[name for name in columns if (data.fixations[name] != "").any()]]
    images = dict(zip(data.names, data.images, strict=True))
    write_data_directory(
        directory, {FIXATIONS_FILE: fixations, **(tables or {})}, images, data.synthetic
    )
