"""The two panes of numbers: one side's values, and the diff."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from tensortui.core.dtypes import Array
from tensortui.core.selection import selection_text
from tensortui.render.brackets import value_lines
from tensortui.render.diff_lines import LINES_PER_ROW, diff_lines
from tensortui.render.geometry import Window
from tensortui.render.numbers import Notation
from tensortui.render.sheet import MISMATCH, Style
from tensortui.render.spans import (
    ACCENT,
    DOUBT,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    abridged,
    joined,
    said,
    shortened,
    wrapped,
)
from tensortui.render.summary import pair_name
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane
from tensortui.tui.widgets.frame import Content, Framed


class _Numbers(Framed):
    def paged(
        self, scene: Scene, each: int, draw: Callable[[Window, list[Array]], Iterable[Spans]]
    ) -> Content:
        """A caption, a ruler and a page, on which a line of the grid takes `each` lines."""
        (width, height), page = self.inside, scene.page(self.pane)
        caption = scene.captions[self.pane]
        if page is None:
            empty = scene.subject and not scene.place.size
            return Content([*abridged(caption, height - 1), said("[]" if empty else "")])
        if page.records.value is not None:
            body = [scene.sheet.ruler(page.window), *draw(page.window, page.records.value)][
                -height:
            ]
        elif page.records.error:
            body = wrapped(said(f"{page.records.error} (r retries)", DOUBT), width)
        else:
            body = [said("reading…", QUIET)]
        rows = min(page.height, scene.sheet.grid.lines)
        head = abridged(caption, height - max(len(body), 1 + each * rows))
        count = "page {:,} of {:,}".format(*scene.sheet.grid.page(scene.cursor, page.height))
        return Content([*head, *body], tally=said(count, QUIET))


class ValuesPane(_Numbers):
    def __init__(self) -> None:
        super().__init__(Pane.VALUES)

    def content(self, scene: Scene) -> Content:
        subject = scene.subject
        if subject is None:
            return Content(abridged(scene.captions[self.pane], self.inside[1]))
        content = self.paged(
            scene,
            1,
            lambda window, page: value_lines(scene.sheet, window, page, subject.side, scene.marks),
        )
        name = said(shortened(subject.tensor.name, self.inside[0] - 12), STRONG)
        side = said(scene.snapshot.names[subject.side], ACCENT) if scene.comparing else []
        return replace(
            content,
            title=joined([side, name], " "),
            corner=said(subject.tensor.dtype),
            note=joined(said(mode, ACCENT) for mode in _modes(scene) if mode),
        )


def _modes(scene: Scene) -> list[str | None]:
    """What is not as it was at the start."""
    view, place, subject = scene.view, scene.place, scene.subject
    styles = {Style.FLAT: f"flat, step {view.step}", Style.TILES: "tiles {}x{}".format(*view.tile)}
    return [
        "raw" if subject and subject.raw else None,
        "corrected" if subject and subject.corrected and subject.side == "test" else None,
        f"[{selection_text(place.selection, place.shape)}]" if place.is_sliced else None,
        f"axes {', '.join(map(str, place.axes))}" if place.is_transposed else None,
        styles.get(view.style),
        "hex" if view.notation is Notation.HEX else None,
    ]


class DiffPane(_Numbers):
    def __init__(self) -> None:
        super().__init__(Pane.DIFF)

    def content(self, scene: Scene) -> Content:
        pair, names = scene.entry and scene.entry.pair, scene.snapshot.names
        content = self.paged(
            scene,
            LINES_PER_ROW,
            lambda window, page: diff_lines(scene.sheet, window, page, names, scene.marks),
        )
        threshold = scene.subject and scene.subject.threshold
        return replace(
            content,
            title=said(shortened(pair_name(*pair.names), self.inside[0] - 10)) if pair else [],
            note=[Span(f"{MISMATCH} ", WORST), *said(str(threshold), QUIET)] if threshold else [],
        )
