"""Draw fixations and gaze maps over their images."""

from collections.abc import Mapping

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from pgm_gaze._utils.array_types import Bools
from pgm_gaze.gaze.collection import GazeData
from pgm_gaze.vision.images import Pixels, read_image
from pgm_gaze.vision.maps import Map, resize_map

LEVELS = np.arange(256, dtype=np.uint8)[None]
OPACITY_TABLE = np.rint(0.7 * 255 * (LEVELS / 255) ** 0.5).astype(np.uint8)
COLOUR_TABLE = cv2.applyColorMap(LEVELS, cv2.COLORMAP_TURBO)[..., ::-1].copy()
VIEWER_COLOURS = "#ff3b30", "#00c7ff", "#ffd60a", "#34e759", "#ff6ad5", "#ff9500", "#9d8cff", "#fff"
GAZE_PANEL_SIDE, PREDICTION_PANEL_SIDE, TITLE_HEIGHT, PANEL_GAP = 800, 480, 24, 6


def draw_overlay(image: Pixels, values: Map) -> Pixels:
    """Composite a colour-mapped map over an image, with an opacity that increases with its value.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
    values : ndarray of shape (n_rows, n_columns)
        Non-negative. It is resized to the image, and scaled by its maximum.

    Returns
    -------
    ndarray of shape (height, width, 3)
    """
    levels = cv2.convertScaleAbs(values, alpha=255 / (float(values.max()) or 1))
    levels = resize_map(levels, image.shape[:2])
    colours = Image.fromarray(cv2.LUT(cv2.merge([levels] * 3), COLOUR_TABLE))
    mask = Image.fromarray(cv2.LUT(levels, OPACITY_TABLE))
    return np.asarray(Image.composite(colours, Image.fromarray(image), mask))


def plot_gaze(data: GazeData, index: int) -> Pixels:
    """Draw an image's fixations beside their heat map.

    Parameters
    ----------
    data : GazeData
    index : int
        Of the image in `data`.

    Returns
    -------
    ndarray of shape (height, width, 3)
        A fixation's colour shows its viewer, and its area its duration.
    """
    image, rows = _read_panel_image(data, index, GAZE_PANEL_SIDE), data.rows(index)
    canvas = Image.fromarray(image)
    draw = ImageDraw.Draw(canvas)
    durations = rows.get("duration_ms", pd.Series(250.0, rows.index)).fillna(250)
    radii = (np.sqrt(durations) / 3).clip(2, 16)
    positions, viewers = data.points(index)[:, :2] * canvas.size, pd.factorize(rows["viewer"])[0]
    for position, radius, viewer in zip(positions, radii, viewers, strict=True):
        draw.circle(tuple(position), radius, VIEWER_COLOURS[viewer % len(VIEWER_COLOURS)], "black")
    title = f"{len(rows):,} {'synthetic ' * _has_synthetic_gaze(data)}fixations"
    overlay = draw_overlay(image, data.heat_map(index, image.shape[:2]))
    return _join_panels({title: np.asarray(canvas), "heat map": overlay})


def plot_prediction(data: GazeData, index: int, density: Map, region: Bools) -> Pixels:
    """Draw an image, its heat map and a model's prediction side by side.

    Parameters
    ----------
    data : GazeData
    index : int
        Of the image in `data`.
    density, region : ndarray of shape (n_rows, n_columns)
        From `FixationCRF.gaze_maps`.

    Returns
    -------
    ndarray of shape (height, width, 3)
    """
    image = _read_panel_image(data, index, PREDICTION_PANEL_SIDE)
    heat_map, prediction = (
        data.heat_map(index, image.shape[:2]),
        draw_overlay(image, density).copy(),
    )
    mask = (resize_map(region.astype(np.float32), image.shape[:2]) >= 0.5).astype(np.uint8)
    prediction[cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0] = 255  # its outline
    return _join_panels(
        {
            "synthetic " * data.synthetic + "image": image,
            "synthetic " * _has_synthetic_gaze(data) + "viewers": draw_overlay(image, heat_map),
            "prediction, with its region": prediction,
        }
    )


def _read_panel_image(data: GazeData, index: int, longer_side: int) -> Pixels:
    image = read_image(data.images[index])
    height, width = (max(round(n * longer_side / max(image.shape[:2])), 1) for n in image.shape[:2])
    return resize_map(image, (height, width))


def _join_panels(panels: Mapping[str, Pixels]) -> Pixels:
    """Concatenate images of one size horizontally, each below its title."""
    height, width = next(iter(panels.values())).shape[:2]
    size = len(panels) * (width + PANEL_GAP) - PANEL_GAP, height + TITLE_HEIGHT
    canvas = Image.new("RGB", size, "white")
    for index, (title, pixels) in enumerate(panels.items()):
        left = index * (width + PANEL_GAP)
        canvas.paste(Image.fromarray(pixels), (left, TITLE_HEIGHT))
        ImageDraw.Draw(canvas).text((left + 2, 3), title, "black", ImageFont.load_default(15))
    return np.asarray(canvas)


def _has_synthetic_gaze(data: GazeData) -> bool:
    """A study's table has the column `source`, and its gaze is real even on synthetic images."""
    return data.synthetic and "source" not in data.fixations
