"""The arithmetic in NumPy, for any element type. The C kernel must give the same."""

from collections.abc import Iterator

import numpy as np

from tensortui.core.dtypes import Array, Floats, Mask, difference, widen
from tensortui.measure import sums
from tensortui.measure.sums import OverRows, Totals

_VANISHING = 1e-60  # of the largest value: one over the square of a smaller scale could overflow


def add_block(
    ref: Array, test: Array, known: Mask | None, start: int, row_length: int, rows: Floats
) -> Totals:
    """Add flat blocks that begin at position `start` to `rows`, the sums of the rows they touch."""
    with np.errstate(all="ignore"):
        r, t = widen(ref), widen(test)
        size = difference(ref, test) if ref.itemsize == 8 or test.itemsize == 8 else t - r
        np.abs(size, out=size)
        if known is None and np.isfinite(size.max()):
            for row, (part,) in _by_row(start, row_length, rows, size):
                row[:, sums.FINITE] += part.shape[1]
            totals = _with_extremes(Totals(known=len(r)), r, t)
            return _with_sums(totals, r, t, size, start, row_length, rows)

        known = np.ones(len(r), bool) if known is None else known
        finite = np.isfinite(r) & np.isfinite(t) & known
        for row, (are_finite, are_known) in _by_row(start, row_length, rows, finite, known):
            count = are_finite.sum(1, np.int32)
            row[:, sums.FINITE] += count
            row[:, sums.NONFINITE] += are_known.sum(1, np.int32) - count
        totals = _counts(r, t, known)
        if not finite.any():
            return totals
        kept = np.flatnonzero(finite)
        totals = _with_extremes(totals, r[kept], t[kept])
        r, t, size = (_only(values, kept) for values in (r, t, size))
        totals = _with_sums(totals, r, t, size, start, row_length, rows)
        return totals if totals.peak else totals._replace(peak_at=start + int(kept[0]))


def over_rows(rows: Floats, magnitude: float) -> tuple[OverRows, Floats]:
    scale = _row_scale(rows, _VANISHING * magnitude)
    weights = scale**-2 if scale.any() else scale
    finite, ref_squares, test_squares, products, diff_squares, *_ = rows.sum(0).tolist()
    scaled = np.einsum("i,ij->j", weights, rows[:, : sums.PEAK]).tolist()
    along = rows[:, sums.PRODUCTS] - rows[:, sums.REF_SQUARES]
    by_gains = along * along / (rows[:, sums.REF_SQUARES] + 1e-300)
    found = OverRows(
        int(finite),
        ref_squares,
        test_squares,
        products,
        diff_squares,
        scaled_finite=scaled[sums.FINITE],
        scaled_ref_squares=scaled[sums.REF_SQUARES],
        scaled_products=scaled[sums.PRODUCTS],
        scaled_diff_squares=scaled[sums.DIFF_SQUARES],
        gain_squares=float(np.einsum("i,i->", weights, by_gains)),
        finite_rows=int(np.count_nonzero(rows[:, sums.FINITE])),
        least_scale=float(scale.min()) if len(scale) else 0.0,
    )
    return found, scale


def _row_scale(rows: Floats, least: float) -> Floats:
    """Each row's RMS, so that one huge row hides no other, but at least that of a strong row.

    Noise does not shrink with a row: a ReLU map has many that are nearly dead.
    """
    for column in sums.REF_SQUARES, sums.TEST_SQUARES:
        rms = np.sqrt(rows[:, column] / np.maximum(rows[:, sums.FINITE], 1))
        if len(alive := rms[rms > 0]):
            alive.sort()
            return np.asarray(np.maximum(rms, max(least, alive[(len(alive) - 1) * 7 // 8])))
    return np.zeros(len(rows))


def _only(values: Floats, kept: Array) -> Floats:
    """With 0 at the other positions, which then add nothing to any sum."""
    result = np.zeros_like(values)
    result[kept] = values[kept]
    return result


def _by_row(
    start: int, length: int, rows: Floats, *blocks: Array
) -> Iterator[tuple[Floats, list[Array]]]:
    """The end of a row, the whole rows and the start of a row, each as matrices with its sums."""
    size = len(blocks[0])
    head = min(size, -start % length)
    whole, tail = divmod(size - head, length)
    at = first = 0
    for count, width in (1, head), (whole, length), (1, tail):
        if count and width:
            parts = [block[at : at + count * width].reshape(count, width) for block in blocks]
            yield rows[first : first + count], parts
            at, first = at + count * width, first + count


def _counts(ref: Floats, test: Floats, known: Mask) -> Totals:
    ref_nan, test_nan, ref_inf = np.isnan(ref), np.isnan(test), np.isinf(ref)
    kinds = ref_nan, test_nan, ref_nan & test_nan, ref_inf, np.isinf(test), ref_inf & (ref == test)
    counts = [int(np.count_nonzero(mask & known)) for mask in (known, *kinds)]
    return Totals._make([*counts, *Totals()[len(counts) :]])


def _with_extremes(totals: Totals, ref: Floats, test: Floats) -> Totals:
    return totals._replace(
        ref_min=float(ref.min()),
        test_min=float(test.min()),
        ref_max=float(ref.max()),
        test_max=float(test.max()),
        fractional=_fractional(ref) or _fractional(test),
    )


def _fractional(values: Floats) -> bool:
    return any((part != np.rint(part)).any() for part in (values[:16], values))


def _with_sums(
    totals: Totals, ref: Floats, test: Floats, size: Floats, start: int, length: int, rows: Floats
) -> Totals:
    # einsum, because the last bits of a BLAS dot product depend on the number of its threads.
    for row, (r, t, d) in _by_row(start, length, rows, ref, test, size):
        row[:, sums.REF_SQUARES] += np.einsum("ij,ij->i", r, r)
        row[:, sums.TEST_SQUARES] += np.einsum("ij,ij->i", t, t)
        row[:, sums.PRODUCTS] += np.einsum("ij,ij->i", r, t)
        row[:, sums.DIFF_SQUARES] += np.einsum("ij,ij->i", d, d)
        row[:, sums.PEAK] = np.maximum(row[:, sums.PEAK], d.max(1))
    peak_at = int(size.argmax())
    return totals._replace(
        ref_sum=float(np.einsum("i->", ref)),
        abs_diff=float(np.einsum("i->", size)),
        peak=float(size[peak_at]),
        peak_at=start + peak_at,
    )
