"""External solvers stop on signals and time limits, and leave no orphan process."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from threading import Timer

import numpy as np
import psutil
import pytest
from oracle import sample_dense_arrays

import pgm_gaze as pg
from pgm_gaze.inference.external import subprocess_runner

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and fork")
all_external_solvers = pytest.mark.parametrize("name", ["toulbar2", "ilp"])

SETUP = """
import numpy as np, pgm_gaze as pg, sys
def build_graph(size):
    rng, edges = np.random.default_rng(0), np.column_stack(np.triu_indices(size, 1))
    tables = rng.normal(size=(len(edges), 5, 5))
    return pg.FactorGraph.pairwise(rng.normal(size=(size, 5)), edges, tables)
solver = pg.solver(sys.argv[1])
"""


def wait_until(condition, timeout=200):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def get_cpu_seconds(processes):
    return sum(process.cpu_times().user for process in processes)


@contextmanager
def start_script(script, name):
    command = [sys.executable, "-c", SETUP + script, name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@all_external_solvers
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_signal_ends_the_script_and_its_workers(name, signal_name):
    script = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
print(solver.map(build_graph(3)).exact, flush=True)
solver.map(build_graph(60))
"""
    with start_script(script, name) as process:
        assert process.stdout.readline() == "True\n"
        workers = psutil.Process(process.pid).children(recursive=True)
        idle_seconds = get_cpu_seconds(workers)
        wait_until(lambda: get_cpu_seconds(workers) > idle_seconds + 0.3)
        process.send_signal(getattr(signal, signal_name))
        assert process.wait(200) == -getattr(signal, signal_name)
        wait_until(lambda: not any(map(is_running, workers)))


def test_ilp_works_in_a_forked_child_after_highs_has_started_threads():
    script = """
import multiprocessing, warnings
from scipy.optimize import milp
warnings.simplefilter("ignore")
milp([-1, -1], integrality=1, bounds=(0, 9), constraints=([[2, 3]], 0, 7), options={"threads": 2})
def solve(size):
    return solver.map(build_graph(size)).score
expected = solve(7)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(solve, [7]).get(200) == expected == solve(7))
"""
    with start_script(script, "ilp") as process:
        assert process.stdout.read() == "True\n"


def test_toulbar2_keeps_its_bound_when_it_gets_little_processor_time(monkeypatch):
    monkeypatch.setattr(subprocess_runner, "GRACE_SECONDS", 100)
    rng, solver = np.random.default_rng(0), pg.solver("toulbar2")
    small, large = (pg.FactorGraph.pairwise(*sample_dense_arrays(rng, size, 5)) for size in (3, 40))
    assert solver.map(small).exact
    worker = psutil.Process(
        subprocess_runner._get_idle_workers(os.getpid())["pytoulbar2"][-1].process.pid
    )
    timers = [Timer(2, worker.suspend), Timer(5, worker.resume)]
    for timer in timers:
        timer.start()
    with pg.time_limit(4):
        result = solver.map(large)
    for timer in timers:
        timer.join()
    assert not result.exact and not result.converged
    assert pg.ICM().map(large).score <= result.score < result.bound < np.inf


def test_unresponsive_worker_is_killed_and_reported(monkeypatch, caplog):
    monkeypatch.setattr(subprocess_runner, "GRACE_SECONDS", 0.1)
    graph = pg.FactorGraph.pairwise(*sample_dense_arrays(np.random.default_rng(0), 4, 3))
    assert pg.solver("ilp").map(graph).exact
    worker = psutil.Process(
        subprocess_runner._get_idle_workers(os.getpid())["scipy.optimize"][-1].process.pid
    )
    worker.suspend()
    with pg.time_limit(1):
        assert not pg.solver("ilp").map(graph).exact
    assert "was killed" in caplog.text and not is_running(worker)
    assert pg.solver("ilp").map(graph).exact
