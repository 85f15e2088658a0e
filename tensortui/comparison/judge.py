"""Verdicts in execution order: each pair is held against the noise that reaches it."""

from tensortui.comparison import faults
from tensortui.comparison.measured import Measured
from tensortui.comparison.metrics import Metrics
from tensortui.comparison.pairing.pair import Pair
from tensortui.comparison.precision import FLOORS, storage_floor
from tensortui.comparison.threshold import Threshold
from tensortui.comparison.upstream import GROWTH, REACH, Upstream
from tensortui.comparison.verdict import Judged, Verdict, described_only
from tensortui.core.dtypes import is_integer
from tensortui.core.errors import ReadError
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings
from tensortui.core.text import counted

_F32_NOISE = 2e-5  # below it, the rounding of a row's norm is structure too
_STEP_UP = 2  # an error with this many times the noise is mostly new


def judge(
    measured: list[tuple[Pair, Measured]], settings: Settings, progress: Progress = SILENT
) -> list[Judged]:
    upstream = Upstream([pair for pair, _ in measured])
    for at, (pair, found) in enumerate(measured):
        if found.rotary and _rotary_holds(measured, at, upstream, settings, progress):
            found = found.rotary
        upstream.add(_judged(pair, found, upstream, settings, progress))
    return upstream.judged


def _rotary_holds(
    measured: list[tuple[Pair, Measured]],
    at: int,
    upstream: Upstream,
    settings: Settings,
    progress: Progress,
) -> bool:
    """The other rotary layout is the port's own if what follows agrees again."""
    pair, found = measured[at]
    assert found.rotary is not None
    if found.rotary.aligned.layout in upstream.layouts or pair.of_weights:
        return True
    following = next((item for item in measured[at + 1 : at + REACH] if not item[1].rotary), None)
    return following is not None and _judged(*following, upstream, settings, progress).agrees


def _judged(
    pair: Pair, measured: Measured, upstream: Upstream, settings: Settings, progress: Progress
) -> Judged:
    metrics, aligned = measured.metrics, measured.aligned
    threshold = _threshold(pair, metrics, upstream.noise, settings) if metrics else None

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
        reason = _fault(measured, metrics, threshold, upstream, progress)
    except ReadError as error:
        return verdict(Verdict.UNKNOWN, str(error))
    if not reason and threshold.level:
        reason = _unlike_other_layers(pair, metrics.error, FLOORS[settings.precision], upstream)
    if reason:
        return verdict(Verdict.DIFFERS, reason)
    if aligned.ref.size and not metrics.compared:
        return verdict(Verdict.UNKNOWN, "no element is known on both sides")
    same_sums = measured.sums is None or measured.sums[0].value == measured.sums[1].value
    return verdict(Verdict.EQUAL if not metrics.max_abs and same_sums else Verdict.CLOSE)


def _threshold(pair: Pair, metrics: Metrics, noise: float, settings: Settings) -> Threshold:
    if tolerance := settings.tolerance_for(*pair.names):
        return Threshold(metrics, 0.0, *tolerance, settings.equal_nan)
    if pair.of_weights:
        level = max(storage_floor(pair.ref), storage_floor(pair.test))
    else:
        level = max(FLOORS[settings.precision], GROWTH * noise)
    if metrics.whole_numbers and not _quantised(pair, settings):
        level = 0.0
    return Threshold(metrics, level, level, 0.0, settings.equal_nan)


def _quantised(pair: Pair, settings: Settings) -> bool:
    types = [side.source.dtype for side in (pair.ref, pair.test)]
    bytes_ = any(is_integer(dtype) and dtype.itemsize == 1 and dtype.kind != "b" for dtype in types)
    return bytes_ and settings.precision in ("q8", "q4")


def _fault(
    measured: Measured,
    metrics: Metrics,
    threshold: Threshold,
    upstream: Upstream,
    progress: Progress,
) -> str | None:
    if reason := faults.nonfinite(metrics, threshold.equal_nan):
        return reason
    if threshold.level:
        reason = _beyond_noise(measured, metrics, threshold.level, upstream)
    elif metrics.whole_numbers and threshold.exact:
        reason = "whole numbers must be equal" if metrics.max_abs else None
    elif count := measured.search(threshold).count(progress):
        reason = f"{counted(count, 'element')} beyond the tolerance: {threshold}"
    # Four whole numbers do not show that the unprinted ones are whole too.
    floats = not is_integer(measured.aligned.ref.source.dtype) and metrics.whole_numbers
    level = threshold.rtol or (max(FLOORS["auto"], GROWTH * upstream.noise) if floats else 0.0)
    return reason or faults.printed_sums(measured, level, threshold.atol, threshold.equal_nan)


def _beyond_noise(
    measured: Measured, metrics: Metrics, level: float, upstream: Upstream
) -> str | None:
    error = metrics.error
    if error > level:
        return f"the error is {error:.2g}, and noise explains up to {level:.2g}"
    if measured.outlier and measured.outlier.level > level:
        return measured.outlier.reason
    new = error > _STEP_UP * upstream.noise or metrics.after_row_gain < 0.5
    if error > _F32_NOISE and new and measured.structure:
        return f"the error is only {error:.2g}, but noise has no structure: {measured.structure}"
    return None


def _unlike_other_layers(pair: Pair, error: float, floor: float, upstream: Upstream) -> str | None:
    """One noisy kind of tensor sets the level for all; each kind also has its own upstream."""
    if error <= max(floor, upstream.noise) or pair.of_weights:
        return None
    usual = upstream.usual_error(pair)
    if usual is None or error <= GROWTH * usual:
        return None
    return f"the error is {error:.2g}; its inputs and the layers before have at most {usual:.2g}"
