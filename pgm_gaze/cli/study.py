"""`pgm-gaze study`."""

import math
from collections.abc import Sequence
from pathlib import Path

import click

from pgm_gaze.cli.common import DIRECTORY, FILE, Group, json_option, make_output_option, seed_option
from pgm_gaze.exceptions import InputError, import_extra
from pgm_gaze.reports.printing import print_json, print_table

COUNT = click.IntRange(0, 10**6)

plan_argument = click.argument("plan", type=Path)


@click.group(cls=Group)
def study() -> None:
    """Record where viewers look while they answer questions about images.

    PLAN is the directory that `plan` wrote, or its plan.toml.
    """


@study.command("plan")
@click.argument("images", type=DIRECTORY)
@click.option("--scores", type=FILE, help="A table with a column per attribute, or from `predict`.")
@click.option("--attribute", "attributes", multiple=True, metavar="NAME", help="Repeatable.")
@make_output_option("DIR", "The study's directory.", is_directory=True)
@click.option(
    "--source",
    type=click.Choice(["gazepoint", "mouse"]),
    default="gazepoint",
    help="The gaze source.",
)
@click.option("--positive", type=COUNT, default=30, help="Images with the highest scores.")
@click.option("--negative", type=COUNT, default=18, help="Images with the lowest scores.")
@click.option("--doubtful", type=COUNT, default=12, help="Images nearest to the boundary.")
@click.option("--boundary", type=float, help="The score between yes and no.  [default: 0.5 or 0]")
@seed_option
@json_option
def create_plan(
    images: Path,
    scores: Path | None,
    attributes: Sequence[str],
    out: Path,
    source: str,
    boundary: float | None,
    seed: int,
    as_json: bool,
    **counts: int,
) -> None:
    """Select each attribute's images from the directory IMAGES, and write a plan that you can edit.

    Without --scores, they are selected at random for each --attribute.
    """
    from pgm_gaze.study.plan import write_plan
    from pgm_gaze.study.protocol import Protocol
    from pgm_gaze.study.selection import select_items

    item_counts = counts["positive"], counts["negative"], counts["doubtful"]
    if boundary is not None and not math.isfinite(boundary):
        raise InputError("--boundary must be a finite number")
    items = select_items(images, scores, attributes, item_counts, boundary, seed)
    write_plan(out, images, items, Protocol(source, seed=seed))
    names = items["attribute"].unique().tolist()
    if as_json:
        print_json({"attributes": names, "items": len(items), "path": str(out)})
        return
    click.echo(
        f"Wrote {out}: {len(items):,} items for {len(names)} attributes. Edit plan.toml and the "
        f"consent text in instructions.txt, then: pgm-gaze study run {out}",
        err=True,
    )


@study.command("run")
@plan_argument
@click.option("--port", type=click.IntRange(0, 65535), default=8642, help="0 selects a free port.")
def run_study(plan: Path, port: int) -> None:
    """Serve the study to a browser on this computer, until Ctrl-C. It prints the address."""
    for module in "flask", "waitress":
        import_extra(module, "study")
    from pgm_gaze.study.plan import read_plan
    from pgm_gaze.study.server import HOST, open_server

    with open_server(read_plan(plan), port) as server:
        click.echo(f"http://{HOST}:{server.getsockname()[1]}/")
        click.echo("Open that address in a browser. Ctrl-C stops, and loses nothing.", err=True)
        server.run()
    click.echo(f"For each viewer's quality: pgm-gaze study report {plan}", err=True)


@study.command("report")
@plan_argument
@json_option
def report_quality(plan: Path, as_json: bool) -> None:
    """Show each viewer's quality, and update the tables from the recordings."""
    from pgm_gaze.study.plan import RECORDINGS, find_settings_file
    from pgm_gaze.study.report import check_tables, write_report

    directory = find_settings_file(plan).parent
    if not (directory / RECORDINGS).is_dir():
        raise InputError(f"{directory} has no {RECORDINGS}/")
    check_tables(directory)
    quality = write_report(directory)
    rows = quality.astype(object).where(quality.notna(), None).to_dict("records")
    if as_json:
        print_json({"viewers": rows, "path": str(directory)})
        return
    if not rows:
        click.echo("The study has no viewers.")
        return

    def format_cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.3f}".rstrip("0").rstrip(".")
        return "" if value is None else str(value)

    print_table(
        [name.replace("_", " ") for name in quality],
        ([*map(format_cell, row.values())] for row in rows),
    )
