"""Grid search and derivative-free search."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

import pgm_gaze as pg

UNARY = np.array([[0, 1.0], [0.5, 0], [0, 2]])


class BiasedChain:
    """Its parameters are (cost, bias)."""

    build_count = 0

    def build_graph(self, parameters, unary):
        self.build_count += 1
        return pg.FactorGraph.potts(
            np.add(unary, [0, parameters[1]]), [(0, 1), (1, 2)], parameters[0]
        )


class SeparableChain(BiasedChain):
    def get_factor_parameters(self, parameters):
        return parameters[0]

    def build_unary(self, parameters, unary):
        return np.add(unary, [0, parameters[1]])


def compute_squared_error(graph):
    return np.square(pg.Enumeration().marginals(graph).marginals[:, 1] - [0.7, 0.6, 0.8]).sum()


def test_separable_model_rebuilds_factors_only_when_they_change():
    grid, models = list(product([0, 1, 2], [-1, 0, 1])), (BiasedChain(), SeparableChain())
    results = [pg.search_parameters(model, compute_squared_error, UNARY, grid) for model in models]
    assert results[0] == results[1] and [parameters for parameters, _ in results[0].trials] == grid
    assert [model.build_count for model in models] == [9, 3]


def test_first_minimum_is_selected_and_nan_is_ranked_last():
    losses, grid = iter([np.nan, 2, 1, 1]), [(3, 0), (2, 0), (1, 0), (0, 0)]
    result = pg.search_parameters(BiasedChain(), lambda graph: next(losses), UNARY, grid)
    assert result[:2] == ((1, 0), 1)


def test_continuous_search_matches_cobyqa_from_each_start():
    model, starts, bounds = BiasedChain(), [(0.0, 1.0), (-1.0, -1.0)], [(-2, 0), (-1, 1)]

    def decode(point):
        return float(np.exp(point[0])), float(point[1])

    expected = [
        minimize(
            lambda point: compute_squared_error(model.build_graph(decode(point), UNARY)),
            start,
            method="COBYQA",
            bounds=bounds,
            options={"maxfev": 12, "initial_tr_radius": 0.5},
        )
        for start in starts
    ]
    options = {"starts": starts, "bounds": bounds, "decode": decode, "max_evaluations": 12}
    result = pg.search_parameters(model, compute_squared_error, UNARY, [(0, 0)], **options)
    best = min(expected, key=lambda run: run.fun)
    assert result[:2] == (decode(best.x), best.fun)
    assert len(result.trials) == 25 and result.trials[0][0] == (0, 0)


def test_empty_search_is_rejected():
    with pytest.raises(pg.InputError, match="both empty"):
        pg.search_parameters(BiasedChain(), compute_squared_error, UNARY)
