"""What is known of the dumps at one moment. The loading thread makes these."""

import os
from dataclasses import dataclass, field, replace

from tensortui.comparison import Comparison
from tensortui.core.dump import Dump, Problem
from tensortui.judge.outcome import Outcome
from tensortui.render import summary
from tensortui.render.outline import Entry, Outline, lone_nodes, paired_nodes, remark_nodes

_LONGEST_NAME = 8


@dataclass(frozen=True, eq=False)
class Snapshot:
    dumps: dict[str, Dump] = field(default_factory=dict)  # by `ref` and `test`
    outline: Outline = field(default_factory=Outline)
    run: Comparison | None = None
    outcome: Outcome | None = None
    complete: bool = False  # the outline has every tensor
    answer: str = ""  # once there is one
    tally: str = ""

    @property
    def names(self) -> dict[str, str]:
        """What to call each side: its folder or file, if that is short and tells them apart."""
        names = {
            side: os.path.splitext(os.path.basename(dump.label.rstrip("/")))[0]
            for side, dump in self.dumps.items()
        }
        telling = {name for name in names.values() if 1 < len(name) <= _LONGEST_NAME}
        if len(telling) == 2 and names["ref"] != "test" and names["test"] != "ref":
            return names
        return {"ref": "ref", "test": "test"}

    @property
    def first(self) -> Entry | None:
        """The first divergence, as far as it is known."""
        if not (self.outcome and self.answer and self.outcome.first_divergence):
            return None
        ref, test = self.outcome.first_divergence
        return self.outline.find(("ref", ref) if ref is not None else ("test", test or ""))


def browsing(dump: Dump, complete: bool) -> Snapshot:
    remarks = remark_nodes(dump.problems, dump.skipped, dump.notes)
    outline = Outline([*lone_nodes(dump.values(), "ref"), *remarks])
    return Snapshot({"ref": dump}, outline, complete=complete)


def paired(run: Comparison) -> Snapshot:
    snapshot = Snapshot({"ref": run.ref, "test": run.test}, run=run, complete=True)
    return replace(
        snapshot, outline=Outline(paired_nodes(run.plan, snapshot.dumps, snapshot.names))
    )


def judged(snapshot: Snapshot, outcome: Outcome) -> Snapshot:
    """Takes a snapshot of `paired`. The sentences walk every pair, so they are made here, once."""
    answer = summary.answer(outcome) if outcome.finished or outcome.first else ""
    snapshot = replace(snapshot, outcome=outcome, answer=answer, tally=summary.tally(outcome))
    if not outcome.finished:
        return snapshot
    skipped = [
        Problem(os.path.join(dump.label, file.path), file.message)
        for dump in snapshot.dumps.values()
        for file in dump.skipped
    ]
    remarks = remark_nodes(outcome.problems, skipped, outcome.notes)
    return (
        replace(snapshot, outline=Outline([*snapshot.outline.nodes, *remarks]))
        if remarks
        else snapshot
    )
