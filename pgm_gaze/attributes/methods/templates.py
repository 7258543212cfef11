"""Gaze templates: binary masks on the grid, from the fixations on positive images.

An array of `points` has one row per fixation: x and y as fractions of the image's sides, and a
weight. Every `blur_fraction` is a Gaussian's sigma as a fraction of the side, not in pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze.attributes.options import GRID_SIZE, IMAGE_SIZE, TEMPLATE_RULES
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.gaze.collection import blur_points, compute_count_map

PIXEL_THRESHOLD = 0.1  # relative to the peak of each image's gaze map


class TemplateRule(NamedTuple):
    """How cells are selected: those with "any" gaze, or the fewest that hold `mass` of it."""

    kind: str = "any"
    blur_fraction: float = 0.0
    mass: float = 0.8


def check_template_rule(kind: str, blur_fraction: float, mass: float) -> None:
    """Validate the fields of a TemplateRule, under their names in AttributeClassifier."""
    check_choice("template_rule", kind, TEMPLATE_RULES)
    if not 0 <= blur_fraction <= 1:
        raise InputError(
            f"template_blur={blur_fraction} must be from 0 to 1: it is a fraction of the image's "
            "side, not a number of pixels"
        )
    if not 0 < mass <= 1:
        raise InputError(f"template_mass={mass} must be above 0 and at most 1")


def build_pixel_template(points_by_image: Sequence[Floats], blur_fraction: float) -> Bools:
    """Compute the union of the images' thresholded gaze maps.

    Parameters
    ----------
    points_by_image : sequence of ndarray of shape (n_fixations, 3)
    blur_fraction : float
        With 0, the template is the set of fixated pixels.

    Returns
    -------
    ndarray of shape (IMAGE_SIZE, IMAGE_SIZE)
    """
    template = np.zeros((IMAGE_SIZE, IMAGE_SIZE), bool)
    for points in points_by_image:
        density = compute_gaze_density(points, blur_fraction, IMAGE_SIZE).reshape(template.shape)
        template |= density > (PIXEL_THRESHOLD * density.max() if blur_fraction else 0)
    return template


def build_grid_template(points_by_image: Sequence[Floats], rule: TemplateRule) -> Bools:
    """Return the cells that `rule` selects, as a row-major mask of shape (n_cells,)."""
    if rule.kind == "any":
        pixels = build_pixel_template(points_by_image, rule.blur_fraction)
        blocks = pixels.reshape(GRID_SIZE, IMAGE_SIZE // GRID_SIZE, GRID_SIZE, -1)
        return blocks.any(axis=(1, 3)).ravel()
    densities = [compute_gaze_density(points, rule.blur_fraction) for points in points_by_image]
    return select_top_mass(np.mean(densities, axis=0), rule.mass)


def compute_gaze_density(points: Floats, blur_fraction: float, size: int = GRID_SIZE) -> Floats:
    """Return one image's gaze distribution on a square grid, with shape (size * size,)."""
    if not blur_fraction:
        return compute_count_map(points, (size, size)).ravel()
    return blur_points(points, (size, size), (blur_fraction, blur_fraction)).ravel()


def select_top_mass(density: Floats, mass: float) -> Bools:
    """Select the fewest cells that hold the fraction `mass` of the last axis, and their ties."""
    descending = -np.sort(-density)
    preceding_mass = descending.cumsum(axis=-1) - descending
    is_required = preceding_mass < (mass - 1e-9) * descending.sum(axis=-1, keepdims=True)
    return density >= np.where(is_required, descending, np.inf).min(axis=-1, keepdims=True)
