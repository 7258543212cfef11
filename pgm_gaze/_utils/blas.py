"""Limit the thread pools of BLAS and OpenMP."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _get_thread_pools(api: str) -> ThreadpoolController:
    """Return the pools of the libraries that are loaded at the first call."""
    return ThreadpoolController().select(internal_api=api)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Return a context manager that limits OpenBLAS to one thread.

    Its idle threads spin after each small product, which halves the speed of other libraries.
    """
    with _get_thread_pools("openblas").limit(limits=1):
        yield


def limit_openmp_threads() -> AbstractContextManager[object]:
    """Return a context manager that limits OpenMP to one thread."""
    return _get_thread_pools("openmp").limit(limits=1)
