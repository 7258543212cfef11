import itertools
import pickle

import numpy as np
import pytest
from random_data import draw_samples
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

import pgm_gaze as pg
from pgm_gaze.learning import ssvm

LEARNERS = ["likelihood", "pseudo-likelihood", "ssvm"]


def draw_grids(count, seed, k=2):
    """Features, and labels that are drawn from a Potts model on them."""
    X = np.random.default_rng(seed).normal(size=(count, 6, 9, k))
    graph = pg.FactorGraph.grid(2 * X, 1.2, 1.2)
    return X, pg.solver("junction-tree").sample(graph, 1, seed).samples[:, 0]


@pytest.mark.parametrize(
    "options, count, latent_fraction, tolerance",
    [
        ({}, 1000, 0, 0.05),
        ({"marginals": "bp"}, 1000, 0, 0.05),
        ({"learner": "pseudo-likelihood"}, 4000, 0, 0.05),
        ({"marginals": "gibbs:sweeps=4:burn_in=10:chains=1", "max_iter": 100}, 400, 0, 0.1),
        ({}, 1000, 0.3, 0.07),
    ],
)
def test_ising_weights_are_recovered_from_samples(options, count, latent_fraction, tolerance):
    rng, field, coupling = np.random.default_rng(0), np.array([1.0, -0.5]), 0.7
    X = rng.normal(size=(count, 4, 4, 2))
    truth = pg.FactorGraph.grid((X @ field)[..., None] * [0, 1], coupling, coupling)
    y = pg.solver("junction-tree").sample(truth, 1).samples[:, 0]
    crf = pg.CRF(pairwise="potts", **options).fit(
        X, np.where(rng.random(y.shape) < latent_fraction, -1, y)
    )
    np.testing.assert_allclose(np.diff(crf.node_weights_, axis=0)[0], field, atol=tolerance)
    assert -crf.edge_weights_[0, 0, 1] == pytest.approx(coupling, abs=tolerance)


@pytest.mark.parametrize("learner", LEARNERS[:2])
def test_crf_without_edges_equals_logistic_regression(learner):
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(90, 4)) * [1, 1, 30, 0.1], rng.integers(3, size=90)
    crf = pg.CRF(learner, C=0.5, tol=1e-14).fit([(features, [])], [labels])
    reference = LogisticRegression(alpha=2, fit_intercept=False, solver="newton-cg", tol=1e-9).fit(
        features, labels
    )
    np.testing.assert_allclose(crf.node_weights_, reference.coef_, atol=1e-5)


@pytest.mark.parametrize("submodular", [False, True])
def test_ssvm_bounds_bracket_the_quadratic_program_optimum(submodular, monkeypatch):
    monkeypatch.setattr(ssvm, "MAX_PLANES", 24)  # so that planes get merged
    X, y = draw_samples(6, seed=3)
    class_weight, C = np.array([1, 2.0]), 2

    def compute_joint_features(sample, labels):
        nodes, edges, features = sample
        entries = np.eye(4)[2 * labels[edges[:, 0]] + labels[edges[:, 1]]]
        return np.r_[(np.eye(2)[labels].T @ nodes).ravel(), (features.T @ entries).ravel()]

    rows, losses = [], []
    for i, (sample, truth) in enumerate(zip(X, y, strict=True)):
        for other in map(np.array, itertools.product([0, 1], repeat=len(truth))):
            rows.append(
                np.r_[
                    compute_joint_features(sample, truth) - compute_joint_features(sample, other),
                    np.eye(6)[i],
                ]
            )
            losses.append(class_weight[truth] @ (other != truth))
    for first in (6, 10) if submodular else ():
        rows.append(np.pad([1, -1, -1, 1], (first, 16 - first)))
        losses.append(0)
    margins = {"type": "ineq", "fun": lambda v: np.array(rows) @ v - losses}
    best = minimize(
        lambda v: v[:14] @ v[:14] / 2 + C * v[14:].sum(),
        np.zeros(20),
        constraints=margins,
        tol=1e-9,
    ).fun

    crf = pg.CRF("ssvm", C=C, tol=1e-3, class_weight=class_weight, submodular=submodular).fit(X, y)
    assert crf.gap_is_proved_ and crf.duality_gap_ <= 1e-3
    assert crf.dual_ - 1e-5 <= best <= crf.objective_ + 1e-5


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    "k, options, latent_fraction",
    [
        (2, {}, 0),
        (3, {"pairwise": "potts", "inference": "alpha-expansion", "marginals": "bp"}, 0),
        (2, {"submodular": True}, 0.4),
    ],
)
def test_accuracy_approaches_the_generating_model(learner, k, options, latent_fraction):
    (X, y), (test_X, test_y) = draw_grids(30, 0, k), draw_grids(40, 1, k)
    y[np.random.default_rng(0).random(y.shape) < latent_fraction] = -1
    crf = pg.CRF(learner, C=0.1, **options).fit(X, y)
    oracle_labels = pg.solver("auto").map(pg.FactorGraph.grid(2 * test_X, 1.2, 1.2)).labels
    unary_accuracy, oracle_accuracy = (
        (labels == test_y).mean() for labels in (test_X.argmax(-1), oracle_labels)
    )
    assert (
        crf.score(test_X, test_y)
        > unary_accuracy + 0.7 * (oracle_accuracy - unary_accuracy)
        > unary_accuracy
    )
    assert crf.predict_proba(test_X)[0].shape == (6, 9, k)


@pytest.mark.parametrize("learner", LEARNERS)
def test_submodular_constraint_permits_graph_cut(learner):
    X, _ = draw_grids(4, 0)
    y = np.broadcast_to(np.indices((6, 9)).sum(axis=0) % 2, (4, 6, 9))
    with pytest.raises(pg.UnsupportedModelError):
        pg.CRF(learner).fit(X, y).set_params(inference="graph-cut").predict(X)
    crf = pg.CRF(learner, "graph-cut", submodular=True).fit(X, y)
    assert crf.predict(X)[0].shape == (6, 9)


@pytest.mark.parametrize("learner", LEARNERS)
def test_balanced_class_weight_raises_minority_recall(learner):
    rng = np.random.default_rng(0)
    y = (rng.random((30, 20)) < 0.1).astype(int)
    X = np.stack([y + rng.normal(0, 0.35, y.shape), np.ones(y.shape)], axis=-1)
    unweighted, balanced = (
        pg.CRF(learner, class_weight=w).fit(X, y).predict(X) for w in (None, "balanced")
    )
    assert np.stack(balanced)[y == 1].mean() > np.stack(unweighted)[y == 1].mean() + 0.05


def test_submodular_constraint_holds_under_rounding():
    for rng in map(np.random.default_rng, range(40)):
        y, edges = rng.integers(2, size=(8, 6)), [(i, i + 1) for i in range(5)]
        X = [(np.eye(2)[row] + rng.normal(size=(6, 2)), edges, rng.random((5, 3))) for row in y]
        crf = pg.CRF(inference="graph-cut", submodular=True, pairwise="symmetric").fit(X, y)
        assert crf.score(X, y) > 0.5


def test_chain_transitions_are_asymmetric_by_default():
    y = (np.arange(8)[:, None] + np.arange(7)) % 3
    X = np.eye(3)[y] * (np.arange(7) == 0)[:, None]  # only the first node has features
    assert pg.CRF().fit(X, y).score(X, y) == 1


def test_fit_accepts_mixed_size_grids_with_edge_features():
    X, y = draw_grids(6, 0)

    def build_sample(grid, labels):
        same = [np.diff(labels, axis=axis) == 0 for axis in (1, 0)]
        return grid, *(np.stack([s, ~s], axis=-1) for s in same)

    y = [labels[: 3 + i % 2] for i, labels in enumerate(y)]
    X = [build_sample(grid[: len(labels)], labels) for grid, labels in zip(X, y, strict=True)]
    assert pg.CRF(pairwise="potts").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("learner", LEARNERS)
def test_grid_search_result_round_trips_through_a_file(learner, tmp_path):
    X, y = draw_samples(12, 3)
    estimator = clone(pg.CRF(learner, pg.Enumeration(), class_weight={1: 2}))
    crf = (
        GridSearchCV(estimator, {"C": [0.01, 0.1]}, cv=2, error_score="raise")
        .fit(X, y)
        .best_estimator_
    )
    crf.save(tmp_path / "model")
    loaded = pg.CRF.load(tmp_path / "model")
    np.testing.assert_array_equal(
        np.vstack(loaded.predict_proba(X)), np.vstack(crf.predict_proba(X))
    )
    np.testing.assert_allclose(clone(loaded).fit(X, y).weights_, crf.weights_)
    with pytest.raises(pg.InputError, match="kind 'crf', not 'importance'"):
        pg.ImportanceCRF.load(tmp_path / "model")


@pytest.mark.parametrize("learner", LEARNERS)
def test_iteration_limit_emits_convergence_warning(learner):
    with pytest.warns(ConvergenceWarning):
        assert not pg.CRF(learner, max_iter=2).fit(*draw_samples(12)).converged_


@pytest.mark.parametrize(
    "check",
    [  # the others fit a matrix with one label for each row, which is not a list of graphs
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_estimators_unfitted",
        "check_get_params_invariance",
        "check_mixin_order",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_valid_tag_types",
    ],
)
def test_scikit_learn_estimator_check_passes(check):
    getattr(estimator_checks, check)("CRF", pg.CRF())


def test_random_state_overrides_seed_and_fitted_model_pickles():
    X, y = draw_samples(12, 3, latent_fraction=0.3)
    seeded, overridden, default = (
        pg.CRF(n_states=4, **options).fit(X, y)
        for options in ({"seed": 5}, {"random_state": 5}, {})
    )
    np.testing.assert_array_equal(seeded.weights_, overridden.weights_)
    assert (default.weights_ != seeded.weights_).any()
    restored = pickle.loads(pickle.dumps(seeded))
    assert restored.classes_.tolist() == [0, 1, 2, 3] and restored.score(X, y) == seeded.score(X, y)


NODES, EDGE = np.eye(2), [(0, 1)]


@pytest.mark.parametrize(
    "options, X, y, message",
    [
        ({"learner": "svm"}, [NODES], [[0, 1]], "Did you mean 'ssvm'"),
        ({"marginals": "icm"}, [NODES], [[0, 1]], "does not offer"),
        ({"marginals": "gibbs", "tol": 0.1}, [NODES], [[0, 1]], "tol does not apply"),
        ({"class_weight": [1, 0]}, [NODES], [[0, 1]], "2 positive numbers"),
        ({"C": 0}, [NODES], [[0, 1]], "above 0"),
        ({}, [(NODES, [(0, 2)])], [[0, 1]], "out of range"),
        ({}, [NODES * np.nan], [[0, 1]], "sample 0 contain NaN"),
        ({}, [NODES, np.eye(3)], [[0, 1], [0, 1, 1]], "different numbers of node features"),
        ({}, [(NODES, EDGE, np.ones((2, 1)))], [[0, 1]], "edge features of sample 0 has shape"),
        ({}, [NODES], [[0, 1, 1]], r"y\[0\] has shape"),
        ({}, [NODES], [["a", "b"]], "real numbers"),
        ({}, [NODES], [[-1, -1]], "states from 0"),
        ({}, [NODES], [[0, 10**9]], "exceed the limit"),
        ({"submodular": True}, [(NODES, EDGE, [[-1]])], [[0, 1]], "at least 0"),
        ({"submodular": True}, [NODES], [[0, 2]], "potts"),
        ({"class_weight": {5: 1}}, [NODES], [[0, 1]], "class_weight"),
    ],
)
def test_invalid_input_raises_input_error(options, X, y, message):
    with pytest.raises(pg.InputError, match=message):
        pg.CRF(**options).fit(X, y)


def test_ssvm_proves_its_gap_on_the_benchmark_graphs(real_data):
    from benchmarks.structured_svm import read_graphs

    X, y = read_graphs(real_data / "ssvm" / "graphs.npz")
    crf = pg.CRF("ssvm", C=0.1, tol=0.017).fit(X[:300], y[:300])
    assert crf.gap_is_proved_ and crf.duality_gap_ <= 0.017
    assert crf.score(X[300:], y[300:]) >= 0.77
