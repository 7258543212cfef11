"""Tables and JSON summaries of the fixation model's scores."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from pgm_gaze.reports.printing import format_interval, print_synthetic_notice, print_table

if TYPE_CHECKING:
    from pgm_gaze.gaze.collection import GazeData

FORMATS = {"AUC": ".3f", "sAUC": ".3f", "NSS": ".2f", "CC": ".3f", "SIM": ".3f", "KL": ".3f"}


def summarize_data(data: GazeData) -> dict[str, int | bool]:
    """Describe a data set for JSON output.

    Parameters
    ----------
    data : GazeData

    Returns
    -------
    dict
        The counts `images` and `fixations`, and the flag `synthetic`.
    """
    return {"images": len(data), "fixations": len(data.fixations), "synthetic": data.synthetic}


def print_scores(result: Mapping[str, Any]) -> None:
    """Print a table with a row of metrics for each method.

    Parameters
    ----------
    result : mapping
        From `pgm_gaze.fixation.evaluation.evaluate_predictions`. Its `overlap` is optional.
    """
    print_table(
        ["", *FORMATS, "IG, bits [95% interval]"],
        (
            [
                name,
                *(
                    "" if row[key] is None else f"{row[key]:{spec}}"
                    for key, spec in FORMATS.items()
                ),
                format_interval(row["IG"], row["IG_interval"], ".2f"),
            ]
            for name, row in result["scores"].items()
        ),
    )
    if result.get("overlap") is not None:
        click.echo(f"IoU of the MAP region with the viewers' region: {result['overlap']:.3f}")


def print_experiment(result: Mapping[str, Any], split_name: str) -> None:
    """Print the tables of the fixation experiment.

    Parameters
    ----------
    result : mapping
        The object that the experiment prints with `--json`.
    split_name : {"test", "validation"}
    """
    print_synthetic_notice(result["synthetic"], "OSIE or a gaze directory")
    train, test = (result["split"][name]["images"] for name in ("train", "test"))
    click.echo(
        f"{result['features']} features; {train:,} training and {test:,} {split_name} images."
    )
    print_scores(result)
    gain, weights, rows = result["gain_over_unaries"], result["weights"], result["map_solvers"]
    bits = format_interval(gain["IG"], gain["interval"], "+.3f")
    click.echo(f"The CRF's IG over its unaries: {bits} bits.")
    click.echo("Weights: " + ", ".join(f"{name} {value:.3g}" for name, value in weights.items()))
    print_table(
        ["MAP solver", "Mean score", "Proved optimal", "IoU with viewers", "ms per image"],
        (
            [
                row["solver"],
                f"{row['score']:.3f}",
                f"{row['share_exact']:.0%}",
                f"{row['overlap']:.3f}",
                f"{1e3 * row['seconds']:.1f}",
            ]
            for row in rows
            if "refused" not in row
        ),
    )
    map_errors = {row["solver"]: row["refused"] for row in rows if "refused" in row}
    for name, message in (result["refused"] | map_errors).items():
        click.echo(f"{name} refused: {message}")
