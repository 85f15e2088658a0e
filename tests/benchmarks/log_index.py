"""How fast a large log is indexed, in how much memory, and how fast its middle is paged.

Each log is indexed in a fresh process. Times are CPU seconds, so a busy machine matters little.
"""

import gc
import multiprocessing
import resource
import time
from itertools import count, pairwise

import numpy as np

from tensortui.cli.main import GC_THRESHOLD
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.formats.scan import open_dump
from tests.benchmarks.table import Row

VALUES = np.random.default_rng(0).standard_normal(1024).tolist()


def memrefs(size):
    """Four matrices with rows of 1,024 values."""
    row = ",   ".join(f"{value:g}" for value in VALUES)
    rows = size // 4 // len(row)
    for _ in range(4):
        yield f"Memref base@ = 0x1 rank = 2 offset = 0 sizes = [{rows}, 1024] "
        yield f"strides = [1024, 1] data = \n[[{row}]"
        yield from (f", \n [{row}]" for _ in range(rows - 1))
        yield "]\n"


def one_line(size):
    """One memref of rank 1."""
    part = ",  ".join(f"{value:g}" for value in VALUES)
    parts = size // len(part)
    yield f"Memref base@ = 0x1 rank = 1 offset = 0 sizes = [{1024 * parts}] strides = [1] data = \n"
    yield from (f"{',  ' if number else '['}{part}" for number in range(parts))
    yield "]\n"


def paddle(size):
    """One tensor in rows of 30 values."""
    row = "".join(f"{value:f}, " for value in VALUES[:30])
    rows = size // (len(row) + 16)
    yield f"{'-' * 30} [x] len={30 * rows} stride=1 sum=0.000000 BEGIN {'-' * 30}\n"
    yield from (f"line[{number:04}] -- {row}\n" for number in range(rows))


def eval_callback(size):
    """A graph of 1,000 nodes of 36 printed values each, evaluated again and again."""
    ends = ", ".join(f"{value:12.4f}" for value in VALUES[:3])
    rows = f"            [{ends},    ..., {ends}  ],\n" * 3
    body = (
        f"    [\n        [\n{rows}            ..., \n{rows}        ],\n    ]\n    sum = 1.500000\n"
    )
    for number in count():
        name, source = f"node_{number % 1000}", f"node_{number % 1000 - 1}"
        inputs = f"weight{{576, 576, 1, 1}}, {source}{{576, 8, 1, 1}}}}"
        text = f"common_debug_cb_eval: {name:>24} = (f32)    MUL_MAT({inputs}) = {{576, 8, 1, 1}}\n"
        yield text + body
        if (size := size - len(text + body)) <= 0:
            return


class Pauses(Progress):
    """The time between two reports bounds how long any one call holds the GIL."""

    def __init__(self):
        self.times = []

    def advance(self, amount):
        self.times.append(time.process_time())


def index(path):
    gc.set_threshold(GC_THRESHOLD)  # as the command does
    pauses, start = Pauses(), time.process_time()
    dump = open_dump(str(path), Settings(), pauses)
    indexed = time.process_time()
    tensor = list(dump.values())[len(dump) // 2]
    page = tuple(range(n // 2, min(n, n // 2 + 50)) for n in tensor.shape)
    before = time.process_time()
    tensor.read(page)
    return {
        "tensors": len(dump),
        "MB/s": path.stat().st_size / 1e6 / (indexed - start),
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000,
        "page ms": 1000 * (time.process_time() - before),
        "longest chunk ms": 1000 * max(b - a for a, b in pairwise(pauses.times)),
    }


def rows(folder):
    path = folder / "large.log"
    for write in (memrefs, one_line, paddle, eval_callback):
        with path.open("w") as log:
            log.writelines(write(200 * 10**6))
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            rounds = [pool.apply(index, [path]) for _ in range(3)]
        figures = max(rounds, key=lambda found: found["MB/s"])
        peak = figures.pop("peak MB")
        speed = figures.pop("MB/s")
        detail = ", ".join(f"{name} {value:,.0f}" for name, value in figures.items())
        yield Row(f"indexing a 200 MB log: {write.__name__}", speed, "MB/s", None, 25, detail)
        yield Row("its memory", peak, "MB", at_most=200)
