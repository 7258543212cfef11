"""Where trials and presentations begin, in tables, logs and EyeLink's messages."""

from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import pgm_gaze as pg

TIMES = "onset_ms,duration_ms"


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    for name, size in {"a": (800, 600), "b": (800, 600), "probe": (100, 100)}.items():
        Image.new("RGB", size).save(f"images/{name}.png")


def convert(name, lines, output_columns, **options):
    """Write `lines`, which semicolons separate, and return the rows as comma-separated text."""
    Path(name).write_text(lines.replace("; ", "\n") + "\n")
    table = pg.convert_gaze(name, images="images", screen="800x600", **options).fixations
    table["image"] = table["image"].str.removesuffix(".png")
    rows = table[output_columns.split()].to_csv(index=False, header=False, float_format="%g")
    return " ".join(rows.split())


def format_asc(script):
    """Expand "100 fix 5" to a fixation of 200 ms at x = 5, and other lines to their messages."""
    lines = []
    for time, content in (line.split(" ", 1) for line in script.split("; ")):
        if content.startswith("fix "):
            lines.append(f"EFIX L {time} {int(time) + 199} 200 {content[4:]} 50 9")
        else:
            is_mark = content in ("START", "END")
            lines.append(f"{content} {time} LEFT" if is_mark else f"MSG {time} {content}")
    return "; ".join(lines)


# Each gives image, x, image_onset_ms and fixation_rank.
ASC_CASES = {
    "images sent before each trial, and cleared": (
        "990 !V IMGLOAD FILL a.png; 1000 TRIALID 1; 1050 fix 1; 1400 !V CLEAR; "
        "1410 TRIAL_RESULT 0; 1990 !V IMGLOAD FILL b.png; 2000 TRIALID 2; 2050 fix 2; "
        "2400 !V CLEAR; 2410 TRIAL_RESULT 0",
        "a,1,1000,1 b,2,2000,1",
    ),
    "variables sent before each trial, and the last trial aborted": (
        "990 var image a; 1000 TRIALID 1; 1050 fix 1; 1410 TRIAL_RESULT 0; 1990 var image b; "
        "2000 TRIALID 2; 2050 fix 2; 2410 TRIAL_RESULT 0; 2990 var image probe",
        "a,1,1000,1 b,2,2000,1",
    ),
    "variables sent in each trial, and the last trial aborted": (
        "10 var image none; 1000 TRIALID 1; 1050 fix 1; 1400 var image a; 1410 TRIAL_RESULT 0; "
        "2000 TRIALID 2; 2050 fix 2; 2400 var image b; 2410 TRIAL_RESULT 0; 3000 TRIALID 3",
        "a,1,1000,1 b,2,2000,1",
    ),
    "drift check before the recording": (
        "1000 TRIALID 1; 6000 START; 6010 fix 1; 6400 END; 6410 var image a",
        "a,1,6000,1",
    ),
    "onset message": (
        "1000 TRIALID 1; 1010 fix 1; 1400 fix 2; 1500 SYNCTIME; 1650 fix 3; 1900 var image a",
        "a,3,1500,2",
    ),
    "overlay in the middle of a trial": (
        "1000 TRIALID 1; 1000 !V IMGLOAD FILL a.png; 1010 fix 500; "
        "1250 !V IMGLOAD TOP_LEFT probe.png 0 0; 1300 fix 600; 1600 fix 30",
        "a,500,1000,1 a,600,1000,2 probe,30,1250,2",
    ),
    "image shown again": (
        "1000 TRIALID 1; 1000 !V IMGLOAD FILL a.png; 1010 fix 1; 1250 !V IMGLOAD FILL b.png; "
        "1500 !V IMGLOAD FILL a.png; 1600 fix 2",
        "a,1,1000,1 a,2,1500,1",
    ),
    "gaze lost soon after the onset": (
        "1000 TRIALID 1; 1100 fix 1; 2000 !V IMGLOAD FILL a.png; 2010 fix 2; 5000 TRIAL_RESULT 0",
        "a,2,2000,1",
    ),
    "flash at the end of a trial": (
        "1000 TRIALID 1; 1100 fix 1; 2000 !V IMGLOAD FILL a.png; 2010 fix 2; 2150 !V CLEAR; "
        "2220 TRIAL_RESULT 0",
        "a,2,2000,1",
    ),
}

# Each gives image, x, trial and fixation_rank.
TABLE_CASES = {
    "fixations before the stated onset": (
        f"image,x,y,{TIMES},image_onset_ms; a,1,5,0,20,100; a,2,5,90,20,100; a,3,5,120,9,100",
        "a,3,1,2",
    ),
    "another eye in each trial": (
        f"image,eye,x,y,{TIMES}; a,L,10,5,5,200; a,L,20,5,250,200; b,R,30,5,9,200; b,R,40,5,260,90",
        "a,10,1,1 a,20,1,2 b,30,2,1 b,40,2,2",
    ),
    "id that recurs later": (
        f"image,fixation,x,y,{TIMES}; a,1,10,5,0,100; a,1,300,5,5000,120; a,2,400,5,5200,170",
        "a,10,1,1 a,300,1,2 a,400,1,3",
    ),
    "flag with no clock": ("image,fixation,x,y; a,1,10,5; a,1,200,5", "a,10,1,1 a,200,1,2"),
    "restart with no durations": (
        "image,x,y,onset_ms; a,10,5,5; a,20,5,700; a,30,5,8; a,40,5,650",
        "a,10,1,1 a,20,1,2 a,30,2,1 a,40,2,2",
    ),
    "measurements named like conditions": (
        "image,x,y,skin_conductance,task_time; a,10,5,1.1,0.1; a,20,5,1.2,0.2",
        "a,10,1,1 a,20,1,2",
    ),
    "condition on a trial's first row only": (
        "image,x,y,condition; a,10,5,old; a,20,5,; a,30,5,new; a,40,5,",
        "a,10,1,1 a,20,1,2 a,30,2,1 a,40,2,2",
    ),
    "category that is no event": ("image,x,y,category; a,10,5,F; b,20,5,M", "a,10,1,1 b,20,2,1"),
    "converted table": ("image,x,y,fixation_rank; a,10,5,2; a,20,5,3", "a,10,1,2 a,20,1,3"),
    "sorted report with no onsets": (
        "image,CURRENT_FIX_INDEX,CURRENT_FIX_X,CURRENT_FIX_Y; a,3,10,5; a,1,20,5; a,2,30,5",
        "a,10,1,3 a,20,1,1 a,30,1,2",
    ),
}


@pytest.mark.parametrize("name", ASC_CASES)
def test_asc_presentations(name):
    script, expected = ASC_CASES[name]
    assert convert("e.asc", format_asc(script), "image x image_onset_ms fixation_rank") == expected


@pytest.mark.parametrize("name", TABLE_CASES)
def test_table_trials(name):
    lines, expected = TABLE_CASES[name]
    assert convert("e.csv", lines, "image x trial fixation_rank") == expected


def test_asc_onset_message_can_be_named():
    lines = format_asc("10 TRIALID 1; 20 fix 1; 300 stim_on; 400 fix 2")
    assert convert("e.asc", lines, "x", image="a", columns={"image_onset": "stim_on"}) == "2"


def test_untimed_ids_that_repeat_out_of_order_are_refused():
    lines = "image,fixation,x,y; a,1,10,9; a,2,200,9; a,3,400,9; a,2,600,9; a,3,100,9"
    with pytest.raises(pg.InputError, match="ids repeat"):
        convert("e.csv", lines, "x")


def test_trial_log_matches_participants_and_inherits_trial_ids():
    Path("log.csv").write_text("participant,image,start,end\nP1,a,1000,2000\nP2,b,0,9000\n")
    lines = format_asc("900 TRIALID 17; 1100 fix 1; 2100 fix 2")
    assert convert("p01.asc", lines, "image x viewer trial", trials="log.csv") == "a,1,p01,17"


def test_smi_messages_belong_to_their_trial():
    lines = "Table Header for Fixations:; Event Type,Trial,Start,Duration,Location X,Location Y"
    for trial, name in (1, "a"), (2, "b"):
        lines += f"; UserEvent,{trial},1,{trial}000,# Message: {name}.png"
        lines += f"; Fixation L,{trial},100000,200000,{trial},5"
    assert convert("e.txt", lines, "image x image_onset_ms") == "a,1,1 b,2,2"


def test_iohub_keeps_the_tracked_eye():
    samples = pd.DataFrame({"time": [n / 100 for n in range(20)], "logged_time": 0, "status": 2})
    samples = samples.assign(left_gaze_x=100, left_gaze_y=5, right_gaze_x=-999, right_gaze_y=-999)
    assert convert("e.csv", samples.to_csv(index=False), "x", image="a") == "500"


def test_directory_called_exports_does_not_merge_viewers():
    paths = [Path(f"exports/{viewer}/fixations.csv") for viewer in ("p1", "p2")]
    paths.append(Path("p3/exports/000/surfaces/fixations_on_surface_screen.csv"))
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text("x,y\n10,10\n")
    assert pg.convert_gaze(paths, image="a").fixations["viewer"].tolist() == ["p1", "p2", "p3"]


def test_variables_get_distinct_column_names():
    lines = format_asc("1 TRIALID 1; 20 fix 1; 300 var RT 1; 301 var rt 2; 302 var weight 3")
    assert convert("e.asc", lines, "RT export_rt export_weight", image="a") == "1,2,3"
