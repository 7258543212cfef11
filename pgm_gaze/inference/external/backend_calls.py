"""The calls into HiGHS and toulbar2. They run in a worker process, so this file imports little."""

import math
import os
import pickle
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

HIGHS_ABSOLUTE_GAP = 1e-6  # its default, which scipy does not expose
HIGHS_MAX_COST = 1e9


def serve_requests(library: str, heartbeat_descriptor: int) -> None:
    """Answer pickled `(backend, problem, seconds)` requests on standard input until EOF."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # only toulbar2's own handler acts on it
    if os.name == "posix":
        _start_watchdog(heartbeat_descriptor)
    with os.fdopen(os.dup(1), "wb") as replies, suppress(EOFError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the solver's output is not a reply
        import_module(library)
        reply = None
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            backend, problem, seconds = pickle.load(sys.stdin.buffer)
            try:
                reply = backend(problem, seconds)
            except Exception as error:
                reply = RuntimeError(repr(error))


def _start_watchdog(heartbeat_descriptor: int) -> None:
    """Kill this process group at EOF. A thread could not, while a solver holds the GIL."""
    if os.fork() == 0:
        os.closerange(0, 3)
        os.read(heartbeat_descriptor, 1)
        os.killpg(0, signal.SIGKILL)


def call_highs(problem: dict[str, Any], seconds: float) -> tuple[Any, float, bool]:
    """Maximise ``scores @ x`` for x in [0, 1] with ``matrix @ x == sums``.

    Returns x or None, an upper bound, and whether HiGHS finished.
    """
    from scipy.optimize import milp

    # Scaled up so that the absolute gap is under the 1e-9 that counts as exact.
    max_magnitude = max(abs(problem["scores"]).max(), 1e-4)
    scale = min(max(1e4 / max_magnitude, 2e3), HIGHS_MAX_COST / max_magnitude)
    result = milp(
        -scale * problem["scores"],
        integrality=problem["is_integer"],
        bounds=(0, 1),
        constraints=(problem["matrix"], problem["sums"], problem["sums"]),
        options={"mip_rel_gap": 0.0, "time_limit": seconds},
    )
    if result.status == 2:  # proved infeasible
        return None, -math.inf, True
    cost = result.fun if result.status == 0 else result.get("mip_dual_bound")
    if result.status == 0 and problem["is_integer"].any():  # without the noise of near-integers
        cost = -scale * math.fsum(problem["scores"][result.x > 0.5])
    bound = math.inf if cost is None or math.isnan(cost) else (HIGHS_ABSOLUTE_GAP - cost) / scale
    return result.x, bound, result.status != 1


def call_toulbar2(problem: dict[str, Any], seconds: float) -> tuple[Any, float, bool]:
    """Minimise a sum of integer costs, where the cost `top` forbids an entry.

    Returns the labels or None, the negated lower bound, and whether toulbar2 finished.
    """
    import pytoulbar2

    deadline, network = time.monotonic() + seconds, pytoulbar2.CFN(problem["top"])
    try:
        for variable, cardinality in enumerate(problem["cardinalities"]):
            network.AddVariable(f"v{variable}", range(cardinality))
        for scope, costs in problem["factors"]:
            network.AddFunction(scope, costs)
            if time.monotonic() > deadline:
                return None, math.inf, False
        network.Option.limited = False  # it is global, and is set when the search is interrupted
        # This limit counts processor time. The caller sends SIGINT at the wall-clock deadline.
        solution = network.Solve(timeLimit=math.ceil(min(seconds, 1e8)) + 1)
    except network.Contradiction:
        return None, -math.inf, True
    finally:  # toulbar2 leaves its signal handler and its timer set
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    if network.Option.limited:
        return solution[0] if solution else None, -network.GetDDualBound(), False
    return (solution[0], -solution[1], True) if solution else (None, -math.inf, True)
