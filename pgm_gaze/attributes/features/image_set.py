"""A sequence of images with a cache of their features.

Every feature belongs to a grid cell, so a mask only selects or weights cells, and features are
extracted once per image for all masks.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgm_gaze._utils.array_types import Bools, Ints
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze.attributes.options import GRID_SIZE, IMAGE_SIZE
from pgm_gaze.exceptions import InputError
from pgm_gaze.vision import dino, sift, vgg
from pgm_gaze.vision.cache import get_cache_path, load_or_compute
from pgm_gaze.vision.hog_gist import compute_hog_gist
from pgm_gaze.vision.images import ImageLike, Pixels, map_images, normalize_images, read_image
from pgm_gaze.vision.maps import Map, resize_map

if TYPE_CHECKING:
    from pgm_gaze.fixation.model import FixationCRF
    from pgm_gaze.gaze.collection import GazeData

THUMBNAIL_SIZE = 8 * GRID_SIZE  # pixels per side

type Features = NDArray[Any]  # float16 or uint8, depending on the extractor
type Images = ImageLike | Sequence[ImageLike] | GazeData | ImageSet


@cache
def _load_fixation_model(name: str) -> FixationCRF:
    from pgm_gaze.fixation.model import FixationCRF  # not needed to read a data directory

    return FixationCRF.load(name)


def resize_to_square(image: Pixels, size: int = IMAGE_SIZE) -> Pixels:
    """Resize an RGB image to a square, ignoring its aspect ratio.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
    size : int

    Returns
    -------
    ndarray of shape (size, size, 3)
    """
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BICUBIC))


def _compute_judd_features(image: Pixels) -> Map:
    """Return the fixation CRF's feature channels, then its right and down contrast channels."""
    from pgm_gaze.fixation import linear
    from pgm_gaze.fixation.potentials import compute_grid_inputs

    features = linear.append_surround_features(
        linear.compute_grid_features(resize_to_square(image), GRID_SIZE), linear.SURROUNDS
    )
    _, right, down = compute_grid_inputs(image, features[0])
    return np.array([*features, np.pad(right, ((0, 0), (0, 1))), np.pad(down, ((0, 1), (0, 0)))])


def _compute_saliency(model_name: str, image: Pixels) -> Map:
    """Return a shipped model's density on the grid, scaled to mean 1 so that float16 holds it."""
    density = _load_fixation_model(model_name).gaze_maps(image).density
    return resize_map(density, (GRID_SIZE, GRID_SIZE)) * density.size


EXTRACTORS: dict[str, Callable[[Pixels], Features]] = {
    "hog-gist": lambda image: compute_hog_gist(resize_to_square(image), GRID_SIZE),
    "thumbnail": partial(resize_to_square, size=THUMBNAIL_SIZE),
    "sift": lambda image: sift.compute_dense_sift(resize_to_square(image)),
    "fc6": lambda image: vgg.compute_last_convolution(
        resize_to_square(image, GRID_SIZE * vgg.STRIDE)
    ),
    "dino": lambda image: dino.compute_final_tokens(
        resize_to_square(image, GRID_SIZE * dino.PATCH_SIZE)
    ),
    "judd": _compute_judd_features,
    "judd-saliency": partial(_compute_saliency, "judd"),
    "dino-saliency": partial(_compute_saliency, "dino"),
}


class ImageSet:
    """Images with cached features. A subset, from indexing, shares the per-image caches.

    Parameters
    ----------
    images : sequence of path-like or ndarray
    caches : list of dict, optional
        For each image, its features by the name of their extractor in `EXTRACTORS`.
    """

    def __init__(
        self, images: Sequence[ImageLike], caches: list[dict[str, Features]] | None = None
    ) -> None:
        self.images = images
        self._caches = [{} for _ in images] if caches is None else caches
        self.memo: dict[Hashable, Any] = {}  # derived arrays over this set; not shared by subsets

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, selection: slice | Ints | Bools) -> ImageSet:
        indices = np.arange(len(self))[selection]
        return ImageSet([self.images[i] for i in indices], [self._caches[i] for i in indices])

    def get_features(self, extractor: str) -> Features:
        """Return the features of `extractor`, stacked along a leading axis of images."""
        self.precompute_features(extractor)
        return np.array([features[extractor] for features in self._caches])

    def precompute_features(self, extractor: str) -> None:
        """Run `extractor` on the images whose cache lacks its features."""
        if missing := [i for i, features in enumerate(self._caches) if extractor not in features]:
            results = map_images(
                partial(extract_features, extractor),
                [self.images[index] for index in missing],
                f"Features ({extractor})",
            )
            for index, values in zip(missing, results, strict=True):
                self._caches[index][extractor] = values

    def memoize[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, which runs once per `key` for this set."""
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]

    def copy_caches(self) -> ImageSet:
        """Return the same images with copied caches, so that new features are freed with them."""
        return ImageSet(self.images, list(map(dict, self._caches)))


def read_image_set(paths: Sequence[Path], extractor: str) -> tuple[ImageSet, list[str]]:
    """Read image files and extract their features, skipping unreadable files.

    Parameters
    ----------
    paths : sequence of Path
    extractor : str
        A key of `EXTRACTORS`.

    Returns
    -------
    images : ImageSet
        The readable files.
    errors : list of str
        One message per unreadable file.
    """
    caches, errors = {}, []
    for path in paths:
        try:
            image = read_image(path)
        except InputError as error:
            errors.append(str(error))
        else:
            caches[path] = {extractor: extract_features(extractor, image)}
    return ImageSet(list(caches), list(caches.values())), errors


def to_image_set(images: Images) -> ImageSet:
    """Wrap images in an ImageSet, or return the one that a data set already has."""
    source = getattr(images, "image_set", images)
    return source if isinstance(source, ImageSet) else ImageSet(normalize_images(source))


@limit_blas_threads()
def extract_features(extractor: str, image: Pixels) -> Features:
    """Load one image's features from the disk cache, or compute and store them."""

    def compute_features() -> Features:
        values = EXTRACTORS[extractor](image)
        return values.astype(np.float16) if values.dtype.kind == "f" else values

    return load_or_compute(get_cache_path(f"cells-{extractor}-1", image), compute_features)
