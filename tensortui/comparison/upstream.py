"""What the pairs so far say about the next: the noise that reaches it, and whose error it has."""

import math
from collections import defaultdict, deque
from dataclasses import replace
from functools import cached_property

from tensortui.comparison.pairing.pair import Pair
from tensortui.comparison.precision import FLOORS
from tensortui.comparison.verdict import Judged, Role
from tensortui.core.names import Template, templates

GROWTH = 4  # a step of a correct run multiplies the largest error so far by less than 3
REACH = 24  # pairs that an error may skip on its way, over a residual connection
_INPUTS = 4  # the last pairs, among which a tensor's inputs are
_LAYERS = 2  # earlier layers that a tensor is held against
_PLAIN = FLOORS["auto"]


class Upstream:
    def __init__(self, pairs: list[Pair]) -> None:
        self.pairs = pairs
        self.judged: list[Judged] = []
        self.noise = 0.0  # the largest error of a pair that agrees
        self.layouts: set[str] = set()  # that an agreeing pair has shown to be the port's own
        self._last_wrong = -REACH - 1
        self._kin: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_LAYERS))
        self._kin_seen = 0

    def add(self, judged: Judged) -> None:
        healed = len(self.judged) - self._last_wrong > REACH
        if judged.differs:
            judged = replace(judged, role=Role.ORIGIN if healed else self._role(judged))
            self._last_wrong = len(self.judged)
        elif judged.agrees:
            self.layouts.add(judged.aligned.layout)
            # Just after a bug, a sizeable error may be its echo, and must not raise the level.
            if healed or judged.error < judged.tolerated / 2:
                self.noise = max(self.noise, judged.error)
        self.judged.append(judged)

    def usual_error(self, pair: Pair) -> float | None:
        """The largest of the same tensor in the layers before, and of the pairs just before."""
        for judged in self.judged[self._kin_seen :]:
            self._kin[self._templates[judged.pair.ref.name].pattern].append(judged.error)
        self._kin_seen = len(self.judged)
        kin = self._kin[self._templates[pair.ref.name].pattern]
        if len(kin) < _LAYERS:
            return None
        return max(*kin, *(judged.error for judged in self.judged[-_INPUTS:]))

    @cached_property
    def _templates(self) -> dict[str, Template]:
        return templates(pair.ref.name for pair in self.pairs)

    def _role(self, judged: Judged) -> Role:
        recent = self.judged[-REACH:]
        if judged.pair.of_weights:
            return Role.ORIGIN
        if any(earlier.differs and _spoils_all(earlier) for earlier in recent):
            return Role.INHERITED
        reach = max(earlier.error for earlier in recent)
        # Noise seldom grows fourfold in one step, but a small error with structure can.
        leap = judged.error > GROWTH * reach and judged.error > _PLAIN and reach < 1 / GROWTH
        return Role.ORIGIN if leap or _spoils_all(judged) else Role.INHERITED


def _spoils_all(judged: Judged) -> bool:
    """After a NaN, wrong ids or another length, no error says anything new."""
    metrics, sums = judged.metrics, judged.measured.sums
    if metrics is None or judged.aligned.misfit or metrics.whole_numbers:
        return True
    unprinted_nan = sums is not None and any(math.isnan(total.value) for total in sums)
    return unprinted_nan or bool(metrics.nonfinite_mismatches(equal_nan=False))
