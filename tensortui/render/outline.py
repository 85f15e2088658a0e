"""The tree's content: entries in execution order, grouped by folder and by layer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

from tensortui.core.dump import Dump, Problem
from tensortui.core.tensor import Tensor
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.run.names import Template, templates

# What a node is (`ref`, `test`, `group`, `problems`, ...) and its name. A reload keeps it.
NodeKey = tuple[str, str]

_NEIGHBOURS = 3


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """A pair, a lone tensor, or only a remark such as why a file was skipped."""

    key: NodeKey
    label: str
    sides: dict[str, Tensor]  # by `ref` and `test`
    pair: Pair | None = None
    remark: str = ""


@dataclass(frozen=True, eq=False)
class Group:
    key: NodeKey
    label: str
    children: Sequence["Entry | Group"]
    aside: bool = False  # not part of the run's sequence, so it starts closed

    @cached_property
    def entries(self) -> list[Entry]:
        return [entry for entry, _ in _walk(self.children, ())]


Node = Entry | Group


class Outline:
    def __init__(self, nodes: Sequence[Node] = ()) -> None:
        self.nodes = nodes
        self.parents = dict(_walk(nodes, ()))
        self.entries = list(self.parents)
        self.in_sequence = sum(not (up and up[0].aside) for up in self.parents.values())
        self.name_width = max(  # with its indent
            (len(e.label) + len(up) for e, up in self.parents.items() if e.pair), default=0
        )
        self._by_key = {entry.key: entry for entry in self.entries} | {
            (side, tensor.name): entry
            for entry in self.entries
            for side, tensor in entry.sides.items()
        }

    def find(self, key: NodeKey | None) -> Entry | None:
        """A pair is found by either of its names."""
        return self._by_key.get(key) if key else None


def _walk(
    nodes: Sequence[Node], up: tuple[Group, ...]
) -> Iterator[tuple[Entry, tuple[Group, ...]]]:
    for node in nodes:
        if isinstance(node, Group):
            yield from _walk(node.children, (*up, node))
        else:
            yield node, up


def lone_nodes(tensors: Iterable[Tensor], side: str) -> list[Node]:
    return grouped([Entry((side, t.name), t.name, {side: t}) for t in tensors])


def paired_nodes(plan: Plan, dumps: dict[str, Dump], names: dict[str, str]) -> list[Node]:
    nodes = grouped(
        [
            Entry(
                ("ref", pair.ref.name), pair.test.name, {"ref": pair.ref, "test": pair.test}, pair
            )
            for pair in plan.pairs
        ]
    )
    for side, lone in ("ref", plan.only_ref), ("test", plan.only_test):
        if lone:
            children = lone_nodes((dumps[side][name] for name in lone), side)
            label = f"only in {names[side]} ({len(lone):,})"
            nodes.append(Group(("only", side), label, children, aside=True))
    return nodes


def remark_nodes(
    problems: Iterable[Problem], skipped: Iterable[Problem], notes: Iterable[str]
) -> list[Node]:
    sections = {
        "problems": [(file.path, str(file)) for file in problems],
        "skipped": [(file.path, f"{file.path} was skipped: {file.message}") for file in skipped],
        "notes": [(note, note) for note in notes],
    }
    return [
        Group(
            ("remarks", title),
            f"{title} ({len(remarks):,})",
            [
                Entry((title, text), label, {}, remark=text)
                for label, text in dict.fromkeys(remarks)
            ],
            aside=True,
        )
        for title, remarks in sections.items()
        if remarks
    ]


def grouped(entries: list[Entry]) -> list[Node]:
    """Only neighbours are grouped, so the order stays that of the run."""
    nodes: list[Node] = []
    for folder, run in groupby(entries, lambda entry: entry.label.rpartition("/")[0]):
        inside = list(run)
        if folder and len(inside) > 1:
            below = [replace(entry, label=entry.label[len(folder) + 1 :]) for entry in inside]
            nodes.append(Group(("folder", str(inside[0].key)), f"{folder}/", _by_layer(below)))
        else:
            nodes += _by_layer(inside)
    return nodes


def _by_layer(entries: list[Entry]) -> list[Node]:
    labels = [entry.label for entry in entries]
    own = templates(labels)
    numbers = layers([own[label] for label in labels])
    if not any(number is not None for number in numbers):  # the reference's names may tell
        names = [entry.key[1] for entry in entries]
        theirs = templates(names)
        numbers = layers([theirs[name] for name in names])
    nodes: list[Node] = []
    for layer, run in groupby(zip(entries, numbers, strict=True), lambda item: item[1]):
        inside = [entry for entry, _ in run]
        if layer is None or len(inside) == 1:
            nodes += inside
            continue
        short = [
            replace(e, label=own[e.label].pattern.partition("{n}.")[2] or e.label) for e in inside
        ]
        nodes.append(Group(("layer", str(inside[0].key)), f"layer {layer}", short))
    return nodes


def layers(names: list[Template]) -> list[int | None]:
    """The layer of each name, in execution order.

    A number is a layer's if other names nearby tend to have it too, which `node_25` does not.
    What lies between two tensors of one layer belongs to that layer.
    """
    votes: Counter[str] = Counter()
    for at, name in enumerate(names):
        nearby = names[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS + 1]
        shared = any(n.layer == name.layer and n.pattern != name.pattern for n in nearby)
        votes[name.pattern] += 1 if shared else -1
    numbers = [name.layer if votes[name.pattern] >= 0 else None for name in names]
    numbered = [at for at, number in enumerate(numbers) if number is not None]
    for before, after in pairwise(numbered):
        if numbers[before] == numbers[after]:
            numbers[before:after] = [numbers[before]] * (after - before)
    return numbers
