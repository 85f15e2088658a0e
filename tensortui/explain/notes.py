"""Sentences about a pair that differs which advise or infer, and name no pattern."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from tensortui.core.dump import BY_NAME
from tensortui.core.ops import input_names
from tensortui.core.precision import FLOORS
from tensortui.core.progress import Progress
from tensortui.explain.case import Case
from tensortui.explain.finding import Finding
from tensortui.explain.neighbours import lookalike
from tensortui.judge.conventions import Settled
from tensortui.judge.judge import judge
from tensortui.judge.outcome import Outcome
from tensortui.judge.upstream import GROWTH
from tensortui.judge.verdict import Judged


def notes(
    judged: Judged, outcome: Outcome, findings: list[Finding], progress: Progress
) -> list[str]:
    """Raises ReadError."""
    first = judged is outcome.first
    dump_in_doubt = any(found.kind == "heals" for found in findings)
    blame = [] if dump_in_doubt else list(_op_at_fault(judged, outcome))
    doubts = [] if blame or dump_in_doubt or not first else list(_doubts(judged, outcome))
    unexplained = all(found.kind == "heals" for found in findings)
    if not unexplained or judged.metrics is None or not judged.metrics.compared:
        return blame + doubts
    with np.errstate(all="ignore"):
        guesses = list(lookalike(Case(judged, judged.metrics, outcome, progress)))
    if first and not guesses and not dump_in_doubt:
        guesses += _lower_precision(judged, outcome, progress)
    return blame + guesses + doubts


def _lower_precision(judged: Judged, outcome: Outcome, progress: Progress) -> Iterator[str]:
    """The run is judged again, so that the advice is known to work."""
    if not (judged.threshold and judged.threshold.level) or judged.pair.of_weights:
        return
    measured = [Settled(other.pair, other.measured, None) for other in outcome.judged]
    at = outcome.place[judged]
    for name, floor in FLOORS.items():
        lower = floor > FLOORS[outcome.settings.precision] and name != "auto"
        if lower and judged.error <= max(floor, GROWTH * judged.noise):
            again = judge(measured, replace(outcome.settings, precision=name), progress)
            if not any(other.differs for other in again[: at + 1]):
                later = next((other.pair.test.name for other in again if other.differs), None)
                note = f"no known pattern; if the test computes in {name}, --precision {name}"
                yield f"{note} explains it{f', but not {later}' if later else ''}"
                return


def _doubts(first: Judged, outcome: Outcome) -> Iterator[str]:
    """Why the fault may begin before the first divergence."""
    if outcome.plan.leader.order == BY_NAME:
        if outcome.differing > 1:
            yield "first by name only: order.txt or --order would give the order of execution"
        return
    sides = (outcome.test, outcome.plan.only_test), (outcome.ref, outcome.plan.only_ref)
    for (dump, only), name in zip(sides, reversed(first.pair.names), strict=True):
        names = list(dump)
        unpaired = list(takewhile(set(only).__contains__, reversed(names[: names.index(name)])))
        if unpaired and dump.order != BY_NAME:
            more = f" and {len(unpaired) - 1:,} more" if unpaired[1:] else ""
            yield f"the fault may lie just before, in what has no pair: {unpaired[0]}{more}"
            return


def _op_at_fault(judged: Judged, outcome: Outcome) -> Iterator[str]:
    side = 1 if judged.pair.test.op else 0
    op = (judged.pair.ref, judged.pair.test)[side].op
    if op is None or judged.metrics is None or not judged.metrics.compared:
        return
    names = input_names((outcome.ref, outcome.test)[side], judged.pair.names[side])
    inputs = [outcome.by_name[side].get(name or "") for name in names]
    agreeing = [source for source in inputs if source and source.agrees]
    if not agreeing or any(source and source.differs for source in inputs):
        return
    unchecked = [
        operand.name or "an unnamed input"
        for operand, source in zip(op.src, inputs, strict=True)
        if source not in agreeing
    ]
    partly = any(j.metrics and j.metrics.compared < j.pair.ref.size for j in agreeing)
    device = (op.device or op.dst.buffer) if side else None
    subject = "the inputs that were compared" if unchecked else "the inputs"
    note = f"{subject} agree{' as far as they are known' if partly else ''}, so this {op.op}"
    note += f" on {device} is at fault" if device else " is at fault"
    yield f"{note}, unless {' or '.join(unchecked)} (not compared) is" if unchecked else note
