"""Measure time and memory, and run peers in other interpreters."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any


def measure_time[Result](function: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """Return the median seconds of `repeats` calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return sorted(times)[repeats // 2], result


# A process inherits its parent's peak memory, so commands are started from a small one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_process(command: Sequence[str], **environment: str) -> tuple[float, float]:
    """Run a command with additional `environment`. Return its seconds and peak memory in MB."""
    launcher_command = [sys.executable, "-c", _LAUNCHER, *command]
    seconds, peak = map(
        float, subprocess.check_output(launcher_command, env=os.environ | environment).split()
    )
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def run_peer(python: str, script: str, *arguments: str) -> dict[str, Any]:
    """Run a script of peers/ with the interpreter `python`, and parse its last line as JSON."""
    output = subprocess.check_output([python, Path(__file__).parent / "peers" / script, *arguments])
    return json.loads(output.splitlines()[-1])


def describe_machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
