"""UAI files, round trips through networkx and pgmpy, and the commands that read UAI."""

import gzip
import json

import networkx as nx
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from oracle import Model, draw_model

import pgm_gaze as pg
from pgm_gaze.cli.main import main
from pgm_gaze.graph.formats.pgmpy_models import import_pgmpy
from pgm_gaze.io import text_files as files

# P(a) = (.4, .6), and P(b | a) with b in three states.
BAYES = "BAYES\n2\n2 3\n2\n1 0\n2 0 1\n\n2\n0.4 0.6\n\n6\n0.5 0.5 0\n0.09999 0.9 1e-05"
MALFORMED_FILES = {
    "line 1: a UAI model begins with": "",
    "line 3: 'x' is not a number": BAYES.replace("2 3", "2 x"),
    "line 9: '0,4' is not a number": BAYES.replace("0.4", "0,4"),
    "line 9: 'nan' is not a number": BAYES.replace("0.4", "nan"),
    "line 9: '-0.4' is negative": BAYES.replace("0.4", "-0.4"),
    "line 9: '-1e-500' is negative": BAYES.replace("0.4", "-1e-500"),
    "line 3: '0' cannot be a cardinality": BAYES.replace("2 3", "2 0"),
    "line 6: '2' cannot be a variable of scope 1": BAYES.replace("2 0 1", "2 0 2"),
    "line 6: '2' begins a scope that contains a variable twice": BAYES.replace("2 0 1", "2 1 1"),
    "line 11: '5' cannot be the size of table 1, which must be 6": BAYES.replace("\n6\n", "\n5\n"),
    "ends in table 1": BAYES[:-6],
    "line 14: '7' follows the last declared value": BAYES + "\n7",
    "more values than it contains": "MARKOV 3 60000 60000 60000 1 3 0 1 2 216000000000000 1",
    "the limit is": "MARKOV 2 60000000 60000000 0",
    "cannot be the number of variables": "MARKOV 1e12 2",
}


def write_text_file(directory, text, name="model.uai"):
    (directory / name).write_text(text)
    return directory / name


def assert_same_scores(graph, model):
    assert graph.cardinalities.tolist() == model.cardinalities
    for labels, score in model.compute_scores().items():
        assert graph.score(labels) == pytest.approx(score, abs=1e-9)


@pytest.mark.parametrize("name", ["model.uai", "model.uai.gz"])
@given(model=draw_model(max_states=4, max_variables=4), shift=st.sampled_from([0, -1000, 720]))
def test_uai_round_trip_preserves_scores(tmp_path_factory, name, model, shift):
    model = Model(model.cardinalities, [(scope, table + shift) for scope, table in model.factors])
    path = tmp_path_factory.getbasetemp() / name
    pg.write_uai(model.build_graph(), path)
    assert_same_scores(pg.read_uai(path), model)


@pytest.mark.parametrize(
    "text",
    [
        BAYES,
        "\ufeffc a comment\r\n" + BAYES.lower().replace("\n", " \r\n"),
        BAYES.replace("\n", "\t"),
    ],
)
def test_uai_tables_are_read_in_c_order(tmp_path, text):
    graph = pg.read_uai(write_text_file(tmp_path, text))
    assert np.exp([graph.score([1, 2]), graph.score([0, 1]), graph.score([0, 2])]) == pytest.approx(
        [6e-6, 0.2, 0], abs=1e-15
    )


def test_bayes_is_written_only_for_a_bayesian_network(tmp_path):
    graph = pg.read_uai(write_text_file(tmp_path, BAYES))
    pg.write_uai(graph, tmp_path / "again.uai", "BAYES")
    assert (tmp_path / "again.uai").read_text().split()[:10] == BAYES.split()[:10]
    with pytest.raises(pg.InputError, match="do not sum to 1"):
        pg.write_uai(graph.given({1: 0}), tmp_path / "no.uai", "BAYES")
    assert not (tmp_path / "no.uai").exists()


@pytest.mark.parametrize("evidence", ["1 1 0", "1\n1 1 0\n", None])
def test_evidence_file_is_read_with_or_without_sample_count(tmp_path, evidence):
    path = write_text_file(tmp_path, evidence or "", "evidence")
    if evidence is None:
        pg.write_evidence({1: 0}, path)
    graph = pg.read_uai(write_text_file(tmp_path, BAYES), path)
    assert np.exp(pg.solver("auto").marginals(graph).log_z) == pytest.approx(0.2 + 0.6 * 0.09999)


@pytest.mark.parametrize(
    "evidence, message",
    [
        ("1 1 3", "cannot be a state of variable 1"),
        ("2 1 0", "truncated"),
        ("2 0 0 1 2", "contradicts"),
    ],
)
def test_invalid_evidence_file_is_refused(tmp_path, evidence, message):
    with pytest.raises(pg.InputError, match=message):
        pg.read_uai(
            write_text_file(tmp_path, BAYES), write_text_file(tmp_path, evidence, "evidence")
        )


@pytest.mark.parametrize("message", MALFORMED_FILES)
def test_malformed_file_error_names_line_and_token(tmp_path, message):
    with pytest.raises(pg.InputError, match=message):
        pg.read_uai(write_text_file(tmp_path, MALFORMED_FILES[message]))


def test_truncated_or_oversized_gzip_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "model.uai.gz"
    path.write_bytes(gzip.compress(BAYES.encode())[:-9])
    with pytest.raises(pg.InputError, match="truncated"):
        pg.read_uai(path)
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 2**20)
    path.write_bytes(gzip.compress(b" " * 2**21))
    with pytest.raises(pg.InputError, match="limit of 1 MB"):
        pg.read_uai(path)


FUZZ_TOKENS = [
    "",
    "0",
    "1",
    "2",
    "7",
    "-1",
    "0.5",
    "1e400",
    "1e-400",
    "-1e-400",
    "9" * 30,
    "inf",
    "1-1",
    "0x1",
    "1e",
    "\0",
    "\xa0",
]


@given(
    st.lists(
        st.tuples(st.integers(0, 19), st.sampled_from(FUZZ_TOKENS) | st.text(max_size=2)),
        max_size=3,
    )
)
def test_fuzzed_file_is_read_or_raises_input_error(tmp_path_factory, changes):
    tokens = BAYES.split()
    for index, token in changes:
        tokens[index] = token
    try:
        graph = pg.read_uai(write_text_file(tmp_path_factory.getbasetemp(), " ".join(tokens)))
    except pg.InputError as error:
        assert "model.uai" in str(error)
    else:
        assert not np.isnan(pg.ICM().map(graph).score)


@given(model=draw_model(max_arity=2))
def test_networkx_and_pgmpy_round_trips_preserve_scores(model):
    assert_same_scores(pg.FactorGraph.from_networkx(model.build_graph().to_networkx()), model)
    assert_same_scores(pg.FactorGraph.from_pgmpy(model.build_graph().to_pgmpy()), model)


def test_conversions_preserve_variable_and_state_names():
    pgmpy, states = import_pgmpy(), {"rain": ["no", "yes"], "grass": ["dry", "wet"]}
    network, table = (
        pgmpy.models.DiscreteBayesianNetwork([("rain", "grass")]),
        pgmpy.factors.discrete.TabularCPD,
    )
    network.add_cpds(
        table("rain", 2, [[0.2], [0.8]], state_names={"rain": ["yes", "no"]}),
        table("grass", 2, [[0.9, 0.3], [0.1, 0.7]], ["rain"], [2], state_names=states),
    )
    graph = pg.FactorGraph.from_pgmpy(network)
    assert graph.state_names["rain"] == ["yes", "no"]
    for converted in [
        graph,
        pg.FactorGraph.from_pgmpy(graph.to_pgmpy()),
        pg.FactorGraph.from_networkx(graph.to_networkx()),
    ]:
        assert converted.names == ("rain", "grass")
        rain = pg.solver("auto").marginals(converted.given({"grass": "wet"})).marginals[0, 0]
        assert rain == pytest.approx(0.14 / 0.22)
    assert nx.is_path(graph.to_networkx(), ["rain", "grass"])


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_solve_command_reports_map_and_marginals(tmp_path):
    model, evidence = (
        write_text_file(tmp_path, BAYES),
        write_text_file(tmp_path, "1 0 0", "evidence"),
    )
    map_result = json.loads(run_command("solve", model, "--json").stdout)
    assert (map_result["labels"], map_result["exact"], map_result["method"]) == (
        [1, 1],
        True,
        "enumeration",
    )
    assert map_result["score"] == map_result["bound"] == pytest.approx(np.log(0.54))
    assert (
        json.loads(run_command("solve", model, "--inference", "icm", "--json").stdout)["bound"]
        is None
    )
    options = "--task", "marginals", "--evidence", evidence, "--time-limit", 5
    marginals_result = json.loads(run_command("solve", model, *options, "--json").stdout)
    assert marginals_result["marginals"] == [[1, 0], pytest.approx([0.5, 0.5, 0])]
    assert marginals_result["log_z"] == pytest.approx(np.log(0.4))
    assert "1: 0.5 0.5 0" in run_command("solve", model, *options).stdout
    error_result = run_command("solve", model, "--inference", "graph-cut")
    assert error_result.exit_code == 2
    assert "only binary" in error_result.stderr


def test_inference_experiment_reports_errors_and_writes_plots(tmp_path):
    options = (
        "experiment",
        "inference",
        "-o",
        tmp_path / "plots",
        "--inference",
        "icm,bp,junction-tree",
    )
    assert "12 synthetic models" in run_command(*options).stdout
    assert len(list((tmp_path / "plots").glob("*.png"))) == 2
    write_text_file(tmp_path, BAYES)
    runs = json.loads(run_command(*options, "--data", tmp_path, "--json").stdout)["runs"]
    assert [run["solver"] for run in runs["marginals"]] == ["bp", "junction-tree"]
    assert all(run["error"] < 1e-9 for run in runs["marginals"] + runs["map"][1:])
    assert runs["map"][0]["error"] > 0  # ICM stops at a local optimum


def test_competition_models_match_reference_solutions(real_data):
    from benchmarks.uai_models import matches_reference_marginals, solve_model

    reference = json.loads((real_data / "uai" / "reference.json").read_text())
    for name in [
        "uai2014_mar/Pedigree_11.uai",
        "uai2014_mar/Grids_11.uai",
        "uai2008_protein/pdb1aac.uai",
    ]:
        path = real_data / "uai" / name
        assert solve_model(path, "map").score == pytest.approx(-reference[name]["best_energy"])
        assert "protein" in name or matches_reference_marginals(
            path, solve_model(path, "marginals")
        )
