"""Edge potentials: 2x2 tables of scores, from training statistics or from the image."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.scenes.collection import Scenes

# The number of training edges at which a pair's statistic and its prior have equal weight.
SHRINKAGE = 10.0


class PairStatistics(NamedTuple):
    """A table for each ordered pair of names, or of categories, that co-occurs in training."""

    keys: Ints  # (n_pairs,), sorted; see `_encode_pairs`
    counts: Floats  # (n_pairs,): the number of training edges
    values: Floats  # (n_pairs, 4): flattened 2x2 tables

    def shrink_toward(self, prior: Floats, keys: Ints) -> Floats:
        """Average the values at `keys` with `prior`, weighted by `counts` and `SHRINKAGE`."""
        if not len(self.keys):
            return prior
        rows = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        counts = (self.counts[rows] * (self.keys[rows] == keys))[:, None]
        return (counts * self.values[rows] + SHRINKAGE * prior) / (counts + SHRINKAGE)


def _encode_pairs(codes: Ints, edges: Ints) -> Ints:
    """Pack each edge's two codes into a key. It is negative if either code is -1."""
    return (codes[edges[:, 0]] << 32) | codes[edges[:, 1]]


def _sum_by_pair(codes: Ints, edges: Ints, terms: Floats) -> tuple[Ints, Floats, Floats]:
    keys, rows, counts = np.unique(
        _encode_pairs(codes, edges), return_inverse=True, return_counts=True
    )
    sums = np.column_stack([np.bincount(rows, column, len(keys)) for column in terms.T])
    return keys, counts.astype(float), sums.astype(float)


def _build_agreement_tables(values: Floats) -> Floats:
    return np.outer(values, [1.0, 0.0, 0.0, 1.0])


def fit_joint_probabilities(
    identities: tuple[Ints, Ints], edges: Ints, importance: Floats
) -> list[PairStatistics]:
    """Average each pair's joint distribution, with importances as independent probabilities."""
    edges = np.vstack([edges, edges[:, ::-1]])
    a, b = importance[edges].T
    joint = np.column_stack([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b])
    totals = [_sum_by_pair(codes, edges, joint) for codes in identities]
    return [PairStatistics(keys, counts, sums / counts[:, None]) for keys, counts, sums in totals]


def fit_correlations(
    identities: tuple[Ints, Ints], edges: Ints, scenes: Scenes, memberships: sparse.csr_array
) -> list[PairStatistics]:
    """Compute Pearson's r of each pair's memberships, over the scenes that contain both."""
    edges = np.vstack([edges, edges[:, ::-1]])
    gram = (memberships.T @ memberships).tocsr()
    products = gram[edges[:, 0], edges[:, 1]] if len(edges) else np.zeros(0)
    sentence_counts = scenes.sentence_counts[scenes.scene_indices[edges[:, 0]]]
    totals, squares = memberships.sum(axis=0)[edges], gram.diagonal()[edges]
    terms = np.column_stack([sentence_counts, totals, squares, products]).astype(float)
    statistics = []
    for codes in identities:
        keys, counts, sums = _sum_by_pair(codes, edges, terms)
        a, b, aa, bb, ab = sums[:, 1:].T / sums[:, 0]
        std_product = np.sqrt(((aa - a * a) * (bb - b * b)).clip(0))
        r = np.divide(ab - a * b, std_product, out=np.zeros(len(keys)), where=std_product > 1e-7)
        statistics.append(PairStatistics(keys, counts, _build_agreement_tables(r)))
    return statistics


def compute_edge_tables(
    kind: str,
    edges: Ints,
    statistics: list[PairStatistics],
    identities: tuple[Ints, Ints],
    positions: Floats,
    divided: bool,
) -> Floats:
    """Compute the unweighted log-potentials of the edges.

    Parameters
    ----------
    kind : {"none", "correlation", "probability", "image"}
    edges : ndarray of shape (n_edges, 2)
    statistics : list of PairStatistics
        For names and for categories; empty for "none" and "image".
    identities : tuple of two ndarrays of shape (n_objects,)
        The name codes and the category codes.
    positions : ndarray of shape (n_objects, 3)
        Standardized.
    divided : bool
        Divide a probability table by its marginals. Otherwise every edge adds the priors of both
        objects again.

    Returns
    -------
    ndarray of shape (n_edges, 2, 2)
    """
    if kind == "image":
        distance = np.linalg.norm(positions[edges[:, 0]] - positions[edges[:, 1]], axis=1)
        return _build_agreement_tables(np.exp(-distance)).reshape(-1, 2, 2)
    values = np.full((len(edges), 4), 0.25 if kind == "probability" else 0.0)
    for pair_statistics, codes in reversed(list(zip(statistics, identities, strict=False))):
        values = pair_statistics.shrink_toward(values, _encode_pairs(codes, edges))
    tables = values.reshape(-1, 2, 2)
    if kind != "probability":
        return tables
    if divided:
        tables = tables / tables.sum(axis=2, keepdims=True) / tables.sum(axis=1, keepdims=True)
    return np.log(tables)
