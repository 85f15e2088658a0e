"""The keys of the pictures. The map shares the panes' cursor, and the overview the tree's."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from tensortui.core.boxes import Box, Index, whole
from tensortui.core.errors import UsageError
from tensortui.render.geometry import clamped
from tensortui.render.tree_rows import judged_of
from tensortui.tui.commands.cursor import at_index
from tensortui.tui.commands.tree import selecting
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane, Picture, View

if TYPE_CHECKING:
    from tensortui.render.pictures.grid import Grid
    from tensortui.render.pictures.pictured import Pictured
    from tensortui.tui.session import Session

# `render.pictures` is imported on use: it would slow the first screen.


def pictured(scene: Scene) -> "Pictured | None":
    """The pair; or the side in the values pane, while nothing is compared."""
    from tensortui.render.pictures.pictured import Pictured

    subject = scene.subject
    if subject is None or not subject.tensor.size:
        return None
    search = subject.search
    return Pictured(search.ref, search) if search else Pictured(subject.tensor)


def cursor_of(scene: Scene) -> Index:
    return scene.place.index if scene.place.size else (0,) * len(scene.place.shape)


def zooms_of(scene: Scene) -> tuple[Box, ...]:
    """Those that still hold the cursor: other keys move it, and choose other tensors."""
    zooms, cursor = scene.view.zooms, cursor_of(scene)
    if zooms[:1] != (whole(scene.place.shape),):
        return (whole(scene.place.shape),)
    return tuple(box for box in zooms if all(map(range.__contains__, box, cursor)))


def grid_of(scene: Scene) -> "Grid":
    from tensortui.render.pictures.mismatch_map import map_grid

    if pictured(scene) is None:
        raise UsageError("there are no values here")
    return map_grid(zooms_of(scene)[-1], *scene.room.picture)


def toggled(scene: Scene, picture: Picture) -> View:
    if picture is Picture.OVERVIEW and not scene.comparing:
        return scene.view.refusing("there is no other side to compare with")
    shown = None if scene.view.picture is picture else picture
    return replace(scene.view, picture=shown, zooms=(), scrolled=0)


def closed(scene: Scene) -> View:
    return replace(scene.view, picture=None)


def close_then(command: Callable[["Session"], object], session: "Session") -> None:
    session.view = closed(session.scene)
    command(session)


def moved(scene: Scene, down: int, right: int) -> View:
    view = scene.view
    if view.picture is Picture.MAP:
        return at_index(scene, grid_of(scene).moved(cursor_of(scene), down, right))
    if view.picture is Picture.OVERVIEW:
        return _along_the_run(scene, down + right)
    return replace(view, scrolled=view.scrolled + (down > 0) - (down < 0))


def _along_the_run(scene: Scene, steps: int) -> View:
    outcome = scene.snapshot.outcome
    if not (outcome and outcome.judged):
        return scene.view
    current = scene.entry and judged_of(scene.entry, outcome)
    at = outcome.judged.index(current) + steps if current else 0
    judged = outcome.judged[clamped(at, len(outcome.judged))]
    entry = scene.snapshot.outline.find(("ref", judged.pair.ref.name))
    return selecting(scene, entry) if entry else scene.view


def zoomed(scene: Scene, inwards: bool) -> View:
    if scene.view.picture is not Picture.MAP:
        return scene.view
    zooms, closer = zooms_of(scene), grid_of(scene).zoomed(cursor_of(scene))
    if not inwards:
        return replace(scene.view, zooms=zooms[:-1])
    if closer == zooms[-1]:
        return scene.view.saying("each cell is one element already")
    return replace(scene.view, zooms=(*zooms, closer))


def go_there(session: "Session") -> None:
    """From the map, to the worst element of the cursor's cell."""
    from tensortui.render.pictures.cells import worst_in

    scene, shown = session.scene, pictured(session.scene)
    session.view = closed(scene)
    if scene.view.picture is not Picture.MAP or shown is None:
        return
    grid = grid_of(scene)
    box = grid.box_of(grid.cell_of(cursor_of(scene)))

    def done(index: Index | None) -> None:
        if index is not None and pictured(session.scene) == shown:
            focus = Pane.DIFF if shown.search else Pane.VALUES
            session.view = replace(at_index(session.scene, index), focus=focus)

    session.jobs.start("seek", lambda job: worst_in(shown, shown.tiles(box), job), done)
