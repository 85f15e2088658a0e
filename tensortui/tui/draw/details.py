"""All that is known about the selected tensor or pair, in words."""

from collections.abc import Iterator

from tensortui.judge.verdict import Judged
from tensortui.render import captions, summary
from tensortui.render.spans import (
    ACCENT,
    DOUBT,
    QUIET,
    STRONG,
    Span,
    Spans,
    flowed,
    labelled,
    styled,
    wrapped,
)
from tensortui.tui.draw.diff import diff_sentence
from tensortui.tui.scene import Scene

_WIDEST = 110  # longer lines are hard to read


def details_lines(scene: Scene) -> list[Spans]:
    width, lines = min(_WIDEST, scene.layout.picture[0]) - 2, []
    for heading, paragraphs in _sections(scene, width):
        lines += [styled(heading, f"{STRONG} {ACCENT}")]
        lines += [
            [Span("  "), *line] for text in paragraphs if text for line in wrapped(text, width)
        ]
        lines += [[]]
    return lines[:-1]


def _sections(scene: Scene, width: int) -> Iterator[tuple[str, list[Spans]]]:
    entry, subject, outcome = scene.entry, scene.subject, scene.snapshot.outcome
    if entry and subject and subject.judged and outcome:
        yield "What", _verdict(scene, subject.judged)
    elif entry and entry.remark:
        yield "What", [styled(entry.remark, DOUBT)]
    elif subject and outcome:
        yield "What", [diff_sentence(scene, subject)]
    for side in entry.sides if entry and subject else ():
        assert subject
        tensor = scene.stored(side)
        found = scene.statistics(side).value if side in subject.sides else None
        figures = (
            [
                *captions.warning_parts(found, scene.viewport.size, tensor.masked),
                *captions.statistics_parts(found),
            ]
            if found
            else []
        )
        yield (
            f"{scene.names[side]}: {tensor.name}" if scene.comparing else tensor.name,
            [
                styled(captions.location(tensor), QUIET) if tensor.path else [],
                [*styled(f"{tensor.dtype}  "), *captions.memref_header(tensor)],
                *flowed(figures, width),
                *flowed(captions.op_parts(tensor), width),
                *(styled(note, DOUBT) for note in tensor.notes),
            ],
        )
    if outcome and scene.snapshot.headline:
        sides = " ↔ ".join(dump.label for dump in scene.snapshot.dumps.values())
        yield (
            "The run",
            [styled(scene.snapshot.headline), styled(f"{sides}   {summary.tally(outcome)}")],
        )


def _verdict(scene: Scene, judged: Judged) -> list[Spans]:
    assert scene.subject
    findings, pair = scene.subject.findings, judged.pair
    # The verdict's sentence has the best finding, if the pair differs.
    best, others = scene.subject.finding, (findings.value or [])[judged.differs :]
    mismatches = (
        scene.mismatches.total if scene.mismatches and not scene.subject.corrected else None
    )
    return [
        captions.verdict_sentence(judged, best),
        labelled("usual causes:", best.hint) if best and best.hint else [],
        *(labelled(f"{other.kind}:", other.message) for other in others),
        styled(findings.error, DOUBT) if findings.error else [],
        labelled(f"by the rule {judged.rule}:", judged.reason) if judged.rule else [],
        *map(styled, scene.notes),
        styled("   ".join(summary.figures(judged, mismatches))) if judged.metrics else [],
        styled(summary.in_ulps(judged)) if judged.entry.ulps else [],
        labelled("aligned:", judged.aligned.description) if judged.aligned.description else [],
        styled(judged.measured.replicas, DOUBT) if judged.measured.replicas else [],
        labelled(f"paired by {pair.paired_by}:", pair.why),
    ]
