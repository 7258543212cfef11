"""Synthetic factor graphs, for comparing solvers."""

import numpy as np
from scipy.ndimage import gaussian_filter

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.graph.factor_graph import FactorGraph


def sample_segmentation(
    height: int, width: int, n_states: int, seed: int
) -> tuple[Floats, Floats, Floats]:
    """Generate a segmentation problem: smooth regions with noisy unaries.

    Parameters
    ----------
    height, width, n_states : int
    seed : int

    Returns
    -------
    unary : ndarray of shape (height, width, n_states)
    right : ndarray of shape (height, width - 1)
    down : ndarray of shape (height - 1, width)
        The arguments of `FactorGraph.grid`. The Potts costs are lower across a change of colour.
    """
    rng, smoothness = np.random.default_rng(seed), min(height, width) / 16
    regions = gaussian_filter(
        rng.normal(size=(height, width, n_states)), (smoothness, smoothness, 0)
    ).argmax(axis=-1)
    image = rng.random((n_states, 3))[regions] + rng.normal(0, 0.1, (height, width, 3))
    right, down = ((np.diff(image, axis=axis) ** 2).sum(axis=-1) for axis in (1, 0))
    mean_contrast = (right.sum() + down.sum()) / (right.size + down.size)
    unary = np.eye(n_states)[regions] + rng.normal(size=(height, width, n_states))
    return unary, 2 * np.exp(-right / (2 * mean_contrast)), 2 * np.exp(-down / (2 * mean_contrast))


def sample_models(seed: int) -> dict[str, FactorGraph]:
    """Generate one graph of each family, small enough for exact inference.

    Parameters
    ----------
    seed : int

    Returns
    -------
    dict
        A FactorGraph for each family's name.
    """
    rng = np.random.default_rng(seed)
    tree = np.column_stack([rng.integers(np.arange(1, 200)), np.arange(1, 200)])
    dense = np.column_stack(np.triu_indices(16, 1))
    triples = [rng.choice(24, 3, replace=False) for _ in range(30)]
    return {
        "tree": FactorGraph.pairwise(rng.normal(size=(200, 5)), tree, rng.normal(size=(199, 5, 5))),
        "dense": FactorGraph.potts(rng.normal(size=(16, 2)), dense, rng.normal(0, 0.7, len(dense))),
        "binary grid": FactorGraph.grid(*sample_segmentation(14, 14, 2, seed)),
        "4-label grid": FactorGraph.grid(*sample_segmentation(7, 12, 4, seed)),
        "spin glass": FactorGraph.grid(
            *(
                rng.normal(0, std, shape)
                for std, shape in [(0.3, (14, 14, 2)), (2, (14, 13)), (2, (13, 14))]
            )
        ),
        "ternary factors": FactorGraph.from_factors(
            [3] * 24, [(triples, rng.normal(size=(30, 3, 3, 3)))]
        ),
    }
