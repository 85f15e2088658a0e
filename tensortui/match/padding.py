"""Outputs whose rows differ in length, as when a port pads its vocabulary."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from tensortui.core.dump import Dump
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, squeezed, transpose
from tensortui.match.pair import Pair, Pool
from tensortui.match.parts import columns

USUAL_PADDING = 1.25  # a padded vocabulary is at most so many times as long, unless it is short
_TILE = 16  # a short one is padded to a multiple of this


_Layout = Callable[[Tensor], Tensor]  # applied again once the steps of a generation are joined


def without_padding(pool: Pool, ref: Tensor, test: Tensor, padding: float) -> Pair | None:
    """The columns that both have, if one's rows are at most `padding` times the other's."""
    found = []
    for layout in _with_rows_of(ref, test):
        width, padded = sorted((_width(ref), _width(layout(test))))
        to_tiles = padded < 2 * width and width % _TILE > padded % _TILE == 0
        if to_tiles or padded <= padding * width:
            recipe = partial(_unpadded, (ref.name, test.name), layout, width)
            why = f"the runs end with these; the first {width:,} columns are compared"
            parts = recipe(pool.ref.dump, pool.test.dump)
            found.append(Pair(*parts, "position", why, recipe=recipe))
    return min(found, key=lambda pair: min(1.0, pool.error(pair.ref, pair.test)), default=None)


def _width(tensor: Tensor) -> int:
    return (squeezed(tensor.shape) or (1,))[-1]


def _with_rows_of(ref: Tensor, test: Tensor) -> Iterator[_Layout]:
    """The ways in which the test has as many rows as the reference, or one of them a single row."""
    rows, theirs = squeezed(ref.shape)[:-1], squeezed(test.shape)
    count = math.prod(rows)
    if not (rows and theirs[:-1]) or rows == theirs[:-1]:
        yield lambda tensor: tensor
    if rows and rows != theirs[:-1] and test.size % count == 0:
        if len(theirs) == 1 or count in (math.prod(theirs[:-1]), math.prod(theirs[1:])):
            yield partial(_in_rows, test.size // count)  # flat, or in ggml's axis order
        if theirs[1:] == (count,):
            yield lambda tensor: transpose(_in_rows(_width(tensor), tensor), (1, 0))


def _in_rows(width: int, tensor: Tensor) -> Tensor:
    return tensor if tensor.size % width else reshape(tensor, (tensor.size // width, width))


def _unpadded(
    names: tuple[str, str], layout: _Layout, width: int, ref: Dump, test: Dump
) -> tuple[Tensor, Tensor]:
    return columns(ref[names[0]], 0, width), columns(layout(test[names[1]]), 0, width)
