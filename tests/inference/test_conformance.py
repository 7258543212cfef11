"""The conformance suite that every registered solver must pass.

An exact solver returns the correct result or refuses. An approximate one returns labels in range,
their true score, valid bounds and correct flags.
"""

import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import Model, build_grid_model, build_pairwise_model, draw_model, sample_dense_arrays

import pgm_gaze as pg
from pgm_gaze.inference.core.factor_marginals import compute_factor_marginals

MAP_SOLVERS, MARGINAL_SOLVERS = pg.solver_names("map"), pg.solver_names("marginals")
CAPABILITIES = {name: pg.get_capabilities(pg.solver(name)) for name in pg.solver_names()}
ALWAYS_EXACT = {"auto"} | {name for name in CAPABILITIES if CAPABILITIES[name].exact}
EXACT_ON_TREES = ALWAYS_EXACT | {"bp"}


def has_higher_order_factor(model):
    return any(len(scope) > 2 for scope, _ in model.factors)


def has_non_submodular_edge(model):
    tables = [np.asarray(table) for _, table in model.factors]
    return any(t.shape == (2, 2) and t[0, 0] + t[1, 1] < t[0, 1] + t[1, 0] for t in tables)


def is_infeasible(model):
    return model.compute_best_score() == -math.inf


def may_refuse(name, model):
    """Return whether `model` is outside the solver's declared model class."""
    capabilities = CAPABILITIES[name]
    return (
        (capabilities.requires_pairwise and has_higher_order_factor(model))
        or (capabilities.requires_binary and max(model.cardinalities) > 2)
        or (capabilities.requires_submodular and has_non_submodular_edge(model))
        or (name in ("mean-field", "gibbs") and is_infeasible(model))
    )


all_map_solvers = pytest.mark.parametrize("name", MAP_SOLVERS)
all_marginal_solvers = pytest.mark.parametrize("name", MARGINAL_SOLVERS)


def compute_log(table):
    with np.errstate(divide="ignore"):
        return np.log(np.array(table, dtype=float))


def find_suggested_solvers(error):
    return [word for word in re.findall(r"'([\w-]+)'", str(error)) if word in pg.solver_names()]


def solve_or_check_refusal(name, task, model, graph):
    """Return the result, or None for a justified refusal that suggests a working solver."""
    try:
        return getattr(pg.solver(name), task)(graph)
    except pg.UnsupportedModelError as error:
        assert may_refuse(name, model), error
        suggested_result = getattr(pg.solver(find_suggested_solvers(error)[0]), task)(graph)
        if task == "map":
            assert suggested_result.bound >= model.compute_best_score() - 1e-7
        return None


def check_map(name, model, graph=None):
    result = solve_or_check_refusal(
        name, "map", model, model.build_graph() if graph is None else graph
    )
    if result is None:
        return None
    labels, best = result.labels.ravel(), model.compute_best_score()
    assert ((labels >= 0) & (labels < model.cardinalities)).all()
    assert result.score == pytest.approx(model.score(labels), abs=1e-9)
    assert result.feasible == (result.score > -math.inf)
    assert result.bound >= best - 1e-7
    assert result.exact or name not in ALWAYS_EXACT
    if result.exact:
        assert result.score == pytest.approx(best, abs=1e-7)
    return result


def check_marginals(name, model, graph=None):
    log_z = model.compute_log_z()
    try:
        result = solve_or_check_refusal(
            name, "marginals", model, model.build_graph() if graph is None else graph
        )
    except pg.InfeasibleError:
        assert log_z == -math.inf
        return None
    if result is None:
        return None
    marginals = result.marginals.reshape(len(model.cardinalities), -1)
    assert (marginals >= 0).all()
    np.testing.assert_allclose(marginals.sum(axis=1), 1)
    assert not marginals[
        np.arange(marginals.shape[1]) >= np.array(model.cardinalities)[:, None]
    ].any()
    assert result.exact or name not in ALWAYS_EXACT
    if result.exact:
        assert result.log_z == pytest.approx(log_z, abs=1e-8)
        np.testing.assert_allclose(marginals, model.compute_marginals(), atol=1e-8)
    return result


def build_random_model(cardinalities, scopes, shift=0.0):
    rng = np.random.default_rng(len(scopes))
    scopes = [(v,) for v in range(len(cardinalities))] + scopes
    return Model(
        cardinalities, [(s, rng.normal(size=[cardinalities[v] for v in s]) + shift) for s in scopes]
    )


def build_transitivity_model():
    """Six equality indicators over four items. Two equalities of a triple imply the third."""
    pairs = list(itertools.combinations(range(4), 2))
    table = compute_log([[[sum((a, b, c)) != 2 for c in (0, 1)] for b in (0, 1)] for a in (0, 1)])
    triples = itertools.combinations(range(4), 3)
    scopes = [tuple(map(pairs.index, itertools.combinations(triple, 2))) for triple in triples]
    return Model([2] * 6, [(scope, table) for scope in scopes])


AGREE, DIFFER = compute_log([[2, 1], [1, 2]]), compute_log([[0, 1], [1, 0]])

# Each: the model, whether it is a tree, Z, P(variable = 1), and the best labelling if only one.
CLOSED_FORM_CASES = {
    "one variable": (Model([2], [((0,), compute_log([1, 3]))]), True, 4, [3 / 4], [1]),
    # The joint potentials are 0, 3, 2, 2. The first variable is likelier 1, yet the MAP has 0.
    "joint MAP": (
        Model([2, 2], [((0, 1), compute_log([[0, 3], [2, 2]]))]),
        True,
        7,
        [4 / 7, 5 / 7],
        [0, 1],
    ),
    # Only 000 and 111 count, 4 each.
    "equal tables": (
        Model(
            [2] * 3, [((0, 1), compute_log(2 * np.eye(2))), ((0, 2), compute_log(2 * np.eye(2)))]
        ),
        True,
        8,
        [1 / 2] * 3,
        None,
    ),
    # Z = (1 + 3) * 3 * 3, and each edge copies its neighbour with probability 2/3.
    "chain": (
        Model([2] * 3, [((0,), compute_log([1, 3])), ((0, 1), AGREE), ((1, 2), AGREE)]),
        True,
        36,
        [3 / 4, 7 / 12, 19 / 36],
        [1, 1, 1],
    ),
    # All agree: 8. Otherwise one edge agrees: 2. So 14 for each state of the first variable,
    # of which 10 have a neighbour in that state.
    "triangle": (
        Model(
            [2] * 3,
            [((0,), compute_log([1, 2])), ((0, 1), AGREE), ((1, 2), AGREE), ((2, 0), AGREE)],
        ),
        False,
        42,
        [28 / 42, 24 / 42, 24 / 42],
        [1, 1, 1],
    ),
    # The partitions of four items. Five of the 15 put a given pair together.
    "transitivity": (build_transitivity_model(), False, 15, [5 / 15] * 6, None),
}

EDGE_CASES = {
    "two edges and an isolated variable": build_random_model([2] * 5, [(0, 1), (2, 3)]),
    "no edges": build_random_model([2, 3, 2], []),
    "triangle": build_random_model([2] * 3, [(0, 1), (1, 2), (0, 2)]),
    "cliques ABC, AD, AE": build_random_model([2] * 5, [(0, 1, 2), (0, 3), (0, 4)]),
    "mixed cardinalities, unsorted scope": build_random_model([2, 3, 4], [(2, 0, 1), (1, 0)]),
    "duplicate and reversed edges": build_random_model([2, 3, 2], [(0, 1), (1, 0), (0, 1), (2, 1)]),
    "shifted by -1000": build_random_model([2] * 4, [(0, 1), (1, 2), (2, 3), (3, 0)], shift=-1000),
    "five tiny factors": build_random_model([2] * 3, [(0, 1), (1, 2)], shift=math.log(1e-80)),
    "odd cycle of differences": Model([2] * 3, [(s, DIFFER) for s in [(0, 1), (1, 2), (0, 2)]]),
    "no feasible labelling": Model([2, 2], [((0,), compute_log([0, 0])), ((0, 1), AGREE)]),
}


@all_map_solvers
@pytest.mark.parametrize("case", CLOSED_FORM_CASES)
def test_map_matches_closed_form(name, case):
    model, is_tree, _, _, labels = CLOSED_FORM_CASES[case]
    result = check_map(name, model)
    if result and is_tree and name in EXACT_ON_TREES:
        assert result.exact
    if result and result.exact and labels:
        assert result.labels.tolist() == labels


@all_marginal_solvers
@pytest.mark.parametrize("case", CLOSED_FORM_CASES)
def test_marginals_match_closed_form(name, case):
    model, is_tree, z, expected_marginals, _ = CLOSED_FORM_CASES[case]
    result = check_marginals(name, model)
    if is_tree and name in EXACT_ON_TREES:
        assert result.exact
    if result and result.exact:
        assert math.exp(result.log_z) == pytest.approx(z)
        np.testing.assert_allclose(result.marginals[:, 1], expected_marginals)


@all_map_solvers
@pytest.mark.parametrize("case", EDGE_CASES)
def test_map_is_valid_on_edge_cases(name, case):
    check_map(name, EDGE_CASES[case])


@all_marginal_solvers
@pytest.mark.parametrize("case", EDGE_CASES)
def test_marginals_are_valid_on_edge_cases(name, case):
    check_marginals(name, EDGE_CASES[case])


@all_map_solvers
@given(model=draw_model())
def test_map_agrees_with_brute_force(name, model):
    check_map(name, model)


@all_marginal_solvers
@given(model=draw_model())
def test_marginals_agree_with_brute_force(name, model):
    check_marginals(name, model)


@all_map_solvers
@given(model=draw_model(max_variables=8, max_states=2, max_arity=2))
def test_map_is_valid_on_binary_pairwise_models(name, model):
    check_map(name, model)


@pytest.mark.parametrize("name", [name for name in MAP_SOLVERS if not name.startswith("pgmpy")])
@given(model=draw_model(max_states=2, max_arity=2), penalty=st.sampled_from([-1e9, -1e18, -1e30]))
def test_bounds_stay_valid_with_large_penalties(name, model, penalty):
    model = Model(
        model.cardinalities, [(s, np.maximum(table, penalty)) for s, table in model.factors]
    )
    try:
        result, best = pg.solver(name).map(model.build_graph()), model.compute_best_score()
    except pg.UnsupportedModelError:
        assert name == "graph-cut"
        return
    rounding = 1e-7 + 1e-11 * abs(best)
    assert result.bound >= best - rounding
    assert result.exact or name not in ALWAYS_EXACT
    assert not result.exact or result.score >= best - rounding


@all_marginal_solvers
def test_marginals_are_invariant_to_large_unary_offset(name):
    result = pg.solver(name).marginals(pg.FactorGraph.pairwise([[1e9, 1e9 + 1]], [], []))
    np.testing.assert_allclose(result.marginals, np.array([[1, math.e]]) / (1 + math.e))
    assert result.log_z - 1e9 == pytest.approx(math.log(1 + math.e), abs=1e-5)


@all_marginal_solvers
@given(data=st.data())
def test_factor_marginals_agree_with_brute_force(name, data):
    by_conditioning = not CAPABILITIES[name].factor_marginals
    model = data.draw(draw_model(max_arity=2 if by_conditioning else 3))
    assume(not is_infeasible(model))
    graph, solver = model.build_graph(), pg.solver(name)
    result, log_z = compute_factor_marginals(solver, graph), model.compute_log_z()
    first = 0
    for scope, table in list(graph.factors())[len(model.cardinalities) :]:
        actual = result.factors[first : first + table.size].reshape(table.shape)
        first += table.size
        assert actual.sum() == pytest.approx(1)
        assert not actual[table == -math.inf].any()
        if result.exact:
            expected = np.zeros(table.shape)
            for labels, score in model.compute_scores().items():
                expected[tuple(labels[v] for v in scope)] += math.exp(score - log_z)
            np.testing.assert_allclose(actual, expected, atol=1e-8)
    assert first == len(result.factors)


@pytest.mark.parametrize("name", pg.solver_names("sample"))
@pytest.mark.parametrize("case", ["cliques ABC, AD, AE", "two edges and an isolated variable"])
def test_sample_frequencies_match_probabilities(name, case):
    model = Model(
        EDGE_CASES[case].cardinalities, [*EDGE_CASES[case].factors, ((4,), compute_log([0, 1]))]
    )
    samples = pg.solver(name).sample(model.build_graph(), 4000, seed=1).samples
    assert samples.shape == (4000, 5)
    log_z = model.compute_log_z()
    for labels, score in model.compute_scores().items():
        frequency = (samples == labels).all(axis=1).mean()
        assert frequency == pytest.approx(math.exp(score - log_z), abs=0.03 * (score > -math.inf))
    np.testing.assert_array_equal(
        samples, pg.solver(name).sample(model.build_graph(), 4000, seed=1)[0]
    )


@pytest.mark.parametrize("name", pg.solver_names())
def test_non_graph_argument_raises(name):
    with pytest.raises(pg.InputError, match="takes a FactorGraph"):
        pg.solver(name).map([EDGE_CASES["triangle"].build_graph()])


@all_marginal_solvers
def test_marginals_are_invariant_to_score_shift(name):
    scopes = [(0, 1), (1, 2), (2, 3), (3, 0)]
    unshifted, shifted = (
        pg.solver(name).marginals(build_random_model([2] * 4, scopes, shift).build_graph())
        for shift in (0, -1000)
    )
    np.testing.assert_allclose(shifted.marginals, unshifted.marginals, atol=1e-9)


def build_model_with_evidence():
    model = build_random_model([2] * 4, [(0, 1), (1, 2), (2, 3), (3, 0)])
    return Model(
        model.cardinalities, [*model.factors, ((3,), compute_log([0, 1]))]
    ), model.build_graph().given({3: 1})


@all_map_solvers
def test_map_satisfies_evidence(name):
    result = check_map(name, *build_model_with_evidence())
    assert result is None or result.labels[3] == 1


@all_marginal_solvers
def test_marginals_satisfy_evidence(name):
    assert check_marginals(name, *build_model_with_evidence()).marginals[3, 0] == 0


@pytest.mark.parametrize("name", pg.solver_names())
def test_long_chain_agrees_with_dynamic_programming(name):
    rng, n = np.random.default_rng(0), 10_000
    unary, tables = rng.normal(size=(n, 5)), rng.normal(size=(n - 1, 5, 5))
    order = rng.permutation(n)  # results must not depend on variable indices
    graph = pg.FactorGraph.pairwise(unary, np.column_stack([order[:-1], order[1:]]), tables)
    best = total = unary[order[0]]
    for variable, table in zip(order[1:], tables, strict=True):
        best = (best[:, None] + table).max(axis=0) + unary[variable]
        total = np.logaddexp.reduce(total[:, None] + table) + unary[variable]
    solver = pg.solver(name)
    try:
        if name in MAP_SOLVERS:
            result = solver.map(graph)
            assert result.score <= best.max() + 1e-6 <= result.bound + 2e-6
            assert not result.exact or result.score == pytest.approx(best.max())
            assert result.exact or name not in EXACT_ON_TREES
        if name in MARGINAL_SOLVERS:
            result = solver.marginals(graph)
            assert not result.exact or result.log_z == pytest.approx(np.logaddexp.reduce(total))
    except pg.UnsupportedModelError as error:
        assert name.startswith(("enumeration", "pgmpy")) or CAPABILITIES[name].requires_binary
        assert pg.solver(find_suggested_solvers(error)[0]).map(graph).feasible


def build_layout_variants(array):
    read_only = array.copy()
    read_only.setflags(write=False)
    return [np.asfortranarray(array), read_only, array.astype(np.float32)]


@all_map_solvers
def test_grid_map_is_independent_of_array_layout(name):
    rng = np.random.default_rng(1)
    arrays = [rng.integers(0, 40, shape) / 16 for shape in [(3, 5, 2), (3, 4), (2, 5)]]
    expected = check_map(name, build_grid_model(*arrays), pg.FactorGraph.grid(*arrays))
    assert expected.labels.shape == (3, 5)
    for copies in zip(*map(build_layout_variants, arrays), strict=True):
        assert pg.solver(name).map(pg.FactorGraph.grid(*copies)).score == expected.score


@all_marginal_solvers
def test_grid_marginals_are_valid_and_grid_shaped(name):
    rng = np.random.default_rng(2)
    arrays = [rng.normal(size=shape) for shape in [(2, 3, 3), (2, 2), (1, 3)]]
    result = check_marginals(name, build_grid_model(*arrays), pg.FactorGraph.grid(*arrays))
    assert result.marginals.shape == (2, 3, 3)


@pytest.mark.parametrize("name", pg.solver_names())
def test_mixed_size_batch_matches_single_graphs(name):
    rng = np.random.default_rng(3)
    arrays = [sample_dense_arrays(rng, n) for n in (3, 1, 0, 5, 2)]
    if name == "graph-cut":
        arrays = [(unary, edges, abs(tables) * np.eye(2)) for unary, edges, tables in arrays]
    # Each graph of a batch has a separate random stream.
    noise = 0.1 if CAPABILITIES[name].stochastic else 0
    batch, solver = pg.FactorGraph.pairwise(*zip(*arrays, strict=True)), pg.solver(name)
    single_graphs = [pg.FactorGraph.pairwise(*graph_arrays) for graph_arrays in arrays]
    if name in MAP_SOLVERS:
        result = solver.map(batch)
        assert [len(labels) for labels in result.labels] == [3, 1, 0, 5, 2]
        for graph_arrays, graph, labels, score in zip(
            arrays, single_graphs, *result[:2], strict=True
        ):
            assert score == pytest.approx(build_pairwise_model(*graph_arrays).score(labels))
            assert score == pytest.approx(solver.map(graph).score)
    if name in MARGINAL_SOLVERS:
        result = solver.marginals(batch)
        for graph, marginals, log_z in zip(single_graphs, *result[:2], strict=True):
            expected = solver.marginals(graph)
            np.testing.assert_allclose(
                marginals.ravel(), expected.marginals.ravel(), atol=1e-9 + noise
            )
            assert log_z == pytest.approx(expected.log_z, abs=1e-9 + 5 * noise)
