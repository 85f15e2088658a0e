"""Lazy tensors with a fault undone. What cannot be recovered is unknown in them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Shape, box_shape, row_major_strides, whole
from tensortui.core.dtypes import Array, DType, Floats, Mask, widen
from tensortui.core.source import Block, Source, joined
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.match.samples import sampled

_GAP = 1024  # unwanted elements that are cheaper to read over than to start a new read


class _Derived(Source):
    def __init__(
        self, read: Callable[[Box], Block], dtype: DType, complete: bool, base: Source | None
    ) -> None:
        """Only what `base` knows can be known."""
        self._read = read
        self._base = base
        self.dtype = dtype
        self.complete = complete

    def read(self, box: Box) -> Block:
        return self._read(box)

    def may_know(self, box: Box) -> bool:
        return self._base is None or self._base.may_know(box)


def _with_source(tensor: Tensor, source: Source) -> Tensor:
    return replace(tensor, source=source, printed_sum=None)


def held(tensor: Tensor) -> Tensor:
    """Read once and kept in memory, since a small tensor is tried in a hundred ways."""
    block, source = tensor.read(whole(tensor.shape)), tensor.source

    def read(box: Box) -> Block:
        key = tuple(slice(r.start, r.stop, r.step) for r in box)
        return block.rearranged(lambda values: np.asarray(values[key]))

    return _with_source(tensor, _Derived(read, source.dtype, source.complete, source))


def computed(test: Tensor, undo: Callable[[Floats, Box], Floats]) -> Tensor:
    """`undo` gets the test's values within a box, and the box."""

    def read(box: Box) -> Block:
        block = test.read(box)
        with np.errstate(all="ignore"):
            return Block(np.asarray(undo(block.values.astype(np.float64), box)), block.known)

    source = _Derived(read, np.dtype(np.float64), test.source.complete, test.source)
    return replace(_with_source(test, source), dtype="f64")


def patched(ref: Tensor, test: Tensor, where: Callable[[Floats, Floats], Mask]) -> Tensor:
    """The reference's own value wherever the two sides are known to mean the same."""

    def undo(values: Floats, box: Box) -> Floats:
        wanted = sampled(ref, box)
        return np.where(where(wanted, values), wanted, values)

    return computed(test, undo)


def without(test: Tensor, left_out: Callable[[Array], Mask]) -> Tensor:
    """`left_out` goes by flat position."""

    def read(box: Box) -> Block:
        block = test.read(box)
        return Block(block.values, block.known_mask() & ~left_out(positions(box, test.shape)))

    return _with_source(test, _Derived(read, test.source.dtype, False, test.source))


def moved(test: Tensor, origin: Callable[[Array], Array], lossy: bool = False) -> Tensor:
    """`origin` tells at which flat position the test holds an element; if `lossy`, maybe -1."""
    flat = reshape(test, (test.size,))

    def read(box: Box) -> Block:
        wanted = origin(positions(box, test.shape))
        block = _gathered(flat, wanted.clip(0).ravel())
        block = block.rearranged(lambda values: values.reshape(box_shape(box)))
        return Block(block.values, block.known_mask() & (wanted >= 0)) if lossy else block

    complete = test.source.complete and not lossy
    return _with_source(test, _Derived(read, test.source.dtype, complete, None))


def positions(box: Box, shape: Shape) -> Array:
    """The flat position of each element of a box."""
    grid = np.ix_(*(np.arange(r.start, r.stop, r.step) for r in box))
    return np.asarray(sum(at * n for at, n in zip(grid, row_major_strides(shape), strict=True)))


def values_at(tensor: Tensor, flat: Array) -> Floats:
    """The elements at some flat positions, with NaN for the unknown ones."""
    return widen(_gathered(reshape(tensor, (tensor.size,)), flat).filled())


def _gathered(flat: Tensor, wanted: Array) -> Block:
    order = np.argsort(wanted, kind="stable")
    ascending = wanted[order]
    cuts = np.flatnonzero((np.diff(ascending) > _GAP) | (np.diff(ascending // BLOCK) > 0)) + 1
    block = joined([_taken(flat, run) for run in np.split(ascending, cuts)])
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return block.rearranged(lambda values: values[back])


def _taken(flat: Tensor, run: Array) -> Block:
    block = flat.read((range(int(run[0]), int(run[-1]) + 1),))
    return block.rearranged(lambda values: values[run - run[0]])
