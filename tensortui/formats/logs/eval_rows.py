"""The rows of one eval-callback tensor, which are looked at only when it is read."""

import re
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Shape, row_major_strides
from tensortui.core.dtypes import Array
from tensortui.core.ops import Op
from tensortui.core.source import Block, Source
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.formats.logs.numbers import FLOAT, INTEGER, Numbers, count_numbers
from tensortui.formats.logs.placed import Ends, Shortened
from tensortui.formats.logs.text import NO_DIGITS, Extent, chunk_again

_VALUE = rb" *+-?+(?:\d{1,400}+\.\d{4,}+|%b) *+(?:,|(?=\]))" % NO_DIGITS
_ROW = re.compile(
    rb"\[(((?:%b)++)( *+\.\.\.,?+)?+(?:%b)*+) *+(?:(\]),?+[ \t]*+(?:[\r\n]|\Z)|\Z)?"
    % (_VALUE, _VALUE)
)
_USUAL_ENDS = 3
_INTEGER_TYPES = ("i8", "i16", "i32", "i64")

Stretch = tuple[Extent, int, int]  # a part of a chunk's text


class Header(NamedTuple):
    name: str
    type: str
    shape: Shape
    op: Op | None  # None from Python


class EvalRows(Source):
    """Kept small, as a log holds hundreds of thousands."""

    __slots__ = ("complete", "dtype", "ended", "extent", "header", "rest", "span")

    def __init__(self, header: Header, stretches: list[Stretch], ended: bool) -> None:
        self.header = header
        self.dtype = INTEGER if header.type in _INTEGER_TYPES else FLOAT
        self.complete = False
        self.ended = ended  # its last sum was seen, so rows that are missing were lost
        self.extent, start, end = stretches[0]
        self.span, self.rest = start << 32 | end, tuple(stretches[1:])

    def stretches(self) -> list[Stretch]:
        return [(self.extent, *divmod(self.span, 1 << 32)), *self.rest]

    def source(self) -> Source:
        return _indexed(self)[0]

    def printed(self) -> Array:
        """The printed entries, unless there are very many."""
        numbers = _indexed(self)[1]
        return numbers.read(0, numbers.count if numbers.count <= BLOCK else 0).values

    def lacks_rows(self) -> bool:
        numbers = _indexed(self)[1]
        return bool(numbers.count) and not numbers.complete

    def read(self, box: Box) -> Block:
        values, known = self.source().read(box)
        with np.errstate(invalid="ignore"):  # integers are printed as floats
            return Block(values.astype(self.dtype, copy=False), known)

    def may_know(self, box: Box) -> bool:
        return self.source().may_know(box)


@lru_cache(maxsize=64)
def _indexed(record: EvalRows) -> tuple[Source, Numbers]:
    shape = record.header.shape
    grid = shape if record.header.op else (*shape[:2], prod(shape[2:]))  # Python merges two axes
    numbers, columns, rows = _rows(record, grid[-1])
    axes = [*_outer_axes(record, grid[:-1], columns, rows), columns]
    due = prod(axis.printed for axis in axes[:-1])
    if rows > due or (rows < due and record.ended):  # no telling which rows these are
        numbers = Numbers(FLOAT)
    if all(axis.head == axis.extent and not axis.tail for axis in axes):
        return Strided(numbers.limited(prod(grid)), row_major_strides(shape)), numbers
    return reshape(Tensor("", "", grid, Shortened(numbers, axes)), shape).source, numbers


def _rows(record: EvalRows, extent: int) -> tuple[Numbers, Ends, int]:
    """The numbers, which columns they are, and how many rows they fill."""
    numbers, columns, rows = Numbers(FLOAT), None, 0
    for where, start, end in record.stretches():
        chunk = chunk_again(where)
        for row in _ROW.finditer(chunk.text, start, end):
            cut = not row[4] and row.end() == len(chunk.text) and chunk.last
            if not row[4] and not cut:
                continue
            count = count_numbers(row[1])
            found = columns or _columns(extent, count_numbers(row[2]), count, bool(row[3]), cut)
            if count == found.printed or (cut and count < found.printed):
                numbers.add(chunk, *row.span(1), count)
                columns, rows = found, rows + 1
    return numbers, columns or Ends(extent, extent), rows


def _columns(extent: int, head: int, count: int, dots: bool, cut: bool) -> Ends:
    if not dots or head > extent:
        return Ends(extent, extent)
    return Ends(extent, head, head if cut or count > head else 0)


def _outer_axes(record: EvalRows, extents: Shape, columns: Ends, rows: int) -> list[Ends]:
    """Every axis is shortened like the rows are, apart from the slowest of four."""

    def shortened(head: int, tail: int) -> list[Ends]:
        axes = [Ends(n, head, tail) if n > head + tail else Ends(n, n) for n in extents]
        if not record.header.op:  # Python shows batch 0 only
            return [Ends(extents[0], min(1, extents[0])), *axes[1:]]
        return [Ends(extents[0], extents[0]), *axes[1:]] if len(extents) == 3 else axes

    if columns.head < columns.extent and record.header.op:
        return shortened(columns.head, columns.tail)
    # Short rows do not show how many entries are kept: three, unless the count says otherwise.
    usual = max(_USUAL_ENDS, columns.tail)
    guesses = [shortened(usual, usual), shortened(max(extents, default=0), 0), shortened(usual, 0)]
    fitting = (axes for axes in guesses if prod(axis.printed for axis in axes) == rows)
    if record.ended:
        return next(fitting, guesses[0])
    return guesses[0] if columns.printed <= 2 * usual else guesses[1]
