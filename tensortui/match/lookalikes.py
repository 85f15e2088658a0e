"""Two tensors that never agree, while those after them do, are not the same tensor.

One may be before a bias, a scale or a rotation, and the other after it. This is the only place
where a pair is undone for disagreeing, and only if later pairs agree.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, squeezed
from tensortui.match.by_content import Match
from tensortui.match.likeness import ALIKE, could_be_spoiled, is_half_a_norm
from tensortui.match.pair import Pair, Pool, Side
from tensortui.match.samples import sample_box, sampled
from tensortui.run.nodes import Node

_NEIGHBOURS = 7  # most of so many depend on a tensor, even where branches run side by side
_INPUTS = 4  # the last pairs, among which the inputs of a tensor are
_BRANCH = 48  # the most tensors between the residual stream and its next sum
_STANDS_OUT = 3  # times the errors before it
_AS_NOISY = 1.25
_HEALED = 10  # times the errors after it
_NEGLIGIBLE = 1e-3
_SOMEWHAT_ALIKE, _NEARLY_THE_SAME = 0.5, 0.99  # correlations
_NOISE = 0.05  # 8-bit noise may begin just after a lookalike, but a fault leaves more
_WHY_PAIRED = {
    "content": "are alike",
    "position": "have the same size and place",
    "name": "have one name in two graphs,",
}
_NUMBER = re.compile(r"[0-9]+")


def follow_exceptions(pool: Pool, matches: list[Match]) -> None:
    """An exporter may number one layer's nodes differently, so that the vote is wrong for it.

    A tensor goes back to its own nearest if the elected partner's error goes nowhere.
    """
    nearest = {match.ref.name: match.test.tensor for match in matches}
    errors = _Errors(pool)
    doubted = [
        at
        for at, pair in enumerate(errors.pairs)
        if pair.guessed and pair not in pool.outputs
        if nearest.get(pair.ref.name, pair.test) is not pair.test and errors.heals(at)
        if _STANDS_OUT * pool.error(pair.ref, nearest[pair.ref.name]) < errors[at]
    ]
    while at := [at for at in doubted if nearest[errors.pairs[at].ref.name].name in pool.test.free]:
        ref = errors.pairs[at[0]].ref
        errors.pairs[at[0]] = Pair(ref, nearest[ref.name], "content", "each is the other's nearest")
        pool.keep(errors.pairs)


def drop_lookalikes(pool: Pool, mirrored: bool, progress: Progress) -> None:
    """Runs that are `mirrored` were dumped to match, so only their first pair can be in doubt."""
    errors = _Errors(pool)
    families: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    fed_otherwise = _fed_otherwise(errors.pairs)
    for at, pair in enumerate(errors.pairs):
        doubted = pair.guessed or pair in fed_otherwise
        if doubted and not (pair in pool.outputs or pair.ref.output or pair.test.output):
            families[tuple(node.kind for node in pool.nodes(pair))].append(at)
    for first, *others in families.values():
        progress.advance(0)
        pair = errors.pairs[first]
        if (mirrored and (first or others)) or not errors.never_agree(first, others):
            continue
        if pair.recipe and _is_blank(pair.test):
            continue  # its siblings show what it is, and no bias or rotation gives that
        alone = not others and not _has_rival(pool, pair)
        # What feeds layers that agree is no output. If it is only somewhat alike, it is a term.
        least = _NEARLY_THE_SAME if errors.feeds_layers(first) else _SOMEWHAT_ALIKE
        within_a_norm = alone and pool.ref.dump.replay and is_half_a_norm(pair.ref, pair.test)
        if alone and not within_a_norm and could_be_spoiled(pair.ref, pair.test, least=least):
            continue  # no other layer shows a convention, and nothing else could be meant
        errors.dropped.update([first, *others])
        if pair.paired_by != "position" or alone:
            how = _WHY_PAIRED[pair.paired_by]
            pool.notes.append(
                f"{pair.ref.name} and {pair.test.name} {how} but do not agree, and the pairs just "
                "after them show no fault; they are left unpaired"
            )
    pool.keep([pair for at, pair in enumerate(errors.pairs) if at not in errors.dropped])
    for at in errors.dropped:
        names = errors.pairs[at].names
        for side, ours, theirs in zip(pool.sides, names, names[::-1], strict=True):
            side.set_aside(ours, f"it does not agree with {theirs}, but what follows them does")


def _is_blank(tensor: Tensor) -> bool:
    values = sampled(tensor, sample_box(tensor.shape))
    return tensor.source.complete and not values[~np.isnan(values)].any()


def _fed_otherwise(pairs: list[Pair]) -> set[Pair]:
    """Namesakes that the two graphs make from other operands, and their views.

    For a quantised cache, llama.cpp rotates Q, K and V, and rotates the result back.
    """
    found: dict[str, Pair] = {}
    for pair in pairs:
        if pair.paired_by == "name" and pair.ref.op and pair.test.op:
            ours, theirs = ([one.name for one in op.src] for op in (pair.ref.op, pair.test.op))
            other = _NUMBER.sub("", str(ours)) != _NUMBER.sub("", str(theirs))
            if other or (len(ours) == 1 and ours[0] in found):
                found[pair.ref.name] = pair
    return set(found.values())


class _Errors:
    """The sampled errors of the pairs, in the order of execution."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.pairs = sorted(pool.pairs, key=pool.places)
        self.dropped: set[int] = set()

    def __getitem__(self, at: int) -> float:
        return self._pool.error(self.pairs[at].ref, self.pairs[at].test)

    def never_agree(self, first: int, others: list[int]) -> bool:
        """`first` and `others` are the pairs of one tensor, in each layer."""
        if self.heals(first):
            return not any(self._agrees(at, self[first]) for at in others)
        # Noise or a fault may follow the first. Then a later layer must show a residual sum.
        later = (at for at in others[:_INPUTS] if at + 1 < len(self.pairs) and self[at] > ALIKE)
        harmless = (at for at in later if self[at + 1] < self[at] / _STANDS_OUT)
        with_stream = (_is_residual_sum(self._pool, self.pairs[at]) for at in harmless)
        return self[first] > _NOISE and any(with_stream)

    def heals(self, at: int) -> bool:
        """Whether a pair's error is new, and is gone after it."""
        if self[at] < _NEGLIGIBLE:
            return False
        earlier = [0.0, *self._of(range(max(0, at - _NEIGHBOURS), at))]
        if self[at] < _STANDS_OUT * max(earlier):
            return False
        before = max(earlier[-_INPUTS:])
        after = sorted(islice(self._of(self._later(at)), _NEIGHBOURS))
        gone = min(self[at] / _HEALED, max(_NOISE, _STANDS_OUT * before))
        # One of them may be a lookalike too: K after Q.
        return bool(after) and (float(np.median(after)) < gone or after[-2:][0] < 2 * before)

    def _agrees(self, at: int, fault: float) -> bool:
        """Whether a pair's error is far below a fault's, or below it and that of its inputs."""
        if _STANDS_OUT * self[at] < fault:
            return True
        before = max(self._of(range(max(0, at - _INPUTS), at)), default=0.0)
        return 2 * self[at] < fault and self[at] < _AS_NOISY * before

    def feeds_layers(self, at: int) -> bool:
        later = (self._layer(other) for other in range(at + 1, len(self.pairs)))
        return self._pool.in_order and any(layer is not None for layer in later)

    def _later(self, at: int) -> Iterable[int]:
        """Without an order of execution, only another layer is known to come later."""
        following, layer = range(at + 1, len(self.pairs)), self._layer(at)
        if replay := self._pool.ref.dump.replay:  # an error ends where the port's tensor is taken
            name, points = self.pairs[at].ref.name, replay.points
            made = ((other, points.get(self.pairs[other].ref.name)) for other in following)
            if reached := [other for other, point in made if point and name in point.passed]:
                return reached
        if self._pool.in_order or layer is None:
            return following
        return (other for other in following if self._layer(other) != layer)

    def _layer(self, at: int) -> int | None:
        return self._pool.nodes(self.pairs[at])[0].layer

    def _of(self, places: Iterable[int]) -> Iterator[float]:
        kept = (at for at in places if at not in self.dropped)
        return (self[at] for at in kept if not self._pool.is_summary(self.pairs[at]))


def _is_residual_sum(pool: Pool, pair: Pair) -> bool:
    """Whether one is the other plus an earlier tensor. While that is small, the two are alike."""
    if pair.recipe or squeezed(pair.ref.shape) != squeezed(pair.test.shape):
        return False

    def values(tensor: Tensor) -> Floats:
        return sampled(reshape(tensor, pair.ref.shape), sample_box(pair.ref.shape))

    with np.errstate(all="ignore"):
        gap = values(pair.test) - values(pair.ref)
        for side, node, added in zip(pool.sides, pool.nodes(pair), (-gap, gap), strict=True):
            earlier = (n.tensor for n in side.run.nodes[max(0, node.place - _BRANCH) : node.place])
            left = (added - values(one) for one in earlier if one.shape == node.tensor.shape)
            if any(np.linalg.norm(rest) < ALIKE * np.linalg.norm(gap) for rest in left):
                return True
    return False


def _has_rival(pool: Pool, pair: Pair) -> bool:
    """Whether an unpaired neighbour of one tensor is like the other tensor too."""
    ours, theirs = pool.nodes(pair)
    rivals = [(ref.tensor, pair.test) for ref in _around(pool.ref, ours)]
    rivals += [(pair.ref, test.tensor) for test in _around(pool.test, theirs)]
    return any(a.size == b.size and could_be_spoiled(a, b) for a, b in rivals)


def _around(side: Side, node: Node) -> Iterator[Node]:
    nodes, at = side.run.nodes, node.place
    for way in nodes[max(0, at - _NEIGHBOURS) : at][::-1], nodes[at + 1 : at + 1 + _NEIGHBOURS]:
        free = takewhile(lambda other: other.name in side.free, way)
        yield from (other for other in free if other.name not in side.copies)
