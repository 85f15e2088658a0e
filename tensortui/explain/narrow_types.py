"""`--kernel`: when an error without a pattern is like that of a narrower accumulator or inputs."""

import numpy as np

from tensortui.core.float_types import FLOAT_TYPES, FloatType, stored_type
from tensortui.explain.case import Case, Points, rms

_FEWEST = 32
_GROWS = 1.5  # the error of large results over that of small ones: 2.3 for sums, 1 for inputs
_ONE_ROUNDING = 0.42  # units of a type
_CORRELATED = 0.15
_SPREAD = 0.45  # the median of an error over its RMS: 0.67 for normal noise, 0.36 for one term
_INPUTS = 0.25, 1.0  # units: two rounded inputs give 0.6
_TRUNCATED = 1.2, 1.9
_STEPS = 6, 1 << 17  # the fewest and the most times that a sum is plausibly rounded


def narrower_type(case: Case) -> list[str]:
    """Rounding a running sum errs more where the sum is large. Rounding its inputs does not."""
    points, error = case.sample.live(), case.metrics.error
    if len(points.flat) < _FEWEST or not error:
        return []
    stored = stored_type(case.judged.pair.test)
    types = [FLOAT_TYPES[name] for name in ("bf16", "f16")]
    grid = next((of for of in types if not (points.test % of.step(points.test)).any()), None)
    grid, growth = None if grid == stored else grid, _growth(points)
    if grid and error < 1.5 * grid.unit:
        return [
            f"the test holds {grid.name} values; if that is meant, give --precision {grid.name}"
        ]
    gaps, sizes = (points.test - points.ref) / points.scale, points.ref / points.scale
    chance = max(_CORRELATED, 3 / len(gaps) ** 0.5)
    along = float(np.mean(gaps * sizes)) / (rms(gaps) * rms(sizes) or 1)
    cut_off = _TRUNCATED[0] < error / FLOAT_TYPES["tf32"].unit < _TRUNCATED[1]
    if along < -chance and cut_off and stored.name == "f32":
        return _inputs("truncated to tf32", "tf32")
    # Rounding is unbiased, unless a sum outgrows its type, and it spreads over all elements.
    random = abs(along) < chance and np.median(np.abs(gaps)) > _SPREAD * rms(gaps)
    if not (random or (grid and along < 0)):
        return []
    if growth is None or growth > _GROWS:
        sums = [of for of in ([grid] if grid else types) if _fits(of, error)]
        if sums and (growth or grid):
            ways = ", or ".join(f"{_steps(of, error):,.0f} times to {of.name}" for of in sums)
            return [f"the error is like that of a narrower accumulator: a sum rounded about {ways}"]
    if growth is None:  # in a sum of positive terms, the inputs' errors average out
        return []
    for of in FLOAT_TYPES["f16"], FLOAT_TYPES["bf16"], FLOAT_TYPES["fp8"]:
        if _INPUTS[0] < error / of.unit < _INPUTS[1] and error > (case.judged.expected or 0):
            names = ("f16", "tf32") if of.name == "f16" else (of.name,)
            return _inputs(f"rounded to {' or '.join(names)}", names[-1])
    return []


def _inputs(how: str, precision: str) -> list[str]:
    advice = f"if the kernel uses these, give --precision {precision}"
    return [f"the error is like that of narrower inputs, {how}; {advice}"]


def _growth(points: Points) -> float | None:
    """None if the results are too much alike to tell, as sums of positive terms are."""
    sizes = np.abs(points.ref) / points.scale
    order = np.argsort(sizes)
    small, large = order[: len(order) // 2], order[-len(order) // 4 :]
    if rms(sizes[large]) < 2 * rms(sizes[small]):
        return None
    gaps = (points.test - points.ref) / points.scale
    return rms(gaps[large]) / max(rms(gaps[small]), 1e-300)


def _steps(of: FloatType, error: float) -> float:
    """The errors add up like a random walk, over a sum that has on average half its final power."""
    return float(f"{2 * (error / (_ONE_ROUNDING * of.unit)) ** 2:.1g}")


def _fits(of: FloatType, error: float) -> bool:
    return _STEPS[0] <= _steps(of, error) <= _STEPS[1]
