"""Small charts of one quantity along one axis: where the mismatches lie, or the error by layer."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Index, Shape
from tensortui.core.dtypes import Floats
from tensortui.measure.search import MismatchCounts, bin_size
from tensortui.render.spans import ACCENT, BAD, EIGHTHS, QUIET, Span, Spans
from tensortui.run.generation import TokenAxis

_WIDEST = 8  # characters for one index
_LABEL = len("axis 10 ")


class Strip(NamedTuple):
    label: str
    heights: Floats  # of each bin; NaN where nothing was compared
    ends: tuple[int, int]  # the first and the last index
    cursor: int  # its bin
    cursor_index: int
    styles: Sequence[str] | None = None  # of each bin


def mismatch_strips(
    found: MismatchCounts, shape: Shape, cursor: Index, tokens: TokenAxis | None
) -> list[Strip]:
    """One for each axis that is longer than 1."""
    strips = []
    for axis, (extent, counts) in enumerate(zip(shape, found.along, strict=True)):
        if extent > 1:
            step, at = bin_size(extent), cursor[axis]
            sizes = np.minimum(step, extent - step * np.arange(len(counts)))
            if found.compared:
                sizes = np.where(found.compared[axis], found.compared[axis], np.nan)
            label, ticks = f"axis {axis}", [0, extent - 1, at]
            if tokens and tokens.axis == axis:
                label, ticks = "token", tokens.positions[ticks].tolist()
            strips.append(Strip(label, counts / sizes, (ticks[0], ticks[1]), at // step, ticks[2]))
    return strips


def most_telling(strips: list[Strip]) -> Strip:
    """The one whose mismatches are most confined; of equals, the longest."""

    def spread(strip: Strip) -> tuple[float, int]:
        known = strip.heights[~np.isnan(strip.heights)]
        shares = known / (known.sum() or 1)
        return round(float(1 / (shares @ shares or 1) / len(shares)), 1), -len(shares)

    return min(strips, key=spread)


def one_line(strip: Strip, width: int) -> Spans:
    first, last = f"{strip.label:<6}  {strip.ends[0]} ", f" {strip.ends[1]}"
    (bars,), _ = _bars(strip, width - len(first) - len(last), 1)
    return [Span(first, QUIET), *bars, Span(last, QUIET)]


def chart(strip: Strip, width: int, rows: int) -> list[Spans]:
    """`rows` lines of bars, and a ruler that points at the cursor."""
    bars, column = _bars(strip, width - _LABEL, rows)
    length = sum(len(span.text) for span in bars[0])
    first, last, pointer = str(strip.ends[0]), str(strip.ends[1]), f"▲{strip.cursor_index}"
    if column + len(pointer) > width - _LABEL:
        pointer, column = f"{strip.cursor_index}▲", max(0, column - len(pointer) + 1)
    after = length - column - len(pointer)
    first = first if column > len(first) and first != str(strip.cursor_index) else ""
    last = last if after > len(last) and last != str(strip.cursor_index) else ""
    ruler = [
        Span(" " * _LABEL + first.ljust(column), QUIET),
        Span(pointer, ACCENT),
        Span(last.rjust(after), QUIET),
    ]
    labels = [""] * (rows - 1) + [strip.label]
    lines = zip(labels, bars, strict=True)
    return [*([Span(label.ljust(_LABEL), QUIET), *line] for label, line in lines), ruler]


def _bars(strip: Strip, width: int, rows: int) -> tuple[list[Spans], int]:
    """From the top down, and the cursor's column. Whatever is above 0 shows."""
    bins = len(strip.heights)
    count = max(1, min(bins, width))
    wide = max(1, min(_WIDEST, width // count))
    edges = np.arange(count + 1) * bins // count
    known = np.add.reduceat(~np.isnan(strip.heights), edges[:-1], dtype=int)
    heights = np.add.reduceat(np.nan_to_num(strip.heights), edges[:-1]) / np.maximum(known, 1)
    eighths = np.ceil(heights / (heights.max() or 1) * (8 * rows - 1)).astype(int).tolist()
    styles = [strip.styles[at] if strip.styles else BAD for at in edges[:-1]]
    lines = []
    for row in reversed(range(rows)):
        cells = []
        for height, style, any_known in zip(eighths, styles, known, strict=True):
            nothing = "·" if any_known else "?"
            glyph = EIGHTHS[max(0, min(8, height - 8 * row))] if height or row else nothing
            bar = glyph * wide if wide < 3 else glyph * (wide - 1) + " "
            cells.append((bar, style if height else QUIET))
        runs = groupby(cells, lambda cell: cell[1])
        lines.append([Span("".join(bar for bar, _ in run), style) for style, run in runs])
    column = int(np.searchsorted(edges, strip.cursor, "right")) - 1
    return lines, column * wide + (wide - 1) // 2
