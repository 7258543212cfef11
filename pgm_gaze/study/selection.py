"""Select the images to ask about: clear positives, clear negatives and doubtful cases."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_gaze._utils.progress import log_note
from pgm_gaze.datasets.directories import resolve_image_names
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.io.cells import FLAGS, normalize_column_name
from pgm_gaze.io.table_sources import open_table
from pgm_gaze.io.tables import ColumnKind, read_columns, unify_spellings
from pgm_gaze.vision.image_files import index_images_by_name

ITEM_KINDS = "positive", "negative", "doubtful"


def select_items(
    image_directory: Path,
    scores_path: Path | None,
    attributes: Sequence[str],
    counts: tuple[int, int, int],
    boundary: float | None,
    seed: int,
) -> pd.DataFrame:
    """Select each attribute's images by their scores or, without scores, at random.

    Parameters
    ----------
    image_directory : Path
    scores_path : Path or None
        A table of `image,attribute,score`, or of `image` and a column for each attribute.
    attributes : sequence of str
        If empty, all attributes that have scores.
    counts : tuple of 3 int
        The number of images of each of `ITEM_KINDS`, per attribute.
    boundary : float or None
        The score that separates positives from negatives. By default it follows their range.
    seed : int
        Breaks ties between scores.

    Returns
    -------
    DataFrame
        With the columns `attribute`, `image`, `kind` and `score`.
    """
    if not sum(counts):
        raise InputError("--positive, --negative and --doubtful are all 0: select an image")
    if scores_path:
        table = resolve_image_names(_read_scores(scores_path), image_directory)
        table["attribute"] = unify_spellings(table["attribute"])
        normalized_names = table["attribute"].map(normalize_column_name)
        for name in attributes:
            check_choice("attribute", normalize_column_name(name), normalized_names.unique())
        if attributes:
            table = table[normalized_names.isin(map(normalize_column_name, attributes))]
    elif attributes and all(name.strip() for name in attributes):
        image_names = index_images_by_name(image_directory)
        pairs = [(name.strip(), image) for name in attributes for image in image_names]
        table = pd.DataFrame(pairs, columns=["attribute", "image"]).assign(score=np.nan)
        table["attribute"] = unify_spellings(table["attribute"])
    else:
        raise InputError("specify --scores, or an attribute's name with --attribute")
    check_attribute_names(table["attribute"])
    table = table.drop_duplicates(["image", "attribute", "score"])
    if (is_duplicate := table.duplicated(["image", "attribute"])).any():
        row = table[is_duplicate].iloc[0]
        raise InputError(
            f"{scores_path}, line {row.name}: {row['image']} has two scores for {row['attribute']}"
        )
    selections = []
    for attribute, rows in table.groupby("attribute", sort=False):
        shuffled_rows = rows.sort_values("image").sample(frac=1, random_state=seed)
        ranked_rows = shuffled_rows.sort_values("score", ascending=False, kind="stable")
        selections.append(_select_rows(str(attribute), ranked_rows, counts, boundary))
    return pd.concat(selections)[["attribute", "image", "kind", "score"]].reset_index(drop=True)


def check_attribute_names(attributes: pd.Series) -> None:
    """Raise InputError if one of `attributes` collides with the tables' column `image`."""
    if "image" in map(normalize_column_name, attributes.unique()):
        raise InputError("an attribute cannot be named 'image'")


def _read_scores(path: Path) -> pd.DataFrame:
    """Return `image,attribute,score`, indexed by line number, from a long or a wide table."""
    source = open_table(path, ["image"])
    names = [name for name in source.header.names if name]
    if "attribute" in names:
        column = "probability" if "probability" in names and "score" not in names else "score"
        if column not in names:
            raise InputError(f"{path} has a column attribute, so it needs score or probability too")
        column_kinds: dict[str, ColumnKind] = {
            "image": "text",
            "attribute": "text",
            column: "measure",
        }
        table = read_columns(source, column_kinds, ["image", "attribute"])
        scores = table.rename(columns={column: "score"})
    else:
        table = read_columns(source, dict.fromkeys(names, "raw"), ["image"])
        column_kinds = {"image": "text"}
        for name in table.columns.drop("image"):
            cells = table[name][table[name] != ""]
            if cells.str.lower().isin(FLAGS).all():
                column_kinds[name] = "flag"
            elif cells.str.match(r"\W?\W?\d").mean() > 0.5:
                column_kinds[name] = "measure"
            else:
                log_note(f"{path}: the column {name!r} contains no scores, and is ignored")
        original_names = dict(zip(source.header.names, source.header.original_names, strict=True))
        scores = read_columns(source, column_kinds).melt(
            "image", var_name="attribute", value_name="score", ignore_index=False
        )
        scores["attribute"] = scores["attribute"].map(original_names)
    scores = scores.dropna(subset="score")
    if scores.empty:
        raise InputError(f"{path} contains no scores")
    scores.attrs["path"] = str(path)
    return scores


def _select_rows(
    attribute: str, ranked_rows: pd.DataFrame, counts: tuple[int, int, int], boundary: float | None
) -> pd.DataFrame:
    scores, row_count = ranked_rows["score"].to_numpy(), min(len(ranked_rows), sum(counts))
    if row_count < sum(counts):
        log_note(f"{attribute} has only {row_count} images, not {sum(counts)}, so all are selected")
    if np.isnan(scores).all():
        return ranked_rows[:row_count].assign(kind="")
    scaled_counts = np.diff(np.rint(np.cumsum([0, *counts]) * row_count / sum(counts))).astype(int)
    positive_count, negative_count, doubtful_count = scaled_counts
    boundary = _infer_boundary(scores) if boundary is None else boundary
    positives, middle, negatives = np.split(
        np.arange(len(scores)), [positive_count, len(scores) - negative_count]
    )
    rank_distances = np.abs(middle + 0.5 - (scores > boundary).sum())  # ties come from both sides
    order = np.lexsort([rank_distances, np.abs(scores[middle] - boundary)])
    doubtful = np.sort(middle[order[:doubtful_count]])
    if error_count := (scores[positives] <= boundary).sum() + (scores[negatives] >= boundary).sum():
        log_note(
            f"{attribute}: {error_count} of the positives and negatives are on the wrong side of "
            f"the boundary {boundary:g}"
        )
    selected_rows = ranked_rows.iloc[np.concatenate([positives, negatives, doubtful])]
    return selected_rows.assign(kind=np.repeat(ITEM_KINDS, scaled_counts))


def _infer_boundary(scores: NDArray[np.float64]) -> float:
    """Return 0.5 for probabilities, 0 for signed margins, and otherwise the midrange."""
    low, high = scores.min(), scores.max()
    return 0.5 if low >= 0 and high <= 1 else 0.0 if low < 0 < high else float(low + high) / 2
