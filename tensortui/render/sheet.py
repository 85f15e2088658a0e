"""How a tensor is set out: row labels, columns and cells. All panes of numbers share one sheet."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from tensortui.core.boxes import Shape, unravel
from tensortui.core.dtypes import Array
from tensortui.render.geometry import Grid
from tensortui.render.numbers import UNKNOWN, NumberFormat
from tensortui.render.spans import BAD, BLOCK, CURSOR, QUIET, WORST, Span, Spans

MISMATCH = "*"
GRADE_STYLES = "", "yellow", BAD, WORST
NONFINITE = "bold magenta"
MORE = "…,"  # before the values of a row that starts further left
_GAP = 2  # after a value: its comma or mark, and a space


class Arrangement(StrEnum):
    BRACKETS = "brackets"
    FLAT = "flat"
    TILES = "tiles"


class Highlight(NamedTuple):
    """Positions in the grid."""

    cursor: int | None = None
    block: Container[int] = ()


class Cell(NamedTuple):
    text: str
    style: str = ""
    mismatch: bool = False


@dataclass(frozen=True)
class Sheet:
    grid: Grid
    labels: tuple[range, ...]  # the indices along each axis, as the whole tensor counts them
    numbers: NumberFormat
    arrangement: Arrangement = Arrangement.BRACKETS
    tile: Shape = ()  # rows and columns
    # For each axis of the whole tensor: the axis of the grid that it is, or else its fixed index.
    index_form: tuple[int | str, ...] | None = None
    # The widths of the row labels, of the brackets before the values, and of a value
    gutter: int = 0
    lead: int = 0
    cell: int = 0
    band: int = 0  # values on a line of the screen. A page with few rows has several such bands.
    spaced: bool = False  # an empty line parts the bands

    def fitted(self, width: int, panes: int = 1) -> "Sheet":
        """With as many values on a line as fit in each of the panes that share this width."""
        depth = len(self.labels) if self.arrangement is Arrangement.BRACKETS else 0
        widest = [max(indices[0], indices[-1]) for indices in self.labels]
        gutter = len(label) + 1 if (label := self._label(widest)) else 0
        rulers = [] if self.grid.wrap else [len(str(at)) for at in widest[-1:]]
        cell, lead, trail = max([self.numbers.width, *rulers]), depth, max(1, depth - 1)

        def fitting() -> int:
            return ((width - gutter) // panes - lead - trail) // (cell + _GAP)

        if depth and not self.grid.wrap and fitting() < self.grid.columns:
            lead, trail = depth + len(MORE), 1 + max(2, depth)
        if fitting() < 1:
            gutter = 0
        band = max(1, min(fitting(), self.grid.columns))
        if lead > depth and (width - gutter) // panes > lead + band * (cell + _GAP) + trail:
            lead += 1  # a gap after the ellipsis
        if self.arrangement is Arrangement.TILES and band < self.grid.columns:
            band = band // self.tile[1] * self.tile[1] or band
        grid = replace(self.grid, per_line=band)
        return replace(self, grid=grid, gutter=gutter, lead=lead, cell=cell, band=band)

    def column_at(self, x: int) -> int:
        return (x - self.gutter - self.lead) // (self.cell + _GAP)

    def ruler(self, left: int, count: int) -> str:
        """The index of each column, or its distance from the index in the row's label."""
        indices = self.labels[-1][left : left + count] if self.labels else range(0)
        relative = self.grid.lines_per_row > 1
        texts = [f"{at - indices[0]:+}" if relative else str(at) for at in indices]
        return (" " * _GAP).join(
            text.rjust(self.cell) if len(text) <= self.cell else " " * self.cell for text in texts
        )

    def row_label(self, position: int) -> Span:
        index = zip(self.labels, unravel(position, self.grid.shape), strict=True)
        text = self._label([indices[at] for indices, at in index])
        return Span(f"{text} ".rjust(self.gutter) if self.gutter else "", QUIET)

    def _label(self, index: Sequence[int]) -> str:
        """As one would type it to slice the whole tensor: the axis across the page is `:`."""
        parts = [*map(str, index)] if self.grid.wrap else [*map(str, index[:-1]), ":"]
        form = range(len(index)) if self.index_form is None else self.index_form
        return ",".join(parts[key] if isinstance(key, int) else key for key in form).rstrip(",:")

    def value_cells(self, records: Array, side: str, marked: bool = True) -> list[Cell]:
        texts, known = self.numbers.texts(records[side]), records[f"{side}_known"].tolist()
        grades, left_out = (records["grade"] * marked).tolist(), records["left_out"].tolist()
        return [
            Cell(text, QUIET if dim else style_of(text, grade), grade > 0)
            if there
            else Cell(UNKNOWN, QUIET)
            for text, there, grade, dim in zip(texts, known, grades, left_out, strict=True)
        ]

    def spans(self, cells: list[Cell], positions: range, highlight: Highlight) -> Spans:
        """One line's values. Its last span is the gap after the last value."""
        line, tiled = [], self.arrangement is Arrangement.TILES
        comma = "," if self.arrangement is Arrangement.BRACKETS else " "
        for position, (text, style, mismatch) in zip(positions, cells, strict=True):
            if position == highlight.cursor:
                style = f"{style.replace(QUIET, '')} {CURSOR}"
            elif position in highlight.block:
                style = f"{BLOCK} {style}"
            line += [Span(" " * (self.cell - len(text))), Span(text + MISMATCH * mismatch, style)]
            gap = "" if mismatch else comma
            if tiled and (position % self.grid.columns + 1) % self.tile[1] == 0:
                line += [Span(gap), Span("│", QUIET)]
            else:
                line.append(Span(f"{gap} ", QUIET * (style == QUIET)))
        return line

    def ends_tile(self, position: int) -> bool:
        """Whether a tile's lower edge runs below this position."""
        if self.arrangement is not Arrangement.TILES or len(self.grid.shape) < 2:
            return False
        below = position // self.grid.columns % self.grid.shape[-2] + 1
        return below % self.tile[0] == 0 or below == self.grid.shape[-2]


def style_of(text: str, grade: int) -> str:
    return NONFINITE if text in ("nan", "inf", "-inf") else GRADE_STYLES[grade]
