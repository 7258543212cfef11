"""Convert per-graph arrays to data frames in long format, with variable and state names."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd


def build_long_frame(
    arrays: Sequence[NDArray[np.generic]], axis_names: Sequence[str], value_name: str
) -> pd.DataFrame:
    """Return a row for each entry of `arrays`, which has one array per graph.

    The columns are `graph`, an index for each of `axis_names`, and `value_name`. If the arrays
    have one more axis than `axis_names`, they are grids, and "variable" becomes "row", "column".
    """
    import pandas as pd

    columns = ["graph", *axis_names]
    if not len(arrays):
        return pd.DataFrame(columns=[*columns, value_name], dtype=int)
    if np.ndim(arrays[0]) > len(axis_names):
        position = columns.index("variable")
        columns[position : position + 1] = "row", "column"
    graph_indices = np.arange(len(arrays)).repeat([np.size(array) for array in arrays])
    indices = np.hstack([np.indices(np.shape(a)).reshape(np.ndim(a), -1) for a in arrays])
    frame = pd.DataFrame(dict(zip(columns, [graph_indices, *indices], strict=True)))
    return frame.assign(**{value_name: np.concatenate(arrays, axis=None)})


def apply_names(
    frame: pd.DataFrame,
    names: Sequence[Hashable] | None,
    state_names: Mapping[Hashable, Sequence[Hashable]],
) -> pd.DataFrame:
    """Replace the indices in the columns `variable` and `state` by names, where there are any."""
    if names is not None:
        frame["variable"] = [names[index] for index in frame["variable"]]
    if state_names:
        frame["state"] = [
            state_names[variable][state] if variable in state_names else state
            for variable, state in zip(frame["variable"], frame["state"], strict=True)
        ]
    return frame
