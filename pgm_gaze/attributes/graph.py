"""The factor graph of an attribute: a latent template variable, and a binary attribute variable."""

import numpy as np

from pgm_gaze._utils.array_types import Bools, Floats, Ints
from pgm_gaze.graph.evidence import UNOBSERVED
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.inference.core.protocols import MapSolver, MarginalsSolver, get_capabilities

TEMPLATE, ATTRIBUTE = 0, 1  # variable indices; ICM updates them in this order
PRESENT = 1  # a state of ATTRIBUTE; state 0 is absent


def build_attribute_graph(margins: Floats, log_prior: Floats | float = 0.0) -> FactorGraph:
    """Build one graph per image, with score(z, y) = log_prior[z] + y * margins[z].

    Parameters
    ----------
    margins : ndarray of shape (n_images, n_templates)
    log_prior : ndarray of shape (n_images, n_templates), or float
    """
    image_count, template_count = margins.shape
    state_count = max(template_count, 2)  # the padding states are forbidden
    unary = np.full((image_count, 2, state_count), -np.inf)
    unary[:, TEMPLATE, :template_count], unary[:, ATTRIBUTE, :2] = log_prior, 0
    tables = np.zeros((image_count, 1, state_count, state_count))
    tables[:, 0, :template_count, PRESENT] = margins
    return FactorGraph.pairwise(unary, [(TEMPLATE, ATTRIBUTE)], tables)


def infer_presence(graph: FactorGraph, solver: MapSolver) -> Bools:
    """Return whether the MAP state of ATTRIBUTE is PRESENT. A tie counts as absent."""
    # In the absent state all templates tie, so a local search would never reach the best one.
    warm_start = {"start": np.tile([0, PRESENT], (graph.n_graphs, 1))}
    result = solver.map(graph, **(warm_start if get_capabilities(solver).warm_start else {}))
    return (result.labels[:, ATTRIBUTE] == PRESENT) & (result.score > 0)


def infer_template(graph: FactorGraph, solver: MapSolver) -> Ints:
    """Return the MAP state of TEMPLATE, conditioned on ATTRIBUTE being PRESENT."""
    evidence = np.tile([UNOBSERVED, PRESENT], (graph.n_graphs, 1))
    return solver.map(graph.given(evidence)).labels[:, TEMPLATE]


def infer_log_odds(graph: FactorGraph, solver: MarginalsSolver) -> Floats:
    """Return the marginal log-odds of PRESENT, with shape (n_images,)."""
    absent, present = np.log(solver.marginals(graph).marginals[:, ATTRIBUTE, :2].clip(1e-300)).T
    return present - absent
