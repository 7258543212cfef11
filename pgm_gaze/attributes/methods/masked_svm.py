"""All methods but the mixtures: one linear SVM per mask. They differ only in their masks."""

import numpy as np
from sklearn.svm import LinearSVC

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze.attributes.features.descriptors import FULL_MASK
from pgm_gaze.attributes.features.image_set import ImageSet
from pgm_gaze.attributes.methods.gram_svm import fit_gram_svm_cv
from pgm_gaze.attributes.methods.predicted_masks import fit_mask_crfs, predict_masks
from pgm_gaze.attributes.methods.spatial_extent import fit_spatial_extent
from pgm_gaze.attributes.methods.templates import select_top_mass
from pgm_gaze.attributes.options import CELL_COUNT, DEEP_FEATURES, PREDICTED_MASK_METHODS
from pgm_gaze.attributes.task import Settings, Task, find_class_size_error
from pgm_gaze.io.model_files import NamedArrays

SALIENCY_MASS = 0.9
DEFAULT_RANDOM_COVERAGE = 1 / 3  # if there is no gaze template whose size to match
MAX_L1_FEATURES = 50 * CELL_COUNT  # preselected by covariance with the labels, for speed
L1_C_FACTOR = 20  # C, relative to the smallest C that gives a nonzero weight


def fit_masks(task: Task) -> NamedArrays:
    """Return "templates", and any other arrays that `compute_masks` needs."""
    match task.settings.method:
        case "st" | "mt" | "stp" | "mtp" as method:
            crfs = fit_mask_crfs(task) if method in PREDICTED_MASK_METHODS else {}
            return {"templates": task.templates, "membership": task.membership, **crfs}
        case "r" | "re":
            return {"templates": _sample_random_templates(task)}
        case "dd":
            return {"templates": _fit_l1_template(task)[None]}
        case "se":
            return {"templates": fit_spatial_extent(task)[None]}
    return {"templates": FULL_MASK[None].copy()}


def compute_masks(fitted: NamedArrays, images: ImageSet, settings: Settings) -> Bools:
    """Return shape (n_templates, n_cells) or, if per image, (n_templates, n_images, n_cells)."""
    if settings.method in PREDICTED_MASK_METHODS:
        return predict_masks(fitted, images, settings.marginals)
    if settings.method == "us":
        extractor = get_saliency_extractor(settings.descriptor.features)
        saliency = images.get_features(extractor).reshape(1, -1, CELL_COUNT).astype(float)
        return images.memoize(extractor, lambda: select_top_mass(saliency, SALIENCY_MASS))
    return fitted["templates"]


def get_saliency_extractor(features: str) -> str:
    """Name the best shipped fixation model that needs no extra beyond those of `features`."""
    return "dino-saliency" if features in DEEP_FEATURES else "judd-saliency"


def _sample_random_templates(task: Task) -> Bools:
    """Sample templates with the same cell counts as the gaze templates that they control for."""
    default_sizes = np.full(len(task.clusters), DEFAULT_RANDOM_COVERAGE * CELL_COUNT)
    sizes = task.templates.sum(axis=1) if len(task.fixated_positives) else default_sizes
    rng = np.random.default_rng([task.settings.seed, *task.attribute.encode()])
    return np.array([rng.permutation(CELL_COUNT) < size for size in sizes])


def _fit_l1_template(task: Task) -> Bools:
    """Select the cells where an L1-regularized SVM has a nonzero weight, or all if it has none."""
    cells = task.settings.descriptor.get_cell_features(task.data.image_set)
    features = (cells - cells.mean(axis=0)).reshape(len(cells), -1)
    covariance = np.abs(np.where(task.is_positive, 1, -1) @ features)
    if not covariance.any():
        return FULL_MASK.copy()
    candidates = np.argsort(-covariance)[:MAX_L1_FEATURES]
    C = L1_C_FACTOR / (2 * covariance.max())
    svm = LinearSVC("l1", dual=False, C=C, tol=1e-2, random_state=task.settings.seed)
    support = candidates[svm.fit(features[:, candidates], task.is_positive).coef_[0] != 0]
    return np.isin(np.arange(CELL_COUNT), support // cells.shape[2]) | (not len(support))


def fit_classifiers(task: Task) -> tuple[NamedArrays, Floats]:
    """Return the fitted arrays, and each training image's maximum out-of-fold margin."""
    fitted, margins = _fit_masks_and_svms(task)
    if task.settings.method in ("dd", "se"):
        # These masks depend on the labels, so unbiased margins need masks from the other half.
        half = np.any(task.folds[::2], axis=0)
        if not any(find_class_size_error(task.is_positive[mask]) for mask in (half, ~half)):
            for mask in half, ~half:
                arrays = _fit_masks_and_svms(Task(task.attribute, task.data[mask], task.settings))
                margins[~mask] = compute_svm_margins(
                    arrays[0], task.data.image_set[~mask], task.settings
                )
    return fitted, margins.max(axis=1)


def _fit_masks_and_svms(task: Task) -> tuple[NamedArrays, Floats]:
    fitted, images = fit_masks(task), task.data.image_set
    masks = compute_masks(fitted, images, task.settings)
    descriptors = (task.settings.descriptor.describe_images(images, mask) for mask in masks)
    weights, margins = zip(
        *(
            fit_gram_svm_cv(rows, task.is_positive, task.data.groups, task.settings.seed)
            for rows in descriptors
        ),
        strict=True,
    )
    coverage = masks.reshape(len(masks), -1).mean(axis=1)
    return fitted | {"svm_weights": np.array(weights), "coverage": coverage}, np.transpose(margins)


def compute_svm_margins(fitted: NamedArrays, images: ImageSet, settings: Settings) -> Floats:
    """Return an array of shape (n_images, n_templates)."""
    masks = compute_masks(fitted, images, settings)
    margins = [
        settings.descriptor.describe_images(images, mask) @ weights[:-1] + weights[-1]
        for mask, weights in zip(masks, fitted["svm_weights"], strict=True)
    ]
    return np.transpose(margins).astype(float)
