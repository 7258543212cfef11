"""Read the gaze maps that another tool wrote."""

from collections import defaultdict
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.progress import log_note_once
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.collection import GazeData
from pgm_gaze.vision.decoding import MAX_PIXELS, decode_levels, open_image
from pgm_gaze.vision.image_files import SUFFIXES, select_by_parents, walk_files
from pgm_gaze.vision.images import read_image_size
from pgm_gaze.vision.maps import Shape, resize_map


def find_map_files(directory: Path, data: GazeData) -> list[Path]:
    """Find the map of each image, named after the image with or without its suffix.

    Parameters
    ----------
    directory : Path
        An .npy file in it is preferred to an image file, which may be an overlay.
    data : GazeData

    Returns
    -------
    list of Path
        In the order of the images.
    """
    paths_by_stem = defaultdict(list)
    for path in walk_files(directory):
        if path.suffix.lower() in {".npy", *SUFFIXES}:
            paths_by_stem[path.stem].append(path.relative_to(directory))
    map_paths = []
    for name in map(PurePath, data.names):
        candidates = paths_by_stem[name.name] or paths_by_stem[name.stem]
        # Match directories only, or the overlay a.png would outrank a.npy for the image a.png.
        matches = select_by_parents(name, [path.with_name(name.name) for path in candidates])
        candidates = [p for p in candidates if p.with_name(name.name) in matches] or candidates
        candidates = [path for path in candidates if _is_array_file(path)] or candidates
        if len(candidates) != 1:
            cause = "several maps" if candidates else f"no map ({name.stem}.npy or {name.stem}.png)"
            raise InputError(f"{directory} has {cause} for {name}")
        map_paths.append(directory / candidates[0])
    if len(set(map_paths)) < len(map_paths):
        raise InputError(
            f"several images share one map in {directory}: put the maps in the images' "
            "subdirectories, or name them with the images' suffixes, as in a.jpg.npy"
        )
    _check_not_transposed(map_paths, data.sizes)
    return map_paths


def read_map(path: Path, shape: Shape) -> Floats:
    """Read a map of any size, and resize it. A log-density is exponentiated.

    Parameters
    ----------
    path : Path
        A 2-D .npy array or a grey image.
    shape : tuple of int
        The height and width of the result.

    Returns
    -------
    ndarray
    """
    if _is_array_file(path):
        values = np.array(_open_array(path), float)
    else:
        with open_image(path) as file:
            values = np.array(decode_levels(file), float)
    if not np.isfinite(values).all():
        raise InputError(f"{path} must contain a 2-D array of finite numbers")
    if values.max() < 0:
        bases = [base for base in (np.e, 2, 10) if abs((base**values).sum() - 1) < 0.01]
        values = bases[0] ** values if bases else values
    if values.min() <= 0 or abs(values.sum() - 1) > 0.01:
        log_note_once(
            "the maps are not densities, so IG, SIM and KL depend on how they were scaled"
        )
    return resize_map(values, shape)


def _is_array_file(path: PurePath) -> bool:
    return path.suffix.lower() == ".npy"


def _open_array(path: Path) -> np.ndarray:
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError, EOFError:
        raise InputError(f"{path} is damaged, or is not an array of numbers") from None
    values = values.squeeze() if values.ndim > 2 else values
    if not (values.ndim == 2 and values.dtype.kind in "biuf" and 0 < values.size <= MAX_PIXELS):
        raise InputError(f"{path} must contain a 2-D array of finite numbers")
    return values


def _check_not_transposed(map_paths: list[Path], image_sizes: NDArray[np.int64]) -> None:
    """Refuse maps with the inverse of their images' aspect ratio, unless their size is fixed."""
    map_sizes = np.array(
        [_open_array(p).shape[::-1] if _is_array_file(p) else read_image_size(p) for p in map_paths]
    )
    map_aspects, image_aspects = (np.log(np.divide(*sizes.T)) for sizes in (map_sizes, image_sizes))
    is_inverse = (np.abs(map_aspects + image_aspects) < 0.02) & (np.abs(image_aspects) > 0.02)
    if (map_sizes == map_sizes[0]).all():
        # A network's output is landscape, and rarely equals an image's transposed size.
        is_network_size = map_aspects[0] > 0 and (map_sizes[:, ::-1] != image_sizes).any()
        if is_network_size or not is_inverse.all():
            return
    for index in np.flatnonzero(is_inverse):
        raise InputError(
            "{} is {}x{}, and its image {}x{}: is it transposed?".format(
                map_paths[index], *map_sizes[index], *image_sizes[index]
            )
        )
