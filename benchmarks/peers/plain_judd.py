"""Judd's features, without the face map, implemented directly on pyrtools and scipy.ndimage."""

import numpy as np
from pyrtools.pyramids import SteerablePyramidFreq
from scipy import ndimage

from pgm_gaze.vision.itti import LEVELS, MIN_MAP_VALUE, PAIRS, build_gabor_filters


def blur_map(values, sigma):
    return ndimage.gaussian_filter(values, sigma, truncate=3)


def resize_map(values, side):
    return ndimage.zoom(values, side / len(values), order=1, mode="nearest", grid_mode=True)


def compute_subband_energies(grey):
    pyramid = SteerablePyramidFreq(np.pad(grey, (24, 32), "symmetric"), height=3, order=3)
    keys = [(level, band) for level in range(3) for band in range(4)]
    for level, key in [*((key[0], key) for key in keys), (3, "residual_lowpass")]:
        inside = slice(24 >> level, 224 >> level)
        energy = blur_map(np.abs(pyramid.pyr_coeffs[key][inside, inside]), 3 / 2**level)
        yield energy / (energy.mean() + MIN_MAP_VALUE)


def build_pyramid(values):
    levels = [values]
    for _ in range(LEVELS):
        levels.append(resize_map(blur_map(levels[-1], 1), (len(levels[-1]) + 1) // 2))
    return dict(enumerate(levels[1:], 1))


def normalize_peaks(values):
    if values.max() < MIN_MAP_VALUE:
        return values
    values = values / values.max()
    peaks = values[(values == ndimage.maximum_filter(values, 3)) & (values > 0.1)]
    return values * (1 - (peaks.sum() - 1) / max(len(peaks) - 1, 1)) ** 2


def compute_contrast(levels):
    differences = (abs(levels[c] - resize_map(levels[s], len(levels[c]))) for c, s in PAIRS)
    return sum(normalize_peaks(resize_map(values, 50)) for values in differences)


def compute_itti_maps(rgb):
    red, green, blue = rgb.transpose(2, 0, 1)
    brightness = rgb.max(axis=2)
    scale = (brightness > 0.1) / brightness.clip(0.1)
    grey = build_pyramid(rgb.mean(axis=2))
    yield sum(
        compute_contrast(build_pyramid(c * scale))
        for c in (red - green, blue - np.minimum(red, green))
    )
    yield compute_contrast(grey)
    yield sum(
        compute_contrast(
            {k: np.hypot(*(ndimage.correlate(v, f) for f in pair)) for k, v in grey.items()}
        )
        for pair in build_gabor_filters()
    )


def compute_log_frequency(bins):
    return np.log(np.bincount(bins.ravel())[bins] / bins.size)


def compute_plain_features(image):
    rgb = image / np.float32(255)
    grey, row = rgb.mean(axis=2), np.linspace(-1, 1, 401)[1::2]
    bands = list(compute_subband_energies(grey))
    local = np.array([resize_map(band, 100).ravel() for band in bands[:-1]])
    local -= local.mean(axis=1, keepdims=True)
    distance = (np.linalg.solve(np.cov(local, bias=True) + 0.01 * np.eye(12), local) * local).sum(0)
    vertical_gradient = np.abs(np.gradient(blur_map(grey, 4), axis=0)).mean(axis=1)
    weight = (
        vertical_gradient / (vertical_gradient.max() + MIN_MAP_VALUE) + MIN_MAP_VALUE
    ) ** 4 * np.exp(-2 * row**2)
    band = np.exp(-((row - np.average(row, weights=weight)) ** 2) / 0.18)
    medians = (
        ndimage.median_filter(image, size + 1, mode="nearest", axes=(0, 1)) if size else image
        for size in (0, 2, 4, 8, 16)
    )
    maps = [
        *bands,
        *compute_itti_maps(rgb),
        *rgb.transpose(2, 0, 1),
        *(
            -compute_log_frequency(channel.astype(int) * 100 // 256)
            for channel in image.transpose(2, 0, 1)
        ),
        *(compute_log_frequency(values // 16 @ [256, 16, 1]) for values in medians),
        np.log1p(distance).reshape(100, 100),
        np.tile(band[:, None], 200),
        np.hypot(row[:, None], row),
    ]
    return [values if len(values) == 200 else resize_map(values, 200) for values in maps]
