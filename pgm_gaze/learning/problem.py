"""A model bound to its data and observations: the part that all learners share."""

import numpy as np
from numpy.typing import ArrayLike

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze._utils.jit import kernel
from pgm_gaze._utils.ragged import compute_segment_ids, gather_segments
from pgm_gaze.exceptions import InputError
from pgm_gaze.graph.checks import convert_indices
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.learning.protocols import DifferentiableModel, Observations, TableGradient


class TrainingProblem[Data]:
    """A differentiable model with its data and observations, as every learner takes it.

    Parameters
    ----------
    model : DifferentiableModel
    data : object
        The second argument of the model's `build_graph` and `backpropagate`.
    observations : Observations or array-like
        Anything else than an `Observations` is its `evidence`.
    class_weight : array-like of shape (n_states,), optional
        Positive. The likelihoods subtract its logarithm from the unary scores in training, so
        the fitted model multiplies each state's odds by its weight. The structured SVM counts an
        error at the weight of the true state.

    Attributes
    ----------
    space : ParameterSpace
        That of ``model.describe_parameters(data)``.
    """

    def __init__(
        self,
        model: DifferentiableModel[Data],
        data: Data,
        observations: Observations | ArrayLike,
        class_weight: ArrayLike | None = None,
    ) -> None:
        if not isinstance(observations, Observations):
            observations = Observations(observations)
        evidence, indices, weights, groups = observations
        self.model, self.data, self.space = model, data, model.describe_parameters(data)
        graph = model.build_graph(np.asarray(self.space.initial, float), data)
        arrays = graph.arrays

        self.graph_indices = np.arange(graph.n_graphs)
        self.unary_indices: Ints | None = None  # of the observed batch's states, in the model's
        if indices is not None:
            self.graph_indices = convert_indices(indices, "graph_indices").ravel()
            if not np.isin(self.graph_indices, np.arange(graph.n_graphs)).all():
                raise InputError(f"graph_indices must be from 0 to {graph.n_graphs - 1}")
            state_offsets = arrays.state_start[arrays.graph_start]
            self.unary_indices = gather_segments(state_offsets, self.graph_indices)[0]
        self.unary_size, self.table_offsets = arrays.unary.size, arrays.table_start
        self._set_samples(weights, groups)

        self.class_weight = None if class_weight is None else np.asarray(class_weight, float)
        if (costs := self.class_weight) is not None:
            k = graph.cardinalities.max()
            if costs.shape != (k,) or not (np.isfinite(costs) & (costs > 0)).all():
                raise InputError(f"class_weight must be {k} positive numbers, not {costs}")
            states = np.arange(self.unary_size) - arrays.state_start[:-1].repeat(
                graph.cardinalities
            )
            self.unary_offset = -np.log(costs)[states]

        self.structure = observed = self.select_observed(graph)
        if isinstance(evidence, np.ndarray) and evidence.shape == (observed.sizes.sum(),):
            evidence = observed.unflatten(evidence)
        self.allowed: Bools = observed.given(evidence).score_arrays[0].ravel() > -np.inf
        starts = observed.arrays.state_start
        variables, indices = compute_segment_ids(starts)[self.allowed], np.flatnonzero(self.allowed)
        allowed_counts = np.bincount(variables, minlength=len(starts) - 1)
        self.is_complete = bool((allowed_counts == 1).all())
        self.labels: Ints = indices[allowed_counts.cumsum() - 1] - starts[:-1]  # an allowed state

    def _set_samples(self, weights: ArrayLike | None, groups: ArrayLike | None) -> None:
        """Validate `weights` and `groups`, and find the first observation of each sample."""
        count = len(self.graph_indices)
        self.weights = np.ones(count) if weights is None else np.asarray(weights, float)
        groups = np.arange(count) if groups is None else np.asarray(groups)
        if not count or self.weights.shape != (count,) or groups.shape != (count,):
            raise InputError(
                f"weights has shape {self.weights.shape} and groups {groups.shape}; expected "
                f"({count},), with at least one observation"
            )
        if not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise InputError("weights must be finite and at least 0")
        is_continued = groups[1:] == groups[:-1]
        if (
            is_continued & ((np.diff(self.graph_indices) != 0) | (np.diff(self.weights) != 0))
        ).any():
            raise InputError("the observations of a group must have one graph and one weight")
        self.sample_starts = np.flatnonzero(np.r_[True, ~is_continued])
        self.has_groups = bool(is_continued.any())

    def draw_initial_parameters(self, seed: int) -> Floats:
        """Return the initial values, with noise if it must break the symmetry of latent states."""
        initial = np.asarray(self.space.initial, float)
        noise = np.random.default_rng(seed).normal(0, 0.01, len(initial))
        is_feasible = (initial - abs(noise) > self.space.lower) & (
            initial + abs(noise) < self.space.upper
        )
        return initial + noise * (is_feasible & (not self.is_complete))

    def build_graph(self, parameters: Floats) -> FactorGraph:
        """Build the model's batch, and check that its tables have their initial layout."""
        graph = self.model.build_graph(parameters, self.data)
        if graph.grid_data is None and not np.array_equal(
            graph.arrays.table_start, self.table_offsets
        ):
            raise InputError(
                "build_graph changed the factors or their sharing of tables; parameters may "
                "change only the scores. For learned edge weights, pass a table for each edge"
            )
        return graph

    def build_offset_graph(self, parameters: Floats) -> FactorGraph:
        """Build the model's batch, with the offset for `class_weight` in its unary scores."""
        graph = self.build_graph(parameters)
        if self.class_weight is None:
            return graph
        return graph.with_unary(get_unary(graph) + self.unary_offset)

    def select_observed(self, graph: FactorGraph) -> FactorGraph:
        """Return the batch with a graph for each observation. It shares the tables of `graph`."""
        if self.unary_indices is None:
            return graph
        return FactorGraph(graph.arrays, True, graph.names, graph.state_names)[self.graph_indices]

    def apply_evidence(self, observed: FactorGraph) -> FactorGraph:
        """Condition a batch from `select_observed` on the evidence."""
        return observed.with_unary(np.where(self.allowed, get_unary(observed), -np.inf))

    def merge_observed(self, gradient: TableGradient) -> TableGradient:
        """Convert a gradient of the batch from `select_observed` to one of the model's batch."""
        if self.unary_indices is None:
            return gradient
        unary = np.bincount(self.unary_indices, gradient.unary, self.unary_size)
        return gradient._replace(unary=unary)

    def backpropagate(self, parameters: Floats, gradient: TableGradient) -> Floats:
        """Convert a gradient of the model's batch to one of `parameters`."""
        result = np.asarray(self.model.backpropagate(parameters, self.data, gradient))
        if result.shape != parameters.shape:
            raise InputError(
                f"backpropagate returned shape {result.shape}; expected {parameters.shape}"
            )
        return result


def get_unary(graph: FactorGraph) -> Floats:
    """Return the flat unary scores, without converting a grid to its general form."""
    return graph.score_arrays[0].ravel()


def get_tables(graph: FactorGraph) -> Floats:
    """Return ``graph.arrays.values``, without converting a grid to its general form."""
    if (grid := graph.grid_data) is None:
        return graph.arrays.values
    return np.hstack([part.reshape(graph.n_graphs, -1) for part in (grid.right, grid.down)]).ravel()


@kernel
def normalize_segments(scores: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """Compute the log-sum-exp and the softmax of each segment of `scores`.

    Parameters
    ----------
    scores : ndarray of shape (n_entries,)
    starts : ndarray of shape (n_segments,)
        The index of each segment's first entry. No segment may be empty.

    Returns
    -------
    log_sums : ndarray of shape (n_segments,)
    probabilities : ndarray of shape (n_entries,)
    """
    log_sums, probabilities = np.empty(len(starts)), np.empty(len(scores))
    for segment, start in enumerate(starts):
        stop = starts[segment + 1] if segment + 1 < len(starts) else len(scores)
        maximum, total = -np.inf, 0.0
        for index in range(start, stop):
            maximum = max(maximum, scores[index])
        for index in range(start, stop):
            probabilities[index] = np.exp(scores[index] - maximum)
            total += probabilities[index]
        for index in range(start, stop):
            probabilities[index] /= total
        log_sums[segment] = maximum + np.log(total)
    return log_sums, probabilities
