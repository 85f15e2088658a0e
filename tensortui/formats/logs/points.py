"""Elements that were each printed with their index."""

from collections.abc import Mapping
from math import prod

import numpy as np

from tensortui.core.boxes import Index, Shape, ravel
from tensortui.core.source import Block
from tensortui.core.strided import Elements
from tensortui.formats.logs.literals import Literals


class Points(Elements):
    """Words that match REAL. An index outside the shape is dropped."""

    def __init__(self, words: Mapping[Index, bytes], shape: Shape, floats: bool = False) -> None:
        inside = sorted(index for index in words if all(map(int.__lt__, index, shape)))
        literals = Literals()
        literals.extend([words[index] for index in inside])
        self.values = literals.array().astype(np.float64) if floats else literals.array()
        self.places = np.array([ravel(index, shape) for index in inside], np.int64)
        self.dtype, self.complete = self.values.dtype, len(inside) == prod(shape)

    def read(self, start: int, count: int) -> Block:
        first, last = self.places.searchsorted([start, start + count])
        values, known = np.zeros(count, self.dtype), np.zeros(count, bool)
        into = self.places[first:last] - start
        values[into], known[into] = self.values[first:last], True
        return Block(values, None if self.complete else known)

    def may_know(self, start: int, stop: int) -> bool:
        return bool(self.places.searchsorted(start) < self.places.searchsorted(stop))
