"""F-measure and average precision, with those of the classifier that always answers yes."""

import numpy as np
from sklearn.metrics import average_precision_score, f1_score

from pgm_gaze._utils.array_types import Bools, Floats

type Metrics = dict[str, float]


def compute_metrics(labels: Floats, scores: Floats, predictions: Bools) -> Metrics:
    """Evaluate the images whose label is not NaN. The result is empty unless both classes occur."""
    is_labelled = ~np.isnan(labels)
    truth = labels[is_labelled] == 1
    if truth.all() or not truth.any():
        return {}
    return {
        "images": len(truth),
        "F": float(f1_score(truth, predictions[is_labelled])),
        "AP": float(average_precision_score(truth, scores[is_labelled])),
        "always_yes_F": float(2 * truth.sum() / (truth.sum() + len(truth))),  # with recall 1
        "always_yes_AP": float(truth.mean()),
    }
