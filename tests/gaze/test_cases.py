"""Made-up exports, each with its command and its expected rows; see cases/README.md."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command

import pgm_gaze as pg

CASES = Path(__file__).with_name("cases")
REFUSAL_CAUSES = {
    "pupil-cloud-rounded-stamps": "timestamps were rounded",
    "mixed-decimal-marks": "a decimal point and a decimal comma",
}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/command")))
def test_case_gives_expected_rows(name, working_directory):
    shutil.copytree(CASES / name, working_directory, dirs_exist_ok=True)
    command = Path("command").read_text()
    if name in REFUSAL_CAUSES:
        assert REFUSAL_CAUSES[name] in run_failing_command(command)
        assert not Path("fixations.csv").exists()
        return
    run_command(command)
    expected = pd.read_csv("expected.csv")
    labels = [name for name in expected if name not in ("x", "y")]
    actual, expected = (
        table[list(expected)].sort_values([*labels, "x"], ignore_index=True)
        for table in (pd.read_csv("fixations.csv"), expected)
    )
    pd.testing.assert_frame_equal(actual[labels], expected[labels], check_dtype=False)
    np.testing.assert_allclose(actual[["x", "y"]], expected[["x", "y"]], atol=1)
    assert set(expected) <= set(pg.read_gaze(".").fixations)
