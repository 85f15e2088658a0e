"""A pair, and the pool of tensors that are still without one."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property

from tensortui.core.dtypes import Array, is_integer
from tensortui.core.dump import Dump, Problem
from tensortui.core.slotted import replace, slotted
from tensortui.core.tensor import Tensor
from tensortui.match.likeness import sampled_error
from tensortui.match.sequences import Places, longest_chain
from tensortui.run.generation import TokenAxis
from tensortui.run.names import Template
from tensortui.run.nodes import Node, Run


@slotted
class Pair:
    ref: Tensor
    test: Tensor
    paired_by: str  # rule, name, content, position or only
    why: str
    layout: str | None = None  # declared by the user
    # Makes the two from their dumps, if one is a slice, a join or a repeat of what was dumped.
    recipe: Callable[[Dump, Dump], tuple[Tensor, Tensor]] | None = None
    joined: tuple[str, ...] = ()  # the test tensors that were joined to the first
    # For flat positions in the reference: the number of the joined tensor that holds each.
    part_at: Callable[[Tensor, Array], Array] | None = None
    tokens: TokenAxis | None = None
    dumped: tuple[str, str] | None = None  # the names of the two, if one step of each was chosen

    @property
    def names(self) -> tuple[str, str]:
        return self.ref.name, self.test.name

    @property
    def namesake(self) -> Tensor:
        """Where there is room for one name: the test's, unless that was cut or joined."""
        return self.ref if self.recipe else self.test

    @property
    def members(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of all that it is made of, on each side."""
        return (self.ref.name,), (self.test.name, *self.joined)

    @property
    def of_steps(self) -> bool:
        """Its rows were joined or cut by position."""
        return bool(self.tokens and self.tokens.series)

    @property
    def of_weights(self) -> bool:
        return self.ref.weight or self.test.weight

    @property
    def guessed(self) -> bool:
        return self.paired_by in ("content", "position")

    def within(self, ref: Dump, test: Dump) -> "Pair":
        """The same pair, made of the tensors that these dumps have under its names."""
        if self.recipe is None:
            return replace(self, ref=ref[self.ref.name], test=test[self.test.name])
        ours, theirs = self.recipe(ref, test)
        return replace(self, ref=ours, test=theirs)


class Side:
    """One run, and what pairing has learnt of its tensors so far."""

    def __init__(self, run: Run) -> None:
        self.dump = run.dump
        self.run = run
        self.free = {node.tensor.name: node for node in run.nodes}
        self.reasons: dict[str, str] = {}  # why a tensor was left out
        self.copies: dict[str, str] = {}  # an alias, and the first tensor with its values
        self.blank: set[str] = set()  # nothing but zeros or NaN, as a fault leaves them
        self.whole: set[str] = set()  # whole numbers, whatever their type

    @cached_property
    def layered(self) -> bool:
        return any(node.layer is not None for node in self.run.nodes)

    @cached_property
    def by_template(self) -> dict[Template, Node]:
        return {node.template: node for node in self.run.nodes}

    @cached_property
    def kinds(self) -> dict[str, list[Node]]:
        """The nodes that are the same tensor in each layer."""
        found: dict[str, list[Node]] = {}
        for node in self.run.nodes:
            found.setdefault(node.kind, []).append(node)
        return found

    @cached_property
    def layers(self) -> dict[int | None, list[Node]]:
        found: dict[int | None, list[Node]] = {}
        for node in self.run.nodes:
            found.setdefault(node.layer, []).append(node)
        return found

    def candidates(self, start: int = 0, stop: int | None = None) -> list[Node]:
        """The free nodes among these places, in order, without aliases and empty ones."""
        nodes = (node for node in self.run.nodes[start:stop] if node.name in self.free)
        return [node for node in nodes if node.tensor.size and node.name not in self.copies]

    def set_aside(self, name: str, reason: str) -> None:
        if self.free.pop(name, None):
            self.reasons[name] = reason

    def holds_ids(self, node: Node) -> bool:
        return is_integer(node.tensor.source.dtype) or node.name in self.whole

    def is_summary(self, node: Node) -> bool:
        """A loss or a sampled token. It can be right although the output before it is wrong."""
        return node.tensor.size == 1 or (self.layered and self.holds_ids(node))


class Pool:
    def __init__(self, ref: Dump, test: Dump) -> None:
        self.ref = Side(Run(ref))
        self.test = Side(Run(test, self.ref.run))
        self.sides = self.ref, self.test
        self.in_order = self.ref.run.in_order and self.test.run.in_order
        self.pairs: list[Pair] = []
        self.problems: list[Problem] = []  # what could not be read, and so not be paired
        self.notes: list[str] = []
        self.outputs: set[Pair] = set()  # paired as the results of the runs, whatever they hold
        self.error = cache(sampled_error)

    def take(self, ref: str, test: str, paired_by: str, why: str) -> Pair | None:
        """Pair the two if both are free."""
        if ref not in self.ref.free or test not in self.test.free:
            return None
        pair = Pair(self.ref.free.pop(ref).tensor, self.test.free.pop(test).tensor, paired_by, why)
        self.pairs.append(pair)
        return pair

    def add(self, pair: Pair) -> Pair:
        self.pairs.append(pair)
        self.ref.free.pop(pair.ref.name, None)
        for name in pair.test.name, *pair.joined:
            self.test.free.pop(name, None)
        return pair

    def is_plain_guess(self, pair: Pair) -> bool:
        return pair.guessed and not pair.recipe and pair not in self.outputs

    def exchange(self, at: int, test: Node) -> None:
        """Gives a pair another test tensor, if that is free."""
        if self.test.free.pop(test.name, None):
            old = self.pairs[at].test.name
            self.test.free[old] = self.test.run[old]
            self.pairs[at] = replace(self.pairs[at], test=test.tensor)

    def keep(self, pairs: list[Pair]) -> None:
        """Undo all other pairs."""
        self.pairs = []
        for side in self.sides:
            side.free = {n.name: n for n in side.run.nodes if n.name not in side.reasons}
        for pair in pairs:
            self.add(pair)

    def nodes(self, pair: Pair) -> tuple[Node, Node]:
        return self.ref.run[pair.ref.name], self.test.run[pair.test.name]

    def places(self, pair: Pair) -> Places:
        ours, theirs = self.nodes(pair)
        return ours.place, theirs.place

    def is_summary(self, pair: Pair) -> bool:
        return any(map(Side.is_summary, self.sides, self.nodes(pair)))

    def anchors(self) -> list[Pair]:
        """The most pairs that both runs have in the same order, without summaries."""
        pairs = {self.places(pair): pair for pair in self.pairs if not self.is_summary(pair)}
        return [pairs[places] for places in longest_chain(list(pairs))]

    def in_each_layer(self, ref: Node, test: Node) -> Iterator[tuple[Node, Node]]:
        """The likes of two nodes, with the same difference between their layer numbers."""
        if ref.layer is None or test.layer is None:
            yield ref, test
            return
        for ours in self.ref.kinds[ref.kind]:
            template = Template(test.kind, (ours.layer or 0) + test.layer - ref.layer)
            if theirs := self.test.by_template.get(template):
                yield ours, theirs
