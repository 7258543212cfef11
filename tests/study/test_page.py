"""The page under interruptions, in headless Chromium."""

import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
from browser_actions import press_button, run_on_screen, wait_for_screen, wait_until
from studies import create_plan, create_report, edit_plan
from werkzeug.serving import make_server

from pgm_gaze.study import gazepoint
from pgm_gaze.study.server import create_app

VIEWPORT = {"width": 1280, "height": 720}
SETTINGS = {"question_seconds": 0.1, "seconds": 0.3, "mouse_seconds": 0.3, "checks": 0, "blocks": 1}
# Focusing a frame makes the browser itself blur the window.
LOSE_FOCUS = "document.body.appendChild(document.createElement('iframe')).contentWindow.focus()"
REGAIN_FOCUS = "document.querySelector('iframe').remove(); window.focus()"


class StudyClient:
    """A study that is served from this process, and a page that shows it."""

    def __init__(self, study, page):
        self.study, self.page, self.port = study, page, 0
        self.start_server()
        page.goto(f"http://127.0.0.1:{self.port}/")

    def start_server(self):
        self.server = make_server("127.0.0.1", self.port, create_app(self.study), threaded=True)
        self.port = self.server.port
        self.thread = threading.Thread(target=self.server.serve_forever, args=[0.01])
        self.thread.start()

    def stop_server(self):
        self.server.shutdown()
        self.thread.join()

    def give_consent(self):
        press_button(self.page, "welcome", "I agree, and begin")
        wait_for_screen(self.page, "ready")
        [session] = self.study.sessions.values()
        return session


@pytest.fixture
def open_client(browser, open_study):
    errors = []
    with ExitStack() as stack:

        def open_client():
            page = stack.enter_context(browser.new_page(viewport=VIEWPORT, screen=VIEWPORT))
            page.on("pageerror", lambda error: errors.append(error))
            client = StudyClient(open_study(), page)
            stack.callback(client.stop_server)
            return client

        yield open_client
    assert not errors


@pytest.fixture
def start_session(open_client):
    """Return the client and the session of a viewer who is at the first "ready" screen."""

    def start_session(**settings):
        create_plan(1, **SETTINGS | {"screening": 0} | settings)
        client = open_client()
        return client, client.page, client.give_consent()

    return start_session


def get_text(page):
    return page.inner_text("#message")


def calibrate(page):
    press_button(page, "ready", "Continue")
    press_button(page, "calibration", "Calibrate")
    press_button(page, "calibrated", "Continue")


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_stationary_pointer_counts_if_it_is_inside_the_mark(start_session, is_inside):
    _, page, session = start_session(screening=1)
    left, top, width, height = session.steps[0]["mark"]
    x, y = (left + width / 2, top + height / 2) if is_inside else (0.5, 0.5)
    side = 0.8 * VIEWPORT["height"]
    page.mouse.move(640 + (x - 0.5) * side, 360 + (y - 0.5) * side)
    run_on_screen(page, "image", "window.wasShown = true")
    press_button(page, "ready", "Continue")
    while not session.records:  # a busy machine can interrupt an image, which is then repeated
        wait_until(page, "window.wasShown && ['ready', 'screened-out'].includes(screen())")
        if not session.records:
            press_button(page, "ready", "Continue")
    assert session.records[0]["hit"] is is_inside
    assert session.status == ("unfinished" if is_inside else "screened out")


def test_a_mark_is_repeated_while_the_pointer_position_is_unknown(start_session):
    _, page, session = start_session(screening=1)
    page.add_init_script("addEventListener('pointerover', (e) => e.stopImmediatePropagation())")
    page.reload()
    press_button(page, "ready", "Continue")
    wait_until(page, "document.body.innerText.includes('shown again')")
    assert not session.records


def test_no_image_is_shown_after_a_restart_until_the_viewer_is_ready(start_session):
    client, page, session = start_session()
    press_button(page, "ready", "Continue")
    wait_for_screen(page, "answer")
    client.stop_server()
    page.keyboard.press("n")
    wait_for_screen(page, "waiting")
    client.start_server()
    assert wait_for_screen(page, "ready", "question", "image", "answer") == "ready"
    assert [record["answer"] for record in session.records] == [0]


def test_no_image_is_shown_after_a_stall_until_the_viewer_is_ready(start_session):
    _, page, session = start_session()
    press_button(page, "ready", "Continue")
    wait_for_screen(page, "answer")
    pending_routes = []
    page.route("**/viewers/*/0", lambda route: pending_routes.append(route))
    page.keyboard.press("n")
    wait_for_screen(page, "waiting")
    pending_routes[0].continue_()
    assert wait_for_screen(page, "ready", "question", "image", "answer") == "ready"
    assert len(session.records) == 1


def test_shortcuts_are_not_answers_and_keys_are_shown_as_typed(start_session):
    _, page, session = start_session(no_key="ß")
    assert "Press Y for yes, or ß for no." in get_text(page)
    press_button(page, "ready", "Continue")
    wait_for_screen(page, "answer")
    for shortcut in "Control+y", "Alt+y", "Meta+y":
        page.keyboard.press(shortcut)
    assert wait_for_screen(page, "answer") and not session.records
    with page.expect_response("**/viewers/*/0"):
        page.evaluate("dispatchEvent(new KeyboardEvent('keydown', {key: 'ß'}))")
    assert session.records[0]["answer"] == 0


def test_an_answer_from_an_older_tab_is_reported_as_not_saved(start_session):
    client, page, session = start_session()
    press_button(page, "ready", "Continue")
    wait_for_screen(page, "answer")
    client.study.finish_step(session, 0, create_report(answer=0))
    page.keyboard.press("y")
    wait_for_screen(page, "ready")
    assert "was not saved" in get_text(page)
    assert [record["answer"] for record in session.records] == [0]


def test_a_resumed_viewer_sees_only_the_keys_of_their_session(open_client, open_study):
    create_plan(1, screening=0, **SETTINGS)
    open_study().start_session()
    edit_plan(yes_key="j", no_key="f")
    Path("study/instructions.txt").write_text("Title\nFirst <b>paragraph</b>.\nSecond paragraph.\n")
    page = open_client().page
    wait_for_screen(page, "welcome")
    assert page.inner_text("h1") == "Title" and "Press J" not in get_text(page)
    assert page.locator("p").all_inner_texts()[0] == "First <b>paragraph</b>."
    press_button(page, "welcome", "Resume v001")
    wait_for_screen(page, "ready")
    assert "Press Y for yes, or N for no." in get_text(page)


def test_an_image_damaged_during_the_study_is_named(start_session):
    _, page, session = start_session()
    path = Path("study/images", session.steps[0]["image"])
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    press_button(page, "ready", "Continue")
    wait_for_screen(page, "error")
    assert path.name in get_text(page)
    path.write_bytes(content)
    press_button(page, "error", "Try again")
    press_button(page, "ready", "Continue")
    assert wait_for_screen(page, "answer", "error") == "answer"


@pytest.mark.parametrize("screen_name", ["question", "image"])
def test_losing_focus_does_not_fail_the_screening(start_session, screen_name):
    _, page, session = start_session(screening=1)
    page.mouse.move(640, 360)
    run_on_screen(page, screen_name, LOSE_FOCUS)
    press_button(page, "ready", "Continue")
    wait_until(page, "document.querySelector('iframe')")
    assert wait_for_screen(page, "ready", "screened-out") == "ready"
    assert not session.records


def test_losing_focus_flags_a_trial_and_pauses_the_study(start_session):
    _, page, session = start_session()
    run_on_screen(page, "image", LOSE_FOCUS)
    press_button(page, "ready", "Continue")
    wait_for_screen(page, "answer")
    page.evaluate(REGAIN_FOCUS)
    page.mouse.click(640, 100)
    page.keyboard.press("y")
    assert wait_for_screen(page, "ready", "question") == "ready"
    assert session.records[0]["interrupted"]


def test_a_calibration_timeout_hides_the_window_and_can_be_retried(
    start_session, tracker, monkeypatch
):
    _, page, session = start_session(source="gazepoint", tracker=tracker.address)
    with monkeypatch.context() as patch:
        patch.setattr(gazepoint, "CALIBRATION_TIMEOUT_SECONDS", 0.1)
        patch.setattr(tracker, "completes_calibration", False)
        press_button(page, "ready", "Continue")
        press_button(page, "calibration", "Calibrate")
        wait_for_screen(page, "error")
    assert "CALIB_RESULT" in get_text(page) and not tracker.is_window_shown
    press_button(page, "error", "Try again")
    calibrate(page)
    wait_for_screen(page, "answer")
    assert [calibration["passed"] for calibration in session.calibrations] == [True]


def test_no_calibration_starts_after_a_restart_until_the_viewer_is_ready(start_session, tracker):
    client, page, session = start_session(source="gazepoint", tracker=tracker.address)
    press_button(page, "ready", "Continue")
    wait_for_screen(page, "calibration")
    client.stop_server()
    press_button(page, "calibration", "Calibrate")
    wait_for_screen(page, "waiting")
    client.start_server()
    assert wait_for_screen(page, "calibration", "calibrated") == "calibration"
    assert not session.calibrations


def test_a_page_of_another_shape_than_the_tracked_screen_shows_no_image(start_session, tracker):
    tracker.screen = 1280, 1024
    _, page, _ = start_session(source="gazepoint", tracker=tracker.address)
    calibrate(page)
    press_button(page, "fullscreen", "Continue")
    assert wait_for_screen(page, "fullscreen", "question", "answer") == "fullscreen"
    assert "1280 by 1024" in get_text(page)


def test_another_monitor_of_the_same_shape_needs_confirmation(start_session, tracker):
    tracker.origin = -1920, 0
    _, page, _ = start_session(source="gazepoint", tracker=tracker.address)
    calibrate(page)
    press_button(page, "monitor", "I have moved it")
    press_button(page, "monitor", "This is that screen")
    assert wait_for_screen(page, "monitor", "answer") == "answer"


@pytest.mark.parametrize("screen_name", ["question", "image"])
def test_leaving_full_screen_does_not_fail_the_screening(start_session, tracker, screen_name):
    _, page, session = start_session(
        source="gazepoint", tracker=tracker.address, screening=1, question_seconds=0.5
    )
    run_on_screen(page, screen_name, "document.exitFullscreen()")
    calibrate(page)
    name = wait_for_screen(page, "ready", "fullscreen", "screened-out")
    assert name != "screened-out" and not session.records
    left, top, width, height = session.steps[0]["mark"]
    side = 0.8 * VIEWPORT["height"]
    tracker.set_gaze(
        0.5 + (left + width / 2 - 0.5) * side / 1280, 0.5 + (top + height / 2 - 0.5) * 0.8
    )
    with page.expect_response(lambda response: response.request.method == "POST"):
        press_button(page, name, "Continue")
    assert page.evaluate("document.fullscreenElement !== null") and session.records[0]["hit"]
