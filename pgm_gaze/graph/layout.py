"""The variables of a graph or a batch: their counts, their names, and the shape of labels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pgm_gaze._utils.array_types import Ints
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.checks import NestedArray, check_shape, convert_indices, count_axes, is_pandas

if TYPE_CHECKING:
    import pandas as pd

type StateNames = Mapping[Hashable, Sequence[Hashable]]


@dataclass(frozen=True, eq=False)
class VariableLayout:
    """The variables of a `FactorGraph`, without its factors and scores.

    A result can store `graph.layout` to name its rows without keeping the tables in memory.

    Attributes
    ----------
    sizes : ndarray of shape (n_graphs,)
        Number of variables in each graph.
    cardinalities : ndarray of shape (n_variables,)
        Number of states of each variable, across the batch.
    shape : tuple of int or None
        Shape of a labelling, or None for a batch of mixed sizes.
    is_batch : bool
        Whether labels and results have a leading axis for the graphs.
    grid_shape : tuple of int or None
        ``(h, w)`` for a grid, otherwise None.
    names : tuple or None
        Variable names, which all graphs of a batch share.
    state_names : mapping
        State names, keyed by variable name. A variable with unnamed states has no entry.
    """

    sizes: Ints
    cardinalities: Ints
    shape: tuple[int, ...] | None
    is_batch: bool
    grid_shape: tuple[int, ...] | None
    names: tuple[Hashable, ...] | None
    state_names: StateNames

    def list_variable_names(self) -> list[Hashable]:
        """List the key by which evidence refers to each variable.

        Returns
        -------
        list of length n_variables
            Across the batch: the variable's name, ``(row, column)`` on a grid, and otherwise
            its index within its graph.
        """
        if self.grid_shape is not None:
            return [pixel for _ in self.sizes for pixel in np.ndindex(self.grid_shape)]
        return [name for size in self.sizes for name in self.names or range(size)]

    def list_state_names(self) -> list[Sequence[Hashable]]:
        """List the state names of each variable.

        Returns
        -------
        list of length n_variables
            Across the batch: the variable's state names, or ``range(cardinality)`` by default.
        """
        variables = zip(self.list_variable_names(), self.cardinalities.tolist(), strict=True)
        return [self.state_names.get(name, range(cardinality)) for name, cardinality in variables]

    def describe_variable(self, variable: int | np.integer) -> str:
        """Describe a variable for an error message, from its index across the batch."""
        graph_index = self.sizes.cumsum().searchsorted(variable, side="right")
        suffix = f" of graph {graph_index}" if self.is_batch else ""
        return f"variable {self.list_variable_names()[variable]!r}{suffix}"

    def flatten_labels(self, labels: NestedArray, argument: str, min_label: int) -> Ints:
        """Validate labels and copy them into a flat array; see `FactorGraph.flat_labels`."""
        if self.grid_shape is None and is_pandas(labels, "Series", "DataFrame"):
            labels = self._align_labels(labels, argument)
        if self.shape is not None:
            array = convert_indices(labels, argument)
            check_shape(array, argument, self.shape, self.shape[int(self.is_batch) :])
            flat_labels = np.broadcast_to(array, self.shape).flatten()
        elif count_axes(labels) == 2 and list(map(np.size, labels)) == self.sizes.tolist():
            flat_labels = convert_indices(np.concatenate(labels), argument)
        else:
            raise InputError(
                f"{argument} must be a list of {len(self.sizes)} arrays, with lengths {self.sizes}"
            )
        self.check_label_range(flat_labels, argument, min_label)
        return flat_labels

    def check_label_range(self, labels: Ints, argument: str, min_label: int) -> None:
        """Raise InputError unless ``min_label <= labels < cardinalities``."""
        for variable in np.flatnonzero((labels < min_label) | (labels >= self.cardinalities)):
            raise InputError(
                f"{argument}: {self.describe_variable(variable)} has the states "
                f"0 to {self.cardinalities[variable] - 1}, not {labels[variable]}"
            )

    def _align_labels(self, labels: pd.Series | pd.DataFrame, argument: str) -> NestedArray:
        """Reorder a Series by its index, or a data frame by its columns, into variable order."""
        keys, variables = list(labels.keys()), list(self.names or range(self.sizes.max(initial=0)))
        if len(keys) == len(variables) and set(keys) == set(variables):
            return np.asarray(labels)[..., labels.keys().get_indexer(variables)]
        if keys != list(range(len(keys))):
            raise InputError(
                f"{argument} is indexed by {keys[:5]}; expected the variables {variables[:5]}"
            )
        return labels
