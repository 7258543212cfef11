"""The table of `compare_solvers`, checked against direct calls of the solvers."""

import numpy as np
import pytest
from oracle import sample_dense_arrays

import pgm_gaze as pg


@pytest.fixture(scope="module")
def batch():
    rng = np.random.default_rng(0)
    graphs = [sample_dense_arrays(rng, size) for size in rng.integers(3, 9, 40)]
    return pg.FactorGraph.pairwise(*zip(*graphs, strict=True))


def test_map_columns_match_direct_calls(batch):
    metrics = {"one_count": lambda result: batch.flatten(result.labels).sum()}
    table = pg.compare_solvers(batch, ["icm", "graph-cut"], metrics=metrics)
    assert list(table)[:6] == ["solver", "task", "status", "score", "gap", "seconds"]
    assert table["status"].tolist() == ["ok", "unsupported"]
    row, refusal = table.iloc[0], table.iloc[1]
    result, best_scores = pg.ICM().map(batch), pg.Enumeration().map(batch).score
    assert row["score"] == pytest.approx(result.score.mean())
    assert row["gap"] == pytest.approx((best_scores - result.score).mean())
    assert 0 < row["share_optimal"] == np.isclose(result.score, best_scores).mean() < 1
    assert (row["share_exact"], row["n_checked"]) == (0, 40)
    assert row["one_count"] == batch.flatten(result.labels).sum()
    assert "submodular" in refusal["reason"]
    assert refusal[["score", "gap", "seconds", "one_count"]].isna().all()


def test_marginal_gap_is_the_error_against_exact_marginals(batch):
    solvers = {"loopy": "bp", "exact": pg.Enumeration(), "map only": pg.ICM}
    table = pg.compare_solvers(batch[0], solvers, "marginals").set_index("solver")
    loopy, exact = (pg.solver(name).marginals(batch[0]) for name in ("bp", "enumeration"))
    expected_error = abs(loopy.marginals - exact.marginals).max(axis=1).mean()
    assert table["gap"].tolist()[:2] == pytest.approx([expected_error, 0])
    assert table["score"].tolist()[:2] == pytest.approx([loopy.log_z, exact.log_z])
    assert table["share_optimal"].tolist()[:2] == [0, 1]
    assert table.loc["map only", "status"] == "unsupported"


def test_without_reference_no_graph_is_checked(batch):
    (row,) = pg.compare_solvers(batch, [pg.ICM()], reference=None).itertuples()
    assert row.solver.startswith("ICM(restarts=0")
    assert (row.gap, row.n_checked) == (0, 0) and np.isnan(row.share_optimal)


def test_timeout_keeps_a_partial_result():
    graph = pg.FactorGraph.pairwise(*sample_dense_arrays(np.random.default_rng(0), 28))
    solvers = ["enumeration", "junction-tree"]
    table = pg.compare_solvers(graph, solvers, time_limit=0, reference=None)
    assert table["status"].tolist() == ["timeout", "timeout"]
    assert table["score"].notna().tolist() == [True, False]


def test_infeasible_graph_has_zero_map_gap_and_no_marginals():
    graph = pg.FactorGraph.pairwise(np.zeros((2, 2)), [(0, 1)], np.full((2, 2), -np.inf))
    (row,) = pg.compare_solvers(graph, ["icm"]).itertuples()
    assert (row.score, row.gap) == (-np.inf, 0)
    (row,) = pg.compare_solvers(graph, ["auto"], "marginals").itertuples()
    assert row.status == "unsupported" and "no labelling" in row.reason


@pytest.mark.parametrize(
    "options, message",
    [
        ({"solvers": "icm"}, "list of names"),
        ({"solvers": ["icn"]}, "unknown solver"),
        ({"solvers": ["icm"], "task": "sample"}, "unknown task"),
        ({"solvers": ["icm"], "metrics": {"gap": len}}, "built-in columns"),
    ],
)
def test_invalid_arguments_raise(batch, options, message):
    with pytest.raises(pg.InputError, match=message):
        pg.compare_solvers(batch, **options)
