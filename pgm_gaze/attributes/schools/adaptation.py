"""One classifier per school, by the adaptive SVM (Yang, Yan and Hauptmann, 2007)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, minimize

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze._utils.blas import limit_blas_threads
from pgm_gaze._utils.cross_validation import build_validation_folds
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.attributes.features.descriptors import Descriptor, fit_descriptor
from pgm_gaze.attributes.features.image_set import Images, to_image_set
from pgm_gaze.attributes.methods.gram_svm import C_GRID, fit_gram_svm_cv, score_margins
from pgm_gaze.attributes.options import FEATURES
from pgm_gaze.attributes.schools.discovery import Schools
from pgm_gaze.attributes.scores import Metrics, compute_metrics
from pgm_gaze.attributes.task import find_class_size_error
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.vision.maps import Map


@dataclass(frozen=True)
class SchoolClassifiers:
    """The result of `adapt_to_schools`: one linear classifier per school, and a generic one."""

    descriptor: Descriptor
    weights: Map  # (n_schools + 1, n_features + 1); the generic row and the intercept are last

    def margins(self, images: Images) -> Floats:
        """Compute the decision values. A positive margin predicts the answer yes.

        Parameters
        ----------
        images : AttributeData, or sequence of paths or RGB arrays

        Returns
        -------
        ndarray of shape (n_images, n_schools + 1)
            The last column is the generic classifier's.
        """
        descriptors = self.descriptor.describe_images(to_image_set(images))
        return descriptors @ self.weights[:, :-1].T + self.weights[:, -1]


@limit_blas_threads()
def adapt_to_schools(
    data: AttributeData, schools: Schools, features: str = "hog-gist", seed: int = 0
) -> SchoolClassifiers:
    """Fit a generic SVM to the majority answers, and adapt it to the majority of each school.

    Parameters
    ----------
    data : AttributeData
        Its answers must identify their viewers.
    schools : Schools
        From `find_schools`.
    features : {"hog-gist", "sift", "fc6", "dino"}, default "hog-gist"
    seed : int, default 0

    Returns
    -------
    SchoolClassifiers
        ``margins(images)`` has shape (n_images, n_schools + 1), with the generic classifier last.
    """
    check_choice("features", features, FEATURES)
    descriptor = fit_descriptor(features, data.image_set, seed)
    descriptors = descriptor.describe_images(data.image_set)
    answers = data.answers_for(schools.attribute)

    def find_majority(rows: pd.DataFrame) -> tuple[Bools, Bools]:
        """Return the mask of the images that have a majority, and the majority's answers."""
        rate = rows.groupby("image")["answer"].mean().reindex(data.names, fill_value=0.5).to_numpy()
        return rate != 0.5, rate[rate != 0.5] > 0.5

    mask, is_positive = find_majority(answers)
    if error := find_class_size_error(is_positive):
        raise InputError(f"{schools.attribute}: {error}")
    generic, validation_margins = fit_gram_svm_cv(
        descriptors[mask], is_positive, data.groups[mask], seed
    )
    # Training images get their out-of-fold margins, which are distributed like those of new images.
    margins = descriptors @ generic[:-1] + generic[-1]
    margins[mask] = validation_margins
    weights = np.tile(generic, (len(schools) + 1, 1))
    for school in range(len(schools)) if len(schools) > 1 else ():
        mask, is_positive = find_majority(answers[answers["viewer"].map(schools.members) == school])
        if not find_class_size_error(is_positive):
            folds = build_validation_folds(is_positive, data.groups[mask], seed)
            weights[school] += _fit_update(descriptors[mask], margins[mask], is_positive, folds)
    return SchoolClassifiers(descriptor, weights)


def _fit_update(features: Map, base_margins: Floats, is_positive: Bools, folds: list[Bools]) -> Map:
    """Return the adaptive SVM's update of the weights and intercept, with C cross-validated.

    scikit-learn's SVMs take no per-sample margin offset, so L-BFGS-B solves the dual.
    """
    mean = features.mean(axis=0)
    features, signs = features - mean, np.where(is_positive, 1.0, -1.0)
    hessian = (features @ features.T + 1.0) * np.outer(signs, signs)
    class_weights = np.where(is_positive, 1, is_positive.sum() / (~is_positive).sum())

    def compute_loss(alpha: Floats) -> tuple[float, Floats]:
        product, linear_term = hessian @ alpha, 1 - signs * base_margins
        return alpha @ (product / 2 - linear_term), product - linear_term

    def solve_dual(train_mask: Bools, C: float) -> Floats:
        bounds = Bounds(0, C * train_mask * class_weights)
        return minimize(compute_loss, np.zeros(len(features)), jac=True, bounds=bounds).x

    def cross_validate(C: float) -> float:
        updates = sum(mask * signs * (hessian @ solve_dual(~mask, C)) for mask in folds)
        return score_margins(base_margins + updates, is_positive)

    coefficients = signs * solve_dual(np.ones(len(features), bool), max(C_GRID, key=cross_validate))
    update = coefficients @ features
    return np.append(update, coefficients.sum() - update @ mean).astype(np.float32)


def score_viewers(
    test: AttributeData, attribute: str, margins: Floats, members: pd.Series | None
) -> dict[str, Metrics]:
    """Evaluate the school classifiers on each viewer's answers.

    Parameters
    ----------
    test : AttributeData
    attribute : str
    margins : ndarray of shape (n_images, n_schools + 1)
    members : Series or None
        The school of each viewer. Any other viewer gets the last, generic column of `margins`.

    Returns
    -------
    dict of str to dict
        The metrics of each viewer who gave both answers.
    """
    scores, images = {}, pd.Index(test.names)
    for viewer, rows in test.answers_for(attribute).groupby("viewer"):
        school = -1 if members is None else members.get(viewer, -1)
        values = margins[images.get_indexer(rows["image"]), school]
        if metrics := compute_metrics(rows["answer"].to_numpy(float), values, values > 0):
            scores[str(viewer)] = metrics
    return scores
