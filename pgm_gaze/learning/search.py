"""Grid search and derivative-free search, for models that only build graphs."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from pgm_gaze._utils.array_types import Floats
from pgm_gaze._utils.progress import create_progress_bar
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.learning.protocols import GraphModel, SeparableModel


class SearchResult[Parameters](NamedTuple):
    """The result of `search_parameters`.

    Attributes
    ----------
    parameters : object
        Those of the first trial with the lowest loss.
    loss : float
    trials : list of tuple
        The parameters and the loss of every evaluation, in order.
    """

    parameters: Parameters
    loss: float
    trials: list[tuple[Parameters, float]]


def search_parameters[Parameters, Data](
    model: GraphModel[Parameters, Data],
    objective: Callable[[FactorGraph], float],
    data: Data,
    candidates: Iterable[Parameters] = (),
    *,
    starts: Iterable[ArrayLike] = (),
    bounds: Sequence[tuple[float, float]] | None = None,
    decode: Callable[[Floats], Parameters] | None = None,
    max_evaluations: int = 40,
    initial_radius: float = 0.5,
) -> SearchResult[Parameters]:
    """Find the parameters whose graph has the lowest loss, without derivatives.

    The `candidates` are evaluated first. Then SciPy's COBYQA runs from each of the `starts`.

    Parameters
    ----------
    model : GraphModel
        If it is a `SeparableModel`, consecutive trials with the same factor parameters share
        their factors, so order `candidates` by those.
    objective : callable
        ``objective(graph)`` solves the graph and returns a loss. Lower is better; NaN is worst.
    data : object
        The second argument of ``model.build_graph``.
    candidates : iterable
        Parameters to evaluate: a grid, or a baseline for the continuous search.
    starts : iterable of array-like of shape (n_dimensions,)
        The initial points of the continuous search.
    bounds : sequence of (lower, upper), optional
        One pair for each dimension of a point.
    decode : callable, optional
        Converts a point to parameters. By default, the point itself is the parameters.
    max_evaluations : int
        The limit for each start.
    initial_radius : float
        The initial trust-region radius.

    Returns
    -------
    SearchResult

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> class Smoothing:
    ...     def build_graph(self, cost, unary):
    ...         return pg.FactorGraph.potts(unary, [(0, 1), (1, 2)], cost)
    >>> def count_errors(graph):
    ...     return (pg.Enumeration().map(graph).labels != [1, 1, 1]).sum()
    >>> pg.search_parameters(Smoothing(), count_errors, [[0, 3], [1, 0], [0, 3]], [0, 1, 2])
    SearchResult(parameters=1, loss=0.0, trials=[(0, 1.0), (1, 0.0), (2, 0.0)])
    """
    trials: list[tuple[Parameters, float]] = []
    separable = model if isinstance(model, SeparableModel) else None
    graph: FactorGraph

    def run_trial(parameters: Parameters) -> float:
        nonlocal graph
        if (
            separable is not None
            and trials
            and np.array_equal(
                separable.get_factor_parameters(parameters),
                separable.get_factor_parameters(trials[-1][0]),
            )
        ):
            graph = graph.with_unary(separable.build_unary(parameters, data))
        else:
            graph = model.build_graph(parameters, data)
        trials.append((parameters, float(objective(graph))))
        progress.update()
        return trials[-1][1]

    with create_progress_bar("Parameter search") as progress:
        for candidate in candidates:
            run_trial(candidate)
        for start in starts:
            minimize(
                lambda point: run_trial(
                    decode(point) if decode else cast(Parameters, point.copy())
                ),
                start,
                method="COBYQA",
                bounds=bounds,
                options={"maxfev": max_evaluations, "initial_tr_radius": initial_radius},
            )
    if not trials:
        raise InputError("candidates and starts are both empty; specify at least one")
    return SearchResult(*min(trials, key=lambda trial: (np.isnan(trial[1]), trial[1])), trials)
