"""Face detection with OpenCV's Haar cascades (Viola and Jones, 2001)."""

import threading
from importlib.resources import files

import cv2
import numpy as np

from pgm_gaze.exceptions import InputError
from pgm_gaze.vision.cache import get_cache_path, load_or_compute
from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.maps import Map, compute_pixel_centres, resize_map

DETECTION_PIXEL_COUNT = 640 * 480
PASSES = (  # cascade file, whether the image is mirrored, scale factor, minimum face size
    ("haarcascade_frontalface_alt2.xml", False, 1.15, 20),
    ("haarcascade_profileface.xml", False, 1.25, 30),
    ("haarcascade_profileface.xml", True, 1.25, 30),
)
HALF_CONFIDENCE_VOTES = 6  # the number of overlapping detections that gives a confidence of 0.5

_cascades = threading.local()  # a CascadeClassifier stores its input, so it is not thread-safe


def check_opencv_contrib() -> None:
    """Check that the installed OpenCV has the contrib modules.

    Raises
    ------
    InputError
        If another OpenCV wheel has overwritten the package `cv2`.
    """
    if not hasattr(cv2, "CascadeClassifier") or not hasattr(cv2, "saliency"):
        raise InputError(
            "another OpenCV wheel has replaced the one that pgm_gaze requires. Uninstall every "
            "opencv-* package, then run: pip install opencv-contrib-python-headless"
        )


def compute_face_map(image: Pixels, side: int) -> Map:
    """Return a map (side, side) with a Gaussian on each face, scaled by its confidence."""
    grey = prepare_grey_image(image)
    height, width = grey.shape
    result, centres = np.zeros((side, side), np.float32), (compute_pixel_centres(side) + 1) / 2
    for x, y, size, votes in load_or_compute(
        get_cache_path("faces-1", grey), lambda: find_faces(grey)
    ):
        dx, dy = (centres * width - x) / (0.4 * size), (centres * height - y) / (0.4 * size)
        gaussian = np.outer(np.exp(-(dy**2) / 2), np.exp(-(dx**2) / 2))
        np.maximum(result, gaussian * votes / (votes + HALF_CONFIDENCE_VOTES), out=result)
    return result


def prepare_grey_image(image: Pixels) -> Pixels:
    """Convert an image to the input of `find_faces`.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)

    Returns
    -------
    ndarray of shape (new_height, new_width)
        Grey levels, resized to `DETECTION_PIXEL_COUNT` pixels but enlarged at most twofold.
    """
    scale = min((DETECTION_PIXEL_COUNT / image[..., 0].size) ** 0.5, 2)
    height, width = (max(round(length * scale), 1) for length in image.shape[:2])
    return resize_map(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), (height, width))


def find_faces(grey: Pixels) -> Map:
    """Detect frontal and profile faces.

    Parameters
    ----------
    grey : ndarray of shape (height, width)

    Returns
    -------
    ndarray of shape (n_faces, 4)
        The centre's x and y, the size, and the number of overlapping detections.
    """
    check_opencv_contrib()
    faces = []
    for name, is_mirrored, scale_factor, min_size in PASSES:
        if not hasattr(_cascades, name):
            # Read from memory, because OpenCV cannot open a non-ASCII path on Windows.
            text = (files("cv2") / "data" / name).read_text()
            storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
            setattr(_cascades, name, cv2.CascadeClassifier())
            getattr(_cascades, name).read(storage.getFirstTopLevelNode())
        detections = getattr(_cascades, name).detectMultiScale2(
            cv2.flip(grey, 1) if is_mirrored else grey,
            scale_factor,
            minNeighbors=1,
            minSize=(min_size, min_size),
        )
        for (left, top, size, _), votes in zip(*detections, strict=True):
            x = left + size / 2
            faces.append([grey.shape[1] - x if is_mirrored else x, top + size / 2, size, votes])
    return np.array(faces, np.float32).reshape(-1, 4)
