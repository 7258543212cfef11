from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command, run_json
from PIL import Image

import pgm_gaze as pg

pytestmark = pytest.mark.usefixtures("working_directory")


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text.replace("|", "\t"), encoding="utf-8")
    return name


def write_image(name, width, height):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (width, height)).save(name)


def convert_rows(export, output_columns=("x", "y", "onset_ms", "duration_ms"), **options):
    return pg.convert_gaze(export, **options).fixations[list(output_columns)].to_numpy().tolist()


# Each holds one fixation at (250, 100) on a screen of 1000x500, from 2 s for 300 ms.
EXPORTS = {
    "Gazepoint": "TIME(x),FPOGX,FPOGY,FPOGS,FPOGD,FPOGID,FPOGV,\n"
    "1.9,.9,.9,0,0,1,0,\n1.95,.9,.9,0,0,1,0,\n2.1,.3,.3,2,.1,2,1,\n2.3,.25,.2,2,.3,2,1,\n2.4,.7,.7,2,.3,2,0,\n",
    "Tobii Pro Lab": "Recording timestamp|Eye movement type|Gaze event duration|"
    "Eye movement type index|Fixation point X|Fixation point Y\n"
    "2000000|Fixation|300|1|250|100\n2290000|Fixation|300|1|250|100\n2300000|Saccade|20|1||\n",
    "Tobii Studio": "RecordingTimestamp|FixationIndex|GazeEventDuration|GazePointX (ADCSpx)|"
    "GazePointY (ADCSpx)\n1990||9|1|1\n2000|1|300|240|90\n2100|1|300||\n2200|1|300|260|110\n",
    "Tobii Studio 2": "Subject: S\n\nFixationIndex|Timestamp|FixationDuration|MappedFixationPointX|"
    "MappedFixationPointY|\n1|2000|300|250|100|\n",
    "EyeLink Data Viewer": "CURRENT_FIX_START|CURRENT_FIX_DURATION|CURRENT_FIX_X|CURRENT_FIX_Y\n"
    "2000|300|250,0|100,0\n2400|100|.|.\n",
    "EyeLink .asc": "** CONVERTED FROM a.edf\nEFIX L 2000 2299 300 240.0 90.0 700\n"
    "EFIX R 2004 2295 292 260.0 110.0 700\n",
    "Pupil Core (surface)": "fixation_id,start_timestamp,duration,norm_pos_x,norm_pos_y,on_surf\n"
    "4,2.0,300,0.24,0.8,True\n4,2.0,300,0.26,0.8,True\n5,3.0,100,1.5,0.5,False\n",
    "Pupil Cloud (surface)": "start timestamp [ns],duration [ms],fixation detected on surface,"
    "fixation x [normalized],fixation y [normalized]\n2000000000,300,true,0.25,0.2\n",
    "SMI events": "Table Header for Fixations:\nEvent Type|Trial|Number|Start|End|Duration|"
    "Location X|Location Y\n\nTable Header for Blinks:\nEvent Type|Trial|Number|Start\n"
    "Fixation L|1|1|2000000|2300000|300000|249|99\nFixation R|1|1|2000000|2300000|300000|251|101\n"
    "Blink L|1|1|2400000\n",
    "SMI BeGaze": "Category|Event Start Raw Time [ms]|Event Duration [ms]|Fixation Position X [px]|"
    "Fixation Position Y [px]\nFixation|2000|300|250|100\nSaccade|2300|20|-|-\n",
    "table": "x;y;onset_ms;duration_ms\n250;100;2000;300\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_format_gives_the_same_fixation(name):
    table, counts = pg.convert_gaze(
        write_file("e.txt", EXPORTS[name]), screen="1000x500", image="a.png"
    )
    assert counts["format"].item() == name
    assert table[["x", "y", "onset_ms", "duration_ms"]].to_numpy().tolist() == [
        [250, 100, 2000, 300]
    ]


@pytest.mark.parametrize(
    ("placement", "expected"),
    [
        ("centre", [50, 25]),
        ("fit", [90, 40]),
        ("stretch", [90, 40]),
        ("400,100,100,200", [100, 50]),
    ],
)
def test_placement_maps_to_image_pixels(placement, expected):
    write_image("images/a.png", 200, 100)
    write_file("e.csv", "x,y\n450,200\n")
    screen = "1000x450" if placement == "centre" else "1000x500"
    actual = convert_rows(
        "e.csv", "xy", screen=screen, image="a", images="images", placement=placement
    )
    assert actual == [expected]


def test_fit_placement_excludes_the_margins():
    write_image("images/a.png", 100, 100)
    write_file("e.csv", "x,y\n250,0\n749,499\n249,10\n750,10\n")
    result = run_json("gaze convert e.csv --image a.png --screen 1000x500 --placement fit -o f.csv")
    assert (result["read"], result["kept"], result["off_image"]) == (4, 2, 2)
    assert pd.read_csv("f.csv")[["x", "y"]].to_numpy().tolist() == [[0, 0], [99.8, 99.8]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (EXPORTS["Gazepoint"], "--image a.png", "--screen WxH"),
        (EXPORTS["table"], "", "does not name the image"),
        (EXPORTS["table"], "--image a.png --images pictures", "--screen WxH"),
        (EXPORTS["table"], "--image a.png --images pictures --screen 900x900", "--placement"),
        (EXPORTS["table"], "--image b.png --images pictures", "has no image 'b.png'"),
        (EXPORTS["table"], "--image a.png --screen 10x10", "no fixation is left"),
        (EXPORTS["table"], "--image a.png --screen wide", "WIDTHxHEIGHT"),
        (EXPORTS["table"], "--column image=picture", "no column 'picture'"),
        ("x,y\n0.2,0.4\n", "--image a.png", "look like fractions"),
        ("x,y,duration\n20,40,3\n", "--image a.png", "--time-unit"),
        ("x,y,image\n20,40,a\n20,40,b\n", "--image a.png", "would mix them"),
        ("a,b\n1,2\n", "--image a.png", "--column x="),
        ("x,y\n1,2\nleft,3\n", "--image a.png", "line 3"),
        ("** CONVERTED FROM a\nEFIX L 1 2", "--image a.png", "line 2"),
        ("", "--image a.png", "is empty"),
    ],
)
def test_missing_option_is_named(text, options, cause):
    write_image("pictures/a.png", 400, 300)
    assert cause in run_failing_command(
        f"gaze convert {write_file('e.csv', text)} {options} -o f.csv"
    )
    assert not Path("f.csv").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("start_timestamp,duration,norm_pos_x,norm_pos_y\n2,300,0.25,0.8\n", [100, 60]),
        ("start timestamp [ns],duration [ms],fixation x [px],fixation y [px]\n2,3,7,8\n", [7, 8]),
        ("Fixation point X|Fixation point Y|Gyro X\n7|8|0\n", [7, 8]),
    ],
)
def test_scene_camera_requires_camera_option(text, expected):
    command = f"gaze convert {write_file('e.csv', text)} --image a.png -o f.csv"
    assert "head-worn" in run_failing_command(f"{command} --screen 400x300")
    assert convert_rows("e.csv", "xy", image="a.png", camera="400x300") == [expected]


def test_an_export_that_states_the_placement_needs_no_option():
    write_image("images/cat.jpg", 400, 200)
    header = "Presented Media name|Presented Media position X (DACSpx)|Presented Media position Y "
    header += (
        "(DACSpx)|Presented Media width|Presented Media height|Fixation point X|Fixation point Y"
    )
    write_file("e.tsv", f"{header}\ncat.jpg|100|50|800|400|300|150\n|||||5|5\n")
    assert convert_rows("e.tsv", ["image", "x", "y"], images="images") == [["cat.jpg", 100, 50]]
    with pytest.raises(pg.InputError, match="--images"):
        pg.convert_gaze("e.tsv")


def test_eyelink_messages_name_and_position_images():
    write_image("images/a b.png", 200, 100)
    write_image("images/c.png", 100, 50)
    write_file(
        "s.asc",
        "MSG 1 DISPLAY_COORDS 0 0 999 499\nMSG 2 TRIALID 1\nSFIX L 10\n"
        "MSG 50 !V IMGLOAD CENTER ..\\pics\\a b.png 500 250\nMSG 60 !V TRIAL_VAR word open\n"
        "MSG 70 TRIALID 2\nEFIX L 10 80 71 410 220 9\nMSG 85 !V IMGLOAD FILL c.png\n"
        "EFIX L 90 190 101 500 100 9\nMSG 200 !V TRIAL_VAR word pointy\n",
    )
    actual = convert_rows(
        "s.asc", ["image", "x", "y", "attribute"], images="images", columns={"attribute": "word"}
    )
    assert actual == [["a b.png", 10, 20, "open"], ["c.png", 50, 10, "pointy"]]


def test_a_fixation_that_one_eye_splits_or_misses_counts_once():
    lines = ["L 0 399 400 10 10", "R 0 149 150 20 20", "R 200 399 200 20 20", "R 500 599 100 70 70"]
    lines += ["L 700 999 300 . .", "R 700 799 100 90 90", "L 1000 1999 1000 5 5"]
    write_file("s.asc", "".join(f"EFIX {line} 9\n" for line in lines))
    assert convert_rows("s.asc", ["x", "onset_ms"], image="a") == [
        [15, 0],
        [70, 500],
        [90, 700],
        [5, 1000],
    ]


def test_a_trial_log_names_the_images():
    write_file("ann.csv", "t,d,gx,gy\n" + "".join(f"{t},0.2,{10 * t},5\n" for t in range(1, 7)))
    write_file(
        "log.csv", "viewer,image,start,end\nann,a.png,0.5,2.5\nann,b.png,4,6\nbo,c.png,0,9\n"
    )
    command = "gaze convert ann.csv --time-unit s -o f.csv --trials log.csv"
    command += " --column x=gx --column y=gy --column onset=t --column duration=d"
    assert run_json(command)["no_image"] == 2
    assert pd.read_csv("f.csv")["image"].tolist() == ["a.png", "a.png", "b.png", "b.png"]
    run_command(f"{command} --drop-first")
    assert pd.read_csv("f.csv")["x"].tolist() == [20, 50]
    assert "no trial of viewer 'cy'" in run_failing_command(f"{command} --viewer cy")
    write_file("log.csv", "image,start,end\na.png,0,2500\nb.png,4000,6000\n")
    assert "export's clock" in run_failing_command(command)
    write_file("log.csv", "image,start_ms,end_ms\na.png,0,2500\nb.png,4000,6000\n")
    assert run_json(command)["kept"] == 4
    write_file("log.csv", "image,start,end\na.png,0,3\nb.png,2,6\n")
    assert "line 3" in run_failing_command(command)


def test_viewers_come_from_file_names_and_repeats_are_written_once():
    names = [
        "s1/run.csv",
        "s2/run.csv",
        "U 1_all_gaze.csv",
        "U 1_fixations.csv",
        "p7/fixations.csv",
    ]
    exports = [write_file(name, EXPORTS["Gazepoint"]) for name in names]
    actual = convert_rows(exports, ["viewer"], screen="10x10", image="a")
    assert actual == [["s1/run"], ["s2/run"], ["U 1"], ["p7"]]


def test_origin_and_pixels_per_degree_are_applied():
    write_file("e.csv", "x,y\n100,50\n")
    options = {"screen": (1000, 500), "image": "a"}
    assert convert_rows("e.csv", "xy", origin="centre-y-up", **options) == [[600, 200]]
    assert convert_rows("e.csv", "xy", origin="bottom-left", **options) == [[100, 450]]
    [[per_degree]] = convert_rows(
        "e.csv", ["pixels_per_degree"], screen_cm=50, distance_cm=57.3, **options
    )
    assert per_degree == pytest.approx(20, abs=0.01)


def test_an_export_is_never_replaced():
    assert "is an input" in run_failing_command(
        f"gaze convert {write_file('e.csv', 'x,y')} --image a -o e.csv"
    )


def simulate_recording(seed, noise):
    """60 Hz with a jittery clock. A saccade's first sample is within the dispersion limit."""
    rng, parts, truth = np.random.default_rng(seed), [], []
    positions = np.array([[200, 200], [700, 300], [300, 600], [900, 700], [500, 100], [100, 500]])
    for source, target, n in zip(
        positions, np.roll(positions, -1, 0), [6, 30, 5, 12, 7, 20], strict=True
    ):
        if n >= 6:
            truth.append((sum(map(len, parts)), n))
        parts += [np.tile(source, (n, 1)), source + np.outer([0.1, 0.5, 0.9], target - source)]
    x, y = rng.normal(np.concatenate(parts), noise).T
    return np.arange(len(x)) * 1000 / 60 + rng.uniform(-1, 1, len(x)), x, y, truth


@pytest.mark.parametrize("noise", [0, 1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_onsets_and_offsets_are_right_to_the_sample(seed, noise):
    time, x, y, truth = simulate_recording(seed, noise)
    actual = pg.detect_fixations(time, x, y, shortest_ms=100)
    assert list(zip(actual["sample"], (actual["duration_ms"] * 0.06).round(), strict=True)) == truth
    assert actual["onset_ms"].tolist() == time[actual["sample"]].tolist()


def test_a_short_loss_is_bridged_and_a_blink_is_not():
    x = np.full(100, 50.0)
    x[20:23] = x[50:70] = np.nan
    actual = pg.detect_fixations(np.arange(100) * 10, x, x)
    assert actual[["onset_ms", "duration_ms"]].to_numpy().tolist() == [[0, 500], [700, 300]]


def test_table_and_asc_samples_give_the_same_fixations():
    time, x, y, truth = simulate_recording(0, 1)
    pd.DataFrame({"t": time / 1000, "x": x / 1000, "y": y / 800}).to_csv("s.csv", index=False)
    options = {"columns": {"time": "t"}, "time_unit": "s", "units": "fractions"}
    from_table = convert_rows("s.csv", screen="1000x800", image="a", **options)
    lines = [f"{t + 5:.3f} {a} {b} 9 . . 0 ....." for t, a, b in zip(time, x, y, strict=True)]
    write_file("s.asc", "SAMPLES GAZE LEFT RIGHT\n" + "\n".join(lines))
    assert len(from_table) == len(truth)
    assert np.allclose(
        from_table, np.array(convert_rows("s.asc", image="a")) - [0, 0, 5, 0], atol=0.01
    )


@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("gazepoint/User 1_fixations.csv", {"screen": "1920x1080"}, (48, 0, 6)),
        ("gazepoint/User 1_all_gaze.csv", {"screen": "1920x1080"}, (48, 0, 6)),
        ("tobii_pro_lab/Data Export.tsv", {}, (45, 0, 0)),
        ("tobii_studio/Data_Export.tsv", {}, (46, 0, 1)),
        ("tobii_studio/P62-Fixation-Data.tsv", {}, (1482, 1, 20)),
        ("eyelink/fixation_report.xls", {"screen": "1920x1080"}, (10916, 0, 224)),
        ("eyelink/monocular.asc", {}, (2, 0, 0)),
        ("eyelink/binocular.asc", {}, (2, 0, 0)),
        ("pupil_core/fixations.csv", {"camera": "1280x720"}, (167, 0, 5)),
        ("pupil_cloud/fixations.csv", {"screen": "1920x1080"}, (41, 16, 3)),
        ("smi/Events.txt", {}, (973, 0, 7)),
    ],
)
def test_real_exports_give_expected_counts(real_data, name, options, counts):
    actual = pg.convert_gaze(real_data / "trackers" / name, image="a.png", **options).counts
    assert tuple(actual.loc[0, ["read", "invalid", "off_image"]]) == counts


@pytest.mark.parametrize("order", ["trial eye onset", "trial onset eye", "eye trial onset"])
def test_eyes_are_paired_when_the_clock_restarts(order):
    lines = [
        {"trial": trial, "eye": eye, "onset": 300 * n, "x": 100 * trial + n + 2 * (eye == "R")}
        for trial in range(3)
        for n in range(3)
        for eye in "LR"
    ]
    table = pd.DataFrame(lines).assign(y=5, duration=200).sort_values(order.split())
    table.to_csv("e.csv", index=False)
    expected = [[100 * trial + n + 1, trial] for trial in range(3) for n in range(3)]
    assert convert_rows("e.csv", ["x", "trial"], image="a", time_unit="ms") == expected


def test_eyelink_image_ends_at_clear():
    fixation = "EFIX L {0} {0} 90 {0} 5 9\n".format
    output_columns = f"MSG 200 !V IMGLOAD FILL a.png\n{fixation(300)}MSG 400 !V CLEAR 0 0 0\n"
    write_file(
        "s.asc", f"MSG 1 DISPLAY_COORDS 0 0 999 499\n{fixation(100)}{output_columns}{fixation(500)}"
    )
    assert convert_rows("s.asc", "x") == [[300]]


def test_a_sorted_table_loses_only_each_viewers_first_fixation():
    write_file(
        "e.csv", "participant,x,y,onset_ms\nA,3,1,600\nA,2,1,300\nB,5,1,9\nA,1,1,0\nB,6,1,20\n"
    )
    assert convert_rows("e.csv", "x", image="a", drop_first=True) == [[3], [2], [6]]


def test_samples_are_not_taken_for_fixations():
    samples = "".join(f"{4 * n},{50 * (n < 50)},{50 * (n < 50)},1200\n" for n in range(100))
    write_file("e.csv", "t,x,y,duration\n" + samples)
    with pytest.raises(pg.InputError, match="overlap in time"):
        pg.convert_gaze("e.csv", image="a", time_unit="ms")
    assert convert_rows("e.csv", image="a", time_unit="ms", columns={"time": "t"}) == [
        [50, 50, 0, 200]
    ]


def test_detection_in_a_known_format_takes_the_raw_gaze():
    samples = "".join(f"P|{10 * n}|{100 + 300 * (n > 19)}|5|7|7\n" for n in range(40))
    header = "Participant name|Recording timestamp|Gaze point X|Gaze point Y|Fixation point X|"
    write_file("e.tsv", f"{header}Fixation point Y\n{samples}")
    options = {"image": "a", "time_unit": "ms", "columns": {"time": "Recording timestamp"}}
    assert convert_rows("e.tsv", ["viewer", "x"], **options) == [["P", 100], ["P", 400]]


def test_append_numbers_trials_and_skips_duplicates():
    write_file("e.csv", EXPORTS["table"])
    for image in "aba":
        run_command(f"gaze convert e.csv --image {image} --append -o f.csv")
    assert pd.read_csv("f.csv")[["image", "trial"]].to_numpy().tolist() == [["a", 1], ["b", 2]]
