"""`pgm-gaze data`."""

from pathlib import Path

import click

from pgm_gaze.cli.common import Group, json_option, make_output_option, seed_option
from pgm_gaze.reports.printing import print_json

SAMPLE_SIZES = {"scenes": 1000, "gaze": 60, "attributes": 240, "schools": 320, "landscapes": 240}


@click.group(cls=Group)
def data() -> None:
    """Download public data sets, or generate a sample."""


@data.command("fetch")
@click.argument("name")
@click.option("--url", help="The URL of a mirror of the published archive.")
@json_option
def fetch_dataset(name: str, url: str | None, as_json: bool) -> None:
    """Download a data set (abstract-scenes) into the cache, and print its directory.

    Its name then works wherever a command takes DATA. PGM_GAZE_CACHE moves the cache.
    """
    from pgm_gaze.datasets.public import downloads

    directory = downloads.fetch_dataset(name, url)
    if as_json:
        print_json({"name": name, "path": str(directory)})
    else:
        click.echo(directory)


@data.command("sample")
@click.argument("kind", type=click.Choice(list(SAMPLE_SIZES)))
@make_output_option("DIR", "The output directory.", is_directory=True)
@click.option("--size", type=click.IntRange(1, 10**6), help="The number of scenes or images.")
@seed_option
@json_option
def generate_sample(kind: str, out: Path, size: int | None, seed: int, as_json: bool) -> None:
    """Write a synthetic sample, in the layout of a data directory."""
    from pgm_gaze.datasets.synthetic.writing import write_sample

    dataset = write_sample(kind, size or SAMPLE_SIZES[kind], seed, out)
    if as_json:
        print_json({"kind": kind, "synthetic": True, "path": str(out)})
    else:
        click.echo(f"Wrote {dataset} to {out}", err=True)
