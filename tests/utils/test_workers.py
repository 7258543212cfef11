"""Processes and a real Dask cluster on loopback reproduce the results of one process."""

import os
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from commands import run_command, run_failing_command, run_json
from distributed import LocalCluster

import pgm_gaze as pg
from pgm_gaze._utils.parallel import map_parallel
from pgm_gaze.inference import registry
from pgm_gaze.inference.core.time_limit import get_remaining_time

pytestmark = pytest.mark.usefixtures("working_directory")


def start_local_cluster(worker_count):
    options = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    return LocalCluster(n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", **options)


@pytest.fixture(scope="module")
def cluster():
    with start_local_cluster(2) as local_cluster:
        yield local_cluster.scheduler_address


def collect_results(worker_options, directory):
    for command in (
        f"attributes fit data --clusters 2 -o {directory}/m",
        f"attributes predict data/images --model {directory}/m -o {directory}/p.csv",
        f"fixation predict data/images/shoe_0000.png data/images/face_0001.png -o {directory}",
        f"gaze show gaze -o {directory}",
    ):
        run_command(f"{command} {worker_options}")
    sweep = run_json(
        f"experiment attributes --data data --method st,re --splits 2 {worker_options}"
    )
    fitted = run_json(f"fixation fit gaze -o {directory}/f {worker_options}")
    names = "p.csv", "shoe_0000.npy", "face_0001.npy", "0001.png"
    files = [Path(directory, name).read_bytes() for name in names]
    scores = run_json(f"fixation evaluate gaze {worker_options}")
    return files, sweep["F"], sweep["AP"], fitted["weights"], fitted["scores"], scores


def test_cluster_and_processes_match_serial_results(cluster):
    run_command("data sample attributes --size 40 -o data")
    run_command("data sample gaze --size 8 -o gaze")
    cluster_results = collect_results(f"--scheduler {cluster}", "cluster")
    assert (
        cluster_results == collect_results("--jobs 2", "processes") == collect_results("", "serial")
    )


def test_tasks_of_a_killed_worker_are_rescheduled(cluster, working_directory):
    images = pg.sample_gaze(8).images
    model, kill_marker = pg.FixationCRF.load(), working_directory / "kill_marker"
    kill_marker.touch()

    def predict(task):
        if task[0] == 5 and kill_marker.exists():
            kill_marker.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.2)
        return os.getpid(), model.predict_proba([task[1]])[0]

    with pg.parallel(scheduler=cluster):
        process_ids, maps = zip(
            *map_parallel(predict, list(enumerate(images)), "Maps"), strict=True
        )
    assert not kill_marker.exists() and os.getpid() not in process_ids
    assert np.array_equal(maps, model.predict_proba(images))


def test_worker_errors_are_reported_as_input_errors():
    run_command("data sample gaze --size 3 -o data")
    image = Path("data/images/0001.png")
    image.write_bytes(image.read_bytes()[:2000])
    assert "0001.png" in run_failing_command("fixation predict data/images -o out --jobs 2")
    assert Path("out/0002.npy").exists()
    assert "0001.png" in run_failing_command("fixation evaluate data --jobs 2")
    assert "at least 1" in run_failing_command("fixation evaluate data --jobs 0")
    with pytest.raises(pg.InputError, match="workers died"), pg.parallel(2):
        list(map_parallel(os._exit, [1, 1], "Dying"))


def test_unreachable_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr("pgm_gaze._utils.parallel.CONNECT_TIMEOUT", 0.3)
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        assert "no Dask scheduler" in run_failing_command(
            f"fixation evaluate data --scheduler {address}"
        )


def test_single_worker_runs_tasks_and_zero_workers_is_an_error(monkeypatch):
    with (
        start_local_cluster(1) as local_cluster,
        pg.parallel(scheduler=local_cluster.scheduler_address),
    ):
        assert os.getpid() not in list(map_parallel(lambda _: os.getpid(), range(3), "Asking"))
        local_cluster.scale(0)
        while local_cluster.scheduler.workers:
            time.sleep(0.05)
        for name in "CONNECT_TIMEOUT", "WORKER_TIMEOUT":
            monkeypatch.setattr(f"pgm_gaze._utils.parallel.{name}", 0.3)
        with pytest.raises(pg.InputError, match="has no worker"):
            list(map_parallel(abs, range(3), "Waiting"))


@pytest.mark.parametrize("backend", ["processes", "cluster"])
def test_workers_inherit_time_limit_and_registered_solvers(backend, request, monkeypatch):
    class CustomSolver:
        def map(self, graph):
            return "custom result"

    def get_state(_):
        return get_remaining_time(), pg.solver("custom").map(None)

    monkeypatch.setattr(registry, "_SOLVERS", dict(registry._SOLVERS))
    address = request.getfixturevalue("cluster") if backend == "cluster" else None
    with pg.parallel(1 if address else 2, address):
        pg.register_solver("custom", CustomSolver)
        with pg.time_limit(1000):
            limited = list(map_parallel(get_state, range(6), "Querying"))
        unlimited = list(map_parallel(get_state, range(6), "Querying"))
    assert all(0 < seconds < 1000 and result == "custom result" for seconds, result in limited)
    assert unlimited == [(np.inf, "custom result")] * 6
