"""`auto` on models of the UAI competitions, against their known answers, reading included.

The directory has `reference.json`, with each model's `best_energy` and `proved_optimal`, and each
model's `.evid` and optionally `.PR` (log10 Z) and `.MAR`.
"""

import json
import resource
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import pgm_gaze as pg
from benchmarks.timing import describe_machine, measure_time
from pgm_gaze.datasets.synthetic.graphs import sample_models
from pgm_gaze.reports.printing import print_table


def solve_model(path: Path, task: str) -> Any:
    evidence = Path(f"{path}.evid")
    with pg.time_limit(10):
        return getattr(pg.solver("auto"), task)(
            pg.read_uai(path, evidence if evidence.exists() else None)
        )


def matches_reference_marginals(path: Path, result: pg.MarginalsResult) -> bool:
    log10_z = float(Path(f"{path}.PR").read_text().split()[1])
    numbers, cardinalities = (
        np.array(Path(f"{path}.MAR").read_text().split()[2:], float),
        pg.read_uai(path).cardinalities,
    )
    reference = np.delete(numbers, np.cumsum(cardinalities + 1) - cardinalities - 1)
    marginals = result.marginals[np.arange(cardinalities.max()) < cardinalities[:, None]]
    return (
        abs(result.log_z / np.log(10) / log10_z - 1) <= 1e-5
        and abs(marginals - reference).max() <= 1e-5
    )


@click.command()
@click.option("--data", required=True, type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    for graph in sample_models(0).values():  # compile what the models will need
        pg.solver("auto", seconds=0.02).map(graph), pg.solver("auto").marginals(graph)
    groups: dict[str, list[tuple[bool, bool, float]]] = {}
    for name, reference in json.loads((data / "reference.json").read_text()).items():
        seconds, best = measure_time(partial(solve_model, data / name, "map"))
        group = (
            "MAP, optimum known" if reference["proved_optimal"] else "MAP, only a best known score"
        )
        groups.setdefault(group, []).append(
            (best.score >= -reference["best_energy"] - 1e-6, best.exact, seconds)
        )
        if not groups[group][-1][0]:
            click.echo(f"{name}: {best.score:.3f}, against {-reference['best_energy']:.3f}")
        if (data / f"{name}.MAR").exists():
            seconds, result = measure_time(partial(solve_model, data / name, "marginals"))
            row = matches_reference_marginals(data / name, result), result.exact, seconds
            groups.setdefault("log Z and marginals", []).append(row)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    click.echo(f"{describe_machine()}; peak memory {peak:.1f} GB")
    tables = {group: np.array(rows) for group, rows in groups.items()}
    print_table(
        ["Task", "Models", "Reached", "Proved", "Median s", "Longest s"],
        (
            [
                group,
                str(len(t)),
                *(f"{n:.0f}" for n in t[:, :2].sum(axis=0)),
                f"{np.median(t[:, 2]):.2f}",
                f"{t[:, 2].max():.1f}",
            ]
            for group, t in tables.items()
        ),
    )


if __name__ == "__main__":
    main()
