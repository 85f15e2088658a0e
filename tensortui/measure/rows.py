"""Rows: the runs of elements within which errors are measured against one scale."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import (
    BLOCK,
    Box,
    Shape,
    box_shape,
    box_size,
    flat_span,
    row_major_strides,
)
from tensortui.core.dtypes import Array

MIN_LENGTH = 64  # the RMS of fewer values is too unsteady to measure against
MAX_ROWS = 1 << 14  # beyond this, neighbouring rows are merged, so that memory stays flat


def natural_length(shape: Shape) -> int:
    """The last axis, merged with those before it until it is long enough."""
    row = 1
    for extent in reversed(shape):
        row *= extent or 1
        if row >= MIN_LENGTH:
            break
    return row


class Rows(NamedTuple):
    shape: Shape
    length: int
    number: int
    size: int  # of all together

    @staticmethod
    @lru_cache(1024)
    def of(shape: Shape) -> "Rows":
        size, length = prod(shape), min(natural_length(shape), BLOCK)
        length *= max(1, -(-size // (length * MAX_ROWS)))
        return Rows(shape, length, -(-size // length), size)

    def touched_by(self, box: Box) -> slice:
        span = flat_span(box, self.shape)
        return slice(span[0] // self.length, span[-1] // self.length + 1)

    def of_elements(self, box: Box) -> Array:
        """The row of each element of a box, in a shape that broadcasts against it."""
        if box and all(box) and self.length % self.shape[-1] == 0:
            box = (*box[:-1], range(1))
        elif all(box) and len(span := flat_span(box, self.shape)) == box_size(box):
            touched = self.touched_by(box)  # no division per element, for consecutive ones
            edges = np.arange(touched.start, touched.stop + 1)
            lengths = np.diff((edges * self.length).clip(span.start, span.stop))
            return edges[:-1].repeat(lengths).reshape(box_shape(box))
        grid = np.ix_(*(np.arange(r.start, r.stop, r.step) for r in box))
        strides = row_major_strides(self.shape)
        flat = sum(at * stride for at, stride in zip(grid, strides, strict=True))
        return np.asarray(flat // self.length)
