"""Conditions, trial ids, image onsets and coordinate frames in the fixation table."""

from pathlib import Path

import pandas as pd
import pytest
from commands import run_command, run_failing_command
from PIL import Image

import pgm_gaze as pg

pytestmark = pytest.mark.usefixtures("working_directory")

REPORT = (
    "RECORDING_SESSION_LABEL,TRIAL_INDEX,CURRENT_FIX_START,CURRENT_FIX_DURATION,CURRENT_FIX_X,"
    "CURRENT_FIX_Y,CURRENT_FIX_PUPIL,image,Set Size,gain,weight,speed\n"
    "NA,3,10,200,1,1,700,a.png,007,-1.50,heavy,1\n"
    "NA,3,300,200,2,2,710,a.png,007,-1.50,heavy,2\n"
    "null,7,10,200,3,3,720,a.png,NA,=1+1,light,3\n"
)


def write_image(name, width=800, height=600):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (width, height)).save(name)


def test_conditions_survive_appending_and_reading(caplog):
    write_image("images/a.png")
    Path("report.csv").write_text(REPORT)
    Path("more.csv").write_text("viewer,image,x,y,set_size,mood\nP3,a.png,4,4,2,calm\n")
    run_command("gaze convert report.csv --screen 800x600 -o fixations.csv")
    assert caplog.text.count("CURRENT_FIX_PUPIL") == caplog.text.count("speed") == 1
    run_command("gaze convert more.csv --screen 800x600 --append -o fixations.csv")
    names = ["viewer", "trial", "Set Size", "gain", "export_weight", "mood"]
    assert pg.read_gaze(".").fixations[names].to_numpy().tolist() == [
        ["NA", "3", "007", "-1.50", "heavy", ""],
        ["NA", "3", "007", "-1.50", "heavy", ""],
        ["null", "7", "NA", "=1+1", "light", ""],
        ["P3", "1", "2", "", "", "calm"],
    ]
    cells = pd.read_csv("fixations.csv", dtype=str, keep_default_na=False)
    assert cells["gain"].tolist() == ["-1.50", "-1.50", "'=1+1", ""]
    assert cells["viewer"].tolist() == ["NA", "NA", "null", "P3"]


def test_change_of_condition_begins_a_trial():
    rows = "0,100,search\n200,100,search\n400,100,memory\n600,100,memory\n"
    Path("e.csv").write_text(
        "x,y,onset_ms,duration_ms,condition\n" + "".join(f"5,5,{r}\n" for r in rows.split())
    )
    table = pg.convert_gaze("e.csv", image="a", drop_first=True).fixations
    assert table[["trial", "onset_ms", "condition"]].to_numpy().tolist() == [
        [1, 200, "search"],
        [2, 600, "memory"],
    ]


def test_trial_log_gives_ids_conditions_and_onsets():
    Path("e.csv").write_text(
        "viewer,x,y,onset_ms,duration_ms,age\n01,1,1,0,300,30\n01,2,2,320,90,30\n01,3,3,1100,90,30\n"
    )
    Path("log.csv").write_text(
        "viewer,trial,image,start_ms,end_ms,Cue\n1,t9,a,200,1000,left\n1,t4,b,1000,2000,right\n"
    )
    table = pg.convert_gaze("e.csv", trials="log.csv").fixations
    assert table[
        ["viewer", "trial", "Cue", "age", "image_onset_ms", "fixation_rank"]
    ].to_numpy().tolist() == [
        ["01", "t9", "left", "30", 200, 2],
        ["01", "t4", "right", "30", 1000, 1],
    ]


@pytest.mark.parametrize(
    ("change_ms", "expected_x"), [(150, [300, 500]), (260, [300, 500]), (300, [500])]
)
def test_sampled_fixation_under_way_is_the_first(change_ms, expected_x):
    time = pd.Series(range(0, 900, 10))
    samples = pd.DataFrame({"time_ms": time, "x": 100 + 200 * (time // 300), "y": 50})
    samples.assign(image=(time >= change_ms).map({False: "", True: "a"})).to_csv(
        "e.csv", index=False
    )
    table = pg.convert_gaze("e.csv", drop_first=True).fixations
    assert table["x"].tolist() == expected_x and (table["image_onset_ms"] == change_ms).all()


@pytest.mark.parametrize("option", ["", "--drop-first"])
def test_drop_first_drops_one_fixation_wherever_it_is_given(option):
    write_image("images/a.png")
    Path("e.csv").write_text("viewer,x,y\nA,1,1\nA,2,2\nA,3,3\nB,-9,4\nB,5,5\n")
    run_command(f"gaze convert e.csv --image a.png --screen 800x600 {option} -o fixations.csv")
    assert pg.read_gaze(".", drop_first=True).fixations["x"].tolist() == [2, 3, 5]


def test_screen_pixels_are_refused_beside_images_of_another_size():
    Path("e.csv").write_text("image,x,y\na,400,300\n")
    command = "gaze convert e.csv --screen 800x600 -o data/fixations.csv"
    run_command(command)
    write_image("data/images/a.png")
    assert pg.read_gaze("data").fixations["x"].tolist() == [400]
    write_image("data/images/a.png", 600, 400)
    message = run_failing_command("gaze show data -o out")
    assert "800x600 screen" in message and "600x400" in message and "--placement" in message
    run_command(f"{command} --placement centre")
    assert pg.read_gaze("data").fixations[["x", "y"]].to_numpy().tolist() == [[300, 200]]
    write_image("data/images/a.png", 1200, 800)
    assert "600x400 image" in run_failing_command("gaze show data -o out")


def test_screen_of_unknown_size_is_refused_beside_smaller_images():
    Path("e.csv").write_text("image,x,y\na,900,300\na,100,300\n")
    run_command("gaze convert e.csv -o data/fixations.csv")
    write_image("data/images/a.png")
    assert "screen of unknown size" in run_failing_command("gaze show data -o out")


@pytest.mark.parametrize(("placement", "expected"), [(None, 100), ("centre", 100), ("fit", 50)])
def test_studio_2_points_start_at_the_images_corner(placement, expected):
    header = "FixationIndex\tMappedFixationPointX\tMappedFixationPointY"
    Path("e.tsv").write_text(f"Screen resolution: 800 x 600\n\n{header}\n1\t100\t100\n")
    early_table = pg.convert_gaze("e.tsv", image="a.png").fixations
    write_image("images/a.png", 400, 300)
    table = pg.convert_gaze("e.tsv", image="a.png", images="images", placement=placement).fixations
    assert table[["x", "y"]].to_numpy().tolist() == [[expected, expected]]
    assert pg.GazeData({"a.png": "images/a.png"}, early_table).fixations["x"].tolist() == [100]
