"""The answer for a whole run, and what it does not cover."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Literal

from tensortui.core.baseline import Baseline
from tensortui.core.dump import Dump, Problem
from tensortui.core.names import base_name
from tensortui.core.settings import Settings
from tensortui.core.text import counted
from tensortui.judge.coverage import Coverage, Divergence
from tensortui.judge.expected import assumed_precision
from tensortui.judge.regression import Changes, baseline_problems, changes, lost_pairs
from tensortui.judge.shared_faults import shared_faults
from tensortui.judge.upstream import severity
from tensortui.judge.verdict import Judged, Role
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.run.nodes import SIBLINGS

_HEALED = 50  # a fault is gone if the error falls this many times; a residual sum dilutes less


@dataclass(frozen=True, eq=False)
class Outcome:
    ref: Dump
    test: Dump
    settings: Settings
    plan: Plan
    judged: list[Judged]  # in execution order; during a scan, the pairs measured so far
    baseline: Baseline | None = None
    of_baseline: "Outcome | None" = None  # the baseline's own outcome, if the baseline is a run

    @cached_property
    def by_pair(self) -> dict[Pair, Judged]:
        return {judged.pair: judged for judged in self.judged}

    @cached_property
    def by_name(self) -> list[dict[str, Judged]]:
        """For the reference's names, and for the test's."""
        return [{judged.pair.names[side]: judged for judged in self.judged} for side in (0, 1)]

    @cached_property
    def place(self) -> dict[Judged, int]:
        return {judged: at for at, judged in enumerate(self.judged)}

    @property
    def finished(self) -> bool:
        return len(self.judged) == len(self.plan.pairs)

    @cached_property
    def differing(self) -> int:
        return sum(judged.differs for judged in self.judged)

    @cached_property
    def origins(self) -> list[Judged]:
        """By their first wrong token, and then in execution order."""
        origins = [judged for judged in self.judged if judged.role is Role.ORIGIN]
        onsets, latest = {}, 0
        for judged in origins:  # one without tokens stays behind the origin before it
            latest = onsets[judged] = latest if judged.onset is None else judged.onset
        return sorted(origins, key=onsets.__getitem__)

    @cached_property
    def recurring(self) -> dict[Judged, list[Judged]]:
        """Each origin, with its returns in a loop's later steps. Those are not listed again."""
        found = defaultdict(list)
        for judged in self.origins:
            node = self.plan.runs[0][judged.pair.ref.name]
            tensor = *map(base_name, judged.pair.names), node.call
            found[judged if node.tensor.step is None else tensor].append(judged)
        return {steps[0]: steps for steps in found.values()}

    @cached_property
    def faults(self) -> list[list[Judged]]:
        """The origins of a replay, in groups that are one fault each."""
        return shared_faults(self.origins, self.plan.runs[0]) if self.ref.replay else []

    @cached_property
    def one_per_fault(self) -> list[Judged]:
        """The origin at which each fault first shows."""
        return [group[0] for group in self.faults] or list(self.recurring)

    @cached_property
    def first(self) -> Judged | None:
        """The first fault that lasts, once every pair before it has been measured."""
        if not self.origins:
            return None
        measured = zip(self.plan.pairs, self.judged, strict=False)
        known = sum(1 for _ in takewhile(lambda both: both[0] is both[1].pair, measured))
        faults = [fault for fault in self.recurring if self.place[fault] < known]
        lasting = (fault for fault in faults if not all(map(self._heals, self.recurring[fault])))
        return next(lasting, next(iter(faults), None))

    def _heals(self, fault: Judged) -> bool:
        """Whether nothing is left of it right after, as when only its dump is wrong."""
        if self.settings.kernel or fault.entry.point:  # no fault is handed on
            return False
        wrong = self._heirs[fault]
        end = self.place[wrong[-1]] + 1
        after = self.judged[end : end + SIBLINGS]
        bound = min(1.0, severity(fault)) / _HEALED
        gone = len(after) == SIBLINGS and all(j.agrees and j.error < bound for j in after)
        return (
            gone and len(wrong) <= SIBLINGS and not (fault.pair.of_weights or fault.rule == "fork")
        )

    @cached_property
    def _heirs(self) -> dict[Judged, list[Judged]]:
        """Each fault, and the pairs that inherit its error."""
        found = defaultdict(list)
        for judged in self.judged:
            if judged.differs:
                found[judged.origin or judged].append(judged)
        return found

    @cached_property
    def assumed(self) -> str | None:
        """The precision that `auto` had to assume, as the stored types do not explain the noise."""
        if self.settings.precision != "auto" or self.settings.kernel:
            return None
        return assumed_precision([judged for judged in self.judged if not judged.entry.trusted])

    @cached_property
    def missing(self) -> dict[Divergence, str]:
        """Unpaired tensors that count as a divergence, and why."""
        found = Coverage(self.ref, self.test, self.settings, self.plan).missing()
        lost = self.changes.lost if self.changes else []
        return found | {Divergence(name, None): "it had a pair in the baseline" for name in lost}

    @cached_property
    def changes(self) -> Changes | None:
        if self.baseline is None:
            return None
        return changes(self.judged, lost_pairs(self.baseline, self.plan, self.settings))

    @property
    def unchecked(self) -> list[str]:
        """The outputs of either run that have no pair."""
        return [name for side in self.plan.leftovers for name in side.outputs]

    @cached_property
    def first_divergence(self) -> Divergence | None:
        found = [Divergence(*self.first.pair.names)] if self.first else []
        side = self.plan.leader is not self.ref
        place = {name: at for at, name in enumerate(self.plan.leader)} if self.missing else {}
        found += self.missing
        return min(found, key=lambda d: place.get(d[side] or "", len(place)), default=None)

    @cached_property
    def noise(self) -> float:
        """The largest error of the pairs that agree, up to the first that does not."""
        before = takewhile(lambda judged: not judged.differs, self.judged)
        return max((j.error for j in before if j.agrees and not j.excused), default=0.0)

    @cached_property
    def problems(self) -> list[Problem]:
        found = Coverage(self.ref, self.test, self.settings, self.plan).problems(self.judged)
        return found + (baseline_problems(self.baseline, self.judged) if self.baseline else [])

    @property
    def notes(self) -> list[str]:
        """With the guesses that the readers made, each once."""
        guesses: defaultdict[str, list[str]] = defaultdict(list)
        for pair in self.plan.pairs:
            for tensor in pair.ref, pair.test:
                for note in tensor.notes:
                    guesses[note].append(tensor.path or tensor.name)
        said = {problem.message for problem in self.problems}
        of_tensors = [
            f"{paths[0]}{f' and {len(paths) - 1:,} more' if paths[1:] else ''}: {note}"
            for note, paths in guesses.items()
            if note not in said
        ]
        of_ties = [
            f"{judged.pair.ref.name} differs only in {counted(len(tie.rows), 'row')}"
            f" with a near tie in {tie.scores}; what follows is held against that error"
            for judged in self.judged
            if (tie := judged.tie) and not tie.regrouped
        ]
        of_dumps = *self.ref.notes, *self.test.notes
        return [*dict.fromkeys([*of_dumps, *of_tensors, *self.plan.notes, *of_ties])]

    @property
    def result(self) -> Literal["match", "diverged", "error"]:
        return "diverged" if self.first_divergence else "error" if self.problems else "match"
