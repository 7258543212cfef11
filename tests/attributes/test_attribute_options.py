"""Each option of the attribute models has an effect, or is refused."""

from pathlib import Path

import numpy as np
import pytest
from commands import run_command, run_failing_command

import pgm_gaze as pg
from pgm_gaze.io.model_files import open_model

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.fixture(scope="module")
def data():
    return pg.sample_attributes(48)[::2]


class LastTemplateSolver:
    """Returns the second template and the absent state for every graph, and counts its calls."""

    call_count = 0

    def map(self, graph):
        self.call_count += 1
        return pg.ICM().map(graph)._replace(labels=np.tile([1, 0], (graph.n_graphs, 1)))


class FirstStateSolver:
    """Returns marginals that put all mass on state 0."""

    def marginals(self, graph):
        result = pg.BeliefPropagation().marginals(graph)
        marginals = np.zeros_like(result.marginals)
        marginals[..., 0] = 1
        return result._replace(marginals=marginals)


def test_mixture_computes_map_only_for_template(data):
    solver = LastTemplateSolver()
    model = pg.AttributeClassifier(clusters=2, inference=solver).fit(data)
    assert np.array_equal(model.predict(data), model.predict_proba(data) > 0.5)
    assert model.score(data) > 0.9 and solver.call_count == 0
    assert (model.answers(data).template == 1).all()
    assert solver.call_count == len(model.attributes_)


def test_inference_decides_presence_for_svm_methods(data):
    model = pg.AttributeClassifier("mt", clusters=2).fit(data)
    assert model.predict(data).any()
    assert not model.set_params(inference=LastTemplateSolver()).predict(data).any()


@pytest.mark.parametrize("method", ["latent", "centre", "stp", "mtp"])
def test_marginals_solver_changes_probabilities(data, method):
    model = pg.AttributeClassifier(method).fit(data)
    default = model.predict_proba(data)
    assert (
        abs(model.set_params(marginals=FirstStateSolver()).predict_proba(data) - default).max()
        > 0.1
    )


@pytest.mark.parametrize(
    ("method", "name", "value", "remedy"),
    [
        ("mt", "marginals", "enumeration", "use latent, centre, stp, mtp"),
        ("st", "clusters", 2, "use latent, centre, mt, mtp, re"),
        ("latent", "chains", 5, "use se"),
        ("wi", "template_rule", "mass", "use latent, st"),
        ("centre", "template_blur", 0.1, "use latent, st"),
        ("mt", "template_mass", 0.5, "set template_rule='mass'"),
    ],
)
def test_fit_rejects_parameter_without_effect(data, method, name, value, remedy):
    with pytest.raises(pg.InputError, match=f"{name}=.* with method={method}; .* {remedy}"):
        pg.AttributeClassifier(method, **{name: value}).fit(data)


@pytest.mark.parametrize(
    ("method", "base", "change"),
    [
        ("re", {}, {"clusters": 2}),
        ("r", {}, {"template_rule": "mass"}),
        ("st", {}, {"template_blur": 0.1}),
        ("st", {"template_rule": "mass"}, {"template_mass": 0.3}),
        ("centre", {}, {"template_mass": 0.3}),
        ("se", {}, {"chains": 1}),
    ],
)
def test_accepted_parameter_changes_templates(data, method, base, change):
    before, after = (
        pg.AttributeClassifier(method, **options).fit(data).templates_["open"]
        for options in (base, base | change)
    )
    assert not np.array_equal(before, after)


def test_template_blur_in_pixels_is_rejected(data):
    with pytest.raises(pg.InputError, match="fraction of the image's side"):
        pg.AttributeClassifier(template_blur=8).fit(data)


def test_predict_rejects_unused_marginals_solver(data):
    model = pg.AttributeClassifier("wi").fit(data).set_params(marginals="enumeration")
    with pytest.raises(pg.InputError, match="marginals='enumeration' has no effect"):
        model.predict_proba(data)


def test_stored_parameters_without_effect_are_reset(data):
    model = pg.AttributeClassifier("wi").fit(data)
    model.save("m")
    with open_model("m", "attributes") as (header, arrays):
        header["parameters"] |= {"clusters": 2, "marginals": "enumeration"}
        loaded = pg.AttributeClassifier.from_stored(header, arrays)
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict_proba(data), model.predict_proba(data))


@pytest.mark.parametrize(
    "command",
    [
        "attributes fit data -o m --method wi --clusters 5",
        "attributes fit data -o m --method wi --drop-first",
        "attributes fit data -o m --method mt --weight-by-duration",
        "attributes predict data/images --model wi -o p.csv --marginals bp",
        "attributes evaluate data --model latent --inference bp",
        "experiment attributes --data data --method wi,st --clusters 2",
        "experiment attributes --data data --method latent,centre --inference bp",
    ],
)
def test_command_rejects_option_without_effect(data, command):
    run_command("data sample attributes --size 4 -o data")
    for method in {"wi", "latent"} & set(command.split()):
        pg.AttributeClassifier(method).fit(data).save(method)
    assert "has no effect" in run_failing_command(command)
    assert not Path("m").exists() and not Path("p.csv").exists()
