"""Invert HOG features into an image with a paired dictionary (after Vondrick et al., ICCV 2013).

Each atom pairs the HOG of a window with its pixels. A window is inverted by blending the pixels of
the best-matching atoms. A linear inverse would fail, because HOG discards the contrast polarity.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgm_gaze.attributes.features.descriptors import normalize_rows
from pgm_gaze.attributes.features.image_set import THUMBNAIL_SIZE, ImageSet
from pgm_gaze.attributes.options import GRID_SIZE
from pgm_gaze.vision.hog_gist import HOG_SIZE
from pgm_gaze.vision.maps import Map, blur_map

WINDOW_CELLS, CELL_PIXELS = 4, THUMBNAIL_SIZE // GRID_SIZE  # per side
MAX_DICTIONARY_IMAGES, ATOM_COUNT, BLENDED_ATOM_COUNT = 150, 8000, 12


class PairedDictionary(NamedTuple):
    """Atoms as rows with zero mean and unit norm."""

    hog: Map
    pixels: Map


def fit_paired_dictionary(images: ImageSet, seed: int) -> PairedDictionary:
    """Sample windows of `images`, with probabilities proportional to their HOG energy."""
    sample = images[np.random.default_rng(seed).permutation(len(images))[:MAX_DICTIONARY_IMAGES]]
    windows = _extract_windows(sample.get_features("hog-gist")[..., :HOG_SIZE].astype(np.float32))
    energy = windows.sum(axis=(3, 4, 5)).ravel() + 1e-9
    order = np.argsort(np.random.default_rng(seed).exponential(size=len(energy)) / energy)
    indices = np.unravel_index(order[:ATOM_COUNT], windows.shape[:3])
    grey = np.array([cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) for x in sample.get_features("thumbnail")])
    pixels = sliding_window_view(grey, (WINDOW_CELLS * CELL_PIXELS,) * 2, (1, 2))
    atoms = windows[indices], pixels[:, ::CELL_PIXELS, ::CELL_PIXELS][indices].astype(np.float32)
    return PairedDictionary(*(normalize_rows(_centre_rows(x.reshape(len(x), -1))) for x in atoms))


def invert_hog(dictionary: PairedDictionary, hog: Map) -> Map:
    """Map `hog`, of shape (n_cells, HOG_SIZE), to a grey thumbnail with values from -1 to 1."""
    windows = _centre_rows(_extract_windows(hog[None]).reshape(-1, dictionary.hog.shape[1]))
    similarity = windows @ dictionary.hog.T
    nearest = np.argsort(-similarity, axis=1)[:, :BLENDED_ATOM_COUNT]
    patches = dictionary.pixels[nearest]
    # An atom of opposite polarity would cancel the nearest one, so its sign is flipped.
    signs = np.sign(patches @ patches[:, 0, :, None])[..., 0]
    weights = signs * np.take_along_axis(similarity, nearest, 1).clip(0)
    blends = np.einsum("wa,wap->wp", weights, patches)
    taper = np.hanning(WINDOW_CELLS * CELL_PIXELS + 2)[1:-1]
    image = np.zeros((THUMBNAIL_SIZE, THUMBNAIL_SIZE), np.float32)
    for index in np.argsort(-np.square(blends).sum(axis=1)):
        top, left = CELL_PIXELS * np.array(divmod(index, GRID_SIZE - WINDOW_CELLS + 1))
        region = image[top : top + len(taper), left : left + len(taper)]
        patch = blends[index].reshape(region.shape) * np.outer(taper, taper)
        region += patch if (region * patch).sum() >= 0 else -patch
    image -= blur_map(image, 2 * CELL_PIXELS)
    return (image / (np.quantile(np.abs(image), 0.995) + 1e-12)).clip(-1, 1)


def _extract_windows(hogs: Map) -> Map:
    grids = hogs.reshape(len(hogs), GRID_SIZE, GRID_SIZE, -1)
    return sliding_window_view(grids, (WINDOW_CELLS,) * 2, (1, 2))


def _centre_rows(rows: Map) -> Map:
    return rows - rows.mean(axis=1, keepdims=True)
