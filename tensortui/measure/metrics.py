"""What is measured of a pair. Nothing here depends on a precision or a tolerance."""

import math
from dataclasses import replace
from operator import add

import numpy as np

from tensortui.core.boxes import Index, unravel
from tensortui.core.dtypes import Floats, Mask, is_integer, significant_bits
from tensortui.core.progress import SILENT, Progress
from tensortui.core.slotted import slotted
from tensortui.core.tensor import Rounding, Tensor
from tensortui.measure import sums
from tensortui.measure.fills import WithoutFill, fill_bound, is_fill, may_have_fill
from tensortui.measure.kernel import over_rows
from tensortui.measure.rows import Rows
from tensortui.measure.stream import Executor, sum_pair
from tensortui.measure.sums import OverRows, Totals

UNRELATED = 100.0  # the largest error that an angle can give
VALUES_PER_PARAMETER = 16  # a fit with fewer explains anything
_UNROUNDED = Rounding()


@slotted
class Metrics:
    totals: Totals
    finite: int  # elements that are finite on both sides: the metrics cover these
    max_abs: float | None
    peak_at: int  # its flat position
    mean_abs: float | None
    rel_l2: float | None
    cosine: float | None
    error: float  # what the verdict goes by: relative to each row's scale, beyond print rounding
    after_row_gain: float  # the share of the error that one gain per row leaves
    whole_numbers: bool
    rounding: Rounding  # of both sides together
    rows: Rows
    row_scale: Floats
    row_peak: Floats
    row_nonfinite: Mask | None
    scale: float  # the least of the rows' scales
    fill: float | None = None  # both sides hold a mask's fill below this; the rest is measured

    @property
    def max_abs_index(self) -> Index | None:
        """In the aligned tensors."""
        return unravel(self.peak_at, self.rows.shape) if self.finite else None

    @property
    def compared(self) -> int:
        return self.totals.known

    @property
    def peak(self) -> float:
        """The largest difference, over its row's scale."""
        return float(np.max(self.row_peak / self.row_scale)) if self.max_abs else 0.0

    def nonfinite_mismatches(self, equal_nan: bool) -> int:
        agreeing = self.totals.same_inf + (self.totals.both_nan if equal_nan else 0)
        return self.totals.known - self.finite - agreeing


def measure(
    ref: Tensor, test: Tensor, progress: Progress = SILENT, executor: Executor | None = None
) -> Metrics:
    """One pass over two tensors of the same shape, and more if they hold a mask's fill."""
    return past_fill(_measure(ref, test, progress, executor), ref, test, progress, executor)


def past_fill(
    plain: Metrics, ref: Tensor, test: Tensor, progress: Progress, executor: Executor | None
) -> Metrics:
    """The metrics of the first pass, unless a mask's fill dwarfs them."""
    if not may_have_fill(plain.totals) or not (plain.max_abs or plain.nonfinite_mismatches(True)):
        return plain
    alone = (_measure(side, side, progress, executor).totals for side in (ref, test))
    ours, theirs = (fill_bound(totals.ref_min) for totals in alone)
    ref = replace(ref, source=WithoutFill(ref.source, ours))
    test = replace(test, source=WithoutFill(test.source, theirs))
    rest, fill = _measure(ref, test, progress, executor), max(ours, theirs)
    if not is_fill(fill, rest.totals, plain.totals):
        return plain
    if not rest.nonfinite_mismatches(equal_nan=True):
        return replace(rest, fill=fill, whole_numbers=rest.whole_numbers and not rest.max_abs)
    # The masks differ, which is one more difference beside that of the scores.
    if not rest.scale or plain.nonfinite_mismatches(equal_nan=True):
        return replace(plain, fill=fill)
    error = max(plain.error, rest.error, 1.0)
    return replace(plain, error=error, row_scale=rest.row_scale, scale=rest.scale, fill=fill)


def _measure(ref: Tensor, test: Tensor, progress: Progress, executor: Executor | None) -> Metrics:
    rows = Rows.of(ref.shape)
    row_sums, totals = sum_pair(ref.source, test.source, rows, progress, executor)
    row_peak, unit, scaled = row_sums[:, sums.PEAK].copy(), totals.unit, totals
    if unit != 1:
        row_sums, scaled = sum_pair(ref.source, test.source, rows, progress, executor, unit)
    over, scale = over_rows(row_sums, scaled.magnitude)
    nonfinite = row_sums[:, sums.NONFINITE] > 0 if over.finite < totals.known else None
    return metrics_of(ref, test, rows, totals, over, scale, row_peak, nonfinite, scaled, unit)


def metrics_of(
    ref: Tensor,
    test: Tensor,
    rows: Rows,
    totals: Totals,
    over: OverRows,
    row_scale: Floats,
    row_peak: Floats,
    row_nonfinite: Mask | None,
    scaled: Totals | None = None,
    unit: float = 1.0,
) -> Metrics:
    """`over`, `row_scale` and `scaled` are of the values divided by `unit`."""
    finite, ref_squares, test_squares, products, diff_squares = over[:5]
    scaled, rounding = scaled or totals, _UNROUNDED
    if not ref.rounding == test.rounding == rounding:
        rounding = Rounding(*map(add, ref.rounding, test.rounding))
    peak_at = scaled.peak_at if totals.peak == math.inf else totals.peak_at
    norms = math.sqrt(ref_squares) * math.sqrt(test_squares)
    error, after_row_gain = _error(over, rounding, unit) if diff_squares else (0.0, 1.0)
    max_abs = mean_abs = rel_l2 = cosine = None
    if finite:
        max_abs, mean_abs = totals.peak, scaled.abs_diff / finite * unit
        rel_l2 = _rel_l2(diff_squares, ref_squares)
    if norms:
        cosine = products / norms if abs(products) < norms else math.copysign(1, products)
    whole_numbers = not totals.fractional and _counts_exactly(ref, test, totals.magnitude)
    row_scale, scale = row_scale if unit == 1 else row_scale * unit, over.least_scale * unit
    if diff_squares and any(rounding):  # the slack of the other elements excuses no wrong one
        slack = 1.01 * (rounding.absolute + rounding.relative * (totals.magnitude + totals.peak))
        beyond = float(np.max((row_peak - slack) / row_scale))
        error = max(error, beyond / math.sqrt(finite))
    return Metrics(
        totals,
        finite,
        max_abs,
        peak_at,
        mean_abs,
        rel_l2,
        cosine,
        error,
        after_row_gain,
        whole_numbers,
        rounding,
        rows,
        row_scale,
        row_peak,
        row_nonfinite,
        scale,
    )


def _rel_l2(diff_squares: float, ref_squares: float) -> float | None:
    if ref_squares:
        return math.sqrt(diff_squares) / math.sqrt(ref_squares)
    return None if diff_squares else 0.0


def _error(over: OverRows, rounding: Rounding, unit: float) -> tuple[float, float]:
    inverse_squares, ref_squares, products, diff_squares = over[5:9]
    count = over.finite
    rms = math.sqrt(diff_squares / count)
    printing = rounding.absolute / unit * math.sqrt(inverse_squares / count) + rounding.relative
    if not rms > printing:
        return 0.0, 1.0
    # The tangent of the angle has no ceiling, so unrelated values stand out from any noise.
    across = diff_squares * ref_squares - (products - ref_squares) * (products - ref_squares)
    tangent = math.sqrt(across) / abs(products) if across > 0 and products else 0.0
    error = max(rms, tangent if products and tangent < UNRELATED else UNRELATED)
    error *= 1 - printing / rms
    if count < VALUES_PER_PARAMETER * over.finite_rows:
        return error, 1.0
    left = max(0.0, diff_squares - over.gain_squares)
    return error, (math.sqrt(left / count) + printing) / rms


def _counts_exactly(ref: Tensor, test: Tensor, magnitude: float) -> bool:
    """Whether whole values are meant as such: a large float is whole for want of digits."""

    def limit(tensor: Tensor) -> float:
        if tensor.rounding.relative:
            return 5 / tensor.rounding.relative - 1
        dtype = tensor.source.dtype
        return math.inf if is_integer(dtype) else 2.0 ** significant_bits(dtype)

    return magnitude <= min(limit(ref), limit(test))
