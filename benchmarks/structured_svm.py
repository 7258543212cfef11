"""The structured SVM beside pystruct's. The first half of the graphs trains, and the rest tests."""

import pickle
from tempfile import NamedTemporaryFile

import click
import numpy as np

import pgm_gaze as pg
from benchmarks.timing import describe_machine, measure_time, run_peer
from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.io.text_files import PathLike
from pgm_gaze.reports.printing import print_table


def read_graphs(path: PathLike) -> tuple[list[tuple[Floats, ...]], list[Ints]]:
    """Read dense graphs that are concatenated in an .npz, and split them by `n_nodes`."""
    data = np.load(path)
    n = data["n_nodes"]
    nodes, edges = n.cumsum()[:-1], (n * (n - 1) // 2).cumsum()[:-1]
    offsets = {"node_features": nodes, "edges": edges, "edge_features": edges}
    X = list(
        zip(*(np.split(data[name], indices) for name, indices in offsets.items()), strict=True)
    )
    return X, np.split(data["labels"], nodes)


@click.command()
@click.option("--data", required=True, help="graphs.npz")
@click.option("--python", required=True, help="A Python 3.6 that has pystruct.")
def main(data: str, python: str) -> None:
    X, y = read_graphs(data)
    half = len(X) // 2

    def fit_crf() -> pg.CRF:
        return pg.CRF("ssvm", C=0.1, tol=0.017).fit(X[:half], y[:half])

    fit_crf()
    seconds, crf = measure_time(fit_crf, 5)
    our_result = {
        "seconds": seconds,
        "primal": crf.objective_,
        "dual": crf.dual_,
        "accuracy": crf.score(X[half:], y[half:]),
    }
    with NamedTemporaryFile() as file:
        lists = [[part.tolist() for part in sample] for sample in X], [part.tolist() for part in y]
        pickle.dump(lists, file, protocol=3)
        file.flush()
        peer_result = run_peer(python, "pystruct_ssvm.py", file.name)
    click.echo(describe_machine())
    print_table(
        ["Learner", "Seconds", "Times ours", "Primal", "Gap", "Test accuracy"],
        (
            [
                name,
                f"{r['seconds']:.2f}",
                f"{r['seconds'] / seconds:.0f}",
                f"{r['primal']:.1f}",
                f"{1 - r['dual'] / r['primal']:.2%}",
                f"{r['accuracy']:.3f}",
            ]
            for name, r in {"pgm_gaze": our_result, "pystruct": peer_result}.items()
        ),
    )


if __name__ == "__main__":
    main()
