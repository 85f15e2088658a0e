"""Runs with repeated names and any shapes: nothing crashes, and nothing is lost in silence."""

import random

import numpy as np
import pytest

import tensortui
from tensortui.core.names import Namer

NAMES = ["embd", "x", "h.0.q", "h.1.q", "node_3", "node_9", "cache", "logits", "loss"]
SHAPES = [
    *[lambda count, end: (1, count, 16)] * 4,
    lambda count, end: (count, 16),
    lambda count, end: (count * 16,),
    lambda count, end: (1, count),
    lambda count, end: (2, count, 4, 4),
    lambda count, end: (1, 4, end, 4),
    lambda count, end: (1, 2, count, end),
    lambda count, end: (1, 1, 40),
    lambda count, end: (count - 1, 16),
    lambda count, end: (),
]
CUTS = [(6,), (1,), (4, 1, 1), (4, 2), (2, 2, 2), (1,) * 6, (2, 3, 4), (4, 1)]


def made(model, cut):
    values, namer, tensors, end = np.random.default_rng(0), Namer(), {}, 0
    for count in cut:
        end += count
        for name, shape, dtype in model:
            tensors[namer.unique(name)] = np.asarray(values.normal(0, 9, shape(count, end)), dtype)
    return tensors


@pytest.mark.parametrize("seed", [*range(60), 146, 244, 279])
def test_every_tensor_is_compared_or_listed(seed):
    pick = random.Random(seed)
    types = ["f4", "f4", "f4", "f2", "i4"]
    model = [
        (pick.choice(NAMES), pick.choice(SHAPES), pick.choice(types))
        for _ in range(pick.randint(1, 7))
    ]
    ref = made(model, pick.choice(CUTS))
    same = tensortui.compare(ref, ref)
    assert same.first_divergence is None and same.fork is None

    wrong = pick.choice(list(ref))
    report = tensortui.compare(ref, ref | {wrong: ref[wrong] + 50})
    assert report.result != "match" or wrong in report.only_test or not ref[wrong].size

    other = tensortui.compare(ref, made(model, pick.choice(CUTS)))
    for each in same, report, other:
        listed = {pair.ref for pair in each.pairs} | set(each.only_ref)
        assert listed == set(ref)
