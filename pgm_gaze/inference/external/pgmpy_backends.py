"""Adapters for pgmpy's solvers.

pgmpy receives one connected component at a time, with repeated factors merged, infeasible states
removed and tables rescaled, because it mishandles each of these cases.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.ragged import concatenate_segments
from pgm_gaze.exceptions import TimeLimitError, UnsupportedModelError
from pgm_gaze.graph.arrays import expand_table
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.formats import pgmpy_models
from pgm_gaze.inference.core import Capabilities, MapResult, MarginalsResult, Reduction, solver_task
from pgm_gaze.inference.core.time_limit import get_remaining_time, pause_clock

if TYPE_CHECKING:
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork

MAX_TABLE_ENTRIES = 2**24  # pgmpy's MAP builds the joint table of a whole component
MAX_VARIABLES = 200  # pgmpy's time is more than quadratic in the variable count
MAX_SCORE_RANGE = 600.0  # keeps exp(score) from underflowing
LOG_Z_OFFSET = 200.0  # pgmpy treats all numbers below 1e-8 as equal


import_pgmpy = pause_clock()(pgmpy_models.import_pgmpy)  # importing is not solving


class Component(NamedTuple):
    """One connected component, with the unary scores as factors."""

    cardinalities: list[int]
    factors: list[tuple[list[int], Floats]]  # each table's maximum is 0
    shift: float  # the sum of the subtracted maxima

    def compute_score_range(self) -> float:
        return -sum(table[table > -np.inf].min(initial=0.0) for _, table in self.factors)


@dataclass(frozen=True, kw_only=True)
class PgmpyVariableElimination:
    """Exact inference with pgmpy's `VariableElimination`, for small models."""

    capabilities = Capabilities(tasks=("map", "marginals"), exact=True, slow=True)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find the optimal labelling.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        return _solve_exact_map(graph, import_pgmpy().inference.VariableElimination)

    @solver_task
    def marginals(self, graph: FactorGraph) -> MarginalsResult:
        """Compute exact marginals and log Z.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MarginalsResult
        """
        return _solve_exact_marginals(graph, _query_by_elimination)


@dataclass(frozen=True, kw_only=True)
class PgmpyBeliefPropagation:
    """Exact inference with pgmpy's junction-tree `BeliefPropagation`, for small models."""

    capabilities = Capabilities(tasks=("map", "marginals"), exact=True, slow=True)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find the optimal labelling.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        return _solve_exact_map(graph, import_pgmpy().inference.BeliefPropagation)

    @solver_task
    def marginals(self, graph: FactorGraph) -> MarginalsResult:
        """Compute exact marginals and log Z.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MarginalsResult
        """
        return _solve_exact_marginals(graph, _query_by_calibration)


@dataclass(frozen=True, kw_only=True)
class PgmpyMplp:
    """Approximate MAP with pgmpy's `Mplp`, for small pairwise models."""

    capabilities = Capabilities(tasks=("map",), requires_pairwise=True, slow=True)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find a labelling by max-product linear programming.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """

        def find_labels(component: Component) -> dict[str, int]:
            if any(len(scope) > 2 for scope, _ in component.factors):
                raise UnsupportedModelError("pgmpy-mplp supports only pairwise models. Use 'auto'")
            # Mplp adds its tables, so they stay logs. It cannot take -inf, and it returns no
            # labels unless their score is above 0.
            offset = component.compute_score_range() + 2
            network = _build_network(component, lambda table: np.maximum(table, 1.0), offset)
            return import_pgmpy().inference.Mplp(network).map_query()

        return _solve_map(graph, find_labels, exact=False)


def _iterate_components(components: FactorGraph) -> Iterator[Component]:
    model = components.arrays
    largest = components.sizes.max(initial=0)
    _raise_unsupported_if(largest > MAX_VARIABLES, f"{largest:,} connected variables")
    for index in range(components.n_graphs):
        if not get_remaining_time():
            raise TimeLimitError
        first, last = model.graph_start[index : index + 2]
        unaries = [model.unary[slice(*model.state_start[v : v + 2])] for v in range(first, last)]
        factors = [([i], unary) for i, unary in enumerate(unaries)]
        for factor in range(*model.factor_start[index : index + 2]):
            scope, table = expand_table(model, factor)
            factors.append(((scope - first).tolist(), table))
        shift = sum(table.max() for _, table in factors)
        factors = [(scope, table - table.max()) for scope, table in factors]
        yield Component(list(map(len, unaries)), factors, shift)


def _raise_unsupported_if(condition: bool | np.bool_, description: str) -> None:
    if condition:
        raise UnsupportedModelError(f"pgmpy does not support {description}. Use 'auto'")


def _build_network(
    component: Component, potentials: Callable[[Floats], Floats], offset: float = 0
) -> DiscreteMarkovNetwork:
    network = import_pgmpy().models.DiscreteMarkovNetwork()
    network.add_nodes_from(map(str, range(len(component.cardinalities))))
    factors = []
    for scope, table in component.factors:
        names = list(map(str, scope))
        network.add_edges_from(combinations(names, 2))
        factors.append(
            import_pgmpy().factors.discrete.DiscreteFactor(
                names, table.shape, potentials(table + offset)
            )
        )
    network.add_factors(*factors)
    return network


def _solve_map(
    graph: FactorGraph, find_labels: Callable[[Component], dict[str, int]], exact: bool
) -> MapResult:
    reduction, labels = Reduction(graph), []
    for component in _iterate_components(reduction.components):
        result = find_labels(component)
        labels += [result[str(variable)] for variable in range(len(component.cardinalities))]
    return reduction.build_map_result(np.array(labels, np.int64), exact=exact)


def _solve_exact_map(graph: FactorGraph, engine: type) -> MapResult:
    def find_labels(component: Component) -> dict[str, int]:
        too_large = math.prod(component.cardinalities) > MAX_TABLE_ENTRIES
        _raise_unsupported_if(
            too_large, f"MAP over {len(component.cardinalities)} connected variables"
        )
        # A common scale preserves the optimum, and prevents underflow in exp.
        scale = MAX_SCORE_RANGE / max(component.compute_score_range(), MAX_SCORE_RANGE)
        _raise_unsupported_if(scale < 1e-6, f"a score range above {MAX_SCORE_RANGE * 1e6:g}")
        network = _build_network(component, lambda table: np.exp(scale * table))
        with np.errstate(invalid="ignore"):
            return engine(network).map_query(list(network), show_progress=False)

    return _solve_map(graph, find_labels, exact=True)


def _query_by_elimination(network: DiscreteMarkovNetwork) -> dict[str, Floats]:
    """Return each variable's unnormalised marginal."""
    engine = import_pgmpy().inference.VariableElimination(network)
    return {name: engine.query([name], show_progress=False).values for name in network}


def _query_by_calibration(network: DiscreteMarkovNetwork) -> dict[str, Floats]:
    """Return each variable's unnormalised marginal, from calibrated clique beliefs.

    pgmpy's convergence test is loose, so inconsistent beliefs fall back to variable elimination.
    """
    engine = import_pgmpy().inference.BeliefPropagation(network)
    engine.calibrate()
    beliefs = engine.get_clique_beliefs()

    def marginalise(clique: tuple[str, ...], names: set[str]) -> DiscreteFactor:
        return beliefs[clique].marginalize(set(clique) - names, inplace=False)

    for a, b in engine.junction_tree.edges:
        first, second = marginalise(a, set(b)), marginalise(b, set(a))
        aligned = second.values.transpose([second.variables.index(v) for v in first.variables])
        if not np.allclose(first.values, aligned, rtol=1e-11, atol=0):
            return _query_by_elimination(network)
    return {name: marginalise(clique, {name}).values for clique in beliefs for name in clique}


def _solve_exact_marginals(
    graph: FactorGraph, query_marginals: Callable[[DiscreteMarkovNetwork], dict[str, Floats]]
) -> MarginalsResult:
    from networkx.algorithms.approximation import treewidth_min_fill_in

    reduction, probabilities, log_z = Reduction(graph), [], []
    for component in _iterate_components(reduction.components):
        network = _build_network(component, np.exp, LOG_Z_OFFSET / len(component.factors))
        for clique in treewidth_min_fill_in(network)[1]:
            size = math.prod(component.cardinalities[int(name)] for name in clique)
            _raise_unsupported_if(size > MAX_TABLE_ENTRIES, f"a clique of {len(clique)} variables")
        with np.errstate(
            invalid="ignore", divide="ignore"
        ):  # pgmpy computes and then replaces 0 / 0
            result = query_marginals(network)
            z = result["0"].sum()
            log_z.append(component.shift + np.log(z) - LOG_Z_OFFSET)
            probabilities += [result[name] / result[name].sum() for name in network]
        underflow = component.compute_score_range() > MAX_SCORE_RANGE and z < np.exp(
            LOG_Z_OFFSET - MAX_SCORE_RANGE
        )
        _raise_unsupported_if(
            underflow or not np.isfinite(z), "potentials whose sum underflows or overflows"
        )
    return reduction.build_marginals_result(
        concatenate_segments(probabilities), np.array(log_z), None, exact=True
    )
