"""Fixation prediction (after Judd et al., 2009): the CRF, its ablation and the baselines."""

from copy import copy
from pathlib import Path
from typing import Any

import click

import pgm_gaze as pg
from pgm_gaze.cli.common import (
    Command,
    add_parallel_options,
    figures_option,
    json_option,
    parse_solver_list,
    seed_option,
)
from pgm_gaze.cli.fixation import model_options
from pgm_gaze.cli.gaze import gaze_options
from pgm_gaze.fixation.options import TEST_FRACTION
from pgm_gaze.io.model_schema import FIXATION_WEIGHTS, encode_record
from pgm_gaze.reports.fixation import print_experiment, summarize_data
from pgm_gaze.reports.printing import print_json

OSIE_VALIDATION, OSIE_TEST = range(1301, 1401), range(1401, 1501)
FIGURE_COUNT = 6
UNARIES, SPECTRAL_RESIDUAL = "unaries alone", "spectral residual"


@click.command(cls=Command)
@click.option(
    "--data",
    "data_path",
    metavar="PATH",
    help="OSIE, CUB-GHA, or a directory with images/ and fixations.csv.  [default: synthetic]",
)
@model_options
@click.option(
    "--marginals",
    default="bp,mean-field,gibbs:sweeps=100:chains=1",
    metavar="NAME[,NAME...]",
    help="The solvers for the density. The weights are learned with the first.",
)
@click.option(
    "--inference",
    default="icm,graph-cut,alpha-expansion,qpbo,trws,bp",
    metavar="NAME[,NAME...]",
    help="The MAP solvers to compare. The figures show the regions of the first.",
)
@click.option("--validation", is_flag=True, help="Score the validation set, not the test set.")
@gaze_options
@seed_option
@figures_option
@add_parallel_options
@json_option
def main(
    data_path: str | None,
    features: str,
    surround: bool,
    marginals: str,
    inference: str,
    validation: bool,
    seed: int,
    out: Path | None,
    as_json: bool,
    **read_options: Any,
) -> None:
    """Predict gaze maps, and score them beside the centre bias and inter-observer agreement."""
    map_solvers = parse_solver_list("map", inference)
    marginal_solvers = parse_solver_list("marginals", marginals)
    if data_path:
        data = pg.read_gaze(data_path, **read_options)
    else:
        data = pg.sample_gaze(seed=seed, **read_options)
    train, test = split_data(data.fixated(), validation, seed)
    model = pg.FixationCRF(
        features, map_solvers[0], marginal_solvers[0], surround=surround, seed=seed
    )
    result = run_experiment(model, train, test, marginal_solvers, map_solvers)
    if out:
        write_figures(model, test, out)
    if as_json:
        print_json(result)
    else:
        print_experiment(result, "validation" if validation else "test")
    click.echo(f"Figures are in {out}" if out else "Add '-o DIR' for figures.", err=True)


def split_data(data: pg.GazeData, use_validation: bool, seed: int) -> list[pg.GazeData]:
    """Split OSIE by image number, and other data randomly by group."""
    import numpy as np

    from pgm_gaze.datasets.public.osie import is_osie

    for numbers in [OSIE_TEST, OSIE_VALIDATION][: 1 + use_validation]:
        test_mask = np.isin(data.names, [f"{number}.jpg" for number in numbers])
        if is_osie(data.images) and 0 < test_mask.sum() < len(data):
            data, test = data[~test_mask], data[test_mask]
        else:
            data, test = data.split(1 - TEST_FRACTION, TEST_FRACTION, seed=seed)
    return [data, test]


def run_experiment(
    model: pg.FixationCRF,
    train: pg.GazeData,
    test: pg.GazeData,
    marginal_solvers: list[str],
    map_solvers: list[str],
) -> dict[str, Any]:
    """Fit `model` and its variants on `train`, and return their scores on `test` as JSON data."""
    from pgm_gaze._utils.progress import track_progress
    from pgm_gaze.fixation import evaluation
    from pgm_gaze.fixation.baselines import fit_spectral_residual
    from pgm_gaze.vision.maps import Map, Shape

    tuning = model.fit_unaries(train)
    model.fit_weights(tuning)
    variants, errors = {UNARIES: copy(model).set_params(edges=False).fit_weights(tuning)}, {}
    for solver in track_progress(marginal_solvers, "Calibrating"):
        try:
            variant = copy(model).set_params(marginals=solver)
            variants[f"CRF, {solver}"] = variant.fit_calibration(tuning)
        except pg.UnsupportedModelError as error:
            errors[solver] = str(error)
    predict_baseline = fit_spectral_residual(train, model.centre_bias_)
    inputs = [image_inputs for image_inputs, _ in model.iterate_inputs(test)]

    def predict_maps(index: int, shape: Shape) -> dict[str, Map]:
        return {SPECTRAL_RESIDUAL: predict_baseline(test.images[index], shape)} | {
            name: variant.compute_density(inputs[index], shape)
            for name, variant in variants.items()
        }

    scores = evaluation.score_maps(test, predict_maps, model.centre_bias_)
    return {
        "synthetic": test.synthetic,
        "features": model.features,
        "split": {"train": summarize_data(train), "test": summarize_data(test)},
        "scores": evaluation.summarize_scores(scores, test, model.seed),
        "refused": errors,
        "gain_over_unaries": evaluation.compute_paired_gain(
            scores, test, f"CRF, {marginal_solvers[0]}", UNARIES, model.seed
        ),
        "weights": encode_record(FIXATION_WEIGHTS, model.weights_),
        "map_solvers": evaluation.compare_map_solvers(inputs, model.weights_, test, map_solvers),
    }


def write_figures(model: pg.FixationCRF, test: pg.GazeData, output_directory: Path) -> None:
    """Plot the predictions for evenly spaced test images."""
    from pgm_gaze.plots.gaze import plot_prediction
    from pgm_gaze.plots.png_files import write_figure_set

    with write_figure_set(output_directory, "experiment fixation") as write_figure:
        indices = sorted({i * len(test) // FIGURE_COUNT for i in range(FIGURE_COUNT)})
        for number, index in enumerate(indices, 1):
            figure = plot_prediction(test, index, *model.gaze_maps(test.images[index]))
            write_figure(f"fixation_{number}.png", figure)


if __name__ == "__main__":
    main()
