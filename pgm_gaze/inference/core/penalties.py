"""Keep bounds valid where a large finite penalty, such as -1e30, replaces -inf.

Cuts and bounds subtract scores, and a difference with such a penalty loses the smaller terms. This
covers the penalties that `large_scores` cannot rescale.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pgm_gaze._utils.ragged import compute_lengths
from pgm_gaze.exceptions import UnsupportedModelError
from pgm_gaze.graph.arrays import freeze_arrays
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.results import MapResult, build_map_result

PENALTY_THRESHOLD = -1e8
RELATIVE_ROUNDING = 1e-13  # relative to the largest score magnitude


def has_penalties(graph: FactorGraph) -> bool:
    """Return whether any finite score is at most PENALTY_THRESHOLD."""
    return graph.has_large_scores and any(
        ((part <= PENALTY_THRESHOLD) & (part > -np.inf)).any() for part in graph.score_arrays
    )


def solve_map_with_penalties(
    solve: Callable[[FactorGraph], MapResult], graph: FactorGraph
) -> MapResult:
    """Call `solve` with the penalties replaced by -inf.

    If a penalty may be unavoidable, also solve `graph` itself, and widen that bound by the rounding
    error. The result has the better labels and the tighter bound.
    """
    if not has_penalties(graph):
        return solve(graph)
    model = graph.arrays
    scores = np.concatenate([model.unary, model.values])
    term_counts = compute_lengths(model.graph_start) + compute_lengths(model.factor_start)
    # An upper bound on the score of every labelling that includes a penalty.
    penalised_bound = PENALTY_THRESHOLD + term_counts * scores.max(initial=0)
    candidates = []
    with suppress(UnsupportedModelError):
        unary, values = (
            np.where(values_part <= PENALTY_THRESHOLD, -np.inf, values_part)
            for values_part in (model.unary, model.values)
        )
        result = solve(FactorGraph(freeze_arrays(model._replace(unary=unary, values=values)), True))
        candidates.append(
            (np.concatenate(result.labels), np.maximum(result.bound, penalised_bound))
        )
    if not candidates or not (result.score > penalised_bound).all():
        result = solve(FactorGraph(model, True))
        rounding = RELATIVE_ROUNDING * np.abs(scores[scores > -np.inf]).max()
        candidates.append((np.concatenate(result.labels), result.bound + rounding))
    (first_labels, first_bound), (last_labels, last_bound) = candidates[0], candidates[-1]
    is_better = (graph.flat_scores(last_labels) > graph.flat_scores(first_labels)).repeat(
        graph.sizes
    )
    bound = np.minimum(first_bound, last_bound)
    merged = build_map_result(
        graph,
        np.where(is_better, last_labels, first_labels),
        bound=bound,
        converged=result.converged,
    )
    return merged._replace(
        method=result.method if graph.is_batch else str(np.ravel(result.method)[0])
    )
