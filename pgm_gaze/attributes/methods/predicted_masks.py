"""The methods "stp" and "mtp": a fixation CRF per template predicts each image's mask."""

from functools import partial

import numpy as np
from scipy.special import expit

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.attributes.features.image_set import ImageSet
from pgm_gaze.attributes.options import GRID_SIZE
from pgm_gaze.attributes.task import Task
from pgm_gaze.fixation.linear import fit_pixel_svm, sample_pixels, select_feature_rows
from pgm_gaze.fixation.potentials import (
    GridInputs,
    GridModel,
    GridWeights,
    compute_iou,
    compute_log_odds,
)
from pgm_gaze.fixation.targets import Target
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import SolverLike
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.io.model_files import NamedArrays
from pgm_gaze.learning.search import search_parameters
from pgm_gaze.vision.maps import Map

THRESHOLDS = np.arange(1, 10) / 10  # relative to a map's peak
BASE_WEIGHTS = GridWeights(unary=2.0, threshold=0.0)  # an SVM margin is about half the log-odds
CANDIDATE_WEIGHTS = [BASE_WEIGHTS._replace(edge=edge) for edge in (0.0, 0.3, 0.6)]
SAMPLES_PER_CLASS, SVM_C = 30, 0.1


def fit_mask_crfs(task: Task) -> NamedArrays:
    """Fit one CRF per cluster, with the edge weight that maximizes the IoU with its template."""
    features = _get_judd_features(task.data.image_set)
    solver = resolve_solver("marginals", task.settings.marginals)

    def compute_loss(template: Bools, graph: FactorGraph) -> float:
        return -compute_iou(compute_log_odds(solver, graph) > 0, template).mean()

    def fit_crf(members: Ints, template: Bools) -> tuple[Map, float]:
        svm = _fit_unary_svm(features[members, :-2], template, task.settings.seed)
        objective, inputs = partial(compute_loss, template), _build_inputs(features[members], svm)
        result = search_parameters(GridModel(), objective, inputs, CANDIDATE_WEIGHTS)
        return svm, result.parameters.edge

    grids = task.templates.reshape(-1, GRID_SIZE, GRID_SIZE)
    svms, edge_weights = zip(*map(fit_crf, task.clusters, grids, strict=True), strict=True)
    return {"mask_svms": np.array(svms, np.float32), "mask_edge_weights": np.array(edge_weights)}


def predict_gaze_maps(fitted: NamedArrays, images: ImageSet, marginals: SolverLike) -> Floats:
    """Compute the marginals of each template's CRF, relative to their peak.

    Parameters
    ----------
    fitted : dict of str to ndarray
        The arrays of one attribute.
    images : ImageSet
    marginals : str or solver

    Returns
    -------
    ndarray of shape (n_templates, n_images, GRID_SIZE, GRID_SIZE)
        Each map has the maximum 1.
    """
    features, solver = _get_judd_features(images), resolve_solver("marginals", marginals)
    graphs = (
        GridModel().build_graph(BASE_WEIGHTS._replace(edge=edge), _build_inputs(features, svm))
        for svm, edge in zip(fitted["mask_svms"], fitted["mask_edge_weights"], strict=True)
    )
    maps = expit([compute_log_odds(solver, graph) for graph in graphs])
    return maps / maps.max(axis=(2, 3), keepdims=True)


def predict_masks(fitted: NamedArrays, images: ImageSet, marginals: SolverLike) -> Bools:
    """Threshold each gaze map where its IoU with the template is highest.

    Parameters
    ----------
    fitted : dict of str to ndarray
        The arrays of one attribute.
    images : ImageSet
    marginals : str or solver

    Returns
    -------
    ndarray of shape (n_templates, n_images, n_cells)
    """
    maps = predict_gaze_maps(fitted, images, marginals)
    templates = fitted["templates"].reshape(-1, 1, GRID_SIZE, GRID_SIZE)
    best = np.argmax([compute_iou(maps > threshold, templates) for threshold in THRESHOLDS], axis=0)
    return maps.reshape(*best.shape, -1) > THRESHOLDS[best, None]


def _fit_unary_svm(features: Map, template: Bools, seed: int) -> Map:
    """Return the weights and the intercept of an SVM that detects the cells of `template`."""
    if template.all():  # there are no negative cells, so the margin is the constant 1
        return np.append(np.zeros(features.shape[1]), 1)
    rng = np.random.default_rng(seed)
    target = Target(template / template.sum(), template, template, ~template)
    cells, labels = zip(
        *(sample_pixels(target, SAMPLES_PER_CLASS, rng) for _ in features), strict=True
    )
    rows = map(select_feature_rows, features, cells, strict=True)
    return fit_pixel_svm(rows, np.concatenate(labels), SVM_C)


def _get_judd_features(images: ImageSet) -> Map:
    """Return the feature channels, followed by the right and down contrast channels."""
    return images.memoize("judd", lambda: images.get_features("judd").astype(np.float32))


def _build_inputs(features: Map, svm: Map) -> GridInputs:
    margins = np.einsum("nfyx,f->nyx", features[:, :-2], svm[:-1].astype(np.float32)) + svm[-1]
    return GridInputs(margins, features[:, -2, :, :-1], features[:, -1, :-1])
