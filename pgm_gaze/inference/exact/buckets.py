"""The junction tree's kernels: messages pass up a bucket tree, and probabilities pass down.

A clique's table is never stored. It is built one tile at a time from its *inputs*, which are the
model's tables and the children's messages. A tile has a row for each state of the eliminated
variable, and a column for each labelling of the separator's last, *inner*, variables. The *outer*
variables select the tile. The algorithm is that of Kask, Dechter, Larrosa and Dechter (2005).
"""

from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import inline, kernel, loop, unsigned
from pgm_gaze._utils.ragged import get_segment
from pgm_gaze.inference.core.logspace import approximate_exp, approximate_log
from pgm_gaze.inference.core.random import Streams, draw_state

MAX_TILE_ENTRIES = 4096

# How an input's entries map to a tile.
STATIC = 0  # no outer variable: equal in every tile
SCALAR = 1  # no inner variable: one number for each row
DIRECT = 2  # a row of the tile is contiguous in the input
GATHER = 3  # a row's entries are scattered in the input


class Buckets(NamedTuple):
    """The tables of a batch, numbered as messages by position, then unary scores, then factors."""

    cardinalities: Ints  # by position
    scope_start: Ints  # offsets into `scope`, by table
    scope: Ints  # positions
    table_start: Ints  # by table: its offset in its graph's `store`
    input_start: Ints  # offsets into `inputs`, by position
    inputs: Ints


class Clique(NamedTuple):
    """The work arrays for eliminating one variable."""

    inputs: Ints
    separator: Ints
    n_outer: int
    kind: Ints  # per input
    strides: Ints  # (input, axis): the eliminated variable's axis is last
    gather_indices: Ints  # (input, column): offsets from the start of a row
    offset: Ints  # per input: the offset of the current tile in `store`
    outer_labels: Ints  # per outer variable: its current state
    static: Floats  # the sum of the static inputs
    static_mass: Floats  # the probabilities summed over all tiles, for the static inputs
    tile: Floats
    scratch: Floats  # one row


@kernel
def _allocate_clique(buckets: Buckets, position: int) -> Clique:
    cardinalities = buckets.cardinalities
    inputs = get_segment(buckets.inputs, buckets.input_start, position)
    separator = get_segment(buckets.scope, buckets.scope_start, position)
    n_outer, width, k, n = len(separator), 1, cardinalities[position], len(inputs)
    while n_outer and (
        width < 8 or k * width * cardinalities[separator[n_outer - 1]] <= MAX_TILE_ENTRIES
    ):
        n_outer -= 1
        width *= cardinalities[separator[n_outer]]
    integers, tiles = np.zeros(2 * n + n_outer, np.int64), np.zeros((3 * k + 1, width))
    strides = np.zeros((n, len(separator) + 1), np.int64)
    gather_indices = np.empty((n, width), np.int64)
    kind, offset, outer_labels = integers[:n], integers[n : 2 * n], integers[2 * n :]
    static, mass, tile, scratch = tiles[:k], tiles[k : 2 * k], tiles[2 * k : -1], tiles[-1]
    return Clique(
        inputs,
        separator,
        n_outer,
        kind,
        strides,
        gather_indices,
        offset,
        outer_labels,
        static,
        mass,
        tile,
        scratch,
    )


@loop
def _initialise_clique(buckets: Buckets, clique: Clique, store: Floats) -> None:
    """Compute each input's strides, gather indices and kind, and sum the static inputs."""
    k, width = clique.tile.shape
    for i, table in enumerate(clique.inputs):
        strides, gather_indices, step = clique.strides[i], clique.gather_indices[i], 1
        scope = get_segment(buckets.scope, buckets.scope_start, table)
        has_outer = has_inner = False
        for slot in range(len(scope) - 1, -1, -1):
            axis = 0
            while axis < len(clique.separator) and clique.separator[axis] != scope[slot]:
                axis += 1
            strides[axis], step = step, step * buckets.cardinalities[scope[slot]]
            has_outer |= axis < clique.n_outer
            has_inner |= clique.n_outer <= axis < len(clique.separator)
        gather_indices[0], size, is_contiguous = 0, 1, True
        for axis in range(len(clique.separator) - 1, clique.n_outer - 1, -1):
            is_contiguous &= strides[axis] == size
            for state in range(1, buckets.cardinalities[clique.separator[axis]]):
                segment = gather_indices[state * size :]
                for column in range(size):
                    segment[column] = gather_indices[column] + state * strides[axis]
            size *= buckets.cardinalities[clique.separator[axis]]
        clique.offset[i] = buckets.table_start[table]
        kind = (DIRECT if is_contiguous else GATHER) if has_inner else SCALAR
        clique.kind[i] = kind if has_outer else STATIC
        for x in range(0 if has_outer else k):
            values, row = store[clique.offset[i] + x * strides[-1] :], clique.static[x]
            for column in range(width):
                row[column] += values[unsigned(gather_indices[column])]


@inline
def _build_tile(clique: Clique, store: Floats) -> None:
    """Sum the inputs into ``clique.tile`` for the current outer labels."""
    k, width = clique.tile.shape
    for state in range(k):
        row, static, scalar = clique.tile[state], clique.static[state], 0.0
        for i, kind in enumerate(clique.kind):
            if kind == SCALAR:
                scalar += store[clique.offset[i] + state * clique.strides[i, -1]]
        for column in range(width):
            row[column] = static[column] + scalar
        for i, kind in enumerate(clique.kind):
            values = store[clique.offset[i] + state * clique.strides[i, -1] :]
            gather_indices = clique.gather_indices[i]
            if kind == DIRECT:
                for column in range(width):
                    row[column] += values[column]
            elif kind == GATHER:
                for column in range(width):
                    row[column] += values[unsigned(gather_indices[column])]


@inline
def _advance_tile(buckets: Buckets, clique: Clique) -> bool:
    """Increment the outer labels and the inputs' offsets. Return False after the last tile."""
    for axis in range(clique.n_outer - 1, -1, -1):
        cardinality = buckets.cardinalities[clique.separator[axis]]
        step = 1 if clique.outer_labels[axis] < cardinality - 1 else 1 - cardinality
        clique.outer_labels[axis] += step
        for i in range(len(clique.offset)):
            clique.offset[i] += step * clique.strides[i, axis]
        if step == 1:
            return True
    return False


@loop
def _eliminate_variable(
    buckets: Buckets, position: int, clique: Clique, maximise: bool, stop_flag: Bools, store: Floats
) -> None:
    """Sum or maximise the clique over its variable, and write the message to `store`."""
    (k, width) = clique.tile.shape
    total = clique.scratch
    message_offset = buckets.table_start[position]
    while not stop_flag[0]:
        _build_tile(clique, store)
        message = store[message_offset : message_offset + width]
        for column in range(width):
            message[column], total[column] = clique.tile[0, column], 0.0
        for state in range(1, k):
            row = clique.tile[state]
            for column in range(width):
                message[column] = row[column] if row[column] > message[column] else message[column]
        if not maximise:
            for state in range(k):
                row = clique.tile[state]
                for column in range(width):  # approximate_exp(-inf - -inf) is 0
                    total[column] += approximate_exp(row[column] - message[column])
            for column in range(width):
                message[column] += approximate_log(total[column])
        message_offset += width
        if not _advance_tile(buckets, clique):
            return


@loop
def _distribute_probabilities(
    buckets: Buckets, position: int, clique: Clique, stop_flag: Bools, store: Floats, mass: Floats
) -> None:
    """Compute the clique's probabilities from its separator's, and add them to each input's."""
    (k, width), message_offset = clique.tile.shape, buckets.table_start[position]
    static_mass = clique.static_mass
    while not stop_flag[0]:
        _build_tile(clique, store)
        message = store[message_offset : message_offset + width]
        separator_mass = mass[message_offset : message_offset + width]
        for state in range(k):
            row, static_row, total = clique.tile[state], static_mass[state], -1.0
            for column in range(width):
                row[column] = separator_mass[column] * approximate_exp(
                    row[column] - message[column]
                )
            for column in range(width):
                static_row[column] += row[column]
            for i, kind in enumerate(clique.kind):
                out = mass[clique.offset[i] + state * clique.strides[i, -1] :]
                gather_indices = clique.gather_indices[i]
                if kind == SCALAR:
                    total = total if total >= 0 else _sum_row(row)
                    out[0] += total
                elif kind == DIRECT:
                    for column in range(width):
                        out[column] += row[column]
                elif kind == GATHER:
                    for column in range(width):
                        out[unsigned(gather_indices[column])] += row[column]
        message_offset += width
        if not _advance_tile(buckets, clique):
            break
    for i, kind in enumerate(clique.kind):
        for state in range(k if kind == STATIC else 0):
            out = mass[clique.offset[i] + state * clique.strides[i, -1] :]
            gather_indices = clique.gather_indices[i]
            for column in range(width):
                out[unsigned(gather_indices[column])] += static_mass[state, column]


@inline
def _sum_row(row: Floats) -> float:
    even = odd = 0.0  # two accumulators shorten the dependency chain
    for half in range(len(row) // 2):
        even, odd = even + row[2 * half], odd + row[2 * half + 1]
    return even + odd + (row[-1] if len(row) % 2 else 0.0)


@kernel
def run_upward_pass(
    buckets: Buckets, first: int, last: int, maximise: bool, stop_flag: Bools, store: Floats
) -> float:
    """Write a connected graph's messages to `store`. Return its log Z, or its best score."""
    for position in range(first, last):
        clique = _allocate_clique(buckets, position)
        _initialise_clique(buckets, clique, store)
        _eliminate_variable(buckets, position, clique, maximise, stop_flag, store)
        if stop_flag[0]:
            break
    return store[buckets.table_start[last - 1]]


@kernel
def run_downward_pass(
    buckets: Buckets, first: int, last: int, stop_flag: Bools, store: Floats, mass: Floats
) -> None:
    """Fill `mass`, which is zero and has the layout of `store`, with every table's marginals."""
    mass[buckets.table_start[last - 1]] = 1.0
    for position in range(last - 1, first - 1, -1):
        clique = _allocate_clique(buckets, position)
        _initialise_clique(buckets, clique, store)
        _distribute_probabilities(buckets, position, clique, stop_flag, store, mass)
        if stop_flag[0]:
            break


@loop
def decode_labels(
    buckets: Buckets,
    first: int,
    last: int,
    store: Floats,
    streams: Streams,
    graph: int,
    scores: Floats,
    labels: Ints,
) -> None:
    """Label each position given the later ones: by sampling or, without `streams`, by argmax."""
    for position in range(last - 1, first - 1, -1):
        state_scores, best_state = scores[: buckets.cardinalities[position]], 0
        for state in range(len(state_scores)):
            labels[position], state_scores[state] = state, 0.0
            for table in get_segment(buckets.inputs, buckets.input_start, position):
                entry = 0
                for other in get_segment(buckets.scope, buckets.scope_start, table):
                    entry = entry * buckets.cardinalities[other] + labels[other]
                state_scores[state] += store[buckets.table_start[table] + entry]
            best_state = state if state_scores[state] > state_scores[best_state] else best_state
        labels[position] = draw_state(state_scores, streams, graph) if len(streams) else best_state
