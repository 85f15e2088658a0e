"""A pane's border, with its title and its notes.

Textual's own border redraws the whole pane when a title changes, as a page number does.
"""

from dataclasses import dataclass, field

from tensortui.render.spans import (
    ACCENT,
    QUIET,
    Span,
    Spans,
    cut,
    fitted,
    joined,
    said,
    width_of,
)
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane
from tensortui.tui.widgets.canvas import Canvas


@dataclass
class Content:
    lines: list[Spans]
    title: Spans = field(default_factory=list)
    corner: Spans = field(default_factory=list)
    note: Spans = field(default_factory=list)
    tally: Spans = field(default_factory=list)


class Framed(Canvas):
    def __init__(self, pane: Pane) -> None:
        super().__init__(pane.value)
        self.pane = pane

    @property
    def inside(self) -> tuple[int, int]:
        """Width and height. The right side has no padding: values end in a gap anyway."""
        width, height = self.size if self.display else (0, 0)
        return max(0, width - 3), max(0, height - 2)

    def content(self, scene: Scene) -> Content:
        raise NotImplementedError

    def drawn(self, scene: Scene) -> list[Spans]:
        width, height = self.inside
        if not (width and height):
            return []
        content, focused = self.content(scene), scene.view.focus is self.pane
        style = ACCENT if focused else QUIET
        name = said(f" {self.pane.title()} ", f"bold reverse {ACCENT}" if focused else "bold")
        title = joined([name, _padded(content.title)[1:]], " ")
        blank: list[Spans] = [[]] * (height - len(content.lines))
        side = Span("│", style)
        return [
            _edge("╭╮", title, _padded(content.corner), width, style),
            *(
                [side, Span(" "), *fitted(line, width), side]
                for line in content.lines[:height] + blank
            ),
            _edge("╰╯", _padded(content.note), _padded(content.tally), width, style),
        ]


def _padded(text: Spans) -> Spans:
    return [Span(" "), *text, Span(" ")] if text else []


def _edge(corners: str, left: Spans, right: Spans, width: int, style: str) -> Spans:
    left = cut(left, width - 1)
    right = right if width_of(left) + width_of(right) < width else []
    rule = "─" * (width - 1 - width_of(left) - width_of(right))
    start, end = Span(f"{corners[0]}─", style), Span(f"─{corners[1]}", style)
    return [start, *left, Span(rule, style), *right, end]
