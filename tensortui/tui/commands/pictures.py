"""The keys of the pictures. The map shares the panes' cursor, and the overview the tree's."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from tensortui.core.boxes import Box, Index, whole
from tensortui.core.errors import UsageError
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.render.geometry import clamped
from tensortui.render.outline import Outline, TreeEntry
from tensortui.render.tree_rows import TreeFilter, judged_of
from tensortui.tui.commands.tokens import next_token
from tensortui.tui.navigation import at_index, selecting
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.state import Pane, Picture, State

if TYPE_CHECKING:
    from tensortui.render.pictures.grid import MapGrid
    from tensortui.render.pictures.pictured import Pictured
    from tensortui.render.pictures.token_map import MapRow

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
    """The zooms that still hold the cursor, since other keys move it or change the tensor."""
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
    if picture is Picture.TOKENS and not (scene.generation and scene.generation.logits):
        return scene.state.refusing("no pair of logits is known")
    shown = None if scene.state.picture is picture else picture
    state = replace(scene.state, picture=shown, zooms=(), scrolled=0)
    if shown is Picture.OVERVIEW and scene.generation:  # its pairs are not among the files
        return replace(state, by_files=state.by_files and not scene.generation.timelines)
    return state


def other_overview(scene: Scene) -> State:
    if scene.state.picture is Picture.OVERVIEW and scene.generation and scene.generation.timelines:
        return replace(scene.state, by_token=not scene.state.by_token)
    return closed(scene)


def closed(scene: Scene) -> State:
    return replace(scene.state, picture=None)


def close_then(command: Callable[[Session], object], session: Session) -> None:
    session.state = closed(session.scene)
    command(session)


def moved(scene: Scene, down: int, right: int) -> State:
    state = scene.state
    if state.picture is Picture.MAP:
        return at_index(scene, grid_of(scene).moved(scene.index, down, right))
    if state.picture is Picture.TOKENS:
        return next_token(scene, down + right)
    if state.picture is Picture.OVERVIEW and (rows := token_rows(scene)):
        return next_token(scene, right) if right else _along_the_rows(scene, rows, down)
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


def overview_layers(scene: Scene, by_step: bool = False) -> dict[Judged, int | None]:
    outcome, entries = scene.snapshot.outcome, overview_entries(scene)
    return {j: e.step if by_step else e.layer for e in entries if (j := judged_of(e, outcome))}


def token_rows(scene: Scene) -> "list[MapRow]":
    """Empty unless the overview is of layers against tokens."""
    from tensortui.render.pictures.token_map import MARGIN, map_rows

    if not (scene.state.by_token and scene.generation and scene.generation.timelines):
        return []
    layers = {j: at for j, at in overview_layers(scene).items() if j.measured.by_token or j.differs}
    return map_rows(layers, scene.layout.picture[1] - MARGIN)


def _along_the_rows(scene: Scene, rows: "list[MapRow]", steps: int) -> State:
    """To the pair that the cell shows: the first of the worst."""
    from tensortui.render.pictures.token_map import severities

    current, token = judged_of(scene.entry, scene.snapshot.outcome), scene.token or 0
    at = next((at + steps for at, row in enumerate(rows) if current in row.pairs), 0)
    pairs = rows[clamped(at, len(rows))].pairs
    worst = max(pairs, key=lambda judged: severities(judged, token + 1)[token])
    entry = scene.find(("ref", worst.pair.ref.name))
    return replace(selecting(scene, entry), token=token) if entry else scene.state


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
