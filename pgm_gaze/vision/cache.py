"""A disk cache of feature arrays, keyed by a hash of their inputs."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from pgm_gaze._utils.progress import log_note_once
from pgm_gaze.exceptions import InputError
from pgm_gaze.io.outputs import write_array, write_file_atomically
from pgm_gaze.io.text_files import get_cache_directory

MAX_CACHE_BYTES = 10 * 2**30
MAX_STAGING_AGE_SECONDS = 86400


def get_cache_path(recipe: str, *inputs: np.ndarray) -> Path:
    """Return the path of a cache entry. The first call in a process also evicts old entries.

    Parameters
    ----------
    recipe : str
        The name and version of the computation. Change it whenever the results change.
    *inputs : ndarray
        Their shapes, types and contents are the key.

    Returns
    -------
    Path
        It need not exist.
    """
    digest = hashlib.sha256(repr([(array.shape, array.dtype.str) for array in inputs]).encode())
    for array in inputs:
        digest.update(np.ascontiguousarray(array).data)
    directory = _evict_entries(get_cache_directory() / "features")
    return directory / recipe / f"{digest.hexdigest()[:32]}.npy"


def load_or_compute(path: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Load a cache entry, or compute and store it if it is missing or corrupt.

    Parameters
    ----------
    path : Path
        From `get_cache_path`. If it is not writable, a note is logged and nothing is stored.
    compute : callable
        Takes no arguments, and returns the array.

    Returns
    -------
    ndarray
    """
    with suppress(OSError, ValueError, EOFError):
        result = np.load(path, allow_pickle=False)
        with suppress(OSError):
            os.utime(path)
        return result
    result = compute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_file_atomically(path, is_regenerable=lambda _: True) as staged_path:
            write_array(staged_path, result)
    except (OSError, InputError) as error:
        cause = getattr(error, "strerror", error)
        log_note_once(f"features are not cached in {get_cache_directory()}: {cause}")
    return result


@cache
def _evict_entries(directory: Path) -> Path:
    """Delete the least recently used entries above `MAX_CACHE_BYTES`, and return `directory`.

    It runs once in a process, so that the process never evicts the entries that it wrote.
    """
    with suppress(OSError):  # another process may be evicting concurrently
        for staging_directory in directory.glob("*/.partial-*"):  # from a killed process
            if staging_directory.stat().st_mtime < time.time() - MAX_STAGING_AGE_SECONDS:
                shutil.rmtree(staging_directory)
        entries = [(path.stat(), path) for path in directory.glob("*/*.npy")]
        total_bytes = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total_bytes += status.st_size
            if total_bytes > MAX_CACHE_BYTES:
                path.unlink()
    return directory
