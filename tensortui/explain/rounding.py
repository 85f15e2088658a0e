"""Errors that are those of a narrower number type."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tensortui.core.boxes import Box
from tensortui.core.dtypes import Floats
from tensortui.core.precision import FLOORS, explaining_precision
from tensortui.explain.case import Case
from tensortui.explain.corrections import computed
from tensortui.explain.finding import Finding
from tensortui.judge.outcome import Outcome
from tensortui.judge.upstream import GROWTH
from tensortui.judge.verdict import Judged
from tensortui.match.samples import sampled

_ROUNDED = "a tensor or a cache that is stored in a narrower type"
_STEP = (
    "a narrower type from here on (a cache, weights, TF32), or a fault too small to tell from it"
)
# Significant bits, and the exponent of the smallest step.
_TYPES = {
    "f16": (11, -24),
    "TF32": (11, -136),
    "bf16": (8, -133),
    "f8e4m3": (4, -9),
    "f8e5m2": (3, -16),
}
_MODES: dict[str, Callable[[Floats], Floats]] = {"rounded": np.rint, "truncated": np.trunc}


def rounded(case: Case) -> Iterator[Finding]:
    for name, grid in _TYPES.items():
        tests = (sample.test for sample in (case.probe, *case.samples))
        if not all(np.array_equal(_onto(grid, np.rint, t), t, equal_nan=True) for t in tests):
            continue
        for mode, cut in _MODES.items():
            undone = computed(case.test, partial(_restored, case, partial(_onto, grid, cut)))
            if (residual := case.residual(undone)) is not None:
                alike = name == "f16" and case.judged.pair.test.dtype != "f16"
                claim = f"test is ref {mode} to {name}{' or TF32' if alike else ''}"
                yield case.undone("precision", claim, _ROUNDED, residual, undone)
                return


def _onto(grid: tuple[int, int], cut: Callable[[Floats], Floats], values: Floats) -> Floats:
    step = np.maximum(np.frexp(values)[1] - grid[0], grid[1])
    return np.asarray(np.ldexp(cut(np.ldexp(values, -step)), step))


def _restored(case: Case, narrow: Callable[[Floats], Floats], values: Floats, box: Box) -> Floats:
    ref = sampled(case.ref, box)
    return values + np.nan_to_num(ref - narrow(ref))


def first_inexact(outcome: Outcome) -> Judged | None:
    """The first pair that agrees with more than f32 noise, if nothing differs before it."""
    for judged in outcome.judged:
        if judged.differs or (judged.agrees and judged.error > FLOORS["f32"]):
            return judged if judged.agrees else None
    return None


def step_up(case: Case) -> Iterator[Finding]:
    """For `first_inexact`. It describes: what made the error is not tested."""
    judged, everything = case.judged, case.outcome.judged
    upstream = any(other.agrees for other in everything[: everything.index(judged)])
    precision = explaining_precision(judged.error)
    if upstream and precision and judged.error > GROWTH * judged.noise:
        message = (
            f"the error steps up from {judged.noise:.2g} to {judged.error:.2g}: more than f32 "
            f"noise, and within that of {precision}"
        )
        yield Finding("precision", message, None, _STEP)
