"""`MentionCRF`: a node classifier for importance, and a CRF for joint queries about mentions."""

from collections.abc import Collection, Mapping
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.utils.validation import check_is_fitted

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.exceptions import check_choice
from pgm_gaze.graph.counts import MAX_COUNT_FACTOR_ARITY
from pgm_gaze.graph.evidence import UNOBSERVED
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.importance.base import ImportanceModel
from pgm_gaze.importance.encoding import fit_encoding
from pgm_gaze.importance.labels import VocabularyLike, build_importance_table, compute_importance
from pgm_gaze.importance.mentions import node_features
from pgm_gaze.importance.mentions.edge_features import compute_edge_features
from pgm_gaze.importance.mentions.edge_learning import fit_weights
from pgm_gaze.importance.mentions.ensemble import fit_ensemble, predict_probabilities
from pgm_gaze.importance.mentions.potentials import (
    MentionBatch,
    Weights,
    build_mention_graph,
    match_marginals,
    rank_objects,
)
from pgm_gaze.importance.options import LEARNED, THRESHOLD
from pgm_gaze.importance.structure import GraphBuilder
from pgm_gaze.inference.core.protocols import SolverLike, get_capabilities
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.io import model_schema
from pgm_gaze.io.model_files import Header, NamedArrays, select_arrays
from pgm_gaze.io.model_schema import decode_record, encode_record
from pgm_gaze.learning.platt import fit_platt_scaling
from pgm_gaze.scenes.collection import Scenes, validate_scenes

CHUNK_SCENES = 5000  # bounds the memory of the pair features


class MentionCRF(ImportanceModel):
    """A model of the set of objects that one sentence about a scene mentions.

    A classifier (boosted trees and small networks) predicts each object's importance, without
    inference. A CRF with those marginals, learned edges and a count factor answers joint queries:
    `predict_mentions`, `predict_table` with `given`, `likeliest_sets` and `factor_graph`.

    Parameters
    ----------
    graph : {"dense", "sparse"} or callable, default "dense"
        Connect all pairs, or the objects of one category. A function receives one scene's objects
        as a DataFrame indexed from 0, and returns a networkx graph on those indices. Only the edges
        among a scene's 14 most important objects are used.
    inference : str or solver, default "auto"
        Computes the MAP set, in `predict_mentions`.
    marginals : str or solver, default "auto"
        Computes the marginals, in every joint query and in `fit`. `fit` uses "auto" instead of a
        solver that is slow or has no factor marginals.
    threshold : float, default 1/3
        The minimum importance of an important object.
    vocabulary : path-like or tuple of VocabularyEntry, default that of the scenes
    without : collection of {"gaze", "pose", "expression"}, default ()
        Features to leave out, for an ablation.
    seed : int, default 0
    random_state : int or RandomState, optional
        Overrides `seed`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        0 and 1; 1 is important.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> model, scenes = pg.load_importance("clipart"), pg.sample_scenes(10)
    >>> model.importance(scenes).shape == (len(scenes.objects),)
    True
    >>> table = model.predict_table(scenes, given="Mike")
    >>> float(table[table["name"] == "Mike"]["importance"].min())
    1.0
    """

    MODEL_KIND, DEFINING_PARAMETERS = "mentions", ("graph", "threshold", "without")
    FITTED_ATTRIBUTE = "ensemble_"
    edges = LEARNED

    def __init__(
        self,
        graph: str | GraphBuilder = "dense",
        inference: SolverLike = "auto",
        marginals: SolverLike = "auto",
        threshold: float = THRESHOLD,
        vocabulary: VocabularyLike = None,
        without: Collection[str] = (),
        seed: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.graph = graph
        self.inference = inference
        self.marginals = marginals
        self.threshold = threshold
        self.vocabulary = vocabulary
        self.without = without
        self.seed = seed
        self.random_state = random_state

    def fit(self, X: Scenes, y: None = None) -> Self:
        """Fit the node classifier, and then the edges and the count factor.

        Parameters
        ----------
        X : Scenes
            Scenes without sentences are skipped.
        y : None
            The labels come from the sentences.

        Returns
        -------
        self
        """
        self.fit_node_classifier(X, y)
        solver = resolve_solver("marginals", self.marginals)
        capabilities = get_capabilities(solver)
        if capabilities.slow or not capabilities.factor_marginals:
            solver = resolve_solver("marginals", "auto")
        self.weights_ = fit_weights(
            X.described(), self._build_batch, self.vocabulary_, solver, self._get_seed()
        )
        return self

    def fit_node_classifier(self, X: Scenes, y: None = None) -> Self:
        """Run the first stage of `fit`, which suffices for everything but joint queries and `save`.

        Parameters
        ----------
        X : Scenes
        y : None

        Returns
        -------
        self
        """
        for cue in self.without:
            check_choice("cue", cue, node_features.CUES)
        scenes = self._begin_fit(X, y)
        self.__dict__.pop("weights_", None)  # they belong to the previous encoding
        importance = compute_importance(scenes, self.vocabulary_)
        self.encoding_ = fit_encoding(scenes)
        self.statistics_ = node_features.fit_name_statistics(scenes, self.encoding_, importance)
        features = self.compute_node_features(scenes)
        sentence_counts = scenes.sentence_counts.repeat(scenes.sizes)
        self.ensemble_ = fit_ensemble(features, importance, sentence_counts, self._get_seed())
        log_odds = logit(predict_probabilities(self.ensemble_, features))
        self.calibration_ = np.array(fit_platt_scaling(log_odds, self.compute_true_labels(scenes)))
        return self

    def compute_node_features(self, X: Scenes) -> node_features.FeatureMatrix:
        """Compute the input of the node classifier.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        ndarray of shape (n_objects, n_features)
        """
        return np.concatenate(
            [
                node_features.compute_node_features(
                    X[start : start + CHUNK_SCENES], self.encoding_, self.statistics_, self.without
                )
                for start in range(0, len(X), CHUNK_SCENES)
            ]
        )

    def importance(self, X: Scenes) -> Floats:
        """Predict the probability that a sentence mentions each object.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        ndarray of shape (n_objects,)
        """
        self._check_input(X)
        return predict_probabilities(self.ensemble_, self.compute_node_features(X))

    def _check_input(self, X: Scenes) -> None:
        self._check_fitted()
        node_features.check_units(validate_scenes(X), self.encoding_, self.statistics_)

    def _build_batch(self, X: Scenes) -> MentionBatch:
        probabilities = predict_probabilities(self.ensemble_, self.compute_node_features(X))
        is_core = rank_objects(probabilities, X.object_offsets) < MAX_COUNT_FACTOR_ARITY
        edges = self.build_edges(X)
        edges = edges[is_core[edges].all(axis=1)]
        features = compute_edge_features(
            X, self.encoding_, self.statistics_, probabilities, edges, self.without
        )
        return MentionBatch(
            probabilities, is_core, X.object_offsets, edges, features, X.sentence_counts
        )

    def build_matched_graph(self, X: Scenes) -> tuple[FactorGraph, MentionBatch]:
        """Build the CRF of each scene, and also return its inputs.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        graph : FactorGraph
            As from `factor_graph`.
        batch : MentionBatch
            The predicted probabilities, the edges and their features.
        """
        check_is_fitted(self, "weights_")
        self._check_input(X)
        batch, solver = self._build_batch(X), resolve_solver("marginals", self.marginals)
        graph = build_mention_graph(batch, self.weights_, logit(batch.probabilities))
        return match_marginals(graph, batch.probabilities, solver), batch

    def factor_graph(self, X: Scenes) -> FactorGraph:
        """Build the CRF of each scene, whose marginals equal `importance` to within 0.001.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        FactorGraph
            A batch with a graph for each scene and a variable for each object; 1 is mentioned.
        """
        return self.build_matched_graph(X)[0]

    def _calibrate_importance(self, importance: Floats) -> Floats:
        """Return the probability that the observed importance reaches `threshold`."""
        slope, intercept = self.calibration_
        return expit(slope * logit(importance.clip(1e-9, 1 - 1e-9)) + intercept)

    def predict(self, X: Scenes) -> NDArray[np.object_]:
        """Label each object with its more probable class.

        Parameters
        ----------
        X : Scenes
            Sentences are not required.

        Returns
        -------
        ndarray of shape (n_scenes,) and dtype object
            For each scene, an integer array of shape (n_objects,); 1 is important.
        """
        probabilities = self._calibrate_importance(self.importance(X))
        return X.split_by_scene((probabilities > 0.5).astype(np.int64))

    def predict_proba(self, X: Scenes) -> NDArray[np.object_]:
        """Compute calibrated class probabilities.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        ndarray of shape (n_scenes,) and dtype object
            For each scene, an array of shape (n_objects, 2): not important, important.
        """
        probabilities = self._calibrate_importance(self.importance(X))
        return X.split_by_scene(np.column_stack([1 - probabilities, probabilities]))

    def predict_mentions(self, X: Scenes) -> NDArray[np.object_]:
        """Compute the most probable set of one sentence's mentions, with the solver `inference`.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        ndarray of shape (n_scenes,) and dtype object
            For each scene, an integer array of shape (n_objects,); 1 is mentioned.
        """
        labels = self._compute_map(self.factor_graph(X), X)
        return X.split_by_scene(labels)

    def predict_table(self, X: Scenes, given: str | None = None) -> pd.DataFrame:
        """Predict the table of `label_importance`.

        Parameters
        ----------
        X : Scenes
        given : str, optional
            Condition on a mention of the object with this name or, of several, the most important.
            Only the scenes that contain one have rows.

        Returns
        -------
        DataFrame
            `importance` is the probability of a mention, and `important` the label of `predict`.
        """
        if given is None:
            importance = self.importance(X)
        else:
            X, has_name = validate_scenes(X).select_containing(given)
            graph, batch = self.build_matched_graph(X)
            is_observed = rank_objects(batch.probabilities * has_name, X.object_offsets) == 0
            evidence = graph.unflatten(np.where(is_observed, 1, UNOBSERVED))
            importance = self._compute_marginals(graph.given(evidence), X)
        return build_importance_table(X, importance, self._calibrate_importance(importance) > 0.5)

    def _export_state(self, parameters: Header) -> tuple[Header, NamedArrays]:
        check_is_fitted(self, "weights_")
        header, arrays = super()._export_state(parameters)
        arrays |= encode_record(model_schema.MENTION_STATISTICS, self.statistics_, "habits/")
        arrays |= encode_record(model_schema.MENTION_WEIGHTS, self.weights_, "weights/")
        return header, arrays | {f"ensemble/{key}": array for key, array in self.ensemble_.items()}

    def _import_state(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        super()._import_state(header, arrays)
        self.statistics_ = decode_record(
            model_schema.MENTION_STATISTICS, node_features.NameStatistics, arrays, "habits/"
        )
        self.weights_ = decode_record(model_schema.MENTION_WEIGHTS, Weights, arrays, "weights/")
        self.ensemble_ = select_arrays(arrays, "ensemble")
