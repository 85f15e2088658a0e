"""Elements of a fixed width, stored one after the other in a file."""

from collections.abc import Sequence

import numpy as np

from tensortui.core.dtypes import DType, numpy_dtype, unpack_fp4
from tensortui.core.source import Block, InFile
from tensortui.core.strided import Elements
from tensortui.storage.files import File


class FileElements(Elements):
    """`count` elements from byte `start` on. Those past the end of the file are unknown."""

    def __init__(self, file: File, start: int, dtype: DType, count: int) -> None:
        self.file = file
        self.start = start
        self.stored = dtype
        self.dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
        self.complete = not count or start + count * dtype.itemsize <= file.size
        self.available = count if self.complete else max(0, file.size - start) // dtype.itemsize
        self.sequential = file.sequential

    def read(self, start: int, count: int) -> Block:
        return self.read_runs([start], count)

    def read_runs(self, starts: Sequence[int], count: int) -> Block:
        if not self.complete and max(starts) + count > self.available:
            return self._partly_known(starts, count)
        width = self.stored.itemsize
        raw = np.empty(len(starts) * count * width, np.uint8)
        self.file.read_runs([self.start + start * width for start in starts], raw.data)
        return Block(raw.view(self.stored).astype(self.dtype, copy=False))

    def in_file(self, start: int) -> InFile | None:
        plain = self.complete and self.stored is self.dtype
        return self.file.in_file(self.start + start * self.dtype.itemsize) if plain else None

    def _partly_known(self, starts: Sequence[int], count: int) -> Block:
        """One read for the runs that the file has whole, and one for each length of the others."""
        begins = np.array(starts)
        present = np.clip(self.available - begins, 0, count)
        values = np.zeros((len(starts), count), self.dtype)
        for length in set(present[present > 0].tolist()):
            runs = self.read_runs(begins[present == length].tolist(), length)
            values[present == length, :length] = runs.values.reshape(-1, length)
        return Block(values.ravel(), (np.arange(count) < present[:, None]).ravel())

    def may_know(self, start: int, stop: int) -> bool:
        return start < self.available


class PackedFp4(Elements):
    """`count` FP4 values from byte `start` on, two to a byte."""

    def __init__(self, file: File, start: int, count: int) -> None:
        self.pairs = FileElements(file, start, np.dtype(np.uint8), -(-count // 2))
        self.dtype = numpy_dtype("f4e2m1fn")
        self.available = min(count, 2 * self.pairs.available)
        self.complete = self.pairs.complete
        self.sequential = file.sequential

    def read(self, start: int, count: int) -> Block:
        first, skip = divmod(start, 2)
        packed, known = self.pairs.read(first, -(-(skip + count) // 2))
        block = Block(unpack_fp4(packed), None if known is None else known.repeat(2))
        return block.rearranged(lambda flat: flat[skip : skip + count])

    def may_know(self, start: int, stop: int) -> bool:
        return start < self.available
