"""Spectral residual saliency (Hou and Zhang, 2007), as a baseline."""

from collections.abc import Callable

import cv2
import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.fixation.calibration import MAX_TUNING_IMAGES, apply_calibration, fit_calibration
from pgm_gaze.gaze.collection import GazeData, compute_count_map
from pgm_gaze.vision.faces import check_opencv_contrib
from pgm_gaze.vision.images import ImageLike, read_image
from pgm_gaze.vision.maps import Map, Shape, resize_map

SHAPE = 64, 64  # the method's working resolution


def compute_spectral_residual(image: ImageLike) -> Map:
    """Return the saliency map of OpenCV's implementation, of shape `SHAPE`."""
    check_opencv_contrib()
    grey = cv2.cvtColor(resize_map(read_image(image), SHAPE), cv2.COLOR_RGB2GRAY)
    method = cv2.saliency.StaticSaliencySpectralResidual.create()
    return np.nan_to_num(method.computeSaliency(grey)[1])


def fit_spectral_residual(data: GazeData, centre_bias: Floats) -> Callable[[ImageLike, Shape], Map]:
    """Calibrate the spectral residual by the same procedure as the CRF.

    Parameters
    ----------
    data : GazeData
        The training images.
    centre_bias : ndarray of shape (n_rows, n_columns)

    Returns
    -------
    callable
        Maps an image and a shape to a density of that shape.
    """
    indices = range(0, len(data), -(-len(data) // MAX_TUNING_IMAGES))
    scores = [compute_spectral_residual(data.images[index]) for index in indices]
    count_maps = [compute_count_map(data.points(index), SHAPE) for index in indices]
    calibration = fit_calibration(scores, count_maps, centre_bias)[0]
    return lambda image, shape: apply_calibration(
        calibration, compute_spectral_residual(image), centre_bias, shape
    )
