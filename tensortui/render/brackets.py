"""Cells in nested brackets as MLIR prints them, in flat lines or in tiles."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from tensortui.core.boxes import BLOCK, flat_span, unravel, whole
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted, visible
from tensortui.measure.statistics import statistics
from tensortui.render.elements import elements, read_page
from tensortui.render.geometry import Grid, Page
from tensortui.render.numbers import Notation, NumberFormat, whole_up_to
from tensortui.render.sheet import MORE, Arrangement, Cell, Highlight, Sheet
from tensortui.render.spans import QUIET, Span, Spans, plain, restyled

_PRINTED_DIGITS = 6
_LINES_PER_READ = 1024


def page_lines(
    sheet: Sheet, page: Page, cells: list[list[Cell]], highlight: Highlight
) -> Iterator[Spans]:
    """A ruler and the lines, for each band. Every bracket opens and closes on the page."""
    depth = len(sheet.grid.shape) if sheet.arrangement is Arrangement.BRACKETS else 0
    lines = [sheet.grid.positions(line, page.left) for line in page.lines]
    above = depth and depth - _opened(sheet.grid, lines[0])
    below = depth and depth - _closed(sheet.grid, lines[-1])
    margin = " " * sheet.gutter
    for start in range(0, max(map(len, lines)), sheet.band):
        yield from [[]] * bool(start and sheet.spaced)
        band = slice(start, start + sheet.band)
        opening = f"{'[' * above}…" * bool(above)
        ruler = sheet.ruler(page.left + start, max(len(line[band]) for line in lines))
        yield [Span(margin + opening + (" " * sheet.lead + ruler)[len(opening) :], QUIET)]
        for positions, line in zip(lines, cells, strict=True):
            yield _line(sheet, positions[band], line[band], highlight)
        if below:
            yield [Span(f"{margin}{' ' * below}…{']' * below}", QUIET)]


def position_at(sheet: Sheet, page: Page, x: int, y: int) -> int | None:
    """The position of the element that `page_lines` draws there."""
    band, line = divmod(y, 1 + len(page.lines) + sheet.spaced)
    column = sheet.column_at(x)
    if band < 0 or not 0 < line <= len(page.lines) or column not in range(sheet.band):
        return None
    positions = sheet.grid.positions(page.lines[line - 1], page.left)
    return next(iter(positions[band * sheet.band + column :]), None)


def _line(sheet: Sheet, positions: range, cells: list[Cell], highlight: Highlight) -> Spans:
    grid, label = sheet.grid, sheet.row_label(positions[0])
    values = sheet.spans(cells, positions, highlight)
    if sheet.arrangement is not Arrangement.BRACKETS:
        return [
            label,
            *(restyled(values, "underline") if sheet.ends_tile(positions[0]) else values),
        ]
    depth, closed = len(grid.shape), _closed(grid, positions)
    cut_left = not grid.wrap and positions[0] % grid.columns > 0
    cut_right = not grid.wrap and positions.stop % grid.columns > 0
    start = ("[" * _opened(grid, positions)).rjust(depth) + MORE * cut_left
    end = "]" * closed + "," * (closed < depth)
    if cut_right:
        values.append(Span(f"…{end}", QUIET))
    elif closed or not depth:
        values[-1] = Span(end, QUIET)
    return [label, Span(start.ljust(sheet.lead), QUIET), *values]


def _opened(grid: Grid, line: range) -> int:
    """The brackets before a line. A row that is paged sideways has its own on every page."""
    first = line[0] if grid.wrap else line[0] - line[0] % grid.columns
    return len(list(takewhile(lambda at: at == 0, unravel(first, grid.shape)[::-1])))


def _closed(grid: Grid, line: range) -> int:
    after = line.stop if grid.wrap else line.stop + -line.stop % grid.columns
    return _opened(replace(grid, wrap=True), range(after % (grid.rows * grid.columns), after + 1))


def layout_fields(tensor: Tensor) -> dict[str, str]:
    """The head of MLIR's printMemRef."""
    fields = tensor.ndim, tensor.offset, list(tensor.shape), list(tensor.strides)
    return dict(zip(("rank", "offset", "sizes", "strides"), map(str, fields), strict=True))


def printed(tensor: Tensor, width: int) -> Iterator[str]:
    """All of a tensor in lines of text, but for long stretches of unknown elements."""
    fields = " ".join(f"{name} = {text}" for name, text in layout_fields(tensor).items())
    yield f"{visible(tensor.name)}  {tensor.dtype}  {fields}\n"
    if not tensor.size:
        yield "[]\n"
        return
    numbers = NumberFormat.fitting(
        [tensor.source.dtype], Notation.FIXED, _PRINTED_DIGITS, _whole_up_to(tensor)
    )
    sheet = Sheet(Grid(tensor.shape, 1, False), whole(tensor.shape), numbers).fitted(width)
    if sheet.grid.pieces > 1:
        sheet = Sheet(Grid(tensor.shape, 1, True), sheet.labels, numbers).fitted(width)
    grid, records, done = sheet.grid, elements({"ref": tensor}), 0
    for lines in _known_lines(tensor, grid):
        yield from _left_out(grid, range(done, lines.start))
        page = Page(range(max(done, lines.start), lines.stop), 0)
        read = read_page(records, grid, page) if page.lines else []
        for line, values in zip(page.lines, read, strict=True):
            spans = _line(
                sheet, grid.positions(line), sheet.value_cells(values, "ref"), Highlight()
            )
            yield f"{plain(spans).rstrip()}\n"
        done = lines.stop
    yield from _left_out(grid, range(done, grid.lines))


def _whole_up_to(tensor: Tensor) -> float | None:
    """A large tensor is not read twice only to learn how wide its numbers are."""
    return whole_up_to(statistics(tensor)) if tensor.size <= BLOCK else None


def _known_lines(tensor: Tensor, grid: Grid) -> Iterator[range]:
    """Bisecting down to a few lines finds the handful of values that a log has of millions."""
    for box in tensor.known_boxes(
        grid.per_line * (_LINES_PER_READ if tensor.source.complete else 8)
    ):
        span = flat_span(box, tensor.shape)
        yield range(grid.line_of(span[0]), grid.line_of(span[-1]) + 1)


def _left_out(grid: Grid, lines: range) -> Iterator[str]:
    if lines:
        count = grid.positions(lines[-1]).stop - grid.positions(lines[0]).start
        yield f"… {counted(count, 'unknown element')}\n"
