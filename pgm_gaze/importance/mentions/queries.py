"""Queries about the joint distribution of one sentence's mentions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.exceptions import InputError, check_count
from pgm_gaze.graph.evidence import UNOBSERVED
from pgm_gaze.importance.mentions.model import MentionCRF
from pgm_gaze.importance.mentions.potentials import build_observations, rank_objects
from pgm_gaze.inference.exact.enumeration import Enumeration
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.scenes.collection import Scenes
from pgm_gaze.scenes.mentions import enumerate_mention_sets

MAX_SEARCHED_OBJECTS = 16  # in a scene; `likeliest_sets` leaves the less probable ones out


class Explanation(NamedTuple):
    """A decomposition of each object's log-odds: ``unary + pairwise + residual``."""

    importance: Floats  # (n_objects,): the marginals
    unary: Floats  # (n_objects,)
    pairwise: Floats  # (n_objects,): its edge scores, each times the neighbour's marginal
    residual: Floats  # (n_objects,): the count factor, and the error of that mean-field sum
    edges: Ints  # (n_edges, 2)
    edge_scores: Floats  # (n_edges,): for a mention of both objects


def likeliest_sets(model: MentionCRF, scenes: Scenes, k: int = 5) -> pd.DataFrame:
    """List the most probable sets of objects that one sentence mentions.

    Parameters
    ----------
    model : MentionCRF
        Fitted. Its solver `marginals` normalizes the probabilities.
    scenes : Scenes
        In a scene of over 16 objects, only the 16 most probable are considered.
    k : int, default 5
        The number of sets for each scene.

    Returns
    -------
    DataFrame
        With the columns `scene`, `rank` (from 1), `probability`, `objects` (indices within the
        scene) and `names`. The last two are joined by ``|``, and are empty for the empty set.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> sets = pg.likeliest_sets(pg.load_importance(), pg.sample_scenes(10)[0], k=3)
    >>> sets["rank"].tolist(), sets["probability"].is_monotonic_decreasing
    ([1, 2, 3], True)
    """
    check_count("k", k, 1)
    if not isinstance(model, MentionCRF):
        raise InputError(f"model must be a MentionCRF, not {type(model).__name__}")
    graph, batch = model.build_matched_graph(scenes)
    log_z = resolve_solver("marginals", model.marginals).marginals(graph).log_z
    is_searched = rank_objects(batch.probabilities, scenes.object_offsets) < MAX_SEARCHED_OBJECTS
    best = Enumeration().k_best(
        graph.given(graph.unflatten(np.where(is_searched, UNOBSERVED, 0))), k
    )
    rows, names = [], scenes.split_by_scene(scenes.objects["name"].to_numpy())
    for index, (labels, scores) in enumerate(zip(*best, strict=True)):
        # An approximate log Z can be less than the log-mass of these sets alone.
        probabilities = np.exp(scores - max(log_z[index], np.logaddexp.reduce(scores)))
        for rank, objects in enumerate(map(np.flatnonzero, labels)):
            members = "|".join(map(str, objects)), "|".join(names[index][objects])
            rows.append((scenes.ids[index], rank + 1, probabilities[rank], *members))
    return pd.DataFrame(rows, columns=["scene", "rank", "probability", "objects", "names"])


def explain_importance(model: MentionCRF, scenes: Scenes) -> Explanation:
    """Decompose each object's log-odds of a mention into unary and edge contributions.

    Parameters
    ----------
    model : MentionCRF
    scenes : Scenes

    Returns
    -------
    Explanation
    """
    graph, batch = model.build_matched_graph(scenes)
    marginals, edges = batch.probabilities, batch.edges
    unary, scores = graph.arrays.unary[1::2], batch.edge_features @ model.weights_.edges
    terms = scores[:, None] * marginals[edges[:, ::-1]]
    pairwise = np.bincount(edges.ravel(), terms.ravel(), len(unary)).astype(float)
    residual = logit(marginals) - unary - pairwise
    return Explanation(marginals, unary, pairwise, residual, edges, scores)


def score_sentences(model: MentionCRF, scenes: Scenes) -> pd.DataFrame:
    """Score each sentence's set of mentions, under the CRF and under its node classifier alone.

    Parameters
    ----------
    model : MentionCRF
    scenes : Scenes

    Returns
    -------
    DataFrame
        A row for each sentence, with its `group`; `bits`, the negative log2-likelihood summed over
        the sets that it may mean; `right`, whether the MAP set is one of those; and both with the
        suffix `_independent`, for independent objects with the same marginals.
    """
    graph, batch = model.build_matched_graph(scenes)
    probabilities, mention_sets = (
        batch.probabilities,
        enumerate_mention_sets(scenes, model.vocabulary_),
    )
    observations = build_observations(scenes, mention_sets)
    labels, set_scenes = np.asarray(observations.evidence), np.asarray(observations.graph_indices)
    log_z = resolve_solver("marginals", model.marginals).marginals(graph).log_z
    joint = graph[set_scenes].flat_scores(labels) - log_z[set_scenes]
    log_empty = np.bincount(scenes.scene_indices, np.log1p(-probabilities))
    independent = mention_sets.sets @ logit(probabilities) + log_empty[set_scenes]
    first_sets = mention_sets.offsets[:-1]

    def compute_bits(log_probabilities: Floats) -> Floats:
        return -np.logaddexp.reduceat(log_probabilities, first_sets) / np.log(2)

    def match_any_set(predicted: Bools | Ints) -> Bools:
        # The size of the symmetric difference between each set and its scene's prediction.
        predicted_sizes = np.bincount(scenes.scene_indices, predicted)[set_scenes]
        distances = predicted_sizes + mention_sets.sets @ (1.0 - 2 * predicted)
        return np.logical_or.reduceat(distances == 0, first_sets)

    return pd.DataFrame(
        {
            "group": scenes.groups.repeat(scenes.sentence_counts),
            "bits": compute_bits(joint),
            "bits_independent": compute_bits(independent),
            "right": match_any_set(model._compute_map(graph, scenes)),
            "right_independent": match_any_set(probabilities > 0.5),
        }
    )
