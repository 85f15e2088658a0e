"""Where the explorer opens."""

from dataclasses import replace
from typing import NamedTuple

from tensortui.core.errors import UsageError
from tensortui.core.names import suggestion
from tensortui.core.selection import parse_selection
from tensortui.tui.commands.cursor import parse_index
from tensortui.tui.commands.tree import selecting
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane, View


class Start(NamedTuple):
    """As typed on the command line."""

    tensor: str | None = None
    slice: str | None = None
    at: str | None = None


def started_at(scene: Scene, start: Start) -> View:
    """Raises UsageError."""
    outline, view = scene.snapshot.outline, scene.view
    if start == Start():
        return view
    if start.tensor is not None:
        entry = outline.find(("ref", start.tensor)) or outline.find(("test", start.tensor))
        if entry is None:
            names = (tensor.name for each in outline.entries for tensor in each.sides.values())
            raise UsageError(
                f"no tensor is named {start.tensor!r}{suggestion(start.tensor, names)}"
            )
        view = selecting(scene, entry)
    if start.slice is None and start.at is None:
        return view
    if start.tensor is None and sum(bool(entry.sides) for entry in outline.entries) != 1:
        raise UsageError("--slice and --at need --tensor, to say of which tensor")
    place = replace(scene, view=view).place
    if start.slice is not None:
        place = place.sliced(parse_selection(start.slice, place.shape))
    if start.at is not None:
        if (found := place.holding(parse_index(start.at, place))) is None:
            raise UsageError(f"--at {start.at} is outside --slice {start.slice}")
        place = found
    return replace(view.placed(place), focus=Pane.VALUES)


def followed(scene: Scene) -> View:
    """On the first divergence, unless the user has moved."""
    first = scene.snapshot.first
    if first is None or not scene.view.following:
        return scene.view
    return replace(selecting(scene, first), following=True)
