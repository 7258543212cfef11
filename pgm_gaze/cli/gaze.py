"""`pgm-gaze gaze`, and the options of every command that reads fixations."""

import glob
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from pgm_gaze.cli.common import (
    DIRECTORY,
    FILE,
    POSITIVE,
    Group,
    add_parallel_options,
    combine_options,
    json_option,
    make_output_option,
)
from pgm_gaze.exceptions import InputError
from pgm_gaze.gaze.options import (
    DISPERSION,
    MILLISECONDS,
    MIN_DURATION_MS,
    ORIGINS,
    ROLES,
    UNITS,
    ConversionOptions,
)
from pgm_gaze.reports.printing import print_json

drop_first_option = click.option(
    "--drop-first", is_flag=True, help="Leave out each trial's first fixation."
)
duration_option = click.option(
    "--weight-by-duration", is_flag=True, help="Longer fixations count more."
)
gaze_options = combine_options(
    drop_first_option,
    duration_option,
    click.option(
        "--blur",
        type=POSITIVE,
        metavar="PIXELS",
        help="The heat maps' sigma.  [default: 3% of the image's longer side]",
    ),
    click.option("--blur-degrees", type=POSITIVE, metavar="DEGREES", help="The same in degrees."),
    click.option(
        "--pixels-per-degree",
        type=POSITIVE,
        metavar="PIXELS",
        help="Of the images, where the data does not state it.",
    ),
)


@click.group(cls=Group)
def gaze() -> None:
    """Convert eye trackers' exports, and draw fixations."""


def _parse_columns(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> dict[str, str]:
    if malformed := [text for text in texts if not text.partition("=")[2]]:
        raise click.BadParameter(f"{malformed[0]!r} must be ROLE=NAME, as in x=GazeX")
    return dict(text.split("=", 1) for text in texts)


@gaze.command()
@click.argument("exports", metavar="EXPORT...", nargs=-1, required=True, type=FILE)
@make_output_option("CSV", "The fixation table to write.")
@click.option("--append", is_flag=True, help="Add to that table, as for one export an image.")
@click.option("--image", metavar="NAME", help="The one image that was shown.")
@click.option("--trials", type=FILE, help="A trial log: viewer,image,start,end.")
@click.option("--viewer", metavar="ID", help="[default: the export's, or its file name]")
@click.option("--screen", metavar="WxH", help="The screen's size in pixels.")
@click.option("--images", type=DIRECTORY, help="The images.  [default: images/ beside the output]")
@click.option(
    "--placement",
    metavar="HOW",
    help="Of the image on the screen: centre, fit, stretch or LEFT,TOP,WIDTH,HEIGHT.",
)
@click.option("--camera", metavar="WxH", help="The image is a frame of the head-worn camera.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=_parse_columns,
    metavar="ROLE=NAME",
    help=f"The column for one of: {', '.join(ROLES)}. With time, rows are raw samples.",
)
@click.option("--units", type=click.Choice(UNITS), help="Of x and y.  [default: screen pixels]")
@click.option("--origin", type=click.Choice(ORIGINS), help="Of x and y.  [default: top-left]")
@click.option("--time-unit", type=click.Choice(list(MILLISECONDS)), help="Of the table's times.")
@click.option(
    "--dispersion",
    type=POSITIVE,
    default=DISPERSION,
    help="Samples: a fixation's largest dispersion, in pixels.",
)
@click.option(
    "--shortest",
    type=POSITIVE,
    default=MIN_DURATION_MS,
    help="Samples: its minimum duration, in ms.",
)
@click.option("--screen-cm", type=POSITIVE, help="The screen's width, for a blur in degrees.")
@click.option("--distance-cm", type=POSITIVE, help="From the eyes to the screen, likewise.")
@drop_first_option
@click.option("--keep-invalid", is_flag=True, help="Write what is left out too, with valid = 0.")
@json_option
def convert(
    exports: Sequence[Path], out: Path, append: bool, as_json: bool, **options: Any
) -> None:
    """Turn exports into the fixation table, in image pixels.

    Gazepoint, Tobii, EyeLink, Pupil Labs, SMI, BIDS and jsPsych files are recognised. For any other
    table, name its columns.
    """
    from pgm_gaze.datasets.directories import check_table_name
    from pgm_gaze.gaze.convert import read_fixations
    from pgm_gaze.gaze.table_writing import write_fixations
    from pgm_gaze.gaze.validity import EXCLUSIONS, format_exclusions
    from pgm_gaze.io.outputs import check_outputs

    if not options["images"] and (out.parent / "images").is_dir():
        options["images"] = out.parent / "images"
    image_paths = options["images"].rglob(glob.escape(out.name)) if options["images"] else []
    # Whether an existing table can be generated again is known only after the conversion.
    check_outputs(
        [out], lambda _: True, [*exports, options["trials"], options["image"], *image_paths]
    )
    check_table_name(out)
    fixations, counts = read_fixations(exports, ConversionOptions(**options))
    files = counts.to_dict("records")
    for file in files:
        exclusions = format_exclusions(file)
        click.echo(
            f"{file['file']} ({file['format']}): {file['read']:,} fixations read, "
            f"{file['kept']:,} kept{', ' * bool(exclusions)}{exclusions}",
            err=True,
        )
    row_count = write_fixations(
        out, fixations, exports, append=append, keep_invalid=options["keep_invalid"]
    )
    if as_json:
        totals = {key: sum(file[key] for file in files) for key in ["read", "kept", *EXCLUSIONS]}
        print_json({**totals, "written": row_count, "files": files, "path": str(out)})
    else:
        click.echo(f"Wrote {out}. See it with: pgm-gaze gaze show {out.parent} -o DIR", err=True)


@gaze.command()
@click.argument("data")
@make_output_option("DIR", "The directory for the figures.", is_directory=True)
@click.option("--image", "names", multiple=True, metavar="NAME", help="Only this one; may repeat.")
@gaze_options
@add_parallel_options
@json_option
def show(data: str, out: Path, names: Sequence[str], as_json: bool, **options: Any) -> None:
    """Draw the fixations and their heat map over each image, as STEM.png.

    DATA is a directory with images/ and fixations.csv, OSIE or CUB-GHA.
    """
    from pgm_gaze._utils.parallel import map_parallel
    from pgm_gaze.datasets.gaze import list_gaze_files, read_gaze
    from pgm_gaze.io.outputs import check_outputs
    from pgm_gaze.plots.gaze import plot_gaze
    from pgm_gaze.plots.png_files import is_png_from, write_png
    from pgm_gaze.vision.image_files import get_output_stems

    gaze_data = read_gaze(data, **options)
    all_names = gaze_data.names.tolist()
    if unknown := [name for name in names if name not in all_names]:
        raise InputError(f"{data} has no image {unknown[0]!r}; its first is {all_names[0]!r}")
    selection = (
        gaze_data[[all_names.index(name) for name in dict.fromkeys(names)]]
        if names
        else gaze_data.fixated()
    )
    # From all names, so that an image's output does not depend on --image.
    stems = dict(zip(all_names, get_output_stems(all_names, [".png"]), strict=True))
    output_paths = [out / f"{stems[name]}.png" for name in selection.names]
    check_outputs(output_paths, partial(is_png_from, "gaze show"), list_gaze_files(data, gaze_data))
    absolute_paths = [path.absolute() for path in output_paths]

    def draw_image(index: int) -> None:
        write_png(absolute_paths[index], plot_gaze(selection, index), "gaze show")

    list(map_parallel(draw_image, range(len(selection)), "Drawing"))
    if as_json:
        print_json(
            {"images": len(selection), "fixations": len(selection.fixations), "path": str(out)}
        )
    else:
        click.echo(f"Drew {selection} into {out}", err=True)
