"""The same rows, channels or blocks in another order."""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import ravel, unravel
from tensortui.core.dtypes import Array, Floats
from tensortui.core.views import reshape
from tensortui.explain.case import Case, listed
from tensortui.explain.corrections import moved
from tensortui.explain.finding import Finding
from tensortui.explain.sample import WHOLE, around, spread, squashed
from tensortui.explain.transposes import divisors, same_values
from tensortui.match.samples import sampled

_HINT = (
    "key and value heads tiled instead of repeated (GQA), BGR for RGB, fused parts in another order"
)
_MAX_SLICES = 1 << 14
_MAX_BLOCKS = 128
_FEATURES = 1 << 16  # values read of all slices together, unless that leaves each too few
_FEWEST_FEATURES = 32
_PROBES = 8
_MOVED = 0.5  # row scales
_EXACT = 1e-6


class _Slices(NamedTuple):
    """The tensor seen as [outer, count, inner], with the middle axis reordered."""

    outer: int
    number: int
    inner: int
    name: str


def permuted(case: Case) -> Iterator[Finding]:
    # A large tensor takes many reads to try, and values that moved are far from right.
    if not same_values(case) or (case.size > WHOLE and case.peak < _MOVED):
        return
    for slices in _slicings(case):
        case.progress.advance(0)
        order = _matched(*_features(case, slices), case.noise)
        if order is None:
            continue
        undone = moved(case.test, partial(_reorder, slices, order))
        # Among many short slices, each has a close neighbour by chance.
        chance = slices.number ** (-1 / (slices.outer * slices.inner))
        for found in case.rearranged("permuted", _claim(slices, order), _HINT, undone):
            if (found.residual or 0) <= (chance / 8 if slices.number < case.size else _EXACT):
                yield found
                return


def _slicings(case: Case) -> list[_Slices]:
    """The coarsest first."""
    found = []
    for axis in case.axes:
        outer, extent, inner = (
            prod(case.shape[:axis]),
            case.shape[axis],
            prod(case.shape[axis + 1 :]),
        )
        found.append(_Slices(outer, extent, inner, f"indices of axis {axis}"))
        if extent > _MAX_SLICES or axis == case.axes[-1]:
            found += [
                _Slices(
                    outer, n, inner * extent // n, f"blocks of {extent // n:,} along axis {axis}"
                )
                for n in divisors(extent)
                if n <= _MAX_BLOCKS
                or (len(case.axes) == 1 and case.size <= WHOLE and extent // n >= 8)
            ]
        if outer > 1 and inner > 1:
            found.append(_Slices(1, outer * extent, inner, f"rows of {inner:,} elements"))
    return sorted((s for s in found if s.number <= _MAX_SLICES), key=lambda s: s.number)


def _features(case: Case, slices: _Slices) -> tuple[Floats, Floats]:
    """The same few values of every slice, for each side."""
    budget = max(_FEWEST_FEATURES, min(256, _FEATURES // slices.number))
    outer, inner = spread((range(slices.outer), range(slices.inner)), budget)
    if case.size > WHOLE:  # one short run of each, where they differ most
        worst = unravel(ravel(case.worst, case.shape), slices[:3])
        outer, inner = around((slices.outer, slices.inner), worst[::2], budget, budget)
    box = outer, range(slices.number), inner
    ref, test = (
        sampled(reshape(side, slices[:3]), box).swapaxes(0, 1).reshape(slices.number, -1)
        for side in (case.ref, case.test)
    )
    ref, test = squashed(ref, test)
    return np.nan_to_num(ref), np.nan_to_num(test)


def _matched(ref: Floats, test: Floats, noise: float) -> Array | None:
    """For each slice of the reference, the test's that holds it; None if one clearly has none."""
    squares = (test * test).sum(1)
    in_place = ((ref - test) ** 2).sum(1)
    order, free = np.arange(len(ref)), np.zeros(len(ref))
    settled = in_place <= min(noise**2 * ref.shape[1], in_place.max() / 100)
    free[settled] = np.inf
    for done, at in enumerate(np.argsort(-in_place)[: np.count_nonzero(~settled)]):
        order[at] = best = (squares + free - 2 * (test @ ref[at])).argmin()
        far = in_place[at] > in_place.max() / 4 if done < _PROBES else False
        if far and ((ref[at] - test[best]) ** 2).sum() > in_place[at] / 9:
            return None
        free[best] = np.inf
    return None if settled.all() else order


def _reorder(slices: _Slices, order: Array, flat: Array) -> Array:
    at = flat // slices.inner % slices.number
    return np.asarray(flat + (order[at] - at) * slices.inner)


def _claim(slices: _Slices, order: Array) -> str:
    start = f"test has the {slices.number:,} {slices.name}"
    displaced = np.flatnonzero(order != np.arange(len(order)))
    if len(displaced) > 1 and (order == np.arange(len(order))[::-1]).all():
        return f"{start} in reverse order"
    if len(displaced) == 2:
        return f"{start} with {displaced[0]} and {displaced[1]} swapped"
    held = np.argsort(order)
    moves = listed((f"{at}←{held[at]}" for at in displaced), len(displaced))
    return f"{start} in another order (test←ref: {moves})"
