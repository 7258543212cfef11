"""The encoding of objects that both models use, and the check of their position units."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.exceptions import InputError
from pgm_gaze.scenes.collection import Scenes

# Positions on one canvas are rarely beyond OUTLIER_STD: none if uniform, 2% if Gaussian.
OUTLIER_STD, MAX_OUTLIER_FRACTION, OUTLIER_SIGNIFICANCE = 2.5, 0.1, 0.002


class Encoding(NamedTuple):
    """The values seen in training. Any other value is encoded as -1 and has no indicator."""

    names: list[str]
    categories: list[str]
    category_of_name: list[int]
    poses: list[str]
    expressions: list[str]
    mean: list[float]  # of x, y and depth
    scale: list[float]


def fit_encoding(scenes: Scenes) -> Encoding:
    """Collect the values of the text columns, and the moments of the positions."""
    (name, names), (category, categories) = scenes.get_codes("name"), scenes.get_codes("category")
    counts = sparse.csr_array((np.ones(len(name)), (name, category)))
    positions = scenes.objects[["x", "y", "depth"]]
    std = positions.std(ddof=0)
    return Encoding(
        names,
        categories,
        counts.argmax(axis=1).ravel().tolist(),
        [pose for pose in scenes.get_codes("pose")[1] if pose],
        [expression for expression in scenes.get_codes("expression")[1] if expression],
        positions.mean().fillna(0).tolist(),
        # A coordinate that is constant in training standardizes to 0 for any later value.
        std.where(std > 0, 1e300).tolist(),
    )


def encode_identities(scenes: Scenes, encoding: Encoding) -> tuple[Ints, Ints]:
    """Return each object's name code and category code, or -1.

    A known name with an unknown or missing category gets its most frequent training category.
    """
    name = scenes.encode("name", encoding.names)
    category = scenes.encode("category", encoding.categories)
    default_category = np.array([*encoding.category_of_name, -1])[name]
    return name, np.where(category >= 0, category, default_category)


def standardize_positions(scenes: Scenes, encoding: Encoding) -> Floats:
    """Return standardized x, y and depth, of shape (n_objects, 3). A missing depth becomes 0."""
    positions = scenes.objects[["x", "y", "depth"]].to_numpy()
    return np.nan_to_num((positions - encoding.mean) / encoding.scale)


def check_position_units(scenes: Scenes, encoding: Encoding) -> None:
    """Refuse x and y that refer to a larger, smaller or shifted canvas than in training."""
    mean, std = np.array(encoding.mean[:2]), np.array(encoding.scale[:2])
    if not (varies := std < 1e300).any():
        return
    positions, mean, std = (
        scenes.objects[["x", "y"]].to_numpy()[:, varies],
        mean[varies],
        std[varies],
    )
    distances = np.abs(positions - mean) / std
    outlier_count = int((distances > OUTLIER_STD).any(axis=1).sum())
    is_outside = (
        np.median(distances) > 6
        or bdtrc(outlier_count - 1, len(positions), MAX_OUTLIER_FRACTION) < OUTLIER_SIGNIFICANCE
    )
    # A smaller unit shrinks both the standard deviation and the distance from the origin.
    ratios = [
        positions.std(axis=0) / std,
        np.sqrt((positions**2).mean(axis=0) / (mean**2 + std**2)),
    ]
    is_shrunken = len(positions) >= 3 and np.max(ratios) < 0.85 - 1.3 / np.sqrt(len(positions))
    if is_outside or is_shrunken:
        ranges = ", ".join(
            f"{axis} has mean {column.mean():.3g} and standard deviation {column.std():.3g} "
            f"(in training, {axis_mean:.3g} and {axis_std:.3g})"
            for axis, column, axis_mean, axis_std in zip(
                np.array(["x", "y"])[varies], positions.T, mean, std, strict=True
            )
        )
        raise InputError(
            f"x and y are not in the units that the model was trained with: {ranges}. Rescale "
            "them to the training canvas (500x400 for clipart, 1x1 for coco), or fit a model"
        )


def encode_one_hot(codes: Ints, n_codes: int) -> sparse.csr_array:
    """Return a (len(codes), n_codes) indicator matrix. The code -1 gives a row of zeros."""
    rows = np.flatnonzero(codes >= 0)
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape=(len(codes), n_codes))
