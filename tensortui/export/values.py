"""A tensor's values on their way into a file, and what the user must be told about them."""

from collections.abc import Iterator

import numpy as np

from tensortui.core.boxes import BLOCK, box_size, split, whole
from tensortui.core.dtypes import DType, difference, dtype_name, is_integer
from tensortui.core.errors import UsageError
from tensortui.core.progress import Progress
from tensortui.core.source import Block
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted

_MOST_FILLER = 1 << 26  # unknown elements to write at most, unless even more are known
F32, F64 = np.dtype(np.float32), np.dtype(np.float64)


class Values:
    def __init__(self, tensor: Tensor, progress: Progress) -> None:
        self.tensor = tensor
        self.progress = progress
        self.unknown = 0 if tensor.source.complete and not tensor.masked else self._count_unknown()
        self.warnings: list[str] = []

    def _count_unknown(self) -> int:
        tensor, known = self.tensor, 0
        for box in tensor.known_boxes():
            self.progress.advance(0)
            known += int(np.count_nonzero(tensor.read(box).known_mask()))
        if tensor.size - known > max(known, _MOST_FILLER):
            raise UsageError(
                f"{tensor.name}: only {known:,} of its {tensor.size:,} elements are known; "
                "export a slice that holds them"
            )
        return tensor.size - known

    def blocks(self, dtype: DType, limit: int = BLOCK) -> Iterator[Block]:
        """Flat, in row-major order, and in this type."""
        rounded = 0
        for box in split(whole(self.tensor.shape), limit):
            block = self.tensor.read(box).rearranged(np.ravel)
            with np.errstate(all="ignore"):
                cast = block.values.astype(dtype, copy=False)
                if cast is not block.values:
                    changed = np.abs(difference(block.values, cast)) > 0
                    if block.values.itemsize > F64.itemsize:
                        changed = np.abs(block.values - cast) > 0
                    rounded += int(np.count_nonzero(changed & block.known_mask()))
            yield Block(cast, block.known)
            self.progress.advance(box_size(box))
        if rounded:
            self.warn(f"{counted(rounded, 'value')} rounded to {dtype_name(dtype)}; .npy is exact")

    def dtype_with_nan(self) -> DType:
        """For a format that cannot say "unknown": the tensor's type, unless that has no NaN."""
        dtype = self.tensor.source.dtype
        if self.unknown:
            self.warn(f"{counted(self.unknown, 'unknown element')} written as NaN")
        return F64 if self.unknown and is_integer(dtype) else dtype

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.tensor.name}: {message}")
