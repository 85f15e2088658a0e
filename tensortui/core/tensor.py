"""A tensor is metadata and a source."""

from collections.abc import Iterator
from dataclasses import field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Shape, box_shape, row_major_strides, split, whole
from tensortui.core.dtypes import Array, DType
from tensortui.core.ops import Op
from tensortui.core.selection import Key, Selected, resolve, selected_shape
from tensortui.core.slotted import slotted
from tensortui.core.source import Block, Source


class Rounding(NamedTuple):
    """The most that printing changed a value: `absolute + relative * abs(value)`."""

    absolute: float = 0.0
    relative: float = 0.0


class PrintedSum(NamedTuple):
    """A log's sum over every element, printed or not."""

    value: float
    epsilon: float  # of the accumulator: 2^-24 for f32
    rounding: float = 5e-7


@slotted
class Tensor:
    """A lazy tensor: indexing reads only what is asked for, `np.asarray` reads all."""

    name: str
    dtype: str  # as stored (`f32`, `q8_0`); blocks have `source.dtype`
    shape: Shape
    source: Source = field(repr=False)
    layout: tuple[int, ...] | None = field(default=None, repr=False)  # strides, unless row-major
    offset: int = field(default=0, repr=False)
    path: str = field(default="", repr=False)
    line: int | None = field(default=None, repr=False)  # in a log, from 1
    nameless: bool = field(default=False, repr=False)  # the format, not the user, chose the name
    weight: bool = field(default=False, repr=False)  # from a checkpoint: nothing is upstream
    notes: tuple[str, ...] = field(default=(), repr=False)  # guesses, and what is missing
    rounding: Rounding = field(default=Rounding(), repr=False)
    printed_sum: PrintedSum | None = field(default=None, repr=False)
    op: Op | None = field(default=None, repr=False)
    step: int | None = field(default=None, repr=False)  # the call of the model, if recorded
    output: bool = field(default=False, repr=False)  # the writer says that the model returned it
    masked: bool = field(default=False, repr=False)  # `--mask` makes some elements unknown

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements, as the producer laid them out."""
        return row_major_strides(self.shape) if self.layout is None else self.layout

    def read(self, box: Box) -> Block:
        if not all(box):
            return Block(np.empty(box_shape(box), self.source.dtype))
        return self.source.read(box)

    def known_boxes(self, limit: int = BLOCK) -> Iterator[Box]:
        """Blocks in row-major order, leaving out those with no known element."""
        keep = None if self.source.complete else self.source.may_know
        return split(whole(self.shape), limit, keep)

    def __getitem__(self, key: Key | tuple[Key, ...]) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        selection = resolve(keys, self.shape)
        source = Selected(self.source, selection)
        return np.asarray(Tensor(self.name, self.dtype, selected_shape(selection), source))[()]

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        values = self.read(whole(self.shape)).filled()
        return np.array(values, dtype, copy=copy or not values.flags.writeable or None, order="C")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True  # or `__len__` would decide
