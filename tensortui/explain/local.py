"""Where the error is: in one area, in scattered elements, or growing with position."""

from itertools import pairwise

import numpy as np

from tensortui.core.dtypes import Array, Floats
from tensortui.explain.areas import Area, scattered, solid_areas
from tensortui.explain.case import FALL, Case, Points, agreeing, distinct, rms
from tensortui.explain.context import holder_of
from tensortui.explain.corrections import without
from tensortui.explain.finding import Finding
from tensortui.explain.mismatches import Mismatches, finite_mismatches

_SPARED = "attention (its scale, rope or mask), which can spare one token; an offset past 2^31"
_CONSTANT = "a kernel that never ran, or a dump that was taken before it ended"
_RAMP = "a wrong rope theta or scaling, a sliding window, a sum that loses precision as it grows"
_NOISE_PEAK = 8  # times the median error: little noise passes it
_EVEN = 50  # the peak of evenly spread noise is below this many times its quietest tenth
_FINEST = 1e-6  # smaller errors are the rounding of f32
_CONTRAST = 5  # between the error within an area and outside it
_QUIET = 0.01  # a larger error outside may be the fringe of the fault, and needs more contrast
_SHARP = 4  # the contrast across an area's edge
_DENSE = 0.45  # share of an area that is clearly wrong
_FAR = 4  # times the level, for outliers: the tail of any noise crowds just above it
_LARGEST_AREA = 0.9  # of the tensor: some must be left to show the noise
_MOST = 0.7  # of the tensor: beyond it, the part that was spared is the clue
_WIDE = 0.25  # of the tensor, from which an area counts as wide
_SCATTERED = 0.05  # of the elements, at most, may be called outliers
_FEWEST = 8  # values needed to say what an area holds
_BANDS, _FEWEST_BANDS, _VALUES_PER_BAND = 8, 4, 32  # that an axis is cut into, to find a ramp


def constant(case: Case) -> list[Finding]:
    """The test holds one value throughout."""
    totals, count = case.metrics.totals, case.metrics.finite
    if totals.test_min != totals.test_max or count < 3 or not case.metrics.error:
        return []
    which = "" if count == case.size else " that were compared"
    message = f"all {count:,} elements{which} are {totals.test_min:.6g} in the test"
    if totals.ref_min == totals.ref_max:
        message += f", and {totals.ref_min:.6g} in the reference"
    return [Finding("region", message, None, _CONSTANT if totals.ref_min < totals.ref_max else "")]


def wrong_area(case: Case) -> list[Finding]:
    """Doubles the level of mismatch until only the fault passes it, and no stray noise."""
    for count, wrong in {len(wrong.flat): wrong for _, wrong in _levels(case)}.items():
        for area in solid_areas(case, wrong) if count else ():
            if area.size <= _LARGEST_AREA * case.size and (found := _tested(case, area)):
                return found
    return []


def outliers(case: Case) -> list[Finding]:
    if not (levels := _levels(case)):
        return []
    # A level with few mismatches just above it lies between the noise and the outliers.
    clear = (low for low, high in pairwise(levels) if len(high[1].flat) >= 0.9 * len(low[1].flat))
    level, far = next(clear, levels[-1])
    most = _SCATTERED * case.metrics.compared if level < levels[-1][0] else _FEWEST
    if not 0 < far.estimate <= max(1, most):
        return []
    clearly = np.median(far.excess) * levels[0][0] > _FAR * min(level, 2 * case.noise)
    return _tested(case, scattered(case, far)) if clearly else []


def _levels(case: Case) -> list[tuple[float, Mismatches]]:
    """Doubling levels, each with what passes it; none if the error is spread evenly."""
    gaps = case.sample.live().gaps()
    quiet = float(np.quantile(gaps, 1 - _LARGEST_AREA)) if gaps.size else np.inf
    if quiet > 2 * case.noise or case.row_peaks.max() < _EVEN * quiet:
        return []
    level = min(case.noise, max(_FINEST, _NOISE_PEAK * float(np.median(gaps))))
    wrong = finite_mismatches(case, level)
    factors = (2**step for step in range(int(np.log2(4 * case.noise / level)) + 1))
    return [(level * factor, wrong.only(wrong.excess > factor)) for factor in factors]


def _tested(case: Case, area: Area) -> list[Finding]:
    """The rest must agree, and the area be wrong throughout, up to a sharp edge."""
    rest = case.sample.only(~area.holds(case.sample.flat)).finite()
    residual, usual = rms(rest.gaps()), rms(rest.ref / rest.scale)
    # Measured against the rest's own size: next to a huge element, any values pass for noise.
    if len(rest.flat) < 3 or residual > min(case.noise, FALL * usual):
        return []
    if case.outcome.settings.kernel and area.size > _WIDE * case.size and residual > case.floor:
        return []  # an error that is everywhere is small in a few rows, by chance
    inside = case.at(area.inside).live()
    gaps, plainly_noise = inside.gaps(), residual <= max(2 * case.judged.noise, _QUIET)
    if not rms(gaps) > (_CONTRAST if plainly_noise else 3 * _CONTRAST) * residual:
        return []
    if rms(gaps) * usual <= 2 * residual * rms(inside.ref / inside.scale):
        return []  # the area is no more wrong than the rest: its values are merely larger
    fill = _fill(inside, residual)
    wrong = gaps > max(3 * residual, _FINEST)
    wrong &= gaps * inside.scale > 3 * np.median(rest.gaps() * rest.scale)
    if (not fill and wrong.mean() < _DENSE) or not all(_is_sharp(case, *e) for e in area.edges):
        return []
    message = f"wrong only in {area.place}{fill or _contents(case, inside, residual)}"
    message += f"; that is {area.terms}" if area.terms else ""
    message += f"; the rest {agreeing(residual)}{case.basis}"
    wide = area.size > _WIDE * case.size and not fill
    hint = _SPARED if wide and area.size > _MOST * case.size and not area.terms else area.hint
    undone = without(case.test, area.holds) if area.exact else None
    return [Finding(area.kind, message, residual, hint, undone, vague=wide)]


def _is_sharp(case: Case, inner: Array, outer: Array) -> bool:
    """An error that fades out has no edge, wherever its last mismatch happens to lie."""
    gaps = np.sort(case.at(inner).live().gaps())
    steady = gaps[:-1] if len(gaps) > _FEWEST else gaps  # without that last mismatch
    return rms(steady) > _SHARP * rms(case.at(outer).live().gaps())


def _fill(inside: Points, noise: float) -> str:
    """Words for an area that holds one value."""
    value = float(np.median(inside.test))
    scatter = rms((inside.test - value) / inside.scale)
    if len(inside.test) < 3 or scatter > min(2 * noise, rms(inside.gaps()) / 10):
        return ""
    if not scatter:
        return f", where test is {value:.6g}"
    return f", where test is about {value if abs(value) > np.std(inside.test) else 0:.3g}"


def _contents(case: Case, inside: Points, noise: float) -> str:
    """Words for an area that is scaled or stale."""
    if distinct(inside.test) < _FEWEST:
        return ""
    ref, test = inside.ref / inside.scale, inside.test / inside.scale
    gain = float(ref @ test / (ref @ ref))
    allowed = min(min(2 * noise + _FINEST, 0.1) * rms(test), rms(inside.gaps()) / _CONTRAST)
    if np.isfinite(gain) and rms(test - gain * ref) <= allowed:
        return f", where test is {gain:.4g} × ref"
    name = holder_of(case, inside)
    return f", where test has the values of {name}" if name else ""


def ramp(case: Case) -> list[Finding]:
    box = case.boxes[0]
    points, fill = case.within(box), case.metrics.fill or -np.inf
    # What a causal mask hides shrinks with the position, whatever the error does.
    hidden = (points.ref == points.test) & ((points.ref == 0) | (points.ref < fill))
    gaps = np.where(hidden, np.nan, points.gaps())
    for axis in case.axes:
        count = min(_BANDS, gaps.shape[axis], np.count_nonzero(~np.isnan(gaps)) // _VALUES_PER_BAND)
        if count < _FEWEST_BANDS:
            continue
        bands = np.array_split(gaps, count, axis)
        first, last = rms(bands[0]), rms(bands[-1])
        # A few bands are often in order by chance, but rarely start from almost nothing.
        start = last / 3 if count == _BANDS else min(case.noise, last / 10)
        # The mean of roots is steadier than the RMS, which one large activation sets.
        if first <= start and _rises(np.array([rms(band**0.25) ** 4 for band in bands])):
            origin = case.aligned.ref_index((0,) * len(case.shape))[axis]
            places = np.array_split(origin + np.array(box[axis]), count)
            ends = [f"{at[0]}:{at[-1] + 1}" if len(at) > 1 else at[0] for at in places]
            message = (
                f"the error grows along axis {axis}, from {first:.2g} at {ends[0]} "
                f"to {last:.2g} at {ends[-1]}{case.basis}"
            )
            return [Finding("ramp", message, None, _RAMP)]
    return []


def _rises(errors: Floats) -> bool:
    """Steadily, over three bands or more: a single step up is the edge of a region."""
    wrong = errors[int(np.argmax(errors > errors[-1] / 8)) :]
    if errors[0] > errors[-1] / 3 or len(wrong) < 3:
        return False
    dips = np.count_nonzero(wrong[1:] < 0.85 * wrong[:-1])
    return bool(dips <= len(wrong) // 6 and wrong[-1] > max(1.8 * wrong[0], 1.25 * wrong[1]))
