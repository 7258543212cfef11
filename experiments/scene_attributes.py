"""Scene attributes, as in Murrugarra-Llerena and Kovashka (WACV 2017)."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pgm_gaze as pg
from pgm_gaze.cli.attributes import features_option
from pgm_gaze.cli.common import (
    FILE,
    Command,
    add_parallel_options,
    figures_option,
    json_option,
    seed_option,
)
from pgm_gaze.reports.attributes import print_category_rankings, print_method_comparison
from pgm_gaze.reports.printing import print_json, print_synthetic_notice

if TYPE_CHECKING:
    from pgm_gaze.attributes.scene_objects import SceneObjects
    from pgm_gaze.vision.regions import Layout

UNLABELLED_CATEGORY_COUNT = 10  # the length of the ranking for data without labels
BACKGROUND_CATEGORIES = "sky", "tree", "road", "water"  # the most fixated ones in the paper
TEST_FRACTION = 0.4


@click.command(cls=Command)
@click.option(
    "--data",
    metavar="PATH",
    help="A directory with images/, fixations.csv and optionally labels; or OSIE.  "
    "[default: synthetic]",
)
@click.option(
    "--objects", type=FILE, help="Annotations in COCO's format.  [default: objects.json in --data]"
)
@click.option(
    "--detector",
    metavar="NAME",
    help="A Hugging Face model to use instead of --objects; needs the extra 'deep'.",
)
@click.option(
    "--splits", type=click.IntRange(1), default=5, help="The number of splits, seeded from --seed."
)
@features_option
@seed_option
@figures_option
@add_parallel_options
@json_option
def main(
    data: str | None,
    objects: Path | None,
    detector: str | None,
    splits: int,
    features: str,
    seed: int,
    out: Path | None,
    as_json: bool,
) -> None:
    """Find the most fixated object categories of each attribute, and classify with them."""
    from pgm_gaze._utils.progress import log_note
    from pgm_gaze.attributes.scene_objects import (
        TOP_CATEGORY_COUNT,
        assign_gaze_to_objects,
        rank_categories,
    )
    from pgm_gaze.plots.attributes import plot_category_ranking
    from pgm_gaze.plots.png_files import write_figure_set

    dataset, layouts = read_inputs(data, objects, detector, seed)
    if dataset.fixations.empty:
        raise pg.InputError(f"{data} has no fixations")
    scene_objects = assign_gaze_to_objects(dataset, layouts)
    if scene_objects.gaze.empty:
        raise pg.InputError("no fixation falls on any object")
    words = " ".join(scene_objects.regions["category"].unique()).lower().replace(",", " ").split()
    if detector and set(words).isdisjoint(BACKGROUND_CATEGORIES):
        names = ", ".join(BACKGROUND_CATEGORIES)
        log_note(f"{detector} detected none of {names}; it may lack background categories")
    if isinstance(dataset, pg.AttributeData):
        tables = {
            name: rank_categories(scene_objects, dataset, name)[:TOP_CATEGORY_COUNT]
            for name in dataset.attributes
        }
        scores = score_splits(dataset, scene_objects, features, range(seed, seed + splits))
    else:
        get_source = click.get_current_context().get_parameter_source
        for name in "splits", "features", "seed":
            if get_source(name) != click.ParameterSource.DEFAULT:
                raise pg.InputError(f"--{name} has no effect, because {data} has no labels")
        ranking = rank_categories(scene_objects, dataset, None)[:UNLABELLED_CATEGORY_COUNT]
        tables, scores = {"all gaze": ranking}, {}
    rankings: dict[str, Any] = {name: table.to_dict("index") for name, table in tables.items()}
    if out:
        with write_figure_set(out, "experiment scene_attributes") as write_figure:
            write_figure("most_fixated.png", plot_category_ranking(tables, dataset.synthetic))
    if as_json:
        print_json({"synthetic": dataset.synthetic, "most_fixated": rankings, **scores})
    else:
        print_synthetic_notice(dataset.synthetic, "a directory of annotated scenes")
        print_category_rankings(rankings)
        if scores:
            print_method_comparison(scores)
    click.echo(f"Figures are in {out}" if out else "Add '-o DIR' for figures.", err=True)


def read_inputs(
    data: str | None, objects: Path | None, detector: str | None, seed: int
) -> tuple[pg.GazeData, Iterable[Layout]]:
    """Return the data set, and the object layout of each image."""
    from pgm_gaze.datasets.attributes import has_labels
    from pgm_gaze.datasets.layouts import find_layouts, read_layouts
    from pgm_gaze.datasets.public.downloads import locate_dataset
    from pgm_gaze.datasets.synthetic.landscapes import sample_landscapes
    from pgm_gaze.vision.detector import detect_objects
    from pgm_gaze.vision.images import map_images

    if objects and detector:
        raise pg.InputError("--objects and --detector are mutually exclusive")
    if not data:
        if objects or detector:
            raise pg.InputError("--objects and --detector require --data")
        return sample_landscapes(seed=seed)
    directory = locate_dataset(data)
    dataset = pg.read_attributes(data) if has_labels(directory) else pg.read_gaze(data).fixated()
    if detector:
        detect = partial(detect_objects, model=detector)
        return dataset, map_images(detect, dataset.images, "Objects")
    return dataset, read_layouts(objects or find_layouts(directory), dataset)


def score_splits(
    data: pg.AttributeData, objects: SceneObjects, features: str, seeds: range
) -> dict[str, Any]:
    """Compare the methods. Each split ranks the categories on its training images only."""
    from pgm_gaze._utils.parallel import map_parallel
    from pgm_gaze.attributes.evaluation import log_unscored_attributes, summarize_results
    from pgm_gaze.attributes.scene_objects import score_scene_methods

    def run_split(seed: int) -> dict[str, dict[str, Any]]:
        train, test = data.split(1 - TEST_FRACTION, TEST_FRACTION, seed=seed)
        return score_scene_methods(objects, train, test, features, seed)

    data.image_set.precompute_features(features)
    splits = list(map_parallel(run_split, seeds, "Splits"))
    scored = {attribute for scores in splits for attribute in scores["rule"]}
    log_unscored_attributes(data.attributes, scored)
    comparisons = ("F", "whole image"), ("AP", "whole image")
    return {"features": features, **summarize_results(splits, comparisons)} if scored else {}


if __name__ == "__main__":
    main()
