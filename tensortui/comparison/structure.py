"""Structure in an error. Noise has none, so it marks a bug even below the noise level.

Everything is fitted on a bounded sample, with each element weighed by `1 / (abs(ref) + scale)`:
unweighed, the rounding of one huge element would pass for a gain of its row.
"""

from itertools import pairwise

import numpy as np

from tensortui.comparison.layouts import Aligned
from tensortui.comparison.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.comparison.precision import FLOORS
from tensortui.comparison.rows import natural_length
from tensortui.comparison.samples import sample_box, sampled
from tensortui.core.dtypes import Floats
from tensortui.core.views import reshape

# The share of the error that a fit may leave. Correct runs leave 0.6 or more, and 0.3 or more.
_ROW_FIT, _CHANNEL_FIT = 0.4, 0.2
_ROUNDED_PARAMETERS = FLOORS["bf16"] / 2  # a bias or a norm weight in 16 bits errs per channel too
_RAMP_STEP, _RAMP_RISE = 1.5, 10


def structure(aligned: Aligned, metrics: Metrics) -> str | None:
    """What explains the error, if something does."""
    width = natural_length(aligned.ref.shape)
    shape = aligned.ref.size // width, width
    box = sample_box(shape, budget=1 << 14, width=1024)
    ref, test = (sampled(reshape(side, shape), box) for side in (aligned.ref, aligned.test))
    with np.errstate(all="ignore"):
        fit = _Fit(ref, test)
        if not fit.varied:
            return None
        after_gain = fit.after_row_gain()
        if after_gain < _ROW_FIT:
            return "one gain per row explains it"
        if len(ref) < 4 or fit.variation(fit.ref) < 0.1:  # equal rows have equal errors
            return None
        if after_gain < 0.85 and fit.after_row_gain_under_bias() < _CHANNEL_FIT:
            return "one gain per row, under a bias, explains it"
        if metrics.error > _ROUNDED_PARAMETERS:
            if fit.variation(fit.error) < _CHANNEL_FIT * fit.variation(fit.ref):
                return "it is the same in every row"
            if fit.after_channel_gain() < _CHANNEL_FIT * fit.variation(fit.ref):
                return "one gain per channel explains it"
        if metrics.error > FLOORS["f16"] and fit.ramps():
            return "it grows steadily with the position"
    return None


class _Fit:
    def __init__(self, ref: Floats, test: Floats) -> None:
        usable = np.isfinite(ref) & np.isfinite(test)
        self.ref, self.error = np.where(usable, ref, 0.0), np.where(usable, test - ref, 0.0)
        sizes = np.sort(np.abs(self.ref), axis=1)
        nonzero = np.count_nonzero(sizes, axis=1)
        usual = sizes[np.arange(len(sizes)), -1 - nonzero // 4]  # their upper quartile
        scale = np.maximum(usual, np.median(usual[usual > 0]) if usual.any() else 1.0)
        self.weight = usable / np.square(np.abs(self.ref) + scale[:, None])
        self.count = int(usable.sum())
        # Equal values round alike, so only the distinct ones can test a fit.
        distinct = np.count_nonzero(np.diff(sizes, axis=1))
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

    def after_channel_gain(self) -> float:
        rest = self.error - self._slope(self.error, self.ref, axis=0) * self.ref
        return self._share(rest, self.error, self.ref.shape[1])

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
