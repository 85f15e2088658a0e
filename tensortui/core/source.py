"""Where a tensor's values come from. `read(box)` is the only way to them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Box, Shape, box_shape
from tensortui.core.dtypes import Array, DType, Mask, is_integer, widen

# A local file's path, its size and modification time as listed, and the position of a byte in it.
InFile = tuple[str, int, int, int]


class Block(NamedTuple):
    """Values, and which of them are known (None: all). An unknown value means nothing."""

    values: Array
    known: Mask | None = None

    def rearranged(self, move: Callable[[Array], Array]) -> "Block":
        return Block(move(self.values), None if self.known is None else move(self.known))

    def known_mask(self) -> Mask:
        return np.ones(self.values.shape, bool) if self.known is None else self.known

    def numbers(self) -> list[float | None]:
        """Row-major, as Python's own: None where unknown, and 0 and 1 for booleans."""
        values = self.values if is_integer(self.values.dtype) else widen(self.values)
        pairs = zip(values.ravel().tolist(), self.known_mask().ravel().tolist(), strict=True)
        return [+value if known else None for value, known in pairs]

    def filled(self) -> Array:
        """The values, with NaN for the unknown ones; integers become f64 for that."""
        if self.known is None or self.known.all():
            return self.values
        integer = is_integer(self.values.dtype)
        values = self.values.astype(np.float64 if integer else self.values.dtype)
        values[~self.known] = np.nan
        return values


def joined(blocks: Sequence[Block], axis: int = 0) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    values = np.concatenate([block.values for block in blocks], axis)
    if all(block.known is None for block in blocks):
        return Block(values)
    return Block(values, np.concatenate([block.known_mask() for block in blocks], axis))


def known_on_both(ref: Block, test: Block) -> Mask | None:
    if ref.known is None or test.known is None:
        return test.known if ref.known is None else ref.known
    return np.asarray(ref.known & test.known)


class Source:  # no ABC: that makes `isinstance` five times slower
    """Sources are safe to read from several threads, and can be pickled."""

    dtype: DType  # of the blocks, in native byte order
    complete = True  # no element is missing, though a mask may make some unknown
    scattered = False  # neighbours lie far apart in storage, so larger blocks are cheaper
    sequential = False  # reads are cheap only in order, so threads would not help

    @abstractmethod
    def read(self, box: Box) -> Block:
        """The elements of a nonempty box. Callers do not write to the result."""

    def may_know(self, box: Box) -> bool:
        """False if the box has no known element, so that scans can skip it."""
        return True

    def in_file(self, shape: Shape, first: int) -> InFile | None:
        """Where a flat position lies, if a local file holds all elements, row-major, as `dtype`."""
        return None


class ArraySource(Source):
    """An array in memory."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.dtype = array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype
        self.scattered = array.ndim > 1 and array.strides[-1] > array.itemsize

    def read(self, box: Box) -> Block:
        part = self.array[tuple(slice(r.start, r.stop, r.step) for r in box)]
        return Block(np.asarray(part, self.dtype))


class NoValues(Source):
    """For a tensor that is only described."""

    complete = False

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def read(self, box: Box) -> Block:
        return Block(np.zeros(box_shape(box), self.dtype), np.zeros(box_shape(box), bool))

    def may_know(self, box: Box) -> bool:
        return False


class Computed(Source):
    """Values that a function works out from other sources. It knows only what all `needs` know."""

    def __init__(
        self, compute: Callable[[Box], Block], dtype: DType, complete: bool, needs: Sequence[Source]
    ) -> None:
        self.dtype = dtype
        self.complete = complete
        self._compute = compute
        self._needs = needs

    def read(self, box: Box) -> Block:
        return self._compute(box)

    def may_know(self, box: Box) -> bool:
        return all(source.may_know(box) for source in self._needs)


class View(Source):
    """A source that rearranges another."""

    def __init__(self, base: Source) -> None:
        self.base = base
        self.dtype = base.dtype
        self.complete = base.complete
        self.scattered = base.scattered
        self.sequential = base.sequential
