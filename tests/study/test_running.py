"""The server without a browser."""

import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_failing_command, run_json
from mock_tracker import MockTracker
from studies import create_plan, create_report, edit_plan, simulate_viewer

import pgm_gaze as pg
from pgm_gaze.study.gazepoint import Gazepoint, TrackerError
from pgm_gaze.study.plan import read_plan
from pgm_gaze.study.server import create_app, open_server

pytestmark = pytest.mark.usefixtures("working_directory")


def test_a_missed_check_flags_trials_until_the_next_check(open_study):
    create_plan(6, screening=2, trials=15, checks=3, blocks=1)
    study = open_study()
    assert simulate_viewer(study, missed_marks=[1]).status == "screened out"
    session = simulate_viewer(study, missed_marks=[2])
    first, second, _ = (n for n, step in enumerate(session.steps) if step["kind"] == "check")
    answers = pd.read_csv("study/answers.csv").set_index("trial")
    assert len(answers) == 12 and second > first + 1
    assert answers.query("valid == 0").index.tolist() == list(range(first + 1, second))
    data = pg.read_attributes("study")
    assert len(data.fixations) == len(data.answers) == answers["valid"].sum()
    fixations = data.fixations[["x", "y", "onset_ms", "duration_ms", "source"]].drop_duplicates()
    assert fixations.to_numpy().tolist() == [[70, 70, 100, 900, "mouse"]]
    viewers = run_json("study report study")["viewers"]
    assert [(v["viewer"], v["status"], v["checks_missed"]) for v in viewers] == [
        ("v001", "screened out", 0),
        ("v002", "finished", 1),
    ]


def test_later_viewers_cover_the_items_of_an_unfinished_session(open_study):
    create_plan(4, screening=0, trials=4, checks=0, blocks=1)
    study = open_study()
    simulate_viewer(study, stop_index=2)
    study.close()
    study = open_study()
    assert [entry["viewer"] for entry in study.describe_welcome()["unfinished"]] == ["v001"]
    simulate_viewer(study), simulate_viewer(study)
    assert pd.read_csv("study/answers.csv")["image"].nunique() == 8


def test_copied_missing_and_deleted_recordings_are_detected(open_study):
    create_plan(screening=2, checks=0)
    study = open_study()
    session = simulate_viewer(study)
    study.close()
    shown_images = [step["image"] for step in session.steps]
    assert len(set(shown_images)) == len(shown_images) == 8
    answers = Path("study/answers.csv").read_text()
    shutil.copytree("study/recordings/v001", "study/recordings/v001 - Copy")
    assert "is a copy" in run_failing_command("study report study")
    shutil.rmtree("study/recordings/v001 - Copy")
    shutil.move("study/recordings", "away")
    assert "recordings/" in run_failing_command(
        "study report study"
    ) and "lost" in run_failing_command("study run study --port 0")
    assert Path("study/answers.csv").read_text() == answers
    shutil.move("away", "study/recordings")
    shutil.rmtree("study/recordings/v001")
    assert run_json("study report study")["viewers"] == []
    assert pd.read_csv("study/answers.csv").empty and open_study().start_session().viewer == "v002"


def test_foreign_origins_unknown_paths_and_invalid_reports_are_refused(open_study):
    create_plan(screening=0)
    client = create_app(open_study()).test_client()
    cross_origin_headers = [
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ]
    for headers in [*cross_origin_headers, {"Host": "other.invalid"}]:
        assert client.post("/viewers", json={}, headers=headers).status_code in (400, 403)
        assert client.get("/welcome", headers=headers).status_code in (400, 403)
    assert client.post("/viewers", data="{}").status_code == 415
    assert not Path("study/recordings").exists()
    viewer_path = f"/viewers/{client.post('/viewers', json={}).json['token']}"
    assert client.get(f"{viewer_path}/0/sharp").mimetype == "image/bmp"
    for path in (
        f"{viewer_path}/999/sharp",
        "/viewers/x/0/sharp",
        "/plan.toml",
        "/page/../server.py",
    ):
        assert client.get(path).status_code == 404
    for overrides in {"box": [1]}, {"answer": 2}, {"pointer": "x"}, {"shown_ms": 1e12}, {"more": 1}:
        assert client.post(f"{viewer_path}/0", json=create_report(**overrides)).status_code == 400
    assert client.get(viewer_path).json["number"] == 0


def test_a_second_server_and_an_unrelated_table_are_refused():
    create_plan()
    with open_server(read_plan(Path("study")), 0):
        assert "running already" in run_failing_command("study run study --port 0")
    shutil.copy("data/fixations.csv", "study")
    Path("study/recordings").mkdir()
    assert "move it away" in run_failing_command("study run study --port 0")
    assert "move it away" in run_failing_command("study report study")


def test_gaze_is_matched_to_the_time_on_screen(open_study, tracker):
    create_plan(source="gazepoint", tracker=tracker.address, screening=0, checks=0)
    study, tracker.calibration_errors = open_study(), [250]
    session = study.start_session()
    assert not study.calibrate(session)["passed"]
    assert study.describe_next_step(session)["kind"] == "calibration"
    assert study.calibrate(session) | {"error_px": 0} == {
        **{"error_px": 0, "valid_points": 5, "points": 5, "screen": [1920, 1080], "passed": True},
        "before_step": 0,
        "screen_origin": [0, 0],
    }
    assert tracker.commands.count('CALIBRATE_SHOW STATE="0"') == 2
    fixation_onsets = []
    for x in 0.3, 0.4, 0.6, 0.2:  # on the question, twice on the image, and after it
        tracker.set_gaze(x, 0.25)
        fixation_onsets.append(1000 * tracker.fixation[2])
        time.sleep(0.4)
    onset, end = fixation_onsets[1] - 100, fixation_onsets[2] + 200
    box = {"window": [1280, 720], "box": [360, 80, 560, 560], "pointer": []}
    study.finish_step(session, 0, create_report(onset=onset, shown_ms=end - onset, **box))
    record = session.records[0]
    positions, times = np.hsplit(np.array(record["fixations"]), 2)
    assert positions.tolist() == [[38, 25], [102, 25]]
    assert times[:, 0] == pytest.approx([100, fixation_onsets[2] - onset], abs=10)
    assert times[1, 1] <= 201 and 0.5 < record["tracked"] < 1 and not record["interrupted"]

    tracker.disconnect()  # after an image, which loses nothing; but the next is shown again
    study.finish_step(session, 1, create_report(onset=onset, shown_ms=end - onset, **box))
    assert session.records[1]["fixations"] == record["fixations"]
    study.finish_step(
        session, 2, create_report(onset=1000 * time.perf_counter(), shown_ms=100, **box)
    )
    assert len(session.records) == 2
    assert study.describe_next_step(session)["kind"] == "calibration"
    assert (
        study.calibrate(session)["passed"] and study.describe_next_step(session)["kind"] == "trial"
    )


def test_a_refusing_or_unreachable_tracker_is_reported():
    with closing(MockTracker()) as tracker:
        tracker.refused_commands.add("ENABLE_SEND_POG_FIX")
        with pytest.raises(TrackerError, match="refused ENABLE_SEND_POG_FIX"):
            Gazepoint(tracker.address)
    create_plan()
    edit_plan(source="gazepoint", tracker=tracker.address)
    assert "Start Gazepoint Control" in run_failing_command("study run study --port 0")
