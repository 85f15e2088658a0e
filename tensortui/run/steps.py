"""The steps of a run, which are the calls of its model: as recorded, or else from the order."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from tensortui.core.dump import BY_NAME, Dump
from tensortui.core.names import base_name
from tensortui.core.slotted import replace
from tensortui.core.tensor import Tensor

_COUNTER = re.compile(r"([A-Za-z_]+)[0-9]+( \(.*)?")  # `node_25`, `node_25 (view)`
_OPENING = 2  # names by which the start of a step is known again


class Key(NamedTuple):
    """What is the same tensor in every step."""

    name: str
    call: int  # how often the name came before in the step; negative before the loop began


class Step(NamedTuple):
    keys: tuple[Key, ...]
    tensors: list[Tensor]
    tokens: tuple[int, ...]  # that were fed, if recorded


def find_steps(dump: Dump) -> list[Step]:
    """A run without a loop has one."""
    tensors = list(dump.tensors.values())
    recorded = _recorded(tensors)
    groups = list(recorded.values()) if recorded else _inferred(tensors, dump.order != BY_NAME)
    fed = [dump.tokens[step] if step < len(dump.tokens) else () for step in recorded]
    return list(map(Step, _keys(groups), groups, fed or [()] * len(groups)))


def with_steps(dump: Dump, steps: list[Step]) -> Dump:
    """Its tensors get the steps that were inferred, so that they can be named and shown by step."""
    if len(steps) < 2 or steps[-1].tensors[0].step is not None or len(steps[-1].keys) < 2:
        return dump
    numbers = {tensor.name: at for at, step in enumerate(steps) for tensor in step.tensors}
    return replace(dump, tensors={name: replace(dump[name], step=numbers[name]) for name in dump})


def _recorded(tensors: list[Tensor]) -> dict[int, list[Tensor]]:
    if all(tensor.step is None for tensor in tensors):
        return {}
    steps, step = defaultdict(list), 0
    for tensor in tensors:
        step = step if tensor.step is None else tensor.step
        steps[step].append(tensor)
    return dict(sorted(steps.items()))


def _inferred(tensors: list[Tensor], in_order: bool) -> list[list[Tensor]]:
    """Most names occur once in each step, and the first of those begins it."""
    names = [base_name(tensor.name) for tensor in tensors]
    counts = Counter(names)
    if len(counts) == len(names):
        return [tensors]
    usual = Counter(count for name, count in counts.items() if not _COUNTER.fullmatch(name))
    steps = max(usual or Counter(counts.values()), key=lambda n: (usual[n], n), default=0)
    if steps < 2 or any(tensor.nameless or tensor.weight for tensor in tensors):
        return [tensors]
    if not in_order:
        return _by_repeats(tensors, names, counts, steps)
    # `steps` may be one short: the last step may have broken off, or the first have no logits.
    marker = next(name for name, count in counts.items() if count in (steps, steps + 1))
    starts = [at for at, name in enumerate(names) if name == marker]
    while starts[0] > 0 and len({names[at - 1] for at in starts}) == 1:
        starts = [at - 1 for at in starts]
    if len(starts) > 2 and not _alike(names[starts[0] : starts[1]], names[starts[1] : starts[2]]):
        del starts[0]  # an encoder that shares the decoder's embedding
    bounds = list(pairwise([0, *starts[1:], len(names)]))
    if not _alike(names[slice(*bounds[0])], names[slice(*bounds[1])], few=True):
        return [tensors]
    return [tensors[start:stop] for start, stop in bounds]


def _alike(earlier: Sequence[str], later: Sequence[str], few: bool = False) -> bool:
    """Whether two stretches share most names: those of the later, or with `few` of the shorter."""
    ours, theirs = set(earlier), set(later)
    return 2 * len(ours & theirs) > (min(len(ours), len(theirs)) if few else len(theirs))


def _by_repeats(
    tensors: list[Tensor], names: list[str], counts: Counter[str], steps: int
) -> list[list[Tensor]]:
    """Without an order. A name that some steps lack is taken to be missing from the first ones."""
    groups: list[list[Tensor]] = [[] for _ in range(steps)]
    left = counts.copy()
    for tensor, name in zip(tensors, names, strict=True):
        left[name] -= 1
        from_end = left[name] // -(-counts[name] // steps) if counts[name] > 1 else steps - 1
        groups[steps - 1 - from_end].append(tensor)
    return groups


def _keys(groups: list[list[Tensor]]) -> list[tuple[Key, ...]]:
    """Steps with the same names share their keys, since there may be thousands."""
    numbers: dict[tuple[str, ...], int] = {}
    kinds = [
        numbers.setdefault(tuple(base_name(tensor.name) for tensor in group), len(numbers))
        for group in groups
    ]
    lists = _with_steady_names(list(numbers))
    keys = [_numbered(names) for names in lists]
    if len(lists) > 1 and kinds[1] and (start := _loop_start(lists[0], lists[1])):
        before = (Key(key.name, -1 - key.call) for key in keys[0][:start])
        keys[0] = (*before, *_numbered(lists[0][start:]))
    return [keys[kind] for kind in kinds]


def _numbered(names: Sequence[str]) -> tuple[Key, ...]:
    calls: dict[str, int] = {}
    keys = []
    for name in names:
        calls[name] = call = calls.get(name, -1) + 1
        keys.append(Key(name, call))
    return tuple(keys)


def _loop_start(first: Sequence[str], second: Sequence[str]) -> int:
    """Where the first step begins to look like the second: an encoder may have run before."""
    opening = second[:_OPENING]
    return next((at for at in range(len(first)) if first[at : at + len(opening)] == opening), 0)


def _with_steady_names(lists: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """A graph that changes between steps numbers its unnamed nodes anew.

    Such a node is known by the named one before it, and keeps the name that it had first.
    """
    if len(lists) == 1:
        return lists
    counted = [{name for name in names if _COUNTER.fullmatch(name)} for names in lists]
    if all(a <= b or b <= a for a, b in pairwise(counted)):
        return lists
    first_names: dict[tuple[Key | None, str, int], str] = {}
    taken: set[str] = set()
    steady = []
    for names in lists:
        named, since, renamed = None, 0, []
        for key in _numbered(names):
            if not (counter := _COUNTER.fullmatch(key.name)):
                named, since = key, 0
                renamed.append(key.name)
                continue
            since += 1
            place = named, counter[1], since
            if place not in first_names:
                first_names[place] = f"{key.name}.{len(taken)}" if key.name in taken else key.name
                taken.add(first_names[place])
            renamed.append(first_names[place])
        steady.append(tuple(renamed))
    return steady
