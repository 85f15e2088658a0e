"""Verdicts in execution order: each pair is held against the noise that reaches it."""

import math
from dataclasses import replace
from itertools import takewhile

from tensortui.core.dtypes import is_integer
from tensortui.core.errors import ReadError
from tensortui.core.precision import FLOORS
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings
from tensortui.core.text import counted
from tensortui.judge import faults
from tensortui.judge.conventions import Settled
from tensortui.judge.noise import CEILING, beyond_noise, noise_level
from tensortui.judge.upstream import GROWTH, STEEPEST, Upstream
from tensortui.judge.verdict import Judged, Verdict, described_only
from tensortui.match.pair import Pair
from tensortui.measure.measured import Measured
from tensortui.measure.metrics import Metrics
from tensortui.measure.threshold import Threshold


def judge(measured: list[Settled], settings: Settings, progress: Progress = SILENT) -> list[Judged]:
    judged = _in_order(measured, GROWTH, settings, progress)
    passed = takewhile(lambda pair: not pair.differs, judged)
    # On a guess, suspicion starts where 4-bit noise does.
    bound = {"q4": math.inf, "auto": FLOORS["q4"]}.get(settings.precision, CEILING)
    if any(_noisier(pair, bound) for pair in passed):
        # Something did go wrong, then, and the margin hid it.
        return _in_order(measured, STEEPEST, settings, progress)
    return judged


def _noisier(judged: Judged, bound: float) -> bool:
    return judged.error > bound and bool(judged.threshold and judged.threshold.level)


def _in_order(
    measured: list[Settled], growth: float, settings: Settings, progress: Progress
) -> list[Judged]:
    upstream = Upstream([entry.pair for entry in measured], growth)
    for pair, found, fault in measured:
        judged = _judged(pair, found, upstream, settings, progress)
        if fault and judged.agrees:
            judged = replace(judged, verdict=Verdict.DIFFERS, reason=fault)
        upstream.add(judged)
    return upstream.judged


def _judged(
    pair: Pair, measured: Measured, upstream: Upstream, settings: Settings, progress: Progress
) -> Judged:
    metrics, aligned = measured.metrics, measured.aligned
    threshold = _threshold(pair, metrics, upstream, settings) if metrics else None

    def verdict(verdict: Verdict, reason: str = "") -> Judged:
        return Judged(pair, measured, verdict, reason, threshold, upstream.noise)

    if measured.problem:
        return verdict(Verdict.UNKNOWN, measured.problem.message)
    if pair.ref.op and pair.test.op and described_only(pair):
        if reason := faults.described_ops(pair.ref.op, pair.test.op):
            return verdict(Verdict.DIFFERS, reason)
        return verdict(Verdict.UNKNOWN, "op, shapes, types and contiguity agree; no values")
    if aligned.misfit or metrics is None or threshold is None:
        return verdict(Verdict.DIFFERS, aligned.description)
    try:
        reason = faults.nonfinite(metrics, settings.equal_nan)
        if not reason and not threshold.level:
            reason = _beyond_tolerance(measured, threshold, progress)
        elif not reason and (
            excess := beyond_noise(pair, measured, metrics, settings.precision, upstream)
        ):
            reason = excess.reason
            threshold = replace(threshold, level=excess.level, rtol=excess.level)
    except ReadError as error:
        return verdict(Verdict.UNKNOWN, str(error))
    if reason:
        return verdict(Verdict.DIFFERS, reason)
    if reason := _sums_differ(pair, measured, threshold, upstream, settings):
        return replace(verdict(Verdict.DIFFERS, reason), by_sum=True)
    if aligned.ref.size and not metrics.compared:
        return verdict(Verdict.UNKNOWN, "no element is known on both sides")
    same_sums = measured.sums is None or measured.sums[0].value == measured.sums[1].value
    return verdict(Verdict.EQUAL if not metrics.max_abs and same_sums else Verdict.CLOSE)


def _threshold(pair: Pair, metrics: Metrics, upstream: Upstream, settings: Settings) -> Threshold:
    if tolerance := settings.tolerance_for(*pair.names):
        return Threshold(metrics, 0.0, *tolerance, settings.equal_nan)
    exact = metrics.whole_numbers and not _quantised(pair, settings)
    level = 0.0 if exact else noise_level(pair, settings.precision, upstream)
    return Threshold(metrics, level, level, 0.0, settings.equal_nan)


def _quantised(pair: Pair, settings: Settings) -> bool:
    types = [side.source.dtype for side in (pair.ref, pair.test)]
    in_bytes = any(dtype.kind in "iu" and dtype.itemsize == 1 for dtype in types)
    return in_bytes and settings.precision in ("q8", "q4")


def _beyond_tolerance(measured: Measured, threshold: Threshold, progress: Progress) -> str | None:
    if threshold.metrics.whole_numbers and threshold.exact:
        return "whole numbers must be equal" if threshold.metrics.max_abs else None
    count = measured.search(threshold).count(progress)
    return f"{counted(count, 'element')} beyond the tolerance: {threshold}" if count else None


def _sums_differ(
    pair: Pair, measured: Measured, threshold: Threshold, upstream: Upstream, settings: Settings
) -> str | None:
    if measured.sums is None:
        return None
    level = threshold.rtol
    # A few whole floats do not show that the unprinted ones are whole too.
    if not (settings.tolerance_for(*pair.names) or is_integer(pair.test.source.dtype)):
        level = noise_level(pair, settings.precision, upstream)
    return faults.printed_sums(measured, level, threshold.atol, threshold.equal_nan)
