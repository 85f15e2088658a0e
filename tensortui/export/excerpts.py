"""Small arrays that are cut from a pair and still show its fault."""

from dataclasses import dataclass
from math import prod

import numpy as np

from tensortui.core.boxes import Box, Index, Shape, box_shape, whole
from tensortui.core.dtypes import Array
from tensortui.core.progress import Progress
from tensortui.core.selection import selection_text
from tensortui.core.source import known_on_both
from tensortui.core.tensor import Tensor
from tensortui.export.binary import numpy_type
from tensortui.judge.verdict import Judged
from tensortui.render.pictures.cells import worst_in
from tensortui.render.pictures.pictured import Pictured

ELEMENTS = 1 << 16  # of one array, at most
_ZERO_FILLED = "unknown elements are written as 0"


@dataclass(frozen=True)
class Excerpt:
    ref: Array | None  # None for a side that has no such tensor
    test: Array | None
    about: str  # where it comes from
    at: Index = ()  # of the element that it was cut around


def window(shape: Shape, around: Index) -> Box:
    """Whole rows if they fit. Other extents are powers of two, so that like shapes stay alike."""
    box, budget = [], ELEMENTS
    for extent, at in zip(reversed(shape), reversed(around), strict=True):
        count = extent if extent <= budget else 1 << (budget.bit_length() - 1)
        start = max(0, min(at - count // 2, extent - count))
        box.append(range(start, start + count))
        budget //= max(1, count)
    return tuple(reversed(box))


def worst_element(judged: Judged, progress: Progress) -> Index:
    """The worst mismatch, or else the largest difference; in the aligned tensors."""
    pair = Pictured(judged.aligned.ref, judged.search)
    suspects = pair.tiles(whole(pair.shape), mismatching=True) if judged.search else []
    largest = judged.metrics.max_abs_index if judged.metrics else None
    return worst_in(pair, suspects, progress) or largest or (0,) * len(pair.shape)


def of_pair(judged: Judged, around: Index) -> Excerpt:
    aligned = judged.aligned
    if aligned.misfit:
        return _of_misfit(judged.pair.ref, judged.pair.test)
    box = window(aligned.ref.shape, around)
    ref, test = aligned.ref.read(box), aligned.test.read(box)
    sides = [side.values.astype(numpy_type(side.values.dtype)) for side in (ref, test)]
    at = tuple(index - r.start for index, r in zip(around, box, strict=True))
    about = [_slice_text(_in_reference(judged, box), judged.pair.ref), aligned.description]
    known = known_on_both(ref, test)
    if known is not None and not known.all():
        axes = range(known.ndim)
        kept = [np.flatnonzero(known.any(tuple(set(axes) - {axis}))) for axis in axes]
        sides = [np.where(known, side, side.dtype.type(0))[np.ix_(*kept)] for side in sides]
        at = tuple(int(np.searchsorted(k[:-1], i)) for k, i in zip(kept, at, strict=True))
        about.append("only the rows and columns that are known on both sides")
        about.append("" if known[np.ix_(*kept)].all() else _ZERO_FILLED)
    return Excerpt(sides[0], sides[1], "; ".join(filter(None, about)), at)


def _in_reference(judged: Judged, box: Box) -> Box:
    starts = judged.aligned.ref_index(tuple(r.start for r in box))
    return tuple(range(start, start + len(r)) for start, r in zip(starts, box, strict=True))


def of_sums(judged: Judged) -> Excerpt | None:
    """A log's sums may differ where none of its printed elements do."""
    if judged.measured.sums is None:
        return None
    ref, test = (np.array([printed.value]) for printed in judged.measured.sums)
    return Excerpt(ref, test, "the sum of all elements, printed or not", (0,))


def of_unpaired(ref: Tensor | None, test: Tensor | None) -> Excerpt:
    sides = [_filled(side, _corner(side.shape)) if side else None for side in (ref, test)]
    return Excerpt(sides[0], sides[1], "the start of a tensor that has no counterpart")


def _of_misfit(ref: Tensor, test: Tensor) -> Excerpt:
    """The start of each side as it is stored. The sizes must stay different."""
    boxes = [_corner(ref.shape), _corner(test.shape)]
    if prod(box_shape(boxes[0])) == prod(box_shape(boxes[1])):
        shorter = test.size < ref.size
        box = boxes[shorter]
        axis = next(axis for axis, r in enumerate(box) if len(r) > 1)
        rows = abs(ref.size - test.size) // prod(box_shape(box[axis + 1 :]))
        fewer = box[axis][: -max(1, min(rows, len(box[axis]) // 2))]
        boxes[shorter] = (*box[:axis], fewer, *box[axis + 1 :])
    about = (
        f"the reference's {_slice_text(boxes[0], ref)}, the test's {_slice_text(boxes[1], test)}"
    )
    about += "" if ref.source.complete and test.source.complete else f"; {_ZERO_FILLED}"
    return Excerpt(_filled(ref, boxes[0]), _filled(test, boxes[1]), about)


def _corner(shape: Shape) -> Box:
    return window(shape, (0,) * len(shape))


def _filled(tensor: Tensor, box: Box) -> Array:
    block = tensor.read(box)
    values = block.values.astype(numpy_type(block.values.dtype))
    return np.where(block.known_mask(), values, values.dtype.type(0))


def _slice_text(box: Box, tensor: Tensor) -> str:
    return f"[{selection_text(box, tensor.shape)}] of {list(tensor.shape)}"
