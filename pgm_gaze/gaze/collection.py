"""Images with their fixations."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.cross_validation import draw_split_masks
from pgm_gaze._utils.progress import log_note
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.fixation_table import COLUMNS
from pgm_gaze.gaze.validity import check_frames, count_exclusions, find_exclusions
from pgm_gaze.vision.duplicates import merge_duplicate_groups
from pgm_gaze.vision.images import ImageLike, make_image_path_absolute, read_image_size
from pgm_gaze.vision.maps import Shape

DEFAULT_BLUR_FRACTION = 0.03  # of an image's longer side: about one degree on most screens


class GazeData:
    """Images with their fixations. It can be indexed and split like an array of images.

    Parameters
    ----------
    images : mapping
        For each image's name, its path or its array of shape (height, width, 3).
    fixations : DataFrame
        With the columns of fixations.csv. Invalid and off-image rows are left out.
    groups : mapping, optional
        For an image's name, the group that a split keeps it with.
    drop_first : bool
        Leave out each trial's first fixation.
    weight_by_duration : bool
        Weight each fixation by its `duration_ms`.
    blur : float, optional
        The heat maps' sigma in image pixels. By default, 3% of each image's longer side.
    blur_degrees : float, optional
        The same in degrees of visual angle.
    pixels_per_degree : float, optional
        For `blur_degrees`, if `fixations` has no such column.
    synthetic : bool
        Whether results on this data are marked as synthetic.

    Attributes
    ----------
    names : ndarray of shape (n_images,)
    images : list of length n_images
    sizes : ndarray of shape (n_images, 2)
        Widths and heights.
    fixations : DataFrame
        The valid rows, with their image's index in `owner`, and their `weight`.
    left_out : dict
        The number of other rows, by reason.

    Examples
    --------
    >>> import numpy as np, pandas as pd, pgm_gaze as pg
    >>> fixations = pd.DataFrame({"image": "a", "x": [10, 99], "y": [5, 5]})
    >>> data = pg.GazeData({"a": np.zeros((30, 40, 3), np.uint8)}, fixations)
    >>> data.counts, data.left_out["off_image"]
    (array([1]), 1)
    """

    PER_IMAGE: tuple[str, ...] = "names", "sizes", "declared_groups", "sigmas"

    def __init__(
        self,
        images: Mapping[str, ImageLike],
        fixations: pd.DataFrame,
        groups: Mapping[str, object] | None = None,
        *,
        drop_first: bool = False,
        weight_by_duration: bool = False,
        blur: float | None = None,
        blur_degrees: float | None = None,
        pixels_per_degree: float | None = None,
        synthetic: bool = False,
    ) -> None:
        self.names = np.array(list(images), dtype=str)
        self.images = list(map(make_image_path_absolute, images.values()))
        self.sizes = np.array([read_image_size(image) for image in self.images], int).reshape(-1, 2)
        group_names = [
            f"group {groups[n]}" if groups and n in groups else f"image {n}" for n in images
        ]
        self.declared_groups = np.array(group_names, dtype=str)
        self.synthetic = synthetic
        source = fixations.attrs.get("path", "the fixations")
        if missing_names := [name for name in COLUMNS if name not in fixations]:
            raise InputError(f"{source} has no column {missing_names[0]}")
        image_indices = pd.Index(self.names).get_indexer(fixations["image"].astype(str))
        if (image_indices < 0).any():
            row = fixations[image_indices < 0].iloc[0]
            raise InputError(f"{source}, line {row.name}: there is no image {row['image']!r}")
        table = fixations.assign(owner=image_indices, weight=1.0)
        for name in "viewer", "attribute", "trial":
            table[name] = table[name].fillna("").astype(str) if name in table else ""
        if drop_first and not (table[["viewer", "trial"]] != "").any(axis=None):
            raise InputError(f"to drop each trial's first fixation, {source} needs viewer or trial")
        extent = table[["x", "y"]].astype(float).abs().max(axis=1)
        if extent.nunique() > 5 and extent.quantile(0.9) <= 1:
            raise InputError(f"{source}: x and y look like fractions, but must be image pixels")
        check_frames(table, self.sizes[image_indices], source)
        exclusions = find_exclusions(table, self.sizes[image_indices], drop_first)
        table, self.left_out = table[exclusions == ""], count_exclusions(exclusions)
        if weight_by_duration:
            if "duration_ms" not in table or table["duration_ms"].isna().any():
                raise InputError(f"to weight by duration, {source} needs duration_ms in every row")
            table["weight"] = table["duration_ms"]
        self._set_fixations(table)
        self.sigmas = self._compute_sigmas(blur, blur_degrees, pixels_per_degree)

    @cached_property
    def groups(self) -> NDArray[np.str_]:
        """What a split keeps together: the declared groups, merged where they share an image."""
        return merge_duplicate_groups(self.images, self.declared_groups)

    def _set_fixations(self, table: pd.DataFrame) -> None:
        self.fixations = table.sort_values("owner", kind="stable")
        self._offsets = self.fixations["owner"].to_numpy().searchsorted(np.arange(len(self) + 1))
        self._points = self.fixations[["x", "y", "weight"]].to_numpy(float)

    def _compute_sigmas(
        self, blur: float | None, degrees: float | None, per_degree: float | None
    ) -> Floats:
        if any(
            not 0 < value < np.inf for value in (blur, degrees, per_degree) if value is not None
        ):
            raise InputError("the blur and the pixels per degree must be above 0")
        if blur is not None and blur < 1:
            log_note(
                f"blur={blur:g} is in pixels, not a fraction of the image, so it has little effect"
            )
        if degrees is None:
            return (
                np.full(len(self), blur) if blur else DEFAULT_BLUR_FRACTION * self.sizes.max(axis=1)
            )
        if blur is not None:
            raise InputError("give the blur in pixels or in degrees, not both")
        if per_degree:
            return np.full(len(self), degrees * per_degree)
        row_scales = self.fixations.get("pixels_per_degree")
        if row_scales is None or not (row_scales > 0).all():
            raise InputError(
                "a blur in degrees needs --pixels-per-degree, or the column that "
                "'gaze convert --screen-cm W --distance-cm D' writes"
            )
        image_scales = row_scales.groupby(self.fixations["owner"]).mean().reindex(range(len(self)))
        return degrees * image_scales.fillna(row_scales.mean()).to_numpy()

    def __len__(self) -> int:
        return len(self.images)

    @property
    def shape(self) -> tuple[int]:
        """With this, scikit-learn's cross-validation indexes it as an array."""
        return (len(self),)

    def __getitem__(self, selection: int | slice | Sequence[int] | Ints | Bools) -> Self:
        indices = np.atleast_1d(np.arange(len(self))[selection])
        subset = copy(self)
        for name in {*self.PER_IMAGE, "groups"} & vars(self).keys():
            setattr(subset, name, getattr(self, name)[indices])
        subset.images = [self.images[i] for i in indices]
        rows = [np.arange(*self._offsets[i : i + 2]) for i in indices]
        image_indices = np.arange(len(indices)).repeat(self.counts[indices])
        subset._set_fixations(
            self.fixations.iloc[np.concatenate([image_indices[:0], *rows])].assign(
                owner=image_indices
            )
        )
        return subset

    def __repr__(self) -> str:
        kind = "synthetic " * self.synthetic
        return f"{len(self):,} {kind}images with {len(self.fixations):,} fixations"

    @property
    def counts(self) -> NDArray[np.intp]:
        """The number of fixations on each image, of shape (n_images,)."""
        return np.diff(self._offsets)

    def where(self, mask: ArrayLike) -> Self:
        """Return the same images with only the rows of `fixations` that `mask` selects."""
        subset = copy(self)
        subset._set_fixations(self.fixations[np.asarray(mask)])
        return subset

    def fixated(self) -> Self:
        """Select the images that have a fixation.

        Returns
        -------
        GazeData
        """
        if not self.counts.any():
            raise InputError("no image has a valid fixation inside it")
        if missing := np.count_nonzero(self.counts == 0):
            log_note(f"{missing:,} of {len(self):,} images have no fixation, and are left out")
        return self[self.counts > 0] if missing else self

    def split(self, *shares: float, seed: int = 0) -> list[Self]:
        """Split the images at random, keeping each group together.

        Parameters
        ----------
        *shares : float
            The relative number of groups in each subset. Each gets at least one.
        seed : int

        Returns
        -------
        list of GazeData
        """
        return [self[subset] for subset in draw_split_masks(self.groups, shares, seed, "images")]

    def rows(self, image: int) -> pd.DataFrame:
        """Return the rows of `fixations` on the image with this index."""
        return self.fixations.iloc[self._offsets[image] : self._offsets[image + 1]]

    def points(self, image: int) -> Floats:
        """Return one image's fixations in coordinates from 0 to 1.

        Parameters
        ----------
        image : int
            The image's index.

        Returns
        -------
        ndarray of shape (n_fixations, 3)
            x and y as fractions of the width and the height, and the weight.
        """
        points = self._points[self._offsets[image] : self._offsets[image + 1]].copy()
        points[:, :2] = (np.floor(points[:, :2]) + 0.5) / self.sizes[image]
        return points

    def heat_map(self, image: int, shape: Shape | None = None) -> Floats:
        """Blur one image's fixations into a density.

        Parameters
        ----------
        image : int
            The image's index.
        shape : tuple of int, optional
            The height and width of the result. By default, the image's.

        Returns
        -------
        ndarray of shape (height, width)
            With sum 1.
        """
        width, height = self.sizes[image]
        sigmas = self.sigmas[image] / self.sizes[image]
        return blur_points(self.points(image), shape or (height, width), sigmas)


def compute_pixel_indices(points: Floats, shape: Shape) -> tuple[Ints, Ints]:
    """Return the row and column index of each of `GazeData.points` in a map of `shape`."""
    return (points[:, 1] * shape[0]).astype(int), (points[:, 0] * shape[1]).astype(int)


def compute_count_map(points: Floats, shape: Shape) -> Floats:
    """Sum the weights of `GazeData.points` in each pixel of `shape`, and normalise to sum 1."""
    counts = np.zeros(shape)
    np.add.at(counts, compute_pixel_indices(points, shape), points[:, 2] / points[:, 2].sum())
    return counts


def blur_points(points: Floats, shape: Shape, sigmas: Floats | tuple[float, float]) -> Floats:
    """Sum a Gaussian at each of `GazeData.points`, with `sigmas` as fractions of the sides."""

    def compute_profiles(axis: int, n: int) -> Floats:
        distance = (np.arange(n) + 0.5) / n - points[:, axis, None]
        # The floor keeps clear of denormal numbers, which are slow.
        return np.exp(np.maximum(-0.5 * (distance / max(sigmas[axis], 0.2 / n)) ** 2, -300))

    density = (compute_profiles(1, shape[0]).T * points[:, 2]) @ compute_profiles(0, shape[1])
    return density / (density.sum() or 1)


def validate_gaze_data(data: object) -> GazeData:
    """Refuse another type, and return the images that have a fixation."""
    if not isinstance(data, GazeData):
        raise InputError(
            f"expected GazeData, from read_gaze or GazeData(images, fixations), "
            f"not {type(data).__name__}"
        )
    return data.fixated()
