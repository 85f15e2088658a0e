"""`--kernel`: the error that one operation on equal inputs may have, and the rules that use it."""

import math

from tensortui.core.float_types import kernel_type, stored_type
from tensortui.core.precision import BF16_UNIT, F32, F32_UNIT, PRECISION
from tensortui.judge.expected import Expected, cancellation
from tensortui.judge.rules import Breach, Rule, Trial, detail
from tensortui.judge.upstream import Reach
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.table import Entry
from tensortui.measure.ulps import underflow

# In units of the type. One rounding gives an error of 0.4, a product of rounded inputs 0.6, of
# truncated ones (tf32) 1.6, and PyTorch's backward pass of a norm up to 1.8.
_NARROW = 2
_PATTERN = 1.5  # more than rounding a constant or a factor per row gives
_WIDE = F32.floor / F32_UNIT  # f32 is also the accumulator: a million terms, added one by one
_FAST_MATH = 64  # a pattern up to this may be a library's own exp, or a reciprocal square root
_ELEMENT = 4  # times the expected error: beyond the tail of such noise
_ROUNDED_ONCE = 0.999  # a sharp attention rounds twice, and yet copies most values
_CUT_OFF = 0.99  # a rounded constant leaves some values on the other side, or two steps off
_ABOUT = 0.07  # how far from one half the share of values that truncation moves may be
_ALIKE = 4  # the largest of many long sums of positive terms, over the least
_INNER = 0.2  # of the expected error: the most that a kernel errs before its one rounding


def expected_of_operation(entry: Entry, metrics: Metrics, reach: Reach, stated: str) -> Expected:
    """Nothing before the pair counts, but for an equal input, which shows that a sum cancels."""
    pair, count = entry.pair, max(1, metrics.finite)
    of = kernel_type(pair.ref, pair.test, stated)
    error = of.unit * (_NARROW if of.unit > F32_UNIT else _WIDE)
    if of.unit > BF16_UNIT and stated != "fp8":  # only a result is kept in 8 bits
        error = of.unit
    if _rounds_inputs(entry, of.unit):
        error *= 1 + 8 / count  # rounded inputs err as much in a result that is small by chance
        if stated == "fp8":
            error = max(error * _variation(metrics), _NARROW * stored_type(pair.test).unit)
    elif of.unit > F32_UNIT:
        error *= 1 + 1 / count
    if stated in ("q8", "q4"):
        error = PRECISION[stated].floor
    error = math.hypot(error, stored_type(pair.ref).unit)  # a narrow reference is rounded too
    if metrics.error:
        error += underflow(entry.measured.aligned, of) / metrics.scale
        if reach.source and not reach.source.max_abs:
            error = max(error, cancellation(metrics, reach.source))
    precision = F32._replace(name=of.name, unit=of.unit, parameters=of.unit, floor=error)
    return Expected(error, error, math.inf, 0.0, error, precision)


def _variation(metrics: Metrics) -> float:
    """In a sum of positive terms the inputs' errors average out, as the terms' own sizes do."""
    totals = metrics.totals
    if metrics.finite < VALUES_PER_PARAMETER or totals.ref_min == totals.ref_max:
        return 1.0
    return min(1.0, (totals.ref_max - totals.ref_min) / totals.magnitude)


def _rounds_inputs(entry: Entry, unit: float) -> bool:
    """Whether the result has more digits than the kernel's type, as with tf32 and fp8.

    A result that was only widened for the dump does not count.
    """
    return unit > max(stored_type(entry.pair.test).unit, entry.look.grid if entry.look else 0.0)


def _is_rounded(entry: Entry, unit: float) -> bool:
    """Whether the reference is as narrow as the kernel, so that each error is whole steps."""
    return stored_type(entry.pair.ref).unit >= unit


def rounding(trial: Trial) -> Breach | None:
    """More than one operation gives."""
    level, name = trial.expected.error, trial.expected.precision.name
    metrics, error = trial.metrics, trial.error
    if metrics.compared == metrics.rows.size and not any(metrics.rounding):
        error = max(error, min(1.0, metrics.rel_l2 or 0.0))  # weak rows must not dilute it
    if error <= level:
        return None
    return Breach(
        f"the error is {error:.2g}; one operation in {name} gives up to {level:.2g}", level
    )


def element(trial: Trial) -> Breach | None:
    """A few elements are wrong, which barely moves the norm."""
    ulps, level = trial.entry.ulps, _ELEMENT * trial.expected.error
    if ulps is None or ulps.unexplained.size <= level:
        return None
    index = list(trial.entry.measured.aligned.ref_index(ulps.unexplained.at))
    return Breach(f"element {index} is off by more than rounding explains", level)


def small_values(trial: Trial) -> Breach | None:
    """The large values show that only the result is rounded, so the small ones have no excuse."""
    ulps = trial.entry.ulps
    if ulps is None or ulps.rounded_once < _ROUNDED_ONCE or ulps.of.unit <= F32_UNIT:
        return None
    if ulps.unexplained.size <= _INNER * trial.expected.error:
        return None
    index = list(trial.entry.measured.aligned.ref_index(ulps.unexplained.at))
    reason = f"the large values are correctly rounded, but element {index} is not"
    return Breach(reason, max(ulps.of.unit / 2, ulps.unexplained.size / _ELEMENT))


def truncation(trial: Trial) -> Breach | None:
    """Its error is only twice that of rounding, but always of one sign, so it adds up later."""
    ulps = trial.entry.ulps
    if ulps is None or ulps.of.unit <= F32_UNIT or _rounds_inputs(trial.entry, ulps.of.unit):
        return None  # tensor cores truncate their f32 sums and their tf32 inputs
    if _is_rounded(trial.entry, ulps.of.unit) and abs(ulps.rounded_once - 0.5) > _ABOUT:
        return None  # a slight gain also moves values by one step, but rarely half of them
    if ulps.cut_off < _CUT_OFF or ulps.rounded_once >= _CUT_OFF:
        return None
    return Breach(f"it is truncated to {ulps.of.name}, and not rounded", ulps.of.unit / 2)


def narrow_inputs(trial: Trial) -> Breach | None:
    """In a long sum of positive terms, the rounding of the inputs averages out below the limit.

    It still shows: a row or a column of the result shares the rounding of one input's values,
    while each sum is rounded in its own way.
    """
    ulps, error = trial.entry.ulps, trial.metrics.error
    if ulps is None or ulps.of.unit != F32_UNIT or not ulps.crosswise:
        return None
    totals = trial.metrics.totals
    if error <= _FAST_MATH * F32_UNIT or totals.ref_max >= _ALIKE * totals.ref_min:
        return None
    reason = (
        f"the error is only {error:.2g}, but rows and columns share it, as if the inputs of a"
        " product were rounded; if that is meant, give their --precision"
    )
    return Breach(reason, error / _ELEMENT)


def pattern(trial: Trial) -> Breach | None:
    """The expected error allows for noise only, so a smaller error with a pattern is a fault."""
    found, unit = trial.entry.look and trial.entry.look.pattern, trial.expected.precision.unit
    error, width = trial.metrics.error, max(trial.metrics.rows.shape, default=1)
    if not found:
        return None
    if unit <= F32_UNIT:  # a norm divides each row by a long sum, which errs in its own way
        explained = error <= unit * max(_FAST_MATH, 0 if found.steady else 2 * width**0.5)
    else:
        size = min(found.size, error) if _is_rounded(trial.entry, unit) else found.size
        explained = found.of_parameters or size <= _PATTERN * unit
    if explained or _rounds_inputs(trial.entry, unit):
        return None
    return Breach(f"the error is only {error:.2g}, but it has a pattern: {found.words}", error / 4)


KERNEL_RULES: tuple[Rule, ...] = (
    rounding,
    element,
    small_values,
    truncation,
    pattern,
    narrow_inputs,
    detail,
)
