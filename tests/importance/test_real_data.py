"""Checks on Abstract Scenes itself, which is not part of the project."""

from pathlib import Path

import pandas as pd
import pytest

import pgm_gaze as pg
from pgm_gaze.scenes.mentions import compute_memberships


@pytest.fixture(scope="module")
def scenes(real_data):
    return pg.read_scenes(real_data / "abstract_scenes")


def test_word_matching_reaches_97_percent_precision_and_recall(scenes):
    """The labels are model-labelled: a language model read each sentence beside its scene's
    objects, without seeing the matcher's answer. `sentence` and `objects` count from 0 within the
    scene, and "2/3" is one mention that the words leave open between two objects.
    """
    labels = pd.read_csv(Path(__file__).with_name("model_labelled_mentions.csv")).fillna("")
    memberships = compute_memberships(scenes, pg.read_vocabulary())
    true_positives = false_negatives = false_positives = 0
    for scene_id, sentence, objects in labels.itertuples(index=False):
        scene = scenes.ids.get_loc(scene_id)
        row = memberships[[scenes.sentence_offsets[scene] + sentence]]
        matched = set(row.indices - scenes.object_offsets[scene])
        mentions = [set(map(int, mention.split("/"))) for mention in objects.split()]
        true_positives += sum(bool(mention & matched) for mention in mentions)
        false_negatives += sum(not mention & matched for mention in mentions)
        false_positives += len(matched.difference(*mentions))
    print(f"{true_positives=}, {false_negatives=}, {false_positives=}")
    assert len(labels) == 200
    assert true_positives / (true_positives + false_positives) >= 0.97
    assert true_positives / (true_positives + false_negatives) >= 0.97


def test_crf_accuracy_exceeds_category_prior(scenes):
    from pgm_gaze.importance.baselines import predict_baselines

    train, validation, _ = scenes.split(0.6, 0.2, 0.2)
    model = pg.ImportanceCRF().fit(train)
    prior = predict_baselines(train, model.compute_true_labels(train), validation)["category prior"]
    assert model.score(validation) > (prior == model.compute_true_labels(validation)).mean() + 0.01
