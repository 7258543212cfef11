"""Node potentials: one linear SVM on semantic features and one on location features."""

import numpy as np
from scipy import sparse

from pgm_gaze._utils.array_types import Floats
from pgm_gaze.importance.encoding import (
    Encoding,
    encode_identities,
    encode_one_hot,
    standardize_positions,
)
from pgm_gaze.scenes.collection import Scenes
from pgm_gaze.scenes.gaze_field import count_observers


def compute_semantic_features(scenes: Scenes, encoding: Encoding) -> sparse.csr_array:
    """Stack the scene's pose and expression counts, the observer count and the category."""
    scene = encode_one_hot(scenes.scene_indices, len(scenes))
    state_counts = [
        scene @ (scene.T @ encode_one_hot(scenes.encode(column, values), len(values))).tocsr()
        for column, values in [("pose", encoding.poses), ("expression", encoding.expressions)]
    ]
    observer_counts = sparse.csr_array(count_observers(scenes)[:, None].astype(float))
    category = encode_one_hot(encode_identities(scenes, encoding)[1], len(encoding.categories))
    return sparse.hstack([*state_counts, observer_counts, category], format="csr")


def compute_location_features(scenes: Scenes, encoding: Encoding) -> sparse.csr_array:
    """Stack standardized x, y and depth, and the indicator of the object's name."""
    name = encode_one_hot(encode_identities(scenes, encoding)[0], len(encoding.names))
    positions = sparse.csr_array(standardize_positions(scenes, encoding))
    return sparse.hstack([positions, name], format="csr")


FEATURES = {"semantic": compute_semantic_features, "location": compute_location_features}


def compute_svm_margins(scenes: Scenes, encoding: Encoding, svms: dict[str, Floats]) -> Floats:
    """Return the semantic and location margins, of shape (n_objects, 2); 0 for an absent SVM."""
    margins = np.zeros((len(scenes.objects), len(FEATURES)))
    for column, (kind, compute_features) in enumerate(FEATURES.items()):
        if kind in svms:
            weights = svms[kind]
            margins[:, column] = compute_features(scenes, encoding) @ weights[:-1] + weights[-1]
    return margins
