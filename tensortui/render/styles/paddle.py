"""Paddle-Lite's DumpCPUMem."""

from collections.abc import Iterator

import numpy as np

from tensortui.core.dtypes import is_integer, widen
from tensortui.core.source import Block
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, select
from tensortui.render.styles.words import UNKNOWN, StyleOptions, printed_name, row_pieces, words

_DASHES = "-" * 30


def lines(tensor: Tensor, options: StyleOptions) -> Iterator[str]:
    step, width = options.step, options.per_line
    facts = f"[{printed_name(tensor)}] len={tensor.size} stride={step} sum={_sum(tensor)}"
    spec, after = ("%d", " ") if is_integer(tensor.source.dtype) else ("%f", ", ")
    yield f"{_DASHES} {facts} BEGIN {_DASHES}"
    if tensor.size:
        wanted = range(0, tensor.size, min(step, tensor.size))
        samples = select(reshape(tensor, (tensor.size,)), (wanted,))
        for position, piece in row_pieces(samples, spec, width):
            label = "" if position % width else f"\nline[{position // width:04}] -- "
            yield label + after.join(piece) + after
    yield f"\n{_DASHES} {facts}  END  {_DASHES}\n"


def _sum(tensor: Tensor) -> str:
    """Over every element, printed or not."""
    total = 0.0
    if tensor.printed_sum:
        total = tensor.printed_sum.value
    else:
        counted = 0
        for box in tensor.known_boxes():
            block = tensor.read(box)
            counted += int(block.known_mask().sum())
            with np.errstate(invalid="ignore", over="ignore"):
                total += float(widen(block.values).sum())
        if counted < tensor.size:
            return UNKNOWN
    return words(Block(np.array(total)), "%f")[0]
