"""Best-of-N times, with the contenders taking turns so that all meet the same machine."""

import subprocess
import sys
import time
from typing import NamedTuple

TENSORTUI = [sys.executable, "-m", "tensortui"]

# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silent)
_, status, usage = os.wait4(child, 0)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print(time.perf_counter() - start, megabytes, os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak


def best_times(calls, rounds=7):
    """Seconds, by the name of each call."""
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: min(found) for name, found in times.items()}


def best_costs(commands, rounds=3):
    """The best time and the worst memory of whole processes, by the name of each command."""
    costs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            costs[name].append(process_cost(command))
    return {
        name: Cost(min(cost.seconds for cost in found), max(cost.megabytes for cost in found))
        for name, found in costs.items()
    }


def process_cost(command):
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    run = subprocess.run(launcher, capture_output=True, text=True, check=True)
    seconds, megabytes, status = map(float, run.stdout.split())
    if status not in (0, 1) or run.stderr:  # 1 is a divergence
        raise RuntimeError(f"{command} failed: {run.stderr}")
    return Cost(seconds, megabytes)
