"""What joining steps left out: a warm-up, what follows a fork, positions that one side lacks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from tensortui.core.dump import Dump, Problem
from tensortui.core.errors import ReadError
from tensortui.core.names import base_name
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.core.text import counted
from tensortui.match.outputs import holds_nan
from tensortui.match.plan import Leftovers, Plan
from tensortui.match.steps.one_pass import logits_pair
from tensortui.run.generation import Generation
from tensortui.run.logits import named_logits
from tensortui.run.series import Holds, Series
from tensortui.run.timeline import Timeline, Timelines

# `generate` never feeds its last token, so one pass over its text has one position more.
_SPARE = 1
_STOPPED_EARLY = 0.25  # of the reference's positions, or of its steps
_LACKING = "the other side lacks its position"
_FORKED = "it comes after the fork"


def accounted(
    plan: Plan,
    dumps: tuple[Dump, Dump],
    series: list[dict[str, Series]],
    settings: Settings,
    progress: Progress,
) -> Plan:
    """`dumps` are as they were read, and the plan's runs have the joined tensors."""
    generation = plan.generation
    assert generation and generation.timelines
    timelines = generation.timelines
    leftovers = [_leftovers(plan, side, settings) for side in (0, 1)]
    left_out = [
        _left_out(plan, side, timelines, series[side], leftovers[side], settings) for side in (0, 1)
    ]
    # These count as a divergence, so they are listed as they were dumped.
    extra: list[dict[str, str]] = [{}, {}]
    for side in (0, 1) if settings.require_all else ():
        lacking = (name for name in dumps[side] if left_out[side].get(name) == _LACKING)
        extra[side] = {name: _LACKING for name in lacking if name not in plan.runs[side].dump}
    with suppress(ReadError):  # the scan reports a file that is cut off
        nan = None if settings.equal_nan else _stray_nan(plan, series[1], leftovers[1], progress)
        leftovers[1] = replace(leftovers[1], nan=nan)
        if nan and nan not in plan.runs[1].dump:
            extra[1][nan] = left_out[1].get(nan, _LACKING)
    ref, test = (
        replace(run.dump, tensors=run.dump.tensors | {name: dump[name] for name in more})
        for run, dump, more in zip(plan.runs, dumps, extra, strict=True)
    )
    ours, theirs = (
        replace(a, reasons=a.reasons | b) for a, b in zip(leftovers, extra, strict=True)
    )
    in_order = tuple(
        {name: left[name] for name in dump if name in left}
        for dump, left in zip(dumps, left_out, strict=True)
    )
    whys = [*_problems(generation, timelines, settings), *islice(_gaps(plan, timelines), 1)]
    problems = (Problem(test.label, why) for why in whys)
    return replace(
        plan.within(ref, test),
        leftovers=(ours, theirs),
        notes=[*_notes(plan, timelines, series, settings), *plan.notes],
        problems=[*plan.problems, *problems],
        generation=replace(generation, dumps=dumps, left_out=in_order),
    )


def _leftovers(plan: Plan, side: int, settings: Settings) -> Leftovers:
    """With the tensors whose pair turned out to have no row in common."""
    left, run = plan.leftovers[side], plan.runs[side]
    paired = {name for pair in plan.pairs for name in pair.members[side]}
    reasons = {
        name: left.reasons.get(name, "it has no row in common with its counterpart")
        for name in run.dump
        if name in left.reasons or (name not in paired and settings.chooses(name))
    }
    logits = [name for name in reasons if name not in left.reasons and named_logits(name)]
    return replace(left, reasons=reasons, outputs=[*left.outputs, *logits])


def _left_out(
    plan: Plan,
    side: int,
    timelines: Timelines,
    series: dict[str, Series],
    leftovers: Leftovers,
    settings: Settings,
) -> dict[str, str]:
    """The dumped tensors of which no row was compared, and why; but not what the user left out."""
    timeline = (timelines.ref, timelines.test)[side]
    found = {
        tensor.name: "it is part of a warm-up"
        for step in timeline.warm_up
        for tensor in step.tensors
        if settings.chooses(base_name(tensor.name))
    }
    empty = (tensor.name for step in timeline.steps for tensor in step.tensors if not tensor.size)
    found |= {name: "it is empty" for name in empty if settings.chooses(base_name(name))}
    for name, pieces in timeline.irregular.items():
        loose = (piece.tensor.name for piece in pieces if settings.chooses(name))
        found |= {own: "its shape does not follow the tokens" for own in loose if own not in series}
    tokens = {name: pair.tokens for pair in plan.pairs for name in pair.members[side]}
    for name, one in series.items():
        if name in tokens:
            rows = tokens[name]
            compared = set(one.holders[rows.positions].tolist()) if rows else {len(one.pieces) - 1}
        elif name in leftovers.reasons or (
            name not in plan.runs[side].dump and settings.chooses(name)
        ):
            compared = set()
        else:
            continue
        for number, (tensor, positions) in enumerate(one.pieces):
            if number in compared:
                continue
            forked = timelines.fork and positions.stop > timelines.fork
            replaced = name in tokens and (one.holds is Holds.CACHE or not tokens[name])
            why = "another step's state was compared" if replaced else _LACKING
            found[tensor.name] = leftovers.reasons.get(name) or (_FORKED if forked else why)
    return found


def _stray_nan(
    plan: Plan, series: dict[str, Series], leftovers: Leftovers, progress: Progress
) -> str | None:
    """In the rows of the test's last tensors that were not compared. Any NaN reaches those."""
    compared = {name: np.arange(0) for name in (*leftovers.trailing, *leftovers.outputs)}
    for pair in reversed(plan.pairs):
        last = series[pair.test.name]
        if pair.tokens and last.holds is Holds.TOKENS and pair.test.source.dtype.kind not in "iub":
            compared = {last.name: pair.tokens.positions} | compared
            break
    for name, positions in compared.items():
        one = series[name]
        for number in np.unique(one.holders[np.setdiff1d(one.positions, positions)]):
            tensor, own = one.pieces[number]
            rest = np.setdiff1d(own, positions)
            if holds_nan(tensor if len(rest) == len(own) else one.at(rest), progress):
                return tensor.name
    return None


def _problems(generation: Generation, timelines: Timelines, settings: Settings) -> Iterator[str]:
    (ref, test, fork, _), unit = timelines, generation.unit
    if fork is not None and not (generation.near_tie or generation.shows_fork):
        yield f"was fed another token at position {fork:,}, where no pair has a row"
    if test.broke_off and not ref.broke_off:
        last = test.steps[-1].tensors[-1].name
        yield f"broke off at {unit} {test.spans[-1].start:,}, after {last}"
    lacking, steps = ref.length - test.length, len(ref.steps) - ref.step_at(test.length)
    many = lacking > _STOPPED_EARLY * ref.length or steps > max(1, _STOPPED_EARLY * len(ref.steps))
    if fork is None and lacking > _SPARE and many:
        yield f"stopped early: it has {test.length:,} of the reference's {ref.length:,} {unit}s"
    for name in (name for name, pieces in test.irregular.items() if len(pieces) > 1):
        like = ref.series.get(name)
        regular = like and like.holds is not Holds.NO_TOKENS and len(like.positions) == ref.length
        # In one pass, attention weights pass for rows of the sequence's length.
        regular = like and regular and ref.length not in like.row
        if (regular or named_logits(name)) and settings.chooses(name):
            yield f"{name} was not compared: its shape does not follow the tokens of each step"


def _gaps(plan: Plan, timelines: Timelines) -> Iterator[str]:
    """A tensor that a decode step has is due in all later ones. So are a prompt's logits."""
    assert plan.generation
    end, unit = timelines.fork or plan.generation.length, plan.generation.unit
    steps = [span.start for span in timelines.test.spans if len(span) == 1 and span.start < end]
    logits = logits_pair(plan.pairs, of_tokens=True)
    for pair in plan.pairs:
        if not (pair.tokens and pair.tokens.series):
            continue
        ours, theirs = (one.positions for one in pair.tokens.series)
        had = theirs if pair is logits else np.intersect1d(theirs, steps)
        due = [at for at in steps if at >= had[0]] if len(had) else []
        # A tensor that comes and goes in the reference too, as an expert's does, is never due.
        if len(lacking := np.setdiff1d(due, theirs)) and np.isin(due, ours).all():
            yield (
                f"it lacks {pair.test.name} at {unit} {lacking[0]:,}, though an earlier step has"
                " it. If that is meant, use --exclude"
            )


def _notes(
    plan: Plan, timelines: Timelines, series: list[dict[str, Series]], settings: Settings
) -> Iterator[str]:
    sides: tuple[Timeline, Timeline] = timelines.ref, timelines.test
    for number, (run, side, own) in enumerate(zip(plan.runs, sides, series, strict=True)):
        label = run.dump.label
        if side.warm_up:
            steps = counted(len(side.warm_up), "step")
            yield f"{label}: {steps} left out as a warm-up, since the other run was not fed that"
        if len(side.spans) > 1 and not side.spans[-1].start:
            yield f"{label}: each step is fed all tokens, and only its new rows are compared"
        if any(own[pair.names[number]].holds is Holds.CACHE for pair in plan.pairs):
            yield f"{label}: of each cache, only the last state is compared"
        loose = [
            name
            for name, pieces in side.irregular.items()
            if settings.chooses(name) and any(p.tensor.name not in own for p in pieces)
        ]
        if loose:
            names = loose[0] + (f" and {len(loose) - 1:,} more" if loose[1:] else "")
            yield f"{label}: not compared, as the shape does not follow the tokens: {names}"
