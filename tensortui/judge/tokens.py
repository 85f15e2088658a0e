"""Judging by token. A fault in a cache begins at one token, and barely moves a tensor's error."""

import math
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Array, Floats, Mask
from tensortui.measure.tokens import TokenSums

_HISTORY = 3  # tokens that show what is usual for a tensor
# Times the largest error of the tokens before. Correct runs of llama.cpp reached 3.7 for one
# token, but never stayed up.
_LASTING_RISE, _LONE_RISE = 2.5, 6
_LAST_RISE = 4  # the last token cannot show that it stays up
_STAYS_UP = 1.5  # the median error of the next tokens, over that of the earlier ones
_NEXT = 4
_ABOVE_UPSTREAM = 1.5  # times the token's largest error so far


class Jump(NamedTuple):
    row: int
    usual: float  # the largest error of the tokens before it


class TokenNoise:
    """By position, what the pairs so far have shown at the tokens where they are right."""

    def __init__(self) -> None:
        self.error = np.zeros(0)
        self.rise = np.ones(0)  # over the same tensor's earlier tokens
        self.first_wrong = math.inf

    def at(self, positions: Array) -> tuple[Floats, Floats]:
        """The largest error and the largest rise."""
        if (more := positions[-1] + 1 - len(self.error)) > 0:
            self.error = np.append(self.error, np.zeros(more))
            self.rise = np.append(self.rise, np.ones(more))
        return self.error[positions], self.rise[positions]

    def add(self, tokens: TokenSums, wrong: Mask | None, least: float) -> None:
        right = len(tokens.positions) if wrong is None else int(wrong.argmax())
        at, errors = tokens.positions[:right], tokens.errors[:right]
        error, rise = self.at(tokens.positions)
        self.error[at] = np.maximum(error[:right], errors)
        self.rise[at] = np.maximum(rise[:right], errors / _usual(errors, least))
        if wrong is not None:
            self.first_wrong = min(self.first_wrong, int(tokens.positions[right]))

    def jump(self, tokens: TokenSums, least: float) -> Jump | None:
        """The first token that is far worse than those before it, though not so upstream."""
        errors, usual = tokens.errors, _usual(tokens.errors, least)
        error_upstream, rise_upstream = self.at(tokens.positions)
        rise = errors / usual / rise_upstream
        new = errors > np.maximum(least, _ABOVE_UPSTREAM * error_upstream)
        for row in np.flatnonzero(new & (rise > _LASTING_RISE)).tolist():
            before, after = errors[:row], errors[row + 1 : row + 1 + _NEXT]
            lasts = (
                row >= _HISTORY and len(after) and np.median(after) > _STAYS_UP * np.median(before)
            )
            if lasts or rise[row] > (_LONE_RISE if len(after) else _LAST_RISE):
                return Jump(row, float((before if row >= _HISTORY else errors[row + 1 :]).max()))
        return None


def _usual(errors: Floats, least: float) -> Floats:
    """For each token, the largest error before it. The first few are held against all others."""
    usual = np.maximum.accumulate(np.append(0, errors))[:-1]
    for row in range(min(_HISTORY, len(errors))):
        others = np.delete(errors, row)
        usual[row] = others.max() if len(others) > max(row, _HISTORY - 1) else np.inf
    return np.asarray(np.maximum(usual, least / _LASTING_RISE))
