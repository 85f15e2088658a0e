"""The results of the two runs. They are paired even if they have nothing in common."""

import math
from collections import Counter, defaultdict
from itertools import product

import numpy as np

from tensortui.core.dtypes import is_integer, widen
from tensortui.core.names import base_name, natural_key
from tensortui.core.progress import Progress
from tensortui.core.source import NoValues
from tensortui.core.tensor import Tensor
from tensortui.match.alignment import align
from tensortui.match.by_place import Gaps
from tensortui.match.likeness import correlation
from tensortui.match.padding import USUAL_PADDING, without_padding
from tensortui.match.pair import Pair, Pool, Side
from tensortui.match.probes import fit, row_length
from tensortui.run.logits import named_logits
from tensortui.run.names import words
from tensortui.run.nodes import Node

_HEADS = 4  # without layers, so many last pairs may be outputs
_MOST_IDS = 64  # more whole numbers than this, in the size of an output, may be that output
_LIKE, _RELATED = 0.1, 0.5  # correlations
_MOST = 8  # candidates whose values are read
_ADVICE = "; if they are meant to differ, list one under `unpaired` in the config"


def outputs_of(side: Side) -> list[Node]:
    """As recorded, or else the last tensor. An alias stands for its original."""
    nodes = side.run.nodes
    recorded = [side.run[side.copies.get(n.name, n.name)] for n in nodes if n.tensor.output]
    if found := {node.name: node for node in recorded if not side.is_summary(node)}:
        return list(found.values())
    if not side.run.in_order or any(node.tensor.weight for node in nodes):
        return []
    real = (n for n in reversed(nodes) if n.name not in side.copies and not side.is_summary(n))
    return [last] if (last := next(real, None)) else []


def after_last_pair(pool: Pool) -> list[int]:
    """For each side, the first place after the last pair that is no summary."""
    pairs = pool.anchors() if pool.in_order else [p for p in pool.pairs if not pool.is_summary(p)]
    places = [(-1, -1), *map(pool.places, pairs)]
    return [max(side) + 1 for side in zip(*places, strict=True)]


def pair_recorded_outputs(pool: Pool) -> None:
    if all(map(_records_outputs, pool.sides)):
        refs, tests = map(outputs_of, pool.sides)
        _pair_by_size(pool, refs, tests, "each is recorded as its run's output")


def pair_outputs(pool: Pool, gaps: Gaps) -> None:
    if not pool.pairs or any(pair.of_weights for pair in pool.pairs):
        return
    if not pool.in_order or _listed_by_name(pool):
        _pair_without_order(pool)
    if pool.in_order:
        _pair_in_order(pool, gaps)
    _pair_logits(pool)


def _pair_logits(pool: Pool) -> None:
    """What both sides call logits is compared, however the vocabularies differ."""
    named = [[n for n in side.run.nodes if named_logits(n.name)] for side in pool.sides]
    for side, nodes in zip(pool.sides, named, strict=True):
        if not nodes or any(node.name not in side.free for node in nodes):
            return
    ref, test = (max(nodes, key=lambda node: node.tensor.size) for nodes in named)
    if _has_values(ref) and _has_values(test) and (pair := _as_outputs(pool, ref, test, math.inf)):
        pool.outputs.add(pool.add(pair))


def _pair_in_order(pool: Pool, gaps: Gaps) -> None:
    anchors = pool.anchors()
    while pair := _last_pair(pool, gaps):
        pool.outputs.add(pair)
        gaps.fill(anchors[-1] if anchors else None, pair, [pair])
        if not pool.is_summary(pair):  # or else the output lies before it
            break
    if any(map(_records_outputs, pool.sides)):  # these need not come last
        refs, tests = (outputs_of(side) for side in pool.sides)
        _pair_by_size(pool, refs, tests, "each is its run's output")
    _pair_other_heads(pool)


def _pair_other_heads(pool: Pool) -> None:
    """A model may have several outputs, and a right one says nothing about those before it.

    After the layers, two tensors of one size are the same head if they alone have some word in
    their names, if the test's is blank, or if they have a shape that no layer has.
    """
    anchors = pool.anchors()
    body = [pair for pair in anchors if pool.nodes(pair)[0].layer is not None]
    body = body or anchors[:-_HEADS] or anchors[:1]
    starts = pool.places(body[-1]) if body else (-1, -1)
    refs, tests = (
        [node for node in side.candidates(start + 1) if _is_array(node) and _has_values(node)]
        for side, start in zip(pool.sides, starts, strict=True)
    )
    placed = [p for p in pool.pairs if p.paired_by == "position" and pool.places(p) > starts]
    couples = _of_one_size([(a, b) for a in refs[-_MOST:] for b in tests[-_MOST:]])
    if not (placed or couples):
        return
    users = Counter(word for side in pool.sides for kind in side.kinds for word in words(kind))
    usual = _sizes_in_layers(pool)

    def same_head(ref: Node, test: Node) -> bool:
        if ref.layer is not None or test.layer is not None or ref.name in pool.ref.blank:
            return False
        if usual and _is_own(ref, usual) and not correlation(ref.tensor, test.tensor) > _RELATED:
            return True  # a related one may be the same head before its bias or its activation
        shared = words(ref.name) & words(test.name)
        return test.name in pool.test.blank or any(users[word] == 2 for word in shared)

    pool.outputs.update(pair for pair in placed if same_head(*pool.nodes(pair)))
    for ref, test in couples:
        if same_head(ref, test):
            _pair_by_size(pool, [ref], [test], f"each may be an output{_ADVICE}")


def _records_outputs(side: Side) -> bool:
    return any(node.tensor.output for node in side.run.nodes)


def _listed_by_name(pool: Pool) -> bool:
    """A kernel's inputs and its result, in a file that sorts them."""
    sides = (list(side.dump) for side in pool.sides)
    in_turn = all(names == sorted(names, key=natural_key) for names in sides)
    return in_turn and not pool.ref.layered and not any(pair.guessed for pair in pool.pairs)


def _pair_without_order(pool: Pool) -> None:
    """An output lies outside the layers. It has a size of its own, or follows from the last one."""
    usual = _sizes_in_layers(pool)
    refs, tests = (
        [n for n in side.candidates() if n.layer is None and _is_array(n) and _has_values(n)]
        for side in pool.sides
    )
    why = f"each may be an output{_ADVICE}"
    in_layers = {pair.ref.size for pair in pool.pairs if pool.nodes(pair)[0].layer is not None}
    ours = {node.tensor.size: node for node in refs}
    theirs = {n.tensor.size: n for n in sorted(tests, key=lambda n: n.name in pool.test.blank)}
    for size in [size for size in ours if size in theirs]:
        if size not in in_layers or theirs[size].name in pool.test.blank:
            _pair_by_size(pool, [ours[size]], [theirs[size]], why)
    paired = (pool.nodes(pair)[0] for pair in pool.pairs if not pool.is_summary(pair))
    if not usual or any(_is_own(node, usual) and node.tensor.size > max(usual) for node in paired):
        return
    own_refs, own_tests = (
        [n for n in nodes if n.name in side.free and _is_own(n, usual) and not side.holds_ids(n)]
        for side, nodes in zip(pool.sides, (refs, tests), strict=True)
    )
    if pair := _likeliest(pool, list(product(own_refs[-_MOST:], own_tests[-_MOST:]))):
        pool.outputs.add(pool.add(pair))
    refs = [n for n in refs[-_MOST:] if n.name in pool.ref.free and _lateness(pool.ref, n) > _LIKE]
    tests = [n for n in tests[-_MOST:] if refs and _lateness(pool.test, n) > -_LIKE]
    _pair_by_size(pool, refs, [node for node in tests if node.name in pool.test.free], why)


def _sizes_in_layers(pool: Pool) -> set[int]:
    """Those of the paired tensors, and of their rows."""
    tensors = [pair.ref for pair in pool.pairs if pool.nodes(pair)[0].layer is not None]
    return {size for tensor in tensors for size in (tensor.size, row_length(tensor))}


def _is_own(node: Node, usual: set[int]) -> bool:
    return usual.isdisjoint((node.tensor.size, row_length(node.tensor)))


def _lateness(side: Side, node: Node) -> float:
    """How much more it is like the last layer's tensors than like the first one's."""
    numbers = [number for number in side.layers if number is not None]
    if not numbers:
        return 0.0
    ends = (side.layers[end(numbers)] for end in (min, max))
    alike = ([n.tensor for n in nodes if n.tensor.size == node.tensor.size] for nodes in ends)
    first, last = (max((correlation(t, node.tensor) for t in each), default=0.0) for each in alike)
    return last - first


def _pair_by_size(pool: Pool, refs: list[Node], tests: list[Node], why: str) -> None:
    groups: defaultdict[int, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for at, nodes in enumerate((refs, tests)):
        for node in filter(_has_values, nodes):
            groups[node.tensor.size][at].append(node)
    for ours, theirs in groups.values():
        alone = len(ours) == len(theirs) == 1
        if alone and (pair := pool.take(ours[0].name, theirs[0].name, "position", why)):
            pool.outputs.add(pair)


def _has_values(node: Node) -> bool:
    return not isinstance(node.tensor.source, NoValues)


def _last_pair(pool: Pool, gaps: Gaps) -> Pair | None:
    """Pairs what one run ends with and the likeliest of what the other has after the last pair.

    An alias in the test may be an operation that was skipped. One in the reference is nothing new.
    """
    starts = after_last_pair(pool)
    refs, tests = (
        [
            node
            for node in side.run.nodes[start:]
            if node.name in side.free and node.kind not in spare and _has_values(node)
        ]
        for side, start, spare in zip(pool.sides, starts, gaps.spare, strict=True)
    )
    refs, tests = _without_ids(pool.ref, refs, tests), _without_ids(pool.test, tests, refs)
    refs = [node for node in refs if node.name not in pool.ref.copies]
    new = [node for node in tests if node.name not in pool.test.copies]
    ours, theirs = (max(reversed(side), key=_is_array, default=None) for side in (refs, new))
    ends = [(ref, theirs) for ref in refs if theirs] + [(ours, test) for test in new if ours]
    skipped = [(ours, test) for test in tests if ours]
    any_two = [(a, b) for a in refs[-_MOST:] for b in new[-_MOST:] if _is_array(a)]
    for couples in _of_one_size(ends), ends, _of_one_size(skipped), _of_one_size(any_two):
        if pair := _likeliest(pool, couples):
            return pool.add(pair)
    return None


def _likeliest(pool: Pool, couples: list[tuple[Node, Node]]) -> Pair | None:
    """The nearest of those that could be outputs. Of unrelated ones, the last."""
    pairs = [pair for ref, test in reversed(couples) if (pair := _as_outputs(pool, ref, test))]
    return min(pairs[:_MOST], key=lambda p: min(1.0, pool.error(p.ref, p.test)), default=None)


def _of_one_size(couples: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
    return [(ref, test) for ref, test in couples if ref.tensor.size == test.tensor.size]


def _without_ids(side: Side, nodes: list[Node], others: list[Node]) -> list[Node]:
    """Sampled tokens are no output. But a fault can leave whole numbers in one, such as all 1."""
    sizes = {node.tensor.size for node in others if node.tensor.size > _MOST_IDS}
    return [n for n in nodes if not (side.layered and side.holds_ids(n)) or n.tensor.size in sizes]


def _is_array(node: Node) -> bool:
    return node.tensor.size > 1


def _as_outputs(pool: Pool, ref: Node, test: Node, padding: float = USUAL_PADDING) -> Pair | None:
    """If their shapes allow it. A loss and a sampled token have one shape, but are not alike."""
    if not test.tensor.size and _is_array(ref) and ref.tensor.shape[-1] in test.tensor.shape:
        return Pair(ref.tensor, test.tensor, "position", f"the runs end with these{_ADVICE}")
    if not (_is_array(ref) and _is_array(test)):
        alike = pool.ref.holds_ids(ref) == pool.test.holds_ids(test)
        if not alike or ref.tensor.size != test.tensor.size:
            return None
    if fit(ref.tensor, test.tensor) or not align(ref.tensor, test.tensor).misfit:
        return Pair(ref.tensor, test.tensor, "position", f"the runs end with these{_ADVICE}")
    return without_padding(pool, ref.tensor, test.tensor, padding)


def is_unwritten(pool: Pool, name: str) -> bool:
    """Whether the test computes a paired result once more, and leaves it blank."""
    test, first = pool.test, base_name(name)
    if name not in test.blank or first not in test.dump or first in test.free:
        return False
    node = test.run[first]
    alike = node.tensor.shape == test.dump[name].shape and first not in test.blank
    last = not pool.in_order or node.place + 1 == after_last_pair(pool)[1]
    return alike and last and node.layer is None and not test.holds_ids(node)


def holds_nan(tensor: Tensor, progress: Progress) -> bool:
    """Or +inf, as an overflow leaves it. -inf is a mask's fill."""
    if is_integer(tensor.source.dtype):
        return False
    for box in tensor.known_boxes():
        progress.advance(0)
        block = tensor.read(box)
        if (~(widen(block.values) < np.inf) & block.known_mask()).any():
            return True
    return False
