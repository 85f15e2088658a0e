"""Which pairs of a baseline stand for which pairs of the run. They share the reference's names."""

import math
from collections import defaultdict

import numpy as np

from tensortui.core.baseline import Baseline, TrustedPair
from tensortui.core.text import visible
from tensortui.match.pair import Pair


def ref_names(pair: Pair) -> list[str]:
    """As they were dumped: one for each step that was joined."""
    if not (pair.tokens and pair.tokens.series):
        return [pair.ref.name]
    series = pair.tokens.series[0]
    numbers = np.unique(series.holders[pair.tokens.positions])
    return [series.pieces[number].tensor.name for number in numbers.tolist()]


class Counterparts:
    def __init__(self, baseline: Baseline, pairs: list[Pair]) -> None:
        # A report spells out the bytes of a name that are no text.
        self._by_name: defaultdict[str, list[TrustedPair]] = defaultdict(list)
        for trusted in baseline.pairs:
            self._by_name[visible(trusted.ref)].append(trusted)
        self._pairs = pairs
        self._baseline = baseline

    def of(self, pair: Pair) -> TrustedPair | None:
        """With the figures of all its steps together."""
        found = []
        for name in ref_names(pair):
            same_ref = self._by_name.get(visible(name), [])
            # Each part of a fused reference has a pair.
            found += [trusted for trusted in same_ref if trusted.test == pair.test.name] or same_ref
        found = [trusted for trusted in found if trusted.error is not None]
        if len(found) < 2:
            return next(iter(found), None)
        size = sum(trusted.size for trusted in found)
        error = math.hypot(*((t.error or 0) * math.sqrt(t.size / max(1, size)) for t in found))
        return found[0]._replace(size=size, error=error, max_abs=max(t.max_abs or 0 for t in found))

    def lost(self) -> list[TrustedPair]:
        """Those that the baseline had, and the run lacks."""
        now: defaultdict[str, list[str]] = defaultdict(list)
        for pair in self._pairs:
            for name in ref_names(pair):
                now[visible(name)].append(pair.test.name)
        return [trusted for trusted in self._baseline.pairs if self._is_lost(trusted, now)]

    def _is_lost(self, trusted: TrustedPair, now: dict[str, list[str]]) -> bool:
        tests, before = now.get(visible(trusted.ref), []), self._by_name[visible(trusted.ref)]
        a_part_is_left = any(other.test in tests for other in before)
        return not tests or (
            a_part_is_left and len(tests) < len(before) and trusted.test not in tests
        )
