"""The graph structure of a scene: which pairs of objects share an edge."""

from collections.abc import Callable

import networkx as nx
import numpy as np
import pandas as pd

from pgm_gaze._utils.array_types import Ints
from pgm_gaze._utils.ragged import gather_segments
from pgm_gaze.exceptions import InputError
from pgm_gaze.scenes.collection import Scenes

type GraphBuilder = Callable[[pd.DataFrame], nx.Graph[int]]


def build_scene_edges(scenes: Scenes, graph: str | GraphBuilder, categories: Ints) -> Ints:
    """List the edges of all scenes.

    Parameters
    ----------
    scenes : Scenes
    graph : {"sparse", "dense"} or callable
        Connect the pairs with equal `categories`, all pairs, or those of ``graph(objects)``.
    categories : ndarray of shape (n_objects,)

    Returns
    -------
    ndarray of shape (n_edges, 2)
        Rows of `scenes.objects`, in lexicographic order, with the lower one first.
    """
    if callable(graph):
        return np.concatenate([_build_custom_edges(scenes, i, graph) for i in range(len(scenes))])
    first, second = list_object_pairs(scenes)
    is_edge = (first < second) & ((graph == "dense") | (categories[first] == categories[second]))
    return np.column_stack([first[is_edge], second[is_edge]])


def list_object_pairs(scenes: Scenes) -> tuple[Ints, Ints]:
    """Return the rows of all ordered pairs of distinct objects in each scene, sorted."""
    second, offsets = gather_segments(scenes.object_offsets, scenes.scene_indices)
    first = np.arange(len(scenes.objects)).repeat(np.diff(offsets))
    return first[first != second], second[first != second]


def _build_custom_edges(scenes: Scenes, index: int, build_network: GraphBuilder) -> Ints:
    start, end = scenes.object_offsets[index : index + 2]
    network = build_network(scenes.objects.iloc[start:end].reset_index(drop=True))
    context = f"for scene {scenes.ids[index]}, the function `graph` returned"
    if not isinstance(network, nx.Graph):
        raise InputError(f"{context} {type(network).__name__}; expected a networkx graph")
    for node in network.nodes - set(range(end - start)):
        raise InputError(
            f"{context} the node {node!r}; nodes must be object indices from 0 to {end - start - 1}"
        )
    for node in nx.nodes_with_selfloops(network):
        raise InputError(f"{context} a self-loop at node {node}")
    edges = sorted({(min(edge), max(edge)) for edge in network.edges()})
    return start + np.array(edges, np.int64).reshape(-1, 2)
