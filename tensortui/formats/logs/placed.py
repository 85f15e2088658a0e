"""Sources for records that print only some elements, or print them out of order."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Index, Shape, box_shape, ravel, row_major_strides
from tensortui.core.dtypes import Array, DType
from tensortui.core.source import Block, Source
from tensortui.core.strided import Elements, Strided
from tensortui.formats.logs.numbers import INTEGER, Numbers
from tensortui.formats.logs.text import Chunk


class Runs:
    """Collects runs of numbers along the last axis, each with the index of its first."""

    def __init__(self, rank: int, dtype: DType = INTEGER) -> None:
        self.numbers = Numbers(dtype)
        self._rank = rank
        self._entries = array("q")

    def add(self, index: Index, chunk: Chunk, start: int, end: int, count: int) -> None:
        self._entries.extend((*index, count, self.numbers.count))
        self.numbers.add(chunk, start, end, count)

    def table(self) -> Array:
        """One row per run: its index, its length, and how many numbers precede it."""
        return np.frombuffer(self._entries, np.int64).reshape(-1, self._rank + 2)

    def elements(self, shape: Shape, size: int, keep: Array | None = None) -> Elements:
        """Laid out in `shape`; what lies at `size` or beyond is dropped."""
        table = self.table() if keep is None else self.table()[keep]
        starts = table[:, :-2] @ np.array(row_major_strides(shape), np.int64)
        counts, slots = table[:, -2], table[:, -1]
        if (starts == slots).all() and counts.sum() == self.numbers.count:
            return self.numbers.limited(size)
        order = np.argsort(starts, kind="stable")
        order = order[(starts[order] < size) & (counts[order] > 0)]
        return _Scattered(self.numbers, starts[order], counts[order], slots[order], size)


class _Scattered(Elements):
    def __init__(
        self, numbers: Numbers, starts: Array, counts: Array, slots: Array, size: int
    ) -> None:
        self.numbers, self.starts, self.counts, self.slots = numbers, starts, counts, slots
        self.dtype = numbers.dtype
        self.reach = np.maximum.accumulate(starts + counts)  # runs may overlap
        gapless = (np.append(starts, size) <= np.append(0, self.reach)).all()
        self.complete = bool(gapless) and not numbers.has_holes

    def _touching(self, start: int, stop: int) -> slice:
        return slice(self.reach.searchsorted(start, "right"), self.starts.searchsorted(stop))

    def read(self, start: int, count: int) -> Block:
        runs = self._touching(start, start + count)
        firsts = np.maximum(self.starts[runs], start)
        ends = np.minimum(self.starts[runs] + self.counts[runs], start + count)
        lengths = np.maximum(ends - firsts, 0)
        at = np.repeat(firsts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
        slots = at + np.repeat(self.slots[runs] - self.starts[runs], lengths)
        values, known = np.zeros(count, self.dtype), np.zeros(count, bool)
        for block in np.unique(slots // BLOCK).tolist():
            inside = slots // BLOCK == block
            low, high = int(slots[inside].min()), int(slots[inside].max())
            printed = self.numbers.read(low, high + 1 - low)
            into, out_of = at[inside] - start, slots[inside] - low
            values[into], known[into] = printed.values[out_of], printed.known_mask()[out_of]
        return Block(values, None if self.complete else known)

    def may_know(self, start: int, stop: int) -> bool:
        runs = self._touching(start, stop)
        return bool(runs.start < runs.stop)


class Sampled(Elements):
    """Printed element `k` is element `k * step`."""

    complete = False

    def __init__(self, printed: Elements, step: int) -> None:
        self.printed, self.step = printed, step
        self.dtype = printed.dtype

    def _samples(self, start: int, stop: int) -> range:
        return range(-(-start // self.step), -(-stop // self.step))

    def read(self, start: int, count: int) -> Block:
        values, known = np.zeros(count, self.dtype), np.zeros(count, bool)
        if samples := self._samples(start, start + count):
            block = self.printed.read(samples.start, len(samples))
            places = slice(samples.start * self.step - start, None, self.step)
            values[places], known[places] = block.values, block.known_mask()
        return Block(values, known)

    def may_know(self, start: int, stop: int) -> bool:
        samples = self._samples(start, stop)
        return bool(samples) and self.printed.may_know(samples.start, samples.stop)


class Ends(NamedTuple):
    """An axis of which the first `head` and the last `tail` entries are printed."""

    extent: int
    head: int
    tail: int = 0

    @property
    def printed(self) -> int:
        return self.head + self.tail

    def shown(self, wanted: range) -> tuple[range, range]:
        """The places in `wanted` of the entries of the head, and of the tail."""
        tail_start = max(self.head, self.extent - self.tail)
        places = range(len(wanted))
        return places[: bisect_left(wanted, self.head)], places[bisect_left(wanted, tail_start) :]

    def printed_at(self, index: int) -> int:
        return index if index < self.head else index - self.extent + self.printed


class Shortened(Source):
    """A tensor with `...` in the middle of its axes."""

    def __init__(self, numbers: Numbers, axes: Sequence[Ends]) -> None:
        grid = tuple(axis.printed for axis in axes)
        self.grid = Strided(numbers.limited(prod(grid)), row_major_strides(grid))
        self.axes = axes
        self.dtype = numbers.dtype
        covered = all(axis.printed >= axis.extent for axis in axes) and not numbers.has_holes
        last = ravel([axis.printed_at(axis.extent - 1) for axis in axes], grid)
        self.complete = covered and last < numbers.count  # a tail may only repeat its head

    def _hull(self, box: Box) -> Box | None:
        """The smallest box of printed numbers that serves `box`."""
        hull = []
        for axis, wanted in zip(self.axes, box, strict=True):
            head, tail = axis.shown(wanted)
            if not head and not tail:
                return None
            first, last = wanted[(head or tail)[0]], wanted[(tail or head)[-1]]
            hull.append(range(axis.printed_at(first), axis.printed_at(last) + 1))
        return tuple(hull)

    def read(self, box: Box) -> Block:
        values, known = np.zeros(box_shape(box), self.dtype), np.zeros(box_shape(box), bool)
        if hull := self._hull(box):
            into, out_of = [], []
            for axis, wanted, printed in zip(self.axes, box, hull, strict=True):
                head, tail = axis.shown(wanted)
                into.append([*head, *tail])
                out_of.append([axis.printed_at(wanted[at]) - printed.start for at in into[-1]])
            block, target, source = self.grid.read(hull), np.ix_(*into), np.ix_(*out_of)
            values[target], known[target] = block.values[source], block.known_mask()[source]
        return Block(values, None if self.complete else known)

    def may_know(self, box: Box) -> bool:
        hull = self._hull(box)
        return hull is not None and self.grid.may_know(hull)
