"""Faults in a part of the tensor: one block, a few rows, or scattered elements."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Array, Floats
from tensortui.explain.case import FALL, Case, agreeing, pooled
from tensortui.explain.corrections import positions, values_at, without
from tensortui.explain.finding import Fallback, Finding
from tensortui.explain.marks import Marks, finite_marks
from tensortui.explain.neighbours import holder_of
from tensortui.explain.parts import Part, scattered, solid_parts
from tensortui.explain.sample import rms

_HINTS = {
    "region": "a tail tile that was skipped, a wrong loop bound or padding, an offset past 2^31",
    "rows": "a wrong token, a masked or padded row, routing to another expert",
    "outliers": "a race, memory that was never written, an unstable operation",
}
_SPARED = "attention (its scale, rope or mask), which can spare one token; an offset past 2^31"
_BLANK = "a kernel that never ran, or a dump that was taken before it ended"
_NOISE_PEAK = 8  # times the median error: little noise passes it
_EVEN = 50  # the worst of even noise is fewer times its quietest tenth
_FINEST = 1e-6
_CONTRAST = 5  # between the error within a part and outside it
_QUIET = 0.01  # an error that may be the fringe of the fault needs a sharper contrast
_SHARP = 4  # and across its edge
_DENSE = 0.45  # share of a part that is clearly wrong
_FAR = 4  # times the level, for outliers: the tail of any noise crowds just above it
_LARGEST, _MOST, _WIDE, _SCATTERED = 0.9, 0.7, 0.25, 0.05  # shares of the tensor
_FEWEST = 8  # values, for a word on what a part holds


class _Elements(NamedTuple):
    """Finite on both sides, and not 0 on both."""

    flat: Array
    ref: Floats
    test: Floats
    scale: Floats
    gaps: Floats


def local(case: Case) -> Iterator[Finding]:
    gaps = pooled(s.gaps(s.test)[(s.ref != 0) | (s.test != 0)] for s in case.samples)
    gaps = gaps[~np.isnan(gaps)]
    quiet = float(np.quantile(gaps, 1 - _LARGEST)) if gaps.size else np.inf
    if quiet > 2 * case.noise or case.peak < _EVEN * quiet:
        return
    level = min(case.noise, max(_FINEST, _NOISE_PEAK * float(np.median(gaps))))
    for part in _parts(case, finite_marks(case, level), level):
        if part.size <= _LARGEST * case.size and (found := _tested(case, part)):
            yield found
            return


def blank(case: Case) -> Iterator[Finding]:
    """The test holds one value throughout."""
    totals, count = case.metrics.totals, case.metrics.finite
    if totals.test_min == totals.test_max and totals.ref_min < totals.ref_max and count > 2:
        which = "" if count == case.size else " that were compared"
        message = f"all {count:,} elements{which} are {totals.test_min:.6g} in the test"
        yield Finding("region", message, None, _BLANK)


def _parts(case: Case, marks: Marks, level: float) -> Iterator[Part]:
    """At a rising level of mismatch, until only the fault is marked and no stray noise."""
    factors = [2**step for step in range(int(np.log2(4 * case.noise / level)) + 1)]
    counts = [np.count_nonzero(marks.excess > factor) for factor in factors]
    for factor, count, before in zip(factors, counts, [0, *counts], strict=False):
        if count and count != before:
            yield from solid_parts(case, marks.only(marks.excess > factor))
    # A level with few mismatches just above it lies between the noise and the outliers.
    clear = (
        f for f, n, above in zip(factors, counts, counts[1:], strict=False) if above >= 0.9 * n
    )
    factor = next(clear, factors[-1])
    far = marks.only(marks.excess > factor)
    most = _SCATTERED * case.metrics.compared if factor < factors[-1] else _FEWEST
    few = 0 < len(far.flat) / marks.share_read <= max(1, most)
    if few and np.median(far.excess) > _FAR * min(factor, 2 * case.noise / level):
        yield scattered(case, far)


def _tested(case: Case, part: Part) -> Finding | None:
    gaps, refs, sizes = [], [], []
    for sample in case.samples:
        found = sample.gaps(sample.test)
        outside = ~part.holds(positions(sample.box, case.shape)) & ~np.isnan(found)
        gaps.append(found[outside])
        refs.append((sample.ref / sample.scale)[outside])
        sizes.append((found * sample.scale)[outside])
    residual = rms(pooled(gaps))
    # Next to a huge element, unrelated values would pass for noise.
    if len(pooled(gaps)) < 3 or residual > min(case.noise, FALL * rms(pooled(refs))):
        return None
    inside = _elements(case, part.inside)
    plainly_noise = residual <= max(2 * case.judged.noise, _QUIET)
    if not rms(inside.gaps) > (_CONTRAST if plainly_noise else 3 * _CONTRAST) * residual:
        return None
    if rms(inside.gaps) * rms(pooled(refs)) <= 2 * residual * rms(inside.ref / inside.scale):
        return None  # the part is no more wrong than the rest: its values are merely larger
    fill = _fill(inside, residual)
    wrong = (inside.gaps > max(3 * residual, _FINEST)) & (
        inside.gaps * inside.scale > 3 * np.median(pooled(sizes))
    )
    if not fill and wrong.mean() < _DENSE:
        return None
    if not all(_is_sharp(case, *edge) for edge in part.edges):
        return None
    there = fill or _contents(case, inside, residual)
    message = f"wrong only in {part.place}{there}; the rest {agreeing(residual)}{case.basis}"
    wide = part.size > _WIDE * case.size and not fill
    undone = without(case.test, part.holds) if part.exact else None
    hint = _SPARED if wide and part.size > _MOST * case.size else _HINTS[part.kind]
    return (Fallback if wide else Finding)(part.kind, message, residual, hint, undone)


def _is_sharp(case: Case, inner: Array, outer: Array) -> bool:
    """An error that fades out has no edge, wherever its last mismatch happens to lie."""
    gaps = np.sort(_elements(case, inner).gaps)
    steady = gaps[:-1] if len(gaps) > _FEWEST else gaps  # without that last mismatch
    return rms(steady) > _SHARP * rms(_elements(case, outer).gaps)


def _elements(case: Case, flat: Array) -> _Elements:
    ref, test = values_at(case.ref, flat), values_at(case.test, flat)
    scale = case.metrics.row_scale[flat // case.metrics.rows.length]
    live = np.isfinite(ref) & np.isfinite(test) & ((ref != 0) | (test != 0))
    return _Elements(*(of[live] for of in (flat, ref, test, scale, np.abs(test - ref) / scale)))


def _fill(inside: _Elements, noise: float) -> str:
    """Words for a part that holds one value."""
    value = float(np.median(inside.test))
    scatter = rms((inside.test - value) / inside.scale)
    if len(inside.test) < 3 or scatter > min(2 * noise, rms(inside.gaps) / 10):
        return ""
    if not scatter:
        return f", where test is {value:.6g}"
    return f", where test is about {value if abs(value) > np.std(inside.test) else 0:.3g}"


def _contents(case: Case, inside: _Elements, noise: float) -> str:
    """Words for a part that is scaled or stale."""
    if len(inside.flat) < _FEWEST:
        return ""
    ref, test = inside.ref / inside.scale, inside.test / inside.scale
    gain = float(ref @ test / (ref @ ref))
    allowed = min(min(2 * noise + _FINEST, 0.1) * rms(test), rms(inside.gaps) / _CONTRAST)
    if np.isfinite(gain) and rms(test - gain * ref) <= allowed:
        return f", where test is {gain:.4g} × ref"
    name = holder_of(case, inside.flat, inside.test)
    return f", where test has the values of {name}" if name else ""
