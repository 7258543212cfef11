"""`pgm-gaze`."""

import runpy
from pathlib import Path

import click

import pgm_gaze
from pgm_gaze.cli.attributes import attributes
from pgm_gaze.cli.common import Group
from pgm_gaze.cli.data import data
from pgm_gaze.cli.fixation import fixation
from pgm_gaze.cli.gaze import gaze
from pgm_gaze.cli.importance import importance
from pgm_gaze.cli.solve import solve
from pgm_gaze.cli.study import study

# Loaded by path, because a user's package named `experiments` would shadow an import.
EXPERIMENTS_DIRECTORY = Path(pgm_gaze.__file__).parent.parent / "experiments"
EXPERIMENT_NAMES = [
    "attributes",
    "fixation",
    "importance",
    "inference",
    "scene_attributes",
    "schools",
]


@click.group(cls=Group, commands=[solve, importance, gaze, fixation, attributes, study, data])
@click.version_option(pgm_gaze.__version__)
def main() -> None:
    """Graphical models of human attention."""


class Experiments(Group):
    """The group `pgm-gaze experiment`, which loads an experiment's module on demand."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return EXPERIMENT_NAMES

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in EXPERIMENT_NAMES:
            return None
        return runpy.run_path(str(EXPERIMENTS_DIRECTORY / f"{cmd_name}.py"))["main"]


main.add_command(
    Experiments("experiment", help="Rerun a study, as `python -m experiments.NAME` does.")
)
