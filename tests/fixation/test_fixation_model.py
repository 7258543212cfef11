from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command, run_json
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

import pgm_gaze as pg
from pgm_gaze.fixation import potentials
from pgm_gaze.fixation.calibration import apply_calibration, fit_calibration
from pgm_gaze.fixation.centre_bias import fit_centre_bias
from pgm_gaze.fixation.evaluation import compare_map_solvers, score_maps
from pgm_gaze.fixation.potentials import GridInputs, GridWeights, build_graph
from pgm_gaze.fixation.targets import REGION_FRACTION
from pgm_gaze.inference import registry

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture(scope="module")
def data():
    return pg.sample_gaze(16)


@pytest.fixture(scope="module")
def model(data):
    return pg.FixationCRF(grid=32).fit(data[:11])


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(potentials, "MAX_EVALUATIONS", 10)


def test_fitted_model_predicts_held_out_fixations(model, data):
    assert model.score(data[11:]) > 1.5
    values, region = model.gaze_maps(data.images[-1])
    assert values.shape == region.shape == (240, 320) and values.sum() == pytest.approx(1)
    assert values.min() > 0 and values[region].sum() > 2 * region.mean() > 0


def test_edge_scores_match_documented_formula():
    inputs = GridInputs(np.zeros((4, 4)), np.full((4, 3), 0.5), np.full((3, 4), 0.5))
    graph = build_graph(inputs, GridWeights(2, -1, edge=0.3, decay=2, tilt=0.5))
    labels, similarity = np.zeros((4, 4), int), 0.3 / np.e
    background_score = graph.score(labels)
    labels[1, 1:3] = 1  # two pixels: seven edges are no longer 00, and one is 11
    assert graph.score(labels) - background_score == pytest.approx(
        2 * 2 - 7 * 1.5 * similarity + 0.5 * similarity
    )


def test_solvers_can_be_replaced_after_fit(model, data):
    graph = model.factor_graph(data.images[-1])
    best = pg.solver("graph-cut").map(graph)
    assert best.exact and best.score >= pg.ICM().map(graph).score
    model.save("m")
    other = pg.FixationCRF.load("m").set_params(inference="graph-cut", marginals="mean-field")
    values, region = other.gaze_maps(data.images[-1])
    assert region.mean() == pytest.approx(best.labels.mean(), abs=0.01)
    assert np.corrcoef(values.ravel(), model.predict_proba(data[-1])[0].ravel())[0, 1] > 0.8


def test_saved_model_reproduces_predictions(model, data):
    model.save("m")
    loaded = pg.FixationCRF.load("m")
    assert np.array_equal(loaded.predict_proba(data[-1]), model.predict_proba(data[-1]))
    with pytest.raises(pg.InputError, match="fit it again"):
        loaded.set_params(grid=50).predict(data[-1])


def test_fit_on_templates_recovers_template_region(data, short_search):
    template = np.zeros((15, 15), bool)
    template[5:10, 5:10] = True
    region = pg.FixationCRF(grid=30).fit(data.images[:8], template).predict(data[-1])[0]
    assert region[100:140, 130:190].mean() > 0.9 and region.mean() < 0.2
    for invalid, cause in (template & False, "at least one 1"), (template | True, "one class"):
        with pytest.raises(pg.InputError, match=cause):
            pg.FixationCRF().fit(data.images[:2], invalid)


def test_grid_search_selects_finer_grid(data):
    search = GridSearchCV(pg.FixationCRF(edges=False), {"grid": [4, 24]}, cv=2).fit(data[:8])
    assert search.best_params_ == {"grid": 24}


@pytest.mark.parametrize(
    "check",
    [  # the other checks fit on a feature matrix, and this estimator takes images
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
def test_estimator_passes_scikit_learn_check(check):
    check("FixationCRF", pg.FixationCRF())


def test_classes_exist_only_after_fit_or_load(model):
    assert not hasattr(pg.FixationCRF(), "classes_")
    assert model.classes_.tolist() == pg.FixationCRF.load().classes_.tolist() == [False, True]


def test_random_state_overrides_seed(data):
    def fit_weights(**parameters):
        return pg.FixationCRF(grid=16, edges=False, **parameters).fit(data[:2]).weights_

    assert fit_weights(seed=1, random_state=2) == fit_weights(seed=2) != fit_weights(seed=1)


@pytest.mark.parametrize(("name", "value"), [("surround", False), ("samples", 10), ("C", 1.0)])
def test_svm_parameters_are_rejected_with_dino_features(data, name, value):
    with pytest.raises(pg.InputError, match=f"{name}={value} applies only to features='judd'"):
        pg.FixationCRF("dino", **{name: value}).fit(data)


def test_weight_search_learns_edges_that_denoise_margins(short_search):
    region = np.zeros((4, 16, 16), bool)
    region[:, 4:12, 4:12] = True
    margins = region + np.random.default_rng(0).normal(size=region.shape)
    inputs = GridInputs(margins, np.diff(region, axis=2) * 5.0, np.diff(region, axis=1) * 5.0)
    baseline, solver = potentials.fit_unary_weights(margins, region), pg.solver("bp")

    def compute_loss(log_odds):
        return np.logaddexp(0, np.where(region, -log_odds, log_odds)).mean()

    weights = potentials.search_weights(inputs, baseline, solver, compute_loss)
    loss, baseline_loss = (
        compute_loss(potentials.compute_log_odds(solver, build_graph(inputs, candidate)))
        for candidate in (weights, baseline)
    )
    assert weights.edge > 0 and loss < 0.8 * baseline_loss


def test_solver_comparison_averages_over_images_and_reports_refusals(model, data):
    test = data[-2:]
    inputs = [image_inputs for image_inputs, _ in model.iterate_inputs(test)]
    exact, refused = compare_map_solvers(inputs, model.weights_, test, ["graph-cut", "enumeration"])
    scores = [pg.solver("graph-cut").map(model.factor_graph(image)).score for image in test.images]
    assert exact["score"] == pytest.approx(np.mean(scores))
    assert exact["share_exact"] == 1 and 0.2 < exact["overlap"] < 1
    assert list(refused) == ["solver", "refused"] and refused["refused"]


def test_held_out_centre_bias_excludes_fixations_of_its_image():
    images = dict.fromkeys("abcdef", np.zeros((64, 64), np.uint8))
    fixations = pd.DataFrame({"image": list(images), "x": [5] + [50] * 5, "y": 32})
    bias, held_out_biases = fit_centre_bias(pg.GazeData(images, fixations))
    assert bias[32, 5] > 10 * held_out_biases[0][32, 5]
    assert held_out_biases[1][32, 5] > bias[32, 5]


def test_evaluate_uses_inference_option_or_rejects_it():
    class AllFixated:
        def map(self, graph):
            result = pg.ICM().map(graph)
            return result._replace(labels=np.ones_like(result.labels))

    run_command("data sample gaze --size 2 -o data")
    with patch.dict(registry._SOLVERS):
        pg.register_solver("all-fixated", AllFixated)
        result = run_json("fixation evaluate data --inference all-fixated")
    assert result["overlap"] == pytest.approx(REGION_FRACTION, abs=1e-3)
    assert "without --model" in run_failing_command(
        "fixation evaluate data --maps data --inference icm"
    )


def test_calibration_recovers_known_density():
    scores = np.random.default_rng(0).normal(size=(30, 20, 20)).astype(np.float32)
    count_maps, uniform = np.exp(1.5 * scores), np.ones((8, 8))
    density = apply_calibration(
        fit_calibration(scores, count_maps, uniform)[0], scores[0], uniform, (20, 20)
    )
    assert np.abs(density - count_maps[0] / count_maps[0].sum()).sum() < 0.03


def test_fit_on_single_blank_image_has_finite_score(short_search):
    data = pg.sample_gaze(1)
    data.images[0] = data.images[0] * 0
    assert np.isfinite(pg.FixationCRF(grid=16).fit(data).score(data))


def test_fit_predict_and_evaluate_commands_agree(short_search):
    run_command("data sample gaze --size 10 -o data")
    fitted = run_json("fixation fit data -o my.model --drop-first --weight-by-duration")
    assert fitted["synthetic"] and fitted["scores"]["model"]["IG"] > 0.5
    run_command("fixation predict data/images --model my.model -o maps")
    scores = run_json("fixation evaluate data --model my.model --maps maps")["scores"]
    assert list(scores) == ["centre bias", "model", "maps", "other viewers"]
    assert scores["maps"]["IG"] == pytest.approx(scores["model"]["IG"], abs=1e-6)
    Path("maps/0003.npy").unlink()
    assert "must be grey" in run_failing_command("fixation evaluate data --maps maps")
    Path("maps/0003.png").unlink()
    assert "no map" in run_failing_command("fixation evaluate data --maps maps")
    assert "is an input" in run_failing_command("fixation fit data -o data/fixations.csv")


def test_predict_handles_extreme_sizes_and_reports_unreadable_image(data):
    sizes = {"dot": (1, 1), "wide": (3000, 2), "größe.v2": (50, 90)}
    for stem, size in sizes.items():
        Image.fromarray(data.images[0]).resize(size).save(f"{stem}.png")
    Path("bad.png").write_text("not an image")
    assert "bad.png" in run_failing_command("fixation predict . -o out")
    for stem, size in sizes.items():
        values = np.load(f"out/{stem}.npy")
        assert values.shape == size[::-1] and values.sum() == pytest.approx(1)
        assert pg.read_image(f"out/{stem}.region.png").shape == (*size[::-1], 3)


def test_predict_rejects_output_paths_that_collide(data):
    for name in "a.png", "a.jpg":
        Image.fromarray(data.images[0]).save(name)
    assert "is an input" in run_failing_command("fixation predict a.png -o .")
    run_command("fixation predict a.png a.jpg -o out")
    assert {path.name for path in Path("out").glob("*.npy")} == {"a.png.npy", "a.jpg.npy"}
    Image.fromarray(data.images[0]).save("a.region.jpg")
    assert "both write a.region.png" in run_failing_command(
        "fixation predict a.png a.region.jpg -o out"
    )


def test_experiment_prints_all_methods_and_writes_figures(short_search):
    run_command("data sample gaze --size 10 -o data")
    command = "experiment fixation --data data --marginals bp,enumeration --inference icm,graph-cut"
    text = run_command(f"{command} -o figures").stdout
    for expected in (
        "SYNTHETIC",
        "spectral residual",
        "unaries alone",
        "CRF, bp",
        "enumeration refused",
    ):
        assert expected in text
    assert Path("figures/fixation_2.png").exists()


def test_shipped_model_outperforms_centre_bias_on_cub_gha(real_data):
    birds, model = pg.read_gaze(real_data / "cub_gha")[::60], pg.FixationCRF.load()
    maps = model.predict_proba(birds)
    scores = score_maps(birds, lambda i, _: {"model": maps[i]}, model.centre_bias_)
    assert scores.groupby("method")["IG"].mean()["model"] > 0.5
