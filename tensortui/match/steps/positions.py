"""The plan for a generation: each tensor once, with a row for each position that both sides have.

Pairs are found on a few early tokens. That costs the same for any length, and works where a
fault makes most of the later rows unrelated.
"""

from math import prod

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.core.dump import Dump
from tensortui.core.joins import STACK
from tensortui.core.progress import Progress
from tensortui.core.settings import Settings
from tensortui.core.shards import join_of
from tensortui.core.slotted import replace
from tensortui.core.tensor import Tensor
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.match.ranks import fitted_plan
from tensortui.match.steps.accounts import accounted
from tensortui.match.steps.near_ties import near_tie
from tensortui.match.steps.one_pass import logits_of, logits_pair
from tensortui.run import forks
from tensortui.run.generation import Generation, TokenAxis
from tensortui.run.logits import Choice
from tensortui.run.series import Holds, Series, as_cache, as_foreign_cache, for_each_sequence
from tensortui.run.sharded import joined_like, over_ranks
from tensortui.run.timeline import Timeline, Timelines

_TOKENS = 4  # on which the pairs are found
_WIDE = 16  # values for each token; a loss or a sampled id has no say in which tokens those are


def plan_by_position(
    ref: Dump, test: Dump, timelines: Timelines, settings: Settings, progress: Progress
) -> Plan:
    sides = timelines.ref, timelines.test
    # A fork at 0 leaves no common start, so it does not cut the runs short.
    end = timelines.fork or min(side.length for side in sides)
    series = [_comparable(ref, *sides, end), _comparable(test, sides[1], sides[0], end)]
    early = _early_positions(series, end)
    short = [
        {name: view for name, one in own.items() if (view := _short(one, early, end))}
        for own in series
    ]
    plan = fitted_plan(_dump(ref, short[0]), _dump(test, short[1]), settings, progress)[2]
    series = [
        {name: joined_like(one, run.dump.get(name)) for name, one in own.items()}
        for own, run in zip(series, plan.runs, strict=True)
    ]
    found = {pair: _in_full(pair, series, end) for pair in plan.pairs}
    pairs = [pair for pair in found.values() if pair]

    last = logits_pair(pairs, of_tokens=True)
    logits = logits_of(last, end if timelines.fork is None else timelines.fork) if last else None
    generation = Generation(end, timelines, logits, timelines.ref.ids, timelines.fork)
    if (fork := timelines.fork) is not None:
        first = _shows_fork(found, series, fork)
        tie = near_tie(generation, pairs, first and found[first])
        if replay := ref.replay:  # made from the port's tensors, its logits choose as the port
            tie = next((Choice(*c) for c in replay.choices if c[0] == replay.near_tie), None)
        generation = replace(generation, near_tie=tie)
        if first and not tie:
            length = max(end, fork + 1)
            found[first] = _in_full(first, series, length)
            pairs = [pair for pair in found.values() if pair]
            generation = replace(generation, length=length, shows_fork=first.names)
    if not logits and all(len({*map(len, s.spans)}) == 1 and s.ids is None for s in sides):
        one_by_one = min(len(side.spans[0]) for side in sides) == 1
        generation = replace(generation, unit="step" if one_by_one else "token")

    dumps = [
        _dump(run.dump, _joined(series[side], short[side], pairs, side, end))
        for side, run in enumerate(plan.runs)
    ]
    plan = replace(plan.within(*dumps), pairs=pairs, generation=generation)
    return accounted(plan, (ref, test), series, settings, progress)


def _dump(dump: Dump, tensors: dict[str, Tensor]) -> Dump:
    return replace(dump, tensors=tensors, tokens=())


def _comparable(dump: Dump, side: Timeline, other: Timeline, end: int) -> dict[str, Series]:
    likes = other.series
    widths = {prod(one.row) for one in likes.values() if one.holds is Holds.CACHE}
    found = {
        name: as_cache(one, likes[name]) if name in likes else as_foreign_cache(one, widths)
        for name, one in side.series.items()
    }
    batch = next((s.row[0] for s in side.series.values() if s.axis and s.row[0] > 1), 1)
    found |= {n: for_each_sequence(found[n], likes[n], batch) for n in found if n in likes}
    sharded = (n for n, one in found.items() if join_of(dump[one.pieces[0].tensor.name]))
    found |= {name: side.series[name] for name in sharded} | _same_steps(side, other, end)
    return {name: over_ranks(one, dump) for name, one in found.items()}


def _same_steps(side: Timeline, other: Timeline, end: int) -> dict[str, Series]:
    """What cannot be joined is compared as it is, where the other side ran the same step."""
    theirs = {(p.tensor.name, p.positions) for own in other.irregular.values() for p in own}
    taken = {*side.series, *other.series}
    return {
        piece.tensor.name: Series(piece.tensor.name, [piece], Holds.NO_TOKENS)
        for pieces in side.irregular.values()
        for piece in pieces
        if (piece.tensor.name, piece.positions) in theirs and piece.positions.stop <= end
        if piece.tensor.name not in taken
    }


def _early_positions(series: list[dict[str, Series]], end: int) -> Array:
    """Of the prompt where possible, since a fault in the cache spoils the decode steps.

    The last layer may have only the prompt's last row, as it does in a run of one pass.
    """
    holders = np.zeros((2, end), int)
    for counts, own in zip(holders, series, strict=True):
        for one in own.values():
            if one.holds is not Holds.NO_TOKENS and prod(one.row) >= _WIDE:
                counts[one.positions[one.positions < end]] += 1
    common = np.flatnonzero(holders.sum(0) == holders.sum(0).max())
    most = (2 * holders > holders.max(1, keepdims=True)).all(0)
    before = np.flatnonzero(most[: common[0]])[: _TOKENS - 1]
    return np.append(before, common[0]) if len(before) else common[:_TOKENS]


def _short(series: Series, early: Array, end: int) -> Tensor | None:
    if series.holds is Holds.NO_TOKENS:
        return series.whole()
    own = series.positions[series.positions < end]
    if (held := np.isin(early, own)).any():
        return series.at(early if held[:-1].any() else early[-1:])
    return series.at(own[:_TOKENS]) if len(own) else None


def _in_full(pair: Pair, series: list[dict[str, Series]], end: int) -> Pair | None:
    """None if the two have no row in common."""
    members = [
        [own[name] for name in names] for own, names in zip(series, pair.members, strict=True)
    ]
    every = [*members[0], *members[1]]
    ours, theirs = members[0][0], members[1][0]
    if prod(ours.row) != prod(theirs.row) and (ours.square or theirs.square) and not pair.recipe:
        return None
    positions = np.arange(end)
    for one in every:
        positions = np.intersect1d(positions, one.positions, assume_unique=True)
    if len(positions) and all(one.holds is not Holds.NO_TOKENS for one in every):
        pair = pair.within(*(Dump("", {s.name: s.at(positions) for s in own}) for own in members))
        axis = ours.axis + (join_of(pair.ref) == str(STACK))
        return replace(pair, tokens=TokenAxis(axis, positions, (ours, theirs)))
    # An encoder's output is the same in every step, and may look like rows by chance.
    timeless = any(one.holds is Holds.NO_TOKENS for one in every)
    same_size = ours.whole().size == theirs.whole().size
    if (timeless and same_size) or all(one.holds is Holds.NO_TOKENS for one in every):
        pair = pair.within(*(Dump("", {s.name: s.whole() for s in own}) for own in members))
        return replace(pair, dumped=(ours.pieces[-1].tensor.name, theirs.pieces[-1].tensor.name))
    return None


def _shows_fork(
    found: dict[Pair, Pair | None], series: list[dict[str, Series]], fork: int
) -> Pair | None:
    """The first pair with rows at the fork. It keeps them, and so is seen to differ."""
    able = [
        pair
        for pair, full in found.items()
        if full and full.tokens
        if all(own[name].piece_at(fork) for own, name in zip(series, pair.names, strict=True))
    ]
    shown = (p for p in able if forks.may_show_tokens(p.ref.name, p.ref.shape))
    return next(shown, next(iter(able), None))


def _joined(
    series: dict[str, Series], short: dict[str, Tensor], pairs: list[Pair], side: int, end: int
) -> dict[str, Tensor]:
    """A side's tensors, each with the rows of its pair, or else with all before the end."""
    rows = {name: pair.tokens for pair in pairs for name in pair.members[side]}
    tensors = {}
    for name, one in series.items():
        if one.holds is Holds.NO_TOKENS or (name in rows and rows[name] is None):
            tensors[name] = one.whole()
        elif name in short:
            paired = rows.get(name)
            tensors[name] = one.at(
                paired.positions if paired else one.positions[one.positions < end]
            )
    return tensors
