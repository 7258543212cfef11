"""What every reader of an export returns: a recording and its trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

BOX = ["left", "top", "width", "height"]
SCREEN = ["screen_width", "screen_height"]
TRIAL_LABELS = ["viewer", "trial", "attribute"]


class Recording(NamedTuple):
    """Gaze in the export's coordinates, with times in milliseconds.

    Attributes
    ----------
    rows : DataFrame
        Sorted by `stream`, which numbers each continuous clock of one viewer, and by `time`.
        Also has `x`, `y`, `valid`, and optionally `eye` and a stated `rank`.
        Fixations have `onset` and `duration` where
        they are known; without a clock, `time` is only their order. The index is the output order.
    has_samples : bool
        Whether the rows are raw samples, as opposed to fixations.
    units : str
        One of `options.UNITS`; "pixels" or "fractions" after "camera-" or "surface-";
        "media-pixels", from the corner of the displayed image; or "" if unknown.
    origin : str
        One of `options.ORIGINS`.
    clock_unit : str
        The unit of the export's own timestamps, which a trial log shares.
    clock_error : str
        Why `time` is not a time, or "".
    """

    rows: pd.DataFrame
    has_samples: bool
    units: str = "pixels"
    origin: str = "top-left"
    clock_unit: str = "ms"
    clock_error: str = ""


class Trials(NamedTuple):
    """Who saw which image when, where on the screen, and under which conditions.

    Attributes
    ----------
    labels : DataFrame of shape (n_trials, 3)
        `viewer`, the experimenter's `trial` id and `attribute`; "" where unknown.
    conditions : DataFrame of shape (n_trials, n_conditions)
        Text, under the experimenter's column names.
    presentations : DataFrame
        Each interval from `start` to `end` on a `stream` in which a trial, given by `trial_index`,
        showed an `image` ("" if unknown). A later row is drawn over an earlier one. `onset` is the
        image's onset, `SCREEN` the screen's size and `BOX` the image's position on it, each NaN if
        unknown. With `is_centred`, `left` and `top` are the image's centre. An infinite `width`
        fills the screen.
    """

    labels: pd.DataFrame
    conditions: pd.DataFrame
    presentations: pd.DataFrame


class Export(NamedTuple):
    """The content of an export, with the names of the columns that it does not keep."""

    format_name: str
    recording: Recording
    trials: Trials
    ignored_columns: Sequence[str] = ()


def build_trials(
    labels: pd.DataFrame, conditions: pd.DataFrame, presentations: pd.DataFrame
) -> Trials:
    """Build `Trials`, with defaults for the columns that a reader does not have."""
    numeric_columns = ["stream", "start", "end", "onset", *BOX, *SCREEN]
    labels = labels.reindex(columns=TRIAL_LABELS).astype(str).fillna("").reset_index(drop=True)
    if labels["trial"].str.fullmatch(r"(\d+[.,]0+)?").all():  # whole numbers, saved as floats
        labels["trial"] = labels["trial"].str.replace(r"[.,]0+$", "", regex=True)
    return Trials(
        labels,
        conditions.astype(str).fillna("").reset_index(drop=True),
        presentations.reindex(columns=numeric_columns)
        .astype(float)
        .assign(
            trial_index=presentations["trial_index"].astype(int),
            image=presentations.get("image", ""),
            is_centred=presentations.get("is_centred", False),
        )
        .reset_index(drop=True),
    )


def make_time_keys(streams: ArrayLike, times: ArrayLike) -> NDArray[np.complex128]:
    """Combine streams and times into keys that numpy sorts and searches by stream, then time."""
    keys = np.array(streams, dtype=complex)
    keys.imag = times
    return keys


def find_previous(table: pd.DataFrame, keys: NDArray[np.complex128]) -> NDArray[np.intp]:
    """Find the row of `table` that starts last at or before each key, or else first in its stream.

    Parameters
    ----------
    table : DataFrame
        With `stream` and `start`.
    keys : ndarray of shape (n,)
        From `make_time_keys`.

    Returns
    -------
    ndarray of shape (n,)
        Positions in `table`.
    """
    starts = make_time_keys(table["stream"], table["start"])
    order = np.argsort(starts, kind="stable")
    previous = starts[order].searchsorted(keys, side="right") - 1
    first = starts.real[order].searchsorted(keys.real)
    return order[np.maximum(previous, first).clip(max=len(order) - 1)]
