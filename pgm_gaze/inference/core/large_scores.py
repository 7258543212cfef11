"""Solve models with large finite scores, such as a penalty of -1e20 in place of -inf.

A float64 sum that includes such a score loses its small terms. Where the large scores are
multiples of one unit, a much smaller unit gives the same ranking and the same probabilities.
Where they are not, a result that depends on them is not marked exact.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.ragged import compute_lengths
from pgm_gaze.graph.arrays import LARGE_SCORE
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.results import (
    KBestResult,
    MapResult,
    MarginalsResult,
    PerGraph,
    SampleResult,
    Shaped,
    broadcast_per_graph,
)

MAX_EXACT_MAGNITUDE = 1e9  # float64 resolves about 1e-7 at this magnitude
RELATIVE_ROUNDING = 1e-13
UNDERFLOW_GAP = 750.0  # exp(-UNDERFLOW_GAP) is 0 in float64
MAX_UNIT_REFINEMENTS = 8


class Rescaling(NamedTuple):
    """Maps the score ``multiple * unit + remainder`` to ``multiple * new_unit + remainder``."""

    unit: float
    new_unit: float

    def apply(self, scores: Floats) -> Floats:
        result, mask = scores.copy(), _is_large(scores)
        multiples, remainders = _divide_scores(scores[mask], self.unit)
        result[mask] = multiples * self.new_unit + remainders
        return result

    def invert(self, totals: Floats) -> Floats:
        """Convert total scores, bounds or log Z of the rescaled graph to the original scale."""
        multiples = np.rint(np.where(np.isfinite(totals), totals, 0.0) / self.new_unit)
        with np.errstate(over="ignore"):
            return totals - multiples * self.new_unit + multiples * self.unit


def solve_with_large_scores(solve: Callable[[FactorGraph], Any], graph: FactorGraph) -> Any:
    """Return `solve(graph)`, computed on rescaled scores where an equivalent scale exists."""
    if not graph.sizes.any():  # an empty batch may still store tables
        return solve(graph)
    rescaling = _find_rescaling(graph)
    if rescaling is None:
        return _check_precision(graph, solve(graph))
    rescaled = graph.transform_scores(rescaling.apply)
    result = _check_precision(rescaled, solve(rescaled))
    match result:
        case MapResult():
            score = graph.score(result.labels)
            bound = np.where(result.exact, score, np.maximum(rescaling.invert(result.bound), score))
            return result._replace(score=score, bound=broadcast_per_graph(graph, bound))
        case MarginalsResult():
            return result._replace(log_z=broadcast_per_graph(graph, rescaling.invert(result.log_z)))
        case KBestResult() if graph.is_batch:
            return result._replace(scores=[rescaling.invert(row) for row in result.scores])
        case KBestResult():
            return result._replace(scores=rescaling.invert(result.scores))
    return result


def _is_large(scores: Floats) -> Bools:
    """Return a mask of the finite scores with a magnitude of at least LARGE_SCORE."""
    return (np.abs(scores) >= LARGE_SCORE) & (scores > -np.inf)


def _divide_scores(scores: Floats, unit: float) -> tuple[Floats, Floats]:
    """Return the nearest multiple of `unit` for each score, and the exact remainder."""
    remainders = np.fmod(scores, unit)
    remainders -= np.where(np.abs(remainders) > unit / 2, np.copysign(unit, remainders), 0.0)
    multiples = np.rint(scores / unit)
    # A sum of equal penalties was rounded when the graph was built.
    is_rounding = (np.abs(multiples) > 1) & (np.abs(remainders) <= 1e-15 * np.abs(scores))
    # A result that includes so many units is not marked exact, so their remainder is irrelevant.
    is_extreme = np.abs(multiples) > MAX_EXACT_MAGNITUDE
    remainders[(is_rounding & _is_large(remainders)) | is_extreme] = 0.0
    return multiples, remainders


def _find_rescaling(graph: FactorGraph) -> Rescaling | None:
    scores = np.concatenate([part.ravel() for part in graph.score_arrays])
    mask = _is_large(scores)
    large_scores = remainders = np.unique(scores[mask])
    for _ in range(MAX_UNIT_REFINEMENTS):  # Euclid's algorithm, up to a small remainder
        unit = float(np.abs(remainders[_is_large(remainders)]).min())
        remainders = _divide_scores(large_scores, unit)[1]
        if not _is_large(remainders).any():
            break
    else:
        return None
    small_scores = np.concatenate([scores[~mask & (scores > -np.inf)], remainders])
    if graph.grid_data is None:
        term_count = (graph.sizes + compute_lengths(graph.arrays.factor_start)).max()
    else:
        term_count = 3 * graph.sizes.max()
    # The small terms and the entropy together stay under half a unit, so totals can be inverted.
    term_limit = np.abs(small_scores).max() + np.log(graph.cardinalities.max())
    new_unit = float(np.ceil(2 * term_count * term_limit + UNDERFLOW_GAP))
    return Rescaling(unit, new_unit) if 2 * new_unit < unit else None


def _check_precision(graph: FactorGraph, result: Any) -> Any:
    """Clear `exact` for each graph whose result includes scores too large to sum accurately."""
    match result:
        case MapResult():
            magnitude = _sum_large_scores(graph, result.labels) * result.feasible
        case SampleResult():
            first_samples = (
                [samples[0] for samples in result.samples] if graph.is_batch else result.samples[0]
            )
            magnitude = _sum_large_scores(graph, first_samples)
        case MarginalsResult():
            magnitude = np.abs(result.log_z)
        case _:
            return result
    # A large positive score can cancel a penalty, which then does not show in the total.
    magnitude = magnitude + max(scores.max(initial=0) for scores in graph.score_arrays)
    is_precise = magnitude <= MAX_EXACT_MAGNITUDE
    if np.all(is_precise):
        return result
    result = result._replace(exact=broadcast_per_graph(graph, result.exact & is_precise))
    if isinstance(result, MapResult):
        bound = result.bound + np.where(is_precise, 0.0, RELATIVE_ROUNDING * magnitude)
        return result._replace(bound=broadcast_per_graph(graph, bound))
    if isinstance(result, MarginalsResult):
        rows = graph.flatten(result.marginals)
        return result._replace(marginals=graph.unflatten(rows / rows.sum(axis=1, keepdims=True)))
    return result


def _sum_large_scores(graph: FactorGraph, labels: Shaped[Ints]) -> PerGraph[float]:
    magnitudes = graph.transform_scores(lambda part: np.where(_is_large(part), np.abs(part), 0.0))
    return magnitudes.score(labels)
