"""The whole screen."""

from tensortui.render.geometry import scrolled
from tensortui.render.spans import Spans, exactly, fitted, side_by_side
from tensortui.tui.draw.bars import status_lines, top_lines
from tensortui.tui.draw.diff import diff_pane
from tensortui.tui.draw.tree import tree_pane
from tensortui.tui.draw.values import values_panes
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.state import Pane


class Painter:
    def __init__(self) -> None:
        self.tree_top = 0  # the first row that shows

    def lines(self, session: Session) -> list[Spans]:
        """Exactly as many as the terminal has, and exactly as wide."""
        scene, (width, height) = session.fresh_scene(), session.size
        if scene.state.picture:
            from tensortui.tui.draw.pictures import picture_lines  # the first screen needs none

            lines = picture_lines(scene)
        else:
            scene.jobs.cancel("picture")
            lines = [*top_lines(session), *self._panes(scene)]
        status = status_lines(scene, session.prompt)[-height:]
        return [fitted(line, width) for line in exactly(lines, height - len(status)) + status]

    def _panes(self, scene: Scene) -> list[Spans]:
        panes, focus = scene.layout.panes, scene.state.focus
        left, right, left_width = [], [], 0
        if rect := panes.get(Pane.TREE):
            rows, left_width = len(scene.rows.rows), rect.width
            self.tree_top = scrolled(self.tree_top, scene.row or 0, scene.tree_lines, rows)
            left = tree_pane(scene, self.tree_top).drawn(
                rect.width, rect.height, focus is Pane.TREE
            )
        if Pane.VALUES in panes:
            right = values_panes(scene)
        if rect := panes.get(Pane.DIFF):
            right += diff_pane(scene).drawn(rect.width, rect.height, focus is Pane.DIFF)
        return side_by_side([left, right], [left_width, scene.size[0] - left_width])
