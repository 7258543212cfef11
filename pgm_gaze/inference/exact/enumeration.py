"""Exact inference for small graphs, by scoring every labelling."""

from dataclasses import dataclass

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, kernel, loop
from pgm_gaze._utils.ragged import compute_segment_ids
from pgm_gaze.exceptions import InputError, TimeLimitError, UnsupportedModelError, check_count
from pgm_gaze.graph.arrays import GraphArrays
from pgm_gaze.graph.factor_graph import FactorGraph, validate_graph
from pgm_gaze.inference.core import (
    Capabilities,
    KBestResult,
    MapResult,
    MarginalsResult,
    build_map_result,
    build_marginals_result,
    describe_graph,
    run_over_graphs,
    solver_task,
)
from pgm_gaze.inference.core.logspace import approximate_exp
from pgm_gaze.inference.exact.enumeration_kernels import (
    Enumerator,
    advance_outer_labels,
    create_enumerator,
    precompute_blocks,
    update_blocks,
)

MAX_K_BEST_LABELS = 2**27  # a gigabyte


@dataclass(frozen=True, kw_only=True)
class Enumeration:
    """Exact inference by exhaustive enumeration, in time proportional to the labelling count.

    Parameters
    ----------
    max_states : int, default=2**28
        The largest accepted number of joint states (labellings) of one graph. States that evidence
        or a unary score of -inf forbids are not counted.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> graph = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5)
    >>> pg.Enumeration().k_best(graph, 2).scores
    array([2., 1.])
    """

    max_states: int = 2**28
    capabilities = Capabilities(tasks=("map", "marginals", "k_best"), exact=True)

    def __post_init__(self) -> None:
        check_count("max_states", self.max_states, 1)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find the optimal labelling or, at the time limit, the best one visited.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        labels, _, finished = self._find_best_labellings(graph, 1)
        return build_map_result(graph, labels[0], exact=finished, converged=finished)

    @solver_task
    def k_best(self, graph: FactorGraph, k: int) -> KBestResult:
        """Find the `k` best feasible labellings, or all of them if there are fewer.

        Parameters
        ----------
        graph : FactorGraph
        k : int

        Returns
        -------
        KBestResult
        """
        check_count("k", k, 1)
        labels, scores, finished = self._find_best_labellings(graph, k)
        if not finished:
            raise TimeLimitError
        variable_offsets = graph.arrays.graph_start
        shape = (graph.shape or ())[int(graph.is_batch) :]
        graph_labels = [
            labels[:count, variable_offsets[index] : variable_offsets[index + 1]].reshape(
                count, *(shape or [graph.sizes[index]])
            )
            for index, count in enumerate((scores > -np.inf).sum(axis=1))
        ]
        graph_scores = [
            row[: len(labellings)] for row, labellings in zip(scores, graph_labels, strict=True)
        ]
        result = (
            KBestResult(graph_labels, graph_scores)
            if graph.is_batch
            else KBestResult(graph_labels[0], graph_scores[0])
        )
        return result.attach_names(graph)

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
        work, model = 4 * self._count_labellings(graph), graph.arrays
        probabilities, log_z = np.zeros(len(model.unary)), np.zeros(graph.n_graphs)
        labels = np.zeros(len(model.state_start) - 1, np.int64)
        if not run_over_graphs(_enumerate_marginals, work, model, labels, probabilities, log_z):
            raise TimeLimitError
        return build_marginals_result(graph, probabilities, log_z, exact=True)

    def _find_best_labellings(self, graph: FactorGraph, k: int) -> tuple[Ints, Floats, bool]:
        work = self._count_labellings(graph)
        k, n = int(min(k, work.max(initial=1))), int(graph.sizes.sum())
        if k > 1 and k * max(n, graph.n_graphs) > MAX_K_BEST_LABELS:
            raise InputError(f"k={k:,} labellings of {n:,} variables need over 1 GB; reduce k")
        labels, scores = np.zeros((k, n), np.int64), np.full((graph.n_graphs, k), -np.inf)
        finished = run_over_graphs(
            _enumerate_k_best, work, graph.arrays, np.zeros(n, np.int64), labels, scores
        )
        return labels, scores, finished

    def _count_labellings(self, graph: FactorGraph) -> Floats:
        """Return each graph's labelling count, after checking it against `max_states`."""
        bits = count_log2_labellings(graph)
        if bits.max(initial=0) > np.log2(self.max_states) + 1e-9:
            description = describe_graph(graph, bits.argmax())
            raise UnsupportedModelError(
                f"{description} is too large to enumerate: it has 2^{bits.max():.1f} labellings, "
                f"and the limit (max_states) is 2^{np.log2(self.max_states):.3g}. Use 'auto'"
            )
        return np.rint(2.0**bits)


def count_log2_labellings(graph: FactorGraph) -> Floats:
    """Count the labellings that the unary scores allow.

    Parameters
    ----------
    graph : FactorGraph

    Returns
    -------
    ndarray of shape (n_graphs,)
        The base-2 logarithm of each count.
    """
    model = validate_graph(graph).arrays
    state_counts: Ints | Floats = graph.cardinalities
    if model.unary.min(initial=0) == -np.inf:
        state_counts = np.bincount(compute_segment_ids(model.state_start), model.unary > -np.inf)
    bits = np.log2(np.maximum(state_counts, 1))
    return np.bincount(compute_segment_ids(model.graph_start), bits, graph.n_graphs).astype(float)


@inline
def _replace_heap_root(
    scores: Floats, ordinals: Ints, size: int, score: float, ordinal: int
) -> None:
    """Replace the root of a min-heap and sift down. Ties favour the lower ordinal."""
    parent = 0
    while True:
        worst, key = parent, (score, -ordinal)
        for child in range(2 * parent + 1, min(2 * parent + 3, size)):
            if (scores[child], -ordinals[child]) < key:
                worst, key = child, (scores[child], -ordinals[child])
        scores[parent], ordinals[parent] = key[0], -key[1]
        if worst == parent:
            return
        parent = worst


@kernel
def _enumerate_k_best(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    labels: Ints,
    best_labels: Ints,
    scores: Floats,
) -> None:
    """Fill `best_labels` (k, n_variables) and `scores` (n_graphs, k). `labels` is scratch."""
    for graph in range(first, last):
        enumerator = create_enumerator(model, graph, labels)
        ordinals = np.zeros(len(best_labels), np.int64)
        _select_k_best(
            model, graph, enumerator, stop_flag, labels, best_labels, scores[graph], ordinals
        )


@loop
def _select_k_best(
    model: GraphArrays,
    graph: int,
    enumerator: Enumerator,
    stop_flag: Bools,
    labels: Ints,
    best_labels: Ints,
    scores: Floats,
    ordinals: Ints,
) -> None:
    """Find one graph's k best labellings, with a min-heap in `scores` and `ordinals`.

    An ordinal is a labelling's position in the enumeration order. At the end, a heapsort orders the
    labellings, and the ordinals are decoded into `best_labels`.
    """
    first, block = model.graph_start[graph], enumerator.blocks[-1]
    precompute_blocks(model, enumerator, first, labels)
    changed_level = visited_count = 0
    while changed_level >= 0 and not stop_flag[0]:
        update_blocks(model, enumerator, first, changed_level, labels)
        offset, worst_score, better_count = enumerator.offsets[-1], scores[0], 0
        for index in range(len(block)):  # no branch, so this is vectorised
            better_count += block[index] + offset > worst_score
        for index in range(len(block) if better_count else 0):
            if block[index] + offset > scores[0]:
                _replace_heap_root(
                    scores, ordinals, len(best_labels), block[index] + offset, visited_count + index
                )
        changed_level, visited_count = advance_outer_labels(enumerator), visited_count + len(block)

    for row in range(len(best_labels) - 1, -1, -1):
        score, (ordinal, index) = scores[0], divmod(ordinals[0], len(block))
        _replace_heap_root(scores, ordinals, row, scores[row], ordinals[row])
        scores[row] = score
        for variable in range(first, model.graph_start[graph + 1]):
            best_labels[row, variable] = labels[variable]
        for rank in range(enumerator.n_inner):
            best_labels[row, enumerator.variables[rank]] = enumerator.inner_labels[rank, index]
        for rank in range(len(enumerator.variables) - 1, enumerator.n_inner - 1, -1):
            ordinal, choice = divmod(
                ordinal, enumerator.choice_start[rank + 1] - enumerator.choice_start[rank]
            )
            best_labels[row, enumerator.variables[rank]] = enumerator.choices[
                enumerator.choice_start[rank] + choice
            ]


@kernel
def _enumerate_marginals(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    labels: Ints,
    out: Floats,
    log_z: Floats,
) -> None:
    """Fill `out`, which has the unary layout, with marginals, and `log_z` for each graph."""
    for graph in range(first, last):
        enumerator = create_enumerator(model, graph, labels)
        inner_mass = np.zeros(enumerator.blocks.shape[1])
        log_z[graph] = _accumulate_marginals(
            model, graph, enumerator, stop_flag, labels, inner_mass, out
        )


@loop
def _accumulate_marginals(
    model: GraphArrays,
    graph: int,
    enumerator: Enumerator,
    stop_flag: Bools,
    labels: Ints,
    inner_mass: Floats,
    out: Floats,
) -> float:
    """Write one graph's marginals to `out`, and return its log Z.

    `inner_mass` accumulates the unnormalised probability of each labelling of the inner variables.
    """
    first, block = model.graph_start[graph], enumerator.blocks[-1]
    precompute_blocks(model, enumerator, first, labels)
    max_value, changed_level = -np.inf, 0
    while changed_level >= 0 and not stop_flag[0]:  # find the maximum, so exp cannot overflow
        update_blocks(model, enumerator, first, changed_level, labels)
        for index in range(len(block)):
            max_value = max(max_value, block[index] + enumerator.offsets[-1])
        changed_level = advance_outer_labels(enumerator)
    if max_value == -np.inf:
        return max_value

    total, changed_level = 0.0, 0
    while changed_level >= 0 and not stop_flag[0]:
        update_blocks(model, enumerator, first, changed_level, labels)
        offset, mass = enumerator.offsets[-1], 0.0
        for index in range(len(block)):
            enumerator.scratch[index] = approximate_exp(block[index] + offset - max_value)
        for index in range(len(block)):
            inner_mass[index] += enumerator.scratch[index]
            mass += enumerator.scratch[index]
        for variable in enumerator.variables[enumerator.n_inner :]:
            out[model.state_start[variable] + labels[variable]] += mass
        changed_level, total = advance_outer_labels(enumerator), total + mass
    for variable in range(first, model.graph_start[graph + 1]):
        rank, state_offset = enumerator.ranks[variable - first], model.state_start[variable]
        if rank < 0:
            out[state_offset + labels[variable]] = total
        elif rank < enumerator.n_inner:
            for index in range(len(block)):
                out[state_offset + enumerator.inner_labels[rank, index]] += inner_mass[index]
        for state in range(state_offset, model.state_start[variable + 1]):
            out[state] /= total
    return max_value + np.log(total)
