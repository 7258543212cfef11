import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import pgm_gaze as pg
from pgm_gaze._utils.cross_validation import build_validation_folds
from pgm_gaze.attributes.clustering import compute_cluster_labels
from pgm_gaze.attributes.evaluation import split_balanced, summarize_results
from pgm_gaze.attributes.features import image_set
from pgm_gaze.attributes.features.descriptors import Descriptor
from pgm_gaze.attributes.graph import build_attribute_graph, infer_presence, infer_template
from pgm_gaze.attributes.methods import mixture, predicted_masks
from pgm_gaze.attributes.methods.masked_svm import fit_masks
from pgm_gaze.attributes.methods.templates import TemplateRule, build_grid_template
from pgm_gaze.attributes.options import METHODS
from pgm_gaze.attributes.scores import compute_metrics
from pgm_gaze.attributes.task import Settings, Task
from pgm_gaze.datasets.synthetic.attributes import PLANTED

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture(scope="module")
def split():
    return split_balanced(pg.sample_attributes(130), 30, seed=0)


@pytest.mark.parametrize("solver", ["icm", "enumeration", "bp", "junction-tree", "auto", "ilp"])
@pytest.mark.parametrize("k", [1, 2, 5])
def test_map_equals_maximum_margin_rule(solver, k):
    margins = np.random.default_rng(k).integers(-3, 2, (40, k)) / 2  # with ties at 0
    graph, solver = build_attribute_graph(margins), pg.solver(solver)
    present, template = infer_presence(graph, solver), infer_template(graph, solver)
    assert np.array_equal(present, (margins > 0).any(axis=1))
    assert np.array_equal(margins[np.arange(40), template], margins.max(axis=1))


def test_template_rules_select_expected_cells():
    first, second = np.array([[0.01, 0.01, 1]] * 9), np.array([[0.5, 0.01, 1], [0.01, 0.01, 1]])
    with_outlier = np.array([[0.99, 0.99, 1]] + [[0.01, 0.01, 1]] * 9)
    gaze = [first, second, with_outlier]
    assert np.flatnonzero(build_grid_template(gaze, TemplateRule())).tolist() == [0, 7, 224]
    assert np.flatnonzero(build_grid_template(gaze, TemplateRule("mass", mass=0.9))).tolist() == [
        0,
        7,
    ]
    assert np.flatnonzero(
        build_grid_template([first], TemplateRule(blur_fraction=0.035))
    ).tolist() == [0, 1, 15]


def test_cluster_count_follows_silhouette_and_distinct_rows():
    points = np.random.default_rng(0).normal(np.repeat(9 * np.eye(3, 40), 5, axis=0), 0.1)
    assert np.bincount(compute_cluster_labels(points, "auto", 0)).tolist() == [5, 5, 5]
    assert compute_cluster_labels(points[[0, 0, 7]], 5, 0).max() == 1


def test_gaze_templates_cover_planted_regions_and_outperform_random(split):
    mt, re = (pg.AttributeClassifier(method).fit(split[0]) for method in ("mt", "re"))
    for name, templates in mt.templates_.items():
        cells = (np.argwhere(templates)[:, :0:-1] + 0.5) / 15
        distance = np.linalg.norm(cells[:, None] - PLANTED[name], axis=2)
        assert (distance.min(axis=1) < 0.16).mean() > 0.8 and distance.min(axis=0).max() < 0.05
        assert np.array_equal(re.templates_[name].sum(axis=(1, 2)), templates.sum(axis=(1, 2)))
    assert mt.score(split[1]) > re.score(split[1]) + 0.05


@pytest.mark.parametrize("method", METHODS)
def test_method_reaches_minimum_ap_and_round_trips(split, method):
    train, test = split
    options = {"clusters": 2} if method in ("latent", "centre", "mt", "mtp", "re") else {}
    model = pg.AttributeClassifier(method, **options).fit(train)
    assert model.score(test) > (0.6 if method in ("r", "re", "centre", "us") else 0.85)
    model.save("m")
    loaded = pg.AttributeClassifier.load("m").answers(test.images[:3])  # bare images, without gaze
    for expected, actual in zip(model.answers(test), loaded, strict=True):
        assert np.allclose(actual, expected[:3], atol=1e-4)


def test_sift_vocabulary_round_trips(split):
    model = pg.AttributeClassifier("st", "sift").fit(split[0])
    model.save("m")
    assert pg.AttributeClassifier.load("m").score(split[1]) == model.score(split[1]) > 0.85


def test_features_are_loaded_from_disk_cache(split, monkeypatch):
    pg.AttributeClassifier("wi").fit(split[0])
    monkeypatch.setitem(image_set.EXTRACTORS, "hog-gist", None)
    model = pg.AttributeClassifier("mt").fit(split[0])
    assert model.predict(split[0].images[:2]).shape == (2, 4)  # from the cache on disk


def test_mixture_is_calibrated_and_outperforms_centre_prior(split):
    train, test = split
    latent, centre = (pg.AttributeClassifier(method).fit(train) for method in ("latent", "centre"))
    assert latent.score(test) > centre.score(test) + 0.05
    known = ~np.isnan(test.labels)
    probability, truth = latent.predict_proba(test)[known], test.labels[known]
    assert (
        abs(probability.mean() - truth.mean()) < 0.1 and np.mean((probability - truth) ** 2) < 0.1
    )
    marginal = pg.solver("enumeration").marginals(latent.factor_graph(test, "open")).marginals
    assert np.array_equal(marginal[:, 1, 1].argsort(), latent.predict_proba(test)[:, 1].argsort())


def test_mixture_corrects_initial_component_assignments():
    """Each positive has signal in one of two blocks; a third start in the wrong component."""
    rng = np.random.default_rng(0)
    component, present = np.arange(120) % 2, np.arange(120) < 60
    features = rng.normal(0, 0.3, (3, 120, 2))
    features[0] = 0
    features[1 + component[present], np.flatnonzero(present), 0] += 3
    membership = np.eye(2)[component ^ (np.arange(120) % 3 == 0)] * present[:, None]
    similarity = np.zeros((120, 2))
    parameters = mixture._maximize_posterior(
        features, similarity, present, membership, pg.solver("bp")
    )
    margins, _ = mixture._compute_scores(features, similarity, parameters)
    assert np.array_equal(margins.argmax(1)[:60], component[:60])


def test_ordered_pairs_override_labels_in_spatial_extent(split):
    """The pairs of "pointy" are made to rank by "open", so its mask moves to the opening."""
    train = split[0].replace_labels(split[0].labels)
    more, less = (train.names[train.labels_of("open") == value] for value in (1, 0))
    rows = [("pointy", a, b) for a in more for b in less]
    train.pairs = pd.DataFrame(rows, columns=["attribute", "more", "less"])
    masks = [
        pg.AttributeClassifier("se", chains=49).fit(d).templates_["pointy"][0]
        for d in (split[0], train)
    ]
    assert masks[0][:, 11:].any() and masks[1][8, 8] and not masks[1][:, 11:].any()


@pytest.mark.parametrize("method", ["mt", "mtp", "latent"])
def test_fit_skips_only_invalid_attributes(split, method):
    data = split[0]
    labels = data.labels.copy()
    labels[labels[:, 0] == 0, 0] = np.nan  # one class
    labels[np.flatnonzero(labels[:, 1] == 1)[2:], 1] = np.nan  # fewer positives than clusters
    attribute, image = data.fixations["attribute"], data.fixations["owner"]
    data = data.replace_labels(labels).where(
        (attribute != "big-nosed") & ((attribute != "chubby") | (image % 3 > 0))
    )
    model = pg.AttributeClassifier(method).fit(data)
    assert "0 negative" in model.skipped_["pointy"] and len(model.templates_["open"]) == 2
    assert ("big-nosed" in model.skipped_) == (method != "latent")
    assert np.isfinite(model.predict_proba(split[1])).all() and "chubby" in model.attributes_


@pytest.mark.parametrize("method", METHODS)
def test_blank_images_give_uninformative_probabilities(method):
    images = {str(n): np.zeros((15 + 15 * n, 30, 3), np.uint8) for n in range(4)}
    rows = [(name, x, y) for name in "01" for x in range(30) for y in range(15)]
    labels = pd.DataFrame({"image": list(images), "a": [1, 1, 0, 0]})
    data = pg.AttributeData(images, labels, pd.DataFrame(rows, columns=["image", "x", "y"]))
    assert np.allclose(pg.AttributeClassifier(method).fit(data).predict_proba(data), 0.5, atol=0.2)


def test_cross_val_score_accepts_attribute_data(split):
    assert cross_val_score(pg.AttributeClassifier("st"), split[0], cv=2).min() > 0.8


def test_cub_split_has_disjoint_species(real_data):
    data = pg.read_attributes(real_data / "cub_gha")
    train, test = split_balanced(data, 30, seed=0)
    assert len(data.attributes) == 33 and not set(train.groups) & set(test.groups)
    assert (np.nansum(train.labels, axis=0) == 30).all() and (train.counts > 0).all()
    assert data.left_out["off_image"] < 100  # the fixations are shifted into the crops


def test_mixture_assigns_mirrored_images_to_separate_templates():
    """Half of the shoes are mirrored, with their gaze. Each template then fits one orientation."""
    data = pg.sample_attributes(160)[::2]
    mirrored = np.arange(80) % 2 == 1
    images = {
        n: i[:, ::-1] if m else i for n, i, m in zip(data.names, data.images, mirrored, strict=True)
    }
    gaze = data.fixations
    gaze = gaze.assign(x=gaze["x"].mask(gaze["owner"] % 2 == 1, 139.9 - gaze["x"]))
    mixed = pg.AttributeData(
        images, pd.DataFrame({"image": data.names, "pointy": data.labels[:, 0]}), gaze
    )
    template = pg.AttributeClassifier(clusters=2).fit(mixed[:60]).answers(mixed[60:]).template[:, 0]
    assert abs((template == mirrored[60:]).mean() - 0.5) > 0.45


def test_dd_probabilities_vary_little_on_random_labels(split):
    noise = np.random.default_rng(0).integers(2, size=split[0].labels.shape) * 1.0
    probability = (
        pg.AttributeClassifier("dd").fit(split[0].replace_labels(noise)).predict_proba(split[1])
    )
    assert probability.std(axis=0).min() > 0.02 and probability.std(axis=0).mean() < 0.15


@pytest.mark.parametrize(
    ("labels", "groups", "keeps_groups"),
    [("1100", "abcd", True), ("11001100", "aaaabbbb", True), ("111000", "aaabbb", False)],
)
def test_validation_folds_leave_both_classes_for_training(labels, groups, keeps_groups):
    is_positive, groups = np.array(list(labels)) == "1", np.array(list(groups))
    folds = build_validation_folds(is_positive, groups, seed=0)
    assert (np.sum(folds, axis=0) == 1).all()
    assert all(set(is_positive[~mask]) == {False, True} for mask in folds)
    assert all(set(groups[mask]).isdisjoint(groups[~mask]) for mask in folds) == keeps_groups


def test_summary_has_paired_student_intervals():
    metrics = compute_metrics(np.array([1, 0, 0, 0, np.nan]), np.arange(5.0), np.arange(5) < 2)
    assert metrics == pytest.approx(
        {"images": 4, "F": 2 / 3, "AP": 0.25, "always_yes_F": 0.4, "always_yes_AP": 0.25}
    )
    splits = [
        {"wi": {"a": metrics}, "mt": {"a": metrics | {"AP": ap}}} for ap in (0.25, 0.35, 0.45)
    ]
    summary = summarize_results(splits, [("AP", "wi"), ("F", "wi")])["summary"]["mt"]
    half_width = 4.302653 * 0.1 / 3**0.5
    assert summary["AP over wi"]["interval"] == pytest.approx([0.1 - half_width, 0.1 + half_width])
    assert summary["F over wi"] == {"mean": 0, "interval": [0, 0]}


@pytest.mark.parametrize("best_index", range(3))
def test_mask_search_stores_edge_weight_with_highest_iou(split, monkeypatch, best_index):
    ious = itertools.cycle(np.eye(3)[best_index])
    monkeypatch.setattr(predicted_masks, "compute_iou", lambda *masks: next(ious))
    data = split[0].select_labelled("open")
    settings = Settings("stp", Descriptor("hog-gist"), TemplateRule(), 1, 1, "bp", 0)
    fitted = fit_masks(Task("open", data, settings))
    assert fitted["mask_edge_weights"].tolist() == [(0.0, 0.3, 0.6)[best_index]]
