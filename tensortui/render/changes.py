"""What a rerun made better or worse."""

from tensortui.judge.outcome import Outcome
from tensortui.render.spans import BAD, DOUBT, GOOD, Span
from tensortui.render.summary import brief


def changes(before: Outcome, after: Outcome) -> Span | None:
    problems = [problem for problem in after.problems if problem not in before.problems]
    if problems and not after.judged:  # the cause says more than its effect
        return Span(f"reloaded: {problems[0]}", DOUBT)
    differed = {judged.pair.names: judged.differs for judged in before.judged}
    fixed = sum(differed.get(j.pair.names) is True and j.agrees for j in after.judged)
    broken = sum(differed.get(j.pair.names) is False and j.differs for j in after.judged)
    added = len(after.judged) - len(before.judged)
    counts = {"better": fixed, "worse": broken, "more pairs": added, "fewer pairs": -added}
    tally = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count > 0)
    text = "; ".join(filter(None, [_first_divergence(before, after), tally]))
    return Span(f"reloaded: {text}", BAD if broken else GOOD if fixed else "") if text else None


def _first_divergence(before: Outcome, after: Outcome) -> str:
    old, new = (d and (d.test or d.ref) for d in (before.first_divergence, after.first_divergence))
    if old != new:
        if old and new:
            return f"first divergence moved from {old} to {new}"
        if new:
            return f"now diverges at {new}"
        agrees = any(j.agrees and j.pair.names == before.first_divergence for j in after.judged)
        return f"{old} {'no longer diverges' if agrees else 'is no longer compared'}"
    errors = [brief(outcome.first.error) for outcome in (before, after) if outcome.first]
    return f"the error of {new} went from {' to '.join(errors)}" if len(set(errors)) == 2 else ""
