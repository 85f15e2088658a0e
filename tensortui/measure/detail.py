"""The error of what varies, where a large offset or a few huge values set a tensor's RMS."""

from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Floats, Mask
from tensortui.match.layouts import Aligned
from tensortui.measure.fits import row_width, sampled_rows
from tensortui.measure.metrics import Metrics

_DWARFS = 3  # the RMS of the whole over that of the detail
_PEAK = 5  # times the largest row's RMS; normal values stay under it
_HUGE = 200  # times the most negative value; a GELU stays under it
_FEWEST = 8  # values of a detail
_UNDERFLOW = 0.9  # a share of the small values may round to 0 beside huge ones, but not all
_EMPTY = 0.01  # two octaves are a gap if they hold at most this share of the count below them


class Detail(NamedTuple):
    error: float  # relative to the detail's own RMS
    offset: float  # the size of the values over that RMS: rounding grows by so much
    share: float  # that RMS over the whole's


def detail_of(aligned: Aligned, metrics: Metrics) -> Detail | None:
    """Reads a sample, if the sums suggest that something dwarfs the rest."""
    if not _may_be_dwarfed(metrics):
        return None
    ref, test = sampled_rows(aligned, row_width(aligned.ref.shape), metrics.fill, budget=4096)
    with np.errstate(all="ignore"):
        ref, test = (side / metrics.totals.magnitude for side in (ref, test))
        kept = np.isfinite(ref) & np.isfinite(test)
        whole = _rms(ref[kept])
        kept &= np.abs(ref) < _gap(ref[kept])
        lost = kept & (test == 0) & (ref != 0)
        if np.count_nonzero(lost) < _UNDERFLOW * np.count_nonzero(ref[kept]):
            kept &= ~lost
        if np.count_nonzero(ref[kept]) < _FEWEST:
            return None
        spread, error = _rms(_centred(ref, kept)), _rms(_centred(test - ref, kept))
    if not 0 < _DWARFS * spread < whole:
        return None
    size = _rms(ref[kept])
    printing = (
        metrics.rounding.absolute / metrics.totals.magnitude + metrics.rounding.relative * size
    )
    return Detail(max(0.0, error - printing) / spread, size / spread, spread / whole)


def _may_be_dwarfed(metrics: Metrics) -> bool:
    totals = metrics.totals
    if not metrics.error or metrics.finite < _FEWEST:
        return False
    one_sign = totals.ref_min > 0 or totals.ref_max < 0
    if totals.ref_min >= 0 and totals.ref_max > 100 * totals.ref_min:
        return False  # the small values of a ReLU or a softmax are mostly noise
    lopsided = -totals.ref_min > 2 * _PEAK * totals.ref_max
    lopsided |= totals.ref_max > _HUGE * -totals.ref_min
    peak = totals.magnitude
    # A Python float overflows to infinity without the warning that NumPy gives.
    peaked = peak > _PEAK * metrics.scale and peak > _PEAK * float(metrics.row_scale.max())
    return one_sign or lopsided or peaked


def _gap(values: Floats) -> float:
    """The size at which the bulk of the values ends, if only a gap follows."""
    octaves = np.frexp(values[values != 0])[1]
    if not len(octaves):
        return np.inf
    counts = np.bincount(octaves - octaves.min())
    below = counts.cumsum()
    after = np.append(counts[1:], 0) + np.append(counts[2:], [0, 0])[: len(counts)]
    ends = (8 * below >= len(octaves)) & (after <= _EMPTY * below)
    return float(np.ldexp(1.0, octaves.min() + ends.argmax()))


def _centred(values: Floats, kept: Mask) -> Floats:
    means = values.sum(1, keepdims=True, where=kept) / kept.sum(1, keepdims=True)
    return np.asarray((values - means)[kept])


def _rms(values: Floats) -> float:
    return float(np.linalg.norm(values) / max(1, values.size) ** 0.5)
