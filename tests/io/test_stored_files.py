"""Files of format version 1 open, and reproduce the results recorded when they were written."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from commands import run_command

import pgm_gaze as pg

STORED_DIRECTORY = Path(__file__).parent.parent / "format_1"
IMAGE = STORED_DIRECTORY / "study/images/shoe_0000.png"


def predict_importance(path):
    return pg.load_importance(path).predict_table(pg.read_scenes(STORED_DIRECTORY, False))[
        "importance"
    ]


def predict_mention_sets(path):
    return pg.likeliest_sets(pg.load_importance(path), pg.read_scenes(STORED_DIRECTORY, False))[
        "probability"
    ]


PREDICTORS = {
    "crf": lambda path: pg.CRF.load(path).predict_proba([np.eye(3)])[0],
    "importance": predict_importance,
    "mentions": predict_mention_sets,
    "fixation": lambda path: pg.FixationCRF.load(path).gaze_maps(IMAGE).density[::35, ::35] * 1e4,
    "attributes": lambda path: pg.AttributeClassifier.load(path).predict_proba([IMAGE]),
}


@pytest.mark.parametrize("kind", PREDICTORS)
def test_format_1_model_reproduces_predictions(kind):
    expected = json.loads((STORED_DIRECTORY / "expected.json").read_text())[kind]
    result = np.ravel(PREDICTORS[kind](STORED_DIRECTORY / f"{kind}.model"))
    assert result == pytest.approx(expected, rel=0.01, abs=1e-3)


def test_format_1_study_reproduces_its_tables(working_directory):
    shutil.copytree(
        STORED_DIRECTORY / "study", "study", ignore=shutil.ignore_patterns("answers.csv")
    )
    run_command("study report study")
    for name in "fixations.csv", "answers.csv", "quality.csv":
        assert Path("study", name).read_text() == (STORED_DIRECTORY / "study" / name).read_text()


def test_corrupted_model_is_rejected_or_predicts_the_same(tmp_path):
    original, path = (STORED_DIRECTORY / "crf.model").read_bytes(), tmp_path / "m"
    expected, rejection_count = PREDICTORS["crf"](STORED_DIRECTORY / "crf.model"), 0
    for offset in range(len(original)):
        for content in (
            original[:offset],
            original[:offset] + bytes([original[offset] ^ 9]) + original[offset + 1 :],
        ):
            path.write_bytes(content)
            try:
                assert np.array_equal(PREDICTORS["crf"](path), expected)
            except pg.InputError as error:
                rejection_count += "damaged" in str(error)
    assert rejection_count > 1.5 * len(original)


def test_newer_format_version_requests_an_upgrade(tmp_path):
    header = np.frombuffer(b'{"format_version": 3}', np.uint8)
    with zipfile.ZipFile(tmp_path / "new", "w") as archive, archive.open("header.npy", "w") as file:
        np.save(file, header)
    with pytest.raises(pg.InputError, match=r"format version 3.*upgrade"):
        pg.CRF.load(tmp_path / "new")


@pytest.mark.parametrize("kind", PREDICTORS)
def test_saving_again_keeps_the_keys_and_values_of_format_1(kind, tmp_path):
    loaders = {"crf": pg.CRF.load, "fixation": pg.FixationCRF.load}
    loaders["attributes"] = pg.AttributeClassifier.load
    loaders.get(kind, pg.load_importance)(STORED_DIRECTORY / f"{kind}.model").save(
        tmp_path / "model"
    )
    with (
        np.load(STORED_DIRECTORY / f"{kind}.model") as released,
        np.load(tmp_path / "model") as saved,
    ):
        released_header, saved_header = (
            json.loads(f["header"].tobytes()) for f in (released, saved)
        )
        assert set(released_header.pop("arrays")) == set(saved_header["arrays"])
        assert released_header == {key: saved_header[key] for key in released_header}
        for key in saved_header["arrays"]:
            np.testing.assert_array_equal(saved[key], released[key], err_msg=key)
