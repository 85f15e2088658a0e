"""The tensors in the panes: aligned, raw or corrected, with what was found out about them."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from tensortui.core.progress import Progress
from tensortui.core.source import NoValues
from tensortui.core.tensor import Tensor
from tensortui.explain.finding import Finding
from tensortui.judge.verdict import Judged
from tensortui.match.layouts import Aligned, plain_layouts
from tensortui.match.pair import Pair
from tensortui.measure.measured import Measured
from tensortui.measure.metrics import Metrics, measure
from tensortui.measure.search import Search
from tensortui.measure.threshold import Threshold
from tensortui.render.outline import Entry
from tensortui.render.tree_rows import judged_of
from tensortui.tui.jobs import Answer, Jobs
from tensortui.tui.snapshot import Snapshot
from tensortui.tui.state import View


@dataclass(frozen=True)
class Subject:
    sides: dict[str, Tensor]  # one, or two of one shape
    side: str  # the one in the values pane
    judged: Judged | None = None  # with the user's threshold, and the correction if it is applied
    findings: Answer[list[Finding]] = field(default_factory=Answer)
    raw: bool = False
    corrected: bool = False

    @property
    def tensor(self) -> Tensor:
        return self.sides[self.side]

    @property
    def threshold(self) -> Threshold | None:
        """None while nothing can be marked."""
        markable = not (self.raw or self.described_only)
        return self.judged.threshold if self.judged and markable else None

    @property
    def search(self) -> Search | None:
        return self.judged.search if self.judged and self.threshold else None

    @property
    def metrics(self) -> Metrics | None:
        """Of the sides as they are shown."""
        return self.judged.metrics if self.judged and self.threshold else None

    @property
    def described_only(self) -> bool:
        """It comes from an op log, which has no values."""
        return all(isinstance(tensor.source, NoValues) for tensor in self.sides.values())

    @property
    def finding(self) -> Finding | None:
        return self.findings.value[0] if self.findings.value else None


def subject_of(entry: Entry, view: View, snapshot: Snapshot, jobs: Jobs) -> Subject | None:
    if entry.pair is None:
        return Subject(entry.sides, next(iter(entry.sides))) if entry.sides else None
    judged, findings, corrected = judged_of(entry, snapshot.outcome), Answer[list[Finding]](), None
    if judged and judged.differs:
        findings = _findings(judged, snapshot, jobs)
        if view.corrected and findings.value and (fixed := findings.value[0].corrected):
            known = judged
            corrected = jobs.ask(
                "correction", fixed, lambda job: _corrected(known, fixed, job), fixed.size
            ).value
    if judged and judged.threshold:
        threshold = judged.threshold.scaled(2.0**view.looseness)
        if corrected and corrected.metrics:
            threshold = replace(threshold, metrics=corrected.metrics)
        judged = replace(judged, measured=corrected or judged.measured, threshold=threshold)
    aligned = judged.aligned if judged else _likeliest(entry.pair)
    sides = entry.sides if view.raw else {"ref": aligned.ref, "test": aligned.test}
    if sides["ref"].shape != sides["test"].shape:
        sides = {view.side: sides[view.side]}
    return Subject(sides, view.side, judged, findings, view.raw, corrected is not None)


@lru_cache(maxsize=8)
def _likeliest(pair: Pair) -> Aligned:
    """Until the pair is measured. The same object each time, so its pages are read once."""
    return plain_layouts(pair.ref, pair.test)[0]


def _findings(judged: Judged, snapshot: Snapshot, jobs: Jobs) -> Answer[list[Finding]]:
    outcome = snapshot.outcome
    assert outcome is not None

    def find(progress: Progress) -> list[Finding]:
        from tensortui.explain.explain import explain  # the first screen needs none of it

        return explain(judged, outcome, progress)

    return jobs.ask("findings", (judged.measured, outcome.finished, outcome.settings), find)


def _corrected(judged: Judged, test: Tensor, progress: Progress) -> Measured:
    progress.begin("correcting", test.size)
    aligned = replace(judged.aligned, test=test)
    return Measured(aligned, measure(aligned.ref, test, progress))
