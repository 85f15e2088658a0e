"""The joins for one pair: shapes decide, then values."""

import math
from itertools import product, zip_longest
from typing import NamedTuple

from tensortui.core.joins import REPLICATED, STACK, SUM, Join
from tensortui.core.shards import checked_join, join_shares, joined_source, possible_joins
from tensortui.core.tensor import Tensor
from tensortui.core.views import squeezed
from tensortui.match.alignment import CLEARLY_BETTER, align, sample_distance
from tensortui.match.layouts import same_axes
from tensortui.match.replicas import (
    has_signal,
    look_replicated,
    only_sums_agree,
    replicas_or_terms,
)

Sides = tuple[Tensor, Tensor]
Joins = tuple[Join | None, ...]  # the reference's and the test's; None for a side without ranks

_SAME_SHAPE, _SPLIT_AXES, _SAME_SIZE, _OTHER_LENGTH, _OTHER_SIZE = range(5)


class ChosenJoins(NamedTuple):
    joins: Joins
    why: str
    sure: bool = True


def rejoined(tensor: Tensor, join: Join | None, why: str = "") -> Tensor:
    """Replicas are read from the first rank. Measuring the pair checks the others."""
    source = joined_source(tensor)
    if source is None or join is None:
        return tensor
    first = next(iter(source.shares)) if join == REPLICATED else None
    return join_shares(source.shares, join, why, first)


def applied(sides: Sides, joins: Joins, why: str = "") -> Sides:
    return rejoined(sides[0], joins[0], why), rejoined(sides[1], joins[1], why)


def choose(sides: Sides, declared: Join | None) -> ChosenJoins:
    """Reads bounded samples. Raises ReadError."""
    if declared:
        sources = map(joined_source, sides)
        checked = tuple(checked_join(s.shares, declared) if s else None for s in sources)
        return ChosenJoins(checked, "declared")
    choice = _sharded_alike(sides) or _best_fit(sides, list(product(*map(_options, sides))))
    for side in 1, 0:
        source = joined_source(sides[side])
        # `choice` has a sum wherever the shares keep their shape and are not equal.
        if source and choice.joins[side] == SUM and choice.joins[1 - side] != SUM:
            found = replicas_or_terms(source.shares, applied(sides, choice.joins)[1 - side])
            joins = (*choice.joins[:side], found.join, *choice.joins[side + 1 :])
            choice = ChosenJoins(joins, found.why, found.sure)
            break
    telling = all(has_signal(source.shares) for source in map(joined_source, sides) if source)
    return choice._replace(sure=choice.sure and telling)


def _options(tensor: Tensor) -> list[Join | None]:
    source = joined_source(tensor)
    if source is None:
        return [None]
    possible = possible_joins(source.shares)
    concats: list[Join | None] = [join for join in reversed(possible) if join.kind == "concat"]
    if REPLICATED not in possible:
        return concats
    return [REPLICATED if look_replicated(source.shares) else SUM, *concats]


def _sharded_alike(sides: Sides) -> ChosenJoins | None:
    """With equal shares on equally many ranks, every join fits."""
    ours, theirs = map(joined_source, sides)
    if not (ours and theirs and STACK in possible_joins(ours.shares)):
        return None
    shapes = [[squeezed(share.shape) for share in s.shares.values()] for s in (ours, theirs)]
    if shapes[0] != shapes[1]:
        return None
    joins = _options(sides[0])[0], _options(sides[1])[0]
    if REPLICATED in joins:
        return ChosenJoins(joins, "the shares are equal in a sample")
    if only_sums_agree(ours.shares, theirs.shares):
        return ChosenJoins(joins, "only the sums agree")
    return ChosenJoins((STACK, STACK), "both runs are sharded alike", sure=False)


def _best_fit(sides: Sides, options: list[Joins]) -> ChosenJoins:
    fits = {joins: _fit(*applied(sides, joins)) for joins in options}
    best = min(fits.values())
    if best == _SPLIT_AXES:  # chance, perhaps, where the true join needs a transpose
        best = _SAME_SIZE
    options = sorted((joins for joins in options if fits[joins] <= best), key=fits.__getitem__)
    if len(options) == 1 or (best > _SAME_SIZE and set(options[0]) <= {None, REPLICATED}):
        equal = REPLICATED in options[0]
        return ChosenJoins(
            options[0], "the shares are equal in a sample" if equal else "by the shapes"
        )
    distances = [sample_distance(align(*applied(sides, joins))) for joins in options]
    least, runner_up = sorted(distances)[:2]
    if least == math.inf:  # nothing aligns, and the last axis is the one that is usually cut
        return ChosenJoins(options[best > _SAME_SIZE], "a guess", sure=False)
    clear = least < CLEARLY_BETTER * distances[0]
    sure = least < CLEARLY_BETTER * runner_up
    return ChosenJoins(options[distances.index(least) if clear else 0], "by the values", sure)


def _fit(ref: Tensor, test: Tensor) -> int:
    if ref.size != test.size:
        extents = zip_longest(ref.shape[::-1], test.shape[::-1], fillvalue=1)
        return _OTHER_LENGTH if sum(a != b for a, b in extents) == 1 else _OTHER_SIZE
    if squeezed(ref.shape) == squeezed(test.shape):
        return _SAME_SHAPE
    return _SPLIT_AXES if same_axes(ref.shape, test.shape) else _SAME_SIZE
