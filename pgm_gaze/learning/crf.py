"""A conditional random field with node and edge features, as a scikit-learn estimator."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.exceptions import InputError, check_choice, check_count
from pgm_gaze.graph.evidence import UNOBSERVED
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import (
    SolverLike,
    get_capabilities,
)
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.io import model_schema
from pgm_gaze.io.model_files import Header, NamedArrays
from pgm_gaze.learning.estimators import StoredEstimator
from pgm_gaze.learning.likelihood import fit_likelihood
from pgm_gaze.learning.linear import PAIRWISE_CHOICES, PairwiseFeatureModel
from pgm_gaze.learning.problem import TrainingProblem
from pgm_gaze.learning.pseudo_likelihood import fit_pseudo_likelihood
from pgm_gaze.learning.samples import (
    FeatureNames,
    LabelList,
    SampleList,
    Samples,
    read_labels,
    read_samples,
)
from pgm_gaze.learning.ssvm import fit_ssvm

type ClassWeight = str | Sequence[float] | Floats | Mapping[int, float] | None

LEARNERS = {
    "likelihood": fit_likelihood,
    "pseudo-likelihood": fit_pseudo_likelihood,
    "ssvm": fit_ssvm,
}
MAX_STATES = 1024
TRAINING_AUTO_SOLVER = "auto:seconds=0.2"  # a learner calls it hundreds of times


class CRF(StoredEstimator):
    """A pairwise conditional random field whose scores are linear in node and edge features.

    A state's score is a weighted sum of its node's features, with no intercept. An edge's table is
    the sum of one learned table for each edge feature, times that feature. Fitting minimises
    ``|weights|**2 / 2 + C * loss``, with the loss summed over the samples.

    Parameters
    ----------
    learner : {"likelihood", "pseudo-likelihood", "ssvm"}
        See `fit_likelihood`, `fit_pseudo_likelihood` and `fit_ssvm`.
    inference : str or Solver
        The MAP solver.
    marginals : str or Solver, optional
        The solver for probabilities. By default `inference` if it offers them, or else "auto".
    C : float
        The weight of the loss.
    pairwise : {"auto", "full", "symmetric", "potts"}
        The form of the tables. The rows of a full table belong to the edge's first node. "auto" is
        "full" for chains and with edge features, and otherwise "symmetric".
    submodular : bool, optional
        Constrain every table to be submodular, which requires edge features of at least 0. By
        default, true if `inference` requires it and the data allows it.
    class_weight : "balanced", sequence of shape (n_states,) or dict, optional
        See `TrainingProblem`.
    n_states : int, optional
        At most 1,024. By default, one more than the largest label.
    tol : float, optional
        The learner's tolerance.
    max_iter : int, optional
        The learner's iteration limit.
    seed : int
        For stochastic solvers, and for the initial weights where labels are latent.
    random_state : int or numpy.random.RandomState, optional
        Overrides `seed`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_states,)
        The states, from 0.
    node_weights_ : ndarray of shape (n_states, n_node_features)
    edge_weights_ : ndarray of shape (n_edge_features, n_states, n_states)
    feature_names_ : named tuple
        The column names of the `nodes` and the `edges`; None for arrays.
    objective_ : float
    n_iter_ : int
    converged_ : bool
    dual_, duality_gap_ : float or None
        The structured SVM's lower bound, and its gap relative to `objective_`.
    gap_is_proved_ : bool
        Whether the solver was exact and no label was latent.

    Examples
    --------
    Two chains with one-hot features:

    >>> import numpy as np
    >>> import pgm_gaze as pg
    >>> y = np.array([[0, 0, 1, 1], [1, 1, 1, 0]])
    >>> pg.CRF().fit(np.eye(2)[y], y).predict([np.eye(2)[[1, 0, 0]]])[0]
    array([1, 0, 0])
    """

    MODEL_KIND = "crf"

    def __init__(
        self,
        learner: str = "likelihood",
        inference: SolverLike = "auto",
        marginals: SolverLike | None = None,
        C: float = 1.0,
        pairwise: str = "auto",
        submodular: bool | None = None,
        class_weight: ClassWeight = None,
        n_states: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        seed: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.learner = learner
        self.inference = inference
        self.marginals = marginals
        self.C = C
        self.pairwise = pairwise
        self.submodular = submodular
        self.class_weight = class_weight
        self.n_states = n_states
        self.tol = tol
        self.max_iter = max_iter
        self.seed = seed
        self.random_state = random_state

    def fit(self, X: SampleList, y: LabelList) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : sequence of samples
            A sample is ``(node_features, edges)`` or ``(node_features, edges, edge_features)``,
            of shapes (n, f), (m, 2) and (m, e); an array (n, f) for a chain; an array (h, w, f)
            for a grid; or ``(grid, right_features, down_features)``. Features may be data frames,
            whose columns are matched by name. Sparse node features stay sparse.
        y : sequence of array-like of shape (n,) or (h, w)
            States from 0. -1 and NaN are unobserved.

        Returns
        -------
        self
        """
        check_choice("learner", self.learner, LEARNERS)
        resolve_solver("map", self.inference)
        resolve_solver("marginals", marginals := self._get_marginals_solver())
        solver = self.inference if self.learner == "ssvm" else marginals
        model, problem = self._build_problem(X, y)
        result = LEARNERS[self.learner](
            problem,
            TRAINING_AUTO_SOLVER if solver == "auto" else solver,
            C=self.C,
            tol=self.tol,
            max_iter=self.max_iter,
            seed=self._get_seed(),
        )
        self._set_weights(model, result.parameters, problem.data.node_features.shape[1])
        self.feature_names_ = problem.data.feature_names
        self.objective_, self.n_iter_ = float(result.objective), int(result.n_iter)
        self.converged_, self.dual_ = bool(result.converged), result.dual
        self.duality_gap_ = (
            None if self.dual_ is None else (self.objective_ - self.dual_) / (self.objective_ or 1)
        )
        self.gap_is_proved_ = result.objective_is_exact
        if not result.converged:
            warnings.warn(
                f"learner={self.learner!r} did not reach its tolerance in {result.n_iter} "
                "iterations: scale the features to about 1, lower C or raise max_iter",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _build_problem(
        self, X: SampleList, y: LabelList
    ) -> tuple[PairwiseFeatureModel, TrainingProblem[Samples]]:
        """Validate the data, and resolve the options whose defaults depend on it."""
        check_choice("pairwise", self.pairwise, PAIRWISE_CHOICES)
        samples = read_samples(X)
        labels = read_labels(y, samples, is_training=True)
        min_state_count = max(int(labels.max()) + 1, 2)
        state_count = min_state_count if self.n_states is None else self.n_states
        check_count("n_states", state_count, min_state_count)
        if state_count > MAX_STATES:
            raise InputError(
                f"{state_count:,} states exceed the limit of {MAX_STATES:,}: number them from 0"
            )
        pairwise, submodular = self.pairwise, self.submodular
        if pairwise == "auto":  # without edge features, an edge's direction is arbitrary
            pairwise = "full" if samples.has_edge_features or samples.are_chains else "symmetric"
        if submodular is None:
            is_required = get_capabilities(
                resolve_solver("map", self.inference)
            ).requires_submodular
            submodular = (
                is_required and state_count == 2 and bool((samples.edge_features >= 0).all())
            )
        _check_edge_features(samples, bool(submodular))
        model = PairwiseFeatureModel(state_count, pairwise, bool(submodular))
        class_weight = _resolve_class_weight(self.class_weight, labels, state_count)
        return model, TrainingProblem(model, samples, labels, class_weight)

    def _get_marginals_solver(self) -> SolverLike:
        if self.marginals is not None:
            return self.marginals
        has_marginals = "marginals" in get_capabilities(resolve_solver("map", self.inference)).tasks
        return self.inference if has_marginals else "auto"

    def _set_weights(
        self, model: PairwiseFeatureModel, weights: Floats, feature_count: int
    ) -> None:
        self.model_, self.n_states_, self.weights_ = model, model.state_count, weights
        self.pairwise_, self.submodular_ = model.pairwise, model.submodular
        self.classes_ = np.arange(k := model.state_count)
        self.node_weights_, coefficients = model.split_parameters(weights, feature_count)
        self.edge_weights_ = (coefficients @ model.basis).reshape(-1, k, k)

    def _build_graph(self, X: SampleList) -> tuple[Samples, FactorGraph]:
        self._check_fitted()
        samples = read_samples(X, self.feature_names_)
        expected = self.node_weights_.shape[1], len(self.edge_weights_)
        if not len(samples.edges):
            edge_features = np.zeros((0, expected[1]))
            samples = samples._replace(edge_features=edge_features, has_edge_features=True)
        if (actual := (samples.node_features.shape[1], samples.edge_features.shape[1])) != expected:
            raise InputError(f"the model has {expected} node and edge features, but X has {actual}")
        _check_edge_features(samples, self.submodular_)
        return samples, self.model_.build_graph(self.weights_, samples)

    def factor_graph(self, X: SampleList) -> FactorGraph:
        """Build the samples' graphs under the fitted weights.

        Parameters
        ----------
        X : sequence of samples
            As for `fit`.

        Returns
        -------
        FactorGraph
            A batch with one graph for each sample.
        """
        return self._build_graph(X)[1]

    def predict(self, X: SampleList) -> NDArray[np.object_]:
        """Compute each sample's MAP labels with the solver `inference`.

        Parameters
        ----------
        X : sequence of samples
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each element is an integer array of shape (n,) or (h, w).
        """
        samples, graph = self._build_graph(X)
        result = resolve_solver("map", self.inference).map(graph)
        return samples.split_rows(graph.flatten(result.labels))

    def predict_proba(self, X: SampleList) -> NDArray[np.object_]:
        """Compute each sample's marginals. Those of a structured SVM are not calibrated.

        Parameters
        ----------
        X : sequence of samples
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each element is an array of shape (n, n_states) or (h, w, n_states).
        """
        samples, graph = self._build_graph(X)
        result = resolve_solver("marginals", self._get_marginals_solver()).marginals(graph)
        return samples.split_rows(graph.flatten(result.marginals))

    def score(self, X: SampleList, y: LabelList) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X, y
            As for `fit`.

        Returns
        -------
        float
            The fraction of the observed labels that are predicted correctly.
        """
        labels = read_labels(y, read_samples(X))
        predicted = np.concatenate(self.predict(X).tolist(), axis=None)
        return float(np.mean((predicted == labels)[labels != UNOBSERVED]))

    def _export_state(self, parameters: dict[str, Any]) -> tuple[Header, NamedArrays]:
        if isinstance(self.class_weight, Mapping):  # JSON would convert its keys to strings
            parameters["class_weight"] = [
                self.class_weight.get(s, 1) for s in range(self.n_states_)
            ]
        header = {
            "pairwise": self.pairwise_,
            "submodular": self.submodular_,
            "node_shape": self.node_weights_.shape,
            "node_feature_names": self.feature_names_.nodes,
            "edge_feature_names": self.feature_names_.edges,
            "reported": {name: getattr(self, name) for name in model_schema.CRF_DIAGNOSTICS},
        }
        return header, {"weights": self.weights_}

    def _import_state(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        state_count, feature_count = header["node_shape"]
        model = PairwiseFeatureModel(state_count, header["pairwise"], header["submodular"])
        self._set_weights(model, arrays["weights"], feature_count)
        self.feature_names_ = FeatureNames(
            header.get("node_feature_names"), header.get("edge_feature_names")
        )
        for name in model_schema.CRF_DIAGNOSTICS:
            setattr(self, name, header["reported"][name])


def _check_edge_features(samples: Samples, submodular: bool) -> None:
    if submodular and (minimum := samples.edge_features.min(initial=0)) < 0:
        raise InputError(f"submodular=True requires edge features of at least 0, not {minimum}")


def _resolve_class_weight(class_weight: ClassWeight, labels: Ints, k: int) -> Floats | None:
    if class_weight is None:
        return None
    if isinstance(class_weight, str):
        check_choice("class_weight", class_weight, ["balanced"])
        counts = np.bincount(labels[labels != UNOBSERVED], minlength=k)
        return np.where(counts > 0, counts[counts > 0].mean() / counts.clip(1), 1.0)
    if isinstance(class_weight, Mapping):
        if not set(class_weight) <= set(range(k)):
            raise InputError(
                f"class_weight has the keys {list(class_weight)}; expected 0 to {k - 1}"
            )
        class_weight = [class_weight.get(state, 1.0) for state in range(k)]
    return np.array(class_weight, dtype=float)
