"""The base class of the importance estimators: labels, graphs, scores and model files."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import networkx as nx
import numpy as np
from sklearn.utils import Tags

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.ragged import concatenate_segments
from pgm_gaze.exceptions import InputError, UnsupportedModelError, check_choice, check_count
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.importance.encoding import Encoding, encode_identities
from pgm_gaze.importance.labels import (
    VocabularyLike,
    compute_importance,
    is_important,
    resolve_vocabulary,
)
from pgm_gaze.importance.options import GRAPHS
from pgm_gaze.importance.structure import GraphBuilder, build_scene_edges
from pgm_gaze.inference.core.protocols import SolverLike
from pgm_gaze.inference.registry import check_solvers, resolve_solver
from pgm_gaze.io import model_schema
from pgm_gaze.io.model_files import Header, NamedArrays, open_model
from pgm_gaze.io.model_schema import decode_record, encode_record
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.learning.estimators import StoredEstimator
from pgm_gaze.scenes.collection import Scenes, validate_scenes
from pgm_gaze.scenes.vocabulary import VocabularyEntry

CUSTOM_GRAPH = "custom"  # stored in place of a function


class ImportanceModel(StoredEstimator):
    """An estimator whose samples are scenes, and whose labels come from their sentences.

    A subclass implements `fit`, `predict`, `predict_proba`, `predict_table` and `factor_graph`.
    """

    classes_: Ints
    edges: str
    graph: str | GraphBuilder
    inference: SolverLike
    marginals: SolverLike
    threshold: float
    vocabulary: VocabularyLike
    encoding_: Encoding
    calibration_: Floats

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        return tags

    def _begin_fit(self, X: Scenes, y: None) -> Scenes:
        """Validate the shared parameters, and return the scenes that have sentences."""
        check_solvers(self)
        check_count("seed", self.seed, 0)
        if not callable(self.graph):
            check_choice("graph", self.graph, GRAPHS)
        if y is not None:
            raise InputError("y must be None: the labels come from the scenes' sentences")
        scenes = validate_scenes(X).described()
        self.vocabulary_ = resolve_vocabulary(self.vocabulary, scenes)
        if not compute_importance(scenes, self.vocabulary_).any():
            raise InputError(
                "no sentence mentions any object of its scene: use object names that occur in "
                "the sentences, or specify a vocabulary"
            )
        self.classes_ = np.arange(2)
        self._record_definition()
        return scenes

    def build_edges(self, X: Scenes) -> Ints:
        """List the edges that `graph` defines.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        ndarray of shape (n_edges, 2)
            Rows of `X.objects`.
        """
        if self.edges == "none":
            return np.zeros((0, 2), np.int64)
        categories = encode_identities(X, self.encoding_)[1]
        # Categories that training did not see stay distinct from each other.
        categories = np.where(categories >= 0, categories, -1 - X.get_codes("category")[0])
        return build_scene_edges(X, self.graph, categories)

    def to_networkx(self, scene: Scenes) -> nx.DiGraph[int]:
        """Export one scene's CRF, to inspect it or to edit and solve it.

        Parameters
        ----------
        scene : Scenes
            Exactly one scene, such as ``scenes[3]``.

        Returns
        -------
        networkx.DiGraph
            `FactorGraph.from_networkx` reads it back. Node i is object i, with the attributes
            `name`, `x`, `y` and `unary`, of shape (2,). Each edge has a `table` of shape (2, 2).
            A count factor is in ``network.graph["factors"]``, a list of ``(nodes, table)``.

        Examples
        --------
        >>> import pgm_gaze as pg
        >>> network = pg.load_importance().to_networkx(pg.sample_scenes(10)[0])
        >>> network.edges[0, 1]["table"][1, 1] = -np.inf  # never mention both
        >>> bool(pg.solver("auto").map(pg.FactorGraph.from_networkx(network)).labels[:2].all())
        False
        """
        if len(validate_scenes(scene)) != 1:
            raise InputError(f"to_networkx takes one scene, not {len(scene)}; pass scenes[i]")
        graph = self.factor_graph(scene)[0]
        pairwise = [factor for factor in graph.factors() if len(factor[0]) <= 2]
        network = FactorGraph.from_factors(graph.cardinalities, pairwise).to_networkx(directed=True)
        network.graph["factors"] = [
            (nodes, table.copy()) for nodes, table in graph.factors() if len(nodes) > 2
        ]
        attributes = scene.objects[["name", "x", "y"]].to_dict("records")
        nx.set_node_attributes(network, dict(enumerate(attributes)))
        return network  # type: ignore[return-value]

    def score(self, X: Scenes, y: None = None) -> float:
        """Compute the accuracy of `predict` over the objects of the scenes that have sentences.

        Parameters
        ----------
        X : Scenes
        y : None
            Present for scikit-learn's API.

        Returns
        -------
        float
        """
        scenes = validate_scenes(X).described()
        predicted = concatenate_segments(self.predict(scenes))
        return float(np.mean(predicted == self.compute_true_labels(scenes)))

    def compute_true_labels(self, X: Scenes) -> Bools:
        """Label the objects from their sentences, with this model's vocabulary and threshold.

        Parameters
        ----------
        X : Scenes

        Returns
        -------
        ndarray of shape (n_objects,)
        """
        return is_important(compute_importance(X, self.vocabulary_), self.threshold)

    def _compute_map(self, graph: FactorGraph, scenes: Scenes) -> Ints:
        """Return the MAP label of each object, from the solver `inference`."""
        with name_scenes_in_errors(scenes):
            return concatenate_segments(resolve_solver("map", self.inference).map(graph).labels)

    def _compute_marginals(self, graph: FactorGraph, scenes: Scenes) -> Floats:
        """Return each object's probability of state 1, from the solver `marginals`."""
        with name_scenes_in_errors(scenes):
            result = resolve_solver("marginals", self.marginals).marginals(graph)
        return concatenate_segments(result.marginals)[:, 1]

    @classmethod
    def load(cls, path: PathLike, graph: GraphBuilder | None = None) -> Self:
        """Read a model that `save` wrote.

        Parameters
        ----------
        path : path-like
        graph : callable, optional
            The function that the model was fitted with, if any. A file stores no code.

        Returns
        -------
        estimator
            Fitted.
        """
        with open_model(path, cls.MODEL_KIND) as (header, arrays):
            return cls.from_stored(restore_graph_builder(path, header, graph), arrays)

    def _export_state(self, parameters: Header) -> tuple[Header, NamedArrays]:
        parameters["vocabulary"] = None
        header: Header = {
            "vocabulary": [
                encode_record(model_schema.VOCABULARY_ENTRY, entry) for entry in self.vocabulary_
            ],
            "encoding": encode_record(model_schema.OBJECT_ENCODING, self.encoding_),
        }
        if callable(self.graph):
            parameters["graph"], header["format_version"] = CUSTOM_GRAPH, 2
        return header, {"calibration": self.calibration_}

    def _import_state(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        self.vocabulary = self.vocabulary_ = tuple(
            decode_record(model_schema.VOCABULARY_ENTRY, VocabularyEntry, row)
            for row in header["vocabulary"]
        )
        self.encoding_ = decode_record(model_schema.OBJECT_ENCODING, Encoding, header["encoding"])
        self.calibration_, self.classes_ = arrays["calibration"], np.arange(2)


def restore_graph_builder(path: PathLike, header: Header, graph: GraphBuilder | None) -> Header:
    """Return `header` with the function `graph`, which is required exactly for a custom graph."""
    stored_graph = header["parameters"]["graph"]
    if stored_graph == CUSTOM_GRAPH and not callable(graph):
        raise InputError(
            f"{path} was fitted with a function as `graph`, and a file stores no code: load it "
            "in Python with load_importance(path, graph=function)"
        )
    if stored_graph != CUSTOM_GRAPH and graph is not None:
        raise InputError(f"{path} was fitted with graph={stored_graph!r}; omit the argument graph")
    return header | {"parameters": header["parameters"] | {"graph": graph or stored_graph}}


@contextmanager
def name_scenes_in_errors(scenes: Scenes) -> Iterator[None]:
    """Replace the batch index in an `UnsupportedModelError` with the id of that scene."""
    try:
        yield
    except UnsupportedModelError as error:
        message = re.sub(
            r"graph (\d+) of the batch",
            lambda match: f"scene {scenes.ids[int(match[1])]}",
            str(error),
        )
        raise UnsupportedModelError(message) from None
