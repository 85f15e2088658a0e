"""The line above the panes, with the answer, and those below: the cursor's element, and keys."""

from functools import lru_cache

from tensortui.core.boxes import box_shape, shape_text
from tensortui.core.text import counted
from tensortui.judge.outcome import Outcome
from tensortui.render.differences import element_parts
from tensortui.render.geometry import scrolled
from tensortui.render.numbers import percent
from tensortui.render.spans import (
    ACCENT,
    CURSOR,
    DOUBT,
    GOOD,
    INHERITED,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    exactly,
    fitted,
    fitting,
    joined,
    labelled,
    plain,
    shortened,
    spread,
    styled,
    width_of,
    wrapped,
)
from tensortui.render.summary import RESULT_STYLES
from tensortui.render.tokens import where
from tensortui.tui.draw.frame import Framed
from tensortui.tui.layout import BORDER
from tensortui.tui.prompt import Prompt
from tensortui.tui.scene import Scene
from tensortui.tui.session import Session
from tensortui.tui.snapshot import Snapshot
from tensortui.tui.state import Picture

_RESULT_MARKS = {"match": "=", "diverged": "✗", "error": "!"}
_PICTURE_HINTS = {
    Picture.MAP: {
        "Enter": "go there",
        "z Z": "zoom in, out",
        "w": "worst",
        "] [": "tensor",
        "+ -": "threshold",
        "a": "axes",
        "H": "histograms",
    },
    Picture.AXES: {"] [": "tensor", "m": "map", "H": "histograms"},
    Picture.HISTOGRAMS: {"] [": "tensor", "m": "map", "a": "axes"},
    Picture.OVERVIEW: {"← →": "pair", "Enter": "go there", "/": "filter", "f": "first"},
    Picture.TOKENS: {"↓ ↑": "position", "o": "overview", "f": "first wrong token"},
    Picture.DETAILS: {"] [": "tensor", "J K": "layer", "m": "map"},
    Picture.HELP: {"↓ ↑": "page"},
}
_MOST_OFFERS = 12
_LONGEST_MESSAGE = 3  # lines


def top_lines(session: Session) -> list[Spans]:
    scene, width = session.scene, session.size[0]
    snapshot, outcome, status = scene.snapshot, scene.snapshot.outcome, scene.jobs.status("load")
    facts = [styled(status, ACCENT)] if status else []
    above: list[Spans] = []
    if snapshot.headline:
        text, colour = _headline(snapshot, width - 4)
        top, words = scene.layout.top, list(map(plain, wrapped(styled(text), width - 2)))
        texts = [*words[: top - 1], " ".join(words[top - 1 :])][: len(words)]
        *above, left = (styled(f" {part} ", f"bold reverse {colour}") for part in texts)
    elif snapshot.complete and not scene.comparing:
        left = styled(f" {counted(len(snapshot.dumps['ref']), 'tensor')} ", "bold reverse")
    else:
        left, facts = styled(f" {status or 'opening…'} ", "bold reverse"), []
    facts += _facts(outcome) if outcome else []
    labels = [
        shortened(dump.label, 32 if scene.comparing else 60) for dump in snapshot.dumps.values()
    ]
    facts.append(styled(" ↔ ".join(labels), QUIET))
    right = fitting(facts, width - width_of(left) - 2, " · ")
    return exactly(
        [*above, spread(left, [*right, Span(" ")] if right else [], width)], scene.layout.top
    )


def _headline(snapshot: Snapshot, width: int) -> tuple[str, str]:
    """Its text and colour. A narrow screen keeps the name that the tree has."""
    text, outcome = snapshot.headline, snapshot.outcome
    if snapshot.in_doubt or outcome is None:
        return f"? {text}", DOUBT
    first = outcome.first_divergence
    if first and width_of(styled(text)) > width:
        lead = "first divergence: " if width > 40 else "first: "
        name = first.test or first.ref or ""
        if outcome.first and outcome.first.pair.names == first:
            lead += where(outcome.first, outcome) * (width > 60)
            name = outcome.first.pair.namesake.name
        text = lead + shortened(name, width - len(lead))
    return f"{_RESULT_MARKS[outcome.result]} {text}", RESULT_STYLES[outcome.result]


@lru_cache(maxsize=1)
def _facts(outcome: Outcome) -> list[Spans]:
    """Cached, since counting walks every pair."""
    faults, settings = len(outcome.one_per_fault) + len(outcome.missing), outcome.settings
    agreeing = sum(judged.agrees for judged in outcome.judged)
    agree = f"{agreeing:,} agree{'s' * (agreeing == 1)}"
    after = outcome.differing - len(outcome.recurring)
    explicit = settings.tolerance_for()
    precision = labelled("precision", settings.precision)
    facts = [
        styled(counted(faults, "fault"), WORST) if faults else [],
        styled("replayed", ACCENT) if outcome.ref.replay else [],
        labelled("rtol, atol", "{:g}, {:g}".format(*explicit)) if explicit else [],
        precision if not explicit and settings.precision != "auto" else [],
        styled(f"{after:,} after {'it' if faults == 1 else 'them'}", INHERITED) if after else [],
        styled(agree, GOOD) if agreeing and outcome.first_divergence else [],
        labelled("noise up to", percent(outcome.noise)) if outcome.first and outcome.noise else [],
    ]
    return [fact for fact in facts if fact]


def status_lines(scene: Scene, prompt: Prompt | None) -> list[Spans]:
    """A prompt or a long message takes more lines than the layout has, and covers the panes."""
    width, message = scene.size[0] - 2, scene.state.message
    work = scene.jobs.status("seek") or scene.jobs.status("export")
    news = styled(message.text, message.style) if message else styled(work, ACCENT) if work else []
    parts = [] if scene.state.picture else _element(scene)
    element = fitting(parts, width) or joined(parts[:1])
    if prompt:
        hint = [styled(prompt.hint, QUIET), _hint("Esc", "cancels") if not prompt.one_key else []]
        offers = _offers(prompt, width, scene.size[1] - 4)
        lines = [*(offers or [fitting(hint, width)]), _prompt_line(prompt, width)]
    elif scene.layout.status == 2:
        lines = [element, *(wrapped(news, width) if news else [_hints(scene, [], width)])]
        lines = lines[-2:] if len(lines) == 3 else lines[: 1 + _LONGEST_MESSAGE]
    elif news:
        beside = joined([*parts[:1], news])
        lines = [beside] if width_of(beside) <= width else wrapped(news, width)[:_LONGEST_MESSAGE]
    else:
        lines = [_hints(scene, fitting(parts[:4], width - len("  ? help")), width)]
    return [[Span(" "), *line] for line in lines]


def _element(scene: Scene) -> list[Spans]:
    subject, viewport = scene.subject, scene.viewport
    if subject is None or not scene.has_values:
        return []
    parts = [styled(str(list(viewport.index)), f"{STRONG} {ACCENT}")]
    if subject.tokens and scene.generation and scene.generation.timelines:
        parts.append(styled(scene.token_words(scene.token or 0), ACCENT))
    if viewport.block is not None:
        parts.append(labelled("block", shape_text(box_shape(viewport.block)), ACCENT))
    if (record := scene.record) is not None:
        names = {s: scene.names.get(s, s) if scene.comparing else "=" for s in subject.all_sides}
        printed = any(any(tensor.rounding) for tensor in subject.sides.values())
        parts += element_parts(record, names, printed)
    as_aligned = subject.judged if not (subject.raw or subject.reshaped) else None
    if as_aligned and any(as_aligned.aligned.origin or ()):
        index = as_aligned.aligned.ref_index(viewport.index)
        parts.append(labelled("in the whole reference", str(list(index))))
    return parts


def _hints(scene: Scene, start: Spans, width: int) -> Spans:
    subject, values, entry = scene.subject, scene.has_values, scene.entry
    outcome = scene.snapshot.outcome
    hints = {
        "Esc": scene.tree_filter and "clear",
        "n": scene.mismatches and scene.mismatches.total and "next",
        ". ,": outcome and len(outcome.one_per_fault) + len(outcome.missing) > 1 and "fault",
        "p": scene.snapshot.assumed_from and "precision",
        ") (": "token" if subject and subject.tokens else entry in scene.outline.looped and "step",
        "] [": not scene.has_one_tensor and "tensor",
        "J K": entry and entry.layer is not None and "layer",
        "t": entry and entry.pair and scene.layout.sides == 1 and "other side",
        "L": scene.generation and scene.generation.logits and "top tokens",
        "B": subject and subject.baseline and "baseline",
        "Tab": (scene.comparing or not scene.has_one_tensor) and "pane",
        "c": subject and subject.finding and subject.finding.corrected and "correct",
        "m": values and "map",
        "v": values and "select",
        "e": values and "export",
        "s": values and "slice",
        "f": scene.snapshot.start and not scene.has_one_tensor and "first",
        "/": not scene.has_one_tensor and "filter",
        "o": scene.comparing and not scene.has_one_tensor and "overview",
        "w": values and ("worst" if subject and len(subject.sides) == 2 else "largest"),
        "i": subject and subject.tensor.op and "input",
        "g": values and "go to",
        "=": values and "find",
    }
    always = [_hint("?", "help"), _hint(":", "commands"), _hint("q", "quit")]
    if picture := scene.state.picture:
        hints, always = dict(_PICTURE_HINTS[picture]), [_hint("q", "back"), *always[:2]]
    if scene.has_one_tensor:
        hints = {key: action for key, action in hints.items() if key not in ("] [", "J K")}
    if picture is Picture.OVERVIEW and scene.generation and scene.generation.timelines:
        hints = {"Tab": "by token or plot", "arrows": "move", "Enter": "go there", "/": "filter"}
    right = fitting(always, width - width_of(start) - 2)
    parts = [_hint(key, action) for key, action in hints.items() if isinstance(action, str)]
    more = fitting(parts, width - width_of(start) - width_of(right) - 5)
    if start:  # the element's length changes with every move, and the hints should stand still
        return spread(start, joined([more, right]), width)
    return spread(more, right, width)


def _hint(key: str, action: str) -> Spans:
    return [Span(key, ACCENT), Span(f" {action}", QUIET)]


def _offers(prompt: Prompt, width: int, height: int) -> list[Spans]:
    """A box above the prompt."""
    offers, height = prompt.offers, max(1, min(_MOST_OFFERS, height, len(prompt.choices)))
    if not (offers or prompt.menu):
        return []
    top = scrolled(0, prompt.marked or 0, height, len(offers))
    inner = width - BORDER
    lines = [
        fitted(styled(offer, CURSOR if number == prompt.marked else ""), inner)
        for number, offer in enumerate(offers[top : top + height], top)
    ]
    keys = [_hint("↓ ↑", "choose"), _hint("Enter", "takes it"), _hint("Esc", "cancels")]
    box = Framed(
        lines or [styled("no match", QUIET)],
        styled(f" {prompt.hint} ", QUIET) if prompt.hint else [],
        bottom_left=fitting(keys, inner - 2),
        bottom_right=styled(f"{len(offers):,} of {len(prompt.choices):,}", QUIET),
    )
    return box.drawn(width, max(1, len(lines)) + 2, focused=True)


def _prompt_line(prompt: Prompt, width: int) -> Spans:
    question = styled(f"{shortened(prompt.question, width * 2 // 3)}: ", f"{STRONG} {ACCENT}")
    text = styled(shortened(prompt.text, width - width_of(question) - 1))
    ghost = prompt.suggestion if not prompt.text else ""
    return [*question, *text, *styled(ghost[:1] or " ", CURSOR), *styled(ghost[1:], QUIET)]
