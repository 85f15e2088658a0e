"""What stands in the way of calling a run a match, though nothing in it differs."""

from dataclasses import dataclass
from functools import cached_property

from tensortui.core.dump import Dump, Problem
from tensortui.core.joins import without_rank
from tensortui.core.settings import Settings, name_matches
from tensortui.judge.verdict import Judged, Verdict, described_only
from tensortui.match.plan import Plan

_STOPPED_EARLY = 0.25  # of the reference's tensors come after its last pair


@dataclass(frozen=True, eq=False)
class Coverage:
    ref: Dump
    test: Dump
    settings: Settings
    plan: Plan

    def problems(self, pairs: list[Judged]) -> list[Problem]:
        problems = [
            problem
            for dump in (self.ref, self.test)
            for problem in dump.problems
            if not self._filtered_out(dump, problem)
        ]
        problems += self.plan.problems
        problems += filter(None, (judged.measured.problem for judged in pairs))
        problems += [  # noise explains a distance from the reference, but none between replicas
            Problem(judged.pair.test.name, judged.measured.replicas)
            for judged in pairs
            if judged.measured.replicas and judged.agrees
            if not self.settings.tolerance_for(*judged.pair.names)
        ]
        checked = any(
            judged.verdict is not Verdict.UNKNOWN or described_only(judged.pair) for judged in pairs
        )
        if len(pairs) == len(self.plan.pairs) and not checked:
            problems += self._nothing_compared(explained=bool(problems))
        else:
            problems += self._stopped_early()
        return list(dict.fromkeys(problems))

    def _filtered_out(self, dump: Dump, problem: Problem) -> bool:
        """Whether the problem is with the file of a tensor that the user left out."""
        below = without_rank(problem.path.removeprefix(dump.label).lstrip("/"))
        name, _, extension = below.rpartition(".")
        if extension not in ("bin", "npy") or name in self._paired_names:
            return False
        return self.settings.excludes(name) or not self.settings.includes(name)

    @cached_property
    def _paired_names(self) -> set[str]:
        return {name for pair in self.plan.pairs for name in pair.names}

    def _nothing_compared(self, explained: bool) -> list[Problem]:
        if empty := [dump for dump in (self.ref, self.test) if not dump]:
            return [Problem(dump.label, "holds no tensors") for dump in empty if not dump.problems]
        if self.plan.pairs:
            cause = "no element is known on both sides"
        elif self.plan.only_ref or self.plan.only_test:
            cause = "no tensors could be paired; give [pairs] rules in --config"
        else:
            cause = "the filters leave no tensor"
        return [] if explained else [Problem(self.test.label, f"nothing was compared: {cause}")]

    def _stopped_early(self) -> list[Problem]:
        paired = {pair.ref.name for pair in self.plan.pairs}
        unpaired = {
            name
            for name in self.plan.only_ref
            if not any(name_matches(name, glob) for glob in self.settings.unpaired)
        }
        wanted = [name for name in self.ref if name in paired or name in unpaired]
        last = max((at for at, name in enumerate(wanted) if name in paired), default=None)
        if (
            last is None
            or self.test.single
            or len(wanted) - last - 1 <= _STOPPED_EARLY * len(wanted)
        ):
            return []
        went_on = self.plan.only_test[-1:] == list(self.test)[-1:]
        message = (
            f"stopped early{', or went wholly wrong' if went_on else ''}: {len(wanted) - last - 1} "
            f"of the reference's {len(wanted)} tensors come after the last pair, {wanted[last]}. "
            "If that is meant, use --include"
        )
        return [Problem(self.test.label, message)]
