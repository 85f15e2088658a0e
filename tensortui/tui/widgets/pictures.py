"""A picture in place of the panes. Like them it draws the scene, so it follows every key."""

from collections.abc import Callable
from typing import TypeVar

from tensortui.core.boxes import shape_text
from tensortui.core.progress import Progress
from tensortui.render.pictures.along_axes import draw_profiles, measure_profiles
from tensortui.render.pictures.cells import measure_cells
from tensortui.render.pictures.histograms import draw_histograms, take_sample
from tensortui.render.pictures.mismatch_map import draw_map
from tensortui.render.pictures.overview import draw_overview, survey
from tensortui.render.spans import ACCENT, DOUBT, QUIET, STRONG, Span, Spans, joined, said, wrapped
from tensortui.render.summary import pair_name
from tensortui.render.tree_rows import judged_of
from tensortui.tui.commands.pictures import cursor_of, grid_of, pictured
from tensortui.tui.scene import Scene
from tensortui.tui.state import Picture
from tensortui.tui.widgets.help import help_lines

T = TypeVar("T")


def picture_lines(scene: Scene) -> list[Spans]:
    lines = [[Span(" "), *line] for line in _lines(scene)]
    return [_title(scene), *lines] if scene.room.titled else lines


def _title(scene: Scene) -> Spans:
    picture, shown, subject = scene.view.picture, pictured(scene), scene.subject
    compared = shown and shown.search
    name = "map of the values" if picture is Picture.MAP and not compared else str(picture)
    parts = [said(f" {name.capitalize()} ", f"bold reverse {ACCENT}")]
    if picture not in (Picture.OVERVIEW, Picture.HELP) and subject:
        pair = scene.entry and scene.entry.pair
        whose = pair_name(*pair.names) if pair and compared else subject.tensor.name
        parts += [said(whose, STRONG), said(shape_text(subject.tensor.shape), QUIET)]
        if scene.comparing and not compared:
            parts.append(said(f"{scene.snapshot.names[subject.side]} alone", DOUBT))
        elif subject.corrected:
            parts.append(said("with the finding undone", DOUBT))
    return joined(parts)


def _lines(scene: Scene) -> list[Spans]:
    picture, shown, size = scene.view.picture, pictured(scene), scene.room.picture
    if picture is Picture.HELP:
        return _scrolled(scene, help_lines(size[0]))
    if picture is Picture.OVERVIEW:
        return _overview(scene)
    if shown is None:
        return [said("there are no values here", QUIET)]
    if picture is Picture.MAP:
        grid = grid_of(scene)
        return _once_measured(
            scene,
            (shown, grid),
            lambda job: measure_cells(shown, grid, job),
            lambda cells: draw_map(shown, cells, cursor_of(scene), *size),
        )
    if picture is Picture.AXES:
        return _once_measured(
            scene,
            shown,
            lambda job: measure_profiles(shown, job),
            lambda profiles: _scrolled(scene, draw_profiles(shown, profiles, *size)),
        )
    return _once_measured(
        scene,
        shown,
        lambda job: take_sample(shown, job),
        lambda sample: _scrolled(scene, draw_histograms(shown, sample, *size)),
    )


def _overview(scene: Scene) -> list[Spans]:
    outcome, (width, height) = scene.snapshot.outcome, scene.room.picture
    if not (outcome and outcome.judged):
        return [said(scene.jobs.status("load") or "no pair has been compared", QUIET)]
    cursor = judged_of(scene.entry, outcome) if scene.entry else None
    return _once_measured(
        scene,
        (outcome, width),
        lambda _: survey(outcome, width),
        lambda run: draw_overview(run, cursor, height),
    )


def _once_measured(
    scene: Scene, question: object, work: Callable[[Progress], T], draw: Callable[[T], list[Spans]]
) -> list[Spans]:
    answer = scene.jobs.ask("picture", (scene.view.picture, question), work)
    if answer.error:
        return wrapped(said(answer.error, DOUBT), scene.room.picture[0])
    return (
        [said(scene.jobs.status("picture"), ACCENT)] if answer.value is None else draw(answer.value)
    )


def _scrolled(scene: Scene, lines: list[Spans]) -> list[Spans]:
    """By pages, round and round: a view cannot know how many there are."""
    height = scene.room.picture[1]
    if len(lines) <= height:
        return lines
    height = max(1, height - 1)
    pages = -(-len(lines) // height)
    page = scene.view.scrolled % pages
    shown = lines[min(page * height, len(lines) - height) :][:height]
    return [*shown, said(f"page {page + 1} of {pages}; ↓ turns", QUIET)]
