"""The importance CRF of Vedantam (2014), as a scikit-learn estimator."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.ragged import concatenate_segments
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.importance.base import ImportanceModel, name_scenes_in_errors
from pgm_gaze.importance.crf.edges import (
    PairStatistics,
    compute_edge_tables,
    fit_correlations,
    fit_joint_probabilities,
)
from pgm_gaze.importance.crf.nodes import FEATURES, compute_svm_margins
from pgm_gaze.importance.crf.weights import (
    ScenePotentials,
    WeightedPotentials,
    Weights,
    build_weight_grid,
)
from pgm_gaze.importance.encoding import (
    check_position_units,
    encode_identities,
    fit_encoding,
    standardize_positions,
)
from pgm_gaze.importance.labels import (
    VocabularyLike,
    build_importance_table,
    compute_importance,
    is_important,
)
from pgm_gaze.importance.options import EDGES, NODES, THRESHOLD
from pgm_gaze.importance.structure import GraphBuilder
from pgm_gaze.inference.core.protocols import SolverLike, get_capabilities
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.io import model_schema
from pgm_gaze.io.model_files import Header, NamedArrays
from pgm_gaze.io.model_schema import decode_record, encode_record
from pgm_gaze.learning.linear_svm import fit_linear_svm
from pgm_gaze.learning.platt import fit_platt_scaling
from pgm_gaze.learning.search import search_parameters
from pgm_gaze.scenes.collection import Scenes, validate_scenes
from pgm_gaze.scenes.mentions import compute_memberships

VALIDATION_FRACTION = 0.25
LEVELS = "name_pairs", "category_pairs"  # the key prefixes of `statistics_` in a model file


class ImportanceCRF(ImportanceModel):
    """The CRF of Vedantam (2014), which labels each object of a scene as important or not.

    Unary scores combine the margins of two linear SVMs. Edge tables come from co-occurrence
    statistics or from distances. A grid search on validation scenes selects their weights.

    Parameters
    ----------
    edges : {"probability", "correlation", "image", "none"}, default "probability"
        The kind of edge table.
    graph : {"sparse", "dense"} or callable, default "sparse"
        Connect the objects of one category, or all pairs. A function receives one scene's objects
        as a DataFrame indexed from 0, and returns a networkx graph on those indices.
    nodes : {"both", "semantic", "location"}, default "both"
        The SVMs in the unary scores.
    inference : str or solver, default "icm"
        Computes the MAP labels.
    marginals : str or solver, default "bp"
        Computes the probabilities.
    threshold : float, default 1/3
        The minimum importance of an important object.
    vocabulary : path-like or tuple of VocabularyEntry, default that of the scenes
    C : float, default 1
        The weight of the SVMs' loss.
    seed : int, default 0
        For the validation split.
    random_state : int or RandomState, optional
        Overrides `seed`.

    Attributes
    ----------
    weights_ : Weights
        The named tuple of `alpha`, `beta`, `bias`, `edge` and `divided` that the search selected.
    classes_ : ndarray of shape (2,)
        0 and 1; 1 is important.

    References
    ----------
    R. Vedantam, "Understanding and Predicting Importance in Abstract Images", Virginia Tech, 2014.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> train, test = pg.sample_scenes(100).split(0.8, 0.2)
    >>> model = pg.ImportanceCRF(edges="image").fit(train)
    >>> len(model.predict(test)), model.score(test) > 0.6
    (20, True)
    """

    MODEL_KIND, DEFINING_PARAMETERS = "importance", ("edges", "graph", "nodes", "threshold")

    def __init__(
        self,
        edges: str = "probability",
        graph: str | GraphBuilder = "sparse",
        nodes: str = "both",
        inference: SolverLike = "icm",
        marginals: SolverLike = "bp",
        threshold: float = THRESHOLD,
        vocabulary: VocabularyLike = None,
        C: float = 1.0,
        seed: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.edges = edges
        self.graph = graph
        self.nodes = nodes
        self.inference = inference
        self.marginals = marginals
        self.threshold = threshold
        self.vocabulary = vocabulary
        self.C = C
        self.seed = seed
        self.random_state = random_state

    def fit(self, X: Scenes, y: None = None, validation: Scenes | None = None) -> Self:
        """Fit the potentials, and select the weights with the highest validation accuracy.

        Parameters
        ----------
        X : Scenes
            Scenes without sentences are skipped.
        y : None
            The labels come from the sentences.
        validation : Scenes, optional
            By default a quarter of the groups of `X`; the potentials are then refitted on all.

        Returns
        -------
        self
        """
        check_choice("edges", self.edges, EDGES)
        check_choice("nodes", self.nodes, NODES)
        scenes = self._begin_fit(X, y)
        if self.edges == "none" and self.graph != "sparse":
            raise InputError(f"graph={self.graph!r} has no effect with edges='none'; omit it")
        requires_refit = validation is None
        if validation is None:
            fractions = 1 - VALIDATION_FRACTION, VALIDATION_FRACTION
            train, validation = scenes.split(*fractions, seed=self._get_seed())
        else:
            train, validation = scenes, validate_scenes(validation).described()

        self._fit_potentials(train)
        importance = compute_importance(validation, self.vocabulary_)
        labels = is_important(importance, self.threshold)
        solver = resolve_solver("map", self.search_inference)

        def count_errors(graph: FactorGraph) -> int:
            return int(np.count_nonzero(concatenate_segments(solver.map(graph).labels) != labels))

        model, potentials = WeightedPotentials(), self._compute_potentials(validation)
        grid = build_weight_grid(self.edges, self.nodes)
        with name_scenes_in_errors(validation):
            self.weights_ = search_parameters(model, count_errors, potentials, grid).parameters
        log_odds = self._compute_log_odds(model.build_graph(self.weights_, potentials), validation)
        self.calibration_ = np.array(
            [fit_platt_scaling(log_odds, labels), fit_platt_scaling(log_odds, importance)]
        )
        if requires_refit:
            self._fit_potentials(scenes)
            with name_scenes_in_errors(scenes):  # so that an unsupported scene fails in `fit`
                solver.map(self.factor_graph(scenes))
        return self

    @property
    def search_inference(self) -> SolverLike:
        """The solver of the grid search: `inference`, or ICM if that declares itself slow."""
        is_slow = get_capabilities(resolve_solver("map", self.inference)).slow
        return "icm" if is_slow else self.inference

    def _fit_potentials(self, scenes: Scenes) -> None:
        importance = compute_importance(scenes, self.vocabulary_)
        labels = is_important(importance, self.threshold)
        self.encoding_ = fit_encoding(scenes)
        self.svms_ = {
            kind: fit_linear_svm(compute_features(scenes, self.encoding_), labels, self.C)
            for kind, compute_features in FEATURES.items()
            if self.nodes in ("both", kind)
        }
        identities, edges = encode_identities(scenes, self.encoding_), self.build_edges(scenes)
        self.statistics_: list[PairStatistics] = []
        if self.edges == "probability":
            self.statistics_ = fit_joint_probabilities(identities, edges, importance)
        elif self.edges == "correlation":
            memberships = compute_memberships(scenes, self.vocabulary_)
            self.statistics_ = fit_correlations(identities, edges, scenes, memberships)

    def _compute_potentials(self, scenes: Scenes) -> ScenePotentials:
        edges = self.build_edges(scenes)
        compute_tables = partial(
            compute_edge_tables,
            self.edges,
            edges,
            self.statistics_,
            encode_identities(scenes, self.encoding_),
            standardize_positions(scenes, self.encoding_),
        )
        margins = compute_svm_margins(scenes, self.encoding_, self.svms_)
        return ScenePotentials(margins, edges, cache(compute_tables), scenes.sizes)

    def factor_graph(self, X: Scenes) -> FactorGraph:
        """Build the CRF of each scene.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        FactorGraph
            A batch with a graph for each scene and a variable for each object; 1 is important.
        """
        self._check_fitted()
        validate_scenes(X)
        if "location" in self.svms_ or self.edges == "image":
            check_position_units(X, self.encoding_)
        return WeightedPotentials().build_graph(self.weights_, self._compute_potentials(X))

    def _compute_log_odds(self, graph: FactorGraph, scenes: Scenes) -> Floats:
        return logit(self._compute_marginals(graph, scenes).clip(1e-12, 1 - 1e-12))

    def _calibrate_marginals(self, graph: FactorGraph, scenes: Scenes, target: int) -> Floats:
        """Apply Platt scaling toward the binary label (`target` 0) or the importance (1)."""
        slope, intercept = self.calibration_[target]
        return expit(slope * self._compute_log_odds(graph, scenes) + intercept)

    def predict(self, X: Scenes) -> NDArray[np.object_]:
        """Compute the MAP labels with the solver `inference`.

        Parameters
        ----------
        X : Scenes
            Sentences are not required.

        Returns
        -------
        ndarray of shape (n_scenes,) and dtype object
            For each scene, an integer array of shape (n_objects,); 1 is important.
        """
        labels = self._compute_map(self.factor_graph(X), X)
        return X.split_by_scene(labels)

    def predict_proba(self, X: Scenes) -> NDArray[np.object_]:
        """Compute calibrated class probabilities with the solver `marginals`.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        ndarray of shape (n_scenes,) and dtype object
            For each scene, an array of shape (n_objects, 2): not important, important.
        """
        probabilities = self._calibrate_marginals(self.factor_graph(X), X, 0)
        return X.split_by_scene(np.column_stack([1 - probabilities, probabilities]))

    def predict_table(self, X: Scenes) -> pd.DataFrame:
        """Predict the table of `label_importance`.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        DataFrame
            `importance` is the expected fraction of sentences, and `important` the MAP label.
        """
        graph = self.factor_graph(X)
        labels = self._compute_map(graph, X)
        return build_importance_table(X, self._calibrate_marginals(graph, X, 1), labels)

    def _export_state(self, parameters: Header) -> tuple[Header, NamedArrays]:
        header, arrays = super()._export_state(parameters)
        header["weights"] = encode_record(model_schema.IMPORTANCE_WEIGHTS, self.weights_)
        arrays |= {f"svm/{kind}": weights for kind, weights in self.svms_.items()}
        for level, statistics in zip(LEVELS, self.statistics_, strict=False):
            arrays |= encode_record(model_schema.PAIR_STATISTICS, statistics, f"{level}/")
        return header, arrays

    def _import_state(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        super()._import_state(header, arrays)
        self.weights_ = decode_record(model_schema.IMPORTANCE_WEIGHTS, Weights, header["weights"])
        self.svms_ = {
            kind: arrays[f"svm/{kind}"] for kind in FEATURES if self.nodes in ("both", kind)
        }
        self.statistics_ = [
            decode_record(model_schema.PAIR_STATISTICS, PairStatistics, arrays, f"{level}/")
            for level in (LEVELS if self.edges in ("probability", "correlation") else ())
        ]
