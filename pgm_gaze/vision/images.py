"""Read images from files and arrays. Inside the package an image is upright 8-bit sRGB."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pgm_gaze._utils.parallel import map_parallel
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.vision.decoding import decode_colours, get_orientation, open_image

Pixels = NDArray[np.uint8]  # (height, width, 3)


class Crop(NamedTuple):
    """A rectangle in an image file, which is read lazily.

    Parameters
    ----------
    path : Path
    left, top, width, height : int
        In pixels of the upright image.
    """

    path: Path
    left: int
    top: int
    width: int
    height: int


class ImageDataset(Protocol):
    """A data set with a list of images, such as `GazeData`."""

    images: list[ImageLike]


ImageLike = PathLike | Crop | np.ndarray
ImagesLike = ImageLike | Iterable[ImageLike] | ImageDataset


def read_image(image: ImageLike) -> Pixels:
    """Read an image as upright 8-bit sRGB, with transparency composited over white.

    Parameters
    ----------
    image : path-like or ndarray of shape (height, width) or (height, width, n_channels)
        A file's EXIF orientation and colour profile are applied. An array has 1 to 4 channels:
        grey, grey and alpha, RGB or RGBA. Its values range from 0 to 1 for floats and booleans,
        to 65535 for uint16, and to 255 for other integers.

    Returns
    -------
    ndarray of shape (height, width, 3) and type uint8

    Raises
    ------
    InputError
        If the file cannot be decoded, or the array's shape or range is invalid.

    Examples
    --------
    >>> import numpy as np
    >>> import pgm_gaze as pg
    >>> pg.read_image(np.array([[0.0, 0.2]])).tolist()
    [[[0, 0, 0], [51, 51, 51]]]
    """
    if isinstance(image, np.ndarray):
        return _convert_to_rgb(image)
    if isinstance(image, Crop):
        path, left, top, width, height = image
        return read_image(path)[top : top + height, left : left + width].copy()
    with open_image(image) as file:
        return _convert_to_rgb(decode_colours(file))


def make_image_path_absolute(image: ImageLike) -> ImageLike:
    """Make an image's path independent of the working directory, which workers may not share.

    Parameters
    ----------
    image : path-like, Crop or ndarray

    Returns
    -------
    Path, Crop or ndarray
        An array is returned unchanged.
    """
    if isinstance(image, Crop):
        return image._replace(path=image.path.absolute())
    return Path(image).absolute() if isinstance(image, str | os.PathLike) else image


def compute_fingerprint(image: ImageLike) -> str:
    """Hash an image without decoding it.

    Parameters
    ----------
    image : path-like, Crop or ndarray

    Returns
    -------
    str
        Equal for byte-identical files or arrays.
    """
    if isinstance(image, Crop):
        return compute_fingerprint(image.path) + str(image[1:])
    content = image.tobytes() if isinstance(image, np.ndarray) else Path(image).read_bytes()
    return hashlib.sha256(content).hexdigest()


def map_images[Result](
    function: Callable[[Pixels], Result], images: Sequence[ImageLike], description: str
) -> Iterator[Result]:
    """Apply a function to images in parallel. Each image is decoded lazily, by its worker.

    Parameters
    ----------
    function : callable
        Takes an ndarray of shape (height, width, 3).
    images : sequence of path-like, Crop or ndarray
    description : str
        The label of the progress bar.

    Returns
    -------
    iterator
        The results, in the order of `images`.
    """
    return map_parallel(
        lambda image: function(read_image(image)), normalize_images(images), description
    )


def read_image_size(image: ImageLike) -> tuple[int, int]:
    """Read an image's upright size without decoding its file.

    Parameters
    ----------
    image : path-like, Crop or ndarray

    Returns
    -------
    width, height : int
    """
    if isinstance(image, np.ndarray):
        return read_image(image).shape[1::-1]
    if isinstance(image, Crop):
        return image.width, image.height
    with open_image(image) as file:
        return (file.height, file.width) if get_orientation(file) >= 5 else file.size


def normalize_images(images: ImagesLike) -> list[ImageLike]:
    """Convert an estimator's input to a list of images with absolute paths.

    Parameters
    ----------
    images : path-like, Crop, iterable of images, or data set with the attribute `images`

    Returns
    -------
    list of Path, Crop or ndarray

    Raises
    ------
    InputError
        For a numeric array of fewer than 4 dimensions, which could be one image or several.
    """
    if isinstance(images, str | os.PathLike | Crop):
        return [make_image_path_absolute(images)]
    if isinstance(images, np.ndarray) and images.dtype.kind in "biuf" and images.ndim < 4:
        raise InputError(
            f"expected a list of images, not an array of shape {images.shape}; "
            "pass a single image as [image]"
        )
    return list(
        map(make_image_path_absolute, images.images if hasattr(images, "images") else images)
    )


def _convert_to_rgb(values: np.ndarray) -> Pixels:
    values = values[..., None] if values.ndim == 2 else values
    if values.ndim != 3 or values.shape[2] > 4 or not values.size:
        raise InputError(f"an image must have shape (height, width[, 1 to 4]), not {values.shape}")
    if values.dtype != np.uint8:
        white = 65535 if values.dtype == np.uint16 else 1 if values.dtype.kind in "fb" else 255
        if not (values.min() >= 0 and values.max() <= white):
            raise InputError(f"an image of {values.dtype} must have values from 0 to {white}")
        values = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    if values.shape[2] in (2, 4):
        premultiplied_inverse = (255 - values[..., :-1]).astype(np.uint16) * values[..., -1:]
        values = (255 - (premultiplied_inverse + 127) // 255).astype(np.uint8)
    return np.ascontiguousarray(values.repeat(3, axis=2) if values.shape[2] == 1 else values)
