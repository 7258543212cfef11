"""The interfaces that solvers implement, and the capabilities that they declare."""

import inspect
from dataclasses import dataclass, replace
from typing import Protocol

from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.results import MapResult, MarginalsResult, SampleResult

TASKS = "map", "marginals", "sample", "k_best", "persistent"


class MapSolver(Protocol):
    """A solver that maximises a graph's score."""

    def map(self, graph: FactorGraph) -> MapResult:
        """Return the best labelling that the solver finds for each graph."""


class MarginalsSolver(Protocol):
    """A solver that computes marginal probabilities and log Z."""

    def marginals(self, graph: FactorGraph) -> MarginalsResult:
        """Return the marginals of each variable, and each graph's log Z."""


class Sampler(Protocol):
    """A solver that draws labellings from a graph's distribution."""

    def sample(self, graph: FactorGraph, n: int = 1, seed: int = 0) -> SampleResult:
        """Return `n` labellings of each graph. Equal seeds give equal samples."""


type Solver = MapSolver | MarginalsSolver | Sampler
type SolverLike = str | Solver | type[Solver]  # a name such as "icm:restarts=10", or a solver


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a solver supports. A solver declares this as its attribute `capabilities`.

    Parameters
    ----------
    tasks : tuple of str
        Its methods, among "map", "marginals", "sample", "k_best" and "persistent".
    exact : bool
        It returns an exact result for each model that it accepts, unless the time limit or
        extreme scores prevent that. A result's own `exact` field is the proof.
    warm_start : bool
        `map` accepts initial labels as ``start=``.
    factor_marginals : bool
        `marginals` accepts ``factors=True``.
    requires_pairwise : bool
        It refuses factors of more than two unobserved variables.
    requires_binary : bool
        It refuses variables with more than two allowed states.
    requires_submodular : bool
        It refuses edges that are not submodular, so a learner must constrain its tables.
    slow : bool
        It is too slow to be called thousands of times in a parameter search.
    stochastic : bool
        Its results are noisy estimates, so a learner cannot use a line search.
    """

    tasks: tuple[str, ...]
    exact: bool = False
    warm_start: bool = False
    factor_marginals: bool = False
    requires_pairwise: bool = False
    requires_binary: bool = False
    requires_submodular: bool = False
    slow: bool = False
    stochastic: bool = False


def get_capabilities(solver: object) -> Capabilities:
    """Return the capabilities that a solver declares, or defaults if it declares none.

    Parameters
    ----------
    solver : object
        A solver or its class.

    Returns
    -------
    Capabilities
        Without a declaration, the tasks and their keywords are read from the solver's methods,
        and `slow`, `stochastic` and `requires_submodular` from attributes of those names.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> capabilities = pg.get_capabilities(pg.solver("icm"))
    >>> capabilities.tasks, capabilities.warm_start, capabilities.exact
    (('map',), True, False)
    """
    if isinstance(solver, str):
        raise InputError(f"expected a solver or its class; pass pg.solver({solver!r})")
    for namespace in getattr(solver, "__dict__", {}), vars(type(solver)):
        if "capabilities" in namespace and isinstance(
            declared := getattr(solver, "capabilities", None), Capabilities
        ):
            return declared
    # A subclass may add or override methods, so an inherited declaration only supplies defaults.
    defaults = getattr(solver, "capabilities", None)
    if not isinstance(defaults, Capabilities):
        defaults = Capabilities(tasks=())
    return replace(
        defaults,
        tasks=tuple(task for task in TASKS if hasattr(solver, task)),
        warm_start=_accepts_keyword(solver, "map", "start"),
        factor_marginals=_accepts_keyword(solver, "marginals", "factors"),
        requires_submodular=getattr(solver, "requires_submodular", defaults.requires_submodular),
        slow=getattr(solver, "slow", defaults.slow),
        stochastic=getattr(solver, "stochastic", defaults.stochastic),
    )


def _accepts_keyword(solver: object, task: str, keyword: str) -> bool:
    return hasattr(solver, task) and keyword in inspect.signature(getattr(solver, task)).parameters
