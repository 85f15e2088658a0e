"""How a tensor is set out in a pane: gutters, columns and cells. Both panes share one sheet."""

from collections.abc import Container
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from tensortui.core.boxes import Shape, unravel
from tensortui.core.dtypes import Array
from tensortui.render.geometry import Grid, Window
from tensortui.render.numbers import UNKNOWN, Numbers
from tensortui.render.spans import BLOCK, CURSOR, DOUBT, QUIET, WORST, Span, Spans

MISMATCH = "*"
_GAP = 2  # after a value: its comma or mark, and a space


class Style(StrEnum):
    BRACKETS = "brackets"
    FLAT = "flat"
    TILES = "tiles"


class Marks(NamedTuple):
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
    numbers: Numbers
    style: Style
    tile: Shape  # rows and columns
    gutter: int = 0  # the widths of the indices, of the brackets or a side's name, and of a value
    lead: int = 0
    cell: int = 0

    def fitted(self, width: int, lead: int = 0) -> "Sheet":
        """With as many values on a line as there is room for."""
        depth = len(self.labels) if self.style is Style.BRACKETS else 0
        digits = [len(str(max(indices[0], indices[-1]))) for indices in self.labels]
        in_gutter = digits if self.grid.wrap else digits[:-1]
        gutter = sum(in_gutter) + len(in_gutter)
        cell = self.numbers.width if self.grid.wrap else max([self.numbers.width, *digits[-1:]])
        room = width - max(lead, depth) - max(1, depth - 1)
        gutter = gutter if room - gutter >= cell + _GAP else 0
        per_line = max(1, (room - gutter) // (cell + _GAP))
        if self.style is Style.TILES and per_line < self.grid.columns:
            per_line = per_line // self.tile[1] * self.tile[1] or per_line
        grid = replace(self.grid, per_line=per_line)
        return replace(self, grid=grid, gutter=gutter, lead=max(lead, depth), cell=cell)

    def ruler(self, window: Window) -> Spans:
        """The index of each column, or its distance from the index in the gutter."""
        if not self.labels:
            return []
        indices = self.labels[-1][window.left : window.left + self.grid.per_line]
        relative = self.grid.lines_per_row > 1
        texts = [f"{at - indices[0]:+}" if relative else str(at) for at in indices]
        cells = (" " * _GAP).join(
            t.rjust(self.cell) if len(t) <= self.cell else " " * self.cell for t in texts
        )
        return [Span(" " * (self.gutter + self.lead) + cells, QUIET)]

    def index_of(self, position: int) -> Span:
        """For the gutter."""
        index = zip(self.labels, unravel(position, self.grid.shape), strict=True)
        parts = [str(indices[at]) for indices, at in index]
        text = ",".join(parts if self.grid.wrap else parts[:-1])
        return Span(f"{text} ".rjust(self.gutter) if self.gutter else "", QUIET)

    def side_cells(self, records: Array, side: str, marked: bool = True) -> list[Cell]:
        texts, known = self.numbers.texts(records[side]), records[f"{side}_known"].tolist()
        wrong = (records["mismatch"] & marked).tolist()
        return [
            Cell(text, WORST if bad else DOUBT if text in ("nan", "inf", "-inf") else "", bad)
            if there
            else Cell(UNKNOWN, QUIET)
            for text, there, bad in zip(texts, known, wrong, strict=True)
        ]

    def spans(self, cells: list[Cell], positions: range, marks: Marks, comma: str = " ") -> Spans:
        """One line's values. Its last span is the gap after the last value."""
        line = []
        for position, (text, style, mismatch) in zip(positions, cells, strict=True):
            padding = " " * (self.cell - len(text))
            if position == marks.cursor:
                style = f"{style} {CURSOR}"
            elif position in marks.block:
                style = f"{BLOCK} {style}"
            line += [Span(padding), Span(text + MISMATCH * mismatch, style)]
            gap = "" if mismatch else comma
            if self.style is Style.TILES and (position % self.grid.columns + 1) % self.tile[1] == 0:
                line += [Span(gap), Span("│", QUIET)]
            else:
                line.append(Span(f"{gap} "))
        return line

    def ends_tile(self, position: int) -> bool:
        """Whether a tile's lower edge runs below this position."""
        if self.style is not Style.TILES or len(self.grid.shape) < 2:
            return False
        below = position // self.grid.columns % self.grid.shape[-2] + 1
        return below % self.tile[0] == 0 or below == self.grid.shape[-2]
