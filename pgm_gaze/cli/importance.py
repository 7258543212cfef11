"""`pgm-gaze importance`, and the click options that the experiment shares with it."""

from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pgm_gaze.cli.common import (
    FILE,
    Decorator,
    Group,
    apply_options,
    check_model_output,
    check_table_output,
    combine_options,
    inference_option,
    json_option,
    make_output_option,
    marginals_option,
    seed_option,
)
from pgm_gaze.exceptions import InputError
from pgm_gaze.importance.options import EDGES, GRAPHS, LEARNED, PRETRAINED_MODELS, THRESHOLD
from pgm_gaze.io.model_schema import IMPORTANCE_WEIGHTS, encode_record
from pgm_gaze.reports.importance import (
    format_weights,
    print_scores,
    print_sentence_scores,
    summarize_scenes,
)
from pgm_gaze.reports.printing import print_json

if TYPE_CHECKING:
    import pandas as pd

    from pgm_gaze.importance.crf.model import ImportanceCRF
    from pgm_gaze.importance.mentions.model import MentionCRF
    from pgm_gaze.scenes.collection import Scenes

TEST_FRACTION = 0.2
IMPORTANCE_COLUMNS = "scene", "object", "name", "importance", "important"
SET_COLUMNS = "scene", "rank", "probability", "objects", "names"


def _parse_threshold(text: str) -> float:
    try:
        if 0 < (value := Fraction(text)) <= 1:
            return float(value)
    except ValueError, ZeroDivisionError:
        pass
    raise ValueError(f"{text!r} is not a fraction above 0 and at most 1, such as 0.5 or 1/3")


label_options = combine_options(
    click.option(
        "--threshold",
        type=_parse_threshold,
        default=str(Fraction(THRESHOLD).limit_denominator()),
        metavar="FRACTION",
        help="The minimum importance of an important object.",
    ),
    click.option("--vocabulary", type=FILE, help="A table of the phrases that name each object."),
)
graph_option = click.option(
    "--graph",
    type=click.Choice(GRAPHS),
    help="Connect pairs in one category, or all pairs.  [default: dense if learned, else sparse]",
)
model_option = click.option(
    "--model",
    metavar="clipart|coco|FILE",
    help="A pretrained model, or a file from `fit`.  [default: coco for COCO, else clipart]",
)


def make_edges_option(default: str) -> Decorator:
    """Return the click option --edges, with this `default`."""
    return click.option(
        "--edges",
        type=click.Choice([*EDGES, LEARNED]),
        default=default,
        help="The edge tables of Vedantam (2014), or the learned CRF over mentions.",
    )


@click.group(cls=Group)
def importance() -> None:
    """Which objects in a scene people mention.

    DATA is a directory with objects.csv and sentences.csv, Abstract Scenes or COCO.
    """


@importance.command()
@click.argument("data")
@make_output_option("CSV", "The table to write.")
@label_options
@json_option
def label(data: str, out: Path, threshold: float, vocabulary: Path | None, as_json: bool) -> None:
    """Measure each object's importance from its scene's sentences."""
    from pgm_gaze.datasets.scenes import read_scenes
    from pgm_gaze.importance.labels import label_importance, select_labelled_scenes

    check_table_output(out, IMPORTANCE_COLUMNS, _list_inputs(data, vocabulary))
    scenes = read_scenes(data)
    select_labelled_scenes(scenes, vocabulary)
    _write_importance_table(label_importance(scenes, vocabulary, threshold), out, scenes, as_json)


@importance.command()
@click.argument("data")
@make_output_option("MODEL", "The model file to write.")
@make_edges_option(LEARNED)
@graph_option
@inference_option
@marginals_option
@label_options
@seed_option
@json_option
def fit(data: str, out: Path, edges: str, as_json: bool, **options: Any) -> None:
    """Score a model on a held-out fifth of DATA, then fit it on all of DATA and save it."""
    from pgm_gaze._utils.ragged import concatenate_segments
    from pgm_gaze.datasets.scenes import read_scenes
    from pgm_gaze.importance.baselines import INSTANCE_PRIOR, predict_baselines
    from pgm_gaze.importance.crf.model import ImportanceCRF
    from pgm_gaze.importance.evaluation import score_predictions
    from pgm_gaze.importance.labels import select_labelled_scenes
    from pgm_gaze.importance.mentions.evaluation import summarize_sentence_scores
    from pgm_gaze.importance.mentions.model import MentionCRF

    model = apply_options(MentionCRF() if edges == LEARNED else ImportanceCRF(edges), options)
    check_model_output(out, model.MODEL_KIND, _list_inputs(data, options["vocabulary"]))
    scenes = select_labelled_scenes(read_scenes(data), options["vocabulary"])
    scenes.split(1, 1, 1)  # fails early if there are fewer than three groups
    train, test = scenes.split(1 - TEST_FRACTION, TEST_FRACTION, seed=model.seed)
    model.fit(train)
    predictions = predict_baselines(train, model.compute_true_labels(train), test)
    predictions["model"] = concatenate_segments(model.predict(test)) == 1
    labels = model.compute_true_labels(test)
    scores = score_predictions(test, labels, predictions, INSTANCE_PRIOR, model.seed)
    result: dict[str, Any] = {**summarize_scenes(test), "scores": scores, "path": str(out)}
    if isinstance(model, MentionCRF):
        result["sentences"] = summarize_sentence_scores(model, test)
    model.fit(scenes).save(out)
    if isinstance(model, ImportanceCRF):
        result["weights"] = encode_record(IMPORTANCE_WEIGHTS, model.weights_)
    if as_json:
        print_json(result)
        return
    click.echo(f"Held out: {test}")
    print_scores(scores)
    if isinstance(model, MentionCRF):
        print_sentence_scores(result["sentences"])
    else:
        n_edges = len(model.build_edges(scenes))
        click.echo(f"Weights: {format_weights(result['weights'], model.edges, n_edges)}")
    click.echo(f"Saved {out}, fitted again on all {len(scenes):,} scenes.")


@importance.command()
@click.argument("data")
@model_option
@make_output_option("CSV", "The table to write.")
@click.option("--given", metavar="NAME", help="Condition on a mention of this object.")
@inference_option
@marginals_option
@json_option
def predict(
    data: str, model: str | None, out: Path, given: str | None, as_json: bool, **options: Any
) -> None:
    """Predict each object's importance. No sentences are needed."""
    from pgm_gaze.datasets.scenes import read_scenes

    check_table_output(out, IMPORTANCE_COLUMNS, _list_inputs(data, model))
    scenes = read_scenes(data, with_sentences=False)
    estimator = _load_model(model, scenes, options)
    if estimator.edges == LEARNED and options["inference"]:
        raise InputError("--inference has no effect on `predict` with a learned model; omit it")
    if estimator.edges == LEARNED and options["marginals"] and given is None:
        raise InputError(
            "--marginals has no effect on `predict` with a learned model, whose node classifier "
            "predicts the importance: omit it, or condition with --given"
        )
    if given is not None:
        table = _require_mention_model(estimator, "--given").predict_table(scenes, given)
    else:
        table = estimator.predict_table(scenes)
    _write_importance_table(table, out, scenes, as_json)


@importance.command()
@click.argument("data")
@model_option
@make_output_option("CSV", "The table to write.")
@click.option(
    "-k", type=click.IntRange(1, 1000), default=5, help="The number of sets for each scene."
)
@marginals_option
@json_option
def sets(data: str, model: str | None, out: Path, k: int, as_json: bool, **options: Any) -> None:
    """List the most probable sets of objects that one sentence mentions."""
    from pgm_gaze.datasets.scenes import read_scenes
    from pgm_gaze.importance.mentions.queries import likeliest_sets
    from pgm_gaze.io.table_writing import write_table

    check_table_output(out, SET_COLUMNS, _list_inputs(data, model))
    scenes = read_scenes(data, with_sentences=False)
    estimator = _require_mention_model(_load_model(model, scenes, options), "sets")
    write_table(out, likeliest_sets(estimator, scenes, k))
    if as_json:
        print_json({**summarize_scenes(scenes), "path": str(out)})
    else:
        click.echo(f"Wrote {out}: up to {k} sets for each of {len(scenes):,} scenes", err=True)


@importance.command()
@click.argument("data")
@click.option("--scene", required=True, metavar="ID", help="The scene to explain.")
@model_option
@make_output_option("PNG", "The figure to write.")
@marginals_option
@json_option
def why(data: str, scene: str, model: str | None, out: Path, as_json: bool, **options: Any) -> None:
    """Plot the contributions of unary and edge scores to each object's importance."""
    from pgm_gaze.datasets.scenes import read_scenes
    from pgm_gaze.importance.mentions.queries import explain_importance
    from pgm_gaze.io.outputs import check_outputs
    from pgm_gaze.plots.importance import plot_explanation
    from pgm_gaze.plots.png_files import is_png_from, write_png

    check_outputs([out], partial(is_png_from, "importance why"), _list_inputs(data, model))
    scenes = read_scenes(data, with_sentences=False)
    selected = scenes[scenes.ids.astype(str) == scene]
    if not len(selected):
        raise InputError(f"{data} has no scene {scene!r}; its first is {scenes.ids[0]}")
    estimator = _require_mention_model(_load_model(model, selected, options), "why")
    figure = plot_explanation(
        selected, estimator.predict_table(selected), explain_importance(estimator, selected)
    )
    write_png(out, figure, "importance why")
    if as_json:
        print_json({"scene": scene, "path": str(out)})
    else:
        click.echo(f"Wrote {out}", err=True)


@importance.command()
@click.argument("data")
@model_option
@inference_option
@marginals_option
@seed_option
@json_option
def evaluate(data: str, model: str | None, seed: int, as_json: bool, **options: Any) -> None:
    """Score a model on all of DATA, which it should not have been fitted on."""
    from pgm_gaze._utils.progress import log_note
    from pgm_gaze._utils.ragged import concatenate_segments
    from pgm_gaze.datasets.scenes import read_scenes
    from pgm_gaze.importance.baselines import predict_untrained_baselines
    from pgm_gaze.importance.evaluation import score_predictions
    from pgm_gaze.importance.labels import select_labelled_scenes
    from pgm_gaze.importance.mentions.evaluation import summarize_sentence_scores
    from pgm_gaze.importance.mentions.model import MentionCRF

    scenes = read_scenes(data)
    estimator = _load_model(model, scenes, options)
    if estimator.edges != LEARNED and options["marginals"]:
        raise InputError(
            f"--marginals has no effect on `evaluate` with a model of --edges {estimator.edges}, "
            "which is scored by its MAP labels: use --inference"
        )
    scenes = select_labelled_scenes(scenes, estimator.vocabulary_)
    if model in (None, *PRETRAINED_MODELS) and ("sprite" in scenes.objects or _is_coco(scenes)):
        log_note(
            "the pretrained models were fitted on Abstract Scenes and COCO val2017, so scores on "
            "those are not held out"
        )
    predictions = {
        **predict_untrained_baselines(scenes),
        "model": concatenate_segments(estimator.predict(scenes)),
    }
    scores = score_predictions(
        scenes, estimator.compute_true_labels(scenes), predictions, seed=seed
    )
    result: dict[str, Any] = {**summarize_scenes(scenes), "scores": scores}
    if isinstance(estimator, MentionCRF):
        result["sentences"] = summarize_sentence_scores(estimator, scenes)
    if as_json:
        print_json(result)
        return
    click.echo(scenes)
    print_scores(scores)
    if "sentences" in result:
        print_sentence_scores(result["sentences"])


def _is_coco(scenes: Scenes) -> bool:
    from pgm_gaze.scenes.vocabulary import COCO

    return scenes.vocabulary == COCO


def _load_model(
    name: str | None, scenes: Scenes, options: dict[str, Any]
) -> ImportanceCRF | MentionCRF:
    from pgm_gaze._utils.progress import log_note
    from pgm_gaze.importance.loading import load_importance

    model = load_importance(name or ("coco" if _is_coco(scenes) else "clipart"))
    if unknown_names := sorted(set(scenes.get_codes("name")[1]) - set(model.encoding_.names)):
        log_note(
            f"the model was not trained on {len(unknown_names)} of the object names "
            f"({', '.join(unknown_names[:5])}), so it uses only their category and position"
        )
    return apply_options(model, options)


def _require_mention_model(model: ImportanceCRF | MentionCRF, feature: str) -> MentionCRF:
    from pgm_gaze.importance.mentions.model import MentionCRF

    if not isinstance(model, MentionCRF):
        raise InputError(f"{feature} needs a model that was fitted with --edges learned")
    return model


def _list_inputs(data: str, other_input: str | Path | None) -> list[Path]:
    from pgm_gaze.datasets.scenes import list_scene_files

    return [*list_scene_files(data), *([Path(other_input)] if other_input else [])]


def _write_importance_table(table: pd.DataFrame, out: Path, scenes: Scenes, as_json: bool) -> None:
    from pgm_gaze.io.table_writing import write_table

    write_table(out, table.sort_index())  # in the row order of the input
    important_count = int(table["important"].sum())
    if as_json:
        print_json({**summarize_scenes(scenes), "important": important_count, "path": str(out)})
    else:
        prefix = "synthetic " * scenes.synthetic
        click.echo(
            f"Wrote {out}: {important_count:,} of {len(table):,} {prefix}objects are important",
            err=True,
        )
