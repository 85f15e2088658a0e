"""The tree of dumps."""

from tensortui.render.spans import ACCENT, QUIET, STRONG, Span, joined, styled
from tensortui.render.tree_rows import RowPainter
from tensortui.tui.draw.frame import TAB, Framed
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane


def tree_pane(scene: Scene, top: int) -> Framed:
    (width, height), state = scene.layout.panes[Pane.TREE].inside, scene.state
    rows, cursor, outcome = scene.rows.rows, scene.row, scene.snapshot.outcome
    painter = RowPainter(
        outcome, scene.tree_filter, state.by_files, width, scene.outline.name_width, scene.loop_step
    )
    shown = enumerate(rows[top : top + height], top)
    lines = [painter.line(row, number == cursor) for number, row in shown]
    if not rows and scene.snapshot.complete:
        lines = [styled("no match" if scene.tree_filter else "no tensors yet", QUIET)]
    now, other = ("Files", "layers") if state.by_files else ("Layers", "files")
    now = f"Step {scene.loop_step}" if scene.outline.is_loop else now
    filters = [f"/{state.filter}" * bool(state.filter), "differing" * state.only_differing]
    count = f"{(cursor or 0) + 1:,} of {len(rows):,}" if len(rows) > height else ""
    return Framed(
        lines,
        styled(f" {now} ", TAB if state.focus is Pane.TREE else STRONG),
        [Span("F", ACCENT), Span(f" {other}", QUIET)],
        joined(styled(text, ACCENT) for text in filters if text),
        styled(count, QUIET) if count else [],
    )
