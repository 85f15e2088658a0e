"""MLIR's printMemRef."""

from collections.abc import Iterator
from math import prod

from tensortui.core.dtypes import is_integer
from tensortui.core.tensor import Tensor
from tensortui.render.styles.words import StyleOptions, row_pieces


def memref(tensor: Tensor, options: StyleOptions) -> Iterator[str]:
    yield (
        f"Unranked Memref base@ = 0x0 rank = {tensor.ndim} offset = {tensor.offset} "
        f"sizes = {list(tensor.shape)} strides = {list(tensor.strides)} data = \n"
    )
    shape = tensor.shape or (1,)
    separator = "," + " " * (len(shape) + 1)
    block_sizes = [prod(shape[axis:]) for axis in range(len(shape))]
    spec = "%d" if is_integer(tensor.source.dtype) else "%g"
    yield "[" * len(shape)
    for position, piece in row_pieces(tensor, spec, shape[-1]):
        closed = sum(position % size == 0 for size in block_sizes)
        row_break = f"{']' * closed}, \n{' ' * (len(shape) - closed)}{'[' * closed}"
        yield ("" if not position else row_break if closed else separator) + separator.join(piece)
    yield "]" * len(shape) + "\n"
