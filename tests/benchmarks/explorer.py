"""The explorer on a 160x50 pseudo-terminal: its start, its keys, and the bytes that it sends.

A time runs from starting the process, or sending a key, to the bytes that show the result.
"""

import os
import re
import statistics
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

from tests.benchmarks.inputs import write_folders
from tests.benchmarks.table import Row, ratio
from tests.tui.pseudo_terminal import TENSORTUI, Terminal

SIZE = 160, 50
RIGHT, LEFT, DOWN, END, PAGE_DOWN = "\x1b[C", "\x1b[D", "\x1b[B", "\x1b[F", "\x1b[6~"
VALUE = rb"\d\.\d{3,7}\b"
EMPTY_APP = """
import numpy
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("0.00000")

Empty().run()
"""


def rows(folder):
    # As after an install, no contender compiles its modules on every start.
    compiled = {"PYTHONPYCACHEPREFIX": str(folder / "pyc"), "PYTHONDONTWRITEBYTECODE": ""}
    with mock.patch.dict(os.environ, compiled):
        yield from _rows(folder)


def _rows(folder):
    huge = huge_pair(folder)
    many = [*TENSORTUI, *write_folders(folder / "many", 20_000, 4, 64)]
    starts = first_values({"empty": [sys.executable, "-c", EMPTY_APP], "huge": huge, "many": many})
    yield ratio(
        "first values / empty app, 64 GiB pair", starts["huge"], starts["empty"], at_most=1.5
    )
    work = "first values / empty app, 20,000 dumps a side"
    yield ratio(work, starts["many"], starts["empty"], at_most=2.5)
    with Terminal(differing_pairs(folder), SIZE) as terminal:
        terminal.sees("mismatch")
        terminal.type("\tg0,0\r")
        terminal.until_quiet(1)
        yield from traffic(terminal)
        idle = key_latency(terminal)
        terminal.type("m")
        yield Row("bytes for the map", terminal.until_quiet(1) / 1000, "KB", at_most=30)
    yield from during_scan(huge, idle)
    with Terminal(many, SIZE) as terminal:
        seconds_until(terminal, VALUE)
        terminal.type("\t")
        work = "a key while 20,000 dumps are opened / when idle"
        yield ratio(work, key_latency(terminal), idle, at_most=2)


def quitting(folder):
    scan = seconds_to_quit(huge_pair(folder), "comparing 1%")
    idle = seconds_to_quit(differing_pairs(folder), " of 262,144 mismatch")
    yield ratio("quitting during a scan / when idle", scan, idle, at_most=1.2)


def huge_pair(folder):
    return [*TENSORTUI, *(sparse(folder / f"{side}.npy") for side in ("ref", "test"))]


def differing_pairs(folder):
    return [*TENSORTUI, *write_folders(folder / "differing", 2, 512, 512, gain=1.5)]


def sparse(path):
    """64 GiB of zeros that take no room, but for the last element."""
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (1 << 20, 1 << 14)}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek((1 << 36) - 4, 1)
        file.write(np.float32(7.25).tobytes())
    return path


def first_values(commands, rounds=5):
    times = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            with Terminal(command, SIZE) as terminal:
                times[name].append(seconds_until(terminal, VALUE))
    return {name: min(found) for name, found in times.items()}


def traffic(terminal):
    for work, key, limit in (
        ("cursor right", RIGHT, 1),
        ("cursor down", DOWN, 1),
        ("page", PAGE_DOWN, 15),
    ):
        terminal.type(key)
        yield Row(f"bytes for a {work}", terminal.until_quiet(0.5) / 1000, "KB", at_most=limit)
    yield Row("bytes in 2 idle seconds", terminal.until_quiet(2), "B", at_most=0)


def during_scan(command, idle):
    with Terminal(command, SIZE) as terminal:
        seconds_until(terminal, VALUE)
        terminal.type("\t")
        yield ratio("a key during a scan / when idle", key_latency(terminal), idle, at_most=2)
        last = seconds_until(terminal, rb"7\.25", END)
        yield Row("to the last element of 64 GiB", 1000 * last, "ms")
        peak = re.search(
            r"VmHWM:\s*(\d+)", Path(f"/proc/{terminal.process.pid}/status").read_text()
        )
        yield Row("its memory", int(peak[1]) * 1024 / 1e6, "MB", at_most=200)
        if "comparing" not in terminal.text:
            raise RuntimeError("the scan ended before the keys were timed")


def seconds_to_quit(command, sign, rounds=5):
    times = []
    for _ in range(rounds):
        with Terminal(command, SIZE) as terminal:
            terminal.sees(sign)
            terminal.until_quiet(0.2)
            start = time.perf_counter()
            terminal.type("q")
            terminal.status()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def key_latency(terminal, count=30):
    """The median. Only the cursor is drawn in reverse, on a digit or a sign."""
    times = []
    for number in range(count):
        time.sleep(0.07)
        terminal.until_quiet(0)
        times.append(seconds_until(terminal, rb"[\[;]7(;\d+)*m[-\d]", (RIGHT, LEFT)[number % 2]))
    return statistics.median(times)


def seconds_until(terminal, pattern, key=""):
    before, start = len(terminal.received), time.perf_counter()
    terminal.type(key)
    while not re.search(pattern, terminal.received[before:]):
        if not terminal.read(30):
            raise RuntimeError(f"{pattern} never came:\n{terminal.text}")
    return time.perf_counter() - start
