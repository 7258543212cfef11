"""Accuracy and F1 with confidence intervals, and the comparison of MAP solvers."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from pgm_gaze._utils.array_types import Bools, Ints
from pgm_gaze._utils.cross_validation import compute_ratio_intervals
from pgm_gaze._utils.ragged import concatenate_segments
from pgm_gaze.exceptions import UnsupportedModelError
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.comparison import compare_solvers
from pgm_gaze.scenes.collection import Scenes

MAX_ENUMERATED_OBJECTS = 24

type Scores = dict[str, dict[str, float | list[float] | None]]  # by predictor, then by metric


class SolverRow(TypedDict):
    """One MAP solver's results on a batch of scenes."""

    solver: str
    accuracy: float
    share_optimal: float | None  # of the checked scenes, if there are any
    scenes_checked: int  # those whose optimum is known
    seconds: float


def score_predictions(
    scenes: Scenes,
    labels: Bools,
    predictions: Mapping[str, Bools | Ints],
    reference: str | None = None,
    seed: int = 0,
) -> Scores:
    """Compute accuracy and F1, with 95% intervals from a bootstrap over the scenes' groups.

    Parameters
    ----------
    scenes : Scenes
    labels : ndarray of shape (n_objects,)
    predictions : mapping from str to ndarray of shape (n_objects,)
    reference : str, optional
        A key of `predictions`. It adds the metric `gain`: the paired difference in accuracy.
    seed : int

    Returns
    -------
    dict
        For each key of `predictions`: `accuracy`, `f1` and `gain`, and each with the suffix
        `_interval`. Intervals are None for fewer than five groups.
    """
    groups = np.unique(scenes.groups, return_inverse=True)[1].repeat(scenes.sizes)
    predicted = np.array(list(predictions.values()), bool)
    # Every metric is a ratio of group totals, so 2,000 resamples need no pass over the objects.
    correct, true_positives = (
        np.array([np.bincount(groups, row) for row in mask])
        for mask in (predicted == labels, predicted & labels)
    )
    sizes = np.broadcast_to(np.bincount(groups), correct.shape)
    ratios = {
        "accuracy": (correct, sizes),
        "f1": (2 * true_positives, 2 * true_positives + sizes - correct),
    }
    if reference is not None:
        ratios["gain"] = correct - correct[list(predictions).index(reference)], sizes
    numerators, denominators = np.array(list(ratios.values())).swapaxes(0, 1)
    values = numerators.sum(axis=-1) / denominators.sum(axis=-1).clip(1)
    intervals = compute_ratio_intervals(numerators, denominators, seed)
    return {
        name: {
            key: value
            for i, metric in enumerate(ratios)
            for key, value in [
                (metric, values[i, j].item()),
                (f"{metric}_interval", None if intervals is None else intervals[i, j].tolist()),
            ]
        }
        for j, name in enumerate(predictions)
    }


def evaluate_map_solvers(
    graph: FactorGraph, labels: Bools, solvers: Sequence[str]
) -> tuple[Ints, list[SolverRow]]:
    """Run `compare_solvers` on a batch of scenes, and score each solver's MAP labels.

    Parameters
    ----------
    graph : FactorGraph
    labels : ndarray of shape (n_objects,)
    solvers : sequence of str

    Returns
    -------
    predicted : ndarray of shape (n_objects,)
        The labels of the first solver.
    rows : list of SolverRow
    """
    # Enumeration compiles much faster than the solvers of "auto", and most scenes are small.
    table = compare_solvers(
        graph,
        solvers,
        metrics={"labels": lambda result: concatenate_segments(result.labels)},
        reference="enumeration" if graph.sizes.max() <= MAX_ENUMERATED_OBJECTS else "auto",
    )
    for reason in table["reason"][table["status"] == "unsupported"]:
        raise UnsupportedModelError(reason)
    return table["labels"][0], [
        SolverRow(
            solver=row.solver,
            accuracy=np.mean(row.labels == labels).item(),
            share_optimal=row.share_optimal if row.n_checked else None,
            scenes_checked=row.n_checked,
            seconds=row.seconds,
        )
        for row in table.itertuples()
    ]
