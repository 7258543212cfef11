"""Fit and calibrate each attribute's classifier."""

from collections import ChainMap
from functools import cache, partial

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze._utils.parallel import get_worker_count, map_parallel
from pgm_gaze._utils.progress import track_progress
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.attributes.methods.gaze_pooling import fit_pooling
from pgm_gaze.attributes.methods.masked_svm import fit_classifiers
from pgm_gaze.attributes.methods.mixture import fit_mixture
from pgm_gaze.attributes.options import GAZE_REQUIRED_METHODS, MIXTURE_METHODS
from pgm_gaze.attributes.task import Settings, Task, find_class_size_error
from pgm_gaze.attributes.visualization.hog_inversion import PairedDictionary, fit_paired_dictionary
from pgm_gaze.attributes.visualization.model_images import render_model_images
from pgm_gaze.io.model_files import NamedArrays
from pgm_gaze.learning.platt import fit_platt_scaling

MAX_TRAINING_IMAGES = 5000  # per attribute; the Gram matrices grow quadratically
# Log-odds per standard deviation of the score. A noisy validation must not reverse the ranking.
MIN_CALIBRATION_SLOPE = 0.3


def fit_attributes(
    data: AttributeData, settings: Settings, render_images: bool
) -> dict[str, NamedArrays | str]:
    """Return each attribute's fitted arrays, or the reason why it cannot be fitted.

    `model_schema.ATTRIBUTE_ARRAYS` lists the arrays.
    """
    _ = data.groups  # cached here, so that each attribute's subset inherits it
    renders_hog = render_images and settings.descriptor.features == "hog-gist" and len(data)
    dictionary = fit_paired_dictionary(data.image_set, settings.seed) if renders_hog else None
    # One task per worker, not per attribute, so that each worker receives the data once.
    task_count = min(get_worker_count(), len(data.attributes))
    batches = [data.attributes[start::task_count] for start in range(task_count)]
    fit_batch = partial(_fit_batch, data, settings, render_images, dictionary)
    results = ChainMap(*map_parallel(fit_batch, batches, "Fitting"))
    return {name: results[name] for name in data.attributes}


@limit_blas_threads()
def _fit_batch(
    data: AttributeData,
    settings: Settings,
    render_images: bool,
    hog_dictionary: PairedDictionary | None,
    attributes: list[str],
) -> dict[str, NamedArrays | str]:
    @cache  # attributes without specific gaze share one pooling model
    def fit_cached_pooling(attribute: str) -> NamedArrays:
        return fit_pooling(data.gaze_for(attribute), settings)

    def fit_attribute(attribute: str) -> NamedArrays | str:
        task = Task(attribute, data.select_labelled(attribute), settings)
        if reason := _find_skip_reason(task):
            return reason
        if settings.method == "latent" and not len(task.fixated_positives):
            task.settings = settings._replace(method="wi")  # the best method without gaze
        if task.settings.method in MIXTURE_METHODS:
            is_specific = settings.method == "latent" and data.has_specific_gaze(attribute)
            pooling = fit_cached_pooling(attribute if is_specific else "")
            fitted, validation_scores = fit_mixture(task, pooling)
        else:
            fitted, validation_scores = fit_classifiers(task)
        fitted["calibration"] = _fit_calibration(validation_scores, task.is_positive)
        return fitted | (render_model_images(task, fitted, hog_dictionary) if render_images else {})

    return {name: fit_attribute(name) for name in track_progress(attributes, "Attributes")}


def _find_skip_reason(task: Task) -> str:
    if error := find_class_size_error(task.is_positive):
        return error
    if len(task.data) > MAX_TRAINING_IMAGES:
        return f"{len(task.data):,} images are labelled; the limit is {MAX_TRAINING_IMAGES:,}"
    if task.settings.method in GAZE_REQUIRED_METHODS and not len(task.fixated_positives):
        return f"no positive image has fixations, which method={task.settings.method!r} requires"
    return ""


def _fit_calibration(scores: Floats, is_positive: Bools) -> Floats:
    """Return Platt's slope and intercept. Scores are standardized, as a small C shrinks them."""
    mean, std = scores.mean(), scores.std() + 1e-6
    slope, intercept = fit_platt_scaling((scores - mean) / std, is_positive)
    slope = max(slope, MIN_CALIBRATION_SLOPE) / std
    return np.array([slope, intercept - slope * mean])
