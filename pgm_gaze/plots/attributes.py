"""Figures of attribute models, schools of thought and scene attributes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pgm_gaze._utils.array_types import Bools
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.attributes.features.image_set import resize_to_square
from pgm_gaze.attributes.methods.gaze_pooling import pool_by_gaze
from pgm_gaze.attributes.methods.predicted_masks import predict_gaze_maps, predict_masks
from pgm_gaze.attributes.methods.templates import build_pixel_template
from pgm_gaze.attributes.model import AttributeClassifier
from pgm_gaze.attributes.options import GRID_SIZE
from pgm_gaze.attributes.schools.discovery import Schools, collect_trials
from pgm_gaze.attributes.visualization.model_images import MAX_AVERAGED_IMAGES
from pgm_gaze.plots.gaze import draw_overlay
from pgm_gaze.vision.images import Pixels, read_image

CLUSTER_EXAMPLE_COUNT, TEST_EXAMPLE_COUNT = 5, 7
# White cells with grey borders: the background of a model that stores no mean image.
GRID_IMAGE = np.tile(
    np.pad(np.full((12, 12, 3), 255, np.uint8), [(1, 1), (1, 1), (0, 0)], constant_values=215),
    (GRID_SIZE, GRID_SIZE, 1),
)

type Panel = tuple[str, Pixels]  # a caption and an RGB image


def plot_templates(model: AttributeClassifier, train: AttributeData, attribute: str) -> Figure:
    """Plot one row per template: its cluster's fixations, its cells, and example images.

    Parameters
    ----------
    model : AttributeClassifier
        Fitted on `train`, with a method that builds templates from gaze.
    train : AttributeData
    attribute : str

    Returns
    -------
    Figure
    """
    fitted, data, rows = model.fitted_[attribute], train.select_labelled(attribute), []
    for index, template in enumerate(fitted["templates"]):
        members = np.flatnonzero(fitted["membership"][:, index]).tolist()
        images = [
            resize_to_square(read_image(data.images[i])) for i in members[:MAX_AVERAGED_IMAGES]
        ]
        mean = np.mean(images, axis=0).astype(np.uint8)
        gaze = build_pixel_template([data.points(i) for i in members], blur_fraction=0.008)
        rows.append(
            [
                (f"gaze on {len(members)} images", draw_overlay(mean, gaze.astype(float))),
                _build_template_panel(mean, index, template),
                *(("", image) for image in images[:CLUSTER_EXAMPLE_COUNT]),
            ]
        )
    return _plot_panels(rows, f"{attribute}: {model.method}", train.synthetic)


def plot_predicted_gaze(model: AttributeClassifier, test: AttributeData, attribute: str) -> Figure:
    """Plot the predicted gaze map and the MAP template's mask for evenly spaced images.

    Parameters
    ----------
    model : AttributeClassifier
        A mixture for `attribute`, or fitted with the method "stp" or "mtp".
    test : AttributeData
    attribute : str

    Returns
    -------
    Figure
    """
    data, fitted = test.select_labelled(attribute), model.fitted_[attribute]
    data = data[:: -(-len(data) // TEST_EXAMPLE_COUNT)]
    column = model.attributes_.index(attribute)
    answers = model.answers(data)
    probabilities, templates = answers.probability[:, column], answers.template[:, column]
    if model.is_mixture(attribute):
        maps = pool_by_gaze(fitted, data.image_set, model.descriptor_)[0] ** 2
        masks = fitted["templates"][templates]
    else:
        maps, masks = (
            predict(fitted, data.image_set, model.marginals)[templates, np.arange(len(data))]
            for predict in (predict_gaze_maps, predict_masks)
        )
    rows: list[list[Panel]] = [[], []]
    for index, label in enumerate(data.labels_of(attribute)):
        image = resize_to_square(read_image(data.images[index]))
        overlay = draw_overlay(image, maps[index].reshape(GRID_SIZE, GRID_SIZE))
        rows[0].append((f"label {label:.0f}, p = {probabilities[index]:.2f}", overlay))
        rows[1].append(_build_template_panel(image, templates[index], masks[index]))
    return _plot_panels(rows, f"{attribute}: gaze predicted by {model.method}", test.synthetic)


def plot_model(model: AttributeClassifier, attribute: str) -> Figure:
    """Plot an attribute's templates and, if the model stores them, its mean image and weights.

    Parameters
    ----------
    model : AttributeClassifier
    attribute : str

    Returns
    -------
    Figure
    """
    fitted = model.fitted_[attribute]
    background = fitted.get("mean_image", GRID_IMAGE)
    rows = [[("mean positive image", background)] if "mean_image" in fitted else []]
    # The only template of "wi" would repeat the mean image.
    templates: Sequence[Bools] = (
        [] if model.method == "wi" and rows[0] else list(fitted["templates"])
    )
    rows[0] += [_build_template_panel(background, i, mask) for i, mask in enumerate(templates)]
    if "weight_images" in fitted:
        captions = ["HOG, whole image", *(f"HOG, template {i}" for i in range(len(templates)))]
        images = fitted["weight_images"][..., None].repeat(3, axis=3)
        rows.append(list(zip(captions, images, strict=False)))
    return _plot_panels(rows, f"{attribute}: {model.method}", model.synthetic_, 2.2)


def plot_schools(schools: Schools, data: AttributeData) -> Figure:
    """Plot each school's gaze over the mean image, for the answers yes and no.

    Parameters
    ----------
    schools : Schools
    data : AttributeData

    Returns
    -------
    Figure
    """
    trials, maps = collect_trials(data, schools.attribute, with_gaze=True)
    indices = np.flatnonzero(np.isin(data.names, trials["image"]))[:MAX_AVERAGED_IMAGES]
    mean = data.image_set[indices].get_features("thumbnail").mean(axis=0).astype(np.uint8)
    rows: list[list[Panel]] = [[], []]
    for school, size in schools.members.value_counts().sort_index().items():
        is_member = trials["viewer"].map(schools.members) == school
        for row, answer in zip(rows, ("yes", "no"), strict=True):
            density = maps[is_member & (trials["answer"] == (answer == "yes"))].sum(axis=0)
            overlay = draw_overlay(mean, density.reshape(GRID_SIZE, GRID_SIZE))
            row.append((f"school {school}, {size} viewers: {answer}", overlay))
    return _plot_panels(rows, f"{schools.attribute}: gaze by answer", data.synthetic, 2.4)


def plot_category_ranking(tables: Mapping[str, pd.DataFrame], synthetic: bool) -> Figure:
    """Plot each category's fraction of the gaze beside its fraction of the area.

    Parameters
    ----------
    tables : mapping of str to DataFrame
        The result of `rank_categories`, by attribute.
    synthetic : bool
        Whether the titles mark the data as synthetic.

    Returns
    -------
    Figure
    """
    column_count = min(len(tables), 3)
    row_count = -(-len(tables) // column_count)
    figure = Figure(figsize=(4.2 * column_count, 3 * row_count), layout="constrained")
    for index, (name, table) in enumerate(tables.items(), 1):
        axes, positions = figure.add_subplot(row_count, column_count, index), np.arange(len(table))
        for key, offset in ("gaze", -0.2), ("area", 0.2):
            axes.barh(positions + offset, 100 * table[key], 0.4, label=key)
        axes.set_yticks(positions, table.index, parse_math=False)
        axes.set(xlabel="% of the total", ylim=(len(table) - 0.4, -0.6))
        axes.set_title(name + " (synthetic)" * synthetic, parse_math=False)
    axes.legend()
    return figure


def plot_time_against_f(
    scores: Mapping[str, Mapping[str, Mapping[str, float]]], synthetic: bool
) -> Figure:
    """Plot each method's F-measure against its running time.

    Parameters
    ----------
    scores : mapping
        The values ``seconds`` and ``F``, by method and then by attribute.
    synthetic : bool
        Whether the title marks the data as synthetic.

    Returns
    -------
    Figure
    """
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, by_attribute in scores.items():
        axes.plot(*pd.DataFrame(by_attribute).loc[["seconds", "F"]].mean(axis=1), "o", label=name)
    axes.set(
        xscale="log",
        xlabel="seconds per attribute, to fit and test",
        ylabel="mean F-measure",
        title="Synthetic data" * synthetic,
    )
    axes.legend()
    return figure


def _build_template_panel(image: Pixels, index: int, template: Bools) -> Panel:
    """Darken `image` outside the cells of `template`."""
    cell = np.ones((len(image) // GRID_SIZE,) * 2)
    brightness = 0.25 + 0.75 * np.kron(template.reshape(GRID_SIZE, GRID_SIZE), cell)
    caption = f"template {index}: {template.sum()}/{template.size} cells"
    return caption, (image * brightness[..., None]).astype(np.uint8)


def _plot_panels(
    rows: list[list[Panel]], title: str, synthetic: bool, panel_inches: float = 1.8
) -> Figure:
    column_count = max(map(len, rows))
    size = max(panel_inches * column_count, 4), (panel_inches + 0.15) * len(rows) + 0.4
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title + " (synthetic)" * synthetic, parse_math=False)
    grid = figure.add_gridspec(len(rows), column_count)
    for row, panels in enumerate(rows):
        for column, (caption, pixels) in enumerate(panels):
            axes = figure.add_subplot(grid[row, column])
            axes.imshow(pixels)
            axes.set_title(caption, fontsize=9)
            axes.set_axis_off()
    return figure
