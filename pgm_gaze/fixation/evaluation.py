"""Score gaze maps over a data set, beside the centre bias and the inter-observer agreement."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze._utils.cross_validation import compute_mean_interval
from pgm_gaze._utils.progress import track_progress
from pgm_gaze.fixation import metrics
from pgm_gaze.fixation.centre_bias import fit_centre_bias
from pgm_gaze.fixation.map_files import read_map
from pgm_gaze.fixation.model import FixationCRF
from pgm_gaze.fixation.potentials import GridInputs, GridWeights, build_graph, compute_iou
from pgm_gaze.fixation.targets import REGION_FRACTION, select_top_fraction
from pgm_gaze.gaze.collection import GazeData, blur_points
from pgm_gaze.inference.comparison import compare_solvers
from pgm_gaze.vision.maps import Map, Shape, resize_map

CENTRE_BIAS, OTHER_VIEWERS = "centre bias", "other viewers"
METRICS = "AUC", "sAUC", "NSS", "CC", "SIM", "KL", "IG"
MAX_SIDE = 1024  # larger images are scored at this size
MAX_NEGATIVES = 50_000  # for sAUC, evenly spaced among the other images' fixations
MAX_AGREEMENT_SIDE = 200  # smaller, because the agreement requires a map for each viewer
AGREEMENT_BIAS_WEIGHT = 0.1  # of the centre bias, in a map built from other viewers
AGREEMENT_SIGMA_SCALE = 0.65  # predicts a held-out viewer best on OSIE's validation images


@limit_blas_threads()
def score_maps(
    data: GazeData,
    get_maps: Callable[[int, Shape], Mapping[str, Map]],
    centre_bias: Floats | None = None,
) -> pd.DataFrame:
    """Compute every metric for each image and method.

    Parameters
    ----------
    data : GazeData
    get_maps : callable
        Takes an image's index and a shape, and returns each method's map by name. It is called
        once for each image, in order.
    centre_bias : ndarray of shape (n_rows, n_columns), optional
        The baseline of IG. By default it is cross-validated over `data`.

    Returns
    -------
    DataFrame
        With the columns `image`, `method` and `METRICS`. The methods include "centre bias" and,
        for an image with several viewers, "other viewers".
    """
    biases = fit_centre_bias(data)[1] if centre_bias is None else [centre_bias] * len(data)
    step = len(data.fixations) // MAX_NEGATIVES + 1
    all_points = np.concatenate([data.points(index)[:, :2] for index in range(len(data))])[::step]
    image_indices = np.arange(len(data)).repeat(data.counts)[::step]
    rows = []
    for index, bias in enumerate(track_progress(biases, "Scoring")):
        shape = _limit_shape(data.sizes[index], MAX_SIDE)
        points, negatives = data.points(index), all_points[image_indices != index]
        baseline, heat_map = resize_map(bias, shape), data.heat_map(index, shape)
        for name, values in {CENTRE_BIAS: baseline, **get_maps(index, shape)}.items():
            scores = _score_locations(values, points, negatives, baseline)
            scores |= _score_distribution(values, heat_map)
            rows.append({"image": index, "method": name, **scores})
        if scores := _score_agreement(data, index, negatives, bias):
            rows.append({"image": index, "method": OTHER_VIEWERS, **scores})
    return pd.DataFrame(rows, columns=["image", "method", *METRICS])


def evaluate_predictions(
    data: GazeData,
    model: FixationCRF | None,
    map_paths: Sequence[Path] = (),
    centre_bias: Floats | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Score a model, map files or both.

    Parameters
    ----------
    data : GazeData
    model : FixationCRF or None
    map_paths : sequence of Path
        Empty, or one for each image.
    centre_bias : ndarray of shape (n_rows, n_columns), optional
        As for `score_maps`.
    seed : int
        For the bootstrap.

    Returns
    -------
    dict
        `scores`, from `summarize_scores`, has the methods "model" and "maps". `overlap` is the
        mean IoU of the model's MAP region with the fixated region, or None without a model.
    """
    inputs, overlaps = model.iterate_inputs(data) if model else iter(()), []

    def get_maps(index: int, shape: Shape) -> dict[str, Map]:
        maps = {}
        if model:
            image_inputs, _ = next(inputs)
            maps["model"] = model.compute_density(image_inputs, shape)
            region = model.compute_region(image_inputs, image_inputs.margins.shape)
            overlaps.append(_score_region(data, index, region))
        return maps | ({"maps": read_map(map_paths[index], shape)} if map_paths else {})

    scores = summarize_scores(score_maps(data, get_maps, centre_bias), data, seed)
    return {"scores": scores, "overlap": np.mean(overlaps) if model else None}


def summarize_scores(
    scores: pd.DataFrame, data: GazeData, seed: int = 0
) -> dict[str, dict[str, Any]]:
    """Average each method's scores over the images.

    Parameters
    ----------
    scores : DataFrame
        From `score_maps`.
    data : GazeData
        Its groups are the units of the bootstrap.
    seed : int

    Returns
    -------
    dict of str to dict
        For each method the mean of each metric, or None where it is undefined, and the 95%
        interval `IG_interval`.
    """
    summary = {}
    for name in sorted(scores["method"].unique(), key=OTHER_VIEWERS.__eq__):
        rows = scores[scores["method"] == name]
        means = rows[list(METRICS)].mean().replace({np.nan: None})
        interval = compute_mean_interval(rows["IG"].to_numpy(), data.groups[rows["image"]], seed)
        summary[name] = {**means, "IG_interval": interval}
    return summary


def compute_paired_gain(
    scores: pd.DataFrame, data: GazeData, method: str, baseline: str, seed: int = 0
) -> dict[str, Any]:
    """Compute the mean difference in IG between two methods.

    Parameters
    ----------
    scores : DataFrame
        From `score_maps`.
    data : GazeData
        Its groups are the units of the bootstrap.
    method, baseline : str
    seed : int

    Returns
    -------
    dict
        `IG`, in bits per fixation, and its 95% `interval`.
    """
    gains = scores.pivot(index="image", columns="method", values="IG")
    differences = (gains[method] - gains[baseline]).to_numpy()
    return {
        "IG": differences.mean(),
        "interval": compute_mean_interval(differences, data.groups, seed),
    }


def compare_map_solvers(
    inputs: Sequence[GridInputs], weights: GridWeights, data: GazeData, names: Sequence[str]
) -> list[dict[str, Any]]:
    """Apply `compare_solvers` to each image's CRF, and average over the images.

    Parameters
    ----------
    inputs : sequence of GridInputs
        One for each image of `data`.
    weights : GridWeights
    data : GazeData
    names : sequence of str
        The MAP solvers.

    Returns
    -------
    list of dict
        Each has `solver`, and either the reason `refused` or the means `score`, `overlap` (the IoU
        with the fixated region), `seconds` and `share_exact`.
    """
    table = pd.concat(
        compare_solvers(
            build_graph(inputs[index], weights),
            names,
            metrics={"overlap": lambda result, i=index: _score_region(data, i, result.labels == 1)},
            reference=None,
        )
        for index in track_progress(range(len(data)), "MAP solvers")
    )
    return [
        {"solver": name, "refused": rows["reason"].max()}
        if (rows["status"] == "unsupported").any()
        else {"solver": name, **rows[["score", "overlap", "seconds", "share_exact"]].mean()}
        for name, rows in table.groupby("solver", sort=False)
    ]


def _score_region(data: GazeData, index: int, region: Bools) -> float:
    """Return the IoU of `region` with the most fixated `REGION_FRACTION` of an image."""
    expected = select_top_fraction(data.heat_map(index, region.shape), REGION_FRACTION)
    return float(compute_iou(region, expected))


def _limit_shape(size: Ints, max_side: int) -> Shape:
    width, height = np.ceil(size * min(1, max_side / size.max())).astype(int).tolist()
    return height, width


def _score_locations(
    values: Map, points: Floats, negatives: Floats, baseline: Floats
) -> dict[str, float]:
    """Compute the location-based metrics. Coordinates are fractions of the image's sides."""
    size, weights = values.shape[::-1], points[:, 2]
    positions, negatives = points[:, :2] * size, negatives * size
    return {
        "AUC": metrics.auc(values, positions, weights),
        "sAUC": metrics.sauc(values, positions, negatives, weights) if len(negatives) else np.nan,
        "NSS": metrics.nss(values, positions, weights),
        "IG": metrics.ig(values, positions, baseline, weights),
    }


def _score_distribution(values: Map, heat_map: Floats) -> dict[str, float]:
    return {
        "CC": metrics.cc(values, heat_map),
        "SIM": metrics.sim(values, heat_map),
        "KL": metrics.kl(values, heat_map),
    }


def _score_agreement(
    data: GazeData, index: int, negatives: Floats, bias: Floats
) -> dict[str, float]:
    """Score viewers against each other: leave-one-out for locations, split-half for maps."""
    viewers, points = pd.factorize(data.rows(index)["viewer"])[0], data.points(index)
    if viewers.max() == 0:
        return {}
    shape = _limit_shape(data.sizes[index], MAX_AGREEMENT_SIDE)
    baseline, sigmas = resize_map(bias, shape), data.sigmas[index] / data.sizes[index]

    def build_density(mask: Bools, sigma_scale: float = AGREEMENT_SIGMA_SCALE) -> Floats:
        heat_map, weight = (
            blur_points(points[mask], shape, sigma_scale * sigmas),
            AGREEMENT_BIAS_WEIGHT,
        )
        return (1 - weight) * heat_map + weight * baseline / baseline.sum()

    rows = [
        _score_locations(build_density(~is_held_out), points[is_held_out], negatives, baseline)
        for is_held_out in viewers == np.unique(viewers)[:, None]
    ]
    weights, is_even = np.bincount(viewers, points[:, 2]), viewers % 2 == 0
    means = {key: float(np.average([row[key] for row in rows], weights=weights)) for key in rows[0]}
    return means | _score_distribution(
        build_density(is_even, 1), blur_points(points[~is_even], shape, sigmas)
    )
