"""Convert to and from pgmpy's discrete models, whose tables hold potentials and not their logs."""

import warnings
from collections.abc import Container, Hashable
from functools import cache
from itertools import combinations
from types import ModuleType
from typing import Any

import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.layout import StateNames

MAX_LOG_POTENTIAL = 700  # exp() of a larger magnitude is near the limits of float64

type NamedFactors = list[tuple[list[Hashable], Floats]]
type PgmpyObject = Any  # pgmpy's model classes have no common base class and no type stubs


@cache
def import_pgmpy() -> ModuleType:
    """Import pgmpy, which takes seconds, without the FutureWarnings of its internal imports.

    Returns
    -------
    module
        `pgmpy`, with the subpackages `factors.discrete`, `inference` and `models` loaded.
    """
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import pgmpy.factors.discrete
        import pgmpy.inference
        import pgmpy.models
    return pgmpy


def read_pgmpy(model: PgmpyObject) -> tuple[StateNames, NamedFactors]:
    """Read the state names and the log-potentials, with one state order for each variable."""
    state_names: dict[Hashable, list[Hashable]] = {}
    factors = []
    for factor in _list_factors(model):
        state_orders = []
        for name in factor.variables:
            factor_states = list(factor.state_names[name])
            if set(state_names.setdefault(name, factor_states)) != set(factor_states):
                raise InputError(
                    f"variable {name!r} has the states {state_names[name]} in one factor "
                    f"and {factor_states} in another"
                )
            state_orders.append([factor_states.index(state) for state in state_names[name]])
        with np.errstate(divide="ignore", invalid="ignore"):
            table = np.log(np.asarray(factor.values))[np.ix_(*state_orders)]
        scope = factor.variables
        if isinstance(factor, import_pgmpy().factors.discrete.TabularCPD):
            scope, table = [*scope[1:], scope[0]], np.moveaxis(table, 0, -1)  # child axis last
        factors.append((scope, table))
    variables = _list_variables(model, state_names)
    for name in set(variables) - state_names.keys():
        raise InputError(f"variable {name!r} is in no factor, so its states are unknown")
    return {name: state_names[name] for name in variables} | state_names, factors


def _list_factors(model: PgmpyObject) -> list[PgmpyObject]:
    """List the model's CPDs or factors, which must be discrete and complete."""
    factor_class, model_name = import_pgmpy().factors.discrete.DiscreteFactor, type(model).__name__
    is_bayesian = hasattr(model, "get_cpds")
    if not is_bayesian and not hasattr(model, "get_factors"):
        raise InputError(f"expected one of pgmpy's discrete models, not {model_name}")
    if not (factors := list(model.cpds if is_bayesian else model.get_factors())):
        raise InputError(f"the {model_name} has no discrete CPDs or factors")
    for factor in factors:
        if not isinstance(factor, factor_class):
            raise InputError(
                f"{model_name} has a {type(factor).__name__}, which is continuous or not "
                "tabular; from_pgmpy takes only discrete models"
            )
    if is_bayesian:
        for name in set(model.nodes) - {cpd.variable for cpd in factors}:
            raise InputError(f"variable {name!r} has no CPD; add one with add_cpds")
    for node in {node for node in model.nodes if isinstance(node, factor_class)} - set(factors):
        raise InputError(f"the factor node on {node.variables} was not passed to add_factors")
    return factors


def _list_variables(model: PgmpyObject, factor_variables: Container[Hashable]) -> list[Hashable]:
    """List the variables in node order, without factor nodes and with clusters expanded."""
    pgmpy = import_pgmpy()
    if isinstance(model, pgmpy.models.ClusterGraph):
        return list(dict.fromkeys(name for cluster in model.nodes for name in cluster))
    if isinstance(model, pgmpy.models.FactorGraph):
        # A factor's node is the factor or, from `to_factor_graph`, a string such as "phi_a_b".
        return [
            node
            for node in model.nodes
            if not isinstance(node, pgmpy.factors.discrete.DiscreteFactor)
            and (node in factor_variables or not any(v in factor_variables for v in model[node]))
        ]
    return list(model.nodes)


def write_pgmpy(factors: NamedFactors, state_names: StateNames) -> PgmpyObject:
    """Build a `DiscreteMarkovNetwork`. Unnamed states are named by their indices."""
    pgmpy = import_pgmpy()
    network, pgmpy_factors = pgmpy.models.DiscreteMarkovNetwork(), []
    for scope, table in factors:
        if np.abs(table[table > -np.inf]).max(initial=0) > MAX_LOG_POTENTIAL:
            raise InputError(
                f"the factor on {scope} has a score of magnitude above {MAX_LOG_POTENTIAL}; "
                "pgmpy cannot store its exponential"
            )
        network.add_nodes_from(scope)
        network.add_edges_from(combinations(scope, 2))
        states = {
            name: list(state_names.get(name, range(cardinality)))
            for name, cardinality in zip(scope, table.shape, strict=True)
        }
        pgmpy_factors.append(
            pgmpy.factors.discrete.DiscreteFactor(scope, table.shape, np.exp(table), states)
        )
    network.add_factors(*pgmpy_factors)
    return network
