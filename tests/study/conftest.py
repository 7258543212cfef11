import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from mock_tracker import MockTracker

from pgm_gaze.study.plan import read_plan
from pgm_gaze.study.running import Study


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = os.environ.get("PGM_GAZE_CHROMIUM") or shutil.which("chromium")
    if not executable:
        pytest.skip("put chromium on the PATH, or name it in PGM_GAZE_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])


@pytest.fixture
def open_study(working_directory):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(closing(Study(read_plan(Path("study")))))


@pytest.fixture
def tracker():
    with closing(MockTracker()) as tracker:
        yield tracker
