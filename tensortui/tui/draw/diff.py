"""The diff: what is wrong in a sentence, by how much in each element, and where in the whole."""

import numpy as np

from tensortui.judge.verdict import Judged, Role
from tensortui.render import captions, strips, summary
from tensortui.render.elements import GRADES
from tensortui.render.numbers import percent
from tensortui.render.sheet import GRADE_STYLES, MISMATCH
from tensortui.render.spans import (
    ACCENT,
    BAD,
    DOUBT,
    GOOD,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    at_most,
    exactly,
    flowed,
    joined,
    labelled,
    side_by_side,
    styled,
    width_of,
    wrapped,
)
from tensortui.render.tree_rows import judged_of, lone_fault
from tensortui.tui.draw.frame import TAB, Framed
from tensortui.tui.draw.values import description, numbers
from tensortui.tui.layout import SENTENCE
from tensortui.tui.scene import Scene
from tensortui.tui.state import Pane
from tensortui.tui.subject import Subject

_TALLEST_CHART = 3
_BY_SIZE = "jump", "earlier_tokens"  # rules whose reason is little more than the error


def diff_pane(scene: Scene) -> Framed:
    (width, height), subject = scene.layout.panes[Pane.DIFF].inside, scene.subject
    title = styled(" Diff ", TAB if scene.state.focus is Pane.DIFF else STRONG)
    if subject is None:
        return Framed([], title)
    sentence = _prose(scene, subject, width - 1)
    more = [Span("E", ACCENT), Span(" explains", QUIET)]
    if subject.described_only and scene.layout.sides == 1:  # the side that has no pane
        for side in subject.sides.keys() - {subject.side}:
            sentence += [
                styled(scene.snapshot.names[side], STRONG),
                *description(scene, side, width),
            ]
    if len(subject.sides) == 1 or not scene.has_values:
        return Framed(at_most(sentence, height), title, more)
    relative, form = scene.state.relative, scene.number_format
    ref, test = scene.names.values()
    unit = f", in % of {ref}" * (relative and not form.whole)
    title = [*title, *styled(f" {test} − {ref}{unit} ", QUIET)]
    lines = exactly(at_most(sentence, SENTENCE), SENTENCE)
    body = numbers(scene, scene.sheet, None, width)
    if scene.layout.has_sidebar:
        left = scene.left_width if scene.layout.sides == 2 else scene.layout.grid[0] + 1
        sidebar = _sidebar(scene, subject, width - left - 1, height - SENTENCE)
        lines += side_by_side([body, sidebar], [left, width - left])
    else:
        found = _mismatch_strips(scene)
        lines += [strips.one_line(strips.most_telling(found), width - 1) if found else [], *body]
    return Framed(lines, title, more, *_legend(scene, subject, width))


def _prose(scene: Scene, subject: Subject, width: int) -> list[Spans]:
    """What is wrong, and then its likely cause. The cause must not be what is cut off."""
    lines, judged = wrapped(diff_sentence(scene, subject), width), subject.judged
    if not (judged and judged.role is Role.ORIGIN and subject.search):
        return lines
    if subject.corrected or subject.as_baseline or (findings := subject.findings.value) is None:
        return lines
    causes = [found.message for found in findings[1:] if found.kind == "weight"]
    if not (causes := causes if findings else scene.notes):
        return lines
    cause = wrapped(styled(causes[0]), width)
    if len(lines) + len(cause) <= SENTENCE:
        return lines + cause
    if not findings and judged.rule in _BY_SIZE:
        return wrapped(styled(f"✗ off by {percent(judged.error)}; {causes[0]}", WORST), width)
    return at_most(lines, 1) + cause if findings else lines + cause


def diff_sentence(scene: Scene, subject: Subject) -> Spans:
    judged, finding, entry = subject.judged, subject.finding, scene.entry
    if (comparison := scene.snapshot.comparison) is None:
        return styled(scene.jobs.status("load"), QUIET)
    if entry and entry.joined_as:
        return styled("This file has one step. F shows all steps joined and compared.", QUIET)
    if entry and (why := lone_fault(entry, scene.snapshot.outcome)):
        return styled(f"✗ {why}", WORST)
    if entry and not entry.pair:
        reasons = comparison.plan.leftovers[subject.side == "test"].reasons
        reason = reasons.get(entry.sides[subject.side].name, "it was left out")
        return [Span("no counterpart: ", STRONG), *styled(f"{reason}. P pairs it")]
    if subject.raw:
        return styled("raw: as stored, with nothing marked. R aligns again", ACCENT)
    if judged is None:
        return styled(scene.jobs.status("load"), QUIET)
    if judged.measured.problem:
        return styled(f"{judged.measured.problem}. r retries", DOUBT)
    if subject.as_baseline and subject.metrics:
        errors = (
            f"its error is {percent(subject.metrics.error)}, the test's {percent(judged.error)}"
        )
        return styled(f"the baseline: {errors}. B goes back", ACCENT)
    if finding and subject.corrected and subject.metrics:
        within = subject.metrics.error <= judged.tolerated
        where = "within" if within else "above"
        left = f"{percent(subject.metrics.error)} remains, {where} the noise"
        return styled(f"{finding.kind} undone: {left}. c goes back", GOOD if within else BAD)
    if judged is scene.snapshot.assumed_from:
        begins = f"an error of {percent(judged.error)} begins here"
        text = finding.message if finding else f"{begins}: a lower precision, or a small fault"
        return styled(f"? {text}", DOUBT)
    return captions.verdict_sentence(judged, finding)


def _legend(scene: Scene, subject: Subject, width: int) -> tuple[Spans, Spans]:
    """The count and the rule of what is marked, and what its colours mean."""
    if not (subject.search and subject.metrics):
        return [], []
    threshold, found = subject.search.threshold, scene.mismatches
    count = f"{found.total:,} of {subject.metrics.compared:,} mismatch" if found else "mismatch"
    mark = [Span(f"{MISMATCH} ", WORST if found and found.total else QUIET), Span(count, STRONG)]
    grades = [
        styled(f">{times}×", style) for times, style in zip(GRADES, GRADE_STYLES[1:], strict=True)
    ]
    if looseness := scene.state.looseness:  # it lasts from tensor to tensor, so it always shows
        mark += styled(f" at {2.0**looseness:g} × the threshold", DOUBT)
    rule = joined([mark, styled(str(threshold), QUIET)])
    if width_of(rule) > width - 2:
        return mark, []
    return rule, joined(grades, " ") if found and found.total and not threshold.exact else []


def _mismatch_strips(scene: Scene) -> list[strips.Strip]:
    if not (scene.mismatches and scene.subject):
        return []
    shape, tokens = scene.viewport.shape, scene.subject.tokens
    return strips.mismatch_strips(scene.mismatches, shape, scene.index, tokens)


def _sidebar(scene: Scene, subject: Subject, width: int, height: int) -> list[Spans]:
    """As much as fits: where the mismatches lie, its error by step and layer, and figures."""
    if subject.judged is None or scene.mismatches is None:
        return []
    sections = {}
    if scene.mismatches.total and (along := _mismatch_strips(scene)):
        sections["where the mismatches lie"] = along
    for unit in "step", "layer":
        if across := _error_strip(scene, unit):
            sections[f"its error in each {unit}"] = [across]
    figures = flowed(_figures(subject, subject.judged), width)
    count = sum(map(len, sections.values()))
    if 2 * count + len(sections) > height:
        shown = [strips.one_line(strip, width) for each in sections.values() for strip in each]
        return [styled(next(iter(sections)), QUIET), *shown, [], *figures][:height]
    spare = height - 2 * count - 2 * len(sections) - len(figures)
    rows = max(1, min(_TALLEST_CHART, 1 + spare // max(1, count)))
    lines: list[Spans] = []
    for heading, charts in sections.items():
        lines.append(styled(heading, STRONG))
        lines += [line for strip in charts for line in strips.chart(strip, width, rows)]
        lines += [[]] * (spare >= 0)
    return [*lines, *figures][:height]


def _error_strip(scene: Scene, unit: str) -> strips.Strip | None:
    assert scene.entry
    across = scene.outline.across_steps if unit == "step" else scene.outline.across_layers
    alike = across(scene.entry)
    pairs = {e: judged for e in alike if (judged := judged_of(e, scene.snapshot.outcome))}
    if len(pairs) < 2 or scene.entry not in pairs:
        return None
    numbers = [(entry.step if unit == "step" else entry.layer) or 0 for entry in pairs]
    at = list(pairs).index(scene.entry)
    heights = np.array([captions.error_size(judged) for judged in pairs.values()])
    styles = [captions.verdict_mark(judged).style for judged in pairs.values()]
    return strips.Strip(unit, heights, (numbers[0], numbers[-1]), at, numbers[at], styles)


def _figures(subject: Subject, judged: Judged) -> list[Spans]:
    if (metrics := subject.metrics) is None or not metrics.compared:
        return []
    parts = [labelled("error", percent(metrics.error))]
    if (trusted := judged.entry.trusted) and not subject.as_baseline:
        parts.append(labelled("baseline", percent(trusted.error or 0.0)))
    if judged.tolerated:
        parts.append(labelled("noise explains", percent(judged.tolerated)))
    if metrics.cosine is not None:
        parts.append(labelled("cosine", f"{metrics.cosine:.5f}"))
    if metrics.max_abs and metrics.max_abs_index is not None:
        parts.append(labelled("max |Δ|", f"{metrics.max_abs:.3g} at {list(metrics.max_abs_index)}"))
    if coverage := summary.coverage(judged):
        parts.append(styled(coverage, DOUBT))
    return parts
