"""Sentences about a run, for the reports and the explorer. Callers escape them with `visible`."""

import math
from collections import Counter

from tensortui.core.text import counted
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged, Verdict, described_only
from tensortui.render import tokens

MARKS = {Verdict.EQUAL: "=", Verdict.CLOSE: "~", Verdict.DIFFERS: "✗", Verdict.UNKNOWN: "?"}
VERDICT_STYLES = {
    Verdict.EQUAL: "green",
    Verdict.CLOSE: "green",
    Verdict.DIFFERS: "red",
    Verdict.UNKNOWN: "yellow",
}
RESULT_STYLES = {"match": "green", "diverged": "red", "error": "yellow"}
_BARS = "▁▂▃▄▅▆▇█"


def brief(number: float | None) -> str:
    """Two digits and a short exponent: `2.1e-2`."""
    if number is None:
        return "-"
    if number == 0 or not math.isfinite(number):
        return f"{number:g}"
    digits, exponent = f"{number:.1e}".split("e")
    return f"{digits}e{int(exponent)}"


def error_bar(error: float) -> str:
    """The steps are finer above 1e-2, where quantisation noise and bugs lie close together."""
    steps = (1e-6, 1e-4, 1e-3, 1e-2, 3e-2, 0.1, 0.5)
    return _BARS[sum(error > step for step in steps)] if error else " "


def error_text(judged: Judged) -> str:
    """The pair's error, or a word such as `NaN` where a figure would mislead."""
    metrics = judged.metrics
    if judged.aligned.misfit and judged.differs:
        return judged.aligned.misfit
    if metrics is None or not metrics.compared:
        return "-"
    if judged.threshold and metrics.nonfinite_mismatches(judged.threshold.equal_nan):
        return "NaN" if metrics.totals.ref_nan or metrics.totals.test_nan else "Inf"
    return "sum" if judged.by_sum else brief(judged.error)


def pair_name(ref: str | None, test: str | None) -> str:
    if ref is None or test is None:
        return f"{ref or test} (only in the {'test' if ref is None else 'reference'})"
    return ref if ref == test else f"{ref} ↔ {test}"


def tally(outcome: Outcome) -> str:
    """`32 pairs: 19 close, 13 differ`"""
    counts = Counter(judged.verdict for judged in outcome.judged)
    words = {**{verdict: verdict.value for verdict in Verdict}, Verdict.DIFFERS: "differ"}
    parts = [f"{counts[verdict]:,} {words[verdict]}" for verdict in Verdict if counts[verdict]]
    return counted(len(outcome.plan.pairs), "pair") + (f": {', '.join(parts)}" if parts else "")


def answer(outcome: Outcome) -> str:
    """For a finished run. It says what was checked, and never "correct"."""
    if outcome.first_divergence:
        first = outcome.first
        paired = first and first.pair.names == outcome.first_divergence
        place = tokens.where(first, outcome) if first and paired else ""
        parts = "".join(f" + {name}" for name in first.pair.joined) if first and paired else ""
        return f"first divergence: {place}{pair_name(*outcome.first_divergence)}{parts}"
    unpaired = len(outcome.plan.only_ref) + len(outcome.plan.only_test)
    rest = f"; {unpaired:,} unpaired" if unpaired else ""
    unknown = sum(
        j.verdict is Verdict.UNKNOWN and not described_only(j.pair) for j in outcome.judged
    )
    rest += (
        f"; {unknown:,} not compared" if unknown and any(j.agrees for j in outcome.judged) else ""
    )
    if outputs := outcome.unchecked:
        more = f" and {len(outputs) - 2:,} more" if outputs[2:] else ""
        rest += f"; output not checked: {', '.join(outputs[:2])}{more}"
    rest += f"; {counted(len(outcome.problems), 'problem')}" if outcome.problems else ""
    agreeing = sum(judged.agrees for judged in outcome.judged)
    if agreeing:
        noise = f" above noise of {brief(outcome.noise)}" if outcome.noise else ""
        explicit = outcome.settings.tolerance_for() is not None
        noise = " from the baseline" if outcome.baseline else noise
        bound = " beyond the tolerance" if explicit else noise
        pairs = counted(agreeing, "pair") + tokens.extent(outcome)
        return f"no divergence{bound} in {pairs}{_provisos(outcome)}{rest}"
    if ops := sum(described_only(judged.pair) for judged in outcome.judged):
        return f"no divergence in {counted(ops, 'op')}, which have no values{rest}"
    return f"nothing was compared{rest}"


def assumption(outcome: Outcome) -> str:
    advice = "--precision says what it does; --kernel is for one operation"
    return f"assuming that the test computes in {outcome.assumed} ({advice})"


def _provisos(outcome: Outcome) -> str:
    tie = next((judged.tie for judged in outcome.judged if judged.tie), None)
    words = f", {assumption(outcome)}" if outcome.assumed else ""
    if outcome.baseline and outcome.baseline.wrong_from:
        words += (
            f"; the baseline itself differs from the reference at {outcome.baseline.wrong_from}"
        )
    return words + (f"; a near tie in {tie.scores} went the other way" if tie else "")


def coverage(judged: Judged) -> str:
    """How much of a pair was compared, unless that is all of it."""
    compared, size = judged.metrics.compared if judged.metrics else 0, judged.pair.ref.size
    return "" if compared == size else f"{compared:,} of {size:,} compared"


def in_ulps(judged: Judged) -> str:
    """The error in units in the last place, which only `--kernel` measures."""
    if (ulps := judged.entry.ulps) is None:
        return ""
    half, most = (f"{ulps.bound(share):,.1f}".removesuffix(".0") for share in (0.5, 0.99))
    worst, where = ulps.largest.size, list(judged.aligned.ref_index(ulps.largest.at))
    largest = f"{worst:,.0f}" if worst >= 10 else f"{worst:.2g}"
    shares = f"half within {half}, 99% within {most}"
    return f"ULPs of {ulps.of.name}: {shares}, at most {largest} at {where}"


def figures(judged: Judged, mismatches: int | None) -> list[str]:
    metrics = judged.metrics
    if metrics is None or not metrics.compared:
        return []
    parts = [] if mismatches is None else [f"{mismatches:,} of {metrics.compared:,} mismatch"]
    if metrics.max_abs and metrics.max_abs_index is not None:
        where = list(judged.aligned.ref_index(metrics.max_abs_index))
        parts += [f"max {metrics.max_abs:.3g} at {where}", f"rel L2 {brief(metrics.rel_l2)}"]
    if metrics.cosine is not None:
        parts.append(f"cosine {metrics.cosine:.5f}")
    return [*parts, *filter(None, [coverage(judged)])]
