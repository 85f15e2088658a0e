"""A pane's border, with its title and its notes."""

from dataclasses import dataclass, field

from tensortui.render.spans import ACCENT, QUIET, Span, Spans, cut, exactly, fitted, width_of
from tensortui.tui.layout import BORDER

TAB = f"bold reverse {ACCENT}"  # the name of the pane that has the focus


@dataclass
class Framed:
    lines: list[Spans]
    title: Spans
    top_right: Spans = field(default_factory=list)
    bottom_left: Spans = field(default_factory=list)
    bottom_right: Spans = field(default_factory=list)

    def drawn(self, width: int, height: int, focused: bool) -> list[Spans]:
        """An edge that is too short drops the note at its right first."""
        style, inner = ACCENT if focused else QUIET, width - BORDER
        if inner < 2 or height < 3:
            return exactly([], height)
        side = Span("│", style)
        return [
            _edge("╭╮", self.title, _padded(self.top_right), inner, style),
            *([side, Span(" "), *fitted(x, inner), side] for x in exactly(self.lines, height - 2)),
            _edge("╰╯", _padded(self.bottom_left), _padded(self.bottom_right), inner, style),
        ]


def _padded(text: Spans) -> Spans:
    return [Span(" "), *text, Span(" ")] if text else []


def _edge(corners: str, left: Spans, right: Spans, width: int, style: str) -> Spans:
    left = cut(left, width)
    right = right if width_of(left) + width_of(right) <= width else []
    rule = "─" * (width - width_of(left) - width_of(right))
    start, end = Span(corners[0], style), Span(f"─{corners[1]}", style)
    return [start, *left, Span(rule, style), *right, end]
