"""Iterated conditional modes (Besag, 1986): coordinate ascent on the labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Ints
from pgm_gaze._utils.jit import inline, loop, unsigned
from pgm_gaze._utils.ragged import compute_lengths
from pgm_gaze.exceptions import check_count
from pgm_gaze.graph.arrays import Adjacency, GraphArrays, get_cardinality, get_factor_score
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    build_map_result,
    estimate_sweep_work,
    run_over_graphs,
    solver_task,
)
from pgm_gaze.inference.core.random import Streams, draw_uniform

FROM_UNARY = -1


@dataclass(frozen=True, kw_only=True)
class ICM:
    """Approximate MAP by iterated conditional modes, which finds a local optimum.

    Variables are visited in order, and a tie keeps the current state.

    Parameters
    ----------
    restarts : int, default=0
        The number of additional runs from random labellings.
    max_sweeps : int, default=1000
        The limit on sweeps over the variables, for each run.
    seed : int, default=0

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> graph = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5)
    >>> pg.ICM().map(graph).score, pg.ICM(restarts=10).map(graph).score
    (1.0, 2.0)
    """

    restarts: int = 0
    max_sweeps: int = 1000
    seed: int = 0
    capabilities = Capabilities(tasks=("map",), warm_start=True)

    def __post_init__(self) -> None:
        check_count("restarts", self.restarts, 0)
        check_count("max_sweeps", self.max_sweeps, 1)
        check_count("seed", self.seed, 0)

    @solver_task
    def map(self, graph: FactorGraph, *, start: ArrayLike | None = None) -> MapResult:
        """Find a local optimum.

        Parameters
        ----------
        graph : FactorGraph
        start : array-like of shape graph.shape, optional
            The initial labels. Defaults to each variable's best unary state.

        Returns
        -------
        MapResult
        """
        model = graph.arrays
        if start is None:
            labels = np.full(len(model.state_start) - 1, FROM_UNARY)
        else:
            labels = graph.flat_labels(start, "start")
        converged = np.zeros(graph.n_graphs, np.bool_)
        work = estimate_sweep_work(model) * (self.restarts + 1) * 3
        # One seed for all graphs, so that a graph's result does not depend on its batch.
        streams = np.full(graph.n_graphs, self.seed, np.uint64)
        options = int(self.restarts), int(self.max_sweeps)
        scratch = labels.copy(), np.empty(len(labels), np.bool_), streams
        run_over_graphs(_run_icm, work, model, graph.links, *options, labels, *scratch, converged)
        has_no_factors = compute_lengths(model.factor_start) == 0
        return build_map_result(graph, labels, exact=has_no_factors, converged=converged)


@loop
def _run_icm(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    links: Adjacency,
    restarts: int,
    max_sweeps: int,
    best_labels: Ints,
    labels: Ints,
    is_active: Bools,
    streams: Streams,
    converged: Bools,
) -> None:
    """Run ICM with restarts, and write each graph's best labelling to `best_labels`.

    `labels` has the initial labels, where FROM_UNARY selects the best unary state. `is_active` is
    scratch, with an entry for each variable.
    """
    for graph in range(first, last):
        variables = range(model.graph_start[graph], model.graph_start[graph + 1])
        best_objective = (-np.inf, -np.inf)
        for restart in range(restarts + 1):
            for variable in variables:
                is_active[variable] = True
                if restart:
                    labels[variable] = int(
                        draw_uniform(streams, graph) * get_cardinality(model, variable)
                    )
                if (
                    labels[variable] == FROM_UNARY
                    or _get_unary_score(model, variable, labels) == -np.inf
                ):
                    labels[variable] = _find_best_unary_state(model, variable)
            has_converged = _run_sweeps(
                model, links, graph, max_sweeps, stop_flag, labels, is_active
            )
            objective = _compute_objective(model, graph, labels) if restarts else (0.0, 0.0)
            if objective > best_objective:
                best_objective, converged[graph] = objective, has_converged
                for variable in variables:
                    best_labels[variable] = labels[variable]
            if stop_flag[0]:
                break


@inline
def _get_unary_score(model: GraphArrays, variable: int, labels: Ints) -> float:
    return model.unary[model.state_start[variable] + labels[variable]]


@inline
def _find_best_unary_state(model: GraphArrays, variable: int) -> int:
    first, best_state = model.state_start[variable], 0
    for state in range(1, get_cardinality(model, variable)):
        if model.unary[first + state] > model.unary[first + best_state]:
            best_state = state
    return best_state


@inline
def _add_to_objective(objective: tuple[float, float], score: float) -> tuple[float, float]:
    """Add `score` to an objective: (-count of forbidden entries, sum of finite scores).

    The lexicographic order of objectives lets ICM leave an infeasible labelling.
    """
    return (
        (objective[0] - 1, objective[1])
        if score == -np.inf
        else (objective[0], objective[1] + score)
    )


@inline
def _compute_objective(model: GraphArrays, graph: int, labels: Ints) -> tuple[float, float]:
    objective = (0.0, 0.0)
    for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
        objective = _add_to_objective(objective, _get_unary_score(model, variable, labels))
    for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
        objective = _add_to_objective(objective, get_factor_score(model, factor, labels))
    return objective


@loop
def _run_sweeps(
    model: GraphArrays,
    links: Adjacency,
    graph: int,
    max_sweeps: int,
    stop_flag: Bools,
    labels: Ints,
    is_active: Bools,
) -> bool:
    """Sweep until no label changes, and return whether that happened.

    A variable is active, and so is visited again, only after a neighbour's label changes.
    """
    for _ in range(max_sweeps):
        has_changed = False
        for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
            if not is_active[variable]:
                continue
            variable_links = range(links.start[variable], links.start[variable + 1])
            old_state = best_state = labels[variable]
            best_objective = (-np.inf, -np.inf)
            for state in range(get_cardinality(model, variable)):
                labels[variable] = state
                objective = (0.0, _get_unary_score(model, variable, labels))
                if objective[1] == -np.inf:  # never violate evidence
                    continue
                for link in variable_links:
                    objective = _add_to_objective(
                        objective, get_factor_score(model, links.factor[unsigned(link)], labels)
                    )
                if objective > best_objective or (
                    state == old_state and objective == best_objective
                ):
                    best_state, best_objective = state, objective
            labels[variable] = best_state
            if best_state != old_state:
                has_changed = True
                for link in variable_links:
                    factor = links.factor[link]
                    for slot in range(model.scope_start[factor], model.scope_start[factor + 1]):
                        is_active[model.scope[slot]] = True
            is_active[variable] = False
        if not has_changed or stop_flag[0]:
            return not has_changed
    return False
