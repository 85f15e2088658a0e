"""ggml's quantised blocks, decoded by the `gguf` package."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.core.source import Block
from tensortui.core.strided import Elements
from tensortui.storage.elements import FileElements
from tensortui.storage.files import File


class QuantisedElements(Elements):
    """`count` elements of a ggml type from byte `start` on. Only the blocks needed are read."""

    def __init__(self, file: File, start: int, type_code: int, count: int) -> None:
        self.type_code = type_code
        self.block_size, block_bytes = block_sizes(type_code)
        self.block_count = count // self.block_size
        self.blocks = FileElements(file, start, np.dtype(f"V{block_bytes}"), self.block_count)
        self.dtype = np.dtype(np.float32)
        self.available = self.blocks.available * self.block_size
        self.complete = self.blocks.complete

    def read(self, start: int, count: int) -> Block:
        first, skip = divmod(start, self.block_size)
        blocks = self.blocks.read(first, -(-(skip + count) // self.block_size))
        return self._decoded(blocks).rearranged(lambda flat: flat[skip : skip + count])

    def read_runs(self, starts: Sequence[int], count: int) -> Block:
        """One call of the decoder for all the runs: a call costs as much as 10,000 elements."""
        begins = np.array(starts)
        span = -(-(int((begins % self.block_size).max()) + count) // self.block_size)
        firsts = np.minimum(begins // self.block_size, self.block_count - span)
        decoded = self._decoded(self.blocks.read_runs(firsts.tolist(), span))
        skips = begins + (np.arange(len(starts)) * span - firsts) * self.block_size
        wanted = (skips[:, None] + np.arange(count)).ravel()
        return decoded.rearranged(lambda flat: flat[wanted])

    def may_know(self, start: int, stop: int) -> bool:
        return start < self.available

    def _decoded(self, blocks: Block) -> Block:
        known = None if blocks.known is None else blocks.known.repeat(self.block_size)
        return Block(_dequantise(blocks.values.view(np.uint8), self.type_code), known)


def block_sizes(type_code: int) -> tuple[int, int]:
    """The elements and the bytes of one block."""
    import gguf

    return gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(type_code)]


@cache
def can_dequantise(type_code: int) -> bool:
    try:
        _dequantise(np.zeros(block_sizes(type_code)[1], np.uint8), type_code)
    except (NotImplementedError, ValueError):
        return False
    return True


def _dequantise(data: Array, type_code: int) -> Array:
    import gguf

    with np.errstate(all="ignore"):  # a damaged scale can be infinite
        return gguf.dequantize(data, gguf.GGMLQuantizationType(type_code))
