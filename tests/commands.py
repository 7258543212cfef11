import json
import shlex
import sys
from pathlib import Path

from click.testing import CliRunner

from pgm_gaze.cli.main import main

PROGRAM = str(Path(sys.executable).with_name("pgm-gaze"))


def run_command(command, exit_code=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def run_json(command):
    return json.loads(run_command(f"{command} --json").stdout)


def run_failing_command(command):
    return run_command(command, exit_code=2).stderr
