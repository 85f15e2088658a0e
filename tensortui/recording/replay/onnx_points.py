"""How each tensor of a replayed ONNX graph is made, and how much the port's codes round it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.core.dump import Dump
from tensortui.core.precision import PRECISION
from tensortui.core.replay import Does, Operation
from tensortui.core.tensor import Tensor

_PRODUCTS = ("MatMul", "FusedMatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "Attention")
_ACTIVATIONS = ("Softmax", "LogSoftmax", "Sigmoid", "Tanh", "Erf", "Gelu", "Exp", "Softplus")
_HALF_OF_THE_CODES = 127


def operations_of(nodes: Sequence[Any], inputs: Collection[str]) -> dict[str, Operation]:
    """By the name of each result. The nodes are in order."""
    varying, found = set(inputs), {}
    for node in nodes:
        if varying.isdisjoint(node.input):
            continue
        varying.update(node.output)
        weighted = not varying.issuperset(filter(None, node.input))
        if node.op_type in _PRODUCTS:
            does = Does.PROJECTION if weighted else Does.PRODUCT
        elif node.op_type == "Gather" and node.input[0] not in varying:
            does = Does.EMBEDDING
        elif node.op_type.endswith("Normalization"):
            does = Does.NORM
        elif node.op_type in _ACTIVATIONS:
            does = Does.ACTIVATION
        else:
            continue
        found[node.output[0]] = Operation(does, node.name or node.output[0])
    return found


def growth(node: Any, inputs: Array, weight: Array, result: Array) -> float:
    """Of a projection. Where its terms cancel, their rounding errors are large beside the sum."""
    channels = weight.shape[0 if node.op_type == "Conv" else -1]
    x, w, y = (np.square(each, dtype=np.float64).mean() for each in (inputs, weight, result))
    return max(1.0, float(np.sqrt(x * w * weight.size / channels / y))) if y else 1.0


def since_handed(
    name: str, sources: Callable[[str], Iterable[str]], handed: Collection[str]
) -> set[str]:
    """A tensor, and those from which it is made, back to the last ones that were handed on."""
    found, pending = {name}, [name]
    while pending:
        new = [each for each in sources(pending.pop()) if each not in found and each not in handed]
        found.update(new)
        pending += new
    return found


def rounding_before(name: str, port: Dump, handed: Collection[str]) -> float:
    """The relative error of the coarsest 8-bit codes from which the port made this tensor."""

    def sources(name: str) -> list[str]:
        op = port[name].op
        # A shape leads back to tensors whose values take no part.
        return [s.name for s in op.src if s.name in port] if op and op.op != "Shape" else []

    tensors = (port[each] for each in since_handed(name, sources, handed))
    return max((_rounding(np.asarray(t)) for t in tensors if _is_on_codes(t)), default=0.0)


def _is_on_codes(tensor: Tensor) -> bool:
    op = tensor.op
    return op is not None and (op.dst.type in ("i8", "u8") or op.op == "DequantizeLinear")


def _rounding(values: Array) -> float:
    """The codes' relative error. Outliers excuse a large one, but a range left unused does not."""
    distinct = np.unique(values).astype(np.float64)
    if len(distinct) < 2:
        return 0.0
    step = np.diff(distinct).min()
    error = float(12**-0.5 * step / max(step, values.std(dtype=np.float64)))
    spans = np.ptp(distinct) >= _HALF_OF_THE_CODES * step
    return error if spans else min(error, PRECISION["q8"].typical)
