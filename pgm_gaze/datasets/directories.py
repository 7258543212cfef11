"""File names and checks that all kinds of data directory share."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
from PIL import Image

from pgm_gaze.exceptions import InputError
from pgm_gaze.io.outputs import check_outputs, write_directory_atomically
from pgm_gaze.io.table_sources import FALLBACK_SUFFIXES, SUFFIXES, find_table_file
from pgm_gaze.io.table_writing import write_table
from pgm_gaze.io.tables import ColumnKind, read_table
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.vision.image_files import match_images
from pgm_gaze.vision.images import ImageLike, read_image

GROUPS_FILE, IMAGE_DIRECTORY = "groups.csv", "images"
SYNTHETIC_MARKER_FILE = "SYNTHETIC.txt"
TABLE_STEMS = "objects", "sentences", "groups", "fixations", "answers", "pairs", "items"


def write_data_directory(
    directory: PathLike,
    tables: Mapping[str, pd.DataFrame],
    images: Mapping[str, ImageLike],
    is_synthetic: bool,
) -> None:
    """Write tables and images, each by its file name, atomically and without replacing a file."""
    check_new_entries(directory, [IMAGE_DIRECTORY, *tables] if images else tables)
    with write_directory_atomically(directory) as staging_directory:
        for name, image in images.items():
            (staging_directory / IMAGE_DIRECTORY).mkdir(exist_ok=True)
            Image.fromarray(read_image(image)).save(staging_directory / IMAGE_DIRECTORY / name)
        for name, table in tables.items():
            write_table(staging_directory / name, table)
        if is_synthetic:
            (staging_directory / SYNTHETIC_MARKER_FILE).write_text(
                "This data was generated. Results on it are marked as synthetic for as long as "
                "this file\nis here.\n"
            )


def check_new_entries(directory: PathLike, names: Iterable[str]) -> None:
    """Raise InputError if a directory already has one of these entries.

    Parameters
    ----------
    directory : path-like
    names : iterable of str
        A name that ends in .csv stands for that table under any supported suffix.
    """
    directory = Path(directory)
    check_outputs(
        find_table_file(directory, n) if n.endswith(".csv") else directory / n for n in names
    )


def check_table_name(path: Path) -> None:
    """Raise InputError if readers of a data directory would confuse an output with its table.

    Parameters
    ----------
    path : Path
        The output file.
    """
    stem = path.name.lower().partition(".")[0]
    # Elsewhere, labels.csv is a usual name for a result.
    is_labels = stem == "labels" and (path.parent / IMAGE_DIRECTORY).is_dir()
    if (is_labels or stem in TABLE_STEMS) and path.name.lower().endswith(
        SUFFIXES + FALLBACK_SUFFIXES
    ):
        table_path = find_table_file(path.parent, f"{stem}.csv")
        if table_path.exists() and not (path.exists() and table_path.samefile(path)):
            raise InputError(
                f"{table_path} is a table of a data directory, and {path.name} would conflict "
                "with it: choose another output path"
            )


def find_directory_with(directory: Path, marker: str) -> Path | None:
    """Find the directory that contains `marker`, up to two levels deep, as archives unpack."""
    for depth in range(3):
        for path in sorted(directory.glob("*/" * depth + marker)):
            return path.parents[marker.count("/")]
    return None


def read_image_table(
    path: Path,
    required: Mapping[str, ColumnKind],
    optional: Mapping[str, ColumnKind] | None = None,
    *,
    keep_others: bool = False,
) -> pd.DataFrame:
    """Apply `read_table` to a table of a data directory, and resolve its column image."""
    table = read_table(path, required, optional, keep_others=keep_others)
    return resolve_image_names(table, path.parent / IMAGE_DIRECTORY)


def resolve_image_names(
    table: pd.DataFrame, image_directory: Path, column: str = "image"
) -> pd.DataFrame:
    """Replace the image names in a table by the matching files' relative paths.

    Parameters
    ----------
    table : DataFrame
        From `read_table` or `read_columns`.
    image_directory : Path
    column : str
        The column of image names.

    Returns
    -------
    DataFrame
        A copy, with the names that `index_images_by_name` uses.

    Raises
    ------
    InputError
        If no file matches a name.
    """
    files = match_images(table[column].unique(), image_directory)
    if (unmatched := table[column][~table[column].isin(files)]).size:
        raise InputError(
            f"{table.attrs['path']}, line {unmatched.index[0]}: "
            f"{image_directory} has no {unmatched.iloc[0]!r}"
        )
    names = {name: file.relative_to(image_directory).as_posix() for name, file in files.items()}
    return table.assign(**{column: table[column].map(names)})
