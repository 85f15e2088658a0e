from dataclasses import replace

import numpy as np
import pytest

import tensortui
from tensortui.core.arrays import from_array
from tests.helpers import noisy, normal
from tests.toy_model import in_pairs

SHAPES = {"q": (64, 64), "up": (128, 64), "down": (64, 128)}
REF = {
    f"blk.{n}.{part}": normal(*shape, seed=10 * n + at)
    for n in range(3)
    for at, (part, shape) in enumerate(SHAPES.items())
}


def wrong(changes, types=None):
    test = {
        name: replace(from_array(name, values), weight=True, dtype=(types or {}).get(name, "f32"))
        for name, values in (REF | changes).items()
    }
    return [pair.ref for pair in tensortui.compare(REF, test).pairs if pair.verdict == "differs"]


def test_each_weight_is_judged_by_its_own_type():
    changes = {name: noisy(REF[name], 0.08, seed=99) for name in ("blk.0.up", "blk.1.up")}
    assert wrong(changes, {"blk.0.up": "q4_K", "blk.1.up": "q8_0"}) == ["blk.1.up"]


@pytest.mark.parametrize("names", [["blk.1.up"], ["blk.1.q"], ["blk.0.q", "blk.1.q", "blk.2.q"]])
def test_a_transposed_weight_diverges(names):
    assert wrong({name: REF[name].T for name in names}) == names


@pytest.mark.parametrize(
    "convert",
    [lambda name, w: w.T, lambda name, w: in_pairs(w.T, 16).T if name.endswith("q") else w],
)
def test_what_the_converter_does_in_every_layer_is_a_layout(convert):
    converted = {name: np.array(convert(name, weight)) for name, weight in REF.items()}
    assert wrong(converted) == []
    assert wrong(converted | {"blk.1.q": REF["blk.1.q"]}) == ["blk.1.q"]
