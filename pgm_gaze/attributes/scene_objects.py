"""Scene attributes: find the object categories that viewers fixate, and classify with them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_gaze._utils.array_types import Bools
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.attributes.features.descriptors import FULL_MASK, fit_descriptor
from pgm_gaze.attributes.methods.gram_svm import compute_test_margins
from pgm_gaze.attributes.options import CELL_COUNT, GRID_SIZE
from pgm_gaze.attributes.scores import Metrics, compute_metrics
from pgm_gaze.attributes.task import find_class_size_error
from pgm_gaze.gaze.collection import GazeData, compute_pixel_indices
from pgm_gaze.io.cells import normalize_column_name
from pgm_gaze.vision.maps import resize_map
from pgm_gaze.vision.regions import Layout, compute_category_masks

TOP_CATEGORY_COUNT = 5
MIN_CELL_OVERLAP = 0.25  # the fraction of a cell that an object must cover


class SceneObjects(NamedTuple):
    """The object categories of a data set's images, and the gaze on them."""

    regions: pd.DataFrame  # image, category, area (a fraction of the image), cells (a mask)
    gaze: pd.DataFrame  # image, category, attribute, weight (the sum over the fixations)


def assign_gaze_to_objects(data: GazeData, layouts: Iterable[Layout]) -> SceneObjects:
    """Assign each fixation to every category that contains it.

    Parameters
    ----------
    data : GazeData
    layouts : iterable of Layout
        One per image.

    Returns
    -------
    SceneObjects
    """
    regions, gaze = [], []
    for image, layout in enumerate(layouts):
        name, points = data.names[image], data.points(image)
        codes, attributes = pd.factorize(data.rows(image)["attribute"])
        for category, mask in compute_category_masks(layout):
            overlap = resize_map(mask.astype(np.float32), (GRID_SIZE, GRID_SIZE)).ravel()
            if overlap.any():
                cells = overlap >= min(MIN_CELL_OVERLAP, overlap.max())
                regions.append((name, category, overlap.mean(), cells))
                is_inside = mask[compute_pixel_indices(points, mask.shape)]
                totals = zip(attributes, np.bincount(codes, points[:, 2] * is_inside), strict=True)
                gaze += [(name, category, normalize_column_name(a), w) for a, w in totals if w]
    return SceneObjects(
        pd.DataFrame(regions, columns=["image", "category", "area", "cells"]),
        pd.DataFrame(gaze, columns=["image", "category", "attribute", "weight"]),
    )


def rank_categories(objects: SceneObjects, data: GazeData, attribute: str | None) -> pd.DataFrame:
    """Rank the object categories by the gaze on them.

    Parameters
    ----------
    objects : SceneObjects
    data : GazeData
    attribute : str or None
        If not None, only its positive images and its fixations count.

    Returns
    -------
    DataFrame
        By category, in descending order of gaze: ``gaze`` and ``area`` as fractions of the totals,
        and the count ``images``.
    """
    gaze = objects.gaze
    if attribute is not None and isinstance(data, AttributeData):
        data = data[data.labels_of(attribute) == 1].gaze_for(attribute)
        gaze = gaze[gaze["attribute"].isin(["", normalize_column_name(attribute)])]
    names = data.names[data.counts > 0]
    weights = gaze[gaze["image"].isin(names)].groupby("category")["weight"].sum()
    areas = objects.regions[objects.regions["image"].isin(names)].groupby("category")["area"]
    table = pd.DataFrame({"gaze": weights / data.fixations["weight"].sum()})
    table["area"], table["images"] = areas.sum() / max(len(names), 1), areas.size()
    return table.dropna().sort_values("gaze", ascending=False, kind="stable")


def _build_object_masks(objects: SceneObjects, data: GazeData, categories: Iterable[str]) -> Bools:
    """Return the union of the categories' cells, with shape (n_images, n_cells)."""
    regions, masks = objects.regions, np.zeros((len(data), CELL_COUNT), bool)
    regions = regions[regions["category"].isin(categories) & regions["image"].isin(data.names)]
    cells = np.array(regions["cells"].tolist(), bool).reshape(-1, CELL_COUNT)
    np.logical_or.at(masks, pd.Index(data.names).get_indexer(regions["image"]), cells)
    return masks


def score_scene_methods(
    objects: SceneObjects, train: AttributeData, test: AttributeData, features: str, seed: int
) -> dict[str, dict[str, Metrics]]:
    """Evaluate three classifiers of scene attributes.

    "rule" predicts present if any top category occurs, "masked" is an SVM on the cells of the top
    categories, and "whole image" is an SVM on all cells.

    Parameters
    ----------
    objects : SceneObjects
    train, test : AttributeData
    features : str
    seed : int

    Returns
    -------
    dict
        The test metrics by method, and then by each attribute that has enough labels.
    """
    descriptor = fit_descriptor(features, train.image_set, seed)
    scores: dict[str, dict[str, Metrics]] = {"rule": {}, "masked": {}, "whole image": {}}
    for name in train.attributes:
        subsets = train.select_labelled(name), test.select_labelled(name)
        train_labels, test_labels = (subset.labels_of(name) for subset in subsets)
        if find_class_size_error(train_labels == 1) or len(set(test_labels)) < 2:
            continue
        categories = rank_categories(objects, train, name).index[:TOP_CATEGORY_COUNT]
        object_masks = [_build_object_masks(objects, subset, categories) for subset in subsets]
        has_object = object_masks[1].any(axis=1)
        scores["rule"][name] = compute_metrics(test_labels, has_object.astype(float), has_object)
        for method, masks in ("masked", object_masks), ("whole image", [FULL_MASK] * 2):
            train_rows, test_rows = map(
                descriptor.describe_images,
                (subset.image_set for subset in subsets),
                masks,
                strict=True,
            )
            margins = compute_test_margins(
                train_rows, test_rows, train_labels == 1, subsets[0].groups, seed
            )
            scores[method][name] = compute_metrics(test_labels, margins, margins > 0)
    return scores
