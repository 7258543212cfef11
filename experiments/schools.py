"""Schools of thought, as in Murrugarra-Llerena and Kovashka (WACV 2017)."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pgm_gaze as pg
from pgm_gaze.cli.attributes import features_option
from pgm_gaze.cli.common import (
    Command,
    add_parallel_options,
    figures_option,
    json_option,
    make_file_stem,
    seed_option,
)
from pgm_gaze.reports.attributes import print_schools
from pgm_gaze.reports.printing import print_json, print_synthetic_notice

if TYPE_CHECKING:
    import pandas as pd

    from pgm_gaze.attributes.schools.discovery import Schools

TEST_FRACTION = 0.3
MIN_RELIABLE_VIEWER_COUNT = 15
GENERIC, GAZE, ANSWERS, ANSWERS_SAME_COUNT = "generic", "gaze", "answers", "answers, as many"


@click.command(cls=Command)
@click.option(
    "--data",
    metavar="PATH",
    help="A directory with images/, answers.csv and fixations.csv.  [default: synthetic]",
)
@click.option(
    "--schools",
    "school_count",
    type=click.IntRange(1),
    help="The number of schools.  [default: selected by a significance test]",
)
@click.option(
    "--planted",
    "planted_count",
    type=click.IntRange(1, 3),
    help="The number of schools in the synthetic data.  [default: 3]",
)
@click.option(
    "--place",
    "new_viewers",
    metavar="PATH",
    help="A directory like --data, whose viewers are assigned to the schools.",
)
@features_option
@seed_option
@figures_option
@add_parallel_options
@json_option
def main(
    data: str | None,
    school_count: int | None,
    planted_count: int | None,
    new_viewers: str | None,
    features: str,
    seed: int,
    out: Path | None,
    as_json: bool,
) -> None:
    """Cluster the viewers by gaze and by answers, and adapt a classifier to each cluster."""
    from pgm_gaze._utils.parallel import map_parallel
    from pgm_gaze._utils.progress import log_note
    from pgm_gaze.datasets.synthetic.schools import read_planted_schools
    from pgm_gaze.plots.attributes import plot_schools
    from pgm_gaze.plots.png_files import write_figure_set

    if data and planted_count:
        raise pg.InputError("--planted applies to the synthetic data, so it excludes --data")
    dataset, planted = (
        (pg.read_attributes(data), read_planted_schools(data))
        if data
        else pg.sample_schools(seed=seed, schools=planted_count or 3)
    )
    new_data = pg.read_attributes(new_viewers) if new_viewers else None
    train, test = dataset.split(1 - TEST_FRACTION, TEST_FRACTION, seed=seed)
    dataset.image_set.precompute_features(features)

    def run_attribute(write_figure: Callable[..., None] | None, name: str) -> dict[str, Any] | str:
        """Return the results of one attribute, or an error message."""
        try:
            schools, result = compare_sources(
                train, test, name, school_count, features, seed, planted.get(name)
            )
        except pg.InputError as error:
            return str(error)
        if new_data is not None and len(answers := new_data.answers_for(name)):
            result["placed"] = schools.place(new_data).to_dict()
            result["placed_trials"] = answers["viewer"].value_counts().to_dict()
        if write_figure:
            stem = make_file_stem(dataset.attributes.index(name) + 1, name)
            write_figure(f"{stem}.png", plot_schools(schools, train))
        return result

    with write_figure_set(out, "experiment schools") if out else nullcontext() as write_figure:
        names = dataset.attributes
        outcomes = list(map_parallel(partial(run_attribute, write_figure), names, "Attributes"))
        results = {n: r for n, r in zip(names, outcomes, strict=True) if isinstance(r, dict)}
        errors = [outcome for outcome in outcomes if isinstance(outcome, str)]
        if not results:
            raise pg.InputError("; ".join(errors))
    if new_viewers and not any("placed" in result for result in results.values()):
        raise pg.InputError(f"{new_viewers} has no answers with a viewer for {', '.join(results)}")
    for name, result in results.items():
        viewer_count = len(result["methods"][GAZE]["members"])
        if not school_count and viewer_count < MIN_RELIABLE_VIEWER_COUNT:
            log_note(
                f"{name} has only {viewer_count} viewers, so schools may be missed: see --schools"
            )
    for message in errors:
        log_note(f"skipped: {message}")
    if as_json:
        print_json({"synthetic": dataset.synthetic, "features": features, "attributes": results})
    else:
        print_synthetic_notice(dataset.synthetic, "a directory that 'pgm-gaze study run' recorded")
        for name, result in results.items():
            print_schools(name, result)
    click.echo(f"Figures are in {out}" if out else "Add '-o DIR' for figures.", err=True)


def compare_sources(
    train: pg.AttributeData,
    test: pg.AttributeData,
    attribute: str,
    school_count: int | None,
    features: str,
    seed: int,
    planted: pd.Series | None,
) -> tuple[Schools, dict[str, Any]]:
    """Return the schools from gaze, and the test scores of the schools from every source."""
    import pandas as pd
    from sklearn.metrics import adjusted_rand_score

    from pgm_gaze._utils.cross_validation import compute_mean_interval
    from pgm_gaze.attributes.schools.adaptation import score_viewers

    find_schools = partial(pg.find_schools, train, attribute, seed=seed)
    clusterings = {source: find_schools(source, school_count) for source in (GAZE, ANSWERS)}
    # A baseline with the same count separates the quality of the clusters from the test's power.
    if len(clusterings[GAZE]) > len(clusterings[ANSWERS]):
        clusterings[ANSWERS_SAME_COUNT] = find_schools(ANSWERS, len(clusterings[GAZE]))
    scores, methods = {}, {GENERIC: dict[str, Any](schools=1)}
    for name, schools in clusterings.items():
        margins = pg.adapt_to_schools(train, schools, features, seed).margins(test)
        if name == GAZE:  # the generic classifier is the same for every source
            scores[GENERIC] = score_viewers(test, attribute, margins, None)
        scores[name] = score_viewers(test, attribute, margins, schools.members)
        methods[name] = {"schools": len(schools), "members": schools.members.to_dict()}
        if planted is not None:
            methods[name]["ARI"] = adjusted_rand_score(*planted.align(schools.members, "inner"))
    if not scores[GENERIC]:
        raise pg.InputError(f"no viewer gave both answers on the test images of {attribute}")
    tables = {name: pd.DataFrame(by_viewer).T for name, by_viewer in scores.items()}
    for name, table in tables.items():
        gains = (table["F"] - tables[GENERIC]["F"]).to_numpy()
        methods[name] |= {
            **table[["F", "AP"]].mean().to_dict(),
            "gain": gains.mean(),
            "interval": compute_mean_interval(gains, range(len(gains)), seed),
            "F_by_viewer": table["F"].to_dict(),
        }
    always_yes = {key: tables[GENERIC][f"always_yes_{key}"].mean() for key in ("F", "AP")}
    return clusterings[GAZE], {"methods": methods, "always_yes": always_yes}


if __name__ == "__main__":
    main()
