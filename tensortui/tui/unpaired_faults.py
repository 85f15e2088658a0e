"""Unpairing a faulty tensor hides it from the judge. The tensors after it must still fail."""

from collections.abc import Sequence
from typing import NamedTuple

from tensortui.judge.outcome import Outcome
from tensortui.judge.rules import Breach, Rule, Trial
from tensortui.judge.verdict import Judged

_NO_COUNTERPARTS = 1.0  # an error from which the two tensors may have had nothing in common


class UnpairedFault(NamedTuple):
    name: str  # in the test
    levels: dict[str, float]  # the tensors that inherited its error, and what each was allowed


def unpaired_fault(judged: Judged, outcome: Outcome) -> UnpairedFault:
    """A pair that was simply mistaken is no evidence against what comes after it."""
    real = judged.metrics and judged.error < _NO_COUNTERPARTS
    heirs = [other for other in outcome.judged if real and other.origin is judged]
    levels = {heir.pair.test.name: heir.tolerated for heir in heirs if heir.tolerated}
    return UnpairedFault(judged.pair.test.name, levels)


def rule_for(faults: Sequence[UnpairedFault]) -> Rule:
    def after_unpaired(trial: Trial) -> Breach | None:
        """The level stays as it was, so a rerun that mends the fault passes."""
        for fault in faults:
            level = fault.levels.get(trial.entry.pair.test.name)
            if level and trial.error > level:
                return Breach(f"it has the error of {fault.name}, which you unpaired", level)
        return None

    return after_unpaired
