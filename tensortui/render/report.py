"""The report as lines of text. By default it fits a screen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensortui.core.shards import join_of
from tensortui.core.text import columns, counted, padded, visible
from tensortui.explain.analysis import Analysis
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged, Role
from tensortui.render import operations, summary, tokens

_BEFORE, _AFTER = 3, 2  # pairs around the first divergence
_LISTED = 3  # entries of any other list


class Line(NamedTuple):
    text: str
    style: str = ""  # as Rich spells it


def report_lines(analysis: Analysis) -> list[Line]:
    outcome = analysis.outcome
    lines = [Line(summary.answer(outcome), f"bold {summary.RESULT_STYLES[outcome.result]}")]
    if outcome.first_divergence in outcome.missing:
        lines.append(Line(f"  {outcome.missing[outcome.first_divergence]}"))
    if outcome.first:
        if outcome.first_divergence != outcome.first.pair.names:
            lines.append(Line(f"then: {summary.pair_name(*outcome.first.pair.names)}", "bold red"))
        lines += [Line(f"  {text}") for text in details(outcome.first, analysis)]
    if faults := list(operations.fault_lines(analysis)):
        lines += [Line(f"{counted(len(faults), 'fault')}:", "bold red")]
        lines += [Line(f"  {text}", "red") for text in faults]
    if outcome.judged:
        lines += [Line(""), *_table(shown_pairs(analysis), analysis)]
    if analysis.every and analysis.choices:
        lines += [Line(""), *map(Line, tokens.choice_table(analysis))]
    lines += [Line(""), Line(overview(outcome)), *map(Line, tokens.summary_lines(analysis))]
    lines += map(Line, since_baseline(analysis) + mask_line(outcome))
    lines += map(Line, operations.replay_line(outcome) + operations.ranking(analysis))
    lines += [] if faults else [Line(text, "red") for text in later_origins(analysis)]
    lines += [Line(text, "dim") for text in precision_note(analysis) + not_compared(analysis)]
    return [Line(visible(text), style) for text, style in lines]


def report_text(analysis: Analysis) -> str:
    """With the problems, which the command line sends to stderr instead."""
    lines = [line.text for line in report_lines(analysis)]
    return "\n".join([*lines, *(f"problem: {visible(text)}" for text in problems(analysis))])


def details(judged: Judged, analysis: Analysis) -> list[str]:
    """Why a pair differs, best first."""
    findings = analysis.findings(judged)
    lines = [f"{finding.kind}: {finding.message}" for finding in findings[:2]]
    if findings and findings[0].hint:
        lines.insert(1, f"usual causes: {findings[0].hint}")
    if not any(judged.reason in line for line in lines):
        lines.append(judged.reason)
    lines.append(tokens.wrong_tokens_line(judged, analysis))
    lines += analysis.notes(judged)
    lines.append("   ".join(summary.figures(judged, analysis.mismatches(judged))))
    lines.append(summary.in_ulps(judged))
    if judged.aligned.steps not in ((), ("unit-axes",)) and not judged.aligned.misfit:
        lines.append(f"aligned: {judged.aligned.description}")
    views = (judged.pair.ref, judged.aligned.ref), (judged.pair.test, judged.aligned.test)
    lines += [f"joined: {view.notes[0]}" for side, view in views if join_of(side)]
    lines.append(judged.measured.replicas or "")
    if judged.pair.paired_by in ("content", "position"):
        lines.append(f"paired by {judged.pair.paired_by}: {judged.pair.why}")
    sides = judged.pair.ref, judged.pair.test
    lines.append("   ".join(f"{side.path}:{side.line}" for side in sides if side.line))
    return [line for line in lines if line]


def overview(outcome: Outcome) -> str:
    parts = [f"{outcome.ref.label} ↔ {outcome.test.label}", summary.tally(outcome)]
    if outcome.judged:
        parts += [
            f"noise {summary.brief(outcome.noise)}",
            f"precision {outcome.settings.precision}{', kernel' * outcome.settings.kernel}",
        ]
    if len(outcome.judged) > 1:
        parts.append(f"order: {outcome.plan.leader.order}")
    return "   ".join(parts)


def since_baseline(analysis: Analysis) -> list[str]:
    outcome = analysis.outcome
    if outcome.baseline is None or outcome.changes is None:
        return []
    titles = "worse", "better", "no longer paired", "judged without it"
    groups = [(title, names) for title, names in zip(titles, outcome.changes, strict=True) if names]
    lines = [
        f"since {outcome.baseline.label}:{'' if groups else ' no error has doubled or halved'}"
    ]
    for title, names in groups:
        listed = [_with_change(name, outcome) for name in _shortened(names, analysis.every)]
        lines.append(f"  {title} ({len(names):,}): {', '.join(listed)}")
    return lines


def _with_change(name: str, outcome: Outcome) -> str:
    judged = outcome.by_name[0].get(name)
    if judged is None or judged.entry.trusted is None:
        return name
    return f"{name} {summary.brief(judged.entry.trusted.error)} → {summary.error_text(judged)}"


def mask_line(outcome: Outcome) -> list[str]:
    masked = [j for j in outcome.judged if j.pair.ref.masked or j.pair.test.masked]
    if not masked:
        return []
    size = sum(judged.aligned.ref.size for judged in masked)
    share = 1 - sum(judged.metrics.compared for judged in masked if judged.metrics) / size
    pairs = f"{len(masked):,} of {counted(len(outcome.judged), 'pair')}"
    return [f"the mask applies to {pairs}, and leaves out {share:.0%} of their elements"]


def shown_pairs(analysis: Analysis) -> list[Judged]:
    """Around the first divergence, or else around the largest error."""
    outcome = analysis.outcome
    if analysis.every or len(outcome.judged) <= _BEFORE + _AFTER + 3:
        return outcome.judged
    at = outcome.judged.index(outcome.first or max(outcome.judged, key=lambda j: j.error))
    return outcome.judged[max(0, at - _BEFORE) : at + _AFTER + 1]


def remark(judged: Judged, analysis: Analysis) -> str:
    if judged is analysis.outcome.first:
        return "◀ first"
    if judged.differs:
        kinds = [str(finding.kind) for finding in analysis.findings(judged)[:1]]
        return ", ".join(["new origin" if judged.role is Role.ORIGIN else "inherited", *kinds])
    steps = [step for step in judged.aligned.steps if step != "unit-axes"]
    steps += dict.fromkeys(filter(None, map(join_of, (judged.pair.ref, judged.pair.test))))
    facts = *steps, summary.coverage(judged), summary.in_ulps(judged)
    return judged.reason or ", ".join(filter(None, facts))


def _table(shown: list[Judged], analysis: Analysis) -> Iterator[Line]:
    everything = analysis.outcome.judged
    names = [visible(summary.pair_name(*judged.pair.names)) for judged in shown]
    width = min(60, max(map(columns, names)))
    if before := everything.index(shown[0]):
        yield Line(f"  … {counted(before, 'pair')} before", "dim")
    for judged, name in zip(shown, names, strict=True):
        error = f"{summary.error_bar(judged.error)} {summary.error_text(judged):<6}"
        mark = summary.MARKS[judged.verdict]
        text = f"{mark} {padded(name, width)}  {error}  {remark(judged, analysis)}"
        yield Line(text.rstrip(), summary.VERDICT_STYLES[judged.verdict])
    if after := len(everything) - before - len(shown):
        yield Line(f"  … {counted(after, 'pair')} after (--all lists them)", "dim")


def later_origins(analysis: Analysis) -> list[str]:
    lines = []
    for judged in (j for j in analysis.outcome.recurring if j is not analysis.outcome.first):
        why = next((finding.message for finding in analysis.findings(judged)), judged.reason)
        name = tokens.where(judged, analysis.outcome) + summary.pair_name(*judged.pair.names)
        lines.append(f"another origin: {name}: {why}")
    return _shortened(lines, analysis.every)


def precision_note(analysis: Analysis) -> list[str]:
    """Where a run that agreed so far leaves f32 noise."""
    if (judged := analysis.inexact) is None:
        return []
    name = summary.pair_name(*judged.pair.names)
    return [f"precision: {name}: {finding.message}" for finding in analysis.findings(judged)]


def problems(analysis: Analysis) -> list[str]:
    return _shortened([str(problem) for problem in analysis.outcome.problems], analysis.every)


def not_compared(analysis: Analysis) -> list[str]:
    outcome = analysis.outcome
    lines = []
    for dump, left in zip((outcome.ref, outcome.test), outcome.plan.leftovers, strict=True):
        title = f"only in {dump.label} ({len(left.reasons):,}):"
        if left.reasons and analysis.every:
            lines += [title, *(f"  {name}: {why}" for name, why in left.reasons.items())]
        elif left.reasons:
            why = "--all says why" if len(left.reasons) > 1 else min(left.reasons.values())
            lines.append(f"{title} {', '.join(_shortened(list(left.reasons), False))}; {why}")
    if skipped := [file.path for dump in (outcome.ref, outcome.test) for file in dump.skipped]:
        names = ", ".join(_shortened(skipped, analysis.every))
        lines.append(f"skipped ({len(skipped):,}): {names}")
    return lines + _shortened([f"note: {note}" for note in outcome.notes], analysis.every)


def _shortened(items: Sequence[str], every: bool) -> list[str]:
    if every or len(items) <= _LISTED + 1:
        return list(items)
    return [*items[:_LISTED], f"… {len(items) - _LISTED:,} more"]
