"""The transform from an export's coordinates to each presented image's pixels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.progress import log_note, log_note_once
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.options import ConversionOptions, parse_placement, parse_size
from pgm_gaze.gaze.recording import BOX, SCREEN, Export
from pgm_gaze.vision.image_files import match_images
from pgm_gaze.vision.images import read_image_size

type Placement = str | tuple[float, ...] | None


class ImageTransforms(NamedTuple):
    """For each of n presentations, the image and the way into its pixels. NaN is unknown.

    Attributes
    ----------
    names : ndarray of shape (n,)
        The image's name in the fixation table, or "" if there is no such image.
    unit_pixels : ndarray of shape (n, 2)
        Screen pixels for each unit of the export's x and y.
    scale, offset : ndarray of shape (n, 2)
        A point in image pixels is ``point * scale + offset``.
    bounds : ndarray of shape (n, 2)
        The width and height beyond which a point is off the image.
    frame : str
        "image", or "screen" if the images' sizes are unknown and the screen stands in for them.
    frame_sizes : ndarray of shape (n, 2)
        The size that the image must have for the points to be right.
    pixels_per_degree : ndarray of shape (n,)
    """

    names: NDArray[np.str_]
    unit_pixels: Floats
    scale: Floats
    offset: Floats
    bounds: Floats
    frame: str
    frame_sizes: Floats
    pixels_per_degree: Floats


def compute_transforms(path: Path, export: Export, options: ConversionOptions) -> ImageTransforms:
    """Find each presentation's image and its position, and refuse where either is undetermined."""
    presentations, units = export.trials.presentations, export.recording.units
    names, sizes = _resolve_images(path, presentations["image"], options)
    is_shown = names != ""
    has_sizes = bool(np.isfinite(sizes[is_shown]).all())
    frames, placement = _get_frames(presentations, sizes, units, options)
    boxes = _compute_boxes(presentations, frames, sizes, placement)
    if is_media := units == "media-pixels":  # unless stated, at its own size if that fits
        is_unscaled = np.isnan(boxes[:, 2:]) & ~(sizes > frames).any(axis=1, keepdims=True)
        boxes = np.hstack([np.zeros_like(sizes), np.where(is_unscaled, sizes, boxes[:, 2:])])
    is_unplaced = np.isnan(boxes).any(axis=1) & is_shown
    if np.isnan(frames[is_shown]).any():
        needs_frame = not units.endswith("pixels") or export.recording.origin != "top-left"
        if needs_frame or options.screen_cm or (has_sizes and is_unplaced.any()):
            option = "--images DIR" if units.startswith("image") else "--screen WxH"
            raise InputError(
                f"{path} ({export.format_name}): to compute image pixels, give {option}"
            )
        if np.isnan(boxes[:, 2:]).all():
            log_note_once("no size is known, so fixations past the right or lower edge are kept")
    is_image_frame = has_sizes or units.startswith("image") or (is_media and not placement)
    frame_sizes = sizes
    if not has_sizes:
        if is_media and np.isfinite(boxes[is_shown]).all():
            is_image_frame = False  # the displayed size is known, and may not be the image's
        else:
            boxes = _compute_boxes_without_sizes(path, boxes, frames, placement)
        sizes = boxes[:, 2:]
        frame_sizes = frame_sizes if is_image_frame else sizes
    elif is_unplaced.any():
        index = is_unplaced.argmax()
        raise InputError(
            f"{names[index]} is {sizes[index, 0]:g}x{sizes[index, 1]:g} and the screen "
            f"{frames[index, 0]:g}x{frames[index, 1]:g}. How was it shown? Give --placement centre "
            "(at its own size), fit (as large as fits), stretch (over the whole screen) or "
            "LEFT,TOP,WIDTH,HEIGHT; or, if x and y are in its pixels, --units image-pixels"
        )
    if units.startswith("surface") and not placement:
        log_note_once(
            "the surface is taken as the screen; if it was the image: --placement stretch"
        )
    # A missing image is never written, so its box is enough to tell what it covers.
    sizes = np.where(np.isnan(sizes), boxes[:, 2:], sizes)
    zoom = np.nan_to_num(sizes / boxes[:, 2:], nan=1.0)
    unit_pixels, origins = _get_axes(units, export.recording.origin, frames)
    pixels_per_degree = np.full(len(names), np.nan)
    if options.screen_cm and options.distance_cm:
        if units.startswith(("image", "camera")):
            raise InputError(f"{path} is not in screen coordinates, so --screen-cm cannot apply")
        degree_cm = 2 * options.distance_cm * np.tan(np.radians(0.5))
        pixels_per_degree = degree_cm / options.screen_cm * frames[:, 0] * zoom[:, 0]
    scale, offset = unit_pixels * zoom, (origins - boxes[:, :2]) * zoom
    frame = "image" if is_image_frame else "screen"
    return ImageTransforms(
        names, unit_pixels, scale, offset, sizes, frame, frame_sizes, pixels_per_degree
    )


def _resolve_images(
    path: Path, images: pd.Series, options: ConversionOptions
) -> tuple[NDArray[np.str_], Floats]:
    """Return the name of each image's file, or "" if it is missing, and its width and height."""
    codes, stated_names = pd.factorize(images)
    files, names = {}, {name: name for name in stated_names if name}
    if options.images:
        files = match_images(names, Path(options.images))
        if missing_names := [name for name in names if name not in files]:
            cause = (
                f"{path}: {options.images} has no image {', '.join(map(repr, missing_names[:5]))}"
            )
            if not files:
                raise InputError(cause)
            log_note(f"{cause} ({len(missing_names)} in all), so their fixations are left out")
        names = {name: file.relative_to(options.images).as_posix() for name, file in files.items()}
    elif options.image and Path(options.image).is_file():
        files = {options.image: Path(options.image)}
        names = {options.image: Path(options.image).name}
    sizes = [
        read_image_size(files[name]) if name in files else (np.nan, np.nan) for name in stated_names
    ]
    return (
        np.array([names.get(name, "") for name in stated_names])[codes],
        np.array(sizes, float)[codes],
    )


def _get_frames(
    presentations: pd.DataFrame, sizes: Floats, units: str, options: ConversionOptions
) -> tuple[Floats, Placement]:
    """Return the size of the frame that x and y refer to, and the image's placement in it."""
    if units.startswith("image"):
        return sizes, "stretch"
    if units.startswith("camera") and options.camera:
        return np.tile(parse_size(options.camera), (len(sizes), 1)), "stretch"
    frames = presentations[SCREEN].to_numpy()
    if options.screen:
        frames = np.tile(parse_size(options.screen), (len(sizes), 1))
    placement = parse_placement(options.placement) if options.placement else None
    if units.endswith("fractions") and placement == "stretch" and np.isnan(frames).all():
        return sizes, placement
    return frames, placement


def _get_axes(units: str, origin: str, frames: Floats) -> tuple[Floats, Floats]:
    """Return the signed pixels for each unit, and the origin in pixels from the top left."""
    unit_pixels = {"fractions": frames, "height": frames[:, [1, 1]], "norm": frames / 2}.get(
        units.rpartition("-")[2], np.ones_like(frames)
    )
    origins = frames / 2 if origin.startswith("centre") else np.zeros_like(frames)
    if origin == "bottom-left":
        origins[:, 1] = frames[:, 1]
    return unit_pixels * (1, -1 if origin in ("bottom-left", "centre-y-up") else 1), origins


def _compute_boxes(
    presentations: pd.DataFrame, frames: Floats, sizes: Floats, placement: Placement
) -> Floats:
    """Compute the left, top, width and height of each image in its frame."""
    full_frames = np.hstack([np.zeros_like(frames), frames])
    if isinstance(placement, tuple):
        return np.tile(placement, (len(sizes), 1))
    if placement == "stretch":
        return full_frames
    if placement:
        zoom = (frames / sizes).min(axis=1, keepdims=True) if placement == "fit" else 1
        return np.hstack([(frames - sizes * zoom) / 2, sizes * zoom])
    boxes = presentations[BOX].to_numpy(copy=True)
    is_unscaled = np.isfinite(boxes[:, :2]) & np.isnan(boxes[:, 2:])
    boxes[:, 2:] = np.where(is_unscaled, sizes, boxes[:, 2:])
    boxes = np.where(np.isinf(boxes[:, 2:3]), full_frames, boxes)
    boxes[:, :2] -= np.where(presentations[["is_centred"]].to_numpy(bool), boxes[:, 2:] / 2, 0)
    fills_frame = np.isnan(boxes[:, 2:]).any(axis=1) & (sizes == frames).all(axis=1)
    return np.where(fills_frame[:, None], full_frames, boxes)


def _compute_boxes_without_sizes(
    path: Path, boxes: Floats, frames: Floats, placement: Placement
) -> Floats:
    """Take the image to be the box that `placement` gives, or else the whole screen."""
    if isinstance(placement, tuple):
        return boxes
    full_frames = np.hstack([np.zeros_like(frames), frames])
    if placement in ("centre", "fit"):
        raise InputError(f"--placement {placement} needs the images' sizes: give --images DIR")
    if not placement and (np.isfinite(boxes) & (boxes != full_frames)).any():
        raise InputError(f"{path} states each image's position: give --images DIR for the sizes")
    return full_frames
