"""The vote across layers.

A port treats every layer alike, and a fault spoils only some. So a tensor's partner, its layout
and the join of its ranks are each decided once, for all the tensors of its kind.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

Kind = TypeVar("Kind", bound=Hashable)
Choice = TypeVar("Choice", bound=Hashable)


def vote(ballots: Iterable[tuple[Kind, Choice, float]]) -> dict[Kind, Choice]:
    """For each kind, the choice with the most weight. Of equals, the one that came first."""
    weights: defaultdict[Kind, defaultdict[Choice, float]] = defaultdict(lambda: defaultdict(float))
    for kind, choice, weight in ballots:
        weights[kind][choice] += weight
    return {kind: max(found, key=found.__getitem__) for kind, found in weights.items()}
