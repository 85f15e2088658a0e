"""Verdicts in execution order. Judging reads the table, and never a tensor."""

import math
from collections.abc import Sequence

from tensortui.core.dtypes import is_integer
from tensortui.core.precision import FLOORS, PRECISION
from tensortui.core.records import replace
from tensortui.core.settings import Settings
from tensortui.core.text import counted
from tensortui.judge import faults
from tensortui.judge.expected import GROWTH, STEEPEST, Expected, expected_error
from tensortui.judge.one_operation import KERNEL_RULES, expected_of_operation
from tensortui.judge.regression import BASELINE_RULES, expected_of_baseline
from tensortui.judge.replayed import own_noise
from tensortui.judge.rules import RULES, Breach, Rule, Trial
from tensortui.judge.upstream import Reach, Upstream, severity
from tensortui.judge.verdict import Judged, Role, Verdict, described_only
from tensortui.judge.wrong_tokens import wrong_tokens
from tensortui.match.strict import shape_fault
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.table import Entry
from tensortui.measure.threshold import Threshold

_CHANCE = 8  # a few values may be this much smaller than the tensor's others
_SURELY_WRONG = 1.0


def judge(
    table: Sequence[Entry], settings: Settings, rules: Sequence[Rule] = RULES
) -> list[Judged]:
    rules = KERNEL_RULES if settings.kernel else rules
    judged = _in_order(table, settings, rules)
    start = _hidden_start(judged)
    return judged if start is None else _in_order(table, settings, rules, start)


def _hidden_start(judged: list[Judged]) -> Entry | None:
    """Once a run is known to be wrong, a step that only the safety margin let pass is its start.

    That holds if the error then drifted off, or jumped at the same tensor of a later layer.
    """
    fault = next((pair for pair in judged if pair.differs), None)
    if fault is None or fault.rule not in ("jump", "drift"):
        return None
    for pair in judged[: judged.index(fault)]:
        steep = pair.expected and pair.error > STEEPEST / GROWTH * pair.expected
        related = fault.rule == "drift" or pair.entry.kind == fault.entry.kind is not None
        if steep and related and pair.error > STEEPEST * pair.noise > 0 and not pair.tie:
            return pair.entry
    return None


def _in_order(
    table: Sequence[Entry], settings: Settings, rules: Sequence[Rule], start: Entry | None = None
) -> list[Judged]:
    upstream = Upstream()
    replayed = own_noise(table, PRECISION[settings.precision])
    for at, entry in enumerate(table):
        reach = upstream.reach(entry)
        reach = reach._replace(own=replayed[entry]) if entry in replayed else reach
        own_rules = BASELINE_RULES if entry.trusted else rules
        if settings.kernel:  # its inputs are equal
            reach = reach._replace(noise=0.0, far_noise=0.0, detail=0.0, fault=None)
        judged = _judged(entry, table[at + 1 : at + 3], reach, settings, own_rules)
        if entry is start:
            reason = f"the error goes from {judged.noise:.2g} to {judged.error:.2g}, and grows on"
            judged = _breached(judged, "drift", Breach(reason, STEEPEST * judged.noise))
        first_wrong = reach.tokens.first_wrong
        if entry.pair.of_steps:
            judged = _by_token(judged, reach, settings)
        if judged.differs:
            earlier = [upstream.judged[place] for place in entry.earlier]
            sooner = judged.onset is not None and judged.onset < first_wrong
            origin = None if sooner else _origin(judged, reach.fault, earlier)
            judged = replace(judged, role=Role.INHERITED if origin else Role.ORIGIN, origin=origin)
        upstream.add(judged, reach)
    return upstream.judged


def _by_token(judged: Judged, reach: Reach, settings: Settings) -> Judged:
    """With its wrong tokens. What its right ones show is handed on."""
    entry, tokens, metrics = judged.entry, judged.measured.by_token, judged.metrics
    assert entry.pair.tokens
    positions = entry.pair.tokens.positions
    if tokens is None or metrics is None:
        return replace(judged, wrong_tokens=positions >= 0) if judged.differs else judged
    expected = _expected(entry, metrics, reach, settings)
    wrong = wrong_tokens(judged, tokens, reach.tokens, expected) if judged.differs else None
    if entry.fork is not None and (wrong is None or positions[wrong.argmax()] >= entry.fork):
        judged = judged.differing("fork", "the runs were fed different tokens here")
        wrong = positions >= entry.fork
    if not judged.excused:
        reach.tokens.add(tokens, wrong, expected.of_one_token)
    return replace(judged, wrong_tokens=wrong)


def _judged(
    entry: Entry, later: Sequence[Entry], reach: Reach, settings: Settings, rules: Sequence[Rule]
) -> Judged:
    measured, metrics = entry.measured, entry.measured.metrics
    if without_values := _without_values(entry, reach, settings):
        return without_values
    assert metrics

    expected = _expected(entry, metrics, reach, settings)
    exact = metrics.whole_numbers and not (
        _quantised(entry, settings) or (entry.trusted and entry.trusted.error)
    )
    level = 0.0 if exact else expected.error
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
        base = _by_rules(base, Trial(entry, metrics, _error(entry, later), expected, reach), rules)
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


def _expected(entry: Entry, metrics: Metrics, reach: Reach, settings: Settings) -> Expected:
    if entry.trusted:
        return expected_of_baseline(entry, metrics, settings)
    if settings.kernel:
        return expected_of_operation(entry, metrics, reach, settings.precision)
    return expected_error(entry, metrics, reach, PRECISION[settings.precision])


def _by_rules(judged: Judged, trial: Trial, rules: Sequence[Rule]) -> Judged:
    assert judged.threshold
    tie, dtype = trial.entry.tie, trial.entry.pair.ref.source.dtype
    if tie and trial.reach.fault is None and tie.error <= trial.expected.error:
        surprising = judged.threshold.exact or trial.error > trial.expected.error
        if surprising or trial.entry.measured.outlier:
            return replace(judged, tie=tie, excused=judged.threshold.exact)
    wide_integers = is_integer(dtype) and dtype.itemsize > 1
    rounds_off = (
        wide_integers and trial.metrics.totals.fractional and trial.metrics.totals.peak >= 0.5
    )
    if judged.threshold.exact or rounds_off:
        threshold = Threshold(trial.metrics, atol=0.499 * rounds_off)
        return replace(judged, threshold=threshold).differing(
            "exact", "whole numbers must be equal"
        )
    for rule in rules:
        if breach := rule(trial):
            return _breached(judged, rule.__name__.replace("_", "-"), breach)
    error = trial.metrics.error
    excused = error > trial.expected.precision.floor and error > GROWTH**2 * trial.reach.noise
    return replace(judged, excused=True) if excused else judged


def _breached(judged: Judged, rule: str, breach: Breach) -> Judged:
    assert judged.threshold
    threshold = replace(judged.threshold, level=breach.level, rtol=breach.level)
    return replace(judged, threshold=threshold).differing(rule, breach.reason)


def _error(entry: Entry, later: Sequence[Entry]) -> float:
    """The error of a few printed values says little, unless it is huge or lasts."""
    metrics = entry.measured.metrics
    assert metrics
    if metrics.compared >= VALUES_PER_PARAMETER or metrics.compared == metrics.rows.size:
        return metrics.error
    lasting = min(other.error for other in (entry, *later)) / 1.5 if later else 0.0
    return (
        metrics.error if metrics.error >= _SURELY_WRONG else max(lasting, metrics.error / _CHANCE)
    )


def _origin(judged: Judged, fault: Judged | None, earlier: list[Judged]) -> Judged | None:
    """The fault whose error it inherits, unless its own is new."""
    if fault is None:
        return None
    ours, theirs = severity(judged), severity(fault)
    # A small error with a pattern can grow faster than noise, as can one bug in every layer.
    recurs = any(other.role is Role.ORIGIN for other in earlier) and fault not in earlier
    jumps = ours > max(GROWTH * theirs, FLOORS["auto"]) and GROWTH * theirs < 1 and not recurs
    return None if jumps or ours == math.inf > theirs else fault.origin or fault


def _agreement(entry: Entry, metrics: Metrics) -> Verdict:
    if not metrics.compared and entry.measured.aligned.ref.size:
        return Verdict.UNKNOWN
    sums = entry.measured.sums
    same = not (metrics.max_abs or metrics.fill) and (
        sums is None or sums[0].value == sums[1].value
    )
    return Verdict.EQUAL if same else Verdict.CLOSE


def _quantised(entry: Entry, settings: Settings) -> bool:
    types = [side.source.dtype for side in (entry.pair.ref, entry.pair.test)]
    in_bytes = any(dtype.kind in "iu" and dtype.itemsize == 1 for dtype in types)
    return in_bytes and settings.precision in ("q8", "q4")


def _sums_differ(entry: Entry, threshold: Threshold, expected: Expected) -> str | None:
    # A few whole floats do not show that the unprinted ones are whole too.
    as_given = entry.tolerance or is_integer(entry.pair.test.source.dtype)
    level = threshold.rtol if as_given else expected.from_inputs
    return faults.printed_sums(entry.measured, level, threshold.atol, threshold.equal_nan)
