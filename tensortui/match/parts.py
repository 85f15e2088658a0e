"""Tensors that one side has in pieces: a fused QKV and its parts, or KV heads and their repeats."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate, islice, pairwise, permutations, starmap
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Shape
from tensortui.core.dtypes import Array
from tensortui.core.dump import Dump
from tensortui.core.progress import Progress
from tensortui.core.shards import join_of
from tensortui.core.slotted import replace
from tensortui.core.tensor import Tensor
from tensortui.core.views import concatenate, repeat, reshape, select, squeezed
from tensortui.match import rotary
from tensortui.match.alignment import align, all_layouts
from tensortui.match.likeness import ALIKE, could_be_spoiled, sampled_error
from tensortui.match.pair import Pair, Pool
from tensortui.match.samples import sample_box, sampled
from tensortui.match.vote import vote
from tensortui.run.nodes import Node, layer_offset

_LAYERS_TRIED = 3  # so many layers vote for a kind
_TRIES = 200  # tensors that are searched in all
_NEIGHBOURS = 10  # candidates for the parts of one tensor
_SMALLEST_HEAD = 8
_HEAD_SIZES = (16, 32, 48, 64, 80, 96, 128, 256)  # where a flat row does not show it


def columns(tensor: Tensor, start: int, stop: int, back: int = 0) -> Tensor:
    """A range of the last axis that is longer than 1, or of one `back` of those before it."""
    axis = _axes(tensor)[back]
    ranges = [range(extent) for extent in tensor.shape]
    return select(tensor, (*ranges[:axis], range(start, stop), *ranges[axis + 1 :]))


def _axes(tensor: Tensor) -> list[int]:
    """Those longer than 1, the last first."""
    return [at for at in reversed(range(tensor.ndim)) if tensor.shape[at] > 1] or [0]


class _Cut(NamedTuple):
    """Where a part lies. The fused axis has equal groups, such as heads, and each has all parts."""

    back: int  # which axis: the channels, or one before them, such as the heads
    groups: int
    start: int  # within a group
    stop: int

    def in_groups(self, whole: Tensor) -> Tensor:
        """The part, with an axis for the groups before the fused one."""
        axis, shape = _axes(whole)[self.back], whole.shape
        shape = (*shape[:axis], self.groups, shape[axis] // self.groups, *shape[axis + 1 :])
        ranges = [range(extent) for extent in shape]
        ranges[axis + 1] = range(self.start, self.stop)
        return select(reshape(whole, shape), tuple(ranges))

    def of(self, whole: Tensor) -> Tensor:
        if self.groups == 1:
            return columns(whole, self.start, self.stop, self.back)
        shape = list(whole.shape)
        shape[_axes(whole)[self.back]] = self.width
        return reshape(self.in_groups(whole), tuple(shape))

    @property
    def width(self) -> int:
        return self.groups * (self.stop - self.start)

    @property
    def words(self) -> str:
        return f" in each of {self.groups:,} groups" * (self.groups > 1)


class _Part(NamedTuple):
    kind: str
    layers: int  # its layer number minus the fused tensor's
    cut: _Cut
    layout: str


def pair_fused(pool: Pool, progress: Progress) -> None:
    """Two or three free tensors that lie side by side, or in turns, in one of the other run."""
    for at, side in enumerate(pool.sides):
        other = pool.sides[1 - at]
        ballots = [
            (whole.kind, parts, 1.0)
            for whole, near in _searched(pool, at, _has_parts, progress)
            if (parts := _parts_of(whole, near))
        ]
        for kind, parts in vote(ballots).items():
            for whole in side.kinds[kind]:
                nodes = [_like(other.kinds[part.kind], whole, part.layers) for part in parts]
                found = [node for node in nodes if node and node.name in other.free]
                across = _across(whole.tensor).get(parts[0].cut.back, -1)
                sizes = [across * part.cut.width for part in parts]
                fits = [node.tensor.size for node in found] == sizes
                if whole.name in side.free and fits and sum(sizes) == whole.tensor.size:
                    take = _take_slices if at else _take_joined
                    take(pool, whole.name, dict(zip((n.name for n in found), parts, strict=True)))


def _searched(
    pool: Pool, at: int, possible: Callable[[Tensor, list[Node]], bool], progress: Progress
) -> Iterator[tuple[Node, list[Node]]]:
    """Free tensors of one side, each with the other side's free ones from about its place."""
    side, other = pool.sides[at], pool.sides[1 - at]
    if not (side.free and other.free):
        return
    anchors = [pool.places(pair) for pair in pool.anchors()]
    tried: Counter[str] = Counter()
    passed = 0
    for node in side.candidates():
        while passed < len(anchors) and anchors[passed][at] < node.place:
            passed += 1
        if tried[node.kind] == _LAYERS_TRIED or node.name in side.blank:
            continue
        if pool.in_order:
            start = anchors[passed - 1][1 - at] if passed else 0
            stop = anchors[passed][1 - at] if passed < len(anchors) else len(other.dump)
            near = other.candidates(start, min(stop, start + 8 * _NEIGHBOURS))
        else:
            near = [n for n in other.layers.get(node.layer, [])[:200] if n.name in other.free]
        near = [n for n in near if n.tensor.size < node.tensor.size][:_NEIGHBOURS]
        tried[node.kind] += node.layer is not None
        if possible(node.tensor, near):
            progress.advance(0)
            yield node, near
            tried[""] += 1
            if tried[""] == _TRIES:
                return


def _like(nodes: list[Node], whole: Node, layers: int) -> Node | None:
    if whole.layer is None or nodes[0].layer is None:
        return nodes[0]
    return next((node for node in nodes if node.layer == whole.layer + layers), None)


def _across(tensor: Tensor) -> dict[int, int]:
    """For each axis that may be fused, the elements at one index. Of a matrix, only the last."""
    extents = squeezed(tensor.shape)[::-1]
    fused = extents if len(extents) > 2 else extents[:1]
    return {back: tensor.size // extent for back, extent in enumerate(fused) if extent}


def _tilings(whole: Tensor, back: int, near: list[Node]) -> Iterator[tuple[Node, ...]]:
    rows = _across(whole)[back]
    least = rows * (1 if back else _SMALLEST_HEAD)
    near = [n for n in near if n.tensor.size >= least and not n.tensor.size % rows]
    for count in 2, 3:
        for nodes in permutations(near, count):
            if sum(node.tensor.size for node in nodes) == whole.size:
                yield nodes


def _has_parts(whole: Tensor, near: list[Node]) -> bool:
    return any(any(_tilings(whole, back, near)) for back in _across(whole))


def _parts_of(whole: Node, near: list[Node]) -> tuple[_Part, ...] | None:
    found = (_parts_along(whole, back, near) for back in _across(whole.tensor))
    return next(filter(None, found), None)


def _parts_along(whole: Node, back: int, near: list[Node]) -> tuple[_Part, ...] | None:
    """One of the parts may be wrong: the others, and its size, then show where it belongs."""
    rows = _across(whole.tensor)[back]

    @cache
    def error(node: Node, cut: _Cut) -> float:
        return min(1.0, sampled_error(cut.of(whole.tensor), node.tensor))

    def placings(nodes: tuple[Node, ...]) -> Iterator[list[tuple[Node, _Cut]]]:
        widths = [node.tensor.size // rows for node in nodes]
        for groups in [1] if back else _group_counts(gcd(*widths)):
            bounds = pairwise(accumulate((width // groups for width in widths), initial=0))
            yield [(node, _Cut(back, groups, *at)) for node, at in zip(nodes, bounds, strict=True)]

    def part(node: Node, cut: _Cut) -> _Part:
        aligned = align(cut.of(whole.tensor), node.tensor)
        layout = (rotary.detected(aligned) or aligned).layout
        return _Part(node.kind, layer_offset(whole, node) or 0, cut, layout)

    def is_enough(placed: list[tuple[Node, _Cut]]) -> bool:
        # Along an outer axis, one right part proves nothing: it may be a batch's first sequence.
        spare = len(placed) - max(len(placed) - 1, 2 if back else 1)
        wrong = (each for each in placed if error(*each) > ALIKE)
        return not any(islice(wrong, spare, None))  # which stops reading at one too many

    def misfit(placed: list[tuple[Node, _Cut]]) -> tuple[float, float, float]:
        """NaNs add no error, so a wrong cut could hide those of one part among the others."""
        errors = np.array(list(starmap(error, placed)))
        pieces = (cut.of(whole.tensor) for _, cut in placed)
        with_nan = sum(np.isnan(sampled(p, sample_box(p.shape))).any() for p in pieces)
        return (errors > ALIKE).mean(), with_nan / len(placed), errors.mean()

    found = (placed for nodes in _tilings(whole.tensor, back, near) for placed in placings(nodes))
    best = min(filter(is_enough, found), key=misfit, default=[])
    return tuple(starmap(part, best)) or None


def _group_counts(width: int) -> list[int]:
    """Parts of this width lie whole, or take turns by heads or by single columns."""
    heads = range(_SMALLEST_HEAD, _HEAD_SIZES[-1] + 1, _SMALLEST_HEAD)
    return sorted({1, *(width // head for head in (1, *heads) if not width % head)})


def _take_slices(pool: Pool, whole: str, parts: dict[str, _Part]) -> None:
    for name, (_, _, cut, _) in parts.items():
        recipe = partial(_sliced, name, whole, cut)
        why = f"its values are {'slices' if cut.back else 'columns'} {cut.start}:{cut.stop}"
        why += f"{cut.words} of {whole}"
        pool.add(Pair(*recipe(pool.ref.dump, pool.test.dump), "content", why, recipe=recipe))


def _sliced(name: str, whole: str, cut: _Cut, ref: Dump, test: Dump) -> tuple[Tensor, Tensor]:
    return ref[name], cut.of(test[whole])


def _take_joined(pool: Pool, whole: str, parts: dict[str, _Part]) -> None:
    recipe, cuts = partial(_joined, whole, parts), [part.cut for part in parts.values()]
    why = f"its values are those of {', '.join(parts)}, side by side{cuts[0].words}"
    pair = Pair(*recipe(pool.ref.dump, pool.test.dump), "content", why, recipe=recipe)
    pool.add(replace(pair, joined=tuple(parts)[1:], part_at=partial(_part_at, cuts)))


def _joined(whole: str, parts: dict[str, _Part], ref: Dump, test: Dump) -> tuple[Tensor, Tensor]:
    fused = ref[whole]

    def laid_over(tensor: Tensor, part: _Part) -> Tensor:
        piece = part.cut.of(fused)
        aligned = all_layouts(piece, tensor).get(part.layout) or align(piece, tensor)
        grouped = part.cut.in_groups(fused) if part.cut.groups > 1 else piece
        return reshape(aligned.test, grouped.shape)

    pieces = [laid_over(test[name], part) for name, part in parts.items()]
    [axis] = {_axes(fused)[part.cut.back] + (part.cut.groups > 1) for part in parts.values()}
    return fused, reshape(concatenate(pieces, axis), fused.shape)


def _part_at(cuts: list[_Cut], whole: Tensor, flat: Array) -> Array:
    inner = prod(whole.shape[_axes(whole)[cuts[0].back] + 1 :])
    stops = [cut.stop for cut in cuts]
    return np.asarray(np.searchsorted(stops, flat // inner % stops[-1], side="right"))


class _Repeat(NamedTuple):
    side: int  # the one that has the repeats
    times: int
    axis: int  # of the heads, counted from the end
    head: int  # their length along it


def pair_repeated(pool: Pool, progress: Progress) -> None:
    """Under grouped-query attention one side may dump K and V with each head repeated."""
    found: list[tuple[tuple[Node, Node], _Repeat]] = []
    unlike = (pair for pair in pool.pairs if pair.ref.shape != pair.test.shape)
    named = [p for p in unlike if p.ref.size != p.test.size and not (p.recipe or p.layout)]
    misfits = {pool.nodes(pair): pair for pair in named if align(pair.ref, pair.test).misfit}
    tried: Counter[str] = Counter()
    for ref, test in misfits:
        tried[ref.kind] += 1
        if tried[ref.kind] <= _LAYERS_TRIED and (how := _repeat_of(ref.tensor, test.tensor)):
            found.append(((ref, test), how))
    for at in 0, 1:
        for large, near in _searched(pool, at, _has_divisor, progress):
            couples = [(small, large) if at else (large, small) for small in near]
            repeats = ((c, _repeat_of(c[0].tensor, c[1].tensor)) for c in couples)
            found += [(couple, how) for couple, how in repeats if how][-1:]
    examples = {(ref.kind, test.kind): (ref, test) for (ref, test), _ in found}
    replaced = set()
    for kinds, how in vote(((a.kind, b.kind), how, 1.0) for (a, b), how in found).items():
        sizes = [node.tensor.shape for node in examples[kinds]]
        for ref, test in pool.in_each_layer(*examples[kinds]):
            old = misfits.get((ref, test))
            free = ref.name in pool.ref.free and test.name in pool.test.free
            if (old or free) and [ref.tensor.shape, test.tensor.shape] == sizes:
                recipe = partial(_repeated, (ref.name, test.name), how)
                why = f"the {('reference', 'test')[how.side]} repeats each head {how.times} times"
                views = recipe(pool.ref.dump, pool.test.dump)
                pool.add(Pair(*views, old.paired_by if old else "content", why, recipe=recipe))
                replaced.add(old)
    pool.pairs = [pair for pair in pool.pairs if pair not in replaced]


def _has_divisor(large: Tensor, near: list[Node]) -> bool:
    return any(node.tensor.size and not large.size % node.tensor.size for node in near)


def _repeat_of(ref: Tensor, test: Tensor) -> _Repeat | None:
    if join_of(ref) or join_of(test):  # replicas on several ranks are no heads
        return None
    side = int(test.size > ref.size)
    large, small = (test, ref) if side else (ref, test)
    if not small.size or large.size % small.size or not large.ndim:
        return None
    times, shape = large.size // small.size, large.shape
    heads = [(axis, 1) for axis in range(-2, -large.ndim - 1, -1) if len(squeezed(shape)) > 2]
    for axis, head in heads + [(-1, head) for head in _HEAD_SIZES]:
        if shape[axis] % (times * head) or shape[-1] < _SMALLEST_HEAD:
            continue
        how = _Repeat(side, times, axis, head)
        first, others = _one_of_each(large, how, 0), range(1, times)
        if any(sampled_error(first, _one_of_each(large, how, at)) for at in others):
            continue
        if sampled_error(first, small) > ALIKE:
            continue
        if could_be_spoiled(first, small, or_blank=False):  # zeros are repeats of any other zeros
            return how
    return None


def _grouped(shape: Shape, how: _Repeat) -> tuple[int, int]:
    """How many groups of equal heads there are, and the elements of one head."""
    inner = how.head * prod(shape[len(shape) + how.axis + 1 :])
    return prod(shape) // (how.times * inner), inner


def _one_of_each(large: Tensor, how: _Repeat, at: int) -> Tensor:
    groups, inner = _grouped(large.shape, how)
    shape = list(large.shape)
    shape[how.axis] //= how.times
    heads = select(reshape(large, (groups, how.times, inner)), (range(groups), at, range(inner)))
    return reshape(heads, tuple(shape))


def _repeated(names: tuple[str, str], how: _Repeat, ref: Dump, test: Dump) -> tuple[Tensor, Tensor]:
    """The side without repeats gets them, so that every element of the other is checked."""
    sides = ref[names[0]], test[names[1]]
    large, small = sides[how.side], sides[1 - how.side]
    heads = align(_one_of_each(large, how, 0), small).test
    full = reshape(repeat(reshape(heads, _grouped(large.shape, how)), how.times), large.shape)
    return (full, large) if how.side else (large, full)
