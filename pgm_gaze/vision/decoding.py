"""Decode image files with Pillow: orientation, bit depth, colour profiles and transparency."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, TiffImagePlugin

from pgm_gaze.exceptions import InputError
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.vision.image_files import UNSUPPORTED_SUFFIXES

FORMATS = "JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF"
MAX_PIXELS = 80_000_000
TRANSPOSITIONS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def open_image(path: PathLike) -> Iterator[Image.Image]:
    """Open an image file without decoding it.

    Parameters
    ----------
    path : path-like

    Yields
    ------
    PIL.Image.Image

    Raises
    ------
    InputError
        If the image exceeds `MAX_PIXELS`, or decoding fails in the block. It names `path`.
    """
    size_error = InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels")
    try:
        with warnings.catch_warnings(action="ignore"):  # about the size, and damaged metadata
            file = Image.open(path, formats=FORMATS)
        with file:
            if file.width * file.height > MAX_PIXELS:
                raise size_error
            yield file
    except InputError as error:
        raise error if error is size_error else InputError(f"{path}: {error}") from None
    except Image.DecompressionBombError:
        raise size_error from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error) as error:
        cause = "it is damaged, truncated or not an image"
        if (suffix := Path(path).suffix.lower()) in UNSUPPORTED_SUFFIXES:
            cause = f"the format {suffix} is unsupported, so convert it to JPEG or PNG"
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or cause}") from None


def get_orientation(file: Image.Image) -> int:
    """Return the EXIF orientation that remains to be applied, from 1 (none) to 8."""
    if file.format == "TIFF":  # Pillow applies it to the size and the pixels
        return 1
    try:
        with warnings.catch_warnings(action="ignore"):
            orientation = file.getexif().get(ExifTags.Base.Orientation)
    except SyntaxError, ValueError, struct.error:  # damaged metadata, which viewers ignore too
        return 1
    return int(orientation) if orientation in TRANSPOSITIONS else 1


def decode_colours(file: Image.Image) -> NDArray[np.uint8]:
    """Return upright sRGB pixels of shape (height, width, 3), or 4 with an alpha channel."""
    image = _apply_orientation(file)
    if _has_high_depth(file):
        levels, white = _decode_high_depth(file, image)
        if not (levels.min() >= 0 and levels.max() <= white):
            raise InputError(f"its pixel values must be from 0 to {white}")
        image = Image.fromarray(np.rint(levels * np.float32(255 / white)).astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    profile = file.info.get("icc_profile")
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    transform = _build_srgb_transform(profile, mode) if isinstance(profile, bytes) else None
    if alpha:  # a palette's transparency converts only through RGBA
        image = image.convert("RGBA")
    image = transform.apply(image.convert(mode)) if transform else image.convert("RGB")
    if alpha:
        image.putalpha(alpha)
    return np.asarray(image)


def decode_levels(file: Image.Image) -> np.ndarray:
    """Decode a single-channel map at its full bit depth.

    Parameters
    ----------
    file : PIL.Image.Image
        From `open_image`. It is grey, or has one colour and its values in the alpha channel.

    Returns
    -------
    ndarray of shape (height, width)
        Upright. Transparent pixels are 0.
    """
    image = _apply_orientation(file)
    if _has_high_depth(file):
        return _decode_high_depth(file, image)[0]
    pixels = np.asarray(image.convert("RGBA"))
    alpha = pixels[..., 3]
    visible_colours = pixels[alpha > 0, :3]
    if (visible_colours == visible_colours[:1]).all() and np.ptp(alpha):
        return alpha  # one colour, with the values in its opacity
    if np.ptp(visible_colours, axis=1).max(initial=0) > 3:  # JPEG's rounding
        raise InputError("a map must be grey, because colours have no defined order")
    return pixels[..., 1] * (alpha / 255)


def _apply_orientation(file: Image.Image) -> Image.Image:
    # ImageOps.exif_transpose also rewrites the EXIF block, and fails on any mistyped tag in it.
    file.load()
    transposition = TRANSPOSITIONS.get(get_orientation(file))
    return file if transposition is None else file.transpose(transposition)


def _has_high_depth(file: Image.Image) -> bool:
    """Test for grey of more than 8 bits, which `Image.convert` would clip."""
    return file.mode[0] in "IF"


def _decode_high_depth(file: Image.Image, image: Image.Image) -> tuple[np.ndarray, int]:
    """Return the values with black at 0, and the value of white."""
    values, white = np.asarray(image), 1 if file.mode == "F" else 65535
    if not isinstance(file, TiffImagePlugin.TiffImageFile):
        return values, white
    tags = file.tag_v2
    if file.mode == "I":
        is_signed = tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0] == 2
        values = values if is_signed else values.view(np.uint32)
        # Such files usually contain 8-bit or 16-bit data that was saved from a wider array.
        white = next(2**bits - 1 for bits in (8, 12, 16, 31, 32) if int(values.max()) < 2**bits)
    elif file.mode != "F":
        white = 2 ** tags[TiffImagePlugin.BITSPERSAMPLE][0] - 1
        stated_maximum = int(np.max(tags.get(ExifTags.Base.MaxSampleValue, white)))
        if (stated_maximum + 1).bit_count() == 1 and 0 < values.max() <= stated_maximum:
            white = stated_maximum  # such as 12 bits in a 16-bit file
    is_white_zero = tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
    return (white - values if is_white_zero else values), white


@lru_cache(16)
def _build_srgb_transform(content: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None for sRGB itself and, as browsers do, for a damaged or mismatched profile."""
    try:
        profile = ImageCms.ImageCmsProfile(BytesIO(content))
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None
    if mode == "RGB":  # the variants of sRGB differ by rounding, and a transform is slow
        colours = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 1, -1).transpose(1, 2, 0)
        converted = np.asarray(transform.apply(Image.fromarray(colours.astype(np.uint8))))
        if np.abs(converted - colours).max() <= 1:
            return None
    return transform
