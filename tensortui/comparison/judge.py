"""Verdicts in execution order: each pair is held against the noise that reaches it."""

from collections import deque
from dataclasses import replace

from tensortui.comparison import faults
from tensortui.comparison.measured import OUTLIER, Measured
from tensortui.comparison.metrics import Metrics
from tensortui.comparison.pairing.pair import Pair
from tensortui.comparison.precision import FLOORS, storage_floor
from tensortui.comparison.threshold import Threshold
from tensortui.comparison.verdict import Judged, Role, Verdict, described_only
from tensortui.core.dtypes import is_integer
from tensortui.core.errors import ReadError
from tensortui.core.progress import SILENT, Progress
from tensortui.core.settings import Settings
from tensortui.core.text import counted

GROWTH = 4  # one step of a correct run multiplies the largest error so far by less than this
_STRUCTURE = 0.2  # a fit that leaves this share of the error explains it
_F32_NOISE = 2e-5  # below it, rounding a row's norm is structure too
_REACH = 24  # pairs that an error may skip on its way, over a residual connection


def judge(
    measured: list[tuple[Pair, Measured]], settings: Settings, progress: Progress = SILENT
) -> list[Judged]:
    history = _History()
    for at, (pair, found) in enumerate(measured):
        if found.rotary and _rotary_holds(measured, at, history, settings, progress):
            found = found.rotary
        history.add(_judged(pair, found, history, settings, progress))
    return history.judged


class _History:
    def __init__(self) -> None:
        self.judged: list[Judged] = []
        self.noise = 0.0
        self.layouts: set[str] = set()  # that an earlier pair has shown to be the port's own
        self._recent: deque[Judged] = deque(maxlen=_REACH)
        self._since_difference = _REACH

    def add(self, judged: Judged) -> None:
        if judged.differs:
            judged = replace(judged, role=self._role(judged))
            self._since_difference = 0
        elif judged.agrees:
            self._since_difference += 1
            self.layouts.add(judged.aligned.layout)
            # Just after a bug, a small error may be its echo, and must not raise the level.
            if self._since_difference > _REACH or judged.error < judged.tolerated / 2:
                self.noise = max(self.noise, judged.error)
        self.judged.append(judged)
        self._recent.append(judged)

    def _role(self, judged: Judged) -> Role:
        wrong = [earlier for earlier in self._recent if earlier.differs]
        if not wrong or _is_weight(judged.pair):
            return Role.ORIGIN
        if any(earlier.metrics is None or _spoils_all(earlier) for earlier in wrong):
            return Role.INHERITED
        reach = max(earlier.error for earlier in self._recent)
        leap = judged.error > max(judged.tolerated, GROWTH * reach) and reach < 1 / GROWTH
        return Role.ORIGIN if leap or _spoils_all(judged) else Role.INHERITED


def _spoils_all(judged: Judged) -> bool:
    """After a NaN, wrong ids or another length, no error says anything new."""
    metrics = judged.metrics
    return metrics is not None and (
        bool(metrics.nonfinite_mismatches(equal_nan=False) or judged.aligned.misfit)
        or metrics.whole_numbers
        or judged.reason.startswith("the printed sums")
    )


def _is_weight(pair: Pair) -> bool:
    return pair.ref.weight or pair.test.weight


def _rotary_holds(
    measured: list[tuple[Pair, Measured]],
    at: int,
    history: _History,
    settings: Settings,
    progress: Progress,
) -> bool:
    """The other rotary layout is the port's own if what follows agrees again."""
    pair, found = measured[at]
    assert found.rotary is not None
    if found.rotary.aligned.layout in history.layouts or _is_weight(pair):
        return True
    following = next((item for item in measured[at + 1 : at + _REACH] if not item[1].rotary), None)
    return following is not None and _judged(*following, history, settings, progress).agrees


def _judged(
    pair: Pair, measured: Measured, history: _History, settings: Settings, progress: Progress
) -> Judged:
    metrics, aligned = measured.metrics, measured.aligned
    threshold = _threshold(pair, metrics, history.noise, settings) if metrics else None

    def verdict(verdict: Verdict, reason: str = "") -> Judged:
        return Judged(pair, measured, verdict, reason, threshold, history.noise)

    if measured.problem:
        return verdict(Verdict.UNKNOWN, measured.problem.message)
    if pair.ref.op and pair.test.op and described_only(pair):
        if reason := faults.described_ops(pair.ref.op, pair.test.op):
            return verdict(Verdict.DIFFERS, reason)
        return verdict(Verdict.UNKNOWN, "op, shapes, types and contiguity agree; no values")
    if aligned.misfit or metrics is None or threshold is None:
        return verdict(Verdict.DIFFERS, aligned.description)
    try:
        reason = _fault(measured, metrics, threshold, history, progress)
    except ReadError as error:
        return verdict(Verdict.UNKNOWN, str(error))
    if reason:
        return verdict(Verdict.DIFFERS, reason)
    if aligned.ref.size and not metrics.compared:
        return verdict(Verdict.UNKNOWN, "no element is known on both sides")
    same_sums = measured.sums is None or measured.sums[0].value == measured.sums[1].value
    return verdict(Verdict.EQUAL if not metrics.max_abs and same_sums else Verdict.CLOSE)


def _threshold(pair: Pair, metrics: Metrics, noise: float, settings: Settings) -> Threshold:
    if tolerance := settings.tolerance_for(*pair.names):
        return Threshold(metrics, 0.0, *tolerance, settings.equal_nan)
    if _is_weight(pair):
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
    history: _History,
    progress: Progress,
) -> str | None:
    if reason := faults.nonfinite(metrics, threshold.equal_nan):
        return reason
    if threshold.level:
        reason = _beyond_noise(measured, metrics, threshold.level, history)
    elif metrics.whole_numbers and threshold.exact:
        reason = "whole numbers must be equal" if metrics.max_abs else None
    elif count := measured.search(threshold).count(progress):
        reason = f"{counted(count, 'element')} beyond the tolerance: {threshold}"
    # Four whole numbers do not show that the unprinted ones are whole too.
    floats = not is_integer(measured.aligned.ref.source.dtype) and metrics.whole_numbers
    level = threshold.rtol or (max(FLOORS["auto"], GROWTH * history.noise) if floats else 0.0)
    return reason or faults.printed_sums(measured, level, threshold.atol, threshold.equal_nan)


def _beyond_noise(
    measured: Measured, metrics: Metrics, level: float, history: _History
) -> str | None:
    error = metrics.error
    if error > level:
        return f"the error is {error:.2g}, and noise explains up to {level:.2g}"
    if error > _F32_NOISE and metrics.after_row_gain < _STRUCTURE:
        return f"the error is only {error:.2g}, but one gain per row explains it: that is no noise"
    if measured.outlier > level:
        return f"one element is off by over {OUTLIER} times the error of the whole"
    return None
