"""`--kernel`: the error that one operation on equal inputs may have, and the rules that use it."""

import math

from tensortui.core.float_types import kernel_type, stored_type
from tensortui.core.precision import F32, F32_UNIT, PRECISION
from tensortui.judge.expected import Expected, cancellation
from tensortui.judge.rules import Breach, Rule, Trial, detail
from tensortui.judge.upstream import Reach
from tensortui.measure.metrics import Metrics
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
_INNER = 0.2  # of the expected error: the most that a kernel errs before its one rounding


def expected_of_operation(entry: Entry, metrics: Metrics, reach: Reach, stated: str) -> Expected:
    """Nothing before the pair counts, but for an equal input, which shows that a sum cancels."""
    pair, count = entry.pair, max(1, metrics.finite)
    of = kernel_type(pair.ref, pair.test, stated)
    error = of.unit * (_NARROW if of.unit > F32_UNIT else _WIDE)
    if _rounds_inputs(entry, of.unit):
        error *= 1 + 8 / count  # rounded inputs err as much in a result that is small by chance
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


def _rounds_inputs(entry: Entry, unit: float) -> bool:
    """As tf32 and fp8 do: the result is stored in a wider type."""
    return unit > stored_type(entry.pair.test).unit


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


def pattern(trial: Trial) -> Breach | None:
    """The room that the expected error leaves is for noise alone."""
    found, unit = trial.entry.look and trial.entry.look.pattern, trial.expected.precision.unit
    error, width = trial.metrics.error, max(trial.metrics.rows.shape, default=1)
    if not found:
        return None
    if unit <= F32_UNIT:  # a norm or a softmax divides a whole row by one long sum
        explained = error <= unit * max(_FAST_MATH, 2 * width**0.5)
    else:
        explained = found.of_parameters or found.size <= _PATTERN * unit
    if explained or _rounds_inputs(trial.entry, unit):
        return None
    return Breach(f"the error is only {error:.2g}, but it has a pattern: {found.words}", error / 4)


KERNEL_RULES: tuple[Rule, ...] = (rounding, element, small_values, pattern, detail)
