"""Elements of a fixed width, stored one after the other in a file."""

from collections.abc import Sequence

import numpy as np

from tensortui.core.dtypes import DType
from tensortui.core.source import Block
from tensortui.core.strided import Elements
from tensortui.storage.files import File


class FileElements(Elements):
    """`count` elements from byte `start` on. Those past the end of the file are unknown."""

    def __init__(self, file: File, start: int, dtype: DType, count: int) -> None:
        self.file = file
        self.start = start
        self.stored = dtype
        self.dtype = dtype if dtype.isnative else dtype.newbyteorder("=")
        self.available = min(count, max(0, file.size - start) // dtype.itemsize)
        self.complete = self.available == count
        self.sequential = file.sequential

    def read(self, start: int, count: int) -> Block:
        present = max(0, min(count, self.available - start))
        if present == count:
            return self.read_runs([start], count)
        values = np.zeros(count, self.dtype)
        if present:
            values[:present] = self.read(start, present).values
        return Block(values, np.arange(count) < present)

    def read_runs(self, starts: Sequence[int], count: int) -> Block:
        if not self.complete and max(starts) + count > self.available:
            return super().read_runs(starts, count)
        width = self.stored.itemsize
        raw = np.empty(len(starts) * count * width, np.uint8)
        self.file.read_runs([self.start + start * width for start in starts], raw.data)
        return Block(raw.view(self.stored).astype(self.dtype, copy=False))

    def may_know(self, start: int, stop: int) -> bool:
        return start < self.available
