"""Attention masks that are filled with a large finite negative, which would dwarf every scale."""

import numpy as np

from tensortui.core.boxes import Box
from tensortui.core.dtypes import widen
from tensortui.core.source import Block, Source, View
from tensortui.measure.sums import Totals

MILDEST_FILL = -9e3  # -1e4, plus a score
_DWARFS = 100  # times the largest value


def fill_bound(totals: Totals) -> float | None:
    """The value below which an element is a mask's fill, if both sides seem to have one."""
    fill = -max(totals.ref_min, totals.test_min)
    largest = max(totals.ref_max, totals.test_max)
    return -fill / 2 if fill > max(-MILDEST_FILL, _DWARFS * largest) else None


class WithoutFill(View):
    """The fill reads as -inf, which the sums leave out."""

    def __init__(self, base: Source, bound: float) -> None:
        super().__init__(base)
        self.bound = bound
        self.dtype = np.dtype(np.float64)

    def read(self, box: Box) -> Block:
        values, known = self.base.read(box)
        values = widen(values)
        return Block(np.where(values < self.bound, -np.inf, values), known)

    def may_know(self, box: Box) -> bool:
        return self.base.may_know(box)
