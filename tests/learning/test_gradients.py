"""One finite-difference test for every differentiable model. Add a new model to MODELS."""

import doctest
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from random_data import FreeScores, build_crf_problem, build_mixed_batch, draw_samples
from scipy import sparse

import pgm_gaze as pg
from pgm_gaze.importance.mentions import potentials
from pgm_gaze.scenes.mentions import enumerate_mention_sets

TUTORIAL = Path(__file__).parents[2] / "docs/tutorials/model.md"


def build_crf_variant(pairwise, submodular, layout, latent_fraction):
    k, rng = 2 if submodular else 3, np.random.default_rng(0)
    X, y = draw_samples(6, k, latent_fraction=latent_fraction)
    if layout == "sparse-chains":
        X = [sparse.csr_matrix(nodes.clip(0)) for nodes, *_ in X]
    elif layout == "grids":
        shapes = (2, 3, 2), (2, 2, 2), (1, 3, 2)
        X = [tuple(map(rng.random, shapes)) for _ in range(3)]
        y = np.where(rng.random((3, 2, 3)) < latent_fraction, -1, rng.integers(k, size=(3, 2, 3)))
    options = {"pairwise": pairwise, "submodular": submodular, "n_states": k}
    return build_crf_problem(X, y, class_weight=[1, 2, 0.5][:k], **options)


def build_tutorial_problem():
    namespace, rng = {"np": np, "pg": pg}, np.random.default_rng(0)
    examples = doctest.DocTestParser().get_examples(TUTORIAL.read_text())
    exec(next(example.source for example in examples if example.source[:5] == "class"), namespace)
    data = rng.normal(size=(4, 5)), rng.exponential(size=(4, 4))
    return pg.TrainingProblem(namespace["IrregularChain"](), data, rng.integers(-1, 2, (4, 5)))


def build_mixed_problem(is_set_valued, groups):
    """Weighted observations that share graphs; the first two differ in variable 1."""
    labels = np.array([[0, 0, 1], [0, 2, 1], [1, 1, 0], [2, 0, 0], [1, 2, 2]])
    mask = np.eye(3, dtype=bool)[labels]
    mask[:, 2, 1] = mask[3, 0] = True
    evidence = mask if is_set_valued else labels
    observations = pg.Observations(evidence, [0, 0, 2, 1, 2], [2, 2, 0.5, 1, 3], groups)
    return pg.TrainingProblem(FreeScores(), build_mixed_batch(), observations)


def build_mention_problem():
    """Scenes of 4, 1 and 2 objects. "The ball" is ambiguous, and the unary scores are implicit."""
    names = ["dog", "baseball", "soccer ball", "cat", "owl", "dog", "cat"]
    objects = pd.DataFrame({"scene": [0, 0, 0, 0, 1, 2, 2], "name": names, "x": 0, "y": 0})
    texts = ["The dog has the ball.", "A cat.", "A cat and a dog.", "An owl.", "A dog.", "Rain."]
    scenes = pg.Scenes(objects, pd.DataFrame({"scene": [0, 0, 0, 1, 2, 2], "sentence": texts}))
    edges, rng = np.array([(0, 1), (0, 2), (0, 3), (1, 2), (5, 6)]), np.random.default_rng(0)
    batch = potentials.MentionBatch(
        rng.uniform(0.2, 0.8, 7),
        np.ones(7, bool),
        scenes.object_offsets,
        edges,
        sparse.csr_array(rng.random((5, 3))),
        scenes.sentence_counts,
    )
    model = potentials.MatchedPotentials(pg.solver("junction-tree"), 1000, 1e-13, 1e-6)
    mention_sets = enumerate_mention_sets(scenes, pg.read_vocabulary())
    return pg.TrainingProblem(model, batch, potentials.build_observations(scenes, mention_sets))


CRF_VARIANTS = product(
    ["full", "symmetric", "potts"], [False, True], ["graphs", "sparse-chains", "grids"], [0, 0.3]
)
MODELS = {
    **{f"crf-{variant}": partial(build_crf_variant, *variant) for variant in CRF_VARIANTS},
    "mentions": build_mention_problem,
    "tutorial": build_tutorial_problem,
    "mixed": partial(build_mixed_problem, False, None),
    "mixed-sets": partial(build_mixed_problem, True, None),
    "mixed-groups": partial(build_mixed_problem, False, [0, 0, 1, 2, 3]),
    "mixed-groups-of-sets": partial(build_mixed_problem, True, [0, 0, 1, 2, 3]),
}


def assert_gradient_matches(loss, problem):
    rng, initial = np.random.default_rng(1), np.asarray(problem.space.initial, float)
    parameters = initial + rng.normal(0, 0.3, len(initial))
    gradient = loss(parameters)[1]
    assert abs(gradient).max() > 0.01
    for step in 1e-5 * rng.normal(size=(4, len(parameters))):
        change = (loss(parameters + step)[0] - loss(parameters - step)[0]) / 2
        assert change == pytest.approx(gradient @ step, abs=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_gradient_matches_finite_differences(name):
    problem = MODELS[name]()
    assert_gradient_matches(pg.build_likelihood_loss(problem, "junction-tree"), problem)
    if not problem.has_groups:
        assert_gradient_matches(pg.build_pseudo_likelihood_loss(problem), problem)


@pytest.mark.parametrize("pairwise, layout", [("full", "graphs"), ("potts", "grids")])
@pytest.mark.parametrize("latent_fraction", [0, 0.3])
@pytest.mark.parametrize(
    "solver", ["enumeration", "bp:tolerance=1e-12", "mean-field:tolerance=1e-12"]
)
def test_gradient_matches_the_log_z_of_each_solver(pairwise, layout, latent_fraction, solver):
    problem = build_crf_variant(pairwise, False, layout, latent_fraction)
    assert_gradient_matches(pg.build_likelihood_loss(problem, solver), problem)
