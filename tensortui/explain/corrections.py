"""Lazy tensors with a fault undone. What cannot be recovered is unknown in them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Shape, row_major_strides, whole
from tensortui.core.dtypes import Array, DType, Floats, Mask, widen
from tensortui.core.source import Block, Computed, Source, joined
from tensortui.core.strided import SMALL_GAP
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.match.samples import sampled


def derived(
    like: Tensor,
    read: Callable[[Box], Block],
    dtype: DType,
    complete: bool,
    base: Source | None = None,
) -> Tensor:
    source = Computed(read, dtype, complete, [base] if base else [])
    return replace(like, source=source, printed_sum=None)


def held(tensor: Tensor) -> Tensor:
    """Read once and kept in memory, since a small tensor is tried in a hundred ways."""
    block, source = tensor.read(whole(tensor.shape)), tensor.source

    def read(box: Box) -> Block:
        key = tuple(slice(r.start, r.stop, r.step) for r in box)
        return block.rearranged(lambda values: np.asarray(values[key]))

    return derived(tensor, read, source.dtype, source.complete, source)


def computed(test: Tensor, undo: Callable[[Floats, Box], Floats]) -> Tensor:
    """`undo` gets the test's values within a box, and the box."""

    def read(box: Box) -> Block:
        block = test.read(box)
        with np.errstate(all="ignore"):
            return Block(np.asarray(undo(block.values.astype(np.float64), box)), block.known)

    undone = derived(test, read, np.dtype(np.float64), test.source.complete, test.source)
    return replace(undone, dtype="f64")


def excused(ref: Tensor, test: Tensor, where: Callable[[Floats, Floats], Mask]) -> Tensor:
    """The reference's own value wherever the two sides are known to mean the same."""

    def undo(values: Floats, box: Box) -> Floats:
        wanted = sampled(ref, box)
        return np.where(where(wanted, values), wanted, values)

    return computed(test, undo)


def without(test: Tensor, left_out: Callable[[Array], Mask]) -> Tensor:
    """The test, unknown at the flat positions for which `left_out` is true."""

    def read(box: Box) -> Block:
        block = test.read(box)
        return Block(block.values, block.known_mask() & ~left_out(positions(box, test.shape)))

    return derived(test, read, test.source.dtype, False, test.source)


def moved(
    test: Tensor,
    origin: Callable[[Array], Array],
    lossy: bool = False,
    buffer: Tensor | None = None,
) -> Tensor:
    """`origin` tells at which flat position the test, or its larger `buffer`, holds an element.

    If the move is `lossy`, that may lie outside.
    """
    stored = test if buffer is None else buffer

    def read(box: Box) -> Block:
        wanted = origin(positions(box, test.shape))
        kept = (wanted >= 0) & (wanted < stored.size)
        block = gathered(stored, wanted * kept)
        return Block(block.values, block.known_mask() & kept) if lossy else block

    return derived(test, read, stored.source.dtype, stored.source.complete and not lossy)


def positions(box: Box, shape: Shape) -> Array:
    """The flat position of each element of a box."""
    grid = np.ix_(*(np.arange(r.start, r.stop, r.step) for r in box))
    return np.asarray(sum(at * n for at, n in zip(grid, row_major_strides(shape), strict=True)))


def values_at(tensor: Tensor, flat: Array) -> Floats:
    """The values at some flat positions, with NaN for the unknown ones."""
    return widen(gathered(tensor, flat).filled())


def gathered(tensor: Tensor, flat: Array) -> Block:
    """The elements at some flat positions, in their shape. Neighbours are read together."""
    if not flat.size:
        return Block(np.zeros(flat.shape, tensor.source.dtype))
    line = reshape(tensor, (tensor.size,))
    ascending, back = np.unique(flat, return_inverse=True)

    def taken(run: Array) -> Block:
        block = line.read((range(int(run[0]), int(run[-1]) + 1),))
        return block.rearranged(lambda values: values[run - run[0]])

    cuts = np.flatnonzero((np.diff(ascending) > SMALL_GAP) | (np.diff(ascending // BLOCK) > 0)) + 1
    block = joined([taken(run) for run in np.split(ascending, cuts)])
    return block.rearranged(lambda values: values[back.ravel()].reshape(flat.shape))
