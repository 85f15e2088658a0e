"""One pair of 8192x8192 elements (256 MiB a side as f32), in process and on one thread."""

import os
import shutil
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
from ml_dtypes import bfloat16

import tensortui
from tensortui.core.dump import Dump
from tensortui.core.views import reshape, transpose
from tensortui.measure.metrics import measure
from tensortui.measure.search import Search
from tensortui.measure.threshold import Threshold
from tensortui.run.masks import masked_sides
from tests.benchmarks.inputs import close_pair
from tests.benchmarks.table import ratio
from tests.benchmarks.timing import best_times

SIDE = 8192


def large_pair(folder):
    ref, test = close_pair(SIDE, SIDE)
    ref, test, turned, wide = saved(folder, "x", [ref, test, test.T.copy(), ref.astype(np.float64)])
    pairs = (ref, test), (ref, transpose(turned, (1, 0))), (wide, test)
    calls = {at: partial(measure, *pair, executor=map) for at, pair in enumerate(pairs)}
    calls["read"] = partial(read, [ref.path, test.path])
    plain, transposed, f64, reading = best_times(calls, rounds=15).values()
    yield ratio("256 MiB pair, one thread / only reading it", plain, reading, at_most=1.5)
    yield ratio("one side transposed / plain f32", transposed, plain, at_most=2.5)
    yield ratio("an f64 reference / plain f32", f64, plain, at_most=2.5)


def rows(folder):
    plain = saved(folder, "f32", close_pair(SIDE, SIDE))
    paths = [side.path for side in plain]
    one_thread = partial(measure, *plain, executor=map)
    for name, (check, target) in peers().items():
        times = best_times({"peer": partial(load_and, check, paths), "one": one_thread}, rounds=3)
        yield ratio(f"{name} / one thread", times["peer"], times["one"], at_least=target)

    for name, target, call in variants(folder, plain):
        times = best_times({"variant": call, "one": one_thread})
        yield ratio(f"{name} / plain f32", times["variant"], times["one"], at_most=target)


def variants(folder, plain):
    """Names, targets and work. The files of one variant replace those of the last."""
    ref, test = map(np.asarray, plain)

    def one_thread(*sides):
        return partial(measure, *saved(folder, "variant", sides), executor=map)

    yield "f16", 1.3, one_thread(ref.astype(np.float16), test.astype(np.float16))
    yield "bf16", 1.3, one_thread(ref.astype(bfloat16), test.astype(bfloat16))
    masked = np.random.default_rng(0).integers(2, size=ref.shape, dtype=bool)
    yield "half -inf", 2.2, one_thread(*(np.where(masked, -np.inf, side) for side in (ref, test)))
    lengths = np.random.default_rng(0).integers(128, 513, (16, 1))
    for name, shape in ("states", (16, 512, SIDE)), ("scores", (16, 16, 512, 512)):
        sides = (Dump("", {name: replace(reshape(side, shape), name=name)}) for side in plain)
        padded = [side[name] for side in masked_sides(*sides, np.arange(512) < lengths)]
        yield f"{name} under --mask", 1.3, partial(measure, *padded, executor=map)
    yield "all cores", None, partial(measure, *plain)
    tight = Threshold(measure(*plain), rtol=1e-6)
    yield "counting mismatches, all cores", None, lambda: Search(*plain, tight).count()


def saved(folder, name, arrays):
    for number, array in enumerate(arrays):
        shutil.rmtree(folder / f"{name}{number}", ignore_errors=True)
        tensortui.save(folder / f"{name}{number}", "x", array)
    return [tensortui.load(folder / f"{name}{number}")["x"] for number in range(len(arrays))]


def read(paths):
    """The limit: positioned reads into one buffer that stays in the cache."""
    buffer = bytearray(1 << 20)
    for path in paths:
        with open(path, "rb") as file:
            for offset in range(0, os.path.getsize(path), len(buffer)):
                os.preadv(file.fileno(), [buffer], offset)


def load_and(check, paths):
    check(*map(np.load, paths), rtol=1e-4, atol=1e-6)


def peers():
    found = {
        "np.allclose": (np.allclose, 5),
        "np.testing.assert_allclose": (np.testing.assert_allclose, 10),
    }
    if find_spec("torch"):
        found["torch.testing.assert_close"] = torch_assert_close, 10
    return found


def torch_assert_close(ref, test, **tolerance):
    import torch

    torch.set_num_threads(1)
    torch.testing.assert_close(torch.from_numpy(test), torch.from_numpy(ref), **tolerance)
