"""Lazy views: each is a tensor whose source reads from another."""

from dataclasses import replace

import numpy as np

from tensortui.core.boxes import Box, Shape, row_major_strides, span_boxes
from tensortui.core.selection import Selected, Selection, selected_shape
from tensortui.core.source import Block, Source, View, joined
from tensortui.core.strided import Elements, Strided
from tensortui.core.tensor import Tensor


def select(tensor: Tensor, selection: Selection) -> Tensor:
    """A slice, with its own offset and strides."""
    offset, strides, old_strides = tensor.offset, [], iter(tensor.strides)
    for key in selection:
        stride = 0 if key is None else next(old_strides)
        if isinstance(key, int):
            offset += key * stride
        else:
            offset += key.start * stride if key else 0
            strides.append(key.step * stride if key else stride)
    shape = selected_shape(selection)
    view = replace(tensor, shape=shape, source=Selected(tensor.source, selection))
    printed_sum = tensor.printed_sum if view.size == tensor.size else None
    return replace(view, layout=tuple(strides), offset=offset, printed_sum=printed_sum)


def transpose(tensor: Tensor, axes: tuple[int, ...]) -> Tensor:
    if axes == tuple(range(tensor.ndim)):
        return tensor
    return replace(
        tensor,
        shape=tuple(tensor.shape[axis] for axis in axes),
        layout=tuple(tensor.strides[axis] for axis in axes),
        source=_Transposed(tensor.source, axes),
    )


def reshape(tensor: Tensor, shape: Shape) -> Tensor:
    """The same elements in the same row-major order."""
    if shape == tensor.shape:
        return tensor
    source, strides = tensor.source, row_major_strides(shape)
    if isinstance(source, Strided) and source.strides == row_major_strides(tensor.shape):
        source = Strided(source.elements, strides, source.offset)
    elif squeezed(shape) == squeezed(tensor.shape):
        without_units = select(tensor, tuple(0 if n == 1 else range(n) for n in tensor.shape))
        return select(without_units, tuple(None if n == 1 else range(n) for n in shape))
    else:
        source = Strided(_Flattened(tensor), strides)
    return replace(tensor, shape=shape, source=source, layout=None)


def squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def deinterleave(tensor: Tensor, axis: int, head: int) -> Tensor:
    """Within each `head` elements along an axis, turn pairs `a0 b0 a1 b1` into halves."""
    return _swap_within_heads(tensor, axis, (head // 2, 2))


def interleave(tensor: Tensor, axis: int, head: int) -> Tensor:
    """The inverse of `deinterleave`."""
    return _swap_within_heads(tensor, axis, (2, head // 2))


def _swap_within_heads(tensor: Tensor, axis: int, head: tuple[int, int]) -> Tensor:
    inner = row_major_strides(tensor.shape)[axis]
    heads = tensor.size // (head[0] * head[1] * inner)
    return reshape(transpose(reshape(tensor, (heads, *head, inner)), (0, 2, 1, 3)), tensor.shape)


class _Transposed(View):
    def __init__(self, base: Source, axes: tuple[int, ...]) -> None:
        super().__init__(base)
        self.axes = axes
        self.inverse = tuple(axes.index(axis) for axis in range(len(axes)))
        self.scattered = True

    def read(self, box: Box) -> Block:
        block = self.base.read(tuple(box[axis] for axis in self.inverse))
        return block.rearranged(lambda part: part.transpose(self.axes))

    def may_know(self, box: Box) -> bool:
        return self.base.may_know(tuple(box[axis] for axis in self.inverse))


class _Flattened(Elements):
    def __init__(self, tensor: Tensor) -> None:
        self.base = tensor.source
        self.shape = tensor.shape
        self.dtype = self.base.dtype
        self.complete = self.base.complete
        self.scattered = self.base.scattered
        self.sequential = self.base.sequential

    def read(self, start: int, count: int) -> Block:
        boxes = span_boxes(self.shape, start, start + count)
        return joined([self.base.read(box).rearranged(np.ravel) for box in boxes])

    def may_know(self, start: int, stop: int) -> bool:
        return any(map(self.base.may_know, span_boxes(self.shape, start, stop)))
