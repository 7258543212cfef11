"""The model behind `CRF`: pairwise scores that are linear in node and edge features.

Its parameters are a row of node-feature weights for each state, and then a row for each edge
feature, with the coefficients of a basis of tables.
"""

from typing import Final

import numpy as np
from scipy import sparse

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.learning.protocols import ParameterSpace, TableGradient
from pgm_gaze.learning.samples import Samples

PAIRWISE_CHOICES = "auto", "full", "symmetric", "potts"


def build_table_basis(pairwise: str, k: int, submodular: bool) -> sparse.csr_array:
    """Return (n_tables, k * k). A table is submodular if its first coefficient is at least 0."""
    if pairwise == "potts":
        return sparse.csr_array(np.eye(k).reshape(1, -1) - 1)
    if submodular:
        if k != 2:
            raise InputError(f"submodular=True with {k} states requires pairwise='potts'")
        # Orthonormal, so that the penalty on the coefficients equals that on the table entries.
        half, root = 0.5, 0.5**0.5
        basis = [[half, -half, -half, half], [half] * 4, [root, 0, 0, -root], [0, root, -root, 0]]
        return sparse.csr_array(basis if pairwise == "full" else basis[:3])
    rows = np.arange(k * k).reshape(k, k)
    if pairwise == "symmetric":
        rows = np.unique(np.minimum(rows, rows.T), return_inverse=True)[1]
    return sparse.csr_array((np.ones(k * k), (rows.ravel(), np.arange(k * k))))


class PairwiseFeatureModel:
    """A `LinearModel` whose data is `Samples`. `CRF` describes the arguments."""

    is_linear: Final = True

    def __init__(self, state_count: int, pairwise: str, submodular: bool) -> None:
        self.state_count, self.pairwise, self.submodular = state_count, pairwise, submodular
        self.basis = build_table_basis(pairwise, state_count, submodular)

    def split_parameters(self, parameters: Floats, feature_count: int) -> tuple[Floats, Floats]:
        """Return views of shapes (n_states, n_node_features) and (n_edge_features, n_tables)."""
        size = self.state_count * feature_count
        node_weights = parameters[:size].reshape(self.state_count, feature_count)
        return node_weights, parameters[size:].reshape(-1, self.basis.shape[0])

    def describe_parameters(self, samples: Samples) -> ParameterSpace:
        k = self.state_count
        node_curvature = np.tile((samples.node_features**2).sum(axis=0), k) / k
        edge_curvature = np.outer((samples.edge_features**2).sum(0), (self.basis**2).mean(axis=1))
        scales = np.sqrt(np.append(node_curvature, edge_curvature))
        lower = np.full(len(scales), -np.inf)
        if self.submodular:
            lower[len(node_curvature) :: self.basis.shape[0]] = 0
        return ParameterSpace(np.zeros(len(scales)), lower, scales=scales)

    def build_graph(self, parameters: Floats, samples: Samples) -> FactorGraph:
        k, features = self.state_count, samples.node_features
        node_weights, coefficients = self.split_parameters(parameters, features.shape[1])
        unary = features @ node_weights.T
        if self.pairwise != "potts":
            tables = coefficients @ self.basis
            if samples.has_edge_features:
                tables = (samples.edge_features @ tables).reshape(-1, k, k)
            else:
                tables = tables.reshape(k, k)
            return FactorGraph.pairwise(unary, samples.edges, tables, sizes=samples.sizes)
        costs = samples.edge_features @ coefficients[:, 0]
        if len(samples.shapes[0]) == 1 or len(set(samples.shapes)) > 1:
            return FactorGraph.potts(unary, samples.edges, costs, sizes=samples.sizes)
        n, (h, w) = len(samples.shapes), samples.shapes[0]
        right, down = np.split(costs.reshape(n, -1), [h * (w - 1)], axis=1)
        return FactorGraph.grid(
            unary.reshape(n, h, w, k), right.reshape(n, h, w - 1), down.reshape(n, h - 1, w)
        )

    def backpropagate(
        self, parameters: Floats, samples: Samples, table_gradient: TableGradient
    ) -> Floats:
        node_gradient = table_gradient.unary.reshape(-1, self.state_count).T @ samples.node_features
        if self.pairwise == "potts":
            return np.append(node_gradient, -table_gradient.tables @ samples.edge_features)
        tables = table_gradient.tables.reshape(-1, self.state_count**2)
        if samples.has_edge_features:
            tables = samples.edge_features.T @ tables
        return np.append(node_gradient, (self.basis @ tables.T).T)
