"""NaN, infinities, overflows, and the finite numbers that stand in for them."""

import numpy as np

from tensortui.core.boxes import box_size
from tensortui.core.dtypes import Floats, Mask
from tensortui.explain.case import Case, agreeing, rms
from tensortui.explain.corrections import excused
from tensortui.explain.finding import Finding
from tensortui.explain.mismatches import nonfinite_mismatches
from tensortui.judge import faults
from tensortui.measure.fills import MILDEST_FILL

_NONFINITE = (
    "0/0 or a fully masked softmax row, an overflow upstream, a bad weight, unwritten memory"
)
_MASK = "another fill value for masked scores: a mild one lets large scores through"
_OVERFLOW = "a value or an accumulator kept in too narrow a type"
_F16 = 65504.0
_LIMITS = {
    _F16: "f16",
    57344.0: "f8e5m2",
    32767.0: "i16",
    448.0: "f8e4m3",
    255.0: "u8",
    127.0: "i8",
}
_FILL = 0.7  # masked scores are at least this share of the lowest value, fill plus score
_FEWEST_MASKED = 3
_LOOKED_AT = 4096  # misplaced infinities of a large tensor


def nonfinite(case: Case) -> list[Finding]:
    metrics, equal_nan = case.metrics, case.outcome.settings.equal_nan
    message = faults.nonfinite(metrics, equal_nan)
    if message is None:
        return _in_printed_sums(case)
    wrong = nonfinite_mismatches(case, equal_nan)
    if len(wrong.flat) and case.shape:
        box = wrong.bounds(case.shape)
        if wrong.complete and box_size(box) <= case.size / 2:
            message += f"; {'at' if len(wrong.flat) == 1 else 'all within'} {case.box_text(box)}"
        else:
            message += f"; the first at {case.index_text(wrong.flat[0])}"
    agrees = metrics.finite and metrics.error <= case.noise
    if agrees:
        message += f"; the rest {agreeing(metrics.error)}"
    return [Finding("nonfinite", message, metrics.error if agrees else None, _NONFINITE)]


def _in_printed_sums(case: Case) -> list[Finding]:
    sums = case.judged.measured.sums
    ref, test = (sums[0].value, sums[1].value) if sums else (0.0, 0.0)
    if np.isfinite(ref) != np.isfinite(test):
        side, total = ("test", test) if np.isfinite(ref) else ("reference", ref)
        message = f"the sum is {total} in the {side}, from elements that were not compared"
        return [Finding("nonfinite", message, None, _NONFINITE)]
    return []


def mask(case: Case) -> list[Finding]:
    """Both sides mask the same elements, each with a value of its own."""
    totals = case.metrics.totals
    least = min(totals.ref_min, totals.test_min)
    if not (totals.ref_inf or totals.test_inf or case.metrics.fill or least < MILDEST_FILL):
        return []
    ref, test = _suspects(case)
    ours, theirs = (float(np.nanmin(side, initial=0)) for side in (ref, test))

    def is_masked(ref: Floats, test: Floats) -> Mask:
        return (ref <= _FILL * ours) & (test <= _FILL * theirs)

    masked = is_masked(ref, test)
    rest, milder = ~masked & np.isfinite(ref), max(ours, theirs)
    if masked.sum() < _FEWEST_MASKED or _stray_infinity(ref, test, masked):
        return []  # an element or two of such a size is an overflow
    if np.isclose(ours, theirs, 1 - _FILL) or np.abs(ref[rest]).max(initial=0) >= -milder / 2:
        return []
    # The fill may be part of a row's scale, so the rest is measured against itself.
    residual = rms((test - ref)[rest]) / (rms(ref[rest]) or 1.0)
    if residual > case.noise:
        return []
    ours_text, theirs_text = (f"{np.median(side[masked]):.5g}" for side in (ref, test))
    message = (
        f"masked elements are {theirs_text} in the test and {ours_text} in the reference; "
        f"the rest {agreeing(residual)}{case.basis}"
    )
    return [Finding("mask", message, residual, _MASK, excused(case.ref, case.test, is_masked))]


def overflow(case: Case) -> list[Finding]:
    """The test is infinite or stops at a type's limit, just where the reference passes it."""
    totals = case.metrics.totals
    reach = max(totals.test_max, -totals.test_min - 1)  # an integer reaches one further down
    limit = reach if reach in _LIMITS else _F16
    if not totals.test_inf and (totals.magnitude <= limit + 1 or reach > limit * (1 + case.noise)):
        return []
    slack = min(case.noise, 0.03)

    def saturated(ref: Floats, test: Floats) -> Mask:
        at_limit = (np.abs(np.abs(test) - limit) <= slack * limit + 1) & (np.abs(ref) > limit)
        infinite = np.isinf(test) & (np.abs(ref) > limit * (1 - slack))
        return np.asarray((at_limit | infinite) & np.isfinite(ref) & (ref * test > 0))

    ref, test = _suspects(case)
    over = saturated(ref, test)
    clearly = np.isinf(test) | (np.abs(ref) > np.abs(test) * (1 + slack))
    if not (over & clearly).any() or _stray_infinity(ref, test, over):
        return []
    residual = rms(case.sample.gaps()[~saturated(case.sample.ref, case.sample.test)])
    if residual <= case.noise:
        what = "infinite" if np.isinf(test[over]).any() else "clamped"
        message = (
            f"test is {what} where ref passes {limit:g}, the limit of {_LIMITS[limit]}"
            f", with {np.abs(ref[over]).max():.4g}; the rest {agreeing(residual)}{case.basis}"
        )
        undone = excused(case.ref, case.test, saturated)
        return [Finding("overflow", message, residual, _OVERFLOW, undone)]
    return []


def wrapped(case: Case) -> list[Finding]:
    """Integers that are right but for the bits that a narrower type has no room for."""
    totals = case.metrics.totals
    bits = next((n for n in (8, 16, 32) if totals.test_max - totals.test_min < 2**n), 0)
    if not (case.metrics.whole_numbers and bits):
        return []
    undone = excused(case.ref, case.test, lambda ref, test: (test - ref) % 2**bits == 0)
    return case.tested("overflow", f"test is ref wrapped around in {bits} bits", _OVERFLOW, undone)


def _suspects(case: Case) -> tuple[Floats, Floats]:
    """The sample, and the misplaced infinities that the sample of a large tensor would miss."""
    sample = case.sample
    if len(case.boxes) == 1 or not case.metrics.nonfinite_mismatches(equal_nan=True):
        return sample.ref, sample.test
    more = case.at(nonfinite_mismatches(case, equal_nan=True).flat[:_LOOKED_AT])
    return np.r_[sample.ref, more.ref], np.r_[sample.test, more.test]


def _stray_infinity(ref: Floats, test: Floats, explained: Mask) -> bool:
    """Whether an infinity remains that the other side lacks."""
    return bool((np.isinf(test - ref) & ~explained).any())
