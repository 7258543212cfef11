"""Solver-specific behaviour, threads, interruption and the registry."""

import os
import signal
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracle import Model, build_pairwise_model, draw_model, sample_dense_arrays

import pgm_gaze as pg
from pgm_gaze.inference import registry
from pgm_gaze.inference.core.factor_marginals import compute_factor_marginals


def build_dense_batch(n_graphs, low, high):
    rng = np.random.default_rng(0)
    arrays = [sample_dense_arrays(rng, n) for n in rng.integers(low, high, n_graphs)]
    return pg.FactorGraph.pairwise(*zip(*arrays, strict=True))


@given(model=draw_model(max_variables=8, max_arity=4), k=st.integers(1, 40))
def test_k_best_agrees_with_brute_force(model, k):
    labels, scores = pg.Enumeration().k_best(model.build_graph(), k)
    feasible = sorted((s for s in model.compute_scores().values() if s > -np.inf), reverse=True)
    np.testing.assert_allclose(scores, feasible[:k], atol=1e-9)
    np.testing.assert_allclose([model.score(row) for row in labels], scores, atol=1e-9)
    assert len({tuple(row) for row in labels}) == len(labels)


def test_k_best_of_batch_matches_single_graphs():
    batch = build_dense_batch(6, 1, 5)
    labels, scores = pg.Enumeration().k_best(batch, 5)
    for g, size in enumerate(batch.sizes):
        assert labels[g].shape == (min(5, 2**size), size)
        np.testing.assert_allclose(scores[g], pg.Enumeration().k_best(batch[g], 5).scores)


def test_enumeration_is_exact_with_high_arity_factors():
    rng = np.random.default_rng(0)
    cardinalities = [2, 3, 2, 2, 4, 2, 2, 3, 2, 2]
    scopes = [rng.choice(10, arity, replace=False) for arity in [1, 2, 3, 4, 5] * 4]
    model = Model(
        cardinalities, [(s, rng.normal(size=[cardinalities[v] for v in s])) for s in scopes]
    )
    assert pg.Enumeration().map(model.build_graph()).score == pytest.approx(
        model.compute_best_score()
    )
    marginals = pg.Enumeration().marginals(model.build_graph()).marginals
    np.testing.assert_allclose(marginals, model.compute_marginals(), atol=1e-12)


def test_enumeration_limit_excludes_observed_variables():
    graph = pg.FactorGraph.grid(np.zeros((10, 10, 2)), 1, 1)
    with pytest.raises(pg.UnsupportedModelError, match=r"too large to enumerate.*2\^100"):
        pg.Enumeration().map(graph)
    evidence = np.ones((10, 10), int)
    evidence[4] = -1
    assert pg.Enumeration().map(graph.given(evidence)).labels.all()


@given(model=draw_model())
def test_icm_returns_local_optimum(model):
    result = pg.ICM().map(model.build_graph())
    assert result.converged
    for variable, cardinality in enumerate(model.cardinalities if result.feasible else []):
        for state in range(cardinality):
            neighbour = result.labels.copy()
            neighbour[variable] = state
            assert model.score(neighbour) <= result.score + 1e-9


def test_icm_restarts_find_more_optima():
    batch = build_dense_batch(200, 8, 14)
    best = pg.Enumeration().map(batch).score
    single_run, restarted = pg.ICM().map(batch).score, pg.ICM(restarts=20).map(batch).score
    assert (restarted >= single_run - 1e-9).all()
    assert np.isclose(single_run, best).mean() < 0.8 < 0.95 < np.isclose(restarted, best).mean()


def test_icm_uses_initial_labels():
    graph = pg.FactorGraph.potts([[1, 0], [1, 0]], [(0, 1)], 5)
    assert pg.ICM().map(graph, start=[1, 1]).labels.tolist() == [1, 1]
    assert pg.ICM().map(graph.given({1: 0}), start=[1, 1]).labels.tolist() == [0, 0]


def test_icm_recovers_from_infeasible_initial_labels():
    graph = pg.FactorGraph.potts([[1, 0], [0, 1], [0, 1], [1, 0]], [(0, 1), (2, 3)], np.inf)
    assert pg.ICM().map(graph).feasible


def test_loopy_bp_is_accurate_and_not_marked_exact():
    unary, edges, tables = sample_dense_arrays(np.random.default_rng(0), 6, 3)
    model = build_pairwise_model(unary, edges, 0.2 * tables)
    result = pg.solver("bp").marginals(model.build_graph())
    assert result.converged and not result.exact
    np.testing.assert_allclose(result.marginals, model.compute_marginals(), atol=0.01)
    assert result.log_z == pytest.approx(model.compute_log_z(), abs=0.02)
    assert pg.solver("bp").map(model.build_graph()).score == pytest.approx(
        model.compute_best_score()
    )
    assert not pg.solver("bp", max_sweeps=1).marginals(model.build_graph()).converged


@pytest.mark.parametrize("cost", [1.5, -0.7, np.inf])
def test_bp_on_potts_edges_matches_full_tables(cost):
    unary, edges, _ = sample_dense_arrays(np.random.default_rng(0), 4, 5)
    compact = pg.FactorGraph.potts(unary, edges, cost)
    full = pg.FactorGraph.pairwise(unary, edges, np.where(np.eye(5), 0, -cost))
    bp = pg.solver("bp", max_sweeps=10)
    np.testing.assert_allclose(bp.marginals(compact)[0], bp.marginals(full)[0], atol=1e-9)
    assert bp.map(compact).score == pytest.approx(bp.map(full).score)


@pytest.mark.parametrize("name", ["icm:restarts=5", "enumeration", "bp"])
def test_result_is_independent_of_thread_count(name, monkeypatch):
    batch, results = build_dense_batch(600, 6, 13), []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(np.concatenate(pg.solver(name).map(batch).labels))
    np.testing.assert_array_equal(*results)


@pytest.mark.skipif(os.name != "posix", reason="sends itself a POSIX signal")
def test_sigint_interrupts_enumeration():
    for name in ("enumeration", "toulbar2"):  # toulbar2 must not replace the SIGINT handler
        pg.solver(name).map(build_dense_batch(1, 3, 4))
    graph = build_dense_batch(1, 58, 59)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt), pg.time_limit(20):
        pg.Enumeration(max_states=2**60).map(graph)


@pytest.mark.parametrize(
    "name, engine, method",
    [
        ("pgmpy-ve", "VariableElimination", "map_query"),
        ("pgmpy-bp", "BeliefPropagation", "map_query"),
        ("pgmpy-mplp", "Mplp", "map_query"),
    ],
)
def test_pgmpy_adapter_returns_pgmpy_labels(name, engine, method, monkeypatch):
    from pgm_gaze.graph.formats.pgmpy_models import import_pgmpy

    engine = getattr(import_pgmpy().inference, engine)
    monkeypatch.setattr(engine, method, lambda *_, **__: {"0": 1, "1": 0})
    graph = pg.FactorGraph.potts([[9, 0], [0, 9]], [(0, 1)], 1)
    assert pg.solver(name).map(graph).labels.tolist() == [1, 0]


@pytest.mark.parametrize("seed", range(20))
def test_pgmpy_bp_is_calibrated_under_strong_potentials(seed):
    rng = np.random.default_rng(seed)
    unary, edges, tables = sample_dense_arrays(rng, 8)
    edge_mask = rng.random(len(edges)) < 0.35
    model = build_pairwise_model(5 * unary, edges[edge_mask], 5 * tables[edge_mask])
    result = pg.solver("pgmpy-bp").marginals(model.build_graph())
    np.testing.assert_allclose(result.marginals, model.compute_marginals(), atol=1e-9)


@pytest.mark.parametrize(
    "name, message",
    [
        ("icn", "unknown solver 'icn'. Did you mean 'icm'"),
        ("icm:restart=3", "Did you mean 'restarts'"),
        ("icm:restarts", "NAME=NUMBER"),
        ("icm:restarts=1.5", "an integer"),
        ("bp:damping=1", "damping must be"),
    ],
)
def test_invalid_solver_name_or_option_raises(name, message):
    with pytest.raises(pg.InputError, match=message):
        pg.solver(name)


def test_solver_serialization_round_trips():
    for solver in pg.solver("ilp", relax=True), pg.solver("auto"), pg.solver("bp", tolerance=1e-9):
        assert pg.solver(registry.serialize_solver(solver)) == solver


def test_unsupported_task_error_lists_alternatives():
    with pytest.raises(pg.InputError, match=r"does not offer 'marginals'.*enumeration"):
        registry.resolve_solver("marginals", "icm")


def test_registered_solver_is_available_by_name(monkeypatch):
    class CustomSolver:
        def map(self, graph):
            return pg.ICM().map(graph)

    monkeypatch.setattr(registry, "_SOLVERS", dict(registry._SOLVERS))
    pg.register_solver("custom", CustomSolver)
    assert isinstance(pg.solver("custom"), CustomSolver)
    assert "custom" in set(pg.solver_names("map")) - set(pg.solver_names("marginals"))


def test_package_import_defers_heavy_dependencies():
    code = "import sys, pgm_gaze; assert not {'numpy', 'numba', 'pgmpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_auto_enumerates_small_graphs_and_reports_infeasible_ones_by_batch_index():
    chain = pg.FactorGraph.potts(np.zeros((40, 2)), [(i, i + 1) for i in range(39)], 1)
    small = build_dense_batch(1, 5, 6)
    result = pg.Auto().marginals(pg.FactorGraph.batch([chain, small]))
    assert result.method.tolist() == ["junction-tree", "enumeration"]
    infeasible = pg.FactorGraph.pairwise(np.zeros((2, 2)), [(0, 1)], np.full((2, 2), -np.inf))
    with pytest.raises(pg.InfeasibleError, match="graph 2 of the batch"):
        pg.Auto().marginals(pg.FactorGraph.batch([chain, small, infeasible]))


def test_factor_marginals_keep_each_factors_axis_order_after_reduction():
    rng = np.random.default_rng(0)
    scopes = [(0, 1), (1, 0), (1, 2), (3, 4)]  # a reversed duplicate, and two components
    graph = pg.FactorGraph.from_factors([3] * 5, [(s, rng.normal(size=(3, 3))) for s in scopes])
    unary = np.zeros((5, 3))
    unary[2, 1] = -np.inf
    graph = graph.with_unary(unary)
    actual = pg.JunctionTree().marginals(graph, factors=True).factors
    np.testing.assert_allclose(actual, compute_factor_marginals(pg.Enumeration(), graph).factors)
