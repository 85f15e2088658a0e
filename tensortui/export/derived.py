"""Lazy tensors whose values are computed from others."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensortui.core.boxes import Box, Shape
from tensortui.core.dtypes import DType, difference, dtype_name
from tensortui.core.source import Block, Computed, Source, known_on_both
from tensortui.core.tensor import Tensor
from tensortui.measure.search import Search


def derived(
    name: str, dtype: DType, shape: Shape, compute: Callable[[Box], Block], *needs: Source
) -> Tensor:
    """An element is known only where all of `needs` know it."""
    complete = all(source.complete for source in needs)
    return Tensor(name, dtype_name(dtype), shape, Computed(compute, dtype, complete, needs))


def pair_tensors(search: Search) -> list[Tensor]:
    """`ref`, `test`, `diff` and `mismatch`."""
    ref, test = search.ref, search.test

    def diff(box: Box) -> Block:
        a, b = ref.read(box), test.read(box)
        return Block(difference(a.values, b.values), known_on_both(a, b))

    def mismatch(box: Box) -> Block:
        return Block(search.threshold.mismatches(ref.read(box), test.read(box), box))

    return [
        replace(ref, name="ref"),
        replace(test, name="test"),
        derived("diff", np.dtype(float), ref.shape, diff, ref.source, test.source),
        derived("mismatch", np.dtype(bool), ref.shape, mismatch),
    ]
