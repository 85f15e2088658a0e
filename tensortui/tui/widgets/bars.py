"""The line above the panes, with the answer, and the two below: the cursor's element, and keys."""

from tensortui.core.boxes import box_shape, shape_text
from tensortui.core.text import counted
from tensortui.render.diff_lines import element_parts
from tensortui.render.spans import (
    ACCENT,
    CURSOR,
    QUIET,
    STRONG,
    Span,
    Spans,
    fitting,
    joined,
    labelled,
    said,
    shortened,
    spread,
    width_of,
    wrapped,
)
from tensortui.render.summary import RESULT_STYLES, brief
from tensortui.tui.scene import Scene
from tensortui.tui.snapshot import Snapshot
from tensortui.tui.state import Picture, Prompt
from tensortui.tui.widgets.canvas import Canvas

_MARKS = {"match": "=", "diverged": "✗", "error": "!"}
_PICTURE_HINTS = {
    Picture.MAP: {
        "m": "close",
        "Enter": "go there",
        "z Z": "zoom in, out",
        "w": "worst",
        "] [": "tensor",
        "+ -": "threshold",
        "a": "axes",
        "H": "histograms",
    },
    Picture.AXES: {"a": "close", "] [": "tensor", "m": "map", "H": "histograms"},
    Picture.HISTOGRAMS: {"H": "close", "] [": "tensor", "m": "map", "a": "axes"},
    Picture.OVERVIEW: {"o": "close", "← →": "pair", "Enter": "go there", "f": "first", "m": "map"},
    Picture.HELP: {"q": "back", "↓ ↑": "page"},
}


class AnswerBar(Canvas):
    def drawn(self, scene: Scene) -> list[Spans]:
        snapshot, outcome, width = scene.snapshot, scene.snapshot.outcome, self.size.width
        status, labels = scene.jobs.status("load"), [d.label for d in snapshot.dumps.values()]
        facts = [said(status, ACCENT)] if status else []
        if outcome and snapshot.answer:
            mark, colour = _MARKS[outcome.result], RESULT_STYLES[outcome.result]
            left = said(f" {mark} {_answer(snapshot, width - 4)} ", f"bold reverse {colour}")
        elif snapshot.complete and not scene.comparing:
            left = said(f" {counted(len(snapshot.dumps['ref']), 'tensor')} ", "bold reverse")
        else:
            waiting = "opening…" if "load" in scene.jobs.running else "not finished; r retries"
            left, facts = said(f" {status or waiting} ", "bold reverse"), []
        if outcome:
            explicit = outcome.settings.tolerance_for()
            facts += [
                labelled("noise", brief(outcome.noise)) if snapshot.first and outcome.noise else [],
                labelled("rtol, atol", "{:g}, {:g}".format(*explicit))
                if explicit
                else labelled("precision", outcome.settings.precision),
                said(snapshot.tally),
            ]
        facts.append(said(" ↔ ".join(shortened(label, 32) for label in labels), QUIET))
        right = fitting(facts, width - width_of(left) - 2, "   ")
        return [spread(left, [*right, Span(" ")] if right else [], width)]


def _answer(snapshot: Snapshot, width: int) -> str:
    """A narrow screen keeps the name that the tree has."""
    if snapshot.first is None or width_of(said(snapshot.answer)) <= width:
        return snapshot.answer
    *_, tensor = snapshot.first.sides.values()
    lead = "first divergence: " if width > 40 else "first: "
    return lead + shortened(tensor.name, width - len(lead))


class StatusBar(Canvas):
    def drawn(self, scene: Scene) -> list[Spans]:
        width, view = self.size.width - 1, scene.view
        work = scene.jobs.status("seek") or scene.jobs.status("export")
        if view.prompt:
            lines = [_offers(view.prompt, width), _prompt(view.prompt, width)]
        elif view.message:
            message = wrapped(said(*view.message), width)[: self.size.height]
            lines = [_element(scene, width), *message]
        else:
            lines = [_element(scene, width), said(work, ACCENT) if work else _hints(scene, width)]
        return [[Span(" "), *line] for line in lines[-self.size.height :]]


def _element(scene: Scene, width: int) -> Spans:
    record, subject, place = scene.record, scene.subject, scene.place
    if subject is None or subject.described_only or not place.size:
        return []
    parts = [said(str(list(place.index)), f"{STRONG} {ACCENT}")]
    if place.block is not None:
        parts.append(labelled("block", shape_text(box_shape(place.block)), ACCENT))
    if record is not None:
        names = {
            side: scene.snapshot.names[side] if scene.comparing else "=" for side in subject.sides
        }
        printed = any(any(tensor.rounding) for tensor in subject.sides.values())
        parts += element_parts(record, names, printed)
    aligned = subject.judged.aligned if subject.judged and not subject.raw else None
    if aligned and any(aligned.origin or ()):
        parts.append(labelled("in the whole reference", str(list(aligned.ref_index(place.index)))))
    return fitting(parts, width) or parts[0]


def _hints(scene: Scene, width: int) -> Spans:
    subject = scene.subject
    values = subject and not subject.described_only
    hints = {
        "n": subject and subject.threshold and "next",
        "w": values and ("worst" if subject and len(subject.sides) == 2 else "largest"),
        "Tab": "pane",
        "m": values and "map",
        "s": values and "slice",
        "e": values and "export",
        "c": subject and subject.finding and subject.finding.corrected and "correct",
        "] [": "tensor",
        "i": subject and subject.tensor.op and "input",
        "f": scene.snapshot.first and "first",
        "g": values and "go to",
        "t": scene.comparing and "side",
        "/": "filter",
        "z": "zoom",
        "p": scene.comparing and "precision",
    }
    if scene.view.picture:
        hints = dict(_PICTURE_HINTS[scene.view.picture])
    right = [*joined([_hint("?", "help"), _hint("q", "quit")])]
    right = [] if scene.view.picture is Picture.HELP else right
    parts = [_hint(key, action) for key, action in hints.items() if isinstance(action, str)]
    return spread(fitting(parts, width - width_of(right) - 2), right, width)


def _hint(key: str, action: str) -> Spans:
    return [Span(key, ACCENT), Span(f" {action}", QUIET)]


def _offers(prompt: Prompt, width: int) -> Spans:
    matches, first = prompt.matches, prompt.offered or 0
    if prompt.one_key:
        return []
    if not matches:
        return fitting([said(prompt.hint, QUIET), _hint("Backspace", "cancels")], width)
    offers = [
        said(match, CURSOR if number == prompt.offered else "")
        for number, match in enumerate(matches[first : first + width], first)
    ]
    return fitting([_hint("Tab", "offers"), *offers], width)


def _prompt(prompt: Prompt, width: int) -> Spans:
    question = said(f"{shortened(prompt.question, width * 2 // 3)}: ", f"{STRONG} {ACCENT}")
    text = said(shortened(prompt.text, width - width_of(question) - 1))
    ghost = prompt.suggestion if not prompt.text else ""
    return [*question, *text, *said(ghost[:1] or " ", CURSOR), *said(ghost[1:], QUIET)]
