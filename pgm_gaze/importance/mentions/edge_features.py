"""Edge features of the mention model: crossed indicators of two objects' identity and geometry.

Stored weights refer to features by column index, so the order of the columns must not change.
"""

from collections.abc import Collection

import numpy as np
from scipy import sparse

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.importance.encoding import Encoding, encode_identities
from pgm_gaze.importance.mentions.node_features import (
    NameStatistics,
    compute_object_pairs,
    find_nearest_pairs,
)
from pgm_gaze.scenes.collection import Scenes

MAX_CATEGORICAL_VALUES = 24  # of a category, pose or expression; further values share one code

type Categorical = tuple[Ints | Bools, int]  # a code for each pair, and the number of codes


def compute_edge_features(
    scenes: Scenes,
    encoding: Encoding,
    statistics: NameStatistics,
    probabilities: Floats,
    edges: Ints,
    without: Collection[str] = (),
) -> sparse.csr_array:
    """Compute symmetric edge features, as the sum of the indicators of both directions.

    Parameters
    ----------
    scenes : Scenes
    encoding : Encoding
    statistics : NameStatistics
    probabilities : ndarray of shape (n_objects,)
        The node classifier's mention probabilities.
    edges : ndarray of shape (n_edges, 2)
        Rows of `scenes.objects`.
    without : collection of str
        The cues to leave out.

    Returns
    -------
    csr_array of shape (n_edges, n_features)
    """
    pairs, is_person = compute_object_pairs(scenes, encoding), scenes.is_person()
    first, second = pairs.first, pairs.second
    name_codes, category_codes = encode_identities(scenes, encoding)

    def gather_endpoints(feature: Categorical) -> tuple[Categorical, Categorical]:
        return (feature[0][first], feature[1]), (feature[0][second], feature[1])

    def cap_codes(codes: Ints, values: list[str]) -> Categorical:
        n_codes = min(len(values), MAX_CATEGORICAL_VALUES) + 1
        return (codes + 1).clip(0, MAX_CATEGORICAL_VALUES), n_codes

    def encode_other_state(cue: str, values: list[str]) -> Categorical:
        return cap_codes(scenes.encode(cue, values)[second] * (cue not in without), values)

    def mark_nearest(mask: Bools) -> Categorical:
        return np.isin(np.arange(len(first)), find_nearest_pairs(pairs, mask, 0)), 2

    name, other_name = gather_endpoints(
        (statistics.column[name_codes] + 1, len(statistics.cooccurrence))
    )
    category, other_category = gather_endpoints(cap_codes(category_codes, encoding.categories))
    probability, other_probability = gather_endpoints(
        _discretize(probabilities, 0.05, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8)
    )
    has_gaze = "gaze" not in without
    person, observed = (is_person[second], 2), ((pairs.is_observed > 0) & has_gaze, 2)
    distance = _discretize(pairs.distance, 0.25, 0.45, 0.7, 1, 1.4, 2, 2.8)
    coarse_distance = _discretize(pairs.distance, 0.6, 1.3)
    forward = _discretize(
        pairs.forward if has_gaze else np.abs(pairs.forward), -1.2, -0.5, -0.15, 0.15, 0.5, 1.2
    )
    downward = _discretize(pairs.downward, -0.6, -0.15, 0.25, 0.7, 1.2, 1.8)
    depth = np.nan_to_num(scenes.objects["depth"].to_numpy())
    nearest_person = mark_nearest(is_person[second])
    other_pose = encode_other_state("pose", encoding.poses)
    feature_crosses = [
        [_discretize(scenes.sizes[scenes.scene_indices[first]], 2.5, 3.5, 5.5, 6.5, 8.5, 11.5)],
        [name, other_name],
        [name, other_category],
        [name, person, distance],
        [name, nearest_person],
        [category, other_category],
        [category, other_category, distance],
        [category, other_category, _discretize(depth[first] - depth[second], -0.5, 0.5)],
        [category, person, _discretize(pairs.overlap, 0.01, 0.3, 0.8), coarse_distance],
        [category, person, forward, downward],
        [category, person, observed, coarse_distance],
        [category, coarse_distance, other_pose],
        [name, other_pose],
        [category, coarse_distance, encode_other_state("expression", encoding.expressions)],
        [category, nearest_person, person, distance],
        [category, other_category, mark_nearest(~is_person[second])],
        [probability, other_probability, person],
        [category, probability, nearest_person, person],
    ]
    columns, n_features = [], 0
    for cross in feature_crosses:
        codes, sizes = zip(*cross, strict=True)
        columns.append(n_features + np.ravel_multi_index([c.astype(np.intp) for c in codes], sizes))
        n_features += int(np.prod(sizes))
    indices = np.transpose(columns).ravel()
    row_offsets = np.arange(0, len(indices) + 1, len(feature_crosses))
    directed = sparse.csr_array(
        (np.ones(len(indices), np.float32), indices, row_offsets), (len(first), n_features)
    )
    pair_keys = first * len(probabilities) + second
    rows, reversed_rows = (
        pair_keys.searchsorted(edges[:, end] * len(probabilities) + edges[:, 1 - end])
        for end in (0, 1)
    )
    return directed[rows] + directed[reversed_rows]


def _discretize(values: Floats | Ints, *bin_edges: float) -> Categorical:
    return np.searchsorted(bin_edges, values), len(bin_edges) + 1
