"""Which fixations are left out and why, and whether a table's coordinates fit its images."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_gaze._utils.progress import log_note
from pgm_gaze.exceptions import InputError

EXCLUSIONS = {  # a fixation counts under the first that applies
    "no_image": "on no known image",
    "invalid": "invalid",
    "off_image": "off the image",
    "first": "first in a trial",
}
MAX_OFF_IMAGE_SHARE = 0.1  # for images that are taken to have filled a screen of unknown size


def find_exclusions(table: pd.DataFrame, sizes: NDArray[Any], drop_first: bool) -> NDArray[np.str_]:
    """Find the reason to leave out each fixation.

    Parameters
    ----------
    table : DataFrame
        A fixation table of n rows.
    sizes : ndarray of shape (n, 2)
        The width and height of each row's image, or NaN.
    drop_first : bool
        Leave out `fixation_rank` 1 or, in rows without a rank, each trial's earliest fixation.

    Returns
    -------
    ndarray of shape (n,)
        A key of `EXCLUSIONS`, or "".
    """
    points = table[["x", "y"]].to_numpy(float)
    is_invalid = np.isnan(points).any(axis=1)
    for name in {"valid", "duration_ms"} & set(table):
        is_invalid |= table[name].to_numpy(float) <= 0
    is_first = np.zeros(len(table), bool)
    if drop_first:
        order = np.argsort(np.asarray(table.get("onset_ms", is_first)), kind="stable")
        keys = [name for name in ("image", "viewer", "attribute", "trial") if name in table]
        is_first[order] = ~table.iloc[order].duplicated(keys)
        if "fixation_rank" in table:
            ranks = table["fixation_rank"].to_numpy(float)
            is_first = np.where(np.isnan(ranks), is_first, ranks == 1)
    is_off_image = ((points < 0) | (points >= sizes)).any(axis=1)
    return np.select(
        [table["image"] == "", is_invalid, is_off_image, is_first], list(EXCLUSIONS), ""
    )


def count_exclusions(exclusions: NDArray[np.str_]) -> dict[str, int]:
    """Count the result of `find_exclusions` by reason."""
    return {reason: int((exclusions == reason).sum()) for reason in EXCLUSIONS}


def format_exclusions(counts: Mapping[Hashable, Any] | Mapping[str, int]) -> str:
    """Describe the counts that are not 0, as in "2 invalid, 3 off the image"."""
    return ", ".join(f"{counts[key]:,} {words}" for key, words in EXCLUSIONS.items() if counts[key])


def check_frames(table: pd.DataFrame, sizes: NDArray[Any], source: str) -> None:
    """Refuse coordinates that refer to a frame of another size than their image's.

    Parameters
    ----------
    table : DataFrame
        A fixation table of n rows. Rows with no `coordinate_frame` are not checked.
    sizes : ndarray of shape (n, 2)
        The width and height of each row's image.
    source : str
        The table's name, for messages.
    """
    if "coordinate_frame" not in table:
        return
    frames = table.reindex(columns=["frame_width", "frame_height"]).astype(float).to_numpy()
    advice = (
        "Run 'pgm-gaze gaze convert' on the exports again now that the images are there, with "
        "--screen WxH and --placement centre, fit, stretch or LEFT,TOP,WIDTH,HEIGHT"
    )
    if (is_mismatch := (np.abs(frames - sizes) >= 1).any(axis=1)).any():
        index = is_mismatch.argmax()
        row = table.iloc[index]
        raise InputError(
            f"{source}, line {row.name}: x and y are pixels of a {frames[index, 0]:g}x"
            f"{frames[index, 1]:g} {row['coordinate_frame']}, but {row['image']} is "
            f"{sizes[index, 0]}x{sizes[index, 1]}. {advice}"
        )
    is_unknown = (table["coordinate_frame"] == "screen").to_numpy() & np.isnan(frames).any(axis=1)
    if is_unknown.any():
        is_off_image = (table[["x", "y"]].to_numpy(float) >= sizes).any(axis=1)
        cause = f"{source}: x and y are pixels of a screen of unknown size"
        if is_off_image[is_unknown].mean() > MAX_OFF_IMAGE_SHARE:
            raise InputError(f"{cause}, which was larger than the images. {advice}")
        log_note(f"{cause}, which the images are taken to have filled. If they did not: {advice}")
