"""The rows of the tree: which of them show, and how each is drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tensortui.core.boxes import shape_text
from tensortui.core.settings import name_matches
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged, Role, Verdict
from tensortui.render import summary
from tensortui.render.outline import Entry, Group, Node, NodeKey, Outline
from tensortui.render.spans import (
    DOUBT,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    fitted,
    restyled,
    shortened,
    width_of,
)

_ERROR_WIDTH = len("1.2e-10") - 1
_NAME_WIDTH = 17  # what a name gets, at least, before the bar grows
BESIDE_A_NAME = _ERROR_WIDTH + 6  # with the shortest bar


class Row(NamedTuple):
    node: Node
    depth: int
    open: bool = False


class Rows(NamedTuple):
    rows: list[Row]
    numbers: dict[NodeKey, int]


@dataclass(frozen=True)
class Sieve:
    text: str = ""  # a part of either name, or a glob
    differing_in: Outcome | None = None

    def __bool__(self) -> bool:
        return bool(self.text or self.differing_in)

    def keeps(self, entry: Entry) -> bool:
        if self.differing_in:
            judged = judged_of(entry, self.differing_in)
            if not (judged and judged.differs):
                return False
        text = self.text.casefold()
        names = [tensor.name.casefold() for tensor in entry.sides.values()] or [entry.label]
        return any(text in name or name_matches(name, text) for name in names)


def judged_of(entry: Entry, outcome: Outcome | None) -> Judged | None:
    return outcome.by_pair.get(entry.pair) if outcome and entry.pair else None


@lru_cache(maxsize=2)
def visible_rows(
    outline: Outline, sieve: Sieve, folds: frozenset[tuple[NodeKey, bool]], all_open: bool
) -> Rows:
    """`folds` tells of some groups whether they are open."""
    chosen = dict(folds)

    def walk(nodes: Sequence[Node], depth: int) -> Iterator[Row]:
        for node in nodes:
            if isinstance(node, Entry):
                if not sieve or sieve.keeps(node):
                    yield Row(node, depth)
            elif not sieve or any(map(sieve.keeps, node.entries)):
                usually = bool(sieve) or (all_open and not node.aside)
                is_open = chosen.get(node.key, usually or node.key == ("remarks", "problems"))
                yield Row(node, depth, is_open)
                yield from walk(node.children if is_open else (), depth + 1)

    rows = list(walk(outline.nodes, 0))
    return Rows(rows, {row.node.key: number for number, row in enumerate(rows)})


def row_line(
    row: Row, outcome: Outcome | None, width: int, name_width: int = 0, style: str = ""
) -> Spans:
    """`name_width` is what the tree's longest name needs. `style` marks this one."""
    node = row.node
    if isinstance(node, Group):
        judged = _worst(node, outcome)
        mark = Span("▾" if row.open else "▸", _style(judged) if judged else QUIET)
        style = f"{QUIET if node.aside else STRONG} {style}"
    else:
        judged = judged_of(node, outcome)
        mark = _mark(node, judged)
        style = f"{WORST if judged and judged.role is Role.ORIGIN else ''} {style}"
    if judged:
        right = _error(judged, width - max(_NAME_WIDTH, name_width) - BESIDE_A_NAME + 1)
        right = restyled(right, QUIET) if row.open else right
    elif isinstance(node, Entry) and len(node.sides) == 1 and width > _NAME_WIDTH + 5:
        (tensor,) = node.sides.values()
        right = [Span(f" {shortened(shape_text(tensor.shape), width // 3)} ", QUIET)]
    else:
        right = []
    left = [Span(" " * row.depth), mark, Span(" ")]
    room = width - width_of(left) - width_of(right)
    return [*left, *fitted([Span(shortened(node.label, room), style)], room), *right]


def _mark(entry: Entry, judged: Judged | None) -> Span:
    # A log lacks elements by nature, and a file only if it was cut short.
    cut_short = any(not (t.source.complete or t.line) for t in entry.sides.values())
    if entry.key[0] == "problems" or (cut_short and not (judged and judged.differs)):
        return Span("!", DOUBT)
    if judged:
        return Span(summary.MARKS[judged.verdict], _style(judged))
    return Span(" " if entry.pair else "·", QUIET)


def _style(judged: Judged) -> str:
    return WORST if judged.role is Role.ORIGIN else summary.STYLES[judged.verdict]


def _error(judged: Judged, room: int) -> Spans:
    """The error, a bar that makes the tree a plot of it, and an arrow where an error begins."""
    text, cells = summary.error_text(judged), min(8, room)
    error = 1.0 if judged.differs and not text[0].isdigit() else min(1.0, judged.error)
    if cells < 3:
        bar = summary.error_bar(error)
    else:
        # A fourth root shows f32 noise, 8-bit noise and a bug on one short scale.
        halves = max(round(2 * cells * error**0.25), error > 0)
        bar = ("━" * (halves // 2) + "╸" * (halves % 2)).ljust(cells)
    style = _style(judged)
    return [
        Span(f" {text:>{_ERROR_WIDTH}} ", style if judged.differs else QUIET),
        Span(bar, style),
        Span("◀" if judged.role is Role.ORIGIN else " ", style),
    ]


@lru_cache(maxsize=128)
def _worst(group: Group, outcome: Outcome | None) -> Judged | None:
    def badness(judged: Judged) -> tuple[bool, bool, bool, float]:
        unknown = judged.verdict is Verdict.UNKNOWN
        return judged.role is Role.ORIGIN, judged.differs, unknown, judged.error

    found = (judged_of(entry, outcome) for entry in group.entries)
    return max(filter(None, found), key=badness, default=None)
