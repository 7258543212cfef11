"""Blur and resize images and feature maps, with pixel centres aligned."""

import cv2
import numpy as np

Map = np.ndarray  # values on a pixel grid; features are float32
Shape = tuple[int, int]  # height, width


def blur_map(values: Map, sigma: float) -> Map:
    """Apply a Gaussian filter that is truncated at three sigma, with reflected borders.

    Parameters
    ----------
    values : ndarray of shape (height, width) or (height, width, n_channels)
    sigma : float
        The standard deviation, in pixels. 0 leaves the values unchanged.

    Returns
    -------
    ndarray
        Of the same shape and type as `values`.
    """
    side = 2 * int(3 * sigma + 0.5) + 1
    return cv2.GaussianBlur(values, (side, side), sigma, borderType=cv2.BORDER_REFLECT)


def resize_map(values: Map, shape: Shape) -> Map:
    """Resize by area averaging along an axis that shrinks, and bilinearly along one that grows.

    Parameters
    ----------
    values : ndarray of shape (height, width) or (height, width, n_channels)
    shape : tuple of int
        The new height and width.

    Returns
    -------
    ndarray
        Of the same type as `values`, or `values` itself if its shape is unchanged.
    """
    height, width = shape
    reduced_size = min(width, values.shape[1]), min(height, values.shape[0])
    if reduced_size != values.shape[1::-1]:
        values = cv2.resize(values, reduced_size, interpolation=cv2.INTER_AREA)
    return values if reduced_size == (width, height) else interpolate_map(values, shape)


def interpolate_map(values: Map, shape: Shape) -> Map:
    """Resize by bilinear interpolation, without anti-aliasing.

    Parameters
    ----------
    values : ndarray of shape (height, width) or (height, width, n_channels)
    shape : tuple of int
        The new height and width.

    Returns
    -------
    ndarray
        Of the same type as `values`.
    """
    return cv2.resize(values, shape[::-1], interpolation=cv2.INTER_LINEAR)


def compute_pixel_centres(pixel_count: int) -> Map:
    """Compute the coordinates of the pixel centres along an axis that spans -1 to 1.

    Parameters
    ----------
    pixel_count : int

    Returns
    -------
    ndarray of shape (pixel_count,)
    """
    return (np.arange(pixel_count, dtype=np.float32) * 2 + 1) / pixel_count - 1
