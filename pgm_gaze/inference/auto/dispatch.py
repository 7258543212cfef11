"""Select a solver for each connected component: an exact one if it fits the budget."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze.exceptions import InputError, TimeLimitError, UnsupportedModelError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.auto.marginals import MARGINAL_METHODS, compute_marginals
from pgm_gaze.inference.auto.portfolio import (
    MAX_ENUMERATION_BITS,
    Budget,
    format_methods,
    search_map,
)
from pgm_gaze.inference.core import (
    Capabilities,
    MapResult,
    MarginalsResult,
    SampleResult,
    broadcast_per_graph,
    solve_map_with_penalties,
    solver_task,
)
from pgm_gaze.inference.core.time_limit import get_remaining_time, time_limit
from pgm_gaze.inference.cuts.expansion import AlphaExpansion
from pgm_gaze.inference.cuts.graph_cut import GraphCut, get_attractive_grid
from pgm_gaze.inference.exact.enumeration import Enumeration, count_log2_labellings
from pgm_gaze.inference.exact.junction_tree import (
    STEPS_PER_SECOND,
    JunctionTree,
    estimate_grid_gigabytes,
)
from pgm_gaze.inference.local.gibbs import Gibbs
from pgm_gaze.inference.message_passing.bp import BeliefPropagation

DEFAULT_SECONDS = 10.0
LARGE_GRID_PIXELS = 10_000  # smaller grids are cheap enough to search for a bound


@dataclass(frozen=True, kw_only=True)
class Auto:
    """Select solvers by the model's structure, preferring exact ones that fit a budget.

    Each result's `method` names the solvers that ran.

    Parameters
    ----------
    seconds : float, optional
        The work to plan for one graph. Defaults to the remaining `time_limit`, or else to 10.
    max_gb : float, default=4.0
        The memory limit of a junction tree, in gigabytes.
    seed : int, default=0
        Seeds annealing, neighbourhood search and sampling.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> result = pg.Auto().map(pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5))
    >>> result.labels, result.exact, result.method
    (array([0, 0]), True, 'enumeration')
    """

    seconds: float | None = None
    max_gb: float = 4.0
    seed: int = 0
    capabilities = Capabilities(tasks=("map", "marginals", "sample"), factor_marginals=True)

    def __post_init__(self) -> None:
        JunctionTree(max_gb=self.max_gb), Gibbs(seed=self.seed)  # validates max_gb and seed
        if self.seconds is not None and not 0 < self.seconds < np.inf:
            raise InputError(f"seconds must be above 0, not {self.seconds}")

    def _get_budget(self) -> Budget:
        remaining_seconds = get_remaining_time()
        seconds = min(
            self.seconds or (remaining_seconds if remaining_seconds < np.inf else DEFAULT_SECONDS),
            remaining_seconds,
        )
        return Budget(seconds, self.max_gb, self.seed)

    def _is_large_grid(self, h: int, w: int, k: int) -> bool:
        steps = h * w * k ** (min(h, w, 64) + 1)  # of a junction tree
        return (
            h * w > LARGE_GRID_PIXELS and steps > self._get_budget().seconds / 2 * STEPS_PER_SECOND
        )

    @solver_task
    def map(self, graph: FactorGraph) -> MapResult:
        """Find the best labelling, trying cheap exact methods first.

        Parameters
        ----------
        graph : FactorGraph

        Returns
        -------
        MapResult
        """
        grid, direct_solver = get_attractive_grid(graph), None
        if grid is not None and grid.unary.shape[-1] == 2:
            direct_solver = "graph-cut", GraphCut().map
        elif grid is not None and self._is_large_grid(*grid.unary.shape[1:]):
            direct_solver = "alpha-expansion", AlphaExpansion().map
        elif count_log2_labellings(graph).max(initial=0) <= MAX_ENUMERATION_BITS:
            direct_solver = "enumeration", Enumeration().map
        if direct_solver:
            with suppress(TimeLimitError):
                return _set_method(direct_solver[0], graph, direct_solver[1](graph))
        return solve_map_with_penalties(self._search_map, graph)

    def _search_map(self, graph: FactorGraph) -> MapResult:
        result, methods = search_map(graph, self._get_budget())
        return _set_method(format_methods(methods), graph, result)

    @solver_task
    def marginals(self, graph: FactorGraph, *, factors: bool = False) -> MarginalsResult:
        """Compute marginals by enumeration or a junction tree, or else by belief propagation.

        Parameters
        ----------
        graph : FactorGraph
        factors : bool, default=False
            Also compute the marginals of the factors.

        Returns
        -------
        MarginalsResult
        """
        if 2 * estimate_grid_gigabytes(graph) > self.max_gb:
            return _set_method("bp", graph, BeliefPropagation().marginals(graph, factors=factors))
        result, methods = compute_marginals(graph, factors, self._get_budget())
        return _set_method(format_methods(np.asarray(methods), MARGINAL_METHODS), graph, result)

    @solver_task
    def sample(self, graph: FactorGraph, n: int = 1, seed: int | None = None) -> SampleResult:
        """Draw samples from a junction tree, or else by Gibbs sampling.

        Parameters
        ----------
        graph : FactorGraph
        n : int, default=1
            The number of samples of each graph.
        seed : int, optional
            Overrides the solver's `seed`.

        Returns
        -------
        SampleResult
        """
        seed = self.seed if seed is None else seed
        # A tree stores at most eight bytes per step, so a memory limit also bounds its time.
        max_gb = min(self.max_gb, 1e-6 + 8e-9 * self._get_budget().seconds / 4 * STEPS_PER_SECOND)
        with suppress(UnsupportedModelError, TimeLimitError), time_limit(get_remaining_time() / 2):
            return _set_method(
                "junction-tree", graph, JunctionTree(max_gb=max_gb).sample(graph, n, seed)
            )
        return _set_method("gibbs", graph, Gibbs().sample(graph, n, seed))


def _set_method[Result: (MapResult, MarginalsResult, SampleResult)](
    method: ArrayLike, graph: FactorGraph, result: Result
) -> Result:
    return result._replace(method=broadcast_per_graph(graph, method))
