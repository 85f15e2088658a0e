"""One side is a function of the other, element by element."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations
from math import erf, pi, sqrt

import numpy as np

from tensortui.core.boxes import Box
from tensortui.core.dtypes import Floats
from tensortui.explain.case import FALL, Case, Points, distinct, rms
from tensortui.explain.corrections import computed, excused
from tensortui.explain.finding import Finding
from tensortui.match.samples import sampled
from tensortui.measure.fits import slope

Curve = Callable[[Floats], Floats]

_HINT = "an activation, a clamp or a soft cap that is dropped, doubled or of another form"
_CODES = "quantised codes that were not dequantised, a wrong scale and zero point"
_FLUSHED = "subnormals that are flushed, a threshold, an exp that gives up early"
_FITTED = 2048  # elements that a curve is fitted to
_FEWEST = 16  # distinct values for a named curve, and for each knot of any other
_FEWEST_CHANGED = 3  # elements that a curve must change: a clamp can be fitted to any one
_KNOTS = 48


def _sigmoid(x: Floats) -> Floats:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


_GATES: dict[str, Curve] = {
    "GELU (erf)": lambda x: x * (1 + np.vectorize(erf, "d")(x / sqrt(2))) / 2,
    "GELU (tanh)": lambda x: x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2,
    "GELU (sigmoid)": lambda x: x * _sigmoid(1.702 * x),
    "SiLU": lambda x: x * _sigmoid(x),
}
_PLAIN: dict[str, Curve] = {
    "abs": np.abs,
    "tanh": np.tanh,
    "sigmoid": _sigmoid,
    "exp": np.exp,
    "the square": np.square,
    **_GATES,
}


def function(case: Case) -> Iterator[Finding]:
    points = case.sample.finite()
    exponents = np.abs(np.frexp([points.ref, points.test])[1]).max(0)
    points = points.only(exponents < 300)  # or their squares would not be finite
    fewer, more = sorted(map(distinct, (points.ref, points.test)))
    if fewer < 4 or more < _FEWEST:
        return
    yield from _flushed(case, points)
    # A random part, and the extremes, where a function differs most.
    part = np.random.default_rng(0).permutation(len(points.flat))[:_FITTED]
    ends = [np.argsort(side)[np.r_[:8, -8:0]] for side in (points.ref, points.test)]
    points = points.only(np.unique(np.r_[part, *ends]))
    yield from _linear(case, points)
    yield from _other_gate(case, points)
    # Measure the test's noise against its own size, or any tiny values would fit a flat curve.
    sizes = [np.median(np.abs(side[side != 0])) for side in (points.ref, points.test)]
    gain = max(1.0, float(sizes[0] / sizes[1]))
    for curves in _named_curves, _free_curve:
        for of_test in True, False:
            x, y = (points.test, points.ref) if of_test else (points.ref, points.test)
            for words, curve in curves(x, y):
                if _predicts(curve(x), x, y):
                    names = ("ref", "test") if of_test else ("test", "ref")
                    claim = f"{names[0]} is {words.format(names[1])}"
                    undo = partial(_undo, case, curve, of_test, gain)
                    yield from case.tested("function", claim, _HINT, computed(case.test, undo))


def _undo(case: Case, curve: Curve, of_test: bool, gain: float, values: Floats, box: Box) -> Floats:
    if of_test:
        return curve(values)
    ref = sampled(case.ref, box)  # the curve may have no inverse, so its effect is subtracted
    return ref + gain * (values - curve(ref))


def _predicts(guess: Floats, x: Floats, y: Floats) -> bool:
    """Far better than `x` itself or a constant does, and not only for a few large elements."""
    left, plain, constant = (np.sqrt(np.abs(y - v)).mean() ** 2 for v in (guess, x, np.median(y)))
    before, after = np.abs(y - x), np.abs(y - guess)
    changed = np.unique(x[before > 2 * after])
    broadly = left < FALL * plain or np.sort(before)[-_FEWEST_CHANGED] > 10 * rms(after)
    return bool(broadly and left <= FALL * constant and len(changed) >= _FEWEST_CHANGED)


def _flushed(case: Case, points: Points) -> list[Finding]:
    least = 1.01 * np.abs(points.test[points.test != 0]).min()
    undone = excused(case.ref, case.test, lambda ref, test: (test == 0) & (np.abs(ref) < least))
    claim = f"test is ref with values below about {least / 1.01:.2g} flushed to 0"
    return case.tested("function", claim, _FLUSHED, undone)


def _linear(case: Case, points: Points) -> list[Finding]:
    """A factor and a constant together. Whole numbers cannot give back what rounding took."""
    weight = (np.abs(points.ref) + points.scale) ** -2.0
    mean_ref, mean_test = (slope(v, 1.0, weight, None)[0] for v in (points.ref, points.test))
    factor = slope(points.ref - mean_ref, points.test - mean_test, weight, None)[0]
    constant = mean_ref - factor * mean_test
    codes = (points.test == np.rint(points.test)).all()
    undone = computed(case.test, lambda values, _: factor * values + constant)
    residual = case.residual(undone, noise=codes * 0.4 * rms(factor / points.scale))
    if residual is None or not _predicts(factor * points.test + constant, points.test, points.ref):
        return []
    zero = -constant / factor
    claim = f"ref is {factor:.4g} × (test {'-' if zero > 0 else '+'} {abs(zero):.4g})"
    claim += ", and test holds whole numbers" if codes else ""
    return [case.finding("function", claim, _CODES, residual, undone)]


def _other_gate(case: Case, points: Points) -> Iterator[Finding]:
    """Two forms of GELU. Each dips below 0, so a negative value has two possible inputs."""
    if not -0.3 < min(points.ref.min(), points.test.min()) < 0:
        return
    inputs = np.sinh(np.linspace(-4, 4, 8001))
    tables = {name: gate(inputs) for name, gate in _GATES.items()}

    def undo(ours: Floats, theirs: Floats, values: Floats, box: Box) -> Floats:
        ref, dip = sampled(case.ref, box), int(ours.argmin())
        right, left = (
            values - np.interp(ref, ours[branch], (theirs - ours)[branch])
            for branch in (np.s_[dip:], np.s_[dip::-1])
        )
        return np.where((ref <= 0) & (np.abs(left - ref) < np.abs(right - ref)), left, right)

    for ours, theirs in permutations(tables, 2):
        undone = computed(case.test, partial(undo, tables[ours], tables[theirs]))
        yield from case.tested("function", f"test is {theirs} where ref is {ours}", _HINT, undone)


def _named_curves(x: Floats, y: Floats) -> Iterator[tuple[str, Curve]]:
    """Each with words for it, in which `{}` is its argument."""
    margin = np.ptp(y) / 100
    low = y.min() if x.min() < y.min() - margin else -np.inf
    high = y.max() if x.max() > y.max() + margin else np.inf
    relu = " (a ReLU)" if abs(low) < margin and high == np.inf else ""
    yield f"{{}} clamped to [{low:.4g}, {high:.4g}]{relu}", lambda v: v.clip(low, high)
    for name, curve in _PLAIN.items():
        yield f"{name} of {{}}", curve
    if (x < 0).any():
        leak = np.median(y[x < 0] / x[x < 0])
        yield f"{{}} with negative values × {leak:.4g}", lambda v: np.where(v < 0, leak * v, v)
    cap, some = np.abs(y).max(), np.argsort(x)[np.linspace(0, len(x) - 1, 128).astype(int)]
    for width in 8.0 ** (2 / 8.0 ** np.arange(8)):  # a search in ever finer steps
        caps = cap * np.geomspace(1 / width, width, 17)[:, None]
        cap = caps[np.square(caps * np.tanh(x[some] / caps) - y[some]).sum(1).argmin(), 0]
    yield f"{cap:.4g} × tanh({{}} / {cap:.4g}), a soft cap", lambda v: cap * np.tanh(v / cap)


def _free_curve(x: Floats, y: Floats) -> Iterator[tuple[str, Curve]]:
    """Straight pieces, if those fitted to half of the values also predict the other half."""
    x, first = np.unique(x, return_index=True)  # equal values round alike, and prove nothing
    y, count = y[first], min(_KNOTS, len(x) // _FEWEST)
    if count < 4:
        return

    def fitted(x: Floats, y: Floats) -> Curve:
        # The knots crowd towards both ends, where values are sparse.
        knots = np.unique(np.quantile(x, (1 - np.cos(np.linspace(0, pi, count))) / 2))
        pieces = np.stack([np.interp(x, knots, row) for row in np.eye(len(knots))], 1)
        heights = np.linalg.lstsq(pieces, y, rcond=None)[0]
        return lambda values: np.interp(values, knots, heights)

    if _predicts(fitted(x[::2], y[::2])(x[1::2]), x[1::2], y[1::2]):
        curve, ends = fitted(x, y), np.quantile(x, [0, 0.5, 1])
        examples = ", ".join(f"{a:.3g} → {b:.3g}" for a, b in zip(ends, curve(ends), strict=True))
        yield f"one function of {{}}, element by element ({examples})", curve
