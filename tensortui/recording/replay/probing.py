"""Finds a module's input and output among the port's tensors, whatever went wrong before it.

After a gross fault the two runs have no like values. But a module that is given the right one of
the port's tensors still makes another of them.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch

from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.match.handover import Like, has_all_values
from tensortui.match.likeness import is_half_a_norm
from tensortui.recording.replay.trace import UNFORESEEN
from tensortui.run.nodes import Node, Run

_NAMELESS = 4  # tensors in a row whose names show no layer
_MOST = 160  # tensors that a module is tried on, where no name shows a layer
_NEAR = {1: 0.02, 2: 0.25}  # by the weight's axes: only a matrix is quantised
_OF_INPUT = 0.25  # a rounded copy of the input fits as well
_AS_NEAR, _EQUAL = 1.25, 1e-3


class Call(NamedTuple):
    """Of a module that has weights and works on each row alone. The names are of dumps."""

    module: Any
    input: str
    output: str


def likes(
    calls: Mapping[str, Call], names: Mapping[str, str], ref: Run, test: Run
) -> Iterator[Like]:
    """From the first, the middle and the last layer. `names` leads from dumps to the run."""
    kinds = defaultdict(list)
    for call in calls.values():
        ends = [names.get(name, name) for name in (call.input, call.output)]
        if all(name in ref.dump for name in ends):
            kinds[ref[ends[1]].kind].append((call.module, *map(ref.__getitem__, ends)))
    last_row = cache(_last_row)
    for found in kinds.values():
        for at in sorted({0, len(found) // 2, len(found) - 1}):
            module, source, result = found[at]
            nodes = _around(result, ref, test)
            rows = [
                {n: row for n in nodes if (row := last_row(n.tensor, width)) is not None}
                for width in (source.tensor.shape[-1], result.tensor.shape[-1])
            ]
            with suppress(*UNFORESEEN):
                if all(rows) and (ends_found := _ends(module, *rows)):
                    # If the port dumped no input of a norm, the norm's first half fits best.
                    if not is_half_a_norm(source.tensor, ends_found[0].tensor):
                        yield Like(source, ends_found[0], _OF_INPUT)
                    yield Like(result, ends_found[1], 1)


def _around(node: Node, ref: Run, test: Run) -> list[Node]:
    """The port's tensors of its layer and the one before, or else at its place in the run."""
    layers = () if node.layer is None else (node.layer - 1, node.layer)
    places = [other.place for other in test.nodes if other.layer in layers]
    if beside := {place + step for place in places for step in range(-_NAMELESS, _NAMELESS + 1)}:
        return [other for other in test.nodes if other.place in beside]
    middle = node.place * len(test.nodes) // len(ref.nodes)
    return test.nodes[max(0, middle - _MOST // 2) : middle + _MOST // 2]


def _last_row(tensor: Tensor, width: int) -> Any:
    if tensor.shape[-1:] != (width,) or not (tensor.size and has_all_values(tensor)):
        return None
    row = np.asarray(reshape(tensor, (tensor.size // width, width))[-1], np.float32)
    return torch.tensor(row) if np.isfinite(row).all() and row.std() else None


def _ends(
    module: Any, inputs: dict[Node, Any], outputs: dict[Node, Any]
) -> tuple[Node, Node] | None:
    weight = max(module.parameters(), key=lambda parameter: parameter.ndim)
    with torch.no_grad():
        made = module.forward(torch.stack([*inputs.values()]).to(weight)).cpu().double()
    wanted = torch.stack([*outputs.values()]).double()
    # Without the mean, or a shared offset, as in logits, would make all rows look alike.
    size = (wanted - wanted.mean(1, keepdim=True)).norm(dim=1)
    apart, near = torch.cdist(made, wanted) / size, _NEAR.get(weight.ndim, 0)
    before = torch.tensor([[a.place < b.place for b in outputs] for a in inputs])
    apart = apart.nan_to_num(torch.inf).where(before, torch.inf)
    if not apart.min() < near:
        return None
    result = int(apart.amin(0).argmin())
    equals = (apart[:, result] <= _AS_NEAR * apart.min() + _EQUAL).nonzero()
    # A norm makes the same of its input normalised, and a matrix's noise hides a mild norm.
    source = int(equals[0 if weight.ndim == 1 else -1])
    rivals = wanted[(apart < near).any(0)]
    if (rivals - wanted[result]).norm(dim=1).max() > 2 * near * size[result]:
        return None  # another module has the same weights
    return [*inputs][source], [*outputs][result]
