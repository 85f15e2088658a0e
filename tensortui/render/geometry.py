"""Which elements are on which line and page. All by arithmetic: no line is ever listed."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from tensortui.core.boxes import Box, Shape, span_boxes


class Page(NamedTuple):
    lines: range
    left: int  # the first column; 0 where rows wrap

    @property
    def corner(self) -> tuple[int, int]:
        return self.lines.start, self.left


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

    def page(self, position: int, height: int, corner: tuple[int, int] = (0, 0)) -> Page:
        """The page that starts at this line and column, or else one centred on the position."""
        top = scrolled(corner[0], self.line_of(position), height, self.lines)
        left = scrolled(corner[1], position % self.columns, self.per_line, self.columns)
        return Page(range(top, min(self.lines, top + height)), 0 if self.wrap else left)

    def number_of(self, page: Page) -> tuple[int, int]:
        """From 1, and how many pages there are. They go across first, then down."""
        height, across = len(page.lines), 1 if self.wrap else self.pieces
        before = -(-page.lines.start // height) * across + -(-page.left // self.per_line)
        return before + 1, -(-self.lines // height) * across

    def boxes(self, page: Page) -> Iterator[Box]:
        """Exactly the page's elements, in the order of its lines."""
        first = self.positions(page.lines[0], page.left)
        if self.wrap or not self.shape:
            return span_boxes(self.shape, first.start, self.positions(page.lines[-1]).stop)
        rows = span_boxes(self.shape[:-1], page.lines.start, page.lines.stop)
        return ((*box, range(page.left, page.left + len(first))) for box in rows)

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

    def turned(self, page: Page, position: int, step: int) -> tuple[Page, int]:
        """The next page or the previous one, and the same spot on it."""
        height, top, left = len(page.lines), page.lines.start, page.left
        lefts = 1 if self.wrap else self.columns - self.per_line + 1
        left = clamped(left + step * self.per_line, lefts)
        if left == page.left:
            top = clamped(top + step * height, self.lines - height + 1)
            if top != page.lines.start:
                left = 0 if step > 0 else clamped(lefts, lefts)
        position = self.down(position, top - page.lines.start) + left - page.left
        return Page(range(top, top + height), left), position


def clamped(number: int, count: int) -> int:
    """Into `range(count)`, or 0 if that is empty."""
    return max(0, min(count - 1, number))


def scrolled(top: int, cursor: int, height: int, count: int) -> int:
    """The first line to show of a list. It jumps, as scrolling by one line costs a whole page."""
    if not top <= cursor < top + height:
        top = cursor - height // 2
    return clamped(top, count - height + 1)
