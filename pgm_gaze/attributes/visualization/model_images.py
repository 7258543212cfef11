"""The images that `portraits=True` stores. They need the training images, so `fit` renders them."""

import numpy as np

from pgm_gaze.attributes.methods.gram_svm import fit_gram_svm_cv
from pgm_gaze.attributes.methods.mixture import COMPONENT_PRIOR_STD, IMAGE_PRIOR_STD
from pgm_gaze.attributes.options import CELL_COUNT
from pgm_gaze.attributes.task import Task
from pgm_gaze.attributes.visualization.hog_inversion import PairedDictionary, invert_hog
from pgm_gaze.io.model_files import NamedArrays
from pgm_gaze.vision.hog_gist import HOG_SIZE
from pgm_gaze.vision.maps import Map

MAX_AVERAGED_IMAGES, MAX_SVM_CLASS_SIZE = 60, 150


def render_model_images(
    task: Task, fitted: NamedArrays, dictionary: PairedDictionary | None
) -> NamedArrays:
    """Render the mean positive image and, given a `dictionary`, the positive HOG weights."""
    positives = np.flatnonzero(task.is_positive)
    sample = task.data.image_set[positives[:: -(-len(positives) // MAX_AVERAGED_IMAGES)]]
    mean_image = sample.get_features("thumbnail").mean(axis=0).round().astype(np.uint8)
    if dictionary is None:
        return {"mean_image": mean_image}
    weights = fitted["svm_weights"] if "svm_weights" in fitted else _sum_mixture_weights(fitted)
    baseline = weights[0] if task.settings.method == "wi" else _fit_whole_image_svm(task)
    hogs = (w[: CELL_COUNT * HOG_SIZE].reshape(CELL_COUNT, -1) for w in [baseline, *weights])
    images = np.rint([127.5 * (invert_hog(dictionary, hog.clip(0)) + 1) for hog in hogs])
    return {"mean_image": mean_image, "weight_images": images.astype(np.uint8)}


def _sum_mixture_weights(fitted: NamedArrays) -> Map:
    """Add the shared weights of the image descriptor to the weights of each component."""
    weights = fitted["component_weights"]
    shared = fitted["shared_weights"][-weights.shape[1] :]
    return COMPONENT_PRIOR_STD * weights + IMAGE_PRIOR_STD * shared


def _fit_whole_image_svm(task: Task) -> Map:
    rng = np.random.default_rng(task.settings.seed)
    classes = (rng.permutation(np.flatnonzero(task.is_positive == label)) for label in (0, 1))
    indices = np.concatenate([members[:MAX_SVM_CLASS_SIZE] for members in classes])
    data, seed = task.data[indices], task.settings.seed
    descriptors = task.settings.descriptor.describe_images(data.image_set)
    return fit_gram_svm_cv(descriptors, task.is_positive[indices], data.groups, seed)[0]
