"""Exact MAP on many small dense binary graphs, beside toulbar2 and pgmpy.

Every solver starts from the same numpy arrays, and building its model is timed. Imports and
compilation are not.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import click
import numpy as np

import pgm_gaze as pg
from benchmarks.timing import describe_machine, measure_time
from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.reports.printing import print_table

type Graphs = list[tuple[Floats, Ints, Floats]]
type Labels = Sequence[Ints | list[int]]


def sample_dense_graphs(count: int, seed: int) -> Graphs:
    """6 to 18 nodes, N(0, 1) unaries, and Potts weights of variance 0.25, as full tables."""
    rng, graphs = np.random.default_rng(seed), []
    for n in rng.integers(6, 19, count):
        edges = np.column_stack(np.triu_indices(n, 1))
        tables = rng.normal(0, 0.5, (len(edges), 1, 1)) * np.eye(2)
        graphs.append((rng.normal(size=(n, 2)), edges, tables))
    return graphs


def solve_batch(graphs: Graphs) -> Labels:
    return pg.Enumeration().map(pg.FactorGraph.pairwise(*zip(*graphs, strict=True))).labels


def solve_individually(graphs: Graphs) -> Labels:
    return [pg.Enumeration().map(pg.FactorGraph.pairwise(*graph)).labels for graph in graphs]


def solve_toulbar2(graphs: Graphs) -> Labels:
    import pytoulbar2

    labels = []
    for unary, edges, tables in graphs:
        problem = pytoulbar2.CFN(resolution=7)
        for variable, costs in enumerate((-unary).tolist()):
            problem.AddVariable(str(variable), range(2))
            problem.AddFunction([variable], costs)
        for scope, costs in zip(edges.tolist(), (-tables).reshape(-1, 4).tolist(), strict=True):
            problem.AddFunction(scope, costs)
        labels.append(problem.Solve()[0])
    return labels


def solve_pgmpy(graphs: Graphs) -> Labels:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        from pgmpy.factors.discrete import DiscreteFactor
        from pgmpy.inference import VariableElimination
        from pgmpy.models import DiscreteMarkovNetwork

    labels = []
    for unary, edges, tables in graphs:
        nodes, pairs = list(range(len(unary))), edges.tolist()
        network = DiscreteMarkovNetwork(pairs)
        network.add_factors(
            *(DiscreteFactor([v], [2], row) for v, row in enumerate(np.exp(unary))),
            *(DiscreteFactor(e, [2, 2], t) for e, t in zip(pairs, np.exp(tables), strict=True)),
        )
        best = VariableElimination(network).map_query(nodes, show_progress=False)
        labels.append([best[node] for node in nodes])
    return labels


@click.command()
@click.option("--count", default=10_000, show_default=True)
@click.option("--seed", default=1, show_default=True)
def main(count: int, seed: int) -> None:
    graphs = sample_dense_graphs(count, seed)
    batch = pg.FactorGraph.pairwise(*zip(*graphs, strict=True))
    solvers: dict[str, tuple[Callable[[Graphs], Labels], int]] = {
        "pgm_gaze, one call": (solve_batch, 5),
        "pgm_gaze, a call for each graph": (solve_individually, 1),
        "toulbar2": (solve_toulbar2, 1),
        "pgmpy variable elimination": (solve_pgmpy, 1),
    }
    results = {}
    for name, (solve, repeats) in solvers.items():
        solve(graphs[:20])
        seconds, labels = measure_time(partial(solve, graphs), repeats)
        results[name] = seconds, batch.score(labels)
    our_seconds, our_scores = results["pgm_gaze, one call"]
    click.echo(f"{count:,} graphs; {describe_machine()}")
    print_table(
        ["Solver", "Seconds", "Times ours", "Largest score gap"],
        (
            [name, f"{s:.3f}", f"{s / our_seconds:.0f}", f"{np.abs(scores - our_scores).max():.1g}"]
            for name, (s, scores) in results.items()
        ),
    )


if __name__ == "__main__":
    main()
