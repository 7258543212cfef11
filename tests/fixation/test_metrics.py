"""The expected values are derived analytically."""

from math import log, log2, sqrt

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import pgm_gaze as pg
from pgm_gaze.fixation import metrics

MAP = np.array([[1, 1, 2], [2, 4, 6]])  # its sum is 16, its mean 8/3, and its variance 29/9
FIXATIONS = [(2, 1), (2, 1), (0.9, 1.9)]  # on 6, 6 and 2
HUMAN = np.array([[0, 0, 0], [1, 0, 3]])


def test_auc_and_shuffled_auc_count_ties_as_half():
    assert metrics.auc(MAP, FIXATIONS) == pytest.approx((5.5 + 5.5 + 3) / 18)
    assert metrics.auc(MAP, FIXATIONS, [1, 0, 3]) == pytest.approx((5.5 + 9) / 24)
    assert metrics.sauc(MAP, FIXATIONS, [(2, 0), (1, 1)]) == pytest.approx((2 + 2 + 0.5) / 6)


def test_compute_auc_matches_scikit_learn_with_ties_and_weights():
    rng = np.random.default_rng(0)
    scores, weights = rng.integers(5, size=40), np.append(rng.random(10), np.ones(30))
    expected = roc_auc_score(np.arange(40) < 10, scores, sample_weight=weights)
    assert metrics.compute_auc(scores[:10], scores[10:], weights[:10]) == pytest.approx(expected)


def test_nss_and_ig_match_analytic_values():
    assert metrics.nss(MAP, FIXATIONS) == pytest.approx((14 / 3 - 8 / 3) / sqrt(29 / 9))
    bits = (2 * log2(6 / 16 * 6) + log2(2 / 16 * 6)) / 3
    assert metrics.ig(MAP, FIXATIONS, np.ones((2, 3))) == pytest.approx(bits)


def test_cc_sim_and_kl_match_analytic_values():
    assert metrics.cc(MAP, HUMAN) == pytest.approx((20 / 6 - 16 / 9) / sqrt(29 / 9 * 11 / 9))
    assert metrics.sim(MAP, HUMAN) == pytest.approx(2 / 16 + 6 / 16)
    assert metrics.kl(MAP, HUMAN) == pytest.approx(log(2))


@pytest.mark.parametrize("level", [0, 0.1])
def test_constant_map_has_baseline_scores(level):
    constant = np.full((2, 3), level)
    scores = (
        metrics.auc(constant, FIXATIONS),
        metrics.nss(constant, FIXATIONS),
        metrics.cc(constant, HUMAN),
    )
    assert scores == (0.5, 0, 0)


@pytest.mark.parametrize("fixations", [[(-1, 0)], [(3, 0)], []])
def test_empty_or_out_of_bounds_fixations_are_rejected(fixations):
    with pytest.raises(pg.InputError):
        metrics.nss(MAP, fixations)
