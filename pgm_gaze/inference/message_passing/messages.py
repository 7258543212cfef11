"""Messages between factors and variables, in log space."""

from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.jit import loop, unsigned
from pgm_gaze._utils.ragged import compute_lengths, compute_offsets, get_segment
from pgm_gaze.graph.arrays import GraphArrays, get_cardinality, get_table_size
from pgm_gaze.inference.core.logspace import add_in_log_space, compute_log_sum


class Messages(NamedTuple):
    """The messages of a batch. A *slot* is one variable of one factor: an index into `scope`."""

    start: Ints  # offsets into the two message arrays, by slot
    to_variable: Floats
    to_factor: Floats
    belief: Floats  # in the unary layout: the unary scores plus all messages to the variable


def create_messages(model: GraphArrays) -> Messages:
    """Return uniform messages, with the beliefs equal to the unary scores."""
    start = compute_offsets(compute_lengths(model.state_start)[model.scope])
    return Messages(start, np.zeros(start[-1]), np.zeros(start[-1]), model.unary.copy())


@loop
def compute_max_table_size(model: GraphArrays, first: int, last: int) -> int:
    """Return the scratch size that `compute_message` needs for ``range(first, last)`` graphs."""
    largest = 1
    for factor in range(model.factor_start[first], model.factor_start[last]):
        if model.potts[factor]:
            largest = max(largest, get_cardinality(model, model.scope[model.scope_start[factor]]))
        else:
            largest = max(largest, get_table_size(model, factor))
    return largest


@loop
def compute_message(
    model: GraphArrays,
    factor: int,
    target: int,
    maximise: bool,
    messages: Messages,
    terms: Floats,
    out: Floats,
) -> None:
    """Write the message from `factor` to the slot `target` to `out`.

    It sums, or maximises, the table plus the incoming messages over all other variables. `terms` is
    scratch.
    """
    first, last = model.scope_start[factor], model.scope_start[factor + 1]
    table, k = model.table_start[factor], len(out)
    if last - first == 2:
        incoming = get_segment(messages.to_factor, messages.start, first + (target == first))
        if model.potts[factor]:  # O(k), from prefix and suffix sums over the other states
            before = after = -np.inf
            for state in range(k):
                out[state], before = before, add_in_log_space(before, incoming[state], maximise)
            for state in range(k - 1, -1, -1):
                differ_score = add_in_log_space(out[state], after, maximise) + model.values[table]
                out[state] = add_in_log_space(incoming[state], differ_score, maximise)
                after = add_in_log_space(after, incoming[state], maximise)
            return
        target_stride, other_stride = (len(incoming), 1) if target == first else (1, k)
        for state in range(k):
            for other in range(len(incoming)):
                entry = table + state * target_stride + other * other_stride
                terms[other] = model.values[unsigned(entry)] + incoming[other]
            out[state] = compute_log_sum(terms[: len(incoming)], maximise)
        return
    n_terms = get_table_size(model, factor) // k
    for state in range(k):
        for term in range(n_terms):
            remainder, entry, stride, total = term, table, 1, 0.0
            for slot in range(last - 1, first - 1, -1):
                cardinality, label = get_cardinality(model, model.scope[slot]), state
                if slot != target:
                    remainder, label = divmod(remainder, cardinality)
                    total += messages.to_factor[messages.start[slot] + label]
                entry, stride = entry + label * stride, stride * cardinality
            terms[term] = total + model.values[entry]
        out[state] = compute_log_sum(terms[:n_terms], maximise)
