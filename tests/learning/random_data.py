"""Small random inputs for the learning tests."""

import numpy as np

import pgm_gaze as pg
from pgm_gaze.graph.factor_graph import FactorGraph


def draw_samples(count, k=2, seed=0, latent_fraction=0.0):
    """Complete graphs of one to four nodes, with node and edge features and random labels."""
    rng, X, y = np.random.default_rng(seed), [], []
    for n in rng.integers(1, 5, count):
        edges = rng.permuted(np.column_stack(np.triu_indices(n, 1)), axis=1)
        X.append((rng.normal(size=(n, 3)), edges, rng.random((len(edges), 2))))
        y.append(np.where(rng.random(n) < latent_fraction, -1, rng.integers(k, size=n)))
    return X, y


def build_crf_problem(X, y, **options):
    return pg.CRF(**options)._build_problem(X, y)[1]


class FreeScores:
    """Its parameters are the stored scores of the graph that is its data, plus their offsets."""

    is_linear = True

    def describe_parameters(self, graph):
        return pg.ParameterSpace(np.zeros(graph.arrays.unary.size + graph.arrays.values.size))

    def build_graph(self, parameters, graph):
        arrays = graph.arrays
        scores = np.append(arrays.unary, arrays.values) + parameters
        scores.setflags(write=False)
        unary, values = np.split(scores, [arrays.unary.size])
        return FactorGraph(arrays._replace(unary=unary, values=values), graph.is_batch)

    def backpropagate(self, parameters, graph, table_gradient):
        return np.concatenate(table_gradient)


def build_mixed_batch():
    """Mixed cardinalities, a ternary factor with a forbidden entry, Potts and shared tables."""
    rng = np.random.default_rng(0)
    ternary = rng.normal(size=(3, 2, 3))
    ternary[2, 1, 0] = -np.inf
    factors = [((2, 0, 1), ternary), ((0, 1), rng.normal(size=(2, 3))), ((1,), rng.normal(size=3))]
    unary, edges = rng.normal(size=(3, 3)), [(0, 1), (2, 1)]
    return FactorGraph.batch(
        [
            FactorGraph.from_factors([2, 3, 3], factors),
            FactorGraph.potts(unary, edges, [0.5, -1]),
            FactorGraph.pairwise(unary, edges, rng.normal(size=(3, 3))),
        ]
    )
