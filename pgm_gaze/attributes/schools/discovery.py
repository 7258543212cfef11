"""Find schools of thought: clusters of viewers who interpret an attribute alike."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze.attributes.clustering import compute_cluster_labels
from pgm_gaze.attributes.collection import AttributeData, validate_attribute_data
from pgm_gaze.attributes.methods.templates import compute_gaze_density
from pgm_gaze.attributes.options import CELL_COUNT
from pgm_gaze.attributes.schools.clustering import find_significant_clusters
from pgm_gaze.attributes.schools.factorisation import (
    Factorization,
    embed_viewers,
    fit_factorization,
)
from pgm_gaze.exceptions import InputError, check_choice, check_count
from pgm_gaze.vision.images import compute_fingerprint

MIN_TRIAL_COUNT = 5  # viewers with fewer are assigned to schools, but do not define them
MAP_CLUSTER_COUNT = 4  # per answer
BLUR_FRACTION = 0.06  # of the image's side
ANSWER_WEIGHT, GAZE_WEIGHT = 0.25, 5.0  # soft assignments vary little, so they are scaled up


@dataclass(frozen=True)
class Schools:
    """The result of `find_schools`. Its length is the number of schools.

    Attributes
    ----------
    attribute : str
    members : Series
        The school of each viewer, from 0 for the largest.
    """

    attribute: str
    members: pd.Series
    image_fingerprints: pd.Index  # another data set may use the same names for other images
    map_centres: list[Floats]  # of the gaze maps for no and for yes; empty if gaze is not used
    factorization: Factorization
    centres: Floats  # (n_schools, RANK)

    def __len__(self) -> int:
        return len(self.centres)

    def place(self, data: AttributeData) -> pd.Series:
        """Assign viewers to their nearest schools.

        Parameters
        ----------
        data : AttributeData
            It may have new viewers and new images.

        Returns
        -------
        Series
            The school index, by viewer.
        """
        trials, maps = collect_trials(data, self.attribute, bool(self.map_centres))
        viewers, viewer_ids = pd.factorize(trials["viewer"], sort=True)
        images = self.image_fingerprints.get_indexer(_map_fingerprints(data, trials["image"]))
        entries = _encode_trials(trials, maps, self.map_centres)
        embedding = embed_viewers(self.factorization, viewers, images, entries)
        nearest = np.square(embedding[:, None] - self.centres).sum(axis=2).argmin(axis=1)
        return pd.Series(nearest, viewer_ids.rename("viewer"), name="school")


@limit_blas_threads()
def find_schools(
    data: AttributeData,
    attribute: str,
    source: str = "gaze",
    count: int | None = None,
    seed: int = 0,
) -> Schools:
    """Cluster the viewers by how they interpret an attribute.

    Parameters
    ----------
    data : AttributeData
        Its answers, and for ``source="gaze"`` its fixations, must identify their viewers.
    attribute : str
    source : {"gaze", "answers"}, default "gaze"
        Use the gaze maps with the answers, or the answers alone.
    count : int, optional
        The number of schools. By default a significance test selects it, from 1 to 6.
    seed : int, default 0

    Returns
    -------
    Schools
        ``members`` is a Series of each viewer's school, and ``place(data)`` assigns new viewers.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> data, _ = pg.sample_schools(120, schools=2)
    >>> pg.find_schools(data, "formal").members.value_counts().tolist()
    [12, 12]
    """
    check_choice("source", source, ("gaze", "answers"))
    check_count("count", 1 if count is None else count, 1)
    trials, maps = collect_trials(data, attribute, source == "gaze")
    mask = trials.groupby("viewer")["image"].transform("size").to_numpy() >= MIN_TRIAL_COUNT
    trials, maps = trials[mask], maps[mask]
    viewers, viewer_ids = pd.factorize(trials["viewer"], sort=True)
    if len(viewer_ids) < (min_viewer_count := max(count or 2, 2)):
        raise InputError(
            f"finding schools requires {min_viewer_count} viewers with at least "
            f"{MIN_TRIAL_COUNT} trials, and {attribute} has {len(viewer_ids)}"
        )
    images, fingerprints = pd.factorize(_map_fingerprints(data, trials["image"]))
    answers = (False, True) if source == "gaze" else ()
    map_centres = [_fit_map_centres(maps[trials["answer"] == answer], seed) for answer in answers]
    entries = _encode_trials(trials, maps, map_centres)
    factorization = fit_factorization(viewers, images, entries, seed)
    embedding = embed_viewers(factorization, viewers, images, entries)
    labels = find_significant_clusters(embedding, count, seed)
    centres = pd.DataFrame(embedding).groupby(labels).mean().to_numpy()
    schools = Schools(attribute, pd.Series(), fingerprints, map_centres, factorization, centres)
    return replace(schools, members=schools.place(data))


def collect_trials(
    data: AttributeData, attribute: str, with_gaze: bool
) -> tuple[pd.DataFrame, Floats]:
    """Pair the answers for one attribute with their gaze maps.

    Parameters
    ----------
    data : AttributeData
    attribute : str
    with_gaze : bool
        If true, trials without fixations are dropped. If false, `maps` has no columns.

    Returns
    -------
    trials : DataFrame
        The columns ``viewer,image,answer``.
    maps : ndarray of shape (n_trials, n_cells)
        Rows that sum to 1.
    """
    trials = validate_attribute_data(data).answers_for(attribute).sort_values(["image", "viewer"])
    if trials.empty:
        raise InputError(f"answers.csv is missing, or has no answer with a viewer for {attribute}")
    if not with_gaze:
        return trials, np.zeros((len(trials), 0))
    gaze = data.gaze_for(attribute)
    points = np.concatenate([gaze.points(image) for image in range(len(gaze))])
    rows = gaze.fixations.groupby(["viewer", gaze.names.repeat(gaze.counts)]).indices
    keys = list(zip(trials["viewer"], trials["image"], strict=True))
    maps = [compute_gaze_density(points[rows[key]], BLUR_FRACTION) for key in keys if key in rows]
    if not maps:
        raise InputError(f"no answer for {attribute} has fixations with the same viewer and image")
    return trials[[key in rows for key in keys]], np.array(maps)


def _map_fingerprints(data: AttributeData, names: pd.Series) -> pd.Series:
    images = dict(zip(data.names, data.images, strict=True))
    return names.map({name: compute_fingerprint(images[name]) for name in names.unique()})


def _fit_map_centres(maps: Floats, seed: int) -> Floats:
    """Cluster the square roots of gaze maps, so that distances are Hellinger distances."""
    if not len(maps):
        return np.zeros((1, CELL_COUNT))
    labels = compute_cluster_labels(np.sqrt(maps), MAP_CLUSTER_COUNT, seed)
    return pd.DataFrame(np.sqrt(maps)).groupby(labels).mean().to_numpy()


def _encode_trials(trials: pd.DataFrame, maps: Floats, map_centres: list[Floats]) -> Floats:
    """Concatenate each answer with its map's soft assignment to that answer's map clusters.

    Hard assignments would split a continuum of viewers into spurious clusters.
    """
    answers = trials["answer"].to_numpy()[:, None]
    if not map_centres:
        return 2.0 * answers - 1
    blocks = [ANSWER_WEIGHT * answers]
    for answer, centres in enumerate(map_centres):
        logits = 2 * np.sqrt(maps) @ centres.T - np.square(centres).sum(axis=1)
        assignments = softmax(logits, axis=1) - 1 / len(centres)
        blocks.append(GAZE_WEIGHT * assignments * (answers == answer))
    return np.hstack(blocks)
