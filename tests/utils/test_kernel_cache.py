"""Kernel compilation options, and recovery from an outdated, damaged or full cache."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import NumbaError

from pgm_gaze._utils import jit

SCRIPT = """
from pgm_gaze._utils.jit import kernel, loop

@loop
def double(value):
    return 2 * value

@kernel
def double_and_increment(value):
    return double(value) + 1

print(double_and_increment(20), double_and_increment.stats.cache_hits.total())
"""
FILE_SIZE_LIMIT = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"


def run_script(directory):
    """Return the kernel's result and its number of cache hits."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-B", directory / "script.py"]
    return subprocess.check_output(command, env=environment, text=True).split()


def zero_middle(content):
    start = len(content) // 8
    return content[:start] + bytes(start) + content[2 * start :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:50], zero_middle])
def test_damaged_cache_is_rebuilt(tmp_path, suffix, damage):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert run_script(tmp_path) == ["41", "0"]
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert run_script(tmp_path) == ["41", "0"]
    assert run_script(tmp_path) == ["41", "1"]


def test_undeletable_cache_entry_is_bypassed(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    run_script(tmp_path)
    for path in list(tmp_path.rglob("*.nbi")):
        path.unlink()
        path.mkdir()
    assert run_script(tmp_path) == ["41", "0"]


@pytest.mark.skipif(os.name != "posix", reason="uses a file size limit")
def test_failed_cache_write_is_ignored(tmp_path):
    (tmp_path / "script.py").write_text(FILE_SIZE_LIMIT + SCRIPT)
    assert run_script(tmp_path) == ["41", "0"]


def test_digest_depends_on_each_engine_file_and_on_the_kernels_subpackage(tmp_path):
    package = tmp_path / "pgm_gaze"
    shutil.copytree(jit.PACKAGE_DIRECTORY, package, ignore=shutil.ignore_patterns("__pycache__"))
    compute_digest = jit._compute_source_digest.__wrapped__
    digests = [compute_digest(package, "importance")]
    subpackages = [package / name for name in ("graph", "inference", "importance")]
    paths = [path for subpackage in subpackages for path in subpackage.rglob("*.py")]
    assert package / "inference" / "cuts" / "maxflow.py" in paths
    for path in [*paths, package / "_utils" / "jit.py", package / "_utils" / "ragged.py"]:
        path.write_bytes(path.read_bytes() + b"\n")
        digests.append(compute_digest(package, "importance"))
    assert len(set(digests)) == len(digests)


def test_only_allocating_kernels_use_the_numba_runtime():
    def allocate_array(count):
        return len(np.empty(count))

    assert jit._compile(allocate_array, allocates=True)(3) == 3
    with pytest.raises(NumbaError, match=r"No implementation of function.*empty"):
        jit._compile(allocate_array, allocates=False)(3)
