"""Synthetic images, with simulated fixations that favour high-contrast shapes and the centre."""

from typing import Any

import cv2
import numpy as np
import pandas as pd

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.exceptions import check_count
from pgm_gaze.gaze.collection import GazeData
from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.maps import blur_map, interpolate_map

WIDTH, HEIGHT = 320, 240
VIEWER_COUNT, FIXATIONS_PER_VIEWER = 8, 7
SHAPE_COUNT = 9
BACKGROUND_FRACTION = 0.15  # of the fixations, which are on no shape


def sample_gaze(n_images: int = 60, seed: int = 0, **options: Any) -> GazeData:
    """Generate synthetic 320x240 images, with 7 simulated fixations from each of 8 viewers.

    Scores on them test the code, and say nothing about people.

    Parameters
    ----------
    n_images : int
    seed : int
    **options
        Passed to `GazeData`.

    Returns
    -------
    GazeData

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> len(pg.sample_gaze(2))
    2
    """
    check_count("n_images", n_images, 1)
    rng, images, tables = np.random.default_rng(seed), {}, []
    image_centre, fixation_count = (
        np.array([WIDTH, HEIGHT]) / 2,
        VIEWER_COUNT * FIXATIONS_PER_VIEWER,
    )
    for index in range(n_images):
        centres, radii = (
            image_centre * rng.uniform(0.15, 1.85, (SHAPE_COUNT, 2)),
            rng.uniform(8, 22, SHAPE_COUNT),
        )
        contrasts = np.append(rng.uniform(0.7, 1, 3), rng.uniform(0.05, 0.3, SHAPE_COUNT - 3))
        name = f"{index:04}.png"
        images[name] = _render_image(rng, centres, radii, contrasts)
        saliency = contrasts**2 * np.exp(-np.square(centres / image_centre - 1).sum(axis=1))
        shape_indices = rng.choice(SHAPE_COUNT, fixation_count, p=saliency / saliency.sum())
        points = rng.normal(centres[shape_indices], 3 + radii[shape_indices, None] / 3)
        is_background = (rng.random(fixation_count) < BACKGROUND_FRACTION)[:, None]
        x, y = (
            np.where(is_background, image_centre * rng.normal(1, 0.35, (fixation_count, 2)), points)
            .round(1)
            .T
        )
        viewer = np.arange(fixation_count) // FIXATIONS_PER_VIEWER + 1
        duration = rng.gamma(5, 50, fixation_count).round() + 1
        tables.append(
            pd.DataFrame({"image": name, "x": x, "y": y, "viewer": viewer, "duration_ms": duration})
        )
    return GazeData(images, pd.concat(tables, ignore_index=True), synthetic=True, **options)


def _render_image(
    rng: np.random.Generator, centres: Floats, radii: Floats, contrasts: Floats
) -> Pixels:
    background = rng.uniform(90, 170, 3)
    canvas = interpolate_map(
        background + rng.normal(0, 12, (4, 5, 1)) + rng.normal(0, 4, (4, 5, 3)), (HEIGHT, WIDTH)
    )
    for centre, radius, contrast in zip(centres[::-1], radii[::-1], contrasts[::-1], strict=True):
        colour = background + contrast * (
            rng.permutation([255, 0, rng.uniform(0, 255)]) - background
        )
        angles = np.linspace(0, 2 * np.pi, rng.choice([3, 4, 5, 24]), endpoint=False) + rng.random()
        corners = centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])
        cv2.fillPoly(canvas, [corners.round().astype(np.int32)], colour.tolist())
    return (blur_map(canvas, 0.7) + rng.normal(0, 3, canvas.shape)).clip(0, 255).astype(np.uint8)
