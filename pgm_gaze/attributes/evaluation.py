"""Evaluation over repeated train/test splits, with paired confidence intervals."""

import time
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.cross_validation import draw_split_masks
from pgm_gaze._utils.progress import log_note
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.attributes.features.descriptors import normalize_rows
from pgm_gaze.attributes.methods.gram_svm import compute_test_margins
from pgm_gaze.attributes.model import AttributeClassifier
from pgm_gaze.attributes.scores import Metrics, compute_metrics
from pgm_gaze.attributes.task import MIN_CLASS_SIZE, find_class_size_error
from pgm_gaze.exceptions import InputError

TRAIN_FRACTION = 0.6  # of the groups
MAX_SPLIT_ATTEMPTS = 100


def split_balanced(
    data: AttributeData, class_size: int, seed: int
) -> tuple[AttributeData, AttributeData]:
    """Split by group, and limit the training labels of each attribute.

    Parameters
    ----------
    data : AttributeData
    class_size : int
        The maximum number of training labels per class. Images with fixations are preferred. The
        other training images lose their label, and keep their fixations.
    seed : int

    Returns
    -------
    train, test : AttributeData
    """
    train, test = data.split(TRAIN_FRACTION, 1 - TRAIN_FRACTION, seed=seed)
    rng, labels = np.random.default_rng(seed), np.full(train.labels.shape, np.nan)
    for column, name in enumerate(data.attributes):
        order = np.lexsort([rng.random(len(train)), train.gaze_for(name).counts == 0])
        for label in 0, 1:
            labels[order[train.labels[order, column] == label][:class_size], column] = label
    return train.replace_labels(labels), test


def split_with_both_classes(
    data: AttributeData, test_fraction: float, seed: int
) -> tuple[AttributeData, AttributeData]:
    """Split the groups so that as many attributes as possible can be trained and scored.

    A random test set of a small data set often has only one class. The choice among the random
    splits depends on the labels alone, and the first that serves the most attributes is taken.

    Parameters
    ----------
    data : AttributeData
    test_fraction : float
        The fraction of the groups in the test set.
    seed : int

    Returns
    -------
    train, test : AttributeData
    """

    def count_minority_class(mask: Bools) -> Ints:
        return np.minimum(*((data.labels[mask] == label).sum(axis=0) for label in (0, 1)))

    def count_scorable_attributes(masks: list[Bools]) -> int:
        train_counts, test_counts = map(count_minority_class, masks)
        return int(((train_counts >= MIN_CLASS_SIZE) & (test_counts > 0)).sum())

    splits = (
        draw_split_masks(data.groups, (1 - test_fraction, test_fraction), seed + attempt, "images")
        for attempt in range(MAX_SPLIT_ATTEMPTS)
    )
    train_mask, test_mask = masks = max(splits, key=count_scorable_attributes)
    if not count_scorable_attributes(masks):
        raise InputError(
            f"no split of the {len(data)} images gives any attribute {MIN_CLASS_SIZE} images of "
            "each class for training and 1 of each for testing"
        )
    return data[train_mask], data[test_mask]


def fit_and_score(
    model: AttributeClassifier, train: AttributeData, test: AttributeData
) -> dict[str, Metrics]:
    """Fit and evaluate a model, and measure the time.

    Parameters
    ----------
    model : AttributeClassifier
        It is fitted in place.
    train, test : AttributeData

    Returns
    -------
    dict of str to dict
        ``model.scores(test)``, with the mean ``seconds`` per attribute.
    """
    start = time.perf_counter()
    scores = model.fit(train).scores(test)
    seconds = (time.perf_counter() - start) / len(model.attributes_)
    return {name: metrics | {"seconds": seconds} for name, metrics in scores.items()}


def score_class_token(train: AttributeData, test: AttributeData, seed: int) -> dict[str, Metrics]:
    """Evaluate a baseline without gaze: an SVM on DINOv2's class token.

    Parameters
    ----------
    train, test : AttributeData
    seed : int

    Returns
    -------
    dict of str to dict
        The test metrics of each attribute that has enough labels.
    """
    train_tokens, test_tokens = (
        normalize_rows(subset.image_set.get_features("dino")[:, 0].astype(np.float32))
        for subset in (train, test)
    )
    margins = {
        name: compute_test_margins(
            train_tokens[labels >= 0], test_tokens, is_positive, train.groups[labels >= 0], seed
        )
        for name, labels in zip(train.attributes, train.labels.T, strict=True)
        if not find_class_size_error(is_positive := labels[labels >= 0] == 1)
    }
    scores = {name: compute_metrics(test.labels_of(name), m, m > 0) for name, m in margins.items()}
    return {name: metrics for name, metrics in scores.items() if metrics}


def log_unscored_attributes(attributes: Iterable[str], scored: Container[str]) -> None:
    """Log a note that names those of `attributes` that are not in `scored`.

    Parameters
    ----------
    attributes : iterable of str
    scored : container of str
    """
    if unscored := [name for name in attributes if name not in scored]:
        log_note(f"too few images of a class to score {', '.join(unscored)}")


def summarize_results(
    splits: Iterable[Mapping[str, Mapping[str, Metrics]]], comparisons: Sequence[tuple[str, str]]
) -> dict[str, Any]:
    """Average the metrics of several methods over repeated splits.

    Parameters
    ----------
    splits : iterable of mapping
        Each split's metrics, by method and then by attribute. A split's attribute that some
        method lacks is dropped for all methods.
    comparisons : sequence of (str, str)
        Pairs of a metric and a baseline method.

    Returns
    -------
    dict
        ``"F"`` and ``"AP"`` hold the means by attribute and method. ``"summary"`` holds each
        method's overall means and, under ``"METRIC over BASELINE"``, the ``mean`` and the 95%
        ``interval`` of its paired difference. The method ``"always yes"`` is added.
    """
    results = _build_results_table(splits)
    metrics = [key for key in ("F", "AP", "coverage", "seconds") if key in results]
    by_split = results.groupby(["method", "split"], sort=False)[metrics].mean()
    summary = {}
    for method in results["method"].unique():
        scores = by_split.loc[method]
        means = {key: None if np.isnan(mean) else mean for key, mean in scores.mean().items()}
        summary[method] = means | {
            f"{metric} over {baseline}": _compute_t_interval(
                (scores - by_split.loc[baseline])[metric].to_numpy()
            )
            for metric, baseline in comparisons
            if baseline != method and baseline in by_split.index
        }
    by_attribute = results.groupby(["attribute", "method"], sort=False)[["F", "AP"]].mean()
    tables = {key: by_attribute[key].unstack(sort=False).to_dict("index") for key in by_attribute}
    return {"summary": summary, **tables}


def _build_results_table(splits: Iterable[Mapping[str, Mapping[str, Metrics]]]) -> pd.DataFrame:
    results = pd.DataFrame(
        {"split": split, "method": method, "attribute": attribute, **metrics}
        for split, by_method in enumerate(splits)
        for method, by_attribute in by_method.items()
        for attribute, metrics in by_attribute.items()
    )
    method_counts = results.groupby(["split", "attribute"])["method"].transform("size")
    if (is_incomplete := method_counts < results["method"].nunique()).any():
        names = ", ".join(results["attribute"][is_incomplete].unique())
        log_note(f"splits in which a method has no score for {names} are dropped for all methods")
    rows = results[~is_incomplete].drop_duplicates(["split", "attribute"])
    baseline = rows[["split", "attribute"]].assign(
        method="always yes", F=rows["always_yes_F"], AP=rows["always_yes_AP"]
    )
    return pd.concat([results[~is_incomplete], baseline])


def _compute_t_interval(differences: Floats) -> dict[str, Any]:
    """Return the mean with Student's 95% interval. There are too few splits for a bootstrap."""
    mean, count = differences.mean(), len(differences)
    quantiles = stats.t.interval(0.95, count - 1) if count > 1 else ()
    return {
        "mean": mean,
        "interval": [mean + t * stats.sem(differences) for t in quantiles] or None,
    }
