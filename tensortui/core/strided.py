"""Boxes out of a flat run of elements: the one place that turns indices into positions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod

from numpy.lib.stride_tricks import as_strided

from tensortui.core.boxes import BLOCK, Box, Shape, box_shape, halves, row_major_strides
from tensortui.core.dtypes import Array, DType
from tensortui.core.source import Block, InFile, Source, joined

SMALL_GAP = 1024  # reading over this many unwanted elements costs about as much as a new read


class Elements(ABC):
    """A flat run of elements: a stretch of a file, quantised blocks, the numbers of a log."""

    dtype: DType
    complete = True
    scattered = False
    sequential = False

    @abstractmethod
    def read(self, start: int, count: int) -> Block:
        """A one-dimensional block."""

    def read_runs(self, starts: Sequence[int], count: int) -> Block:
        """Several runs of one length, one after the other in a one-dimensional block."""
        return joined([self.read(start, count) for start in starts])

    def may_know(self, start: int, stop: int) -> bool:
        return True

    def in_file(self, start: int) -> InFile | None:
        return None


class Strided(Source):
    """Element `index` lies at `offset + sum(index * strides)`. No stride is negative."""

    def __init__(self, elements: Elements, strides: tuple[int, ...], offset: int = 0) -> None:
        self.elements = elements
        self.strides = strides
        self.offset = offset
        self.dtype = elements.dtype
        self.complete = elements.complete
        self.scattered = elements.scattered or (len(strides) > 1 and strides[-1] > 1)
        self.sequential = elements.sequential

    def read(self, box: Box) -> Block:
        shape = box_shape(box)
        start, size, consecutive = self.offset, 1, True
        for r, stride in zip(box[::-1], self.strides[::-1], strict=True):
            start += r.start * stride
            consecutive = consecutive and (len(r) == 1 or r.step * stride == size)
            size *= len(r)
        if consecutive:
            values, known = self.elements.read(start, size)
            return Block(values.reshape(shape), None if known is None else known.reshape(shape))
        return self._gather(box, start)

    def may_know(self, box: Box) -> bool:
        first = sum(r[0] * stride for r, stride in zip(box, self.strides, strict=True))
        last = sum(r[-1] * stride for r, stride in zip(box, self.strides, strict=True))
        return self.elements.may_know(self.offset + first, self.offset + last + 1)

    def in_file(self, shape: Shape, first: int) -> InFile | None:
        plain = self.strides == row_major_strides(shape)
        return self.elements.in_file(self.offset + first) if plain else None

    def _gather(self, box: Box, start: int) -> Block:
        """Read the closely spaced axes as one run, and one such run per index of the others."""
        shape = box_shape(box)
        steps = [
            r.step * stride if len(r) > 1 else 0
            for r, stride in zip(box, self.strides, strict=True)
        ]
        outer = sorted(range(len(box)), key=steps.__getitem__, reverse=True)
        widest, run = outer[0], 1
        while outer and steps[outer[-1]] <= run + SMALL_GAP:
            axis = outer.pop()
            run += (shape[axis] - 1) * steps[axis]
        if run * prod(shape[axis] for axis in outer) > max(2 * prod(shape), BLOCK):
            return joined([self.read(half) for half in halves(box, widest)], widest)

        starts = [start]
        for axis in outer:
            starts = [at + i * steps[axis] for at in starts for i in range(shape[axis])]
        pitch = run
        for axis in reversed(outer):
            steps[axis] = pitch
            pitch *= shape[axis]
        runs = self.elements.read_runs(starts, run)
        return runs.rearranged(lambda flat: _restrided(flat, shape, steps))


def _restrided(flat: Array, shape: tuple[int, ...], steps: list[int]) -> Array:
    bits = flat.view(f"V{flat.itemsize}")  # `as_strided` fails on f8e5m2
    return as_strided(bits, shape, [step * flat.strides[0] for step in steps]).view(flat.dtype)
