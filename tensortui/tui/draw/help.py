"""Every key, and what the marks mean."""

from itertools import zip_longest

from tensortui.render.spans import (
    ACCENT,
    DOUBT,
    GOOD,
    INHERITED,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    fitted,
    joined,
    styled,
    width_of,
)
from tensortui.tui.keys import SECTIONS

_MARKS = [
    ("= ~", GOOD, "Equal; close"),
    ("✗", WORST, "A fault: an error begins here"),
    ("↳", INHERITED, "Differs after a fault"),
    ("? !", DOUBT, "Not compared; not read whole"),
    ("*", WORST, "A mismatched element"),
    ("·", QUIET, "Unknown; without a counterpart"),
]


def help_lines(width: int) -> list[Spans]:
    rows = {
        title: [(" ".join(c.label for c in row.commands), ACCENT, row.text) for row in section]
        for title, section in SECTIONS.items()
    }
    blocks = [_block(title, rows) for title, rows in (rows | {"Marks": _MARKS}).items()]
    return _in_columns(blocks, width)[:-1]  # each block ends in an empty line


def _block(title: str, rows: list[tuple[str, str, str]]) -> list[Spans]:
    width = max(len(label) for label, _, _ in rows)
    lines = [[Span(f"{label:<{width}}  ", style), Span(text)] for label, style, text in rows]
    return [styled(title, STRONG), *lines, []]


def _in_columns(blocks: list[list[Spans]], width: int) -> list[Spans]:
    """As many columns as fit, of about one length."""
    total = sum(map(len, blocks))
    for count in 4, 3, 2, 1:
        columns: list[list[Spans]] = [[] for _ in range(count)]
        for block in blocks:
            middle = sum(map(len, columns)) + len(block) // 2
            columns[middle * count // total] += block
        widths = [max(map(width_of, column), default=0) for column in columns]
        if sum(widths) + 2 * (count - 1) <= width:
            break
    return [
        joined(fitted(line or [], cells) for line, cells in zip(row, widths, strict=True))
        for row in zip_longest(*columns)
    ]
