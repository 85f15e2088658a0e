"""The same values in another order: of axes, within heads, of rows or blocks, or within rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, permutations
from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Box, Shape, ravel, unravel
from tensortui.core.dtypes import Array, Floats
from tensortui.core.views import deinterleave, interleave, reshape, squeezed, transpose
from tensortui.explain.case import SMALL, Case, around, distinct, listed, rms, spread, squashed
from tensortui.explain.corrections import computed, moved
from tensortui.explain.finding import Finding
from tensortui.match.samples import sampled

_TRANSPOSED = "ggml's reversed axis order, NHWC for NCHW, a permuted view read as contiguous"
_INTERLEAVED = "the other rotary layout (GPT-J against NeoX), a converter's Q and K permutation"
_WIDEST_HEAD = 1024
_USUAL_HEAD = 32  # a shorter outer axis numbers the heads, and is no head itself
_MAX_RANK = 5
_MAX_FACTOR = 1 << 14
_PERMUTED = (
    "key and value heads tiled instead of repeated (GQA), BGR for RGB, fused parts in another order"
)
_UNSORTED = "a top-k or a sort that promises no order, or breaks ties in another way"
_MAX_SLICES = 1 << 14
_MAX_BLOCKS = 128
_FEATURES = 1 << 16  # values read of all slices together, unless that leaves each too few
_FEWEST_FEATURES = 32
_PROBES = 8
_MOVED = 0.5  # in row scales: moving values leaves at least one difference this large
_EXACT = 1e-6
_LONG_ROW = 64


class _Slices(NamedTuple):
    """The tensor seen as [outer, number, inner], with the middle axis reordered."""

    outer: int
    number: int
    inner: int
    name: str


def same_values(case: Case) -> bool:
    """Whether the extremes allow that one side is the other in a new order."""
    totals = case.metrics.totals
    if case.metrics.finite < case.size:  # the totals do not cover everything
        return True
    apart = max(abs(totals.ref_max - totals.test_max), abs(totals.ref_min - totals.test_min))
    return apart <= 5 * case.noise * totals.magnitude


def divisors(extent: int) -> list[int]:
    """Ascending, without 1 and the extent itself."""
    small = [n for n in range(2, min(isqrt(extent), _MAX_FACTOR) + 1) if extent % n == 0]
    return sorted({*small, *(extent // n for n in small)})


def interleaved(case: Case) -> Iterator[Finding]:
    if not same_values(case):
        return
    for axis in case.axes[::-1]:
        extent = case.shape[axis]
        channels = axis == case.axes[-1] or len(case.axes) == 2
        narrowest = 4 if channels else _USUAL_HEAD
        for head in (*divisors(extent), extent):
            if head % 2 or head < narrowest or (head > _WIDEST_HEAD and head != extent):
                continue
            for undo, theirs, ours in (
                (deinterleave, "pairs", "halves"),
                (interleave, "halves", "pairs"),
            ):
                claim = f"test has {theirs} where ref has {ours}, within each {head} of axis {axis}"
                undone = undo(case.test, axis, head)
                yield from case.tested("interleaved", claim, _INTERLEAVED, undone, moves=True)


def transposed(case: Case) -> Iterator[Finding]:
    if not same_values(case) or len(case.axes) > _MAX_RANK:
        return
    for shape, order in _axis_orders(squeezed(case.shape)):
        back = tuple(map(order.index, range(len(order))))
        stored = tuple(shape[axis] for axis in order)
        undone = reshape(transpose(reshape(case.test, stored), back), case.shape)
        claim = _axes_claim(case, shape, order)
        if found := case.tested("transposed", claim, _TRANSPOSED, undone, moves=True):
            yield from found
            return


def _axis_orders(shape: Shape) -> Iterator[tuple[Shape, tuple[int, ...]]]:
    """Shapes that the reference may be read as, each with an order that the test may store."""
    for order in islice(permutations(range(len(shape))), 1, None):
        yield shape, order
        source = tuple(shape[order.index(axis)] for axis in range(len(shape)))
        if source != shape:  # the reference was the one in the other layout
            yield source, order
    if not shape:
        return
    *outer, last = shape  # heads that were not split off, or the rows of a flat file
    kept, at = tuple(range(len(outer) - 1)), len(outer) - 1
    for count in divisors(last):
        split = (*outer, count, last // count)
        if outer:
            yield split, (*kept, at + 1, at, at + 2)
            yield (*outer[:-1], count, outer[-1], last // count), (*kept, at + 1, at, at + 2)
        else:
            yield split, (1, 0)


def _axes_claim(case: Case, shape: Shape, order: tuple[int, ...]) -> str:
    swapped = [at for at, axis in enumerate(order) if at != axis]
    if shape != squeezed(case.shape):
        return f"test is ref read as {list(shape)} and transposed by {order}"
    names = [case.axes[at] for at in swapped]
    if len(swapped) == 2:
        claim = f"test is ref with axes {names[0]} and {names[1]} swapped"
    else:
        claim = f"test is ref with its axes in the order {tuple(case.axes[at] for at in order)}"
    stored = [shape[axis] for axis in order]
    return claim if tuple(stored) == shape else f"{claim}, so really {stored}"


def permuted(case: Case) -> Iterator[Finding]:
    if not same_values(case) or (case.size > SMALL and case.row_peaks.max() < _MOVED):
        return
    for slices in _slicings(case):
        case.progress.advance(0)
        order = _matched(*_features(case, slices), case.noise)
        if order is None:
            continue
        undone = moved(case.test, partial(_reorder, slices, order))
        # Among many short slices, each has a close neighbour by chance.
        chance = slices.number ** (-1 / (slices.outer * slices.inner))
        single = slices.number == case.size
        for found in case.tested(
            "permuted", _order_claim(slices, order), _PERMUTED, undone, moves=True
        ):
            if (found.residual or 0) <= (_EXACT if single else chance / 8):
                yield replace(found, vague=single)  # any layout of a flat file is such an order
                return


def within_rows(case: Case) -> list[Finding]:
    axis = case.axes[-1]
    length, complete = case.shape[axis], case.ref.source.complete and case.test.source.complete
    if length > _MAX_SLICES or not (complete and same_values(case)):
        return []

    def undo(_: Floats, box: Box) -> Floats:
        rows = (*box[:axis], range(length), *box[axis + 1 :])
        ranks = sampled(case.ref, rows).argsort(axis).argsort(axis).take(box[axis], axis)
        return np.take_along_axis(np.sort(sampled(case.test, rows), axis), ranks, axis)

    undone, sample = computed(case.test, undo), case.sample
    if rms(case.probe.gaps(sampled(undone, case.probe_box), infinities=True)) > 10 * case.noise:
        return []
    residual = rms(sample.gaps(case.sample_of(undone), infinities=True))
    before = sample.gaps(infinities=True)
    # Sorting brings any two long rows within about 1/sqrt(length) of each other.
    if not rms(before) or residual > min(case.noise, rms(before) / 8, 0.15 / length**0.5):
        return []
    if residual and length > _LONG_ROW and np.mean(before > case.noise) < 1 / 8:
        return []  # in a long row, sorting also hides a few wrong values in the noise
    plain_fact = not residual and distinct(sample.ref) >= 4  # even if only two changed places
    if not plain_fact and case.residual(undone, moves=True) is None:
        return []
    claim = f"test has each row's {length:,} values in an order of its own, along axis {axis}"
    found = case.finding("permuted", claim, _UNSORTED, residual, undone)
    return [replace(found, vague=len(case.axes) == 1)]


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
                or (len(case.axes) == 1 and case.size <= SMALL and extent // n >= 8)
            ]
        if outer > 1 and inner > 1:
            found.append(_Slices(1, outer * extent, inner, f"rows of {inner:,} elements"))
    return sorted((s for s in found if s.number <= _MAX_SLICES), key=lambda s: s.number)


def _features(case: Case, slices: _Slices) -> tuple[Floats, Floats]:
    """The same few values of every slice, for each side."""
    budget = max(_FEWEST_FEATURES, min(256, _FEATURES // slices.number))
    outer, inner = spread((range(slices.outer), range(slices.inner)), budget)
    if case.size > SMALL:  # one short run of each, where they differ most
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


def _order_claim(slices: _Slices, order: Array) -> str:
    start = f"test has the {slices.number:,} {slices.name}"
    displaced = np.flatnonzero(order != np.arange(len(order)))
    if len(displaced) > 1 and (order == np.arange(len(order))[::-1]).all():
        return f"{start} in reverse order"
    if len(displaced) == 2:
        return f"{start} with {displaced[0]} and {displaced[1]} swapped"
    held = np.argsort(order)
    moves = listed((f"{at}←{held[at]}" for at in displaced), len(displaced))
    return f"{start} in another order (test←ref: {moves})"
