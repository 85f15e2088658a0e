"""`tensortui compare` as a whole process, against a NumPy script."""

import shutil
import sys
from pathlib import Path

from tests.benchmarks.inputs import write_folders
from tests.benchmarks.table import Row, ratio
from tests.benchmarks.timing import TENSORTUI, best_costs

SCRIPT = [sys.executable, Path(__file__).with_name("cosine_script.py")]


def rows(folder):
    large = 4, 16384, 4096  # tensors, rows, columns: the script needs 10 times a tensor's size
    ours, script = costs(folder, *large)
    yield ratio("cosine script / compare, 1 GiB a side", script.seconds, ours.seconds, at_least=4)
    yield Row("its memory", ours.megabytes, "MB", 150, detail=f"script: {script.megabytes:,.0f} MB")

    ours, script = costs(folder, *large, gain=1.1)
    yield ratio("the same when every pair differs", script.seconds, ours.seconds)
    yield Row("its memory", ours.megabytes, "MB", 150)


def small_pairs(folder):
    ours, script = costs(folder, 5000, 8, 512, rounds=7)
    work = "5,000 pairs of 16 KB, whole process / cosine script"
    yield ratio(work, ours.seconds, script.seconds, at_most=0.7)


def costs(folder, *size, gain=1.0, rounds=3):
    sides = write_folders(folder / "pairs", *size, gain)
    commands = {"ours": [*TENSORTUI, "compare", *sides], "script": [*SCRIPT, *sides]}
    found = best_costs(commands, rounds)
    shutil.rmtree(folder / "pairs")
    return found["ours"], found["script"]
