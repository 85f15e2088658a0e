"""The cost of pairing in the number of tensors and their size, with foreign or no names."""

import os
from functools import partial

import tensortui
from tensortui.core.settings import Settings
from tensortui.match.plan import make_plan
from tests.benchmarks.table import Row, ratio
from tests.benchmarks.timing import TENSORTUI, best_costs, best_times
from tests.helpers import noisy, normal, opened, write_run

KINDS = "abcdefghij"


def sides(folder, layers, shape):
    """The names have nothing in common, and each layer has a tensor without a counterpart."""
    ref, test = {}, {}
    for layer in range(layers):
        for at, kind in enumerate(KINDS):
            values = normal(*shape, seed=len(KINDS) * layer + at)
            ref[f"layers.{layer}.{kind}"] = values
            test[f"{kind * 3}-{layer}"] = noisy(values, 0.02, seed=10**6 + len(ref))
        test[f"extra-{layer}"] = normal(*shape, seed=10**7 + layer)
    return opened(write_run(folder / "ref", ref)), opened(write_run(folder / "test", test))


def foreign_names(folder):
    commands = {}
    for name, layers in ("few", 200), ("many", 2000):
        paths = [dump.label for dump in sides(folder / name, layers, (8, 128))]
        commands[name] = [*TENSORTUI, "compare", *paths]
    megabytes = best_costs({"many": commands["many"]}, rounds=1)["many"].megabytes
    yield Row("20,000 tensors under foreign names, memory", megabytes, "MB", at_most=200)
    for file in folder.glob("*/*/*"):
        file.unlink() if file.name == "order.txt" else os.utime(file, (0, 0))
    few, many = best_costs(commands, rounds=2).values()
    work = "20,000 / 2,000 foreign names without an order"
    yield ratio(work, many.seconds, few.seconds, at_most=11)


def memrefs(path, count, extras):
    """With `extras`, one print in ten has no counterpart."""
    header = "Memref base@ = 0x1 rank = 1 offset = 0 sizes = [32] strides = [1] data = "
    seeds = [seed for at in range(count) for seed in [at, *[10**6 + at] * (extras and not at % 10)]]
    rows = (",  ".join(f"{value:g}" for value in normal(32, seed=seed)) for seed in seeds)
    path.write_text("".join(f"{header}\n[{row}]\n" for row in rows))
    return path


def nameless_prints(folder):
    calls = {}
    for count, extras in (500, False), (500, True), (5000, True):
        ref = memrefs(folder / f"ref{count}.log", count, False)
        test = memrefs(folder / f"test{count}{extras}.log", count, extras)
        calls[count, extras] = partial(tensortui.compare, ref, test)
        assert calls[count, extras]().result == "match"
    in_step, few, many = best_times(calls, rounds=3).values()
    yield ratio("500 nameless prints with 10% extra / in step", few, in_step, at_most=3)
    yield ratio("5,000 / 500 of them", many, few, at_most=11)


def rows(folder):
    sizes = {"base": (30, (8, 512)), "many": (300, (8, 512)), "large": (30, (80, 5120))}
    calls = {
        name: partial(make_plan, *sides(folder / name, *size), Settings())
        for name, size in sizes.items()
    }
    for name, call in calls.items():
        assert len(call().pairs) == sizes[name][0] * len(KINDS)
    times = best_times(calls, rounds=3)
    yield Row("pairing 300 tensors by content", times["base"], "s", at_most=2)
    yield ratio("pairing 10 times the tensors", times["many"], times["base"])
    yield ratio("pairing tensors of 100 times the size", times["large"], times["base"])
