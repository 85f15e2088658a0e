"""What the pictures are drawn with."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.render.sheet import NONFINITE
from tensortui.render.spans import BAD, EIGHTHS, QUIET, Span, Spans, joined, styled, width_of

NONFINITE_MARK, MISMATCH_MARK = "!", "*"
NONFINITE_KEY = (NONFINITE_MARK, NONFINITE, "NaN/Inf")
CURSOR = "reverse bold"


def painted(glyphs: Iterable[str], style: str, others: Mapping[str, str]) -> Spans:
    """In one style, but for the glyphs that have another."""
    runs = groupby(glyphs, lambda glyph: others.get(glyph, style))
    return [Span("".join(run), found) for found, run in runs]


def legend(entries: Iterable[tuple[str, str, str]], width: int) -> Spans:
    """Glyph, style and meaning; closer together where the line is short."""
    parts = [[Span(glyph, style), Span(f" {meaning}")] for glyph, style, meaning in entries]
    roomy = joined(parts, "   ")
    return roomy if width_of(roomy) <= width else joined(parts, " ")


def bars(heights: Floats, rows: int) -> list[str]:
    """Columns for heights from 0 to 1, top line first. Whatever is above 0 shows."""
    eighths = np.where(heights > 0, np.maximum(1, np.rint(heights * 8 * rows)), 0).astype(int)
    filled = (np.clip(eighths - 8 * row, 0, 8) for row in reversed(range(rows)))
    return ["".join(EIGHTHS[n] for n in row) for row in filled]


def ruler(labels: Iterable[tuple[int, str]], width: int, gap: int = 2) -> str:
    """Each label starts at its column, unless it would crowd the one before or overrun."""
    text = ""
    for column, label in labels:
        if (not text or column >= len(text) + gap) and column + len(label) <= width:
            text = text.ljust(column) + label
    return text


def index_ruler(indices: Sequence[int], pitch: int, width: int) -> str:
    """For evenly spaced columns: a label at every second, fourth, eighth… of them."""
    every = 1
    while every * pitch < len(str(indices[-1])) + (2 if pitch > 1 else 5):
        every *= 2
    return ruler(((at * pitch, str(indices[at])) for at in range(0, len(indices), every)), width, 1)


def framed(
    rows: Sequence[Spans], labels: Mapping[int, str], base: str, under: str, gutter: int
) -> list[Spans]:
    """A chart with its axes: `labels` are by row, `base` is the lower axis, `under` its ruler."""
    edges = [f"{labels[at]} ┤" if at in labels else "│" for at in range(len(rows))]
    marks = {MISMATCH_MARK: BAD, "▲": BAD, NONFINITE_MARK: NONFINITE}
    return [
        *([Span(edge.rjust(gutter), QUIET), *row] for edge, row in zip(edges, rows, strict=True)),
        painted("└".rjust(gutter) + base, QUIET, marks),
        styled(" " * gutter + under, QUIET),
    ]
