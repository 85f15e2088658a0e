"""A widget that shows lines of spans, and sends the terminal only the cells that changed."""

from collections.abc import Iterator
from itertools import zip_longest

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tensortui.render.spans import Spans

_JUMP = 8  # moving the terminal's cursor costs about this many bytes


class Canvas(Widget):
    ALLOW_SELECT = False

    DEFAULT_CSS = "Canvas { height: 100%; }"

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Spans] = []

    def show(self, lines: list[Spans]) -> None:
        before, self.lines = self.lines, lines
        regions = [
            Region(start, y, stop - start, 1)
            for y, (old, new) in enumerate(zip_longest(before, self.lines))
            if new and old != new
            for start, stop in _changed(old or [], new)
        ]
        if regions:
            self.refresh(*regions)

    def render_line(self, y: int) -> Strip:
        line = self.lines[y] if y < len(self.lines) else []
        segments = [Segment(text, Style.parse(style.strip())) for text, style in line if text]
        return Strip(segments).simplify().adjust_cell_length(self.size.width, Style.null())


def _placed(line: Spans) -> Iterator[tuple[int, int, str, str]]:
    start = 0
    for text, style in line:
        yield start, (start := start + cell_len(text)), text, style


def _changed(old: Spans, new: Spans) -> list[tuple[int, int]]:
    kept = set(_placed(old))
    stretches: list[tuple[int, int]] = []
    for start, stop, *_ in (span for span in _placed(new) if span not in kept and span[2]):
        if stretches and start - stretches[-1][1] < _JUMP:
            start = stretches.pop()[0]
        stretches.append((start, stop))
    return stretches
