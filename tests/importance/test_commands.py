import shutil
import subprocess
import sys

import pandas as pd
import pytest
from commands import run_command, run_json
from matplotlib.image import imread

import pgm_gaze as pg
from pgm_gaze.datasets.scenes import write_scenes
from pgm_gaze.reports.importance import format_weights

COLUMNS = ["scene", "object", "name", "importance", "important"]


@pytest.fixture(autouse=True)
def write_sample_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_command("data sample scenes --size 150 -o data")


def test_default_experiment_reports_synthetic_data():
    command = [
        sys.executable,
        "-m",
        "experiments.importance",
        "--edges=probability",
        "--graph=sparse",
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for expected in ["SYNTHETIC", "data fetch", "instance prior", "sparse + probability", "alpha"]:
        assert expected in output


def test_all_option_scores_every_variant():
    result = run_json("experiment importance --data data --all --train-size 40")
    assert len(result["scores"]) == 4 + 3 + 6 + 3
    assert [part["scenes"] for part in result["split"].values()] == [40, 30, 30]
    assert all(0.3 < score["accuracy"] < 1 for score in result["scores"].values())


def test_exact_solvers_agree_in_solver_comparison():
    result = run_json("experiment importance --data data --inference pgmpy-ve,icm,bp,enumeration")
    rows = {row["solver"]: row for row in result["models"][result["model"]]["solvers"]}
    assert rows["pgmpy-ve"]["share_optimal"] == rows["enumeration"]["share_optimal"] == 1
    assert rows["pgmpy-ve"]["accuracy"] == rows["enumeration"]["accuracy"]
    assert result["search_inference"] == "icm"


def test_test_scenes_do_not_affect_fitted_weights():
    from experiments.importance import split_scenes

    scenes = pg.read_scenes("data")
    test_ids = split_scenes(scenes, None, 0)["test"].ids
    objects, sentences = scenes.objects.copy(), scenes.sentences.copy()
    is_test = objects["scene"].isin(test_ids)
    objects.loc[is_test, "name"], objects.loc[is_test, "x"] = "yak", 500 - objects["x"][is_test]
    sentences.loc[sentences["scene"].isin(test_ids), "sentence"] = "Yaks."
    write_scenes(
        pg.Scenes(objects, sentences, pd.read_csv("data/groups.csv", dtype=str)), "corrupted"
    )
    clean, corrupted = (
        run_json(f"experiment importance --all --data {d}") for d in ("data", "corrupted")
    )
    assert clean["scores"] != corrupted["scores"]
    assert clean["importance_by_category"] == corrupted["importance_by_category"]
    for name, model in clean["models"].items():
        assert model["weights"] == corrupted["models"][name]["weights"]


def test_seed_determines_the_split():
    a, b, c = (run_json(f"experiment importance --data data --seed {s}")["scores"] for s in "112")
    assert a == b != c


def test_zero_edge_weight_is_explained():
    objects = pd.read_csv("data/objects.csv").drop_duplicates("scene")
    objects.to_csv("data/objects.csv", index=False)
    assert (
        "edge weight 0: the graphs have no"
        in run_command("experiment importance --data data").stdout
    )
    weights = {"alpha": 1, "beta": 0, "bias": 0, "edge": 0, "divided": False}
    assert "edge weight 0: the edges did not improve" in format_weights(weights, "image", 9)


def test_figures_do_not_parse_names_as_mathtext(tmp_path):
    objects = pd.read_csv("data/objects.csv").replace({"Mike": r"$\bad{$", "boy": "$^$"})
    objects.to_csv("data/objects.csv", index=False)
    run_command("experiment importance --data data --out figures")
    figure_paths = sorted((tmp_path / "figures").iterdir())
    assert [path.name for path in figure_paths[:2]] == ["importance_by_category.png", "scene_1.png"]
    assert all(imread(path).std() > 0.05 for path in figure_paths)


@pytest.mark.parametrize("edges", ["probability", "learned"])
def test_label_fit_predict_and_evaluate_agree(tmp_path, edges):
    run_command("importance label data -o labels.csv")
    fitted = run_json(f"importance fit data --edges {edges} --graph dense -o model")
    assert fitted["scores"]["model"]["accuracy"] > fitted["scores"]["never"]["accuracy"]
    (tmp_path / "objects_only").mkdir()
    shutil.copy("data/objects.csv", "objects_only")
    run_command("importance predict objects_only --model model -o predicted.csv")
    labels, predicted = pd.read_csv("labels.csv"), pd.read_csv("predicted.csv")
    assert list(labels) == list(predicted) == COLUMNS
    assert labels[COLUMNS[:3]].equals(predicted[COLUMNS[:3]])
    accuracy = run_json("importance evaluate data --model model")["scores"]["model"]["accuracy"]
    assert accuracy == (labels["important"] == predicted["important"]).mean()


@pytest.mark.parametrize(
    "command, message",
    [
        ("experiment importance --data nowhere -o out", "nowhere does not exist"),
        ("experiment importance --inference icm,magic -o out", "unknown solver 'magic'"),
        ("experiment importance --train-size 9999 -o out", "only 1800"),
        (
            "experiment importance --data crowd --graph dense --inference enumeration -o out",
            "scene 1 is too large to enumerate",
        ),
        ("importance label data/objects.csv -o out", "specify the directory"),
        ("importance label data -o data/objects.csv", "is an input"),
        ("importance label data -o data/objects.csv/out", "is not a directory"),
        ("importance fit data --marginals icm -o out", "does not offer 'marginals'"),
        ("importance predict data --model data/objects.csv -o out", "not a pgm_gaze model"),
        ("importance predict data --model none -o out", "cannot read none"),
        ("importance predict data --inference icm -o out", "--inference has no effect"),
        ("importance predict data --marginals bp -o out", "--marginals has no effect"),
        ("importance fit data --edges none --graph dense -o out", "no effect with edges='none'"),
        ("experiment importance --edges none --graph dense -o out", "--graph dense has no effect"),
        ("experiment importance --edges learned --inference icm,bp -o out", "takes one solver"),
        ("data fetch abstract", "unknown data set"),
    ],
)
def test_invalid_input_prints_one_message_and_writes_nothing(tmp_path, command, message):
    crowd = pd.DataFrame(
        {"scene": [1, 2, 3] * 40, "name": "ant", "x": 0, "y": 0, "sentence": "Ants"}
    )
    write_scenes(pg.Scenes(crowd, crowd), "crowd")
    before = {path: path.stat().st_size for path in tmp_path.rglob("*")}
    result = run_command(command, exit_code=2)
    assert result.stdout == ""
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert {path: path.stat().st_size for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize("words", [["importance", "fit"], ["experiment", "importance"]])
def test_help_does_not_import_numpy(words):
    code = (
        "import sys; from pgm_gaze.cli.main import main; "
        f"main({[*words, '--help']}, standalone_mode=False); assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
