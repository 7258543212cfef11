"""A set of scenes: their objects, their sentences, and the groups that a split keeps together."""

import copy
from collections.abc import Sequence
from pathlib import Path
from types import EllipsisType

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pgm_gaze._utils.array_types import Bools, Ints
from pgm_gaze._utils.cross_validation import draw_split_masks
from pgm_gaze._utils.ragged import (
    compute_lengths,
    compute_offsets,
    compute_segment_ids,
    gather_segments,
)
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.io.tables import ColumnKind
from pgm_gaze.scenes.vocabulary import CLIP_ART, Vocabulary

OBJECT_COLUMNS: dict[str, ColumnKind] = {
    "scene": "text",
    "name": "text",
    "x": "number",
    "y": "number",
}
OPTIONAL_OBJECT_COLUMNS: dict[str, ColumnKind] = {
    "category": "text",
    "width": "number",
    "height": "number",
    "count": "number",
    "area": "number",
    "spread": "number",
    "depth": "number",
    "flip": "flag",
    "pose": "text",
    "expression": "text",
}
SENTENCE_COLUMNS: dict[str, ColumnKind] = {"scene": "text", "sentence": "text"}
GROUP_COLUMNS: dict[str, ColumnKind] = {"scene": "text", "group": "text"}

MAX_OBJECTS_PER_SCENE = 1000  # the dense graph then has half a million edges
PEOPLE = ["boy", "girl", "man", "woman", "child", "person", "people", "human", "mike", "jenny"]


class Scenes:
    """An immutable collection of scenes: the `X` of the importance models.

    Indexing with an integer, a slice, an index array or a mask returns the selected scenes.

    Parameters
    ----------
    objects : DataFrame
        The columns of objects.csv: `scene`, `name`, `x`, `y` and the optional ones.
    sentences : DataFrame, optional
        The columns `scene` and `sentence`. Required for fitting and scoring.
    groups : DataFrame, optional
        The columns `scene` and `group`. By default each scene is a separate group.
    sprite_directory : Path, optional
        The clip-art images, for figures.
    vocabulary : Path, default the clip-art vocabulary
        The vocabulary to use where a caller specifies none.
    synthetic : bool, default False
        Whether reports label the scenes as generated.

    Attributes
    ----------
    ids : Index of shape (n_scenes,)
        In order of first appearance in `objects`.
    objects, sentences : DataFrame
        Stably sorted by scene, with the index of the input.
    object_offsets, sentence_offsets : ndarray of shape (n_scenes + 1,)
        The first row of each scene in `objects` and `sentences`, then the row count.
    groups : ndarray of shape (n_scenes,)
        The group index of each scene.

    Examples
    --------
    >>> import pandas as pd
    >>> objects = pd.DataFrame({"scene": [1, 1, 2], "name": ["dog", "kite", "cat"], "x": 0, "y": 0})
    >>> Scenes(objects, pd.DataFrame({"scene": [1], "sentence": ["A dog runs."]}))
    2 scenes, 3 objects, 1 sentences
    """

    def __init__(
        self,
        objects: pd.DataFrame,
        sentences: pd.DataFrame | None = None,
        groups: pd.DataFrame | None = None,
        *,
        sprite_directory: Path | None = None,
        vocabulary: Path = CLIP_ART,
        synthetic: bool = False,
    ) -> None:
        objects = _add_optional_columns(_validate_columns(objects, "objects", OBJECT_COLUMNS))
        self.ids = pd.Index(objects["scene"].unique())
        self.objects, self.object_offsets = self._sort_by_scene(objects, "objects")
        if not len(self):
            raise InputError(f"{_get_table_name(objects, 'objects')} has no rows")
        if self.sizes.max() > MAX_OBJECTS_PER_SCENE:
            raise InputError(
                f"scene {self.ids[self.sizes.argmax()]} has {self.sizes.max()} objects; "
                f"the limit is {MAX_OBJECTS_PER_SCENE}"
            )
        if sentences is None:
            sentences = pd.DataFrame(columns=list(SENTENCE_COLUMNS))
        sentences = _validate_columns(sentences, "sentences", SENTENCE_COLUMNS)
        self.sentences, self.sentence_offsets = self._sort_by_scene(sentences, "sentences")
        self.groups = np.arange(len(self)) if groups is None else self._encode_groups(groups)
        self.sprite_directory, self.synthetic = sprite_directory, synthetic
        self.vocabulary = vocabulary
        self._code_cache: dict[str, tuple[Ints, list[str]]] = {}
        self.membership_cache: dict[Vocabulary, sparse.csr_array] = {}  # see `compute_memberships`

    def _sort_by_scene(self, table: pd.DataFrame, table_name: str) -> tuple[pd.DataFrame, Ints]:
        scene_indices = _find_indices(self.ids, table["scene"])
        if (scene_indices < 0).any():
            row = int(scene_indices.argmin())
            raise InputError(
                f"{_format_row_location(table, table_name, row)}: scene {table['scene'].iloc[row]} "
                f"has no objects. The first scene id in the objects table is {self.ids[0]}"
            )
        row_counts = np.bincount(scene_indices, minlength=len(self.ids))
        return table.iloc[np.argsort(scene_indices, kind="stable")], compute_offsets(row_counts)

    def _encode_groups(self, groups: pd.DataFrame) -> Ints:
        table = _validate_columns(groups, "groups", GROUP_COLUMNS)
        table = table.drop_duplicates(["scene", "group"])
        if (is_duplicate := table["scene"].duplicated().to_numpy()).any():
            row = int(is_duplicate.argmax())
            raise InputError(
                f"{_format_row_location(table, 'groups', row)}: "
                f"scene {table['scene'].iloc[row]} is in two groups"
            )
        rows = _find_indices(pd.Index(table["scene"]), self.ids)
        if (rows < 0).any():
            raise InputError(
                f"{_get_table_name(groups, 'groups')} has no group for scene "
                f"{self.ids[rows.argmin()]}"
            )
        return pd.factorize(table["group"].to_numpy()[rows])[0]

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def shape(self) -> tuple[int]:
        """``(n_scenes,)``, so that scikit-learn's cross-validation indexes scenes like an array."""
        return (len(self),)

    def __getitem__(self, key: int | slice | ArrayLike | tuple[ArrayLike, EllipsisType]) -> Scenes:
        indices = np.atleast_1d(np.arange(len(self))[key])  # type: ignore[index]
        subset = copy.copy(self)
        objects, subset.object_offsets = gather_segments(self.object_offsets, indices)
        sentences, subset.sentence_offsets = gather_segments(self.sentence_offsets, indices)
        subset.objects = self.objects.iloc[objects]
        subset.sentences = self.sentences.iloc[sentences]
        subset.ids, subset.groups = self.ids[indices], self.groups[indices]
        subset._code_cache = {}
        subset.membership_cache = {
            vocabulary: memberships[sentences][:, objects]
            for vocabulary, memberships in self.membership_cache.items()
        }
        return subset

    def __repr__(self) -> str:
        return (
            f"{len(self):,} {'synthetic ' if self.synthetic else ''}scenes, "
            f"{len(self.objects):,} objects, {len(self.sentences):,} sentences"
        )

    @property
    def sizes(self) -> Ints:
        """The object count of each scene, of shape (n_scenes,)."""
        return compute_lengths(self.object_offsets)

    @property
    def sentence_counts(self) -> Ints:
        """The sentence count of each scene, of shape (n_scenes,)."""
        return compute_lengths(self.sentence_offsets)

    @property
    def scene_indices(self) -> Ints:
        """The scene index of each object, of shape (n_objects,)."""
        return compute_segment_ids(self.object_offsets)

    def get_codes(self, column: str) -> tuple[Ints, list[str]]:
        """Factorize a text column of `objects`, ignoring case and spacing.

        Parameters
        ----------
        column : str

        Returns
        -------
        codes : ndarray of shape (n_objects,)
            Indices into `values`.
        values : list of str
            The distinct normalized values, sorted.
        """
        if column not in self._code_cache:
            codes, raw_values = pd.factorize(self.objects[column])
            normalized = np.array([normalize_name(text) for text in raw_values], dtype=object)
            values, inverse = np.unique(normalized, return_inverse=True)
            self._code_cache[column] = inverse[codes], values.tolist()
        return self._code_cache[column]

    def encode(self, column: str, values: Sequence[str]) -> Ints:
        """Look up each object's value of a text column.

        Parameters
        ----------
        column : str
        values : sequence of str
            Normalized, as `get_codes` returns them.

        Returns
        -------
        ndarray of shape (n_objects,)
            Indices into `values`; -1 for a value that is not listed.
        """
        codes, present_values = self.get_codes(column)
        indices = {value: index for index, value in enumerate(values)}
        return np.array([indices.get(value, -1) for value in present_values], np.int64)[codes]

    def split_by_scene(self, rows: NDArray[np.generic]) -> NDArray[np.object_]:
        """Split an array with a row for each object into one array for each scene.

        Parameters
        ----------
        rows : ndarray of shape (n_objects, ...)

        Returns
        -------
        ndarray of shape (n_scenes,) and dtype object
            scikit-learn counts each entry as one sample.
        """
        parts = np.split(rows, self.object_offsets[1:-1])
        return np.fromiter(parts, object, len(parts))

    def is_person(self) -> Bools:
        """Return a mask of shape (n_objects,) of the objects whose name or category is a person."""
        return (self.encode("category", PEOPLE) >= 0) | (self.encode("name", PEOPLE) >= 0)

    def described(self) -> Scenes:
        """Select the scenes that have sentences, and therefore labels.

        Returns
        -------
        Scenes

        Raises
        ------
        InputError
            If no scene has a sentence.
        """
        has_sentences = self.sentence_counts > 0
        if not has_sentences.any():
            raise InputError("no scene has a sentence; sentences are read from sentences.csv")
        return self if has_sentences.all() else self[has_sentences]

    def select_containing(self, name: str) -> tuple[Scenes, Bools]:
        """Select the scenes that contain an object called `name`.

        Parameters
        ----------
        name : str

        Returns
        -------
        subset : Scenes
        has_name : ndarray of shape (n_subset_objects,)
            Mask of the objects with that name.
        """
        name = normalize_name(name)
        check_choice("object", name, self.get_codes("name")[1])
        subset = self[np.unique(self.scene_indices[self.encode("name", [name]) == 0])]
        return subset, subset.encode("name", [name]) == 0

    def split(self, *shares: float, seed: int = 0) -> list[Scenes]:
        """Partition the scenes at random, keeping each group in one part.

        Parameters
        ----------
        *shares : float
            The relative number of groups in each part. Every part gets at least one.
        seed : int, default 0

        Returns
        -------
        list of Scenes
            One for each share.
        """
        return [self[mask] for mask in draw_split_masks(self.groups, shares, seed, "scenes")]


def normalize_name(text: str) -> str:
    """Case-fold `text`, and replace each run of underscores and whitespace with one space."""
    return " ".join(text.casefold().replace("_", " ").split())


def validate_scenes(scenes: object) -> Scenes:
    """Check an estimator's input.

    Parameters
    ----------
    scenes : object

    Returns
    -------
    Scenes
        The argument, if it is a non-empty `Scenes`. Otherwise `InputError` is raised.
    """
    if not isinstance(scenes, Scenes):
        raise InputError(
            f"expected Scenes, from read_scenes or Scenes(objects, sentences), "
            f"not {type(scenes).__name__}"
        )
    if not len(scenes):
        raise InputError("there are no scenes")
    return scenes


def _find_indices(ids: pd.Index, queries: pd.Index | pd.Series) -> Ints:
    """Return the index of each query in `ids`, or -1. Different dtypes are compared as text."""
    if ids.dtype != queries.dtype:
        ids, queries = ids.astype(str), queries.astype(str)
    return ids.get_indexer(queries)


def _get_table_name(table: pd.DataFrame, default: str) -> str:
    return str(table.attrs.get("path", default))


def _format_row_location(table: pd.DataFrame, table_name: str, row: int) -> str:
    return f"{_get_table_name(table, table_name)}, {table.index.name or 'row'} {table.index[row]}"


def _validate_columns(
    table: pd.DataFrame, table_name: str, columns: dict[str, ColumnKind]
) -> pd.DataFrame:
    for name in columns:
        if name not in table:
            raise InputError(f"{table_name} has no column {name!r}; it needs {', '.join(columns)}")
        if (is_missing := table[name].isna().to_numpy()).any():
            location = _format_row_location(table, table_name, int(is_missing.argmax()))
            raise InputError(f"{location}: {name} is NaN")
    return table


def _add_optional_columns(objects: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with every optional column, typed. A missing category defaults to the name."""
    objects = objects.copy()
    for name, kind in {**OBJECT_COLUMNS, **OPTIONAL_OBJECT_COLUMNS}.items():
        if name not in objects:
            objects[name] = "" if kind == "text" else np.nan
        elif kind != "text":
            numbers = pd.to_numeric(objects[name], errors="coerce").astype(float)
            if (is_invalid := (objects[name].notna() & ~(numbers.abs() < 1e100)).to_numpy()).any():
                raise InputError(
                    f"{_format_row_location(objects, 'objects', int(is_invalid.argmax()))}: "
                    f"{name} is {objects[name][is_invalid].iloc[0]}, not a number under 1e100"
                )
            objects[name] = numbers
        elif name != "scene":
            objects[name] = objects[name].astype(object).fillna("").astype(str)
    objects["category"] = objects["category"].where(objects["category"] != "", objects["name"])
    objects["flip"] = objects["flip"] > 0
    return objects
