"""Loops whose steps are no tokens, as in diffusion: each step is compared with its like."""

from tensortui.core.dump import Dump
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.core.slotted import replace
from tensortui.match.pair import Pair
from tensortui.match.plan import Leftovers, Plan
from tensortui.match.ranks import fitted_plan
from tensortui.run.steps import Step, with_steps


def plan_loop(
    ref: Dump,
    test: Dump,
    steps: tuple[list[Step], list[Step]],
    settings: Settings,
    progress: Progress,
) -> Plan:
    """Steps resemble each other, so under foreign names the first one's pairs hold for all."""
    ref, test = with_steps(ref, steps[0]), with_steps(test, steps[1])
    known, foreign = ({key.name for key in side[-1].keys} for side in steps)
    regular = all(len({step.keys for step in side[1:]}) == 1 < len(side[-1].keys) for side in steps)
    chosen = settings.pairs or settings.include or settings.exclude or settings.unpaired
    if 2 * len(known & foreign) > min(len(known), len(foreign)) or not regular or chosen:
        return fitted_plan(ref, test, settings, progress)[2]

    firsts = [
        replace(dump, tensors={tensor.name: dump[tensor.name] for tensor in side[0].tensors})
        for dump, side in zip((ref, test), steps, strict=True)
    ]
    plan = fitted_plan(firsts[0], firsts[1], settings, progress)[2]
    pairs = list(plan.pairs)
    for later in zip(steps[0][1:], steps[1][1:], strict=False):
        likes = [_likes(*side) for side in zip((ref, test), steps, later, strict=True)]
        pairs += [
            replace(pair.within(*likes), joined=tuple(likes[1][name].name for name in pair.joined))
            for pair in plan.pairs
            if pair.ref.name in likes[0] and all(name in likes[1] for name in pair.members[1])
        ]
    ours, theirs = (_leftovers(plan, pairs, side, dump) for side, dump in enumerate((ref, test)))
    return replace(plan.within(ref, test), pairs=pairs, leftovers=(ours, theirs))


def _likes(dump: Dump, steps: list[Step], step: Step) -> Dump:
    """A step's tensors, under the names that they have in the first."""
    names = dict(zip(steps[0].keys, (tensor.name for tensor in steps[0].tensors), strict=True))
    found = zip(step.keys, step.tensors, strict=True)
    return Dump("", {names[key]: dump[tensor.name] for key, tensor in found if key in names})


def _leftovers(first: Plan, pairs: list[Pair], side: int, dump: Dump) -> Leftovers:
    paired, left = {name for pair in pairs for name in pair.members[side]}, first.leftovers[side]
    why = "the other side lacks its step, or its like in the first step has no pair"
    reasons = {name: left.reasons.get(name, why) for name in dump if name not in paired}
    # Steps that one side lacks come after the last pair, and may show that it stopped early.
    last = max((dump[name].step or 0 for name in paired), default=0)
    trailing = [name for name in reasons if (dump[name].step or 0) > last]
    outputs = [*left.outputs, *trailing[-1:]]
    return replace(left, reasons=reasons, outputs=outputs, trailing=trailing or left.trailing)
