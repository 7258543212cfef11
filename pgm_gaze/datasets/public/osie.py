"""OSIE (Xu, Jiang, Wang, Kankanhalli and Zhao, 2014), as published."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pgm_gaze.exceptions import InputError
from pgm_gaze.vision.images import read_image_size

MARKER = "eye/fixations.mat"
PIXELS_PER_DEGREE, IMAGE_WIDTH, VIEWER_COUNT = 24.0, 800, 15
IMAGE_NAMES = {f"{number}.jpg" for number in range(1001, 1701)}
FIELDS = {"x": "fix_x", "y": "fix_y", "duration_ms": "fix_duration"}


def is_osie(images: Sequence[object]) -> bool:
    """Test whether images are OSIE's files. Other data sets have the same directory layout.

    Parameters
    ----------
    images : sequence of image
        As in `GazeData.images`.

    Returns
    -------
    bool
    """
    first = images[0]
    if not (isinstance(first, Path) and (first.parent.parent / MARKER).exists()):
        return False
    has_names = all(getattr(image, "name", "") in IMAGE_NAMES for image in images)
    return has_names and (not first.exists() or max(read_image_size(first)) <= IMAGE_WIDTH)


def read_osie(directory: Path) -> tuple[dict[str, Path], pd.DataFrame]:
    """Read the images and the fixation table from a directory with eye/ and stimuli/."""
    from scipy.io import loadmat, matlab

    path, trials = directory / MARKER, []
    try:
        for entry in np.atleast_1d(loadmat(path, simplify_cells=True)["fixations"]):
            for viewer, scanpath in enumerate(np.atleast_1d(entry["subjects"]), 1):
                values = np.array(
                    [np.atleast_1d(scanpath[field]) for field in FIELDS.values()], float
                )
                trials.append((entry["img"], str(viewer), values.T - (1, 1, 0)))  # from 1-based
        names, viewers, parts = zip(*trials, strict=True)
    except matlab.MatReadError, OSError, ValueError, KeyError, TypeError, IndexError:
        raise InputError(f"{path} is damaged, or is not OSIE's fixation file") from None
    counts = list(map(len, parts))
    table = pd.DataFrame(np.concatenate(parts), columns=list(FIELDS)).assign(
        image=np.repeat(names, counts),
        viewer=np.repeat(viewers, counts),
    )
    images = {name: directory / "stimuli" / name for name in names}
    if is_osie(list(images.values())) and len(set(viewers)) <= VIEWER_COUNT:
        table["pixels_per_degree"] = PIXELS_PER_DEGREE
    return images, table
