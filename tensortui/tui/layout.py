"""Which panes a terminal of some size shows, and how wide the tree is."""

from tensortui.render.tree_rows import BESIDE_A_NAME
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane

_NARROW, _LOW = 64, 20  # columns and lines that all three panes need
_BORDER = 3


def shown_panes(scene: Scene, width: int, height: int) -> set[Pane]:
    focus = scene.view.focus
    if scene.view.zoomed or width < _NARROW:
        return {focus}
    if height < _LOW or not scene.comparing:
        return {Pane.TREE, Pane.VALUES if focus is Pane.TREE else focus}
    return set(Pane)


def tree_width(scene: Scene, width: int) -> int:
    """Beside other panes. Long names get a little more."""
    usual = max(28, min(48, width * 29 // 100))
    wanted = scene.snapshot.outline.name_width + BESIDE_A_NAME + _BORDER
    return max(usual, min(wanted, width * 38 // 100))
