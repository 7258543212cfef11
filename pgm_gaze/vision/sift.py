"""Dense SIFT descriptors (Lowe, 2004), and their quantization to visual words."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.maps import Map

STRIDE, BIN_WIDTH = 10, 8  # pixels


def compute_sift_positions(size: int) -> NDArray[np.intp]:
    """Compute the keypoint grid of a square image.

    Parameters
    ----------
    size : int
        The side of the image, in pixels.

    Returns
    -------
    ndarray of shape (2, n_keypoints)
        The rows, then the columns.
    """
    offsets = np.arange(STRIDE // 2, size, STRIDE)
    return np.stack(np.meshgrid(offsets, offsets, indexing="ij")).reshape(2, -1)


def compute_dense_sift(image: Pixels) -> NDArray[np.uint8]:
    """Compute upright SIFT descriptors at the keypoints of `compute_sift_positions`.

    Parameters
    ----------
    image : ndarray of shape (size, size, 3)

    Returns
    -------
    ndarray of shape (n_keypoints, 128)
    """
    # OpenCV's spatial bins are 1.5 times as wide as a keypoint's size.
    keypoints = [
        cv2.KeyPoint(x, y, BIN_WIDTH / 1.5, 0)
        for y, x in compute_sift_positions(len(image)).T.tolist()
    ]
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return cv2.SIFT.create().compute(grey, keypoints)[1].astype(np.uint8)


def assign_visual_words(descriptors: NDArray[np.uint8], words: Map) -> NDArray[np.intp]:
    """Find the nearest visual word of each descriptor.

    Parameters
    ----------
    descriptors : ndarray of shape (n_images, n_keypoints, 128)
    words : ndarray of shape (n_words, 128)

    Returns
    -------
    ndarray of shape (n_images, n_keypoints)
        Indices into `words`.
    """
    half_norms = np.square(words).sum(axis=1) / 2
    return np.array([(rows @ words.T - half_norms).argmax(axis=1) for rows in descriptors])
