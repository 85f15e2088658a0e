"""The one definition of a mismatched element."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tensortui.core.boxes import Box
from tensortui.core.dtypes import Floats, Mask, difference, widen
from tensortui.core.source import Block, known_on_both
from tensortui.core.tensor import Rounding
from tensortui.measure.metrics import Metrics

_NOISE_TAIL = 3  # noise passes this many times its own level in about one element of 500
MOSTLY_GAIN = 0.5  # the share of an error that one gain per row leaves
_LONE_PEAK = 50  # times the error: the fault is in a few elements, and the rest is noise


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one is slow to make
class Threshold:
    """An element mismatches if `abs(test - ref) > atol + rtol * abs(ref) + level * scale`.

    `scale` is its row's. The noise rule has `rtol == level`; with all three 0 it is exact.
    """

    metrics: Metrics
    level: float = 0.0
    rtol: float = 0.0
    atol: float = 0.0
    equal_nan: bool = False

    @property
    def exact(self) -> bool:
        return not (self.level or self.rtol or self.atol)

    def scaled(self, factor: float) -> "Threshold":
        """Looser or tighter. An exact threshold loosens by whole numbers."""
        if self.exact:
            return replace(self, atol=factor // 2)
        return replace(
            self, level=self.level * factor, rtol=self.rtol * factor, atol=self.atol * factor
        )

    def for_fault(self, noise: float, median: float = math.inf) -> "Threshold":
        """Tightened to the noise that reached a pair whose error is a fault.

        A verdict needs a safety margin. Marks with that margin would miss most wrong elements.
        `median` is the relative difference of a typical element, where that was sampled.
        """
        metrics, error = self.metrics, self.metrics.error
        only_nonfinite = error <= self.level and metrics.nonfinite_mismatches(self.equal_nan)
        if not (self.level and error) or only_nonfinite:
            return self
        peak = metrics.peak
        least = min(error, 1) / 16  # the first tensor has noise too, though none reached it
        if median < min(error, 1) / 4:  # most elements are right, and show the pair's own noise
            level = min(max(_NOISE_TAIL * max(noise, median), least / 16), peak / 8)
        elif metrics.after_row_gain < MOSTLY_GAIN:  # every element is wrong, so none is spared
            level = min(max(noise, least), error / 4) / 2
        elif peak > _LONE_PEAK * error:
            level = _NOISE_TAIL * max(noise, error)
        else:
            level = min(max(_NOISE_TAIL * noise, least), peak / 8)
        return replace(self, level=level, rtol=level) if level < self.level else self

    def __str__(self) -> str:
        if self.exact:
            return "exact"
        if self.level:
            return f"|Δ| > {self.level:.2g} × (|ref| + row RMS)"
        return f"|Δ| > {self.atol:.2g} + {self.rtol:.2g} × |ref|"

    def excess(self, ref: Block, test: Block, box: Box) -> Floats:
        """Each difference over what is allowed: above 1 is a mismatch, 0 is equal or unknown."""
        scale = self.metrics.row_scale[self.metrics.rows.of_elements(box)]
        with np.errstate(all="ignore"):  # in place, since counting runs this over whole tensors
            allowed = np.array(ref.values, np.float64)
            excess = difference(allowed if ref.values.itemsize < 8 else ref.values, test.values)
            np.abs(allowed, out=allowed)
            allowed *= self.rtol + self._rounding.relative
            allowed += self._least_allowed(scale)
            same = excess == 0
            np.abs(excess, out=excess)
            excess /= allowed
            if (undefined := np.isnan(excess)).any():
                r, t = widen(ref.values), widen(test.values)
                agree = same | ((r == t) & np.isinf(r))
                if self.equal_nan:
                    agree |= np.isnan(r) & np.isnan(t)
                excess = np.where(undefined, np.where(agree, 0.0, np.inf), excess)
            if (fill := self.metrics.fill) is not None:
                masked = (widen(ref.values) < fill) & (widen(test.values) < fill)
                excess = np.where(masked, 0.0, excess)
        known = known_on_both(ref, test)
        return excess if known is None else np.where(known, excess, 0.0)

    def mismatches(self, ref: Block, test: Block, box: Box) -> Mask:
        return np.asarray(self.excess(ref, test, box) > 1)

    def suspect_rows(self) -> Mask:
        """The rows that may hold a mismatch; the others need not be read again."""
        metrics = self.metrics
        with np.errstate(over="ignore"):
            suspect = metrics.row_peak > self._least_allowed(metrics.row_scale)
        if metrics.row_nonfinite is not None and metrics.nonfinite_mismatches(self.equal_nan):
            suspect |= metrics.row_nonfinite
        return suspect

    @property
    def _rounding(self) -> Rounding:
        return Rounding() if self.metrics.whole_numbers else self.metrics.rounding

    def _least_allowed(self, scale: Floats) -> Floats:
        # The margin is for parsing: one unit of the last digit is not exact in binary.
        return self.level * scale + (self.atol + 1.01 * self._rounding.absolute)
