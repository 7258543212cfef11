from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command
from PIL import Image
from scipy.io import savemat

import pgm_gaze as pg

pytestmark = pytest.mark.usefixtures("working_directory")
BLACK = np.zeros((60, 80, 3), np.uint8)


def write_directory(text, names=("a.png", "b.png")):
    Path("data/images").mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.fromarray(BLACK).save(f"data/images/{name}")
    Path("data/fixations.csv").write_text(text, encoding="utf-8")
    return "data"


def test_fixations_off_the_image_are_counted_and_never_wrap(caplog):
    rows = "a.png,79.9,59,1\na.png,80,5,1\na.png,-1,5,1\na.png,-0.5,5,\na.png,5,5,0\na.png,,,1\n"
    data = pg.read_gaze(write_directory("image,x,y,valid\n" + rows))
    assert data.left_out == {"invalid": 2, "no_image": 0, "off_image": 3, "first": 0}
    assert "2 invalid, 3 off the image" in caplog.text
    assert data.counts.tolist() == [1, 0] and len(data.fixated()) == 1
    assert data.heat_map(0).argmax() == 60 * 80 - 1


def test_a_fixation_at_the_top_left_is_drawn_there():
    run_command(f"gaze show {write_directory('image,x,y' + chr(10) + 'a.png,2,2')} -o out")
    assert [path.name for path in Path("out").iterdir()] == ["a.png"]
    for panel in np.array_split(pg.read_image("out/a.png")[24:], [800, 806], axis=1)[::2]:
        rows, columns = np.nonzero(panel.max(axis=2) > 60)
        assert 0 < rows.mean() < 60 and 0 < columns.mean() < 60
    assert "is an input" in run_failing_command("gaze show data -o data/images")


def test_drop_first_duration_weights_and_blur_are_applied():
    rows = "a.png,1,1,v,300,100\na.png,2,2,v,0,100\na.png,99,3,w,0,100\na.png,4,4,w,200,300\n"
    write_directory("image,x,y,viewer,onset_ms,duration_ms\n" + rows)
    data = pg.read_gaze("data", drop_first=True, weight_by_duration=True, blur=0.1)
    assert data.fixations["x"].tolist() == [1, 4]
    assert data.heat_map(0)[[1, 4], [1, 4]] == pytest.approx([0.25, 0.75], abs=1e-4)
    assert pg.read_gaze("data", blur_degrees=0.5, pixels_per_degree=30).sigmas.tolist() == [15, 15]
    with pytest.raises(pg.InputError, match="pixels-per-degree"):
        pg.read_gaze("data", blur_degrees=1)


def test_image_names_match_without_case_directory_or_suffix():
    write_directory("Image;X;Y\nC:\\pics\\É.PNG;1,5;2\n007;3;4\n", ["É.png", "007.png"])
    assert pg.read_gaze("data").fixations["image"].tolist() == ["007.png", "É.png"]
    with pytest.raises(pg.InputError, match=r"line 2: .* has no 'c\.png'"):
        pg.read_gaze(write_directory("image,x,y\nc.png,1,1\n"))


def test_a_split_keeps_groups_and_each_image_its_fixations():
    names = [f"{i}.png" for i in range(12)]
    table = pd.DataFrame({"image": names, "x": range(12), "y": 0})
    data = pg.GazeData(dict.fromkeys(names, BLACK), table, {n: i // 3 for i, n in enumerate(names)})
    for part in [*data.split(1, 1), data[[9, 10, 11, 0, 1, 2]]]:
        assert len(part) == 6 and len(set(part.groups)) == 2
        assert [f"{part.rows(i)['x'].item()}.png" for i in range(6)] == part.names.tolist()


def test_osie_is_one_based_and_may_hold_scalars():
    for name in "eye", "stimuli":
        Path("osie/data", name).mkdir(parents=True)
    Image.fromarray(BLACK).save("osie/data/stimuli/1001.jpg")
    viewers = [{"fix_x": x, "fix_y": x, "fix_duration": x} for x in (1.0, np.array([5.0, 60.0]))]
    savemat(
        "osie/data/eye/fixations.mat", {"fixations": [{"img": "1001.jpg", "subjects": viewers}]}
    )
    data = pg.read_gaze("osie", blur_degrees=1)
    assert data.fixations[["x", "viewer"]].to_numpy().tolist() == [[0, "1"], [4, "2"], [59, "2"]]
    assert data.sigmas.tolist() == [24]


@pytest.mark.parametrize(
    ("name", "images", "total"), [("osie", 500, 69876), ("cub_gha", 1199, 44831 - 1135)]
)
def test_published_sets_have_expected_counts(real_data, name, images, total):
    data = pg.read_gaze(real_data / name)
    assert (len(data), len(data.fixations) + sum(data.left_out.values())) == (images, total)
