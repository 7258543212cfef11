"""Large neighbourhood search: optimise a subset of the variables exactly, with the rest fixed."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.ragged import compute_segment_ids
from pgm_gaze.exceptions import TimeLimitError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.traversal import traverse_breadth_first
from pgm_gaze.inference.core import MapResult, Reduction, build_map_result, estimate_sweep_work
from pgm_gaze.inference.core.time_limit import get_remaining_time
from pgm_gaze.inference.exact.junction_tree import select_tractable_graphs, solve_tree

TREE_SECONDS = 0.002  # for one neighbourhood
MAX_STALLED_PASSES = 8  # stop after each variable was free about this often without a gain


def improve_by_neighbourhoods(
    components: FactorGraph, start: ArrayLike, seconds: float, seed: int
) -> MapResult:
    """Improve the labels `start` of a batch of connected graphs.

    A neighbourhood is a breadth-first ball around a random variable, as large as a junction tree
    can solve in TREE_SECONDS. `seconds` sets the number of rounds, so a seed reproduces the result.
    """
    model, rng = components.arrays, np.random.default_rng(seed)
    labels, graph_indices = components.flat_labels(start), compute_segment_ids(model.graph_start)
    rank = np.arange(len(labels)) - model.graph_start[graph_indices]
    variable_indices = compute_segment_ids(model.state_start)
    state_indices = np.arange(len(model.unary))
    neighbourhood_sizes = np.full(components.n_graphs, 16.0)
    stalled_passes = 0.0
    score = components.flat_scores(labels)
    round_seconds = components.n_graphs * 2 * TREE_SECONDS + 3e-8 * estimate_sweep_work(model).sum()
    for _ in range(int(seconds / round_seconds)):
        if stalled_passes > MAX_STALLED_PASSES or not get_remaining_time():
            break
        roots = np.lexsort([rng.random(len(labels)), graph_indices])
        is_free = np.zeros(len(labels), bool)
        is_free[
            traverse_breadth_first(model, components.links, roots).variables[
                rank < neighbourhood_sizes[graph_indices]
            ]
        ] = True
        is_allowed = is_free[variable_indices] | (
            state_indices == (model.state_start[:-1] + labels)[variable_indices]
        )
        reduction = Reduction(components.with_unary(np.where(is_allowed, model.unary, -np.inf)))
        tractable, subset, tree = select_tractable_graphs(reduction.components, TREE_SECONDS, 1.0)
        is_intractable = (
            np.bincount(
                np.delete(reduction.graph_indices, tractable), minlength=components.n_graphs
            )
            > 0
        )
        stalled_passes += (neighbourhood_sizes / components.sizes).min()
        neighbourhood_sizes = np.minimum(
            neighbourhood_sizes * np.where(is_intractable, 0.85, 1.05), components.sizes
        )
        if is_intractable.all():
            continue
        with suppress(TimeLimitError):
            subproblem_labels = np.zeros(reduction.components.sizes.sum(), np.int64)
            is_solved = np.isin(
                compute_segment_ids(reduction.components.arrays.graph_start), tractable
            )
            subproblem_labels[is_solved] = solve_tree(subset, tree, 1.0, n_labellings=1).labels[0]
            new_labels = reduction.expand_labels(subproblem_labels)
            new_score = components.flat_scores(new_labels)
            stalled_passes *= not (new_score > score + 1e-9).any()
            labels = np.where((new_score >= score)[graph_indices], new_labels, labels)
            score = np.maximum(score, new_score)
    return build_map_result(components, labels)
