"""Time limits for solvers. Compilation time is excluded."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from uuid import UUID, uuid4

from numba.core import event

from pgm_gaze._utils.parallel import share_with_workers
from pgm_gaze.exceptions import InputError

_deadline = ContextVar("deadline", default=math.inf)


class _SolverClock(event.Listener):
    """A clock that pauses while numba holds its compiler lock, in any thread."""

    def __init__(self) -> None:
        self.active_pauses: list[object] = []
        self.pause_start = self.paused_seconds = 0.0

    def on_start(self, event: object) -> None:
        if not self.active_pauses:
            self.pause_start = time.monotonic()
        self.active_pauses.append(event)

    def on_end(self, event: object) -> None:
        if len(self.active_pauses) == 1:
            self.paused_seconds += time.monotonic() - self.pause_start
        del self.active_pauses[-1:]

    def read_time(self) -> float:
        return (self.pause_start if self.active_pauses else time.monotonic()) - self.paused_seconds


_clock = _SolverClock()
event.register("numba:compiler_lock", _clock)
read_solver_clock = _clock.read_time


@contextmanager
def pause_clock() -> Iterator[None]:
    """Exclude this block from time limits."""
    _clock.on_start(None)
    try:
        yield
    finally:
        _clock.on_end(None)


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Limit the total time of the solvers that run inside a `with` block.

    At the limit, a solver returns its best result so far, or raises `TimeLimitError` if it has
    none. Compilation time is excluded. A nested limit cannot extend an outer one.

    Parameters
    ----------
    seconds : float or None
        None sets no limit.

    Examples
    --------
    >>> import pgm_gaze as pg
    >>> graph = pg.FactorGraph.potts([[2, 0], [0, 1]], [(0, 1)], 5)
    >>> with pg.time_limit(10):
    ...     pg.Auto().map(graph).exact
    True
    """
    if seconds is not None and not seconds >= 0:
        raise InputError(f"a time limit must be at least 0 seconds, not {seconds}")
    deadline = math.inf if seconds is None else read_solver_clock() + seconds
    token = _deadline.set(min(deadline, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def get_remaining_time() -> float:
    """Return the time until the innermost `time_limit` expires.

    Returns
    -------
    float
        Seconds: 0 after the deadline, and inf without a limit.
    """
    return max(_deadline.get() - read_solver_clock(), 0.0)


@share_with_workers
def _capture_time_limit() -> Callable[[], None]:
    return partial(_restore_time_limit, uuid4(), get_remaining_time())


def _restore_time_limit(dispatch_id: UUID, seconds: float) -> None:
    _deadline.set(_get_worker_deadline(dispatch_id, seconds))


@lru_cache
def _get_worker_deadline(dispatch_id: UUID, seconds: float) -> float:
    """One deadline for all tasks of a dispatch, on the worker's clock: machines' clocks differ."""
    return read_solver_clock() + seconds
