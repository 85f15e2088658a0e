"""The values that a statically quantised graph goes on with: its codes, times their scale."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensortui.core.dtypes import Array

_TAKE_CODES = ("DequantizeLinear", "QLinear", "QGemm")  # each followed by its scale and its zero
_MOVE_CODES = ("Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "MaxPool")


class Codes(NamedTuple):
    name: str
    scale: Array
    zero: int

    def values(self, results: Mapping[str, Array]) -> Array:
        return np.asarray((results[self.name].astype(self.scale.dtype) - self.zero) * self.scale)


def codes_of(
    nodes: Sequence[Any], outputs: Collection[str], scalar: Callable[[str], Array | None]
) -> dict[str, Codes]:
    """By the result that they stand for: themselves, and one that is only ever quantised.

    Quantisers drop a ReLU and leave its work to the codes' range, so such a result is not final.
    """
    found, users = {}, defaultdict(list)
    for node in nodes:
        names = [*node.input, ""]
        for at, name in enumerate(node.input):
            users[name].append(node)
            scale = scalar(names[at + 1]) if node.op_type.startswith(_TAKE_CODES) else None
            if scale is not None and scale.dtype.kind == "f":
                zero = scalar(names[at + 2])
                found[name] = Codes(name, scale.reshape(()), 0 if zero is None else zero.item())
    for node in reversed(nodes):
        if node.op_type in _MOVE_CODES and (codes := found.get(node.output[0])):
            found[node.input[0]] = codes._replace(name=node.input[0])
    for name, (first, *others) in users.items():
        quantised = all(n.op_type == "QuantizeLinear" for n in (first, *others))
        if quantised and name == first.input[0] and first.output[0] in found:
            found[name] = found[first.output[0]]
    return {name: codes for name, codes in found.items() if name not in outputs}


def repeats_of(
    nodes: Sequence[Any], codes: Mapping[str, Codes], weights: Collection[str]
) -> dict[str, str]:
    """A tensor's codes and their dequantised form would only repeat it."""
    found = {c.name: name for name, c in codes.items() if name != c.name and name not in weights}
    undone = (n for n in nodes if n.op_type == "DequantizeLinear" and n.input[0] in found)
    return found | {node.output[0]: found[node.input[0]] for node in undone}
