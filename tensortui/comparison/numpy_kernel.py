"""One pass over a block in NumPy, for any element type."""

import numpy as np

from tensortui.comparison import sums
from tensortui.comparison.sums import Totals
from tensortui.core.dtypes import Array, Floats, Mask, difference, widen


def add_block(
    ref: Array, test: Array, known: Mask | None, start: int, row_length: int, rows: Floats
) -> Totals:
    """Add flat blocks that begin at position `start` to `rows`, the sums of the rows they touch."""
    with np.errstate(all="ignore"):
        r, t = widen(ref), widen(test)
        d = difference(ref, test) if ref.itemsize == 8 or test.itemsize == 8 else t - r
        totals = Totals(known=len(r))
        finite = np.isfinite(r) & np.isfinite(t)
        nonfinite = ~finite
        if known is not None:
            finite &= known
            nonfinite &= known
            totals = Totals(known=int(np.count_nonzero(known)))
        if nonfinite.any():
            totals = _with_counts(totals, r[nonfinite], t[nonfinite])
        all_finite = bool(finite.all())
        kept_r, kept_t = (r, t) if all_finite else (r[finite], t[finite])
        if not all_finite:
            r, t, d = (np.where(finite, values, 0.0) for values in (r, t, d))
        size = np.abs(d)

        cuts = np.arange(-(start % row_length), len(r), row_length).clip(0)
        for column, terms in [(sums.FINITE, finite), (sums.NONFINITE, nonfinite)]:
            rows[:, column] += np.add.reduceat(terms, cuts, dtype=np.int32)
        for column, a, b in [
            (sums.REF_SQUARES, r, r),
            (sums.TEST_SQUARES, t, t),
            (sums.PRODUCTS, r, t),
            (sums.DIFF_SQUARES, d, d),
        ]:
            rows[:, column] += np.add.reduceat(a * b, cuts)
        rows[:, sums.PEAK] = np.maximum(rows[:, sums.PEAK], np.maximum.reduceat(size, cuts))
        if not len(kept_r):
            return totals

        peak_at = int(size.argmax()) if size.any() else int(finite.argmax())
        return totals._replace(
            ref_sum=float(r.sum()),
            test_sum=float(t.sum()),
            abs_diff=float(size.sum()),
            ref_min=float(kept_r.min()),
            test_min=float(kept_t.min()),
            ref_max=float(kept_r.max()),
            test_max=float(kept_t.max()),
            fractional=_fractional(kept_r) or _fractional(kept_t),
            peak=float(size[peak_at]),
            peak_at=start + peak_at,
        )


def _with_counts(totals: Totals, ref: Floats, test: Floats) -> Totals:
    ref_nan, test_nan = np.isnan(ref), np.isnan(test)
    masks = ref_nan, test_nan, ref_nan & test_nan, np.isinf(ref), np.isinf(test), ref == test
    return Totals._make([totals.known, *(int(np.count_nonzero(m)) for m in masks), *totals[7:]])


def _fractional(values: Floats) -> bool:
    return any((part != np.rint(part)).any() for part in (values[:16], values))
