"""The sums of a pair for each token. Those of any stretch of tokens follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Shape, whole
from tensortui.core.dtypes import Array, Floats, Mask, widen
from tensortui.core.progress import Progress
from tensortui.core.source import known_on_both
from tensortui.match.layouts import Aligned
from tensortui.measure.metrics import Metrics
from tensortui.measure.search import Search
from tensortui.run.generation import TokenAxis

# The columns of the sums. The last three are counts; the others cover what is finite on both sides.
COLUMNS = range(11)
FINITE, REF_SQUARES, TEST_SQUARES, PRODUCTS, DIFF_SQUARES, ABS_DIFF, PEAK, PEAK_AT = COLUMNS[:8]
KNOWN, BOTH_NAN, NONFINITE = COLUMNS[8:]


@dataclass(frozen=True, eq=False)
class TokenSums:
    axis: int
    positions: Array
    sums: Floats  # a row for each position; PEAK_AT is a flat index among that token's elements
    printing: float  # the relative error that printing explains

    @cached_property
    def errors(self) -> Floats:
        """Each token's difference over its own size, or over the median size if that is larger."""
        count = np.maximum(self.sums[:, FINITE], 1)
        sizes = self.sums[:, REF_SQUARES] / count
        sizes = sizes if sizes.any() else self.sums[:, TEST_SQUARES] / count
        sizes = np.maximum(sizes, max(np.median(sizes), 1e-300))
        with np.errstate(all="ignore"):
            errors = np.sqrt(self.sums[:, DIFF_SQUARES] / count / sizes)
        return np.asarray(np.maximum(np.nan_to_num(errors) - self.printing, 0))

    def nonfinite(self, equal_nan: bool) -> Mask:
        return np.asarray(self.sums[:, NONFINITE] > equal_nan * self.sums[:, BOTH_NAN])


def sum_tokens(
    aligned: Aligned, tokens: TokenAxis, metrics: Metrics, progress: Progress
) -> TokenSums:
    """One pass. Raises ReadError."""
    axis, shape = tokens.axis, aligned.ref.shape
    start = aligned.origin[axis] if aligned.origin else 0  # one side may keep only the last row
    sums = np.zeros((shape[axis], len(COLUMNS)))
    for rows, box in _stretches(shape, axis):
        progress.advance(0)
        ref, test = aligned.ref.read(box), aligned.test.read(box)
        known = known_on_both(ref, test)
        parts = [widen(ref.values), widen(test.values), *([] if known is None else [known])]
        with np.errstate(all="ignore"):
            _add(sums[rows], metrics.fill, *(_by_token(part, axis) for part in parts))
    absolute, relative = metrics.rounding
    printing = relative + (absolute / metrics.scale if metrics.scale else 0.0)
    return TokenSums(axis, tokens.positions[start : start + len(sums)], sums, printing)


def mismatches_by_token(search: Search, axis: int, progress: Progress) -> Array:
    """Raises ReadError."""
    counts = np.zeros(search.ref.shape[axis], np.int64)
    for rows, box in _stretches(search.ref.shape, axis):
        progress.advance(0)
        if search.may_mismatch(box):
            counts[rows] = _by_token(search.excess(box) > 1, axis).sum(1)
    return counts


def _stretches(shape: Shape, axis: int) -> Iterator[tuple[slice, Box]]:
    """Whole tokens, as many at once as stay in the processor's cache."""
    box, step = whole(shape), max(1, BLOCK // 4 * shape[axis] // prod(shape))
    for first in box[axis][::step]:
        rows = slice(first, first + step)
        yield rows, (*box[:axis], box[axis][rows], *box[axis + 1 :])


def _by_token(values: Array, axis: int) -> Array:
    return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)


def _add(
    sums: Floats, fill: float | None, ref: Floats, test: Floats, known: Array | None = None
) -> None:
    diff = test - ref
    sums[:, FINITE] = sums[:, KNOWN] = ref.shape[1]
    if known is not None or fill is not None or not np.isfinite(diff.sum()):
        known = np.ones(ref.shape, bool) if known is None else known
        masked = (ref < fill) & (test < fill) if fill is not None else np.zeros(ref.shape, bool)
        finite = known & np.isfinite(ref) & np.isfinite(test) & ~masked
        sums[:, KNOWN], sums[:, FINITE] = known.sum(1), finite.sum(1)
        sums[:, BOTH_NAN] = (known & np.isnan(ref) & np.isnan(test)).sum(1)
        sums[:, NONFINITE] = (known & ~finite & ~masked & (ref != test)).sum(1)
        ref, test, diff = (np.where(finite, values, 0.0) for values in (ref, test, diff))
    factors = {REF_SQUARES: (ref, ref), TEST_SQUARES: (test, test), PRODUCTS: (ref, test)}
    for column, (a, b) in {**factors, DIFF_SQUARES: (diff, diff)}.items():
        sums[:, column] = np.einsum("ij,ij->i", a, b)
    np.abs(diff, out=diff)
    sums[:, ABS_DIFF], sums[:, PEAK], sums[:, PEAK_AT] = diff.sum(1), diff.max(1), diff.argmax(1)
