import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command, run_json

import pgm_gaze as pg


@pytest.fixture(autouse=True)
def write_sample_data(working_directory):
    run_command("data sample attributes --size 48 -o data")


def test_saved_model_predicts_and_evaluates():
    fitted = run_json("attributes fit data --clusters 2 -o m")
    assert fitted["synthetic"] and fitted["attributes"] == ["pointy", "open", "big-nosed", "chubby"]
    Path("bad.png").write_text("not an image")
    assert "bad.png" in run_failing_command(
        "attributes predict bad.png data/images --model m -o p.csv"
    )
    table = pd.read_csv("p.csv")
    assert list(table) == ["image", "attribute", "probability", "present", "template"]
    truth = pd.read_csv("data/labels.csv").melt("image", var_name="attribute").dropna()
    merged = table.merge(truth)
    assert len(table) == 48 * 4 and (merged["present"] == merged["value"]).mean() > 0.9
    assert run_json("attributes evaluate data --model m")["scores"]["open"]["AP"] > 0.9
    assert "would be lost" in run_failing_command(
        "attributes predict data/images --model m -o data/labels.csv"
    )


def test_missing_fixations_reject_mt_and_make_latent_fall_back(caplog):
    Path("data/fixations.csv").unlink()
    assert "needs fixations" in run_failing_command("attributes fit data --method mt -o m")
    run_command("attributes fit data --clusters 1 -o m")
    assert "the whole image is used" in caplog.text


def test_labels_accept_semicolons_words_and_stems():
    text = "Image;Big-Nosed;=risky;Kind\nface_0001.png;yes;0;face\nshoe_0000;FALSE;;boot\n"
    Path("data/labels.csv").write_text(text)
    data = pg.read_attributes("data")
    assert data.attributes == ["Big-Nosed", "=risky"] and data.has_specific_gaze("Big-Nosed")
    assert np.nansum(data.labels) == 1 and np.isfinite(data.labels).sum() == 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("gone.png,1\n", "line 2: data/images has no 'gone.png'"),
        ("shoe_0000.png,1\nshoe_0002.png,2\n", "line 3: a is '2'"),
        ("shoe_0000.png,1\nshoe_0000.png,0\n", "both labels"),
        ("shoe_0000.png,1\nshoe_0002.png,1\n", "2 images are positive and 0 negative"),
    ],
)
def test_fit_rejects_invalid_labels(rows, message):
    Path("data/labels.csv").write_text("image,a\n" + rows)
    assert message in run_failing_command("attributes fit data -o m")


def test_answers_are_aggregated_by_majority_vote():
    shutil.move("data/labels.csv", "labels.csv")
    votes = {"shoe_0000": "a1 b1 c0", "shoe_0002": "a1 b0", "shoe_0004": "a1 a1 a1 b0 c0"}
    rows = [f"{image},open,{v[0]},{v[1]}" for image in votes for v in votes[image].split()]
    Path("data/answers.csv").write_text("\n".join(["image,attribute,viewer,answer", *rows, ""]))
    data = pg.read_attributes("data")
    labels = pd.Series(data.labels_of("open"), data.names).dropna()
    assert labels.to_dict() == {"shoe_0000.png": 1, "shoe_0004.png": 0}


def test_experiment_reports_tables_figures_and_paired_gains():
    command = "experiment attributes --data data --method wi,mt,se --splits 2 --clusters 2"
    text = run_command(f"{command} -o figures").stdout
    for expected in "SYNTHETIC", "F-measure", "Average precision", "always yes", "AP over wi":
        assert expected in text
    assert {"time_against_f.png", "2_open_mt_templates.png"} <= {
        p.name for p in Path("figures").iterdir()
    }
    result = run_json(command)
    gain, means = result["summary"]["mt"]["AP over wi"], pd.DataFrame(result["AP"]).mean(axis=1)
    assert gain["mean"] == pytest.approx(means["mt"] - means["wi"])
    assert gain["interval"][0] <= gain["mean"] <= gain["interval"][1]


def test_answers_ignore_punctuation_and_number_format():
    Path("data/labels.csv").unlink()
    rows = ["open,NA,1E+00", "Open.,null,1.00", "open? ,c,0.0E+00", '"open,",d,yes']
    lines = [f"shoe_000{2 * index},{row}" for index, row in enumerate(rows)]
    Path("data/answers.csv").write_text("\n".join(["image,attribute,viewer,answer", *lines, ""]))
    data = pg.read_attributes("data")
    assert data.attributes == ["open"]
    assert data.answers["answer"].tolist() == [1, 1, 0, 1]
    assert data.answers["viewer"].tolist() == ["NA", "null", "c", "d"]


def test_labels_accept_scientific_notation():
    Path("data/labels.csv").write_text("image,a\nshoe_0000,1E+00\nshoe_0002,0.00E+00\n")
    assert pd.Series(pg.read_attributes("data").labels_of("a")).dropna().tolist() == [1, 0]


def test_model_stores_pixels_only_with_portraits():
    for option, expected in ("", set()), ("--portraits", {"mean_image", "weight_pictures"}):
        run_command(f"attributes fit data --method wi {option} -o m")
        with np.load("m") as arrays:
            image_keys = {key for key in arrays if "/" in key and arrays[key].dtype == np.uint8}
        assert {key.partition("/")[2] for key in image_keys} == expected


@pytest.mark.parametrize("seed", range(3))
def test_fit_on_twelve_images_reports_held_out_scores(seed):
    labels = pd.read_csv("data/labels.csv")[["image", "open"]].dropna()
    labels.groupby("open").head(6).to_csv("data/labels.csv", index=False)
    Path("data/fixations.csv").unlink()
    assert list(run_json(f"attributes fit data --method wi --seed {seed} -o m")["scores"]) == [
        "open"
    ]
