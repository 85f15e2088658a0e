"""Everything that follows from a view and a snapshot. What needs reading is asked of the jobs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tensortui.core.boxes import Box, Shape, unravel
from tensortui.core.dtypes import Array
from tensortui.core.progress import Progress
from tensortui.core.views import reshape, select
from tensortui.measure.statistics import Statistics, statistics
from tensortui.render.cells import cells, read_page
from tensortui.render.diff_lines import LINES_PER_ROW
from tensortui.render.geometry import Grid, Window
from tensortui.render.numbers import Numbers, whole_up_to
from tensortui.render.outline import Entry
from tensortui.render.sheet import Marks, Sheet, Style
from tensortui.render.spans import said, width_of
from tensortui.render.tree_rows import Rows, Sieve, visible_rows
from tensortui.tui.captions import Paragraphs, diff_caption, values_caption
from tensortui.tui.jobs import Answer, Jobs
from tensortui.tui.place import Place
from tensortui.tui.snapshot import Snapshot
from tensortui.tui.state import Pane, Room, View
from tensortui.tui.subject import Subject, subject_of

_REMOTE_STATISTICS = 1 << 20  # elements that are worth fetching only to browse


class Page(NamedTuple):
    height: int  # in lines of the grid
    window: Window
    records: Answer[list[Array]]


@dataclass(frozen=True)
class Scene:
    view: View
    snapshot: Snapshot
    room: Room
    jobs: Jobs
    comparing: bool  # there are two sides, even if only one is open yet

    @cached_property
    def entry(self) -> Entry | None:
        outline = self.snapshot.outline
        return outline.find(self.view.selected) or next(iter(outline.entries), None)

    @property
    def sieve(self) -> Sieve:
        return Sieve(self.view.filter, self.snapshot.outcome if self.view.only_differing else None)

    @cached_property
    def rows(self) -> Rows:
        """A tree that about fits is open; a longer one only around the selected tensor."""
        outline = self.snapshot.outline
        around = {group.key: True for group in outline.parents[self.entry]} if self.entry else {}
        folds = frozenset((around | dict(self.view.folds)).items())
        return visible_rows(outline, self.sieve, folds, outline.in_sequence <= self.room.tree * 1.5)

    @property
    def row(self) -> int | None:
        """The tree's cursor, unless the filter hides it."""
        parents = self.snapshot.outline.parents[self.entry] if self.entry else ()
        keys = self.view.group, self.entry and self.entry.key, *(g.key for g in parents[::-1])
        return next((self.rows.numbers[k] for k in keys if k and k in self.rows.numbers), None)

    @cached_property
    def subject(self) -> Subject | None:
        return subject_of(self.entry, self.view, self.snapshot, self.jobs) if self.entry else None

    @cached_property
    def place(self) -> Place:
        shape = self.subject.tensor.shape if self.subject else (0,)
        place = self.view.place
        return place if place and place.shape == shape else Place.start(shape)

    @cached_property
    def statistics(self) -> Answer[Statistics]:
        """Of the slice in the values pane."""
        assert self.subject
        tensor, place = self.subject.tensor, self.place
        if "://" in tensor.path and place.size > _REMOTE_STATISTICS:
            return Answer(error="statistics would fetch it all; s takes a slice")

        def work(progress: Progress) -> Statistics:
            progress.begin("statistics", place.size)
            return statistics(
                select(tensor, place.selection) if place.is_sliced else tensor, progress, map
            )

        return self.jobs.ask("statistics", (tensor, place.selection), work, place.size)

    @cached_property
    def mismatches(self) -> int | None:
        search = self.subject and self.subject.judged and self.subject.judged.search
        return (
            self.jobs.ask("count", search, search.count, search.ref.size).value if search else None
        )

    @cached_property
    def captions(self) -> dict[Pane, Paragraphs]:
        return {Pane.VALUES: values_caption(self), Pane.DIFF: diff_caption(self)}

    def height(self, pane: Pane) -> int:
        """How many lines of the grid a pane shows, below its caption and its ruler."""
        lines, each = (
            (self.room.diff, LINES_PER_ROW) if pane is Pane.DIFF else (self.room.values, 1)
        )
        caption = min(sum(map(len, self.captions[pane])), max(3, (lines - 1) // 3))
        height = max(1, (lines - 1 - caption) // each)
        if self.view.style is Style.TILES:
            return height // self.view.tile[0] * self.view.tile[0] or height
        return height

    @property
    def step(self) -> int:
        return self.view.step if self.view.style is Style.FLAT else 1

    @property
    def cursor(self) -> int:
        """Its position in the grid. With a step, the grid has the elements in step with it."""
        return self.place.position // self.step

    def with_cursor(self, position: int) -> View:
        position = position * self.step + self.place.position % self.step
        return self.view.placed(self.place.moved(position))

    @cached_property
    def sheet(self) -> Sheet:
        """For a place that has elements."""
        assert self.subject
        view, place, flat = self.view, self.place, self.view.style is Style.FLAT
        labels = (
            (range(place.position % self.step, place.size, self.step),) if flat else place.labels
        )
        grid = Grid(tuple(map(len, labels)), 1, wrap=False)
        sheet = Sheet(grid, labels, self._numbers(self.subject), view.style, view.tile)
        names = self.snapshot.names.values() if len(self.subject.sides) == 2 else ()
        lead = max((width_of(said(name)) + 1 for name in names), default=0)
        scrolling = sheet.fitted(self.room.width, lead)
        lines = self.height(Pane.VALUES if self.room.values else Pane.DIFF)
        mostly_empty = 2 * grid.rows < lines and (view.style is not Style.TILES or grid.rows == 1)
        wrap = flat or (mostly_empty if view.wrap is None else view.wrap)
        if not wrap or scrolling.grid.pieces == 1:
            return scrolling
        return replace(sheet, grid=replace(grid, wrap=True)).fitted(self.room.width, lead)

    def _numbers(self, subject: Subject) -> Numbers:
        metrics = subject.judged.metrics if subject.judged else None
        if len(subject.sides) == 1:
            largest = whole_up_to(self.statistics.value)
        else:
            largest = metrics.totals.magnitude if metrics and metrics.whole_numbers else None
        dtypes = [tensor.source.dtype for tensor in subject.sides.values()]
        return Numbers.fitting(dtypes, self.view.notation, self.view.digits, largest)

    @property
    def marks(self) -> Marks:
        place, block = self.place, self.place.block
        phase = place.position % self.step
        return Marks(
            self.cursor, _Block(block, place.shown_shape, self.step, phase) if block else ()
        )

    def page(self, pane: Pane) -> Page | None:
        """None if the pane has no numbers to show."""
        subject, place = self.subject, self.place
        if subject is None or not place.size or subject.described_only:
            return None
        has_diff = self.room.diff and len(subject.sides) == 2
        if not (has_diff if pane is Pane.DIFF else self.room.values):
            return None
        grid, height = self.sheet.grid, self.height(pane)
        window = grid.window(self.cursor, height)
        flat = self.sheet.labels if self.view.style is Style.FLAT else None

        def read(_: Progress) -> list[Array]:
            shown = place.shown(cells(subject.sides, subject.threshold))
            return read_page(
                select(reshape(shown, (place.size,)), flat) if flat else shown, grid, window
            )

        question = subject.sides, subject.threshold, place.selection, place.axes, flat, grid, window
        return Page(height, window, self.jobs.ask(pane, question, read))

    @property
    def record(self) -> Array | None:
        """The cursor's element, with rank 0."""
        page = self.page(Pane.VALUES) or self.page(Pane.DIFF)
        if page is None or page.records.value is None:
            return None
        line = self.sheet.grid.line_of(self.cursor)
        column = self.sheet.grid.positions(line, page.window.left).index(self.cursor)
        return page.records.value[page.window.lines.index(line)][column, ...]


@dataclass(frozen=True)
class _Block:
    """The positions of the grid that lie in the selected block."""

    box: Box
    shape: Shape
    step: int
    phase: int

    def __contains__(self, position: object) -> bool:
        assert isinstance(position, int)
        index = unravel(position * self.step + self.phase, self.shape)
        return all(at in indices for at, indices in zip(index, self.box, strict=True))
