"""The map of a whole tensor: where it mismatches, or with one side, where it is large."""

import re
from math import prod

import numpy as np

from tensortui.core.boxes import Box, Index, whole
from tensortui.core.dtypes import Floats
from tensortui.render.pictures import ink
from tensortui.render.pictures.cells import MapCells
from tensortui.render.pictures.grid import MapGrid, lay_out, spacing
from tensortui.render.pictures.pictured import Pictured
from tensortui.render.sheet import NONFINITE
from tensortui.render.spans import ACCENT, BAD, QUIET, STRONG, Span, Spans, styled

_SHADES = "·░▒▓█"
_TIMES_THRESHOLD = (1, 2, 4, 16)
_CURSOR_MARKS = {" ": "+", _SHADES[0]: "+", ink.NONFINITE_MARK: ink.NONFINITE_MARK}  # else ×
_HOT_RUN = re.compile(f"[{_SHADES[1:]}]+|{ink.NONFINITE_MARK}+")
_MOST_RUNS = 200  # each change of colour costs as many bytes as ten cells
_MARGIN = 4  # lines that are not cells
_ROOMY = 12  # from this height on, a line says how the axes run


def map_grid(box: Box, width: int, height: int) -> MapGrid:
    return lay_out(box, width, max(1, height - _MARGIN + (height < _ROOMY)))


def draw_map(
    pictured: Pictured, cells: MapCells, cursor: Index, width: int, height: int
) -> list[Spans]:
    grid, edges = cells.grid, _edges(pictured, cells)
    glyphs = np.array(list(_SHADES))[np.searchsorted(edges, cells.heat)]
    glyphs[cells.nonfinite] = ink.NONFINITE_MARK
    glyphs[~cells.known] = " "
    text, at = "".join(glyphs), grid.cell_of(cursor)
    hot, calm = BAD if pictured.search else ACCENT, _SHADES[0]
    busy = spacing(grid, across=False)[0] * len(_HOT_RUN.findall(text)) > _MOST_RUNS
    if busy and cells.known.all():  # all cells get one colour, so calm ones are left blank
        text, calm = text.replace(calm, " "), " "
    elif busy:
        hot = ""
    return [
        *([styled(_axes_text(pictured, grid), QUIET)] if height >= _ROOMY else []),
        styled(" " * grid.gutter + _ruler(grid), QUIET),
        *_body(grid, text, at, hot, busy),
        _legend(pictured, cells, edges, calm, width),
        _status(pictured, cells, at),
    ]


def _edges(pictured: Pictured, cells: MapCells) -> Floats:
    """Above each edge, the next shade. Values are shaded by rank, as a few may dwarf the rest."""
    if pictured.search:
        return np.array(_TIMES_THRESHOLD, float)
    above_zero = cells.heat[cells.heat > 0]
    if not above_zero.size:
        return np.zeros(1)
    return np.unique([0, *np.quantile(above_zero, (0.5, 0.85, 0.98), method="lower")])


def _body(grid: MapGrid, glyphs: str, cursor: int, hot: str, one_colour: bool) -> list[Spans]:
    (wide, group), (tall, band) = spacing(grid, across=True), spacing(grid, across=False)
    rows = [
        _widened(glyphs[start : start + grid.columns], wide, group)
        for start in range(0, len(glyphs), grid.columns)
    ]
    styles = {**dict.fromkeys(_SHADES[1:], hot), ink.NONFINITE_MARK: NONFINITE}
    paint = (hot, {}) if one_colour else (QUIET, styles)
    cursor_row, column = divmod(cursor, grid.columns)
    start = column * wide + (column // group if group else 0)
    lines = []
    for at, row in enumerate(rows):
        if band and at and at % band == 0:
            lines.append(styled(" " * grid.gutter + "─" * len(row), QUIET))
        spans = ink.painted(row, *paint)
        if at == cursor_row:
            mark = Span(_CURSOR_MARKS.get(row[start], "×") * wide, ink.CURSOR)
            spans = [*ink.painted(row[:start], *paint), mark]
            spans += ink.painted(row[start + wide :], *paint)
        for label in [_row_label(grid, at), *[""] * (tall - 1)]:
            lines.append([Span(f"{label} ".rjust(grid.gutter), QUIET), *spans])
    return lines


def _widened(row: str, wide: int, group: int) -> str:
    groups = [row[at : at + group] for at in range(0, len(row), group)] if group else [row]
    return "│".join("".join(glyph * wide for glyph in part) for part in groups)


def _row_label(grid: MapGrid, row: int) -> str:
    """The row's first index on each axis that runs down; an outer one only where it changes."""
    box = grid.box_of(row * grid.columns)
    above = grid.box_of((row - 1) * grid.columns) if row else None
    label = ""
    for axis in grid.down:
        new = label.strip() or above is None or above[axis] != box[axis]
        word = str(box[axis].start) if new else ""
        longer = f"{label} {word.rjust(len(str(grid.box[axis].stop)))}"
        label = longer if len(longer) < grid.gutter else label
    return label


def _ruler(grid: MapGrid) -> str:
    """Along the outermost axis that runs across."""
    if not grid.across:
        return ""
    axis, (wide, group) = grid.across[0], spacing(grid, across=True)
    starts = grid.box[axis][:: grid.steps[axis]][: grid.columns]
    pitch = prod(grid.bins[axis + 1 :]) * wide + bool(group)
    indices = [at - starts[0] for at in starts] if grid.wraps else starts
    return ink.index_ruler(indices, pitch, grid.width)


def _axes_text(pictured: Pictured, grid: MapGrid) -> str:
    def named(axes: tuple[int, ...]) -> str:
        return " × ".join(f"axis {axis} ({pictured.shape[axis]:,})" for axis in axes)

    if grid.wraps:
        parts = [f"{named(grid.down)}, wrapped"]
    else:
        parts = [f"↓ {named(grid.down)}   → {named(grid.across)}"] if grid.down else []
    if (elements := prod(grid.steps)) > 1:
        parts.append(f"a cell is the {'worst' if pictured.search else 'largest'} of {elements:,}")
    if grid.box != whole(pictured.shape):
        parts.append(f"zoomed to {_box_text(grid.box)}")
    return "   ".join(parts)


def _legend(pictured: Pictured, cells: MapCells, edges: Floats, calm: str, width: int) -> Spans:
    unit, style = ("×", BAD) if pictured.search else ("", ACCENT)
    entries = [(calm.strip() or "blank:", QUIET, "agrees" if pictured.search else "0")]
    entries += [
        (s, style, f">{edge:.3g}{unit}") for s, edge in zip(_SHADES[1:], edges, strict=False)
    ]
    if cells.nonfinite.any():
        entries.append(ink.NONFINITE_KEY)
    if not cells.known.all():
        entries.append(("blank:", QUIET, "unknown"))
    about = str(pictured.search.threshold) if pictured.search else "magnitude"
    return [*ink.legend(entries, width), Span(f"   {about}", QUIET)]


def _status(pictured: Pictured, cells: MapCells, cell: int) -> Spans:
    heat = cells.heat[cell]
    if not cells.known[cell]:
        state = "unknown"
    elif cells.nonfinite[cell]:
        state = "NaN or infinite"
    elif pictured.search is None:
        state = f"largest magnitude {heat:.4g}"
    elif heat > 1:
        state = f"{heat:.4g} × the threshold" if np.isfinite(heat) else "not equal"
    else:
        state = "agrees"
    text = [Span(_box_text(cells.grid.box_of(cell)), STRONG), Span(f"  {state}")]
    if pictured.search:
        hot = np.count_nonzero((cells.heat > 1) | cells.nonfinite)
        text += styled(f"   {hot:,} of {np.count_nonzero(cells.known):,} cells mismatch", QUIET)
    return text


def _box_text(box: Box) -> str:
    return f"[{', '.join(f'{r.start}:{r.stop}' if len(r) > 1 else str(r.start) for r in box)}]"
