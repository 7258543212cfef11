"""The node classifier of the mention model: boosted trees and four small networks, as arrays.

The keys of the arrays are those of model files:

- `used`: the feature columns that vary in training.
- `roots`, `branches`, `numbers`, `offset`: the trees (see `_sum_leaf_values`) and their intercept.
- `mean`, `spread`: the standardization of the networks' input.
- `network_N_L`: the weights of layer L of network N, with the biases as the last row.
"""

import warnings
from functools import partial
from multiprocessing.pool import ThreadPool
from operator import call
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.blas import limit_blas_threads, limit_openmp_threads
from pgm_gaze._utils.jit import kernel, unsigned
from pgm_gaze._utils.progress import track_progress
from pgm_gaze.importance.mentions.node_features import FeatureMatrix
from pgm_gaze.inference.core.threads import get_thread_count
from pgm_gaze.io.model_files import NamedArrays

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingClassifier

NETWORK_COUNT, HIDDEN_LAYER_SIZES, WEIGHT_DECAY = 4, (128, 32), 0.3
TREE_WEIGHT = 0.45  # in the average of the trees' and the networks' probabilities
MIN_FEATURE_STD = 0.4  # so that standardization does not amplify a rare indicator
MAX_PROBABILITY = 0.998
CHUNK_ROWS, BLOCK_ROWS = 50_000, 32


def fit_ensemble(
    features: FeatureMatrix, importance: Floats, sentence_counts: Ints, seed: int
) -> NamedArrays:
    """Fit the classifier, with a weighted positive and a weighted negative row for each object.

    Parameters
    ----------
    features : ndarray of shape (n_objects, n_features)
    importance : ndarray of shape (n_objects,)
    sentence_counts : ndarray of shape (n_objects,)
        The number of sentences about each object's scene.
    seed : int

    Returns
    -------
    dict of str to ndarray
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    columns = np.union1d(np.flatnonzero(np.ptp(features, axis=0)), [0])  # at least one
    weights = np.concatenate([importance, 1 - importance]) * np.tile(sentence_counts, 2) + 1e-9
    indices = np.union1d(np.flatnonzero(weights > 1e-8), [0, len(weights) - 1])  # both classes
    rows = features[:, columns][indices % len(features)]
    labels, weights = (indices < len(features)).astype(int), weights[indices]
    mean, std = rows.mean(axis=0), rows.std(axis=0).clip(MIN_FEATURE_STD)
    standardized = (rows - mean) / std

    def fit_network(index: int) -> NamedArrays:
        network = MLPClassifier(
            HIDDEN_LAYER_SIZES,
            alpha=WEIGHT_DECAY,
            batch_size=min(256, len(rows)),
            max_iter=int(np.clip(3000 / len(features) ** 0.5, 12, 60)),
            random_state=(seed + index) % 2**32,
        ).fit(standardized, labels, sample_weight=weights * (3 / weights.mean()))
        return {
            f"network_{index}_{layer}": np.vstack(parts).astype(np.float32)
            for layer, parts in enumerate(zip(network.coefs_, network.intercepts_, strict=True))
        }

    # The members run concurrently, on one thread each. OpenMP's threads would busy-wait, which
    # makes a fit many times slower on a machine whose cores are in use.
    tasks = [partial(_fit_trees, rows, labels, weights, seed)]
    tasks += [partial(fit_network, index) for index in range(NETWORK_COUNT)]
    ensemble: NamedArrays = {"used": columns, "mean": mean, "spread": std}
    with (
        limit_blas_threads(),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ThreadPool(min(get_thread_count(), len(tasks))) as pool,
    ):
        results = pool.imap(call, tasks)
        for _ in track_progress(tasks, "Node classifier"):
            ensemble |= next(results)
    return ensemble


def predict_probabilities(ensemble: NamedArrays, features: FeatureMatrix) -> Floats:
    """Return the mention probability for each row of `features`."""
    probabilities = []
    for start in range(0, len(features), CHUNK_ROWS):
        rows = features[start : start + CHUNK_ROWS]
        standardized = (rows[:, ensemble["used"]] - ensemble["mean"]) / ensemble["spread"]
        networks = [_run_network(ensemble, index, standardized) for index in range(NETWORK_COUNT)]
        trees = expit(compute_tree_logits(ensemble, rows))
        probabilities.append(TREE_WEIGHT * trees + (1 - TREE_WEIGHT) * np.mean(networks, axis=0))
    return np.concatenate(probabilities).clip(1 - MAX_PROBABILITY, MAX_PROBABILITY)


def compute_tree_logits(ensemble: NamedArrays, features: FeatureMatrix) -> Floats:
    """Return the log-odds of a mention for each row of `features`, from the trees alone."""
    rows = np.ascontiguousarray(features[:, ensemble["used"]])
    trees = ensemble["roots"], ensemble["branches"], ensemble["numbers"]
    return _sum_leaf_values(rows, *trees) + ensemble["offset"]


def _run_network(ensemble: NamedArrays, index: int, activations: NDArray[np.floating]) -> Floats:
    for layer in range(len(HIDDEN_LAYER_SIZES) + 1):
        weights = ensemble[f"network_{index}_{layer}"]
        activations = (activations.clip(0) if layer else activations) @ weights[:-1] + weights[-1]
    return expit(activations[:, 0].astype(float))


def _fit_trees(rows: FeatureMatrix, labels: Ints, weights: Floats, seed: int) -> NamedArrays:
    from sklearn.ensemble import HistGradientBoostingClassifier

    classifier = HistGradientBoostingClassifier(
        learning_rate=0.05,
        max_iter=int(np.clip(len(rows) // 35, 60, 300)),
        min_samples_leaf=int(np.clip(len(rows) // 100, 5, 50)),
        l2_regularization=20,
        max_features=0.3,
        early_stopping=False,
        random_state=seed,
    )
    with limit_openmp_threads():
        return export_trees(classifier.fit(rows, labels, weights))


def export_trees(classifier: HistGradientBoostingClassifier) -> NamedArrays:
    """Convert a fitted binary classifier to the arrays `roots`, `branches`, `numbers` and `offset`.

    This reads the private `_predictors`: the class has no public access to its trees, a model file
    contains no pickle, and `GradientBoostingClassifier`, whose trees are public, is much slower.
    """
    trees = [predictors[0].nodes for predictors in classifier._predictors]
    offsets, nodes = np.cumsum([0, *map(len, trees)]), np.concatenate(trees)
    shift, is_leaf = offsets[:-1].repeat(np.diff(offsets)), nodes["is_leaf"] > 0
    column = np.where(is_leaf, -1, nodes["feature_idx"])
    arrays = {
        "roots": offsets[:-1],
        "branches": np.column_stack([column, nodes["left"] + shift, nodes["right"] + shift]),
        "numbers": np.where(is_leaf, nodes["value"], nodes["num_threshold"]),
    }
    row = np.zeros((1, classifier.n_features_in_), np.float32)
    intercept = classifier.decision_function(row) - _sum_leaf_values(row, *arrays.values())
    return arrays | {"offset": intercept}


@kernel
def _sum_leaf_values(rows: FeatureMatrix, roots: Ints, branches: Ints, numbers: Floats) -> Floats:
    """Evaluate gradient-boosted trees (Friedman, 2001) on `rows`, of shape (n_rows, n_features).

    `roots` (n_trees,) indexes the nodes. `branches` (n_nodes, 3) holds a node's feature column, or
    -1 in a leaf, and its two children. `numbers` (n_nodes,) holds its threshold or its leaf value.
    """
    scores = np.zeros(len(rows))
    for start in range(0, len(rows), BLOCK_ROWS):
        nodes = np.empty(min(BLOCK_ROWS, len(rows) - start), np.int64)
        for root in roots:
            nodes[:], has_internal_node = root, True
            while has_internal_node:  # a block descends in lockstep, to overlap memory latency
                has_internal_node = False
                for i, node in enumerate(nodes):
                    column = branches[unsigned(node), 0]
                    side = 1 + (
                        rows[unsigned(start + i), unsigned(max(column, 0))]
                        > numbers[unsigned(node)]
                    )
                    child = branches[unsigned(node), unsigned(side)]
                    nodes[i] = child if column >= 0 else node
                    has_internal_node |= column >= 0
            for i, node in enumerate(nodes):
                scores[start + i] += numbers[node]
    return scores
