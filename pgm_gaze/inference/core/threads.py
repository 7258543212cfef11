"""Run a kernel over the graphs of a batch in threads, with support for interruption."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numba
import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze._utils.ragged import compute_lengths
from pgm_gaze.graph.arrays import GraphArrays
from pgm_gaze.inference.core.time_limit import get_remaining_time

POLL_SECONDS = 0.02
MIN_PARALLEL_WORK = 300_000  # operations; below this (about 1 ms), threads cost more than they save
CHUNKS_PER_THREAD = 4  # balances the load, since the work is only an estimate


def estimate_sweep_work(model: GraphArrays) -> Floats:
    """Return the approximate operation count of one sweep, of shape (n_graphs,)."""
    state_counts = compute_lengths(model.state_start[model.graph_start])
    mean_cardinality = state_counts / np.maximum(compute_lengths(model.graph_start), 1)
    return state_counts + compute_lengths(model.scope_start[model.factor_start]) * mean_cardinality


def get_thread_count() -> int:
    """Return the number of threads that solvers use.

    Returns
    -------
    int
        The value of `NUMBA_NUM_THREADS`, which defaults to the number of cores.
    """
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def run_over_graphs(
    kernel: Callable[..., None], work: Floats | Ints, *arguments: object, threads: int | None = None
) -> bool:
    """Call ``kernel(first, last, stop_flag, *arguments)`` on ranges of about equal work.

    Parameters
    ----------
    kernel : callable
        Solves the graphs ``range(first, last)`` and writes only their outputs, so the results do
        not depend on the threads. Python cannot interrupt compiled code, so the kernel must return
        soon after ``stop_flag[0]`` is set, which happens on Ctrl-C and at the time limit.
    work : ndarray of shape (n_graphs,)
        The estimated operation count of each graph; see `estimate_sweep_work`.
    *arguments
        Passed to `kernel`.
    threads : int, optional
        Defaults to `get_thread_count()`.

    Returns
    -------
    bool
        False if the time limit set the flag.
    """
    stop_flag = np.zeros(1, np.bool_)
    total_work = work.sum()
    if total_work < MIN_PARALLEL_WORK:
        kernel(0, len(work), stop_flag, *arguments)
        return True
    threads = threads or get_thread_count()
    work_thresholds = np.linspace(0, total_work, threads * CHUNKS_PER_THREAD, endpoint=False)[1:]
    boundaries = sorted(
        {0, *work.cumsum().searchsorted(work_thresholds, side="right").tolist(), len(work)}
    )
    pool, futures = _get_thread_pool(threads, os.getpid()), []
    try:
        for graph_range in zip(boundaries, boundaries[1:], strict=False):
            futures.append(pool.submit(kernel, *graph_range, stop_flag, *arguments))
        while wait(futures, timeout=POLL_SECONDS).not_done:
            stop_flag[0] = get_remaining_time() == 0
    except BaseException:
        stop_flag[0] = True
        wait(futures)
        raise
    for future in futures:
        future.result()
    return not stop_flag[0]


@cache
def _get_thread_pool(threads: int, process_id: int) -> ThreadPoolExecutor:
    """Return a pool that is cached by `process_id`, because threads do not survive a fork."""
    return ThreadPoolExecutor(threads, thread_name_prefix="pgm_gaze")
