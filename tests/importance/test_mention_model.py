import json
from copy import copy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command, run_json
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier

import pgm_gaze as pg
from pgm_gaze.importance.mentions import ensemble, queries
from pgm_gaze.importance.mentions.evaluation import (
    compute_calibration_error,
    estimate_accuracy_ceiling,
)
from pgm_gaze.scenes.mentions import compute_memberships, enumerate_mention_sets

pytestmark = pytest.mark.usefixtures("working_directory")


def build_scenes(n_scenes, names, sentences):
    rng = np.random.default_rng(0)
    objects = pd.DataFrame(product(range(n_scenes), names), columns=["scene", "name"])
    objects[["x", "y"]] = rng.random((len(objects), 2))
    sentence_table = pd.DataFrame({"scene": np.arange(n_scenes).repeat(6)})
    return pg.Scenes(
        objects, sentence_table.assign(sentence=rng.choice(sentences, len(sentence_table)))
    )


@pytest.fixture(scope="module")
def paired_model():
    """A sentence mentions fox and hen, or owl and rat: 1 bit jointly, and 4 independently."""
    train, test = build_scenes(150, ["fox", "hen", "owl", "rat"], ["fox, hen", "owl, rat"]).split(
        4, 1
    )
    return pg.MentionCRF().fit(train), test


def test_graph_scores_sum_unary_edge_and_count_weights(paired_model):
    model, test = paired_model
    graph, batch = model.build_matched_graph(test[0])
    unary, edge_scores = graph.arrays.unary[1::2], batch.edge_features @ model.weights_.edges
    for labels in np.array(list(product([0, 1], repeat=4))):
        expected = labels @ unary + labels[batch.edges].prod(axis=1) @ edge_scores
        assert graph[0].score(labels) == pytest.approx(
            expected + model.weights_.counts[labels.sum()]
        )


def test_ambiguous_word_yields_one_set_for_each_referent():
    names = ["Mike", "baseball", "soccer ball", "crown", "witch hat", "pirate hat"]
    objects = pd.DataFrame({"scene": 0, "name": names, "x": 0, "y": 0})
    sentence_table = pd.DataFrame(
        {"scene": 0, "sentence": ["Mike has the ball", "Two balls", "Nice day"]}
    )
    mention_sets = enumerate_mention_sets(pg.Scenes(objects, sentence_table), pg.read_vocabulary())
    sets = [np.flatnonzero(row).tolist() for row in mention_sets.sets.toarray()]
    assert sets == [[0, 1], [0, 2], [1, 2], []] and mention_sets.offsets.tolist() == [0, 2, 3, 4]


def test_edges_capture_cooccurrence_and_preserve_marginals(paired_model):
    model, test = paired_model
    scores = queries.score_sentences(model, test).mean()
    assert scores["bits"] < 2.2 and scores["bits_independent"] > 3.9
    exact = pg.solver("enumeration").marginals(model.factor_graph(test)).marginals[..., 1]
    assert exact.ravel() == pytest.approx(model.predict_table(test)["importance"], abs=1e-3)
    given = model.predict_table(test, given="Fox").groupby("name")["importance"].mean()
    assert given["fox"] == pytest.approx(1) and given["hen"] > 0.75 > 0.3 > given["owl"]


def test_likeliest_sets_are_normalized_and_start_with_the_map(paired_model):
    model, test = paired_model
    sets = pg.likeliest_sets(model, test, k=20)
    assert sets.groupby("scene")["probability"].sum().to_numpy() == pytest.approx(1)
    best = sets[sets["rank"] == 1]
    assert set(best["names"]) == {"fox|hen", "owl|rat"}
    map_sets = ["|".join(map(str, np.flatnonzero(row))) for row in model.predict_mentions(test)]
    assert map_sets == best["objects"].tolist()


def test_explanation_terms_match_the_exported_network(paired_model):
    model, test = paired_model
    explanation, network = queries.explain_importance(model, test[0]), model.to_networkx(test[0])
    scores = {(a, b): table[1, 1] for a, b, table in network.edges(data="table")}
    marginals = pg.solver("enumeration").marginals(model.factor_graph(test[0])[0]).marginals[:, 1]
    for i, unary in network.nodes("unary"):
        pairwise = sum(s * marginals[a + b - i] for (a, b), s in scores.items() if i in (a, b))
        assert explanation.unary[i] == pytest.approx(unary[1] - unary[0])
        assert explanation.pairwise[i] == pytest.approx(pairwise, abs=0.01)


def test_explanation_without_edges_or_counts_has_only_unary_terms(paired_model):
    model, test = copy(paired_model[0]), paired_model[1]
    model.weights_ = model.weights_._make(map(np.zeros_like, model.weights_))
    explanation = queries.explain_importance(model, test)
    assert explanation.unary == pytest.approx(logit(model.importance(test)))
    assert explanation.residual == pytest.approx(0)


def test_joint_queries_use_the_named_solvers(paired_model):
    class FailingSolver:
        def map(self, graph):
            raise RuntimeError("map")

        def marginals(self, graph):
            raise RuntimeError("marginals")

    model, test = paired_model
    with pytest.raises(RuntimeError, match="map"):
        copy(model).set_params(inference=FailingSolver()).predict_mentions(test)
    with pytest.raises(RuntimeError, match="marginals"):
        copy(model).set_params(marginals=FailingSolver()).predict_table(test, given="fox")


def test_save_and_load_preserve_joint_queries(paired_model):
    model, test = paired_model
    model.save("m")
    assert pg.likeliest_sets(pg.load_importance("m"), test).equals(pg.likeliest_sets(model, test))


def test_exported_trees_reproduce_scikit_learn():
    rows = np.random.default_rng(0).normal(size=(900, 5)).astype(np.float32)
    classifier = HistGradientBoostingClassifier(max_iter=20)
    classifier.fit(rows[:600], rows[:600, :2].prod(axis=1) > 0.2)
    arrays = ensemble.export_trees(classifier) | {"used": np.arange(5)}
    expected = classifier.decision_function(rows)
    assert ensemble.compute_tree_logits(arrays, rows) == pytest.approx(expected)


def test_scenes_larger_than_the_core_preserve_marginals():
    scenes = build_scenes(12, [f"thing{n}" for n in range(30)], ["thing1, thing2", "thing3"])
    model = pg.MentionCRF().fit(scenes)
    marginals = pg.solver("auto").marginals(model.factor_graph(scenes)).marginals[..., 1]
    assert marginals.ravel() == pytest.approx(model.importance(scenes), abs=0.001)
    assert set(pg.likeliest_sets(model, scenes, 1)["names"]) <= {"thing1|thing2", "thing3"}


@pytest.mark.parametrize("names", [["fox"], ["fox", "hen"]])
def test_fits_a_single_scene(names):
    scenes = build_scenes(1, names, ["fox"])
    assert np.isfinite(pg.likeliest_sets(pg.MentionCRF().fit(scenes), scenes)["probability"]).all()


def test_fit_accepts_a_solver_without_factor_marginals():
    scenes = build_scenes(3, ["fox", "hen", "owl"], ["fox, hen", "owl"])
    expected, actual = (
        pg.likeliest_sets(pg.MentionCRF(marginals=name).fit(scenes), scenes)["probability"].tolist()
        for name in ("auto", "enumeration")
    )
    assert actual == pytest.approx(expected)


def test_calibration_error_and_ceiling_match_closed_form_values():
    assert compute_calibration_error(
        np.array([0.1, 0.2, 0.8, 0.9]), np.array([0, 0.5, 1, 1]), 2
    ) == pytest.approx(0.125)
    scenes = build_scenes(400, ["fox"], ["fox", "no", "no", "no"])
    # Every mention probability is 1/4, so two mentions in six have the probability 0.466.
    assert estimate_accuracy_ceiling(
        scenes, compute_memberships(scenes, pg.read_vocabulary()), 1 / 3
    ) == pytest.approx(0.534, abs=0.06)


def write_coco(boxes):
    Path("coco/annotations").mkdir(parents=True, exist_ok=True)
    categories = [{"id": 1, "name": "person", "supercategory": "person"}]
    categories.append({"id": 9, "name": "teddy bear", "supercategory": "indoor"})
    images = [{"id": n, "width": 200, "height": 100} for n in (7, 8)]
    annotations = [{"image_id": 7, "category_id": kind, "bbox": box} for kind, box in boxes]
    sentence_table = [
        {"image_id": n, "caption": text} for n in (7, 8) for text in ("A skier.", "Kids, a bear")
    ]
    for name, content in {
        "instances": {"images": images, "categories": categories, "annotations": annotations},
        "captions": {"annotations": sentence_table},
    }.items():
        Path(f"coco/annotations/{name}_val2017.json").write_text(json.dumps(content))


def test_coco_has_one_node_for_each_category():
    write_coco([(1, [0, 0, 20, 10]), (9, [5, 5, 0, 0]), (1, [100, 50, 100, 50])])
    scenes = pg.read_scenes("coco")
    person = scenes.objects.iloc[0][["x", "y", "width", "count", "area"]].tolist()
    assert person == pytest.approx([0.75, 0.75, 0.5, 2, 0.26])
    assert pg.label_importance(scenes)["importance"].tolist() == [1, 0.5]
    run_command("importance predict coco -o p.csv")
    assert pd.read_csv("p.csv")["important"][0] == 1
    assert "is an input" in run_failing_command(
        "importance label coco -o coco/annotations/captions_val2017.json"
    )
    write_coco([(5, [0, 0, 1, 1])])
    assert "a listed category" in run_failing_command("importance label coco -o l.csv")


def test_joint_query_commands_write_results_and_reject_invalid_input():
    run_command("data sample scenes --size 40 -o data")
    run_command("importance sets data -k 3 -o sets.csv")
    assert len(pd.read_csv("sets.csv")) == 120
    run_command("importance why data --scene 3 -o why.png")
    assert pg.read_image("why.png").std() > 10
    assert "no scene 'x'" in run_failing_command("importance why data --scene x -o why.png")
    assert "Did you mean 'mike'" in run_failing_command(
        "importance predict data --given Mik -o p.csv"
    )
    run_command("importance predict data --given Mike --marginals enumeration -o given.csv")
    assert pd.read_csv("given.csv").query("name == 'Mike'")["importance"].eq(1).all()
    result = run_json("experiment importance --data data --edges learned --ablations -o figures")
    assert {"dense + learned", "boosted trees", "learned, without gaze"} <= set(result["scores"])
    run_command("importance fit data --edges image -o m")
    assert "--marginals has no effect" in run_failing_command(
        "importance evaluate data --model m --marginals bp"
    )
    assert "--edges learned" in run_failing_command("importance sets data --model m -o sets.csv")


def test_pretrained_model_scores_published_coco_files(real_data):
    scenes = pg.read_scenes(real_data / "coco_sample")
    assert scenes.objects["count"].sum() > 500 and pg.load_importance("coco").score(scenes) > 0.8


def test_pretrained_models_reject_other_units_and_missing_sizes():
    scenes = build_scenes(5, ["dog", "cat"], ["dog"])  # positions from 0 to 1, and no sizes
    for name, cause in ("clipart", "units"), ("coco", "width and height"):
        with pytest.raises(pg.InputError, match=cause):
            pg.load_importance(name).predict(scenes)


@pytest.mark.parametrize("canvas", [(1920, 1080), (800, 600), (320, 240), (100, 100), (1, 1)])
def test_models_refuse_scenes_on_another_canvas(canvas):
    scenes = pg.sample_scenes(60)
    x, y = (scenes.objects[["x", "y"]] * np.divide(canvas, (500, 400))).to_numpy().T
    rescaled = pg.Scenes(scenes.objects.assign(x=x, y=y))
    for model in pg.load_importance("clipart"), pg.ImportanceCRF().fit(scenes):
        assert len(model.predict(scenes)) == 60
        with pytest.raises(pg.InputError, match="not in the units"):
            model.predict(rescaled)


def test_coco_crowd_is_not_the_largest_instance():
    write_coco([(1, [0, 0, 20, 10]), (1, [0, 0, 200, 100]), (9, [0, 0, 100, 100])])
    path = Path("coco/annotations/instances_val2017.json")
    content = json.loads(path.read_text())
    for annotation in content["annotations"][1:]:
        annotation["iscrowd"] = 1
    path.write_text(json.dumps(content))
    objects = pg.read_scenes("coco").objects[["x", "width", "count"]]
    assert objects.to_numpy().tolist() == [[0.05, 0.1, 3], [0.25, 0.5, 2]]
