"""The keys that move in whichever pane has the focus."""

from dataclasses import replace

from tensortui.tui.commands import cursor, tree
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane, View


def down(scene: Scene, count: int) -> View:
    if scene.view.focus is Pane.TREE:
        return tree.down(scene, count)
    return cursor.moved(scene, lambda grid, at: grid.down(at, count))


def right(scene: Scene, count: int) -> View:
    if scene.view.focus is Pane.TREE:
        return tree.folded(scene, count > 0)
    return cursor.moved(scene, lambda grid, at: grid.right(at, count))


def page(scene: Scene, count: int) -> View:
    if scene.view.focus is Pane.TREE:
        return tree.down(scene, count * scene.room.tree)
    return cursor.turned(scene, count)


def end(scene: Scene, last: bool) -> View:
    if scene.view.focus is Pane.TREE:
        return tree.on_row(scene, len(scene.rows.rows) * last)
    return cursor.moved(scene, lambda grid, _: (grid.rows * grid.columns - 1) * last)


def enter(scene: Scene) -> View:
    return tree.folded(scene) if scene.view.focus is Pane.TREE else scene.view


def next_pane(scene: Scene, step: int) -> View:
    panes = list(Pane) if scene.comparing else [Pane.TREE, Pane.VALUES]
    return replace(scene.view, focus=panes[(panes.index(scene.view.focus) + step) % len(panes)])


def clicked(scene: Scene, pane: Pane, row: int) -> View:
    if scene.view.prompt:
        return scene.view
    return replace(tree.clicked(scene, row) if pane is Pane.TREE else scene.view, focus=pane)


def zoom(scene: Scene) -> View:
    return replace(scene.view, zoomed=not scene.view.zoomed)
