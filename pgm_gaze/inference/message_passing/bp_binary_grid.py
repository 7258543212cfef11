"""Sum-product belief propagation on binary Potts grids, at a third of the general cost.

A message is one number, the odds of state 1, and its update takes one division.
"""

from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze._utils.jit import inline, loop
from pgm_gaze.inference.core.logspace import approximate_exp, approximate_log

# Within these limits, products of odds cannot overflow. Clipping unary log-odds at five times
# the maximum cost changes no message.
MAX_COST = 50.0
MAX_LOG_ODDS = 5 * MAX_COST


class Odds(NamedTuple):
    """Arrays of shape (h, w). The message from a side without a neighbour stays 1."""

    unary: Floats
    right: Floats  # the potential of a label that differs from the right neighbour's
    down: Floats
    from_left: Floats
    from_right: Floats
    from_above: Floats
    from_below: Floats


def solve_binary_grid(
    unary: Floats,
    right: Floats,
    down: Floats,
    options: tuple[int, float, float],
    stop_flag: Bools,
    marginals: Floats,
    edge_marginals: Floats,
) -> tuple[bool, float]:
    """Fill `marginals` and, unless it is empty, `edge_marginals`. Return convergence and log Z."""
    h, w, _ = unary.shape
    odds, scratch = Odds(*np.empty((7, h, w))), np.empty((3, w))
    _initialise_odds(unary, right, down, odds)
    return _run_sweeps(odds, *options, stop_flag, scratch), _write_marginals(
        unary, odds, marginals, edge_marginals, scratch
    )


@inline
def _get_log_odds(unary: Floats, x: int) -> float:
    difference = unary[x, 1] - unary[x, 0]
    return difference if difference == difference else 0.0  # NaN where both are forbidden


@loop
def _initialise_odds(unary: Floats, right: Floats, down: Floats, odds: Odds) -> None:
    """Exponentiate the scores into `odds`, and set all messages to 1."""
    h, w, _ = unary.shape
    for y in range(h):
        for messages in odds[3:]:
            for x in range(w):
                messages[y, x] = 1.0
        row, unary_odds, across, below = unary[y], odds.unary[y], odds.right[y], odds.down[y]
        for x in range(w):
            unary_odds[x] = approximate_exp(
                min(max(_get_log_odds(row, x), -MAX_LOG_ODDS), MAX_LOG_ODDS)
            )
        for x in range(w - 1):
            across[x] = approximate_exp(right[y, x])
        for x in range(w if y < h - 1 else 0):
            below[x] = approximate_exp(down[y, x])


@inline
def _compute_beliefs(odds: Odds, y: int, out: Floats) -> None:
    unary_odds, left, right = odds.unary[y], odds.from_left[y], odds.from_right[y]
    above, below = odds.from_above[y], odds.from_below[y]
    for x in range(len(out)):
        out[x] = unary_odds[x] * (left[x] * right[x]) * (above[x] * below[x])


@inline
def _send_messages(
    belief: Floats,
    reverse: Floats,
    potentials: Floats,
    outgoing: Floats,
    damping: float,
    tolerance: float,
) -> int:
    """Update `outgoing` from the senders' `belief` and the `reverse` messages that they received.

    Returns the number of messages that changed by `tolerance` or more.
    """
    change_count = 0
    for x in range(len(outgoing)):
        old = outgoing[x]
        new = (belief[x] + potentials[x] * reverse[x]) / (reverse[x] + potentials[x] * belief[x])
        change_count += abs(new - old) >= tolerance * min(new, old)
        outgoing[x] = new + damping * (old - new)
    return change_count


@loop
def _run_sweeps(
    odds: Odds, max_sweeps: int, damping: float, tolerance: float, stop_flag: Bools, scratch: Floats
) -> bool:
    """Update all rows repeatedly. Return whether the messages converged."""
    h, belief = len(odds.unary), scratch[0]
    for sweep in range(max_sweeps):
        change_count = 0
        for step in range(h):
            y = h - 1 - step if sweep % 2 else step
            left, right, across = odds.from_left[y, 1:], odds.from_right[y, :-1], odds.right[y]
            _compute_beliefs(odds, y, belief)
            change_count += _send_messages(belief, right, across, left, damping, tolerance)
            _compute_beliefs(odds, y, belief)
            change_count += _send_messages(belief[1:], left, across, right, damping, tolerance)
            _compute_beliefs(odds, y, belief)
            if y < h - 1:
                reverse, outgoing = odds.from_below[y], odds.from_above[y + 1]
                change_count += _send_messages(
                    belief, reverse, odds.down[y], outgoing, damping, tolerance
                )
            if y > 0:
                reverse, outgoing = odds.from_above[y], odds.from_below[y - 1]
                change_count += _send_messages(
                    belief, reverse, odds.down[y - 1], outgoing, damping, tolerance
                )
        if change_count == 0 or stop_flag[0]:
            return change_count == 0
    return False


@inline
def _compute_edge_terms(
    a: Floats, to_a: Floats, b: Floats, to_b: Floats, potential: Floats, terms: Floats, out: Floats
) -> None:
    """Write a row of edges' normalisers to `terms`, and their marginals to `out`.

    `a` and `b` are the marginals of the endpoints, and `to_a` and `to_b` the edges' messages to
    them.
    """
    for x in range(len(potential)):
        a1, b1 = a[x, 1] / to_a[x], b[x, 1] / to_b[x]
        terms[x] = a[x, 0] * b[x, 0] + a1 * b1 + potential[x] * (a[x, 0] * b1 + a1 * b[x, 0])
    for x in range(len(out)):
        a1, b1 = a[x, 1] / to_a[x], b[x, 1] / to_b[x]
        out[x] = potential[x] * (a[x, 0] * b1 + a1 * b[x, 0]) / terms[x]


@loop
def _write_marginals(
    unary: Floats, odds: Odds, marginals: Floats, edge_marginals: Floats, scratch: Floats
) -> float:
    """Write the marginals, and return the Bethe approximation of log Z."""
    h, w, _ = unary.shape
    terms, incoming, total, log_z = scratch[0], scratch[1], scratch[2], 0.0
    for y in range(h):
        row, out = unary[y], marginals[y]
        left, right = odds.from_left[y], odds.from_right[y]
        above, below = odds.from_above[y], odds.from_below[y]
        for x in range(w):
            incoming[x] = approximate_log(left[x] * right[x] * above[x] * below[x])
        for x in range(w):
            log_odds = _get_log_odds(row, x) + incoming[x]
            odds_ratio = approximate_exp(-abs(log_odds))
            terms[x], max_probability = odds_ratio, 1 / (1 + odds_ratio)
            out[x, 0] = odds_ratio * max_probability if log_odds > 0 else max_probability
            out[x, 1] = max_probability if log_odds > 0 else odds_ratio * max_probability
        for x in range(w):
            total[x] = max(row[x, 0], row[x, 1] + incoming[x]) + approximate_log(1 + terms[x])
        across = edge_marginals[y * (w - 1) : (y + 1) * (w - 1)]
        _compute_edge_terms(out, right, out[1:], left[1:], odds.right[y, :-1], terms, across)
        for x in range(w - 1):
            total[x] += approximate_log(terms[x])
        if y:
            upward = edge_marginals[h * (w - 1) + (y - 1) * w :][:w]
            upper, from_below = marginals[y - 1], odds.from_below[y - 1]
            _compute_edge_terms(upper, from_below, out, above, odds.down[y - 1], terms, upward)
            for x in range(w):
                total[x] += approximate_log(terms[x])
        for x in range(w):
            log_z += total[x]
    return log_z
