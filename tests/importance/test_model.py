import json
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.utils import estimator_checks

import pgm_gaze as pg
from pgm_gaze.importance.baselines import predict_baselines
from pgm_gaze.importance.crf import edges as edge_potentials
from pgm_gaze.importance.crf.nodes import compute_location_features, compute_semantic_features
from pgm_gaze.importance.encoding import fit_encoding
from pgm_gaze.importance.evaluation import score_predictions
from pgm_gaze.importance.structure import build_scene_edges
from pgm_gaze.io import model_files
from pgm_gaze.scenes.gaze_field import count_observers
from pgm_gaze.scenes.mentions import compute_memberships


@pytest.fixture(scope="module")
def scenes():
    return pg.sample_scenes(300)


@pytest.fixture(scope="module")
def model(scenes):
    return pg.ImportanceCRF(graph="dense").fit(scenes)


def make_scenes(rows, sentences=(), columns=("scene", "name", "x", "y")):
    return pg.Scenes(
        pd.DataFrame(rows, columns=list(columns)),
        pd.DataFrame(list(sentences), columns=["scene", "sentence"]),
    )


def test_split_keeps_groups_together(scenes):
    parts = scenes.split(0.6, 0.2, 0.2, seed=3)
    assert [len(part) for part in parts] == [180, 60, 60]
    assert sum(len(set(part.ids // 10)) for part in parts) == 30
    assert [len(part) for part in scenes[:30].split(0.98, 0.01, 0.01)] == [10, 10, 10]


def test_node_features_have_published_layout(scenes):
    encoding = fit_encoding(scenes)
    semantic = compute_semantic_features(scenes, encoding).toarray()
    assert semantic.shape[1] == 7 + 5 + 1 + 8
    assert compute_location_features(scenes, encoding).shape[1] == 3 + 58
    people = np.bincount(scenes.scene_indices, scenes.is_person()).repeat(scenes.sizes)
    np.testing.assert_array_equal(semantic[:, :7].sum(axis=1), people)
    np.testing.assert_array_equal(semantic[:, 7:12].sum(axis=1), people)


@pytest.mark.parametrize("flip, expected", [(0, [0, 1, 0, 0]), (1, [0, 0, 0, 1])])
def test_gaze_field_is_a_cone_from_the_eyes(flip, expected):
    # Mike's eyes are 65 above his centre, so the pail at his waist is too low for him to see.
    rows = [("Mike", 200, 200, "hold"), ("kite", 300, 140, ""), ("pail", 250, 200, "")]
    rows = [(1, *row, flip) for row in [*rows, ("pie", 100, 140, "")]]
    scene = make_scenes(rows, columns=["scene", "name", "x", "y", "pose", "flip"])
    assert count_observers(scene).tolist() == expected


def test_builtin_graphs_connect_expected_pairs():
    scenes = make_scenes([(scene, "cat", 0, 0) for scene in (0, 0, 0, 1, 2, 2)])
    categories = np.array([5, 2, 5, 7, 2, 2])
    assert build_scene_edges(scenes, "sparse", categories).tolist() == [[0, 2], [4, 5]]
    dense_edges = build_scene_edges(scenes, "dense", categories)
    assert dense_edges.tolist() == [[0, 1], [0, 2], [1, 2], [4, 5]]


def build_complete_digraph(objects):
    return nx.complete_graph(objects.index, nx.DiGraph)


@pytest.mark.parametrize("estimator", [pg.ImportanceCRF, pg.MentionCRF])
def test_graph_function_is_used_and_required_after_saving(estimator, scenes, tmp_path):
    scenes, path = scenes[:40], tmp_path / "model"
    model = estimator(graph=build_complete_digraph).fit(scenes)
    expected = estimator(graph="dense").fit(scenes).predict_table(scenes)
    pd.testing.assert_frame_equal(model.predict_table(scenes), expected)
    model.save(path)
    assert json.loads(np.load(path)["header"].tobytes())["format_version"] == 2
    for load in estimator.load, pg.load_importance:
        with pytest.raises(pg.InputError, match="graph=function"):
            load(path)
        loaded = load(path, graph=build_complete_digraph)
        pd.testing.assert_frame_equal(loaded.predict_table(scenes), expected)
    with pytest.raises(pg.InputError, match="omit the argument graph"):
        pg.load_importance("coco", graph=build_complete_digraph)


@pytest.mark.parametrize(
    "network, message",
    [
        ([(0, 1)], "expected a networkx graph"),
        (nx.Graph([(0, "dog")]), "the node 'dog'"),
        (nx.Graph([(0, 0)]), "a self-loop"),
    ],
)
def test_invalid_result_of_graph_function_is_rejected(network, message, scenes):
    with pytest.raises(pg.InputError, match=message):
        pg.ImportanceCRF(graph=lambda objects: network).fit(scenes)


def test_networkx_export_preserves_scores_and_can_be_edited(model, scenes):
    scene, solver = scenes[3], pg.solver("enumeration")
    for estimator in model, pg.load_importance():
        network = estimator.to_networkx(scene)
        assert [name for _, name in network.nodes("name")] == scene.objects["name"].tolist()
        expected = solver.marginals(estimator.factor_graph(scene)[0]).marginals
        actual = solver.marginals(pg.FactorGraph.from_networkx(network)).marginals
        np.testing.assert_allclose(actual, expected)
        network.edges[0, 1]["table"][:] = [[-np.inf, 0], [-np.inf, -np.inf]]
        assert solver.map(pg.FactorGraph.from_networkx(network)).labels[:2].tolist() == [0, 1]
        with pytest.raises(pg.InputError, match="takes one scene"):
            estimator.to_networkx(scenes)


def test_edge_tables_match_closed_form_values():
    sentences = ["A cat and a dog.", "A cat.", "A cat and a dog.", "Nobody."]
    scene = make_scenes([(1, "cat", 0, 0), (1, "dog", 3, 4)], [(1, text) for text in sentences])
    codes, edges = np.array([0, 1]), np.array([[0, 1]])
    identities, positions = (codes, codes), np.array([[0.0, 0, 0], [3, 4, 0]])

    def compute_table(kind, statistics, divided=False, identities=identities):
        return edge_potentials.compute_edge_tables(
            kind, edges, statistics, identities, positions, divided
        )[0]

    data_weight = 1 - (10 / 11) ** 2  # one scene, shrunk twice
    joint = edge_potentials.fit_joint_probabilities(identities, edges, np.array([0.75, 0.5]))
    expected = data_weight * np.array([[1, 1], [3, 3]]) / 8 + (1 - data_weight) / 4
    np.testing.assert_allclose(np.exp(compute_table("probability", joint)), expected)
    np.testing.assert_allclose(compute_table("probability", joint, divided=True), 0, atol=1e-12)
    reverse = compute_table("probability", joint, identities=(codes[::-1], codes[::-1]))
    np.testing.assert_allclose(np.exp(reverse), expected.T)

    memberships = compute_memberships(scene, pg.read_vocabulary())
    correlation = edge_potentials.fit_correlations(identities, edges, scene, memberships)
    r = np.corrcoef([1, 1, 1, 0], [1, 0, 1, 0])[0, 1]
    np.testing.assert_allclose(
        compute_table("correlation", correlation), data_weight * r * np.eye(2)
    )
    unseen = compute_table("correlation", correlation, identities=(np.array([0, -1]), codes))
    np.testing.assert_allclose(unseen, r / 11 * np.eye(2))
    np.testing.assert_allclose(compute_table("image", []), np.exp(-5) * np.eye(2))


def test_search_selects_edges_when_unary_features_are_uninformative():
    """A bone is mentioned beside a dog and not beside a cat, which no node feature shows."""
    rows, sentences = [], []
    for scene in range(200):
        pet = "dog" if scene % 2 else "cat"
        rows += [(scene, pet, 0, 0), (scene, "bone", 0, 0)]
        sentences.append((scene, "A dog with a bone." if scene % 2 else "A cat."))
    train, test = make_scenes(rows, sentences).split(0.5, 0.5)
    assert pg.ImportanceCRF(edges="none").fit(train).score(test) < 0.85
    assert pg.ImportanceCRF(edges="probability", graph="dense").fit(train).score(test) == 1


def test_predictions_use_neither_sentences_nor_other_scenes(model, scenes):
    table = model.predict_table(scenes)
    single_scene = model.predict_table(pg.Scenes(scenes[7].objects))
    pd.testing.assert_frame_equal(single_scene, table[table["scene"] == 7])


def test_probabilities_are_calibrated_on_the_validation_scenes(scenes):
    train, validation = scenes.split(0.5, 0.5)
    model = pg.ImportanceCRF().fit(train, validation=validation)
    probability, truth = (
        np.vstack(model.predict_proba(validation))[:, 1],
        model.compute_true_labels(validation),
    )
    assert probability.mean() == pytest.approx(truth.mean(), abs=0.002)
    assert probability[truth].mean() > probability[~truth].mean() + 0.1
    assert model.predict_table(validation)["importance"].mean() == pytest.approx(
        pg.label_importance(validation)["importance"].mean(), abs=0.002
    )


def test_predicts_single_object_scenes_and_unknown_names(model):
    scene = make_scenes([(1, "zebra", 5, 5), (2, "MIKE", 250, 250), (2, "yak", 1e9, 5)])
    table = model.predict_table(scene)
    assert table["importance"].between(0, 1).all()
    assert table["important"][1] == 1


@pytest.mark.parametrize("edges", ["none", "correlation", "probability", "image"])
def test_fits_single_object_scenes_with_one_class(edges):
    singletons = make_scenes(
        [(s, "cat", 0, 0) for s in range(3)], [(s, "A cat.") for s in range(3)]
    )
    assert (
        pg.ImportanceCRF(edges=edges).fit(singletons).predict_table(singletons)["important"].all()
    )


def test_supports_grid_search_and_cross_validation(scenes):
    estimator = clone(pg.ImportanceCRF(inference=pg.ICM(restarts=1)))
    search = GridSearchCV(estimator, {"edges": ["none", "image"]}, cv=GroupKFold(2))
    search.fit(scenes, groups=scenes.groups)
    assert search.cv_results_["mean_test_score"].min() > 0.6
    held_out = cross_val_predict(estimator, scenes, groups=scenes.groups, cv=GroupKFold(2))
    assert [len(labels) for labels in held_out] == scenes.sizes.tolist()


def test_prediction_table_keeps_the_input_index(model, scenes):
    frame = scenes.objects.sample(frac=1, random_state=0)
    frame["predicted"] = model.predict_table(pg.Scenes(frame))["importance"]
    expected = model.predict_table(scenes)["importance"]
    np.testing.assert_allclose(frame["predicted"].sort_index(), expected, atol=1e-5)


def test_fit_rejects_sentences_without_mentions():
    scenes = make_scenes(
        [(s, "mug_01", 0, 0) for s in range(3)], [(str(s), "A mug.") for s in range(3)]
    )
    with pytest.raises(pg.InputError, match="no sentence mentions any object"):
        pg.ImportanceCRF().fit(scenes)


@pytest.mark.parametrize("edges", ["correlation", "probability", "image"])
def test_save_and_load_preserve_predictions(edges, scenes, tmp_path):
    model = pg.ImportanceCRF(edges, inference=pg.ICM(restarts=2), threshold=0.5).fit(scenes)
    model.save(tmp_path / "model")
    loaded = pg.ImportanceCRF.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.predict_table(scenes), model.predict_table(scenes))
    assert loaded.score(scenes) == model.score(scenes)
    assert pg.solver(loaded.inference) == model.inference


def test_load_rejects_damaged_or_newer_files(model, tmp_path, monkeypatch):
    path = tmp_path / "model"
    model.save(path)
    content = path.read_bytes()
    assert zipfile.is_zipfile(path)
    assert json.loads(np.load(path)["header"].tobytes())["format_version"] == 1
    for damaged in [b"", content[:-40], content[:200] + bytes(50) + content[250:]]:
        path.write_bytes(damaged)
        with pytest.raises(pg.InputError, match="damaged"):
            pg.ImportanceCRF.load(path)
    path.unlink()  # a damaged file is not recognised as a model, so it is not replaced
    with monkeypatch.context() as patch:
        patch.setattr(model_files, "FORMAT_VERSION", 3)
        model.save(path)
    with pytest.raises(pg.InputError, match="format version 3"):
        pg.ImportanceCRF.load(path)


def test_baselines_fall_back_on_category_prior():
    columns = ["scene", "name", "category", "x", "y"]
    kinds = [("cat", "pet"), ("dog", "pet"), ("owl", "pet"), ("Mike", "boy")]
    train = make_scenes([(1, *kind, 0, 0) for kind in kinds], columns=columns)
    test = make_scenes([(1, *kind, 0, 0) for kind in [*kinds, ("yak", "pet")]], columns=columns)
    predictions = predict_baselines(train, np.array([True, True, False, False]), test)
    assert {name: row.astype(int).tolist() for name, row in predictions.items()} == {
        "never": [0, 0, 0, 0, 0],
        "Mike and Jenny": [0, 0, 0, 1, 0],
        "category prior": [1, 1, 1, 0, 1],
        "instance prior": [1, 1, 0, 0, 1],
    }


def test_intervals_resample_whole_groups():
    """Each of six groups is all correct or all wrong, so 2.5% of resamples have at most one."""
    objects = pd.DataFrame({"scene": range(120), "name": "cat", "x": 0, "y": 0})
    groups = pd.DataFrame({"scene": range(120), "group": np.arange(120) // 20})
    scenes, labels = pg.Scenes(objects, None, groups), np.arange(120) % 3 > 0
    predicted = labels == (np.arange(120) < 60)
    scores = score_predictions(scenes, labels, {"a": predicted}, "a")["a"]
    assert scores["accuracy"] == 0.5
    assert scores["f1"] == pytest.approx(f1_score(labels, predicted))
    assert scores["accuracy_interval"] == pytest.approx([1 / 6, 5 / 6])
    assert scores["gain_interval"] == [0, 0]
    few_groups = score_predictions(scenes[:80], labels[:80], {"a": predicted[:80]})
    assert few_groups["a"]["accuracy_interval"] is None


@pytest.mark.parametrize("estimator", [pg.ImportanceCRF(), pg.MentionCRF()], ids=repr)
@pytest.mark.parametrize(
    "check",  # the other checks pass numeric arrays as X
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_passes_applicable_estimator_checks(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", [pg.ImportanceCRF, pg.MentionCRF])
def test_random_state_overrides_seed(estimator, scenes):
    models = [
        estimator(**options).fit(scenes[:30])
        for options in ({"seed": 1}, {"seed": 2, "random_state": 1}, {"seed": 2})
    ]
    first, second, third = (model.predict_table(scenes[:5]) for model in models)
    assert first.equals(second) and not first.equals(third)
    assert models[0].classes_.tolist() == [0, 1]
