"""The tables of the attribute commands and experiments. A `result` is what `--json` prints."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import click

from pgm_gaze.reports.printing import format_interval, print_table

SCORE_TITLES = {
    "F": "F",
    "always_yes_F": "F, always yes",
    "AP": "AP",
    "always_yes_AP": "AP, always yes",
    "coverage": "Coverage",
}
SUMMARY_FORMATS = {"F": ".3f", "AP": ".3f", "coverage": ".0%", "seconds": ".2f"}
CATEGORY_FORMATS = {"gaze": ".1%", "area": ".1%", "images": ".0f"}


def print_scores(title: str, scores: Mapping[str, Mapping[str, float]]) -> None:
    """Print each attribute's metrics, and their means.

    Parameters
    ----------
    title : str
    scores : mapping
        The result of `AttributeClassifier.scores`.
    """
    means = {key: fmean(row[key] for row in scores.values()) for key in SCORE_TITLES}
    rows = [*scores.items(), ("mean", means)]
    click.echo(title)
    print_table(
        ["", *SCORE_TITLES.values()],
        ([name, *(f"{row[key]:.3f}" for key in SCORE_TITLES)] for name, row in rows),
    )


def print_method_comparison(result: Mapping[str, Any]) -> None:
    """Print F and AP by attribute and method, then each method's means and paired differences.

    Parameters
    ----------
    result : mapping
        With the keys that `summarize_results` returns.
    """
    summary = result["summary"]
    for key, title in ("F", "F-measure"), ("AP", "Average precision"):
        rows = [*result[key].items(), ("mean", {name: row[key] for name, row in summary.items()})]
        print_table(
            [title, *summary], ([name, *(f"{row[m]:.2f}" for m in summary)] for name, row in rows)
        )
    columns = list(dict.fromkeys(key for row in summary.values() for key in row))
    print_table(
        ["[95% interval]", *columns],
        (
            [
                name,
                *(_format_cell(row.get(key), SUMMARY_FORMATS.get(key, "+.3f")) for key in columns),
            ]
            for name, row in summary.items()
        ),
    )


def print_category_rankings(rankings: Mapping[str, Mapping[str, Mapping[str, float]]]) -> None:
    """Print the most fixated object categories.

    Parameters
    ----------
    rankings : mapping
        The columns of `rank_categories`, by attribute and then by category.
    """
    for attribute, ranking in rankings.items():
        if not ranking:
            click.echo(f"No fixation on a positive image of {attribute} falls on an object.")
            continue
        print_table(
            [f"Most fixated: {attribute}", *map(str.title, CATEGORY_FORMATS)],
            (
                [category, *(format(row[key], spec) for key, spec in CATEGORY_FORMATS.items())]
                for category, row in ranking.items()
            ),
        )


def print_schools(attribute: str, result: Mapping[str, Any]) -> None:
    """Print the scores of each way to find schools, the viewers' scores, and new viewers' schools.

    Parameters
    ----------
    attribute : str
    result : mapping
        The attribute's entry in the JSON output of `experiments.schools`.
    """
    methods = result["methods"]
    print_table(
        [attribute, "Schools", "ARI", "F", "AP", "F over generic [95% interval]"],
        (
            [
                name,
                str(row.get("schools", "")),
                *(_format_cell(row.get(key), ".2f") for key in ("ARI", "F", "AP")),
                format_interval(row["gain"], row["interval"], "+.2f") if "members" in row else "",
            ]
            for name, row in [*methods.items(), ("always yes", result["always_yes"])]
        ),
    )
    print_table(
        ["Viewer", "School, by gaze", *(f"F, {name}" for name in methods)],
        (
            [viewer, str(school)]
            + [_format_cell(row["F_by_viewer"].get(viewer), ".2f") for row in methods.values()]
            for viewer, school in methods["gaze"]["members"].items()
        ),
    )
    if "placed" in result:
        print_table(
            ["New viewer", "Trials", "School"],
            (
                [viewer, str(trial_count), str(result["placed"].get(viewer, "none: no gaze"))]
                for viewer, trial_count in sorted(result["placed_trials"].items())
            ),
        )


def _format_cell(value: float | dict[str, Any] | None, format_spec: str) -> str:
    if isinstance(value, dict):
        return format_interval(value["mean"], value["interval"], format_spec)
    return "" if value is None else format(value, format_spec)
