"""The verdict on one pair."""

import math
from enum import StrEnum

from tensortui.core.dtypes import Mask
from tensortui.core.slotted import replace, slotted
from tensortui.core.source import NoValues
from tensortui.match.layouts import Aligned
from tensortui.match.pair import Pair
from tensortui.measure.measured import Measured
from tensortui.measure.metrics import Metrics
from tensortui.measure.search import Search
from tensortui.measure.table import Entry
from tensortui.measure.threshold import Threshold
from tensortui.measure.ties import Tie
from tensortui.run.series import Holds


class Verdict(StrEnum):
    EQUAL = "equal"
    CLOSE = "close"
    DIFFERS = "differs"
    UNKNOWN = "unknown"


_DIFFERS, _AGREEING = Verdict.DIFFERS, (Verdict.EQUAL, Verdict.CLOSE)  # a member is slow to look up


class Role(StrEnum):
    """Of a pair that differs."""

    ORIGIN = "origin"
    INHERITED = "inherited"


@slotted
class Judged:
    entry: Entry
    measured: Measured  # the entry's
    verdict: Verdict
    noise: float  # the error that reaches it from the pairs that agree
    threshold: Threshold | None = None  # None without metrics
    expected: float | None = None  # the error that noise explains; None for other tolerances
    rule: str | None = None  # by which it differs
    reason: str = ""  # why it differs or is unknown; empty if it agrees
    role: Role | None = None
    origin: "Judged | None" = None  # whose error it inherits
    tie: Tie | None = None  # the near tie that explains its error
    excused: bool = False  # its error is large only beside its own small values
    wrong_tokens: Mask | None = None  # for each row of a pair whose steps were joined

    @property
    def position(self) -> int | None:
        """Of its first wrong token."""
        if self.wrong_tokens is None or self.pair.tokens is None:
            return None
        return int(self.pair.tokens.positions[self.wrong_tokens.argmax()])

    @property
    def onset(self) -> int | None:
        """Where it went wrong. A row of a cache may have changed at any later position."""
        series = self.pair.tokens.series if self.pair.tokens else None
        return None if any(one.holds is Holds.CACHE for one in series or ()) else self.position

    def differing(self, rule: str, reason: str) -> "Judged":
        return replace(self, verdict=Verdict.DIFFERS, rule=rule, reason=reason)

    @property
    def pair(self) -> Pair:
        return self.entry.pair

    @property
    def by_sum(self) -> bool:
        """It differs in its printed sum alone."""
        return self.rule == "sum"

    @property
    def aligned(self) -> Aligned:
        return self.measured.aligned

    @property
    def metrics(self) -> Metrics | None:
        return self.measured.metrics

    @property
    def error(self) -> float:
        metrics = self.measured.metrics
        return metrics.error if metrics else 0.0

    @property
    def differs(self) -> bool:
        return self.verdict is _DIFFERS

    @property
    def agrees(self) -> bool:
        return self.verdict in _AGREEING

    @property
    def tolerated(self) -> float:
        """The relative error that counts as noise here."""
        return max(self.threshold.level, self.threshold.rtol) if self.threshold else 0.0

    @property
    def search(self) -> Search | None:
        """The mismatched elements, as every report counts them and the explorer marks them."""
        if self.threshold is None:
            return None
        median = self.entry.look.median if self.entry.look else math.inf
        marks = self.threshold.for_fault(self.noise, median) if self.differs else self.threshold
        return self.measured.search(marks)


def described_only(pair: Pair) -> bool:
    """Both sides are lines of an op log, which has no values."""
    return all(side.op and isinstance(side.source, NoValues) for side in (pair.ref, pair.test))
