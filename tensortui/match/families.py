"""Name templates that stand for the same tensor in every layer.

Layers vote, and the winner holds for all of them: so tensors after a bug are paired, and two
that are swapped in one layer stay a bug.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

from tensortui.match.likeness import ALIKE, RELATED, Edge
from tensortui.run.names import Template

Templates = Mapping[str, Template]
_WORD = re.compile(r"[a-z]{2,}")
_TIED, _CLEAR = 0.02, 0.3  # the weight of a vote, by its margin over the runner-up
_HALF = 0.4975  # a tie counts as a majority, however the sums were rounded


class Family(NamedTuple):
    ref: str
    test: str
    offset: int  # the test's layer number minus the reference's


def elect(edges: Iterable[Edge], refs: Templates, tests: Templates) -> dict[Family, int]:
    """The families that most of their members voted for, and by how many layers."""
    weight: defaultdict[Family, float] = defaultdict(float)
    votes: Counter[Family] = Counter()
    cast: defaultdict[tuple[str, str], float] = defaultdict(float)
    sure = set()
    for edge in edges:
        ours, theirs = refs[edge.ref.name], tests[edge.test.name]
        # A distant or narrow vote counts for less, but the best alone cannot outvote the others.
        margin = 1 - edge.distance / max(edge.runner_up, 1e-9)
        worth = (RELATED - edge.distance / 2) * min(_CLEAR, margin + _TIED)
        cast["ref", ours.pattern] += worth
        cast["test", theirs.pattern] += worth
        if ours.layer is not None and theirs.layer is not None:
            family = Family(ours.pattern, theirs.pattern, theirs.layer - ours.layer)
            weight[family] += worth
            votes[family] += 1
            if votes[family] > 1 or (edge.distance < 2 * ALIKE and not family.offset):
                sure.add(family)

    elected: dict[Family, int] = {}
    taken: set[tuple[str, str]] = set()
    for family in sorted(weight, key=weight.__getitem__, reverse=True):
        members = {("ref", family.ref), ("test", family.test)}
        majority = weight[family] > _HALF * max(cast[member] for member in members)
        if majority and not members & taken and family in sure:
            elected[family] = votes[family]
            taken |= members
    return elected


def words(name: str) -> set[str]:
    return set(_WORD.findall(name.lower()))


def crossed(families: Iterable[Family]) -> list[tuple[Family, Family]]:
    """Couples whose names say that the values are swapped: `gate` went to `up`, `up` to `gate`."""

    def shared(ref: str, rival: str, test: str) -> bool:
        own, rivals, theirs = map(words, (ref, rival, test))
        return bool((own - rivals) & theirs)

    return [
        (a, b)
        for a, b in combinations(families, 2)
        if a.offset == b.offset
        and (shared(a.ref, b.ref, b.test) and shared(b.ref, a.ref, a.test))
        and not (shared(a.ref, b.ref, a.test) or shared(b.ref, a.ref, b.test))
    ]
