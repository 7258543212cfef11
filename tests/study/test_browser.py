"""Whole studies in headless Chromium."""

import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser_actions import press_button, save_screenshot, wait_for_screen, wait_until
from commands import PROGRAM, run_command, run_json
from mock_tracker import MockTracker
from studies import create_plan

from pgm_gaze.study.recordings import read_sessions

pytestmark = pytest.mark.usefixtures("working_directory")

TOE_POSITION = 0.85, 0.66
SHORT_DURATIONS = {"question_seconds": 0.1, "break_minutes": 0.01, "seconds": 1, "mouse_seconds": 1}
MARKUP_QUESTION = "<img src=x onerror=alert(1)> & <b>pointy</b>?"


@pytest.fixture
def start_server():
    processes = []

    def start_process(port=0):
        """Kills any earlier server first, as a crash would."""
        for process in processes:
            process.kill()
            process.communicate()
        command = [PROGRAM, "study", "run", "study"]
        processes[:] = [subprocess.Popen([*command, f"--port={port}"], stdout=subprocess.PIPE)]
        return processes[0].stdout.readline().decode().strip()

    yield start_process
    processes[0].kill()
    processes[0].communicate()


def complete_trial(page, set_gaze, labels):
    """Fixate the mark or else the shoe's toe, in CSS pixels, and press the label's key."""
    wait_for_screen(page, "image")
    page.evaluate("new Promise(requestAnimationFrame)")
    box, is_marked, url = page.evaluate(
        """() => { const [mark, image] = ["mark", "sharp"].map((id) => document.getElementById(id));
        return [(mark.hidden ? image : mark).getBoundingClientRect(), !mark.hidden, image.src]; }"""
    )
    x, y = (0.5, 0.5) if is_marked else TOE_POSITION
    set_gaze(box["x"] + x * box["width"], box["y"] + y * box["height"])
    *_, token, index, _ = url.split("/")
    [session] = (session for session in read_sessions(Path("study")) if session.token == token)
    page.keyboard.press("y" if labels[session.steps[int(index)]["image"]] else "n")
    save_screenshot(page, "marked" if is_marked else "image")
    wait_until(page, f"screen() != 'image' || sharp.src != '{url}'")


def test_mouse_study_survives_reloads_and_trains_models(browser, start_server):
    create_plan(4, screening=1, trials=9, checks=1, blocks=2, **SHORT_DURATIONS)
    plan = Path("study/plan.toml")
    plan.write_text(plan.read_text().replace("Is the attribute 'pointy' present?", MARKUP_QUESTION))
    labels = pd.read_csv("data/labels.csv", index_col="image")["pointy"] == 1
    url = start_server()
    page = browser.new_page(viewport={"width": 1003, "height": 617}, device_scale_factor=1.75)
    page_errors = []
    page.on("pageerror", page_errors.append)
    page.goto(url)
    press_button(page, "welcome", "I do not agree")
    press_button(page, "declined", "Back to the start")
    assert not Path("study/recordings").exists()
    press_button(page, "welcome", "I agree, and begin")
    press_button(page, "ready", "Continue")
    complete_trial(page, page.mouse.move, labels)
    press_button(page, "ready", "Continue")
    complete_trial(page, page.mouse.move, labels)

    wait_for_screen(
        page, "image"
    )  # reloads in a trial and before an answer; then the server is killed
    page.mouse.move(1, 1)
    page.reload()
    press_button(page, "ready", "Continue")
    assert wait_for_screen(page, "answer") and page.inner_text("h1") == MARKUP_QUESTION
    page.reload()
    press_button(page, "ready", "Continue")
    complete_trial(page, page.mouse.move, labels)
    start_server(url.split(":")[2].strip("/"))
    page.close()

    page = browser.new_page(viewport={"width": 700, "height": 1100})
    page.on("pageerror", page_errors.append)
    page.goto(url)
    press_button(page, "welcome", "Resume v001")
    while (name := wait_for_screen(page, "ready", "image", "rested", "finished")) != "finished":
        if name == "image":
            complete_trial(page, page.mouse.move, labels)
        else:
            press_button(page, name, "Continue")
    assert not page_errors

    answers, fixations = pd.read_csv("study/answers.csv"), pd.read_csv("study/fixations.csv")
    assert sorted(answers["image"]) == sorted(pd.read_csv("study/items.csv")["image"])
    assert (answers["answer"] == labels[answers["image"]].to_numpy()).all()
    assert len(fixations) == 8 and set(fixations["source"]) == {"mouse"}
    assert np.allclose(fixations[["x", "y"]], 140 * np.array(TOE_POSITION), atol=0.5)
    [quality] = run_json("study report study")["viewers"]
    assert (quality["status"], quality["checks_missed"]) == ("finished", 0)
    run_command("attributes fit study --clusters 1 -o my.model")
    run_command("attributes show my.model -o pictures")
    assert Path("pictures/1_pointy.png").exists()
    run_command("fixation fit study -o gaze.model")


def test_tracker_study_recalibrates_after_breaks_and_disconnections(browser, start_server):
    size = {"width": 1280, "height": 720}
    with closing(MockTracker()) as tracker:
        settings = {"source": "gazepoint", "tracker": tracker.address, **SHORT_DURATIONS}
        create_plan(2, screening=1, trials=4, checks=0, blocks=2, **settings)
        labels, tracker.calibration_errors = (
            pd.read_csv("data/labels.csv", index_col="image")["pointy"],
            [300],
        )
        page = browser.new_page(viewport=size, screen=size, device_scale_factor=1.5)
        page.goto(start_server())

        def complete_tracked_trial():
            complete_trial(page, lambda x, y: tracker.set_gaze(x / 1280, y / 720), labels)
            tracker.set_gaze(0.5, 0.5)

        press_button(page, "welcome", "I agree, and begin")
        press_button(page, "ready", "Continue")
        press_button(page, "calibration", "Calibrate")
        press_button(page, "miscalibrated", "Calibrate again")
        press_button(page, "calibrated", "Continue")
        complete_tracked_trial()
        press_button(page, "ready", "Continue")
        complete_tracked_trial(), complete_tracked_trial()
        press_button(page, "rested", "Continue")
        press_button(page, "calibration", "Calibrate")
        press_button(page, "calibrated", "Continue")
        complete_trial(page, lambda x, y: tracker.disconnect(), labels)
        press_button(page, "calibration", "Calibrate")
        press_button(page, "calibrated", "Continue")
        complete_tracked_trial(), complete_tracked_trial()  # the repeated one, and the last
        wait_for_screen(page, "finished")
    answers, fixations = pd.read_csv("study/answers.csv"), pd.read_csv("study/fixations.csv")
    assert answers["valid"].tolist() == [1] * 4 and answers["image"].is_unique
    last = fixations.query("valid == 1").groupby("trial").last()
    assert len(last) == 4 and np.allclose(last[["x", "y"]], 140 * np.array(TOE_POSITION), atol=0.1)
    assert (last["onset_ms"] + last["duration_ms"]).between(800, 1250).all()
