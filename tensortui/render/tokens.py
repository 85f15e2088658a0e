"""The sentences about tokens: where a fault begins, the fork, and what each side would say."""

from collections.abc import Iterator

from tensortui.core.text import columns, counted, padded, visible
from tensortui.explain.analysis import Analysis
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.run.logits import Choice

_CUT = "what follows is not compared"


def token_text(token: int | None, outcome: Outcome) -> str:
    """`" he"`, or the id where no vocabulary is at hand. It is escaped already."""
    if token is None:
        return "NaN"
    text = outcome.ref.vocabulary().get(token) or outcome.test.vocabulary().get(token)
    return f'"{visible(text)}"' if text else f"#{token}"


def where(judged: Judged, outcome: Outcome) -> str:
    """`token 8 (decode step 3), ` to put before a pair's name; nothing in a run of one step."""
    generation, position = outcome.plan.generation, judged.position
    if generation and generation.timelines and position is not None:
        step = generation.decode_step(position) if generation.unit == "token" else None
        return f"{generation.unit} {position}{f' (decode step {step})' if step else ''}, "
    for side, dump in zip(
        (judged.pair.ref, judged.pair.test), (outcome.ref, outcome.test), strict=True
    ):
        if side.step is not None and next(reversed(dump.tensors.values())).step:
            return f"step {side.step}, "
    return ""


def wrong_tokens_line(judged: Judged, analysis: Analysis) -> str:
    wrong, sums, position = judged.wrong_tokens, judged.measured.by_token, analysis.position(judged)
    if wrong is None or sums is None:
        return f"the first wrong token is {position}" if position and wrong is None else ""
    generation, row = analysis.outcome.plan.generation, int(wrong.argmax())
    line = (
        f"wrong at {wrong.sum():,} of {counted(len(wrong), generation.unit if generation else '')}"
    )
    if row and judged.rule not in ("earlier-tokens", "nonfinite"):
        before = sums.errors[:row].max()
        line += f"; the error is {sums.errors[row]:.2g} at the first, and {before:.2g} before it"
    return line


def extent(outcome: Outcome) -> str:
    """For the headline of a run that agrees: the positions that it speaks of."""
    generation = outcome.plan.generation
    if not (generation and generation.timelines):
        return ""
    words = f" over {counted(generation.length, generation.unit)}"
    if generation.near_tie:
        return f"{words}, up to a near tie that forks the runs"
    sides = {"reference": generation.timelines.ref, "test": generation.timelines.test}
    more = (
        f" (the {name} has {s.length:,})"
        for name, s in sides.items()
        if s.length > generation.length
    )
    return words + next(more, "")


def summary_lines(analysis: Analysis) -> Iterator[str]:
    """What the logits say, and the fork."""
    outcome, choices = analysis.outcome, analysis.choices
    if choices:
        changed = [c for c in choices if c.ref != c.test or c.ref is None]
        worst = max(choices, key=lambda choice: (choice.kl != choice.kl, choice.kl))
        positions = counted(len(choices), "position")
        same = f"the same choice at {'all ' * (len(choices) > 1)}{positions}"
        if changed:
            first = f"first after token {changed[0].position}: {_change(changed[0], outcome)}"
            same = f"another choice at {len(changed):,} of {positions}, {first}"
        yield f"tokens: {same}; KL at most {worst.kl:.2g}"
    generation = outcome.plan.generation
    if generation and generation.near_tie:
        tie = _change(generation.near_tie, outcome)
        yield f"fork: at token {generation.fork}, by a near tie: {tie}; {_CUT}"
    elif generation and generation.fork is not None:
        sides = generation.timelines[:2] if generation.timelines else ()
        fed = [token_text(int(s.ids[generation.fork]), outcome) for s in sides if s.ids is not None]
        recorded = all(dump.tokens for dump in generation.dumps or (outcome.ref, outcome.test))
        which = f": {fed[0]} and {fed[1]}" if len(fed) == 2 else ""
        how = which if recorded else ", judging by their embeddings"
        cut = f"; {_CUT}" if sides and generation.fork else ""
        yield f"fork: at token {generation.fork}, the runs were fed different tokens{how}{cut}"


def _change(choice: Choice, outcome: Outcome) -> str:
    ref, test = (token_text(token, outcome) for token in (choice.ref, choice.test))
    within = f" in sequence {choice.sequence}" * (choice.sequence > 0)
    return f"{ref} → {test}{within} at a margin of {choice.margin:.2g}"


def choice_table(analysis: Analysis) -> list[str]:
    """Each side's choice at every position."""
    outcome = analysis.outcome
    rows = [("", "token", "ref", "test", "margin", "KL")]
    for position, ref, test, kl, margin, sequence in analysis.choices:
        texts = token_text(ref, outcome), token_text(test, outcome)
        at = str(position) + f" of sequence {sequence}" * (sequence > 0)
        rows.append(("=" if ref == test else "✗", at, *texts, f"{margin:.2g}", f"{kl:.2g}"))
    widths = [max(map(columns, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(padded, row, widths)).rstrip() for row in rows] if rows[1:] else []
