"""The importance CRF as a model for `search_parameters`, and the grid of its weights."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.graph.factor_graph import FactorGraph

# Scaling all weights equally changes no MAP, so alpha + beta = 1 without loss of generality. Each
# list starts with its neutral value, because the search returns the first of tied candidates.
ALPHAS = {"both": [0.5, 0.3, 0.7, 0.1, 0.9, 0.0, 1.0], "semantic": [1.0], "location": [0.0]}
BIASES = [0.0, -0.1, 0.1, -0.2, 0.2, -0.4, 0.4]
EDGE_WEIGHTS = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0]


class Weights(NamedTuple):
    """The parameters that combine the node and edge potentials."""

    alpha: float  # of the semantic SVM's margin
    beta: float  # of the location SVM's margin
    bias: float
    edge: float
    divided: bool  # whether probability tables are divided by their marginals


class ScenePotentials(NamedTuple):
    """The unweighted potentials of a batch of scenes."""

    margins: Floats  # (n_objects, 2): of the semantic and the location SVM
    edges: Ints  # (n_edges, 2)
    compute_tables: Callable[[bool], Floats]  # from `Weights.divided` to (n_edges, 2, 2)
    sizes: Ints  # (n_scenes,)


class WeightedPotentials:
    """A `SeparableModel` that maps `Weights` and `ScenePotentials` to a batch of graphs."""

    def build_graph(self, weights: Weights, data: ScenePotentials) -> FactorGraph:
        tables = weights.edge * data.compute_tables(weights.divided)
        unary = self.build_unary(weights, data)
        return FactorGraph.pairwise(unary, data.edges, tables, sizes=data.sizes)

    def build_unary(self, weights: Weights, data: ScenePotentials) -> Floats:
        unary, (semantic, location) = np.zeros((len(data.margins), 2)), data.margins.T
        unary[:, 1] = weights.alpha * semantic + weights.beta * location + weights.bias
        return unary

    def get_factor_parameters(self, weights: Weights) -> tuple[float, bool]:
        return weights.edge, weights.divided


def build_weight_grid(edges: str, nodes: str) -> list[Weights]:
    """List the candidates for these kinds of potentials, ordered by their edge parameters."""
    variants = [False, True] if edges == "probability" else [False]
    edge_grid = [(0.0, False), *product([] if edges == "none" else EDGE_WEIGHTS, variants)]
    return [
        Weights(alpha, round(1 - alpha, 9), bias, edge, divided)
        for (edge, divided), alpha, bias in product(edge_grid, ALPHAS[nodes], BIASES)
    ]
