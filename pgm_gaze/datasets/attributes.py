"""Read and write directories of labelled images."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgm_gaze._utils.progress import log_note
from pgm_gaze.attributes.collection import PAIR_COLUMNS, AttributeData
from pgm_gaze.datasets import gaze
from pgm_gaze.datasets.directories import (
    IMAGE_DIRECTORY,
    SYNTHETIC_MARKER_FILE,
    find_directory_with,
    read_image_table,
    resolve_image_names,
)
from pgm_gaze.datasets.public import cub
from pgm_gaze.datasets.public.downloads import locate_dataset
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.cells import parse_flag
from pgm_gaze.io.table_sources import find_table_file, open_table
from pgm_gaze.io.tables import ColumnKind, read_columns, read_table, unify_spellings
from pgm_gaze.io.text_files import PathLike

LABELS_FILE, ANSWERS_FILE, PAIRS_FILE = "labels.csv", "answers.csv", "pairs.csv"


def read_attributes(data: PathLike, **options: Any) -> AttributeData:
    """Read images with their attribute labels and, if present, their fixations.

    Parameters
    ----------
    data : path-like
        A directory with images/ and labels.csv or answers.csv, or the directory of CUB-GHA.
    **options
        Passed to `GazeData`.

    Returns
    -------
    AttributeData

    Raises
    ------
    InputError
        If the directory has neither layout, or a table is invalid.

    Examples
    --------
    >>> from pathlib import Path
    >>> from PIL import Image
    >>> import pgm_gaze as pg
    >>> Path("shoes/images").mkdir(parents=True)
    >>> Image.new("RGB", (60, 40)).save("shoes/images/a.png")
    >>> _ = Path("shoes/labels.csv").write_text("image,pointy,open\\na.png,yes,0\\n")
    >>> pg.read_attributes("shoes").labels
    array([[1., 0.]])
    """
    directory = locate_dataset(data)
    if has_labels(directory):
        result = _read_data_directory(directory, options)
    elif root := find_directory_with(directory, cub.MARKER):
        images, table, species = cub.read_cub_gha(root)
        images, table = gaze.drop_absent_images(images, table)
        crops = cub.read_boxes(root, images)
        corners = np.array([(crops[name].left, crops[name].top) for name in table["image"]])
        table = table.assign(x=table["x"] - corners[:, 0], y=table["y"] - corners[:, 1])
        labels = cub.read_species_labels(root, list(crops))
        result = AttributeData(crops, labels, table, species, **options)
    else:
        raise InputError(
            f"{directory} contains neither {LABELS_FILE} nor {ANSWERS_FILE}, and is not CUB-GHA"
        )
    gaze.log_exclusions(result)
    return result


def has_labels(directory: Path) -> bool:
    """Test whether a directory has a table of labels or of answers.

    Parameters
    ----------
    directory : Path

    Returns
    -------
    bool
    """
    return (
        find_table_file(directory, LABELS_FILE).exists()
        or find_table_file(directory, ANSWERS_FILE).exists()
    )


def _read_data_directory(directory: Path, options: dict[str, Any]) -> AttributeData:
    images, groups = gaze.read_images_and_groups(directory)
    label_path, answer_path, fixation_path, pair_path = (
        find_table_file(directory, name)
        for name in (LABELS_FILE, ANSWERS_FILE, gaze.FIXATIONS_FILE, PAIRS_FILE)
    )
    answers = read_answers(answer_path) if answer_path.exists() else None
    if answers is None or label_path.exists():
        labels = resolve_image_names(read_labels(label_path), directory / IMAGE_DIRECTORY)
        if answers is not None:
            log_note(f"the labels come from {label_path}, not from {ANSWERS_FILE}")
    else:
        labels = compute_majority_labels(answers)
    fixations = gaze.read_fixations(fixation_path) if fixation_path.exists() else None
    pairs = None
    if pair_path.exists():
        pairs = read_table(pair_path, dict.fromkeys(PAIR_COLUMNS, "text"))
        for column in PAIR_COLUMNS[1:]:
            pairs = resolve_image_names(pairs, directory / IMAGE_DIRECTORY, column)
    tables = [table for table in (labels, fixations, answers) if table is not None]
    used_names = {name for table in tables for name in table["image"].unique()}
    images = {name: path for name, path in images.items() if name in used_names}
    synthetic = (directory / SYNTHETIC_MARKER_FILE).exists()
    return AttributeData(
        images, labels, fixations, groups, pairs, answers, synthetic=synthetic, **options
    )


def read_labels(path: Path) -> pd.DataFrame:
    """Read a label table. A column with an invalid cell is skipped, unless no other remains."""
    source = open_table(path, ["image"])
    original_names = dict(zip(source.header.names, source.header.original_names, strict=True))
    kinds: dict[str, ColumnKind] = dict.fromkeys(filter(None, original_names), "raw")
    table = read_columns(source, kinds | {"image": "text"}, ["image"])
    labels, errors = table[["image"]].copy(), []
    for name in table.columns.drop("image"):
        values = table[name].map(parse_flag).astype(float)
        if (is_invalid := values.isna() & (table[name] != "")).any():
            line = is_invalid.idxmax()
            errors.append(
                f"line {line}: {original_names[name]} is {table[name][line]!r}, not 1, 0 or empty"
            )
        else:
            labels[original_names[name]] = values
    if errors and labels.shape[1] == 1:
        raise InputError(f"{path}, {errors[0]}")
    for error in errors:
        log_note(f"{path}, {error}; that column is left out")
    return labels


def read_answers(path: Path) -> pd.DataFrame:
    """Read the answers that are neither empty nor flagged as invalid."""
    optional: dict[str, ColumnKind] = {"viewer": "id", "answer": "flag", "valid": "flag"}
    optional |= dict.fromkeys(["trial", "response_ms", "flag", "source"], "text")  # from a study
    table = read_image_table(path, {"image": "text", "attribute": "text"}, optional)
    if "answer" not in table or table["answer"].isna().all():
        raise InputError(f"{path} has no column answer, or no answer in it")
    table["attribute"] = unify_spellings(table["attribute"])
    table = table[table["answer"].notna() & (table.get("valid", 1) != 0)]
    if table.empty:
        raise InputError(f"{path}: every answer is flagged as not valid")
    return table


def compute_majority_labels(answers: pd.DataFrame) -> pd.DataFrame:
    """Label each image by majority, with one vote for each viewer. A tie gives NaN."""
    keys = ["image", "attribute"]
    voter = answers.get("viewer", pd.Series("", answers.index))
    voter = voter.mask(voter == "", answers.index.astype(str))
    votes = answers.groupby([*keys, voter], sort=False)["answer"].mean()
    yes_fraction = votes.groupby(keys, sort=False).mean()
    if tie_count := int((yes_fraction == 0.5).sum()):
        log_note(
            f"{tie_count:,} of {len(yes_fraction):,} labels are unknown, because the answers tie"
        )
    labels = yes_fraction.round().mask(yes_fraction == 0.5).unstack(sort=False)
    if "image" in labels:
        raise InputError("an attribute cannot be called image")
    return labels.reset_index()


def write_attributes(
    data: AttributeData, directory: PathLike, extra_tables: dict[str, pd.DataFrame] | None = None
) -> None:
    """Write a directory for `read_attributes`, with `extra_tables`. No file is replaced."""
    labels = pd.DataFrame(data.labels, columns=data.attributes).astype("Int64")
    labels.insert(0, "image", data.names)
    tables = {ANSWERS_FILE: data.answers} if len(data.answers) else {LABELS_FILE: labels}
    gaze.write_gaze(data, directory, tables | (extra_tables or {}))
