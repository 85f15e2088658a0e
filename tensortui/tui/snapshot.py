"""What is known of the dumps at one moment. The loading thread makes these."""

import os
from dataclasses import dataclass, field, replace

from tensortui.comparison import Comparison
from tensortui.core.dump import Dump, Problem
from tensortui.judge.expected import assumed_precision
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.match.pair import Pair
from tensortui.render import summary
from tensortui.render.file_tree import file_outline
from tensortui.render.outline import (
    ItemKey,
    Outline,
    lone_items,
    paired_items,
    remark_items,
)
from tensortui.run.nodes import Run
from tensortui.run.steps import find_steps, with_steps

_LONGEST_NAME = 8


@dataclass(eq=False)
class Trees:
    by_layers: Outline = field(default_factory=Outline)
    dumps: dict[str, Dump] = field(default_factory=dict)  # by `ref` and `test`
    comparison: Comparison | None = None
    _by_files: Outline | None = None

    def arrange_by_files(self) -> Outline:
        """Only once, and only if it is wanted."""
        if self._by_files is None:
            dumps, joined = self.dumps, {}
            if self.comparison:
                dumps = dict(zip(dumps, dumps_as_read(self.comparison), strict=True))
                joined = _joined_files(self.comparison)
            self._by_files = file_outline(self.by_layers, dumps, joined)
        return self._by_files


@dataclass(frozen=True, eq=False)
class Snapshot:
    trees: Trees = field(default_factory=Trees)
    outcome: Outcome | None = None
    complete: bool = False  # the trees have every tensor
    headline: str = ""  # once there is one
    in_doubt: bool = False  # the headline is a pass with a reservation, or why loading failed
    assumed_from: Judged | None = None  # the first pair that passes only by an assumed precision
    measuring: Pair | None = None

    @property
    def dumps(self) -> dict[str, Dump]:
        return self.trees.dumps

    @property
    def comparison(self) -> Comparison | None:
        return self.trees.comparison

    @property
    def names(self) -> dict[str, str]:
        return _side_names(self.dumps)

    @property
    def first(self) -> ItemKey | None:
        """The first divergence, as far as it is known."""
        if not (self.outcome and self.headline and (first := self.outcome.first_divergence)):
            return None
        return ("ref", first.ref) if first.ref is not None else ("test", first.test or "")

    @property
    def start(self) -> ItemKey | None:
        """Where to look first: the first pair that passes by assumption, or the divergence."""
        return ("ref", self.assumed_from.pair.ref.name) if self.assumed_from else self.first


def dumps_as_read(comparison: Comparison) -> tuple[Dump, Dump]:
    """The dumps before the comparison joined the steps of a generation."""
    generation = comparison.plan.generation
    ref, test = (generation and generation.dumps) or (comparison.ref, comparison.test)
    return ref, test


def _joined_files(comparison: Comparison) -> dict[ItemKey, str]:
    generation = comparison.plan.generation
    if not (generation and generation.timelines):
        return {}
    sides = {"ref": generation.timelines.ref, "test": generation.timelines.test}
    return {
        (side, piece.tensor.name): name
        for side, timeline in sides.items()
        for name, series in timeline.series.items()
        for piece in series.pieces
        if len(series.pieces) > 1
    }


def _side_names(dumps: dict[str, Dump]) -> dict[str, str]:
    """What to call each side: its folder or file, if that is short and tells them apart."""
    names = {
        side: os.path.splitext(os.path.basename(dump.label.rstrip("/")))[0]
        for side, dump in dumps.items()
    }
    telling = {name for name in names.values() if 1 < len(name) <= _LONGEST_NAME}
    if len(telling) == 2 and names["ref"] != "test" and names["test"] != "ref":
        return names
    return {"ref": "ref", "test": "test"}


def of_one_side(dump: Dump, complete: bool) -> Snapshot:
    dump = with_steps(dump, find_steps(dump)) if complete else dump
    remarks = remark_items(dump.problems, dump.skipped, dump.notes)
    outline = Outline([*lone_items(Run(dump), "ref", dump), *remarks])
    trees = Trees(outline, {"ref": dump})
    if complete:  # one path opens by files, and this thread has the time to arrange them
        trees.arrange_by_files()
    return Snapshot(trees, complete=complete)


def of_plan(comparison: Comparison) -> Snapshot:
    dumps = {"ref": comparison.ref, "test": comparison.test}
    outline = Outline(paired_items(comparison.plan, _side_names(dumps)))
    return Snapshot(Trees(outline, dumps, comparison), complete=True)


def _headline(outcome: Outcome, unpaired_faults: list[str]) -> str:
    """What keeps a run from passing comes before what agrees in it."""
    answer = summary.answer(outcome)
    if outcome.first_divergence:
        return answer
    if unpaired_faults:
        return f"{unpaired_faults[0]} differed, and you unpaired it"
    if outcome.problems:
        problem = _briefly(outcome.problems[0], outcome)
        return f"incomplete: {problem}" + f"; {answer}" * any(j.agrees for j in outcome.judged)
    return answer


def _briefly(problem: Problem, outcome: Outcome) -> str:
    """Each side's path is cut to its last part, which leaves the line to the cause."""
    inside = f"{problem.path}/" in problem.message
    text = (problem.message if inside else f"{problem.path}: {problem.message}").rstrip(".")
    for label in outcome.ref.label, outcome.test.label:
        text = text.replace(label, os.path.basename(label.rstrip("/")) or label)
    return text


def with_outcome(snapshot: Snapshot, outcome: Outcome, unpaired_faults: list[str]) -> Snapshot:
    """Takes a snapshot of `of_plan`."""
    headline = _headline(outcome, unpaired_faults) if outcome.finished or outcome.first else ""
    snapshot = replace(snapshot, outcome=outcome, headline=headline)
    if not outcome.finished:
        return snapshot
    if outcome.result == "match" and (unpaired_faults or outcome.assumed or outcome.unchecked):
        doubted = (j for j in outcome.judged if not j.entry.trusted and assumed_precision([j]))
        first = next(doubted, None) if outcome.assumed and not unpaired_faults else None
        snapshot = replace(snapshot, in_doubt=True, assumed_from=first)
    skipped = [
        Problem(os.path.join(dump.label, file.path), file.message)
        for dump in snapshot.dumps.values()
        for file in dump.skipped
    ]
    if remarks := remark_items(outcome.problems, skipped, outcome.notes):
        outline = Outline([*snapshot.trees.by_layers.items, *remarks])
        return replace(snapshot, trees=Trees(outline, snapshot.dumps, snapshot.comparison))
    return snapshot
