"""The CRF over one sentence's mentions, as a `DifferentiableModel`. State 1 is mentioned.

Edges shift the marginals of a graph with fixed unary scores, which lowers the accuracy. So the
unary scores are an implicit function of the weights: those for which the marginals equal the node
classifier's probabilities. In a large scene only the most probable objects, its core, are coupled.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.progress import log_note_once
from pgm_gaze._utils.ragged import (
    compute_lengths,
    compute_segment_ids,
    gather_segments,
)
from pgm_gaze.graph.counts import MAX_COUNT_FACTOR_ARITY, append_count_factors, sum_by_count
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import MarginalsSolver
from pgm_gaze.learning.counts import compute_expected_counts
from pgm_gaze.learning.protocols import Observations, ParameterSpace, TableGradient
from pgm_gaze.scenes.collection import Scenes
from pgm_gaze.scenes.mentions import MentionSets

COUNT_WEIGHTS = MAX_COUNT_FACTOR_ARITY + 1
EDGE_PENALTY, COUNT_PENALTY = 40.0, 1.0
MAX_MATCHING_ROUNDS, MARGINAL_TOLERANCE = 200, 1e-3
STEP_SIZE, MOMENTUM, MAX_LOGIT_ERROR = 0.6, 0.5, 1.5


class MentionBatch(NamedTuple):
    """The inputs of the graphs of a batch of scenes."""

    probabilities: Floats  # (n_objects,): from the node classifier
    is_core: Bools  # (n_objects,)
    object_offsets: Ints  # (n_scenes + 1,)
    edges: Ints  # (n_edges, 2)
    edge_features: sparse.csr_array  # (n_edges, n_features)
    sentence_counts: Ints  # (n_scenes,): used only in training


class Weights(NamedTuple):
    """The learned weights. A parameter vector is their concatenation."""

    edges: Floats  # (n_features,): an edge's score for a mention of both objects is linear in them
    counts: Floats  # (COUNT_WEIGHTS,): the score of each number of mentioned core objects


def split_parameters(parameters: Floats) -> Weights:
    """View a parameter vector as `Weights`."""
    return Weights(parameters[:-COUNT_WEIGHTS], parameters[-COUNT_WEIGHTS:])


def rank_objects(probabilities: Floats, object_offsets: Ints) -> Ints:
    """Return each object's rank within its scene, from 0, in descending order of probability."""
    scene_indices = compute_segment_ids(object_offsets)
    return np.lexsort([-probabilities, scene_indices]).argsort() - object_offsets[scene_indices]


def build_observations(scenes: Scenes, mention_sets: MentionSets) -> Observations:
    """Convert each mention set to the labels of its scene, with one group for each sentence."""
    sentences = compute_segment_ids(mention_sets.offsets)
    scene_indices = compute_segment_ids(scenes.sentence_offsets)[sentences]
    objects, offsets = gather_segments(scenes.object_offsets, scene_indices)
    labels = mention_sets.sets[compute_segment_ids(offsets), objects].astype(np.int64)
    return Observations(labels, scene_indices, groups=sentences)


def build_mention_graph(batch: MentionBatch, weights: Weights, unary: Floats) -> FactorGraph:
    """Build the graphs with the scores `unary`, of shape (n_objects,), for state 1."""
    tables = np.zeros((len(batch.edges), 2, 2))
    tables[:, 1, 1] = batch.edge_features @ weights.edges
    sizes = compute_lengths(batch.object_offsets)
    pairwise = FactorGraph.pairwise(_expand_unary(unary), batch.edges, tables, sizes=sizes)
    return FactorGraph(append_count_factors(pairwise.arrays, weights.counts, batch.is_core), True)


def match_marginals(
    graph: FactorGraph,
    targets: Floats,
    solver: MarginalsSolver,
    max_rounds: int = MAX_MATCHING_ROUNDS,
    tolerance: float = MARGINAL_TOLERANCE,
) -> FactorGraph:
    """Adjust the unary scores by damped iterative proportional fitting, with momentum.

    Parameters
    ----------
    graph : FactorGraph
        A batch from `build_mention_graph`. Its unary scores are the starting point.
    targets : ndarray of shape (n_objects,)
        The required probabilities of state 1.
    solver : MarginalsSolver
    max_rounds : int
    tolerance : float
        A scene is no longer updated once all its marginals are this close to their targets.

    Returns
    -------
    FactorGraph
    """
    unary, steps = graph.arrays.unary[1::2].copy(), np.zeros(len(targets))
    active, objects = graph, np.arange(len(targets))
    for _ in range(max_rounds):
        active = active.with_unary(_expand_unary(unary[objects]))
        marginals = active.flatten(solver.marginals(active).marginals)[:, 1].clip(1e-9, 1 - 1e-9)
        errors = np.abs(marginals - targets[objects])
        is_unmatched = np.maximum.reduceat(errors, active.arrays.graph_start[:-1]) > tolerance
        if not is_unmatched.any():
            break
        is_updated = is_unmatched.repeat(active.sizes)
        residuals = logit(targets[objects]) - logit(marginals)
        update = STEP_SIZE * residuals.clip(-MAX_LOGIT_ERROR, MAX_LOGIT_ERROR)
        steps[objects] = (update + MOMENTUM * steps[objects]) * is_updated
        unary[objects] += steps[objects]
        if is_unmatched.mean() < 0.7:  # otherwise selecting the subset costs more than it saves
            active, objects = active[np.flatnonzero(is_unmatched)], objects[is_updated]
    else:
        if max_rounds == MAX_MATCHING_ROUNDS:
            log_note_once(
                f"in {is_unmatched.sum():,} scenes the CRF's marginals differ from the predicted "
                f"importance by more than {tolerance} after {max_rounds} rounds"
            )
    return graph.with_unary(_expand_unary(unary))


@dataclass
class MatchedPotentials:
    """The `DifferentiableModel` of one `MentionBatch`. The defaults suit stochastic training.

    Parameters
    ----------
    solver : MarginalsSolver
    max_rounds, tolerance
        Of `match_marginals`. Each call continues from the unary scores of the previous one.
    difference_step : float
        The step of the finite difference in `backpropagate`. For the likelihood, it is the
        fraction of the way from the predicted to the observed marginals.
    """

    solver: MarginalsSolver
    max_rounds: int = 6
    tolerance: float = MARGINAL_TOLERANCE
    difference_step: float = 0.3
    _graphs: dict[str, FactorGraph] = field(default_factory=dict)  # the latest, for warm starts

    def describe_parameters(self, batch: MentionBatch) -> ParameterSpace:
        """Start from independent objects, and use the statistics' variances there as curvature."""
        n_features = batch.edge_features.shape[1]
        initial = np.zeros(n_features + COUNT_WEIGHTS)
        graph = build_mention_graph(batch, split_parameters(initial), logit(batch.probabilities))
        expected_counts = sum_by_count(self._compute_expected_tables(graph, batch))
        joint = batch.probabilities[batch.edges].prod(axis=1)
        sentence_counts = batch.sentence_counts.repeat(graph.sizes)[batch.edges[:, 0]]
        edge_curvature = batch.edge_features.power(2).T @ (joint * (1 - joint) * sentence_counts)
        return ParameterSpace(
            initial,
            scales=np.sqrt(np.concatenate([edge_curvature, expected_counts])),
            penalties=np.repeat([EDGE_PENALTY, COUNT_PENALTY], [n_features, COUNT_WEIGHTS]),
        )

    def build_graph(self, parameters: Floats, batch: MentionBatch) -> FactorGraph:
        """Build the graphs whose marginals are `batch.probabilities`."""
        return self._match_targets("predicted", parameters, batch, batch.probabilities)

    def backpropagate(
        self, parameters: Floats, batch: MentionBatch, table_gradient: TableGradient
    ) -> Floats:
        """Differentiate through the matching, at the `parameters` of the latest `build_graph`.

        By the implicit function theorem, the unary scores contribute minus the derivative of the
        expected table counts with respect to the marginals, along the unary gradient. A second
        matching, to perturbed marginals, gives that derivative as a finite difference.
        """
        graph = self._graphs["predicted"]
        direction = table_gradient.unary[1::2] / batch.sentence_counts.repeat(graph.sizes)
        targets = (batch.probabilities - self.difference_step * direction).clip(1e-6, 1 - 1e-6)
        perturbed = self._match_targets("perturbed", parameters, batch, targets)
        before, after = (self._compute_expected_tables(g, batch) for g in (graph, perturbed))
        gradient = table_gradient.tables + (after - before) / self.difference_step
        edge_gradient = gradient[3 : 4 * len(batch.edges) : 4]  # each table's entry (1, 1)
        return np.concatenate([edge_gradient @ batch.edge_features, sum_by_count(gradient)])

    def _match_targets(
        self, key: str, parameters: Floats, batch: MentionBatch, targets: Floats
    ) -> FactorGraph:
        unary = self._graphs[key].arrays.unary[1::2] if key in self._graphs else logit(targets)
        graph = build_mention_graph(batch, split_parameters(parameters), unary)
        graph = match_marginals(graph, targets, self.solver, self.max_rounds, self.tolerance)
        self._graphs[key] = graph
        return graph

    def _compute_expected_tables(self, graph: FactorGraph, batch: MentionBatch) -> Floats:
        weights = batch.sentence_counts.astype(float)
        return compute_expected_counts(self.solver, graph, weights)[1].tables


def _expand_unary(unary: Floats) -> Floats:
    return np.column_stack([np.zeros(len(unary)), unary])
