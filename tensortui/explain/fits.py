"""Gains and offsets: one for the whole tensor, or one per row or channel."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import isclose, log2, prod, sqrt

import numpy as np

from tensortui.core.boxes import Box, whole
from tensortui.core.dtypes import Floats
from tensortui.explain.case import FALL, Case, pooled
from tensortui.explain.corrections import computed
from tensortui.explain.finding import Finding
from tensortui.explain.sample import WHOLE, Sample, rms, spread

Axes = tuple[int, ...]
Fit = Callable[[Floats, Floats, Floats, Axes | None], Floats]

_HINTS = {
    "scale": "a missing or doubled 1/sqrt(d), a wrong quantisation scale, a sum for a mean",
    "row-scale": "a norm's epsilon, a softmax or a mean over the wrong count",
    "channel-scale": "a norm weight that is missing or off by one, per-channel quantisation scales",
    "offset": "a bias dropped or added twice (as on every rank), a zero point",
}
_VALUES_PER_FIT = 64  # read for each parameter of a large tensor
_VECTOR_FALL = 0.2  # the most that many parameters may leave, outright and as a share
_PER_VALUE = 0.004  # residual per value of a parameter: of a few values, one often dominates
_SHORTEST_ROOT = 8  # nobody scales by the root of a batch of four
_LARGEST = 4  # errors that a constant must not rest on alone


def constant_scale(case: Case) -> Iterator[Finding]:
    """The test side is the reference times one number."""
    gain = _constant(case, _gains)
    if 0 < abs(gain) < 1e300 and _helps_broadly(case, lambda values: values / gain):
        undone = computed(case.test, lambda values, _: values / gain)
        if (residual := case.residual(undone)) is not None:
            claim = f"test is {_factor(gain)} × ref{_name_of(gain, residual, case)}"
            yield case.undone("scale", claim, _HINTS["scale"], residual, undone)


def constant_offset(case: Case) -> Iterator[Finding]:
    offset = _constant(case, _offsets)
    if _helps_broadly(case, lambda values: values - offset):
        undone = computed(case.test, lambda values, _: values - offset)
        if (residual := case.residual(undone)) is not None:
            claim = f"test is ref {'+' if offset > 0 else '-'} {abs(offset):.4g}"
            yield case.undone("offset", claim, _HINTS["offset"], residual, undone)


def vectors(case: Case) -> Iterator[Finding]:
    """One gain or one offset for each index of some axes, the fewest parameters first."""
    for axes in _groupings(case):
        yield from _vector_scale(case, axes)
        yield from _vector_offset(case, axes)


def _vector_scale(case: Case, axes: Axes) -> Iterator[Finding]:
    fit = _Fitted(case, axes, _gains)
    first = case.samples[0]
    typical = rms(_finite(first.test / first.scale)) / (rms(_finite(first.ref / first.scale)) or 1)

    def leftover(values: Floats, box: Box) -> Floats:
        # Dividing by a gain near zero would blow the noise up.
        ref, (gains, spare) = case.sample(box).ref, fit.at(box)
        return ref + spare * (values - gains * ref) / np.maximum(np.abs(gains), typical)

    def undo(values: Floats, box: Box) -> Floats:
        gains = fit.at(box)[0]
        return values / np.where(np.abs(gains) > 0, gains, 1.0)

    if typical and (residual := fit.residual(leftover)) is not None:
        kind, each = _group_name(case, axes)
        low, high = fit.extremes()
        claim = f"test is ref times one factor per {each}, from {_factor(low)} to {_factor(high)}"
        yield case.undone(kind, claim, _HINTS[kind], residual, computed(case.test, undo))


def _vector_offset(case: Case, axes: Axes) -> Iterator[Finding]:
    fit = _Fitted(case, axes, _offsets)

    def leftover(values: Floats, box: Box) -> Floats:
        ref, (offsets, spare) = case.sample(box).ref, fit.at(box)
        return ref + spare * (values - offsets - ref)

    if (residual := fit.residual(leftover)) is not None:
        low, high = fit.extremes()
        each = _group_name(case, axes)[1]
        claim = f"test is ref plus one offset per {each}, from {low:.3g} to {high:.3g}"
        undone = computed(case.test, lambda values, box: values - np.nan_to_num(fit.at(box)[0]))
        yield case.undone("offset", claim, _HINTS["offset"], residual, undone)


class _Fitted:
    """One parameter per index of `axes`, fitted on demand and always to the same elements."""

    def __init__(self, case: Case, axes: Axes, fit: Fit) -> None:
        self._case, self._axes, self._fit = case, axes, fit
        self._others = tuple(axis for axis in range(len(case.shape)) if axis not in axes)
        across = tuple(range(1 if axis in axes else n) for axis, n in enumerate(case.shape))
        budget = max(_VALUES_PER_FIT, WHOLE // 4 // prod(case.shape[axis] for axis in axes))
        self._across = whole(case.shape) if case.size <= WHOLE else spread(across, budget)
        self._cached = lru_cache(4)(self._fitted)

    def at(self, box: Box) -> tuple[Floats, Floats]:
        """The parameters, and the factor that makes up for the noise that fitting them absorbs."""
        return self._cached(
            tuple(r if a in self._axes else self._across[a] for a, r in enumerate(box))
        )

    def _fitted(self, box: Box) -> tuple[Floats, Floats]:
        ref, test, weights = _weighted(self._case.sample(box))
        count = np.count_nonzero((ref != 0) | (test != 0), self._others, keepdims=True)
        spare = np.where(count == 1, np.nan, np.sqrt(count / np.maximum(count - 1, 1)))
        return self._fit(ref, test, weights, self._others), np.where(count, spare, 1.0)

    def residual(self, leftover: Callable[[Floats, Box], Floats]) -> float | None:
        case = self._case
        residual = case.residual(computed(case.test, leftover), FALL)
        if residual is None or residual > _VECTOR_FALL:
            return None
        if residual <= 2 * case.judged.noise:
            return residual
        values = case.size / prod(case.shape[axis] for axis in self._axes)
        if residual > _PER_VALUE * values:
            return None
        return case.residual(computed(case.test, leftover), _VECTOR_FALL)

    def extremes(self) -> tuple[float, float]:
        found = pooled(self.at(sample.box)[0] for sample in self._case.samples)
        return float(np.nanmin(found)), float(np.nanmax(found))


def _groupings(case: Case) -> list[Axes]:
    axes = tuple(case.axes)
    found = {
        part
        for at in range(len(axes))
        for part in (axes[at : at + 1], axes[:at], axes[at:], axes[:at] + axes[at + 1 :])
        if 0 < len(part) < len(axes)
    }
    return sorted(found, key=lambda part: (prod(case.shape[axis] for axis in part), part))


def _group_name(case: Case, axes: Axes) -> tuple[str, str]:
    """The kind of such gains, and what each belongs to."""
    if list(axes) == case.axes[:-1]:
        return "row-scale", "row"
    if list(axes) == case.axes[-1:]:
        return "channel-scale", "channel"
    trailing = list(axes) == case.axes[-len(axes) :]
    planes = len(axes) == 1 and axes[0] in case.axes[:-2]  # as in NCHW
    each = f"index of ax{'i' if len(axes) == 1 else 'e'}s {', '.join(map(str, axes))}"
    return "channel-scale" if trailing or planes else "row-scale", each


def _weighted(sample: Sample) -> tuple[Floats, Floats, Floats]:
    """Both sides in row scales, with zeros and no weight where either is not finite."""
    usable = np.isfinite(sample.ref) & np.isfinite(sample.test)
    ref, test = (np.where(usable, side / sample.scale, 0.0) for side in (sample.ref, sample.test))
    return ref, test, usable / sample.scale


def _gains(ref: Floats, test: Floats, _: Floats, over: Axes | None) -> Floats:
    squares = (ref * ref).sum(over, keepdims=True)
    return np.where(squares > 0, (ref * test).sum(over, keepdims=True) / squares, 1.0)


def _offsets(ref: Floats, test: Floats, weights: Floats, over: Axes | None) -> Floats:
    total = ((test - ref) * weights).sum(over, keepdims=True)
    return np.asarray(total / (weights * weights).sum(over, keepdims=True))


def _constant(case: Case, fit: Fit) -> float:
    ref, test, weights = map(pooled, zip(*map(_weighted, case.samples), strict=True))
    return float(fit(ref, test, weights, None)[0])


def _helps_broadly(case: Case, undo: Callable[[Floats], Floats]) -> bool:
    """A constant fits one massive activation, whatever it does to the other elements."""
    before = pooled(sample.gaps(sample.test) for sample in case.samples)
    after = pooled(sample.gaps(undo(sample.test)) for sample in case.samples)
    known = ~np.isnan(before)
    if known.sum() < 4 * _LARGEST:
        return True
    rest = np.argpartition(before[known], -_LARGEST)[:-_LARGEST]
    return rms(after[known][rest]) < rms(before[known][rest]) / 2


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def _factor(gain: float) -> str:
    """With enough digits to tell it from 1."""
    return f"{gain:.4g}" if abs(gain - 1) > 0.01 else f"{gain:.7g}"


def _name_of(gain: float, residual: float, case: Case) -> str:
    names = {-1.0: "the sign is flipped"}
    for extent in (case.shape[axis] for axis in case.axes if case.shape[axis] >= _SHORTEST_ROOT):
        names |= {sqrt(extent): f"sqrt({extent})", 1 / sqrt(extent): f"1/sqrt({extent})"}
    if power := round(log2(abs(gain))):
        names.setdefault(2.0**power, "a power of two")
    slack = min(0.01, residual / 2) + 1e-6
    near = (name for value, name in names.items() if isclose(gain, value, rel_tol=slack))
    return next((f" ({name})" for name in near), "")
