"""Pairing by content: its cost in the number of tensors, and in their size."""

from functools import partial

from tensortui.core.settings import Settings
from tensortui.match.plan import make_plan
from tests.benchmarks.table import Row, ratio
from tests.benchmarks.timing import best_times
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
