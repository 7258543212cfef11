"""Pool the cell features of an image, weighted by a mask, into one descriptor vector."""

from dataclasses import dataclass, field

import numpy as np

from pgm_gaze._utils.array_types import Bools
from pgm_gaze.attributes.clustering import fit_k_means
from pgm_gaze.attributes.features.image_set import ImageSet
from pgm_gaze.attributes.options import CELL_COUNT, GRID_SIZE, IMAGE_SIZE
from pgm_gaze.vision import sift, vgg
from pgm_gaze.vision.hog_gist import HOG_SIZE
from pgm_gaze.vision.maps import Map, resize_map

FULL_MASK = np.ones(CELL_COUNT, bool)
GIST_BLOCKS_PER_SIDE = 4
WORD_COUNT, MAX_VOCABULARY_IMAGES, MAX_VOCABULARY_SAMPLES = 1000, 200, 20_000

_AXIS_POOLING = resize_map(np.eye(GRID_SIZE, dtype=np.float32), (GIST_BLOCKS_PER_SIDE, GRID_SIZE))
_GIST_POOLING = np.kron(_AXIS_POOLING, _AXIS_POOLING)  # (n_blocks, n_cells)
_KEYPOINT_CELLS = np.ravel_multi_index(
    sift.compute_sift_positions(IMAGE_SIZE) * GRID_SIZE // IMAGE_SIZE, (GRID_SIZE, GRID_SIZE)
)


@dataclass(frozen=True, eq=False)
class Descriptor:
    """A feature type, with the SIFT vocabulary of shape (n_words, 128) if it needs one."""

    features: str
    visual_words: Map = field(default_factory=lambda: np.zeros((0, 128), np.float32))

    def get_cell_features(self, images: ImageSet) -> Map:
        """Return an array of shape (n_images, n_cells, n_channels)."""
        return images.memoize(self.features, lambda: self._compute_cell_features(images))

    def describe_images(self, images: ImageSet, masks: Map | Bools = FULL_MASK) -> Map:
        """Compute the descriptors of masked images.

        Parameters
        ----------
        images : ImageSet
        masks : ndarray of shape (n_cells,) or (n_images, n_cells)
            Non-negative cell weights.

        Returns
        -------
        ndarray of shape (n_images, n_features)
            Rows of unit L2 norm.
        """
        weights = np.broadcast_to(masks, (len(images), CELL_COUNT)).astype(np.float32)
        if self.features == "sift":
            return normalize_rows(np.sqrt(self._count_words(images, weights)))
        cells = self.get_cell_features(images)
        if self.features == "dino":
            totals = weights.sum(axis=1, keepdims=True) + 1e-12
            return normalize_rows((weights[:, None] @ cells)[:, 0] / totals)
        if self.features == "fc6":
            masked = (cells * weights[..., None]).reshape(len(cells), GRID_SIZE, GRID_SIZE, -1)
            return normalize_rows(vgg.compute_fc6(masked))
        return _pool_hog_gist(cells, weights, _GIST_POOLING)

    def describe_in_template(
        self, images: ImageSet, masks: Map, template: Bools
    ) -> tuple[Map, Bools]:
        """Compute `describe_images(images, masks * template)` without its structural zeros.

        Returns
        -------
        descriptors : ndarray of shape (n_images, column_mask.sum())
        column_mask : ndarray of shape (n_features,)
            The columns of the full descriptor that were computed.
        """
        if self.features != "hog-gist":
            descriptors = self.describe_images(images, masks * template)
            return descriptors, np.ones(descriptors.shape[1], bool)
        descriptors = _pool_hog_gist(
            self.get_cell_features(images).compress(template, axis=1),
            masks[:, template].astype(np.float32),
            _GIST_POOLING[:, template],
        )
        gist_columns = np.ones(descriptors.shape[1] - HOG_SIZE * template.sum(), bool)
        return descriptors, np.concatenate([template.repeat(HOG_SIZE), gist_columns])

    def _compute_cell_features(self, images: ImageSet) -> Map:
        values = images.get_features(self.features).astype(np.float32)
        if self.features == "sift":
            membership = (np.arange(CELL_COUNT)[:, None] == _KEYPOINT_CELLS).astype(np.float32)
            values = membership / membership.sum(axis=1, keepdims=True) @ values
        # The slice drops DINOv2's leading class token, which belongs to no cell.
        return values.reshape(len(values), -1, values.shape[-1])[:, -CELL_COUNT:]

    def _count_words(self, images: ImageSet, masks: Map) -> Map:
        words = images.memoize(
            self, lambda: sift.assign_visual_words(images.get_features("sift"), self.visual_words)
        )
        shape = len(images), len(self.visual_words)
        bins = words + shape[1] * np.arange(len(images))[:, None]
        counts = np.bincount(bins.ravel(), masks[:, _KEYPOINT_CELLS].ravel(), shape[0] * shape[1])
        return counts.reshape(shape).astype(np.float32)


def _pool_hog_gist(cells: Map, masks: Map, gist_pooling: Map) -> Map:
    """Concatenate the per-cell HOG and the block-pooled GIST, each with half the squared norm."""
    hog = cells[..., :HOG_SIZE] * masks[..., None]
    gist = (gist_pooling * masks[:, None]) @ cells[..., HOG_SIZE:]
    return np.hstack([normalize_rows(x.reshape(len(x), -1)) * 0.5**0.5 for x in (hog, gist)])


def fit_descriptor(features: str, images: ImageSet, seed: int) -> Descriptor:
    """Build the Descriptor of `features`. For SIFT, learn its vocabulary from `images`."""
    if features != "sift":
        return Descriptor(features)
    sample = images[np.random.default_rng(seed).permutation(len(images))[:MAX_VOCABULARY_IMAGES]]
    rng, rows = np.random.default_rng(seed), sample.get_features("sift").reshape(-1, 128)
    rows = np.unique(rng.permutation(rows)[:MAX_VOCABULARY_SAMPLES], axis=0).astype(np.float32)
    # k-means++ would take longer than all iterations together, for this many clusters.
    initial = rng.choice(rows, min(WORD_COUNT, len(rows)), replace=False)
    k_means = fit_k_means(rows, len(initial), seed, init=initial, max_iter=10)
    return Descriptor(features, k_means.cluster_centers_)


def normalize_rows(vectors: Map) -> Map:
    """Scale to unit L2 norm along the last of any number of axes. A zero vector stays zero."""
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-12)
