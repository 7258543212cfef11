"""Fit the edges and the count factor by the likelihood of the sentences."""

from collections.abc import Callable

import numpy as np

from pgm_gaze.importance.mentions.potentials import (
    COUNT_WEIGHTS,
    MatchedPotentials,
    MentionBatch,
    Weights,
    build_observations,
    split_parameters,
)
from pgm_gaze.inference.core.protocols import MarginalsSolver
from pgm_gaze.learning.likelihood import build_likelihood_loss
from pgm_gaze.learning.optimizers import minimize_stochastic
from pgm_gaze.learning.problem import TrainingProblem
from pgm_gaze.scenes.collection import Scenes
from pgm_gaze.scenes.mentions import enumerate_mention_sets
from pgm_gaze.scenes.vocabulary import Vocabulary

EPOCHS, MAX_BATCH_COUNT, MIN_BATCH_SIZE = 6, 12, 40
EDGE_LEARNING_RATE, COUNT_LEARNING_RATE = 0.06, 0.3


def fit_weights(
    scenes: Scenes,
    build_batch: Callable[[Scenes], MentionBatch],
    vocabulary: Vocabulary,
    solver: MarginalsSolver,
    seed: int,
) -> Weights:
    """Maximize the penalized likelihood, summed over the meanings of ambiguous words.

    Parameters
    ----------
    scenes : Scenes
        Each has sentences.
    build_batch : callable
        Computes the inputs of the graphs for a subset of `scenes`.
    vocabulary : tuple of VocabularyEntry
    solver : MarginalsSolver
    seed : int
        For the assignment of scenes to mini-batches.

    Returns
    -------
    Weights
    """
    batch_count = int(np.clip(len(scenes) // MIN_BATCH_SIZE, 1, MAX_BATCH_COUNT))
    problems, observed_counts = [], np.zeros(COUNT_WEIGHTS)
    for indices in np.array_split(
        np.random.default_rng(seed).permutation(len(scenes)), batch_count
    ):
        subset = scenes[indices]
        batch, mention_sets = build_batch(subset), enumerate_mention_sets(subset, vocabulary)
        observations = build_observations(subset, mention_sets)
        problems.append(TrainingProblem(MatchedPotentials(solver), batch, observations))
        set_sizes = (mention_sets.sets @ batch.is_core).astype(np.int64)
        observed_counts += np.bincount(set_sizes, minlength=COUNT_WEIGHTS)

    curvature = np.sum([np.square(problem.space.scales) for problem in problems], axis=0)
    # A count that independent objects make rare would otherwise get huge steps if it is frequent.
    curvature[-COUNT_WEIGHTS:] = np.maximum(curvature[-COUNT_WEIGHTS:], observed_counts) + 4
    n_features = len(curvature) - COUNT_WEIGHTS
    rates = np.repeat([EDGE_LEARNING_RATE, COUNT_LEARNING_RATE], [n_features, COUNT_WEIGHTS])
    parameters = minimize_stochastic(
        [build_likelihood_loss(problem, solver, seed) for problem in problems],
        problems[0].space._replace(scales=np.sqrt(curvature)),
        EPOCHS * max(batch_count, MAX_BATCH_COUNT // 2),
        learning_rate=rates,
    )
    return split_parameters(parameters)
