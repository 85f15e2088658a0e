"""Verdicts in execution order. Judging reads the table, and never a tensor."""

from collections.abc import Sequence

from tensortui.core.precision import PRECISION
from tensortui.core.settings import Settings
from tensortui.core.slotted import replace
from tensortui.judge.blame import hidden_start, origin_of
from tensortui.judge.one_operation import KERNEL_RULES
from tensortui.judge.one_pair import breached, judge_pair
from tensortui.judge.regression import BASELINE_RULES
from tensortui.judge.replayed import own_noise
from tensortui.judge.rules import RULES, Breach, Rule
from tensortui.judge.shared_faults import fault_within
from tensortui.judge.upstream import Upstream
from tensortui.judge.verdict import Judged, Role
from tensortui.judge.wrong_tokens import with_wrong_tokens
from tensortui.measure.table import Entry


def judge(
    table: Sequence[Entry], settings: Settings, rules: Sequence[Rule] = RULES
) -> list[Judged]:
    rules = KERNEL_RULES if settings.kernel else rules
    judged = _in_order(table, settings, rules)
    start = hidden_start(judged)
    return judged if start is None else _in_order(table, settings, rules, start)


def _in_order(
    table: Sequence[Entry],
    settings: Settings,
    rules: Sequence[Rule],
    start: tuple[Entry, Breach] | None = None,
) -> list[Judged]:
    upstream = Upstream()
    replayed = own_noise(table, PRECISION[settings.precision])
    for at, entry in enumerate(table):
        reach = upstream.reach(entry)
        reach = reach._replace(own=replayed[entry]) if entry in replayed else reach
        own_rules = BASELINE_RULES if entry.trusted else rules
        if settings.kernel:  # its inputs are equal
            reach = reach._replace(noise=0.0, far_noise=0.0, detail=0.0, fault=None)
        judged = judge_pair(entry, table[at + 1 : at + 3], reach, settings, own_rules)
        if start and entry is start[0]:
            judged = breached(judged, "drift", start[1])
        first_wrong = reach.tokens.first_wrong
        if entry.pair.of_steps:
            judged = with_wrong_tokens(judged, reach, settings)
        if judged.differs:
            earlier = [upstream.judged[place] for place in entry.earlier]
            # It cannot inherit from a fault that begins at a later token.
            sooner = judged.onset is not None and judged.onset < first_wrong
            origin = None if sooner else origin_of(judged, reach.fault, earlier)
            origin = origin or fault_within(judged, upstream.judged)
            judged = replace(judged, role=Role.INHERITED if origin else Role.ORIGIN, origin=origin)
        upstream.add(judged, reach)
    return upstream.judged
