"""The learners, on models other than `CRF`."""

from itertools import product

import numpy as np
import pytest
from random_data import FreeScores, build_crf_problem, build_mixed_batch, draw_samples
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

import pgm_gaze as pg
from pgm_gaze.learning import counts

LABELS = np.array([[0, 0, 1], [0, 2, 1], [1, 1, 0], [2, 0, 0], [1, 2, 2]])
GRAPH_INDICES, WEIGHTS = [0, 0, 2, 1, 2], np.array([2, 2, 0.5, 1, 3])
SET_MASK = np.eye(3, dtype=bool)[LABELS] | (np.arange(9) == 7).reshape(3, 3)
LEARNERS = [pg.fit_likelihood, pg.fit_pseudo_likelihood, pg.fit_ssvm]


def build_problem(evidence=LABELS, model=None, **fields):
    observations = pg.Observations(evidence, GRAPH_INDICES, WEIGHTS)._replace(**fields)
    return pg.TrainingProblem(model or FreeScores(), build_mixed_batch(), observations)


def compute_log_mass(graph, mask):
    allowed = [np.flatnonzero(row[:k]) for row, k in zip(mask, graph.cardinalities, strict=True)]
    return logsumexp([graph.score(labels) for labels in product(*allowed)])


@pytest.mark.parametrize("groups", [[0, 1, 2, 3, 4], [0, 0, 1, 2, 3]])
@pytest.mark.parametrize("mask", [np.eye(3, dtype=bool)[LABELS], SET_MASK])
def test_likelihood_matches_enumeration(mask, groups):
    problem, batch = build_problem(mask, groups=groups), build_mixed_batch()
    log_probabilities = [
        compute_log_mass(batch[index], row) - compute_log_mass(batch[index], np.ones((3, 3)))
        for index, row in zip(GRAPH_INDICES, mask, strict=True)
    ]
    first_rows = np.unique(groups, return_index=True)[1]
    expected = -WEIGHTS[first_rows] @ np.log(np.bincount(groups, np.exp(log_probabilities)))
    assert pg.build_likelihood_loss(problem)(problem.space.initial)[0] == pytest.approx(expected)


def test_chunked_inference_gives_the_same_gradient(monkeypatch):
    class RecordingSolver:
        def marginals(self, graph, factors=False):
            batch_sizes.append(len(graph))
            return pg.solver("junction-tree").marginals(graph, factors=factors)

    X, y = draw_samples(20, 3)
    problem, batch_sizes = build_crf_problem([nodes for nodes, *_ in X], y), []
    loss = pg.build_likelihood_loss(problem, RecordingSolver())
    parameters = np.random.default_rng(0).normal(size=len(problem.space.initial))
    expected = np.append(*loss(parameters))
    monkeypatch.setattr(counts, "CHUNK_ENTRY_COUNT", 50)
    np.testing.assert_allclose(np.append(*loss(parameters)), expected)
    assert batch_sizes[0] == sum(batch_sizes[1:]) == 20 and len(batch_sizes) > 3


def test_pseudo_likelihood_with_hard_constraints_between_latent_variables():
    equality = np.where(np.eye(2), 0, -np.inf)
    graph = pg.FactorGraph.pairwise(np.zeros((3, 2)), [(0, 1), (1, 2)], [np.eye(2), equality])
    result = pg.fit_pseudo_likelihood(pg.TrainingProblem(FreeScores(), graph, [1, -1, -1]))
    assert result.converged and result.parameters[1] > result.parameters[0] + 0.1
    with pytest.raises(pg.InputError, match="imputed neighbours"):
        problem = pg.TrainingProblem(FreeScores(), graph, [1, 1, -1])
        pg.build_pseudo_likelihood_loss(problem)(problem.space.initial)


def test_pseudo_likelihood_matches_the_conditionals():
    problem, batch, expected = build_problem(), build_mixed_batch(), 0
    for index, labels, weight in zip(GRAPH_INDICES, LABELS, WEIGHTS, strict=True):
        for variable, graph in product(range(3), [batch[index]]):
            mask = np.eye(3, dtype=bool)[labels]
            mask[variable] = True
            expected += weight * (compute_log_mass(graph, mask) - graph.score(labels))
    loss = pg.build_pseudo_likelihood_loss(problem)
    assert loss(problem.space.initial)[0] == pytest.approx(expected)


def test_pseudo_likelihood_averages_scores_over_latent_neighbours():
    rng = np.random.default_rng(0)
    table, marginals = rng.normal(size=(2, 3, 3)), rng.dirichlet(np.ones(3), 3)
    graph = pg.FactorGraph.from_factors([2, 3, 3], [((0, 1, 2), table)])
    problem = pg.TrainingProblem(FreeScores(), graph, [-1, 2, -1])
    marginals[0] = [0.3, 0.7, 0]
    expected = -np.log(softmax(marginals[0, :2] @ (table @ marginals[2]))[2])
    loss = pg.build_pseudo_likelihood_loss(problem, marginals)
    assert loss(problem.space.initial)[0] == pytest.approx(expected)


@pytest.mark.parametrize("learner", LEARNERS)
def test_sample_weight_equals_repetition(learner):
    repeats = np.array([2, 0, 1, 3, 1])
    repeated = build_problem(
        LABELS.repeat(repeats, axis=0),
        graph_indices=np.repeat(GRAPH_INDICES, repeats),
        weights=None,
    )
    tolerance = 1e-6 if learner is pg.fit_ssvm else 1e-12
    first, second = (
        learner(problem, "junction-tree", tol=tolerance)
        for problem in (build_problem(weights=repeats), repeated)
    )
    np.testing.assert_allclose(first.parameters, second.parameters, atol=0.01)
    assert first.objective == pytest.approx(second.objective, rel=1e-5)


def test_ssvm_objective_includes_constant_scores():
    result = pg.fit_ssvm(build_problem(), "junction-tree", C=0.3, tol=1e-4)
    batch = FreeScores().build_graph(result.parameters, build_mixed_batch())
    hinges = [
        max(
            batch[index].score(other) + (labels != other).sum() - batch[index].score(labels)
            for other in product(*map(range, batch[index].cardinalities))
        )
        for index, labels in zip(GRAPH_INDICES, LABELS, strict=True)
    ]
    expected = result.parameters @ result.parameters / 2 + 0.3 * WEIGHTS @ hinges
    assert result.converged and result.objective == pytest.approx(expected)


class ConstrainedScores(FreeScores):
    def __init__(self, **fields):
        self.fields = fields

    def describe_parameters(self, graph):
        return super().describe_parameters(graph)._replace(**self.fields)


def test_lbfgs_applies_bounds_and_penalties_for_any_scales():
    size = len(build_problem().space.initial)
    penalties, scales = np.random.default_rng(0).uniform(0.2, 5, (2, size))
    model = ConstrainedScores(lower=-0.1, upper=0.2, penalties=penalties, scales=scales)
    loss = pg.build_likelihood_loss(problem := build_problem(model=model), "junction-tree")
    expected = minimize(
        lambda x: (penalties @ x**2 / 2 + 2 * loss(x)[0], penalties * x + 2 * loss(x)[1]),
        np.zeros(size),
        jac=True,
        bounds=[(-0.1, 0.2)] * size,
        tol=1e-12,
    ).x
    result = pg.fit_likelihood(problem, "junction-tree", C=2, tol=1e-14)
    np.testing.assert_allclose(result.parameters, expected, atol=1e-4)
    assert (expected.min(), expected.max()) == (-0.1, 0.2)


def test_mini_batches_approach_the_lbfgs_optimum():
    X, y = draw_samples(60)
    problem = build_crf_problem(X, y)
    batches = [build_crf_problem(X[start::3], y[start::3]) for start in range(3)]
    losses = [pg.build_likelihood_loss(batch, "junction-tree") for batch in batches]
    parameters = pg.minimize_stochastic(losses, problem.space, 600, learning_rate=0.5, C=0.1)
    expected = pg.fit_likelihood(problem, "junction-tree", C=0.1).parameters
    np.testing.assert_allclose(parameters, expected, atol=0.05 * abs(expected).max())


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"graph_indices": [0, 0, 2, 1, 3]}, "graph_indices must be from 0 to 2"),
        ({"graph_indices": [0, 0, 2, 1, -1]}, "graph_indices must be from 0 to 2"),
        ({"weights": [1, 2]}, r"weights has shape \(2,\)"),
        ({"weights": -WEIGHTS}, "at least 0"),
        ({"groups": [0, 1, 1, 2, 3]}, "one graph and one weight"),
        ({"evidence": LABELS[:2]}, "evidence has shape"),
    ],
)
def test_invalid_observations_are_rejected(fields, message):
    with pytest.raises(pg.InputError, match=message):
        build_problem(**fields)


def test_learners_reject_unsupported_problems():
    nonlinear = type("Nonlinear", (FreeScores,), {"is_linear": False})()
    for learner, problem, message in [
        (pg.fit_ssvm, build_problem(model=nonlinear), "is_linear"),
        (pg.fit_ssvm, build_problem(model=ConstrainedScores(upper=1)), "upper = inf"),
        (pg.fit_ssvm, build_problem(groups=[0, 0, 1, 2, 3]), "no groups"),
        (pg.fit_pseudo_likelihood, build_problem(groups=[0, 0, 1, 2, 3]), "not support groups"),
    ]:
        with pytest.raises(pg.InputError, match=message):
            learner(problem)


def test_parameter_dependent_table_sharing_is_rejected():
    class LearnedEdgeWeights:
        def describe_parameters(self, data):
            return pg.ParameterSpace(np.ones(2))

        def build_graph(self, weights, data):
            table = [[1, 0], [0, 2]]
            return pg.FactorGraph.pairwise(data, [(0, 1), (1, 2)], table, edge_weights=weights)

    problem = pg.TrainingProblem(LearnedEdgeWeights(), np.zeros((3, 2)), [0, 0, 1])
    with pytest.raises(pg.InputError, match="sharing of tables"):
        pg.build_likelihood_loss(problem)(np.array([1.0, 2.0]))
