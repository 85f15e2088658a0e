"""The verdict on one pair, given what reaches it. The first test that it fails gives its rule."""

from collections.abc import Sequence

from tensortui.core.dtypes import is_integer
from tensortui.core.precision import PRECISION
from tensortui.core.settings import Settings
from tensortui.core.slotted import replace
from tensortui.core.text import counted
from tensortui.judge import faults
from tensortui.judge.expected import GROWTH, Expected, expected_error
from tensortui.judge.one_operation import expected_of_operation
from tensortui.judge.regression import expected_of_baseline
from tensortui.judge.rules import Breach, Rule, Trial
from tensortui.judge.upstream import Reach
from tensortui.judge.verdict import Judged, Verdict, described_only
from tensortui.judge.whole_numbers import beyond_nearest, must_be_equal
from tensortui.match.strict import shape_fault
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.table import Entry
from tensortui.measure.threshold import Threshold

_CHANCE = 8  # a few values may be this much smaller than the tensor's others
_CHANCE_IN_A_ROW = 1.5  # the same, for the least error of several pairs in a row
_SURELY_WRONG = 1.0


def judge_pair(
    entry: Entry, later: Sequence[Entry], reach: Reach, settings: Settings, rules: Sequence[Rule]
) -> Judged:
    """`later` are the next few entries."""
    measured, metrics = entry.measured, entry.measured.metrics
    if without_values := _without_values(entry, reach, settings):
        return without_values
    assert metrics

    expected = expected_for(entry, metrics, reach, settings)
    level = 0.0 if must_be_equal(entry, metrics, settings) else expected.error
    threshold = entry.tolerance or Threshold(metrics, level, level, 0.0, settings.equal_nan)
    base = Judged(
        entry, measured, _agreement(entry, metrics), reach.noise, threshold, threshold.level or None
    )
    if measured.aligned.misfit:
        return base.differing("shape", measured.aligned.description)
    if reason := faults.nonfinite(metrics, settings.equal_nan):
        return base.differing("nonfinite", reason)
    if entry.beyond_tolerance:
        elements = counted(entry.beyond_tolerance, "element")
        return base.differing("tolerance", f"{elements} beyond the tolerance: {threshold}")
    if not entry.tolerance and metrics.max_abs:
        error = _error_beyond_chance(entry, metrics, later)
        base = _by_rules(base, Trial(entry, metrics, error, expected, reach), rules)
    if base.rule:
        return base
    if measured.sums and (reason := _sums_differ(entry, threshold, expected)):
        return base.differing("sum", reason)
    if entry.layout_fault:
        return base.differing("layout", entry.layout_fault)
    if not base.agrees:
        return replace(base, reason="no element is known on both sides")
    return base


def _without_values(entry: Entry, reach: Reach, settings: Settings) -> Judged | None:
    """The verdict, if values have no say in it."""
    pair, measured = entry.pair, entry.measured
    rule: str | None
    reason: str | None
    if measured.problem:
        rule, reason = None, measured.problem.message
    elif pair.ref.op and pair.test.op and described_only(pair):
        rule, reason = "op", faults.described_ops(pair.ref.op, pair.test.op)
        if not reason:
            rule, reason = None, "op, shapes, types and contiguity agree; no values"
    elif settings.kernel and (reason := shape_fault(pair)):
        rule = "shape"
    elif measured.metrics is None:
        rule, reason = "shape", measured.aligned.description
    else:
        return None
    verdict = Verdict.DIFFERS if rule else Verdict.UNKNOWN
    return Judged(entry, measured, verdict, reach.noise, rule=rule, reason=reason)


def expected_for(entry: Entry, metrics: Metrics, reach: Reach, settings: Settings) -> Expected:
    if entry.trusted:
        expected = expected_of_baseline(entry, metrics, settings)
        if not entry.pair.tokens:
            return expected
        # A baseline has one error for all tokens, and a few decode steps may have made all of it.
        usual = expected_error(entry, metrics, reach, PRECISION[settings.precision])
        return expected._replace(least=max(expected.least, usual.least), precision=usual.precision)
    if settings.kernel:
        return expected_of_operation(entry, metrics, reach, settings.precision)
    return expected_error(entry, metrics, reach, PRECISION[settings.precision])


def _by_rules(judged: Judged, trial: Trial, rules: Sequence[Rule]) -> Judged:
    assert judged.threshold
    tie = trial.entry.tie
    if tie and trial.reach.fault is None and tie.error <= trial.expected.error:
        surprising = judged.threshold.exact or trial.error > trial.expected.error
        if surprising or trial.entry.measured.outlier:
            return replace(judged, tie=tie, excused=judged.threshold.exact or tie.regrouped)
    limit = beyond_nearest(trial.entry, trial.metrics)
    if judged.threshold.exact or limit:
        threshold = Threshold(trial.metrics, atol=limit)
        return replace(judged, threshold=threshold).differing(
            "exact", "whole numbers must be equal"
        )
    for rule in rules:
        if breach := rule(trial):
            return breached(judged, rule.__name__.replace("_", "-"), breach)
    # So much error passes only as absolute noise, and says nothing about the run's precision.
    error = trial.metrics.error
    excused = error > trial.expected.precision.floor and error > GROWTH**2 * trial.reach.noise
    return replace(judged, excused=True) if excused else judged


def breached(judged: Judged, rule: str, breach: Breach) -> Judged:
    assert judged.threshold
    threshold = replace(judged.threshold, level=breach.level, rtol=breach.level)
    return replace(judged, threshold=threshold).differing(rule, breach.reason)


def _error_beyond_chance(entry: Entry, metrics: Metrics, later: Sequence[Entry]) -> float:
    """The error of a few printed values says little, unless it is huge or lasts."""
    few = metrics.compared < VALUES_PER_PARAMETER and metrics.compared < metrics.rows.size
    if not few or metrics.error >= _SURELY_WRONG:
        return metrics.error
    lasting = min(other.error for other in (entry, *later)) if later else 0.0
    return max(lasting / _CHANCE_IN_A_ROW, metrics.error / _CHANCE)


def _agreement(entry: Entry, metrics: Metrics) -> Verdict:
    if not metrics.compared and entry.measured.aligned.ref.size:
        return Verdict.UNKNOWN
    sums = entry.measured.sums
    same = not (metrics.max_abs or metrics.fill) and (
        sums is None or sums[0].value == sums[1].value
    )
    return Verdict.EQUAL if same else Verdict.CLOSE


def _sums_differ(entry: Entry, threshold: Threshold, expected: Expected) -> str | None:
    # A few whole floats do not show that the unprinted ones are whole too.
    as_given = entry.tolerance or is_integer(entry.pair.test.source.dtype)
    level = threshold.rtol if as_given else expected.from_inputs
    return faults.printed_sums(entry.measured, level, threshold.atol, threshold.equal_nan)
