"""The lines above each pane's numbers, the most telling first: a small pane drops the last."""

from typing import TYPE_CHECKING

from tensortui.comparison.verdict import Judged
from tensortui.render import summary
from tensortui.render.headers import layout_lines, provenance, statistics_parts, verdict_sentence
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


def values_caption(scene: "Scene") -> list[Spans]:
    width, subject = scene.room.width, scene.subject
    if scene.entry is None or subject is None:
        return wrapped(said(scene.entry.remark, DOUBT), width) if scene.entry else []
    if found := scene.statistics.value:
        figures = flowed(statistics_parts(found, scene.place.size), width)
    else:
        figures = [said(scene.statistics.error or scene.jobs.status("statistics"), QUIET)]
    *notes, made_by = provenance(scene.entry.sides[subject.side])
    return [
        *layout_lines(scene.place.shown(subject.tensor), width),
        *(line for note in notes for line in wrapped(note, width)),
        *figures,
        *wrapped(made_by, width),
    ]


def diff_caption(scene: "Scene") -> list[Spans]:
    width, subject, entry = scene.room.width, scene.subject, scene.entry
    if entry is None or entry.pair is None or subject is None:
        lone = entry and entry.sides and scene.snapshot.run
        return (
            wrapped(said("This tensor has no counterpart. P pairs it.", QUIET), width)
            if lone
            else []
        )
    judged = subject.judged
    if judged is None:
        sentences, figures = [said(scene.jobs.status("load") or "comparing…", QUIET)], []
    else:
        sentences, figures = _sentences(subject, judged), _figures(scene, judged)
    made = [labelled(f"paired by {entry.pair.paired_by}:", entry.pair.why)]
    if subject.raw:
        sentences.insert(0, said("raw: as stored, with nothing marked. R aligns again", ACCENT))
    elif judged and judged.aligned.description and not judged.aligned.misfit:
        made.insert(0, labelled("aligned:", judged.aligned.description))
    rest = [line for sentence in sentences[1:] for line in wrapped(sentence, width)]
    figure_lines = flowed(figures, width)
    return [
        *wrapped(sentences[0], width),
        *figure_lines[:1],
        *rest,
        *figure_lines[1:],
        *(line for part in flowed(made, width, "   ") for line in wrapped(part, width)),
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


def _figures(scene: "Scene", judged: Judged) -> list[Spans]:
    return [said(figure) for figure in summary.figures(judged, scene.mismatches)]
