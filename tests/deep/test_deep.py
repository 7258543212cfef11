"""Tests with the pretrained weights."""

import numpy as np
import pytest
from commands import run_command, run_json
from PIL import Image

import pgm_gaze as pg
from pgm_gaze.vision import detector, dino
from pgm_gaze.vision.detector import detect_objects

pytestmark = pytest.mark.usefixtures("deep", "working_directory")


def test_shipped_dino_model_concentrates_density_on_single_object(monkeypatch):
    image = np.full((300, 400, 3), 120, np.uint8)
    image[60:110, 280:330] = 220, 30, 30
    Image.fromarray(image).save("a.png")
    run_command("fixation predict a.png --model dino -o out")
    values = np.load("out/a.npy")
    assert values[40:130, 260:350].sum() > 0.4
    monkeypatch.setattr(dino, "_load_network", None)  # the features must come from the cache
    assert np.array_equal(pg.FixationCRF.load("dino").predict_proba([image])[0], values)


def test_readout_fits_and_round_trips_through_model_file():
    data = pg.sample_gaze(15)
    model = pg.FixationCRF("dino", grid=40).fit(data[:12])
    assert model.score(data[12:]) > 1
    model.save("m")
    assert pg.FixationCRF.load("m").score(data[12:]) == model.score(data[12:])


@pytest.mark.parametrize(("method", "features"), [("latent", "dino"), ("st", "fc6")])
def test_attribute_classifier_fits_on_deep_features(method, features):
    data = pg.sample_attributes(100)[::2]
    pg.AttributeClassifier(method, features).fit(data[:34]).save("m")
    assert pg.AttributeClassifier.load("m").score(data[34:]) > 0.75


def test_hub_detector_returns_boxes_and_backbone_is_rejected(monkeypatch):
    monkeypatch.setattr(detector, "MIN_CONFIDENCE", 0.0)  # the synthetic image has no real object
    layout = detect_objects(pg.sample_gaze(1).images[0], "facebook/detr-resnet-50")
    assert layout[:2] == (320, 240)
    assert layout.objects and all(len(annotation["bbox"]) == 4 for annotation in layout.objects)
    with pytest.raises(pg.InputError, match="neither a detector nor a segmenter"):
        detect_objects(pg.sample_gaze(1).images[0], dino.MODEL)


def test_local_segmenter_masks_cover_image():
    """The segmenter is untrained, so only the conversion of its masks is tested."""
    import transformers

    transformers.set_seed(0)
    config = transformers.SegformerConfig(id2label={0: "sky", 1: "tree"}, depths=[1] * 4)
    transformers.SegformerForSemanticSegmentation(config).save_pretrained("segmenter")
    transformers.SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(
        "segmenter"
    )
    run_command("data sample gaze --size 2 -o data")
    table = run_json("experiment scene_attributes --data data --detector segmenter")["most_fixated"]
    for column in "gaze", "area":
        assert sum(row[column] for row in table["all gaze"].values()) == pytest.approx(1)
