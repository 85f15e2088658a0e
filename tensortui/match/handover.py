"""For a replay: the port's values for each tensor of the reference, laid out like it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Shape, whole
from tensortui.core.dtypes import Array, is_integer
from tensortui.core.dump import Dump
from tensortui.core.tensor import Rounding, Tensor
from tensortui.core.views import select, squeezed
from tensortui.match import rotary
from tensortui.match.alignment import align, all_layouts, sample_distance
from tensortui.match.layouts import Aligned, transposes
from tensortui.match.likeness import ALIKE, sampled_error
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.match.vote import vote
from tensortui.run.generation import TokenAxis
from tensortui.run.names import Template
from tensortui.run.nodes import Node, layer_offset
from tensortui.run.series import Holds

_NOISE = 0.03  # below this distance, every layer's vote counts the same
_SCALED = 0.5  # the error of a factor of 2, which a port may move to another operand
_UNLIKE = 0.7

Where = tuple[slice | Array, ...]


class Handover(NamedTuple):
    """For one dumped tensor of the reference. The port may have only some of its rows."""

    test: str
    layout: str | None  # unless it is the plainest
    sliced: bool
    agrees: bool  # roughly
    sure: bool  # a rule pairs them, or they or their likes agree
    values: Tensor
    shape: Shape  # of the reference's tensor, with the axes of the values
    where: Where
    position: int  # of the first token of its step

    @property
    def is_whole(self) -> bool:
        return self.values.size == prod(self.shape)


class Like(NamedTuple):
    """Two tensors that values show to be counterparts."""

    ours: Node
    theirs: Node
    weight: float  # in a vote


def handovers(plan: Plan) -> dict[str, Handover]:
    """By the name of the reference's dump. Reads samples."""
    pairs = [pair for pair in plan.pairs if _are_floats(pair)]
    nodes = [(plan.runs[0][pair.ref.name], plan.runs[1][pair.test.name]) for pair in pairs]
    fits = [_best_fit(pair) for pair in pairs]
    layouts = vote(
        (ours.kind, layout, 1 / (min(apart, 2) + _NOISE) ** 2)
        for (ours, _), (layout, apart) in zip(nodes, fits, strict=True)
    )
    alike = [
        apart < ALIKE and sampled_error(pair.ref, pair.test) < _SCALED
        for pair, (_, apart) in zip(pairs, fits, strict=True)
    ]
    vouched = {(ours.kind, theirs.kind) for ours, theirs in compress(nodes, alike)}
    found: dict[str, Handover] = {}
    for pair, (ours, theirs), agrees in zip(pairs, nodes, alike, strict=True):
        sure = pair.paired_by == "rule" or (ours.kind, theirs.kind) in vouched
        # Only what follows shows that a layout is meant, and nothing follows the last tensor.
        layout = pair.layout or (layouts[ours.kind] if pair is not plan.pairs[-1] else None)
        pair = _past_the_fork(pair, plan)
        aligned = layout and all_layouts(pair.ref, pair.test).get(layout)
        if not aligned:
            aligned, layout = align(pair.ref, pair.test), None
        if not aligned.misfit and pair.ref.size:
            handover = partial(Handover, pair.test.name, layout, bool(pair.recipe), agrees, sure)
            found |= {part[0]: handover(*part[1:]) for part in _by_dump(pair, aligned, plan)}
    return found


def better_pairs(
    plan: Plan, found: Mapping[str, Handover], likes: Iterable[Like]
) -> dict[str, str]:
    """Rules for the tensors that agree with no partner, from their likes that do."""
    ref, test = plan.runs
    agreeing = {name for name, handover in found.items() if handover.agrees}
    kept = [p for p in plan.pairs if not p.guessed or p.recipe or p.ref.name in agreeing]
    known = [*likes, *(Like(ref[p.ref.name], test[p.test.name], 1) for p in kept if not p.recipe)]

    elected = vote(
        (ours.kind, (theirs.kind, by), weight)
        for ours, theirs, weight in known
        if (by := layer_offset(ours, theirs)) in (-1, 0, 1)  # or the number counts something else
    )
    own = vote((ours.name, theirs, weight) for ours, theirs, weight in known)
    by_template = {node.template: node for node in test.nodes}
    owners = {kind: ours for ours, (kind, _) in elected.items()}

    def is_swapped(pair: Pair) -> bool:
        """It agrees with the tensor that in the other layers belongs to another."""
        ours, theirs = ref[pair.ref.name].kind, test[pair.test.name].kind
        return ours in elected and elected[ours][0] != theirs and theirs in owners

    kept = [pair for pair in kept if not pair.guessed or pair.recipe or not is_swapped(pair)]
    settled = {pair.ref.name for pair in kept}
    taken = {name for pair in kept for name in pair.members[1]}
    by_position = bool(plan.generation and plan.generation.timelines)
    rules = {}
    for ours in (node for node in ref.nodes if node.name not in settled):
        kind, by = elected.get(ours.kind, ("", 0))
        usual = (
            None if ours.layer is None else by_template.get(Template(kind, ours.layer + (by or 0)))
        )
        for theirs in filter(None, (usual, own.get(ours.name))):
            if theirs.name not in taken and (by_position or theirs.tensor.size == ours.tensor.size):
                rules[ours.name] = theirs.name
                taken.add(theirs.name)
                break
    return rules


def pairs_by_place(
    plan: Plan, handed: Mapping[str, Handover], missed: Sequence[tuple[str, str, str]]
) -> dict[str, str]:
    """Rules for the outputs that are unlike anything of the port, while what follows is wrong.

    Each comes between its module's input and the next tensor that was handed on.
    """
    ref, test = plan.runs
    partners = {pair.ref.name: test[pair.test.name].place for pair in plan.pairs}
    partners |= {name: test[h.test].place for name, h in handed.items() if h.test in test.dump}
    free, rules = set(plan.only_test), {}
    for source, name, following in reversed(missed):
        if name in partners or not (name in ref.dump and {source, following} <= partners.keys()):
            continue
        ours, between = ref[name].tensor, test.nodes[partners[source] + 1 : partners[following]]
        fitting = [
            node.tensor
            for node in between
            if node.name in free and squeezed(node.tensor.shape) == squeezed(ours.shape)
        ]
        # The last, since a bias follows its product. One that is alike was left out for a reason.
        if fitting and all(sample_distance(align(ours, each)) > _UNLIKE for each in fitting):
            rules[name] = fitting[-1].name
            free.remove(rules[name])
    return rules


def improved(old: Mapping[str, Handover], new: Mapping[str, Handover]) -> dict[str, Handover]:
    """An old one stays unless the new ones give its tensor away.

    Pairing gives up a tensor that is wrong while all after it agree, as any fault is in a replay.
    """
    taken = {handover.test for handover in new.values() if not handover.sliced}
    return {name: old[name] for name in old if old[name].test not in taken} | dict(new)


def joined_names(plan: Plan) -> dict[str, str]:
    """The name under which each step's dump is compared."""
    timelines = plan.generation and plan.generation.timelines
    series = timelines.ref.series.values() if timelines else ()
    return {piece.tensor.name: one.name for one in series for piece in one.pieces}


def has_all_values(tensor: Tensor) -> bool:
    """A log has rounded them and left most out. Ids and codes are not what the model goes on."""
    exact = tensor.source.complete and tensor.rounding == Rounding()
    return exact and not is_integer(tensor.source.dtype)


def _are_floats(pair: Pair) -> bool:
    return has_all_values(pair.test) and not is_integer(pair.ref.source.dtype)


def _best_fit(pair: Pair) -> tuple[str | None, float]:
    """The layout, unless it is the plainest, and the distance that it leaves."""
    best = align(pair.ref, pair.test, pair.layout)
    apart = sample_distance(best)
    if apart > ALIKE and not (best.misfit or pair.layout):
        for other in filter(None, [rotary.detected(best), *transposes(pair.ref, pair.test)]):
            if (distance := sample_distance(other)) < apart / 2:
                best, apart = other, distance
    return best.layout if {rotary.STEP, "transpose"} & {*best.steps} else None, apart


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
    pair: Pair, aligned: Aligned, plan: Plan
) -> Iterator[tuple[str, Tensor, Shape, Where, int]]:
    if not (pair.tokens and pair.tokens.series):
        if pair.ref.size == plan.runs[0].dump[pair.ref.name].size:
            corner = aligned.ref_index((0,) * pair.ref.ndim)
            part = (slice(at, at + n) for at, n in zip(corner, aligned.ref.shape, strict=True))
            yield pair.ref.name, aligned.test, pair.ref.shape, tuple(part), 0
        return
    axis, positions, (series, _) = pair.tokens.axis, pair.tokens.positions, pair.tokens.series
    if aligned.ref.shape != series.shape(len(positions)):
        return
    box = list(whole(aligned.ref.shape))
    # Of a cache only the last state is handed over: a bias by distance changes with each step.
    for tensor, span in series.pieces[-1:] if series.holds is Holds.CACHE else series.pieces:
        box[axis] = rows = range(*np.searchsorted(positions, [span.start, span.stop]).tolist())
        if rows:
            where: Where = (slice(None),) * axis
            where += (positions[rows.start : rows.stop] - span.start,)
            values = select(aligned.test, tuple(box))
            yield tensor.name, values, series.shape(len(span)), where, span.start
