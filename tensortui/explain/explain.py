"""The findings for a pair, best first."""

from collections.abc import Callable, Iterable

import numpy as np

from tensortui.core.progress import SILENT, Progress
from tensortui.explain import (
    context,
    functions,
    gains,
    local,
    nonfinite,
    number_types,
    parts,
    permutations,
    ranks,
    shifts,
    tiles,
)
from tensortui.explain.case import SMALL, Case, agreeing
from tensortui.explain.corrections import moved
from tensortui.explain.finding import Finding
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.match.layouts import Aligned
from tensortui.measure.metrics import measure

# Each would account for the whole error. The most specific comes first.
EXPLANATIONS: tuple[Callable[[Case], Iterable[Finding]], ...] = (
    number_types.narrowed,
    nonfinite.wrapped,
    gains.scale,
    gains.offset,
    permutations.interleaved,
    permutations.transposed,
    shifts.shifted,
    shifts.shifted_in_memory,
    shifts.pitch,
    permutations.permuted,
    tiles.tiled,
    permutations.within_rows,
    number_types.misread,
    local.wrong_area,
    number_types.off_by_one_step,
    functions.function,
    local.outliers,
    gains.per_index,
    gains.under_bias,
)
_MOVES = ("interleaved", "transposed", "shifted", "pitch", "permuted", "tiled", "bits")
_MARGIN = 2  # a less specific explanation wins if it leaves this many times less
_MINOR = 0.03  # share of the error
_EXACT = 3e-7  # what storing a value as f32 leaves
_BUFFER = 1 << 22  # elements up to which a pair of unequal sizes is measured a second time
_LENGTH = "an extra or a missing token (BOS), padding, another prompt"
_SHAPE = "two tensors that are no counterparts, or another model configuration"


def explain(judged: Judged, outcome: Outcome, progress: Progress = SILENT) -> list[Finding]:
    """Reads bounded samples. Raises ReadError."""
    aligned, metrics = judged.aligned, judged.metrics
    with np.errstate(all="ignore"):
        case = Case(judged, aligned, metrics, outcome, progress) if metrics else None
        if aligned.misfit:
            if not judged.differs:
                return []
            found = _length(case) if case else Finding("shape", aligned.description, None, _SHAPE)
            overlap_agrees = found.residual is not None
            return [*([] if overlap_agrees else _of_buffer(judged, outcome, progress)), found]
        if case is None or not case.metrics.compared:
            return []
        if not judged.differs:
            tested = number_types.narrowed(case) or number_types.off_by_one_step(case)
            return tested or context.step_up(case)
        causes = _causes(case) or _of_buffer(judged, outcome, progress)
        if cause := judged.entry.point and judged.entry.point.cause:
            causes = [found for found in causes if not found.vague][:1]
            causes.append(Finding(cause.kind, cause.message, cause.residual))
        return [*ranks.wrong_rank(case), *parts.wrong_part(case), *causes, *context.heals(case)]


def _causes(case: Case) -> list[Finding]:
    not_finite, totals = nonfinite.nonfinite(case), case.metrics.totals
    if case.judged.by_sum:  # the fault is not in what was printed, unless it is everywhere
        return not_finite or gains.scale(case)
    if saturated := nonfinite.mask(case) or nonfinite.overflow(case):
        return saturated + (not_finite if totals.test_nan or totals.ref_nan else [])
    found = context.stale(case) + (local.constant(case) or _best(case))
    if found and found[0].kind in _MOVES:  # these account for the infinities as well
        return found + (not_finite if totals.test_nan else [])
    if not found or found[0].vague:
        found = local.ramp(case) + found
    return not_finite + found


def _best(case: Case) -> list[Finding]:
    exact = 1e-12 if case.metrics.whole_numbers else _EXACT
    minor = _MINOR * min(1.0, case.metrics.error)
    enough = minor if case.size > SMALL else exact  # each try costs a large tensor many reads
    rivals: list[tuple[float, Finding]] = []
    for found in (found for family in EXPLANATIONS if case.axes for found in family(case)):
        residual = found.residual or 0.0
        rivals.append((residual, found))
        if residual <= enough and not found.vague:
            break
    least = min((residual for residual, _ in rivals), default=0.0)
    # Rounding noise sits on a few large elements, which any claim with more parameters absorbs.
    allowed = max(_MARGIN * least, min(_MARGIN**3 * least, minor)) + exact
    best = [found for residual, found in rivals if residual <= allowed]
    return sorted(best, key=lambda found: found.vague)[:1]


def _length(case: Case) -> Finding:
    metrics, message, threshold = case.metrics, case.aligned.description, case.judged.threshold
    if not metrics.finite:
        return Finding("length", message, None, _LENGTH)
    allowed = 0 if threshold and threshold.exact else case.noise
    if metrics.error > allowed or metrics.nonfinite_mismatches(equal_nan=True):
        return Finding("length", f"{message}, and the overlap differs too", None, _LENGTH)
    message += f", and the overlap {agreeing(metrics.error)}"
    return Finding("length", message, metrics.error, _LENGTH)


def _of_buffer(judged: Judged, outcome: Outcome, progress: Progress) -> list[Finding]:
    """A test side of another size may hold the reference padded, or as a type of another width."""
    ref, test = judged.pair.ref, judged.pair.test
    possible = ref.size < test.size <= 64 * ref.size or ref.size in (2 * test.size, 4 * test.size)
    if not (possible and 1 < ref.size <= _BUFFER and ref.source.complete and test.source.complete):
        return []
    start = moved(ref, lambda flat: flat, lossy=test.size < ref.size, buffer=test)
    case = Case(judged, Aligned(ref, start), measure(ref, start, progress), outcome, progress)
    found = number_types.misread(case, test) or tiles.blocked(case, test)
    fits = judged.aligned.ref.shape == ref.shape  # or the explorer could not show the correction
    return found if fits else [Finding(f.kind, f.message, f.residual, f.hint) for f in found]
