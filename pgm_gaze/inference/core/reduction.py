"""Simplify a graph before solving it, and map the results back to the original graph."""

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop
from pgm_gaze._utils.ragged import compute_segment_ids, gather_segments, get_segment, group_indices
from pgm_gaze.graph.arrays import (
    GraphArrays,
    accumulate_entry,
    advance_labels,
    compute_entry_offsets,
    compute_total_scores,
    freeze_arrays,
    get_table_index,
    get_table_size,
    select_best_labels,
)
from pgm_gaze.graph.factor_graph import FactorGraph, validate_graph
from pgm_gaze.graph.general import rearrange_graphs
from pgm_gaze.graph.restrict import restrict_states
from pgm_gaze.graph.simplify import find_feasible_states, merge_repeated_factors
from pgm_gaze.graph.traversal import traverse_breadth_first
from pgm_gaze.inference.core.results import (
    MapResult,
    MarginalsResult,
    build_map_result,
    build_marginals_result,
    certify_optimality,
)


class Reduction:
    """A graph's connected components, after removing what needs no solver.

    Repeated factors are summed, infeasible states are pruned, and variables with one remaining
    state are fixed. Every variable of a component has at least two states, all with finite unary
    scores.

    Parameters
    ----------
    graph : FactorGraph

    Attributes
    ----------
    components : FactorGraph
        The batch of connected components.
    graph_indices : ndarray of shape (n_components,)
        The original graph of each component.
    constant_scores : ndarray of shape (n_graphs,)
        The score of each graph's fixed variables and removed factors.
    labels : ndarray of shape (n_variables,)
        The labels of the original variables; valid for the fixed ones.
    state_map : ndarray of int
        For each state of `components`, its index in the original unary array.
    factor_map : ndarray of shape (n_factors,)
        For each original factor, its index in `components`, or -1 if it was removed.
    """

    def __init__(self, graph: FactorGraph) -> None:
        self.graph, model = graph, validate_graph(graph).arrays
        self.constant_scores = np.zeros(graph.n_graphs)
        self.labels = np.zeros(len(model.state_start) - 1, np.int64)
        self.state_map = np.arange(len(model.unary))
        self.factor_map = np.arange(len(model.potts))
        self.graph_indices = np.arange(graph.n_graphs)

        self.components = FactorGraph(model, True)
        self.components.links = graph.links
        while self._prune_states():  # merging factors can make further states infeasible
            pass
        self._split_components()

    def _prune_states(self) -> bool:
        """Merge repeated factors and prune states. Return whether anything was pruned."""
        model, merged_indices = merge_repeated_factors(self.components.arrays)
        if model is not self.components.arrays:
            self._remap_factors(merged_indices)
            self.components = FactorGraph(model, True)
        is_feasible = find_feasible_states(model, self.components.links)
        if is_feasible.all() and (self.components.cardinalities > 1).all():
            return False
        labels = select_best_labels(model, 1.0 * is_feasible + (model.unary > -np.inf))
        self.labels = self.expand_labels(labels)
        model, constant, state_map, factor_map = restrict_states(model, is_feasible, labels)
        self.components, self.state_map = FactorGraph(model, True), self.state_map[state_map]
        self.constant_scores += constant
        self._remap_factors(factor_map)
        return True

    def _remap_factors(self, new_indices: Ints) -> None:
        self.factor_map = np.append(new_indices, -1)[self.factor_map]

    def _split_components(self) -> None:
        model = self.components.arrays
        component_ids = traverse_breadth_first(model, self.components.links).component
        component_count = int(component_ids.max(initial=-1)) + 1
        if component_count == self.components.n_graphs and self.components.sizes.all():
            return
        graph_start, variables = group_indices(component_ids, component_count)
        factor_start, factors = group_indices(
            component_ids[model.scope[model.scope_start[:-1]]], component_count
        )
        self.graph_indices = compute_segment_ids(model.graph_start)[variables[graph_start[:-1]]]
        self.state_map = self.state_map[gather_segments(model.state_start, variables)[0]]
        self._remap_factors(_invert_permutation(factors))
        components = rearrange_graphs(model, variables, factors, graph_start, factor_start)
        self.components = FactorGraph(
            freeze_arrays(
                components._replace(scope=_invert_permutation(variables)[components.scope])
            ),
            True,
        )

    def _reduce_all(self, flags: ArrayLike) -> Bools:
        """Return, for each graph, whether `flags` is true for all of its components."""
        is_false = ~np.broadcast_to(np.asarray(flags, bool), self.graph_indices.shape)
        return np.bincount(self.graph_indices, is_false, self.graph.n_graphs) == 0

    def sum_by_graph(self, values: ArrayLike) -> Floats:
        """Return each graph's constant score plus the `values` of its components."""
        component_values = np.broadcast_to(np.asarray(values, float), self.graph_indices.shape)
        total = self.constant_scores + np.bincount(
            self.graph_indices, component_values, self.graph.n_graphs
        )
        return np.where(np.isnan(total), -np.inf, total)  # NaN is -inf + inf

    def merge_bit_masks(self, masks: Ints) -> Ints:
        """Return, for each graph, the bitwise OR of its components' `masks`."""
        merged_masks = np.zeros(self.graph.n_graphs, np.int64)
        np.bitwise_or.at(merged_masks, self.graph_indices, masks)
        return merged_masks

    def expand_labels(self, labels: Ints) -> Ints:
        """Map the components' flat `labels`, with any leading axes, to the original variables."""
        state_offsets = self.graph.arrays.state_start
        component_offsets = self.components.arrays.state_start[:-1]
        variables = compute_segment_ids(state_offsets)[self.state_map[component_offsets]]
        result = np.tile(self.labels, (*labels.shape[:-1], 1))
        result[..., variables] = (
            self.state_map[component_offsets + labels] - state_offsets[variables]
        )
        return result

    def build_map_result(
        self,
        labels: Ints,
        *,
        exact: ArrayLike = False,
        converged: ArrayLike = True,
        bound: ArrayLike = np.inf,
    ) -> MapResult:
        """Build the graph's result from the components' flat `labels`, flags and bounds."""
        bound, exact = certify_optimality(
            compute_total_scores(self.components.arrays, labels), bound, exact
        )
        return build_map_result(
            self.graph,
            self.expand_labels(labels),
            exact=self._reduce_all(exact),
            converged=self._reduce_all(converged),
            bound=self.sum_by_graph(bound),
        )

    def build_marginals_result(
        self,
        probabilities: Floats,
        log_z: Floats,
        factor_marginals: Floats | None,
        *,
        exact: ArrayLike = False,
        converged: ArrayLike = True,
    ) -> MarginalsResult:
        """Build the graph's result from the components' flat marginals, log Z and flags."""
        model = self.graph.arrays
        all_probabilities = np.zeros(len(model.unary))
        all_probabilities[model.state_start[:-1] + self.labels] = 1
        all_probabilities[self.state_map] = probabilities
        return build_marginals_result(
            self.graph,
            all_probabilities,
            self.sum_by_graph(log_z),
            None
            if factor_marginals is None
            else self._expand_factor_marginals(all_probabilities, factor_marginals),
            exact=self._reduce_all(exact),
            converged=self._reduce_all(converged),
        )

    def _expand_factor_marginals(self, probabilities: Floats, factor_marginals: Floats) -> Floats:
        model, components = self.graph.arrays, self.components.arrays
        if components is model:
            return factor_marginals
        variable, label = np.full((2, len(model.unary)), -1)  # for each original state
        variable[self.state_map] = compute_segment_ids(components.state_start)
        label[self.state_map] = (
            np.arange(len(self.state_map)) - components.state_start[variable[self.state_map]]
        )
        entry_offsets = compute_entry_offsets(model)
        result = np.zeros(entry_offsets[-1])
        maps = self.factor_map, variable, label, entry_offsets, compute_entry_offsets(components)
        scratch = np.zeros((2, len(self.labels)), np.int64)
        _expand_factor_marginals(
            model, components, maps, probabilities, factor_marginals, scratch[0], scratch[1], result
        )
        return result


def _invert_permutation(permutation: Ints) -> Ints:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


@inline
def _has_same_table_layout(
    model: GraphArrays, factor: int, components: GraphArrays, target: int, component_variable: Ints
) -> bool:
    """Return whether factor `target` kept every state of `factor`, and the order of its scope."""
    scope = get_segment(model.scope, model.scope_start, factor)
    target_scope = get_segment(components.scope, components.scope_start, target)
    is_same = len(scope) == len(target_scope) and not model.potts[factor]
    for slot in range(len(scope) if is_same else 0):
        is_same &= component_variable[model.state_start[scope[slot]]] == target_scope[slot]
    return is_same and get_table_size(model, factor) == get_table_size(components, target)


@loop
def _expand_factor_marginals(
    model: GraphArrays,
    components: GraphArrays,
    maps: tuple[Ints, Ints, Ints, Ints, Ints],
    probabilities: Floats,
    factor_marginals: Floats,
    labels: Ints,
    component_labels: Ints,
    out: Floats,
) -> None:
    """Write the marginals of the original factors to `out`, given those of `components`.

    A removed factor has at most one free variable, so its marginal is a product of `probabilities`.
    `labels` and `component_labels` are scratch arrays of zeros.
    """
    factor_map, component_variable, component_label, entry_offsets, component_offsets = maps
    for factor, target in enumerate(factor_map):
        scope = get_segment(model.scope, model.scope_start, factor)
        if target >= 0 and (
            components.potts[target]
            or _has_same_table_layout(model, factor, components, target, component_variable)
        ):
            for entry, value in enumerate(get_segment(factor_marginals, component_offsets, target)):
                out[entry_offsets[factor] + entry] = value
            continue
        for _ in range(get_table_size(model, factor)):
            product, is_allowed = 1.0, True
            for variable in scope:
                state = model.state_start[variable] + labels[variable]
                product *= probabilities[state]
                is_allowed &= probabilities[state] > 0
                if component_variable[state] >= 0:
                    component_labels[component_variable[state]] = component_label[state]
            if target >= 0 and is_allowed:
                product = factor_marginals[
                    component_offsets[target]
                    + get_table_index(components, target, component_labels)
                ]
            accumulate_entry(
                model, factor, labels, product, get_segment(out, entry_offsets, factor)
            )
            advance_labels(model, factor, labels)
