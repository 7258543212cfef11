"""The command `pgm-gaze solve`, which solves a model in the UAI format."""

from pathlib import Path

import click

from pgm_gaze.cli.common import FILE, Command, json_option
from pgm_gaze.reports.printing import print_json, replace_nonfinite


@click.command(cls=Command)
@click.argument("model", metavar="FILE.uai", type=FILE)
@click.option("--evidence", type=FILE, help="Observed states, in UAI's evidence format.")
@click.option(
    "--task", type=click.Choice(["map", "marginals"]), default="map", help="The inference task."
)
@click.option(
    "--inference", default="auto", metavar="NAME", help="The solver's name, with any options."
)
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="S",
    help="The time limit in seconds, excluding reading and compilation.",
)
@json_option
def solve(
    model: Path,
    evidence: Path | None,
    task: str,
    inference: str,
    time_limit: float | None,
    as_json: bool,
) -> None:
    """Find the best labelling, or the marginals and log Z, of a model in the UAI format."""
    import pgm_gaze as pg
    from pgm_gaze._utils.progress import log_note
    from pgm_gaze.inference.registry import resolve_solver, run_task

    solver, graph = resolve_solver(task, inference), pg.read_uai(model, evidence)
    evidence_path = model.with_name(model.name.removesuffix(".gz") + ".evid")
    if (
        evidence is None
        and evidence_path.is_file()
        and evidence_path.stat().st_size > len("0 \r\n")
    ):
        log_note(f"{evidence_path} is ignored; pass it with --evidence to use it")
    with pg.time_limit(time_limit):
        result = run_task(task, solver, graph)
    fields: dict[str, object] = {"method": result.method or inference}
    fields |= {"exact": result.exact, "converged": result.converged}
    if task == "map":
        if result.exact and not result.feasible:
            raise pg.InfeasibleError(
                f"{model}: its zero potentials and the evidence leave no feasible labelling"
            )
        fields |= {"feasible": result.feasible, "score": replace_nonfinite(result.score)}
        fields |= {"bound": replace_nonfinite(result.bound), "labels": result.labels.tolist()}
    else:
        rows = zip(result.marginals.tolist(), graph.cardinalities, strict=True)
        fields |= {"log_z": result.log_z, "marginals": [row[:count] for row, count in rows]}
    if as_json:
        print_json(fields)
        return
    for name, value in fields.items():
        click.echo(f"{name}:{_format_value(value)}")


def _format_value(value: object) -> str:
    if isinstance(value, bool) or value is None:
        return {True: " yes", False: " no", None: " none"}[value]
    if not isinstance(value, list):
        return f" {value}"
    if isinstance(value[0], list):
        return "".join(
            f"\n  {v}:" + "".join(f" {p:.6g}" for p in row) for v, row in enumerate(value)
        )
    return "".join(f" {label}" for label in value)
