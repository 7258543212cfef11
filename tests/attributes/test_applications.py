"""Schools of thought, scene attributes, and the figures of a model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command, run_json
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.metrics import adjusted_rand_score

import pgm_gaze as pg
from pgm_gaze.attributes.features.image_set import THUMBNAIL_SIZE
from pgm_gaze.attributes.visualization.hog_inversion import fit_paired_dictionary, invert_hog
from pgm_gaze.datasets.synthetic.landscapes import PLANTED
from pgm_gaze.datasets.synthetic.schools import sample_schools
from pgm_gaze.plots.attributes import plot_model
from pgm_gaze.vision.hog_gist import HOG_SIZE
from pgm_gaze.vision.regions import (
    Layout,
    compute_category_masks,
    decode_run_lengths,
    encode_run_lengths,
)

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("count", [1, 2, 3])
def test_find_schools_recovers_planted_count_and_members(count):
    data, planted = sample_schools(200, count, schools=count)
    for attribute, truth in planted.items():
        schools = pg.find_schools(data, attribute)
        assert len(schools) == count
        assert adjusted_rand_score(truth[schools.members.index], schools.members) >= 0.9


def test_place_assigns_new_viewers_on_unseen_images():
    data, planted = sample_schools(240, 4)
    old, new = data.split(2, 1)
    new_viewers = [f"v{number:03}" for number in range(1, 5)]
    old.answers = old.answers[~old.answers["viewer"].isin(new_viewers)]
    schools, truth = pg.find_schools(old, "formal"), planted["formal"]
    planted_by_school = truth[schools.members.index].groupby(schools.members).first()
    assert not set(new_viewers) & set(schools.members.index)
    assert (
        schools.place(new)[new_viewers].map(planted_by_school).tolist()
        == truth[new_viewers].tolist()
    )


def test_place_identifies_images_by_content():
    schools = pg.find_schools(sample_schools(120, 0)[0], "formal")
    other = sample_schools(40, 5)[0]
    expected = schools.place(other)
    other.names = np.char.add("new ", other.names)
    other.answers["image"] = "new " + other.answers["image"]
    assert schools.place(other).equals(expected)


def test_schools_experiment_reports_gain_and_assignments():
    run_command("data sample schools --size 240 -o data")
    result = run_json("experiment schools --data data --place data -o figures")
    formal = result["attributes"]["formal"]
    gaze = formal["methods"]["gaze"]
    assert result["synthetic"] and gaze["ARI"] >= 0.9 and gaze["gain"] > 0.03
    assert formal["placed"] == gaze["members"] and Path("figures/1_formal.png").exists()
    assert "--planted" in run_failing_command("experiment schools --data data --planted 2")
    run_command("data sample attributes --size 8 -o plain")
    assert "answers.csv" in run_failing_command("experiment schools --data plain")


def test_scene_experiment_recovers_planted_categories():
    run_command("data sample landscapes -o data")
    result = run_json("experiment scene_attributes --data data --splits 1 -o figures")
    assert {name: set(top) for name, top in result["most_fixated"].items()} == {
        name: set(categories) for name, categories in PLANTED.items()
    }
    assert result["summary"]["rule"]["F"] > result["summary"]["always yes"]["F"]
    assert result["summary"]["masked"]["AP"] > result["summary"]["whole image"]["AP"]


def test_annotations_are_rescaled_and_validated():
    run_command("data sample gaze --size 1 -o data")
    Path("data/fixations.csv").write_text(
        "image,x,y\n0000,10,10\n0000,19,19\n0000,20,20\n0000,300,5"
    )
    content = {
        "images": [{"id": 7, "file_name": "up\\0000.png", "width": 640, "height": 480}],
        "categories": [{"id": 1, "name": "sky"}, {"id": 2, "name": "$tree$"}],
        "annotations": [
            {"image_id": 7, "category_id": 1, "bbox": [-5, -5, 45, 45], "segmentation": []},
            {"image_id": 7, "category_id": 2, "segmentation": [[500, 0, 640, 0, 640, 140]]},
        ],
    }
    command = "experiment scene_attributes --data data"
    assert "--detector" in run_failing_command(command)
    Path("data/objects.json").write_text(json.dumps(content))
    ranking = pd.DataFrame(run_json(command)["most_fixated"]["all gaze"])
    assert ranking.loc["gaze"].to_dict() == {"sky": 0.5, "$tree$": 0.25}
    assert "--splits has no effect" in run_failing_command(f"{command} --splits 2")
    for change, message in [
        ({"bbox": [1, 2, 3]}, "four numbers"),
        ({"segmentation": {"size": [480, 640], "counts": [10**12]}}, "run lengths"),
        ({"category_id": 9}, "not listed"),
    ]:
        invalid = content | {"annotations": [content["annotations"][0] | change]}
        Path("data/objects.json").write_text(json.dumps(invalid))
        assert message in run_failing_command(command)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_run_length_encoding_round_trips(mask):
    layout = Layout(
        *mask.shape[::-1], [{"category": "a", "segmentation": encode_run_lengths(mask)}]
    )
    assert np.array_equal(dict(compute_category_masks(layout))["a"], mask)


def test_decode_run_lengths_reads_compressed_string():
    assert decode_run_lengths("5X13nNm0") == [5, 40, 3, 6, 32]


def test_invert_hog_reconstructs_edges_of_unseen_images():
    images = pg.sample_attributes(66).image_set
    dictionary, unseen = fit_paired_dictionary(images[:60], 0), images[60:]

    def compute_edge_map(grey):
        magnitude = np.hypot(*np.gradient(grey))
        return magnitude.reshape(THUMBNAIL_SIZE // 4, 4, -1, 4).mean(axis=(1, 3)).ravel()

    hogs = unseen.get_features("hog-gist")[..., :HOG_SIZE]
    actual = [compute_edge_map(invert_hog(dictionary, hog)) for hog in hogs]
    expected = [compute_edge_map(image.mean(axis=2)) for image in unseen.get_features("thumbnail")]
    correlation = np.corrcoef(actual, expected)[:6, 6:]
    assert correlation.diagonal().mean() > 0.4
    assert (correlation.argmax(axis=1) % 2 == [0, 1] * 3).all()  # shoes and faces alternate


@pytest.mark.parametrize("portraits", [False, True])
@pytest.mark.parametrize(
    "options", [{"clusters": 2}, {"method": "wi"}, {"method": "st", "features": "sift"}]
)
def test_show_plots_model_without_training_data(options, portraits):
    model = pg.AttributeClassifier(portraits=portraits, **options)
    model.fit(pg.sample_attributes(40)[::2]).save("my.model")
    assert run_json("attributes show my.model")["files"]["open"] == "2_open.png"
    assert Path("my-pictures/2_open.png").exists()


def test_model_without_portraits_plots_one_panel_per_template():
    model = pg.AttributeClassifier("mt", clusters=2).fit(pg.sample_attributes(40)[::2])
    panels = plot_model(model, "open").axes
    for axes, template in zip(panels, model.templates_["open"], strict=True):
        cell_centres = axes.images[0].get_array()[7::14, 7::14, 0]
        assert np.array_equal(cell_centres == 255, template)
        assert f"{template.sum()}/225 cells" in axes.get_title()


@pytest.mark.parametrize(
    ("corners", "expected_area"),
    [
        ([2, 3, 12, 3, 12, 8, 2, 8], 50),
        ([-5, -5, 10, -5, 10, 4, -5, 4], 40),
        ([0, 0, 40, 0, 0, 20], 400),
        ([50, 50, 60, 50, 60, 60], 0),
    ],
)
def test_polygon_mask_has_the_area_of_the_polygon(corners, expected_area):
    layout = Layout(40, 30, [{"category": "a", "segmentation": [corners]}])
    assert dict(compute_category_masks(layout))["a"].sum() == expected_area
