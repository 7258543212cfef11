"""Run external solvers in worker processes.

They ignore or swallow Ctrl-C, count processor time, and keep global state and threads that do not
survive a fork. So none runs in the caller's process. A worker is reused, because starting one takes
far longer than solving a small model.
"""

import atexit
import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from pgm_gaze._utils.progress import log_note
from pgm_gaze.inference.core.time_limit import get_remaining_time, pause_clock

POLL_SECONDS = 0.05
GRACE_SECONDS = 3.0  # after the time limit, for a solver to stop and return its best solution
MAX_REUSE_SECONDS = 5.0  # after a longer solve the worker exits, which releases its memory
IS_POSIX = os.name == "posix"

_WORKER_SCRIPT = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
from pgm_gaze.inference.external.backend_calls import serve_requests
serve_requests(*pickle.load(sys.stdin.buffer))
"""

# A solution or None, an upper bound on the score, and whether the solver finished.
Outcome = tuple[Any, float, bool]
Backend = Callable[[dict[str, Any], float], Outcome]
NO_OUTCOME: Outcome = None, math.inf, False

_heartbeat_descriptors: set[int] = set()


class Worker:
    """A child process that runs backend calls, and that is killed when this process ends."""

    def __init__(self, library: str) -> None:
        # The worker's watchdog reads this pipe. It gets EOF however this process ends.
        read_descriptor, self.heartbeat_descriptor = os.pipe()
        _heartbeat_descriptors.add(self.heartbeat_descriptor)
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[read_descriptor] if IS_POSIX else [],
            process_group=0 if IS_POSIX else None,  # a terminal's Ctrl-C goes to the caller alone
        )
        os.close(read_descriptor)
        self.library = library
        try:
            with pause_clock():  # like compiling, starting is not solving
                message = pickle.dumps(sys.path) + pickle.dumps((library, read_descriptor))
                self.send_request(message, math.inf)
        except BaseException:
            self.close()
            raise

    def send_request(self, message: bytes, timeout: float) -> Any:
        """Return the reply. From `timeout` on the solver is interrupted, then TimeoutError."""
        replies: SimpleQueue[Any] = SimpleQueue()
        deadline = time.monotonic() + timeout
        Thread(target=self._exchange_messages, args=(message, replies), daemon=True).start()
        while (overtime := time.monotonic() - deadline) < GRACE_SECONDS:
            if overtime >= 0 and IS_POSIX:
                self.process.send_signal(signal.SIGINT)
            with suppress(Empty):
                reply = replies.get(timeout=POLL_SECONDS)
                if isinstance(reply, Exception):
                    raise RuntimeError(f"the process of {self.library} failed: {reply}") from reply
                return reply
        raise TimeoutError

    def _exchange_messages(self, message: bytes, replies: SimpleQueue[Any]) -> None:
        try:
            self.process.stdin.write(message)
            self.process.stdin.flush()
            replies.put(pickle.load(self.process.stdout))
        except Exception as error:
            replies.put(error)

    def close(self) -> None:
        """Kill the process and release its pipes."""
        self.process.kill()
        self.process.wait()
        _heartbeat_descriptors.remove(self.heartbeat_descriptor)
        os.close(self.heartbeat_descriptor)
        for pipe in self.process.stdin, self.process.stdout:
            with suppress(OSError):
                pipe.close()


def solve_in_worker(library: str, backend: Backend, problem: dict[str, Any]) -> Outcome:
    """Call `backend(problem, seconds)` in a worker that has imported `library`."""
    if not get_remaining_time():
        return NO_OUTCOME
    worker, is_reusable = _acquire_worker(library), False
    try:
        seconds, start_time = get_remaining_time(), time.monotonic()
        outcome: Outcome = worker.send_request(pickle.dumps((backend, problem, seconds)), seconds)
        is_reusable = time.monotonic() - start_time < min(seconds, MAX_REUSE_SECONDS)
    except TimeoutError:
        log_note(
            f"{library} did not stop within {GRACE_SECONDS:g} s of the time limit, and was killed"
        )
        return NO_OUTCOME
    finally:
        if is_reusable:
            _get_idle_workers(os.getpid()).setdefault(library, []).append(worker)
        else:
            worker.close()
    return outcome


@cache
def _get_idle_workers(process_id: int) -> dict[str, list[Worker]]:
    """By library. A forked child must not share its parent's workers."""
    return {}


def _acquire_worker(library: str) -> Worker:
    with suppress(IndexError, KeyError):
        while (worker := _get_idle_workers(os.getpid())[library].pop()).process.poll() is not None:
            worker.close()
        return worker
    return Worker(library)


@atexit.register
def _close_idle_workers() -> None:
    for workers in _get_idle_workers(os.getpid()).values():
        while workers:
            workers.pop().close()


def _close_inherited_heartbeats() -> None:
    """A forked child's copies would keep the workers alive after their parent has ended."""
    while _heartbeat_descriptors:
        os.close(_heartbeat_descriptors.pop())


if IS_POSIX:
    os.register_at_fork(after_in_child=_close_inherited_heartbeats)
