"""Helpers that create small studies and simulate their viewers."""

import json
import re
from pathlib import Path

import numpy as np
from commands import run_command


def edit_plan(**settings):
    path = Path("study/plan.toml")
    text = path.read_text("utf-8")
    for name, value in settings.items():
        line = f"{name} = {json.dumps(value, ensure_ascii=False)}"
        text, replacement_count = re.subn(rf"(?m)^{name} = .*", line, text)
        assert replacement_count
    path.write_text(text, "utf-8")


def create_plan(images_per_class=3, **settings):
    run_command("data sample attributes --size 40 -o data")
    run_command(
        "study plan data/images --scores data/labels.csv --attribute pointy --source mouse "
        f"--positive {images_per_class} --negative {images_per_class} --doubtful 0 -o study"
    )
    edit_plan(**settings)


def create_report(x=0.5, y=0.5, **overrides):
    """The pointer is stationary from 100 ms on, at the fractions `x` and `y` of the image."""
    return {
        **{"onset": 0, "shown_ms": 1000, "window": [900, 700], "box": [100, 50, 560, 560]},
        **{"pixel_ratio": 1.5, "answer": 1, "response_ms": 700, "interrupted": False},
        "pointer": [[100, 100 + 560 * x, 50 + 560 * y]],
        **overrides,
    }


def simulate_viewer(
    study, missed_marks=(), stop_index=None, gaze=(0.5, 0.5), answer=lambda image: 1
):
    """`missed_marks` holds indices among the steps that have a mark."""
    session, mark_index = study.start_session(), 0
    while (
        "question" in (step := study.describe_next_step(session)) and step["number"] != stop_index
    ):
        position, image = gaze, session.steps[step["number"]]["image"]
        if step["mark"]:
            position = (0.5, 0.5) if mark_index in missed_marks else np.add(step["mark"][:2], 0.1)
            mark_index += 1
        report = create_report(*position, answer=answer(image))
        for _ in range(2):  # the page retries if a response is lost
            study.finish_step(session, step["number"], report)
    return session
