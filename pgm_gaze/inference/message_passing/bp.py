"""Belief propagation on factor graphs (Kschischang, Frey and Loeliger, 2001), in log space.

Factors are updated sequentially, alternating between reverse and forward breadth-first order. Two
sweeps therefore solve any tree. In the kernels, `terms` and `new_message` are scratch arrays.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, kernel, loop, unsigned
from pgm_gaze._utils.ragged import get_segment
from pgm_gaze.exceptions import InputError, check_count, check_tolerance
from pgm_gaze.graph.arrays import Adjacency, GraphArrays, advance_labels, compute_entry_offsets
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.traversal import Traversal, traverse_breadth_first
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    MarginalsResult,
    Reduction,
    estimate_sweep_work,
    run_over_graphs,
    solver_task,
)
from pgm_gaze.inference.core.logspace import (
    compute_log_sum,
    find_argmax,
    normalise_log_probabilities,
)
from pgm_gaze.inference.message_passing.bp_grid import compute_grid_marginals, supports_grid_path
from pgm_gaze.inference.message_passing.messages import (
    Messages,
    compute_max_table_size,
    compute_message,
    create_messages,
)

# On a cycle of hard constraints a message can diverge. It must stay finite, because -inf
# marks a state as proved infeasible.
MIN_LOG_MESSAGE = -1e290


class Options(NamedTuple):
    maximise: bool
    max_sweeps: int
    damping: float
    tolerance: float


class Output(NamedTuple):
    labels: Ints  # the MAP labels; scratch for sum-product
    log_z: Floats
    converged: Bools
    entry_offsets: Ints
    factor_marginals: Floats  # empty unless requested


@dataclass(frozen=True, kw_only=True)
class BeliefPropagation:
    """Loopy belief propagation: max-product for MAP, and sum-product for marginals.

    It is exact on graphs without cycles.

    Parameters
    ----------
    max_sweeps : int, default=200
    damping : float, default=0.3
        The weight of a message's old value in its update, in [0, 1).
    tolerance : float, default=1e-6
        The run has converged when a sweep changes every log-message by less than this.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> chain = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5)
    >>> pg.BeliefPropagation().marginals(chain).exact
    True
    """

    max_sweeps: int = 200
    damping: float = 0.3
    tolerance: float = 1e-6
    capabilities = Capabilities(tasks=("map", "marginals"), factor_marginals=True)

    def __post_init__(self) -> None:
        check_count("max_sweeps", self.max_sweeps, 1)
        if not 0 <= self.damping < 1:
            raise InputError(f"damping must be at least 0 and below 1, not {self.damping}")
        check_tolerance(self.tolerance)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Run max-product, and decode the labels sequentially.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        reduction = Reduction(graph)
        _, output, exact = self._propagate_beliefs(reduction.components, maximise=True)
        return reduction.build_map_result(output.labels, exact=exact, converged=output.converged)

    @solver_task
    def marginals(self, graph: FactorGraph, *, factors: bool = False) -> MarginalsResult:
        """Run sum-product. On a graph with cycles, `log_z` is the Bethe approximation.

        Parameters
        ----------
        graph : FactorGraph
        factors : bool, default=False
            Also compute the marginals of the factors.

        Returns
        -------
        MarginalsResult
        """
        if supports_grid_path(graph):
            return compute_grid_marginals(
                graph, factors, self.max_sweeps, self.damping, self.tolerance
            )
        reduction = Reduction(graph)
        beliefs, output, exact = self._propagate_beliefs(
            reduction.components, maximise=False, factors=factors
        )
        factor_marginals = output.factor_marginals if factors else None
        return reduction.build_marginals_result(
            np.exp(beliefs), output.log_z, factor_marginals, exact=exact, converged=output.converged
        )

    def _propagate_beliefs(
        self, graph: FactorGraph, maximise: bool, factors: bool = False
    ) -> tuple[Floats, Output, Bools]:
        model, n_graphs = graph.arrays, graph.n_graphs
        traversal, messages = traverse_breadth_first(model, graph.links), create_messages(model)
        options = Options(
            maximise, int(self.max_sweeps), float(self.damping), float(self.tolerance)
        )
        entry_offsets = compute_entry_offsets(model) if factors else np.zeros(1, np.int64)
        output = Output(
            np.zeros(len(traversal.variables), np.int64),
            np.zeros(n_graphs),
            np.zeros(n_graphs, np.bool_),
            entry_offsets,
            np.zeros(entry_offsets[-1]),
        )
        work = estimate_sweep_work(model) * np.where(traversal.is_forest, 10, 100)
        run_over_graphs(
            _run_propagation, work, model, graph.links, traversal, options, messages, output
        )
        return messages.belief, output, traversal.is_forest


@kernel
def _run_propagation(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    links: Adjacency,
    traversal: Traversal,
    options: Options,
    messages: Messages,
    output: Output,
) -> None:
    """Solve the graphs ``range(first, last)``. Log-marginals remain in ``messages.belief``."""
    scratch = np.empty((2, compute_max_table_size(model, first, last)))
    terms, new_message = scratch[0], scratch[1]
    for graph in range(first, last):
        output.converged[graph] = _run_sweeps(
            model, graph, traversal, options, stop_flag, messages, terms, new_message
        )
        if options.maximise:
            _decode_labels(
                model, links, graph, traversal, messages, terms, new_message, output.labels
            )
        else:
            if len(output.factor_marginals):
                _compute_factor_beliefs(model, graph, messages, terms, new_message, output)
            output.log_z[graph] = _normalise_beliefs(
                model, links, graph, messages, terms, new_message
            )


@inline
def _update_incoming_messages(model: GraphArrays, factor: int, messages: Messages) -> None:
    """Set each message to `factor` to the variable's belief minus the factor's message."""
    for slot in range(model.scope_start[factor], model.scope_start[factor + 1]):
        belief = get_segment(messages.belief, model.state_start, model.scope[unsigned(slot)])
        first = messages.start[unsigned(slot)]
        for state in range(len(belief)):
            cavity = belief[state] - messages.to_variable[unsigned(first + state)]
            messages.to_factor[unsigned(first + state)] = (
                cavity if belief[state] > -np.inf else -np.inf
            )


@loop
def _update_factor(
    model: GraphArrays,
    factor: int,
    maximise: bool,
    damping: float,
    messages: Messages,
    terms: Floats,
    new_message: Floats,
) -> float:
    """Update a factor's messages and its variables' beliefs. Return the largest change."""
    _update_incoming_messages(model, factor, messages)
    change = 0.0
    for slot in range(model.scope_start[factor], model.scope_start[factor + 1]):
        belief = get_segment(messages.belief, model.state_start, model.scope[unsigned(slot)])
        outgoing = get_segment(messages.to_variable, messages.start, slot)
        incoming = get_segment(messages.to_factor, messages.start, slot)
        message = new_message[: len(belief)]
        compute_message(model, factor, slot, maximise, messages, terms, message)
        max_value = -np.inf
        for state in range(len(message)):
            max_value = max(max_value, message[state] if incoming[state] > -np.inf else -np.inf)
        for state in range(len(message)):
            if incoming[state] == -np.inf or message[state] == -np.inf:
                change = change if belief[state] == -np.inf else np.inf
                outgoing[state] = belief[state] = -np.inf
                continue
            value = max(message[state] - max_value, MIN_LOG_MESSAGE)
            change = max(change, abs(value - outgoing[state]))
            outgoing[state] = damping * outgoing[state] + (1 - damping) * value
            belief[state] = incoming[state] + outgoing[state]
    return change


@inline
def _rebuild_beliefs(model: GraphArrays, graph: int, messages: Messages) -> None:
    """Recompute the beliefs, because incremental updates accumulate rounding errors."""
    variables = model.graph_start[graph], model.graph_start[graph + 1]
    for state in range(model.state_start[variables[0]], model.state_start[variables[1]]):
        messages.belief[unsigned(state)] = model.unary[unsigned(state)]
    factors = model.factor_start[graph], model.factor_start[graph + 1]
    for slot in range(model.scope_start[factors[0]], model.scope_start[factors[1]]):
        belief = get_segment(messages.belief, model.state_start, model.scope[unsigned(slot)])
        for state, value in enumerate(get_segment(messages.to_variable, messages.start, slot)):
            belief[state] += value


@loop
def _run_sweeps(
    model: GraphArrays,
    graph: int,
    traversal: Traversal,
    options: Options,
    stop_flag: Bools,
    messages: Messages,
    terms: Floats,
    new_message: Floats,
) -> bool:
    """Update all factors of `graph` repeatedly. Return whether the messages converged."""
    factors = get_segment(traversal.factors, model.factor_start, graph)
    is_forest = traversal.is_forest[graph]
    damping = 0.0 if is_forest else options.damping
    for sweep in range(2 if is_forest else options.max_sweeps):
        change = 0.0
        for i in range(len(factors)):
            factor = factors[i if sweep % 2 else len(factors) - 1 - i]
            factor_change = _update_factor(
                model, factor, options.maximise, damping, messages, terms, new_message
            )
            change = max(change, factor_change)
        _rebuild_beliefs(model, graph, messages)
        if not is_forest and (change < options.tolerance or stop_flag[0]):
            return change < options.tolerance
    return is_forest


@loop
def _decode_labels(
    model: GraphArrays,
    links: Adjacency,
    graph: int,
    traversal: Traversal,
    messages: Messages,
    terms: Floats,
    new_message: Floats,
    labels: Ints,
) -> None:
    """Fix one variable at a time and update its factors, which breaks ties consistently."""
    for variable in get_segment(traversal.variables, model.graph_start, graph):
        belief = get_segment(messages.belief, model.state_start, variable)
        label = find_argmax(belief)
        if belief[label] == -np.inf:  # infeasible: satisfy at least the evidence
            labels[variable] = find_argmax(get_segment(model.unary, model.state_start, variable))
            continue
        labels[variable] = label
        for state in range(len(belief)):
            belief[state] = belief[state] if state == label else -np.inf
        for factor in get_segment(links.factor, links.start, variable):
            _update_factor(model, factor, True, 0.0, messages, terms, new_message)


@inline
def _compute_factor_log_normaliser(
    model: GraphArrays, factor: int, messages: Messages, terms: Floats, new_message: Floats
) -> float:
    """Return the log of the sum of a factor's unnormalised belief."""
    slot = model.scope_start[factor]
    _update_incoming_messages(model, factor, messages)
    incoming = get_segment(messages.to_factor, messages.start, slot)
    belief = new_message[: len(incoming)]
    compute_message(model, factor, slot, False, messages, terms, belief)
    for state in range(len(belief)):
        belief[state] += incoming[state]
    return compute_log_sum(belief, False)


@loop
def _compute_factor_beliefs(
    model: GraphArrays,
    graph: int,
    messages: Messages,
    terms: Floats,
    new_message: Floats,
    output: Output,
) -> None:
    """Write each factor's normalised belief to ``output.factor_marginals``."""
    for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
        log_normaliser = _compute_factor_log_normaliser(model, factor, messages, terms, new_message)
        out = get_segment(output.factor_marginals, output.entry_offsets, factor)
        first = model.scope_start[factor]
        if model.potts[factor]:
            out[0], other = 1.0, get_segment(messages.to_factor, messages.start, first + 1)
            for state, incoming in enumerate(
                get_segment(messages.to_factor, messages.start, first)
            ):
                out[0] = max(out[0] - np.exp(incoming + other[state] - log_normaliser), 0.0)
            continue
        for entry in range(len(out)):
            total = model.values[model.table_start[factor] + entry] - log_normaliser
            for slot in range(first, model.scope_start[factor + 1]):
                total += messages.to_factor[messages.start[slot] + output.labels[model.scope[slot]]]
            out[entry] = np.exp(total)
            advance_labels(model, factor, output.labels)


@loop
def _normalise_beliefs(
    model: GraphArrays,
    links: Adjacency,
    graph: int,
    messages: Messages,
    terms: Floats,
    new_message: Floats,
) -> float:
    """Convert the beliefs to log-probabilities, and return the Bethe approximation of log Z."""
    log_z = 0.0
    for factor in range(model.factor_start[graph], model.factor_start[graph + 1]):
        log_z += _compute_factor_log_normaliser(model, factor, messages, terms, new_message)
    for variable in range(model.graph_start[graph], model.graph_start[graph + 1]):
        belief = get_segment(messages.belief, model.state_start, variable)
        total = normalise_log_probabilities(belief)
        if total == -np.inf:
            return -np.inf
        log_z += (1 - (links.start[variable + 1] - links.start[variable])) * total
    return log_z
