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
from tensortui.render.pictures.token_map import token_map
from tensortui.render.spans import (
    ACCENT,
    DOUBT,
    QUIET,
    STRONG,
    Span,
    Spans,
    joined,
    styled,
    wrapped,
)
from tensortui.render.summary import pair_name
from tensortui.render.tree_rows import judged_of
from tensortui.tui.commands.pictures import (
    grid_of,
    overview_entries,
    overview_layers,
    pictured,
    token_rows,
)
from tensortui.tui.draw.details import details_lines
from tensortui.tui.draw.help import help_lines
from tensortui.tui.draw.tokens import token_map_lines, top_token_lines
from tensortui.tui.scene import Scene
from tensortui.tui.state import Picture

T = TypeVar("T")


def picture_lines(scene: Scene) -> list[Spans]:
    lines = [[Span(" "), *line] for line in _lines(scene)]
    return [_title(scene), *lines] if scene.layout.titled else lines


def _title(scene: Scene) -> Spans:
    picture, shown, subject = scene.state.picture, pictured(scene), scene.subject
    compared = shown and shown.search
    name = "map of the values" if picture is Picture.MAP and not compared else str(picture)
    parts = [styled(f" {name.capitalize()} ", f"bold reverse {ACCENT}")]
    if picture is Picture.OVERVIEW and scene.tree_filter:
        state = scene.state
        parts.append(styled(f"/{state.filter}" if state.filter else "differing", ACCENT))
    if picture not in (Picture.OVERVIEW, Picture.TOKENS, Picture.HELP) and subject:
        pair = scene.entry and scene.entry.pair
        whose = pair_name(*pair.names) if pair and compared else subject.tensor.name
        parts += [styled(whose, STRONG), styled(shape_text(subject.tensor.shape), QUIET)]
        if scene.comparing and not compared:
            parts.append(styled(f"{scene.snapshot.names[subject.side]} alone", DOUBT))
        elif subject.corrected:
            parts.append(styled("with the finding undone", DOUBT))
        elif subject.as_baseline:
            parts.append(styled("of the baseline", DOUBT))
    return joined(parts)


def _lines(scene: Scene) -> list[Spans]:
    picture, shown, size = scene.state.picture, pictured(scene), scene.layout.picture
    if picture is Picture.HELP:
        return _scrolled(scene, help_lines(size[0]))
    if picture is Picture.TOKENS:
        outcome, logits = scene.snapshot.outcome, scene.generation and scene.generation.logits
        if outcome and logits:
            return top_token_lines(scene, outcome, logits)
        return [styled(scene.jobs.status("load") or "no pair of logits is known", QUIET)]
    if picture is Picture.DETAILS:
        return _scrolled(scene, details_lines(scene))
    if picture is Picture.OVERVIEW:
        return _overview(scene)
    if shown is None:
        return [styled("there are no values here", QUIET)]
    if picture is Picture.MAP:
        grid = grid_of(scene)
        return _once_measured(
            scene,
            (shown, grid),
            lambda job: measure_cells(shown, grid, job),
            lambda cells: draw_map(shown, cells, scene.index, *size),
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
    outcome, (width, height) = scene.snapshot.outcome, scene.layout.picture
    if not (outcome and overview_entries(scene)):
        reason = "the filter leaves no pair" if scene.tree_filter else "no pair has been compared"
        return [styled(scene.jobs.status("load") or reason, QUIET)]
    cursor = judged_of(scene.entry, outcome)

    question = outcome, scene.tree_filter, scene.layout.picture
    if scene.generation and (rows := token_rows(scene)):
        length = scene.generation.length
        return _once_measured(
            scene,
            (question, "by token"),
            lambda _: token_map(rows, length, width),
            lambda found: token_map_lines(scene, cursor, found),
        )
    by_step = scene.snapshot.trees.by_layers.is_loop
    answer, unit = scene.snapshot.headline, "step " if by_step else "L"
    return _once_measured(
        scene,
        question,
        lambda _: survey(outcome, overview_layers(scene, by_step), width, answer, unit),
        lambda run: draw_overview(run, cursor, height),
    )


def _once_measured(
    scene: Scene, question: object, work: Callable[[Progress], T], draw: Callable[[T], list[Spans]]
) -> list[Spans]:
    result = scene.jobs.ask("picture", (scene.state.picture, question), work)
    if result.error:
        return wrapped(styled(result.error, DOUBT), scene.layout.picture[0])
    return (
        [styled(scene.jobs.status("picture"), ACCENT)]
        if result.value is None
        else draw(result.value)
    )


def _scrolled(scene: Scene, lines: list[Spans]) -> list[Spans]:
    """By pages, wrapping round, since the state cannot know how many there are."""
    height = scene.layout.picture[1]
    if len(lines) <= height:
        return lines
    height = max(1, height - 1)
    pages = -(-len(lines) // height)
    page = scene.state.scrolled % pages
    shown = lines[min(page * height, len(lines) - height) :][:height]
    return [*shown, styled(f"page {page + 1} of {pages}; ↓ turns", QUIET)]
