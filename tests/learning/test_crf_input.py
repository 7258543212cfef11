"""Column names, label conventions and the solver's class in `CRF`."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pgm_gaze as pg

EDGES = [(index, index + 1) for index in range(9)]


@pytest.fixture
def frames_and_labels():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(8, 10))
    frames = [
        pd.DataFrame(np.eye(2)[row] + rng.normal(0, 0.1, (10, 2)), columns=["a", "b"])
        for row in labels
    ]
    return frames, labels


def test_node_columns_are_matched_by_name(frames_and_labels, tmp_path):
    frames, labels = frames_and_labels
    reordered = [frame[["b", "a"]] for frame in frames]
    pg.CRF().fit(frames[:4] + reordered[4:], labels).save(tmp_path / "model")
    crf = pg.CRF.load(tmp_path / "model")
    assert crf.feature_names_.nodes == ["a", "b"]
    assert crf.score(reordered, labels) == crf.score(np.array(frames), labels) == 1
    with pytest.raises(pg.InputError, match=r"missing \['b'\], unexpected \['c'\]"):
        crf.predict([frames[0].rename(columns={"b": "c"})])


def test_edge_columns_are_matched_by_name(frames_and_labels):
    frames, labels = frames_and_labels
    edge_frames = [
        pd.DataFrame({"same": np.diff(row) == 0, "differ": 1.0 * (np.diff(row) != 0)})
        for row in labels
    ]
    X = [(nodes, EDGES, edges) for nodes, edges in zip(frames, edge_frames, strict=True)]
    crf = pg.CRF().fit(X, labels)
    reordered = [(nodes, EDGES, edges[["differ", "same"]]) for nodes, _, edges in X]
    np.testing.assert_array_equal(*(np.stack(crf.predict_proba(data)) for data in (X, reordered)))


@pytest.mark.parametrize("learner", ["likelihood", "pseudo-likelihood", "ssvm"])
@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array])
def test_sparse_and_dense_features_give_equal_weights(frames_and_labels, learner, convert):
    frames, labels = frames_and_labels
    dense = np.array(frames).clip(0)
    X = [convert(dense[0]), dense[1], *((convert(nodes), EDGES) for nodes in dense[2:])]
    crf, expected = (pg.CRF(learner, pairwise="full").fit(data, labels) for data in (X, dense))
    np.testing.assert_allclose(crf.weights_, expected.weights_, atol=1e-6)
    np.testing.assert_array_equal(np.stack(crf.predict(X)), labels)


def test_sparse_features_are_not_densified():
    labels = np.tile([0, 0, 1, 1], 2_500)
    features = sparse.eye_array(10_000, 50_000, format="csr")  # 4 GB if dense
    tracemalloc.start()
    crf = pg.CRF("pseudo-likelihood", tol=1e-3).fit([features], [labels])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 5e8 and crf.score([features], [labels]) == 1


@pytest.mark.parametrize("learner", ["likelihood", "pseudo-likelihood", "ssvm"])
@pytest.mark.parametrize("other_label", [0, 1])
def test_minus_one_as_a_class_is_refused(frames_and_labels, learner, other_label):
    frames, labels = frames_and_labels
    with pytest.raises(pg.InputError, match=f"only -1 and {other_label}, but -1 means unobserved"):
        pg.CRF(learner).fit(frames, np.where(labels, other_label, -1))


def test_score_refuses_signed_labels_and_accepts_nan(frames_and_labels):
    frames, labels = frames_and_labels
    crf = pg.CRF().fit(frames, labels)
    with pytest.raises(pg.InputError, match="-1 means unobserved"):
        crf.score(frames, 2 * labels - 1)
    assert crf.score(frames, np.where(labels, 1, np.nan)) == 1


@pytest.mark.parametrize("learner", ["likelihood", "pseudo-likelihood", "ssvm"])
def test_graph_cut_implies_the_submodular_constraint(learner):
    labels = np.tile([0, 1], (4, 5))  # alternating labels favour repulsive edges
    features = np.eye(2)[labels]
    crf = pg.CRF(learner, inference="graph-cut").fit(features, labels)
    assert crf.submodular_ and crf.score(features, labels) == 1


def test_alpha_expansion_solves_a_non_metric_chain():
    successor = np.roll(np.eye(5), 1, axis=1)  # rewards label + 1 at the next node
    unary = np.zeros((10, 5))
    unary[0, 2] = 1
    batch = pg.FactorGraph.pairwise([unary, unary], EDGES, [[successor] * 9, [np.eye(5)] * 9])
    result = pg.solver("alpha-expansion").map(batch)
    assert result.labels.tolist() == [[2, 3, 4, 0, 1] * 2, [2] * 10]
    assert result.method.tolist() == ["trws+alpha-expansion", "alpha-expansion"]


def build_snake_sample(image):
    """One-hot colours of each pixel's neighbourhood, and of each edge's ends by direction."""
    colours = np.array([[0, 0, 255], [0, 255, 0], [255, 0, 0], [255, 255, 0], [0, 255, 255]])
    grid = 1.0 * (np.array(image)[:, :, None] == colours).all(axis=-1)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(grid, [(1, 1), (1, 1), (0, 0)], mode="edge"), (3, 3), axis=(0, 1)
    )
    right, down = np.dstack([grid[:, :-1], grid[:, 1:]]), np.dstack([grid[:-1], grid[1:]])
    nodes = windows.reshape(*grid.shape[:2], -1)
    return nodes, np.dstack([right, 0 * right]), np.dstack([0 * down, down])


def test_ssvm_with_alpha_expansion_fits_the_snakes_data(real_data):
    data = json.loads((real_data / "pystruct" / "snakes.json").read_text())
    train, test = (list(map(build_snake_sample, data[key])) for key in ("X_train", "X_test"))
    crf = pg.CRF("ssvm", "alpha-expansion", C=0.1, tol=0.1).fit(train, data["Y_train"])
    assert crf.score(test, data["Y_test"]) > 0.97
