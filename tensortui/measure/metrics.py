"""What is measured of a pair. Nothing here depends on a precision or a tolerance."""

import math
from dataclasses import dataclass, replace
from operator import add

import numpy as np

from tensortui.core.boxes import Index, unravel
from tensortui.core.dtypes import Floats, Mask, is_integer, significant_bits
from tensortui.core.progress import SILENT, Progress
from tensortui.core.tensor import Rounding, Tensor
from tensortui.measure import sums
from tensortui.measure.fills import WithoutFill, fill_bound, is_fill, may_have_fill
from tensortui.measure.rows import Rows
from tensortui.measure.stream import Executor, sum_pair
from tensortui.measure.sums import Totals

UNRELATED = 100.0  # the largest error that an angle can give
VALUES_PER_PARAMETER = 16  # a fit with fewer explains anything
_VANISHING = 1e-60  # of the largest value: one over the square of a smaller scale could overflow


@dataclass(frozen=True, slots=True, eq=False)
class Metrics:
    totals: Totals
    finite: int  # elements that are finite on both sides: the metrics cover these
    max_abs: float | None
    max_abs_index: Index | None  # in the aligned tensors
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
    plain = _measure(ref, test, progress, executor)
    differ = plain.max_abs or plain.nonfinite_mismatches(equal_nan=True)
    if not differ or not may_have_fill(plain.totals):
        return plain
    alone = (_measure(side, side, progress, executor).totals for side in (ref, test))
    ours, theirs = (fill_bound(totals.ref_min) for totals in alone)
    ref = replace(ref, source=WithoutFill(ref.source, ours))
    test = replace(test, source=WithoutFill(test.source, theirs))
    rest, fill = _measure(ref, test, progress, executor), max(ours, theirs)
    if not is_fill(fill, rest.totals):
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
    worst = scaled if totals.peak == math.inf else totals

    finite, ref_squares, test_squares, products, diff_squares, *_ = row_sums.sum(0).tolist()
    norms = math.sqrt(ref_squares) * math.sqrt(test_squares)
    rounding = Rounding(*map(add, ref.rounding, test.rounding))
    scale = _row_scale(row_sums, _VANISHING * scaled.magnitude)
    error, after_row_gain = _error(row_sums, scale, rounding, unit) if diff_squares else (0.0, 1.0)
    return Metrics(
        totals,
        int(finite),
        max_abs=totals.peak if finite else None,
        max_abs_index=unravel(worst.peak_at, ref.shape) if finite else None,
        mean_abs=scaled.abs_diff / finite * unit if finite else None,
        rel_l2=_rel_l2(diff_squares, ref_squares) if finite else None,
        cosine=max(-1.0, min(1.0, products / norms)) if norms else None,
        error=error,
        after_row_gain=after_row_gain,
        whole_numbers=not totals.fractional and _counts_exactly(ref, test, totals.magnitude),
        rounding=rounding,
        rows=rows,
        row_scale=scale if unit == 1 else scale * unit,
        row_peak=row_peak,
        row_nonfinite=row_sums[:, sums.NONFINITE] > 0 if finite < totals.known else None,
        scale=float(scale.min()) * unit if len(scale) else 0.0,
    )


def _rel_l2(diff_squares: float, ref_squares: float) -> float | None:
    if ref_squares:
        return math.sqrt(diff_squares) / math.sqrt(ref_squares)
    return None if diff_squares else 0.0


def _row_scale(row_sums: Floats, least: float) -> Floats:
    """Each row's RMS, so that one huge row hides no other, but at least that of a strong row.

    Noise does not shrink with a row: a ReLU map has many that are nearly dead.
    """
    for column in sums.REF_SQUARES, sums.TEST_SQUARES:
        rms = np.sqrt(row_sums[:, column] / np.maximum(row_sums[:, sums.FINITE], 1))
        if len(alive := rms[rms > 0]):
            alive.sort()
            return np.asarray(np.maximum(rms, max(least, alive[(len(alive) - 1) * 7 // 8])))
    return np.zeros(len(row_sums))


def _error(row_sums: Floats, scale: Floats, rounding: Rounding, unit: float) -> tuple[float, float]:
    weights, finite = scale**-2, row_sums[:, sums.FINITE]
    inverse_squares, ref_squares, _, products, diff_squares, *_ = weights.dot(row_sums).tolist()
    count = float(finite.sum())
    rms = math.sqrt(diff_squares / count)
    printing = rounding.absolute / unit * math.sqrt(inverse_squares / count) + rounding.relative
    if not rms > printing:
        return 0.0, 1.0
    # The tangent of the angle has no ceiling, so unrelated values stand out from any noise.
    across = max(
        0.0, diff_squares * ref_squares - (products - ref_squares) * (products - ref_squares)
    )
    tangent = min(UNRELATED, math.sqrt(across) / abs(products)) if products else UNRELATED
    error = max(rms, tangent) * (1 - printing / rms)
    if count < VALUES_PER_PARAMETER * np.count_nonzero(finite):
        return error, 1.0
    row_squares = row_sums[:, sums.REF_SQUARES]
    along = row_sums[:, sums.PRODUCTS] - row_squares
    explained = float(weights.dot(along * along / (row_squares + 1e-300)))
    return error, (math.sqrt(max(0.0, diff_squares - explained) / count) + printing) / rms


def _counts_exactly(ref: Tensor, test: Tensor, magnitude: float) -> bool:
    """Whether whole values are meant as such: a large float is whole for want of digits."""

    def limit(tensor: Tensor) -> float:
        if tensor.rounding.relative:
            return 5 / tensor.rounding.relative - 1
        dtype = tensor.source.dtype
        return math.inf if is_integer(dtype) else 2.0 ** significant_bits(dtype)

    return magnitude <= min(limit(ref), limit(test))
