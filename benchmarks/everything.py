"""Time every feature, in Python and as a command, on a small input and on 10 times a typical one.

Each run is a new process with compiled kernels and no cached features. A command is timed with
its imports. Python is timed after a first call on the small input, so without imports.
"""

import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click

import pgm_gaze as pg
from benchmarks.inputs import INPUTS, SEED
from benchmarks.timing import describe_machine, run_process
from pgm_gaze._utils.progress import track_progress
from pgm_gaze.reports.printing import print_table

PROGRAM = str(Path(sys.executable).with_name("pgm-gaze"))


class Feature(NamedTuple):
    """In the code, DATA is the input directory, OUT an unused path, MODEL an attribute model."""

    input: str
    command: str = ""
    python: str = ""


FEATURES = {
    "solve, MAP": Feature(
        "uai", "solve DATA/grid.uai", "pg.solver('auto').map(pg.read_uai(DATA / 'grid.uai'))"
    ),
    "solve, bp": Feature(
        "uai",
        "solve DATA/grid.uai --task marginals --inference bp",
        "pg.solver('bp').marginals(pg.read_uai(DATA / 'grid.uai'))",
    ),
    "CRF, likelihood": Feature("chains", python="pg.CRF().fit(**np.load(DATA / 'chains.npz'))"),
    "CRF, ssvm": Feature(
        "chains", python="pg.CRF('ssvm', C=0.1).fit(**np.load(DATA / 'chains.npz'))"
    ),
    "importance label": Feature(
        "scenes", "importance label DATA -o OUT", "pg.label_importance(pg.read_scenes(DATA))"
    ),
    "importance fit": Feature(
        "scenes", "importance fit DATA -o OUT", "pg.MentionCRF().fit(pg.read_scenes(DATA))"
    ),
    "importance predict": Feature(
        "scenes",
        "importance predict DATA -o OUT",
        "pg.load_importance().predict_table(pg.read_scenes(DATA, False))",
    ),
    "importance sets": Feature(
        "scenes",
        "importance sets DATA -o OUT",
        "pg.likeliest_sets(pg.load_importance(), pg.read_scenes(DATA, False))",
    ),
    "importance why": Feature("scenes", "importance why DATA --scene 7 -o OUT"),
    "importance evaluate": Feature(
        "scenes", "importance evaluate DATA", "pg.load_importance().score(pg.read_scenes(DATA))"
    ),
    "gaze convert": Feature(
        "export",
        "gaze convert DATA/export.csv --screen 1000x1000 -o OUT",
        "pg.convert_gaze(DATA / 'export.csv', screen='1000x1000')",
    ),
    "gaze show": Feature("gaze", "gaze show DATA -o OUT"),
    "fixation fit": Feature(
        "gaze", "fixation fit DATA -o OUT", "pg.FixationCRF().fit(pg.read_gaze(DATA))"
    ),
    "fixation predict": Feature(
        "gaze",
        "fixation predict DATA/images -o OUT",
        "pg.FixationCRF.load().predict_proba(sorted(DATA.glob('images/*')))",
    ),
    "fixation evaluate": Feature(
        "gaze", "fixation evaluate DATA", "pg.FixationCRF.load().score(pg.read_gaze(DATA))"
    ),
    "attributes fit": Feature(
        "attributes",
        "attributes fit DATA -o OUT",
        "pg.AttributeClassifier().fit(pg.read_attributes(DATA))",
    ),
    "attributes predict": Feature(
        "attributes",
        "attributes predict DATA/images --model MODEL -o OUT",
        "pg.AttributeClassifier.load(MODEL).predict(sorted(DATA.glob('images/*')))",
    ),
    "attributes evaluate": Feature(
        "attributes",
        "attributes evaluate DATA --model MODEL",
        "pg.AttributeClassifier.load(MODEL).score(pg.read_attributes(DATA))",
    ),
    "attributes show": Feature("attributes", "attributes show MODEL -o OUT"),
    "study plan": Feature("attributes", "study plan DATA/images --scores DATA/labels.csv -o OUT"),
    "study report": Feature("recordings", "study report DATA"),
    "schools": Feature(
        "schools",
        "experiment schools --data DATA",
        "pg.find_schools(pg.read_attributes(DATA), 'formal')",
    ),
    "scene attributes": Feature("landscapes", "experiment scene_attributes --data DATA"),
}
STREAMING_FEATURES = {
    name: Feature("tiny", FEATURES[name].command)
    for name in FEATURES
    if name.startswith(("gaze show", "fixation", "attributes predict", "attributes evaluate"))
}

SCRIPT = """
import logging, os, sys, time, numpy as np, pgm_gaze as pg
from pathlib import Path
logging.disable()
MODEL, OUT, *directories = map(Path, sys.argv[1:])
for index, DATA in enumerate(directories):
    os.environ["PGM_GAZE_CACHE"] += str(index)
    start = time.perf_counter()
    {}
OUT.write_text(str(time.perf_counter() - start))
"""


def time_command(command: str, data: Path, model: Path) -> tuple[float, float]:
    with TemporaryDirectory() as work_directory:
        paths = {"DATA": data, "MODEL": model, "OUT": Path(work_directory, "out")}
        arguments = shlex.split(command)
        for name, path in paths.items():
            arguments = [argument.replace(name, str(path)) for argument in arguments]
        return run_process([PROGRAM, *arguments], PGM_GAZE_CACHE=f"{work_directory}/cache")


def time_python(code: str, small_input: Path, data: Path, model: Path) -> tuple[float, float]:
    with TemporaryDirectory() as work_directory:
        output_path = Path(work_directory, "seconds")
        command = [
            sys.executable,
            "-c",
            SCRIPT.format(code),
            *map(str, (model, output_path, small_input, data)),
        ]
        peak = run_process(command, PGM_GAZE_CACHE=f"{work_directory}/cache")[1]
        return float(output_path.read_text()), peak


def measure_feature(
    feature: Feature, work_directory: Path, model: Path, warm_up: bool
) -> list[str]:
    write_input, unit, small_size, typical_size = INPUTS[feature.input]
    directories = [
        work_directory / f"{feature.input}-{size}" for size in (small_size, 10 * typical_size)
    ]
    for size, directory in zip((small_size, 10 * typical_size), directories, strict=True):
        if not directory.exists():
            directory.mkdir()
            write_input(size, directory)
    cells = [f"{small_size:,} / {10 * typical_size:,} {unit}"]
    if feature.command and warm_up:
        time_command(feature.command, directories[0], model)  # compiles
    for runs in (
        [
            time_python(feature.python, directories[0], f, model)
            for f in directories
            if feature.python
        ],
        [time_command(feature.command, f, model) for f in directories if feature.command],
    ):
        cells += [" / ".join(f"{seconds:.3g}" for seconds, _ in runs)]
        cells += [" / ".join(f"{peak:.0f}" for _, peak in runs)]
    return cells


@click.command()
@click.argument("prefixes", nargs=-1)
@click.option("--streaming", is_flag=True, help="Instead, 1,000 and 10,000 tiny images.")
def main(prefixes: tuple[str, ...], streaming: bool) -> None:
    """Time the features whose names begin with one of PREFIXES, or all."""
    numpy_seconds, help_seconds = (
        min(run_process(command)[0] for _ in range(9))
        for command in ([sys.executable, "-c", "import numpy"], [PROGRAM, "--help"])
    )
    click.echo(
        f"{describe_machine()}. --help takes {help_seconds:.3f} s: "
        f"{help_seconds / numpy_seconds:.1f} times importing numpy."
    )
    features = STREAMING_FEATURES if streaming else FEATURES
    selected_names = [name for name in features if name.startswith(prefixes or "")]
    with TemporaryDirectory() as work_directory:
        os.environ["PGM_GAZE_CACHE"], model = (
            f"{work_directory}/cache",
            Path(work_directory, "model"),
        )
        pg.AttributeClassifier().fit(pg.sample_attributes(seed=SEED + 1)).save(model)
        rows = [
            [name, *measure_feature(features[name], Path(work_directory), model, not streaming)]
            for name in track_progress(selected_names, "Features")
        ]
    print_table(["", "Small / large", "Python, s", "MB", "Command, s", "MB"], rows)


if __name__ == "__main__":
    main()
