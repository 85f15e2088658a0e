"""Every key, and what the marks mean."""

from itertools import zip_longest
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.screen import Screen

from tensortui.render.geometry import clamped
from tensortui.render.spans import (
    ACCENT,
    BAD,
    DOUBT,
    GOOD,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    fitted,
    said,
    width_of,
)
from tensortui.tui.widgets.canvas import Canvas

if TYPE_CHECKING:
    from tensortui.tui.keys import Keys

_MARKS = [
    ("= ~", GOOD, "Equal; close"),
    ("✗ ◀", WORST, "Differs: an error begins here"),
    ("✗", BAD, "Differs: an inherited error"),
    ("? !", DOUBT, "Not compared; not read whole"),
    ("*", WORST, "A mismatched element"),
    ("·", QUIET, "An unknown element"),
]
_SCROLL = {"down": 1, "j": 1, "pagedown": 2, "space": 2, "up": -1, "k": -1, "pageup": -2}


class HelpScreen(Screen[None]):
    def __init__(self, sections: dict[str, list["Keys"]]) -> None:
        super().__init__()
        rows = {
            title: [(k.label, ACCENT, k.action) for k in keys] for title, keys in sections.items()
        }
        self.blocks = [_block(title, rows) for title, rows in (rows | {"Marks": _MARKS}).items()]
        self.canvas = Canvas()
        self.top = 0

    def compose(self) -> ComposeResult:
        yield self.canvas

    def on_mount(self) -> None:
        self.screen_layout_refresh_signal.subscribe(self, lambda _: self._draw(), immediate=True)

    def on_key(self, event: events.Key) -> None:
        event.stop()
        event.prevent_default()
        if not self.is_active:
            self.app.screen.post_message(events.Key(event.key, event.character))
        elif event.key == "ctrl+c":
            self.app.exit()
        elif event.key in _SCROLL:
            self.top += _SCROLL[event.key] * max(1, (self.size.height - 2) // 2)
            self._draw()
        else:
            self.app.pop_screen()

    def _draw(self) -> None:
        width, height = self.size.width, self.size.height - 2
        lines = _in_columns(self.blocks, width)
        self.top = clamped(self.top, len(lines) - height + 1)
        more = "↓ shows more; " if self.top + height < len(lines) else ""
        head = [Span(" Keys ", f"bold reverse {ACCENT}"), Span(f"  {more}q goes back", QUIET)]
        self.canvas.show([head, [], *lines[self.top :]])


def _block(title: str, rows: list[tuple[str, str, str]]) -> list[Spans]:
    width = max(len(label) for label, _, _ in rows)
    lines = [[Span(f" {label:<{width}}  ", style), Span(text)] for label, style, text in rows]
    return [said(f" {title}", STRONG), *lines, []]


def _in_columns(blocks: list[list[Spans]], width: int) -> list[Spans]:
    """As many columns as fit, of about one length."""
    total = sum(map(len, blocks))
    for count in 3, 2, 1:
        columns: list[list[Spans]] = [[] for _ in range(count)]
        for block in blocks:
            middle = sum(map(len, columns)) + len(block) // 2
            columns[middle * count // total] += block
        widths = [max(map(width_of, column), default=0) + 1 for column in columns]
        if sum(widths) <= width:
            break
    return [
        [
            span
            for line, cells in zip(row, widths, strict=True)
            for span in fitted(line or [], cells)
        ]
        for row in zip_longest(*columns)
    ]
