"""Capabilities, exported classes, and the conversion of results to data frames."""

import copy
import dataclasses
import inspect
import pickle

import networkx as nx
import numpy as np
import pytest

import pgm_gaze as pg
from pgm_gaze.inference.core.protocols import TASKS

all_solvers = pytest.mark.parametrize("name", pg.solver_names())


def build_named_graph():
    network = nx.DiGraph()
    network.add_node("rain", unary=np.log([1, 3]), states=["no", "yes"])
    network.add_node("road", unary=np.log([1, 1, 2]), states=["dry", "damp", "wet"])
    network.add_edge("rain", "road", table=np.zeros((2, 3)))
    return pg.FactorGraph.from_networkx(network)


@all_solvers
def test_solver_class_is_exported(name):
    solver_class = type(pg.solver(name))
    assert getattr(pg, solver_class.__name__) is solver_class


@all_solvers
def test_declared_capabilities_match_the_methods(name):
    solver = pg.solver(name)
    capabilities = pg.get_capabilities(solver)
    assert capabilities is type(solver).capabilities
    assert set(capabilities.tasks) == {task for task in TASKS if hasattr(solver, task)}
    keywords = {
        task: inspect.signature(getattr(solver, task)).parameters for task in capabilities.tasks
    }
    assert capabilities.warm_start == ("start" in keywords["map"])
    assert capabilities.factor_marginals == ("factors" in keywords.get("marginals", ()))


def test_relaxed_ilp_is_not_declared_exact():
    assert pg.get_capabilities(pg.ILP()).exact
    assert not pg.get_capabilities(pg.ILP(relax=True)).exact


def test_undeclared_capabilities_get_defaults():
    class Undeclared:
        slow = stochastic = True

        def marginals(self, graph, factors=False): ...

    expected = pg.Capabilities(
        tasks=("marginals",), factor_marginals=True, slow=True, stochastic=True
    )
    assert pg.get_capabilities(Undeclared()) == pg.get_capabilities(Undeclared) == expected


def test_subclass_overrides_inherited_capabilities():
    class ColdStart(pg.AlphaExpansion):
        slow = True

        def map(self, graph): ...

    expected = dataclasses.replace(pg.AlphaExpansion.capabilities, warm_start=False, slow=True)
    assert pg.get_capabilities(ColdStart()) == expected


@pytest.mark.parametrize("name", ["auto", "icm", "bp"])
def test_map_frame_has_variable_and_state_names(name):
    result = pg.solver(name).map(build_named_graph())
    expected = {"variable": ["rain", "road"], "state": ["yes", "wet"]}
    for duplicate in result, pickle.loads(pickle.dumps(result)), copy.replace(result, method="x"):
        assert duplicate.to_frame().to_dict("list") == expected
    labels, score, *other_fields = result
    assert (labels.tolist(), score, len(other_fields)) == ([1, 2], result[1], 5)


def test_marginals_frame_omits_padding_states():
    batch = pg.FactorGraph.batch([build_named_graph()] * 2)
    frame = pg.Auto().marginals(batch).to_frame()
    assert frame["graph"].tolist() == [0] * 5 + [1] * 5
    assert frame["state"].tolist() == ["no", "yes", "dry", "damp", "wet"] * 2
    np.testing.assert_allclose(frame["probability"], np.array([1, 3, 1, 1, 2] * 2) / 4)


def test_sample_and_k_best_frames_index_the_labellings():
    graph = build_named_graph()
    samples = pg.JunctionTree().sample(graph, 3, evidence={"road": "damp"}).to_frame()
    assert samples.pivot(index="sample", columns="variable")["state", "road"].eq("damp").sum() == 3
    ranked = pg.Enumeration().k_best(graph, 2).to_frame()
    assert ranked.to_numpy()[:3].tolist() == [
        [0, "rain", "yes"],
        [0, "road", "wet"],
        [1, "rain", "yes"],
    ]


def test_frames_of_grids_and_of_mixed_sizes():
    unary = np.random.default_rng(0).normal(size=(2, 3, 4))
    frame = pg.ICM().map(pg.FactorGraph.grid(unary, 0, 0)).to_frame()
    labels = frame.pivot(index="row", columns="column", values="state")
    np.testing.assert_array_equal(labels, unary.argmax(axis=-1))
    batch = pg.FactorGraph.pairwise([[0, 1], [1, 0], [0, 1]], [], [], sizes=[1, 0, 2])
    assert pg.ICM().map(batch).to_frame().to_numpy().tolist() == [[0, 0, 1], [2, 0, 0], [2, 1, 1]]
    assert pg.ICM().map(batch[:0]).to_frame().shape == (0, 3)


def test_result_built_from_fields_converts_without_names():
    result = pg.MarginalsResult(np.array([[0.25, 0.75]]), 0.0, True, True)
    assert result.to_frame().to_numpy().tolist() == [[0, 0, 0.25], [0, 1, 0.75]]
