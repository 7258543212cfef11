"""An adapter for toulbar2's branch and bound. It needs the extra `toulbar2`."""

import math
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np

from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    certify_optimality,
    solve_map_with_penalties,
    solver_task,
)
from pgm_gaze.inference.external.backend_calls import call_toulbar2
from pgm_gaze.inference.external.ilp import solve_by_component
from pgm_gaze.inference.external.subprocess_runner import Outcome, solve_in_worker

RESOLUTION = 2**56  # the number of integer cost units in the range of total scores
TOP_COST = 2 * RESOLUTION  # the cost of a forbidden entry


@dataclass(frozen=True, kw_only=True)
class Toulbar2:
    """Exact MAP with toulbar2's branch and bound, in a worker process.

    It needs the package `pytoulbar2`.
    """

    capabilities = Capabilities(tasks=("map",), exact=True, slow=True)

    def __post_init__(self) -> None:
        if not find_spec("pytoulbar2"):
            raise InputError("the solver 'toulbar2' is not installed: run 'pip install pytoulbar2'")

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
        return solve_map_with_penalties(
            partial(solve_by_component, _solve_component, "toulbar2"), graph
        )


def _solve_component(component: FactorGraph) -> Outcome:
    """Solve with integer costs, refining their unit until the optimum is proved."""
    factors = list(component.factors())
    max_score = math.fsum(table.max() for _, table in factors)
    costs = [(list(scope), (table.max() - table).ravel()) for scope, table in factors]
    cost_limit = math.fsum(table[table < np.inf].max() for _, table in costs)
    best_labels, best_score, best_bound = None, -math.inf, math.inf
    while True:
        # A power of two, so that the division is exact. Costs are rounded down, which keeps the
        # bound valid; the labels are exact only if their true score reaches it.
        unit = 2.0 ** math.ceil(math.log2(max(cost_limit, 1.0) / RESOLUTION))
        problem = {
            "cardinalities": component.cardinalities.tolist(),
            "factors": [
                (scope, np.minimum(table / unit, TOP_COST).astype(int).tolist())
                for scope, table in costs
            ],
            "top": TOP_COST,
        }
        labels, bound, finished = solve_in_worker("pytoulbar2", call_toulbar2, problem)
        best_bound = min(best_bound, max_score + unit * bound)
        if labels is not None and (score := component.score(labels)) > best_score:
            best_labels, best_score = labels, score
        # No better labelling costs more than this one, so a finer unit covers all that matter.
        previous_limit, cost_limit = cost_limit, max_score - best_score
        is_exact = certify_optimality(np.array(best_score), best_bound, False)[1]
        if is_exact or not finished or max(cost_limit, 1.0) > previous_limit / 4:
            return best_labels, best_bound, finished
