"""Training targets, from an image's fixations or from a binary template."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.collection import GazeData, compute_count_map
from pgm_gaze.vision.maps import Shape, resize_map

# Fractions of an image's area, from the most fixated pixel down.
POSITIVE_FRACTION, NON_NEGATIVE_FRACTION = 0.05, 0.30  # as in Judd et al. (2009)
REGION_FRACTION = 0.20
BORDER_FRACTION = 0.025  # of the side; filter responses are unreliable there


class Target(NamedTuple):
    """The training target of one image.

    Parameters
    ----------
    mass : ndarray of shape (n_rows, n_columns)
        The distribution of the fixations, with sum 1.
    region : ndarray of shape (n_rows, n_columns) and type bool
        The fixated region.
    positive, negative : ndarray of shape (n_rows, n_columns) and type bool
        The pixels from which the samples of each class are drawn.
    """

    mass: Floats
    region: Bools
    positive: Bools
    negative: Bools


# Builds a target from an image's index and a shape, lazily so that memory use is constant.
TargetFactory = Callable[[int, Shape], Target]


def select_top_fraction(heat_map: Floats, fraction: float) -> Bools:
    """Return the mask of the `fraction` of pixels with the highest values."""
    return heat_map > np.quantile(heat_map, 1 - fraction)


def build_fixation_target(data: GazeData, index: int, shape: Shape) -> Target:
    """Build the target of one image from its heat map."""
    heat_map, interior = data.heat_map(index, shape), np.zeros(shape, bool)
    border = int(BORDER_FRACTION * min(shape))
    interior[border : shape[0] - border, border : shape[1] - border] = True
    return Target(
        compute_count_map(data.points(index), shape),
        select_top_fraction(heat_map, REGION_FRACTION),
        select_top_fraction(heat_map, POSITIVE_FRACTION) & interior,
        ~select_top_fraction(heat_map, NON_NEGATIVE_FRACTION) & interior,
    )


def build_template_target(templates: Sequence[np.ndarray], index: int, shape: Shape) -> Target:
    """Build the target of one image by resizing its template."""
    coverage = resize_map(templates[index].astype(np.float64), shape)
    region = coverage >= coverage.max() / 2
    return Target(region / region.sum(), region, region, ~region)


def validate_templates(y: np.ndarray | Sequence[ArrayLike], image_count: int) -> list[np.ndarray]:
    """Return a binary template for each image, from one for all images or one for each."""
    is_shared = isinstance(y, np.ndarray) and y.ndim == 2
    templates = [np.asarray(template) for template in ([y] * image_count if is_shared else y)]
    if len(templates) != image_count:
        raise InputError(f"X has {image_count} images, but y has {len(templates)} templates")
    for index, template in enumerate(templates):
        if template.ndim != 2 or not np.isin(template, (0, 1)).all() or not template.any():
            raise InputError(
                f"template {index} must be a 2-D array of 0 and 1, with at least one 1"
            )
    return templates
