"""The panes of values: one side, or both next to each other."""

from dataclasses import replace
from functools import lru_cache

from tensortui.core.boxes import shape_text
from tensortui.core.dtypes import Array
from tensortui.core.selection import selection_text
from tensortui.core.tensor import Tensor
from tensortui.render import captions
from tensortui.render.brackets import page_lines
from tensortui.render.differences import difference_cells
from tensortui.render.numbers import Notation
from tensortui.render.outline import file_name
from tensortui.render.sheet import MISMATCH, Arrangement, Cell, Sheet
from tensortui.render.spans import (
    ACCENT,
    BAD,
    DOUBT,
    QUIET,
    STRONG,
    Span,
    Spans,
    exactly,
    flowed,
    joined,
    shortened,
    side_by_side,
    styled,
    width_of,
    wrapped,
)
from tensortui.tui.draw.frame import TAB, Framed
from tensortui.tui.jobs import Result
from tensortui.tui.layout import BORDER
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane
from tensortui.tui.subject import Subject


def values_panes(scene: Scene) -> list[Spans]:
    rect, subject = scene.layout.panes[Pane.VALUES], scene.subject
    focused = scene.state.focus is Pane.VALUES
    if subject is None:
        remark = wrapped(styled(scene.entry.remark, DOUBT), rect.inside[0]) if scene.entry else []
        title = styled(" Values ", TAB if focused else STRONG)
        return Framed(remark, title).drawn(rect.width, rect.height, focused)
    widths = {subject.side: rect.width}
    if scene.layout.sides == 2:
        widths = {"ref": (left := scene.left_width), "test": rect.width - left}
    panes = [
        _pane(scene, subject, side, width - BORDER).drawn(width, rect.height, focused)
        for side, width in widths.items()
    ]
    return side_by_side(panes, list(widths.values()))


def numbers(scene: Scene, sheet: Sheet, side: str | None, width: int) -> list[Spans]:
    """The page of one side, or else of the differences."""
    if scene.records.error:
        return wrapped(styled(f"{scene.records.error} (r retries)", DOUBT), width)
    if scene.records.value is None:
        return [styled("reading…", QUIET)]
    marked = side == "test" or scene.layout.sides == 1
    cells = _cells(scene.records, sheet, side, marked, scene.state.relative)
    return list(page_lines(sheet, scene.page, cells, scene.highlight))[-scene.layout.grid[1] :]


@lru_cache(maxsize=3)  # the panes of one screen, while only the cursor moves
def _cells(
    records: Result[list[Array]], sheet: Sheet, side: str | None, marked: bool, relative: bool
) -> list[list[Cell]]:
    if side is None:
        return [difference_cells(sheet.numbers, line, relative) for line in records.value or ()]
    return [sheet.value_cells(line, side, marked) for line in records.value or ()]


def _pane(scene: Scene, subject: Subject, side: str, width: int) -> Framed:
    stored, layout = scene.stored(side), scene.layout
    label = scene.names[side] if scene.comparing else "Values"
    chosen = side == subject.side
    style = TAB if chosen and scene.state.focus is Pane.VALUES else f"{STRONG} {ACCENT * chosen}"
    pair = scene.entry.pair if scene.entry and side == "test" else None
    name = " + ".join(pair.members[1]) if pair and pair.joined else file_name(stored)
    name = shortened(name, width - len(label) - 3)
    pane = Framed([], [*styled(f" {label} ", style), Span(" " * (style == TAB) + f"{name} ")])
    if subject.described_only:
        return replace(pane, lines=description(scene, side, width))
    lines, left_out = _caption(scene, subject, side, width)
    is_right = layout.sides == 2 and side == "test"
    modes = [] if is_right else [styled(mode, ACCENT) for mode in _modes(scene, subject) if mode]
    pane.bottom_left = joined([*modes, *left_out])
    if not scene.has_values:
        return replace(pane, lines=[*lines, styled("[]")])
    sheet = replace(scene.sheet, gutter=0) if is_right else scene.sheet
    body = numbers(scene, sheet, side, width)
    page, pages = sheet.grid.number_of(scene.page)
    if pages > 1 and (is_right or layout.sides == 1):
        pane.bottom_right = styled(f"page {page:,} of {pages:,}", QUIET)
    return replace(pane, lines=[*lines, *body])


def description(scene: Scene, side: str, width: int) -> list[Spans]:
    """Of a tensor that an op log describes. Parts that differ from the other side are marked."""
    assert scene.entry
    parts = {
        name: [styled(captions.type_text(t)), *captions.stride_parts(t), *captions.op_parts(t)]
        for name, t in scene.entry.sides.items()
    }
    judged = scene.subject.judged if scene.subject else None
    lines = []
    for part in filter(None, parts[side]):
        differs = judged and judged.differs and any(part not in others for others in parts.values())
        lines += wrapped(
            [*part[:-1], Span(f"{part[-1].text}{MISMATCH}", BAD)] if differs else part, width
        )
    return [*lines, styled(shortened(captions.location(scene.entry.sides[side]), width), QUIET)]


def _caption(
    scene: Scene, subject: Subject, side: str, width: int
) -> tuple[list[Spans], list[Spans]]:
    """Its lines, and the parts that must show although they found no room in them."""
    stored, height = scene.stored(side), scene.layout.caption
    parts, left_out = _layout_parts(scene, subject, side, width), []
    if width_of(joined(parts[:2])) > width and parts[1:]:  # the strides stay here
        left_out.append(parts.pop(0))
    while width_of(joined(parts)) > width and parts[1:]:
        left_out.append(parts.pop())
    first = joined(parts)
    result = scene.statistics(side)
    warnings = (
        list(captions.warning_parts(result.value, scene.viewport.size, stored.masked))
        if result.value
        else []
    )
    warnings += [styled(note, DOUBT) for note in stored.notes]
    status = result.error or scene.jobs.status(f"statistics of {side}")
    figures = captions.statistics_parts(result.value) if result.value else [styled(status, QUIET)]
    second = exactly(flowed([*warnings, *figures], width), len(flowed(warnings, width)) or 1)
    path = styled(shortened(captions.location(stored), width), QUIET)
    third = flowed([*captions.op_parts(stored), path], width)
    return exactly([first, *second, *third], height), (warnings if height == 1 else []) + left_out


def _layout_parts(scene: Scene, subject: Subject, side: str, width: int) -> list[Spans]:
    """Of the tensor as it is stored, or of the user's slice of just that."""
    assert scene.entry
    tensor: Tensor = scene.stored(side)
    if subject.sides[side] is tensor:
        tensor = scene.viewport.shown(tensor)
    judged = subject.baseline if subject.as_baseline else subject.judged
    steps = judged.aligned.steps if judged and not subject.raw else ()
    steps = tuple(step for step in steps if step != "unit-axes" and side == "test")
    aligned = styled(f"aligned: {', '.join(steps)}", ACCENT) if steps else []
    series = (
        scene.entry.pair.tokens.series if scene.entry.pair and scene.entry.pair.tokens else None
    )
    if series and (count := len(series[side == "test"].pieces)) > 1:
        aligned = joined([styled(f"{count:,} steps joined", ACCENT), aligned])
    if more := scene.entry.sides[side].size - scene.stored(side).size:
        how = "shown repeated" if more > 0 else "a part is shown"
        aligned = aligned if subject.as_baseline else joined([styled(how, ACCENT), aligned])
    header = captions.memref_header(tensor)
    if (
        scene.layout.sides == 1
        and width_of(joined([header, aligned])) + len(tensor.dtype) + 2 <= width
    ):
        parts = [joined([styled(tensor.dtype), header]), aligned]
    else:
        parts = [styled(captions.type_text(tensor)), *captions.stride_parts(tensor), aligned]
    return [part for part in parts if part]


def _modes(scene: Scene, subject: Subject) -> list[str]:
    """Labels for the ways in which the user has changed the view."""
    state, viewport = scene.state, scene.viewport
    arrangements = {
        Arrangement.FLAT: f"flat, step {state.step}",
        Arrangement.TILES: "tiles {}x{}".format(*state.tile),
    }
    return [
        "raw" * subject.raw,
        "corrected" * subject.corrected,
        f"as {shape_text(viewport.shape)}" * subject.reshaped,
        f"[{selection_text(viewport.selection, viewport.shape)}]" * viewport.is_sliced,
        f"axes {', '.join(map(str, viewport.axes))}" * viewport.is_transposed,
        arrangements.get(state.arrangement, ""),
        "hex" * (state.notation is Notation.HEX),
    ]
