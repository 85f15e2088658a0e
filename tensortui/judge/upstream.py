"""What the pairs so far say about the next: the noise that reaches it, and whose error it has."""

import math
from collections import defaultdict, deque
from dataclasses import replace
from functools import cached_property

from tensortui.core.precision import FLOORS
from tensortui.judge.verdict import Judged, Role
from tensortui.match.pair import Pair
from tensortui.run.names import Template, templates

STEEPEST = 3  # no step of a correct run multiplied the largest error so far by this much
GROWTH = 4  # the same, with a margin
REACH = 24  # pairs that an error may skip on its way, over a residual connection
_INPUTS = 4  # the last pairs, among which a tensor's inputs are
_LAYERS = 2  # earlier layers that a tensor is held against
BRANCH = 3  # so many agreeing pairs are more than a branch beside the wrong one (K and V)


class Upstream:
    def __init__(self, pairs: list[Pair], growth: float) -> None:
        self.growth = growth
        self.pairs = pairs
        self.judged: list[Judged] = []
        self.noise = 0.0  # the largest error of a pair that agrees
        self.layouts: set[str] = set()  # that an agreeing pair has shown to be the port's own
        self._last_wrong = -REACH - 1
        self._kin: defaultdict[str, deque[Judged]] = defaultdict(lambda: deque(maxlen=_LAYERS))
        self._kin_seen = 0

    @property
    def spoiled(self) -> bool:
        """A wrong tensor may still reach this far."""
        return len(self.judged) - self._last_wrong <= REACH

    def may_be_echo(self, error: float) -> bool:
        """Whether an error is large enough to be what is left of the last wrong tensor's."""
        return self.spoiled and GROWTH * error > self.judged[self._last_wrong].error

    def add(self, judged: Judged) -> None:
        if judged.differs:
            inherited = self.spoiled and not judged.pair.of_weights and self._inherits(judged)
            judged = replace(judged, role=Role.INHERITED if inherited else Role.ORIGIN)
            self._last_wrong = len(self.judged)
        elif judged.agrees:
            self.layouts.add(judged.aligned.layout)
            # What a bug leaves behind must not raise the level.
            slight = judged.error < judged.tolerated / 2 and not self.may_be_echo(judged.error)
            if slight or not self.spoiled:
                self.noise = max(self.noise, judged.error)
        self.judged.append(judged)

    def usual_error(self, pair: Pair) -> float | None:
        """The largest of the same tensor in the layers before, and of the pairs just before."""
        kin = self._earlier_layers(pair)
        if len(kin) < _LAYERS:
            return None
        return max(judged.error for judged in [*kin, *self.judged[-_INPUTS:]])

    def _earlier_layers(self, pair: Pair) -> deque[Judged]:
        for judged in self.judged[self._kin_seen :]:
            self._kin[self._template(judged.pair).pattern].append(judged)
        self._kin_seen = len(self.judged)
        return self._kin[self._template(pair).pattern]

    def _template(self, pair: Pair) -> Template:
        return self._templates[pair.ref.name]

    @cached_property
    def _templates(self) -> dict[str, Template]:
        return templates(pair.ref.name for pair in self.pairs)

    def _inherits(self, judged: Judged) -> bool:
        wrong, *since = self.judged[self._last_wrong :]
        layer = self._template(wrong.pair).layer
        next_layer = any(self._template(j.pair).layer not in (layer, None) for j in since)
        distinct = {j.metrics.totals.ref_sum for j in since if j.metrics}  # aliases count once
        healed = len(distinct) >= BRANCH or next_layer
        sources = since if healed else self.judged[-REACH:]
        if any(source.differs and _spoils_all(source) for source in sources):
            return True
        if _spoils_all(judged):
            return False
        reach = max(source.error for source in sources)
        if judged.error <= GROWTH * reach or reach > 1 / GROWTH:
            return True
        # A small error with structure can grow faster than noise, as can one bug in every layer.
        kin = self._earlier_layers(judged.pair)
        recurs = bool(kin) and kin[-1].role is Role.ORIGIN and kin[-1] is not wrong
        return not healed and (judged.error < FLOORS["auto"] or recurs)


def _spoils_all(judged: Judged) -> bool:
    """After a NaN, wrong ids or another length, no error says anything new."""
    metrics, sums = judged.metrics, judged.measured.sums
    if metrics is None or judged.aligned.misfit or metrics.whole_numbers:
        return True
    unprinted_nan = sums is not None and any(math.isnan(total.value) for total in sums)
    return unprinted_nan or bool(metrics.nonfinite_mismatches(equal_nan=False))
