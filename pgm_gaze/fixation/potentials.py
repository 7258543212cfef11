"""The potentials of the grid CRF, and the search for their weights."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import MarginalsSolver
from pgm_gaze.learning.search import search_parameters
from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.maps import Map, resize_map

# A search point is (log unary, log edge, log decay, tilt), with the unary weight per standard
# deviation of the margins. One start has weak edges, and one has edges near the critical coupling.
STARTS = (1.0, -1.2, 1.0, 0.5), (-1.0, -0.7, -1.0, 0.0)
BOUNDS = (-3.0, 1.5), (-4.0, 0.7), (-3.0, 3.0), (-2.0, 2.0)
MAX_EVALUATIONS = 40  # for each start


class GridWeights(NamedTuple):
    """The parameters of the grid CRF.

    Parameters
    ----------
    unary, threshold : float
        A fixated pixel scores ``unary * (margin - threshold)``.
    edge, decay, tilt : float
        Two neighbours have the similarity ``exp(-decay * contrast)``. They score that times
        ``edge * (1 + tilt)`` if neither is fixated, and times ``edge * (1 - tilt)`` if both are.
    """

    unary: float
    threshold: float
    edge: float = 0.0
    decay: float = 1.0
    tilt: float = 0.0


class GridInputs(NamedTuple):
    """The data of the grid CRF, for one image or, with a leading axis, for a batch.

    Parameters
    ----------
    margins : ndarray of shape (..., n_rows, n_columns)
        The unary classifier's scores.
    right : ndarray of shape (..., n_rows, n_columns - 1)
        The contrast between horizontal neighbours.
    down : ndarray of shape (..., n_rows - 1, n_columns)
        The contrast between vertical neighbours.
    """

    margins: Map
    right: Map
    down: Map


class GridModel:
    """The grid CRF, as a `pgm_gaze.learning.protocols.GraphModel`."""

    def build_graph(self, weights: GridWeights, inputs: GridInputs) -> FactorGraph:
        """Return the batch of grids for `inputs` under `weights`."""
        return build_graph(inputs, weights)


def compute_grid_inputs(image: Pixels, margins: Map) -> GridInputs:
    """Compute an image's contrasts: squared CIELAB differences, divided by twice their mean.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
    margins : ndarray of shape (n_rows, n_columns)
        The image is resized to this shape.

    Returns
    -------
    GridInputs
    """
    lab = cv2.cvtColor(resize_map(image, margins.shape) / np.float32(255), cv2.COLOR_RGB2Lab)
    right, down = (np.square(np.diff(lab, axis=axis)).sum(axis=2) for axis in (1, 0))
    scale = right.mean() + down.mean() + np.float32(1e-3)
    return GridInputs(margins, right / scale, down / scale)


def build_graph(inputs: GridInputs, weights: GridWeights) -> FactorGraph:
    """Build the CRF as a Potts grid, with the tilt absorbed into the unary scores.

    Parameters
    ----------
    inputs : GridInputs
    weights : GridWeights

    Returns
    -------
    FactorGraph
        A binary grid or a batch of them. State 1 is fixated.
    """
    right, down = (weights.edge * np.exp(-weights.decay * contrast) for contrast in inputs[1:])
    unary = np.zeros((*inputs.margins.shape, 2))
    unary[..., 1] = weights.unary * (inputs.margins - weights.threshold)
    # A border pixel counts its inner edge twice, or the tilt would bias it against the interior.
    horizontal = np.concatenate([right[..., :1], right, right[..., -1:]], axis=-1)
    vertical = np.concatenate([down[..., :1, :], down, down[..., -1:, :]], axis=-2)
    unary[..., 1] -= weights.tilt * (
        horizontal[..., 1:] + horizontal[..., :-1] + vertical[..., 1:, :] + vertical[..., :-1, :]
    )
    return FactorGraph.grid(unary, right, down)


def compute_log_odds(solver: MarginalsSolver, graph: FactorGraph) -> Map:
    """Compute the marginal log-odds that each pixel is fixated.

    Parameters
    ----------
    solver : MarginalsSolver
    graph : FactorGraph
        From `build_graph`.

    Returns
    -------
    ndarray of shape (..., n_rows, n_columns)
    """
    log_marginals = np.log(solver.marginals(graph).marginals.clip(1e-30))
    return (log_marginals[..., 1] - log_marginals[..., 0]).astype(np.float32)


def compute_iou(first: Bools, second: Bools) -> Floats:
    """Compute the intersection over union of masks.

    Parameters
    ----------
    first, second : ndarray of shape (..., n_rows, n_columns) and type bool
        They are broadcast against each other.

    Returns
    -------
    ndarray of shape (...)
        0 where both masks are empty.
    """
    return (first & second).sum(axis=(-2, -1)) / (first | second).sum(axis=(-2, -1)).clip(1)


def fit_unary_weights(margins: Map, regions: Bools) -> GridWeights:
    """Return weights without edges, whose threshold maximises the mean IoU with `regions`."""
    thresholds = np.quantile(margins[:, ::2, ::2], np.linspace(0.02, 0.98, 49))
    best = max(thresholds, key=lambda threshold: compute_iou(margins > threshold, regions).mean())
    return GridWeights(1 / max(float(margins.std()), 1e-6), float(best))


def search_weights(
    inputs: GridInputs,
    baseline: GridWeights,
    solver: MarginalsSolver,
    compute_loss: Callable[[Map], float],
) -> GridWeights:
    """Return the weights whose log-odds have the lowest loss, which may be `baseline`."""
    contrasts = [contrast[:, ::3, ::3] for contrast in inputs[1:]]

    def decode_point(point: Floats) -> GridWeights:
        scale, edge, decay = np.exp(point[:3]).tolist()
        unary, tilt = scale * baseline.unary, float(point[3])
        # The threshold cancels the tilt's mean effect, so that the region's area is preserved.
        coupling = 2 * edge * sum(float(np.exp(-decay * values).mean()) for values in contrasts)
        return GridWeights(unary, baseline.threshold - tilt * coupling / unary, edge, decay, tilt)

    return search_parameters(
        GridModel(),
        lambda graph: compute_loss(compute_log_odds(solver, graph)),
        inputs,
        [baseline],
        starts=STARTS,
        bounds=BOUNDS,
        decode=decode_point,
        max_evaluations=MAX_EVALUATIONS,
    ).parameters
