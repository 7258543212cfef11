"""Decorators for the tasks of a solver. They apply evidence and guard against large scores."""

import inspect
from collections.abc import Callable
from functools import wraps

from pgm_gaze.graph.evidence import Evidence
from pgm_gaze.graph.factor_graph import FactorGraph, validate_graph
from pgm_gaze.inference.core.large_scores import solve_with_large_scores


def solver_task[Result](method: Callable[..., Result]) -> Callable[..., Result]:
    """Give a solver's method the keyword `evidence`, and keep it accurate on large scores.

    Parameters
    ----------
    method : callable
        ``method(self, graph, ...)``, such as `map`, `marginals` or `sample`.

    Returns
    -------
    callable
        The method with one more keyword-only parameter, ``evidence=None``. It solves
        ``graph.given(evidence)``.
    """

    @wraps(method)
    def solve(
        self: object,
        graph: FactorGraph,
        *arguments: object,
        evidence: Evidence | None = None,
        **options: object,
    ) -> Result:
        graph = validate_graph(graph) if evidence is None else validate_graph(graph).given(evidence)
        if graph.has_large_scores:
            return solve_with_large_scores(lambda g: method(self, g, *arguments, **options), graph)
        return method(self, graph, *arguments, **options)

    signature = inspect.signature(method)
    added = inspect.Parameter("evidence", inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = sorted([*signature.parameters.values(), added], key=lambda p: p.kind)
    vars(solve)["__signature__"] = signature.replace(parameters=parameters)
    return solve
