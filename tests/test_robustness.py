"""Limits, interruptions, shared caches and start-up, mostly in subprocesses."""

import gzip
import os
import resource
import shutil
import struct
import subprocess
import sys
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from commands import PROGRAM, run_command

import pgm_gaze as pg

pytestmark = pytest.mark.usefixtures("working_directory")

MEMORY_LIMIT_BYTES = 2**30 + 2**28


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def write_oversized_png(path):
    def build_chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    size = build_chunk(b"IHDR" + struct.pack(">IIBBBBB", 12_000, 12_000, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + size + build_chunk(b"IDAT" + zlib.compress(bytes(99))))


def write_oversized_text(path):
    with path.open("wb") as file:
        file.truncate(2**32)


def write_oversized_gzip(path):
    path.write_bytes(gzip.compress(b"0 " * 2**23) * 256)


def write_oversized_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.npy", "")
        archive.filelist[0].file_size = 2**32 - 2


@pytest.mark.parametrize(
    ("name", "write_input", "command"),
    [
        ("a.png", write_oversized_png, "fixation predict a.png -o out"),
        ("a.csv", write_oversized_text, "gaze convert a.csv -o out.csv"),
        ("a.uai.gz", write_oversized_gzip, "solve a.uai.gz"),
        ("a.xlsx", write_oversized_archive, "gaze convert a.xlsx -o out.csv"),
        ("a.model", write_oversized_archive, "attributes show a.model"),
    ],
)
def test_oversized_input_is_rejected_within_a_memory_limit(name, write_input, command):
    write_input(Path(name))
    result = subprocess.run(
        [PROGRAM, *command.split()],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES)
        ),
    )
    assert result.returncode == 2 and name in result.stderr and "limit" in result.stderr


def test_terminated_process_leaves_a_shared_cache_consistent(working_directory):
    run_command("data sample gaze --size 16 -o data")
    environment = os.environ | {"PGM_GAZE_CACHE": str(working_directory / "cache")}
    completed, killed = (
        subprocess.Popen(
            [PROGRAM, "fixation", "predict", "data/images", "-o", output_directory], env=environment
        )
        for output_directory in ("completed", "killed")
    )
    while not Path("killed/0002.npy").exists() and killed.poll() is None:
        time.sleep(0.01)
    killed.terminate()
    assert (killed.wait(), completed.wait()) == (143, 0)
    assert not list(working_directory.rglob(".partial-*"))
    for path in Path("killed").iterdir():
        assert path.read_bytes() == Path("completed", path.name).read_bytes()
    assert [np.load(path).shape[1] for path in working_directory.glob("cache/**/*.npy")] == [4] * 16


def test_cli_import_loads_no_numerical_library():
    code = "import sys, pgm_gaze.cli.main; print(*sys.modules)"
    assert not {"numpy", "numba", "pandas", "sklearn", "tqdm"} & set(run_python(code).split())


def test_only_the_kernels_in_use_are_compiled(working_directory):
    code = "import pgm_gaze as pg; pg.solver_names('map'); pg.FactorGraph.potts([[0, 1]], [], 1)"
    run_python(code, NUMBA_CACHE_DIR=str(working_directory))
    assert [path.name.split(".")[0] for path in working_directory.rglob("*.nbc")] == ["pairwise"]


def test_kernels_run_without_a_writable_cache(working_directory):
    """Regular files occupy the cache paths, since root ignores permissions."""
    shutil.copytree(
        Path(pg.__file__).parent, "pgm_gaze", ignore=shutil.ignore_patterns("__pycache__")
    )
    for package in working_directory.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    unwritable_path = str(working_directory / "pgm_gaze/__pycache__")
    graph = "pg.FactorGraph.potts([[0, 2]], [], 1)"
    code = f"import pgm_gaze as pg; print(pg.__file__, {graph}.score([1]))"
    output = run_python(
        code, HOME=unwritable_path, XDG_CACHE_HOME=unwritable_path, NUMBA_CACHE_DIR=""
    )
    assert output.split() == [str(working_directory / "pgm_gaze/__init__.py"), "2.0"]
