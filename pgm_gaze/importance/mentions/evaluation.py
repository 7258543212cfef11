"""Baselines and metrics for the mention model, and the accuracy that label noise allows."""

import numpy as np
from scipy import sparse, stats

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze._utils.blas import limit_openmp_threads
from pgm_gaze._utils.cross_validation import compute_mean_interval
from pgm_gaze._utils.ragged import compute_segment_ids
from pgm_gaze.importance.labels import compute_importance
from pgm_gaze.importance.mentions.ensemble import compute_tree_logits
from pgm_gaze.importance.mentions.model import MentionCRF
from pgm_gaze.importance.mentions.queries import score_sentences
from pgm_gaze.learning.platt import fit_platt_scaling
from pgm_gaze.scenes.collection import Scenes

TREES, TREES_ON_LABELS = "boosted trees", "boosted trees on the labels"


def predict_tree_baselines(model: MentionCRF, train: Scenes, test: Scenes) -> dict[str, Bools]:
    """Predict with the model's trees alone, and with trees that are fitted to the binary labels.

    Parameters
    ----------
    model : MentionCRF
        Fitted on `train`. Both baselines use its node features.
    train, test : Scenes

    Returns
    -------
    dict of str to ndarray of shape (n_test_objects,)
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    train_features, test_features = map(model.compute_node_features, (train, test))
    labels, columns = model.compute_true_labels(train), model.ensemble_["used"]
    train_logits = compute_tree_logits(model.ensemble_, train_features)
    slope, intercept = fit_platt_scaling(train_logits, labels)
    classifier = HistGradientBoostingClassifier(
        learning_rate=0.05, max_iter=300, random_state=model.seed
    )
    with limit_openmp_threads():
        classifier.fit(train_features[:, columns], labels)
        return {
            TREES: slope * compute_tree_logits(model.ensemble_, test_features) + intercept > 0,
            TREES_ON_LABELS: classifier.predict(test_features[:, columns]),
        }


def summarize_sentence_scores(
    model: MentionCRF, scenes: Scenes
) -> dict[str, float | list[float] | None]:
    """Average the columns of `score_sentences`, and measure the calibration of the marginals.

    Parameters
    ----------
    model : MentionCRF
    scenes : Scenes
        Each has sentences.

    Returns
    -------
    dict
        The column means; `bits_saved`, a fraction of `bits_independent`, with its 95%
        `bits_saved_interval`; and `calibration_error`.
    """
    table = score_sentences(model, scenes)
    means, groups = table.drop(columns="group").mean().to_dict(), table["group"].to_numpy()
    saved = (table["bits_independent"] - table["bits"]).to_numpy() / means["bits_independent"]
    return means | {
        "bits_saved": saved.mean(),
        "bits_saved_interval": compute_mean_interval(saved, groups, model.seed),
        "calibration_error": compute_calibration_error(
            model.importance(scenes), compute_importance(scenes, model.vocabulary_)
        ),
    }


def compute_calibration_error(predicted: Floats, observed: Floats, n_bins: int = 10) -> float:
    """Compute the expected calibration error, over bins of `predicted` with equal counts."""
    bins = np.array_split((predicted - observed)[predicted.argsort()], n_bins)
    return float(sum(abs(errors.sum()) for errors in bins) / len(predicted))


def estimate_accuracy_ceiling(
    scenes: Scenes, memberships: sparse.csr_array, threshold: float
) -> float | None:
    """Estimate the accuracy of an oracle that knows each object's true mention probability.

    The two halves of a scene's sentences are treated as independent, but not the sentences within
    a half, because a writer avoids repetition. For each object name, the covariance of the halves
    estimates the variance of a beta distribution of probabilities, and their difference the noise.

    Parameters
    ----------
    scenes : Scenes
    memberships : csr_array of shape (n_sentences, n_objects)
    threshold : float
        The minimum importance of an important object.

    Returns
    -------
    float or None
        None if no scene has two sentences.
    """
    scene, counts = compute_segment_ids(scenes.sentence_offsets), scenes.sentence_counts
    is_first_half = np.arange(len(scene)) - scenes.sentence_offsets[scene] < counts[scene] // 2
    n = counts.repeat(scenes.sizes)
    if not (is_valid := n >= 2).any():
        return None
    n, name = n[is_valid], scenes.get_codes("name")[0][is_valid]
    first = (is_first_half @ memberships)[is_valid] / (n // 2)
    second = (~is_first_half @ memberships)[is_valid] / (n - n // 2)

    def average_by_name(values: Floats) -> Floats:
        return np.bincount(name, values)[name] / np.bincount(name)[name]

    mean = average_by_name((first + second) / 2).clip(1e-3, 1 - 1e-3)
    covariance = average_by_name((first - mean) * (second - mean))
    correlation = (covariance / (mean * (1 - mean))).clip(1e-3, 0.999)
    binomial_variance = (
        (1 - correlation) * mean * (1 - mean) * average_by_name(1 / (n // 2) + 1 / (n - n // 2))
    )
    dispersion = average_by_name((first - second) ** 2) / binomial_variance
    concentration = 1 / correlation - 1
    p = np.random.default_rng(0).beta(
        mean * concentration, (1 - mean) * concentration, (20, len(n))
    )
    margin = n * p - (np.ceil(threshold * n - 1e-9) - 0.5)
    return float(stats.norm.cdf(abs(margin) / np.sqrt(dispersion * n * p * (1 - p) + 1e-9)).mean())
