"""Compare solvers by the quality of their results and by their running time."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.ragged import compute_offsets, compute_segment_ids
from pgm_gaze.exceptions import (
    InfeasibleError,
    InputError,
    TimeLimitError,
    UnsupportedModelError,
    check_choice,
)
from pgm_gaze.graph.factor_graph import FactorGraph, validate_graph
from pgm_gaze.inference.core import time_limit as clock
from pgm_gaze.inference.core.protocols import Solver, SolverLike, get_capabilities
from pgm_gaze.inference.core.results import MarginalsResult, certify_optimality
from pgm_gaze.inference.registry import create_solver, resolve_solver, run_task

COLUMNS = "solver", "task", "status", "score", "gap", "seconds"
DETAIL_COLUMNS = "share_exact", "share_optimal", "n_checked", "reason"
MARGINAL_TOLERANCE = 1e-6
RETIME_BELOW_SECONDS = 0.1


class Run(NamedTuple):
    """The outcome of one solver on the batch."""

    status: str
    reason: str = ""
    seconds: float = np.nan
    result: Any = None  # a MapResult or a MarginalsResult, if the solver returned


def compare_solvers(
    graph: FactorGraph,
    solvers: Iterable[SolverLike] | Mapping[str, SolverLike],
    task: str = "map",
    *,
    time_limit: float | None = None,
    metrics: Mapping[str, Callable[[Any], object]] | None = None,
    reference: SolverLike | None = "auto",
) -> pd.DataFrame:
    """Run several solvers on a graph or a batch, and tabulate their quality and time.

    Parameters
    ----------
    graph : FactorGraph
        One graph or a batch.
    solvers : iterable or mapping
        Solver names or objects. The keys of a mapping label the rows.
    task : {"map", "marginals"}
    time_limit : float, optional
        Seconds for each solver, on the whole batch.
    metrics : mapping from str to callable, optional
        Further columns. Each function maps a solver's result to that column's value.
    reference : str, solver or None
        Runs without `time_limit`, and without a row, unless each graph already has an exact result.

    Returns
    -------
    pandas.DataFrame
        A row for each solver. Values that are undefined are NaN. The columns are:

        - `solver`, `task`.
        - `status`: "ok", "timeout" or "unsupported"; `reason` explains the last two. A solver that
          returns a partial result at the time limit has "timeout" and is still scored.
        - `score`: the mean over the graphs of the MAP score, or of log Z.
        - `gap`: for MAP, the mean distance to the best score of any solver or the reference. For
          marginals, the largest absolute error of a variable, averaged over the variables of each
          checked graph and then over those graphs.
        - `seconds`: the time for the whole batch, without compilation. A solver that needs under
          0.1 s runs twice, and the shorter time counts.
        - `share_exact`: the fraction of graphs whose result this solver proved exact.
        - `n_checked`: the number of graphs for which any solver or the reference is exact.
        - `share_optimal`: the fraction of those on which this solver matches the exact result.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> graph = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5)
    >>> pg.compare_solvers(graph, ["icm", "auto"])[["solver", "status", "score", "gap"]]
      solver status  score  gap
    0    icm     ok    1.0  1.0
    1   auto     ok    2.0  0.0
    """
    check_choice("task", task, ["map", "marginals"])
    if not validate_graph(graph).n_graphs:
        raise InputError("compare_solvers needs at least one graph; the batch is empty")
    metrics = metrics or {}
    if reserved := sorted(metrics.keys() & {*COLUMNS, *DETAIL_COLUMNS}):
        raise InputError(f"metrics has the keys {reserved}, which are built-in columns")
    reference = None if reference is None else resolve_solver(task, reference)
    labelled_solvers = [(label, create_solver(s)) for label, s in _label_solvers(solvers)]
    runs = [(label, _run_solver(s, task, graph, time_limit)) for label, s in labelled_solvers]

    results = [run.result for _, run in runs if run.result is not None]
    if reference is not None and results and not np.any([r.exact for r in results], axis=0).all():
        with suppress(UnsupportedModelError, InfeasibleError, TimeLimitError):
            results.append(run_task(task, reference, graph))
    rows = []
    for label, run in runs:
        row: dict[str, object] = {"solver": label, "task": task, **run._asdict()}
        if run.result is not None:
            row |= _evaluate_result(graph, task, run.result, results)
            row |= {name: metric(run.result) for name, metric in metrics.items()}
        rows.append(row)
    return pd.DataFrame(rows, columns=[*COLUMNS, *DETAIL_COLUMNS, *metrics])


def _label_solvers(
    solvers: Iterable[SolverLike] | Mapping[str, SolverLike],
) -> Iterable[tuple[str, SolverLike]]:
    if isinstance(solvers, Mapping):
        return solvers.items()
    if isinstance(solvers, str) or not isinstance(solvers, Iterable):
        raise InputError(f"solvers must be a list of names or solvers, not {solvers!r}")
    return [(s if isinstance(s, str) else _describe_solver(create_solver(s)), s) for s in solvers]


def _describe_solver(solver: Solver) -> str:
    return repr(solver) if is_dataclass(solver) else type(solver).__name__


def _run_solver(solver: Solver, task: str, graph: FactorGraph, seconds: float | None) -> Run:
    if task not in get_capabilities(solver).tasks:
        return Run("unsupported", f"the solver does not offer {task!r}")
    run = _time_solver(solver, task, graph, seconds)
    if run.status == "ok" and run.seconds < RETIME_BELOW_SECONDS:  # first calls fill caches
        run = run._replace(
            seconds=min(run.seconds, _time_solver(solver, task, graph, seconds).seconds)
        )
    return run


def _time_solver(solver: Solver, task: str, graph: FactorGraph, seconds: float | None) -> Run:
    uncached_graph = graph[:] if graph.is_batch else graph[0]  # no adjacency from earlier solvers
    with clock.time_limit(seconds):
        start_time = clock.read_solver_clock()
        try:
            result = run_task(task, solver, uncached_graph)
        except (UnsupportedModelError, InfeasibleError) as error:
            return Run("unsupported", str(error))
        except TimeLimitError as error:
            return Run("timeout", str(error), clock.read_solver_clock() - start_time)
        elapsed = clock.read_solver_clock() - start_time
        if task == "map":  # a new solver may report a score that its labels do not have
            result = result._replace(score=graph.score(result.labels)).attach_names(graph)
        if clock.get_remaining_time() or np.all(result.converged):
            return Run("ok", "", elapsed, result)
    return Run("timeout", "the time limit passed before convergence", elapsed, result)


def _evaluate_result(
    graph: FactorGraph, task: str, result: Any, results: list[Any]
) -> dict[str, float]:
    """Return the quality columns of `result`, relative to all `results`."""
    is_checked = np.atleast_1d(np.any([other.exact for other in results], axis=0))
    if task == "map":
        scores = np.atleast_1d(result.score)
        best_scores = np.atleast_1d(np.max([other.score for other in results], axis=0))
        is_optimal = certify_optimality(scores, best_scores, False)[1]
        gaps = np.subtract(best_scores, scores, out=np.zeros(len(scores)), where=~is_optimal)
    else:
        scores, errors = result.log_z, _compute_marginal_errors(graph, result, results)
        is_optimal, gaps = errors < MARGINAL_TOLERANCE, errors[is_checked]
    return {
        "score": float(np.mean(scores)),
        "gap": float(gaps.mean()) if gaps.size else np.nan,
        "share_exact": float(np.mean(result.exact)),
        "share_optimal": float(is_optimal[is_checked].mean()) if is_checked.any() else np.nan,
        "n_checked": int(is_checked.sum()),
    }


def _compute_marginal_errors(
    graph: FactorGraph, result: MarginalsResult, results: list[MarginalsResult]
) -> Floats:
    """Return each graph's mean error against an exact result, or NaN where there is none."""
    errors = np.full(graph.n_graphs, np.nan)
    graph_indices = compute_segment_ids(compute_offsets(graph.sizes))
    for other in results:
        if (is_new := np.isnan(errors) & other.exact).any():
            differences = np.abs(graph.flatten(result.marginals) - graph.flatten(other.marginals))
            totals = np.bincount(graph_indices, differences.max(axis=1), graph.n_graphs)
            errors[is_new] = (totals / graph.sizes.clip(1))[is_new]
    return errors
