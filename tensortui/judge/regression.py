"""`--baseline`: the error that a known-good run had, and what has changed since."""

import math
from dataclasses import replace
from typing import NamedTuple

from tensortui.core.baseline import Baseline, TrustedPair
from tensortui.core.dump import Problem
from tensortui.core.precision import F32_UNIT, PRECISION, stored_precision
from tensortui.core.settings import Settings
from tensortui.judge.expected import Expected
from tensortui.judge.rules import Breach, Rule, Trial, earlier_tokens
from tensortui.judge.verdict import Judged
from tensortui.match.plan import Plan
from tensortui.match.trusted import Counterparts, ref_names
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.table import Entry

WORSE = 2  # times the baseline's error
_LEAST = 16 * F32_UNIT  # another order of adding up gives this much, even if it was 0 before
_WORSE_ELEMENT = 4  # times its largest difference, which is less steady


def compared(baseline: Baseline, plan: Plan, judged: list[Judged]) -> Baseline:
    """A baseline that is a run, with the figures that its saved report would have."""
    metrics = {pair.pair: pair.metrics for pair in judged if pair.metrics and pair.metrics.finite}
    pairs = []
    for pair in plan.pairs:
        names, found = ref_names(pair), metrics.get(pair)
        figures = (found.error, found.max_abs) if found else (None, None)
        size = pair.ref.size // len(names)
        pairs += [TrustedPair(name, pair.test.name, size, *figures) for name in names]
    unread = filter(None, (pair.measured.problem for pair in judged))
    wrong = next((pair.pair.ref.name for pair in judged if pair.differs), None)
    problems = *plan.runs[1].dump.problems, *unread
    return replace(baseline, pairs=pairs, problems=problems, wrong_from=wrong)


def expected_of_baseline(entry: Entry, metrics: Metrics, settings: Settings) -> Expected:
    assert entry.trusted and entry.trusted.error is not None
    noise = entry.trusted.error
    if metrics.rows.size < VALUES_PER_PARAMETER:  # so few may have been close by chance
        noise = max(noise, entry.trusted_inputs)
    level = max(WORSE * noise, _LEAST, stored_precision(entry.pair.test).unit / 2)
    return Expected(level, level, math.inf, noise, level, PRECISION[settings.precision])


def regression(trial: Trial) -> Breach | None:
    """More than twice the error that the baseline had."""
    if trial.error <= trial.expected.error:
        return None
    error, before = trial.metrics.error, trial.entry.trusted.error if trial.entry.trusted else 0
    reason = f"the error is {error:.2g}, and was {before:.2g} in the baseline"
    return Breach(reason, trial.expected.error)


def local(trial: Trial) -> Breach | None:
    """A few elements are wrong, by more than any was in the baseline."""
    entry, level = trial.entry, trial.expected.error
    outlier, stray = entry.measured.outlier, entry.look.stray if entry.look else 0.0
    largest = (entry.trusted and entry.trusted.max_abs) or 0.0
    if max(outlier.level if outlier else 0.0, stray) <= _WORSE_ELEMENT * level:
        return None
    if (found := trial.metrics.max_abs or 0.0) <= _WORSE_ELEMENT * largest:
        return None
    reason = f"an element is off by {found:.2g}, and none was by over {largest:.2g} in the baseline"
    return Breach(reason, _WORSE_ELEMENT * level)


BASELINE_RULES: tuple[Rule, ...] = (regression, local, earlier_tokens)


class Changes(NamedTuple):
    """Since the baseline. Each list has the reference's names."""

    worse: list[str]
    better: list[str]
    lost: list[str]  # no longer paired
    new: list[str]  # not in the baseline, or of no use there, and so judged as without one


def changes(judged: list[Judged], lost: list[str]) -> Changes:
    worse, better, new = [], [], []
    for pair in judged:
        trusted, name = pair.entry.trusted, pair.pair.ref.name
        if trusted is None:
            new.append(name)
        elif pair.differs:
            worse.append(name)
        elif pair.agrees and (trusted.error or 0) > max(WORSE * pair.error, _LEAST):
            better.append(name)
    return Changes(worse, better, lost, new)


def baseline_problems(baseline: Baseline, judged: list[Judged]) -> list[Problem]:
    problems = list(baseline.problems)
    if judged and not baseline.pairs:
        problems.append(
            Problem(baseline.label, "has no pair with the reference, so it is no baseline")
        )
    return problems


def lost_pairs(baseline: Baseline, plan: Plan, settings: Settings) -> list[str]:
    """Paired in the baseline but not now, except what is filtered out or comes after a fork."""
    generation = plan.generation
    forked = (
        generation.left_out[0] if generation and generation.fork and generation.left_out else {}
    )
    lost = (
        trusted.ref
        for trusted in Counterparts(baseline, plan.pairs).lost()
        if settings.chooses(*trusted[:2])
    )
    return [name for name in dict.fromkeys(lost) if name not in forked]
