"""The keys that move in whichever pane has the focus."""

from dataclasses import replace

from tensortui.render.brackets import position_at
from tensortui.tui.commands import cursor, tree
from tensortui.tui.layout import SENTENCE
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane, State


def down(scene: Scene, count: int) -> State:
    if scene.state.focus is Pane.TREE:
        return tree.down(scene, count)
    return cursor.moved(scene, lambda grid, at: grid.down(at, count))


def right(scene: Scene, count: int) -> State:
    if scene.state.focus is Pane.TREE:
        return tree.folded(scene, count > 0)
    return cursor.moved(scene, lambda grid, at: grid.right(at, count))


def page(scene: Scene, count: int) -> State:
    if scene.state.focus is Pane.TREE:
        return tree.down(scene, count * scene.tree_lines)
    return cursor.turned(scene, count)


def end(scene: Scene, step: int) -> State:
    last = step > 0
    if scene.state.focus is Pane.TREE:
        return tree.on_row(scene, len(scene.rows.rows) * last)
    return cursor.moved(scene, lambda grid, _: (grid.rows * grid.columns - 1) * last)


def enter(scene: Scene) -> State:
    return tree.folded(scene) if scene.state.focus is Pane.TREE else scene.state


def next_pane(scene: Scene, step: int) -> State:
    panes = list(Pane) if scene.comparing else [Pane.TREE, Pane.VALUES]
    focus = scene.state.focus
    if scene.has_one_tensor and focus is not Pane.TREE:
        panes.remove(Pane.TREE)
    return replace(scene.state, focus=panes[(panes.index(focus) + step) % len(panes)])


def clicked(scene: Scene, x: int, y: int, tree_top: int) -> State:
    for pane, rect in scene.layout.panes.items():
        if rect.holds(x, y) and not scene.state.picture:
            x, y, state = x - rect.x, y - rect.y - 1, scene.state
            if pane is Pane.TREE and 0 <= y < scene.tree_lines:
                state = tree.clicked(scene, tree_top + y)
            elif pane is not Pane.TREE and scene.has_values:
                state = _clicked_number(scene, pane, x, y)
            return replace(state, focus=pane)
    return scene.state


def _clicked_number(scene: Scene, pane: Pane, x: int, y: int) -> State:
    layout = scene.layout
    if pane is Pane.VALUES and layout.sides == 2 and x >= scene.left_width:
        x += scene.sheet.gutter - scene.left_width
    above = layout.caption if pane is Pane.VALUES else SENTENCE + (not layout.has_sidebar)
    position = position_at(scene.sheet, scene.page, x - len("│ "), y - above)
    return scene.state if position is None else scene.with_cursor(position)


def back(scene: Scene) -> State:
    """One step each time, the innermost first."""
    state, viewport = scene.state, scene.viewport
    if viewport.anchor is not None:
        return state.placed(replace(viewport, anchor=None))
    if state.zoomed:
        return replace(state, zoomed=False)
    if scene.tree_filter:
        return replace(state, filter="", only_differing=False, folds=frozenset(), group=None)
    if viewport.is_sliced:
        return state.placed(viewport.sliced(None))
    if scene.subject and scene.subject.reshaped:
        return cursor.viewed_as(scene, "")
    return state if scene.has_one_tensor else replace(state, focus=Pane.TREE)


def zoom(scene: Scene) -> State:
    return replace(scene.state, zoomed=not scene.state.zoomed)
