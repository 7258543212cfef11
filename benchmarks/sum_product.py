"""50 sweeps of sum-product on synthetic binary grids, beside PGMax once it is compiled."""

from functools import partial
from tempfile import TemporaryDirectory

import click
import numpy as np

import pgm_gaze as pg
from benchmarks.timing import describe_machine, measure_time, run_peer
from pgm_gaze._utils.array_types import Floats
from pgm_gaze.datasets.synthetic.graphs import sample_segmentation
from pgm_gaze.reports.printing import print_table

CONVERGENCE_ROUNDS = 11  # of 50 sweeps, for PGMax to converge


def compute_marginals(
    arrays: tuple[Floats, Floats, Floats], **options: float
) -> pg.MarginalsResult:
    return pg.solver("bp", **options).marginals(pg.FactorGraph.grid(*arrays))


@click.command()
@click.option("--python", required=True, help="An interpreter that has PGMax.")
def main(python: str) -> None:
    rows = []
    for height, width, seed in [(200, 200, 11), (200, 200, 12), (200, 200, 13), (600, 800, 11)]:
        arrays = sample_segmentation(height, width, 2, seed)
        converged = compute_marginals(arrays, max_sweeps=5000)
        seconds, _ = measure_time(partial(compute_marginals, arrays, max_sweeps=50, tolerance=0), 7)
        with TemporaryDirectory() as directory:
            files = f"{directory}/grid.npz", f"{directory}/marginals.npy"
            np.savez(files[0], *arrays)
            peer = run_peer(python, "pgmax_grid.py", *files, str(CONVERGENCE_ROUNDS))
            gap = np.abs(np.load(files[1]) - converged.marginals).max()
        times = (
            f"{1e3 * seconds:.1f}",
            f"{1e3 * peer['sweeps']:.0f}",
            f"{peer['sweeps'] / seconds:.0f}",
        )
        rows.append(
            [f"{height}x{width}, seed {seed}", *times, f"{peer['construction']:.1f}", f"{gap:.1g}"]
        )
    click.echo(describe_machine())
    header = ["Grid", "Ours with construction, ms", "PGMax without, ms", "Times as fast"]
    print_table([*header, "PGMax's construction, s", "Largest gap at convergence"], rows)


if __name__ == "__main__":
    main()
