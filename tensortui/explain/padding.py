"""When all that differs is the end of each sequence, a mask may be what is missing."""

import numpy as np

from tensortui.core.dtypes import Mask
from tensortui.explain.case import listed
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged

_SEQUENCES, _LONGEST, _BUDGET = 32, 1 << 15, 1 << 20
_WRONG, _RIGHT = 0.3, 0.05  # shares of a token's elements; noise marks a few


def padding(judged: Judged, outcome: Outcome) -> list[str]:
    """Raises ReadError."""
    search, shape = judged.search, judged.aligned.ref.shape
    if search is None or judged.aligned.misfit or judged.pair.of_steps or len(shape) < 3:
        return []
    if judged.pair.ref.masked or judged.pair.test.masked or judged.pair.of_weights:
        return []
    for axis in [1, 2][: len(shape) - 2]:  # heads may come before the tokens
        if not 1 < shape[axis] <= _LONGEST:
            continue
        box = [range(1)] * len(shape)
        box[0], box[axis] = range(min(shape[0], _SEQUENCES)), range(shape[axis])
        box[-1] = range(min(shape[-1], max(1, _BUDGET // (len(box[0]) * shape[axis]))))
        others = tuple(other for other in range(1, len(shape)) if other != axis)
        shares = (search.excess(tuple(box)) > 1).mean(others)
        if ((shares > _RIGHT) & (shares < _WRONG)).any():
            continue
        # A tail of one length everywhere may as well be a bug, unless the run begins with it.
        begins = judged is outcome.judged[0] and len(outcome.judged) > 1
        for end, wrong in ("end", shares >= _WRONG), ("start", shares[:, ::-1] >= _WRONG):
            lengths = _lengths(wrong)
            if lengths and (len(set(lengths)) > 1 or begins):
                where = f"only the {end} of each sequence differs"
                right = f"{listed(lengths, shape[0])} of {shape[axis]:,} tokens agree"
                return [f"{where} ({right}); if that is padding, give --mask"]
    return []


def _lengths(wrong: Mask) -> list[int]:
    """Each sequence's length, if each is right up to some token and wrong from there."""
    lengths = (~wrong).sum(1)
    tails = np.arange(wrong.shape[1]) >= lengths[:, None]
    return lengths.tolist() if wrong.any() and lengths.all() and (tails == wrong).all() else []
