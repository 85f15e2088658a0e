"""Structure in an error. Noise has none, so it marks a bug even below the noise level.

Everything is fitted on a bounded sample, with each element weighed by `1 / (abs(ref) + scale)`:
unweighed, the rounding of one huge element would pass for a gain of its row.
"""

from itertools import pairwise

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.precision import FLOORS
from tensortui.core.views import reshape
from tensortui.match.layouts import Aligned
from tensortui.match.samples import sample_box, sampled
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.rows import natural_length

# The share of the error that a fit may leave. Correct runs leave 0.6 or more, and 0.3 or more.
_ROW_FIT, _CLOSE_FIT = 0.4, 0.2
_ROUNDED_PARAMETERS = FLOORS["bf16"] / 2  # a bias or a norm weight in 16 bits errs per channel too
_COMMON_GAIN = 2  # correct runs reach 0.7, with 4-bit weights
_UNDER_BIAS = 0.85  # a gain that leaves more is none under a bias either
_RAMP_STEP, _RAMP_RISE = 1.5, 10  # from each quarter of the rows to the next, and over all
_FEWEST_ROWS = 4
_EQUAL_ROWS = 0.1  # the share of the values that differs from row to row
_STEPS = 127  # of 8 bits, up to the largest value of a row
_EXACT_SHARE = 0.7
_DISTINCT = 0.5  # with fewer, the values lie on a grid, and noise moves only a few to the next step
_ROW_GAIN = "one gain per row explains it"


def structure(aligned: Aligned, metrics: Metrics) -> str | None:
    """What explains the error, if something does."""
    shape = aligned.ref.shape or (1,)
    width = natural_length(shape)
    ref, test = _rows(aligned, width)
    with np.errstate(all="ignore"):
        if VALUES_PER_PARAMETER <= shape[-1] < width:  # a norm works on the tensor's own rows
            narrow = _Fit(*_rows(aligned, shape[-1]))
            if (
                narrow.varied
                and max(narrow.after_gain(axis=1), narrow.after_row_gain()) < _CLOSE_FIT
            ):
                return _ROW_GAIN
        fit = _Fit(ref, test)
        if not fit.varied:
            return None
        after_gain = fit.after_row_gain()
        if after_gain < _ROW_FIT:
            return _ROW_GAIN
        if len(ref) < _FEWEST_ROWS or fit.variation(fit.ref) < _EQUAL_ROWS:
            return None  # equal rows have equal errors
        if after_gain < _UNDER_BIAS and fit.after_row_gain_under_bias() < _CLOSE_FIT:
            return "one gain per row, under a bias, explains it"
        if metrics.error > _ROUNDED_PARAMETERS:
            if fit.common_gain() > _COMMON_GAIN:
                return "the rows share one gain"
            if fit.variation(fit.error) < _CLOSE_FIT * fit.variation(fit.ref):
                return "it is the same in every row"
            if fit.after_gain(axis=0) < _CLOSE_FIT * fit.variation(fit.ref):
                return "one gain per channel explains it"
        if metrics.error > FLOORS["f16"] and fit.ramps():
            return "it grows steadily with the position"
    return None


def mostly_exact(aligned: Aligned) -> bool:
    """Whether most values agree to f32 noise. A lower precision would have touched them all."""
    ref, test = (side.ravel() for side in _rows(aligned, natural_length(aligned.ref.shape)))
    known = np.isfinite(ref) & np.isfinite(test)
    # Zeros, a mask's fill and a clamp's limit are equal at any precision, so each counts once.
    values, at = np.unique(ref[known], return_index=True)
    with np.errstate(over="ignore"):
        exact = np.abs(test[known][at] - values) <= FLOORS["f32"] * np.abs(values)
    varied = len(values) >= max(VALUES_PER_PARAMETER, _DISTINCT * np.count_nonzero(ref[known]))
    return bool(varied and exact.mean() > _EXACT_SHARE)


def _rows(aligned: Aligned, width: int) -> tuple[Floats, Floats]:
    shape = aligned.ref.size // width, width
    box = sample_box(shape, budget=1 << 14, width=1024)
    ref, test = (sampled(reshape(side, shape), box) for side in (aligned.ref, aligned.test))
    return ref, test


class _Fit:
    def __init__(self, ref: Floats, test: Floats) -> None:
        usable = np.isfinite(ref) & np.isfinite(test)
        step = np.abs(ref).max(1, keepdims=True, where=usable, initial=0) / _STEPS
        usable &= (test != 0) | (ref == 0) | (np.abs(ref) > step)  # underflow is no gain of 0
        self.ref, self.error = np.where(usable, ref, 0.0), np.where(usable, test - ref, 0.0)
        sizes = np.sort(np.abs(self.ref), axis=1)
        nonzero = np.count_nonzero(sizes, axis=1)
        usual = sizes[np.arange(len(sizes)), -1 - nonzero // 4]  # their upper quartile
        scale = np.maximum(usual, np.median(usual[usual > 0]) if usual.any() else 1.0)
        self.weight = usable / np.square(np.abs(self.ref) + scale[:, None])
        self.count = int(usable.sum())
        # Equal values round alike, so only the distinct ones can test a fit.
        distinct = np.count_nonzero(np.diff(sizes, axis=1, prepend=0))
        self.varied = distinct >= VALUES_PER_PARAMETER * max(1, int(np.count_nonzero(nonzero)))

    def after_row_gain(self) -> float:
        """About each row's mean, or a shift of logits that all lie near -100 would be a gain."""
        ref, error = (
            values - self._slope(values, 1.0, axis=1) for values in (self.ref, self.error)
        )
        return self._share(error - self._slope(error, ref, axis=1) * ref, error, 2 * len(ref))

    def after_row_gain_under_bias(self) -> float:
        """`error = gain[row] * (ref - bias[channel])`, as from a layer norm's epsilon."""
        unbiased = self.ref
        for _ in range(20):
            gain = self._slope(self.error, unbiased, axis=1)
            unbiased = self.ref - self._slope(gain * self.ref - self.error, gain, axis=0)
        return self._share(self.error - gain * unbiased, self.error, sum(self.ref.shape))

    def common_gain(self) -> float:
        """How far the typical row's gain is from 1, over the error that it leaves in such a row."""
        usable = self.weight > 0
        ref, test = (
            usable * (values - values.sum(1, keepdims=True) / usable.sum(1, keepdims=True))
            for values in (self.ref, self.ref + self.error)
        )
        sizes = np.abs(ref).sum(1)
        if np.count_nonzero(alive := sizes > 0) < _FEWEST_ROWS:
            return 0.0
        gain = np.median(np.abs(test[alive]).sum(1) / sizes[alive])
        left = np.median(np.abs(test / gain - ref)[alive].sum(1) / sizes[alive])
        return float(abs(np.log(gain)) / left) if abs(gain - 1) > _ROUNDED_PARAMETERS else 0.0

    def after_gain(self, axis: int) -> float:
        """One per row (axis 1) or per channel (axis 0)."""
        rest = self.error - self._slope(self.error, self.ref, axis) * self.ref
        return self._share(rest, self.error, self.ref.shape[1 - axis])

    def variation(self, values: Floats) -> float:
        """The share of the values that differs from row to row."""
        return self._share(values - self._slope(values, 1.0, axis=0), values, values.shape[1])

    def ramps(self) -> bool:
        squares = (self.weight * np.square(self.error)).sum(1)
        quarters = [float(np.sqrt(part.mean())) for part in np.array_split(squares, 4)]
        steady = all(later > _RAMP_STEP * earlier for earlier, later in pairwise(quarters))
        return steady and quarters[-1] > _RAMP_RISE * quarters[0]

    def _slope(self, values: Floats, along: Floats | float, axis: int) -> Floats:
        """Least squares, once per row (axis 1) or per channel (axis 0)."""
        weighed = self.weight * along
        products, squares = ((weighed * x).sum(axis, keepdims=True) for x in (values, along))
        return np.asarray(products / np.maximum(squares, 1e-300))

    def _share(self, rest: Floats, before: Floats, parameters: int) -> float:
        """Corrected for what so many parameters would explain of pure noise."""
        left, total = ((self.weight * np.square(values)).sum() for values in (rest, before))
        if 2 * parameters > self.count or not total:
            return 1.0
        return float(np.sqrt(left / total * self.count / (self.count - parameters)))
