"""The training data and the settings for one attribute."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.cross_validation import build_validation_folds
from pgm_gaze.attributes.clustering import compute_cluster_labels
from pgm_gaze.attributes.collection import AttributeData
from pgm_gaze.attributes.features.descriptors import Descriptor
from pgm_gaze.attributes.methods.templates import TemplateRule, build_grid_template
from pgm_gaze.inference.core.protocols import SolverLike

MIN_CLASS_SIZE = 2  # training images


class Settings(NamedTuple):
    """The validated parameters of an AttributeClassifier, with its fitted descriptor."""

    method: str
    descriptor: Descriptor
    template_rule: TemplateRule
    cluster_count: int | str
    chain_count: int
    marginals: SolverLike
    seed: int


@dataclass
class Task:
    """One binary classification problem. Every image of `data` has a label for `attribute`."""

    attribute: str
    data: AttributeData
    settings: Settings

    @cached_property
    def is_positive(self) -> Bools:
        return self.data.labels_of(self.attribute) == 1

    @cached_property
    def fixated_positives(self) -> Ints:
        """The indices of the positive images that have fixations. Only these define templates."""
        return np.flatnonzero(self.is_positive & (self.data.counts > 0))

    @cached_property
    def folds(self) -> list[Bools]:
        return build_validation_folds(self.is_positive, self.data.groups, self.settings.seed)

    @cached_property
    def clusters(self) -> list[Ints]:
        """The image indices of each template: k-means clusters of the whole-image descriptors.

        They partition the fixated positive images or, without gaze, all positive images.
        """
        uses_gaze = self.settings.method != "centre" and len(self.fixated_positives)
        indices = self.fixated_positives if uses_gaze else np.flatnonzero(self.is_positive)
        if self.settings.method in ("st", "stp", "r"):
            return [indices]
        rows = self.settings.descriptor.describe_images(self.data.image_set[indices])
        labels = compute_cluster_labels(rows, self.settings.cluster_count, self.settings.seed)
        return [indices[labels == label] for label in range(labels.max() + 1)]

    @cached_property
    def membership(self) -> Floats:
        """The indicator matrix of `clusters`, with shape (n_images, n_clusters)."""
        return np.array([np.isin(np.arange(len(self.data)), c) for c in self.clusters], float).T

    @cached_property
    def templates(self) -> Bools:
        """The gaze template of each cluster, with shape (n_clusters, n_cells)."""
        gaze = ([self.data.points(image) for image in members] for members in self.clusters)
        return np.array([build_grid_template(p, self.settings.template_rule) for p in gaze])


def find_class_size_error(is_positive: Bools) -> str:
    """Return an error message if a class is too small to train on, and otherwise ""."""
    if min(is_positive.sum(), (~is_positive).sum()) >= MIN_CLASS_SIZE:
        return ""
    return (
        f"{is_positive.sum()} images are positive and {(~is_positive).sum()} negative; "
        f"training requires {MIN_CLASS_SIZE} of each class"
    )
