"""What a model offers to the learners, and the records that they exchange.

A model implements as much of the protocol as it can, and each learner requires no more than it
uses. The protocols are structural, so a model needs no base class.
"""

from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.graph.factor_graph import FactorGraph


class ParameterSpace(NamedTuple):
    """The initial values, bounds, scales and penalties of a parameter vector.

    Each field but `initial` is a scalar or an array of shape (n_parameters,).

    Attributes
    ----------
    initial : array-like of shape (n_parameters,)
        The starting point.
    lower, upper : array-like
        Inclusive bounds.
    scales : array-like
        The square root of the summed loss's approximate curvature along each parameter: the L2
        norm of the feature that it multiplies. Optimisers use it as a preconditioner, so it
        changes their speed and not the optimum.
    penalties : array-like
        The objective includes ``sum(penalties * parameters**2) / 2``.
    """

    initial: ArrayLike
    lower: ArrayLike = -np.inf
    upper: ArrayLike = np.inf
    scales: ArrayLike = 1.0
    penalties: ArrayLike = 1.0


class TableGradient(NamedTuple):
    """The gradient of a loss with respect to each score that a batch of graphs stores.

    Attributes
    ----------
    unary : ndarray of shape (n_variables * n_states,)
        Variable by variable, across the batch.
    tables : ndarray of shape (n_entries,)
        The stored tables, flattened in C order and concatenated, as in ``graph.arrays.values``.
        A table that many factors share appears once, with their summed gradient. A Potts factor
        has one entry, for its score, which is minus its cost. A grid's edges are ordered graph by
        graph: those to the right, row by row, then those downward.
    """

    unary: Floats
    tables: Floats


class Observations(NamedTuple):
    """Training data: each observation is one graph of a batch, conditioned on evidence.

    Attributes
    ----------
    evidence : array-like
        Whatever `FactorGraph.given` accepts for the batch ``graph[graph_indices]``: labels with
        -1 for a latent variable, or a boolean mask of allowed states. Labels may also be
        concatenated into one array.
    graph_indices : array-like of shape (n_observations,), optional
        The graph of each observation. Observations of one graph share its inference. By default,
        observation `i` belongs to graph `i`.
    weights : array-like of shape (n_observations,), optional
        Non-negative sample weights; 1 by default.
    groups : array-like of shape (n_observations,), optional
        Consecutive observations with the same value are mutually exclusive alternatives of one
        sample, whose likelihood is the sum of theirs. They must have the same graph and weight.
        Only the likelihood supports groups.
    """

    evidence: object
    graph_indices: ArrayLike | None = None
    weights: ArrayLike | None = None
    groups: ArrayLike | None = None


class FitResult(NamedTuple):
    """The result of a learner.

    Attributes
    ----------
    parameters : ndarray of shape (n_parameters,)
    objective : float
        The penalty plus `C` times the summed loss, at `parameters`.
    n_iter : int
        The number of iterations.
    converged : bool
        Whether the learner reached its tolerance.
    dual : float or None
        The structured SVM's lower bound on the optimal objective.
    objective_is_exact : bool
        Whether the structured SVM computed `objective` by exact inference.
    """

    parameters: Floats
    objective: float
    n_iter: int
    converged: bool
    dual: float | None = None
    objective_is_exact: bool = False


class GraphModel[Parameters, Data](Protocol):
    """A model that `search_parameters` can tune. Its parameters and data may have any type."""

    def build_graph(self, parameters: Parameters, data: Data, /) -> FactorGraph:
        """Return the factor graph, or the batch of graphs, for `data` under `parameters`."""


@runtime_checkable
class SeparableModel[Parameters, Data](GraphModel[Parameters, Data], Protocol):
    """A `GraphModel` whose unary scores a search can replace without rebuilding the factors."""

    def get_factor_parameters(self, parameters: Parameters, /) -> ArrayLike:
        """Return the part of `parameters` on which the non-unary factors depend."""

    def build_unary(self, parameters: Parameters, data: Data, /) -> Floats:
        """Return the unary scores of `build_graph`, in a shape that `with_unary` accepts."""


class DifferentiableModel[Data](GraphModel[Floats, Data], Protocol):
    """A model that the likelihood and the pseudo-likelihood can fit.

    Its parameters are one float vector. They determine the graph's finite scores, and must change
    neither its structure nor which entries are -inf.
    """

    def describe_parameters(self, data: Data, /) -> ParameterSpace:
        """Return the initial values, bounds, scales and penalties of the parameters."""

    def backpropagate(
        self, parameters: Floats, data: Data, table_gradient: TableGradient, /
    ) -> Floats:
        """Apply the chain rule through `build_graph`.

        Parameters
        ----------
        parameters : ndarray of shape (n_parameters,)
        data : object
            As for `build_graph`.
        table_gradient : TableGradient
            The gradient of a loss with respect to the graph's stored scores.

        Returns
        -------
        ndarray of shape (n_parameters,)
            The gradient of that loss with respect to `parameters`.
        """


class LinearModel[Data](DifferentiableModel[Data], Protocol):
    """A model that the structured SVM can fit."""

    @property
    def is_linear(self) -> Literal[True]:
        """Declares that every score is a linear function of the parameters, plus a constant."""
