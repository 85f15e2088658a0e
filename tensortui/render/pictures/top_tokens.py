"""What each side would say: its choice at every position, and its likeliest tokens at one."""

from collections.abc import Callable, Sequence

from tensortui.render.geometry import clamped
from tensortui.render.spans import (
    ACCENT,
    CURSOR,
    GOOD,
    QUIET,
    STRONG,
    WORST,
    Span,
    Spans,
    fitted,
    restyled,
    styled,
    thin_bar,
)
from tensortui.run.logits import Candidate, Choice

Spell = Callable[[int | None], str]  # a token as text
_FIGURES = len(" 0.0012  1.2e-05")
_WIDEST_TOKEN = 16
_PERCENT = len(" 100.0% ")


def choice_lines(
    choices: Sequence[Choice],
    at: int,
    fed: Callable[[int], str],
    spell: Spell,
    names: Sequence[str],
    size: tuple[int, int],
) -> list[Spans]:
    """The page of choices that holds number `at`. `fed` is the input token of a position."""
    width, height = size[0], max(1, size[1] - 1)
    digits = max(3, len(str(choices[-1].position)))
    with_input = width - _FIGURES >= 36 and any(fed(choice.position) for choice in choices[:2])
    room = max(3, min(_WIDEST_TOKEN, (width - digits - 3 - _FIGURES) // (2 + with_input) - 1))

    def line(mark: Span, position: Span, tokens: list[Spans], figures: str) -> Spans:
        cells = [
            span for text in tokens[not with_input :] for span in (Span(" "), *fitted(text, room))
        ]
        return [mark, Span(" "), position, *cells, Span(figures, QUIET)]

    heads = [styled(text) for text in ("after", *names)]
    lines = [restyled(line(Span(" "), Span("at".rjust(digits)), heads, " margin       KL"), QUIET)]
    top = clamped(at // height * height, len(choices))
    for number, choice in enumerate(choices[top : top + height], top):
        same = choice.ref == choice.test is not None
        tokens = [
            styled(fed(choice.position), QUIET),
            styled(spell(choice.ref)),
            styled(spell(choice.test), "" if same else WORST),
        ]
        mark = Span("=", GOOD) if same else Span("✗", WORST)
        position = Span(str(choice.position).rjust(digits), CURSOR * (number == at))
        lines.append(line(mark, position, tokens, f" {choice.margin:6.2g} {choice.kl:8.2g}"))
    return lines


def candidate_lines(
    candidates: Sequence[Candidate], choice: Choice, spell: Spell, names: Sequence[str], width: int
) -> list[Spans]:
    """Each side's probabilities, with bars where there is room. Its choice is marked."""
    room = max(3, min(_WIDEST_TOKEN, width - 2 * _PERCENT - 2))
    bar = max(0, (width - room) // 2 - _PERCENT - 1)
    heads = (fitted(styled(name.rjust(_PERCENT - 1), QUIET), _PERCENT + bar + 1) for name in names)
    lines = [[*fitted(styled("next", QUIET), room), *(span for head in heads for span in head)]]
    most = max((p for c in candidates for p in (c.ref, c.test) if p > 0), default=1.0)
    for token, *shares in candidates:
        line = fitted(styled(spell(token)), room)
        for share, chosen in zip(shares, (choice.ref, choice.test), strict=True):
            style = WORST if token == chosen != choice.ref else STRONG * (token == chosen)
            line += [
                Span(f"{share:7.1%}{'◀' if token == chosen else ' '}", style),
                Span(
                    f" {thin_bar(share / most if share > 0 else 0, max(0, bar - 1))}".ljust(
                        bar + 1
                    ),
                    ACCENT,
                ),
            ]
        lines.append(line)
    return lines
