"""The whole importance experiment, beside a script that only imports and fits the two SVMs."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.timing import describe_machine, run_process
from pgm_gaze.reports.printing import print_table

BASELINE_SCRIPT = """
import sys, numba, networkx, numpy, pandas, sklearn.svm
features = numpy.load(sys.argv[1])
for kind in "semantic", "location":
    sklearn.svm.LinearSVC().fit(features[kind], features["important"])
"""


def save_features(data: str, path: str) -> None:
    import pgm_gaze as pg
    from experiments.importance import SAMPLE_SIZE, split_scenes
    from pgm_gaze.importance.crf.nodes import FEATURES
    from pgm_gaze.importance.encoding import fit_encoding

    train = split_scenes(
        (pg.read_scenes(data) if data else pg.sample_scenes(SAMPLE_SIZE)).described(), None, 0
    )["train"]
    features = {
        kind: build_features(train, fit_encoding(train)).toarray()
        for kind, build_features in FEATURES.items()
    }
    np.savez(path, important=pg.label_importance(train)["important"].to_numpy(bool), **features)


@click.command()
@click.option("--data", default="", help="Abstract Scenes.  [default: the synthetic sample]")
@click.option("--repeats", default=5, show_default=True)
def main(data: str, repeats: int) -> None:
    command = [sys.executable, "-m", "experiments.importance", *["--data", data] * bool(data)]
    with TemporaryDirectory() as directory:
        features = str(Path(directory) / "features.npz")
        save_features(data, features)
        first_run = run_process(command, NUMBA_CACHE_DIR=directory)
        commands = {
            "imports and two SVM fits": [sys.executable, "-c", BASELINE_SCRIPT, features],
            "the experiment": command,
            "with --graph dense": [*command, "--graph", "dense"],
        }
        rounds = [
            [run_process(arguments, NUMBA_CACHE_DIR=directory) for arguments in commands.values()]
            for _ in range(repeats)
        ]
    rows = [
        *zip(commands, np.median(rounds, axis=0), strict=True),
        ("first run, compiling", first_run),
    ]
    baseline_seconds = rows[0][1][0]
    click.echo(
        f"{'Real' if data else 'Synthetic'} scenes; median of {repeats}; {describe_machine()}"
    )
    print_table(
        ["Command", "Seconds", "Times the floor", "Peak MB"],
        ([name, f"{s:.2f}", f"{s / baseline_seconds:.2f}", f"{mb:.0f}"] for name, (s, mb) in rows),
    )


if __name__ == "__main__":
    main()
