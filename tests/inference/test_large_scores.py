"""Results beside huge finite scores, checked against exact rational arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Model, draw_model

import pgm_gaze as pg

TRIANGLE = [(0, 1), (1, 2), (0, 2)]
PENALTIES = [-1e7, -1e8, -1e15, -1e20, -1e30, -1e300]


def compute_exact_gaps(graph):
    """Return each labelling's score minus the best score."""
    factors = list(graph.factors())
    scores = {
        labels: sum(Fraction(table[tuple(labels[v] for v in scope)]) for scope, table in factors)
        for labels in itertools.product(*map(range, graph.cardinalities))
    }
    best = max(scores.values())
    return {labels: float(score - best) for labels, score in scores.items()}


def compute_exact_marginals(graph):
    marginals = np.zeros((graph.sizes[0], graph.cardinalities.max()))
    for labels, gap in compute_exact_gaps(graph).items():
        marginals[range(len(labels)), labels] += math.exp(gap)
    return marginals / marginals.sum(axis=1, keepdims=True)


def build_frustrated_triangle(penalty):
    """Every labelling includes the penalty at least once."""
    return pg.FactorGraph.pairwise(np.log([[2, 1], [1, 1], [1, 1]]), TRIANGLE, penalty * np.eye(2))


@pytest.mark.parametrize("penalty", [*PENALTIES, 1e20])
@pytest.mark.parametrize("name", ["auto", "enumeration", "junction-tree"])
def test_marginals_are_exact_with_an_unavoidable_penalty(name, penalty):
    result = pg.solver(name).marginals(build_frustrated_triangle(penalty))
    assert result.exact is True
    np.testing.assert_allclose(result.marginals[0], [2 / 3, 1 / 3])
    expected = penalty + math.log(9) if penalty < 0 else 3 * penalty
    assert result.log_z == pytest.approx(expected, rel=1e-14)


def test_samples_and_k_best_with_an_unavoidable_penalty():
    graph = build_frustrated_triangle(-1e20)
    result = pg.solver("junction-tree").sample(graph, 4000)
    assert result.exact and result.samples[:, 0].mean() == pytest.approx(1 / 3, abs=0.03)
    best = pg.Enumeration().k_best(graph, 7)
    assert best.labels[:, 0].tolist() == [0, 0, 0, 1, 1, 1, 0]
    assert best.scores.tolist() == [-1e20] * 6 + [-3e20]


@pytest.mark.parametrize("name", ["auto", "bp", "junction-tree"])
def test_grid_batch_with_an_unavoidable_penalty(name):
    unary = np.array([[[0, -1e20], np.log([2, 1]), [-1e20, 0]]])
    result = pg.solver(name).marginals(pg.FactorGraph.grid([unary, unary], 1e20, 0))
    # Each state of the middle pixel is in two labellings that pay exactly one penalty.
    np.testing.assert_allclose(result.marginals[:, 0, 1], [[2 / 3, 1 / 3]] * 2, atol=1e-5)


@pytest.mark.parametrize("name", ["auto", "ilp", "qpbo", "toulbar2"])
def test_incommensurate_penalties_with_every_variable_observed(name):
    graph = pg.FactorGraph.pairwise(np.zeros((2, 2)), [(0, 1)], [[0, -1e15], [-math.pi * 1e18, 1]])
    result = pg.solver(name).map(graph, evidence=[1, 1])
    assert (result.labels.tolist(), result.score, result.exact) == ([1, 1], 1, True)


@st.composite
def draw_penalized_graph(draw):
    model = draw(draw_model(max_variables=5, max_states=2, max_arity=2))
    choices = [-1e8, -1e15, -3e15, -1e20, -math.pi * 1e18, -1e30, 1e17]
    penalties = st.sampled_from(draw(st.lists(st.sampled_from(choices), min_size=1, max_size=2)))
    factors = [(s, np.where(t == -np.inf, draw(penalties), t)) for s, t in model.factors]
    return Model(model.cardinalities, factors).build_graph()


@pytest.mark.parametrize("name", ["auto", "enumeration", "junction-tree", "bp", "mean-field"])
@given(graph=draw_penalized_graph())
def test_marginals_are_correct_or_not_marked_exact(name, graph):
    result = pg.solver(name).marginals(graph)
    np.testing.assert_allclose(result.marginals.sum(axis=1), 1, atol=1e-6)
    if result.exact:
        np.testing.assert_allclose(result.marginals, compute_exact_marginals(graph), atol=1e-6)


@pytest.mark.parametrize("name", [n for n in pg.solver_names("map") if not n.startswith("pgmpy")])
@given(graph=draw_penalized_graph())
def test_labels_are_optimal_or_not_marked_exact(name, graph):
    try:
        result = pg.solver(name).map(graph)
    except pg.UnsupportedModelError:
        assert name == "graph-cut"
        return
    gaps = compute_exact_gaps(graph)
    best_score = graph.score(max(gaps, key=gaps.get))
    assert result.bound >= best_score - 1e-6 - 1e-15 * abs(best_score)
    assert not result.exact or gaps[tuple(result.labels)] > -1e-6


@pytest.mark.parametrize("penalty", [-1e5, -1e8, -1e12])
@pytest.mark.parametrize("name", ["toulbar2", "ilp"])
def test_external_solvers_find_the_optimum_of_a_ring_with_penalties(name, penalty):
    rng, size = np.random.default_rng(0), 2000
    edges = np.column_stack([np.arange(size), (np.arange(size) + 1) % size])
    unary, tables = rng.normal(0, 0.01, (size, 3)), rng.normal(0, 0.01, (size, 3, 3))
    hard, soft = (
        pg.FactorGraph.pairwise(unary, edges, np.where(np.eye(3), value, tables))
        for value in (-np.inf, penalty)
    )
    result = pg.solver(name).map(soft)
    assert result.exact
    assert result.score == pytest.approx(pg.solver("junction-tree").map(hard).score, abs=1e-9)


def test_unary_penalty_on_one_state_leaves_the_others_exact():
    graph = pg.FactorGraph.from_factors([3], [((0,), [np.log(2), 0, 1]), ((0,), [0, 0, -1e20])])
    result = pg.Enumeration().marginals(graph)
    assert result.exact and result.marginals[0] == pytest.approx([2 / 3, 1 / 3, 0])
