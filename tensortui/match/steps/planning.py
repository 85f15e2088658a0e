"""The plan for any two runs. Steps are joined where they are tokens."""

import re
from contextlib import suppress
from dataclasses import replace

from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.core.shards import Unjoinable, joined_source
from tensortui.match.plan import Plan
from tensortui.match.ranks import fitted_plan
from tensortui.match.steps.loops import plan_loop
from tensortui.match.steps.one_pass import with_tokens
from tensortui.match.steps.positions import plan_by_position
from tensortui.run.counts import Counts, token_counts
from tensortui.run.sharded import first_rank
from tensortui.run.steps import Step, find_steps
from tensortui.run.timeline import Timelines, line_up, logit_rows

_REPEAT = re.compile(r"__[0-9*?{\[]")


def plan_runs(ref: Dump, test: Dump, settings: Settings, progress: Progress) -> Plan:
    """The plan's runs hold the tensors as its pairs have them."""
    steps = find_steps(first_rank(ref)), find_steps(first_rank(test))
    counts = _counts_if_rows_are_dropped(*steps)
    if len(steps[0]) == len(steps[1]) == 1 and not counts:
        return _one_pass(ref, test, steps, settings, progress)
    if not _as_dumped(ref, test, steps) and (counts := counts or token_counts(*steps)):
        timelines = line_up(steps, counts)
        if not (_names_a_step(settings, timelines) or _splits_tokens(ref, test, timelines)):
            return plan_by_position(ref, test, timelines, settings, progress)
    return plan_loop(ref, test, steps, settings, progress)


def _counts_if_rows_are_dropped(ref: list[Step], test: list[Step]) -> tuple[Counts, Counts] | None:
    """Runs that were fed alike fit step by step, unless one keeps only some tokens' logits."""
    fed = [step.tokens for step in ref]
    if not all(fed) or fed != [step.tokens for step in test]:
        return None
    counts, (ours, theirs) = tuple(map(len, fed)), (list(map(logit_rows, s)) for s in (ref, test))
    # The last row of one pass is a layout like any other.
    dropped = ours != theirs and min(sum(ours), sum(theirs)) > 1
    return (counts, counts) if dropped else None


def _one_pass(
    ref: Dump,
    test: Dump,
    steps: tuple[list[Step], list[Step]],
    settings: Settings,
    progress: Progress,
) -> Plan:
    plan = fitted_plan(ref, test, settings, progress)[2]
    with suppress(ReadError):  # measuring meets the same error, and reports it
        plan = with_tokens(plan, [side[0].tokens for side in steps])
    if (found := plan.generation) and found.near_tie and not _as_dumped(ref, test, steps):
        # Each side ran over the text that it had generated, so they are judged up to the fork.
        timelines = line_up(steps, [(found.length,)] * 2)._replace(fork=found.fork)
        return plan_by_position(ref, test, timelines, settings, progress)
    return replace(plan, generation=found and replace(found, near_tie=None))


def _as_dumped(ref: Dump, test: Dump, steps: tuple[list[Step], list[Step]]) -> bool:
    """Joining steps would hide that a share is missing, and lose the sums that a log prints."""
    tensors = [*ref.tensors.values(), *test.tensors.values()]
    lacking = any(isinstance(tensor.source, Unjoinable) for tensor in tensors)
    alike = len(steps[0]) == len(steps[1])
    return lacking or not (ref and test) or (alike and any(t.printed_sum for t in tensors))


def _splits_tokens(ref: Dump, test: Dump, timelines: Timelines) -> bool:
    """Ranks that each hold some of a step's tokens can only be compared step by step."""
    ours, theirs = timelines.ref, timelines.test
    sharded = any(map(joined_source, (*ref.tensors.values(), *test.tensors.values())))
    loose = (*ours.irregular.values(), *theirs.irregular.values())
    split = any(pieces[0].tensor.ndim < 4 for pieces in loose)  # attention weights have four axes
    alike = len(ours.steps) == len(theirs.steps)
    return sharded and alike and (split or ours.spans != theirs.spans)


def _names_a_step(settings: Settings, timelines: Timelines) -> bool:
    """Settings that name `x__7` are meant for the tensors as they were dumped."""
    names = [*settings.pairs, *settings.pairs.values(), *settings.include, *settings.exclude]
    names += [*settings.unpaired, *settings.layouts, *settings.tolerances]
    joined = {*timelines.ref.series, *timelines.test.series}
    joined |= {re.sub(r"(?<![_\d])\d+", "{n}", name, count=1) for name in joined}
    return any(_REPEAT.search(name) and name not in joined for name in names)
