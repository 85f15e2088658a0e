"""Index arithmetic, in Python integers so that nothing wraps past 2^31."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import prod

from tensortui.core.errors import FormatError

Shape = tuple[int, ...]
Index = tuple[int, ...]
Box = tuple[range, ...]  # one range per axis, each with a positive step

MAX_RANK = 32
MAX_ELEMENTS = 2**60  # flat indices stay within int64
BLOCK = 1 << 18  # elements per read: two f32 blocks fit the processor's cache


def checked_shape(extents: Sequence[int]) -> Shape:
    """A shape that a file claims, if it is one that we can index."""
    if len(extents) > MAX_RANK:
        raise FormatError(f"rank {len(extents)} is over the limit of {MAX_RANK}")
    if any(extent < 0 for extent in extents):
        raise FormatError(f"the shape {list(extents)} has a negative extent")
    if prod(extent or 1 for extent in extents) > MAX_ELEMENTS:
        raise FormatError(f"the shape {list(extents)} has more than 2^60 elements")
    return tuple(extents)


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def whole(shape: Shape) -> Box:
    return tuple(map(range, shape))


def point(index: Index) -> Box:
    return tuple(range(at, at + 1) for at in index)


def box_shape(box: Box) -> Shape:
    return tuple(map(len, box))


def box_size(box: Box) -> int:
    return prod(map(len, box))


@lru_cache(1024)  # a run has few shapes
def row_major_strides(shape: Shape) -> tuple[int, ...]:
    strides = []
    stride = 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent
    return tuple(reversed(strides))


def ravel(index: Sequence[int], shape: Shape) -> int:
    flat = 0
    for at, extent in zip(index, shape, strict=True):
        flat = flat * extent + at
    return flat


def unravel(flat: int, shape: Shape) -> Index:
    index = []
    for extent in reversed(shape):
        flat, at = divmod(flat, extent)
        index.append(at)
    return tuple(reversed(index))


def flat_span(box: Box, shape: Shape) -> range:
    """The flat positions from the first element of a nonempty box to its last."""
    return range(ravel([r[0] for r in box], shape), ravel([r[-1] for r in box], shape) + 1)


def span_boxes(shape: Shape, start: int, stop: int) -> Iterator[Box]:
    """The few boxes that hold the flat positions from `start` to `stop`, in order."""
    if not shape and start < stop:
        yield ()
        return
    strides = row_major_strides(shape)
    while start < stop:
        axis = next(a for a, s in enumerate(strides) if start % s == 0 and start + s <= stop)
        index = unravel(start, shape)
        count = min(shape[axis] - index[axis], (stop - start) // strides[axis])
        run = range(index[axis], index[axis] + count)
        yield (*point(index[:axis]), run, *whole(shape[axis + 1 :]))
        start += count * strides[axis]


def halves(box: Box, axis: int) -> tuple[Box, Box]:
    middle = len(box[axis]) // 2
    before, after = box[:axis], box[axis + 1 :]
    return (*before, box[axis][:middle], *after), (*before, box[axis][middle:], *after)


def split(
    box: Box,
    limit: int = BLOCK,
    keep: Callable[[Box], bool] | None = None,
    backwards: bool = False,
) -> Iterator[Box]:
    """Cut a box into blocks of at most `limit` elements, in row-major order.

    It bisects, so a part that `keep` rejects costs nothing, however large it is. The blocks
    of a whole tensor are runs of consecutive flat positions.
    """
    pending = [box]
    while pending:
        box = pending.pop()
        size = box_size(box)
        if size == 0 or (keep is not None and not keep(box)):
            continue
        if size <= limit:
            yield box
        else:
            parts = halves(box, next(axis for axis, r in enumerate(box) if len(r) > 1))
            pending.extend(parts if backwards else reversed(parts))
