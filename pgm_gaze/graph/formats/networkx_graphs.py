"""Convert pairwise models to and from the attributes of a networkx graph."""

from collections.abc import Hashable
from difflib import get_close_matches
from typing import Any

import networkx as nx
import numpy as np

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import GraphArrays
from pgm_gaze.graph.checks import check_shape, convert_scores
from pgm_gaze.graph.general import build_factor_arrays
from pgm_gaze.graph.layout import StateNames


def read_network(
    network: nx.Graph[Any], unary_key: str | None, table_key: str
) -> tuple[GraphArrays, StateNames]:
    """Read the arrays and the state names; see `FactorGraph.from_networkx`."""
    index_by_node = {node: index for index, node in enumerate(network)}
    cardinalities: dict[Hashable, int] = {}
    # The factors of one shape form a stack, which is validated in one vectorized pass.
    stacks: dict[tuple[int, ...], list[tuple[list[int], Floats]]] = {}

    def add_factor(nodes: tuple[Hashable, ...], value: object, argument: str) -> None:
        scores = convert_scores(value, argument)
        if scores.ndim != len(nodes):
            raise InputError(f"{argument} has shape {scores.shape}; expected {len(nodes)} axes")
        if len(nodes) == 2 and not network.is_directed() and not _is_symmetric(scores):
            raise InputError(
                f"{argument} is asymmetric, but an undirected edge does not specify which node its "
                "rows belong to; use a networkx.DiGraph, where they belong to the source. "
                "FactorGraph.to_networkx(directed=True) returns one"
            )
        shape = tuple(map(cardinalities.setdefault, nodes, scores.shape, strict=True))
        check_shape(scores, argument, shape)
        stacks.setdefault(shape, []).append(([index_by_node[node] for node in nodes], scores))

    for node, attributes in network.nodes(data=True):
        if unary_key in attributes:
            add_factor((node,), attributes[unary_key], f"the {unary_key!r} of node {node!r}")
    has_unaries = bool(cardinalities)
    for source, target, attributes in network.edges(data=True):
        edge = source, target
        if source == target:
            raise InputError(f"edge {edge} is a self-loop")
        if table_key not in attributes:
            raise InputError(f"edge {edge} has no attribute {table_key!r}")
        add_factor(edge, attributes[table_key], f"the {table_key!r} of edge {edge}")
    for index, (nodes, table) in enumerate(network.graph.get("factors", ())):
        argument = f"network.graph['factors'][{index}]"
        if missing_nodes := [node for node in nodes if node not in network]:
            raise InputError(f"{argument} refers to {missing_nodes}, which are not in the network")
        if len(set(nodes)) != len(nodes):
            raise InputError(f"{argument} repeats a node in {nodes}")
        add_factor(tuple(nodes), table, argument)

    state_names = {node: list(s) for node, s in nx.get_node_attributes(network, "states").items()}
    for node, states in state_names.items():
        if (count := cardinalities.setdefault(node, len(states))) != len(states):
            raise InputError(f"node {node!r} has {count} states, but {len(states)} state names")
    for node, attributes in network.nodes(data=True):
        # Unary scores under another key would otherwise be ignored silently.
        keys = [key for key in attributes if isinstance(key, str) and key != "states"]
        is_misnamed = (
            unary_key
            and unary_key not in attributes
            and (get_close_matches(unary_key, keys) if has_unaries else keys)
        )
        if node not in cardinalities or is_misnamed:
            hint = "; pass unary=None if the nodes have no scores" * (node in cardinalities)
            raise InputError(f"node {node!r} has no attribute {unary_key!r}{hint}")

    factors = []
    for stack in stacks.values():
        scopes, tables = map(np.array, zip(*stack, strict=True))
        factors.append((scopes, tables[0] if (tables == tables[0]).all() else tables))
    return build_factor_arrays([cardinalities[node] for node in network], factors), state_names


def _is_symmetric(table: Floats) -> bool:
    # The exact comparison comes first because it is much faster than allclose.
    return table.shape == table.T.shape and (
        bool((table == table.T).all()) or np.allclose(table, table.T, rtol=0, atol=1e-12)
    )


def write_network(
    factors: list[tuple[list[Hashable], Floats]], state_names: StateNames, directed: bool
) -> nx.Graph[Any]:
    """Build a network from merged factors, in the order of `FactorGraph.factors`."""
    is_directed = directed or not all(_is_symmetric(table) for _, table in factors)
    network: nx.Graph[Any] = nx.DiGraph() if is_directed else nx.Graph()
    index_by_node = {scope[0]: index for index, (scope, _) in enumerate(factors) if len(scope) == 1}
    for scope, table in factors:
        if len(scope) > 2:
            raise InputError(f"networkx has no edge for the factor on the variables {scope}")
        if len(scope) == 1:
            network.add_node(scope[0], unary=table.copy())
        else:
            source, target = sorted(scope, key=index_by_node.__getitem__)
            oriented_table = table if source == scope[0] else table.T
            network.add_edge(source, target, table=oriented_table.copy())
    nx.set_node_attributes(network, {node: list(s) for node, s in state_names.items()}, "states")
    return network
