"""The findings for a pair, best first."""

from collections.abc import Callable, Iterator

import numpy as np

from tensortui.core.progress import SILENT, Progress
from tensortui.explain import (
    fits,
    local,
    misfits,
    neighbours,
    nonfinite,
    permutations,
    ramp,
    ranks,
    rounding,
    shifts,
    transposes,
)
from tensortui.explain.case import Case
from tensortui.explain.finding import Fallback, Finding
from tensortui.explain.sample import WHOLE
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged

Family = Callable[[Case], Iterator[Finding]]

# Rivals: each would account for the whole error. The most specific comes first.
EXPLANATIONS: tuple[Family, ...] = (
    rounding.rounded,
    fits.constant_scale,
    fits.constant_offset,
    transposes.interleaved,
    transposes.transposed,
    shifts.shifted,
    shifts.slid,
    shifts.pitch,
    permutations.permuted,
    local.local,
    fits.vectors,
)
_MOVES = ("interleaved", "transposed", "shifted", "pitch", "permuted")
_MARGIN = 2  # a less specific rival wins if it leaves this many times less
_MINOR = 0.03  # share of the error
_EXACT = 3e-7  # what storing a value as f32 leaves


def explain(judged: Judged, outcome: Outcome, progress: Progress = SILENT) -> list[Finding]:
    """Reads bounded samples. Raises ReadError."""
    if judged.metrics is None:
        return [misfits.shape(judged)] if judged.differs and judged.aligned.misfit else []
    with np.errstate(all="ignore"):
        case = Case(judged, judged.metrics, outcome, progress)
        if judged.aligned.misfit:
            return [misfits.length(case)] if judged.differs else []
        if not judged.metrics.compared:
            return []
        if not judged.differs:
            return list(rounding.rounded(case)) or list(rounding.step_up(case))
        return [*ranks.wrong_rank(case), *_causes(case), *neighbours.heals(case)]


def _causes(case: Case) -> list[Finding]:
    if case.judged.by_sum:  # the fault is not in what was printed, unless it is everywhere
        return list(nonfinite.nonfinite(case)) or list(fits.constant_scale(case))
    if saturated := list(nonfinite.mask(case)) or list(nonfinite.overflow(case)):
        totals = case.metrics.totals
        return saturated + (
            list(nonfinite.nonfinite(case)) if totals.test_nan or totals.ref_nan else []
        )
    spoilt = list(nonfinite.nonfinite(case))
    found = [*neighbours.stale(case), *(list(local.blank(case)) or _best(case))]
    if not found or (isinstance(found[0], Fallback) and found[0].kind not in _MOVES):
        found = [*ramp.ramp(case), *found]
    if found and found[0].kind in _MOVES:  # they account for the infinities as well
        return found + spoilt if case.metrics.totals.test_nan else found
    return spoilt + found


def _best(case: Case) -> list[Finding]:
    exact = 1e-12 if case.metrics.whole_numbers else _EXACT
    minor = _MINOR * min(1.0, case.metrics.error)
    enough = minor if case.size > WHOLE else exact  # each rival costs a large tensor many reads
    rivals: list[tuple[float, Finding]] = []
    for found in (found for family in EXPLANATIONS for found in family(case) if case.axes):
        residual = found.residual or 0.0
        rivals.append((residual, found))
        if residual <= enough and not isinstance(found, Fallback):
            break
    least = min((residual for residual, _ in rivals), default=0.0)
    # Rounding noise sits on a few large elements, which any rival with more freedom absorbs.
    allowed = max(_MARGIN * least, min(_MARGIN**3 * least, minor)) + exact
    best = [found for residual, found in rivals if residual <= allowed]
    return sorted(best, key=lambda found: isinstance(found, Fallback))[:1]
