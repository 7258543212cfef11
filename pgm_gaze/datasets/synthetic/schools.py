"""Synthetic shoes and faces, with simulated viewers who belong to planted schools of thought."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.datasets.attributes import compute_majority_labels
from pgm_gaze.datasets.synthetic.attributes import (
    FIXATION_STD,
    IMAGE_SIZE,
    MAX_SHIFT,
    PLANTED,
    draw_face,
    draw_shoe,
    render_image,
)
from pgm_gaze.exceptions import check_choice, check_count
from pgm_gaze.io.table_sources import find_table_file
from pgm_gaze.io.tables import read_table
from pgm_gaze.io.text_files import PathLike

PLANTED_SCHOOLS = "schools.csv"
QUESTIONS = {  # the object's renderer, and the two cues that a school may use
    "formal": (draw_shoe, ("pointy", "open")),
    "friendly": (draw_face, ("big-nosed", "chubby")),
}
CUE_WEIGHTS = np.array([[1, 0], [0, 1], [0.5, 0.5]])  # school by cue
VIEWER_COUNT, VIEWERS_PER_IMAGE, FIXATIONS_PER_VIEWER = 24, 6, 6
CUE_FRACTION = 0.65  # of the fixations; the rest are normal around the centre
# Within a school, viewers differ in tracker offset and decision threshold, and answers are noisy.
OFFSET_STD, THRESHOLD_STD, ANSWER_NOISE = 0.02, 0.06, 0.08


def sample_schools(
    n_images: int = 320, seed: int = 0, schools: int = 3, **options: Any
) -> tuple[AttributeData, dict[str, pd.Series]]:
    """Generate synthetic answers and fixations from viewers who use different cues.

    Parameters
    ----------
    n_images : int
    seed : int
    schools : {1, 2, 3}
        The number of schools among the 24 viewers.
    **options
        Passed to `GazeData`.

    Returns
    -------
    data : AttributeData
        With the attributes formal (shoes) and friendly (faces), and each viewer's answers.
    planted : dict
        For each attribute, a Series of each viewer's true school.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> data, planted = pg.sample_schools(4, schools=2)
    >>> planted["formal"].value_counts().tolist()
    [12, 12]
    """
    check_count("n_images", n_images, 2)
    check_choice("number of schools", str(schools), "123")
    rng, images, answers, fixations = np.random.default_rng(seed), {}, [], []
    ids = [f"v{index + 1:03}" for index in range(VIEWER_COUNT)]
    planted = {name: rng.permutation(VIEWER_COUNT) % schools for name in QUESTIONS}
    offsets, thresholds = (
        rng.normal(0, OFFSET_STD, (VIEWER_COUNT, 2)),
        rng.normal(0.5, THRESHOLD_STD, VIEWER_COUNT),
    )
    for index in range(n_images):
        attribute = list(QUESTIONS)[index % 2]
        (draw_object, cues), name = QUESTIONS[attribute], f"{index:04}.png"
        strengths, shift = rng.beta(0.5, 0.5, 2), rng.uniform(-MAX_SHIFT, MAX_SHIFT, 2)
        images[name] = render_image(rng, draw_object, strengths, shift)
        for viewer in rng.choice(VIEWER_COUNT, VIEWERS_PER_IMAGE, replace=False):
            cue_weights = CUE_WEIGHTS[planted[attribute][viewer]]
            is_yes = (cue_weights @ strengths > thresholds[viewer]) != (rng.random() < ANSWER_NOISE)
            answers.append((name, attribute, ids[viewer], int(is_yes)))
            targets = [
                rng.choice(PLANTED[cue])
                for cue in rng.choice(cues, FIXATIONS_PER_VIEWER, p=cue_weights)
            ]
            background_points = rng.normal(0.5, 0.15, (FIXATIONS_PER_VIEWER, 2))
            is_on_cue = rng.random((FIXATIONS_PER_VIEWER, 1)) < CUE_FRACTION
            points = (
                np.where(is_on_cue, rng.normal(targets + shift, FIXATION_STD), background_points)
                + offsets[viewer]
            )
            for x, y in (IMAGE_SIZE * points.clip(0, 0.999)).round(1):
                fixations.append((name, x, y, ids[viewer], attribute))
    votes = pd.DataFrame(answers, columns=["image", "attribute", "viewer", "answer"])
    gaze = pd.DataFrame(fixations, columns=["image", "x", "y", "viewer", "attribute"])
    data = AttributeData(
        images, compute_majority_labels(votes), gaze, answers=votes, synthetic=True, **options
    )
    return data, {name: pd.Series(viewer_schools, ids) for name, viewer_schools in planted.items()}


def read_planted_schools(directory: PathLike) -> dict[str, pd.Series]:
    """Read the true schools of a synthetic data directory.

    Parameters
    ----------
    directory : path-like

    Returns
    -------
    dict
        For each attribute, a Series of each viewer's school. Empty if there is no schools.csv.
    """
    if not (path := find_table_file(Path(directory), PLANTED_SCHOOLS)).exists():
        return {}
    table = read_table(path, dict.fromkeys(["attribute", "viewer", "school"], "text"))
    return {
        str(name): viewer_schools.groupby("viewer")["school"].last()
        for name, viewer_schools in table.groupby("attribute")
    }
