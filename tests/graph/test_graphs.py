"""Constructors, batches, storage and input validation of FactorGraph."""

import copy
import pickle

import networkx as nx
import numpy as np
import pytest
from oracle import Model, build_grid_model, build_pairwise_model, sample_dense_arrays

import pgm_gaze as pg

Graph = pg.FactorGraph
UNARY, EDGES, TABLES = sample_dense_arrays(np.random.default_rng(0), 4, 3)


def assert_same_scores(graph, model):
    for labels, score in model.compute_scores().items():
        assert graph.score(np.reshape(labels, graph.shape)) == pytest.approx(score)


def test_pairwise_scores_match_brute_force():
    assert_same_scores(
        Graph.pairwise(UNARY, EDGES, TABLES), build_pairwise_model(UNARY, EDGES, TABLES)
    )


def test_shared_table_is_stored_once():
    graph = Graph.pairwise(UNARY, EDGES, TABLES[0])
    assert graph.arrays.values.size == 9
    assert_same_scores(graph, build_pairwise_model(UNARY, EDGES, [TABLES[0]] * 6))


@pytest.mark.parametrize(
    "table, value_count", [(TABLES[0], 4 * 9), (np.eye(3), 4 * 9), (2 * np.eye(3) - 2, 6)]
)
def test_edge_weights_scale_a_shared_table(table, value_count):
    weights = np.array([2, -1, 0, 2, 0.5, -1])
    graph = Graph.pairwise(UNARY, EDGES, table, edge_weights=weights)
    model = build_pairwise_model(UNARY, EDGES, weights[:, None, None] * table)
    assert graph.arrays.values.size == value_count
    assert_same_scores(graph, model)
    np.testing.assert_allclose(
        pg.Enumeration().marginals(graph).marginals, model.compute_marginals()
    )


@pytest.mark.parametrize("table", [TABLES[0], np.eye(3) - 1])
def test_edge_weights_apply_in_every_batch_form(table):
    weights = np.random.default_rng(3).normal(size=(2, 6))
    unaries, edges = np.stack([UNARY, -UNARY]), np.vstack([EDGES, EDGES + 4])
    for arguments, edge_weights, sizes, expected_weights in [
        ((unaries, EDGES), weights, None, weights),
        ((list(unaries), [EDGES] * 2), list(weights), None, weights),
        ((unaries.reshape(8, 3), edges), weights.ravel(), [4, 4], weights),
        ((unaries, EDGES), weights[0], None, weights[[0, 0]]),
        ((unaries, EDGES), 1.5, None, np.full((2, 6), 1.5)),
    ]:
        batch = Graph.pairwise(*arguments, table, edge_weights=edge_weights, sizes=sizes)
        for graph, unary, row in zip(batch, unaries, expected_weights, strict=True):
            assert_same_scores(
                graph, build_pairwise_model(unary, EDGES, row[:, None, None] * table)
            )


def test_only_a_batch_has_a_length():
    graph = Graph.pairwise(UNARY, EDGES, TABLES)
    batch = Graph.batch([graph] * 3)
    assert (len(batch), len(batch[:1]), len(batch[:0])) == (3, 1, 0)
    assert (bool(graph), bool(batch), bool(batch[:0])) == (True, True, False)
    assert [member.is_batch for member in batch] == [False] * 3
    assert len(list(graph)) == 1
    assert (np.asarray(graph).shape, np.asarray([graph, graph]).shape) == ((), (2,))
    with pytest.raises(TypeError, match="no len"):
        len(graph)


def test_layout_lists_variable_and_state_names():
    network = nx.Graph()
    network.add_node("rain", unary=[0, 1], states=["no", "yes"])
    network.add_node("season", unary=[0, 0, 0])
    layout = Graph.batch([Graph.from_networkx(network)] * 2).layout
    assert layout.list_variable_names() == ["rain", "season"] * 2
    assert list(map(list, layout.list_state_names())) == [["no", "yes"], [0, 1, 2]] * 2
    assert Graph.grid(np.zeros((1, 2, 2)), 1, 1).layout.list_variable_names() == [(0, 0), (0, 1)]
    assert Graph.potts([UNARY[:1], UNARY[:2]], [], []).layout.list_variable_names() == [0, 0, 1]


def test_potts_stores_one_value_per_edge():
    costs = np.array([1, -2, 0.5, np.inf, 0, 3])
    graph = Graph.potts(UNARY, EDGES, costs)
    assert graph.arrays.values.size == 6
    tables = [np.where(np.eye(3), 0, -cost) for cost in costs]
    assert_same_scores(graph, build_pairwise_model(UNARY, EDGES, tables))


@pytest.mark.parametrize("h, w", [(2, 3), (1, 4), (3, 1), (1, 1)])
def test_grid_scores_match_brute_force(h, w):
    rng = np.random.default_rng(1)
    parts = rng.normal(size=(h, w, 2)), rng.normal(size=(h, w - 1)), rng.normal(size=(h - 1, w))
    assert_same_scores(Graph.grid(*parts), build_grid_model(*parts))


def test_pairwise_accepts_ragged_lists_for_mixed_cardinalities():
    unary, tables = [[0, 1], [3, 1, 2]], [[[1, 2], [3, 4], [5, 6]]]
    graph = Graph.pairwise(unary, [(1, 0)], tables)
    assert_same_scores(graph, build_pairwise_model(unary, [(1, 0)], tables))


def test_from_factors_accepts_stacks_names_and_constants():
    cube = np.arange(12.0).reshape(2, 3, 2)
    factors = [([("a", "b", "c"), ("c", "b", "a")], cube), ("b", [1, 0, 5]), ((), 7)]
    graph = Graph.from_factors({"a": 2, "b": 3, "c": 2}, factors)
    indexed_factors = [((0, 1, 2), cube), ((2, 1, 0), cube), ((1,), [1, 0, 5]), ((), 7)]
    assert_same_scores(graph, Model([2, 3, 2], indexed_factors))
    assert graph.names == ("a", "b", "c")


def test_iterated_factors_reproduce_scores():
    graph = Graph.potts(UNARY, EDGES, 2.0)
    assert_same_scores(graph, Model([3] * 4, list(graph.factors())))


def test_merged_sums_repeated_and_reversed_edges():
    graph = Graph.pairwise(UNARY, [(0, 1), (1, 0), (2, 3), (0, 1)], TABLES[:4]).merged()
    tables = dict(graph.factors())
    assert len(tables) == 4 + 2
    np.testing.assert_allclose(tables[0, 1], TABLES[0] + TABLES[1].T + TABLES[3])
    arrays = Graph.potts(UNARY, [(0, 1), (1, 0)], [1, 2]).merged().arrays
    assert (arrays.potts.tolist(), arrays.values[arrays.table_start].tolist()) == ([True], [-3])


def test_merged_preserves_shared_tables_of_unrepeated_edges():
    edges = [*EDGES, (1, 0)]
    graph = Graph.pairwise(UNARY, edges, TABLES[0]).merged()
    assert graph.arrays.values.size == 2 * 9
    assert_same_scores(graph, build_pairwise_model(UNARY, edges, [TABLES[0]] * 7))


def test_batch_stores_the_tables_of_derived_graphs_once():
    graph, other = Graph.pairwise(UNARY, EDGES, TABLES), Graph.potts(UNARY[:2], [(0, 1)], 2)
    batch = Graph.batch([other, graph, graph.with_unary(-UNARY), other])
    assert batch.arrays.values.size == TABLES.size + 1
    assert_same_scores(batch[2], build_pairwise_model(-UNARY, EDGES, TABLES))
    assert_same_scores(batch[3], build_pairwise_model(UNARY[:2], [(0, 1)], [2 * np.eye(3) - 2]))


def test_from_networkx_reads_higher_order_factors():
    table = np.arange(8.0).reshape(2, 2, 2)
    network = nx.Graph(factors=[(("c", "a", "b"), table)])
    network.add_nodes_from("abc", unary=[0, 10])
    assert Graph.from_networkx(network).score([0, 1, 1]) == 20 + table[1, 0, 1]
    network.remove_node("b")
    with pytest.raises(pg.InputError, match=r"refers to \['b'\]"):
        Graph.from_networkx(network)


def test_from_networkx_preserves_names_and_table_orientation():
    network = nx.DiGraph()
    network.add_node("rain", unary=[0, 1])
    network.add_edge("season", "rain", table=[[0, 1], [2, 3], [4, 9]])
    graph = Graph.from_networkx(network)
    assert graph.names == ("rain", "season")
    assert graph.score([1, 2]) == 10
    assert pg.Enumeration().map(graph.given({"season": 0})).labels.tolist() == [1, 0]


def test_from_networkx_rejects_misnamed_unary_attribute():
    network = nx.path_graph(2)
    nx.set_edge_attributes(network, {(0, 1): np.eye(2)}, "table")
    nx.set_node_attributes(network, {0: [0, 1], 1: [1, 0]}, "theta")
    with pytest.raises(pg.InputError, match="node 0 has no attribute 'unary'"):
        Graph.from_networkx(network)
    assert Graph.from_networkx(network, unary="theta").score([1, 0]) == 2


def test_all_batch_input_forms_give_equal_scores():
    unaries, stacks = np.stack([UNARY, -UNARY]), np.stack([TABLES, 2 * TABLES])
    single_graphs = [Graph.pairwise(u, EDGES, t) for u, t in zip(unaries, stacks, strict=True)]
    labels = np.array([[0, 1, 2, 0], [2, 2, 1, 0]])
    expected = [graph.score(row) for graph, row in zip(single_graphs, labels, strict=True)]
    concatenated = unaries.reshape(8, 3), np.vstack([EDGES, EDGES + 4]), stacks.reshape(12, 3, 3)
    for batch in [
        Graph.pairwise(unaries, EDGES, stacks),
        Graph.pairwise(unaries, np.stack([EDGES] * 2), stacks),
        Graph.pairwise(list(unaries), [EDGES] * 2, list(stacks)),
        Graph.pairwise(unaries.tolist(), EDGES.tolist(), stacks.tolist()),
        Graph.pairwise(*concatenated, sizes=[4, 4]),
        Graph.batch(single_graphs),
    ]:
        np.testing.assert_allclose(batch.score(labels), expected)
        assert batch[1].score(labels[1]) == pytest.approx(expected[1])
        np.testing.assert_allclose(batch[::-1].score(labels[::-1]), expected[::-1])
    shared = Graph.pairwise(unaries, EDGES, TABLES)
    assert shared[1].score(labels[1]) == Graph.pairwise(-UNARY, EDGES, TABLES).score(labels[1])


def test_batch_accepts_first_graph_without_edges():
    batch = Graph.pairwise([[[0, 1]], [[0, 1], [2, 0]]], [[], [(0, 1)]], [[], [np.eye(2)]])
    assert batch.score([[1], [0, 0]]).tolist() == [1, 3]


def test_grid_batch_matches_single_grids():
    unary = np.random.default_rng(2).normal(size=(3, 2, 4, 2))
    batch = Graph.grid(unary, 0.5, np.ones((1, 4)))
    result = pg.Enumeration().map(batch)
    assert result.labels.shape == (3, 2, 4)
    assert result.score[2] == pg.Enumeration().map(Graph.grid(unary[2], 0.5, 1)).score
    assert Graph.batch([batch[2], batch[0]]).score(result.labels[[2, 0]])[0] == result.score[2]


def test_graph_copies_input_and_is_read_only():
    unary, edges, tables = np.stack([UNARY] * 2), np.stack([EDGES] * 2), np.stack([TABLES] * 2)
    graphs = Graph.pairwise(unary, edges, tables), Graph.pairwise(unary[0], edges[0], tables[0])
    assert (edges == EDGES).all()
    unary[:], edges[:], tables[:] = 0, 0, 0
    for graph in [*graphs, copy.deepcopy(graphs[0]), pickle.loads(pickle.dumps(graphs[1]))]:
        assert np.all(
            graph.score([0] * 4) == pytest.approx(UNARY[:, 0].sum() + TABLES[:, 0, 0].sum())
        )
        for derived in graph, graph.given({0: 1}), graph.transform_scores(np.negative), graph[0]:
            assert not any(array.flags.writeable for array in derived.arrays)


def test_evidence_applies_to_grids_and_batches():
    grid = Graph.grid(np.zeros((2, 3, 2)), 1, 1)
    assert pg.Enumeration().map(grid.given({(1, 2): 1})).labels.all()
    assert pg.Enumeration().map(grid.given([[-1, 1, -1], [-1, -1, -1]])).labels.all()
    batch = Graph.pairwise(np.stack([UNARY, -UNARY]), EDGES, TABLES).given({2: 1})
    assert pg.ICM().map(batch).labels[:, 2].tolist() == [1, 1]


def test_contradictory_evidence_raises_infeasible_error():
    chain = Graph.potts(np.zeros((3, 2)), [(0, 1), (1, 2)], np.inf, names="abc")
    with pytest.raises(pg.InfeasibleError, match="contradicts"):
        chain.given({"a": 0, "c": 1})
    with pytest.raises(pg.InfeasibleError, match="contradicts"):
        Graph.pairwise(UNARY, EDGES, TABLES).given({0: 1}).given({0: 2})


def replace_entry(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


VALID_GRAPH = Graph.pairwise(UNARY, EDGES, TABLES)
INVALID_CALLS = {
    r"unary\[2, 1\] is nan": lambda: Graph.pairwise(replace_entry(UNARY, (2, 1), np.nan), [], []),
    r"tables\[5, 0, 0\] is inf": lambda: Graph.pairwise(
        UNARY, EDGES, replace_entry(TABLES, (5, 0, 0), np.inf)
    ),
    r"edges\[0\] = \(0, 4\) is out of range": lambda: Graph.pairwise(UNARY, [(0, 4)], TABLES[0]),
    r"edges\[1\] = \(-1, 2\) is out of range": lambda: Graph.potts(UNARY, [(0, 1), (-1, 2)], 1),
    r"\(0, 3\) of graph 1": lambda: Graph.potts([UNARY, UNARY[:2]], [(0, 3)], 1),
    "edge_weights has shape": lambda: Graph.pairwise(UNARY, EDGES, TABLES[0], edge_weights=[1, 2]),
    "with edge_weights, tables has": lambda: Graph.pairwise(UNARY, EDGES, TABLES, edge_weights=1),
    "must be finite": lambda: Graph.pairwise(UNARY, EDGES, TABLES[0], edge_weights=-np.inf),
    "must be positive": lambda: Graph.pairwise(
        UNARY, EDGES, replace_entry(TABLES[0], (0, 1), -np.inf), edge_weights=0
    ),
    "self-loop": lambda: Graph.pairwise(UNARY, [(1, 1)], TABLES[0]),
    "integers, not 0.5": lambda: Graph.potts(UNARY, [(0.5, 1)], 1),
    r"tables has shape \(5, 3, 3\)": lambda: Graph.pairwise(UNARY, EDGES, TABLES[:5]),
    "graph 1 has 6 edges but 5": lambda: Graph.pairwise([UNARY] * 2, EDGES, [TABLES, TABLES[1:]]),
    r"edges\[1\] = \(0, 2\) connects graphs 0 and 1": lambda: Graph.potts(
        UNARY, EDGES, 1, sizes=[2, 2]
    ),
    "FactorGraph.batch": lambda: Graph.potts([UNARY, UNARY[:, :2]], EDGES, 1),
    "real numbers": lambda: Graph.potts([["a", "b"]], [], []),
    r"right has shape \(2, 3\)": lambda: Graph.grid(np.zeros((2, 3, 2)), np.ones((2, 3)), 1),
    "twice in one scope": lambda: Graph.from_factors([2], [((0, 0), np.eye(2))]),
    r"expected \(2, 3\)": lambda: Graph.from_factors([2, 3], [((0, 1), np.ones((3, 2)))]),
    "no variable is named 'b'": lambda: Graph.from_factors({"a": 2}, [(["b"], [0, 1])]),
    "4 entries, 3 of them distinct": lambda: Graph.potts(UNARY, [], [], names="abca"),
    "no variable 4": lambda: VALID_GRAPH.given({4: 0}),
    "no variable -1": lambda: VALID_GRAPH.given({-1: 0}),
    "variable 1 has the states 0 to 2, not 3": lambda: VALID_GRAPH.given({1: 3}),
    "labels: variable 3": lambda: VALID_GRAPH.score([0, 0, 0, -1]),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_input_error_names_argument_and_cause(message):
    with pytest.raises(pg.InputError, match=message):
        INVALID_CALLS[message]()
