"""Figures of importance by category, and of scenes with their graphs."""

import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.patheffects import withStroke

from pgm_gaze._utils.array_types import Ints
from pgm_gaze.exceptions import InputError
from pgm_gaze.importance.mentions.queries import Explanation
from pgm_gaze.scenes.clipart import CANVAS, DEPTH_SCALE
from pgm_gaze.scenes.collection import Scenes

COLORMAP = colormaps["YlOrRd"]
MAX_BARS, MAX_EDGES = 40, 15


def plot_categories(means: pd.Series, synthetic: bool) -> Figure:
    """Plot the mean importance of the top categories as bars.

    Parameters
    ----------
    means : Series
        Indexed by category, in descending order.
    synthetic : bool
        Whether the title marks the data as generated.

    Returns
    -------
    Figure
    """
    top_means = means.head(MAX_BARS)
    figure = Figure(figsize=(6, 1.2 + 0.3 * len(top_means)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        range(len(top_means)), top_means, color=COLORMAP(top_means.to_numpy()), edgecolor="0.3"
    )
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(range(len(top_means)), map(_truncate_label, top_means.index), parse_math=False)
    title = "Importance by category" + " (synthetic)" * synthetic
    if len(top_means) < len(means):
        title += f", top {len(top_means)} of {len(means)}"
    axes.set(title=title, xlabel="fraction of sentences that mention the object", xlim=(0, 1.1))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def plot_scene(scene: Scenes, edges: Ints, truth: pd.DataFrame, predicted: pd.DataFrame) -> Figure:
    """Plot one scene's graph twice: with the true and with the predicted importance.

    Parameters
    ----------
    scene : Scenes
        One scene.
    edges : ndarray of shape (n_edges, 2)
    truth, predicted : DataFrame
        The results of `label_importance` and `predict_table`.

    Returns
    -------
    Figure
    """
    figure = Figure(figsize=(11, 5.8), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, table, title in zip(panels, (truth, predicted), ("True", "Predicted"), strict=True):
        _draw_background(axes, scene)
        _draw_graph(axes, scene, edges, table)
        axes.set(title=f"{title} importance", xticks=[], yticks=[], aspect="equal")
    figure.colorbar(ScalarMappable(cmap=COLORMAP), ax=panels, shrink=0.7, pad=0.01)
    heading = f"Scene {_truncate_label(str(scene.ids[0]))}" + " (synthetic)" * scene.synthetic
    figure.suptitle(f"{heading}. A large, ringed node is important.", parse_math=False)
    text = textwrap.fill(" / ".join(scene.sentences["sentence"]), 150, max_lines=4)
    figure.supxlabel(text, fontsize=9, parse_math=False)
    return figure


def _truncate_label(text: str) -> str:
    return text if len(text) <= 30 else text[:29] + "\N{HORIZONTAL ELLIPSIS}"


def _draw_background(axes: Axes, scene: Scenes) -> None:
    objects = scene.objects
    x, y = objects["x"], objects["y"]
    if scene.sprite_directory is None:
        margin = 0.15 * (max(np.ptp(x), np.ptp(y)) or 1)
        axes.set(xlim=(x.min() - margin, x.max() + margin), facecolor="0.96")
        axes.set(ylim=(y.max() + margin, y.min() - margin))
        return
    width, height = CANVAS
    axes.imshow(
        _read_sprite(scene.sprite_directory / "background.png"), extent=(0, width, height, 0)
    )
    far_to_near = np.lexsort([-objects["depth"], objects["category"] != "sky"])
    for item in objects.iloc[far_to_near].itertuples():
        sprite = _read_sprite(scene.sprite_directory / item.sprite)
        h, w = np.array(sprite.shape[:2]) * DEPTH_SCALE**item.depth / 2
        extent = item.x - w, item.x + w, item.y + h, item.y - h
        axes.imshow(sprite[:, ::-1] if item.flip else sprite, extent=extent)
    # An object's centre may be outside the canvas.
    axes.set(xlim=(min(0, x.min() - 20), max(width, x.max() + 20)))
    axes.set(ylim=(max(height, y.max() + 30), min(0, y.min() - 20)))


def _read_sprite(path: Path) -> np.ndarray:
    try:
        return imread(path)
    except (OSError, SyntaxError) as error:  # Pillow raises SyntaxError for a corrupt PNG
        raise InputError(f"cannot read the sprite {path}: {error}") from None


def _draw_graph(axes: Axes, scene: Scenes, edges: Ints, table: pd.DataFrame) -> None:
    positions = scene.objects[["x", "y"]].to_numpy()
    important = table["important"].to_numpy(bool)
    axes.add_collection(LineCollection(positions[edges], colors="0.15", lw=1.2, zorder=2), False)
    axes.scatter(
        positions[:, 0],
        positions[:, 1],
        s=np.where(important, 260, 80),
        color=COLORMAP(table["importance"].to_numpy()),
        edgecolors="black",
        linewidths=np.where(important, 2.5, 0.6).tolist(),
        zorder=3,
    )
    # Draw a label above its node if it would overlap the label of a lower node.
    label_size = np.abs(np.diff([axes.get_xlim(), axes.get_ylim()]).ravel()) * [0.22, 0.13]
    for position, row in zip(positions, table.itertuples(), strict=True):
        is_near = (np.abs(positions - position) < label_size).all(axis=1)
        is_above = (positions[is_near, 1] > position[1]).any()
        axes.annotate(
            f"{_truncate_label(row.name)} {row.importance:.2f}",
            position,
            xytext=(0, (11 if row.important else 6) * (1 if is_above else -1)),
            textcoords="offset points",
            ha="center",
            va="bottom" if is_above else "top",
            fontsize=8,
            parse_math=False,
            path_effects=[withStroke(linewidth=2.5, foreground="white")],
        ).set_in_layout(False)


def plot_explanation(scene: Scenes, table: pd.DataFrame, explanation: Explanation) -> Figure:
    """Plot one scene's strongest edges, beside the terms of each object's log-odds of a mention.

    Parameters
    ----------
    scene : Scenes
        One scene.
    table : DataFrame
        The result of `predict_table`.
    explanation : Explanation
        The result of `explain_importance`.

    Returns
    -------
    Figure
    """
    figure = Figure(figsize=(12, 5.8), layout="constrained")
    scene_axes, bars = figure.subplots(1, 2)
    _draw_background(scene_axes, scene)
    strongest = np.argsort(
        -np.abs(explanation.edge_scores) * explanation.importance[explanation.edges].prod(axis=1)
    )[:MAX_EDGES]
    scores, positions = explanation.edge_scores[strongest], scene.objects[["x", "y"]].to_numpy()
    colours = np.where(scores > 0, "#1b7837", "#762a83").tolist()
    lines = LineCollection(
        positions[explanation.edges[strongest]],
        colors=colours,
        lw=np.abs(scores).clip(0, 4),
        alpha=0.6,
    )
    scene_axes.add_collection(lines, False)
    _draw_graph(scene_axes, scene, explanation.edges[:0], table)
    scene_axes.set(
        title="Mentioned together (green) or apart (purple)", xticks=[], yticks=[], aspect="equal"
    )
    top_objects = np.argsort(-explanation.importance)[: MAX_BARS // 2]
    terms = {
        "unary": explanation.unary,
        "edges": explanation.pairwise,
        "residual": explanation.residual,
    }
    for index, (label, values) in enumerate(terms.items()):
        bars.barh(
            np.arange(len(top_objects)) + (index - 1) / 4, values[top_objects], 0.25, label=label
        )
    bars.plot(
        sum(terms.values(), np.zeros(len(table)))[top_objects],
        range(len(top_objects)),
        "kD",
        label="sum",
    )
    bars.set_yticks(
        range(len(top_objects)),
        map(_truncate_label, table["name"].iloc[top_objects]),
        parse_math=False,
    )
    bars.set(title="Log-odds of a mention")
    bars.axvline(0, color="0.3", lw=0.8)
    bars.invert_yaxis()
    bars.legend()
    figure.suptitle(
        f"Scene {_truncate_label(str(scene.ids[0]))}" + " (synthetic)" * scene.synthetic,
        parse_math=False,
    )
    return figure
