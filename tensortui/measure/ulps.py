"""A pair's error in units in the last place, and what the rounding of its values leaves of it."""

from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Box, Index, flat_span, unravel, whole
from tensortui.core.dtypes import Floats, widen
from tensortui.core.float_types import FloatType, stored_type
from tensortui.core.progress import Progress
from tensortui.core.source import Block, known_on_both
from tensortui.match.layouts import Aligned
from tensortui.match.samples import sample_box, sampled
from tensortui.measure.blocks import paired_blocks
from tensortui.measure.metrics import Metrics

_BLOCK = 1 << 14  # elements; its many temporaries stay in the cache
_BINS = 64  # up to half an ULP, and then one for each power of two
_HALF = 1022  # the exponent bits of 0.5 in f64
_FEWEST = 64  # fewer values may all be exact by chance
_FEWEST_ROWS, _ROWS, _WIDEST = 8, 32, 1 << 15  # that are read to learn the size of each column
_SHARED, _CHANCE = 0.15, 3  # of the error's variance; times the share that noise would have
_SLACK = 1.01  # the reference has its own small error, and may lie on the other side of a tie


class Worst(NamedTuple):
    size: float = 0.0
    at: Index = ()  # in the aligned tensors


class Ulps(NamedTuple):
    of: FloatType
    counts: tuple[int, ...]  # of the elements in each bin
    largest: Worst  # in ULPs
    # Beyond one ULP and underflow, over the element's size plus the scale of its row and column.
    unexplained: Worst
    rounded_once: float  # of the values above their row's scale, the share within half an ULP
    cut_off: float  # of the inexact ones among them, the share nearer to 0 by an ULP at most
    crosswise: bool  # much of the error is one offset per row, and much is one per column

    def bound(self, share: float) -> float:
        """The power of two within which this share of the elements lies."""
        total = np.cumsum(self.counts)
        return 2.0 ** (int(np.searchsorted(total, share * total[-1])) - 1)


def underflow(aligned: Aligned, of: FloatType) -> float:
    """The absolute error that subnormal values give, on both sides together."""
    ours, theirs = (stored_type(side).underflow for side in (aligned.ref, aligned.test))
    return ours + max(theirs, of.underflow)


def measure_ulps(aligned: Aligned, metrics: Metrics, of: FloatType, progress: Progress) -> Ulps:
    """One more pass over the pair."""
    shape, counts = aligned.ref.shape, np.zeros(_BINS, np.int64)
    largest = unexplained = Worst()
    large = large_and_exact = inexact = cut_off = 0
    columns = _column_gains(aligned, metrics)
    slack = underflow(aligned, of) + _SLACK * metrics.rounding.absolute

    def worse(known: Worst, sizes: Floats, box: Box) -> Worst:
        at = int(sizes.argmax())
        if not sizes.flat[at] > known.size:
            return known
        return Worst(float(sizes.flat[at]), unravel(flat_span(box, shape).start + at, shape))

    sources = aligned.ref.source, aligned.test.source
    for box, ref, test in paired_blocks(*sources, whole(shape), _BLOCK):
        progress.advance(0)
        with np.errstate(all="ignore"):
            size, larger, gap, left_out = _compared(ref, test, metrics.fill)
            scale, step = metrics.row_scale[metrics.rows.of_elements(box)], of.step(larger)
            ulps = gap / step
            exponents = np.asarray(ulps / _SLACK).view(np.int64) >> 52
            bins = np.clip(exponents - _HALF + 1, 0, _BINS - 1)
            terms = scale if columns is None else scale * columns[box[-1].start : box[-1].stop]
            rest = (gap - step - (slack + metrics.rounding.relative * size)) / (size + terms)
        counts += np.bincount(bins.ravel(), minlength=_BINS)
        counts[0] -= left_out
        largest, unexplained = worse(largest, ulps, box), worse(unexplained, rest, box)
        is_large = size >= scale
        large += int(np.count_nonzero(is_large))
        large_and_exact += int(np.count_nonzero(is_large & (bins == 0)))
        is_inexact = is_large & (ulps > _SLACK - 1)
        inexact += int(np.count_nonzero(is_inexact))
        cut_off += int(np.count_nonzero(is_inexact & (larger == size) & (bins <= 1)))
    shares = large_and_exact / max(large, _FEWEST), cut_off / max(inexact, _FEWEST)
    return Ulps(of, tuple(counts.tolist()), largest, unexplained, *shares, _crosswise(aligned))


def _column_gains(aligned: Aligned, metrics: Metrics) -> Floats | None:
    """How far each column stands above its rows. Its small results are sums of large terms."""
    shape = aligned.ref.shape
    if not shape or shape[-1] > _WIDEST or aligned.ref.size < _FEWEST_ROWS * shape[-1]:
        return None
    box = sample_box(shape, _ROWS * shape[-1], shape[-1])
    with np.errstate(all="ignore"):
        sizes = np.abs(sampled(aligned.ref, box)) / metrics.row_scale[metrics.rows.of_elements(box)]
    sizes = np.nan_to_num(sizes, posinf=0).reshape(-1, shape[-1])
    return np.asarray(np.maximum(1.0, np.median(sizes, axis=0)))


def _crosswise(aligned: Aligned) -> bool:
    shape = aligned.ref.shape
    if len(shape) < 2 or min(shape[-2:]) < _FEWEST_ROWS:
        return False
    box = (*(range(1) for _ in shape[:-2]), *sample_box(shape[-2:], _FEWEST**2, _FEWEST))
    ref, test = (
        sampled(side, box).reshape(-1, len(box[-1])) for side in (aligned.ref, aligned.test)
    )
    with np.errstate(all="ignore"):
        error = test / ref - 1
        shares = [error.mean(axis).var() / error.var() for axis in (0, 1)]
    return all(
        share > max(_SHARED, _CHANCE / n) for share, n in zip(shares, error.shape, strict=True)
    )


def _compared(ref: Block, test: Block, fill: float | None) -> tuple[Floats, Floats, Floats, int]:
    """The reference's size, the larger size, the difference, and the number of elements left out.

    The arrays are 0 wherever the metrics leave an element out.
    """
    ours, theirs = widen(ref.values), widen(test.values)
    gap = np.abs(theirs - ours)
    kept = np.isfinite(gap)
    if (known := known_on_both(ref, test)) is not None:
        kept &= known
    if fill is not None:
        kept &= (ours >= fill) | (theirs >= fill)
    left_out = kept.size - int(np.count_nonzero(kept))
    if left_out:
        ours, theirs, gap = (np.where(kept, values, 0.0) for values in (ours, theirs, gap))
    size = np.abs(ours)
    return size, np.asarray(np.maximum(size, np.abs(theirs))), gap, left_out
