"""Shuffled rows, interleaved viewers and restarted ids change no fixation, or are refused."""

import numpy as np
import pytest
from simulated_exports import FORMATS, HEIGHT, WIDTH, build_export, simulate_fixations

import pgm_gaze as pg

pytestmark = pytest.mark.usefixtures("working_directory")


def list_orders(rows, rng):
    clock = "time" if "time" in rows else "onset_ms"
    return {
        "recorded": rows.index,
        "interleaved": rows.groupby("viewer").cumcount().sort_values(kind="stable").index,
        "shuffled": rng.permutation(rows.index),
        "reversed": rows.index[::-1],
        "by x": rows.sort_values("x", kind="stable").index,
        "by time": rows.sort_values(clock, kind="stable").index,
    }


@pytest.mark.parametrize("design", ["one clock", "ids restart", "clock restarts", "image repeats"])
@pytest.mark.parametrize("format_name", FORMATS)
def test_row_order_changes_no_fixation(format_name, design, seed=0):
    rng = np.random.default_rng([seed, list(FORMATS).index(format_name)])
    sources = set(FORMATS[format_name][1].values())
    images = ["a.png", "b.png", "a.png" if design == "image repeats" else "c.png"]
    restarts_clock = design in ("clock restarts", "image repeats")
    if "image" not in sources:
        images = ["a.png"] * (3 if design == "image repeats" else 1)
    viewers = ["P1", "P2"] if "viewer" in sources else ["export"]
    expected = simulate_fixations(rng, images, restarts_clock, design != "one clock", viewers)
    export, rows = build_export(format_name, expected)
    options = {} if "image" in sources or "mapped" in format_name else {"image": "a.png"}
    keys = ["viewer", "image", "fixation_rank", "duration_ms"]
    keys += ["onset_ms"] * ("no clock" not in format_name) + ["trial"] * ("trial" in sources)
    expected = expected.sort_values([*keys, "x"])
    may_lose_order = design == "image repeats" and "trial" not in sources
    for order_name, order in list_orders(rows, rng).items():
        export.loc[order].to_csv("export.csv", index=False)
        try:
            actual = pg.convert_gaze("export.csv", screen=(WIDTH, HEIGHT), **options).fixations
        except pg.InputError as error:
            assert may_lose_order and order_name not in ("recorded", "interleaved"), order_name
            assert "the order of its trials is lost" in str(error), order_name
            continue
        actual = actual.sort_values([*keys, "x"])
        assert actual[keys].to_numpy().tolist() == expected[keys].to_numpy().tolist(), order_name
        np.testing.assert_allclose(actual[["x", "y"]], expected[["x", "y"]], atol=0.3)
