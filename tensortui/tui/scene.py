"""Everything that follows from a state and a snapshot. What needs reading is asked of the jobs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tensortui.core.boxes import Box, Index, Shape, unravel
from tensortui.core.dtypes import Array
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, select
from tensortui.explain.analysis import Analysis
from tensortui.measure.search import MismatchCounts
from tensortui.measure.statistics import Statistics, statistics
from tensortui.render.elements import elements, read_page
from tensortui.render.geometry import Grid, Page
from tensortui.render.numbers import (
    USUAL_DIGITS,
    NumberFormat,
    telling_digits,
    telling_places,
    whole_up_to,
)
from tensortui.render.outline import ItemKey, Outline, TreeEntry
from tensortui.render.sheet import Arrangement, Highlight, Sheet
from tensortui.render.spans import styled, wrapped
from tensortui.render.tokens import token_text
from tensortui.render.tree_rows import (
    BESIDE_A_FILE,
    BESIDE_A_PAIR,
    TreeFilter,
    TreeRows,
    visible_rows,
)
from tensortui.run.generation import Generation
from tensortui.tui.jobs import LARGE, Jobs, Result
from tensortui.tui.layout import BORDER, ScreenLayout, lay_out
from tensortui.tui.snapshot import Snapshot
from tensortui.tui.state import Pane, State
from tensortui.tui.subject import Subject, subject_of
from tensortui.tui.viewport import Viewport

_REMOTE_STATISTICS = 1 << 20  # elements that are worth fetching only to browse
_BAR_FROM = 130  # columns, from which the tree asks for room for its bars
_BAR = 9
_LONGEST_HEADLINE = 3  # lines


@dataclass(frozen=True)
class Scene:
    state: State
    snapshot: Snapshot
    size: tuple[int, int]  # of the terminal
    jobs: Jobs
    comparing: bool  # there are two sides, even if only one is open yet

    @property
    def outline(self) -> Outline:
        trees = self.snapshot.trees
        return trees.arrange_by_files() if self.state.by_files else trees.by_layers

    @cached_property
    def entry(self) -> TreeEntry | None:
        entries = self.outline.entries
        first = next((entry for entry in entries if entry.sides), entries[0] if entries else None)
        return self.outline.find(self.state.selected) or first

    def find(self, key: ItemKey | None) -> TreeEntry | None:
        """By files a pair has an entry under each side; this is the one of the chosen side."""
        entry, side = self.outline.find(key), self.state.side
        if entry and entry.pair and self.state.by_files:
            return self.outline.find((side, entry.sides[side].name))
        return entry

    @cached_property
    def subject(self) -> Subject | None:
        entry, outcome = self.entry, self.snapshot.outcome
        return subject_of(entry, self.state, outcome, self.jobs) if entry else None

    @property
    def names(self) -> dict[str, str]:
        """Of the sides as they are shown."""
        swapped = self.subject and self.subject.as_baseline
        return self.snapshot.names | ({"test": "baseline"} if swapped else {})

    def stored(self, side: str) -> Tensor:
        """The tensor behind a pane, before it was cut, repeated or aligned."""
        assert self.entry and self.subject
        if side == "test" and self.subject.as_baseline and self.subject.baseline:
            return self.subject.baseline.pair.test
        tensor, pair = self.entry.sides[side], self.entry.pair
        if pair and pair.recipe and not pair.joined:
            return self.snapshot.dumps[side].get(tensor.name, tensor)
        return tensor

    @cached_property
    def layout(self) -> ScreenLayout:
        beside = BESIDE_A_PAIR + _BAR * (self.size[0] > _BAR_FROM)
        beside = BESIDE_A_FILE if self.state.by_files or not self.comparing else beside
        tree = 0 if self.has_one_tensor else self.outline.name_width + beside + BORDER
        sides = len(self.subject.sides) if self.subject else 1
        # A pass has no short form: what it assumed or left out must show.
        headline = "" if self.snapshot.first else self.snapshot.headline
        top = min(_LONGEST_HEADLINE, len(wrapped(styled(f"= {headline}"), self.size[0] - 2)))
        return lay_out(self.state, self.size, top, tree, sides, self.comparing)

    @property
    def left_width(self) -> int:
        """Of two panes of values, the left has the labels of the rows as well."""
        gutter = self.sheet.gutter if self.has_values else 0
        return (self.layout.panes[Pane.VALUES].width + gutter) // 2

    # The tree

    @property
    def has_one_tensor(self) -> bool:
        """One tensor or pair and nothing else. The tree is then hidden, until `F` is pressed."""
        as_opened = self.snapshot.complete and self.state.by_files != self.comparing
        return as_opened and len(self.snapshot.trees.by_layers.entries) == 1

    @property
    def tree_filter(self) -> TreeFilter:
        differing_in = self.snapshot.outcome if self.state.only_differing else None
        return TreeFilter(self.state.filter, differing_in)

    @property
    def tree_lines(self) -> int:
        return max(1, self.size[1] - self.layout.top - 2 - self.layout.status)

    @property
    def folds(self) -> frozenset[tuple[ItemKey, bool]]:
        """The user's, and the groups around the selected tensor. Files start at their top level."""
        state, outline = self.state, self.outline
        parents = outline.parents[self.entry] if self.entry else ()
        if state.by_files and state.selected is None and len(outline.items) > 1:
            parents = ()
        return frozenset(({group.key: True for group in parents} | dict(state.folds)).items())

    @cached_property
    def rows(self) -> TreeRows:
        """A tree that about fits is open; a longer one only around the selected tensor."""
        outline = self.outline
        fits = outline.in_sequence <= self.tree_lines
        return visible_rows(outline, self.tree_filter, self.folds, fits, self.loop_step)

    @property
    def loop_step(self) -> int:
        """The step that the tree shows of a loop."""
        own, last = (self.entry and self.entry.step) or 0, self.state.loop_step
        return own if last is None or self.entry in self.outline.looped else last

    @property
    def row(self) -> int | None:
        """The tree's cursor, unless the filter hides it."""
        parents = self.outline.parents[self.entry] if self.entry else ()
        keys = self.state.group, self.entry and self.entry.key, *(g.key for g in parents[::-1])
        return next((self.rows.numbers[k] for k in keys if k and k in self.rows.numbers), None)

    # The selected tensor

    @cached_property
    def viewport(self) -> Viewport:
        shape = self.subject.tensor.shape if self.subject else (0,)
        viewport = self.state.viewport
        return viewport if viewport and viewport.shape == shape else Viewport.start(shape)

    @property
    def has_values(self) -> bool:
        return bool(self.subject and self.viewport.size and not self.subject.described_only)

    @property
    def index(self) -> Index:
        """The cursor in the whole tensor; its first element while the slice is empty."""
        return self.viewport.index if self.viewport.size else (0,) * len(self.viewport.shape)

    @property
    def generation(self) -> Generation | None:
        return self.snapshot.comparison.plan.generation if self.snapshot.comparison else None

    @property
    def token(self) -> int | None:
        """The position that the user has chosen, or else the cursor's."""
        if self.state.token is None and self.subject and (tokens := self.subject.tokens):
            return int(tokens.positions[self.index[tokens.axis]])
        return self.state.token

    def token_words(self, position: int) -> str:
        """`token 8 " he"`: with its text once the vocabulary has been read."""
        generation, outcome = self.generation, self.snapshot.outcome
        assert generation and outcome
        words, ids = f"{generation.unit} {position}", generation.ids
        if ids is None or position >= len(ids):
            return words
        read = self.jobs.ask("vocabulary", generation, lambda _: token_text(-1, outcome), LARGE + 1)
        return f"{words} {token_text(int(ids[position]), outcome)}" if read.value else words

    def statistics(self, side: str) -> Result[Statistics]:
        """Of one side's slice. A large tensor is read only for the chosen side."""
        assert self.subject
        tensor, viewport = self.subject.sides[side], self.viewport
        if "://" in tensor.path and viewport.size > _REMOTE_STATISTICS:
            return Result(error="statistics would fetch it all; s takes a slice")
        if viewport.size > LARGE and side != self.subject.side:
            self.jobs.cancel(f"statistics of {side}")
            return Result(error="t reads this side's statistics")

        def work(progress: Progress) -> Statistics:
            progress.begin("statistics", viewport.size)
            part = select(tensor, viewport.selection) if viewport.is_sliced else tensor
            return statistics(part, progress, map)

        question = tensor, viewport.selection
        return self.jobs.ask(f"statistics of {side}", question, work, viewport.size)

    @cached_property
    def mismatches(self) -> MismatchCounts | None:
        search = self.subject.search if self.subject else None
        if search is None:
            return None
        return self.jobs.ask("mismatches", search, search.locate, search.ref.size).value

    @property
    def notes(self) -> list[str]:
        """What the report says of a pair after its findings. That takes more reading."""
        judged, outcome = self.subject and self.subject.judged, self.snapshot.outcome
        if not (judged and judged.differs and outcome and outcome.finished):
            return []

        def work(progress: Progress) -> list[str]:
            return Analysis(outcome, every=True, progress=progress).notes(judged)

        return self.jobs.ask("notes", judged, work).value or []

    # Its page. These are for a scene that has values.

    @property
    def step(self) -> int:
        return self.state.step if self.state.arrangement is Arrangement.FLAT else 1

    @property
    def cursor(self) -> int:
        """Its position in the grid, which with a step of N has only every Nth element."""
        return self.viewport.position // self.step

    def with_cursor(self, position: int, page: Page | None = None) -> State:
        position = position * self.step + self.viewport.position % self.step
        corner = (page or self.page).corner
        return self.state.placed(replace(self.viewport.moved(position), corner=corner))

    @cached_property
    def sheet(self) -> Sheet:
        state, viewport, (width, lines) = self.state, self.viewport, self.layout.grid
        flat = state.arrangement is Arrangement.FLAT
        in_step = range(viewport.position % self.step, viewport.size, self.step)
        labels, form = ((in_step,), None) if flat else (viewport.labels, viewport.index_form)
        grid = Grid(tuple(map(len, labels)), 1, wrap=False)
        unfitted = Sheet(grid, labels, self.number_format, state.arrangement, state.tile, form)
        sheet = unfitted.fitted(width, self.layout.sides)
        if sheet.grid.pieces == 1:
            return sheet
        if flat or (grid.rows == 1 if state.wrap is None else state.wrap):
            return replace(unfitted, grid=replace(grid, wrap=True)).fitted(width, self.layout.sides)
        spaced = (lines + 1) // (grid.rows + 2) > 1
        bands = max(1, (lines + spaced) // (grid.rows + 1 + spaced))
        grid = replace(grid, per_line=min(grid.columns, bands * sheet.band))
        return replace(sheet, grid=grid, spaced=spaced)

    @cached_property
    def number_format(self) -> NumberFormat:
        assert self.subject
        subject, metrics, state = self.subject, self.subject.metrics, self.state
        # Against a side that is all NaN, nothing is known of the other's numbers.
        whole = metrics and metrics.whole_numbers and metrics.finite
        largest = metrics.totals.magnitude if metrics and whole else None
        if len(subject.sides) == 1:
            largest = whole_up_to(self.statistics(subject.side).value)
        digits, before_point = USUAL_DIGITS, 2
        if subject.search and metrics and metrics.row_scale.size:
            typical, threshold = float(np.median(metrics.row_scale)), subject.search.threshold
            level = max(threshold.level, threshold.rtol, threshold.atol / (typical or 1))
            if subject.judged and subject.judged.differs:  # a gross error needs few digits
                level = max(level, metrics.error / 100)
            digits, before_point = telling_digits(typical, level), telling_places(typical)
        dtypes = [tensor.source.dtype for tensor in subject.sides.values()]
        digits = state.digits or digits
        return NumberFormat.fitting(dtypes, state.notation, digits, largest, before_point)

    @cached_property
    def page(self) -> Page:
        grid, state, height = self.sheet.grid, self.state, max(1, self.layout.grid[1] - 1)
        if grid.lines > height > 1 and state.arrangement is Arrangement.BRACKETS:
            height -= 1  # for the closing brackets
        elif state.arrangement is Arrangement.TILES:
            height = height // state.tile[0] * state.tile[0] or height
        return grid.page(self.cursor, height, self.viewport.corner)

    @cached_property
    def records(self) -> Result[list[Array]]:
        """Of each line of the page."""
        assert self.subject
        subject, viewport, grid, page = self.subject, self.viewport, self.sheet.grid, self.page
        threshold = subject.search.threshold if subject.search else None
        flat = self.sheet.labels if self.state.arrangement is Arrangement.FLAT else None

        def read(_: Progress) -> list[Array]:
            shown = viewport.shown(elements(subject.all_sides, threshold))
            shown = select(reshape(shown, (viewport.size,)), flat) if flat else shown
            return read_page(shown, grid, page)

        question = subject.all_sides, threshold, viewport.selection, viewport.axes, flat, grid, page
        return self.jobs.ask("page", question, read)

    @property
    def record(self) -> Array | None:
        """The cursor's element, with rank 0."""
        if self.layout.panes.keys() == {Pane.TREE} or self.records.value is None:
            return None
        line = self.sheet.grid.line_of(self.cursor)
        column = self.sheet.grid.positions(line, self.page.left).index(self.cursor)
        return self.records.value[self.page.lines.index(line)][column, ...]

    @property
    def highlight(self) -> Highlight:
        viewport, box = self.viewport, self.viewport.block
        phase = viewport.position % self.step
        block = _SelectedBlock(box, viewport.shown_shape, self.step, phase) if box else ()
        return Highlight(self.cursor, block)


@dataclass(frozen=True)
class _SelectedBlock:
    """Its positions in the grid."""

    box: Box
    shape: Shape
    step: int
    phase: int

    def __contains__(self, position: object) -> bool:
        assert isinstance(position, int)
        index = unravel(position * self.step + self.phase, self.shape)
        return all(at in indices for at, indices in zip(index, self.box, strict=True))
