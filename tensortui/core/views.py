"""Lazy views: each is a tensor whose source reads from another."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np

from tensortui.core.boxes import Box, Shape, row_major_strides, span_boxes
from tensortui.core.dtypes import DType, is_integer
from tensortui.core.selection import Selected, Selection, selected_shape
from tensortui.core.slotted import replace
from tensortui.core.source import Block, Source, View, joined
from tensortui.core.strided import Elements, Strided
from tensortui.core.tensor import Rounding, Tensor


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


def repeat(matrix: Tensor, times: int) -> Tensor:
    """Each row so many times, along a new middle axis."""
    rows, width = matrix.shape
    source = Strided(_Flattened(matrix), (width, 0, 1))
    return replace(matrix, shape=(rows, times, width), source=source, layout=None, printed_sum=None)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Under the name of the first part."""
    first, source = parts[0], _Concatenated(parts, axis)
    shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])
    rounding = Rounding(*map(max, zip(*(part.rounding for part in parts), strict=True)))
    view = replace(first, shape=shape, source=source, layout=None, offset=0)
    return replace(view, rounding=rounding, printed_sum=None)


def common_dtype(dtypes: list[DType], wide: bool = False) -> DType:
    if len(set(dtypes)) == 1 and not wide:
        return dtypes[0]
    return np.dtype(np.int64 if all(map(is_integer, dtypes)) else np.float64)


def read_as(tensor: Tensor, box: Box, dtype: DType) -> Block:
    values, known = tensor.read(box)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return Block(values.astype(dtype, copy=False), known)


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


class _Concatenated(Source):
    def __init__(self, parts: Sequence[Tensor], axis: int) -> None:
        self.parts, self.axis = parts, axis
        sources = [part.source for part in parts]
        self.dtype = common_dtype([source.dtype for source in sources])
        self.complete = all(source.complete for source in sources)
        self.scattered = any(source.scattered for source in sources)
        self.sequential = any(source.sequential for source in sources)

    def _pieces(self, box: Box) -> Iterator[tuple[Tensor, Box]]:
        start, axis = 0, self.axis
        for part in self.parts:
            stop, wanted = start + part.shape[axis], box[axis]
            if inside := wanted[bisect_left(wanted, start) : bisect_left(wanted, stop)]:
                own = range(inside[0] - start, inside[-1] - start + 1, inside.step)
                yield part, (*box[:axis], own, *box[axis + 1 :])
            start = stop

    def read(self, box: Box) -> Block:
        return joined([read_as(*piece, self.dtype) for piece in self._pieces(box)], self.axis)

    def may_know(self, box: Box) -> bool:
        return any(part.source.may_know(own) for part, own in self._pieces(box))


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
