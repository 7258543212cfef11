"""The features of Judd, Ehinger, Durand and Torralba (2009), except person and car detectors."""

import cv2
import numpy as np

from pgm_gaze.vision.faces import compute_face_map
from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.itti import MIN_MAP_VALUE, compute_conspicuity_maps
from pgm_gaze.vision.maps import Map, blur_map, compute_pixel_centres, interpolate_map, resize_map
from pgm_gaze.vision.pyramid import ORIENTATIONS, SCALES, build_steerable_pyramid

SIDE = 200
ENERGY_SIGMA_PIXELS = 3.0
CHANNEL_BINS, COLOUR_BINS = 100, 16
MEDIAN_SIZES = 0, 2, 4, 8, 16  # a window is centred, so its side is one pixel more
NAMES = [
    *(f"energy {scale} {angle}" for scale in range(SCALES) for angle in range(ORIENTATIONS)),
    "residual",
    *(f"itti {channel}" for channel in ("colour", "intensity", "orientation")),
    *("red", "green", "blue"),
    *("surprisal red", "surprisal green", "surprisal blue"),
    *(f"colour probability {size}" for size in MEDIAN_SIZES),
    *("torralba", "horizon", "centre distance", "face"),
]


def compute_judd_features(image: Pixels) -> Map:
    """Compute the feature maps of an image.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)

    Returns
    -------
    ndarray of shape (31, 200, 200)
        In the order of `NAMES`.
    """
    low_level_features = compute_low_level_features(resize_map(image, (SIDE, SIDE)))
    return np.stack([*low_level_features, compute_face_map(image, SIDE)])


def compute_low_level_features(image: Pixels) -> list[Map]:
    """Compute all feature maps except the face map.

    Parameters
    ----------
    image : ndarray of shape (200, 200, 3)

    Returns
    -------
    list of 30 ndarrays of shape (200, 200)
    """
    rgb = image * np.float32(1 / 255)
    channels = cv2.split(rgb)
    grey = (channels[0] + channels[1] + channels[2]) / 3
    energies = [
        blur_map(np.abs(band), ENERGY_SIGMA_PIXELS / 2**level)
        for level, bands in enumerate(build_steerable_pyramid(grey))
        for band in bands
    ]
    energies = [energy / (energy.mean() + MIN_MAP_VALUE) for energy in energies]
    maps = [
        *energies,
        *compute_conspicuity_maps(rgb),
        *channels,
        *map(_compute_channel_surprisal, cv2.split(image)),
        *(_compute_colour_log_probability(image, size) for size in MEDIAN_SIZES),
        _compute_torralba_saliency(energies[:-1]),
        _compute_horizon_map(grey),
        np.hypot(compute_pixel_centres(SIDE)[:, None], compute_pixel_centres(SIDE)),
    ]
    return [
        values if len(values) == SIDE else interpolate_map(values, (SIDE, SIDE)) for values in maps
    ]


def _compute_channel_surprisal(channel: np.ndarray) -> Map:
    """Return each pixel's negative log-probability under the histogram of `channel`."""
    bins = np.arange(256) * CHANNEL_BINS // 256
    counts = np.bincount(bins, np.bincount(channel.ravel(), minlength=256))
    return cv2.LUT(channel, -np.log(counts.clip(1) / channel.size).astype(np.float32)[bins])


def _compute_colour_log_probability(image: Pixels, median_size: int) -> Map:
    """Return each pixel's log-probability under the colour histogram of the filtered image."""
    levels = image // (256 // COLOUR_BINS)  # quantisation commutes with the median
    red, green, blue = cv2.split(cv2.medianBlur(levels, median_size + 1) if median_size else levels)
    bins = np.asarray((red.astype(np.intp) * COLOUR_BINS + green) * COLOUR_BINS + blue, np.intp)
    return np.log(np.bincount(bins.ravel()).clip(1) / bins.size).astype(np.float32).take(bins)


def _compute_torralba_saliency(energies: list[Map]) -> Map:
    """Return log(1 + squared Mahalanobis distance) of each pixel's energies within the image."""
    side = SIDE // 2
    samples = np.array([interpolate_map(energy, (side, side)).ravel() for energy in energies])
    samples -= samples.mean(axis=1, keepdims=True)
    ridge = np.float32(0.01) * np.eye(len(samples), dtype=np.float32)
    distance = ((np.linalg.inv(samples @ samples.T / side**2 + ridge) @ samples) * samples).sum(0)
    return np.log1p(distance.clip(0)).reshape(side, side)


def _compute_horizon_map(grey: Map) -> Map:
    """Return a Gaussian band around the rows with the largest vertical gradient."""
    y = compute_pixel_centres(SIDE)
    gradient = np.abs(np.gradient(blur_map(grey, 4), axis=0)).mean(axis=1)
    weights = (gradient / (gradient.max() + MIN_MAP_VALUE) + MIN_MAP_VALUE) ** 4 * np.exp(-2 * y**2)
    band = np.exp(-((y - weights @ y / weights.sum()) ** 2) / (2 * 0.3**2))
    return band[:, None].repeat(SIDE, axis=1)
