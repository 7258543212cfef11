"""What is particular to one vendor's files."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_failing_command
from PIL import Image
from scipy.io import savemat

import pgm_gaze as pg

DISPLAY = "MSG 1 DISPLAY_COORDS 0 0 799 599\n"


@pytest.fixture(autouse=True)
def images(working_directory):
    Path("images").mkdir()
    for name, size in {"a": (800, 600), "b": (800, 600), "small": (200, 100)}.items():
        Image.new("RGB", size).save(f"images/{name}.png")


def convert(name, text, columns=("image", "x"), **options):
    Path(name).write_text(text)
    options |= {"columns": options.pop("roles", {})}
    return (
        pg.convert_gaze(name, images="images", **options)
        .fixations[list(columns)]
        .to_numpy()
        .tolist()
    )


def format_fixation(onset, x=100, y=100, duration=200):
    return f"EFIX L {onset} {onset + duration - 1} {duration} {x} {y} 9\n"


def test_asc_without_markers_has_a_trial_for_each_recording():
    blocks = [
        f"START {t} LEFT\n{format_fixation(t + 10, t)}END {t + 300}\n"
        f"MSG {t + 301} var picture {name}\n"
        for t, name in [(100, "a"), (500, "b")]
    ]
    assert convert("e.asc", DISPLAY + "".join(blocks)) == [["a.png", 100], ["b.png", 500]]


@pytest.mark.parametrize("message", ["!V TRIAL_VAR picture {}", "!V IMGLOAD FILL {}.png"])
def test_asc_messages_may_precede_their_trial(message):
    blocks = [
        f"MSG {t - 5} {message.format(name)}\nMSG {t} TRIALID {name}\n{format_fixation(t + 10, t)}"
        f"MSG {t + 300} TRIAL_RESULT 0\n"
        for t, name in [(100, "a"), (500, "b")]
    ]
    text = DISPLAY + "MSG 2 !V TRIAL_VAR group young\n" + "".join(blocks)
    assert convert("e.asc", text, ["image", "x", "trial", "group"]) == [
        ["a.png", 100, "a", "young"],
        ["b.png", 500, "b", "young"],
    ]


def test_asc_files_may_be_joined():
    files = [
        f"{DISPLAY}MSG {t} TRIALID 1\nSTART {t + 1} LEFT\nMSG {t + 2} !V IMGLOAD FILL {name}.png\n"
        f"{format_fixation(t + 10, t)}END {t + 300}\nMSG {t + 301} TRIAL_RESULT 0\n"
        for t, name in [(200, "a"), (150, "b")]
    ]
    assert convert("e.asc", "".join(files)) == [["a.png", 200], ["b.png", 150]]


def test_asc_positions_are_in_display_coordinates():
    text = "MSG 1 DISPLAY_COORDS -400 -300 399 299\nMSG 2 GAZE_COORDS 0 0 1599 1199\n"
    text += f"MSG 5 !V IMGLOAD CENTER small.png 0 0\n{format_fixation(10, 820, 620, 400)}"
    assert convert("e.asc", text, "xy") == [[110, 60]]


def test_asc_missing_image_still_covers_the_one_below():
    text = f"{DISPLAY}MSG 5 !V IMGLOAD FILL a.png\nMSG 5 !V IMGLOAD TOP_LEFT gone.png 0 0 50 50\n"
    assert convert("e.asc", text + format_fixation(10, 20, 20) + format_fixation(300)) == [
        ["a.png", 100]
    ]


def write_bids_eye(number, eye, x, origin):
    directory = Path("bids/sub-07/beh")
    directory.mkdir(parents=True, exist_ok=True)
    Path("bids/dataset_description.json").write_text("{}")
    display = {"ScreenResolution": [800, 600], "ScreenOrigin": origin}
    Path("bids/task-view_events.json").write_text(json.dumps({"StimulusPresentation": display}))
    shared = {"Columns": ["timestamp", "x_coordinate", "y_coordinate"], "SamplingFrequency": 100}
    Path("bids/task-view_physio.json").write_text(json.dumps(shared | {"StartTime": -0.2}))
    events = "onset\tduration\tstim_file\ttrial_type\n0\t0.3\tx/a.png\told\n0.1\t0\tn/a\tpress\n"
    (directory / "sub-07_task-view_events.tsv").write_text(events)
    stem = directory / f"sub-07_task-view_recording-eye{number}_physio"
    stem.with_suffix(".json").write_text(json.dumps({"RecordedEye": eye}))
    rows = [f"{n}\t{'n/a' if n == 30 else x if n >= 20 else 700}\t100\n" for n in range(50)]
    stem.with_suffix(".tsv.gz").write_bytes(gzip.compress("".join(rows).encode()))
    return stem.with_suffix(".tsv.gz")


def test_bids_inherits_sidecars_and_merges_the_eyes_files():
    paths = [
        write_bids_eye(n, eye, x, ["bottom", "left"])
        for n, eye, x in [(1, "left", 98), (2, "right", 102)]
    ]
    table = pg.convert_gaze(paths, images="images").fixations
    names = ["image", "x", "y", "viewer", "onset_ms", "duration_ms", "trial_type", "task"]
    assert table[names].to_numpy().tolist() == [["a.png", 100, 500, "07", 0, 300, "old", "view"]]


def test_bids_centre_origin_needs_the_direction_of_y():
    path = write_bids_eye(1, "left", 98, ["center", "center"])
    assert "--origin" in run_failing_command(f"gaze convert {path} -o fixations.csv")
    assert pg.convert_gaze(path, origin="centre-y-up").fixations[
        ["x", "y"]
    ].to_numpy().tolist() == [[498, 200]]


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_jspsych_matches_targets_to_images(suffix):
    samples = [{"x": 60 if t < 100_000 else 500, "y": 60, "t": t} for t in range(0, 200_000, 34)]
    box = {"y": 10, "width": 100, "height": 50 * 2}
    trial = {
        "stimulus": '<img id="l" src="img/small.png"><img id="r" src="a.png?v=2">',
        "cue": "left",
    }
    nested = {
        "webgazer_data": samples,
        "webgazer_targets": {"#r": box | {"x": 450}, "#l": box | {"x": 10}},
    }
    csv = pd.DataFrame(
        [trial | {name: json.dumps(value) for name, value in nested.items()}]
    ).to_csv(index=False)
    text = json.dumps([{"stimulus": "Welcome"}, trial | nested]) if suffix == "json" else csv
    assert convert(f"e.{suffix}", text, ["image", "x", "y", "cue"]) == [
        ["small.png", 100, 50, "left"],
        ["a.png", 400, 300, "left"],
    ]


def test_pro_lab_has_columns_for_each_snapshot():
    text = "Recording timestamp [ms],Gaze event duration,Mapped fixation X [a] [MCS px],"
    text += "Mapped fixation Y [a] [MCS px],Mapped fixation X [small],Mapped fixation Y [small]\n"
    text += "0,100,5,5,,\n200,100,,,6,6\n400,100,7,7,,\n"
    assert convert("e.csv", text, ["image", "x", "fixation_rank"]) == [
        ["a.png", 5, 1],
        ["small.png", 6, 1],
        ["a.png", 7, 3],
    ]


def test_iohub_advice_gives_a_table_that_is_read():
    Path("e.hdf5").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert "BinocularEyeSampleEvent" in run_failing_command("gaze convert e.hdf5 -o fixations.csv")
    time = np.arange(40) / 100
    samples = pd.DataFrame({"time": time, "logged_time": time, "status": 22 * (time >= 0.2)})
    samples = samples.assign(left_gaze_x=0.24, right_gaze_x=0.26, left_gaze_y=0.1, right_gaze_y=0.1)
    samples.to_csv("e.csv", index=False)
    assert "height or norm" in run_failing_command(
        "gaze convert e.csv --image a --screen 800x600 -o fixations.csv"
    )
    for units, expected in ("height", [550, 240, 200]), ("norm", [500, 270, 200]):
        options = {"image": "a", "screen": "800x600", "units": units}
        assert convert(
            "e.csv", samples.to_csv(index=False), ["x", "y", "duration_ms"], **options
        ) == [expected]


def test_advice_for_a_table_with_no_header_works():
    rows = "".join(f"{10 * n} ;100,5;200\n" for n in range(20))
    Path("e.csv").write_text(rows)
    assert "time_ms, x and y" in run_failing_command(
        "gaze convert e.csv --image a -o fixations.csv"
    )
    assert convert("e.csv", "time_ms;x;y\n" + rows, image="a", screen="800x600") == [
        ["a.png", 100.5]
    ]


def test_rounded_timestamps_are_left_out_where_no_time_is_needed():
    text = "fixation id,start timestamp [ns],duration [ms],"
    text += "fixation x [normalized],fixation y [normalized]\n"
    text += "".join(f"{n},1.75469E+18,{100 + n},0.{n},0.5\n" for n in (2, 1, 3))
    Path("e.csv").write_text(text)
    table = pg.convert_gaze("e.csv", image="a", screen="800x600", drop_first=True).fixations
    assert "onset_ms" not in table
    assert table[["x", "duration_ms"]].to_numpy().tolist() == [[160, 102], [240, 103]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("1 0 1 1", [0, 2, 3]),
        ("1 1 1 1", [0, 1, 2, 3]),
        ("FALSE TRUE FALSE FALSE", [1]),
        ("1 0 2 3", [0, 2, 3]),
        ("-1 4 NA 5", [1, 3]),
        ("0 1 2 3", [0, 1, 2, 3]),
    ],
)
def test_fixation_column_is_a_flag_or_an_id(values, expected):
    rows = "".join(f"{n},9,{200 * n},150,{value}\n" for n, value in enumerate(values.split()))
    result = convert(
        "e.csv", "x,y,onset_ms,duration_ms,fixation\n" + rows, "x", image="a", screen="800x600"
    )
    assert result == [[x] for x in expected]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("ValidityLeft", "0 1 2 4", [0, 1]),
        ("ValidityLeft", "0 0 0 0", [0, 1, 2, 3]),
        ("Validity left", "Valid Invalid Valid Valid", [0, 2, 3]),
        ("left_gaze_point_validity", "1 0 0 1", [0, 3]),
    ],
)
def test_validity_is_a_flag_or_a_tobii_code(name, values, expected):
    rows = "".join(f"{n},9,{value}\n" for n, value in enumerate(values.split()))
    options = {"image": "a", "screen": "800x600", "roles": {"valid": name}}
    assert convert("e.csv", f"x,y,{name}\n{rows}", "x", **options) == [[x] for x in expected]


def test_another_set_in_osies_layout_has_no_pixels_per_degree():
    for name in "eye", "stimuli":
        Path("other", name).mkdir(parents=True)
    Path("images/a.png").copy("other/stimuli/a.png")
    viewer = {"fix_x": 5.0, "fix_y": 5.0, "fix_duration": 200.0}
    savemat("other/eye/fixations.mat", {"fixations": [{"img": "a.png", "subjects": [viewer]}]})
    assert len(pg.read_gaze("other").fixations) == 1
    with pytest.raises(pg.InputError, match="pixels-per-degree"):
        pg.read_gaze("other", blur_degrees=1)


def test_cub_gha_leaves_out_the_previous_birds_last_fixation():
    Path("cub/data_5runs").mkdir(parents=True)
    Path("images").copy("cub/images")
    Path("cub/images.txt").write_text("1 a.png\n2 small.png\n3 b.png\n")
    # (400, 150) on the first image is at (100, 25) on the second. The third only shares a duration.
    lines = "1,800,600,9,9,100,400,150,321\n2,200,100,100,22,321,50,50,444\n3,800,600,700,500,444\n"
    Path("cub/data_5runs/Fixation_run2.txt").write_text(lines)
    assert pg.read_gaze("cub").fixations["x"].tolist() == [9, 400, 700, 50]


def test_timestamps_with_thousands_points_are_refused():
    text = "Recording timestamp\tGaze event duration\tEye movement type index\tFixation point X\t"
    text += "Fixation point Y\n1.000\t200\t1\t5\t5\n1.250\t200\t2\t9\t9\n"
    with pytest.raises(pg.InputError, match="marks thousands"):
        convert("e.tsv", text, image="a", screen="800x600")


def test_table_tolerates_typed_events_float_ids_and_a_missing_onset():
    text = "trial,type,x,y,onset_ms,duration_ms\n3.0,Fixation.,1,9,,200\n3.0,saccade,2,9,200,40\n"
    text += "3.0,FIXATION,3,9,240,200\n"
    result = convert("e.csv", text, ["x", "trial", "fixation_rank"], image="a", screen="800x600")
    assert result == [[1, 3, 1], [3, 3, 2]]
