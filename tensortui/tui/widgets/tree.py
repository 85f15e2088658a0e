"""The tree of dumps."""

from tensortui.render.geometry import scrolled
from tensortui.render.spans import ACCENT, CURSOR, QUIET, joined, said
from tensortui.render.tree_rows import row_line
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane
from tensortui.tui.widgets.frame import Content, Framed


class TreePane(Framed):
    def __init__(self) -> None:
        super().__init__(Pane.TREE)
        self.top = 0

    def content(self, scene: Scene) -> Content:
        (width, height), rows, cursor, view = self.inside, scene.rows.rows, scene.row, scene.view
        self.top = scrolled(self.top, cursor or 0, height, len(rows))
        outcome, name_width = scene.snapshot.outcome, scene.snapshot.outline.name_width
        lines = [
            row_line(row, outcome, width, name_width, CURSOR if number == cursor else "")
            for number, row in enumerate(rows[self.top : self.top + height], self.top)
        ]
        if not rows and scene.snapshot.complete:
            lines = [said("no match" if scene.sieve else "no tensors yet", QUIET)]
        filters = [f"/{view.filter}" * bool(view.filter), "differing" * view.only_differing]
        count = f"{(cursor or 0) + 1:,} of {len(rows):,}" if len(rows) > height else ""
        return Content(
            lines,
            joined(said(text, ACCENT) for text in filters if text),
            said("error", QUIET) if outcome and outcome.judged else [],
            tally=said(count, QUIET) if count else [],
        )
