"""The answer for a whole run, and what it does not cover."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tensortui.core.dump import Dump, Problem
from tensortui.core.settings import Settings
from tensortui.judge.coverage import Coverage, Divergence
from tensortui.judge.verdict import Judged, Role
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan


@dataclass(frozen=True, eq=False)
class Outcome:
    ref: Dump
    test: Dump
    settings: Settings
    plan: Plan
    judged: list[Judged]  # in execution order; during a scan, the pairs measured so far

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

    @cached_property
    def places_by_size(self) -> dict[int, list[int]]:
        """Of the pairs that have metrics."""
        found = defaultdict(list)
        for at, judged in enumerate(self.judged):
            if judged.metrics:
                found[judged.aligned.ref.size].append(at)
        return found

    @property
    def finished(self) -> bool:
        return len(self.judged) == len(self.plan.pairs)

    @cached_property
    def differing(self) -> int:
        return sum(judged.differs for judged in self.judged)

    @cached_property
    def origins(self) -> list[Judged]:
        return [judged for judged in self.judged if judged.role is Role.ORIGIN]

    @cached_property
    def first(self) -> Judged | None:
        """The first pair that differs, once every pair before it has been measured."""
        for pair, judged in zip(self.plan.pairs, self.judged, strict=False):
            if judged.pair is not pair or judged.differs:
                return judged if judged.pair is pair else None
        return None

    @cached_property
    def missing(self) -> dict[Divergence, str]:
        """Unpaired tensors that count as a divergence, and why."""
        return Coverage(self.ref, self.test, self.settings, self.plan).missing()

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
        before = self.judged[: self.judged.index(self.first)] if self.first else self.judged
        return max((judged.error for judged in before if judged.agrees), default=0.0)

    @cached_property
    def problems(self) -> list[Problem]:
        return Coverage(self.ref, self.test, self.settings, self.plan).problems(self.judged)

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
        return [*dict.fromkeys([*self.ref.notes, *self.test.notes, *of_tensors, *self.plan.notes])]

    @property
    def result(self) -> Literal["match", "diverged", "error"]:
        return "diverged" if self.first_divergence else "error" if self.problems else "match"
