"""Seeded splits and intervals are stable, since published figures depend on them."""

import numpy as np
import pytest

from pgm_gaze import InputError
from pgm_gaze._utils.cross_validation import compute_mean_interval, draw_split_masks

GROUPS = np.arange(40) // 4


def test_seeded_split_is_stable_and_partitions_the_groups():
    masks = draw_split_masks(GROUPS, (0.7, 0.01, 0.29), 5, "images")
    assert (np.sum(masks, axis=0) == 1).all()
    assert [np.unique(GROUPS[mask]).tolist() for mask in masks] == [
        [1, 2, 3, 4, 6, 7],
        [0],
        [5, 8, 9],
    ]


def test_split_with_fewer_groups_than_parts_is_rejected():
    with pytest.raises(InputError, match="at least 2 images in different groups"):
        draw_split_masks([3, 3, 3], (1, 1), 0, "images")


def test_seeded_interval_is_stable():
    interval = compute_mean_interval(np.sin(np.arange(40)), GROUPS, seed=5)
    assert interval == pytest.approx([-0.16905172, 0.2262562845], abs=1e-9)


def test_interval_of_too_few_groups_is_none():
    assert compute_mean_interval(np.arange(16.0), GROUPS[:16]) is None
