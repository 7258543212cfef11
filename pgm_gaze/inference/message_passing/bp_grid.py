"""Sum-product belief propagation on Potts grids, with probabilities instead of logarithms.

Sweeps update the rows in order, alternately downwards and upwards. A row is stored state-major, so
that each step is a vectorised loop over its pixels.
"""

from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze._utils.jit import inline, loop
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core import MarginalsResult, build_marginals_result, run_over_graphs
from pgm_gaze.inference.core.logspace import approximate_exp, approximate_log
from pgm_gaze.inference.message_passing.bp_binary_grid import MAX_COST, solve_binary_grid

MIN_COST = -10.0  # below this, the sum over the other states suffers from cancellation
LEFT, RIGHT, ABOVE, BELOW = range(4)  # the side from which a message arrives


class Rows(NamedTuple):
    """The potentials and messages of one grid."""

    unary: Floats  # (h, k, w): each pixel's potentials, with a maximum of 1
    right: Floats  # (h, w - 1): the potential of unequal labels
    down: Floats
    incoming: Floats  # (side, h, k, w): messages; 1 where there is no neighbour
    belief: Floats  # (2, k, w) scratch
    scratch: Floats  # (4, w)


def supports_grid_path(graph: FactorGraph) -> bool:
    """Return whether `graph` is a grid whose costs are small enough to exponentiate."""
    grid = graph.grid_data
    if grid is None or min(grid.unary.shape[1:]) < 2:
        return False
    min_cost = -MAX_COST if grid.unary.shape[-1] == 2 else MIN_COST
    return all(
        scores.min(initial=0) >= -MAX_COST and scores.max(initial=0) <= -min_cost
        for scores in grid[1:]
    )


def compute_grid_marginals(
    graph: FactorGraph, factors: bool, max_sweeps: int, damping: float, tolerance: float
) -> MarginalsResult:
    """Run sum-product on each grid of a batch that `supports_grid_path` accepts."""
    grid = graph.grid_data
    assert grid is not None
    n_graphs, h, w, k = grid.unary.shape
    marginals, log_z = np.empty(grid.unary.shape), np.zeros(n_graphs)
    converged = np.zeros(n_graphs, np.bool_)
    edge_marginals = np.empty((n_graphs, (2 * h * w - h - w) * factors))
    options = int(max_sweeps), float(damping), float(tolerance)

    def solve(first: int, last: int, stop_flag: Bools) -> None:
        for index in range(first, last):
            converged[index], log_z[index] = (
                solve_binary_grid if k == 2 else _solve_multilabel_grid
            )(
                grid.unary[index],
                grid.right[index],
                grid.down[index],
                options,
                stop_flag,
                marginals[index],
                edge_marginals[index],
            )

    run_over_graphs(solve, np.full(n_graphs, h * w * k * max_sweeps / 20))
    factor_marginals = edge_marginals.ravel() if factors else None
    return build_marginals_result(
        graph, marginals.ravel(), log_z, factor_marginals, converged=converged
    )


def _solve_multilabel_grid(
    unary: Floats,
    right: Floats,
    down: Floats,
    options: tuple[int, float, float],
    stop_flag: Bools,
    marginals: Floats,
    edge_marginals: Floats,
) -> tuple[bool, float]:
    """Fill `marginals` and, unless it is empty, `edge_marginals`. Return convergence and log Z."""
    h, w, k = unary.shape
    buffers = np.ones((4, h, k, w)), np.empty((2, k, w)), np.empty((4, w))
    rows = Rows(np.empty((h, k, w)), np.exp(right), np.exp(down), *buffers)
    log_scale = _initialise_potentials(unary, rows)
    if log_scale == -np.inf:
        return True, log_scale
    return _run_sweeps(rows, *options, stop_flag), log_scale + _write_marginals(
        rows, marginals, edge_marginals
    )


@loop
def _initialise_potentials(unary: Floats, rows: Rows) -> float:
    """Exponentiate each pixel's scores minus their maximum. Return the sum of the maxima."""
    (h, w, k), total = unary.shape, 0.0
    for y in range(h):
        for x in range(w):
            max_value = -np.inf
            for state in range(k):
                max_value = max(max_value, unary[y, x, state])
            for state in range(k):
                rows.unary[y, state, x] = unary[y, x, state] - max_value
            total += max_value
        for state in range(k):
            potentials = rows.unary[y, state]
            for x in range(w):
                potentials[x] = approximate_exp(potentials[x])
    return total


@inline
def _compute_cavity(rows: Rows, y: int, side: int, out: Floats, total: Floats) -> None:
    """Write row `y`'s beliefs without the message from `side` to `out`; `total` gets their sums."""
    for x in range(len(total)):
        total[x] = 0.0
    for state in range(len(out)):
        potentials = rows.unary[y, state]
        row = out[state]
        opposite = rows.incoming[side ^ 1, y, state]
        first_lateral = rows.incoming[side ^ 2, y, state]
        second_lateral = rows.incoming[side ^ 3, y, state]
        for x in range(len(total)):
            row[x] = potentials[x] * opposite[x] * (first_lateral[x] * second_lateral[x])
            total[x] += row[x]


@loop
def _send_messages(rows: Rows, y: int, side: int, damping: float, tolerance: float) -> int:
    """Update row `y`'s messages towards `side`. Return how many changed by `tolerance` or more."""
    cavity, total, scale = rows.belief[0], rows.scratch[0], rows.scratch[1]
    _compute_cavity(rows, y, side, cavity, total)
    target_row = y + (side == BELOW) - (side == ABOVE)
    edge_potentials = rows.right[y] if target_row == y else rows.down[min(y, target_row)]
    sums, change_count = total[int(side == LEFT) :], 0
    for x in range(len(edge_potentials)):
        scale[x] = 1 / (sums[x] * (1 + edge_potentials[x] * (len(cavity) - 1)))
    for state in range(len(cavity)):
        state_cavity = cavity[state, int(side == LEFT) :]
        outgoing = rows.incoming[side ^ 1, target_row, state, int(side == RIGHT) :]
        for x in range(len(edge_potentials)):
            old = outgoing[x]
            new = (state_cavity[x] + edge_potentials[x] * (sums[x] - state_cavity[x])) * scale[x]
            change_count += abs(new - old) >= tolerance * min(new, old)
            outgoing[x] = new + damping * (old - new)
    return change_count


@loop
def _run_sweeps(
    rows: Rows, max_sweeps: int, damping: float, tolerance: float, stop_flag: Bools
) -> bool:
    """Update all rows repeatedly. Return whether the messages converged."""
    h = len(rows.unary)
    for sweep in range(max_sweeps):
        change_count = 0
        for step in range(h):
            y = h - 1 - step if sweep % 2 else step
            for side in range(4):
                if not (side == ABOVE and y == 0) and not (side == BELOW and y == h - 1):
                    change_count += _send_messages(
                        rows, y, side, damping if sweep else 0.0, tolerance
                    )
        if change_count == 0 or stop_flag[0]:
            return change_count == 0
    return False


@loop
def _write_marginals(rows: Rows, marginals: Floats, edge_marginals: Floats) -> float:
    """Write the marginals, and return the Bethe approximation of log Z."""
    (h, k, w), log_z = rows.unary.shape, 0.0
    cavity, other_cavity = rows.belief[0], rows.belief[1]
    cavity_sum = rows.scratch[0]
    other_sum = rows.scratch[1]
    equal_mass = rows.scratch[2]
    mass = rows.scratch[3]
    for y in range(h):
        _compute_cavity(rows, y, LEFT, cavity, cavity_sum)
        for x in range(w):
            mass[x] = 0.0
            for state in range(k):
                marginals[y, x, state] = cavity[state, x] * rows.incoming[LEFT, y, state, x]
                mass[x] += marginals[y, x, state]
            for state in range(k):
                marginals[y, x, state] /= mass[x]
            degree = (x > 0) + (x < w - 1) + (y > 0) + (y < h - 1)
            log_z += (1 - degree) * approximate_log(mass[x])
        for side in range(RIGHT, BELOW + 1 if y < h - 1 else ABOVE, 2):
            shift = int(side == RIGHT)
            potential = rows.right[y] if shift else rows.down[y]
            first = y * (w - 1) if shift else h * (w - 1) + y * w
            _compute_cavity(rows, y, side, cavity, cavity_sum)
            _compute_cavity(rows, y + 1 - shift, side ^ 1, other_cavity, other_sum)
            for x in range(len(potential)):
                equal_mass[x] = 0.0
                for state in range(k):
                    equal_mass[x] += cavity[state, x] * other_cavity[state, x + shift]
                unequal_mass = potential[x] * max(
                    cavity_sum[x] * other_sum[x + shift] - equal_mass[x], 0.0
                )
                log_z += approximate_log(equal_mass[x] + unequal_mass)
                if len(edge_marginals):
                    edge_marginals[first + x] = unequal_mass / (equal_mass[x] + unequal_mass)
    return log_z
