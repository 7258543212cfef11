"""Table orientation and model kinds in networkx, pgmpy and BAYES files."""

import networkx as nx
import numpy as np
import pytest

import pgm_gaze as pg
from pgm_gaze.graph.formats.pgmpy_models import import_pgmpy


@pytest.fixture
def bayesian_network():
    pgmpy = import_pgmpy()
    cpd = pgmpy.factors.discrete.TabularCPD
    network = pgmpy.models.DiscreteBayesianNetwork([("a", "c"), ("b", "c")])
    probabilities = np.random.default_rng(0).dirichlet([1, 1], size=6).T
    network.add_cpds(
        cpd("a", 2, [[0.3], [0.7]]),
        cpd("b", 3, [[0.1], [0.3], [0.6]]),
        cpd("c", 2, probabilities, ["b", "a"], [3, 2]),
    )
    return network


def compute_marginals(graph):
    marginals = pg.Enumeration().marginals(graph).marginals
    return marginals if graph.names is None else marginals[list(map(graph.names.index, "acb"))]


@pytest.mark.parametrize("network_class", [nx.Graph, nx.MultiGraph])
@pytest.mark.parametrize("table", [[[0, 1], [2, 0]], np.zeros((2, 3)), [[0, -np.inf], [0, 0]]])
def test_asymmetric_table_on_an_undirected_edge_is_refused(network_class, table):
    network = network_class()
    network.add_edge("a", "b", table=table)
    with pytest.raises(pg.InputError, match=r"edge \('a', 'b'\) is asymmetric.*DiGraph"):
        pg.FactorGraph.from_networkx(network)


@pytest.mark.parametrize("corner, is_directed", [(1, False), (2, True)])
def test_exported_network_is_directed_only_for_asymmetric_tables(corner, is_directed):
    graph = pg.FactorGraph.pairwise(np.zeros((2, 2)), [(1, 0)], [[0, 1], [corner, -np.inf]])
    network = graph.to_networkx()
    assert network.is_directed() == is_directed
    assert pg.FactorGraph.from_networkx(network).score([0, 1]) == corner


def test_edited_network_is_solved_with_its_names():
    network = nx.Graph()
    network.add_node("rain", unary=[0, 1], states=["no", "yes"])
    network.add_node("grass", unary=[0.5, 0], states=["dry", "wet"])
    network.add_edge("rain", "grass", table=2 * np.eye(2))
    graph = pg.FactorGraph.from_networkx(network)

    edited = graph.to_networkx(directed=True)
    edited.nodes["rain"]["unary"][1] = -1
    edited.nodes["rain"]["states"][0] = "none"
    edited.edges["rain", "grass"]["table"] *= 2
    edited.add_node("season", states=["spring", "summer", "autumn"])
    edited.add_node("isolated", states=["only"])
    edited.add_edge("season", "rain", table=[[0, 0], [1, 0], [0, 5]])
    edited_graph = pg.FactorGraph.from_networkx(edited)

    assert edited_graph.names == ("rain", "grass", "season", "isolated")
    result = pg.Enumeration().map(edited_graph)
    assert (result.labels.tolist(), result.score) == ([1, 1, 2, 0], 8)
    result = pg.Enumeration().map(edited_graph, evidence={"rain": "none"})
    assert (result.labels.tolist(), result.score) == ([0, 0, 1, 0], 5.5)
    assert (graph.score([1, 1]), graph.state_names["rain"]) == (3, ["no", "yes"])


def test_shared_table_stays_shared_in_a_networkx_round_trip():
    graph = pg.FactorGraph.pairwise(np.zeros((4, 2)), [(0, 1), (1, 2), (2, 3)], [[0, 1], [2, 4]])
    network = graph.to_networkx()
    assert pg.FactorGraph.from_networkx(network).arrays.values.tolist() == [0, 1, 2, 4]
    network.edges[1, 2]["table"][1, 1] = 10
    assert pg.FactorGraph.from_networkx(network).score([1, 1, 1, 1]) == 18


def test_state_names_must_match_the_cardinality():
    network = nx.Graph()
    network.add_node("a", unary=[0, 0, 0], states=["x", "y"])
    with pytest.raises(pg.InputError, match="has 3 states, but 2 state names"):
        pg.FactorGraph.from_networkx(network)


def test_bayesian_network_is_written_as_bayes(bayesian_network, tmp_path):
    graph = pg.FactorGraph.from_pgmpy(bayesian_network)
    pg.write_uai(graph, tmp_path / "model.uai", kind="BAYES")
    marginals = compute_marginals(pg.read_uai(tmp_path / "model.uai"))
    np.testing.assert_allclose(marginals, compute_marginals(graph))
    expected = np.einsum("cba,b,a->c", bayesian_network.cpds[2].values, [0.1, 0.3, 0.6], [0.3, 0.7])
    np.testing.assert_allclose(marginals[1, :2], expected)


def test_bayes_file_in_pgmpys_order_is_refused(bayesian_network, tmp_path):
    from pgmpy.readwrite import UAIWriter

    (tmp_path / "model.uai").write_text(str(UAIWriter(bayesian_network)))
    with pytest.raises(pg.InputError, match=r"model.uai, line \d+: .* rows must sum to 1"):
        pg.read_uai(tmp_path / "model.uai")


@pytest.mark.parametrize(
    "tables, message",
    [
        ("2 1 0 2 0 1 2 .5 .6 4 .5 .5 .5 .5", "row 0 sums to 1.1"),
        ("2 1 0 2 0 1 2 .5 .5 4 .5 .5 .1 .5", "row 1 sums to 0.6"),
        ("2 1 0 2 1 0 2 .5 .5 4 .5 .5 .5 .5", "variable 0 is the child in 2 tables"),
        ("1 2 0 1 4 .5 .5 .5 .5", "variable 0 is the child in 0 tables"),
        ("2 2 1 0 2 0 1 4 .5 .5 .5 .5 4 .5 .5 .5 .5", "cycle"),
        ("3 0 1 0 1 1 1 1 2 .5 .5 2 .5 .5", "empty scope"),
    ],
)
def test_invalid_bayes_file_is_refused(tables, message, tmp_path):
    (tmp_path / "model.uai").write_text(f"BAYES 2 2 2 {tables}")
    with pytest.raises(pg.InputError, match=message):
        pg.read_uai(tmp_path / "model.uai")


@pytest.mark.parametrize("conversion", ["to_factor_graph", "to_junction_tree", "factor nodes"])
def test_pgmpy_factor_and_cluster_graphs_preserve_marginals(bayesian_network, conversion):
    markov_network = bayesian_network.to_markov_model()
    if conversion == "factor nodes":
        model = import_pgmpy().models.FactorGraph()
        model.add_edges_from((v, f) for f in markov_network.factors for v in f.variables)
        model.add_factors(*markov_network.factors)
    else:
        model = getattr(markov_network, conversion)()
    np.testing.assert_allclose(
        compute_marginals(pg.FactorGraph.from_pgmpy(model)),
        compute_marginals(pg.FactorGraph.from_pgmpy(bayesian_network)),
    )


def test_missing_cpd_is_refused(bayesian_network):
    bayesian_network.remove_cpds("a")
    with pytest.raises(pg.InputError, match="variable 'a' has no CPD"):
        pg.FactorGraph.from_pgmpy(bayesian_network)


def test_continuous_model_is_refused_by_name():
    model = import_pgmpy().models.LinearGaussianBayesianNetwork.get_random(n_nodes=3, seed=0)
    with pytest.raises(pg.InputError, match=r"LinearGaussianBayesianNetwork.*continuous"):
        pg.FactorGraph.from_pgmpy(model)
