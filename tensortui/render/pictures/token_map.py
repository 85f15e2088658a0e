"""A generation at a glance: layers down, tokens across, and where each is wrong."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.judge.verdict import Judged, Role
from tensortui.render.pictures import ink
from tensortui.render.spans import (
    ACCENT,
    INHERITED,
    QUIET,
    WORST,
    Span,
    Spans,
    fitted,
    shortened,
    styled,
)

# From the best to the worst: a cell shows the worst of its pairs and tokens.
_GLYPHS = " ·░▒▓█✗"
_ERRORS = 0.01, 0.1, 0.5  # from which the shades are darker
_STYLES = {**dict.fromkeys("░▒▓█", INHERITED), "✗": f"{WORST} reverse"}
_WIDEST = 4  # characters for one token
MARGIN = 4  # lines that are not rows


class MapRow(NamedTuple):
    label: str
    pairs: list[Judged]


def map_rows(layers: dict[Judged, int | None], height: int) -> list[MapRow]:
    """A row for each pair if they fit, else for each layer, else for several layers."""
    if len(layers) <= height:
        return [MapRow(judged.pair.namesake.name, [judged]) for judged in layers]
    rows: list[MapRow] = []
    for layer, run in groupby(layers, layers.__getitem__):
        pairs = list(run)
        rows.append(
            MapRow(pairs[-1].pair.namesake.name if layer is None else f"layer {layer}", pairs)
        )
    step = -(-len(rows) // max(1, height))
    return [_merged(rows[at : at + step]) for at in range(0, len(rows), step)]


def _merged(rows: list[MapRow]) -> MapRow:
    first, last = rows[0].label, rows[-1].label
    last = last.removeprefix("layer ") if first.startswith("layer ") else last
    label = f"{first} to {last}" if rows[1:] else first
    return MapRow(label, [judged for row in rows for judged in row.pairs])


def severities(judged: Judged, length: int) -> Array:
    """For each position, the number of its glyph."""
    found, sums = np.zeros(length, np.int8), judged.measured.by_token
    if judged.differs and (sums is None or judged.wrong_tokens is None):  # no token is known right
        found[:] = 6 if judged.role is Role.ORIGIN else 2 + np.searchsorted(_ERRORS, judged.error)
    elif sums is not None:
        wrong = 6 if judged.role is Role.ORIGIN else 2 + np.searchsorted(_ERRORS, sums.errors)
        mask = False if judged.wrong_tokens is None else judged.wrong_tokens
        inside = sums.positions < length
        found[sums.positions[inside]] = np.broadcast_to(np.where(mask, wrong, 1), len(inside))[
            inside
        ]
    return found


class TokenMap(NamedTuple):
    rows: list[MapRow]
    cells: list[str]  # of each row
    gutter: int
    step: int  # tokens in a cell
    wide: int  # characters for a cell


def token_map(rows: list[MapRow], length: int, width: int) -> TokenMap:
    gutter = min(width // 3, 1 + max(len(row.label) for row in rows))
    step = -(-length // max(1, width - gutter))
    starts, cells = np.arange(0, length, step), []
    for row in rows:
        worst = np.max([severities(judged, length) for judged in row.pairs], axis=0)
        cells.append("".join(_GLYPHS[at] for at in np.maximum.reduceat(worst, starts)))
    return TokenMap(
        rows, cells, gutter, step, max(1, min(_WIDEST, (width - gutter) // len(starts)))
    )


def draw_token_map(
    found: TokenMap, cursor: Judged | None, position: int, width: int
) -> list[Spans]:
    count, gutter = len(found.cells[0]), found.gutter
    starts = range(0, count * found.step, found.step)
    lines = [styled(" " * gutter + ink.index_ruler(starts, found.wide, width - gutter), QUIET)]
    for row, glyphs in zip(found.rows, found.cells, strict=True):
        # What is wrong fills its cell. A dot stands at the start, under the ruler's number.
        cells = [g * found.wide if g in _STYLES else g.ljust(found.wide) for g in glyphs]
        at = min(position // found.step, count - 1) if cursor in row.pairs else count
        before, after = (
            ink.painted("".join(c), QUIET, _STYLES) for c in (cells[:at], cells[at + 1 :])
        )
        here = [
            Span(("+" if glyph in " ·" else "×").ljust(found.wide), ink.CURSOR)
            for glyph in glyphs[at : at + 1]
        ]
        label = styled(shortened(row.label, gutter - 1), ACCENT if here else QUIET)
        lines.append([*fitted(label, gutter), *before, *here, *after])
    shades = zip("░▒▓█", ["inherited", *(f">{error:.0%}" for error in _ERRORS)], strict=True)
    entries = [("·", QUIET, "agrees"), ("✗", _STYLES["✗"], "fault")]
    return [*lines, ink.legend([*entries, *((g, INHERITED, text) for g, text in shades)], width)]
