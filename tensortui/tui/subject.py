"""The tensors in the panes: aligned, raw, corrected or reshaped, and what is known about them."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from tensortui.core.boxes import Box, Shape, whole
from tensortui.core.progress import Progress
from tensortui.core.source import NoValues
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.explain.analysis import Analysis
from tensortui.explain.finding import Finding
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.match.layouts import Aligned, plain_layouts
from tensortui.match.pair import Pair
from tensortui.measure.metrics import Metrics, measure
from tensortui.measure.search import Search
from tensortui.render.outline import TreeEntry
from tensortui.render.tree_rows import judged_of
from tensortui.run.generation import TokenAxis
from tensortui.tui.jobs import Jobs, Result
from tensortui.tui.state import State


@dataclass(frozen=True)
class Subject:
    sides: dict[str, Tensor]  # one, or two of one shape
    side: str  # the one that is exported, and that shows where there is room for only one
    judged: Judged | None = None
    search: Search | None = None  # of the sides as they are shown; None while nothing is marked
    findings: Result[list[Finding]] = field(default_factory=Result)
    raw: bool = False
    corrected: bool = False
    reshaped: bool = False
    baseline: Judged | None = None  # the known-good run's pair, if it lies on the same axes
    as_baseline: bool = False  # its tensor stands in the test's place

    @property
    def all_sides(self) -> dict[str, Tensor]:
        """With the baseline as a third."""
        if self.baseline is None or self.as_baseline:
            return self.sides
        return self.sides | {"baseline": _reshaped(self.baseline.aligned.test, self.tensor.shape)}

    @property
    def tensor(self) -> Tensor:
        return self.sides[self.side]

    @property
    def metrics(self) -> Metrics | None:
        return self.search.threshold.metrics if self.search else None

    @property
    def described_only(self) -> bool:
        """It comes from an op log, which has no values."""
        return all(isinstance(tensor.source, NoValues) for tensor in self.sides.values())

    @property
    def tokens(self) -> TokenAxis | None:
        """Of the sides as they are shown."""
        tokens = self.judged.pair.tokens if self.judged else None
        if not (self.judged and tokens) or self.raw or self.reshaped or len(self.sides) == 1:
            return None
        start = (self.judged.aligned.origin or (0,) * self.tensor.ndim)[tokens.axis]
        positions = tokens.positions[start : start + self.tensor.shape[tokens.axis]]
        return tokens._replace(positions=positions) if self.tensor.size else None

    def token_box(self, position: int | None) -> Box | None:
        """That token's elements, if the tensor has it."""
        if (tokens := self.tokens) is None or position not in tokens.positions:
            return None
        row, box = tokens.positions.tolist().index(position), whole(self.tensor.shape)
        return *box[: tokens.axis], range(row, row + 1), *box[tokens.axis + 1 :]

    @property
    def finding(self) -> Finding | None:
        return self.findings.value[0] if self.findings.value else None


def start_findings(judged: Judged, outcome: Outcome, jobs: Jobs) -> None:
    def find(progress: Progress) -> list[Finding]:
        return Analysis(outcome, every=True, progress=progress).findings(judged)

    jobs.ask("findings", _findings_question(judged, outcome), find)


def _findings_question(judged: Judged, outcome: Outcome) -> object:
    """A scan judges again and again, which changes no finding until it ends."""
    return judged.measured, judged.differs, outcome.finished, outcome.settings


def start_correction(ref: Tensor, corrected: Tensor, jobs: Jobs) -> None:
    def work(progress: Progress) -> Metrics:
        progress.begin("correcting", ref.size)
        return measure(ref, corrected, progress)

    jobs.ask("correction", corrected, work, ref.size)


def subject_of(
    entry: TreeEntry, state: State, outcome: Outcome | None, jobs: Jobs
) -> Subject | None:
    if not entry.sides:
        return None
    subject = Subject(entry.sides, next(iter(entry.sides)))
    if entry.pair:
        subject = _of_pair(entry.pair, judged_of(entry, outcome), state, outcome, jobs)
    if state.reshape is None or state.reshape[0] != subject.tensor.shape:
        return subject
    shape, search = state.reshape[1], subject.search
    sides = {side: _reshaped(tensor, shape) for side, tensor in subject.sides.items()}
    search = search and _reshaped_search(search, shape)
    return replace(subject, sides=sides, search=search, reshaped=True)


def _of_pair(
    pair: Pair, judged: Judged | None, state: State, outcome: Outcome | None, jobs: Jobs
) -> Subject:
    shown = pair if state.raw else judged.aligned if judged else _likeliest(pair)
    sides = {"ref": shown.ref, "test": shown.test}
    if shown.ref.shape != shown.test.shape:
        sides = {state.side: sides[state.side]}
    subject = Subject(sides, state.side, judged, raw=state.raw)
    if judged and outcome:
        findings = jobs.result("findings", _findings_question(judged, outcome))
        subject = replace(subject, findings=findings)
    search = judged.search if judged and not (state.raw or subject.described_only) else None
    if search is None:
        return subject
    baseline = _in_baseline(judged, outcome) if judged and outcome else None
    subject = replace(subject, baseline=baseline)
    if baseline and state.baseline:
        sides, search = sides | {"test": baseline.aligned.test}, _marked_alike(baseline, search)
        return replace(
            subject, sides=sides, search=_scaled(search, state.looseness), as_baseline=True
        )
    fixed = subject.finding.corrected if state.corrected and subject.finding else None
    if fixed and judged and (metrics := jobs.result("correction", fixed).value):
        search = _corrected(judged, fixed, metrics)
        subject = replace(subject, sides=sides | {"test": fixed}, corrected=True)
    return replace(subject, search=_scaled(search, state.looseness))


def _in_baseline(judged: Judged, outcome: Outcome) -> Judged | None:
    if outcome.of_baseline is None:
        return None
    found = outcome.of_baseline.by_name[0].get(judged.pair.ref.name)
    fits = found and found.metrics and found.aligned.ref.shape == judged.aligned.ref.shape
    return found if fits else None


# These are cached to return the same object each time, or the jobs would read the tensor again.


@lru_cache(maxsize=8)
def _likeliest(pair: Pair) -> Aligned:
    """Until the pair is measured."""
    return plain_layouts(pair.ref, pair.test)[0]


@lru_cache(maxsize=8)
def _corrected(judged: Judged, test: Tensor, metrics: Metrics) -> Search:
    """What remains is marked as in a pair that agrees."""
    assert judged.threshold
    return Search(judged.aligned.ref, test, replace(judged.threshold, metrics=metrics))


@lru_cache(maxsize=8)
def _marked_alike(baseline: Judged, search: Search) -> Search:
    """By the test's threshold, so that the marks show what has changed."""
    assert baseline.metrics
    return baseline.measured.search(replace(search.threshold, metrics=baseline.metrics))


@lru_cache(maxsize=8)
def _scaled(search: Search, doublings: int) -> Search:
    if not doublings:
        return search
    return Search(search.ref, search.test, search.threshold.scaled(2.0**doublings))


@lru_cache(maxsize=8)
def _reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    return reshape(tensor, shape)


@lru_cache(maxsize=8)
def _reshaped_search(search: Search, shape: Shape) -> Search:
    return search.reshaped(shape)
