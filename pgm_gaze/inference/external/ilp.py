"""Exact MAP as an integer linear program over the local polytope, solved by scipy's HiGHS."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pgm_gaze._utils.array_types import Ints
from pgm_gaze._utils.ragged import (
    compute_lengths,
    compute_offsets,
    compute_segment_ids,
    concatenate_segments,
)
from pgm_gaze.exceptions import UnsupportedModelError
from pgm_gaze.graph.arrays import GraphArrays, reduce_by_factor, select_best_labels
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.restrict import restrict_tables
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    Reduction,
    solve_map_with_penalties,
    solver_task,
)
from pgm_gaze.inference.external.backend_calls import call_highs
from pgm_gaze.inference.external.subprocess_runner import Outcome, solve_in_worker
from pgm_gaze.inference.local.icm import ICM

MAX_TABLE_ENTRIES = 10**7  # of a component's tables; each is a variable of the program


@dataclass(frozen=True, kw_only=True)
class ILP:
    """Exact MAP by integer linear programming, with scipy's HiGHS in a worker process.

    Parameters
    ----------
    relax : bool, default=False
        Solve only the linear relaxation, which gives a bound and labels rounded from its solution.
    """

    relax: bool = False
    capabilities = Capabilities(tasks=("map",), exact=True, slow=True)

    def __post_init__(self) -> None:
        if self.relax:  # the instance is frozen, so assign through its namespace
            vars(self)["capabilities"] = replace(self.capabilities, exact=False)

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find the optimal labelling or, at the time limit, the best labels and bound so far.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """

        def solve(component: FactorGraph) -> Outcome:
            model = component.arrays
            program = _build_program(model, is_integer=not self.relax)
            x, bound, finished = solve_in_worker("scipy.optimize", call_highs, program)
            return (
                None if x is None else select_best_labels(model, x[: len(model.unary)]),
                bound,
                finished,
            )

        return solve_map_with_penalties(partial(solve_by_component, solve, "ilp"), graph)


def count_table_entries(model: GraphArrays) -> Ints:
    """Return the number of table entries of each graph, with Potts tables expanded."""
    sizes = reduce_by_factor(np.multiply, model, compute_lengths(model.state_start))
    return compute_lengths(compute_offsets(sizes)[model.factor_start])


def solve_by_component(
    solve: Callable[[FactorGraph], Outcome], name: str, graph: FactorGraph
) -> MapResult:
    """Call the external solver `solve` on each component, from the smallest to the largest.

    ICM's labels are the fallback. `name` is the solver's name, for error messages.
    """
    reduction = Reduction(graph)
    components, start = reduction.components, reduction.components.arrays.graph_start
    entries = count_table_entries(components.arrays)
    if entries.max(initial=0) > MAX_TABLE_ENTRIES:
        raise UnsupportedModelError(
            f"{name} supports up to {MAX_TABLE_ENTRIES:,} table entries per component, "
            f"not {entries.max():,}. Use 'trws'"
        )
    icm_result = ICM().map(components)
    labels = concatenate_segments(icm_result.labels)
    bound = icm_result.bound
    finished = icm_result.exact
    for index in sorted(np.flatnonzero(~finished), key=entries.__getitem__):
        component_labels, bound[index], finished[index] = solve(components[index])
        if (
            component_labels is not None
            and components[index].score(component_labels) >= icm_result.score[index]
        ):
            labels[start[index] : start[index + 1]] = component_labels
    return reduction.build_map_result(labels, bound=bound, converged=finished)


def _build_program(model: GraphArrays, is_integer: bool) -> dict[str, Any]:
    """Build the local polytope, with an indicator for each state and each allowed table entry.

    A variable's indicators sum to 1. For each slot and state, the indicators of the entries with
    that state sum to the state's indicator. Integer state indicators therefore imply integer
    entries.
    """
    cardinalities, n_states = compute_lengths(model.state_start), len(model.unary)
    tables, start = restrict_tables(
        model, np.ones(len(model.potts), bool), np.ones(n_states, bool), cardinalities
    )
    entry = np.flatnonzero(tables > -np.inf)
    factor = compute_segment_ids(start)[entry]
    row_start = len(cardinalities) + compute_offsets(cardinalities[model.scope])
    slot_of_row = compute_segment_ids(row_start)
    consistency_rows = np.arange(row_start[0], row_start[-1])
    rows = [compute_segment_ids(model.state_start), consistency_rows]
    states = model.state_start[model.scope[slot_of_row]] + consistency_rows - row_start[slot_of_row]
    columns = [np.arange(n_states), states]
    # Decode each entry's index into labels, from the last variable to the first.
    column, remainder = n_states + np.arange(len(entry)), entry - start[factor]
    slot, first = model.scope_start[factor + 1] - 1, model.scope_start[factor]
    while len(slot):
        remainder, label = np.divmod(remainder, cardinalities[model.scope[slot]])
        rows.append(row_start[slot] + label)
        columns.append(column)
        has_more_slots = slot > first
        column, remainder, slot, first = (
            column[has_more_slots],
            remainder[has_more_slots],
            slot[has_more_slots] - 1,
            first[has_more_slots],
        )
    signs = np.ones(sum(map(len, rows)))
    signs[n_states : n_states + len(consistency_rows)] = -1
    scores = np.concatenate([model.unary, tables[entry]])
    return {
        "scores": scores,
        "is_integer": (np.arange(len(scores)) < n_states) & is_integer,
        "matrix": sparse.csc_array((signs, (np.concatenate(rows), np.concatenate(columns)))),
        "sums": 1.0 * (np.arange(row_start[-1]) < len(cardinalities)),
    }
