"""Synthetic faces and shoes, with simulated fixations on the regions that decide an attribute."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.exceptions import check_count
from pgm_gaze.vision.images import Pixels

IMAGE_SIZE, SUPERSAMPLING = 140, 3  # rendered larger and reduced, for antialiasing
VIEWER_COUNT, FIXATIONS_PER_VIEWER = 3, 3
FIXATION_STD, OUTLIER_FRACTION = 0.035, 0.03  # outliers are uniform over the image
MAX_SHIFT = 0.025
PLANTED = {  # the points that determine each attribute, as x and y in fractions of the image
    "pointy": [(0.85, 0.66)],
    "open": [(0.55, 0.56)],
    "big-nosed": [(0.5, 0.56)],
    "chubby": [(0.24, 0.68), (0.76, 0.68)],
}

type Colour = tuple[int, ...] | str
type PolygonDrawer = Callable[[ArrayLike, Colour], None]  # points in fractions of the image
type ObjectDrawer = Callable[[np.random.Generator, PolygonDrawer, float, float], None]


def sample_attributes(n_images: int = 240, seed: int = 0, **options: Any) -> AttributeData:
    """Generate synthetic shoes and faces, with two labels and simulated fixations for each.

    Parameters
    ----------
    n_images : int
    seed : int
    **options
        Passed to `GazeData`.

    Returns
    -------
    AttributeData
        Shoes at even indices, labelled pointy and open; faces at odd ones, labelled big-nosed and
        chubby.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> pg.sample_attributes(6).labels.shape
    (6, 4)
    """
    check_count("n_images", n_images, 1)
    rng, images, labels, fixations = np.random.default_rng(seed), {}, [], []
    for index in range(n_images):
        kind, draw_object = ("face", draw_face) if index % 2 else ("shoe", draw_shoe)
        attributes = list(PLANTED)[2:] if index % 2 else list(PLANTED)[:2]
        name, shift = f"{kind}_{index:04}.png", rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2)
        present = rng.random(2) < 0.5
        strengths = np.where(present, rng.uniform(0.55, 1, 2), rng.uniform(0, 0.45, 2))
        images[name] = render_image(rng, draw_object, strengths, shift)
        labels.append({"image": name, **dict(zip(attributes, present * 1.0, strict=True))})
        for attribute in attributes:
            fixation_count = VIEWER_COUNT * FIXATIONS_PER_VIEWER
            targeted_points = rng.normal(
                rng.choice(PLANTED[attribute], fixation_count) + shift, FIXATION_STD
            )
            points = np.where(
                rng.random((fixation_count, 1)) < OUTLIER_FRACTION,
                rng.random((fixation_count, 2)),
                targeted_points,
            ).clip(0, 0.999)
            for order, (x, y) in enumerate((IMAGE_SIZE * points).round(1)):
                fixations.append((name, x, y, order // FIXATIONS_PER_VIEWER + 1, attribute))
    table = pd.DataFrame(fixations, columns=["image", "x", "y", "viewer", "attribute"])
    return AttributeData(images, pd.DataFrame(labels), table, synthetic=True, **options)


def render_image(
    rng: np.random.Generator, draw_object: ObjectDrawer, strengths: Floats, shift: Floats
) -> Pixels:
    """Render clutter and one object, whose two attributes have `strengths` from 0 to 1."""
    canvas = Image.new("RGB", (IMAGE_SIZE * SUPERSAMPLING,) * 2, _sample_colour(rng, 200, 255))

    def draw_polygon(points: ArrayLike, colour: Colour) -> None:
        corners = ((np.asarray(points) + shift) * IMAGE_SIZE * SUPERSAMPLING).ravel().tolist()
        ImageDraw.Draw(canvas).polygon(corners, colour)

    for _ in range(14):  # clutter, which distracts a classifier of the whole image
        draw_polygon(rng.random(2) + rng.normal(0, 0.09, (3, 2)), _sample_colour(rng, 150, 255))
    draw_object(rng, draw_polygon, *strengths)
    return np.asarray(canvas.reduce(SUPERSAMPLING))


def _sample_colour(rng: np.random.Generator, low: int, high: int) -> tuple[int, ...]:
    return tuple(rng.integers(low, high, 3).tolist())


def _build_ellipse(x: float, y: float, x_radius: float | Floats, y_radius: float) -> Floats:
    """Return 40 vertices, clockwise from the right. `x_radius` may have a value for each."""
    angles = np.arange(40) * np.pi / 20
    return np.column_stack([x + x_radius * np.cos(angles), y + y_radius * np.sin(angles)])


def draw_shoe(
    rng: np.random.Generator, draw_polygon: PolygonDrawer, pointy: float, opening: float
) -> None:
    """Draw a shoe. `pointy` and `opening` range from 0 to 1."""
    top, heel, steps = rng.uniform(0.18, 0.42), rng.uniform(0.74, 0.88), np.linspace(0, 1, 12)
    taper = (1 - steps ** (4 - 3 * pointy)) ** (0.4 + 0.6 * pointy)
    toe = np.column_stack([0.7 + (0.2 + 0.05 * pointy) * steps, 0.72 - 0.17 * taper])
    draw_polygon(
        [(0.1, 0.7), (0.11, heel), (rng.uniform(0.16, 0.3), heel), (0.32, 0.7)],
        _sample_colour(rng, 0, 90),
    )
    back = [(0.1, 0.72), (rng.uniform(0.06, 0.14), top), (rng.uniform(0.3, 0.4), top), (0.43, 0.46)]
    draw_polygon([*back, *toe], _sample_colour(rng, 10, 140))
    for _ in range(4):
        centre = rng.uniform((0.16, top + 0.06), (0.3, 0.66))
        draw_polygon(centre + rng.normal(0, 0.035, (3, 2)), _sample_colour(rng, 0, 255))
    draw_polygon(
        _build_ellipse(0.55, 0.57, 0.015 + 0.085 * opening, 0.01 + 0.05 * opening),
        _sample_colour(rng, 170, 240),
    )


def draw_face(
    rng: np.random.Generator, draw_polygon: PolygonDrawer, nose: float, chubby: float
) -> None:
    """Draw a face. `nose` and `chubby` range from 0 to 1."""
    skin, hair = np.array(_sample_colour(rng, 110, 190)), _sample_colour(rng, 0, 90)
    draw_polygon(
        _build_ellipse(0.5, 0.3, rng.uniform(0.27, 0.36) * rng.uniform(0.88, 1.1, 40), 0.26), hair
    )
    lower_half = np.sin(np.arange(40) * np.pi / 20).clip(0)
    draw_polygon(
        _build_ellipse(0.5, 0.52, 0.26 + (0.17 * chubby - 0.05) * lower_half, 0.36),
        tuple(skin.tolist()),
    )
    draw_polygon(
        [
            (0.26, 0.14),
            (0.74, 0.14),
            *((x, rng.uniform(0.2, 0.36)) for x in np.linspace(0.74, 0.26, 7)),
        ],
        hair,
    )
    eye_offset, eye, mouth = rng.uniform((0.09, 0.015, 0.05), (0.14, 0.035, 0.11))
    for x in 0.5 - eye_offset, 0.5 + eye_offset:
        draw_polygon(_build_ellipse(x, 0.41, 0.045, eye), "white")
        draw_polygon(_build_ellipse(x + rng.normal(0, 0.008), 0.41, 0.016, 0.016), "black")
    draw_polygon(
        _build_ellipse(0.5, 0.56, 0.025 + 0.05 * nose, 0.04 + 0.04 * nose),
        tuple((skin - 45).tolist()),
    )
    draw_polygon(
        _build_ellipse(0.5, 0.75, mouth, rng.uniform(0.008, 0.035)), _sample_colour(rng, 40, 120)
    )
