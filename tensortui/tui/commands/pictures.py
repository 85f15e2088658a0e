"""The keys of the pictures. The map shares the panes' cursor, and the overview the tree's."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from tensortui.core.boxes import Box, Index, whole
from tensortui.core.errors import UsageError
from tensortui.judge.outcome import Outcome
from tensortui.render.geometry import clamped
from tensortui.render.outline import Outline, TreeEntry
from tensortui.render.tree_rows import TreeFilter, judged_of
from tensortui.tui.navigation import at_index, selecting
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.state import Pane, Picture, State

if TYPE_CHECKING:
    from tensortui.render.pictures.grid import MapGrid
    from tensortui.render.pictures.pictured import Pictured

# `render.pictures` is imported on use: it would slow the first screen.


def pictured(scene: Scene) -> "Pictured | None":
    """The pair; or the side in the values pane, while nothing is compared."""
    from tensortui.render.pictures.pictured import Pictured

    subject = scene.subject
    if subject is None or not subject.tensor.size:
        return None
    search = subject.search
    return Pictured(search.ref, search) if search else Pictured(subject.tensor)


def zooms_of(scene: Scene) -> tuple[Box, ...]:
    """Those that still hold the cursor: other keys move it, and choose other tensors."""
    zooms, cursor = scene.state.zooms, scene.index
    if zooms[:1] != (whole(scene.viewport.shape),):
        return (whole(scene.viewport.shape),)
    return tuple(box for box in zooms if all(map(range.__contains__, box, cursor)))


def grid_of(scene: Scene) -> "MapGrid":
    from tensortui.render.pictures.mismatch_map import map_grid

    if pictured(scene) is None:
        raise UsageError("there are no values here")
    return map_grid(zooms_of(scene)[-1], *scene.layout.picture)


def toggled(scene: Scene, picture: Picture) -> State:
    if picture is Picture.OVERVIEW and not scene.comparing:
        return scene.state.refusing("there is no other side to compare with")
    shown = None if scene.state.picture is picture else picture
    return replace(scene.state, picture=shown, zooms=(), scrolled=0)


def closed(scene: Scene) -> State:
    return replace(scene.state, picture=None)


def close_then(command: Callable[[Session], object], session: Session) -> None:
    session.state = closed(session.scene)
    command(session)


def moved(scene: Scene, down: int, right: int) -> State:
    state = scene.state
    if state.picture is Picture.MAP:
        return at_index(scene, grid_of(scene).moved(scene.index, down, right))
    if state.picture is Picture.OVERVIEW:
        return _along_the_run(scene, down + right)
    return replace(state, scrolled=state.scrolled + (down > 0) - (down < 0))


def overview_entries(scene: Scene) -> list[TreeEntry]:
    """The pairs that are compared and that the filter keeps, in execution order."""
    return _judged_entries(
        scene.snapshot.trees.by_layers, scene.snapshot.outcome, scene.tree_filter
    )


@lru_cache(maxsize=1)
def _judged_entries(outline: Outline, outcome: Outcome | None, kept: TreeFilter) -> list[TreeEntry]:
    judged = (entry for entry in outline.entries if judged_of(entry, outcome))
    return [entry for entry in judged if not kept or kept.keeps(entry)]


def _along_the_run(scene: Scene, steps: int) -> State:
    if not (entries := overview_entries(scene)):
        return scene.state
    pair = scene.entry and scene.entry.pair
    at = next((at + steps for at, entry in enumerate(entries) if entry.pair is pair), 0)
    entry = scene.find(entries[clamped(at, len(entries))].key)
    return selecting(scene, entry) if entry else scene.state


def zoomed(scene: Scene, inwards: bool) -> State:
    if scene.state.picture is not Picture.MAP:
        return scene.state
    zooms, closer = zooms_of(scene), grid_of(scene).zoomed(scene.index)
    if not inwards:
        return replace(scene.state, zooms=zooms[:-1])
    if closer == zooms[-1]:
        return scene.state.saying("each cell is one element already")
    return replace(scene.state, zooms=(*zooms, closer))


def go_there(session: Session) -> None:
    """From the map, to the worst element of the cursor's cell."""
    from tensortui.render.pictures.cells import worst_in

    scene, shown = session.scene, pictured(session.scene)
    session.state = closed(scene)
    if scene.state.picture is not Picture.MAP or shown is None:
        return
    grid = grid_of(scene)
    box = grid.box_of(grid.cell_of(scene.index))

    def done(index: Index | None) -> None:
        if index is not None and pictured(session.scene) == shown:
            focus = Pane.DIFF if shown.search else Pane.VALUES
            session.state = replace(at_index(session.scene, index), focus=focus)

    session.jobs.start("seek", lambda job: worst_in(shown, shown.tiles(box), job), done)
