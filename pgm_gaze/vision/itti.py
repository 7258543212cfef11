"""Conspicuity maps of colour, intensity and orientation (Itti, Koch and Niebur, 1998)."""

from functools import cache

import cv2
import numpy as np

from pgm_gaze.vision.maps import Map, Shape, blur_map, interpolate_map

LEVELS = 6  # of the Gaussian pyramid; level n has 1 / 2**n of the image's side
PAIRS = (1, 3), (1, 4), (2, 4), (2, 5), (3, 5), (3, 6)  # the levels of centre and surround
OUTPUT_LEVEL = 2
MIN_MAP_VALUE = 1e-4  # a map below this contains only rounding errors


def compute_conspicuity_maps(rgb: Map) -> list[Map]:
    """Return the three maps, at a quarter of the side of `rgb`, whose values are from 0 to 1."""
    red, green, blue = cv2.split(rgb)
    brightness = np.maximum(np.maximum(red, green), blue)
    normaliser = (brightness > 0.1) / brightness.clip(0.1)  # hue is imperceptible at low luminance
    opponents = (red - green) * normaliser, (blue - np.minimum(red, green)) * normaliser
    intensity = _build_gaussian_pyramid((red + green + blue) / 3)
    orientations = [
        {level: _compute_gabor_energy(values, filters) for level, values in intensity.items()}
        for filters in build_gabor_filters()
    ]
    shape = intensity[OUTPUT_LEVEL].shape
    return [
        np.sum([_sum_centre_surround(pyramid, shape) for pyramid in pyramids], axis=0)
        for pyramids in (list(map(_build_gaussian_pyramid, opponents)), [intensity], orientations)
    ]


@cache
def build_gabor_filters() -> Map:
    """Build zero-mean Gabor filters.

    Returns
    -------
    ndarray of shape (4, 2, 7, 7)
        An even and an odd filter for each of four orientations.
    """
    y, x = np.mgrid[-3:4, -3:4]
    envelope = np.exp(-(x**2 + y**2) / 4.5)
    angles = np.arange(4)[:, None, None] * np.pi / 4
    phase = np.pi / 2 * (x * np.cos(angles) + y * np.sin(angles))
    filters = np.stack([np.cos(phase), np.sin(phase)], axis=1) * envelope / envelope.sum()
    return (filters - filters.mean(axis=(2, 3), keepdims=True)).astype(np.float32)


def _compute_gabor_energy(values: Map, filters: Map) -> Map:
    even, odd = (
        cv2.filter2D(values, -1, kernel, borderType=cv2.BORDER_REFLECT) for kernel in filters
    )
    return np.sqrt(even**2 + odd**2)  # the rounding of cv2.magnitude is not deterministic


def _build_gaussian_pyramid(values: Map) -> dict[int, Map]:
    pyramid = {}
    for level in range(1, LEVELS + 1):
        height, width = values.shape
        values = pyramid[level] = interpolate_map(
            blur_map(values, 1), ((height + 1) // 2, (width + 1) // 2)
        )
    return pyramid


def _sum_centre_surround(pyramid: dict[int, Map], shape: Shape) -> Map:
    total = np.zeros(shape, np.float32)
    for centre, surround in PAIRS:
        difference = cv2.absdiff(
            pyramid[centre], interpolate_map(pyramid[surround], pyramid[centre].shape)
        )
        total += _normalize_peaks(interpolate_map(difference, shape))
    return total


def _normalize_peaks(values: Map) -> Map:
    """Apply the paper's N(.): scale to a maximum of 1, then by (1 - mean of other maxima) ** 2."""
    if (maximum := values.max()) < MIN_MAP_VALUE:
        return values
    values = values / maximum
    peaks = values[(values == cv2.dilate(values, np.ones((3, 3), np.uint8))) & (values > 0.1)]
    return values * (1 - (peaks.sum() - 1) / max(len(peaks) - 1, 1)) ** 2
