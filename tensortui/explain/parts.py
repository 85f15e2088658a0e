"""The parts of a tensor that could describe a set of mismatches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from tensortui.core.boxes import Box, Shape, box_size, row_major_strides, unravel, whole
from tensortui.core.dtypes import Array, Mask
from tensortui.core.text import counted
from tensortui.explain.case import Case, listed
from tensortui.explain.corrections import positions
from tensortui.explain.marks import Marks
from tensortui.explain.sample import spread

_LOOKED_AT = 4096  # elements within a part
_EDGE = 16  # elements on either side of an edge, at least
_FEWEST = 3  # mismatches in a block or a row
_SPARSEST = 0.15  # share of a wrong row that mismatches: many values are near 0 on both sides
_FEW_ROWS = 4  # more neighbouring rows are a region
_SHORTEST_ROW = 8
_BY_CHANCE = 8  # wrong elements in a row that may seem right


@dataclass(frozen=True)
class Part:
    kind: str
    place: str
    size: float
    holds: Callable[[Array], Mask]  # by flat position
    inside: Array  # the flat positions of a sample of it
    exact: bool = True  # `holds` knows all of it
    edges: tuple[tuple[Array, Array], ...] = ()  # flat positions just inside and just outside


def solid_parts(case: Case, marks: Marks) -> list[Part]:
    """The tightest first. A block stays a block if one of its columns happens to agree."""
    parts = [*_slices(case, marks), *_regions(case, marks), *_border(case, marks)]
    return sorted(parts, key=lambda part: part.size * (0.85 if part.kind == "region" else 1.0))


def scattered(case: Case, marks: Marks) -> Part:
    flat = marks.flat
    first = listed(
        (case.index_text(unravel(at, case.shape)) for at in flat[:3].tolist()), len(flat)
    )
    place = f"{_at_least(marks.complete)}{counted(len(flat), 'element')}: {first}"
    size, inside = len(flat) / marks.share_read, flat[:: len(flat) // _LOOKED_AT + 1]
    return Part("outliers", place, size, lambda at: np.isin(at, flat), inside, marks.complete)


def _regions(case: Case, marks: Marks) -> Iterator[Part]:
    if len(marks.flat) < _FEWEST:
        return
    box, (span,) = marks.bounds(case.shape), marks.bounds((case.size,))
    if case.size - span.stop < min(_BY_CHANCE, len(span) // 256):
        span = range(span.start, case.size)
        box = tuple(span if len(case.axes) == 1 and len(r) > 1 else r for r in box)
    if not _few_rows(case, box):
        yield _region(case.shape, box, case.box_text(box))
    if len(span) + _BY_CHANCE < box_size(box):
        ends = (case.index_text(unravel(at, case.shape)) for at in (span[0], span[-1]))
        place = f"the run from {' to '.join(ends)}, which starts at element {span.start:,}"
        yield _region((case.size,), (span,), place)


def _border(case: Case, marks: Marks) -> Iterator[Part]:
    """The frame of an image, which is all that a convolution's padding reaches."""
    axes = case.axes[-2:]
    if len(axes) < 2 or len(marks.flat) < _BY_CHANCE:
        return
    height, width = (case.shape[axis] for axis in axes)

    def depth(flat: Array) -> Array:
        y, x = np.divmod(flat % (height * width), width)
        return np.asarray(np.min([y, x, height - 1 - y, width - 1 - x], axis=0))

    thick = int(depth(marks.flat).max()) + 1
    y, x = np.divmod(marks.flat % (height * width), width)
    both_ways = all(((thick <= at) & (at < n - thick)).any() for at, n in ((y, height), (x, width)))
    if both_ways and 4 * thick <= min(height, width):
        size = case.size * (1 - (1 - 2 * thick / height) * (1 - 2 * thick / width))
        place = f"the outermost {thick} of axes {axes[0]} and {axes[1]}"
        start = marks.flat[0] - marks.flat[0] % (height * width)
        flat = np.arange(start, min(case.size, start + 16 * _LOOKED_AT))
        inside = flat[depth(flat) < thick][:_LOOKED_AT]
        yield Part("region", place, size, lambda at: depth(at) < thick, inside)


def _few_rows(case: Case, box: Box) -> bool:
    """Whether a box is better told as rows. Two or more at the end of many are a tail tile."""
    row = case.shape[case.axes[-1]]
    if row < _SHORTEST_ROW or len(case.axes) < 2 or len(box[case.axes[-1]]) < 0.9 * row:
        return False
    count, extent = box_size(box) // len(box[case.axes[-1]]), case.shape[case.axes[-2]]
    tail = count > 1 and box[case.axes[-2]].stop == extent >= _FEW_ROWS**2
    return count <= _FEW_ROWS and not tail


def _region(shape: Shape, box: Box, place: str) -> Part:
    def holds(flat: Array) -> Mask:
        within = np.ones(flat.shape, bool)
        for r, stride, extent in zip(box, row_major_strides(shape), shape, strict=True):
            if len(r) < extent:
                at = flat // stride % extent
                within &= (r.start <= at) & (at < r.stop)
        return within

    inside = positions(spread(box, _LOOKED_AT), shape).ravel()
    return Part("region", place, box_size(box), holds, inside, edges=tuple(_faces(shape, box)))


def _faces(shape: Shape, box: Box) -> Iterator[tuple[Array, Array]]:
    for axis, r in enumerate(box):
        thick = -(-_EDGE * len(r) // box_size(box))
        before, after = range(r.start)[-thick:], range(r.stop, shape[axis])[:thick]
        for sides in (r[:thick], before), (r[-thick:], after):
            if sides[1]:
                slabs = (spread((*box[:axis], side, *box[axis + 1 :]), 256) for side in sides)
                inner, outer = (positions(slab, shape).ravel() for slab in slabs)
                yield inner, outer


def _slices(case: Case, marks: Marks) -> Iterator[Part]:
    """Whole slices: along one axis, or along it and all before it, as rows are."""
    for axis in case.axes if len(case.axes) > 1 else ():
        yield from _whole_slices(case, marks, range(axis, axis + 1))
        if axis in case.axes[1:-1]:
            yield from _whole_slices(case, marks, range(axis + 1))


def _whole_slices(case: Case, marks: Marks, axes: range) -> Iterator[Part]:
    extents, stride = case.shape[axes.start : axes.stop], row_major_strides(case.shape)[axes[-1]]
    number = prod(extents)
    wrong, counts = np.unique(marks.flat // stride % number, return_counts=True)
    size = case.size // number
    in_every_row = number * stride <= case.metrics.rows.length  # so any row read shows them all
    seen = size * case.metrics.compared / case.size
    if in_every_row or size > case.metrics.rows.length:
        seen *= marks.share_read
    if counts.min() < max(_FEWEST, _SPARSEST * seen / 2) or counts.mean() < _SPARSEST * seen:
        return

    def name(at: int) -> str:
        index = dict(zip(axes, unravel(at, extents), strict=True))
        box = (
            r[index[a] : index[a] + 1] if a in index else r for a, r in enumerate(whole(case.shape))
        )
        return case.box_text(tuple(box))

    def holds(flat: Array) -> Mask:
        return np.isin(flat // stride % number, wrong)

    def within(chosen: Array) -> Array:
        grid = spread(whole((size // stride, len(chosen), stride)), _LOOKED_AT)
        outer, picked, inner = np.ix_(*map(np.array, grid))
        return np.ravel((outer * number + chosen[picked]) * stride + inner)

    whole_rows = stride == size == case.shape[case.axes[-1]]
    noun = "rows" if whole_rows else "columns" if stride == 1 else "slices"
    exact = marks.complete or in_every_row
    names = listed(map(name, wrong[:4].tolist()), len(wrong))
    place = f"{_at_least(exact)}{len(wrong):,} of {number:,} {noun}: {names}"
    inside, beside = (
        within(wrong),
        np.setdiff1d(np.clip([wrong - 1, wrong + 1], 0, number - 1), wrong),
    )
    edges = ((inside, within(beside)),) if exact and len(beside) else ()
    yield Part("rows", place, len(wrong) * size, holds, inside, exact, edges)


def _at_least(exact: bool) -> str:
    return "" if exact else "at least "
