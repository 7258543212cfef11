"""MAP on synthetic grids beside PyMaxflow and gco, from the same arrays, construction included."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from tempfile import TemporaryDirectory

import click
import numpy as np

import pgm_gaze as pg
from benchmarks.timing import describe_machine, measure_time, run_process
from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.reports.printing import print_table


def solve_pgm_gaze(unary: Floats, right: Floats, down: Floats) -> Ints:
    name = "graph-cut" if unary.shape[-1] == 2 else "alpha-expansion"
    return pg.solver(name).map(pg.FactorGraph.grid(unary, right, down)).labels


def solve_pymaxflow(unary: Floats, right: Floats, down: Floats) -> Ints:
    import maxflow

    height, width, _ = unary.shape
    graph = maxflow.Graph[float](height * width, 2 * height * width)
    nodes = graph.add_grid_nodes((height, width))
    to_right = np.array([[0, 0, 0], [0, 0, 1], [0, 0, 0]])
    graph.add_grid_edges(nodes, np.pad(right, ((0, 0), (0, 1))), to_right, symmetric=True)
    graph.add_grid_edges(nodes, np.pad(down, ((0, 1), (0, 0))), to_right.T, symmetric=True)
    graph.add_grid_tedges(nodes, unary[..., 0], unary[..., 1])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def solve_gco(unary: Floats, right: Floats, down: Floats) -> Ints:
    from gco import cut_grid_graph

    potts = 1 - np.eye(unary.shape[-1])
    labels = cut_grid_graph(-unary, potts, down, right, n_iter=-1, algorithm="expansion")
    return labels.reshape(unary.shape[:2])


def solve_saved(solver: str, path: str, mode: str) -> None:
    """Load the arrays and warm the solver up. If `mode` is "solve", also solve the full grid."""
    arrays = list(np.load(path).values())
    globals()[solver](arrays[0][:9, :9], arrays[1][:9, :8], arrays[2][:8, :9])
    if mode == "solve":
        globals()[solver](*arrays)


def measure_added_memory(solver: Callable[..., Ints], arrays: Sequence[Floats]) -> float:
    """Return the MB that solving adds to the peak of a process that only loads the arrays."""
    with TemporaryDirectory() as directory:
        np.savez(f"{directory}/grid.npz", *arrays)
        code = "from benchmarks.grids import *; solve_saved(*sys.argv[1:])"
        command = [sys.executable, "-c", code, solver.__name__, f"{directory}/grid.npz"]
        return run_process([*command, "solve"])[1] - run_process([*command, "load"])[1]


@click.command()
@click.option("--seeds", default="11,12,13", show_default=True)
def main(seeds: str) -> None:
    from pgm_gaze.datasets.synthetic.graphs import sample_segmentation

    rows = []
    for height, width, n_states in [
        (200, 200, 2),
        (600, 800, 2),
        (2000, 2000, 2),
        (256, 256, 8),
        (400, 500, 8),
    ]:
        peer, times, gaps = solve_pymaxflow if n_states == 2 else solve_gco, [], []
        for seed in map(int, seeds.split(",")):
            arrays, repeats = (
                sample_segmentation(height, width, n_states, seed),
                3 if height * width * n_states > 5e5 else 15,
            )
            solve_pgm_gaze(*arrays)
            (seconds, labels), (peer_seconds, peer_labels) = (
                measure_time(partial(s, *arrays), repeats) for s in (solve_pgm_gaze, peer)
            )
            graph = pg.FactorGraph.grid(*arrays)
            times.append((seconds, peer_seconds))
            gaps.append(graph.score(labels) / graph.score(peer_labels) - 1)
        (seconds, peer_seconds), ratios = np.median(times, axis=0), [b / a for a, b in times]
        memory = " / ".join(
            f"{measure_added_memory(solver, arrays):.0f}" for solver in (solve_pgm_gaze, peer)
        )
        ranges = f"{min(ratios):.1f} to {max(ratios):.1f}", f"{min(gaps):+.4%} to {max(gaps):+.4%}"
        rows.append(
            [
                f"{height}x{width}, {n_states} labels",
                peer.__name__.removeprefix("solve_"),
                f"{1e3 * seconds:.1f} / {1e3 * peer_seconds:.1f}",
                *ranges,
                memory,
            ]
        )
    click.echo(describe_machine())
    print_table(
        ["Grid", "Peer", "ms, ours / peer", "Times as fast", "Our score", "MB, ours / peer"], rows
    )


if __name__ == "__main__":
    main()
