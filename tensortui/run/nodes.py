"""A run as a graph. Pairing, judging and the explorer all ask it, so that none guesses alone."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tensortui.core.dump import BY_NAME, Dump
from tensortui.core.names import base_name
from tensortui.core.tensor import Tensor
from tensortui.run.names import Template, layer_templates

SIBLINGS = 3  # Q, K and V: the most tensors that lie between one and what it feeds

_PARAMETER = re.compile(r"weight|bias", re.IGNORECASE)


class Node(NamedTuple):
    tensor: Tensor
    place: int  # in the order of execution
    template: Template
    call: int  # how often its name came before it in its step

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def kind(self) -> str:
        """The same for its likes in the other layers."""
        return self.template.pattern

    @property
    def layer(self) -> int | None:
        return self.template.layer

    @property
    def step(self) -> int:
        return self.tensor.step or 0


def layer_offset(ours: Node, theirs: Node) -> int | None:
    """How much higher the other run numbers the layer. None outside the layers."""
    return None if ours.layer is None or theirs.layer is None else theirs.layer - ours.layer


class Inputs(NamedTuple):
    """The places of the nodes that feed one."""

    recorded: tuple[int, ...]  # its writer named these
    inferred: range  # any of these may; empty if the record is complete


class Run:
    def __init__(self, dump: Dump, other: "Run | None" = None) -> None:
        """If the `other` run has the same names, they are not parsed again."""
        self.dump = dump
        self._other = other if other and list(other.dump) == list(dump) else None
        self.in_order = dump.order != BY_NAME

    @cached_property
    def nodes(self) -> list[Node]:
        if self._other:
            templates = [node.template for node in self._other.nodes]
        else:
            templates = list(layer_templates(self.dump).values())
        calls: dict[tuple[str, int | None], int] = {}
        nodes = []
        for place, (name, tensor) in enumerate(self.dump.tensors.items()):
            key = base_name(name), tensor.step
            calls[key] = call = calls.get(key, -1) + 1
            nodes.append(Node(tensor, place, templates[place], call))
        return nodes

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return dict(zip(self.dump.tensors, self.nodes, strict=True))

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    @cached_property
    def inferred_inputs(self) -> list[range]:
        """For each node, from the order alone: recorded operands are ignored."""
        return list(_inferred_inputs(self.nodes))

    @cached_property
    def inputs(self) -> list[Inputs]:
        """For each node."""
        latest: dict[str, int] = {}
        found = []
        for node, inferred in zip(self.nodes, self.inferred_inputs, strict=True):
            wanted = _operands(node.tensor)
            recorded = tuple(latest[name] for name in wanted if name in latest)
            # An operand that was not dumped may be a cache, which earlier nodes wrote to.
            hidden = any(name not in latest and not _PARAMETER.search(name) for name in wanted)
            found.append(Inputs(recorded, inferred if hidden or not wanted else range(0)))
            latest[base_name(node.name)] = latest[node.name] = node.place
        return found


def _operands(tensor: Tensor) -> list[str]:
    if tensor.op is None:
        return []
    own, result = base_name(tensor.name), tensor.op.dst.name
    folder = own.removesuffix(result) if own.endswith(f"/{result}") else ""
    return [folder + operand.name for operand in tensor.op.src]


def _inferred_inputs(nodes: Sequence[Node]) -> Iterator[range]:
    """A layer repeats, so whatever feeds a node was made since its like in the layer before.

    A first layer may be fed by anything before it, as a decoder is by its encoder. What follows
    the layers may be fed by anything since the last one began.
    """
    latest: dict[str, int] = {}
    last_layer = 0
    for node in nodes:
        start = last_layer
        kind, layer = node.template
        if layer is not None:
            start = latest.get(kind, 0)
            last_layer = max(last_layer, start)
            latest[kind] = node.place
        yield range(start, node.place)
