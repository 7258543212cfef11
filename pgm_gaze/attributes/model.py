"""The attribute classifier, as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze._utils.parallel import map_parallel
from pgm_gaze.attributes import options
from pgm_gaze.attributes.collection import AttributeData, validate_attribute_data
from pgm_gaze.attributes.features.descriptors import Descriptor, fit_descriptor
from pgm_gaze.attributes.features.image_set import Images, ImageSet, to_image_set
from pgm_gaze.attributes.fitting import MAX_TRAINING_IMAGES, fit_attributes
from pgm_gaze.attributes.graph import (
    build_attribute_graph,
    infer_log_odds,
    infer_presence,
    infer_template,
)
from pgm_gaze.attributes.methods.masked_svm import compute_svm_margins, get_saliency_extractor
from pgm_gaze.attributes.methods.mixture import build_mixture_graph
from pgm_gaze.attributes.methods.templates import TemplateRule, check_template_rule
from pgm_gaze.attributes.scores import Metrics, compute_metrics
from pgm_gaze.attributes.task import Settings
from pgm_gaze.exceptions import InputError, check_choice, check_count
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import SolverLike
from pgm_gaze.inference.registry import check_solvers, resolve_solver
from pgm_gaze.io.model_files import Header, NamedArrays
from pgm_gaze.io.model_schema import ATTRIBUTE_ARRAYS
from pgm_gaze.learning.estimators import StoredEstimator


class Answers(NamedTuple):
    """The result of `AttributeClassifier.answers`: arrays of shape (n_images, n_attributes)."""

    probability: Floats
    present: Bools
    template: Ints


class AttributeClassifier(ClassifierMixin, StoredEstimator):
    """A multi-label classifier of visual attributes, trained with gaze. Prediction needs no gaze.

    After Murrugarra-Llerena and Kovashka, "Learning Attributes from Human Gaze" (WACV 2017).
    A parameter that differs from its default and has no effect on `method` is refused.

    Parameters
    ----------
    method : str, default "latent"
        How image regions are selected: "latent", "st", "mt", "stp", "mtp", "wi", "dd", "us", "r",
        "re", "se" or "centre". The manual's page on attributes describes them.
    features : {"hog-gist", "sift", "fc6", "dino"}, default "hog-gist"
        The last two need the extra ``deep``.
    inference : str or solver, default "icm"
        The MAP solver. It selects the template and, except for the mixtures "latent" and
        "centre", decides whether the attribute is present.
    marginals : str or solver, default "bp"
        The solver for the probabilities of the mixtures, and for the masks of "stp" and "mtp".
    clusters : int or "auto", default 5
        The maximum number of templates. "auto" maximizes the silhouette score.
    template_rule : {"any", "mass"}, default "any"
        A template has the cells with any gaze, or the fewest that hold `template_mass` of it.
    template_blur : float, default 0.0
        The sigma of a Gaussian blur of the fixations, as a fraction of the image's side from 0 to
        1. Unlike the ``blur`` of `GazeData`, it is not in pixels.
    template_mass : float, default 0.8
        The fraction of the gaze under the rule "mass", or of the centre prior for "centre".
    chains : int, default 20
        The number of patch chains of "se".
    portraits : bool, default False
        Store each attribute's mean positive image, and HOG weights rendered from patches of the
        training images. Otherwise the model holds no pixels.
    seed : int, default 0
    random_state : int or RandomState, optional
        If not None, it replaces `seed`.

    Attributes
    ----------
    skipped_ : dict of str to str
        The reason for each attribute that could not be fitted.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> train, test = pg.sample_attributes(80).split(3, 1)
    >>> model = pg.AttributeClassifier("mt", clusters=2).fit(train)
    >>> model.attributes_
    ['pointy', 'open', 'big-nosed', 'chubby']
    >>> model.predict_proba(test).shape
    (20, 4)
    """

    MODEL_KIND, FITTED_ATTRIBUTE = "attributes", "fitted_"
    DEFINING_PARAMETERS = "method", "features"

    def __init__(
        self,
        method: str = "latent",
        features: str = "hog-gist",
        inference: SolverLike = "icm",
        marginals: SolverLike = "bp",
        clusters: int | str = 5,
        template_rule: str = "any",
        template_blur: float = 0.0,
        template_mass: float = 0.8,
        chains: int = 20,
        portraits: bool = False,
        seed: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.method = method
        self.features = features
        self.inference = inference
        self.marginals = marginals
        self.clusters = clusters
        self.template_rule = template_rule
        self.template_blur = template_blur
        self.template_mass = template_mass
        self.chains = chains
        self.portraits = portraits
        self.seed = seed
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        tags.input_tags.two_d_array = tags.target_tags.required = False  # X holds the labels
        return tags

    @limit_blas_threads()
    def fit(self, X: AttributeData, y: None = None) -> Self:
        """Fit one classifier per attribute.

        Parameters
        ----------
        X : AttributeData
        y : None
            The labels are part of `X`.

        Returns
        -------
        self
        """
        self._check_parameters()
        data, seed = validate_attribute_data(X), self._get_seed()
        check_count("seed (or random_state)", seed, 0)
        if y is not None:
            raise InputError("y must be None, because the labels are part of X")
        if self.method in options.GAZE_REQUIRED_METHODS and data.fixations.empty:
            others = ", ".join(m for m in options.METHODS if m not in options.GAZE_REQUIRED_METHODS)
            raise InputError(f"method={self.method!r} needs fixations; these do not: {others}")
        descriptor = fit_descriptor(self.features, data.image_set, seed)
        is_labelled = ~np.isnan(data.labels)
        is_used = is_labelled[:, is_labelled.sum(axis=0) <= MAX_TRAINING_IMAGES].any(axis=1)
        self.precompute_features(data[is_used])
        results = fit_attributes(data, self._build_settings(descriptor, seed), self.portraits)
        skipped = {name: result for name, result in results.items() if isinstance(result, str)}
        if len(skipped) == len(results):
            reasons = "; ".join(f"{name}: {reason}" for name, reason in skipped.items())
            raise InputError(f"no attribute can be fitted. {reasons}")
        self._record_definition()
        self.descriptor_, self.skipped_, self.synthetic_ = descriptor, skipped, data.synthetic
        self.fitted_ = {
            name: arrays for name, arrays in results.items() if isinstance(arrays, dict)
        }
        return self

    def precompute_features(self, X: AttributeData) -> None:
        """Extract the features that this model needs, and cache them in `X`."""
        by_method = {"us": get_saliency_extractor(self.features), "stp": "judd", "mtp": "judd"}
        for extractor in self.features, by_method.get(self.method, self.features):
            X.image_set.precompute_features(extractor)

    def list_warnings(self) -> list[str]:
        """Describe the attributes that were skipped, or fitted without gaze."""
        warnings = [f"{name} is skipped: {reason}" for name, reason in self.skipped_.items()]
        fallbacks = ", ".join(name for name in self.fitted_ if not self.is_mixture(name))
        if fallbacks and self.method == "latent":
            warnings.append(f"no positive image has gaze for {fallbacks}; the whole image is used")
        return warnings

    @property
    def attributes_(self) -> list[str]:
        """The names of the fitted attributes, in the order of the predictions' columns."""
        return list(self.fitted_)

    @property
    def classes_(self) -> Ints:
        """The column indices of the predictions, as in scikit-learn's multi-label classifiers."""
        return np.arange(len(self.fitted_))

    @property
    def templates_(self) -> dict[str, Bools]:
        """Each attribute's templates, as a boolean array of shape (n_templates, 15, 15)."""
        shape = -1, options.GRID_SIZE, options.GRID_SIZE
        return {name: fitted["templates"].reshape(shape) for name, fitted in self.fitted_.items()}

    def is_mixture(self, attribute: str) -> bool:
        """Test whether `attribute` has a mixture. Without gaze, "latent" falls back to an SVM."""
        return "component_weights" in self.fitted_[attribute]

    def factor_graph(self, X: Images, attribute: str) -> FactorGraph:
        """Build one attribute's factor graph for each image.

        Parameters
        ----------
        X : AttributeData, or sequence of paths or RGB arrays
        attribute : str

        Returns
        -------
        FactorGraph
            A batch. Variable 0 is the template, and variable 1 the attribute (state 1: present).
        """
        self._check_fitted()
        check_choice("attribute", attribute, self.fitted_)
        return self._build_graph(attribute, to_image_set(X))[0]

    def answers(self, X: Images) -> Answers:
        """Predict the probability, the presence and the best template of every attribute.

        Parameters
        ----------
        X : AttributeData, or sequence of paths or RGB arrays

        Returns
        -------
        Answers
            The fields ``probability``, ``present`` and ``template``, each of shape (n_images,
            n_attributes). ``template`` is the MAP template, given that the attribute is present.
        """
        return self._predict(X, with_presence=True, with_template=True)

    def predict(self, X: Images) -> Ints:
        """Predict which attributes are present.

        Parameters
        ----------
        X : AttributeData, or sequence of paths or RGB arrays

        Returns
        -------
        ndarray of shape (n_images, n_attributes)
            1 for present, and 0 for absent.
        """
        return self._predict(X, with_presence=True).present.astype(np.int64)

    def predict_proba(self, X: Images) -> Floats:
        """Predict the calibrated probability that each attribute is present.

        Parameters
        ----------
        X : AttributeData, or sequence of paths or RGB arrays

        Returns
        -------
        ndarray of shape (n_images, n_attributes)
        """
        return self._predict(X).probability

    def predict_table(self, X: Images, names: Sequence[str]) -> pd.DataFrame:
        """Return `answers` as ``image,attribute,probability,present,template``, given `names`."""
        columns = {name: values.ravel() for name, values in self.answers(X)._asdict().items()}
        index = pd.MultiIndex.from_product([names, self.attributes_], names=["image", "attribute"])
        return pd.DataFrame(columns, index).astype({"present": int}).reset_index()

    def scores(self, X: AttributeData) -> dict[str, Metrics]:
        """Evaluate each attribute that has both classes in `X`.

        Parameters
        ----------
        X : AttributeData

        Returns
        -------
        dict of str to dict
            By attribute: ``images`` (the labelled count), ``F``, ``AP`` (average precision), the
            baselines ``always_yes_F`` and ``always_yes_AP``, and ``coverage`` (the mean fraction
            of the cells in a mask).
        """
        probability, present, _ = self._predict(validate_attribute_data(X), with_presence=True)
        scores = {}
        for i, (name, fitted) in enumerate(self.fitted_.items()):
            if metrics := compute_metrics(X.labels_of(name), probability[:, i], present[:, i]):
                scores[name] = metrics | {"coverage": float(fitted["coverage"].mean())}
        if not scores:
            raise InputError(f"none of {self.attributes_} has both classes in the labels")
        return scores

    def score(self, X: AttributeData, y: None = None) -> float:
        """Compute the mean average precision over the attributes.

        Parameters
        ----------
        X : AttributeData
        y : None
            The labels are part of `X`.

        Returns
        -------
        float
        """
        return float(np.mean([metrics["AP"] for metrics in self.scores(X).values()]))

    def _check_parameters(self) -> None:
        check_choice("method", self.method, options.METHODS)
        check_choice("features", self.features, options.FEATURES)
        check_template_rule(self.template_rule, self.template_blur, self.template_mass)
        if self.clusters != "auto":
            check_count("clusters (or 'auto')", self.clusters, 1)
        check_count("chains", self.chains, 1)
        check_solvers(self)
        defaults = AttributeClassifier().get_params()
        changed = {n: getattr(self, n) for n in defaults if getattr(self, n) != defaults[n]}
        options.check_options_apply([self.method], changed)

    def _check_fitted(self) -> None:
        super()._check_fitted()
        self._check_parameters()  # the solvers may have been replaced since `fit`

    def _build_settings(self, descriptor: Descriptor, seed: int = 0) -> Settings:
        rule = TemplateRule(self.template_rule, self.template_blur, self.template_mass)
        return Settings(
            self.method, descriptor, rule, self.clusters, self.chains, self.marginals, seed
        )

    def _build_graph(self, attribute: str, images: ImageSet) -> tuple[FactorGraph, Floats]:
        """Return the graph, and the uncalibrated score: the log-odds, or the maximum margin."""
        fitted = self.fitted_[attribute]
        if self.is_mixture(attribute):
            graph = build_mixture_graph(fitted, images, self.descriptor_)
            return graph, infer_log_odds(graph, resolve_solver("marginals", self.marginals))
        margins = compute_svm_margins(fitted, images, self._build_settings(self.descriptor_))
        return build_attribute_graph(margins), margins.max(axis=1)

    def _predict(
        self, X: Images, with_presence: bool = False, with_template: bool = False
    ) -> Answers:
        """Compute the probabilities. The other fields need a MAP, and are 0 unless requested."""
        self._check_fitted()
        images, size = to_image_set(X), options.BATCH_SIZE
        batches = [images[start : start + size] for start in range(0, len(images) or 1, size)]
        predict_batch = partial(self._predict_batch, with_presence, with_template)
        results = map_parallel(predict_batch, batches, "Predicting")
        return Answers(*map(np.concatenate, zip(*results, strict=True)))

    @limit_blas_threads()
    def _predict_batch(self, with_presence: bool, with_template: bool, batch: ImageSet) -> Answers:
        images, solver = batch.copy_caches(), resolve_solver("map", self.inference)
        shape = len(images), len(self.fitted_)
        result = Answers(np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, np.int64))
        for column, name in enumerate(self.fitted_ if len(images) else ()):
            graph, score = self._build_graph(name, images)
            slope, intercept = self.fitted_[name]["calibration"]
            probability = result.probability[:, column] = expit(slope * score + intercept)
            if with_presence:
                result.present[:, column] = (
                    probability > 0.5 if self.is_mixture(name) else infer_presence(graph, solver)
                )
            if with_template:
                result.template[:, column] = infer_template(graph, solver)
        return result

    def _export_state(self, parameters: dict[str, Any]) -> tuple[Header, NamedArrays]:
        arrays = {
            f"{index}/{ATTRIBUTE_ARRAYS[name]}": values
            for index, fitted in enumerate(self.fitted_.values())
            for name, values in fitted.items()
        }
        header = {
            "attributes": self.attributes_,
            "skipped": self.skipped_,
            "synthetic": self.synthetic_,
        }
        return header, {**arrays, "words": self.descriptor_.visual_words}

    def _import_state(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        # A file may hold values that have no effect on its method, and would be refused.
        for name, default in AttributeClassifier().get_params().items():
            if self.method not in options.list_methods_using(name, self.get_params()):
                setattr(self, name, default)
        self.descriptor_ = Descriptor(self.features, arrays["words"])
        self.skipped_, self.synthetic_ = header["skipped"], header["synthetic"]
        self.fitted_ = {
            attribute: {
                name: arrays[f"{index}/{key}"]
                for name, key in ATTRIBUTE_ARRAYS.items()
                if f"{index}/{key}" in arrays
            }
            for index, attribute in enumerate(header["attributes"])
        }
