"""Faults of the equipment or the study's files are never counted against a viewer."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import run_command, run_failing_command
from PIL import Image
from studies import create_plan, create_report, simulate_viewer

import pgm_gaze as pg
from pgm_gaze.plots import gaze as gaze_plots
from pgm_gaze.study import gazepoint
from pgm_gaze.study.plan import split_instructions

pytestmark = pytest.mark.usefixtures("working_directory")


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:-2000])


def test_a_truncated_jpeg_is_named_before_anyone_begins():
    Path("photos").mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(100, 100, 3), dtype=np.uint8)
    for name in "a", "b":
        Image.fromarray(pixels).save(f"photos/{name}.jpg")
    command = "study plan photos --attribute open --source mouse --positive 1 --negative 0"
    run_command(f"{command} --doubtful 0 -o study")
    for name in "a.jpg", "b.jpg":  # one is an item, and the other a background for marks
        for directory, failing_command in [
            ("photos", f"{command} --doubtful 0 -o other"),
            ("study/images", "study run study --port 0"),
        ]:
            content = (path := Path(directory, name)).read_bytes()
            truncate_file(path)
            assert name in run_failing_command(failing_command)
            path.write_bytes(content)
    assert not Path("other").exists()


def test_a_pointer_that_keeps_moving_inside_the_mark_is_a_hit(open_study):
    create_plan(screening=1)
    study = open_study()
    session = study.start_session()
    x, y = np.add([100, 50], 560 * np.array(session.steps[0]["mark"][:2]))
    pointer = [[20 * index, x + 10 + 100 * (index % 2), y + 60] for index in range(50)]
    study.finish_step(session, 0, create_report(pointer=pointer))
    assert session.records[0]["hit"] and not session.records[0]["fixations"]


def test_a_retried_report_is_distinguished_from_another_tabs(open_study):
    create_plan(screening=0, checks=0)
    study = open_study()
    session, late_report = study.start_session(), create_report(shown_ms=9000)
    assert [study.finish_step(session, 0, late_report) for _ in range(2)] == ["saved"] * 2
    assert session.records[0]["interrupted"]
    assert study.finish_step(session, 0, late_report | {"answer": 0}) == "stale"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Title\n\nOne\nline two\n\nTwo\n", ("Title", ["One\nline two", "Two"])),
        ("Title\r\nOne.\r\nTwo.\r\n", ("Title", ["One.", "Two."])),
        ("Title\nOne.\n \nTwo.", ("Title", ["One.", "Two."])),
        ("A wrapped\nsentence.\n\nTwo.", ("", ["A wrapped\nsentence.", "Two."])),
        ("word " * 40, ("", [("word " * 40).strip()])),
    ],
)
def test_only_a_title_becomes_the_heading(text, expected):
    assert split_instructions(text) == expected


@pytest.mark.parametrize("name", ["plan.toml", "instructions.txt", "items.csv"])
def test_encoding_advice_fits_the_kind_of_file(name):
    create_plan()
    path = Path("study", name)
    path.write_bytes(path.read_bytes() + "# été\n".encode("cp1252"))
    message = run_failing_command("study run study --port 0")
    assert name in message and "UTF-8" in message
    assert ("CSV" in message) == ("xlsx" in message) == (name == "items.csv")


def test_recorded_gaze_on_synthetic_images_is_not_called_synthetic(open_study, monkeypatch):
    create_plan(screening=0, checks=0)
    simulate_viewer(open_study())
    monkeypatch.setattr(gaze_plots, "_join_panels", list)
    for directory, expected in ("study", False), ("data", True):
        data = pg.read_gaze(directory)
        titles = gaze_plots.plot_gaze(data, int(data.counts.argmax()))
        assert data.synthetic and ("synthetic" in titles[0]) == expected


@pytest.mark.parametrize("cause", ["timeout", "disconnection", "shutdown"])
def test_an_unfinished_calibration_hides_its_window(tracker, monkeypatch, cause):
    tracker.completes_calibration = False
    monkeypatch.setattr(gazepoint, "CALIBRATION_TIMEOUT_SECONDS", 0.1 if cause == "timeout" else 30)
    with closing(gazepoint.Gazepoint(tracker.address)) as client, ThreadPoolExecutor(1) as executor:
        future = executor.submit(client.calibrate)
        while 'CALIBRATE_START STATE="1"' not in tracker.commands and not future.done():
            time.sleep(0.01)
        if cause != "timeout":
            (tracker.disconnect if cause == "disconnection" else client.close)()
        with pytest.raises(gazepoint.TrackerError):
            future.result()
    assert tracker.commands[-2:] == ['CALIBRATE_START STATE="0"', 'CALIBRATE_SHOW STATE="0"']
