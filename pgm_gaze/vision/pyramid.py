"""The steerable pyramid (Simoncelli and Freeman, 1995), built in the Fourier domain."""

from functools import cache

import cv2
import numpy as np
from scipy import fft

from pgm_gaze.vision.maps import Map

SCALES, ORIENTATIONS = 3, 4
# Reflected pixels before and after each axis, against wrap-around. Both divide by 2**SCALES.
PADDING = 24, 32


def build_steerable_pyramid(grey: Map) -> list[Map]:
    """Decompose a square image, whose side is a multiple of 8, into subbands.

    Returns
    -------
    list of ndarray of shape (n_bands, side / 2**level, side / 2**level)
        The oriented bands of each level, then the low-pass residual; each up to a constant factor.
    """
    spectrum = fft.rfft2(cv2.copyMakeBorder(grey, *PADDING, *PADDING, cv2.BORDER_REFLECT))
    levels = []
    for level, filters in enumerate(_build_filters(len(spectrum))):
        bands = fft.irfft2(_crop_spectrum(spectrum, filters.shape[1]) * filters, overwrite_x=True)
        interior = slice(PADDING[0] >> level, PADDING[0] + len(grey) >> level)
        levels.append(bands[:, interior, interior])
    return levels


def _crop_spectrum(spectrum: np.ndarray, side: int) -> np.ndarray:
    """Select the frequencies of a real FFT up to the Nyquist limit of `side` pixels."""
    half = side // 2
    return np.concatenate([spectrum[:half, : half + 1], spectrum[-half:, : half + 1]])


@cache
def _build_filters(side: int) -> list[np.ndarray]:
    """Return the transfer functions of each level's bands, cropped to that level's resolution."""
    fy, fx = 2 * fft.fftfreq(side)[:, None], 2 * fft.rfftfreq(side)
    octave = np.log2(np.hypot(fy, fx).clip(1e-9))
    angles = np.arange(ORIENTATIONS)[:, None, None] * np.pi / ORIENTATIONS
    angular = (-1j * np.cos(np.arctan2(fy, fx) - angles)) ** (ORIENTATIONS - 1)
    filters = []
    for level in range(SCALES + 1):
        low_pass = np.cos(np.pi / 2 * (octave + level + 1).clip(0, 1))
        high_pass = np.sin(np.pi / 2 * (octave + level + 2).clip(0, 1))
        bands = low_pass * high_pass * angular if level < SCALES else [low_pass]
        filters.append(
            np.array([_crop_spectrum(band, side >> level) for band in bands], np.complex64)
        )
    return filters
