from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from commands import run_command, run_failing_command
from PIL import Image
from studies import edit_plan

from pgm_gaze.study.plan import read_plan
from pgm_gaze.study.schedule import build_schedule

ATTRIBUTES = "pointy", "open", "formal", "sporty", "=1+1"


@pytest.fixture(autouse=True)
def scored_images(working_directory):
    Path("in").mkdir()
    for number in range(101):
        Image.new("L", (4, 3)).save(f"in/{number:03}.png")
    scores = pd.DataFrame({name: range(101) for name in ATTRIBUTES}) / 100
    scores.assign(Image=[f"{n:03}" for n in range(101)], kind="boot").to_csv("s.csv", index=False)


def test_the_defaults_are_the_published_protocol():
    run_command("study plan in --scores s.csv -o study")
    items = pd.read_csv("study/items.csv").query("attribute == 'open'")
    statistics = items.groupby("kind")["score"].agg(["size", "min", "max"])
    assert statistics.loc["positive"].tolist() == [30, 0.71, 1]
    assert statistics.loc["negative"].tolist() == [18, 0, 0.17]
    assert statistics.loc["doubtful"].tolist() == pytest.approx([12, 0.445, 0.555], abs=0.006)
    plan = read_plan(Path("study"))
    assert "=1+1" in plan.protocol.questions
    steps = build_schedule(plan, Counter(), Counter(), 1)
    kinds = "".join(step["kind"][0] for step in steps)
    assert Counter(kinds) == {"s": 10, "t": 180, "c": 20, "b": 3}
    assert [len(block) for block in kinds[10:].split("b")] == [50] * 4
    assert (plan.protocol.image_seconds, plan.protocol.break_minutes) == (2, 5)
    assert "exists already" in run_failing_command("study plan in --scores s.csv -o study")


def test_viewers_cover_the_items_evenly():
    run_command("study plan in --scores s.csv -o study")
    plan, recorded_counts = read_plan(Path("study")), Counter()
    for number in range(4):
        steps = [
            step
            for step in build_schedule(plan, recorded_counts, Counter(), number)
            if step["kind"] == "trial"
        ]
        items = {(step["attribute"], step["image"]) for step in steps}
        assert len(items) == 180
        recorded_counts.update(items)
        counts = [recorded_counts[item] for item in plan.items]
        assert max(counts) - min(counts) <= 1


def test_items_are_selected_from_predictions_or_without_scores():
    Path("p.csv").write_text("image;attribute;probability\n001;Big;0,9\n002;big;0,1\n003;big;0,4\n")
    run_command("study plan in --scores p.csv --positive 1 --negative 1 --doubtful 1 -o a")
    assert pd.read_csv("a/items.csv")["kind"].tolist() == ["positive", "negative", "doubtful"]
    run_command("study plan in --attribute été -o b")
    assert len(read_plan(Path("b/plan.toml")).items) == 60
    assert "--attribute" in run_failing_command("study plan in -o c")
    assert "Did you mean 'pointy'" in run_failing_command(
        "study plan in --scores s.csv --attribute point -o c"
    )


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"seconds": "2"}, "seconds must be a number"),
        ({"trials": 2.5}, "whole number"),
        ({"checks": 150}, "half"),
        ({"no_key": "Y"}, "must differ"),
        ({"source": "tobii"}, "unknown source"),
        ({"tracker": "4242"}, "HOST:PORT"),
        ({"format_version": 2}, "upgrade"),
    ],
)
def test_an_invalid_setting_is_named(settings, expected_message):
    run_command("study plan in --attribute open -o study")
    edit_plan(**settings)
    message = run_failing_command("study run study")
    assert expected_message in message and "plan.toml" in message
