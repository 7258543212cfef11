"""Find copies of an image, so that a split never trains on one copy and tests on another."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pgm_gaze.vision.images import ImageLike, map_images
from pgm_gaze.vision.maps import resize_map

THUMBNAIL_SIDE, BLOCK_SIDE = 24, 6
TOLERANCE = 8  # levels of 255 in any thumbnail pixel; allows for recompression and resizing


def merge_duplicate_groups(
    images: Sequence[ImageLike], groups: NDArray[np.str_]
) -> NDArray[np.str_]:
    """Merge the groups that contain copies of one image, in any file format or size.

    Blank images are not counted as copies, because they have no content to memorise.

    Parameters
    ----------
    images : sequence of paths or arrays, of length n_images
    groups : ndarray of shape (n_images,)

    Returns
    -------
    ndarray of shape (n_images,)
        Merged groups take the name of the first in sorted order.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, group_indices = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        return groups
    thumbnails = np.array(
        list(
            map_images(
                lambda image: resize_map(image, (THUMBNAIL_SIDE,) * 2), images, "Finding duplicates"
            )
        )
    )
    candidates = np.flatnonzero(np.ptp(thumbnails, axis=(1, 2)).max(axis=1) > 2 * TOLERANCE)
    first, second = group_indices[candidates[_find_similar_pairs(thumbnails[candidates])]].T
    links = coo_array((np.ones(len(first)), (first, second)), shape=(len(names), len(names)))
    components = connected_components(links, directed=False)[1]
    return names[np.unique(components, return_index=True)[1]][components[group_indices]]


def _find_similar_pairs(thumbnails: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return enough index pairs, of shape (n_pairs, 2), to connect all similar thumbnails."""
    from scipy.spatial import KDTree

    if not len(thumbnails):
        return np.zeros((0, 2), np.intp)
    # Identical thumbnails are removed first: n of them would give n * n / 2 pairs.
    index_of: dict[bytes, int] = {}
    originals = [index_of.setdefault(pixels.tobytes(), i) for i, pixels in enumerate(thumbnails)]
    distinct = np.unique(originals)
    # Block means differ by no more than pixels do, and are few enough for a k-d tree.
    block_count = THUMBNAIL_SIDE // BLOCK_SIDE
    blocks = thumbnails[distinct].reshape(-1, block_count, BLOCK_SIDE, block_count, BLOCK_SIDE, 3)
    tree = KDTree(blocks.mean(axis=(2, 4)).reshape(len(distinct), -1))
    similar_pairs = [
        (first, second)
        for first, second in distinct[tree.query_pairs(TOLERANCE, np.inf, output_type="ndarray")]
        if np.abs(thumbnails[first].astype(np.int16) - thumbnails[second]).max() <= TOLERANCE
    ]
    return np.array([*enumerate(originals), *similar_pairs], np.intp)
