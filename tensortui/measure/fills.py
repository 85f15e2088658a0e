"""Attention masks that are filled with a large finite negative, which would dwarf every scale."""

import numpy as np

from tensortui.core.boxes import Box
from tensortui.core.dtypes import widen
from tensortui.core.source import Block, Source, View
from tensortui.measure.sums import Totals

MILDEST_FILL = -9e3  # -1e4, plus a score
_FEWEST = 3
_DWARFS = 30  # times the largest value


def may_have_fill(totals: Totals) -> bool:
    if totals.ref_inf > totals.same_inf or totals.test_inf > totals.same_inf:
        return True  # one side may fill with -inf, and then the sums leave out the other's fill
    if totals.ref_min >= MILDEST_FILL:
        return False
    mildest, largest = max(totals.ref_min, totals.test_min), max(totals.ref_max, totals.test_max)
    return mildest < min(MILDEST_FILL, -_DWARFS * largest)


def fill_bound(least: float) -> float:
    """Below this lies a side's fill, given its least finite value. Two masks may add up."""
    return 0.45 * min(least, MILDEST_FILL)


def is_fill(bound: float, rest: Totals, whole: Totals) -> bool:
    """A fill is repeated, and stands apart from the other values. An overflow is not."""
    if rest.same_inf == rest.known and whole.ref_min < whole.ref_max:
        return False  # there are no others: these are large values
    return rest.same_inf >= _FEWEST and _DWARFS * rest.magnitude < -2 * bound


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
