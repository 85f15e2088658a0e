"""The values of PyTorch's unusual tensors. PyTorch itself is never imported."""

import sys
from typing import Any

import ml_dtypes
import numpy as np

from tensortui.core.arrays import as_array
from tensortui.core.dtypes import Array

_FP4 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float16)


def torch_values(tensor: Any) -> tuple[Array, str | None]:
    """The values, and a note if their shape is not the one that the model sees."""
    functorch = sys.modules["torch"]._C._functorch
    if functorch.peek_interpreter_stack() is not None:
        return _within_transform(tensor)
    if tensor.is_meta:
        raise ValueError("a tensor on the meta device has no values")
    if hasattr(tensor, "to_local"):  # gathering would hang unless every rank captures alike
        local = tensor.to_local()
        local = local.wait() if hasattr(local, "wait") else local
        return torch_values(local)[0], "a DTensor, written as this rank's share"
    if tensor.is_nested:
        padded = tensor.detach().to_padded_tensor(0.0)
        return as_array(padded), "a nested tensor, padded with zeros"
    if str(tensor.dtype) == "torch.complex32":
        return as_array(tensor.detach().cfloat()), None
    if str(tensor.dtype) == "torch.float4_e2m1fn_x2":
        codes = as_array(tensor.detach().view(sys.modules["torch"].uint8))
        values = _FP4[np.stack([codes & 15, codes >> 4], axis=-1)]
        return values.reshape(*codes.shape[:-1], -1), "pairs of FP4, unpacked along the last axis"
    return as_array(tensor), None


def _within_transform(tensor: Any) -> tuple[Array, str | None]:
    """Under `vmap` or `grad` a tensor is a wrapper without storage, once for each transform."""
    functorch = sys.modules["torch"]._C._functorch
    mapped = []  # the axis that each `vmap` hides, from the innermost
    while functorch.is_functorch_wrapped_tensor(tensor):
        if functorch.is_batchedtensor(tensor):
            mapped.append(functorch.maybe_get_bdim(tensor))
        tensor = functorch.get_unwrapped(tensor)
    with sys.modules["torch"]._C._DisableFuncTorch():
        array = as_array(tensor)
    for done, axis in enumerate(reversed(mapped)):
        array = np.moveaxis(array, done + axis, done)
    return array, "under vmap, written with the mapped axes first" if mapped else None
