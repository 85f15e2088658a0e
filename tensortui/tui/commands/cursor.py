"""Moving within a tensor, and choosing a part of it."""

import re
from collections.abc import Callable
from dataclasses import replace
from math import prod

from tensortui.core.boxes import Index, unravel
from tensortui.core.errors import UsageError
from tensortui.core.selection import parse_keys, parse_selection, resolve, selection_text
from tensortui.render.geometry import Grid, clamped
from tensortui.tui.place import Place
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane, Prompt, View


def moved(scene: Scene, move: Callable[[Grid, int], int]) -> View:
    if not scene.place.size:
        return scene.view
    return scene.with_cursor(move(scene.sheet.grid, scene.cursor))


def turned(scene: Scene, pages: int) -> View:
    height = scene.height(Pane.DIFF if scene.view.focus is Pane.DIFF else Pane.VALUES)
    return moved(scene, lambda grid, at: grid.turned(at, pages, height))


def along_row(scene: Scene, column: int) -> View:
    return moved(scene, lambda grid, at: at - at % grid.columns + column % grid.columns)


def outer(scene: Scene, step: int) -> View:
    """To the next row where rows wrap, and else to the next matrix."""

    def move(grid: Grid, at: int) -> int:
        size = grid.columns if grid.lines_per_row > 1 else prod(grid.shape[-2:])
        return clamped(at // size + step, prod(grid.shape) // size) * size + at % size

    return moved(scene, move)


def at_index(scene: Scene, index: Index) -> View:
    """An index in the whole aligned tensor. A slice that lacks it is given up."""
    if place := scene.place.holding(index):
        return scene.view.placed(place)
    place = Place.start(scene.place.shape).holding(index)
    assert place
    return scene.view.placed(place).saying("that is outside the slice, so all is shown")


def parse_index(text: str, place: Place) -> Index:
    """One number counts through the whole tensor. Leading axes that are left out stay."""
    keys = parse_keys(re.sub(r"(?<=\d)\s+(?=[-+\d])", ",", text))
    if not keys and not place.shape:
        return ()
    if not keys or not all(isinstance(key, int) for key in keys):
        raise UsageError(f"{text!r} is no index; write whole numbers, such as 0, 3, 507")
    if not prod(place.shape):
        raise UsageError("this tensor has no elements")
    shape = (prod(place.shape),) if len(keys) == 1 else place.shape
    cursor = place.index if place.size else (0,) * len(shape)
    kept = cursor[: max(0, len(shape) - len(keys))]
    index = tuple(key for key in resolve((*kept, *keys), shape) if isinstance(key, int))
    return unravel(index[0], place.shape) if len(keys) == 1 else index


def ask_index(scene: Scene) -> View:
    def accept(scene: Scene, text: str) -> View:
        return at_index(scene, parse_index(text, scene.place)) if text.strip() else scene.view

    hint = f"an index in {list(scene.place.shape)}, or one flat position"
    return scene.view.asking(Prompt.pure("Go to", accept, hint=hint))


def ask_slice(scene: Scene) -> View:
    def accept(scene: Scene, text: str) -> View:
        return scene.view.placed(scene.place.sliced(parse_selection(text, scene.place.shape)))

    place = scene.place
    hint = f"of {list(place.shape)}, such as 0, :4, ::2; nothing shows all"
    current = (selection_text(place.selection, place.shape),) if place.is_sliced else ()
    return scene.view.asking(Prompt.pure("Slice", accept, hint=hint, choices=current))


def ask_axes(scene: Scene) -> View:
    def accept(scene: Scene, text: str) -> View:
        rank = len(scene.place.axes)
        axes = [int(word) for word in re.findall(r"-?\d{1,9}", text)]
        if (
            len(axes) != 2
            or not all(-rank <= a < rank for a in axes)
            or (axes[0] - axes[1]) % rank == 0
        ):
            raise UsageError(f"name two different axes from 0 to {rank - 1}: rows, then columns")
        return scene.view.placed(scene.place.showing(axes[0] % rank, axes[1] % rank))

    axes = scene.place.axes
    if len(axes) < 2:
        return scene.view.refusing("there are no two axes to choose")
    shape = [scene.place.shown_shape[axes.index(axis)] for axis in range(len(axes))]
    swapped, hint = f"{axes[-1]}, {axes[-2]}", f"rows, columns of {shape}"
    return scene.view.asking(Prompt.pure("Axes", accept, suggestion=swapped, hint=hint))


def block(scene: Scene) -> View:
    place = scene.place
    if place.anchor is not None or not place.size:
        return scene.view.placed(replace(place, anchor=None))
    focus = Pane.VALUES if scene.view.focus is Pane.TREE else scene.view.focus
    view = replace(scene.view.placed(replace(place, anchor=place.at)), focus=focus)
    return view.saying("move to the other corner; e exports the block, y copies it, v drops it")
