"""HOG (Dalal and Triggs, 2005) and GIST (Oliva and Torralba, 2001), for each cell of a grid."""

from functools import cache

import cv2
import numpy as np
from scipy import fft

from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.maps import Map, blur_map, resize_map

BIN_COUNT = 18  # gradient orientations over 360 degrees
HOG_SIZE = BIN_COUNT + BIN_COUNT // 2  # contrast-sensitive bins, then contrast-insensitive ones
GIST_SIDE, GIST_PADDING, GIST_SCALES, GIST_ORIENTATIONS = 120, 12, 4, 8


def compute_hog_gist(image: Pixels, cell_count: int) -> Map:
    """Compute the HOG and GIST descriptors of each cell.

    Parameters
    ----------
    image : ndarray of shape (side, side, 3)
        `side` is a multiple of `cell_count`.
    cell_count : int
        The number of cells along each side.

    Returns
    -------
    ndarray of shape (cell_count, cell_count, 59)
        27 HOG channels, then 32 GIST channels.
    """
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.concatenate([_compute_hog(grey, cell_count), _compute_gist(grey, cell_count)], axis=2)


def _compute_hog(grey: Map, cell_count: int) -> Map:
    """Average each cell's normalisations by its four blocks (Felzenszwalb et al., 2010)."""
    dy, dx = np.gradient(grey)
    magnitudes = np.sqrt(dy**2 + dx**2).ravel()
    angles = np.arctan2(dy, dx).ravel() * (BIN_COUNT / (2 * np.pi)) + BIN_COUNT  # in bins
    lower_bins, cell_indices = angles.astype(int), np.arange(len(grey)) * cell_count // len(grey)
    offsets = (cell_indices[:, None] * cell_count + cell_indices).ravel() * BIN_COUNT
    votes = (lower_bins, lower_bins + 1 - angles), (lower_bins + 1, angles - lower_bins)
    signed = np.add(
        *(
            np.bincount(offsets + bins % BIN_COUNT, magnitudes * weights, cell_count**2 * BIN_COUNT)
            for bins, weights in votes
        )
    ).reshape(cell_count, cell_count, BIN_COUNT)
    unsigned = signed[..., : BIN_COUNT // 2] + signed[..., BIN_COUNT // 2 :]
    energy = np.pad(np.square(unsigned).sum(axis=2), 1, "edge")
    # The energy of a gradient of one grey level per pixel, so that noise is not amplified.
    epsilon = (len(grey) / cell_count) ** 4
    norms = np.sqrt(energy[1:, 1:] + energy[:-1, 1:] + energy[1:, :-1] + energy[:-1, :-1] + epsilon)
    histograms = np.concatenate([signed, unsigned], axis=2)
    blocks = (norms[y : y + cell_count, x : x + cell_count, None] for y in (0, 1) for x in (0, 1))
    return np.mean([np.minimum(histograms / norm, 0.2) for norm in blocks], axis=0)


def _compute_gist(grey: Map, cell_count: int) -> Map:
    """Pool the Gabor energies of the contrast-normalised log intensity."""
    padded = np.log1p(np.pad(resize_map(grey, (GIST_SIDE, GIST_SIDE)), GIST_PADDING, "symmetric"))
    high_pass = padded - blur_map(padded, 7)
    high_pass /= 0.2 + np.sqrt(blur_map(high_pass**2, 7))
    interior = slice(GIST_PADDING, -GIST_PADDING)
    responses = fft.ifft2(fft.fft2(high_pass) * build_gist_filters(len(high_pass)))
    energies = np.abs(responses[:, interior, interior])
    return np.dstack([resize_map(energy, (cell_count, cell_count)) for energy in energies])


@cache
def build_gist_filters(side: int) -> Map:
    """Build the transfer functions of GIST's Gabor filters.

    Parameters
    ----------
    side : int
        The side of the filtered image.

    Returns
    -------
    ndarray of shape (32, side, side)
        By scale and then by orientation, with frequencies in the order of `scipy.fft.fft2`.
    """
    fy, fx = fft.fftfreq(side)[:, None], fft.fftfreq(side)
    peak_frequencies = 0.3 / 1.85 ** np.arange(GIST_SCALES)[:, None, None, None]
    angles = np.arange(GIST_ORIENTATIONS)[:, None, None] * np.pi / GIST_ORIENTATIONS
    offsets = (np.arctan2(fy, fx) - angles + np.pi) % (2 * np.pi) - np.pi
    gains = np.exp(-3.5 * (np.hypot(fy, fx) / peak_frequencies - 1) ** 2 - 2 * np.pi * offsets**2)
    return np.where(gains > 1e-8, gains, 0).reshape(-1, side, side).astype(np.float32)
