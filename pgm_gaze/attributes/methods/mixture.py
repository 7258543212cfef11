"""The methods "latent" and "centre": a mixture of linear classifiers, one per template.

A component's margin is the sum of a shared linear score of the gaze-pooled image and its parts,
and a component-specific score of the cells in its template. The weights are shared because 60
images are too few to train each component separately.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from pgm_gaze._utils.array_types import Bools, Floats
from pgm_gaze.attributes.features.descriptors import Descriptor, normalize_rows
from pgm_gaze.attributes.features.image_set import ImageSet
from pgm_gaze.attributes.graph import PRESENT, build_attribute_graph, infer_log_odds
from pgm_gaze.attributes.methods.gaze_pooling import compute_centre_prior, pool_by_gaze
from pgm_gaze.attributes.methods.templates import select_top_mass
from pgm_gaze.attributes.task import Task
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.factor_marginals import compute_factor_marginals
from pgm_gaze.inference.core.protocols import MarginalsSolver
from pgm_gaze.inference.registry import resolve_solver
from pgm_gaze.io.model_files import NamedArrays
from pgm_gaze.vision.maps import Map

# Standard deviations of the Gaussian priors, for features of unit norm.
PARTS_PRIOR_STD, IMAGE_PRIOR_STD, COMPONENT_PRIOR_STD = 2.5, 0.7, 1.0
SHARED_INTERCEPT_STD, COMPONENT_INTERCEPT_STD = 2.0, 0.2
JITTER = 1e-3  # keeps the Gram matrix positive definite
SIMILARITY_SCALE = 20  # a component's logit per unit of cosine similarity
MAX_ITERATIONS = 10, 40  # with the assignments fixed to the clusters, then with latent ones


class FeatureBlock(NamedTuple):
    values: Map  # (n_images, column_mask.sum())
    column_mask: Bools  # the descriptor's columns in `values`; a template zeroes the others


class MixtureParameters(NamedTuple):
    weights: list[Floats]  # of the shared block, then of each component's block
    intercepts: Floats  # (n_components,)
    component_bias: Floats  # (n_components,), added to the logits of the component prior


def fit_mixture(task: Task, pooling: NamedArrays) -> tuple[NamedArrays, Floats]:
    """Return the fitted arrays, and each training image's out-of-fold log-odds."""
    settings, membership = task.settings, task.membership
    centre = select_top_mass(compute_centre_prior(), settings.template_rule.mass)
    templates = (
        task.templates if settings.method == "latent" else np.tile(centre, (len(task.clusters), 1))
    )
    fitted = pooling | {
        "templates": templates,
        "coverage": templates.mean(axis=1),
        "membership": membership,
    }
    blocks = list(_build_blocks(fitted, task.data.image_set, settings.descriptor, fit_means=True))
    fitted["component_centres"] = normalize_rows(
        membership.T.astype(np.float32) @ normalize_rows(blocks[0].values)
    )
    similarity = _compute_similarity(fitted, blocks[0].values)
    solver = resolve_solver("marginals", settings.marginals)
    features = [_project_onto_row_space(block.values) for block in blocks]

    def fit_subset(mask: Bools) -> MixtureParameters:
        return _maximize_posterior(
            [block[mask] for block in features],
            similarity[mask],
            task.is_positive[mask],
            membership[mask],
            solver,
        )

    log_odds = np.zeros(len(task.data))
    for mask in task.folds:
        scores = _compute_scores([x[mask] for x in features], similarity[mask], fit_subset(~mask))
        log_odds[mask] = infer_log_odds(build_attribute_graph(*scores), solver)
    weights, fitted["intercepts"], fitted["component_bias"] = fit_subset(
        np.ones(len(task.data), bool)
    )
    shared, *specific = map(_recover_primal_weights, blocks, features, weights, strict=True)
    return fitted | {"shared_weights": shared, "component_weights": np.array(specific)}, log_odds


def build_mixture_graph(
    fitted: NamedArrays, images: ImageSet, descriptor: Descriptor
) -> FactorGraph:
    """Build one graph per image from the arrays of `fit_mixture`."""
    features, column_masks = zip(*_build_blocks(fitted, images, descriptor), strict=True)
    stored = zip(
        [fitted["shared_weights"], *fitted["component_weights"]], column_masks, strict=True
    )
    parameters = MixtureParameters(
        [weights[mask] for weights, mask in stored], fitted["intercepts"], fitted["component_bias"]
    )
    similarity = _compute_similarity(fitted, features[0])
    return build_attribute_graph(*_compute_scores(list(features), similarity, parameters))


def _compute_similarity(fitted: NamedArrays, shared: Map) -> Floats:
    """Return the scaled cosine similarity of each image to each component's cluster centre."""
    return (SIMILARITY_SCALE * normalize_rows(shared) @ fitted["component_centres"].T).astype(float)


def _build_blocks(
    fitted: NamedArrays, images: ImageSet, descriptor: Descriptor, fit_means: bool = False
) -> Iterator[FeatureBlock]:
    """Yield the shared features, then each component's. `fit_means` adds their means to `fitted`.

    The features are centred, and scaled so that the prior of every weight is a standard normal.
    """
    cell_weights, parts = pool_by_gaze(fitted, images, descriptor)
    image = descriptor.describe_images(images, cell_weights)
    if fit_means:
        fitted |= {
            "parts_mean": parts.mean(axis=0),
            "image_mean": image.mean(axis=0),
            "component_means": np.zeros((len(fitted["templates"]), image.shape[1]), np.float32),
        }
    parts = normalize_rows(parts - fitted["parts_mean"]).reshape(len(parts), -1)
    parts = PARTS_PRIOR_STD * normalize_rows(np.sign(parts) * np.sqrt(np.abs(parts)))
    shared = np.hstack([parts, IMAGE_PRIOR_STD * normalize_rows(image - fitted["image_mean"])])
    yield FeatureBlock(shared, np.ones(shared.shape[1], bool))
    for template, mean in zip(fitted["templates"], fitted["component_means"], strict=True):
        values, columns = descriptor.describe_in_template(images, cell_weights, template)
        if fit_means:
            mean[columns] = values.mean(axis=0)
        yield FeatureBlock(COMPONENT_PRIOR_STD * normalize_rows(values - mean[columns]), columns)


def _project_onto_row_space(features: Map) -> Map:
    """Return features with the same Gram matrix and at most as many columns as rows.

    By the representer theorem, the optimal weights lie in the span of the rows.
    """
    if features.shape[1] <= len(features):
        return features
    return np.linalg.cholesky(features @ features.T + JITTER * np.eye(len(features))).astype(
        np.float32
    )


def _recover_primal_weights(block: FeatureBlock, projected: Map, weights: Floats) -> Map:
    """Map the weights of the `projected` features to all columns of the descriptor."""
    if projected is not block.values:
        weights = solve_triangular(projected.T, weights).astype(np.float32) @ block.values
    result = np.zeros(len(block.column_mask), np.float32)
    result[block.column_mask] = weights
    return result


def _compute_scores(
    features: list[Map], similarity: Floats, parameters: MixtureParameters
) -> tuple[Floats, Floats]:
    """Return the margins and the component log-prior, each of shape (n_images, n_components)."""
    shared, *specific = (
        block @ weights.astype(np.float32)
        for block, weights in zip(features, parameters.weights, strict=True)
    )
    margins = (shared + np.array(specific)).T + parameters.intercepts
    return margins, log_softmax(similarity + parameters.component_bias, axis=1)


def _maximize_posterior(
    features: list[Map],
    similarity: Floats,
    is_positive: Bools,
    membership: Floats,
    solver: MarginalsSolver,
) -> MixtureParameters:
    """Maximize the penalized marginal likelihood of the labels with L-BFGS."""
    k, block_ends = len(features) - 1, np.cumsum([block.shape[1] for block in features])

    def unpack_parameters(vector: Floats) -> MixtureParameters:
        return MixtureParameters(
            np.split(vector[2 * k + 1 :], block_ends[:-1]),
            SHARED_INTERCEPT_STD * vector[0] + COMPONENT_INTERCEPT_STD * vector[1 : k + 1],
            vector[k + 1 : 2 * k + 1],
        )

    def compute_loss(vector: Floats, allowed_components: Bools | bool) -> tuple[float, Floats]:
        """Return the negative log-posterior and its gradient."""
        margins, log_prior = _compute_scores(features, similarity, unpack_parameters(vector))
        result = compute_factor_marginals(solver, build_attribute_graph(margins, log_prior))
        joint = result.factors.reshape(-1, max(k, 2), max(k, 2))[:, :k, :2]
        scores = np.where(allowed_components, log_prior + margins * is_positive[:, None], -np.inf)
        log_evidence = logsumexp(scores, axis=1, keepdims=True)
        responsibilities = np.exp(scores - log_evidence)
        margin_gradient = (joint[..., PRESENT] - responsibilities * is_positive[:, None]).T
        block_gradient = np.vstack([margin_gradient.sum(axis=0), margin_gradient])
        gradient = [
            [SHARED_INTERCEPT_STD * margin_gradient.sum()],
            COMPONENT_INTERCEPT_STD * margin_gradient.sum(axis=1),
            (joint.sum(axis=2) - responsibilities).sum(axis=0),
            *map(np.matmul, block_gradient.astype(np.float32), features, strict=True),
        ]
        loss = result.log_z.sum() - log_evidence.sum() + vector @ vector / 2
        return loss, np.concatenate(gradient) + vector

    vector = np.zeros(2 * k + 1 + block_ends[-1])
    cluster_mask = (membership > 0) | ~membership.any(axis=1, keepdims=True)
    for allowed, max_iterations in zip((cluster_mask, True), MAX_ITERATIONS, strict=True):
        options = {"maxiter": max_iterations, "ftol": 1e-5}
        vector = minimize(compute_loss, vector, (allowed,), "L-BFGS-B", jac=True, options=options).x
    return unpack_parameters(vector)
