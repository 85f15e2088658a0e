"""Reading two sources side by side, in blocks that stay in the processor's cache."""

from collections.abc import Callable, Iterator

import numpy as np

from tensortui.core.boxes import BLOCK, Box, box_size, split
from tensortui.core.dtypes import Array
from tensortui.core.source import Block, Source
from tensortui.native import KERNEL

if KERNEL != "numpy":
    from tensortui.native import _extension

Reader = Callable[[Box], Block]

TILE = 1 << 22  # elements that are read at once from a scattered source

# glibc gives freed memory back to the system, and faulting it in again for every block costs more
# than all the arithmetic. It stops that for any size up to the largest that was ever freed.
np.empty(30 << 20, np.uint8)


def shared_boxes(ref: Source, test: Source, box: Box, limit: int) -> Iterator[Box]:
    """The blocks in which both sides may know an element."""
    if ref.complete and test.complete:
        return split(box, limit)
    return split(box, limit, lambda part: ref.may_know(part) and test.may_know(part))


def block_limit(ref: Source, test: Source, usual: int = BLOCK) -> int:
    """The most elements that are worth reading at once."""
    if not (ref.complete and test.complete):
        return BLOCK // 16  # a log may know four elements of a million
    return TILE if ref.scattered or test.scattered else usual


def paired_blocks(
    ref: Source, test: Source, box: Box, usual: int = BLOCK
) -> Iterator[tuple[Box, Block, Block]]:
    """The blocks of a box in row-major order, with both sides' values. None is held on to."""
    sides = (ref,) if test is ref else (ref, test)
    for tile in shared_boxes(ref, test, box, block_limit(ref, test, usual)):
        if (ref.scattered or test.scattered) and box_size(tile) > BLOCK // 16:
            yield from _of_tile([_reader(side, tile) for side in sides], tile)
        else:
            yield _paired(tile, [side.read(tile) for side in sides])


def _of_tile(readers: list[Reader], tile: Box) -> Iterator[tuple[Box, Block, Block]]:
    for box in split(tile):
        yield _paired(box, [read(box) for read in readers])


def _paired(box: Box, blocks: list[Block]) -> tuple[Box, Block, Block]:
    return box, blocks[0], blocks[-1]


def _reader(source: Source, tile: Box) -> Reader:
    if not source.scattered:
        return source.read
    held = source.read(tile)

    def read(block: Box) -> Block:
        key = tuple(
            slice(outer.index(inner[0]), outer.index(inner[-1]) + 1)
            for inner, outer in zip(block, tile, strict=True)
        )
        return held.rearranged(lambda values: _row_major(values[key]))

    return read


def _row_major(values: Array) -> Array:
    if values.strides[-1] <= values.itemsize:
        return np.ascontiguousarray(values)
    out = np.empty(values.shape, values.dtype)
    if KERNEL == "numpy" or not _extension.copy_transposed(values.squeeze().T, out):
        out[...] = values.copy("K")  # packed first, so that transposing runs within the cache
    return out
