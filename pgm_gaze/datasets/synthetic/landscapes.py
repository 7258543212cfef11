"""Synthetic landscapes, with simulated fixations that favour each attribute's planted objects."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from pgm_gaze._utils.array_types import Bools
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.regions import Layout, encode_run_lengths

WIDTH, HEIGHT = 200, 150
SKIES = ["sky", "cloud", "fog", "ceiling"]
GROUNDS = ["grass", "road", "water", "snow", "sand", "floor"]
FOREGROUND_OBJECTS = [
    *("tree", "bush", "flower", "hedge", "car", "bus", "sign", "truck", "boat", "pier", "buoy"),
    *("swimmer", "house", "bench", "lamp", "fence", "dog", "bird", "rock", "tent", "wall", "bin"),
]
PLANTED = {
    "vegetation": ["grass", "tree", "bush", "flower", "hedge"],
    "driving": ["road", "car", "bus", "sign", "truck"],
    "swimming": ["water", "boat", "pier", "buoy", "swimmer"],
}
FIXATIONS_PER_ATTRIBUTE = 12
PLANTED_FRACTION, OUTLIER_FRACTION = 0.6, 0.1  # of the fixations; the rest are on any object
FIXATION_STD, LABEL_NOISE = 3.0, 0.08  # pixels; the fraction of flipped labels


def sample_landscapes(
    n_images: int = 240, seed: int = 0, **options: Any
) -> tuple[AttributeData, list[Layout]]:
    """Generate landscapes in which, up to label noise, objects determine the attributes.

    Parameters
    ----------
    n_images : int
    seed : int
    **options
        Passed to `GazeData`.

    Returns
    -------
    data : AttributeData
        An attribute is present if the image has one of its objects in `PLANTED`.
    layouts : list of Layout
        The objects of each image.
    """
    rng, images, layouts, labels, fixations = np.random.default_rng(seed), {}, [], [], []
    for index in range(n_images):
        name = f"{index:04}.png"
        images[name], masks = _render_landscape(rng)
        objects = [
            {"category": category, "segmentation": encode_run_lengths(masks[category])}
            for category in masks
        ]
        layouts.append(Layout(WIDTH, HEIGHT, objects))
        for attribute, planted in PLANTED.items():
            present_planted = [category for category in masks if category in planted]
            labels.append(float(bool(present_planted) != (rng.random() < LABEL_NOISE)))
            for order, uniform in enumerate(rng.random(FIXATIONS_PER_ATTRIBUTE)):
                category = rng.choice(
                    present_planted
                    if present_planted and uniform < PLANTED_FRACTION
                    else list(masks)
                )
                pixels = np.argwhere(masks[category] | (uniform > 1 - OUTLIER_FRACTION))
                y, x = np.clip(
                    rng.normal(rng.choice(pixels), FIXATION_STD), 0, (HEIGHT - 1, WIDTH - 1)
                )
                fixations.append((name, round(x, 1), round(y, 1), order % 3 + 1, attribute))
    table = pd.DataFrame(fixations, columns=["image", "x", "y", "viewer", "attribute"])
    label_table = pd.DataFrame(np.reshape(labels, (n_images, -1)), columns=list(PLANTED))
    return AttributeData(
        images, label_table.assign(image=list(images)), table, synthetic=True, **options
    ), layouts


def _render_landscape(rng: np.random.Generator) -> tuple[Pixels, dict[str, Bools]]:
    """Return an image and each category's visible pixels. Colour and stripes identify it."""
    categories = [*SKIES, *GROUNDS, *FOREGROUND_OBJECTS]
    canvas = Image.new("L", (WIDTH, HEIGHT), int(rng.integers(len(SKIES))))
    draw = ImageDraw.Draw(canvas)
    horizon = [(x, rng.uniform(0.35, 0.6) * HEIGHT) for x in np.linspace(0, WIDTH, 5)]
    draw.polygon([*horizon, (WIDTH, HEIGHT), (0, HEIGHT)], categories.index(rng.choice(GROUNDS)))
    for name in rng.choice(FOREGROUND_OBJECTS, 3, replace=False):
        centre, category = rng.uniform((20, 45), (WIDTH - 20, HEIGHT - 20)), categories.index(name)
        draw.regular_polygon((*centre, rng.uniform(16, 28)), 3 + category % 5, fill=category)
    ids, (y, x) = np.asarray(canvas), np.mgrid[:HEIGHT, :WIDTH]
    colours = np.random.default_rng(0).uniform(60, 200, (len(categories), 3))
    angles = ids * 2.4
    stripes = 25 * np.sin((x * np.cos(angles) + y * np.sin(angles)) / (1 + ids % 3))
    pixels = colours[ids] + (stripes + rng.normal(0, 12, ids.shape))[..., None]
    return pixels.clip(0, 255).astype(np.uint8), {categories[i]: ids == i for i in np.unique(ids)}
