"""A tensor's operation in ggml's notation: extents and byte strides, fastest axis first."""

from collections.abc import Callable

from tensortui.core.boxes import Shape, row_major_strides
from tensortui.core.dtypes import named_dtype
from tensortui.core.ops import Op, Operand
from tensortui.core.tensor import Tensor
from tensortui.core.text import visible


def op_line(tensor: Tensor) -> str:
    """`OP  a x b -> c : dims : types : strides : buffers`, less the fields that are not known.

    A tensor without an op gives its own `dims : type : strides`.
    """
    if tensor.op is None:
        fields = _fields((_as_operand(tensor),), ne=_dims, type=_type, nb=_strides)
        return visible(" : ".join(fields.values()))
    return visible(f"{tensor.op.op}  {' : '.join(op_fields(tensor.op).values())}")


def op_fields(op: Op) -> dict[str, str]:
    operands = (*op.src, op.dst)
    return _fields(operands, names=_name, ne=_dims, type=_type, nb=_strides, buffer=_buffer)


def _fields(
    operands: tuple[Operand, ...], **fields: Callable[[Operand], str | None]
) -> dict[str, str]:
    texts = {}
    for label, field in fields.items():
        if any(parts := [field(operand) for operand in operands]):
            *inputs, result = (part or "?" for part in parts)
            texts[label] = f"{' x '.join(inputs)} -> {result}" if inputs else result
    return texts


def _as_operand(tensor: Tensor) -> Operand:
    dtype = named_dtype(tensor.dtype)
    if dtype is None:  # quantised: its strides count blocks, whose size is not known here
        return Operand(tensor.name, tensor.dtype, tensor.shape)
    dense = row_major_strides(tensor.shape)
    axes = zip(tensor.shape, tensor.strides, dense, strict=True)
    contiguous = all(extent == 1 or stride == wanted for extent, stride, wanted in axes)
    strides = tuple(stride * dtype.itemsize for stride in tensor.strides or (1,))
    return Operand(tensor.name, tensor.dtype, tensor.shape or (1,), strides, contiguous)


def _ne(shape: Shape) -> Shape:
    """ggml prints two extents if the others are 1, and otherwise all four."""
    extents = shape[::-1] + (1,) * (4 - len(shape))
    return extents[:2] if set(extents[2:]) == {1} else extents


def _name(operand: Operand) -> str:
    return operand.name


def _dims(operand: Operand) -> str:
    return ":".join(map(str, _ne(operand.shape)))


def _type(operand: Operand) -> str | None:
    return operand.type


def _strides(operand: Operand) -> str | None:
    if operand.byte_strides is None:
        return None
    padding = (operand.byte_strides[0] * operand.shape[0],) * 3
    nb = (operand.byte_strides[::-1] + padding)[: len(_ne(operand.shape))]
    return ":".join(map(str, nb)) + ("!" if operand.contiguous is False else "")


def _buffer(operand: Operand) -> str | None:
    return operand.buffer
