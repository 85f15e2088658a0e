"""One side's values: in nested brackets as MLIR prints them, in flat lines or in tiles."""

from collections.abc import Iterator
from itertools import takewhile

from tensortui.core.boxes import BLOCK, flat_span, unravel, whole
from tensortui.core.dtypes import Array
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted, visible
from tensortui.measure.statistics import statistics
from tensortui.render.cells import cells, read_page
from tensortui.render.geometry import Grid, Window
from tensortui.render.numbers import Notation, Numbers, whole_up_to
from tensortui.render.sheet import Marks, Sheet, Style
from tensortui.render.spans import QUIET, Span, Spans, plain, restyled

_PRINTED_DIGITS = 6
_LINES_PER_READ = 1024


def value_lines(
    sheet: Sheet, window: Window, page: list[Array], side: str, marks: Marks
) -> Iterator[Spans]:
    for line, records in zip(window.lines, page, strict=True):
        positions, values = sheet.grid.positions(line, window.left), sheet.side_cells(records, side)
        if sheet.style is Style.BRACKETS:
            spans = _bracketed(sheet, positions, sheet.spans(values, positions, marks, ","))
        else:
            spans = sheet.spans(values, positions, marks)
            spans = restyled(spans, "underline") if sheet.ends_tile(positions[0]) else spans
            spans = [Span(" " * sheet.lead), *spans]
        yield [sheet.index_of(positions[0]), *spans]


def _bracketed(sheet: Sheet, positions: range, values: Spans) -> Spans:
    shape, wraps = sheet.grid.shape, sheet.grid.wrap
    first, last = unravel(positions[0], shape), unravel(positions[-1], shape)
    opened = len(list(takewhile(lambda at: at == 0, first[::-1])))
    closed = len(list(takewhile(lambda a: last[a] == shape[a] - 1, range(len(shape))[::-1])))
    start = Span("[" * opened) if opened or wraps or not shape else Span("…", QUIET)
    if closed or not shape:
        values = [*values[:-1], Span("]" * closed + "," * (closed < len(shape)))]
    elif not wraps:
        values = [*values, Span("…", QUIET)]
    return [start._replace(text=start.text.rjust(sheet.lead)), *values]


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
    numbers = Numbers.fitting(
        [tensor.source.dtype], Notation.FIXED, _PRINTED_DIGITS, _whole_up_to(tensor)
    )
    sheet = Sheet(Grid(tensor.shape, 1, False), whole(tensor.shape), numbers, Style.BRACKETS, ())
    sheet = sheet.fitted(width)
    if sheet.grid.pieces > 1:
        sheet = Sheet(Grid(tensor.shape, 1, True), sheet.labels, numbers, Style.BRACKETS, ())
        sheet = sheet.fitted(width)
    grid, records, done = sheet.grid, cells({"ref": tensor}), 0
    for lines in _known_lines(tensor, grid):
        yield from _left_out(grid, range(done, lines.start))
        window = Window(range(max(done, lines.start), lines.stop), 0)
        if window.lines:
            page = read_page(records, grid, window)
            for line in value_lines(sheet, window, page, "ref", Marks()):
                yield f"{plain(line).rstrip()}\n"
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
