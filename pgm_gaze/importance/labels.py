"""Importance labels: the fraction of a scene's sentences that mention an object."""

import numpy as np
import pandas as pd

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.progress import log_note
from pgm_gaze.exceptions import InputError
from pgm_gaze.importance.options import THRESHOLD
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.scenes.collection import Scenes, validate_scenes
from pgm_gaze.scenes.mentions import compute_memberships
from pgm_gaze.scenes.vocabulary import Vocabulary, read_vocabulary

VocabularyLike = Vocabulary | PathLike | None


def resolve_vocabulary(vocabulary: VocabularyLike, scenes: Scenes) -> Vocabulary:
    """Return `vocabulary`, reading it if it is a path. None selects `scenes.vocabulary`."""
    if isinstance(vocabulary, tuple):
        return vocabulary
    return read_vocabulary(vocabulary or scenes.vocabulary)


def compute_importance(scenes: Scenes, vocabulary: VocabularyLike = None) -> Floats:
    """Compute each object's mean membership in the sentences of its scene.

    Parameters
    ----------
    scenes : Scenes
    vocabulary : path-like or tuple of VocabularyEntry, default `scenes.vocabulary`

    Returns
    -------
    ndarray of shape (n_objects,)
        NaN in a scene without sentences.
    """
    totals = compute_memberships(scenes, resolve_vocabulary(vocabulary, scenes)).sum(axis=0)
    sentence_counts = scenes.sentence_counts.repeat(scenes.sizes)
    return totals / np.where(sentence_counts > 0, sentence_counts, np.nan)


def is_important(importance: Floats, threshold: float) -> Bools:
    """Test elementwise whether `importance` is at least `threshold`."""
    if isinstance(threshold, str) or not 0 < threshold <= 1:
        raise InputError(f"threshold must be a number above 0 and at most 1, not {threshold!r}")
    return importance >= threshold - 1e-9  # so that 2 / 6 reaches 1 / 3 despite rounding


def build_importance_table(
    scenes: Scenes, importance: Floats, labels: Bools | Ints
) -> pd.DataFrame:
    """Build the table that `label_importance` documents, from arrays of shape (n_objects,)."""
    return pd.DataFrame(
        {
            "scene": scenes.objects["scene"].array,
            "object": np.arange(len(importance)) - scenes.object_offsets[scenes.scene_indices],
            "name": scenes.objects["name"].array,
            "importance": importance,
            "important": pd.arrays.IntegerArray(labels.astype(np.int64), np.isnan(importance)),
        },
        index=scenes.objects.index,
    )


def label_importance(
    scenes: Scenes, vocabulary: VocabularyLike = None, threshold: float = THRESHOLD
) -> pd.DataFrame:
    """Measure each object's importance from the sentences of its scene.

    Parameters
    ----------
    scenes : Scenes
    vocabulary : path-like or tuple of VocabularyEntry, default `scenes.vocabulary`
        The phrases that name each object.
    threshold : float, default 1/3
        The minimum importance of an important object.

    Returns
    -------
    DataFrame
        A row for each object, with the index of `scenes.objects` and the columns `scene`, `object`
        (the index within the scene), `name`, `importance` (the fraction of sentences that mention
        it) and `important` (0 or 1). The last two are missing in a scene without sentences.

    Examples
    --------
    >>> objects = pd.DataFrame({"scene": 1, "name": ["dog", "kite"], "x": 0, "y": 0})
    >>> sentences = pd.DataFrame({"scene": 1, "sentence": ["A dog runs.", "It is sunny."]})
    >>> label_importance(Scenes(objects, sentences))
       scene  object  name  importance  important
    0      1       0   dog         0.5          1
    1      1       1  kite         0.0          0
    """
    importance = compute_importance(validate_scenes(scenes), vocabulary)
    return build_importance_table(scenes, importance, is_important(importance, threshold))


def select_labelled_scenes(scenes: Scenes, vocabulary: VocabularyLike = None) -> Scenes:
    """Select the scenes with sentences, and log notes on the others and on unmentioned names.

    Parameters
    ----------
    scenes : Scenes
    vocabulary : path-like or tuple of VocabularyEntry, default `scenes.vocabulary`

    Returns
    -------
    Scenes
    """
    labelled = scenes.described()
    if len(labelled) < len(scenes):
        log_note(f"{len(scenes) - len(labelled):,} scenes have no sentences, and so no labels")
    codes, names = labelled.get_codes("name")
    totals = np.bincount(codes, compute_importance(labelled, vocabulary))
    if unmentioned := [name for name, total in zip(names, totals, strict=True) if total == 0]:
        log_note(
            f"no sentence mentions {len(unmentioned)} of the object names "
            f"({', '.join(unmentioned[:5])})"
        )
    return labelled


def average_by_category(scenes: Scenes, importance: Floats) -> pd.Series:
    """Average the importance of each category's objects.

    Parameters
    ----------
    scenes : Scenes
    importance : ndarray of shape (n_objects,)

    Returns
    -------
    Series
        Indexed by category, in descending order of the mean.
    """
    codes, categories = scenes.get_codes("category")
    means = pd.Series(importance).groupby(np.array(categories)[codes]).mean()
    return means.dropna().sort_values(ascending=False)
