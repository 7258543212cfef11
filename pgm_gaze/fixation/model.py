"""The fixation CRF, as a scikit-learn estimator."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze._utils.parallel import map_parallel
from pgm_gaze.exceptions import InputError, check_choice, check_count
from pgm_gaze.fixation import (
    calibration,
    centre_bias,
    linear,
    metrics,
    potentials,
    readout,
    targets,
)
from pgm_gaze.fixation.options import FEATURES
from pgm_gaze.fixation.potentials import GridInputs, GridWeights, build_graph, compute_log_odds
from pgm_gaze.gaze.collection import GazeData, validate_gaze_data
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import SolverLike, get_capabilities
from pgm_gaze.inference.registry import check_solvers, resolve_solver
from pgm_gaze.io.model_files import Header, NamedArrays, resolve_model_path, select_arrays
from pgm_gaze.io.model_schema import (
    FIXATION_CALIBRATION,
    FIXATION_WEIGHTS,
    decode_record,
    encode_record,
)
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.learning.estimators import StoredEstimator
from pgm_gaze.vision.images import (
    ImageLike,
    ImagesLike,
    Pixels,
    map_images,
    normalize_images,
    read_image,
)
from pgm_gaze.vision.maps import Map, Shape, resize_map

MAX_GRID = 400
SCORE_SHAPE = 200, 200

Templates = np.ndarray | Sequence[ArrayLike]


class GazeMaps(NamedTuple):
    """The prediction for one image: a density with sum 1, and the MAP labelling."""

    density: Map
    region: Bools


class TuningSet(NamedTuple):
    """The training images on which the CRF's weights and calibration are fitted."""

    inputs: GridInputs
    count_maps: Floats  # (n_images, grid, grid), as are the regions
    regions: Bools


class FixationCRF(StoredEstimator):
    """Predict where people fixate, with a binary CRF on a grid of pixels.

    Parameters
    ----------
    features : {"judd", "dino"}
        The source of the unary scores: a linear SVM on the features of Judd et al. (2009), or a
        readout network on DINOv2, which requires the extra `deep`.
    inference, marginals : str or solver
        The MAP solver for the fixated region, and the solver of marginals for the density.
    grid : int
        Images are resized to `grid` by `grid` variables; from 4 to 400.
    edges : bool
        Whether to learn pairwise weights.
    surround : bool
        Whether the SVM also has blurred copies of the features. Only for "judd".
    samples : int
        The SVM's training pixels per class and image. Only for "judd".
    C : float
        The weight of the SVM's loss. Only for "judd".
    seed : int
        Seeds the sampling of pixels and images, and the readout's training.
    random_state : int, RandomState or None
        If it is not None, it replaces `seed`.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        A pixel's labels: False, and True for fixated.
    weights_ : named tuple
        The CRF's `unary`, `threshold`, `edge`, `decay` and `tilt`.
    centre_bias_ : ndarray of shape (64, 64)
        The density of the training fixations.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> train, test = pg.sample_gaze(4).split(3, 1)
    >>> model = pg.FixationCRF(grid=16, edges=False).fit(train)
    >>> model.predict_proba(test)[0].shape
    (240, 320)
    """

    MODEL_KIND, FITTED_ATTRIBUTE = "fixation", "calibration_"
    DEFINING_PARAMETERS = "features", "grid", "surround", "edges"

    def __init__(
        self,
        features: str = "judd",
        inference: SolverLike = "icm",
        marginals: SolverLike = "bp",
        grid: int = 100,
        edges: bool = True,
        surround: bool = True,
        samples: int = 50,
        C: float = 0.1,
        seed: int = 0,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.features = features
        self.inference = inference
        self.marginals = marginals
        self.grid = grid
        self.edges = edges
        self.surround = surround
        self.samples = samples
        self.C = C
        self.seed = seed
        self.random_state = random_state

    def fit(self, X: GazeData | Sequence[ImageLike], y: Templates | None = None) -> Self:
        """Fit the unary model, the CRF's weights and the calibration.

        Parameters
        ----------
        X : GazeData or sequence of images
            Images, as paths or arrays, require `y`.
        y : 2-D ndarray or sequence of them, optional
            Binary templates in place of fixations: one for all images, or one for each.

        Returns
        -------
        self
        """
        return self.fit_weights(self.fit_unaries(X, y))

    @limit_blas_threads()
    def fit_unaries(
        self, X: GazeData | Sequence[ImageLike], y: Templates | None = None
    ) -> TuningSet:
        """Run the first stage of `fit`, and return the input of the other two."""
        seed = self._get_seed()
        self._check_parameters(seed)
        if y is None:
            data = validate_gaze_data(X)
            images, build_target = data.images, partial(targets.build_fixation_target, data)
            self.centre_bias_ = centre_bias.fit_centre_bias(data)[0]
        else:
            images = normalize_images(X)
            templates = targets.validate_templates(y, len(images))
            build_target = partial(targets.build_template_target, templates)
            self.centre_bias_ = np.full((centre_bias.SIDE,) * 2, centre_bias.SIDE**-2.0)
        if not images:
            raise InputError("X contains no images")
        order = np.random.default_rng(seed).permutation(len(images))
        folds = order.argsort() % readout.HEAD_COUNT
        if self.features == "dino":
            self.unaries_ = readout.fit_readout(images, build_target, folds, seed)
        else:
            options = self.grid, self._surrounds, self.samples, self.C, seed
            self.unaries_ = {"svm": linear.fit_judd_svm(images, build_target, *options)}
        indices = order[: calibration.MAX_TUNING_IMAGES]
        inputs = map_parallel(
            lambda task: self._compute_inputs(read_image(task[0]), task[1]),
            [(images[index], folds[index]) for index in indices],
            "Unaries",
        )
        batch = GridInputs(*map(np.array, zip(*inputs, strict=True)))
        tuning_targets = [build_target(index, (self.grid, self.grid))[:2] for index in indices]
        return TuningSet(batch, *map(np.array, zip(*tuning_targets, strict=True)))

    @limit_blas_threads()
    def fit_weights(self, tuning: TuningSet) -> Self:
        """Run the second and third stages of `fit`. The search replaces a slow solver by `bp`."""
        self._record_definition()
        self.weights_ = potentials.fit_unary_weights(tuning.inputs.margins, tuning.regions)
        if self.edges:
            solver = resolve_solver("marginals", self.marginals)
            if self.marginals == "bp" or get_capabilities(solver).slow:
                solver = resolve_solver("marginals", "bp:tolerance=0.001")
            calibrate = partial(
                calibration.fit_calibration,
                count_maps=tuning.count_maps,
                centre_bias=self.centre_bias_,
            )
            sigmas = [calibrate(tuning.inputs.margins)[0].relative_sigma]
            self.weights_ = potentials.search_weights(
                tuning.inputs,
                self.weights_,
                solver,
                lambda log_odds: calibrate(log_odds, relative_sigmas=sigmas)[1],
            )
        return self.fit_calibration(tuning)

    def fit_calibration(self, tuning: TuningSet) -> Self:
        """Run the third stage of `fit`, for example after a change of `marginals`."""
        self.calibration_, _ = calibration.fit_calibration(
            self._compute_log_odds(tuning.inputs), tuning.count_maps, self.centre_bias_
        )
        return self

    def gaze_maps(self, image: ImageLike) -> GazeMaps:
        """Predict the density and the region for one image.

        Parameters
        ----------
        image : path-like or ndarray

        Returns
        -------
        density, region : ndarray of shape (height, width)
            As from `predict_proba` and `predict`.
        """
        inputs, shape = next(self.iterate_inputs([image]))
        return GazeMaps(self.compute_density(inputs, shape), self.compute_region(inputs, shape))

    def factor_graph(self, image: ImageLike) -> FactorGraph:
        """Build the CRF of one image.

        Parameters
        ----------
        image : path-like or ndarray

        Returns
        -------
        FactorGraph
            A binary Potts grid of shape (grid, grid). State 1 is fixated.
        """
        return build_graph(next(self.iterate_inputs([image]))[0], self.weights_)

    def predict(self, X: ImagesLike) -> list[Bools]:
        """Predict each image's fixated region, which is the MAP labelling.

        Parameters
        ----------
        X : GazeData or sequence of images

        Returns
        -------
        list of ndarray of shape (height, width) and type bool
        """
        return [self.compute_region(inputs, shape) for inputs, shape in self.iterate_inputs(X)]

    def predict_proba(self, X: ImagesLike) -> list[Map]:
        """Predict the probability that a fixation falls on each pixel of each image.

        Parameters
        ----------
        X : GazeData or sequence of images

        Returns
        -------
        list of ndarray of shape (height, width)
            Each has sum 1.
        """
        return [self.compute_density(inputs, shape) for inputs, shape in self.iterate_inputs(X)]

    def score(self, X: GazeData, y: None = None) -> float:
        """Compute the information gain over a uniform density.

        Parameters
        ----------
        X : GazeData
        y : None
            Present for scikit-learn's interface.

        Returns
        -------
        float
            Bits per fixation, averaged over the images.
        """
        data, gains = validate_gaze_data(X), []
        for index, (inputs, _) in enumerate(self.iterate_inputs(data)):
            density, points = self.compute_density(inputs, SCORE_SHAPE), data.points(index)
            gains.append(
                metrics.ig(density, points[:, :2] * SCORE_SHAPE, np.ones(SCORE_SHAPE), points[:, 2])
            )
        return float(np.mean(gains))

    def iterate_inputs(self, X: ImagesLike) -> Iterator[tuple[GridInputs, Shape]]:
        """Yield the CRF's inputs for each image, with the image's height and width."""
        self._check_fitted()
        return map_images(
            lambda image: (self._compute_inputs(image), image.shape[:2]),
            normalize_images(X),
            "Predicting",
        )

    def compute_density(self, inputs: GridInputs, shape: Shape) -> Map:
        """Return the calibrated marginals of one image's `inputs`, as a density of `shape`."""
        log_odds = self._compute_log_odds(inputs)
        return calibration.apply_calibration(self.calibration_, log_odds, self.centre_bias_, shape)

    def compute_region(self, inputs: GridInputs, shape: Shape) -> Bools:
        """Return the MAP labelling of one image's `inputs`, as a mask of `shape`."""
        result = resolve_solver("map", self.inference).map(build_graph(inputs, self.weights_))
        return resize_map(result.labels.astype(np.float32), shape) >= 0.5

    @classmethod
    def load(cls, path: PathLike = "judd") -> Self:
        """Read a model that `save` wrote, or one that ships with the package.

        Parameters
        ----------
        path : path-like, "judd" or "dino"

        Returns
        -------
        FixationCRF
            Fitted.
        """
        with resolve_model_path(path, "fixation", FEATURES) as file:
            return super().load(file)

    @property
    def classes_(self) -> Bools:
        self._check_fitted()
        return np.array([False, True])

    @property
    def _surrounds(self) -> Sequence[float]:
        return linear.SURROUNDS if self.surround else ()

    def _check_parameters(self, seed: int) -> None:
        check_choice("features", self.features, FEATURES)
        for name, value, minimum in (
            ("grid", self.grid, 4),
            ("samples", self.samples, 1),
            ("seed", seed, 0),
        ):
            check_count(name, value, minimum)
        for name in ("surround", "samples", "C") if self.features == "dino" else ():
            if (value := getattr(self, name)) != getattr(FixationCRF(), name):
                raise InputError(f"{name}={value!r} applies only to features='judd', not to 'dino'")
        if self.grid > MAX_GRID or not self.C > 0:
            raise InputError(
                f"grid must be at most {MAX_GRID} and C positive, not {self.grid} and {self.C}"
            )
        check_solvers(self)

    @limit_blas_threads()
    def _compute_inputs(self, image: Pixels, head: int | None = None) -> GridInputs:
        if self.features == "dino":
            margins = readout.compute_readout_margins(self.unaries_, image, head)
        else:
            features = linear.compute_grid_features(image, self.grid)
            margins = linear.compute_svm_margins(self.unaries_["svm"], features, self._surrounds)
        return potentials.compute_grid_inputs(image, resize_map(margins, (self.grid, self.grid)))

    def _compute_log_odds(self, inputs: GridInputs) -> Map:
        solver = resolve_solver("marginals", self.marginals)
        return compute_log_odds(solver, build_graph(inputs, self.weights_))

    def _export_state(self, parameters: dict[str, Any]) -> tuple[Header, NamedArrays]:
        header = {
            "weights": encode_record(FIXATION_WEIGHTS, self.weights_),
            "calibration": encode_record(FIXATION_CALIBRATION, self.calibration_),
        }
        arrays = {f"unaries/{name}": values for name, values in self.unaries_.items()}
        return header, {**arrays, "centre_bias": self.centre_bias_}

    def _import_state(self, header: Header, arrays: Mapping[str, np.ndarray]) -> None:
        self.weights_ = decode_record(FIXATION_WEIGHTS, GridWeights, header["weights"])
        self.calibration_ = decode_record(
            FIXATION_CALIBRATION, calibration.Calibration, header["calibration"]
        )
        self.centre_bias_ = arrays["centre_bias"]
        self.unaries_ = select_arrays(arrays, "unaries")
