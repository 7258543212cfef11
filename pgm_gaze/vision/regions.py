"""Object annotations in COCO's format: boxes, polygons and run-length encoded masks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Annotation = dict[str, Any]


class Layout(NamedTuple):
    """The annotated objects of one image.

    Parameters
    ----------
    width, height : int
        The image size that the coordinates refer to.
    objects : list of dict
        Each has a `category`, and a `segmentation` or a `bbox`.
    """

    width: int
    height: int
    objects: list[Annotation]


def compute_category_masks(layout: Layout) -> Iterator[tuple[str, Mask]]:
    """Rasterise the union of each category's objects.

    Parameters
    ----------
    layout : Layout

    Yields
    ------
    category : str
    mask : ndarray of shape (layout.height, layout.width) and type bool
    """
    for category in dict.fromkeys(annotation["category"] for annotation in layout.objects):
        mask = np.zeros((layout.height, layout.width), np.uint8)
        for annotation in layout.objects:
            if annotation["category"] == category:
                _rasterize_annotation(mask, annotation)
        yield category, mask.view(bool)


def _rasterize_annotation(mask: NDArray[np.uint8], annotation: Annotation) -> None:
    segmentation = annotation.get("segmentation")
    if isinstance(segmentation, dict):
        runs = decode_run_lengths(segmentation["counts"])
        mask |= (np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(mask.shape, order="F")
    elif segmentation:
        for polygon in segmentation:  # separately: the even-odd rule would exclude overlaps
            _fill_polygon(mask, np.reshape(polygon, (-1, 2)))
    else:
        x, y, width, height = annotation["bbox"]
        left, top, right, bottom = (max(round(end), 0) for end in (x, y, x + width, y + height))
        mask[top:bottom, left:right] = 1


def _fill_polygon(mask: NDArray[np.uint8], vertices: NDArray[np.float64]) -> None:
    """Set the pixels whose centres are inside, by the even-odd rule.

    The fill functions of OpenCV and Pillow also set every pixel that the outline touches.
    """
    height, width = mask.shape
    (x0, y0), (x1, y1) = vertices.T, np.roll(vertices, -1, axis=0).T
    top, bottom = np.ceil(np.sort([y0, y1], axis=0) - 0.5).clip(0, height).astype(np.intp)
    row_counts = bottom - top  # of the scanlines that each edge crosses
    edges = np.arange(len(vertices)).repeat(row_counts)
    rows = np.arange(len(edges)) - (row_counts.cumsum() - bottom)[edges]
    crossings = x0[edges] + (rows + 0.5 - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    toggles = np.zeros((bottom.max() - top.min(), width + 1), np.uint8)
    columns = np.ceil(crossings - 0.5).clip(0, width).astype(np.intp)
    np.bitwise_xor.at(toggles, (rows - top.min(), columns), 1)
    mask[top.min() : bottom.max()] |= np.bitwise_xor.accumulate(toggles[:, :width], axis=1)


def decode_run_lengths(counts: str | list[int]) -> list[int]:
    """Decode the `counts` of a run-length encoded mask.

    Parameters
    ----------
    counts : str or list of int
        A list is returned unchanged. A string has signed integers in groups of five bits, least
        significant first, with a sixth continuation bit. From the fourth on, each integer is the
        difference from the run two positions earlier.

    Returns
    -------
    list of int
        The lengths of alternating runs of 0 and 1, in column-major order.
    """
    if not isinstance(counts, str):
        return counts
    runs: list[int] = []
    value = bits = 0
    for code in (ord(character) - ord("0") for character in counts):
        value, bits = value | (code & 31) << bits, bits + 5
        if code < 32:
            value -= (code >= 16) << bits
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = bits = 0
    return runs


def encode_run_lengths(mask: Mask) -> dict[str, Any]:
    """Encode a mask as an uncompressed COCO `segmentation`.

    Parameters
    ----------
    mask : ndarray of shape (height, width) and type bool

    Returns
    -------
    dict
        With the keys `size` and `counts`.
    """
    flat = mask.ravel(order="F")
    changes = np.flatnonzero(np.diff(flat, prepend=False))
    return {"size": mask.shape, "counts": np.diff([0, *changes, len(flat)]).tolist()}
