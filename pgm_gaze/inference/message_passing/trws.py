"""Sequential tree-reweighted message passing (Kolmogorov, 2006).

This is the form for factors of any arity (Kolmogorov, "A new look at reweighted message passing",
2015). Messages reparameterise the model: they move score between factors and variables without
changing any labelling's total. The sum of all tables' maxima is an upper bound that no step raises.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, loop
from pgm_gaze._utils.ragged import compute_segment_ids, get_segment
from pgm_gaze.exceptions import check_count, check_tolerance
from pgm_gaze.graph.arrays import Adjacency, GraphArrays, get_factor_score, reduce_by_factor
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.simplify import soften_constraints
from pgm_gaze.graph.traversal import traverse_breadth_first
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    Reduction,
    estimate_sweep_work,
    run_over_graphs,
    solve_map_with_penalties,
    solver_task,
)
from pgm_gaze.inference.core.logspace import find_argmax
from pgm_gaze.inference.message_passing.messages import (
    Messages,
    compute_max_table_size,
    compute_message,
    create_messages,
)


class Schedule(NamedTuple):
    """The order in which variables are processed."""

    variables: Ints  # in the order of a forward sweep
    is_first: Bools  # per slot: its variable is the first of its factor in a forward pass
    is_last: Bools


class DualSolution(NamedTuple):
    """The labels and the upper bounds of a batch."""

    labels: Ints  # the best found
    bound: Floats  # per graph
    converged: Bools
    regret: Floats  # per state: a labelling with it scores at least this much under the bound


@dataclass(frozen=True, kw_only=True)
class TRWS:
    """Approximate MAP with an upper bound, by sequential tree-reweighted message passing.

    Parameters
    ----------
    max_sweeps : int, default=500
        A sweep is a forward and a backward pass.
    tolerance : float, default=1e-4
        The run ends when the score reaches the bound, or when the bound decreases by less than this
        fraction of the gap between them.
    """

    max_sweeps: int = 500
    tolerance: float = 1e-4
    capabilities = Capabilities(tasks=("map",))

    def __post_init__(self) -> None:
        check_count("max_sweeps", self.max_sweeps, 1)
        check_tolerance(self.tolerance)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find a labelling and an upper bound.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        return solve_map_with_penalties(self._solve_map, graph)

    def _solve_map(self, graph: FactorGraph) -> MapResult:
        reduction = Reduction(graph)
        dual = self.solve_dual(reduction.components)
        return reduction.build_map_result(dual.labels, bound=dual.bound, converged=dual.converged)

    def solve_dual(self, components: FactorGraph) -> DualSolution:
        """Minimise the upper bound of each of the `components` of a `Reduction`."""
        model, n_graphs = soften_constraints(components.arrays), components.n_graphs
        variables = traverse_breadth_first(model, components.links).variables
        position, slot_factors = np.argsort(variables), compute_segment_ids(model.scope_start)
        endpoint_masks = (
            position[model.scope] == reduce_by_factor(extremum, model, position)[slot_factors]
            for extremum in (np.minimum, np.maximum)
        )
        schedule, messages = Schedule(variables, *endpoint_masks), create_messages(model)
        dual = DualSolution(
            np.zeros_like(position),
            np.zeros(n_graphs),
            np.zeros(n_graphs, bool),
            model.unary.copy(),
        )
        decoding_messages = messages._replace(to_factor=messages.to_factor.copy()), position
        options = int(self.max_sweeps), float(self.tolerance)

        def solve(first: int, last: int, stop_flag: Bools) -> None:
            terms = np.empty(compute_max_table_size(model, first, last))
            _solve_graphs(
                first,
                last,
                stop_flag,
                model,
                components.links,
                schedule,
                *options,
                messages,
                *decoding_messages,
                terms,
                dual,
            )

        run_over_graphs(solve, 100 * estimate_sweep_work(model))
        return dual


# `to_factor` is minus the score moved from a factor to a variable; `to_variable` is scratch.


@inline
def _update_belief(
    model: GraphArrays, links: Adjacency, variable: int, messages: Messages
) -> float:
    """Set a variable's belief to its reparameterised unary scores, and return their maximum."""
    belief = get_segment(messages.belief, model.state_start, variable)
    for state, score in enumerate(get_segment(model.unary, model.state_start, variable)):
        belief[state] = score
    for slot in get_segment(links.slot, links.start, variable):
        for state, score in enumerate(get_segment(messages.to_factor, messages.start, slot)):
            belief[state] -= score
    return belief[find_argmax(belief)]


@loop
def _run_sweep(
    model: GraphArrays,
    links: Adjacency,
    variables: Ints,
    forward: bool,
    schedule: Schedule,
    messages: Messages,
    terms: Floats,
) -> None:
    """Run one pass: each variable collects from earlier factors, and distributes to later ones."""
    is_first = schedule.is_first if forward else schedule.is_last
    is_last = schedule.is_last if forward else schedule.is_first
    for step in range(len(variables)):
        variable = variables[step if forward else len(variables) - 1 - step]
        backward_count = forward_count = 0
        for link in range(links.start[variable], links.start[variable + 1]):
            slot = links.slot[link]
            backward_count, forward_count = (
                backward_count + (not is_first[slot]),
                forward_count + (not is_last[slot]),
            )
            if not is_first[slot]:
                message = get_segment(messages.to_variable, messages.start, slot)
                compute_message(model, links.factor[link], slot, True, messages, terms, message)
                max_value = message[find_argmax(message)]
                to_factor = get_segment(messages.to_factor, messages.start, slot)
                for state in range(len(message)):
                    to_factor[state] = max_value - message[state]
        _update_belief(model, links, variable, messages)
        belief = get_segment(messages.belief, model.state_start, variable)
        for slot in get_segment(links.slot, links.start, variable):
            to_factor = get_segment(messages.to_factor, messages.start, slot)
            for state in range(0 if is_last[slot] else len(belief)):
                to_factor[state] += belief[state] / max(backward_count, forward_count)


@loop
def _compute_bound(
    model: GraphArrays,
    links: Adjacency,
    variables: Ints,
    messages: Messages,
    terms: Floats,
    regret: Floats,
) -> float:
    """Return the upper bound, and write each state's `regret`, in the unary layout."""
    total = 0.0
    for variable in variables:
        max_value = _update_belief(model, links, variable, messages)
        state_regrets, total = get_segment(regret, model.state_start, variable), total + max_value
        for state, belief in enumerate(get_segment(messages.belief, model.state_start, variable)):
            state_regrets[state] = max_value - belief
        for link in range(links.start[variable], links.start[variable + 1]):
            factor, slot = links.factor[link], links.slot[link]
            max_marginals = get_segment(messages.to_variable, messages.start, slot)
            compute_message(model, factor, slot, True, messages, terms, max_marginals)
            for state, message in enumerate(get_segment(messages.to_factor, messages.start, slot)):
                max_marginals[state] += message
            max_value = max_marginals[find_argmax(max_marginals)]
            total += max_value if slot == model.scope_start[factor] else 0.0
            for state in range(len(state_regrets)):
                state_regrets[state] += max_value - max_marginals[state]
    return total


@loop
def _decode_labels(
    model: GraphArrays,
    links: Adjacency,
    variables: Ints,
    decoding_messages: Messages,
    terms: Floats,
    labels: Ints,
) -> float:
    """Label each variable given the earlier ones. Return the sum of their unary scores."""
    total = 0.0
    for variable in variables:
        belief = get_segment(decoding_messages.belief, model.state_start, variable)
        for state, score in enumerate(get_segment(model.unary, model.state_start, variable)):
            belief[state] = score
        for link in range(links.start[variable], links.start[variable + 1]):
            message = get_segment(
                decoding_messages.to_variable, decoding_messages.start, links.slot[link]
            )
            compute_message(
                model, links.factor[link], links.slot[link], True, decoding_messages, terms, message
            )
            for state in range(len(message)):
                belief[state] += message[state]
        labels[variable] = find_argmax(belief)
        total += model.unary[model.state_start[variable] + labels[variable]]
        for slot in get_segment(links.slot, links.start, variable):
            to_factor = get_segment(decoding_messages.to_factor, decoding_messages.start, slot)
            for state in range(len(to_factor)):
                to_factor[state] = 0.0 if state == labels[variable] else -np.inf
    return total


@loop
def _solve_graphs(
    first: int,
    last: int,
    stop_flag: Bools,
    model: GraphArrays,
    links: Adjacency,
    schedule: Schedule,
    max_sweeps: int,
    tolerance: float,
    messages: Messages,
    decoding_messages: Messages,
    labels: Ints,
    terms: Floats,
    dual: DualSolution,
) -> None:
    """Run TRW-S on the graphs ``range(first, last)``, and fill `dual`.

    `decoding_messages`, `labels` and `terms` are scratch.
    """
    for graph in range(first, last):
        variables = get_segment(schedule.variables, model.graph_start, graph)
        factors = range(model.factor_start[graph], model.factor_start[graph + 1])
        best_score, bound, next_check = -np.inf, np.inf, 1
        for sweep in range(1, max_sweeps + 1):
            for forward in (True, False):
                _run_sweep(model, links, variables, forward, schedule, messages, terms)
            if sweep < min(next_check, max_sweeps) and not stop_flag[0]:
                continue
            next_check += min(1 + sweep // 2, 10)  # a convergence check costs two sweeps
            slots = model.scope_start[factors.start], model.scope_start[factors.stop]
            for entry in range(messages.start[slots[0]], messages.start[slots[1]]):
                decoding_messages.to_factor[entry] = messages.to_factor[entry]
            score = _decode_labels(model, links, variables, decoding_messages, terms, labels)
            for factor in factors:
                score += get_factor_score(model, factor, labels)
            if score > best_score:
                best_score = score
                for variable in variables:
                    dual.labels[variable] = labels[variable]
            previous_bound = bound
            bound = _compute_bound(model, links, variables, messages, terms, dual.regret)
            gap = bound - best_score
            dual.converged[graph] = gap < 1e-9 or previous_bound - bound < tolerance * gap
            if dual.converged[graph] or stop_flag[0]:
                break
        dual.bound[graph] = bound
