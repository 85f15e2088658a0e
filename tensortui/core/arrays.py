"""Arrays and PyTorch tensors that are already in memory."""

import sys
from dataclasses import replace

import numpy as np

from tensortui.core.dtypes import Array, dtype_name, numpy_dtype, unpack_fp4
from tensortui.core.errors import FormatError, UsageError
from tensortui.core.source import ArraySource
from tensortui.core.tensor import Tensor

COMPLEX_NOTE = "complex: the last axis holds the real and the imaginary part"


def as_array(value: object) -> Array:
    """A NumPy array in the value's own dtype. PyTorch is used only if the caller imported it."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor):
        return np.asarray(value)
    tensor = value.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    tensor = tensor.cpu().resolve_conj().resolve_neg()
    name = str(tensor.dtype).removeprefix("torch.")
    if name == "complex32":  # NumPy has no such type
        return np.asarray(torch.view_as_real(tensor).numpy())
    if name == "float4_e2m1fn_x2":
        return unpack_fp4(tensor.view(torch.uint8).numpy())
    if name != "bfloat16" and not name.startswith("float8"):
        return np.asarray(tensor.numpy())
    short = "bf16" if name == "bfloat16" else name.replace("float8_", "f8")
    bits = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
    return np.asarray(bits.numpy().view(numpy_dtype(short)))


def from_array(name: str, value: object) -> Tensor:
    if isinstance(value, Tensor):
        return replace(value, name=name)
    try:
        array, notes = as_array(value), []
        if array.dtype.kind == "c":
            array, notes = np.stack([array.real, array.imag], axis=-1), [COMPLEX_NOTE]
        dtype = dtype_name(array.dtype)
    except (FormatError, ValueError) as error:
        raise UsageError(f"{name}: {error}") from None
    return Tensor(name, dtype, array.shape, ArraySource(array), notes=tuple(notes))
