"""The storage of a factor graph, and the members of `FactorGraph` that solvers use."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.ragged import compute_lengths
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.arrays import (
    Adjacency,
    GraphArrays,
    build_adjacency,
    compute_total_scores,
    count_large_scores,
    expand_table,
    freeze_arrays,
)
from pgm_gaze.graph.checks import NestedArray, check_shape, convert_scores
from pgm_gaze.graph.evidence import Evidence, build_state_mask, check_feasible_states
from pgm_gaze.graph.general import select_graphs
from pgm_gaze.graph.grid import Grid, build_grid_arrays, compute_grid_scores
from pgm_gaze.graph.layout import StateNames, VariableLayout
from pgm_gaze.graph.simplify import find_feasible_states, merge_repeated_factors


class BaseFactorGraph:
    """The operations on an existing graph. `FactorGraph` adds the constructors and conversions.

    Parameters
    ----------
    data : GraphArrays or Grid
        Valid, read-only arrays. They are neither checked nor copied.
    is_batch : bool
        If False, `data` must hold exactly one graph.
    names : iterable of hashable, optional
        Variable names, which all graphs of a batch share.
    state_names : mapping, optional
        State names, keyed by variable name.
    """

    def __init__(
        self,
        data: GraphArrays | Grid,
        is_batch: bool = False,
        names: Iterable[Hashable] | None = None,
        state_names: StateNames | None = None,
    ) -> None:
        if not isinstance(data, GraphArrays | Grid):
            raise InputError("build a graph with FactorGraph.pairwise, .from_factors or .grid")
        self._data, self.is_batch, self.state_names = data, is_batch, dict(state_names or {})
        self.names = None if names is None else tuple(names)
        if self.names is not None and (
            len(set(self.names)) != len(self.names) or (self.sizes != len(self.names)).any()
        ):
            raise InputError(
                f"names has {len(self.names)} entries, {len(set(self.names))} of them distinct; "
                "expected one distinct name for each variable of a graph"
            )

    @cached_property
    def arrays(self) -> GraphArrays:
        """GraphArrays: The flat arrays. A grid builds them on first access."""
        return build_grid_arrays(self._data) if isinstance(self._data, Grid) else self._data

    @property
    def grid_data(self) -> Grid | None:
        """Grid or None: The image-shaped arrays, if the graph is a grid."""
        return self._data if isinstance(self._data, Grid) else None

    @cached_property
    def links(self) -> Adjacency:
        """Adjacency: The factors of each variable."""
        return build_adjacency(self.arrays)

    @property
    def score_arrays(self) -> tuple[Floats, ...]:
        """tuple of ndarray: ``(unary, values)``, or a grid's ``(unary, right, down)``."""
        return self.grid_data or (self.arrays.unary, self.arrays.values)

    @cached_property
    def has_large_scores(self) -> bool:
        """bool: Whether any finite score has a magnitude of at least `LARGE_SCORE`."""
        return any(count_large_scores(scores.ravel()) for scores in self.score_arrays)

    @cached_property
    def sizes(self) -> Ints:
        """ndarray of shape (n_graphs,): The number of variables in each graph."""
        if isinstance(self._data, Grid):
            n_graphs, h, w, _ = self._data.unary.shape
            return np.full(n_graphs, h * w)
        return compute_lengths(self._data.graph_start)

    @property
    def cardinalities(self) -> Ints:
        """ndarray of shape (n_variables,): Each variable's number of states, across the batch."""
        if isinstance(self._data, Grid):
            return np.full(self.sizes.sum(), self._data.unary.shape[-1])
        return compute_lengths(self._data.state_start)

    @property
    def n_graphs(self) -> int:
        """int: The number of graphs, which is 1 unless the graph is a batch."""
        return len(self.sizes)

    @cached_property
    def shape(self) -> tuple[int, ...] | None:
        """tuple or None: The shape of a labelling.

        It is ``(n,)``, or ``(h, w)`` for a grid, after a leading ``n_graphs`` for a batch. A batch
        of mixed sizes has None: its labelling is a list with an array for each graph.
        """
        if isinstance(self._data, Grid):
            return self._data.unary.shape[0 if self.is_batch else 1 : 3]
        size = int(self.sizes[0]) if self.n_graphs else 0
        if not self.is_batch:
            return (size,)
        return (self.n_graphs, size) if (self.sizes == size).all() else None

    @cached_property
    def layout(self) -> VariableLayout:
        """VariableLayout: The sizes, names and state names of the variables, without the scores."""
        grid_shape = None if self.grid_data is None else self.grid_data.unary.shape[1:3]
        shapes = self.shape, self.is_batch, grid_shape
        return VariableLayout(self.sizes, self.cardinalities, *shapes, self.names, self.state_names)

    def __len__(self) -> int:
        """Return the number of graphs in a batch. A single graph, like a scalar, has no length."""
        if not self.is_batch:
            raise TypeError("a single FactorGraph has no len(); use its n_graphs or sizes")
        return self.n_graphs

    def __bool__(self) -> bool:
        """Return False for an empty batch only."""
        return self.n_graphs > 0

    def __iter__(self) -> Iterator[Self]:
        """Iterate over the graphs of a batch. A single graph yields one graph."""
        return (self[index] for index in range(self.n_graphs))

    def __getitem__(self, key: int | np.integer | slice | NestedArray) -> Self:
        """Select one graph by index, or a batch by slice, index array or boolean mask."""
        selection = np.arange(self.n_graphs)[key]
        indices = np.atleast_1d(selection)
        if isinstance(self._data, Grid):
            grid = freeze_arrays(Grid(*(scores[indices] for scores in self._data)))
            return type(self)(grid, selection.ndim > 0)
        model = select_graphs(self._data, indices)
        return type(self)(model, selection.ndim > 0, self.names, self.state_names)

    def __repr__(self) -> str:
        prefix = "<FactorGraph: " + (f"{self.n_graphs} graphs, " if self.is_batch else "")
        if isinstance(self._data, Grid):
            _, h, w, k = self._data.unary.shape
            return f"{prefix}{h}x{w} grid, {k} states>"
        return f"{prefix}{self.sizes.sum()} variables, {len(self._data.potts)} factors>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the read-only flags, which pickling and deep copying discard."""
        vars(self).update(state)
        freeze_arrays((*self._data, *state.get("arrays", ())))

    def _replace_data(self, data: GraphArrays | Grid) -> Self:
        """Build a graph with the same variables and names from other read-only arrays."""
        return type(self)(data, self.is_batch, self.names, self.state_names)

    def refuse_batch(self, target: str) -> None:
        """Raise InputError for a batch; `target` names the format that holds only one graph."""
        if self.is_batch:
            raise InputError(f"{target} holds one graph; select one from the batch with batch[i]")

    def factors(self) -> Iterator[tuple[tuple[int, ...], Floats]]:
        """Iterate over the factors: first one unary factor for each variable, then the others.

        Yields
        ------
        scope : tuple of int
            Variable indices, across the batch.
        table : ndarray
            Log-potentials, with one axis for each variable of `scope`. It may be read-only.
        """
        model = self.arrays
        for variable in range(len(model.state_start) - 1):
            yield (variable,), model.unary[slice(*model.state_start[variable : variable + 2])]
        for factor in range(len(model.potts)):
            scope, table = expand_table(model, factor)
            yield tuple(scope.tolist()), table

    def score(self, labels: NestedArray) -> Any:
        """Compute the sum of the log-potentials that a labelling selects.

        Parameters
        ----------
        labels : array-like or pandas.Series
            State indices, of the graph's `shape`. Labels without the batch axis apply to every
            graph. A Series is aligned by its index.

        Returns
        -------
        float, or ndarray of shape (n_graphs,) for a batch
            -inf for a forbidden labelling.
        """
        scores = self.flat_scores(self.flat_labels(labels))
        return scores if self.is_batch else scores.item()

    def flat_scores(self, labels: Ints) -> Floats:
        """Compute each graph's score without validating `labels`.

        Parameters
        ----------
        labels : ndarray of int64, of shape (n_variables,)

        Returns
        -------
        ndarray of shape (n_graphs,)
        """
        if isinstance(self._data, Grid):
            return compute_grid_scores(self._data, labels)
        return compute_total_scores(self._data, labels)

    def flat_labels(self, labels: ArrayLike | NestedArray, argument: str = "labels") -> Ints:
        """Validate a labelling and copy it into a flat array.

        Parameters
        ----------
        labels : array-like or pandas.Series
            As for `score`.
        argument : str
            The name of `labels` in error messages.

        Returns
        -------
        ndarray of int64, of shape (n_variables,)
        """
        return self.layout.flatten_labels(cast("NestedArray", labels), argument, min_label=0)

    def flatten(self, values: NestedArray) -> NDArray[Any]:
        """Reshape a result's labels or marginals to one row for each variable, unvalidated.

        Parameters
        ----------
        values : ndarray or list of ndarray
            Its leading axes are `shape`. If that is None, there is an array for each graph.

        Returns
        -------
        ndarray of shape (n_variables, ...)
        """
        if self.shape is None:
            return np.concatenate(values)
        return np.reshape(values, (self.sizes.sum(), *np.shape(values)[len(self.shape) :]))

    def unflatten(self, rows: NDArray[Any]) -> NDArray[Any] | Sequence[NDArray[Any]]:
        """Reshape an array with one row for each variable like a result; the inverse of `flatten`.

        Parameters
        ----------
        rows : ndarray of shape (n_variables, ...)

        Returns
        -------
        ndarray or list of ndarray
            Its leading axes are `shape`. If that is None, there is a view for each graph.
        """
        if self.shape is not None:
            return rows.reshape(self.shape + rows.shape[1:])
        offsets = self.arrays.graph_start.tolist()
        return [rows[start:stop] for start, stop in zip(offsets, offsets[1:], strict=False)]

    def merged(self) -> Self:
        """Sum the factors that have the same variables.

        Returns
        -------
        FactorGraph
            An equivalent graph in flat form, also for a grid.
        """
        return self._replace_data(merge_repeated_factors(self.arrays)[0])

    def transform_scores(self, function: Callable[[Floats], Floats]) -> Self:
        """Apply an elementwise function to every stored score.

        Parameters
        ----------
        function : callable
            It must return a new array and map 0 to 0, since a Potts diagonal is not stored.

        Returns
        -------
        FactorGraph
        """
        scores = freeze_arrays(tuple(map(function, self.score_arrays)))
        if isinstance(self._data, Grid):
            return self._replace_data(Grid(*scores))
        return self._replace_data(self._data._replace(unary=scores[0], values=scores[1]))

    def with_unary(self, unary: ArrayLike) -> Self:
        """Replace the unary scores, and with them any evidence. The factors are not copied.

        Parameters
        ----------
        unary : array-like
            Of the graph's `shape` plus an axis for the k states, or of shape (n_variables, k).
            For mixed cardinalities, the concatenated scores of all variables.

        Returns
        -------
        FactorGraph
        """
        scores, old_scores = convert_scores(unary, "unary"), self._data.unary
        count, size = int(self.sizes.sum()), old_scores.size
        shapes = [(count,), self.shape or (count,)] if count and size % count == 0 else []
        check_shape(scores, "unary", *((*shape, size // count) for shape in shapes), (size,))
        scores.setflags(write=False)
        graph = self._replace_data(self._data._replace(unary=scores.reshape(old_scores.shape)))
        if "links" in vars(self):  # the cached adjacency does not depend on the scores
            graph.links = self.links
        return graph

    def given(self, evidence: Evidence) -> Self:
        """Condition on evidence: set the unary score of every state that it excludes to -inf.

        Parameters
        ----------
        evidence : mapping, pandas.Series, pandas.DataFrame or array-like
            One of the following. NaN and None mean unobserved.

            - A mapping or a Series from variable to a state or a set of states. It applies to
              each graph of a batch. A variable is its name, or its index if there are no names;
              on a grid it is ``(row, column)``. A state is its name or its index.
            - A data frame of such values, with a row for each graph and a column for each
              observed variable.
            - State indices of the graph's `shape`, with -1 for unobserved.
            - A boolean mask of allowed states, shaped like the unary scores or the marginals.
              Without the batch axis it applies to each graph, unless that shape equals `shape`,
              which is ambiguous and raises InputError.

        Returns
        -------
        FactorGraph
            It has the same variables and shares the factors.

        Raises
        ------
        InfeasibleError
            If arc consistency shows that no labelling agrees with the evidence.

        Examples
        --------
        >>> import pgm_gaze as pg
        >>> graph = pg.FactorGraph.potts([[0, 1, 2], [0, 0, 0]], [(0, 1)], 1, names="ab")
        >>> graph.given({"a": {0, 2}, "b": 1}).arrays.unary.reshape(2, 3)
        array([[  0., -inf,   2.],
               [-inf,   0., -inf]])
        """
        state_mask = build_state_mask(self.layout, evidence)
        graph = self.with_unary(np.where(state_mask, self._data.unary.ravel(), -np.inf))
        if any(scores.min(initial=0) == -np.inf for scores in self.score_arrays):
            check_feasible_states(
                self.layout,
                find_feasible_states(graph.arrays, graph.links),
                "the evidence contradicts the model's forbidden states: no state is feasible for",
            )
        return graph
