"""Near ties: noise alone changes a discrete choice, such as a token's experts."""

from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import whole
from tensortui.core.dtypes import Floats, Mask
from tensortui.match.layouts import Aligned
from tensortui.match.samples import sampled

_LARGEST = 1 << 22  # elements that are read at once
_MOST_CHOSEN = 16
_NARROW = 4  # a router has far fewer scores than its layer has channels
_SLACK = 0.5  # of the scores' noise: they may be rounded again before the choice
_APART = 3  # the rows with another choice err by this many times more than any other


class Tie(NamedTuple):
    scores: str  # the reference tensor that decides the choice
    rows: tuple[int, ...]  # in which the two sides choose differently
    error: float  # of the other rows
    regrouped: bool = False  # the pair's rows are sorted by the choice, so all of them may move


def may_decide(scores: Aligned, result: Aligned, indices: bool) -> bool:
    """Whether the shapes allow that `result` depends on the top few of each row of `scores`."""
    if not 0 < max(scores.ref.size, result.ref.size) <= _LARGEST or not scores.ref.shape:
        return False
    choices = scores.ref.shape[-1]
    if choices < 2 or result.ref.size % (rows := scores.ref.size // choices):
        return False
    width = result.ref.size // rows
    if indices:
        return width < choices and width <= _MOST_CHOSEN
    return rows > 1 and width == result.ref.shape[-1] and _NARROW * choices <= width


def tie(scores: Aligned, result: Aligned, indices: bool) -> Tie | None:
    """If `result` is wrong in just the rows in which the two sides' top scores differ."""
    rows = scores.ref.size // scores.ref.shape[-1]
    ref, test = _rows(result, rows)
    ours, theirs = _rows(scores, rows)
    with np.errstate(all="ignore"):
        wrong, error = _wrong_rows(ref, test, indices)
        slack = _SLACK * np.sqrt(np.mean(np.square(theirs - ours), axis=1))
    if not wrong.any():
        return None
    found = Tie(scores.ref.name, tuple(np.flatnonzero(wrong).tolist()), error)
    if indices:
        return found if _are_top(ref, ours) and _are_top(test, theirs) else None
    ranked = np.take_along_axis(theirs, np.argsort(-ours, kind="stable"), axis=1)
    for count in range(1, min(_MOST_CHOSEN, ours.shape[1] - 1) + 1):
        # How far the reference's choice leads on the test side. Near 0, either may have won.
        lead = ranked[:, :count].min(1) - ranked[:, count:].max(1)
        # Values that are tied in most other rows too, such as rotary angles, decide nothing.
        clear = (lead[~wrong] >= 0).all() and np.mean(lead[~wrong] > 0) > 0.5
        if clear and (lead[wrong] <= slack[wrong]).all():
            return found
    return None


def _wrong_rows(ref: Floats, test: Floats, indices: bool) -> tuple[Mask, float]:
    """Those that stand apart from the others, and the error of the others."""
    if indices:
        return (ref != test).any(1), 0.0
    errors = np.nan_to_num(np.linalg.norm(test - ref, axis=1) / np.linalg.norm(ref, axis=1))
    ordered = np.sort(errors)
    steps = np.nan_to_num(ordered[1:] / ordered[:-1])
    rest = ordered[: steps.argmax() + 1]
    return (errors > rest[-1]) & (steps.max() > _APART), float(np.sqrt(np.mean(rest * rest)))


def _are_top(chosen: Floats, scores: Floats) -> bool:
    """Whether each row holds the indices of that side's own largest scores, in order."""
    if not ((chosen >= 0) & (chosen < scores.shape[1])).all():
        return False
    picked = np.take_along_axis(scores, chosen.astype(np.intp), axis=1)
    return np.array_equal(picked, np.sort(scores)[:, ::-1][:, : chosen.shape[1]])


def _rows(aligned: Aligned, count: int) -> tuple[Floats, Floats]:
    ref, test = (sampled(side, whole(side.shape)) for side in (aligned.ref, aligned.test))
    return ref.reshape(count, -1), test.reshape(count, -1)
