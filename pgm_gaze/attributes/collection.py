"""A data set of images with attribute labels and the viewers' fixations."""

from collections.abc import Hashable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.progress import log_note
from pgm_gaze.attributes.features.image_set import ImageSet
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.collection import GazeData
from pgm_gaze.gaze.fixation_table import COLUMNS
from pgm_gaze.io.cells import normalize_column_name
from pgm_gaze.vision.images import ImageLike

PAIR_COLUMNS = ["attribute", "more", "less"]
ANSWER_COLUMNS = ["image", "attribute", "viewer", "answer"]


class AttributeData(GazeData):
    """Images with attribute labels and, optionally, fixations.

    Attribute names are compared without regard to case, spaces and hyphens.

    Parameters
    ----------
    images : mapping of str to path-like or ndarray
        The images, by name.
    labels : DataFrame
        The column ``image``, and one column per attribute with 1, 0 or NaN (unknown).
    fixations : DataFrame, optional
        The columns of ``fixations.csv``. A fixation applies to the attribute in its ``attribute``
        column or, if that is empty, to all attributes.
    groups : mapping of str to hashable, optional
        The group of each image name. A split keeps a group together.
    pairs : DataFrame, optional
        The columns ``attribute,more,less``: ordered pairs of images, for the method ``"se"``.
    answers : DataFrame, optional
        The columns ``image,attribute,viewer,answer``, for `find_schools`.
    **options
        The keyword arguments of `GazeData`.

    Attributes
    ----------
    attributes : list of str
        The attribute names.
    labels : ndarray of shape (n_images, n_attributes)
        1, 0 or NaN.

    Examples
    --------
    >>> import numpy as np, pandas as pd, pgm_gaze as pg
    >>> images = {name: np.zeros((20, 20, 3), np.uint8) for name in "abc"}
    >>> data = pg.AttributeData(images, pd.DataFrame({"image": ["a", "c"], "pointy": [1, 0]}))
    >>> data.labels_of("pointy").tolist()
    [1.0, nan, 0.0]
    """

    PER_IMAGE = (*GazeData.PER_IMAGE, "labels", "image_set")

    def __init__(
        self,
        images: Mapping[str, ImageLike],
        labels: pd.DataFrame,
        fixations: pd.DataFrame | None = None,
        groups: Mapping[str, Hashable] | None = None,
        pairs: pd.DataFrame | None = None,
        answers: pd.DataFrame | None = None,
        **options: Any,
    ) -> None:
        fixations = pd.DataFrame(columns=list(COLUMNS)) if fixations is None else fixations
        super().__init__(images, fixations, groups, **options)
        self.image_set = ImageSet(self.images)
        self.pairs = pd.DataFrame(columns=PAIR_COLUMNS) if pairs is None else pairs
        self.answers = pd.DataFrame(answers).reindex(columns=ANSWER_COLUMNS)
        self.attributes = [str(name) for name in labels if name != "image"]
        self.labels = _build_label_matrix(labels, self.names)
        if not set(PAIR_COLUMNS) <= set(self.pairs):
            raise InputError(f"pairs must have the columns {', '.join(PAIR_COLUMNS)}")
        if missing := {*self.pairs["more"], *self.pairs["less"]} - set(images):
            raise InputError(f"pairs refers to the image {missing.pop()!r}, which is not in images")
        keys = set(map(normalize_column_name, self.attributes))
        if len(keys) < len(self.attributes):
            raise InputError("two columns of labels differ only in case, spaces or hyphens")
        referenced = {*self.fixations["attribute"].unique(), *self.pairs["attribute"]} - {""}
        if unlabelled := sorted(n for n in referenced if normalize_column_name(n) not in keys):
            log_note(f"fixations or pairs refer to attributes without labels: {unlabelled}")

    def __repr__(self) -> str:
        return f"{super().__repr__()}, labelled for {len(self.attributes)} attributes"

    def replace_labels(self, labels: Floats) -> Self:
        """Return a shallow copy with `labels`, of shape (n_images, n_attributes)."""
        result = copy(self)
        result.labels = labels
        return result

    def labels_of(self, attribute: str) -> Floats:
        """Return the labels of one attribute.

        Parameters
        ----------
        attribute : str

        Returns
        -------
        ndarray of shape (n_images,)
            1, 0 or NaN. All are NaN if `attribute` is not in `attributes`.
        """
        for name, labels in zip(self.attributes, self.labels.T, strict=True):
            if normalize_column_name(name) == normalize_column_name(attribute):
                return labels
        return np.full(len(self), np.nan)

    def has_specific_gaze(self, attribute: str) -> bool:
        """Test whether any fixation names `attribute` in its ``attribute`` column."""
        return bool(_match_attribute(self.fixations, attribute).any())

    def gaze_for(self, attribute: str) -> Self:
        """Select the fixations that apply to one attribute.

        Parameters
        ----------
        attribute : str

        Returns
        -------
        AttributeData
            The same images, with the fixations whose ``attribute`` is `attribute` or empty.
        """
        return self.where(
            (self.fixations["attribute"] == "") | _match_attribute(self.fixations, attribute)
        )

    def answers_for(self, attribute: str) -> pd.DataFrame:
        """Select the answers of identified viewers for one attribute.

        Parameters
        ----------
        attribute : str

        Returns
        -------
        DataFrame
            The columns ``viewer,image,answer``, with each viewer's last answer for each image.
        """
        rows = self.answers[_match_attribute(self.answers, attribute)].dropna()
        rows = rows[["viewer", "image", "answer"]].astype(
            {"viewer": str, "image": str, "answer": bool}
        )
        rows = rows[rows["image"].isin(self.names) & (rows["viewer"] != "")]
        return rows.drop_duplicates(["viewer", "image"], keep="last")

    def select_labelled(self, attribute: str) -> Self:
        """Return the images that have a label for `attribute`, with the fixations for it."""
        return self[~np.isnan(self.labels_of(attribute))].gaze_for(attribute)

    def get_pair_indices(self, attribute: str) -> Ints:
        """Return the image indices of ``more`` and ``less``, with shape (n_pairs, 2)."""
        pairs, names = self.pairs[_match_attribute(self.pairs, attribute)], pd.Index(self.names)
        indices = np.column_stack([names.get_indexer(pairs[end]) for end in PAIR_COLUMNS[1:]])
        return indices[(indices >= 0).all(axis=1)]


def validate_attribute_data(data: object) -> AttributeData:
    """Return `data`, or raise InputError if it is not an AttributeData."""
    if not isinstance(data, AttributeData):
        raise InputError(
            "expected AttributeData, from read_attributes or AttributeData(images, labels), "
            f"not {type(data).__name__}"
        )
    return data


def _match_attribute(table: pd.DataFrame, attribute: str) -> pd.Series:
    """Return a mask of the rows for `attribute`. Names are normalized like column names."""
    column, key = table["attribute"], normalize_column_name(attribute)
    return column.isin([name for name in column.unique() if normalize_column_name(name) == key])


def _build_label_matrix(labels: pd.DataFrame, image_names: NDArray[np.str_]) -> Floats:
    """Validate `labels`, and return its values with one row per entry of `image_names`."""
    source = labels.attrs.get("path", "labels")
    if "image" not in labels or labels.shape[1] < 2:
        raise InputError(f"{source} must have the column 'image', and one column per attribute")
    image, values = labels["image"].astype(str), labels.drop(columns="image")
    errors = {
        "there is no such image": ~image.isin(image_names),
        "a label must be 1, 0 or empty": ~(values.isin([0, 1]) | values.isna()).all(axis=1),
        "the image has both labels, 1 and 0, for one attribute": (
            values.groupby(image).transform("nunique") > 1
        ).any(axis=1),
    }
    for message, is_invalid in errors.items():
        if is_invalid.any():
            name = image[is_invalid].iloc[0]
            raise InputError(f"{source}, line {is_invalid.idxmax()}, {name!r}: {message}")
    return values.astype(float).groupby(image).first().reindex(image_names).to_numpy()
