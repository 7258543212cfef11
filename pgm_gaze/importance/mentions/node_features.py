"""Node features of the mention model: an object, its scene, and its relations to other objects.

Stored trees refer to features by column index, so the order of the columns must not change.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.exceptions import InputError
from pgm_gaze.importance.encoding import (
    Encoding,
    check_position_units,
    encode_identities,
    encode_one_hot,
)
from pgm_gaze.importance.structure import list_object_pairs
from pgm_gaze.scenes.clipart import DEPTH_SCALE
from pgm_gaze.scenes.collection import Scenes
from pgm_gaze.scenes.gaze_field import compute_offsets_from_eyes, is_in_gaze_field

CUES = "gaze", "pose", "expression"  # the feature groups that an ablation can remove
MAX_NAME_COLUMNS = 100  # names with an indicator column; the others have only their priors
PRIOR_PSEUDOCOUNT = 5  # weight of the category's mean importance in a name's prior, in objects
NEIGHBOURHOOD_RADII = 0.25, 0.5, 1.0  # in standard deviations of the object positions

FeatureMatrix = NDArray[np.float32]


class NameStatistics(NamedTuple):
    """Training statistics of each object name. The last row is for an unknown name."""

    prior: Floats  # (n_names + 1,): mean importance
    category_prior: Floats  # (n_categories + 1,)
    geometry_mean: Floats  # (n_names + 1, 3): of x, y and the square root of the area
    geometry_std: Floats
    cooccurrence: Floats  # (n_columns + 1, n_columns + 1): pointwise mutual information
    column: Ints  # (n_names + 1,): index among the most frequent names, or -1


class ObjectPairs(NamedTuple):
    """All ordered pairs of distinct objects in each scene. Each field has shape (n_pairs,)."""

    first: Ints  # rows of `Scenes.objects`, sorted
    second: Ints
    forward: Floats  # offset of `first` from the eyes of `second`, in the direction that it faces
    downward: Floats
    distance: Floats
    overlap: Floats  # fraction of the bounding box of `first` that `second` overlaps
    is_observed: Floats  # 1 if `first` is in the gaze field of `second`


def fit_name_statistics(scenes: Scenes, encoding: Encoding, importance: Floats) -> NameStatistics:
    """Estimate the smoothed statistics from training scenes and each object's `importance`."""
    name, category = encode_identities(scenes, encoding)
    names = encode_one_hot(name, len(encoding.names) + 1)
    count, overall = names.sum(axis=0), importance.mean()
    category_prior = (np.bincount(category, importance) + overall) / (np.bincount(category) + 1)
    category_prior = np.append(category_prior, overall)
    fallback = category_prior[[*encoding.category_of_name, -1]]
    prior = (names.T @ importance + PRIOR_PSEUDOCOUNT * fallback) / (count + PRIOR_PSEUDOCOUNT)
    geometry = _compute_geometry(scenes, encoding)
    mean = (names.T @ geometry + geometry.mean(axis=0)) / (count[:, None] + 1)
    squared_errors = names.T @ (geometry - mean[name]) ** 2
    std = np.sqrt((squared_errors + geometry.var(axis=0)) / (count[:, None] + 1)) + 1e-3
    column = np.argsort(-count, kind="stable").argsort()
    column = np.where((column < MAX_NAME_COLUMNS) & (count > 0), column, -1)
    presence = (
        encode_one_hot(scenes.scene_indices, len(scenes)).T
        @ encode_one_hot(column[name], int(column.max()) + 2)
        > 0
    ) * 1.0
    joint, marginal = (presence.T @ presence).toarray(), presence.sum(axis=0)
    cooccurrence = np.log((joint + 1) / (np.outer(marginal, marginal) / len(scenes) + 1))
    return NameStatistics(prior, category_prior, mean, std, cooccurrence, column)


def check_units(scenes: Scenes, encoding: Encoding, statistics: NameStatistics) -> None:
    """Reject scenes that lack the training scenes' sizes, or whose positions use other units."""
    if statistics.geometry_mean[-1, 2] > 0 and not _compute_geometry(scenes, encoding)[:, 2].any():
        raise InputError(
            "the model was trained with object sizes: add the columns width and height, "
            "or fit a model without them"
        )
    check_position_units(scenes, encoding)


def compute_object_pairs(scenes: Scenes, encoding: Encoding) -> ObjectPairs:
    """Compute the relative geometry of all ordered pairs of objects in each scene."""
    first, second = list_object_pairs(scenes)
    objects, unit = scenes.objects, _get_length_unit(encoding)
    centres = objects[["x", "y"]].to_numpy()
    forward, downward = compute_offsets_from_eyes(scenes, second, first)
    scale = unit * DEPTH_SCALE ** np.nan_to_num(objects["depth"].to_numpy()).clip(0, 5)[second]
    separation = np.abs(centres[first] - centres[second])
    extents = np.nan_to_num(objects[["width", "height"]].to_numpy()).clip(0)
    first_extents, second_extents = extents[first], extents[second]
    intersection = ((first_extents + second_extents) / 2 - separation).clip(
        0, np.minimum(first_extents, second_extents)
    )
    return ObjectPairs(
        first,
        second,
        forward / scale,
        downward / scale,
        np.hypot(*separation.T) / unit,
        intersection.prod(axis=1) / (first_extents.prod(axis=1) + 1e-12),
        is_in_gaze_field(scenes, second, first).astype(float),
    )


def compute_node_features(
    scenes: Scenes, encoding: Encoding, statistics: NameStatistics, without: Collection[str] = ()
) -> FeatureMatrix:
    """Return an (n_objects, n_features) matrix, in which the cues listed in `without` are 0."""
    objects, n_objects = scenes.objects, len(scenes.objects)
    scene_size = scenes.sizes[scenes.scene_indices]
    pairs, has_gaze = compute_object_pairs(scenes, encoding), "gaze" not in without
    name, category = encode_identities(scenes, encoding)
    column, first, second = statistics.column[name], pairs.first, pairs.second
    prior = np.where(name >= 0, statistics.prior[name], statistics.category_prior[category])
    geometry, is_person = _compute_geometry(scenes, encoding), scenes.is_person()
    size, depth = geometry[:, 2], np.nan_to_num(objects["depth"].to_numpy())
    extents = np.nan_to_num(objects[["width", "height", "spread"]].to_numpy()).clip(0)

    def sum_over_others(pair_values: Floats | Bools) -> Floats:
        return np.bincount(first, pair_values, n_objects).astype(float)

    states = np.hstack(
        [
            encode_one_hot(scenes.encode(cue, values), len(values)).toarray() * (cue not in without)
            for cue, values in [("pose", encoding.poses), ("expression", encoding.expressions)]
        ]
    )
    names = encode_one_hot(column, len(statistics.cooccurrence) - 1)
    adjacency = sparse.csr_array((np.ones(len(first)), (first, second)), (n_objects, n_objects))
    weighted_prior = prior * (size + 0.05)
    blocks = [
        prior,
        statistics.category_prior[category],
        names.toarray(),
        states,
        geometry,
        np.abs(geometry[:, :2]),
        np.hypot(*geometry[:, :2].T),
        np.log(extents / _get_length_unit(encoding) + 0.01),
        np.log(objects["count"].fillna(1).clip(1).to_numpy()),
        depth,
        # The other objects in the scene.
        np.log(scene_size),
        sum_over_others(prior[second]),
        prior / (prior + sum_over_others(prior[second]) + 1e-3),
        weighted_prior / (weighted_prior + sum_over_others(weighted_prior[second]) + 1e-3),
        sum_over_others(prior[second] > prior[first]),
        sum_over_others(size[second] > size[first]),
        np.log((size**2 + 1e-4) / (sum_over_others(size[second] ** 2) + 1e-2)),
        sum_over_others(category[second] == category[first]),
        sum_over_others(depth[second] < depth[first]),
        sum_over_others(is_person[second]),
        (adjacency @ names).toarray(),
        adjacency @ states,
        # Deviation from the statistics of the name.
        ((geometry - statistics.geometry_mean[name]) / statistics.geometry_std[name]).clip(-4, 4),
        sum_over_others(statistics.cooccurrence[column[first], column[second]]) / scene_size,
        # Overlap and gaze.
        sum_over_others(pairs.overlap),
        sum_over_others(pairs.overlap * (size[second] > size[first])),
        np.bincount(second, pairs.overlap * prior[first], n_objects),
        sum_over_others(pairs.is_observed) * has_gaze,
        np.bincount(second, pairs.is_observed * prior[first], n_objects) * has_gaze,
    ]
    for radius in NEIGHBOURHOOD_RADII:
        proximity = np.exp(-((pairs.distance / radius) ** 2))
        blocks += [
            sum_over_others(proximity * prior[second]),
            sum_over_others(proximity * (category[second] == category[first])),
            sum_over_others(proximity * (depth[second] <= depth[first]) * ~is_person[second]),
        ]
    # Geometry relative to the two nearest people, which shows whether the object is held, worn or
    # kicked, and to the nearest other object.
    forward = pairs.forward if has_gaze else np.abs(pairs.forward)
    pair_features = np.column_stack(
        [
            forward.clip(-4, 4),
            pairs.downward.clip(-4, 4),
            np.log(pairs.distance + 0.05),
            np.log(np.hypot(forward, pairs.downward) + 0.05),
            depth[first] - depth[second],
            pairs.overlap,
            prior[second],
            size[second],
            np.ones(len(first)),
        ]
    )
    for mask, rank in (is_person[second], 0), (is_person[second], 1), (~is_person[second], 0):
        nearest = find_nearest_pairs(pairs, mask, rank)
        block = np.zeros((n_objects, pair_features.shape[1] + states.shape[1]), np.float32)
        block[first[nearest]] = np.hstack([pair_features[nearest], states[second[nearest]]])
        blocks.append(block)
    return np.column_stack([np.asarray(block, np.float32) for block in blocks])


def find_nearest_pairs(pairs: ObjectPairs, mask: Bools, rank: int) -> Ints:
    """Return the index of each object's pair of distance `rank` within `mask`, if it has one."""
    order = np.flatnonzero(mask)
    order = order[np.lexsort([pairs.distance[order], pairs.first[order]])]
    first = pairs.first[order]
    return order[np.arange(len(order)) - first.searchsorted(first) == rank]


def _get_length_unit(encoding: Encoding) -> float:
    """Return one scale for both x and y, so that distances are isotropic."""
    return float(min(encoding.scale[:2]))


def _compute_geometry(scenes: Scenes, encoding: Encoding) -> Floats:
    """Return centred x and y and the square root of the area, in length units: (n_objects, 3)."""
    objects = scenes.objects
    area = objects["area"].fillna(objects["width"] * objects["height"]).fillna(0).clip(0)
    positions = objects[["x", "y"]].to_numpy() - encoding.mean[:2]
    return (np.column_stack([positions, np.sqrt(area)]) / _get_length_unit(encoding)).clip(-20, 20)
