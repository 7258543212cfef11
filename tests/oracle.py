"""A brute-force reference that shares no code with the engine, and generators of test models."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import pgm_gaze as pg


class Model(NamedTuple):
    cardinalities: list
    factors: list  # (scope, table)

    def build_graph(self):
        return pg.FactorGraph.from_factors(self.cardinalities, self.factors)

    def score(self, labels):
        return sum(
            float(np.asarray(table)[tuple(labels[v] for v in scope)])
            for scope, table in self.factors
        )

    def compute_scores(self):
        labellings = itertools.product(*map(range, self.cardinalities))
        return {labels: self.score(labels) for labels in labellings}

    def compute_best_score(self):
        return max(self.compute_scores().values())

    def compute_log_z(self):
        max_score = self.compute_best_score()
        if max_score == -math.inf:
            return max_score
        return max_score + math.log(
            math.fsum(math.exp(s - max_score) for s in self.compute_scores().values())
        )

    def compute_marginals(self):
        table, log_z = (
            np.zeros((len(self.cardinalities), max(self.cardinalities))),
            self.compute_log_z(),
        )
        for labels, score in self.compute_scores().items():
            table[range(len(labels)), labels] += math.exp(score - log_z)
        return table


def build_pairwise_model(unary, edges, tables):
    factors = [((v,), row) for v, row in enumerate(unary)]
    return Model([len(row) for row in unary], factors + list(zip(edges, tables, strict=True)))


def build_grid_model(unary, right, down):
    h, w, k = unary.shape
    edges = [(i * w + j, i * w + j + 1) for i in range(h) for j in range(w - 1)]
    edges += [(i * w + j, i * w + j + w) for i in range(h - 1) for j in range(w)]
    tables = [np.where(np.eye(k), 0, -cost) for cost in [*np.ravel(right), *np.ravel(down)]]
    return build_pairwise_model(unary.reshape(-1, k), edges, tables)


def sample_dense_arrays(rng, n, k=2):
    edges = np.column_stack(np.triu_indices(n, 1))
    return rng.normal(size=(n, k)), edges, rng.normal(size=(len(edges), k, k))


@st.composite
def draw_model(draw, max_variables=6, max_states=3, max_arity=3):
    """Mixed cardinalities, unsorted and repeated scopes, ties, and forbidden entries."""
    cardinalities = draw(st.lists(st.integers(1, max_states), min_size=1, max_size=max_variables))
    variable = st.integers(0, len(cardinalities) - 1)
    scope = st.lists(variable, min_size=1, max_size=max_arity, unique=True)
    scopes = draw(st.lists(scope, max_size=10))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scale, ties = draw(st.sampled_from([0.3, 1, 8])), draw(st.booleans())
    forbidden = draw(st.sampled_from([0, 0, 0.15, 0.4]))
    factors = []
    for scope in scopes:
        table = rng.normal(size=[cardinalities[v] for v in scope]) * scale
        table = table.round() if ties else table
        table[rng.random(table.shape) < forbidden] = -np.inf
        factors.append((tuple(scope), table))
    return Model(cardinalities, factors)
