"""Compare the solvers' time and error, on generated models or on a directory of UAI files."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

import pgm_gaze as pg
from pgm_gaze.cli.common import Command, json_option, parse_solver_list, seed_option
from pgm_gaze.reports.printing import print_json

if TYPE_CHECKING:
    import pandas as pd

ERROR_LABELS = {"map": "score below the best found", "marginals": "mean error of the marginals"}
MODELS_PER_FAMILY = 2


@click.command(cls=Command)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory of .uai or .uai.gz files, and any .uai.evid.  [default: generated models]",
)
@click.option(
    "--task", type=click.Choice([*ERROR_LABELS, "both"]), default="both", help="The inference task."
)
@click.option(
    "--inference", metavar="NAME[,NAME...]", help="The solvers.  [default: all but pgmpy's]"
)
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    default=3.0,
    help="The time limit in seconds for one solver on one model.",
)
@seed_option
@click.option(
    "-o",
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    default="out",
    help="The output directory for the plots.",
)
@json_option
def main(
    data: Path | None,
    task: str,
    inference: str | None,
    time_limit: float,
    seed: int,
    output_directory: Path,
    as_json: bool,
) -> None:
    """Compare the solvers by time and by error."""
    from pgm_gaze.plots.inference import plot_time_against_error
    from pgm_gaze.plots.png_files import write_figure_set
    from pgm_gaze.reports.inference import print_solver_summary

    if data is not None and seed:
        raise pg.InputError("--seed applies only to generated models; omit it with --data")
    solvers = select_solvers(inference, list(ERROR_LABELS) if task == "both" else [task])
    models = generate_models(seed) if data is None else read_models(data)
    runs = {task: run_solvers(models, task, names, time_limit) for task, names in solvers.items()}
    source = f"{len(models)} synthetic models" if data is None else f"{len(models)} UAI models"
    with write_figure_set(output_directory, "experiment inference") as write_figure:
        for task, table in runs.items():
            figure = plot_time_against_error(table, ERROR_LABELS[task], f"{task}: {source}")
            write_figure(f"inference_{task}.png", figure, dpi=130)
    if as_json:
        records = {
            task: json.loads(table.to_json(orient="records", double_precision=15))
            for task, table in runs.items()
        }
        print_json({"synthetic": data is None, "time_limit": time_limit, "runs": records})
    else:
        for task, table in runs.items():
            click.echo(f"{task}, on {source}. The error is the {ERROR_LABELS[task]}.")
            print_solver_summary(table)
    click.echo(f"Plots are in {output_directory}", err=True)


def select_solvers(text: str | None, tasks: list[str]) -> dict[str, list[str]]:
    """Return the solver names for each task. pgmpy's are opt-in: a time limit cannot stop them."""
    from importlib.util import find_spec

    if text and len(tasks) == 1:
        return {tasks[0]: parse_solver_list(tasks[0], text)}
    excluded = ("pgmpy",) if find_spec("pytoulbar2") else ("pgmpy", "toulbar2")
    defaults = [name for name in pg.solver_names() if not name.startswith(excluded)]
    names = [name.strip() for name in text.split(",")] if text else defaults
    offered_tasks = {name: pg.get_capabilities(pg.solver(name)).tasks for name in names}
    by_task = {task: [n for n in offered_tasks if task in offered_tasks[n]] for task in tasks}
    return {task: task_names for task, task_names in by_task.items() if task_names}


def generate_models(seed: int) -> dict[str, pg.FactorGraph]:
    from pgm_gaze.datasets.synthetic.graphs import sample_models

    return {
        f"{family} {index}": graph
        for index in range(MODELS_PER_FAMILY)
        for family, graph in sample_models(seed * MODELS_PER_FAMILY + index).items()
    }


def read_models(directory: Path) -> dict[str, pg.FactorGraph]:
    models = {}
    for path in sorted([*directory.rglob("*.uai"), *directory.rglob("*.uai.gz")]):
        evidence = path.with_name(path.name.removesuffix(".gz") + ".evid")
        name = path.relative_to(directory).as_posix()
        models[name] = pg.read_uai(path, evidence if evidence.exists() else None)
    if not models:
        raise pg.InputError(f"{directory} contains no .uai or .uai.gz file")
    return models


def run_solvers(
    models: dict[str, pg.FactorGraph], task: str, names: list[str], time_limit: float
) -> pd.DataFrame:
    """Return a row for each model and solver. `error` is NaN where it is unknown or infinite."""
    import numpy as np
    import pandas as pd

    from pgm_gaze._utils.progress import track_progress

    reference = pg.Auto(seconds=max(time_limit, 10))
    table = pd.concat(
        pg.compare_solvers(graph, names, task, time_limit=time_limit, reference=reference).assign(
            model=name
        )
        for name, graph in track_progress(models.items(), task)
    )
    table = table.assign(
        answered=table["score"].notna(),
        exact=table["share_exact"].eq(1),
        error=table["gap"].astype(float).replace(np.inf, np.nan),
    )
    return table[["model", "solver", "status", "answered", "exact", "error", "seconds"]]


if __name__ == "__main__":
    main()
