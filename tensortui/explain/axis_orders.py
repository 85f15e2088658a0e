"""The same values with axes swapped, or with pairs for halves within each head."""

from collections.abc import Iterator
from itertools import islice, permutations
from math import isqrt

from tensortui.core.boxes import Shape
from tensortui.core.views import deinterleave, interleave, reshape, squeezed, transpose
from tensortui.explain.case import Case
from tensortui.explain.finding import Finding

_TRANSPOSED = "ggml's reversed axis order, NHWC for NCHW, a permuted view read as contiguous"
_INTERLEAVED = "the other rotary layout (GPT-J against NeoX), a converter's Q and K permutation"
_WIDEST_HEAD = 1024
_USUAL_HEAD = 32  # a shorter outer axis numbers the heads, and is no head itself
_MAX_RANK = 5
_MAX_FACTOR = 1 << 14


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
        claim = _claim(case, shape, order)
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


def _claim(case: Case, shape: Shape, order: tuple[int, ...]) -> str:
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
