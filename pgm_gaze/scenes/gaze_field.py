"""The gaze fields of the people and animals in a scene."""

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.ragged import gather_segments
from pgm_gaze.scenes.clipart import DEPTH_SCALE, EYE_OFFSETS, POSES
from pgm_gaze.scenes.collection import Scenes

HALF_ANGLE = np.radians(30)
ANIMALS = ["animal", "animals"]


def count_observers(scenes: Scenes) -> Ints:
    """Count the gaze fields that contain each object's centre.

    Parameters
    ----------
    scenes : Scenes

    Returns
    -------
    ndarray of shape (n_objects,)
    """
    observers = np.flatnonzero(_has_gaze(scenes))
    targets, offsets = gather_segments(scenes.object_offsets, scenes.scene_indices[observers])
    is_visible = is_in_gaze_field(scenes, observers.repeat(np.diff(offsets)), targets)
    return np.bincount(targets[is_visible], minlength=len(scenes.objects))


def is_in_gaze_field(scenes: Scenes, observers: Ints, targets: Ints) -> Bools:
    """Test whether each target's centre is in its observer's gaze field.

    The field is a cone of `HALF_ANGLE` from the eyes, to the right or, if `flip` is set, the left.

    Parameters
    ----------
    scenes : Scenes
    observers, targets : ndarray of shape (n_pairs,)
        Rows of `scenes.objects`.

    Returns
    -------
    ndarray of shape (n_pairs,)
    """
    forward, downward = compute_offsets_from_eyes(scenes, observers, targets)
    is_inside = (forward > 0) & (np.abs(downward) <= forward * np.tan(HALF_ANGLE))
    return is_inside & (targets != observers) & _has_gaze(scenes)[observers]


def compute_offsets_from_eyes(
    scenes: Scenes, observers: Ints, targets: Ints
) -> tuple[Floats, Floats]:
    """Locate each target's centre relative to its observer's eyes.

    Eye positions are known for Mike and Jenny. For any other object its centre is used.

    Parameters
    ----------
    scenes : Scenes
    observers, targets : ndarray of shape (n_pairs,)
        Rows of `scenes.objects`.

    Returns
    -------
    forward, downward : ndarray of shape (n_pairs,)
        In scene units. `forward` is positive in the direction that the observer faces.
    """
    direction = np.where(scenes.objects["flip"], -1.0, 1.0)
    centres = scenes.objects[["x", "y"]].to_numpy()
    child, pose = scenes.encode("name", list(EYE_OFFSETS)), scenes.encode("pose", POSES)
    depth = np.nan_to_num(scenes.objects["depth"].to_numpy()).clip(0)
    scale = ((child >= 0) & (pose >= 0)) * DEPTH_SCALE**depth
    eye_offsets = np.array(list(EYE_OFFSETS.values()))[child, pose] * scale[:, None]
    eye_offsets[:, 0] *= direction
    dx, dy = (centres[targets] - (centres + eye_offsets)[observers]).T
    return dx * direction[observers], dy


def _has_gaze(scenes: Scenes) -> Bools:
    """Return the mask of people, animals and objects with a pose or an expression."""
    has_gaze = scenes.is_person() | (scenes.encode("category", ANIMALS) >= 0)
    for column in ("pose", "expression"):
        has_gaze |= scenes.encode(column, [""]) < 0
    return has_gaze
