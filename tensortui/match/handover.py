"""For a replay: the port's values for each tensor of the reference, laid out like it."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Shape, whole
from tensortui.core.dtypes import Array, is_integer
from tensortui.core.dump import Dump
from tensortui.core.tensor import Rounding, Tensor
from tensortui.core.views import select
from tensortui.match import rotary
from tensortui.match.alignment import align, all_layouts, sample_distance
from tensortui.match.layouts import Aligned, transposes
from tensortui.match.likeness import ALIKE
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.match.vote import vote
from tensortui.run.generation import TokenAxis

_NOISE = 0.03  # below this distance, one layer's word is as good as another's


class Handover(NamedTuple):
    """For one dumped tensor of the reference. The port may have only some of its rows."""

    test: str
    layout: str | None  # unless it is the plainest
    sliced: bool
    values: Tensor
    shape: Shape  # of the reference's tensor, with the axes of the values
    where: tuple[slice | Array, ...]

    @property
    def is_whole(self) -> bool:
        return self.values.size == prod(self.shape)


def handovers(plan: Plan) -> dict[str, Handover]:
    """By the name of the reference's dump. Reads samples."""
    pairs = [pair for pair in plan.pairs if _has_all_values(pair)]
    kinds = [plan.runs[0][pair.ref.name].kind for pair in pairs]
    layouts = vote((kind, *_ballot(pair)) for kind, pair in zip(kinds, pairs, strict=True))
    found: dict[str, Handover] = {}
    for kind, pair in zip(kinds, pairs, strict=True):
        # Only what follows shows that a layout is meant, and nothing follows the last tensor.
        layout = layouts[kind] if pair is not plan.pairs[-1] else pair.layout
        pair = _past_the_fork(pair, plan)
        aligned = layout and all_layouts(pair.ref, pair.test).get(layout)
        if not aligned:
            aligned, layout = align(pair.ref, pair.test), None
        if not aligned.misfit and pair.ref.size:
            found |= dict(_by_dump(pair, aligned, layout, plan.runs[0].dump))
    return found


def improved(old: dict[str, Handover], new: dict[str, Handover]) -> dict[str, Handover] | None:
    """None if the new ones change nothing. An old one stays unless they give its tensor away.

    Pairing gives up a tensor that is wrong while all after it agree, as any fault is in a replay.
    """
    if all(name in old and old[name][:2] == handover[:2] for name, handover in new.items()):
        return None
    taken = {handover.test for handover in new.values() if not handover.sliced}
    return {name: handover for name, handover in old.items() if handover.test not in taken} | new


def joined_names(plan: Plan) -> dict[str, str]:
    """The name under which each step's dump is compared."""
    timelines = plan.generation and plan.generation.timelines
    series = timelines.ref.series.values() if timelines else ()
    return {piece.tensor.name: one.name for one in series for piece in one.pieces}


def _has_all_values(pair: Pair) -> bool:
    """A log has rounded them and left most out. Ids and codes are not what the model goes on."""
    floats = not any(is_integer(side.source.dtype) for side in (pair.ref, pair.test))
    return floats and pair.test.source.complete and pair.test.rounding == Rounding()


def _ballot(pair: Pair) -> tuple[str | None, float]:
    if pair.layout:
        return pair.layout, 1.0
    best = align(pair.ref, pair.test)
    apart = sample_distance(best)
    if apart > ALIKE and not best.misfit:
        for other in filter(None, [rotary.detected(best), *transposes(pair.ref, pair.test)]):
            if (distance := sample_distance(other)) < apart / 2:
                best, apart = other, distance
    moved = {rotary.STEP, "transpose"} & {*best.steps}
    return best.layout if moved else None, 1 / (min(apart, 2) + _NOISE) ** 2


def _past_the_fork(pair: Pair, plan: Plan) -> Pair:
    """Once it is handed the port's logits, a reference that chooses its tokens follows the port."""
    timelines = plan.generation and plan.generation.timelines
    if not (timelines and timelines.fork and pair.tokens and pair.tokens.series):
        return pair
    sides = zip((timelines.ref, timelines.test), pair.members, strict=True)
    members = [[side.series[name] for name in names] for side, names in sides]
    positions = members[0][0].positions
    for one in members[1]:
        positions = np.intersect1d(positions, one.positions)
    full = pair.within(*(Dump("", {s.name: s.at(positions) for s in own}) for own in members))
    return replace(full, tokens=TokenAxis(pair.tokens.axis, positions, pair.tokens.series))


def _by_dump(
    pair: Pair, aligned: Aligned, layout: str | None, ref: Dump
) -> Iterator[tuple[str, Handover]]:
    def handover(values: Tensor, shape: Shape, where: tuple[slice | Array, ...]) -> Handover:
        return Handover(pair.test.name, layout, bool(pair.recipe), values, shape, where)

    if not (pair.tokens and pair.tokens.series):
        if pair.ref.size == ref[pair.ref.name].size:
            corner = aligned.ref_index((0,) * pair.ref.ndim)
            part = (slice(at, at + n) for at, n in zip(corner, aligned.ref.shape, strict=True))
            yield pair.ref.name, handover(aligned.test, pair.ref.shape, tuple(part))
        return
    axis, positions, (series, _) = pair.tokens.axis, pair.tokens.positions, pair.tokens.series
    if aligned.ref.shape != series.shape(len(positions)):
        return
    box = list(whole(aligned.ref.shape))
    for tensor, span in series.pieces:
        box[axis] = rows = range(*np.searchsorted(positions, [span.start, span.stop]).tolist())
        if rows:
            where: tuple[slice | Array, ...] = (slice(None),) * axis
            where += (positions[rows.start : rows.stop] - span.start,)
            values = select(aligned.test, tuple(box))
            yield tensor.name, handover(values, series.shape(len(span)), where)
