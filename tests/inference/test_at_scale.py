"""Solvers on models too large for brute force, compared with each other."""

import multiprocessing
import os

import numba
import numpy as np
import pytest
from hypothesis import given
from oracle import draw_model, sample_dense_arrays

import pgm_gaze as pg
from pgm_gaze.datasets.synthetic.graphs import sample_models, sample_segmentation
from pgm_gaze.inference.auto import dispatch as auto
from pgm_gaze.inference.auto import portfolio
from pgm_gaze.inference.core.factor_marginals import compute_factor_marginals
from pgm_gaze.inference.cuts import moves

Graph = pg.FactorGraph
TREE = pg.solver("junction-tree")


def convert_to_general(grid):
    """Return the same model without its grid representation."""
    return Graph(grid.arrays, grid.is_batch)


def build_spin_glass(size, seed=0):
    rng = np.random.default_rng(seed)
    shapes = (size, size, 2), (size, size - 1), (size - 1, size)
    return Graph.grid(
        *(s * rng.normal(size=shape) for s, shape in zip((0.2, 2, 2), shapes, strict=True))
    )


@pytest.mark.parametrize("seed", range(3))
def test_bounds_and_exact_flags_agree_with_junction_tree(seed):
    for graph in sample_models(seed).values():
        best, log_z = TREE.map(graph).score, TREE.marginals(graph).log_z
        for name in ["trws", "qpbo", "ilp:relax=1", "graph-cut", "alpha-expansion", "auto"]:
            try:
                result = pg.solver(name).map(graph)
            except pg.UnsupportedModelError:
                continue
            assert result.score - 1e-7 <= best <= result.bound + 1e-7
            assert not result.exact or result.score == pytest.approx(best)
        assert pg.solver("mean-field").marginals(graph).log_z <= log_z + 1e-9


def test_junction_tree_is_exact_with_multiple_tiles():
    rng = np.random.default_rng(0)
    cardinalities = [2, 3, 2, 5, 2, 2, 3, 2, 2, 4, 2, 2, 3, 2]
    scopes = [rng.choice(14, arity, replace=False) for arity in [1, 2, 2, 2, 3, 4] * 12]
    factors = [(s, rng.normal(size=[cardinalities[v] for v in s])) for s in scopes]
    factors[5][1].flat[::5] = -np.inf
    graph = Graph.from_factors(cardinalities, factors)
    actual, expected = TREE.marginals(graph), pg.Enumeration().marginals(graph)
    np.testing.assert_allclose(actual.marginals, expected.marginals, atol=1e-12)
    assert actual.log_z == pytest.approx(expected.log_z, abs=1e-11)
    assert TREE.map(graph).score == pytest.approx(pg.Enumeration().map(graph).score)


def test_junction_tree_finds_sweep_order_of_permuted_grid():
    model = build_spin_glass(16).arrays
    order = np.random.default_rng(0).permutation(256)
    unary = model.unary.reshape(-1, 2)[np.argsort(order)]
    shuffled = Graph.potts(unary, order[model.scope.reshape(-1, 2)], -model.values)
    small = pg.solver("junction-tree", max_gb=0.05)  # min-fill alone needs far more
    assert small.map(shuffled).score == pytest.approx(TREE.map(build_spin_glass(16)).score)


@pytest.mark.parametrize("graph", [build_spin_glass(500), convert_to_general(build_spin_glass(34))])
def test_junction_tree_checks_memory_before_allocating(graph):
    with pytest.raises(pg.UnsupportedModelError, match=r"too wide.*max_gb"):
        TREE.marginals(graph)


@pytest.mark.parametrize("seed", range(12))
def test_banded_graph_cut_is_exact(seed, monkeypatch):
    monkeypatch.setattr(moves, "BAND_PIXELS", 64)
    rng, (h, w) = np.random.default_rng(seed), [(70, 8), (50, 1), (1, 50)][seed % 3]
    unary = rng.normal(size=(2, h, w, 2))
    costs = [rng.exponential([0.5, 3][seed % 2], (2, *shape)) for shape in [(h, w - 1), (h - 1, w)]]
    arrays = [array.round() if seed > 5 else array for array in (unary, *costs)]
    graph = Graph.grid(*arrays).given({(0, 0): 1, (h - 1, w - 1): 0})
    for model in (graph, convert_to_general(graph)):
        np.testing.assert_allclose(pg.solver("graph-cut").map(model).score, TREE.map(graph).score)


@pytest.mark.parametrize("seed", range(4))
def test_no_expansion_move_improves_the_result(seed, monkeypatch):
    monkeypatch.setattr(moves, "BAND_PIXELS", 64)
    graph = Graph.grid(*sample_segmentation(40, 9, 4, seed))
    result = pg.solver("alpha-expansion").map(graph)
    assert result.converged
    assert result.score == pytest.approx(
        pg.solver("alpha-expansion").map(convert_to_general(graph)).score
    )
    for alpha in range(4):
        is_allowed = (np.arange(4) == alpha) | (np.arange(4) == result.labels[..., None])
        move = graph.with_unary(np.where(is_allowed, graph.grid_data.unary[0], -np.inf))
        assert TREE.map(move).score == pytest.approx(result.score)


@given(model=draw_model(max_variables=9, max_states=2, max_arity=2))
def test_qpbo_persistent_labels_extend_to_an_optimum(model):
    persistent_labels = pg.solver("qpbo").persistent(model.build_graph())
    consistent_scores = [
        s
        for labels, s in model.compute_scores().items()
        if ((persistent_labels < 0) | (persistent_labels == labels)).all()
    ]
    assert max(consistent_scores) == pytest.approx(model.compute_best_score())


def test_relaxation_bounds_agree_on_binary_model():
    bounds = [
        pg.solver(name).map(build_spin_glass(8)).bound
        for name in ("qpbo", "ilp:relax=1", "trws:tolerance=0")
    ]
    assert bounds[0] > TREE.map(build_spin_glass(8)).score + 1
    assert bounds == pytest.approx([bounds[0]] * 3, rel=1e-5)


@pytest.mark.parametrize("k", [2, 5])
def test_grid_bp_matches_general_bp(k):
    unary, right, down = sample_segmentation(9, 13, k, 0)
    graph = Graph.grid(np.stack([unary, -300 * unary]), right / 2, down / 2 - 0.4).given(
        {(2, 3): 0}
    )
    bp = pg.solver("bp", tolerance=1e-12, max_sweeps=2000)
    fast, general = (
        bp.marginals(graph, factors=True),
        bp.marginals(convert_to_general(graph), factors=True),
    )
    assert fast.converged.all()
    assert not fast.marginals[:, 2, 3, 1].any()
    np.testing.assert_allclose(fast.marginals.reshape(2, -1, k), general.marginals, atol=1e-9)
    np.testing.assert_allclose(fast.factors, general.factors, atol=1e-9)
    np.testing.assert_allclose(fast.log_z, general.log_z, rtol=1e-10)


@pytest.mark.parametrize(
    "name, error",
    [("enumeration", 1e-9), ("gibbs:sweeps=3000", 0.03), ("bp", 0.03), ("mean-field", 0.15)],
)
def test_potts_factor_marginals_match_junction_tree(name, error):
    graph = Graph.grid(*(array / 2 for array in sample_segmentation(3, 3, 3, 1))).given({(1, 1): 2})
    actual, expected = (
        compute_factor_marginals(pg.solver(name), graph),
        TREE.marginals(graph, factors=True),
    )
    np.testing.assert_allclose(actual.factors, expected.factors, atol=error)
    np.testing.assert_allclose(actual.marginals, expected.marginals, atol=error)
    assert actual.log_z == pytest.approx(expected.log_z, abs=10 * error)


def test_annealing_outperforms_icm_on_spin_glass():
    graph = build_spin_glass(12)
    best, annealed = TREE.map(graph).score, pg.solver("gibbs").map(graph).score
    assert best - annealed < 0.2 * (best - pg.ICM(restarts=5).map(graph).score)


@given(model=draw_model(max_variables=7))
def test_auto_fallback_solvers_agree_with_brute_force(model):
    with pytest.MonkeyPatch.context() as patch:
        for module in (auto, portfolio):
            patch.setattr(module, "MAX_ENUMERATION_BITS", -1)
        patch.setattr(portfolio.Search, "run_junction_tree", lambda *_: None)
        result = pg.solver("auto").map(model.build_graph())
    assert result.exact
    assert result.score == pytest.approx(model.compute_best_score(), abs=1e-7)


def test_auto_selects_and_reports_method_per_component():
    rng = np.random.default_rng(0)
    chain = Graph.pairwise(rng.normal(size=(99, 3)), [(i, i + 1) for i in range(98)], np.eye(3))
    graphs = [
        Graph.pairwise(*sample_dense_arrays(rng, 6)),
        chain,
        Graph.grid(*sample_segmentation(50, 50, 2, 0)),
    ]
    batch = Graph.batch(graphs)
    result = pg.solver("auto").map(batch)
    assert result.method.tolist() == ["enumeration", "junction-tree", "graph-cut"]
    assert result.exact.all()
    merged_graph = Graph.from_factors(batch.cardinalities, list(batch.factors()))
    assert pg.solver("auto").map(merged_graph).score == pytest.approx(result.score.sum())
    with_factors, mixed = (pg.Auto().marginals(batch, factors=flag) for flag in (True, False))
    assert with_factors.method.tolist() == ["junction-tree", "junction-tree", "bp"]
    np.testing.assert_allclose(*(batch.flatten(r.marginals) for r in (with_factors, mixed)))
    np.testing.assert_allclose(with_factors.log_z, mixed.log_z)
    assert mixed.method.tolist() == ["enumeration", "junction-tree", "bp"]
    assert mixed.exact.tolist() == [True, True, False]
    np.testing.assert_allclose(mixed.marginals[1], TREE.marginals(chain).marginals)
    assert pg.solver("auto").sample(build_spin_glass(40), 2).method == "gibbs"


def test_auto_solves_narrow_grid_exactly():
    assert pg.solver("auto").map(Graph.grid(*sample_segmentation(3, 4000, 3, 0))).exact


def test_neighbourhood_search_improves_icm_labels():
    graph = Graph.batch([convert_to_general(build_spin_glass(14, seed)) for seed in (0, 1)])
    best, start = TREE.map(graph).score, pg.ICM().map(graph)
    improved = portfolio.improve_by_neighbourhoods(graph, start.labels, seconds=3, seed=0)
    assert (best - improved.score < 0.1 * (best - start.score)).all()


UNBOUNDED_SOLVERS = [
    "auto",
    "enumeration:max_states=4e18",
    "ilp",
    "toulbar2",
    "icm:restarts=1e15",
    "trws:max_sweeps=1e15:tolerance=0",
    "bp:max_sweeps=1e15:tolerance=0",
    "mean-field:max_sweeps=1e15:tolerance=0",
    "gibbs:sweeps=1e15",
]


@pytest.mark.parametrize("name", UNBOUNDED_SOLVERS)
def test_time_limit_returns_valid_partial_result(name):
    size = 26 if name.startswith("enumeration") else 60
    graph = Graph.pairwise(*sample_dense_arrays(np.random.default_rng(0), size, 5))
    with pg.time_limit(0.1):
        result = pg.solver(name).map(graph)
    assert not result.exact
    assert result.score == pytest.approx(graph.score(result.labels))
    assert result.bound >= pg.ICM(restarts=50).map(graph).score


def test_time_limit_raises_without_partial_result():
    with pytest.raises(pg.TimeLimitError), pg.time_limit(0):
        TREE.marginals(build_spin_glass(21))
    with pg.time_limit(0):
        assert pg.solver("auto").marginals(build_spin_glass(21)).method == "bp"


@pytest.mark.parametrize("name", ["ilp", "toulbar2"])
def test_external_solver_matches_junction_tree(name):
    result = pg.solver(name).map(build_spin_glass(4))
    assert result.exact
    assert result.score == pytest.approx(TREE.map(build_spin_glass(4)).score)


def compute_cut_score(seed):
    return pg.solver("graph-cut").map(Graph.grid(*sample_segmentation(200, 200, 2, seed))).score


@pytest.mark.skipif(os.name != "posix", reason="forks")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")  # the test forks on purpose
def test_thread_pool_works_after_fork():
    expected = compute_cut_score(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_cut_score, [0]).get(timeout=100) == expected


@pytest.mark.parametrize("name", ["gibbs:sweeps=20", "alpha-expansion", "trws:max_sweeps=5"])
def test_grid_result_is_independent_of_thread_count(name, monkeypatch):
    grids = [Graph.grid(*sample_segmentation(100, 100, 3, seed)) for seed in range(3)]
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(pg.solver(name).map(Graph.batch(grids)).labels)
    np.testing.assert_array_equal(*results)
