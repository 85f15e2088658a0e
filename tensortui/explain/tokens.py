"""At which token a fault begins, and when that points at the KV cache."""

import re
from itertools import takewhile

from tensortui.core.progress import Progress
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.measure.tokens import sum_tokens
from tensortui.run.generation import TokenAxis

_ATTENTION = re.compile(r"att(n|ention)|kqv|o_proj", re.IGNORECASE)
_PROJECTION = {
    part: re.compile(
        rf"(?<![a-z])(w?{part[0]}(cur|_proj|_lin|_states)?|{part}|w?qkv|c_attn)(?![a-z])"
    )
    for part in ("query", "key", "value")
}
_BETWEEN = 12  # pairs that may lie between the first projection and the attention's output


def position_in_one_pass(judged: Judged, tokens: TokenAxis, progress: Progress) -> int | None:
    """Reads the pair again. Raises ReadError."""
    metrics, search = judged.metrics, judged.search
    if not (metrics and search and judged.aligned.ref.size) or judged.aligned.misfit:
        return None
    sums = sum_tokens(judged.aligned, tokens, metrics, progress)
    if judged.rule == "nonfinite" or not search.threshold.level:
        wrong = judged.measured.mismatches_by_token(search.threshold, tokens.axis, progress) > 0
        wrong = sums.nonfinite(search.threshold.equal_nan) if judged.rule == "nonfinite" else wrong
    else:
        wrong = sums.errors > min(judged.expected or 0.0, sums.errors.max() / 2)
    return int(sums.positions[wrong.argmax()]) if wrong.any() else None


def cache_note(judged: Judged, outcome: Outcome) -> list[str]:
    generation, position = outcome.plan.generation, judged.position
    if not (generation and generation.timelines and position):
        return []
    sides = generation.timelines.ref, generation.timelines.test
    cached = any(position >= side.spans[0].stop and side.spans[-1].start for side in sides)
    if not (cached and any(map(_ATTENTION.search, judged.pair.names))) or _parts(judged):
        return []
    run, place = outcome.plan.runs[0], outcome.place[judged]
    layer = run[judged.pair.ref.name].layer
    before = reversed(outcome.judged[max(0, place - _BETWEEN) : place])
    inputs = list(takewhile(lambda other: run[other.pair.ref.name].layer == layer, before))
    right = all(other.agrees or (other.position or 0) > position for other in inputs)
    if not right or set().union(*map(_parts, inputs)) != set(_PROJECTION):
        return []
    return [
        "Q, K and V of this step agree, so the cache is the suspect:"
        " what it holds, or the positions and the mask with which it is read"
    ]


def _parts(judged: Judged) -> set[str]:
    names = " ".join(judged.pair.names).lower()
    return {part for part, pattern in _PROJECTION.items() if pattern.search(names)}
