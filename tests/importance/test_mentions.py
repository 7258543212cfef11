import pandas as pd
import pytest

import pgm_gaze as pg


def build_scene(names, sentences):
    objects = pd.DataFrame({"scene": 1, "name": names, "x": 0, "y": 0})
    return pg.Scenes(objects, pd.DataFrame({"scene": 1, "sentence": sentences}))


@pytest.mark.parametrize(
    "sentence, expected",
    [
        ("A hot dog lies there.", {"hot dog": 1, "dog": 0}),
        ("Two hot dogs lie there.", {"dog": 0}),
        ("The dog eats the hotdog.", {"hot dog": 1, "dog": 1}),
        ("Nice sun glasses!", {"sun": 0, "sunglasses": 1, "glasses": 0}),
        ("Nice sunglasses!", {"sun": 0, "glasses": 1}),
        ("Take the baseball bat.", {"baseball": 0, "bat": 1}),
        ("The ball rolls; stop the ball.", {"football": 0.5, "beach ball": 0.5, "kite": 0}),
        ("The balls roll.", {"football": 1, "beach ball": 1}),
        ("The beach ball rolls.", {"football": 0, "beach ball": 1}),
        ("A hot-air balloon rises.", {"hot-air balloon": 1, "balloons": 0}),
        ("JENNY\N{RIGHT SINGLE QUOTATION MARK}S burger", {"Jenny": 1, "hamburger": 1, "Mike": 0}),
        ("It is lightening.", {"lightning cloud": 1, "cloud": 0}),
        ("She waves at him.", {"Jenny": 1, "Mike": 1}),
        ("They're happy.", {"Jenny": 1, "Mike": 1, "dog": 0}),
        ("The dog wags his tail.", {"Mike": 0, "dog": 1}),
        ("The catalogue is here.", {"cat": 0}),
        # Out-of-vocabulary object names.
        ("The fire truck's ladder is up.", {"Fire_Truck": 1, "fire": 0}),
        ("Two puppies and knives by the cafés.", {"puppy": 1, "knife": 1, "café": 1, "bus": 0}),
        ("Kick the soccer ball.", {"ball": 1}),
        ("An apple tree.", {"apple": 0, "tree": 1}),
        ("A red bottle by the space ship.", {"bottle": 1, "ship": 1}),
        ("A bottle of ketchup.", {"bottle": 1}),
        ("The chef's hat.", {"chef": 1, "hat": 1}),
        ("The chef's hat.", {"chef hat": 1, "witch hat": 0}),
        ("It is hot. Dog sleeps on the beach, ball in paw.", {"dog": 1, "beach": 1}),
        ("O'Brien's here.", {"O'Brien": 1, "O'Neil": 0}),
        ("A lamp.", {"lamp": 1, "table": 0}),
    ],
)
def test_phrases_match_expected_objects(sentence, expected):
    table = pg.label_importance(build_scene(list(expected), [sentence]))
    assert dict(zip(table["name"], table["importance"], strict=True)) == expected


def test_singular_word_splits_membership_between_duplicate_objects():
    assert pg.label_importance(build_scene(["car", "car"], ["A car."]))["importance"].eq(0.5).all()


def test_default_threshold_includes_two_mentions_in_six():
    scene = build_scene(["cat", "dog"], ["A cat."] * 2 + ["A dog."] + ["Nothing."] * 3)
    assert pg.label_importance(scene)["important"].tolist() == [1, 0]
    assert pg.label_importance(scene, threshold=0.1)["important"].tolist() == [1, 1]


def test_custom_vocabulary_replaces_the_default(tmp_path):
    (tmp_path / "words.csv").write_text("name,words\ncar,auto|motor vehicle\n")
    scene = build_scene(["car", "cat"], ["Two motor vehicles.", "A kitten."])
    assert pg.label_importance(scene, tmp_path / "words.csv")["importance"].tolist() == [0.5, 0]
