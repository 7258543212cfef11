"""`pgm-gaze fixation`: fit, apply and evaluate the fixation model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from pgm_gaze.cli.common import (
    DIRECTORY,
    Group,
    add_parallel_options,
    apply_options,
    check_model_output,
    combine_options,
    inference_option,
    json_option,
    make_output_option,
    marginals_option,
    seed_option,
)
from pgm_gaze.cli.gaze import gaze_options
from pgm_gaze.exceptions import InputError
from pgm_gaze.fixation.options import FEATURES, TEST_FRACTION
from pgm_gaze.io.model_schema import FIXATION_WEIGHTS, encode_record
from pgm_gaze.reports.fixation import print_scores, summarize_data
from pgm_gaze.reports.printing import print_json

PREDICT_COMMAND = "fixation predict"
MAP_SUFFIXES = ".npy", ".png", ".region.png"

model_options = combine_options(
    click.option(
        "--features",
        type=click.Choice(FEATURES),
        default="judd",
        help="The features of the unary model; dino requires the extra 'deep'.",
    ),
    click.option(
        "--surround/--no-surround",
        default=True,
        help="Add blurred copies of the features to the SVM's input; only for judd.",
    ),
)
model_option = click.option(
    "--model", metavar="judd|dino|FILE", help="A shipped model, or one from `fit`.  [default: judd]"
)


@click.group(cls=Group)
def fixation() -> None:
    """Predict where people fixate in an image.

    DATA is a directory with images/ and fixations.csv, OSIE or CUB-GHA.
    """


@fixation.command()
@click.argument("data_path", metavar="DATA")
@make_output_option("MODEL", "The model file to write.")
@model_options
@inference_option
@marginals_option
@gaze_options
@seed_option
@add_parallel_options
@json_option
def fit(data_path: str, out: Path, as_json: bool, **options: Any) -> None:
    """Score a model on a held-out fifth of DATA, then fit it on all of DATA and save it."""
    from pgm_gaze.datasets.gaze import list_gaze_files, read_gaze
    from pgm_gaze.fixation.evaluation import evaluate_predictions
    from pgm_gaze.fixation.model import FixationCRF

    parameters = {name: options.pop(name) for name in FixationCRF().get_params() if name in options}
    model = apply_options(FixationCRF(), parameters)
    data = read_gaze(data_path, **options)
    check_model_output(out, "fixation", list_gaze_files(data_path, data))
    data = data.fixated()
    train, test = data.split(1 - TEST_FRACTION, TEST_FRACTION, seed=model.seed)
    model.fit(train)
    result = evaluate_predictions(test, model, centre_bias=model.centre_bias_, seed=model.seed)
    model.fit(data).save(out)
    if as_json:
        weights = encode_record(FIXATION_WEIGHTS, model.weights_)
        print_json({**summarize_data(test), **result, "weights": weights, "path": str(out)})
        return
    click.echo(f"Held out: {test}")
    print_scores(result)
    click.echo(f"Saved {out}, refitted on all {len(data):,} images.")


@fixation.command()
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=Path)
@model_option
@make_output_option("DIR", "The directory for the maps.", is_directory=True)
@inference_option
@marginals_option
@add_parallel_options
@json_option
def predict(
    images: Sequence[Path], model: str | None, out: Path, as_json: bool, **options: Any
) -> None:
    """Write STEM.npy (the density), STEM.png (an overlay) and STEM.region.png (the MAP).

    An IMAGE may be a directory. Unreadable images are reported after the others are processed.
    """
    import numpy as np

    from pgm_gaze._utils.parallel import map_parallel
    from pgm_gaze.fixation.model import FixationCRF
    from pgm_gaze.io.outputs import check_outputs, write_array, write_directory_atomically
    from pgm_gaze.plots.gaze import draw_overlay
    from pgm_gaze.plots.png_files import write_png
    from pgm_gaze.vision.image_files import get_output_stems, list_image_files
    from pgm_gaze.vision.images import read_image

    fitted, paths = (
        apply_options(FixationCRF.load(model or "judd"), options),
        list_image_files(images),
    )
    stems = dict(zip(paths, get_output_stems(paths, MAP_SUFFIXES), strict=True))
    output_paths = [out / f"{stem}{suffix}" for stem in stems.values() for suffix in MAP_SUFFIXES]
    check_outputs(output_paths, _is_predicted_map, paths)
    output_directory = out.absolute()

    def write_maps(task: tuple[Path, str]) -> str:
        """Return the error message if the image cannot be read."""
        path, stem = task
        directory, stem = (output_directory / stem).parent, Path(stem).name
        try:
            image = read_image(path)
        except InputError as error:
            return str(error)
        density, region = fitted.gaze_maps(image)
        with write_directory_atomically(directory, _is_predicted_map) as staging_directory:
            write_array(staging_directory / f"{stem}.npy", density)
            write_png(
                staging_directory / f"{stem}.png", draw_overlay(image, density), PREDICT_COMMAND
            )
            write_png(
                staging_directory / f"{stem}.region.png", region * np.uint8(255), PREDICT_COMMAND
            )
        return ""

    tasks = [(path.absolute(), stem) for path, stem in stems.items()]
    messages = list(map_parallel(write_maps, tasks, "Predicting"))
    written = [str(path) for path, message in zip(paths, messages, strict=True) if not message]
    errors = list(filter(None, messages))
    if as_json:
        print_json({"written": written, "unreadable": errors, "path": str(out)})
    elif written:
        click.echo(
            f"Wrote the maps of {len(written):,} of {len(paths):,} images to {out}", err=True
        )
    if errors:
        raise InputError("\n".join(errors))


@fixation.command()
@click.argument("data_path", metavar="DATA")
@model_option
@click.option("--maps", type=DIRECTORY, help="Score another tool's STEM.npy or STEM.png instead.")
@inference_option
@marginals_option
@gaze_options
@seed_option
@add_parallel_options
@json_option
def evaluate(
    data_path: str,
    model: str | None,
    maps: Path | None,
    inference: str | None,
    marginals: str | None,
    seed: int,
    as_json: bool,
    **options: Any,
) -> None:
    """Score a model, a directory of maps or both on DATA, which must be held out from them."""
    from pgm_gaze._utils.progress import log_note
    from pgm_gaze.datasets.gaze import read_gaze
    from pgm_gaze.datasets.public.osie import is_osie
    from pgm_gaze.fixation.evaluation import evaluate_predictions
    from pgm_gaze.fixation.map_files import find_map_files
    from pgm_gaze.fixation.model import FixationCRF

    if maps and not model and (inference or marginals):
        raise InputError("--inference and --marginals have no effect on --maps without --model")
    solvers = {"inference": inference, "marginals": marginals}
    fitted = (
        None if maps and not model else apply_options(FixationCRF.load(model or "judd"), solvers)
    )
    data = read_gaze(data_path, **options).fixated()
    if fitted and (model or "judd") in FEATURES and is_osie(data.images):
        log_note("the shipped models were fitted on OSIE, so these are not held-out scores")
    result = evaluate_predictions(
        data, fitted, find_map_files(maps, data) if maps else [], seed=seed
    )
    if as_json:
        print_json({**summarize_data(data), **result})
        return
    click.echo(data)
    print_scores(result)


def _is_predicted_map(path: Path) -> bool:
    """An array has no metadata, so the PNG files that were written with it identify it."""
    from pgm_gaze.plots.png_files import is_png_from

    is_array = path.suffix == ".npy"
    png_paths = [path.with_suffix(suffix) for suffix in MAP_SUFFIXES[1:]] if is_array else [path]
    return any(
        png_path.is_file() and is_png_from(PREDICT_COMMAND, png_path) for png_path in png_paths
    )
