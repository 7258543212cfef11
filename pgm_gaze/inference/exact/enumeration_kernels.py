"""Enumerate the labellings of a graph, one block of scores at a time.

The first variables, the *inner* ones, span a block of scores that fits the L1 cache. The *outer*
variables are enumerated depth first. Assigning one adds a precomputed block to the current block,
so a labelling costs about two vectorised additions for any number of factors, and memory does not
grow with the number of labellings.
"""

from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.jit import inline, kernel, loop, unsigned
from pgm_gaze._utils.ragged import group_indices
from pgm_gaze.graph.arrays import GraphArrays, get_factor_score

MAX_BLOCK_SIZE = 1024

# How a factor is evaluated when its highest-ranked variable is assigned.
PRECOMPUTED = 0  # at most one outer variable: one block per state, computed once
SCALAR = 1  # no inner variable: it adds one number
RECOMPUTED = 2  # several outer variables and an inner one: its block is recomputed


class Enumerator(NamedTuple):
    """The state of one graph's enumeration. Free variables are ranked, inner ones first."""

    n_inner: int
    variables: Ints  # by rank
    choice_start: Ints  # offsets into `choices`, by rank
    choices: Ints  # the allowed states
    ranks: Ints  # by variable of the graph; -1 for a fixed variable
    block_sizes: Ints  # entry r is the labelling count of the inner ranks below r
    inner_labels: Ints  # (inner rank, index in a block)
    factor_start: Ints  # offsets into `factors`, by sort key
    factors: Ints
    precomputed: Floats  # (outer choice, index in a block)
    scratch: Floats  # one block
    outer_choices: Ints  # by outer variable: its current index into `choices`
    blocks: Floats  # (level, index in a block): scores with `level` outer variables assigned
    offsets: Floats  # by level: a constant that is added to the whole block


@inline
def _get_first_key(n_inner: int, last_rank: int, kind: int) -> int:
    """Return the first sort key of the factors of `kind` whose highest rank is `last_rank`.

    Key 0 is reserved for factors without a free variable.
    """
    return 1 + (last_rank * 3 + kind) * (n_inner + 1)


@kernel
def create_enumerator(model: GraphArrays, graph: int, labels: Ints) -> Enumerator:
    """Rank the variables, sort the factors and allocate blocks. Writes the fixed `labels`."""
    first = model.graph_start[graph]
    n = model.graph_start[graph + 1] - first
    variables = np.empty(n, np.int64)
    ranks = np.full(n, -1)
    choice_start = np.zeros(n + 1, np.int64)
    choices = np.empty(model.state_start[first + n] - model.state_start[first], np.int64)
    n_free, labelling_count, constant = 0, 1, 0.0
    for variable in range(first, first + n):
        count = 0
        for entry in range(model.state_start[variable], model.state_start[variable + 1]):
            if model.unary[entry] > -np.inf:
                labels[variable] = choices[choice_start[n_free] + count] = (
                    entry - model.state_start[variable]
                )
                count += 1
        if count > 1:
            variables[n_free], ranks[variable - first] = variable, n_free
            choice_start[n_free + 1] = choice_start[n_free] + count
            n_free, labelling_count = n_free + 1, labelling_count * count
        else:
            constant += model.unary[model.state_start[variable] + labels[variable]]

    # A larger block costs more to precompute and less to enumerate.
    block_sizes, n_inner = np.ones(n_free + 1, np.int64), 0
    while n_inner < n_free:
        size = block_sizes[n_inner] * (choice_start[n_inner + 1] - choice_start[n_inner])
        if n_inner and size > min(MAX_BLOCK_SIZE, 2 * np.sqrt(labelling_count)):
            break
        n_inner += 1
        block_sizes[n_inner] = size
    size, n_outer = block_sizes[n_inner], n_free - n_inner
    inner_labels = np.empty((n_inner, size), np.int64)
    for rank in range(n_inner):
        index = 0
        while index < size:
            for choice in range(choice_start[rank], choice_start[rank + 1]):
                for _ in range(block_sizes[rank]):
                    inner_labels[rank, index] = choices[choice]
                    index += 1

    first_factor = model.factor_start[graph]
    keys = np.empty(model.factor_start[graph + 1] - first_factor, np.int64)
    for i in range(len(keys)):
        keys[i] = _compute_factor_key(model, first_factor + i, first, ranks, n_inner)
    factor_start, factors = group_indices(keys, _get_first_key(n_inner, n_free, 0))
    for i in range(len(factors)):
        factors[i] += first_factor
    for factor in factors[: factor_start[1]]:  # factors without a free variable
        constant += get_factor_score(model, factor, labels)
    return Enumerator(
        n_inner,
        variables[:n_free],
        choice_start,
        choices,
        ranks,
        block_sizes,
        inner_labels,
        factor_start,
        factors,
        np.empty((choice_start[n_free] - choice_start[n_inner], size)),
        np.empty(size),
        np.empty(n_outer, np.int64),
        np.empty((n_outer + 1, size)),
        np.full(n_outer + 1, constant),
    )


@inline
def _compute_factor_key(
    model: GraphArrays, factor: int, first: int, ranks: Ints, n_inner: int
) -> int:
    """Return a factor's sort key, from its highest rank, its kind and its inner ranks."""
    slots = range(model.scope_start[factor], model.scope_start[factor + 1])
    last_rank, inner_depth, outer_count = -1, 0, 0
    for slot in slots:
        last_rank = max(last_rank, ranks[unsigned(model.scope[unsigned(slot)] - first)])
    for slot in slots:
        rank = ranks[unsigned(model.scope[unsigned(slot)] - first)]
        outer_count += rank >= n_inner
        if rank < min(last_rank, n_inner):
            inner_depth = max(inner_depth, rank + 1)
    kind = PRECOMPUTED if outer_count <= 1 else RECOMPUTED if inner_depth else SCALAR
    return _get_first_key(n_inner, last_rank, kind) + inner_depth if last_rank >= 0 else 0


@loop
def _fill_block(
    model: GraphArrays,
    enumerator: Enumerator,
    first: int,
    last_rank: int,
    kind: int,
    labels: Ints,
    out: Floats,
) -> None:
    """Sum into `out` the factors of `kind` at `last_rank`, for all labellings of lower inner ranks.

    The block grows by one variable at a time, and each factor is added at the smallest size
    possible.
    """
    first_key = _get_first_key(enumerator.n_inner, last_rank, kind)
    n_below = min(last_rank, enumerator.n_inner)
    out[0], filled_size = 0.0, 1
    for inner_depth in range(n_below + 1):
        size = enumerator.block_sizes[inner_depth]
        for offset in range(filled_size, size, filled_size):
            for index in range(unsigned(filled_size)):
                out[unsigned(offset) + index] = out[index]
        filled_size = size
        for i in range(
            enumerator.factor_start[first_key + inner_depth],
            enumerator.factor_start[first_key + inner_depth + 1],
        ):
            factor = enumerator.factors[i]
            slots = range(model.scope_start[factor], model.scope_start[factor + 1])
            run_length = size  # the factor's score is constant over such a run
            for slot in slots:
                rank = enumerator.ranks[unsigned(model.scope[unsigned(slot)] - first)]
                if 0 <= rank < n_below:
                    run_length = min(run_length, enumerator.block_sizes[rank])
            offset = 0
            while offset < size:
                for slot in slots:
                    rank = enumerator.ranks[unsigned(model.scope[unsigned(slot)] - first)]
                    if 0 <= rank < n_below:
                        labels[unsigned(model.scope[unsigned(slot)])] = enumerator.inner_labels[
                            rank, unsigned(offset)
                        ]
                score = get_factor_score(model, factor, labels)
                for index in range(unsigned(offset), unsigned(offset + run_length)):
                    out[index] += score
                offset += run_length


@loop
def precompute_blocks(model: GraphArrays, enumerator: Enumerator, first: int, labels: Ints) -> None:
    """Compute the constant blocks: that of the inner variables, and one per outer choice."""
    inner = enumerator.blocks[0]
    inner[0] = 0.0
    for rank, variable in enumerate(enumerator.variables):
        # In reverse, because the first choice's segment overwrites the source of all segments.
        for choice in range(
            enumerator.choice_start[rank + 1] - 1, enumerator.choice_start[rank] - 1, -1
        ):
            labels[variable] = enumerator.choices[choice]
            if rank >= enumerator.n_inner:
                precomputed = enumerator.precomputed[
                    choice - enumerator.choice_start[enumerator.n_inner]
                ]
                _fill_block(model, enumerator, first, rank, PRECOMPUTED, labels, precomputed)
                enumerator.outer_choices[rank - enumerator.n_inner] = choice
                continue
            _fill_block(model, enumerator, first, rank, PRECOMPUTED, labels, enumerator.scratch)
            unary = model.unary[model.state_start[variable] + labels[variable]]
            segment = inner[
                (choice - enumerator.choice_start[rank]) * enumerator.block_sizes[rank] :
            ]
            for index in range(enumerator.block_sizes[rank]):
                segment[index] = inner[index] + enumerator.scratch[index] + unary


@inline
def update_blocks(
    model: GraphArrays, enumerator: Enumerator, first: int, changed_level: int, labels: Ints
) -> None:
    """Recompute the blocks and offsets from `changed_level` to the last outer variable."""
    n_inner = enumerator.n_inner
    for level in range(changed_level, len(enumerator.outer_choices)):
        rank, choice = n_inner + level, enumerator.outer_choices[level]
        variable = enumerator.variables[rank]
        labels[variable] = enumerator.choices[choice]
        offset = (
            enumerator.offsets[level] + model.unary[model.state_start[variable] + labels[variable]]
        )
        scalar_key = _get_first_key(n_inner, rank, SCALAR)
        recomputed_key = _get_first_key(n_inner, rank, RECOMPUTED)
        for i in range(
            enumerator.factor_start[scalar_key], enumerator.factor_start[recomputed_key]
        ):
            offset += get_factor_score(model, enumerator.factors[unsigned(i)], labels)
        enumerator.offsets[level + 1] = offset
        parent_block, child_block = enumerator.blocks[level], enumerator.blocks[level + 1]
        precomputed = enumerator.precomputed[choice - enumerator.choice_start[n_inner]]
        for index in range(len(child_block)):
            child_block[index] = parent_block[index] + precomputed[index]
        if (
            enumerator.factor_start[recomputed_key]
            < enumerator.factor_start[recomputed_key + n_inner + 1]
        ):
            _fill_block(model, enumerator, first, rank, RECOMPUTED, labels, enumerator.scratch)
            for index in range(len(child_block)):
                child_block[index] += enumerator.scratch[index]


@inline
def advance_outer_labels(enumerator: Enumerator) -> int:
    """Increment the outer labelling. Return the first changed level, or -1 at the end."""
    for level in range(len(enumerator.outer_choices) - 1, -1, -1):
        enumerator.outer_choices[level] += 1
        if (
            enumerator.outer_choices[level]
            < enumerator.choice_start[enumerator.n_inner + level + 1]
        ):
            return level
        enumerator.outer_choices[level] = enumerator.choice_start[enumerator.n_inner + level]
    return -1
