"""The tables of the importance commands and of the importance experiment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from pgm_gaze.reports.printing import format_interval, print_synthetic_notice, print_table

if TYPE_CHECKING:
    from pgm_gaze.scenes.collection import Scenes

type JsonObject = Mapping[str, Any]  # part of what --json prints


def summarize_scenes(scenes: Scenes) -> dict[str, int | bool]:
    """Count the scenes and objects for a JSON result.

    Parameters
    ----------
    scenes : Scenes

    Returns
    -------
    dict
        With the keys `scenes`, `objects` and `synthetic`.
    """
    return {"scenes": len(scenes), "objects": len(scenes.objects), "synthetic": scenes.synthetic}


def format_weights(weights: JsonObject, edges: str, n_edges: int) -> str:
    """Describe the weights of an `ImportanceCRF`, with the reason for an edge weight of 0.

    Parameters
    ----------
    weights : mapping
        With the keys `alpha`, `beta`, `bias`, `edge` and `divided`.
    edges : str
        The kind of edge table.
    n_edges : int
        The edge count of all scenes.

    Returns
    -------
    str
    """
    text = "alpha {alpha:g} (semantic), beta {beta:g} (location), bias {bias:g}".format(**weights)
    if edges == "none":
        return text
    if n_edges == 0:
        return f"{text}, edge weight 0: the graphs have no edges; see --graph, and the categories"
    if weights["edge"] == 0:
        return f"{text}, edge weight 0: the edges did not improve the validation accuracy"
    variant = ", with the marginals divided out of the edges" * weights["divided"]
    return f"{text}, edge weight {weights['edge']:g}{variant}"


def print_scores(scores: Mapping[str, JsonObject]) -> None:
    """Print a row of metrics, with their intervals, for each predictor.

    Parameters
    ----------
    scores : mapping
        The result of `score_predictions`.
    """
    columns = {"accuracy": ("Accuracy, %", 100, ".1f"), "f1": ("F1", 1, ".3f")}
    if "gain" in next(iter(scores.values())):
        columns["gain"] = ("Points over instance prior", 100, "+.1f")

    def format_cell(row: JsonObject, metric: str) -> str:
        _, scale, format_spec = columns[metric]
        return format_interval(row[metric], row[f"{metric}_interval"], format_spec, scale)

    print_table(
        ["[95% interval]", *(title for title, _, _ in columns.values())],
        ([name, *(format_cell(row, metric) for metric in columns)] for name, row in scores.items()),
    )


def print_sentence_scores(scores: JsonObject) -> None:
    """Print how well a `MentionCRF` and independent nodes predict whole mention sets.

    Parameters
    ----------
    scores : mapping
        The result of `summarize_sentence_scores`.
    """
    print_table(
        ["Whole sentences", "Bits", "Set correct, %"],
        (
            [name, f"{scores['bits' + suffix]:.2f}", f"{100 * scores['right' + suffix]:.1f}"]
            for name, suffix in [("independent nodes", "_independent"), ("learned edges", "")]
        ),
    )
    saved = format_interval(scores["bits_saved"], scores["bits_saved_interval"], ".1f", 100)
    error = scores["calibration_error"]
    click.echo(f"The edges save {saved}% of the bits. Calibration error: {error:.3f}.")


def print_experiment(result: JsonObject) -> None:
    """Print the tables of the importance experiment.

    Parameters
    ----------
    result : mapping
        What the experiment prints with --json.
    """
    print_synthetic_notice(
        result["synthetic"], "abstract-scenes, after 'pgm-gaze data fetch abstract-scenes'"
    )
    sizes = ", ".join(f"{part['scenes']:,} {name}" for name, part in result["split"].items())
    click.echo(f"Scenes, split by class: {sizes}.")
    categories = list(result["importance_by_category"].items())[:10]
    click.echo("Importance by category: " + ", ".join(f"{c} {v:.2f}" for c, v in categories))
    print_scores(result["scores"])
    if "sentences" in result:
        for name, row in result["against_learned"].items():
            points = format_interval(row["gain"], row["gain_interval"], "+.1f", 100)
            click.echo(f"Points over the learned model: {name} {points}")
        click.echo("Without --train-size, these models also train on the validation scenes.")
        if result["ceiling"]:
            click.echo(f"Label noise limits the accuracy to about {result['ceiling']:.1%}.")
        print_sentence_scores(result["sentences"])

    models = {
        name: model
        for name, model in result["models"].items()
        if model["edges"] != "none" or name == result["model"]
    }
    if not models:
        return
    click.echo(f"Weights, by grid search on validation scenes with {result['search_inference']}:")
    for name, model in models.items():
        click.echo(
            f"  {name}: {format_weights(model['weights'], model['edges'], model['n_edges'])}"
        )
    print_table(
        ["Model", "Solver", "Accuracy, %", "Exact optimum found", "Time, ms"],
        (
            [
                name,
                row["solver"],
                f"{100 * row['accuracy']:.1f}",
                _format_optimal_count(row["share_optimal"], row["scenes_checked"]),
                f"{1e3 * row['seconds']:.1f}",
            ]
            for name, model in models.items()
            for row in model["solvers"]
        ),
    )


def _format_optimal_count(fraction: float | None, scene_count: int) -> str:
    if fraction is None:
        return "too large to check"
    return f"{round(fraction * scene_count):,} of {scene_count:,} ({fraction:.1%})"
