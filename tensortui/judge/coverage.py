"""What stands in the way of calling a run a match, though none of its pairs differs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tensortui.core.boxes import whole
from tensortui.core.dump import Dump, Problem
from tensortui.core.joins import without_rank
from tensortui.core.names import base_name
from tensortui.core.settings import Settings
from tensortui.core.text import counted
from tensortui.judge.verdict import Judged, Verdict, described_only
from tensortui.match.plan import Plan
from tensortui.run.nodes import Node

_STOPPED_EARLY = 0.25  # more of the reference than this, after its last pair, is not just a head
_REPEAT = 2  # lacking tensors, besides a head, that show a repeat; one alone may be the final norm
_LACKS = "it lacks {}, though it has that tensor in an earlier layer"
_MEANT = "If that is meant, use --include"


class Divergence(NamedTuple):
    """The names of a pair, or None and the name of a tensor that diverges without a pair."""

    ref: str | None
    test: str | None

    @property
    def position(self) -> None:
        """Only a pair has a first wrong token."""


def _values_never_meet(judged: Judged) -> bool:
    """Both sides hold values, but of other elements, and no sum stands in for them."""
    if judged.verdict is not Verdict.UNKNOWN or judged.measured.problem or judged.measured.sums:
        return False
    return all(t.source.may_know(whole(t.shape)) for t in (judged.pair.ref, judged.pair.test))


@dataclass(frozen=True, eq=False)
class Coverage:
    ref: Dump
    test: Dump
    settings: Settings
    plan: Plan

    def missing(self) -> dict[Divergence, str]:
        """The unpaired tensors that count as a divergence, and why."""
        plan, why = self.plan, "it has no counterpart"
        if self.settings.require_all:
            found = {Divergence(name, None): why for name in plan.only_ref}
            found |= {Divergence(None, name): why for name in plan.only_test}
        else:
            converted = any(pair.test.weight for pair in plan.pairs) and not self.test.problems
            mapped = self.settings.pairs if converted else {}
            found = {Divergence(name, None): why for name in plan.only_ref if name in mapped}
        if name := plan.leftovers[1].unwritten:
            found[Divergence(None, name)] = "it is all zeros, unlike the call before it"
        if name := plan.leftovers[1].nan:
            found[Divergence(None, name)] = "it holds NaN or +inf, and no pair comes after it"
        return found

    def problems(self, pairs: list[Judged]) -> list[Problem]:
        problems = [
            problem
            for dump in (self.ref, self.test)
            for problem in dump.problems
            if not self._filtered_out(dump, problem)
        ]
        problems += self.plan.problems
        problems += self._handed_on_unjudged()
        problems += self._newer_unjudged()
        problems += filter(None, (judged.measured.problem for judged in pairs))
        problems += [  # noise explains a distance from the reference, but none between replicas
            Problem(judged.pair.test.name, judged.measured.replicas)
            for judged in pairs
            if judged.measured.replicas and judged.agrees
            if not self.settings.tolerance_for(*judged.pair.names)
        ]
        if self.test.broke_off and not self.ref.broke_off:
            problems.append(Problem(self.test.label, self.test.broke_off))
        checked = any(
            judged.verdict is not Verdict.UNKNOWN or described_only(judged.pair) for judged in pairs
        )
        if len(pairs) == len(self.plan.pairs) and not checked:
            problems += self._nothing_compared(explained=bool(problems))
        else:
            problems += list(self._last_layer_lacking()) or self._stopped_early()
            problems = problems or list(self._result_lacking())
            problems += [
                Problem(judged.pair.test.name, f"was not compared: {judged.reason}")
                for judged in pairs
                if _values_never_meet(judged)
            ]
        return list(dict.fromkeys(problems))

    def _handed_on_unjudged(self) -> Iterator[Problem]:
        """A replay went on from the port's tensor, so only its own pair can show a fault in it."""
        handed = self.ref.replay.points.items() if self.ref.replay else ()
        partners = {pair.names for pair in self.plan.pairs} if handed else ()
        lost = [
            (name, point.handed)
            for name, point in handed
            if point.handed and (name, point.handed) not in partners and name in self.ref
            if self.settings.chooses(name, point.handed)
        ]
        if lost:
            more = f" (and {len(lost) - 1:,} more)" if lost[1:] else ""
            message = "was replayed with {1} in place of {0}, but the two are not compared"
            yield Problem(self.ref.label, message.format(*lost[0]) + more)

    def _newer_unjudged(self) -> Iterator[Problem]:
        """If a notebook's cell was run again, the dumps that were compared are the stale ones."""
        joined = self.plan.generation.left_out if self.plan.generation else ()
        for side, dump in enumerate((self.ref, self.test)):
            left = {**self.plan.leftovers[side].reasons, **(joined[side] if joined else {})}
            if newer := [n for n in dump.saved_again if n in left and base_name(n) not in left]:
                advice = "Remove the folder before you run a cell again"
                message = f"a later cell saved {newer[0]}, which was not compared. {advice}"
                yield Problem(dump.label, message)

    def _filtered_out(self, dump: Dump, problem: Problem) -> bool:
        """Whether the problem is with the file of a tensor that the user left out."""
        below = without_rank(problem.path.removeprefix(dump.label).lstrip("/"))
        name, _, extension = below.rpartition(".")
        if extension not in ("bin", "npy") or name in self._paired_names:
            return False
        return not self.settings.chooses(name)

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

    def _stopped_early(self) -> Iterator[Problem]:
        """A port may leave out the head, but not the rest of a layer, nor much of the run."""
        run, trailing = self.plan.runs[0], self.plan.leftovers[0].trailing
        if self.test.single or not (trailing and self.plan.pairs):
            return
        paired = [run[pair.ref.name] for pair in self.plan.pairs]
        kinds = {node.kind for node in paired}
        due = [name for name in trailing if run[name].kind in kinds]
        last = max(paired, key=lambda node: node.place).name
        earlier = {(base_name(n.name), n.call) for n in paired if n.step < run[last].step}
        if (step := run[trailing[-1]].step) > run[last].step:  # a loop's result is its last step's
            lack = f"the reference goes on to step {step:,}"
        elif again := [name for name in trailing if (base_name(name), run[name].call) in earlier]:
            lack = f"it lacks {again[0]}, though an earlier step has that tensor"
        elif self.test.unclosed:
            lack = f"it lacks {trailing[0]}, and its program died or did not reach tensortui_close"
        elif due:
            lack = _LACKS.format(due[0])
        elif self._ends_within_a_layer():
            lack = "its last layer lacks tensors that the layer before has"
        elif self._ends_within_a_repeat(paired):
            lack = "it lacks tensors of the shapes that came next before"
        elif len(trailing) > _STOPPED_EARLY * (len(paired) + len(self.plan.only_ref)):
            lack = f"the reference has {counted(len(trailing), 'tensor')} more"
        else:
            return
        or_wrong = ", or went wholly wrong," if self.plan.leftovers[1].trailing else ""
        message = f"stopped early{or_wrong} after {last}: {lack}. {_MEANT}"
        yield Problem(self.test.label, message)

    def _result_lacking(self) -> Iterator[Problem]:
        """A kernel test lists its results by hand, so it may not leave one out or give None."""
        lacking = self.plan.leftovers[0].free
        if self.settings.kernel and lacking and not self.test.stamps:
            advice = "If that is meant, use exclude="
            yield Problem(self.test.label, f"has no result for {', '.join(lacking[:3])}. {advice}")

    def _last_layer_lacking(self) -> Iterator[Problem]:
        """Without an order, the end is the highest layer and much of what is outside the layers."""
        run, left = self.plan.runs[0], self.plan.leftovers[0]
        if self.test.single or not left.free or all(side.in_order for side in self.plan.runs):
            return
        paired = [run[pair.ref.name] for pair in self.plan.pairs if not pair.of_weights]
        lacking = [run[name] for name in left.free]
        ours, theirs = (sum(node.layer is None for node in nodes) for nodes in (lacking, paired))
        highest: dict[str, int] = {}
        for node in paired:
            highest[node.kind] = max(highest.get(node.kind, 0), node.layer or 0)
        due = [n for n in lacking if (n.layer or 0) > highest.get(n.kind, math.inf)]
        if due and ours >= theirs:
            yield Problem(self.test.label, f"stopped early: {_LACKS.format(due[0].name)}. {_MEANT}")

    def _ends_within_a_repeat(self, paired: list[Node]) -> bool:
        """By shapes, where no names show layers. The last tensor may be a head."""
        run, trailing = self.plan.runs[0], self.plan.leftovers[0].trailing
        if any(node.layer is not None for side in self.plan.runs for node in side.nodes):
            return False
        shapes = [node.tensor.shape for node in sorted(paired, key=lambda node: node.place)]
        due = [shapes[-1], *(run[name].tensor.shape for name in trailing[:-1][:_REPEAT])]
        repeats = (shapes[at : at + len(due)] == due for at in range(len(shapes)))
        return run.in_order and len(due) > _REPEAT and any(repeats)

    def _ends_within_a_layer(self) -> bool:
        """By the test's names, for a reference whose names show no layers."""
        ref, test = self.plan.runs
        nodes = [test[pair.test.name] for pair in self.plan.pairs]
        last = max(nodes, key=lambda node: node.place)
        likes = [node for node in nodes if node.kind == last.kind and node is not last]
        if not (likes and test.in_order) or any(node.layer is not None for node in ref.nodes):
            return False
        return any(n.layer == likes[-1].layer and n.place > likes[-1].place for n in nodes)
