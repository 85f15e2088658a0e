"""Styled text for the panes. Styles name the terminal's own 16 colours, so they suit any theme."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size

from tensortui.core.text import visible

ACCENT = "cyan"
QUIET = "dim"
STRONG = "bold"
GOOD = "green"
BAD = "red"
WORST = "bold red"
DOUBT = "yellow"
INHERITED = "yellow"
CURSOR = "reverse"
BLOCK = "underline cyan"

EIGHTHS = " ▁▂▃▄▅▆▇█"  # a bar of each height


class Span(NamedTuple):
    text: str
    style: str = ""  # as Rich spells it


Spans = list[Span]


def styled(text: str, style: str = "") -> Spans:
    """For text that may hold a user's names."""
    return [Span(visible(text), style)]


def labelled(label: str, value: str, style: str = "") -> Spans:
    return [Span(f"{visible(label)} ", QUIET), *styled(value, style)]


def width_of(line: Spans) -> int:
    return cell_len(plain(line))


def plain(line: Spans) -> str:
    return "".join([span.text for span in line])


def restyled(line: Spans, style: str) -> Spans:
    return [Span(span.text, f"{span.style} {style}") for span in line]


def cut(line: Spans, width: int) -> Spans:
    """At most `width` cells, ending in an ellipsis if there were more."""
    if width_of(line) <= width:
        return line
    kept: Spans = []
    for text, style in line if width > 0 else ():
        if cell_len(text) >= width:
            return [*kept, Span(f"{set_cell_size(text, width - 1)}…", style)]
        kept.append(Span(text, style))
        width -= cell_len(text)
    return kept


def fitted(line: Spans, width: int) -> Spans:
    """Exactly `width` cells."""
    spare = width - width_of(line)
    return [*line, Span(" " * spare)] if spare > 0 else cut(line, width) if spare else line


def shortened(name: str, width: int) -> str:
    """Names tend to differ at their ends, so the start is cut."""
    name = visible(name)
    if cell_len(name) <= width:
        return name
    return f"…{set_cell_size(name[::-1], width - 1)[::-1]}" if width > 0 else ""


def joined(parts: Iterable[Spans], gap: str = "  ") -> Spans:
    return [span for part in parts if part for span in (Span(gap), *part)][1:]


def fitting(parts: Iterable[Spans], width: int, gap: str = "  ") -> Spans:
    """As many of the parts as fit, from the first."""
    line: Spans = []
    for part in parts:
        if width_of(longer := joined([line, part], gap)) > width:
            break
        line = longer
    return line


def spread(left: Spans, right: Spans, width: int) -> Spans:
    return [*fitted(left, width - width_of(right)), *right]


def flowed(parts: Iterable[Spans], width: int, gap: str = "  ") -> list[Spans]:
    """Lines that break between parts only."""
    lines: list[Spans] = []
    for part in filter(None, parts):
        if lines and width_of(lines[-1]) + len(gap) + width_of(part) <= width:
            lines[-1] = joined([lines[-1], part], gap)
        else:
            lines.append(part)
    return lines


def side_by_side(blocks: Sequence[list[Spans]], widths: Sequence[int]) -> list[Spans]:
    """Each block of lines is exactly as wide as given."""
    return [
        [
            span
            for line, width in zip(row, widths, strict=True)
            for span in fitted(line or [], width)
        ]
        for row in zip_longest(*blocks)
    ]


def at_most(lines: list[Spans], height: int) -> list[Spans]:
    """The first lines. The last ends in an ellipsis if there were more."""
    if len(lines) <= height or height < 1:
        return lines[: max(0, height)]
    return [*lines[: height - 1], [*lines[height - 1], Span(" …", QUIET)]]


def exactly(lines: list[Spans], height: int) -> list[Spans]:
    return [*lines[:height], *[[]] * (height - len(lines))]


def thin_bar(share: float, cells: int) -> str:
    """Exactly `cells` wide. Whatever is above 0 shows."""
    halves = min(2 * cells, max(round(2 * cells * share), share > 0))
    return ("━" * (halves // 2) + "╸" * (halves % 2)).ljust(cells)


def wrapped(line: Spans, width: int) -> list[Spans]:
    """Lines that break between words."""
    if width_of(line) <= width:
        return [line]
    words = (
        [Span(piece, style)]
        for text, style in line
        for word in text.split()
        for piece in chop_cells(word, max(2, width))
    )
    return flowed(words, width, " ")
