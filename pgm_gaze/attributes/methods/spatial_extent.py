"""The method "se" (after Xiao and Lee, ICCV 2015): locate an attribute without gaze.

The images are ranked by the attribute. A chain selects one patch per image, so that appearance and
position change smoothly along the ranking; it is the MAP of a chain graph. The chains whose patches
best predict the ranking define the template.
"""

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.attributes.features.descriptors import normalize_rows
from pgm_gaze.attributes.options import CELL_COUNT, GRID_SIZE
from pgm_gaze.attributes.task import Task
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.message_passing.bp import BeliefPropagation
from pgm_gaze.vision.maps import Map

PATCH_SIZE, PATCH_STRIDE = 4, 2  # cells
INITIAL_CHAIN_LENGTH, MAX_CHAIN_LENGTH = 5, 64  # images; the length doubles in each iteration
DISPLACEMENT_COST = 0.05  # per cell, added to the distance between the patches' unit vectors
SELECTED_CHAIN_FRACTION = 0.2
RIDGE_PENALTY = 0.1

_OFFSETS = np.unique([*range(0, GRID_SIZE - PATCH_SIZE, PATCH_STRIDE), GRID_SIZE - PATCH_SIZE])
_CORNERS = np.stack(np.meshgrid(_OFFSETS, _OFFSETS, indexing="ij"), axis=-1).reshape(-1, 2)


def fit_spatial_extent(task: Task) -> Bools:
    """Select the cells that the best chains cover at least half as often as the top cell."""
    descriptor, images = task.settings.descriptor, task.data.image_set
    preferences = _build_preference_matrix(task)
    order = np.argsort(-_fit_ranker(descriptor.describe_images(images), preferences)[0])
    order = order[np.unique(np.linspace(0, len(order) - 1, MAX_CHAIN_LENGTH).round().astype(int))]
    patches = _describe_patches(descriptor.get_cell_features(images)[order])
    chains = _grow_chains(patches, task.settings.chain_count, task.settings.seed)
    preferences = preferences[np.ix_(order, order)]
    scores = (_fit_ranker(patches[np.arange(len(order)), c], preferences)[1] for c in chains)
    concordant_counts = [(preferences & (score[:, None] > score)).sum() for score in scores]
    selected_count = max(round(SELECTED_CHAIN_FRACTION * len(chains)), 1)
    selected = chains[np.argsort(concordant_counts)[::-1][:selected_count]]
    patch_counts = np.bincount(selected.ravel(), minlength=len(_CORNERS))
    cell_counts = patch_counts @ _build_window_masks(PATCH_SIZE, _CORNERS)
    return cell_counts >= cell_counts.max() / 2


def _grow_chains(patches: Map, chain_count: int, seed: int) -> Ints:
    """Grow each chain from one patch, and update its patch detector in every iteration.

    The result has shape (chain_count, n_images), and holds patch indices.
    """
    image_count, patch_count, _ = patches.shape
    distances = np.sqrt((2 - 2 * patches[:-1] @ patches[1:].transpose(0, 2, 1)).clip(0))
    tables = -distances - DISPLACEMENT_COST * np.linalg.norm(_CORNERS[:, None] - _CORNERS, axis=2)
    length, indices = min(INITIAL_CHAIN_LENGTH, image_count), np.arange(chain_count)
    initial_patches = np.random.default_rng(seed).permutation(patch_count)[indices % patch_count]
    detectors = patches[indices // patch_count % length, initial_patches]
    while True:
        unary = (patches[:length] @ normalize_rows(detectors).T).transpose(2, 0, 1)
        edges = np.column_stack([np.arange(length - 1), np.arange(1, length)])
        graphs = FactorGraph.pairwise(unary, edges, tables[: length - 1])
        chains = BeliefPropagation().map(graphs).labels  # exact on a chain
        if length == image_count:
            return chains
        # The patches are centred, so a chain's mean separates it from all other patches.
        detectors = patches[np.arange(length), chains].mean(axis=1)
        length = min(2 * length, image_count)


def _build_preference_matrix(task: Task) -> Bools:
    """Return a matrix whose entry (i, j) is true if image i has more of the attribute than j."""
    pairs = task.data.get_pair_indices(task.attribute)
    preferences = task.is_positive[:, None] & ~task.is_positive
    paired = np.unique(pairs)
    preferences[np.ix_(paired, paired)] = False  # between paired images, pairs override labels
    preferences[tuple(pairs.T)] = True
    return preferences


def _fit_ranker(features: Map, preferences: Bools) -> tuple[Floats, Floats]:
    """Regress each image's net win rate by ridge. Return the fitted and leave-one-out values."""
    wins, losses = preferences.sum(axis=1), preferences.sum(axis=0)
    target = (wins - losses) / (wins + losses).clip(1)
    target -= target.mean()
    inverse = np.linalg.inv(features @ features.T + 1 + RIDGE_PENALTY * np.eye(len(features)))
    dual = inverse @ target
    return target - RIDGE_PENALTY * dual, target - dual / inverse.diagonal()


def _build_window_masks(size: int, corners: Ints) -> Map:
    """Return the indicators of square windows, with shape (len(corners), n_cells)."""
    offsets = np.stack(np.divmod(np.arange(CELL_COUNT), GRID_SIZE), axis=-1) - corners[:, None]
    return ((offsets >= 0) & (offsets < size)).all(axis=2).astype(np.float32)


def _describe_patches(cells: Map) -> Map:
    """Sum each quadrant, centre and normalize: shape (n_images, n_patches, 4 * n_channels)."""
    half = PATCH_SIZE // 2
    corners = [_CORNERS + np.array([y, x]) for y in (0, half) for x in (0, half)]
    patches = np.concatenate([_build_window_masks(half, c) @ cells for c in corners], axis=2)
    return normalize_rows(patches - patches.mean(axis=(0, 1)))
