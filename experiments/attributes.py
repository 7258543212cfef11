"""Compare the attribute methods, as in Murrugarra-Llerena and Kovashka (WACV 2017)."""

from pathlib import Path
from typing import Any

import click

import pgm_gaze as pg
from pgm_gaze.attributes.options import (
    GAZE_OPTIONS,
    GAZE_REQUIRED_METHODS,
    METHODS,
    MIXTURE_METHODS,
    PREDICTED_MASK_METHODS,
    check_options_apply,
    list_methods_using,
)
from pgm_gaze.cli.attributes import training_options
from pgm_gaze.cli.common import (
    Command,
    add_parallel_options,
    apply_options,
    figures_option,
    json_option,
    make_file_stem,
)
from pgm_gaze.exceptions import check_choice
from pgm_gaze.reports.attributes import print_method_comparison
from pgm_gaze.reports.printing import print_json, print_synthetic_notice

COMPARISONS = ("AP", "wi"), ("F", "wi"), ("AP", "re"), ("AP", "centre"), ("AP", "cls")
TIMED_CHAIN_COUNTS = 5, 20, 80  # of "se", in the plot of time against F
PLOTTED_ATTRIBUTE_COUNT = 4


@click.command(cls=Command)
@click.option(
    "--data",
    metavar="PATH",
    help="CUB-GHA, or a directory with images/, labels.csv and fixations.csv.  "
    "[default: synthetic]",
)
@click.option(
    "--method",
    metavar="NAME[,NAME...]",
    help=f"Any of {', '.join(METHODS)}.  [default: all that the data supports]",
)
@click.option(
    "--splits", type=click.IntRange(1), default=5, help="The number of splits, seeded from --seed."
)
@click.option(
    "--each", "class_size", type=click.IntRange(2), default=30, help="Training images per class."
)
@training_options
@figures_option
@add_parallel_options
@json_option
def main(
    data: str | None,
    method: str | None,
    splits: int,
    class_size: int,
    out: Path | None,
    as_json: bool,
    seed: int,
    **options: Any,
) -> None:
    """Train each method on 60 images per attribute, and compare them over repeated splits."""
    from pgm_gaze._utils.parallel import map_parallel
    from pgm_gaze._utils.progress import log_note, track_progress
    from pgm_gaze.attributes import evaluation

    methods = list(dict.fromkeys(name.strip() for name in method.split(","))) if method else []
    for name in methods:
        check_choice("method", name, METHODS)
    gaze_options = {name: options.pop(name) for name in GAZE_OPTIONS}
    apply_options(pg.AttributeClassifier(), options)  # checks the solvers before the data is read
    dataset = (
        pg.read_attributes(data, **gaze_options) if data else pg.sample_attributes(**gaze_options)
    )
    unsupported = ("latent", *GAZE_REQUIRED_METHODS) if dataset.fixations.empty else ()
    methods = methods or [name for name in METHODS if name not in unsupported]
    check_options_apply(methods, options | gaze_options)
    plots_templates = out and "latent" in methods
    if options["inference"] and set(methods) <= set(MIXTURE_METHODS) and not plots_templates:
        raise pg.InputError(
            f"--inference has no effect on the scores of method={','.join(methods)}"
        )
    for name in methods:  # features are extracted once, outside the timed fits
        build_model(name, options, seed).precompute_features(dataset)
    output_directory = out and out.absolute()

    def run_split(split_seed: int) -> tuple[dict[str, dict[str, Any]], list[str]]:
        """Return the metrics by method and attribute, and the models' warnings."""
        train, test = evaluation.split_balanced(dataset, class_size, split_seed)
        models = {name: build_model(name, options, split_seed) for name in methods}
        scores = {
            name: evaluation.fit_and_score(model, train, test)
            for name, model in track_progress(models.items(), "Methods")
        }
        if options["features"] == "dino":
            scores["cls"] = evaluation.score_class_token(train, test, split_seed)
        if output_directory and split_seed == seed:
            write_figures(models, scores, train, test, output_directory)
        return scores, [warning for model in models.values() for warning in model.list_warnings()]

    seeds = range(seed, seed + splits)
    scores, warnings = zip(*map_parallel(run_split, seeds, "Splits"), strict=True)
    for warning in dict.fromkeys(text for split_warnings in warnings for text in split_warnings):
        log_note(warning)
    result = {
        "synthetic": dataset.synthetic,
        "features": options["features"],
        "splits": splits,
        **evaluation.summarize_results(scores, COMPARISONS),
    }
    if as_json:
        print_json(result)
    else:
        print_synthetic_notice(dataset.synthetic, "CUB-GHA or a directory of labelled images")
        click.echo(f"{options['features']} features; means over {splits} splits by group.")
        print_method_comparison(result)
        click.echo("Coverage is the fraction of the cells in a mask; seconds are per attribute.")
    click.echo(f"Figures are in {out}" if out else "Add '-o DIR' for figures.", err=True)


def build_model(method: str, options: dict[str, Any], seed: int) -> pg.AttributeClassifier:
    """Build an unfitted model with those of `options` that have an effect on `method`."""
    applicable = {n: v for n, v in options.items() if method in list_methods_using(n, options)}
    return apply_options(pg.AttributeClassifier(method, seed=seed), applicable)


def write_figures(
    models: dict[str, pg.AttributeClassifier],
    scores: dict[str, dict[str, dict[str, float]]],
    train: pg.AttributeData,
    test: pg.AttributeData,
    output_directory: Path,
) -> None:
    """Plot the models of one split. The attributes are evenly spaced, not selected by result."""
    from sklearn.base import clone

    from pgm_gaze.attributes.evaluation import fit_and_score
    from pgm_gaze.plots import attributes as plots
    from pgm_gaze.plots.png_files import write_figure_set

    timed = {name.upper(): scores[name] for name in ("mt", "mtp") if name in scores}
    for count in TIMED_CHAIN_COUNTS if "se" in models else ():
        model = clone(models["se"]).set_params(chains=count)
        timed[f"SE, {count} chains"] = fit_and_score(model, train, test)
    step = -(-len(train.attributes) // PLOTTED_ATTRIBUTE_COUNT)
    with write_figure_set(output_directory, "experiment attributes") as write_figure:
        if timed:
            write_figure(
                "time_against_f.png", plots.plot_time_against_f(timed, train.synthetic), dpi=130
            )
        for number, attribute in list(enumerate(train.attributes, 1))[::step]:
            for method in (name for name in models if attribute in scores[name]):
                model, stem = models[method], f"{make_file_stem(number, attribute)}_{method}"
                is_latent = method == "latent" and model.is_mixture(attribute)
                if is_latent or method in ("st", "mt"):
                    write_figure(
                        f"{stem}_templates.png", plots.plot_templates(model, train, attribute)
                    )
                if is_latent or method in PREDICTED_MASK_METHODS:
                    write_figure(
                        f"{stem}_maps.png", plots.plot_predicted_gaze(model, test, attribute)
                    )


if __name__ == "__main__":
    main()
