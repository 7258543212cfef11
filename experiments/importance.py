"""Object importance in abstract scenes (Vedantam, 2014): the protocol and its tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import pgm_gaze as pg
from pgm_gaze.cli.common import (
    Command,
    apply_options,
    figures_option,
    json_option,
    marginals_option,
    parse_solver_list,
    seed_option,
)
from pgm_gaze.cli.importance import (
    graph_option,
    label_options,
    make_edges_option,
)
from pgm_gaze.importance.options import EDGES, GRAPHS, LEARNED
from pgm_gaze.reports.importance import (
    print_experiment,
    summarize_scenes,
)
from pgm_gaze.reports.printing import (
    print_json,
)

if TYPE_CHECKING:
    from pgm_gaze._utils.array_types import Bools, Ints

SPLIT_FRACTIONS = {"train": 0.6, "validation": 0.2, "test": 0.2}  # published: 300, 100, 100 scenes
SAMPLE_SIZE = 3000
PLOTTED_SCENE_COUNT = 6


@click.command(cls=Command)
@click.option(
    "--data",
    metavar="PATH",
    help="Abstract Scenes, COCO or a directory of tables.  [default: synthetic]",
)
@make_edges_option("probability")
@graph_option
@click.option("--all", "run_all", is_flag=True, help="Run every combination of edges and graph.")
@click.option(
    "--inference",
    metavar="NAME[,NAME...]",
    help="The MAP solver. Several are compared on the model that the first one fits.  "
    "[default: icm; auto for the learned model]",
)
@marginals_option
@click.option("--ablations", is_flag=True, help="Also learn without gaze, pose and expression.")
@click.option("--train-size", type=click.IntRange(1), help="Scenes to train on (published: 300).")
@label_options
@seed_option
@figures_option
@json_option
def main(
    data: str | None,
    edges: str,
    graph: str | None,
    run_all: bool,
    ablations: bool,
    inference: str | None,
    train_size: int | None,
    out: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Predict which objects people mention, and compare the accuracy with four baselines."""
    from pgm_gaze.importance.labels import select_labelled_scenes

    solvers, is_learned = parse_solver_list("map", inference or "icm"), edges == LEARNED
    if is_learned and len(solvers) > 1:
        raise pg.InputError(f"--edges learned takes one solver in --inference, not {inference!r}")
    if edges == "none" and graph == "dense":
        raise pg.InputError("--graph dense has no effect with --edges none; omit it")
    graph = graph or ("dense" if is_learned else "sparse")
    models = {
        name: apply_options(pg.ImportanceCRF(inference=solvers[0], **variant), options)
        for name, variant in list_variants(edges, graph, run_all).items()
    }
    seed = options["seed"]
    scenes = pg.sample_scenes(SAMPLE_SIZE, seed) if data is None else pg.read_scenes(data)
    parts = split_scenes(select_labelled_scenes(scenes, options["vocabulary"]), train_size, seed)
    for model in models.values():
        model.fit(parts["train"], validation=parts["validation"])

    main_name, mention_model = format_model_name(edges, graph), None
    mention_train = parts["train"]
    if run_all or ablations or is_learned:
        if not train_size:  # it has no weights to search, so it can train on the validation scenes
            ids = parts["train"].ids.append(parts["validation"].ids)
            mention_train = scenes[scenes.ids.get_indexer(ids)]
        overrides = {"graph": graph, "inference": inference} if is_learned else {}
        mention_model = apply_options(pg.MentionCRF(), options | overrides).fit(mention_train)
    result = evaluate_models(
        models, main_name, parts, solvers, mention_model, mention_train, ablations
    )
    if out:
        main_model = mention_model if mention_model and is_learned else models[main_name]
        write_figures(main_model, parts["test"], result["importance_by_category"], out)
    if as_json:
        print_json(result)
    else:
        print_experiment(result)
    if out:
        click.echo(f"Figures are in {out}", err=True)


def split_scenes(scenes: pg.Scenes, train_size: int | None, seed: int) -> dict[str, pg.Scenes]:
    """Split by group. `train_size` subsamples the training part and changes no other part."""
    import numpy as np

    subsets = scenes.split(*SPLIT_FRACTIONS.values(), seed=seed)
    parts = dict(zip(SPLIT_FRACTIONS, subsets, strict=True))
    if train_size is not None:
        if train_size > (scene_count := len(parts["train"])):
            raise pg.InputError(
                f"--train-size is {train_size}, but the training part has only {scene_count} scenes"
            )
        indices = np.random.default_rng(seed).choice(scene_count, train_size, replace=False)
        parts["train"] = parts["train"][np.sort(indices)]
    return parts


def format_model_name(edges: str, graph: str) -> str:
    return "both nodes, no edges" if edges == "none" else f"{graph} + {edges}"


def list_variants(edges: str, graph: str, run_all: bool) -> dict[str, dict[str, Any]]:
    """Return the arguments of each `ImportanceCRF` by name, starting with the node ablations."""
    combinations = [(e, g) for g in GRAPHS for e in EDGES] if run_all else [(edges, graph)]
    return {
        **{f"{kind} nodes": {"edges": "none", "nodes": kind} for kind in ("location", "semantic")},
        format_model_name("none", graph): {"edges": "none"},
        **{
            format_model_name(e, g): {"edges": e, "graph": g}
            for e, g in combinations
            if e not in ("none", LEARNED)
        },
    }


def evaluate_models(
    models: dict[str, pg.ImportanceCRF],
    main_name: str,
    parts: dict[str, pg.Scenes],
    solvers: list[str],
    mention_model: pg.MentionCRF | None,
    mention_train: pg.Scenes,
    ablations: bool,
) -> dict[str, Any]:
    """Score the baselines and the fitted models on the test part, and return the JSON result."""
    from pgm_gaze.importance.base import name_scenes_in_errors
    from pgm_gaze.importance.baselines import INSTANCE_PRIOR, predict_baselines
    from pgm_gaze.importance.evaluation import evaluate_map_solvers, score_predictions
    from pgm_gaze.importance.labels import average_by_category, compute_importance
    from pgm_gaze.io.model_schema import IMPORTANCE_WEIGHTS, encode_record

    train, test, first_model = parts["train"], parts["test"], next(iter(models.values()))
    labels = first_model.compute_true_labels(test)
    predictions: dict[str, Bools | Ints] = {
        **predict_baselines(train, first_model.compute_true_labels(train), test)
    }
    details = {}
    mention_result: dict[str, Any] = {}
    for name, model in models.items():
        with name_scenes_in_errors(test):
            predictions[name], rows = evaluate_map_solvers(
                model.factor_graph(test), labels, solvers if name == main_name else solvers[:1]
            )
        details[name] = {
            "edges": model.edges,
            "n_edges": len(model.build_edges(test)),
            "weights": encode_record(IMPORTANCE_WEIGHTS, model.weights_),
            "solvers": rows,
        }
    if mention_model is not None:
        mention_predictions, mention_result = evaluate_mention_model(
            mention_model, mention_train, test, ablations
        )
        predictions |= mention_predictions
    by_category = average_by_category(train, compute_importance(train, first_model.vocabulary_))
    return {
        "synthetic": test.synthetic,
        "seed": first_model.seed,
        "split": {name: summarize_scenes(part) for name, part in parts.items()},
        "model": main_name,
        "search_inference": first_model.search_inference,
        "scores": score_predictions(test, labels, predictions, INSTANCE_PRIOR, first_model.seed),
        "models": details,
        "importance_by_category": by_category.to_dict(),
        **mention_result,
    }


def evaluate_mention_model(
    model: pg.MentionCRF, train: pg.Scenes, test: pg.Scenes, ablations: bool
) -> tuple[dict[str, Bools], dict[str, Any]]:
    """Return the test predictions of the model, its baselines and ablations; and their scores."""
    from sklearn.base import clone

    from pgm_gaze._utils.ragged import concatenate_segments
    from pgm_gaze.importance.evaluation import score_predictions
    from pgm_gaze.importance.mentions import evaluation
    from pgm_gaze.importance.mentions.node_features import CUES
    from pgm_gaze.scenes.mentions import compute_memberships

    predictions = evaluation.predict_tree_baselines(model, train, test)
    name = format_model_name(LEARNED, str(model.graph))
    predictions[name] = concatenate_segments(model.predict(test)) == 1
    for cue in CUES * ablations:
        ablated = clone(model).set_params(without=[cue]).fit_node_classifier(train)
        predictions[f"learned, without {cue}"] = concatenate_segments(ablated.predict(test)) == 1
    paired = score_predictions(test, model.compute_true_labels(test), predictions, name, model.seed)
    return predictions, {
        "sentences": evaluation.summarize_sentence_scores(model, test),
        "against_learned": {other: row for other, row in paired.items() if other != name},
        "ceiling": evaluation.estimate_accuracy_ceiling(
            train, compute_memberships(train, model.vocabulary_), model.threshold
        ),
    }


def write_figures(
    model: pg.ImportanceCRF | pg.MentionCRF,
    test: pg.Scenes,
    by_category: dict[str, float],
    output_directory: Path,
) -> None:
    """Plot the importance by category, and test scenes at evenly spaced indices."""
    import pandas as pd

    from pgm_gaze.plots.importance import plot_categories, plot_scene
    from pgm_gaze.plots.png_files import write_figure_set

    with write_figure_set(output_directory, "experiment importance") as write_figure:
        figure = plot_categories(pd.Series(by_category), test.synthetic)
        write_figure("importance_by_category.png", figure, dpi=150)
        indices = sorted({i * len(test) // PLOTTED_SCENE_COUNT for i in range(PLOTTED_SCENE_COUNT)})
        for number, index in enumerate(indices, 1):
            scene = test[index]
            truth = pg.label_importance(scene, model.vocabulary_, model.threshold)
            figure = plot_scene(scene, model.build_edges(scene), truth, model.predict_table(scene))
            write_figure(f"scene_{number}.png", figure, dpi=110)


if __name__ == "__main__":
    main()
