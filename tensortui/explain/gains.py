"""Factors and offsets: one for the whole tensor, or one per row or channel."""

from collections.abc import Iterator
from functools import lru_cache
from math import isclose, log2, prod, sqrt

import numpy as np

from tensortui.core.boxes import Box, whole
from tensortui.core.dtypes import Floats
from tensortui.explain.case import SMALL, Case, Points, distinct, flattened, rms, spread
from tensortui.explain.corrections import computed
from tensortui.explain.finding import Finding
from tensortui.match.samples import sampled
from tensortui.measure.fits import Fits, slope

_HINTS = {
    "scale": "a missing or doubled 1/sqrt(d), a wrong quantisation scale, a sum for a mean",
    "row-scale": "a norm's epsilon, a softmax or a mean over the wrong count",
    "channel-scale": "a norm weight that is missing or off by one, per-channel quantisation scales",
    "offset": "a bias dropped or added twice (as on every rank), a zero point",
}
_VALUES_PER_FIT = 64  # that are read for each parameter of a large tensor
_STRICT_FALL = 0.2  # the most that a fit with many parameters may leave, as an error and as a share
_PER_VALUE = 0.004  # error allowed for each value per parameter: a few values are easy to fit
_SHORTEST_ROOT = 8  # nobody scales by the root of a batch of four
_LEAST_GAIN = 1e-40  # integers whose bits are read as f32 are themselves times 1.4e-45
_FEWEST = 16  # distinct values, for a fit with several parameters
_LARGEST = 4  # a factor or offset must still help without this many of the largest errors


def scale(case: Case) -> list[Finding]:
    gain = float(_fit(case.sample, True, None)[0])
    if not (_LEAST_GAIN < abs(gain) < 1e300 and _helps_broadly(case, case.sample.test / gain)):
        return []
    undone = computed(case.test, lambda values, _: values / gain)
    if (residual := case.residual(undone)) is None:
        return []
    claim = f"test is {_factor(gain)} × ref{_name_of(gain, residual, case)}"
    return [case.finding("scale", claim, _HINTS["scale"], residual, undone)]


def offset(case: Case) -> list[Finding]:
    shift = float(_fit(case.sample, False, None)[0])
    if not _helps_broadly(case, case.sample.test - shift):
        return []
    claim = f"test is ref {'+' if shift > 0 else '-'} {abs(shift):.4g}"
    undone = computed(case.test, lambda values, _: values - shift)
    return case.tested("offset", claim, _HINTS["offset"], undone)


def per_index(case: Case) -> Iterator[Finding]:
    """One factor or one offset for each index of some axes, the fewest parameters first."""
    for axes in _groupings(case) if distinct(case.sample.test) >= _FEWEST else ():
        yield from _per_index(case, axes, gains=True)
        yield from _per_index(case, axes, gains=False)


def under_bias(case: Case) -> list[Finding]:
    """A layer norm's factor per row is wrong, and its bias is added after that."""
    rows, width = case.size // case.shape[case.axes[-1]], case.shape[case.axes[-1]]
    if rows < 4 or not _FEWEST <= width <= SMALL // 4:
        return []
    some = spread(whole(case.shape)[: case.axes[-1]], _VALUES_PER_FIT)
    points = case.within((*some, *whole(case.shape)[case.axes[-1] :]))
    fits = Fits(points.ref.reshape(-1, width), points.test.reshape(-1, width))
    # The bias could mend any one row by itself, so the error must not rest on a few.
    if not fits.varied or np.sort(fits.row_errors)[-3] < fits.row_errors.max() / 10:
        return []
    if not fits.after_row_gain_under_bias() < _STRICT_FALL:
        return []
    bias = np.broadcast_to(fits.bias().reshape(case.shape[case.axes[-1] :]), case.shape)
    return _per_index(case, tuple(case.axes[:-1]), True, bias)


def _per_index(
    case: Case, axes: tuple[int, ...], gains: bool, bias: Floats | None = None
) -> list[Finding]:
    others = tuple(axis for axis in range(len(case.shape)) if axis not in axes)
    parameters, across = prod(case.shape[axis] for axis in axes), whole(case.shape)
    if case.size > SMALL:  # each parameter is fitted on demand, and always to the same elements
        line = tuple(range(1) if axis in axes else r for axis, r in enumerate(across))
        across = spread(line, max(_VALUES_PER_FIT, SMALL // 4 // parameters))
    finite = case.sample.finite()
    typical = rms(finite.test / finite.scale) / (rms(finite.ref / finite.scale) or 1)

    def bias_in(box: Box) -> Floats | float:
        return 0.0 if bias is None else bias[tuple(slice(r.start, r.stop, r.step) for r in box)]

    @lru_cache(4)
    def fitted(box: Box) -> tuple[Floats, Floats]:
        """The parameters, and the factor that makes up for the noise that a fit absorbs."""
        box = tuple(r if axis in axes else across[axis] for axis, r in enumerate(box))
        points = case.within(box)
        points = points._replace(ref=points.ref - bias_in(box), test=points.test - bias_in(box))
        tells = points.ref != 0 if gains else (points.ref != 0) | (points.test != 0)
        count = np.count_nonzero(
            tells & np.isfinite(points.ref + points.test), others, keepdims=True
        )
        absorbed = np.where(count == 1, np.nan, np.sqrt(count / (count - 1)))
        return _fit(points, gains, others), np.where(count, absorbed, 1.0)

    def leftover(values: Floats, box: Box) -> Floats:
        ref, (found, absorbed) = sampled(case.ref, box), fitted(box)
        if not gains:
            return ref + absorbed * (values - found - ref)
        rest = values - bias_in(box) - found * (ref - bias_in(box))
        return ref + absorbed * rest / np.maximum(np.abs(found), typical)  # a factor may be 0

    def undo(values: Floats, box: Box) -> Floats:
        found = fitted(box)[0]
        if not gains:
            return values - found
        return (values - bias_in(box)) / np.where(found == 0, 1.0, found) + bias_in(box)

    left = computed(case.test, leftover)
    if not typical or (residual := case.residual(left)) is None or residual > _STRICT_FALL:
        return []
    if residual > 2 * case.judged.noise and (
        residual > _PER_VALUE * case.size / parameters or case.residual(left, _STRICT_FALL) is None
    ):
        return []
    kind, each = _group_name(case, axes)
    found = flattened(fitted(box)[0] for box in case.boxes)
    low, high = float(np.nanmin(found)), float(np.nanmax(found))
    claim = f"test is ref times one factor per {each}, from {_factor(low)} to {_factor(high)}"
    claim += "" if bias is None else ", under a bias per channel"
    if not gains:
        kind = "offset"
        claim = f"test is ref plus one offset per {each}, from {low:.3g} to {high:.3g}"
    return [case.finding(kind, claim, _HINTS[kind], residual, computed(case.test, undo))]


def _fit(points: Points, gains: bool, over: tuple[int, ...] | None) -> Floats:
    """Factors or offsets, in row scales so that weak rows count too."""
    usable = np.isfinite(points.ref) & np.isfinite(points.test)
    ref, test = (np.where(usable, side / points.scale, 0.0) for side in (points.ref, points.test))
    if gains:  # not 1 plus the slope of the error, which would lose a tiny factor's digits
        return np.where(
            ref.any(over, keepdims=True), slope(test, ref, usable.astype(float), over), 1.0
        )
    return slope(test - ref, 1 / points.scale, usable.astype(float), over)


def _groupings(case: Case) -> list[tuple[int, ...]]:
    axes = tuple(case.axes)
    found = {
        part
        for at in range(len(axes))
        for part in (axes[at : at + 1], axes[:at], axes[at:], axes[:at] + axes[at + 1 :])
        if 0 < len(part) < len(axes)
    }
    return sorted(found, key=lambda part: (prod(case.shape[axis] for axis in part), part))


def _group_name(case: Case, axes: tuple[int, ...]) -> tuple[str, str]:
    """The kind of such factors, and what each belongs to."""
    if list(axes) == case.axes[:-1]:
        return "row-scale", "row"
    if list(axes) == case.axes[-1:]:
        return "channel-scale", "channel"
    trailing = list(axes) == case.axes[-len(axes) :]
    planes = len(axes) == 1 and axes[0] in case.axes[:-2]  # as in NCHW
    each = f"index of ax{'i' if len(axes) == 1 else 'e'}s {', '.join(map(str, axes))}"
    return "channel-scale" if trailing or planes else "row-scale", each


def _helps_broadly(case: Case, undone: Floats) -> bool:
    """One parameter can always mend one massive activation, whatever it does to the rest."""
    before, after = case.sample.gaps(), case.sample.gaps(undone)
    known = ~np.isnan(before)
    if known.sum() < 4 * _LARGEST:
        return True
    rest = np.argpartition(before[known], -_LARGEST)[:-_LARGEST]
    return rms(after[known][rest]) < rms(before[known][rest]) / 2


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
