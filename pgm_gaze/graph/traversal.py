"""Breadth-first order, connected components, and cycle detection."""

from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Ints
from pgm_gaze._utils.jit import loop
from pgm_gaze._utils.ragged import get_segment
from pgm_gaze.graph.arrays import Adjacency, GraphArrays


class Traversal(NamedTuple):
    """The result of a breadth-first search of a batch.

    Attributes
    ----------
    variables : ndarray of shape (n_variables,)
        The variables in visiting order. Each graph and each component is contiguous, and
        `GraphArrays.graph_start` gives the graphs' offsets.
    factors : ndarray of shape (n_factors,)
        The factors in visiting order, with the offsets `GraphArrays.factor_start`.
    component : ndarray of shape (n_variables,)
        Index of each variable's connected component, across the batch and in visiting order.
    is_forest : ndarray of bool, of shape (n_graphs,)
        Whether the bipartite graph of variables and factors is acyclic.
    """

    variables: Ints
    factors: Ints
    component: Ints
    is_forest: Bools


def traverse_breadth_first(
    model: GraphArrays, links: Adjacency, roots: Ints | None = None
) -> Traversal:
    """Run a breadth-first search of every connected component.

    Parameters
    ----------
    model : GraphArrays
    links : Adjacency
    roots : ndarray of shape (n_variables,), optional
        A permutation of the variables within each graph. The search of a component starts at its
        first variable in this order; by default, at its lowest index.

    Returns
    -------
    Traversal
    """
    variable_count, factor_count = len(model.state_start) - 1, len(model.potts)
    traversal = Traversal(
        variables=np.empty(variable_count, np.int64),
        factors=np.empty(factor_count, np.int64),
        component=np.full(variable_count, -1),
        is_forest=np.ones(len(model.graph_start) - 1, np.bool_),
    )
    roots = np.arange(variable_count) if roots is None else roots
    _fill_traversal(model, links, roots, np.zeros(factor_count, np.bool_), traversal)
    return traversal


@loop
def _fill_traversal(
    model: GraphArrays, links: Adjacency, roots: Ints, is_visited: Bools, result: Traversal
) -> None:
    """Breadth-first search with the queue ``result.variables[head:tail]``.

    `is_visited` marks factors; an unvisited variable has the component -1.
    """
    head = tail = factor_count = component_count = 0
    for graph in range(len(result.is_forest)):
        for root in get_segment(roots, model.graph_start, graph):
            if result.component[root] >= 0:
                continue
            result.variables[tail], result.component[root] = root, component_count
            tail += 1
            while head < tail:
                variable = result.variables[head]
                head += 1
                for factor in get_segment(links.factor, links.start, variable):
                    if is_visited[factor]:
                        continue
                    is_visited[factor], result.factors[factor_count] = True, factor
                    factor_count += 1
                    for other in get_segment(model.scope, model.scope_start, factor):
                        if result.component[other] < 0:
                            result.variables[tail], result.component[other] = other, component_count
                            tail += 1
                        elif other != variable:
                            result.is_forest[graph] = False
            component_count += 1
