"""Pairs by values. Tensors that are each other's nearest vote, and the winner holds in all layers.

So a faulty tensor keeps its true partner, and two that are swapped in one layer stay a bug.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.core.progress import Progress
from tensortui.core.text import counted
from tensortui.match import rotary
from tensortui.match.alignment import align, sample_distance
from tensortui.match.likeness import ALIKE, RELATED
from tensortui.match.pair import Pair, Pool
from tensortui.match.probes import FAR, Probes, fit
from tensortui.match.sequences import longest_chain
from tensortui.match.vote import vote
from tensortui.run.names import crosswise, lies_within
from tensortui.run.nodes import Node

_BATCH = 64  # references whose distances are held at once
_WINDOW = 1536  # test tensors that each is held against; it keeps the cost linear
_RIVALS = 4  # the most candidates of one tensor that are looked at more closely
_LAYERS_TRIED = 3  # in so many layers, other layouts are tried for a tensor without a match
_TIED, _CLEAR = 0.03, 0.4  # a narrower margin counts as the first, and a wider as the second
_NAMESAKE = 0.7  # the share of its error that counts for a tensor named after the reference's
_SHARE = 1 / 3  # of its kinds' ballots, for a winner to count
_SWAP_RANGE = 8  # two tensors that were swapped lie within so many pairs


class Match(NamedTuple):
    ref: Node
    test: Node
    distance: float
    margin: float  # over the runner-up: 0 for a tie, 1 if there is none


class _Family(NamedTuple):
    ref: str
    test: str
    offset: int  # the test's layer number minus the reference's


def mutual_nearest(pool: Pool, refs: Probes, tests: Probes, progress: Progress) -> list[Match]:
    """Probes give a shortlist, and the error of a larger sample decides among near ties.

    That tells a Linear's Add from its MatMul, and leaves nothing to how a machine rounds.
    """
    found = _shortlist(pool, refs, tests, progress)
    rivals: defaultdict[tuple[int, int], list[Match]] = defaultdict(list)
    for match in found:
        rivals[0, match.ref.place].append(match)
        rivals[1, match.test.place].append(match)

    def error(match: Match) -> float:
        progress.advance(0)
        ref, test = match.ref.tensor, match.test.tensor
        found = float(f"{pool.error(ref, test):.3g}") + match.distance * (ref.size != test.size)
        return found * _NAMESAKE if lies_within(test.name, ref.name) else found

    def winners() -> Iterator[Match]:
        for match in found:
            groups = rivals[0, match.ref.place], rivals[1, match.test.place]
            others = [other for group in groups for other in group if other is not match]
            if not others:
                yield match
            elif all(min(group, key=error) is match for group in groups):
                yield match._replace(margin=_margin(error(match), min(map(error, others))))

    return list(winners())


def _tie(distance: float) -> float:
    """The distance up to which probes cannot tell which of two tensors is nearer."""
    return 1.1 * distance + 0.01


def _margin(best: float, runner_up: float) -> float:
    return 1 - best / runner_up if runner_up else 0.0


def _shortlist(pool: Pool, refs: Probes, tests: Probes, progress: Progress) -> list[Match]:
    """The couples in which each is the other's nearest, as far as probes can tell."""
    # Without an order of execution, the size of the values puts both runs in much the same order.
    ref_order, test_order = (
        np.arange(len(side)) if pool.in_order else np.argsort(side.log_rms, kind="stable")
        for side in (refs, tests)
    )
    found, least = [], np.full(len(pool.test.dump), FAR)
    tried: Counter[str] = Counter()
    centre, pace = 0, _BATCH * len(tests) // max(1, len(refs))
    for start in range(0, len(refs) if len(tests) else 0, _BATCH):
        progress.advance(0)
        first = max(0, min(centre + pace - _WINDOW // 2, len(tests) - _WINDOW))
        ours = refs[ref_order[start : start + _BATCH]]
        theirs = tests[test_order[first : first + max(_WINDOW, 2 * pace)]]
        table = ours.distances(theirs)
        for at, row in enumerate(table):
            ref = pool.ref.run.nodes[ours.place[at]]
            if row.min() > ALIKE / 3 and tried[ref.kind] < _LAYERS_TRIED:
                tried[ref.kind] += 1
                for column in _nearest(ours.distances_in_any_order(at, theirs), 2 * ALIKE):
                    test = pool.test.run.nodes[theirs.place[column]]
                    row[column] = min(row[column], _in_another_layout(ref, test))
            best, second = np.partition(np.append(row, FAR), 1)[:2].tolist()
            for column in sorted(_nearest(row, min(RELATED, _tie(best)))):
                test = pool.test.run.nodes[theirs.place[column]]
                found.append(Match(ref, test, float(row[column]), _margin(best, second)))
        least[theirs.place] = np.minimum(least[theirs.place], table.min(0))
        sure = table.argmin(1)[table.min(1) < ALIKE]
        centre = first + int(np.median(sure)) if len(sure) else centre + pace
    return [match for match in found if match.distance <= _tie(least[match.test.place])]


def _nearest(distances: Array, bound: float) -> list[int]:
    near = np.flatnonzero(distances < bound)
    return list(near[np.argsort(distances[near].round(2), kind="stable")[:_RIVALS]])


def _in_another_layout(ref: Node, test: Node) -> float:
    """The distance after a transpose or the other rotary layout, if one of those fits."""
    aligned = align(ref.tensor, test.tensor)
    aligned = rotary.detected(aligned) or aligned
    return sample_distance(aligned) if {"transpose", rotary.STEP} & set(aligned.steps) else FAR


def pair_by_content(pool: Pool, matches: list[Match]) -> None:
    matches = _without_strays(pool, matches) if pool.in_order else matches
    usual: dict[str, float] = {}
    for family, voters in _elected(pool, matches).items():
        usual[family.ref] = max(match.distance for match in voters)
        why = f"{family.test} has the nearest values in {counted(len(voters), 'layer')}"
        for ref, test in pool.in_each_layer(voters[0].ref, voters[0].test):
            if fit(ref.tensor, test.tensor):
                pool.take(ref.name, test.name, "content", why)
    # Where a layer lacks the usual partner, a neighbour that is merely alike must not stand in.
    matches = [m for m in matches if m.distance <= 2 * _tie(usual.get(m.ref.kind, FAR))]
    places = [(match.ref.place, match.test.place) for match in matches]
    chain = set(longest_chain([*{*map(pool.places, pool.pairs), *places}]))
    ends = [pool.places(pair) for pair in pool.pairs if pool.in_order and pair.test.output]
    for match, place in zip(matches, places, strict=True):
        # A head that only the reference has, and its likeness to what led to the test's output.
        is_head = any(place[0] > ref and place[1] < test for ref, test in ends)
        if is_head and pool.error(match.ref.tensor, match.test.tensor) > ALIKE:
            continue
        in_step = pool.in_order and place in chain and match.margin > _CLEAR / 4
        if match.distance < ALIKE or in_step:
            pool.take(match.ref.name, match.test.name, "content", "each is the other's nearest")


def _without_strays(pool: Pool, matches: list[Match]) -> list[Match]:
    """A distant likeness counts only if it keeps the order of the pairs and the close ones."""
    close = [(match.ref.place, match.test.place) for match in matches if match.distance < ALIKE]
    close = [*{*map(pool.places, pool.pairs), *close}]
    chain = [(-1, -1), *longest_chain(close), (len(pool.ref.dump), len(pool.test.dump))]

    def in_step(match: Match) -> bool:
        at = bisect_left(chain, (match.ref.place, 0))
        return chain[at - 1][1] < match.test.place < chain[at][1]

    return [match for match in matches if match.distance < ALIKE or in_step(match)]


def _elected(pool: Pool, matches: list[Match]) -> dict[_Family, list[Match]]:
    def weight(match: Match) -> float:
        """A distant or narrow match counts for less, but no one match outvotes all others."""
        return (RELATED - match.distance / 2) * min(_CLEAR, max(_TIED, match.margin)) ** 2

    voters: defaultdict[_Family, list[Match]] = defaultdict(list)
    cast: defaultdict[tuple[int, str], float] = defaultdict(float)
    for match in matches:
        ref, test = match.ref, match.test
        cast[0, ref.kind] += weight(match)
        cast[1, test.kind] += weight(match)
        if ref.layer is not None and test.layer is not None:
            voters[_Family(ref.kind, test.kind, test.layer - ref.layer)].append(match)

    def credible(family: _Family, votes: list[Match]) -> bool:
        """After a fault in the first layer, only that layer's match can be believed."""
        starts = pool.ref.kinds[family.ref][0], pool.test.kinds[family.test][0]
        in_step = not family.offset or (pool.in_order and (votes[0].ref, votes[0].test) == starts)
        enough = sum(map(weight, votes)) > _SHARE * max(cast[0, family.ref], cast[1, family.test])
        return enough and (len(votes) > 1 or (in_step and votes[0].distance < 2 * ALIKE))

    standing = {family: votes for family, votes in voters.items() if credible(family, votes)}
    winners = vote(
        ((side, family[side]), family, weight(match))
        for family, votes in standing.items()
        for match in votes
        for side in (0, 1)
    )
    return {f: standing[f] for f in standing if winners[0, f.ref] == winners[1, f.test] == f}


def follow_names(pool: Pool) -> None:
    """Where values send `gate` to `up` and `up` to `gate`, the two are swapped: that is a bug."""
    pairs = [_namesake(pool, pair) or pair for pair in sorted(pool.pairs, key=pool.places)]
    kinds = [tuple(node.kind for node in pool.nodes(pair)) for pair in pairs]
    crossed = lru_cache(4096)(crosswise)  # every layer asks the same
    for at in range(len(pairs)):
        for other in range(at + 1, min(len(pairs), at + _SWAP_RANGE)):
            a, b = pairs[at], pairs[other]
            if a.guessed and crossed(kinds[at], kinds[other]) and _could_be_swapped(a, b):
                pairs[at], pairs[other] = _by_name(a, b), _by_name(b, a)
                kinds[at] = kinds[other] = "", ""
    pool.keep(pairs)


def _namesake(pool: Pool, pair: Pair) -> Pair | None:
    """A tensor that is wrongly transposed must not be excused by a transposed copy of it."""
    if not pair.guessed or pair.recipe or pair.ref.shape == pair.test.shape:
        return None
    place = pool.places(pair)[1]
    for node in pool.test.candidates(max(0, place - _SWAP_RANGE), place):
        named = node.tensor.shape == pair.ref.shape and lies_within(node.name, pair.ref.name)
        if named and not pool.error(node.tensor, pair.test):
            return Pair(pair.ref, node.tensor, "content", "the names and the shapes match")
    return None


def _could_be_swapped(a: Pair, b: Pair) -> bool:
    alike = a.ref.size == b.ref.size and a.test.size == b.test.size
    return alike and a.guessed and b.guessed and not (a.recipe or b.recipe)


def _by_name(ours: Pair, theirs: Pair) -> Pair:
    why = f"the names match, though the values are those of {theirs.ref.name}"
    return Pair(ours.ref, theirs.test, "content", why)
