"""Evidence on every task, and how its values are matched to states."""

import gzip
import inspect

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pgm_gaze as pg

GRAPH = pg.FactorGraph.pairwise(
    [[0, 2], [0, -0.5], [0, -0.5]], [(0, 1), (1, 2)], [[1.5, 0], [0, 1.5]]
)
TASKS = [
    (name, task) for task in ("map", "marginals", "sample") for name in pg.solver_names(task)
] + [("qpbo", "persistent")]


def build_named_graph(states):
    network = nx.Graph()
    for name in "ab":
        network.add_node(name, unary=np.zeros(len(states)), states=states)
    return pg.FactorGraph.from_networkx(network)


def get_observed_labels(graph):
    allowed = graph.arrays.unary.reshape(graph.sizes.sum(), -1) > -np.inf
    return np.where(allowed.all(axis=1), -1, allowed.argmax(axis=1)).tolist()


@pytest.mark.parametrize("name, task", TASKS)
def test_every_task_takes_evidence_by_keyword_only(name, task):
    solve = getattr(pg.solver(name), task)
    np.testing.assert_equal(solve(GRAPH, evidence={2: 0}), solve(GRAPH.given({2: 0})))
    assert "evidence" in inspect.signature(solve).parameters
    with pytest.raises(pg.InputError if task == "sample" else TypeError):
        solve(GRAPH, {2: 0})


def test_evidence_changes_marginals_and_k_best():
    marginals = pg.solver("bp").marginals(GRAPH, evidence={2: 0}).marginals
    assert marginals[:, 1].round(2).tolist() == [0.72, 0.28, 0]
    assert pg.Enumeration().k_best(GRAPH, 8, evidence={2: 0}).labels[:, 2].tolist() == [0] * 4


@pytest.mark.parametrize("name", pg.solver_names())
def test_constructor_options_are_keyword_only(name):
    with pytest.raises(TypeError, match="positional"):
        type(pg.solver(name))(1)


@pytest.mark.parametrize(
    "states, value, expected",
    [
        (["TRUE", "FALSE"], True, 0),
        (["TRUE", "FALSE"], np.False_, 1),
        (["yes", "no"], True, 0),
        (["no", "yes"], 1, 1),
        ([True, False], True, 0),
        (["1", "2"], 1, 0),
        (["1", "2"], 2.0, 1),
        ([2, 1], 1, 1),
        ([-1, 1], -1, 0),
        (["low", "high"], 1, 1),
        ([(0, 1), (1, 0)], (1, 0), 1),
        (["low", "high"], None, -1),
        (["low", "high"], np.nan, -1),
        (["low", "high"], pd.NA, -1),
    ],
)
def test_value_resolves_to_state(states, value, expected):
    graph = build_named_graph(states)
    for evidence in {"b": value}, pd.Series({"b": value}), pd.DataFrame({"b": [value]}):
        assert get_observed_labels(graph.given(evidence)) == [-1, expected]
    batch = pg.FactorGraph.batch([graph, graph])
    assert get_observed_labels(batch.given({"b": value})) == [-1, expected] * 2


@pytest.mark.parametrize(
    "states, value",
    [
        (["1", "2"], 0),
        ([1, 2], 0),
        (["0", "1", "2+"], 2),
        (["TRUE", "FALSE"], 1),
        (["low", "high"], True),
        (["low", "high"], 0.5),
        (["low", "high"], "medium"),
    ],
)
def test_ambiguous_or_unknown_value_is_refused(states, value):
    with pytest.raises(pg.InputError, match="is not a state of variable 'a'; use one of"):
        build_named_graph(states).given({"a": value})


@pytest.mark.parametrize(
    "evidence",
    [
        pd.Series([0, -1, 1], index=[2, 1, 0]),
        pd.Series({2: 0, 1: np.nan, 0: 1}),
        pd.Series([1, None, 0], dtype="Int64"),
        [1, None, 0],
        np.array([1, np.nan, 0]),
    ],
)
def test_evidence_aligns_series_index_and_ignores_missing_values(evidence):
    assert get_observed_labels(GRAPH.given(evidence)) == [1, -1, 0]


def test_data_frame_has_a_row_for_each_graph():
    batch = pg.FactorGraph.batch([build_named_graph(["x", "y"])] * 2)
    frame = pd.DataFrame({"b": ["y", None], "a": ["x", "y"]})
    assert get_observed_labels(batch.given(frame)) == [0, 1, 1, -1]
    with pytest.raises(pg.InputError, match="has 1 rows; expected 2"):
        batch.given(frame[:1])


def test_repeated_variable_is_refused():
    with pytest.raises(pg.InputError, match="more than once"):
        GRAPH.given(pd.Series([0, 1], index=[1, 1]))


def test_labels_in_a_series_are_aligned_by_index():
    graph = pg.FactorGraph.pairwise([[0, 1], [0, 5]], [], [], names=["a", "b"])
    assert graph.score(pd.Series({"b": 1, "a": 0})) == 5
    with pytest.raises(pg.InputError, match="expected the variables"):
        graph.score(pd.Series({"b": 1, "c": 0}))


def test_written_evidence_omits_missing_values(tmp_path):
    pg.write_evidence({0: None, 2: 1}, tmp_path / "evidence")
    assert (tmp_path / "evidence").read_text().split() == ["1", "2", "1"]


def test_boolean_evidence_resolves_alarm_state_names(real_data):
    from pgmpy.readwrite import BIFReader

    text = gzip.decompress((real_data / "bif" / "alarm.bif.gz").read_bytes()).decode()
    graph = pg.FactorGraph.from_pgmpy(BIFReader(string=text).get_model())
    marginals = pg.solver("auto").marginals(graph, evidence={"HISTORY": True}).marginals
    assert marginals[graph.names.index("LVFAILURE"), 0] == pytest.approx(0.826, abs=5e-4)


def test_integer_endpoints_are_indices_only_if_unambiguous():
    def build_graph(edge):
        return pg.FactorGraph.potts(np.zeros((3, 2)), [edge], 1, names=[1, 2, 3])

    assert build_graph((2, 3)).score([0, 0, 1]) == -1
    assert build_graph((0, 1)).score([1, 0, 0]) == -1
    with pytest.raises(pg.InputError, match="ambiguous"):
        build_graph((1, 2))


@pytest.mark.parametrize("states", [(["1", "2"], ["1", "3"]), ([1, 2], [2, 1])])
def test_batch_refuses_conflicting_numeric_state_names(states):
    networks = [nx.DiGraph(), nx.DiGraph()]
    for network, names in zip(networks, states, strict=True):
        network.add_node("a", unary=[0, 0], states=names)
    with pytest.raises(pg.InputError, match="confused with indices"):
        pg.FactorGraph.batch(map(pg.FactorGraph.from_networkx, networks))
