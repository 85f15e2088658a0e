"""Moving within a tensor, and choosing a part of it."""

import re
from collections.abc import Callable
from dataclasses import replace
from math import prod

from tensortui.core.boxes import MAX_RANK, Shape, ravel
from tensortui.core.errors import UsageError
from tensortui.core.selection import parse_selection, selection_text
from tensortui.render.geometry import Grid, clamped
from tensortui.render.sheet import Arrangement
from tensortui.tui.navigation import at_index, flat_index, index_keys, whole_index
from tensortui.tui.prompt import Prompt
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.state import Pane, State
from tensortui.tui.viewport import Viewport


def moved(scene: Scene, move: Callable[[Grid, int], int]) -> State:
    if not scene.has_values:
        return scene.state
    return scene.with_cursor(move(scene.sheet.grid, scene.cursor))


def turned(scene: Scene, step: int) -> State:
    if not scene.has_values:
        return scene.state
    page, position = scene.sheet.grid.turned(scene.page, scene.cursor, step)
    return scene.with_cursor(position, page)


def along_row(scene: Scene, step: int) -> State:
    return moved(scene, lambda grid, at: at - at % grid.columns + (grid.columns - 1) * (step > 0))


def outer(scene: Scene, step: int) -> State:
    """To the next row where rows wrap, and else to the next matrix."""

    def move(grid: Grid, at: int) -> int:
        size = grid.columns if grid.lines_per_row > 1 else prod(grid.shape[-2:])
        return clamped(at // size + step, prod(grid.shape) // size) * size + at % size

    return moved(scene, move)


def ask_index(session: Session) -> None:
    def accept(text: str) -> None:
        session.state = _gone_to(session.scene, text.strip())

    hint = f"an index in {list(session.scene.viewport.shape)}, or its start; @N counts through all"
    session.ask(Prompt("Go to", accept, hint=hint))


def _gone_to(scene: Scene, text: str) -> State:
    """As in a row's label and in a slice, the numbers are those of the first axes."""
    shape, viewport = scene.viewport.shape, scene.viewport
    if not (keys := index_keys(text.removeprefix("@"), shape)):
        return scene.state
    if len(keys) == 1 and scene.state.arrangement is Arrangement.FLAT and viewport.size:
        return at_index(
            scene, replace(viewport, at=flat_index(keys[0], viewport.shown_shape)).index
        )
    beyond = isinstance(keys[0], int) and keys[0] >= (shape or (0,))[0]
    if len(keys) == 1 and (text.startswith("@") or beyond):
        return at_index(scene, flat_index(keys[0], shape))
    return at_index(scene, whole_index(keys, shape, scene.index))


def ask_slice(session: Session) -> None:
    def accept(text: str) -> None:
        viewport = session.scene.viewport
        session.state = session.state.placed(viewport.sliced(parse_selection(text, viewport.shape)))

    viewport = session.scene.viewport
    hint = f"of {list(viewport.shape)}, such as 0, :4, ::2; leave it empty for all"
    current = selection_text(viewport.selection, viewport.shape)
    session.ask(Prompt("Slice", accept, hint=hint, choices=(current,) * viewport.is_sliced))


def ask_axes(session: Session) -> None:
    def accept(text: str) -> None:
        viewport = session.scene.viewport
        rank, axes = len(viewport.axes), [int(word) for word in re.findall(r"-?\d{1,9}", text)]
        if len(axes) != 2 or len({axis % rank for axis in axes if -rank <= axis < rank}) != 2:
            raise UsageError(f"name two different axes from 0 to {rank - 1}: rows, then columns")
        session.state = session.state.placed(viewport.showing(axes[0] % rank, axes[1] % rank))

    viewport = session.scene.viewport
    if len(axes := viewport.axes) < 2:
        raise UsageError("there are no two axes to choose")
    shape = [viewport.shown_shape[axes.index(axis)] for axis in range(len(axes))]
    session.ask(Prompt("Axes", accept, f"{axes[-1]}, {axes[-2]}", f"rows, columns of {shape}"))


def viewed_as(scene: Scene, text: str) -> State:
    own = _own_shape(scene)
    shape = parse_shape(text, prod(own)) if text.strip() else own
    viewport = Viewport.start(shape).moved(ravel(scene.index, scene.viewport.shape))
    return replace(scene.state.placed(viewport), reshape=None if shape == own else (own, shape))


def ask_shape(session: Session) -> None:
    def accept(text: str) -> None:
        session.state = viewed_as(session.scene, text)

    hint = f"such as -1, 64; leave it empty for {list(_own_shape(session.scene))}"
    session.ask(Prompt("View as", accept, hint=hint))


def _own_shape(scene: Scene) -> Shape:
    subject, reshape = scene.subject, scene.state.reshape
    if subject is None or subject.described_only or not subject.tensor.size:
        raise UsageError("there are no values here")
    return reshape[0] if subject.reshaped and reshape else subject.tensor.shape


def parse_shape(text: str, size: int) -> Shape:
    words = re.split(r"[\s,x×]+", text.replace("−", "-").strip("[]() ,"))
    if len(words) > MAX_RANK or not all(re.fullmatch(r"-1|[1-9][0-9]{0,18}", w) for w in words):
        raise UsageError(f"{text!r} is no shape; write something like 5, 9, 64 or -1, 64")
    if words.count("-1") > 1:
        raise UsageError("only one extent can be -1")
    given = abs(prod(map(int, words)))
    shape = tuple(size // given if word == "-1" else int(word) for word in words)
    if prod(shape) != size:
        raise UsageError(f"{size:,} elements do not fit the shape [{', '.join(words)}]")
    return shape


def block(scene: Scene) -> State:
    state, viewport = scene.state, scene.viewport
    if viewport.anchor is not None or not viewport.size:
        return state.placed(replace(viewport, anchor=None))
    focus = Pane.VALUES if state.focus is Pane.TREE else state.focus
    state = replace(state.placed(replace(viewport, anchor=viewport.at)), focus=focus)
    return state.saying("move to the other corner; e exports the block, y copies it, Esc drops it")
