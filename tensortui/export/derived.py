"""Lazy tensors whose values are computed from others."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensortui.core.boxes import Box, Shape
from tensortui.core.dtypes import DType, difference, dtype_name
from tensortui.core.source import Block, Source, known_on_both
from tensortui.core.tensor import Tensor
from tensortui.measure.search import Search


class _Computed(Source):
    def __init__(self, dtype: DType, compute: Callable[[Box], Block], needs: list[Source]) -> None:
        self.dtype = dtype
        self.complete = all(source.complete for source in needs)
        self._compute = compute
        self._needs = needs

    def read(self, box: Box) -> Block:
        return self._compute(box)

    def may_know(self, box: Box) -> bool:
        return all(source.may_know(box) for source in self._needs)


def derived(
    name: str, dtype: DType, shape: Shape, compute: Callable[[Box], Block], *needs: Source
) -> Tensor:
    """An element is known only where all of `needs` know it."""
    return Tensor(name, dtype_name(dtype), shape, _Computed(dtype, compute, list(needs)))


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
