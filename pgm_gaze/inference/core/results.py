"""The results of solvers. For a batch, every field has an entry for each graph."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.exceptions import InfeasibleError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.frames import apply_names, build_long_frame

if TYPE_CHECKING:
    import pandas as pd

# These depend on the graph at run time, so a static union would force a cast on every caller.
type PerGraph[Scalar] = Any  # a `Scalar`; for a batch, an array of shape (n_graphs,)
type Shaped[Array] = Any  # an `Array`; for a batch of mixed sizes, a list with one per graph


class VariableNames:
    """The names of a result's variables and states. They are attributes, not tuple fields."""

    names: tuple[Hashable, ...] | None = None
    state_names: Mapping[Hashable, Sequence[Hashable]] = {}

    def attach_names(self, graph: FactorGraph) -> Self:
        """Record the variable and state names of `graph`, and return this result."""
        self.names, self.state_names = graph.names, graph.state_names
        return self

    def _finalise_frame(self, frame: pd.DataFrame, is_batch: bool) -> pd.DataFrame:
        frame = apply_names(frame, self.names, self.state_names)
        return frame if is_batch else frame.drop(columns="graph")

    def _build_label_frame(self, labels: Shaped[Ints], is_batch: bool, *axes: str) -> pd.DataFrame:
        frame = build_long_frame(labels if is_batch else [labels], [*axes, "variable"], "state")
        return self._finalise_frame(frame, is_batch)

    if not TYPE_CHECKING:  # type checkers keep the named tuple's signature

        def _replace(self, /, **fields):
            result = super()._replace(**fields)
            vars(result).update(vars(self))
            return result

        __replace__ = _replace


class _MapFields(NamedTuple):
    labels: Shaped[Ints]
    score: PerGraph[float]
    bound: PerGraph[float]
    exact: PerGraph[bool]
    feasible: PerGraph[bool]
    converged: PerGraph[bool]
    method: PerGraph[str] = ""


class MapResult(VariableNames, _MapFields):
    """The result of a solver's `map`: a named tuple, with the graph's `names` and `state_names`.

    For a batch, each field has a leading axis of graphs; `labels` is a list if their sizes differ.

    Parameters
    ----------
    labels : ndarray of int, of shape graph.shape
        The best labelling found, as state indices.
    score : float
        The graph's score for `labels`.
    bound : float
        An upper bound on the score of any labelling; inf where none was proved.
    exact : bool
        Whether `labels` is proved optimal.
    feasible : bool
        Whether `score` is finite.
    converged : bool
        Whether the solver terminated before its iteration limit and the time limit.
    method : str
        The solvers that ran, joined by "+", where the solver selects among several.
    """

    def to_frame(self) -> pd.DataFrame:
        """Convert the labels to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each variable, with the columns `variable` (`row` and `column` for a grid)
            and `state`, which hold names where the graph has them. A batch adds `graph`.

        Examples
        --------
        >>> import pgm_gaze as pg
        >>> graph = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5, names=["sky", "sea"])
        >>> pg.ICM(restarts=5).map(graph).to_frame()
          variable  state
        0      sky      0
        1      sea      0
        """
        return self._build_label_frame(self.labels, np.ndim(self.exact) > 0)


class _MarginalsFields(NamedTuple):
    marginals: Shaped[Floats]
    log_z: PerGraph[float]
    exact: PerGraph[bool]
    converged: PerGraph[bool]
    method: PerGraph[str] = ""
    factors: Floats | Any = None


class MarginalsResult(VariableNames, _MarginalsFields):
    """The result of a solver's `marginals`: a named tuple, with `names` and `state_names`.

    For a batch, each field but `factors` has a leading axis of graphs; `marginals` is a list if
    their sizes differ.

    Parameters
    ----------
    marginals : ndarray of shape graph.shape + (n_states,)
        The probability of each state; 0 past a variable's last state.
    log_z : float
        The natural logarithm of the sum of exp(score) over all labellings.
    exact : bool
        Whether `marginals` and `log_z` are exact up to rounding.
    converged : bool
        Whether the solver terminated before its iteration limit and the time limit.
    method : str
        The solvers that ran, joined by "+", where the solver selects among several.
    factors : ndarray of shape (n_entries,) or None
        With ``factors=True``, the probability of each entry of each factor's table, in order.
        A Potts edge has one entry: the probability that its labels differ.
    """

    cardinalities: Ints | None = None

    def attach_names(self, graph: FactorGraph) -> Self:
        """Record the names and the cardinalities of `graph`, and return this result."""
        self.cardinalities = graph.cardinalities if graph.grid_data is None else None
        return super().attach_names(graph)

    def to_frame(self) -> pd.DataFrame:
        """Convert the marginals to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each state of each variable, with the columns of `MapResult.to_frame`
            and `probability`.
        """
        is_batch = np.ndim(self.exact) > 0
        marginals = self.marginals if is_batch else [self.marginals]
        frame = build_long_frame(marginals, ["variable", "state"], "probability")
        if self.cardinalities is not None and len(frame):  # drop the padding
            width = len(frame) // len(self.cardinalities)
            frame = frame[frame["state"] < self.cardinalities.repeat(width)].reset_index(drop=True)
        return self._finalise_frame(frame, is_batch)


class _SampleFields(NamedTuple):
    samples: Shaped[Ints]
    exact: PerGraph[bool]
    method: PerGraph[str] = ""


class SampleResult(VariableNames, _SampleFields):
    """The result of a solver's `sample`: a named tuple, with `names` and `state_names`.

    Parameters
    ----------
    samples : ndarray of int, of shape (n,) + graph.shape
        The labellings drawn. A batch has one such array for each graph.
    exact : bool
        Whether they are independent draws from the graph's distribution.
    method : str
        The solver that ran, where the solver selects among several.
    """

    def to_frame(self) -> pd.DataFrame:
        """Convert the samples to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each variable of each sample, with the columns of `MapResult.to_frame`
            and `sample`.
        """
        return self._build_label_frame(self.samples, np.ndim(self.exact) > 0, "sample")


class _KBestFields(NamedTuple):
    labels: Shaped[Ints]
    scores: Shaped[Floats]


class KBestResult(VariableNames, _KBestFields):
    """The result of `Enumeration.k_best`: a named tuple, with `names` and `state_names`.

    Parameters
    ----------
    labels : ndarray of int, of shape (n_labellings,) + graph.shape
        Up to k feasible labellings, best first. A batch has a list with an array for each graph.
    scores : ndarray of shape (n_labellings,)
        Their scores; for a batch, a list likewise.
    """

    def to_frame(self) -> pd.DataFrame:
        """Convert the labellings to a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each variable of each labelling, with the columns of `MapResult.to_frame`
            and `rank`, which is 0 for the best.
        """
        return self._build_label_frame(self.labels, isinstance(self.labels, list), "rank")


def broadcast_per_graph(graph: FactorGraph, values: ArrayLike) -> Any:
    """Return `values` as an array of shape (n_graphs,) for a batch, and else as a scalar."""
    if graph.is_batch:
        return np.broadcast_to(values, graph.n_graphs).copy()
    return np.asarray(values).item()


def certify_optimality(score: Floats, bound: ArrayLike, exact: ArrayLike) -> tuple[Floats, Bools]:
    """Return `bound` and `exact`, updated where `score` reaches the bound up to rounding."""
    # The cap keeps a large constant in the score from hiding a real gap.
    slack = 1e-9 + np.minimum(1e-12 * np.abs(score), 1e-5)
    exact = np.logical_or(exact, score + slack >= np.asarray(bound))
    return np.where(exact, score, bound), exact


def build_map_result(
    graph: FactorGraph,
    labels: Ints,
    *,
    exact: ArrayLike = False,
    converged: ArrayLike = True,
    bound: ArrayLike = np.inf,
) -> MapResult:
    """Score flat labels and assemble the result. The score never comes from the solver.

    Parameters
    ----------
    graph : FactorGraph
    labels : ndarray of shape (n_variables,)
        A valid state index for each variable, across the batch.
    exact, converged, bound : scalar or array-like of shape (n_graphs,)
        As in `MapResult`. A score that reaches `bound` is marked exact.

    Returns
    -------
    MapResult
    """
    score = graph.flat_scores(labels)
    bound, exact = certify_optimality(score, bound, exact)
    fields = (
        broadcast_per_graph(graph, field)
        for field in (score, bound, exact, score > -np.inf, converged)
    )
    return MapResult(graph.unflatten(labels), *fields).attach_names(graph)


def build_marginals_result(
    graph: FactorGraph,
    probabilities: Floats,
    log_z: Floats,
    factor_marginals: Floats | None = None,
    *,
    exact: ArrayLike = False,
    converged: ArrayLike = True,
) -> MarginalsResult:
    """Reshape flat marginals and assemble the result.

    Parameters
    ----------
    graph : FactorGraph
    probabilities : ndarray of shape (n_states,)
        In the layout of ``graph.arrays.unary``.
    log_z : ndarray of shape (n_graphs,)
    factor_marginals : ndarray of shape (n_entries,), optional
    exact, converged : bool or array-like of shape (n_graphs,)

    Returns
    -------
    MarginalsResult

    Raises
    ------
    InfeasibleError
        If any `log_z` is -inf.
    """
    check_feasible(graph, log_z)
    cardinalities = graph.cardinalities
    max_cardinality = cardinalities.max(initial=1)
    if probabilities.size == len(cardinalities) * max_cardinality:
        rows = probabilities.reshape(-1, max_cardinality)
    else:
        rows = np.zeros((len(cardinalities), max_cardinality))
        rows[np.arange(max_cardinality) < cardinalities[:, None]] = probabilities
    log_z, exact, converged = (broadcast_per_graph(graph, f) for f in (log_z, exact, converged))
    result = MarginalsResult(graph.unflatten(rows), log_z, exact, converged, "", factor_marginals)
    return result.attach_names(graph)


def build_sample_result(graph: FactorGraph, labels: Ints, exact: ArrayLike) -> SampleResult:
    """Assemble the result from `labels` of shape (n_samples, n_variables across the batch)."""
    by_variable = graph.unflatten(labels.T)
    samples = (
        [part.T for part in by_variable]
        if graph.shape is None
        else np.moveaxis(np.asarray(by_variable), -1, int(graph.is_batch))
    )
    return SampleResult(samples, broadcast_per_graph(graph, exact)).attach_names(graph)


def describe_graph(graph: FactorGraph, index: int | np.integer) -> str:
    """Return how an error message refers to graph `index`."""
    return f"graph {index} of the batch" if graph.is_batch else "the graph"


def check_feasible(graph: FactorGraph, log_z: Floats) -> None:
    """Raise InfeasibleError if the `log_z` of any graph is -inf."""
    if (log_z == -np.inf).any():
        raise InfeasibleError(
            f"{describe_graph(graph, log_z.argmin())} has no probabilities: "
            "its forbidden states and evidence leave no labelling"
        )
