"""Reading two sources side by side, in blocks that stay in the processor's cache."""

from collections.abc import Callable, Iterator

import numpy as np

from tensortui.core.boxes import BLOCK, Box, box_size, split
from tensortui.core.dtypes import Array
from tensortui.core.source import Block, Source

TILE = 1 << 22  # elements that are read at once from a scattered source

# glibc gives freed memory back to the system, and faulting it in again for every block costs more
# than all the arithmetic. It stops that for any size up to the largest that was ever freed.
np.empty(30 << 20, np.uint8)


def shared_boxes(ref: Source, test: Source, box: Box, limit: int) -> Iterator[Box]:
    """The blocks in which both sides may know an element."""
    if ref.complete and test.complete:
        return split(box, limit)
    return split(box, limit, lambda part: ref.may_know(part) and test.may_know(part))


def block_limit(ref: Source, test: Source) -> int:
    """The most elements that are worth reading at once."""
    if not (ref.complete and test.complete):
        return BLOCK // 16  # a log may know four elements of a million
    return TILE if ref.scattered or test.scattered else BLOCK


def paired_blocks(ref: Source, test: Source, box: Box) -> Iterator[tuple[Box, Block, Block]]:
    """The row-major blocks of a box, with the values of both sides."""
    for tile in shared_boxes(ref, test, box, block_limit(ref, test)):
        read_ref = _reader(ref, tile)
        read_test = read_ref if test is ref else _reader(test, tile)
        for block in split(tile):
            ours = read_ref(block)
            yield block, ours, ours if test is ref else read_test(block)
        del read_ref, read_test  # before the next tile is read


def _reader(source: Source, tile: Box) -> Callable[[Box], Block]:
    if not source.scattered or box_size(tile) <= BLOCK // 16:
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
    """Packed in its own order first, so that the transposing copy runs within the cache."""
    if values.strides[-1] > values.itemsize:
        values = values.copy("K")
    return np.ascontiguousarray(values)
