"""A close look at a pair whose error is new. Noise has no pattern, so one marks a bug."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.precision import BF16_UNIT, F16_UNIT, F32, F32_UNIT
from tensortui.match.layouts import Aligned
from tensortui.measure.fits import (
    FEWEST_ROWS,
    PER_CHANNEL,
    PER_ROW,
    Fits,
    roughness,
    row_width,
    sampled_rows,
)
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.outliers import ABOVE_NOISE, in_zeros, worst_element

# The share of the error that a fit may leave. Correct runs leave 0.6 or more after a gain per row,
# and 0.3 or more after the other fits.
_ROW_FIT, _CLOSE_FIT = 0.4, 0.2
_SOME_GAIN = 0.85  # if a gain per row leaves more, the costly fit under a bias is not tried
_SHARED_GAIN = 2  # times the error that it leaves; correct runs reach 0.7, with 4-bit weights
_RAMP_STEP, _RAMP_RISE = 1.5, 10  # from each quarter of the rows to the next, and over all
_SMALLEST_BIAS = 0.25  # of the values: what it is added to may cancel a bias, so allow for one
_EQUAL_ROWS = 0.1  # the share of the values that differs from row to row
_ONE_SIGN = 4  # so many gains of one sign are no rounding
_STRAY = 32  # units of a type: noise in it has no element that errs by so many
_EXACT_SHARE = 0.7
_DISTINCT = 0.5  # with fewer, the values lie on a grid, and noise moves only a few to the next step
_RMS_OF_ROUNDING = 0.6  # over the most that it changes a value


class Pattern(NamedTuple):
    words: str
    size: float  # rounding that changes values by this much could give it
    of_parameters: bool = False  # the rounding of a bias or a weight could, too
    steady: bool = False  # it is about the same in all rows


class CloseLook(NamedTuple):
    pattern: Pattern | None
    grid: float  # the unit of the type that a side's values fit into, whatever they are stored as
    stray: float  # the worst element's error, if most agree to within that unit or f32 noise
    unwritten: bool  # that element lies in a run of zeros which the reference does not have
    median: float  # of the relative differences; a fault in under half of the elements leaves it


def close_look(aligned: Aligned, metrics: Metrics) -> CloseLook:
    """Reads a bounded sample."""
    ref, test = sampled_rows(aligned, row_width(aligned.ref.shape), metrics.fill)
    with np.errstate(all="ignore"):
        pattern = next(_patterns(aligned, metrics, ref, test), None)
        grid = max(_grid(ref), _grid(test))
        exact = _mostly_exact(ref, test, max(F32.floor, grid))
        relative = np.abs(test / ref - 1)
    relative = relative[np.isfinite(relative)]
    median = float(np.median(relative)) if relative.size else math.inf
    level = max(F32.floor, _STRAY * grid)
    stray, at = worst_element(aligned, metrics, level) if exact else (0.0, ())
    if stray <= level:
        return CloseLook(pattern, grid, 0.0, False, median)
    return CloseLook(pattern, grid, stray, in_zeros(aligned, at), median)


def _patterns(aligned: Aligned, metrics: Metrics, ref: Floats, test: Floats) -> Iterator[Pattern]:
    """The simplest first."""
    size = metrics.error / _RMS_OF_ROUNDING
    width = aligned.ref.shape[-1] if aligned.ref.shape else 1
    if VALUES_PER_PARAMETER <= width < row_width(aligned.ref.shape):  # a norm has the tensor's own
        narrow = Fits(*sampled_rows(aligned, width, metrics.fill))
        left = max(narrow.after_gain(PER_ROW), narrow.after_centred_row_gain())
        if narrow.varied and left < _CLOSE_FIT:
            yield _row_gain(narrow)
    fits = Fits(ref, test)
    if not fits.varied:
        return
    if _unwritten_channel(fits, test):
        yield Pattern("a channel is 0 in every row", math.inf)
    if (after_gain := fits.after_centred_row_gain()) < _ROW_FIT:
        yield _row_gain(fits)
    if fits.after_offset(PER_ROW) < _CLOSE_FIT * fits.variation(PER_ROW) ** 2:
        yield Pattern("one offset per row explains it", size, True)
    # Equal rows have equal errors, which would fit anything across rows.
    varying = fits.variation(PER_CHANNEL) if len(ref) > 1 else 0.0
    if varying > _EQUAL_ROWS and fits.after_offset(PER_CHANNEL) < _CLOSE_FIT * varying:
        bias = math.sqrt(max(_SMALLEST_BIAS**2, 1 - varying**2))
        yield Pattern("it is the same in every row", size / bias, True)
    if varying > _EQUAL_ROWS and len(ref) >= FEWEST_ROWS:
        if after_gain < _SOME_GAIN and fits.after_row_gain_under_bias() < _CLOSE_FIT:
            yield _row_gain(fits)._replace(words="one gain per row, under a bias, explains it")
        yield from (Pattern(words, size, True) for words in _across_rows(fits))
    if fits.after_shift() < _CLOSE_FIT:
        yield Pattern("each value has moved toward its neighbour", size)
    if roughness(ref, test, min(width, ref.shape[1]) if width > 1 else ref.shape[1]) < _CLOSE_FIT:
        yield Pattern("it is a function of the reference", size)


def _unwritten_channel(fits: Fits, test: Floats) -> bool:
    """Noise can silence a unit of a ReLU, or a channel that is no larger than the noise."""
    zero = ~test.any(0)
    if len(test) < FEWEST_ROWS or zero.all() or fits.ref.min() >= 0:
        return False
    squares = (fits.weight * fits.error**2).mean(0)
    return bool((squares[zero] > ABOVE_NOISE**2 * squares[~zero].mean()).any())


def _row_gain(fits: Fits) -> Pattern:
    gains = fits.gains(PER_ROW).ravel()
    gains = gains[gains != 0]
    largest = float(np.abs(gains).max(initial=0))
    one_sign = len(gains) >= _ONE_SIGN and abs(np.sign(gains).sum()) == len(gains)
    # A factor is rounded up as often as down, unless all rows share it.
    unrounded = one_sign and largest > 1.5 * np.abs(gains).min()
    size = np.inf if unrounded else largest / 1.5
    return Pattern("one gain per row explains it", size, steady=one_sign and not unrounded)


def _across_rows(fits: Fits) -> Iterator[str]:
    gain, left = fits.shared_gain()
    if abs(np.log(gain)) > _SHARED_GAIN * left and abs(gain - 1) > BF16_UNIT:
        yield "the rows share one gain"
    # Rounded weights give an error that resembles the reference: a fit must do far better on it.
    if fits.after_gain(PER_CHANNEL) < _CLOSE_FIT * fits.variation(PER_CHANNEL):
        yield "one gain per channel explains it"
    yield from low_rank(fits)
    quarters = [
        np.linalg.norm(part) / len(part) ** 0.5 for part in np.array_split(fits.row_errors, 4)
    ]
    steady = all(later > _RAMP_STEP * earlier for earlier, later in pairwise(quarters))
    if steady and quarters[-1] > _RAMP_RISE * quarters[0]:
        yield "it grows steadily with the position"


def low_rank(fits: Fits) -> Iterator[str]:
    of_error, of_ref = fits.after_low_rank()
    ranks = min(len(of_error), len(of_ref)) // 2
    if (low := of_error[:ranks] < _CLOSE_FIT * of_ref[:ranks]).any():
        yield f"it has rank {low.argmax() + 1}, as from terms missing in a sum of products"


def _grid(values: Floats) -> float:
    mantissas = np.frexp(values[np.isfinite(values) & (values != 0)])[0]
    if len(np.unique(mantissas[:1024])) < VALUES_PER_PARAMETER:
        return F32_UNIT  # such as 0, 0.5 and 1, which fit into any type
    fitting = (unit for unit in (BF16_UNIT, F16_UNIT) if not (mantissas / unit % 1).any())
    return next(fitting, F32_UNIT)


def _mostly_exact(ref: Floats, test: Floats, unit: float) -> bool:
    """A lower precision would have touched every value."""
    known = np.isfinite(ref) & np.isfinite(test)
    # Zeros, a mask's fill and a clamp's limit are equal at any precision, so each counts once.
    values, at = np.unique(ref[known], return_index=True)
    exact = np.abs(test[known][at] - values) <= unit * np.abs(values)
    varied = len(values) >= max(VALUES_PER_PARAMETER, _DISTINCT * np.count_nonzero(ref[known]))
    return bool(varied and exact.mean() > _EXACT_SHARE)
