"""Run the examples of the manual and of the docstrings, and compare their output.

The title of an image in the manual is the file that the page's code writes. If PGM_GAZE_PICTURES
names a directory, those files are copied into it.
"""

import doctest
import importlib
import os
import re
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from commands import run_command
from PIL import Image
from studies import simulate_viewer

import pgm_gaze as pg
from pgm_gaze.inference import registry
from pgm_gaze.study.plan import read_plan
from pgm_gaze.study.running import Study

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"```(pycon|console)\n(.*?)```", re.DOTALL)
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")] if BLOCK.search(p.read_text())]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("pgm_gaze/**/*.py"))
    if ">>> " in path.read_text()
]
DOCTEST_OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def isolate_examples(working_directory, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(registry, "_SOLVERS", dict(registry._SOLVERS))


def run_console_line(line):
    if line == "$ pgm-gaze study run study":  # simulate a viewer who looks at the toe
        labels = pd.read_csv("source/labels.csv", index_col="image")["pointy"].fillna(0)
        with closing(Study(read_plan(Path("study")))) as study:
            simulate_viewer(study, gaze=(0.85, 0.66), answer=lambda image: int(labels[image]))
    else:
        run_command(
            line.replace("$ python -m experiments.", "experiment ").removeprefix("$ pgm-gaze ")
        )


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(ROOT)))
def test_page_examples_reproduce_their_output(page):
    runner = doctest.DocTestRunner(optionflags=DOCTEST_OPTIONS)
    namespace = {}
    for kind, code in BLOCK.findall(page.read_text()):
        if kind == "console":
            for line in code.splitlines():
                run_console_line(line)
            continue
        test = doctest.DocTestParser().get_doctest(code, namespace, page.name, str(page), 0)
        result, namespace = runner.run(test, clear_globs=False), test.globs
        assert result.attempted and not result.failed
    for name, generated_path in re.findall(r'pictures/([\w.]+) "(.+)"\)', page.read_text()):
        with Image.open(generated_path) as image:
            if copy_directory := os.environ.get("PGM_GAZE_PICTURES"):
                image.thumbnail((1000, 1000))
                image.convert("RGB").save(ROOT / copy_directory / name, optimize=True)


@pytest.mark.parametrize("module_name", MODULES)
def test_docstring_examples_reproduce_their_output(module_name):
    result = doctest.testmod(importlib.import_module(module_name), optionflags=DOCTEST_OPTIONS)
    assert result.attempted and not result.failed


def test_api_page_lists_every_exported_name():
    assert set(pg.__all__) <= set(re.findall(r":: (\w+)", (ROOT / "docs/api.md").read_text()))
