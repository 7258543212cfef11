"""The learners and the solver comparison with a user's own solvers and models."""

from dataclasses import dataclass

import numpy as np
import pytest

import pgm_gaze as pg

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = [np.eye(2)[[0, 0, 1, 1]]] * 3, [np.array([0, 0, 1, 1])] * 3


def test_stochastic_solver_needs_no_seed_field():
    @dataclass(frozen=True)
    class UnseededSolver:
        stochastic = True

        def marginals(self, graph, factors=False):
            return pg.JunctionTree().marginals(graph, factors=factors)

    assert pg.CRF(marginals=UnseededSolver(), max_iter=20).fit(X, Y).score(X, Y) == 1


def test_solvers_seed_changes_the_fit():
    models = [pg.CRF(marginals=f"gibbs:sweeps=10:seed={seed}", max_iter=3) for seed in (1, 1, 99)]
    first, repeated, other = (model.fit(X, Y).weights_ for model in models)
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


def test_search_accepts_factor_parameters_as_an_array():
    class ChainModel:
        def build_unary(self, parameters, data):
            return parameters[0] * data

        def get_factor_parameters(self, parameters):
            return parameters[1:]

        def build_graph(self, parameters, data):
            return pg.FactorGraph.potts(parameters[0] * data, [(0, 1), (1, 2)], parameters[1:])

    candidates = np.array([[1.0, 1, 1], [2, 1, 1], [2, 3, 1]])
    result = pg.search_parameters(
        ChainModel(), lambda g: g.score([0, 1, 0]), np.ones((3, 2)), list(candidates)
    )
    assert [loss for _, loss in result.trials] == [1, 4, 2]


def test_comparison_scores_the_labels_and_not_the_reported_score():
    class OverclaimingSolver:
        def map(self, graph):
            return pg.ICM().map(graph)._replace(score=99.0)

    graph = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5)
    table = pg.compare_solvers(graph, [OverclaimingSolver(), "enumeration"])
    assert table["score"].max() == 2 and table["gap"].iloc[1] == 0
