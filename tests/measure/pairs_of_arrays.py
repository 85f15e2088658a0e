"""Seeded pairs for the property tests of the metrics, the statistics and the search."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

from tensortui.core.arrays import from_array
from tensortui.core.boxes import row_major_strides, split
from tensortui.core.dtypes import NAMES, numpy_dtype, widen
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, select, transpose
from tensortui.measure import blocks, kernel, rows, search, stream
from tests.pairs import SparseElements

_OUTER = [(), (), (1,), (3,), (11,), (2, 5), (3, 1)]
_INNER = [(), (0,), (1,), (7,), (64,), (131,), (131,), (700,), (700,)]
_STORAGES = ["plain", "plain", "masked", "transposed", "sliced", "reshaped"]
_DTYPES = [name for name in NAMES if name != "f128" or hasattr(np, "float128")]


class Side(NamedTuple):
    tensor: Tensor
    values: np.ndarray  # f64, flat
    known: np.ndarray


def pairs():
    return st.integers(0, 2**32).map(np.random.default_rng).map(_pair)


def _pair(random):
    shape = (*_OUTER[random.integers(len(_OUTER))], *_INNER[random.integers(len(_INNER))])
    size = int(np.prod(shape))
    ref = 8 * random.standard_normal(size)
    test = ref + random.choice([0, 0.01, 5]) * random.standard_normal(size)
    rate = random.choice([0, 0, 0.003, 0.3, 1])
    for changed in [ref], [test], [ref, test]:
        places = random.random(size) < rate
        odd = random.choice([np.nan, np.inf, -np.inf, 0, 90], places.sum())
        for values in changed:
            values[places] = odd
    dtypes = random.choice(_DTYPES + ["f32", "f16", "bf16"] * 6, 2)
    other = dtypes[random.integers(2)]
    return _side(ref.reshape(shape), dtypes[0], random), _side(test.reshape(shape), other, random)


def _side(values, dtype_name, random):
    dtype, storage = numpy_dtype(dtype_name), random.choice(_STORAGES)
    with np.errstate(all="ignore"):
        whole = np.abs(np.nan_to_num(values, posinf=0, neginf=0))
        array = np.asarray(whole if dtype.kind in "iub" else values).astype(dtype)
    tensor, known = from_array("x", array), np.ones(array.size, bool)
    if storage == "masked":
        known = random.random(array.size) < random.choice([0, 0.01, 0.9, 0.9])
        elements = SparseElements(np.flatnonzero(known), array.ravel()[known])
        tensor = replace(tensor, source=Strided(elements, row_major_strides(array.shape)))
    elif storage == "transposed":
        tensor = transpose(from_array("x", array.T.copy()), tuple(range(array.ndim))[::-1])
    elif storage == "sliced":
        tensor = select(from_array("x", np.stack([array] * 2, -1)), (*map(range, array.shape), 1))
    elif storage == "reshaped":
        tensor = reshape(from_array("x", array.ravel()), array.shape)
    return Side(tensor, widen(array).ravel(), known)


@contextmanager
def small_blocks():
    """Sizes at which small tensors have many tasks, tiles and blocks, and rows that straddle."""
    with pytest.MonkeyPatch.context() as patch:
        for module in kernel, search, stream:
            patch.setattr(module, "BLOCK", 160)
        patch.setattr(blocks, "BLOCK", 1600)
        patch.setattr(blocks, "split", lambda box, limit=160, keep=None: split(box, limit, keep))
        patch.setattr(search, "block_limit", partial(blocks.block_limit, usual=160))
        patch.setattr(blocks, "TILE", 500)
        patch.setattr(stream, "TASK", 1000)
        patch.setattr(rows, "BLOCK", 300)
        patch.setattr(rows, "MAX_ROWS", 8)
        yield
