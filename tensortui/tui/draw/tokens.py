"""The pictures of a generation."""

from bisect import bisect_left
from functools import partial

from tensortui.core.progress import Progress
from tensortui.explain.analysis import Analysis
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.render.geometry import clamped
from tensortui.render.numbers import percent
from tensortui.render.pictures.token_map import TokenMap, draw_token_map
from tensortui.render.pictures.top_tokens import candidate_lines, choice_lines
from tensortui.render.spans import (
    ACCENT,
    DOUBT,
    QUIET,
    STRONG,
    Spans,
    at_most,
    joined,
    side_by_side,
    styled,
    wrapped,
)
from tensortui.render.summary import pair_name
from tensortui.render.tokens import summary_lines, token_text
from tensortui.run.logits import Choice, Logits
from tensortui.tui.scene import Scene

_CANDIDATES = 10  # of each side
_GAP = 3
_ONLY_CHOICES = "A replay keeps only the choices. --no-replay gives the likeliest tokens."


def token_map_lines(scene: Scene, cursor: Judged | None, found: TokenMap) -> list[Spans]:
    position, status = scene.token or 0, []
    if cursor:
        sums = cursor.measured.by_token
        errors = sums.errors[sums.positions == position] if sums else []
        error = f"error {percent(errors[0])}" if len(errors) else "not at this token"
        status = [styled(pair_name(*cursor.pair.names), STRONG), styled(error)]
    lines = draw_token_map(found, cursor, position, scene.layout.picture[0])
    return [
        styled(scene.snapshot.headline, STRONG),
        *lines,
        joined([styled(scene.token_words(position), ACCENT), *status]),
    ]


def top_token_lines(scene: Scene, outcome: Outcome, logits: Logits) -> list[Spans]:
    def read(_: Progress) -> tuple[list[Choice], list[str]]:
        token_text(0, outcome)  # the vocabulary is read here, and not while drawing
        analysis = Analysis(outcome)
        return analysis.choices, list(summary_lines(analysis))

    result = scene.jobs.ask("picture", logits, read)
    width, height = scene.layout.picture
    if result.value is None or not result.value[0]:
        waiting = "reading the logits…" if result.value is None else "no position has logits"
        return wrapped(styled(result.error or waiting, DOUBT if result.error else QUIET), width)
    choices, sentences = result.value
    head = [line for text in sentences for line in wrapped(styled(text, STRONG), width)]
    head = [*at_most(head, height // 4), []]
    at = clamped(bisect_left(choices, scene.token or 0, key=lambda c: c.position), len(choices))
    choice, names = choices[at], list(scene.snapshot.names.values())
    spell, left = partial(token_text, outcome=outcome), min(width * 11 // 20, 72)
    ids = scene.generation.ids if scene.generation else None

    def fed(position: int) -> str:
        return spell(int(ids[position])) if ids is not None and position < len(ids) else ""

    if outcome.ref.replay:  # its logits were made from the port's tensors
        right = wrapped(styled(_ONLY_CHOICES, QUIET), width - left - _GAP)
    else:
        question = logits, choice.position
        top = scene.jobs.ask("top tokens", question, lambda _: logits.top(choice, _CANDIDATES))
        right = candidate_lines(top.value or [], choice, spell, names, width - left - _GAP)
    table = choice_lines(choices, at, fed, spell, names, (left, height - len(head)))
    return [*head, *side_by_side([table, right], [left + _GAP, width - left - _GAP])][:height]
