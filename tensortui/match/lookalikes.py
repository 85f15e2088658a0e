"""Two tensors that never agree, while those after them do, are not the same tensor.

One may be before a bias, a scale or a rotation, and the other after it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from statistics import median

from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.match.likeness import ALIKE, RELATED, derived
from tensortui.match.lineup import Lineup
from tensortui.match.pair import Pair

_NEIGHBOURS = 7  # most of so many depend on a tensor, even where branches run side by side
_STANDS_OUT = 3  # times the errors before it
_HEALED = 10  # times the errors after it
_NEGLIGIBLE = 1e-3


def drop_lookalikes(lineup: Lineup, mirrored: bool, progress: Progress) -> list[str]:
    """Takes them out of the pool's pairs, and returns notes on them.

    Runs that are `mirrored` were dumped to match, so only their two ends can be in doubt.
    """
    search, notes = _Search(lineup), []
    for first, *others in search.kin():
        progress.advance(0)
        pair = search.pairs[first]
        at_an_end = not others and first in (0, len(search.pairs) - 1)
        if (mirrored and not at_an_end) or not search.heals(first, others):
            continue
        alone = not others and search.without_rival(pair)
        if alone and derived(pair.ref, pair.test):
            continue  # no other layer shows a convention, and nothing else could be meant
        search.dropped.update([first, *others])
        if pair.paired_by == "content":
            why = "are alike but do not agree, and the pairs just after them show no fault"
        elif alone:
            why = "have the same size and place, but unrelated values"
        else:
            continue
        notes.append(f"{pair.ref.name} and {pair.test.name} {why}; they are left unpaired")
    lineup.pool.pairs = [pair for at, pair in enumerate(search.pairs) if at not in search.dropped]
    return notes


class _Search:
    def __init__(self, lineup: Lineup) -> None:
        self.lineup = lineup
        self.pairs = sorted(lineup.pool.pairs, key=lineup.places)
        self.dropped: set[int] = set()
        self._paired = [{pair.names[side] for pair in self.pairs} for side in (0, 1)]

    def kin(self) -> Iterable[list[int]]:
        """The guessed pairs that are the same tensor in each layer."""
        found: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for at, pair in enumerate(self.pairs):
            if pair.paired_by in ("content", "position"):
                ours = self.lineup.ref_templates[pair.ref.name]
                found[ours.pattern, self.lineup.test_templates[pair.test.name].pattern].append(at)
        return found.values()

    def heals(self, at: int, kin: list[int]) -> bool:
        """Whether the pair's error is new, is gone after it, and is there in every layer."""
        [error] = self._errors([at])
        before = max(self._errors(range(max(0, at - _NEIGHBOURS), at)), default=0.0)
        if error < max(_NEGLIGIBLE, _STANDS_OUT * before):
            return False
        if after := self._errors(islice(self._later(at), _NEIGHBOURS)):
            # One of them may be a lookalike too: K after Q.
            healed = median(after) < error / _HEALED or sorted(after)[-2:][0] < 2 * before
        else:  # nothing can tell: trust a close likeness, or the outputs of both runs
            outputs = len(self.lineup.refs) - 1, len(self.lineup.tests) - 1
            healed = error > (RELATED if self.lineup.places(self.pairs[at]) == outputs else ALIKE)
        return healed and min(self._errors(kin), default=error) > error / _STANDS_OUT

    def without_rival(self, pair: Pair) -> bool:
        """None of the unpaired tensors around either side is like the other side too."""
        ours, theirs = self.lineup.places(pair)
        rivals = [(ref, pair.test) for ref in _around(self.lineup.refs, ours, self._paired[0])]
        rivals += [(pair.ref, test) for test in _around(self.lineup.tests, theirs, self._paired[1])]
        return not any(a.size == b.size and derived(a, b) for a, b in rivals)

    def _later(self, at: int) -> Iterable[int]:
        """Without an execution order, only another layer is known to come later."""
        following, layer = range(at + 1, len(self.pairs)), self._layer(at)
        if self.lineup.in_order or layer is None:
            return following
        return (other for other in following if self._layer(other) != layer)

    def _layer(self, at: int) -> int | None:
        return self.lineup.ref_templates[self.pairs[at].ref.name].layer

    def _errors(self, places: Iterable[int]) -> list[float]:
        pairs = (self.pairs[at] for at in places if at not in self.dropped)
        return [self.lineup.error(pair.ref, pair.test) for pair in pairs]


def _around(run: list[Tensor], at: int, paired: set[str]) -> Iterator[Tensor]:
    for way in reversed(run[max(0, at - _NEIGHBOURS) : at]), run[at + 1 : at + 1 + _NEIGHBOURS]:
        yield from takewhile(lambda tensor: tensor.name not in paired, way)
