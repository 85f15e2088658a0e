"""The lines above each pane's numbers, the most telling first: a small pane drops the last."""

from typing import TYPE_CHECKING

from tensortui.judge.verdict import Judged
from tensortui.render import summary
from tensortui.render.headers import layout_lines, provenance, statistics_parts, verdict_sentence
from tensortui.render.op_line import op_line
from tensortui.render.spans import (
    ACCENT,
    BAD,
    DOUBT,
    GOOD,
    QUIET,
    Spans,
    flowed,
    labelled,
    said,
    wrapped,
)
from tensortui.tui.subject import Subject

if TYPE_CHECKING:
    from tensortui.tui.scene import Scene


Paragraphs = list[list[Spans]]


def values_caption(scene: "Scene") -> Paragraphs:
    width, subject, entry = scene.room.width, scene.subject, scene.entry
    if entry is None or subject is None:
        return [wrapped(said(entry.remark, DOUBT), width)] if entry else []
    if found := scene.statistics.value:
        figures = flowed(statistics_parts(found, scene.place.size), width)
    else:
        figures = [said(scene.statistics.error or scene.jobs.status("statistics"), QUIET)]
    *notes, made_by = (wrapped(line, width) for line in provenance(entry.sides[subject.side]))
    return [layout_lines(scene.place.shown(subject.tensor), width), *notes, figures, made_by]


def diff_caption(scene: "Scene") -> Paragraphs:
    width, subject, entry = scene.room.width, scene.subject, scene.entry
    if entry is None or subject is None:
        return []
    if entry.pair is None:
        text = "This tensor has no counterpart. P pairs it." if scene.snapshot.run else ""
        return [wrapped(said(text or scene.jobs.status("load"), QUIET), width)]
    judged, figures = subject.judged, []
    if judged is None:
        head, rest = said(scene.jobs.status("load"), QUIET), []
    else:
        head, *rest = _sentences(subject, judged)
        figures = summary.figures(judged, scene.mismatches)
        if judged.aligned.description and not judged.aligned.misfit:
            rest.append(labelled("aligned:", judged.aligned.description))
    if subject.described_only:
        rest += [
            labelled(scene.snapshot.names[side], op_line(t)) for side, t in entry.sides.items()
        ]
    if subject.raw:
        head, rest = said("raw: as stored, with nothing marked. R aligns again", ACCENT), []
    rest.append(labelled(f"paired by {entry.pair.paired_by}:", entry.pair.why))
    return [
        wrapped(head, width),
        flowed(map(said, figures), width),
        *(wrapped(line, width) for line in flowed(rest, width, "   ")),
    ]


def _sentences(subject: Subject, judged: Judged) -> list[Spans]:
    finding = subject.finding
    if finding and subject.corrected:
        within = judged.error <= judged.tolerated
        left = f"{summary.brief(judged.error)} remains, {'within' if within else 'above'} the noise"
        return [said(f"{finding.kind} undone: {left}. c goes back", GOOD if within else BAD)]
    sentences = [verdict_sentence(judged, finding)]
    if judged.measured.problem:
        sentences = [said(f"{judged.measured.problem}. r retries", DOUBT)]
    if finding and finding.hint:
        sentences.append(labelled("usual causes:", finding.hint))
    if subject.findings.error:
        sentences.append(said(subject.findings.error, DOUBT))
    return sentences
