"""The `pgm-gaze attributes` commands, and the options that they share with the experiments."""

from collections import Counter
from collections.abc import Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

import click

import pgm_gaze as pg
from pgm_gaze.attributes.options import (
    BATCH_SIZE,
    FEATURES,
    GAZE_OPTIONS,
    METHODS,
    TEMPLATE_RULES,
    check_options_apply,
)
from pgm_gaze.cli.common import (
    FILE,
    Group,
    add_parallel_options,
    apply_options,
    check_model_output,
    check_table_output,
    combine_options,
    inference_option,
    json_option,
    make_file_stem,
    make_output_option,
    marginals_option,
    seed_option,
)
from pgm_gaze.cli.gaze import drop_first_option, duration_option
from pgm_gaze.exceptions import InputError
from pgm_gaze.reports.attributes import print_scores
from pgm_gaze.reports.printing import print_json

TEST_FRACTION = 0.25
PREDICTION_COLUMNS = "image", "attribute", "probability", "present", "template"

features_option = click.option(
    "--features",
    type=click.Choice(FEATURES),
    default="hog-gist",
    help="The image features; fc6 and dino need the extra 'deep'.",
)
training_options = combine_options(
    features_option,
    click.option(
        "--clusters",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="K|auto",
        help="The number of templates; auto maximizes the silhouette score.  [default: 5]",
    ),
    click.option(
        "--template-rule",
        type=click.Choice(TEMPLATE_RULES),
        help="Select the cells with any gaze, or the fewest with --template-mass.  [default: any]",
    ),
    click.option(
        "--template-mass",
        type=float,
        metavar="FRACTION",
        help="The fraction of the gaze that the rule 'mass' covers.  [default: 0.8]",
    ),
    click.option(
        "--template-blur",
        type=float,
        metavar="FRACTION",
        help="The sigma of the gaze blur, as a fraction of the image's side, not in pixels.  "
        "[default: 0]",
    ),
    inference_option,
    marginals_option,
    drop_first_option,
    duration_option,
    seed_option,
)
model_option = click.option("--model", type=FILE, required=True, help="A model file from `fit`.")


@click.group(cls=Group)
def attributes() -> None:
    """Classify visual attributes, with models trained on labels and gaze.

    DATA is a directory with images/, labels.csv or answers.csv, and fixations.csv; or CUB-GHA.
    """


@attributes.command(epilog="\b\n" + "\n".join(f"{name:7} {text}" for name, text in METHODS.items()))
@click.argument("data")
@make_output_option("MODEL", "The model file to write.")
@click.option("--method", type=click.Choice(list(METHODS)), default="latent", help="See below.")
@click.option("--chains", type=int, help="The number of patch chains of se.  [default: 20]")
@click.option(
    "--portraits",
    is_flag=True,
    help="Store each attribute's mean image and rendered HOG weights in the model, for `show`.",
)
@training_options
@add_parallel_options
@json_option
def fit(data: str, out: Path, as_json: bool, **options: Any) -> None:
    """Fit a model on all of DATA and save it. Print the scores of a refit on a 75/25 split."""
    from sklearn.base import clone

    from pgm_gaze._utils.progress import log_note
    from pgm_gaze.attributes.evaluation import log_unscored_attributes, split_with_both_classes
    from pgm_gaze.datasets.gaze import list_gaze_files

    check_options_apply([options["method"]], options)
    gaze_options = {name: options.pop(name) for name in GAZE_OPTIONS}
    model = apply_options(pg.AttributeClassifier(), options)
    dataset = pg.read_attributes(data, **gaze_options)
    check_model_output(out, "attributes", list_gaze_files(data, dataset))
    for warning in model.fit(dataset).list_warnings():
        log_note(warning)
    try:
        train, test = split_with_both_classes(dataset, TEST_FRACTION, model.seed)
        scores = clone(model).set_params(portraits=False).fit(train).scores(test)
        log_unscored_attributes(model.attributes_, scores)
    except InputError as error:
        log_note(f"there is too little data for held-out scores: {error}")
        scores = {}
    model.save(out)
    if as_json:
        summary = {"attributes": model.attributes_, "skipped": model.skipped_, "scores": scores}
        print_json({"synthetic": dataset.synthetic, **summary, "path": str(out)})
        return
    if scores:
        print_scores(f"Held out: {test}", scores)
    click.echo(f"Saved {out}: {len(model.attributes_)} attributes, fitted on all of the data.")


@attributes.command()
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=Path)
@model_option
@make_output_option("CSV", "The table to write.")
@inference_option
@marginals_option
@add_parallel_options
@json_option
def predict(images: Sequence[Path], model: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Write the columns image,attribute,probability,present,template. No gaze is needed.

    IMAGE is a file or a directory. Unreadable files are reported after the others are written.
    """
    import pandas as pd

    from pgm_gaze._utils.parallel import map_parallel
    from pgm_gaze.attributes.features.image_set import read_image_set
    from pgm_gaze.io.table_writing import write_table
    from pgm_gaze.vision.image_files import list_image_files

    classifier, paths = _load_model(model, options), list_image_files(images)
    check_table_output(out, PREDICTION_COLUMNS, [model, *paths])
    name_counts = Counter(path.name for path in paths)
    names = {p.absolute(): p.name if name_counts[p.name] == 1 else str(p) for p in paths}

    def predict_batch(batch: dict[Any, str]) -> tuple[pd.DataFrame, list[str]]:
        image_set, errors = read_image_set(list(batch), classifier.features)
        return classifier.predict_table(image_set, [batch[p] for p in image_set.images]), errors

    batches = list(map(dict, batched(names.items(), BATCH_SIZE, strict=False)))
    tables, batch_errors = zip(*map_parallel(predict_batch, batches, "Predicting"), strict=True)
    table, errors = pd.concat(tables).round(6), list(chain.from_iterable(batch_errors))
    if len(table):
        write_table(out, table)
    if as_json:
        print_json({"images": len(paths) - len(errors), "unreadable": errors, "path": str(out)})
    elif len(table):
        click.echo(f"Wrote {out}: {len(paths) - len(errors):,} of {len(paths):,} images", err=True)
    if errors:
        raise InputError("\n".join(errors))


@attributes.command()
@click.argument("data")
@model_option
@inference_option
@marginals_option
@add_parallel_options
@json_option
def evaluate(data: str, model: Path, as_json: bool, **options: Any) -> None:
    """Score a model on all of DATA, which should not overlap its training data."""
    from pgm_gaze.attributes.evaluation import log_unscored_attributes

    classifier = _load_model(model, options)
    if options["inference"] and all(map(classifier.is_mixture, classifier.attributes_)):
        raise InputError(
            f"--inference has no effect on the scores of method={classifier.method}: it selects "
            "only the column 'template' of `predict`"
        )
    dataset = pg.read_attributes(data)
    scores = classifier.scores(dataset)
    log_unscored_attributes(classifier.attributes_, scores)
    if as_json:
        print_json({"images": len(dataset), "synthetic": dataset.synthetic, "scores": scores})
    else:
        print_scores(str(dataset), scores)


@attributes.command()
@click.argument("model", type=FILE)
@click.option(
    "-o",
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The output directory.  [default: MODEL's stem, followed by -pictures]",
)
@json_option
def show(model: Path, out: Path | None, as_json: bool) -> None:
    """Plot each attribute's templates; after `fit --portraits`, also its mean image and weights."""
    from pgm_gaze._utils.progress import log_note, track_progress
    from pgm_gaze.plots.attributes import plot_model
    from pgm_gaze.plots.png_files import write_figure_set

    classifier, out = _load_model(model, {}), out or model.with_name(f"{model.stem}-pictures")
    files = {a: f"{make_file_stem(n, a)}.png" for n, a in enumerate(classifier.attributes_, 1)}
    with write_figure_set(out, "attributes show") as write_figure:
        for attribute, file_name in track_progress(files.items(), "Plotting"):
            write_figure(file_name, plot_model(classifier, attribute))
    if not classifier.portraits:
        log_note("the model stores no pixels; fit it with --portraits to plot images and weights")
    elif classifier.features != "hog-gist":
        log_note(f"weights are plotted only for hog-gist features, not for {classifier.features}")
    if as_json:
        print_json({"files": files, "path": str(out)})
    else:
        click.echo(f"Wrote {len(files)} figures to {out}", err=True)


def _load_model(path: Path, options: dict[str, Any]) -> pg.AttributeClassifier:
    model = pg.AttributeClassifier.load(path)
    check_options_apply([model.method], options)
    return apply_options(model, options)
