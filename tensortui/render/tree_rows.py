"""The rows of the tree: which of them show, and how each is drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tensortui.core.dtypes import named_dtype
from tensortui.core.settings import name_matches
from tensortui.core.tensor import Tensor
from tensortui.judge.coverage import Divergence
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged, Role, Verdict
from tensortui.render.captions import error_figure, error_size, type_text, verdict_mark
from tensortui.render.outline import Group, Item, ItemKey, Outline, TreeEntry, extension
from tensortui.render.spans import (
    CURSOR,
    DOUBT,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    fitted,
    shortened,
    thin_bar,
    width_of,
)

_FIGURE = len("0.03%")
_LONGEST_BAR = 8
_LEAST_FOR_A_NAME = 16
BESIDE_A_PAIR = len("✗ ") + 1 + _FIGURE + 1
BESIDE_A_FILE = len("✗  1x12x64x576xbf16  11 KB ")


class TreeRow(NamedTuple):
    item: Item
    label: str
    depth: int
    open: bool = False


class TreeRows(NamedTuple):
    rows: list[TreeRow]
    numbers: dict[ItemKey, int]


@dataclass(frozen=True)
class TreeFilter:
    text: str = ""  # a part of either name, or a glob
    differing_in: Outcome | None = None

    def __bool__(self) -> bool:
        return bool(self.text or self.differing_in)

    def keeps(self, entry: TreeEntry) -> bool:
        if self.differing_in:
            judged = judged_of(entry, self.differing_in)
            if not (judged.differs if judged else lone_fault(entry, self.differing_in)):
                return False
        text = self.text.casefold()
        names = [entry.label, *(tensor.name for tensor in entry.sides.values())]
        return any(text in name or name_matches(name, text) for name in map(str.casefold, names))


def judged_of(entry: TreeEntry | None, outcome: Outcome | None) -> Judged | None:
    return outcome.by_pair.get(entry.pair) if outcome and entry and entry.pair else None


def lone_fault(entry: TreeEntry, outcome: Outcome | None) -> str | None:
    """Why a tensor counts as a divergence although it has no pair."""
    if entry.pair or not (outcome and outcome.missing):
        return None
    names = {side: tensor.name for side, tensor in entry.sides.items()}
    return outcome.missing.get(Divergence(names.get("ref"), names.get("test")))


def is_fault(entry: TreeEntry, outcome: Outcome | None) -> bool:
    judged = judged_of(entry, outcome)
    return judged.role is Role.ORIGIN if judged else bool(lone_fault(entry, outcome))


@lru_cache(maxsize=2)
def visible_rows(
    outline: Outline,
    kept: TreeFilter,
    folds: frozenset[tuple[ItemKey, bool]],
    all_open: bool,
    step: int,
) -> TreeRows:
    """`folds` has the groups that were opened or closed; the others keep their default."""
    chosen = dict(folds)

    def walk(items: Sequence[Item], depth: int) -> Iterator[TreeRow]:
        for item in items:
            if isinstance(item, TreeEntry):
                entry = item.at(step)
                if not kept or kept.keeps(entry):
                    named = item.later and (entry.step != step or not outline.is_loop)
                    yield TreeRow(entry, item.label + f" (step {entry.step})" * bool(named), depth)
            elif not kept or any(kept.keeps(entry.at(step)) for entry in item.entries):
                usually = bool(kept) or (all_open and not item.aside)
                is_open = chosen.get(item.key, usually or item.key == ("remarks", "problems"))
                yield TreeRow(item, item.label, depth, is_open)
                yield from walk(item.children if is_open else (), depth + 1)

    rows = list(walk(outline.items, 0))
    return TreeRows(rows, {row.item.key: number for number, row in enumerate(rows)})


@dataclass(frozen=True)
class RowPainter:
    outcome: Outcome | None
    kept: TreeFilter
    by_files: bool
    width: int
    name_width: int  # what the tree's longest name needs
    step: int  # of a loop

    def line(self, row: TreeRow, selected: bool) -> Spans:
        item = row.item
        if isinstance(item, Group):
            judged = _worst(item, self.outcome, self.kept, self.step)
            mark = Span("▾" if row.open else "▸", verdict_mark(judged).style if judged else QUIET)
            if _has_lone_fault(item, self.outcome):
                mark = Span(mark.text, WORST)
            style = QUIET if item.aside else STRONG
            if judged and not self.by_files:
                right = [] if row.open else self._error(judged, with_mark=judged.differs)
            else:
                size = "" if item.file_size is None else f" {size_text(item.file_size):>6} "
                right = [Span(size, QUIET)]
        else:
            judged = judged_of(item, self.outcome)
            mark = _mark(item, judged, self.outcome is not None)
            style = QUIET * (not item.sides)
            if is_fault(item, self.outcome):
                mark, style = Span("✗", WORST), WORST
            if judged and not self.by_files:
                right = self._error(judged)
            else:
                tensor = None if item.pair and not self.by_files else item.sides.get(item.key[0])
                right = self._storage(tensor) if tensor else []
        left = [Span(" " * row.depth), mark, Span(" ")]
        room = self.width - width_of(left) - width_of(right)
        style = f"{style.replace(QUIET, '')} {CURSOR}" if selected else style
        return [*left, *fitted([Span(shortened(self._label(row), room), style)], room), *right]

    def _label(self, row: TreeRow) -> str:
        """Where names must be cut, their extensions go first."""
        fits = self.by_files or self.name_width + BESIDE_A_PAIR <= self.width
        if fits or isinstance(row.item, Group):
            return row.label
        return row.label.removesuffix(extension(row.item))

    def _error(self, judged: Judged, with_mark: bool = False) -> Spans:
        """The error, and a bar that makes the tree a plot of it."""
        text, (mark, style) = error_figure(judged), verdict_mark(judged)
        text = f"{mark} {text}" if with_mark else text
        figure = Span(f" {text:>{_FIGURE}} ", style if judged.differs else QUIET)
        cells = min(_LONGEST_BAR, self.width - self.name_width - BESIDE_A_PAIR - 1)
        if cells < 3:
            return [figure]
        # A fourth root shows f32 noise, 8-bit noise and a bug on one short scale.
        return [figure, Span(f"{thin_bar(error_size(judged) ** 0.25, cells)} ", style)]

    def _storage(self, tensor: Tensor) -> Spans:
        """Shape, type and size, as far as the name leaves room."""
        dtype = named_dtype(tensor.dtype)
        room = self.width - min(self.name_width, _LEAST_FOR_A_NAME) - len("✗ ")
        size = size_text(tensor.size * dtype.itemsize) if dtype else ""
        kind = f" {type_text(tensor)} "
        texts = [f"{kind}{size:>6} "] * self.by_files + [kind]
        return [Span(next((text for text in texts if len(text) <= room), ""), QUIET)]


def size_text(count: int) -> str:
    size, units = float(count), ["B", "KB", "MB", "GB", "TB"]
    while size >= 999.5 and units[1:]:
        size, units = size / 1000, units[1:]
    return f"{size:.{int(size < 9.95 and count > 999)}f} {units[0]}"


def _mark(entry: TreeEntry, judged: Judged | None, comparing: bool) -> Span:
    # A log lacks elements by nature, and a file only if it was cut short.
    cut_short = any(not (t.source.complete or t.line) for t in entry.sides.values())
    if entry.key[0] == "problems" or (cut_short and not (judged and judged.differs)):
        return Span("!", DOUBT)
    if judged:
        return verdict_mark(judged)
    return Span("·" if comparing and not entry.pair else " ", QUIET)


@lru_cache(maxsize=128)
def _has_lone_fault(group: Group, outcome: Outcome | None) -> bool:
    entries = (entry for row in group.entries for entry in (row, *row.later))
    return bool(outcome and outcome.missing) and any(lone_fault(e, outcome) for e in entries)


@lru_cache(maxsize=128)
def _worst(group: Group, outcome: Outcome | None, kept: TreeFilter, step: int) -> Judged | None:
    def badness(judged: Judged) -> tuple[bool, bool, bool, float]:
        unknown = judged.verdict is Verdict.UNKNOWN
        return judged.role is Role.ORIGIN, judged.differs, unknown, judged.error

    entries = (entry.at(step) for entry in group.entries)
    found = (judged_of(entry, outcome) for entry in entries if not kept or kept.keeps(entry))
    return max(filter(None, found), key=badness, default=None) if outcome else None
