"""Going to a tensor or to an element, as both keys and the start of the explorer do."""

import re
from dataclasses import replace
from math import prod
from typing import NamedTuple

from tensortui.core.boxes import Index, Shape, unravel
from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.selection import Key, parse_keys, parse_selection, resolve
from tensortui.render.outline import TreeEntry
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane, State
from tensortui.tui.viewport import Viewport


class Start(NamedTuple):
    """As typed on the command line."""

    tensor: str | None = None
    slice: str | None = None
    at: str | None = None


def selecting(scene: Scene, entry: TreeEntry) -> State:
    """The cursor and the axes stay for a tensor of the same shape; a slice and a block do not."""
    state, around = scene.state, {group.key for group in scene.outline.parents[entry]}
    folds = state.folds - {(key, False) for key in around}
    state = replace(state, selected=entry.key, group=None, folds=folds, following=False)
    if entry in scene.outline.looped:
        state = replace(state, loop_step=entry.step)
    if entry is scene.entry:
        return state
    if viewport := state.viewport:
        viewport = viewport.sliced(None) if viewport.is_sliced else replace(viewport, anchor=None)
    side = entry.key[0] if state.by_files and entry.pair else state.side
    return replace(state, viewport=viewport, side=side, corrected=False, to_mismatch=True)


def at_index(scene: Scene, index: Index) -> State:
    """An index in the whole aligned tensor. A slice that lacks it is given up."""
    if viewport := scene.viewport.holding(index):
        return scene.state.placed(replace(viewport, corner=scene.page.corner))
    viewport = Viewport.start(scene.viewport.shape).holding(index)
    assert viewport
    return scene.state.placed(viewport).saying("that is outside the slice, so all is shown")


def at_token(scene: Scene, position: int) -> State:
    """The cursor goes along, if the tensor has that token."""
    state = replace(scene.state, following=False, to_mismatch=False)
    if scene.subject and (box := scene.subject.token_box(position)):
        kept = zip(scene.index, box, strict=True)
        state = at_index(scene, tuple(at if at in part else part[0] for at, part in kept))
    return replace(state, token=position)


def followed(scene: Scene) -> State:
    """On the first divergence, unless the user has moved."""
    first = scene.find(scene.snapshot.start)
    if first is None or not scene.state.following:
        return scene.state
    return replace(selecting(scene, first), following=True)


def started_at(scene: Scene, start: Start) -> State:
    """Raises UsageError."""
    outline, state = scene.snapshot.trees.by_layers, scene.state
    if scene.has_one_tensor:
        state = replace(state, focus=Pane.VALUES)
    scene = replace(scene, state=state)
    if start.tensor is not None:
        find = scene.outline.find
        if (entry := find(("ref", start.tensor)) or find(("test", start.tensor))) is None:
            names = (tensor.name for each in outline.entries for tensor in each.sides.values())
            hint = suggestion(start.tensor, names)
            raise UsageError(f"no tensor is named {start.tensor!r}{hint}")
        state = selecting(scene, entry)
    if start.slice is None and start.at is None:
        return state
    if start.tensor is None and sum(bool(entry.sides) for entry in outline.entries) != 1:
        raise UsageError("--slice and --at need --tensor, to say of which tensor")
    scene = replace(scene, state=state)
    viewport = scene.viewport
    if start.slice is not None:
        viewport = viewport.sliced(parse_selection(start.slice, viewport.shape))
    if start.at is not None:
        keys = index_keys(start.at, viewport.shape)
        first = viewport.index if viewport.size else scene.index
        index = (
            flat_index(keys[0], viewport.shape)
            if len(keys) == 1
            else whole_index((..., *keys), viewport.shape, first)
        )
        if (found := viewport.holding(index)) is None:
            raise UsageError(f"--at {start.at} is outside --slice {start.slice}")
        viewport = found
    return replace(state.placed(viewport), focus=Pane.VALUES)


def index_keys(text: str, shape: Shape) -> tuple[Key, ...]:
    """Whole numbers, with `:` or `...` for axes on which the cursor stays."""
    keys = parse_keys(re.sub(r"(?<=\d)\s+(?=[-+\d])", ",", text))
    if not all(isinstance(key, int) or key in (..., slice(None)) for key in keys):
        raise UsageError(f"{text!r} is no index; write whole numbers, such as 0, 3, 507")
    if not prod(shape):
        raise UsageError("this tensor has no elements")
    return keys


def whole_index(keys: tuple[Key, ...], shape: Shape, cursor: Index) -> Index:
    chosen = zip(resolve(keys, shape), cursor, strict=True)
    return tuple(key if isinstance(key, int) else at for key, at in chosen)


def flat_index(position: Key, shape: Shape) -> Index:
    (number,) = whole_index((position,), (prod(shape),), (0,))
    return unravel(number, shape)
