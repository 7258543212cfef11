"""Decorators that compile kernels with numba, and keep their disk cache valid."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError
from numba.core.types import Type

# ``array[unsigned(i)]`` skips numba's check for a negative index, which is costly in inner loops.
unsigned: Any = np.uint64

CHECKSUM_BYTES = 4
PACKAGE_DIRECTORY = Path(__file__).parent.parent
ENGINE_SOURCES = "_utils/jit.py", "_utils/ragged.py", "graph/**/*.py", "inference/**/*.py"


@cache
def _compute_source_digest(package_directory: Path, subpackage: str) -> str:
    """Hash the sources that a kernel of `subpackage` may call: the engine's and its subpackage's.

    Numba checks only the kernel's file, so after an upgrade it would keep outdated callees.
    """
    patterns = *ENGINE_SOURCES, f"{subpackage}/**/*.py"
    paths = sorted({path for pattern in patterns for path in package_directory.glob(pattern)})
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


def _compile[Function: Callable[..., object]](
    function: Function, allocates: bool, **options: Any
) -> Function:
    # No GIL, so that threads scale. Of fast-math only fused multiply-add: -inf has a meaning here.
    options |= {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    # Numba's only switch for reference counting is private. Counting the array views in inner loops
    # makes belief propagation 2.0 times slower (CPU time on 100 dense graphs, numba 0.68).
    options["_nrt"] = allocates
    package, _, module = function.__module__.partition(".")
    subpackage = module.partition(".")[0] if package == "pgm_gaze" else "inference"
    digest = _compute_source_digest(PACKAGE_DIRECTORY, subpackage)
    function.__qualname__ += f"_{digest}"  # numba names its cache files by this
    try:
        dispatcher = numba.njit(**options)(function)
    except RuntimeError:  # neither the package's directory nor the user's cache can be written
        options["cache"] = False
        dispatcher = numba.njit(**options)(function)
    if options.get("cache") and not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        _guard_cache(dispatcher)
    return cast(Function, dispatcher)


def _guard_cache(dispatcher: Dispatcher) -> None:
    """Make a damaged or unwritable cache cost a compilation, where numba would raise or crash."""
    compile_signature = dispatcher.compile

    def compile_with_recovery(signature: tuple[Type, ...]) -> object:
        with global_compiler_lock:
            if not dispatcher.signatures:
                _delete_cache_files(dispatcher, only_damaged=True)
            miss_count = dispatcher.stats.cache_misses.total()
            try:
                return compile_signature(signature)
            except NumbaError:
                raise
            except Exception:
                # After a failed save the kernel is in memory, and the second call returns it.
                _delete_cache_files(dispatcher, only_damaged=False)
                with suppress(OSError):
                    return compile_signature(signature)
                return compile_signature(signature)
            finally:
                if dispatcher.stats.cache_misses.total() > miss_count:
                    _append_checksums(dispatcher)

    dispatcher.compile = compile_with_recovery  # type: ignore[assignment]


def _list_cache_files(dispatcher: Dispatcher) -> list[Path]:
    function = dispatcher.py_func
    pattern = f"{Path(function.__code__.co_filename).stem}.{function.__qualname__}-*.nb[ci]"
    return list(Path(str(dispatcher.stats.cache_path)).glob(pattern))


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)


def _has_valid_checksum(content: bytes) -> bool:
    payload, checksum = content[:-CHECKSUM_BYTES], content[-CHECKSUM_BYTES:]
    return bool(payload) and _compute_checksum(payload) == checksum


def _append_checksums(dispatcher: Dispatcher) -> None:
    """Damaged machine code still unpickles, and then crashes. Pickle ignores trailing bytes."""
    for path in _list_cache_files(dispatcher):
        with suppress(OSError), path.open("r+b") as file:
            if not _has_valid_checksum(content := file.read()):
                file.write(_compute_checksum(content))


def _delete_cache_files(dispatcher: Dispatcher, only_damaged: bool) -> None:
    paths = _list_cache_files(dispatcher)
    with suppress(OSError):
        if only_damaged and all(_has_valid_checksum(path.read_bytes()) for path in paths):
            return
    try:
        for path in paths:
            path.unlink(missing_ok=True)
    except OSError:  # they cannot be deleted, so switch to other file names
        dispatcher.py_func.__qualname__ += f"_{uuid4().hex[:8]}"
        dispatcher.enable_caching()


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that may allocate and return arrays.

    Parameters
    ----------
    function : callable
        In numba's nopython subset. It is compiled on first use, and cached on disk.

    Returns
    -------
    callable
        The compiled function, which releases the GIL.
    """
    return _compile(function, allocates=True, cache=True)


def loop[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function without reference counting. Inner loops belong in these.

    Parameters
    ----------
    function : callable
        As for `kernel`, but it must neither allocate nor return arrays.

    Returns
    -------
    callable
    """
    return _compile(function, allocates=False, cache=True)


def inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a small `loop` that is inlined into its callers.

    Parameters
    ----------
    function : callable
        As for `loop`.

    Returns
    -------
    callable
        Callable only from compiled code; a call from Python crashes the process.
    """
    return _compile(function, allocates=False, forceinline=True, no_cpython_wrapper=True)
