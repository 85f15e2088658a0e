"""The verdict on one pair."""

from dataclasses import dataclass
from enum import StrEnum

from tensortui.core.source import NoValues
from tensortui.match.layouts import Aligned
from tensortui.match.pair import Pair
from tensortui.measure.measured import Measured
from tensortui.measure.metrics import Metrics
from tensortui.measure.search import Search
from tensortui.measure.threshold import Threshold


class Verdict(StrEnum):
    EQUAL = "equal"
    CLOSE = "close"
    DIFFERS = "differs"
    UNKNOWN = "unknown"


class Role(StrEnum):
    """Of a pair that differs."""

    ORIGIN = "origin"
    INHERITED = "inherited"


@dataclass(frozen=True, slots=True, eq=False)
class Judged:
    pair: Pair
    measured: Measured
    verdict: Verdict
    reason: str  # why it differs or is unknown; empty if it agrees
    threshold: Threshold | None  # None without metrics
    noise: float  # the largest error among the agreeing pairs upstream
    role: Role | None = None
    by_sum: bool = False  # it differs in its printed sum alone

    @property
    def aligned(self) -> Aligned:
        return self.measured.aligned

    @property
    def metrics(self) -> Metrics | None:
        return self.measured.metrics

    @property
    def error(self) -> float:
        return self.metrics.error if self.metrics else 0.0

    @property
    def differs(self) -> bool:
        return self.verdict is Verdict.DIFFERS

    @property
    def agrees(self) -> bool:
        return self.verdict in (Verdict.EQUAL, Verdict.CLOSE)

    @property
    def tolerated(self) -> float:
        """The relative error that counts as noise here."""
        return max(self.threshold.level, self.threshold.rtol) if self.threshold else 0.0

    @property
    def search(self) -> Search | None:
        """The mismatched elements, as every report counts them and the explorer marks them."""
        if self.threshold is None:
            return None
        marks = self.threshold.for_fault(self.noise) if self.differs else self.threshold
        return self.measured.search(marks)


def described_only(pair: Pair) -> bool:
    """Both sides are lines of an op log, which has no values."""
    return all(side.op and isinstance(side.source, NoValues) for side in (pair.ref, pair.test))
