"""The registry of solvers by name."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, Protocol, cast

from pgm_gaze._utils.parallel import share_with_workers
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import Solver, SolverLike, get_capabilities

# A built-in solver is "module:class", and is imported on first use.
_SOLVERS: dict[str, str | Callable[..., Solver]] = {
    "auto": "auto.dispatch:Auto",
    "enumeration": "exact.enumeration:Enumeration",
    "junction-tree": "exact.junction_tree:JunctionTree",
    "graph-cut": "cuts.graph_cut:GraphCut",
    "ilp": "external.ilp:ILP",
    "icm": "local.icm:ICM",
    "alpha-expansion": "cuts.expansion:AlphaExpansion",
    "qpbo": "cuts.qpbo:QPBO",
    "trws": "message_passing.trws:TRWS",
    "bp": "message_passing.bp:BeliefPropagation",
    "mean-field": "message_passing.mean_field:MeanField",
    "gibbs": "local.gibbs:Gibbs",
    "toulbar2": "external.toulbar2_backend:Toulbar2",
    "pgmpy-ve": "external.pgmpy_backends:PgmpyVariableElimination",
    "pgmpy-bp": "external.pgmpy_backends:PgmpyBeliefPropagation",
    "pgmpy-mplp": "external.pgmpy_backends:PgmpyMplp",
}


class HasSolvers(Protocol):
    """A model with a solver for MAP and one for marginals."""

    @property
    def inference(self) -> SolverLike: ...

    @property
    def marginals(self) -> SolverLike: ...


def register_solver(name: str, solver_class: Callable[..., Solver]) -> None:
    """Make a solver class available wherever a solver name is accepted.

    Parameters
    ----------
    name : str
        The name. It replaces an existing entry.
    solver_class : type
        A class with `map`, `marginals` or `sample`. Its options are its constructor's keywords.
    """
    _SOLVERS[name] = solver_class


@share_with_workers
def _capture_solvers() -> Callable[[], None]:
    return partial(_restore_solvers, dict(_SOLVERS))


def _restore_solvers(solvers: dict[str, str | Callable[..., Solver]]) -> None:
    _SOLVERS.update(solvers)


def solver_names(task: str | None = None) -> list[str]:
    """List the registered solvers.

    Parameters
    ----------
    task : str, optional
        List only the solvers that offer this task, such as "map", "marginals" or "sample".

    Returns
    -------
    list of str

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> pg.solver_names("sample")
    ['auto', 'junction-tree', 'gibbs']
    """
    return [
        name
        for name in _SOLVERS
        if task is None or task in get_capabilities(_load_solver_class(name)).tasks
    ]


def solver(name: str, **options: object) -> Any:
    """Create a solver by name.

    Parameters
    ----------
    name : str
        One of `solver_names`. Numeric options may follow it, as in "icm:restarts=10:seed=1".
    **options
        Constructor arguments. They override the options in `name`.

    Returns
    -------
    object
        An instance of the class that is registered under `name`.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> pg.solver("icm:restarts=10", seed=1)
    ICM(restarts=10, max_sweeps=1000, seed=1)
    """
    if not isinstance(name, str):
        raise InputError(f"expected a solver's name, not {name!r}")
    name, *settings = (part.strip() for part in name.split(":"))
    check_choice("solver", name, _SOLVERS)
    solver_class = _load_solver_class(name)
    for setting in settings:
        option, _, text = setting.partition("=")
        options.setdefault(option.replace("-", "_"), _parse_option_value(text, setting))
    parameters = inspect.signature(solver_class).parameters
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        for option in options:
            check_choice(f"option of {name}:", option, parameters)
    return solver_class(**options)


def create_solver(specification: SolverLike) -> Any:
    """Return a solver instance for a name, a class or an instance."""
    instance = solver(specification) if isinstance(specification, str) else specification
    return instance() if isinstance(instance, type) else instance


def resolve_solver(task: str, specification: SolverLike) -> Any:
    """Return a solver instance that offers `task`.

    Parameters
    ----------
    task : {"map", "marginals", "sample"}
    specification : str, solver or solver class

    Returns
    -------
    MapSolver, MarginalsSolver or Sampler

    Raises
    ------
    InputError
        If the name is unknown, or the solver does not offer `task`.
    """
    instance = create_solver(specification)
    if task not in get_capabilities(instance).tasks:
        raise InputError(
            f"the solver {specification!r} does not offer {task!r}. "
            f"These do: {', '.join(solver_names(task))}"
        )
    return instance


def run_task(task: str, specification: SolverLike, graph: FactorGraph) -> Any:
    """Solve `graph` for a task that is selected at run time.

    Parameters
    ----------
    task : {"map", "marginals", "sample"}
    specification : str, solver or solver class
    graph : FactorGraph

    Returns
    -------
    MapResult, MarginalsResult or SampleResult
    """
    return getattr(resolve_solver(task, specification), task)(graph)


def check_solvers(model: HasSolvers) -> None:
    """Raise InputError unless `model.inference` offers MAP and `model.marginals` marginals.

    Parameters
    ----------
    model : object
        Has the attributes `inference` and `marginals`, each a solver or its name.
    """
    resolve_solver("map", model.inference)
    resolve_solver("marginals", model.marginals)


def serialize_solver(specification: SolverLike) -> str:
    """Convert a solver to the text that `solver` parses, for a model file.

    Parameters
    ----------
    specification : str, solver or solver class
        Its class must be registered. The fields of a dataclass are written as options.

    Returns
    -------
    str
    """
    if isinstance(specification, str):
        return specification
    for name in _SOLVERS:
        if _load_solver_class(name) in (type(specification), specification):
            is_instance = dataclasses.is_dataclass(type(specification))
            options = dataclasses.asdict(cast(Any, specification)) if is_instance else {}
            return ":".join([name, *(f"{k}={v}" for k, v in options.items() if v is not None)])
    raise InputError(
        f"to save a model, first name its solver {specification!r} with register_solver"
    )


def _load_solver_class(name: str) -> Callable[..., Solver]:
    entry = _SOLVERS[name]
    if not isinstance(entry, str):
        return entry
    module, attribute = entry.split(":")
    return getattr(import_module(f"pgm_gaze.inference.{module}"), attribute)


def _parse_option_value(text: str, setting: str) -> float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        value = int(text) if text.isdecimal() else float(text)
        return int(value) if float(value).is_integer() else value
    except ValueError:
        raise InputError(
            f"a solver option must have the form NAME=NUMBER, not {setting!r}"
        ) from None
