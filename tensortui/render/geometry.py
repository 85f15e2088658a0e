"""Which elements are on which line and page. All by arithmetic: no line is ever listed."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from tensortui.core.boxes import Box, Shape, span_boxes


class Window(NamedTuple):
    """One page."""

    lines: range
    left: int  # the first column; 0 where rows wrap


@dataclass(frozen=True)
class Grid:
    """A nonempty tensor in lines. A long row wraps, or else goes on in the page to the right.

    A position counts elements in row-major order.
    """

    shape: Shape
    per_line: int
    wrap: bool

    @property
    def columns(self) -> int:
        return self.shape[-1] if self.shape else 1

    @property
    def rows(self) -> int:
        return prod(self.shape[:-1])

    @property
    def pieces(self) -> int:
        """Into how many lines or pages a row is cut."""
        return -(-self.columns // self.per_line)

    @property
    def lines_per_row(self) -> int:
        return self.pieces if self.wrap else 1

    @property
    def lines(self) -> int:
        return self.rows * self.lines_per_row

    def line_of(self, position: int) -> int:
        row, column = divmod(position, self.columns)
        return row * self.pieces + column // self.per_line if self.wrap else row

    def positions(self, line: int, left: int = 0) -> range:
        row, piece = divmod(line, self.lines_per_row)
        first = left + piece * self.per_line
        start = row * self.columns
        return range(start + first, start + min(self.columns, first + self.per_line))

    def window(self, position: int, height: int) -> Window:
        """The page of `height` lines that holds a position."""
        top = self.line_of(position) // height * height
        left = 0 if self.wrap else position % self.columns // self.per_line * self.per_line
        return Window(range(top, min(self.lines, top + height)), left)

    def page(self, position: int, height: int) -> tuple[int, int]:
        """Its number, from 1, and how many there are. Pages go across first, then down."""
        window, across = self.window(position, height), 1 if self.wrap else self.pieces
        before = window.lines.start // height * across + window.left // self.per_line
        return before + 1, -(-self.lines // height) * across

    def boxes(self, window: Window) -> Iterator[Box]:
        """Exactly the page's elements, in the order of its lines."""
        first = self.positions(window.lines[0], window.left)
        if self.wrap or not self.shape:
            return span_boxes(self.shape, first.start, self.positions(window.lines[-1]).stop)
        rows = span_boxes(self.shape[:-1], window.lines.start, window.lines.stop)
        return ((*box, range(window.left, window.left + len(first))) for box in rows)

    def right(self, position: int, count: int) -> int:
        """Past the end of a row comes the next row."""
        return clamped(position + count, self.rows * self.columns)

    def down(self, position: int, count: int) -> int:
        line = clamped(self.line_of(position) + count, self.lines)
        column = position % self.columns
        if not self.wrap:
            return line * self.columns + column
        positions = self.positions(line)
        return positions[clamped(column % self.per_line, len(positions))]

    def turned(self, position: int, pages: int, height: int) -> int:
        """The same spot on another page."""
        if self.wrap:
            return self.down(position, pages * height)
        number, count = self.page(position, height)
        band, piece = divmod(clamped(number - 1 + pages, count), self.pieces)
        row, column = divmod(position, self.columns)
        row = clamped(band * height + row % height, self.rows)
        column = clamped(piece * self.per_line + column % self.per_line, self.columns)
        return row * self.columns + column


def clamped(number: int, count: int) -> int:
    """Into `range(count)`, or 0 if that is empty."""
    return max(0, min(count - 1, number))


def scrolled(top: int, cursor: int, height: int, count: int) -> int:
    """The first line to show of a list. It jumps, as scrolling by one line costs a whole page."""
    if not top <= cursor < top + height:
        top = cursor - height // 2
    return clamped(top, count - height + 1)
