"""Least-squares fits of an error: gains, offsets, low rank, a function of the reference.

The judge uses them to tell a pattern from noise, and the findings to name and undo it.
"""

from functools import cached_property
from itertools import accumulate
from math import prod
from operator import mul

import numpy as np

from tensortui.core.boxes import Shape
from tensortui.core.dtypes import Floats
from tensortui.core.views import reshape
from tensortui.match.layouts import Aligned
from tensortui.match.samples import sample_box, sampled
from tensortui.measure.metrics import VALUES_PER_PARAMETER
from tensortui.measure.rows import natural_length

Axes = int | tuple[int, ...] | None
PER_CHANNEL, PER_ROW = 0, 1  # the axis that each parameter is fitted over
FEWEST_ROWS = 4  # for a fit across rows

_STEPS = 127  # of 8 bits, up to the largest value of a row
_RANK_SAMPLE = 64, 256
_FEWEST_NEIGHBOURS = 64
_MOST_NEIGHBOURS = 1024  # values that lie denser would trace the teeth of 8-bit rounding


def slope(values: Floats, along: Floats | float, weight: Floats, over: Axes) -> Floats:
    """The best `values = slope * along`: a gain, or with `along` 1 an offset. 0 without data."""
    weighed = weight * along
    products, squares = ((weighed * x).sum(over, keepdims=True) for x in (values, along))
    return np.asarray(products / np.maximum(squares, 1e-300))


def roughness(ref: Floats, test: Floats, channels: int) -> float:
    """How much the error changes from one reference value to the next larger one.

    About 1 for noise and for rounding, and near 0 if the test is a curved function of the
    reference. A low quantile, since a function such as GELU takes some of its values twice.
    """
    usable = np.isfinite(ref) & np.isfinite(test)
    weight = usable.astype(float)
    ref, test = np.where(usable, ref, 0.0), np.where(usable, test, 0.0)
    error = curved = test - ref
    for along in 1.0, ref - slope(ref, 1.0, weight, -1):  # noise often has an offset and a gain
        curved = curved - slope(curved, along, weight, -1) * along
    order = np.flatnonzero(usable)[np.argsort(ref[usable])]
    order = order[:: 1 + len(order) // _MOST_NEIGHBOURS]
    apart = (np.diff(ref.flat[order]) != 0) & (np.diff(test.flat[order]) != 0)
    apart &= np.diff(order % channels) != 0  # rows that are alike err alike in each channel

    def steps(values: Floats) -> float:
        sizes = np.abs(values[1:]) + np.abs(values[:-1])
        if np.count_nonzero(counted := apart & (sizes > 0)) < _FEWEST_NEIGHBOURS:
            return 1.0
        return 2 * float(np.quantile(np.abs(np.diff(values))[counted] / sizes[counted], 0.3))

    mostly_straight = np.linalg.norm(weight * curved) < np.linalg.norm(error) / 2
    return max(steps(error.flat[order]), steps(curved.flat[order]) if mostly_straight else 0.0)


def row_width(shape: Shape) -> int:
    """Short rows are merged, unless that leaves too few to hold against each other."""
    merged = natural_length(shape)
    if prod(shape) >= FEWEST_ROWS * merged:
        return merged
    shorter = (n for n in accumulate(reversed(shape), mul) if VALUES_PER_PARAMETER <= n < merged)
    return max(shorter, default=merged)


def sampled_rows(
    aligned: Aligned, width: int, fill: float | None, budget: int = 1 << 14
) -> tuple[Floats, Floats]:
    """A bounded sample of both sides, as rows of this width. A mask's fill reads as NaN."""
    shape = aligned.ref.size // width, width
    box = sample_box(shape, budget=budget, width=1024)
    ref, test = (sampled(reshape(side, shape), box) for side in (aligned.ref, aligned.test))
    if fill is not None:
        ref, test = (np.where(side < fill, np.nan, side) for side in (ref, test))
    return ref, test


class Fits:
    """On a sample of rows and channels. Each `after_…` is the share of the error that a fit leaves.

    An element weighs `1 / (abs(ref) + scale)`. Unweighed, the rounding of one huge element
    would pass for a gain of its row.
    """

    def __init__(self, ref: Floats, test: Floats) -> None:
        usable = np.isfinite(test - ref)  # the difference of two huge values can overflow too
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

    def gains(self, per: int) -> Floats:
        """Each gain minus 1, so 0 where the test is not scaled."""
        return slope(self.error, self.ref, self.weight, per)

    def after_gain(self, per: int) -> float:
        rest = self.error - self.gains(per) * self.ref
        return self._share(rest, self.error, self.ref.shape[1 - per])

    def after_offset(self, per: int) -> float:
        return self._share(self._centred(self.error, per), self.error, self.ref.shape[1 - per])

    def variation(self, per: int) -> float:
        """The share of the reference that an offset per row or channel would leave."""
        return self._share(self._centred(self.ref, per), self.ref, self.ref.shape[1 - per])

    def after_centred_row_gain(self) -> float:
        """About each row's mean, or a shift of logits that all lie near -100 would be a gain."""
        ref, error = self._centred(self.ref, PER_ROW), self._centred(self.error, PER_ROW)
        rest = error - slope(error, ref, self.weight, PER_ROW) * ref
        return self._share(rest, error, 2 * len(ref))

    def bias(self) -> Floats:
        """The bias in `error = gain[row] * (ref - bias[channel])`, from a layer norm's epsilon."""
        bias = np.zeros((1, self.ref.shape[1]))
        for _ in range(20):
            gain = slope(self.error, self.ref - bias, self.weight, PER_ROW)
            bias = slope(gain * self.ref - self.error, gain, self.weight, PER_CHANNEL)
        return bias

    def after_row_gain_under_bias(self) -> float:
        unbiased = self.ref - self.bias()
        rest = self.error - slope(self.error, unbiased, self.weight, PER_ROW) * unbiased
        return self._share(rest, self.error, sum(self.ref.shape))

    def after_shift(self) -> float:
        """`error = gain * (neighbour - ref)`: in a smooth row, a shift by one is a small error."""
        weight, error = self.weight[:, 1:-1], self.error[:, 1:-1]
        steps = (side - self.ref[:, 1:-1] for side in (self.ref[:, :-2], self.ref[:, 2:]))
        rests = (error - slope(error, step, weight, None) * step for step in steps)
        left, total = min((weight * rest**2).sum() for rest in rests), (weight * error**2).sum()
        return float(np.sqrt(left / total)) if total else 1.0

    def shared_gain(self) -> tuple[float, float]:
        """The typical row's gain, and the error that it leaves in such a row."""
        usable = self.weight > 0
        ref, test = (
            usable * (values - values.sum(1, keepdims=True) / usable.sum(1, keepdims=True))
            for values in (self.ref, self.ref + self.error)
        )
        sizes = np.abs(ref).sum(1)
        if not (alive := sizes > 0).any():
            return 1.0, 1.0
        gain = np.median(np.abs(test[alive]).sum(1) / sizes[alive])
        return float(gain), float(np.median(np.abs(test / gain - ref)[alive].sum(1) / sizes[alive]))

    def after_low_rank(self) -> tuple[Floats, Floats]:
        """For each rank from 1 on, the share that is left of the error, and of the reference."""
        rows, width = _RANK_SAMPLE
        step = -(-len(self.ref) // rows)
        return _beyond_rank(self.error[::step, :width]), _beyond_rank(self.ref[::step, :width])

    @cached_property
    def row_errors(self) -> Floats:
        return np.asarray(np.sqrt((self.weight * np.square(self.error)).mean(1)))

    def _centred(self, values: Floats, per: int) -> Floats:
        return values - slope(values, 1.0, self.weight, per)

    def _share(self, rest: Floats, before: Floats, parameters: int) -> float:
        """Corrected for what so many parameters would explain of pure noise."""
        left, total = ((self.weight * np.square(values)).sum() for values in (rest, before))
        if 2 * parameters > self.count or not total:
            return 1.0
        return float(np.sqrt(left / total * self.count / (self.count - parameters)))


def _beyond_rank(values: Floats) -> Floats:
    """Rows and channels are made equally strong first, since a few strong ones are no pattern."""
    values = values / (np.abs(values).max() or 1)
    values = values[values.any(1)][:, values.any(0)]
    if min(values.shape) < 2:
        return np.ones(0)
    for axis in 1, 0:
        values = values / np.maximum(np.linalg.norm(values, axis=axis, keepdims=True), 1e-150)
    if len(values) > values.shape[1]:
        values = values.T
    energies = np.linalg.eigvalsh(values @ values.T).clip(0).cumsum()[::-1]
    return np.asarray(np.sqrt(energies[1:] / energies[0]))
