"""Evidence that allows a set of states, as a Python set or as a boolean mask."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from oracle import build_pairwise_model, sample_dense_arrays

import pgm_gaze as pg

UNARY, EDGES, TABLES = sample_dense_arrays(np.random.default_rng(0), 4, 3)
GRAPH = pg.FactorGraph.pairwise(UNARY, EDGES, TABLES)
MASK = np.array([[1, 0, 1], [1, 1, 1], [0, 1, 0], [0, 1, 1]], dtype=bool)


def get_state_mask(graph):
    return (graph.arrays.unary > -np.inf).tolist()


@pytest.mark.parametrize(
    "evidence",
    [
        {0: {0, 2}, 2: 1, 3: frozenset({1, 2})},
        pd.Series([{0, 2}, None, {1}, {1, 2}]),
        pd.DataFrame({3: [{1, 2}], 0: [{0, 2}], 2: [1]}),
        MASK,
        MASK.tolist(),
        MASK.ravel(),
    ],
)
def test_state_sets_match_brute_force(evidence):
    model = build_pairwise_model(np.where(MASK, UNARY, -np.inf), EDGES, TABLES)
    result = pg.Enumeration().marginals(GRAPH, evidence=evidence)
    np.testing.assert_allclose(result.marginals, model.compute_marginals())
    assert result.log_z == pytest.approx(model.compute_log_z())


def test_state_set_resolves_names():
    network = nx.Graph()
    network.add_node("level", unary=[0, 0, 0], states=["low", "medium", "high"])
    network.add_node("subset", unary=[0, 0], states=[frozenset(), frozenset({0, 1})])
    evidence = {"level": {"high", 0}, "subset": frozenset({0, 1})}
    graph = pg.FactorGraph.from_networkx(network).given(evidence)
    assert get_state_mask(graph) == [True, False, True, False, True]


def test_masks_and_sets_apply_to_a_batch():
    batch = pg.FactorGraph.batch([GRAPH, GRAPH])
    masks = np.stack([MASK, MASK[::-1]])
    for evidence in masks, list(masks), masks.reshape(8, 3):
        assert get_state_mask(batch.given(evidence)) == masks.ravel().tolist()
    for evidence in MASK, {0: {0, 2}, 2: {1}, 3: {1, 2}}:
        assert get_state_mask(batch.given(evidence)) == MASK.ravel().tolist() * 2


def test_mask_list_applies_to_a_batch_of_mixed_sizes():
    batch = pg.FactorGraph.potts([UNARY[:1], UNARY[1:]], [], [])
    assert get_state_mask(batch.given([MASK[:1], MASK[1:]])) == MASK.ravel().tolist()
    with pytest.raises(pg.InputError, match=r"lengths \[3 1\]; expected \[1 3\]"):
        batch.given([MASK[:3], MASK[3:]])
    labels = [[True], [False, False, True]]
    assert get_state_mask(batch.given(labels)) == get_state_mask(batch.given([[1], [0, 0, 1]]))


def test_masks_and_sets_apply_to_a_grid():
    mask = MASK.reshape(2, 2, 3)
    grid = pg.FactorGraph.grid(np.zeros((2, 2, 3)), 1, 1)
    for evidence in mask, {(0, 0): {0, 2}, (1, 0): 1, (1, 1): {1, 2}}:
        assert get_state_mask(grid.given(evidence)) == MASK.ravel().tolist()
    batch = pg.FactorGraph.batch([grid] * 3).given(mask)
    np.testing.assert_array_equal(batch.grid_data.unary == 0, [mask] * 3)


def test_mask_with_mixed_cardinalities_is_ragged_or_padded():
    graph = pg.FactorGraph.from_factors([2, 3], [])
    for mask in [[False, True], [True, False, True]], [[False, True, True], [True, False, True]]:
        assert get_state_mask(graph.given(mask)) == [False, True, True, False, True]


def test_boolean_array_of_label_shape_holds_labels():
    graph = pg.FactorGraph.potts(np.zeros((2, 2)), [], [])
    assert get_state_mask(graph.given(np.array([True, False]))) == [False, True, True, False]


@pytest.mark.parametrize(
    "batch",
    [
        pg.FactorGraph.potts(np.zeros((2, 2, 2)), [], []),
        pg.FactorGraph.grid(np.zeros((2, 2, 2, 2)), 1, 1),
    ],
)
def test_boolean_array_that_fits_labels_and_mask_is_refused(batch):
    evidence = np.ones(batch.shape, dtype=bool)
    with pytest.raises(pg.InputError, match="ambiguous"):
        batch.given(evidence)
    assert not any(get_state_mask(batch.given(evidence.astype(int)))[::2])
    assert all(get_state_mask(batch.given(np.stack([evidence] * 2))))


@pytest.mark.parametrize(
    "evidence, message",
    [
        ({1: set()}, "expected at least one state"),
        ({1: {0, None}}, "no missing value"),
        ({1: {0, 3}}, "variable 1 has the states 0 to 2, not 3"),
        ({1: {-1, 0}}, "-1 is not a state of variable 1"),
        (MASK[:, :2], r"boolean evidence has shape \(4, 2\)"),
        (MASK.astype(int), r"evidence has shape \(4, 3\)"),
    ],
)
def test_invalid_state_set_is_refused(evidence, message):
    with pytest.raises(pg.InputError, match=message):
        GRAPH.given(evidence)


def test_mask_without_an_allowed_state_is_infeasible():
    with pytest.raises(pg.InfeasibleError, match="False for every state of variable 1"):
        GRAPH.given(~MASK)
