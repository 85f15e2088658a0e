"""What the tree holds, and its arrangement by layers: entries in execution order."""

import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

from tensortui.core.dump import Problem
from tensortui.core.names import base_name
from tensortui.core.tensor import Tensor
from tensortui.match.pair import Pair
from tensortui.match.plan import Plan
from tensortui.run.nodes import Node, Run

# What an item is (`ref`, `test`, `layer`, `problems`, ...) and its name. A reload keeps it.
ItemKey = tuple[str, str]


@dataclass(frozen=True, slots=True, eq=False)
class TreeEntry:
    """A pair, a lone tensor, or only a remark such as why a file was skipped."""

    key: ItemKey
    label: str
    sides: dict[str, Tensor]  # by `ref` and `test`
    pair: Pair | None = None
    remark: str = ""
    node: Node | None = None  # whose layer and step it has
    joined_as: ItemKey | None = None  # for one step's file: the tensor that has all steps
    later: tuple["TreeEntry", ...] = ()  # the same tensor in a loop's later steps, on one row

    @property
    def layer(self) -> int | None:
        return self.node.layer if self.node else None

    @property
    def step(self) -> int | None:
        """None if its rows are those of all steps."""
        return (
            self.node.tensor.step if self.node and not (self.pair and self.pair.of_steps) else None
        )

    def at(self, step: int) -> "TreeEntry":
        """What its row shows in a step: the tensor as it was last computed, or else as first."""
        passed = bisect_right(self.later, step, key=lambda entry: entry.step or 0)
        return self.later[passed - 1] if passed else self


@dataclass(frozen=True, eq=False)
class Group:
    key: ItemKey
    label: str
    children: Sequence["TreeEntry | Group"]
    aside: bool = False  # not part of the run's sequence, so it starts closed
    file_size: int | None = None

    @cached_property
    def entries(self) -> list[TreeEntry]:
        return [entry for entry, _ in _walk(self.children, ())]


Item = TreeEntry | Group


class Outline:
    def __init__(self, items: Sequence[Item] = ()) -> None:
        self.items = items
        rows = dict(_walk(items, ()))
        self.parents = {entry: up for row, up in rows.items() for entry in (row, *row.later)}
        self.looped = {entry for row in rows if row.later for entry in (row, *row.later)}
        self.entries = list(self.parents)
        if self.looped:
            self.entries.sort(key=self._in_run_order)
        in_sequence = [(e, up) for e, up in rows.items() if not (up and up[0].aside)]
        self.in_sequence = len(in_sequence)
        # The whole tree is then of one step. Else each row that has steps must name its own.
        self.is_loop = bool(self.looped) and all(e.step is not None for e, _ in in_sequence)
        step_width = len(" (step 10)") * (not self.is_loop)
        named = in_sequence or [(e, up) for e, up in rows.items() if e.sides]
        widths = (len(up) + len(e.label) + step_width * bool(e.later) for e, up in named)
        self.name_width = max(len("layer 10 ✗ "), max(widths, default=0))
        self._by_key = {
            (side, tensor.name): entry
            for entry in self.entries
            for side, tensor in entry.sides.items()
        } | {entry.key: entry for entry in self.entries}

    def _in_run_order(self, entry: TreeEntry) -> tuple[bool, int]:
        up = self.parents[entry]
        return (True, 0) if up and up[0].aside else (False, entry.step or 0)

    def find(self, key: ItemKey | None) -> TreeEntry | None:
        """A pair is found by either of its names."""
        return self._by_key.get(key) if key else None

    def across_layers(self, entry: TreeEntry) -> list[TreeEntry]:
        """The same tensor in every layer of its step that has it; none if it is in no layer."""
        alike = self._alike.get(_likeness(entry), []) if entry.layer is not None else []
        in_step = (other for other in alike if other.step == entry.step and other.layer is not None)
        return sorted(in_step, key=lambda other: other.layer or 0)

    def across_steps(self, entry: TreeEntry) -> list[TreeEntry]:
        alike = self._alike.get(_likeness(entry), []) if entry.step is not None else []
        in_layer = (other for other in alike if other.layer == entry.layer)
        return sorted(in_layer, key=lambda other: other.step or 0)

    @cached_property
    def _alike(self) -> dict[object, list[TreeEntry]]:
        found: dict[object, list[TreeEntry]] = {}
        for entry in self.entries:
            found.setdefault(_likeness(entry), []).append(entry)
        return found


def _likeness(entry: TreeEntry) -> object:
    """A key that is the same for one tensor in all layers and steps."""
    node = entry.node
    return node and (entry.key[0], base_name(node.template.pattern), node.call)


def _walk(
    items: Sequence[Item], up: tuple[Group, ...]
) -> Iterator[tuple[TreeEntry, tuple[Group, ...]]]:
    for item in items:
        if isinstance(item, Group):
            yield from _walk(item.children, (*up, item))
        else:
            yield item, up


def file_name(tensor: Tensor) -> str:
    """The tensor's name, with its extension if a file is named after it."""
    stem, extension = os.path.splitext(tensor.path)
    own_file = not tensor.line and f"/{stem}".endswith(f"/{tensor.name}")
    return tensor.name + extension * own_file


def extension(entry: TreeEntry) -> str:
    """That of the file which its label names."""
    return next((file_name(t).removeprefix(t.name) for t in reversed(entry.sides.values())), "")


def lone_items(run: Run, side: str, names: Iterable[str]) -> list[Item]:
    nodes = (run[name] for name in names)
    return grouped(
        [TreeEntry((side, n.name), file_name(n.tensor), {side: n.tensor}, node=n) for n in nodes]
    )


def paired_items(plan: Plan, side_names: dict[str, str]) -> list[Item]:
    ref, test = plan.runs
    steps = _unjoined_steps(plan)

    def entry(pair: Pair) -> TreeEntry:
        ours, theirs = ref[pair.ref.name], test[pair.test.name]
        node = theirs if ours.layer is None and theirs.layer is not None else ours
        if (step := steps.get(pair.ref.name)) is not None:
            node = node._replace(tensor=replace(node.tensor, step=step), call=0)
        sides = {"ref": pair.ref, "test": pair.test}
        return TreeEntry(("ref", pair.ref.name), file_name(pair.namesake), sides, pair, node=node)

    items = grouped(list(map(entry, plan.pairs)))
    for side, run, lone in ("ref", ref, plan.only_ref), ("test", test, plan.only_test):
        if lone:
            label = f"only in {side_names[side]} ({len(lone):,})"
            items.append(Group(("only", side), label, lone_items(run, side, lone), aside=True))
    return items


def _unjoined_steps(plan: Plan) -> dict[str, int]:
    """Of the tensors that a generation compares step by step, such as attention weights."""
    if not (plan.generation and plan.generation.timelines):
        return {}
    ref = plan.generation.timelines.ref
    pieces = (piece for pieces in ref.irregular.values() for piece in pieces)
    return {piece.tensor.name: ref.step_at(piece.positions.start) for piece in pieces}


def remark_items(
    problems: Iterable[Problem], skipped: Iterable[Problem], notes: Iterable[str]
) -> list[Item]:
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
                TreeEntry((title, text), label, {}, remark=text)
                for label, text in dict.fromkeys(remarks)
            ],
            aside=True,
        )
        for title, remarks in sections.items()
        if remarks
    ]


def grouped(entries: list[TreeEntry]) -> list[Item]:
    """By folder and layer. Only neighbours are grouped, so the order stays the run's."""
    if len({entry.step for entry in entries} - {None}) < 2:
        return _by_folder(entries)
    rows: dict[object, list[TreeEntry]] = {}
    seen: Counter[object] = Counter()  # slices of one tensor may be in several pairs of a step
    for entry in entries:
        tensor = entry if entry.step is None else (_likeness(entry), entry.layer)
        seen[tensor, entry.step] += 1
        rows.setdefault((tensor, seen[tensor, entry.step]), []).append(entry)
    return _by_folder(list(map(_one_row, rows.values())))


def _one_row(steps: list[TreeEntry]) -> TreeEntry:
    """It stands for several files, so it has no extension."""
    first, *later = sorted(steps, key=lambda entry: entry.step or 0)
    label = first.label.removesuffix(extension(first))
    return replace(first, label=label, later=tuple(later)) if later else first


def _by_folder(entries: list[TreeEntry]) -> list[Item]:
    items: list[Item] = []
    for folder, run in groupby(entries, lambda entry: entry.label.rpartition("/")[0]):
        inside = list(run)
        if folder and len(inside) > 1:
            below = [replace(entry, label=entry.label[len(folder) + 1 :]) for entry in inside]
            items.append(Group(("folder", str(inside[0].key)), f"{folder}/", _by_layer(below)))
        else:
            items += _by_layer(inside)
    return items


def _by_layer(entries: list[TreeEntry]) -> list[Item]:
    layers = [entry.layer for entry in entries]
    numbered = [at for at, layer in enumerate(layers) if layer is not None]
    for before, after in pairwise(numbered):  # what lies within a layer belongs to it
        if layers[before] == layers[after]:
            layers[before:after] = [layers[before]] * (after - before)
    items: list[Item] = []
    for layer, run in groupby(zip(entries, layers, strict=True), lambda item: item[1]):
        inside = [entry for entry, _ in run]
        if layer is None or len(inside) == 1:
            items += inside
        else:
            short = [replace(entry, label=_within(entry, layer)) for entry in inside]
            items.append(Group(("layer", str(inside[0].key)), f"layer {layer}", short))
    return items


def _within(entry: TreeEntry, layer: int) -> str:
    """`mlp.up.npy` of `model.layers.3.mlp.up.npy`: its group says the rest."""
    rest = f".{entry.label}".partition(f".{layer}.")[2]
    in_name = any(f".{layer}." in f".{tensor.name}" for tensor in entry.sides.values())
    return rest if in_name and rest else entry.label
