"""What reaches a pair from those before it: noise, and faults."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from tensortui.core.precision import F32
from tensortui.judge.replayed import OwnNoise
from tensortui.judge.tokens import TokenNoise
from tensortui.judge.verdict import Judged
from tensortui.measure.metrics import Metrics
from tensortui.measure.table import Entry


class Reach(NamedTuple):
    noise: float  # of its inputs, and of the same tensor in earlier layers
    far_noise: float  # of anything that may feed it
    usual: float  # of the same tensor in earlier layers, or else the larger of the two
    detail: float  # the largest error of a detail among its inputs and earlier layers
    source: Metrics | None  # of its last input
    fault: Judged | None  # the worst pair that differs, of those that may feed it
    after_tie: bool
    tokens: TokenNoise
    own: OwnNoise | None = None  # in a replay
    began_exact: bool = False  # up to its third layer, the run had only the noise of f32


class _Maxima:
    """The largest of a growing list from any place to its end."""

    def __init__(self) -> None:
        self._places: list[int] = []
        self._values: list[float] = []

    def add(self, place: int, value: float) -> None:
        while self._values and self._values[-1] <= value:
            del self._places[-1], self._values[-1]
        self._places.append(place)
        self._values.append(value)

    def since(self, start: int) -> list[int]:
        """The place of the largest value from `start` on, or no place if there is no value."""
        at = bisect_left(self._places, start)
        return self._places[at : at + 1]


class Upstream:
    def __init__(self) -> None:
        self.judged: list[Judged] = []
        self._noise: list[float] = []  # that each pair hands on, without any fault's error
        self._noisiest = _Maxima()
        self._worst = _Maxima()
        self._details: dict[int, float] = {}  # the errors of details that agree
        self._after_tie = self._any_differs = False
        self._tokens = TokenNoise()
        self._exact: dict[str, bool] = {}  # by kind

    def reach(self, entry: Entry) -> Reach:
        inputs, start = entry.inputs, entry.further.start
        earlier = self._largest(entry.earlier)
        near = self._largest(inputs, earlier)
        far = self._largest(self._noisiest.since(start)) if entry.further else 0.0
        return Reach(
            near,
            far,
            earlier if entry.earlier else max(near, far),
            self._detail(entry) if self._details else 0.0,
            self.judged[inputs[-1]].measured.metrics if inputs else None,
            self._fault(entry) if self._any_differs else None,
            self._after_tie,
            TokenNoise() if entry.point else self._tokens,
            began_exact=self._began_exact(entry),
        )

    def _began_exact(self, entry: Entry) -> bool:
        """Two layers, since the first one's tensor may be the model's input."""
        if not entry.earlier[1:] or not entry.kind:
            return False
        if entry.kind not in self._exact:
            self._exact[entry.kind] = self._largest(self._noisiest.since(0)) <= F32.floor
        return self._exact[entry.kind]

    def _detail(self, entry: Entry) -> float:
        return max((self._details.get(at, 0.0) for at in entry.inputs + entry.earlier), default=0.0)

    def _fault(self, entry: Entry) -> Judged | None:
        # Without layers nothing bounds a fault's reach, so it ends once the inputs agree.
        worst = self._worst.since(entry.further.start) if entry.layered else []
        wrong = [self.judged[at] for at in (*entry.inputs, *worst) if _spreads(self.judged[at])]
        return max(wrong, key=severity, default=None)

    def add(self, judged: Judged, reach: Reach) -> None:
        noise = judged.error
        if judged.pair.of_weights:
            noise = 0.0
        elif judged.rule == "fork":
            noise = float(self._tokens.error.max(initial=0))
        elif not judged.agrees or judged.excused:
            noise = reach.usual if judged.entry.earlier else reach.noise
        elif reach.fault:  # what is left of it must not raise the level, step by step
            noise = min(noise, reach.usual)
        if judged.differs:
            self._any_differs = True
            if _spreads(judged) and not judged.pair.of_weights:
                self._worst.add(len(self.judged), severity(judged))
        elif judged.measured.detail and judged.agrees:
            self._details[len(self.judged)] = judged.measured.detail.error
        self._noisiest.add(len(self.judged), noise)
        self._noise.append(noise)
        self._after_tie |= judged.tie is not None
        self.judged.append(judged)

    def _largest(self, places: Sequence[int], noise: float = 0.0) -> float:
        for at in places:  # `max` of a generator takes five times as long
            if self._noise[at] > noise:
                noise = self._noise[at]
        return noise


def _spreads(judged: Judged) -> bool:
    """A fork at a later token does not spread: the pairs after it hold no row for that token."""
    return judged.differs and not (judged.rule == "fork" and judged.position)


def severity(judged: Judged) -> float:
    """Its error. After a NaN, wrong ids or another length, no error says anything new."""
    metrics, sums, detail = judged.metrics, judged.measured.sums, judged.measured.detail
    if metrics is None or judged.aligned.misfit or metrics.whole_numbers:
        return math.inf
    unprinted_nan = sums is not None and any(math.isnan(total.value) for total in sums)
    if unprinted_nan or metrics.nonfinite_mismatches(equal_nan=False):
        return math.inf
    return max(metrics.error, detail.error if detail else 0.0)
