"""Whether a fork came of a near tie: each run was fed its own choice, and noise decided it."""

import numpy as np

from tensortui.core.boxes import whole
from tensortui.core.dtypes import Floats, widen
from tensortui.core.errors import ReadError
from tensortui.match.pair import Pair
from tensortui.run.generation import Generation
from tensortui.run.logits import Choice, Logits
from tensortui.run.series import Series

_ROUNDING = 0.01  # of a logit, by the reference's own types
_SIGMAS = 6
_HEAD = 4  # last pairs, among which the head's input is


def near_tie(generation: Generation, pairs: list[Pair], embedding: Pair | None) -> Choice | None:
    """In every sequence that forks. `embedding` is the first pair with rows at the fork."""
    timelines, logits, fork = generation.timelines, generation.logits, generation.fork
    assert timelines and fork is not None
    try:
        ties = [logits.near_tie(fork - 1, one) if logits else None for one in timelines.forked]
        if not (logits and (tie := ties[0]) and all(ties)):
            return None
        fed = zip((timelines.ref.ids, timelines.test.ids), (tie.ref, tie.test), strict=True)
        if any(ids is not None and ids[fork] != own for ids, own in fed):
            return None
        if timelines.test.ids is None and embedding and _fed_another(tie, logits, pairs, embedding):
            return None
        return tie
    except ReadError:  # measuring meets the same error, and reports it
        return None


def _fed_another(tie: Choice, logits: Logits, pairs: list[Pair], embedding: Pair) -> bool:
    """Where the head shares the embedding's weights, an embedding shows its token's logit."""
    assert embedding.tokens and embedding.tokens.series
    before, rows = tie.position, logits.at(tie.position, tie.sequence)
    ours, theirs = (_row(one, before + 1) for one in embedding.tokens.series)
    earlier = [_row(one, before) for one in embedding.tokens.series]
    if rows is None or len({row.size for row in (ours, theirs, *earlier)}) > 1:
        return False
    wanted = rows[0][0, [tie.ref or 0, tie.test or 0]]
    rounding, noise = _ROUNDING * np.abs(wanted).max(), np.std(earlier[1] - earlier[0])
    last = (p.tokens.series[0] for p in reversed(pairs[-_HEAD:]) if p.tokens and p.tokens.series)
    for state in (_row(series, before) for series in last):
        if state.size == ours.size and abs(state @ ours - wanted[0]) < rounding:
            allowed = rounding + _SIGMAS * noise * np.linalg.norm(state)
            return bool(abs(state @ theirs - wanted[1]) > allowed)
    return False


def _row(series: Series, position: int) -> Floats:
    """NaN where the run lacks it."""
    tensor = series.at(np.array([position]))
    return widen(tensor.read(whole(tensor.shape)).filled()).ravel()
