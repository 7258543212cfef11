"""Convert every form of evidence to one mask of allowed states."""

from collections.abc import Hashable, Iterator, Mapping, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_gaze._utils.array_types import Bools, Ints
from pgm_gaze._utils.ragged import compute_offsets
from pgm_gaze.exceptions import InfeasibleError, InputError
from pgm_gaze.graph.checks import NestedArray, check_shape, count_axes, is_missing, is_pandas
from pgm_gaze.graph.layout import VariableLayout
from pgm_gaze.graph.states import UNOBSERVED as UNOBSERVED
from pgm_gaze.graph.states import resolve_state

if TYPE_CHECKING:
    import pandas as pd

type KeyedEvidence = Mapping[Any, Any] | pd.Series | pd.DataFrame
type Evidence = KeyedEvidence | NestedArray


def build_state_mask(layout: VariableLayout, evidence: Evidence) -> Bools:
    """Mark the states that `evidence` allows.

    Parameters
    ----------
    layout : VariableLayout
        The variables that `evidence` refers to.
    evidence : mapping, pandas.Series, pandas.DataFrame or array-like
        See `FactorGraph.given`.

    Returns
    -------
    ndarray of bool, of shape (n_states,)
        In the order of `GraphArrays.unary`. Every variable has at least one allowed state.
    """
    # On a grid, a data frame is an image of labels.
    keyed_classes = ["Series"] if layout.grid_shape else ["Series", "DataFrame"]
    if isinstance(evidence, Mapping) or is_pandas(evidence, *keyed_classes):
        return _convert_keyed_evidence(layout, evidence)
    if (mask := _convert_boolean_mask(layout, evidence)) is not None:
        check_feasible_states(layout, mask, "the evidence mask is False for every state of")
        return mask
    labels = layout.flatten_labels(_fill_missing_labels(evidence), "evidence", UNOBSERVED)
    return _encode_labels(layout, labels)


def check_feasible_states(layout: VariableLayout, state_mask: Bools, message: str) -> None:
    """Raise InfeasibleError, with `message` and the variable, if a variable has no True state."""
    has_state = np.logical_or.reduceat(state_mask, compute_offsets(layout.cardinalities)[:-1])
    if not has_state.all():
        raise InfeasibleError(f"{message} {layout.describe_variable(has_state.argmin())}")


def _encode_labels(layout: VariableLayout, labels: Ints) -> Bools:
    """One-hot encode flat labels. An unobserved variable allows all of its states."""
    is_observed, cardinalities = labels != UNOBSERVED, layout.cardinalities
    mask = (~is_observed).repeat(cardinalities)
    mask[(cardinalities.cumsum() - cardinalities + labels)[is_observed]] = True
    return mask


def _fill_missing_labels(labels: Any) -> Any:
    """Replace NaN and None with UNOBSERVED in a scalar, an array or nested lists."""
    if isinstance(labels, list | tuple):
        return [_fill_missing_labels(part) for part in labels]
    if isinstance(labels, int) or not np.ndim(labels):
        return UNOBSERVED if is_missing(labels) else labels
    array = np.asarray(labels)
    if array.dtype == object:
        return _fill_missing_labels(array.tolist())
    return np.where(np.isnan(array), UNOBSERVED, array) if array.dtype.kind == "f" else array


def _convert_boolean_mask(layout: VariableLayout, evidence: NestedArray) -> Bools | None:
    """Flatten a boolean mask of states. Return None if `evidence` holds labels instead."""
    cardinalities = layout.cardinalities
    try:
        mask = np.asarray(evidence)
    except ValueError:
        return _convert_ragged_mask(layout, evidence)
    if mask.dtype != bool:
        return None
    state_count = int(cardinalities.max(initial=1))
    label_shapes = []
    if layout.shape is not None:
        label_shapes = [layout.shape, layout.shape[int(layout.is_batch) :]]
    mask_shapes = [(*shape, state_count) for shape in (*label_shapes, cardinalities.shape)]
    mask_shapes.append((int(cardinalities.sum()),))
    check_shape(mask, "boolean evidence", *mask_shapes, *label_shapes)
    if mask.shape not in mask_shapes:
        return None
    if mask.shape in label_shapes and state_count > 1:
        raise InputError(
            f"boolean evidence of shape {mask.shape} is ambiguous: pass labels as integers, "
            f"or a state mask with the full shape {mask_shapes[0]}"
        )
    if mask.ndim == 1:
        return mask
    if mask.size < len(cardinalities) * state_count:  # one mask for all graphs of the batch
        mask = np.broadcast_to(mask, mask_shapes[0])
    return mask.reshape(-1, state_count)[np.arange(state_count) < cardinalities[:, None]]


def _convert_ragged_mask(layout: VariableLayout, parts: NestedArray) -> Bools | None:
    """Flatten a list with a mask for each graph of a batch, or for each variable of one graph."""
    try:
        mask, lengths = np.concatenate(parts), list(map(len, parts))
    except TypeError, ValueError:
        return None
    if mask.dtype != bool or count_axes(parts) != 2 + layout.is_batch:
        return None
    expected = layout.sizes if layout.is_batch else layout.cardinalities
    if lengths != expected.tolist():
        raise InputError(
            f"the evidence masks have lengths {np.array(lengths)}; expected {expected}"
        )
    return _convert_boolean_mask(layout, mask)


def _convert_keyed_evidence(layout: VariableLayout, evidence: KeyedEvidence) -> Bools:
    """Build the state mask of a mapping, a Series or a data frame."""
    labels = np.full(len(layout.cardinalities), UNOBSERVED)
    state_sets: list[tuple[Ints, list[int]]] = []
    is_labelling = not isinstance(evidence, Mapping)
    for variables, name, value in _iterate_observations(layout, evidence):
        state_names = layout.state_names.get(name, ())
        if not isinstance(value, Set) or (isinstance(value, frozenset) and value in state_names):
            labels[variables] = resolve_state(name, value, state_names, is_labelling)
            continue
        states = [resolve_state(name, state, state_names, False) for state in value]
        if min(states, default=UNOBSERVED) == UNOBSERVED:
            raise InputError(
                f"evidence: the state set of variable {name!r} is {value!r}; "
                "expected at least one state and no missing value"
            )
        labels[variables] = max(states)  # the range check then covers the whole set
        state_sets.append((variables, states))
    layout.check_label_range(labels, "evidence", UNOBSERVED)
    mask = _encode_labels(layout, labels)
    state_start = layout.cardinalities.cumsum() - layout.cardinalities
    for variables, states in state_sets:
        mask[np.add.outer(state_start[variables], states)] = True
    return mask


def _iterate_observations(
    layout: VariableLayout, evidence: KeyedEvidence
) -> Iterator[tuple[Ints, Hashable, object]]:
    """Yield ``(indices across the batch, variable name, value)`` for each item or cell."""
    graph_start = layout.sizes.cumsum() - layout.sizes
    is_frame = is_pandas(evidence, "DataFrame")
    if is_frame and len(evidence) != len(graph_start):
        raise InputError(
            f"evidence has {len(evidence)} rows; expected {len(graph_start)}, one for each graph"
        )
    index_by_name = {name: index for index, name in enumerate(layout.names or ())}
    seen_indices: set[int] = set()
    for name, value in evidence.items():
        index = _find_variable_index(layout, name, index_by_name)
        if index in seen_indices:
            raise InputError(f"evidence: variable {name!r} is specified more than once")
        seen_indices.add(index)
        if is_frame:
            for variable, cell in zip(graph_start + index, value, strict=True):
                yield variable, name, cell
        else:
            yield graph_start + index, name, value


def _find_variable_index(
    layout: VariableLayout, name: Any, index_by_name: Mapping[Hashable, int]
) -> int:
    try:
        if layout.names is not None:
            return index_by_name[name]
        if isinstance(name, tuple) and layout.grid_shape is not None:
            return int(np.ravel_multi_index(name, layout.grid_shape))
        return int(np.ravel_multi_index((name,), (layout.sizes.min(),)))
    except KeyError, TypeError, ValueError:
        raise InputError(f"evidence: the graph has no variable {name!r}") from None
