"""The areas of a tensor that could describe a set of mismatches, also in a kernel's terms."""

from collections.abc import Callable, Iterator
from itertools import product
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Box, Shape, box_size, row_major_strides, unravel, whole
from tensortui.core.dtypes import Array, Mask
from tensortui.core.text import counted
from tensortui.explain.case import Case, flattened, listed, spread
from tensortui.explain.corrections import positions
from tensortui.explain.mismatches import Mismatches

_REGION = "a tail tile that was skipped, a wrong loop bound or padding, an offset past 2^31"
_ROWS = "a wrong token, a masked or padded row, routing to another expert"
_OUTLIERS = "a race, memory that was never written, an unstable operation"
_TILES = "a wrong mapping of blocks to tiles, a missing barrier, a step of K that some tiles skip"
_LANES = "a wrong vector width or lane mask, an unrolled loop, a thread's share of a tile"
_LOOKED_AT = 4096  # elements within an area
_EDGE = 16  # elements on either side of an edge, at least
_FEWEST = 3  # mismatches in a block or a row
_SPARSEST = 0.15  # share of a wrong row that mismatches: many values are near 0 on both sides
_FILLED = 0.6  # share of tiles or lanes that must mismatch: over half, or twice the size would fit
_FEW_ROWS = 4  # more neighbouring rows are a region
_SHORTEST_ROW = 8
_BY_CHANCE = 8  # consecutive wrong elements that may seem right
_POWERS = [1 << bits for bits in range(9)]  # the sizes of tiles and vectors


class Area(NamedTuple):
    kind: str
    hint: str
    place: str
    size: float
    holds: Callable[[Array], Mask]  # by flat position
    inside: Array  # the flat positions of a sample of it
    exact: bool = True  # False if only some rows were read, so that `holds` may miss parts
    edges: tuple[tuple[Array, Array], ...] = ()  # flat positions just inside and just outside
    terms: str = ""  # the same place as a kernel sees it


def solid_areas(case: Case, wrong: Mismatches) -> list[Area]:
    """The smallest first, weighted to prefer a box to slices, and slices to lanes or tiles."""
    areas = [(area.size, area) for area in _slices(case, wrong)]
    areas += [(0.85 * area.size, area) for area in (*_boxes(case, wrong), *_border(case, wrong))]
    smallest = min((size for size, area in areas if area.exact), default=case.size)
    if wrong.estimate < _FILLED * smallest:
        areas += [(1.6 * area.size, area) for area in (*_lanes(case, wrong), *_tiles(case, wrong))]
    return [area for _, area in sorted(areas, key=lambda entry: entry[0])]


def scattered(case: Case, wrong: Mismatches) -> Area:
    flat = wrong.flat
    place = f"{_at_least(wrong.complete)}{counted(len(flat), 'element')}: "
    place += listed(map(case.index_text, flat), len(flat), 3)
    holds, inside = (lambda at: np.isin(at, flat)), _thinned(flat)
    return Area("outliers", _OUTLIERS, place, wrong.estimate, holds, inside, wrong.complete)


def _boxes(case: Case, wrong: Mismatches) -> Iterator[Area]:
    """The box around all mismatches, and the run of memory from the first to the last."""
    if len(wrong.flat) < _FEWEST:
        return
    box, (span,) = wrong.bounds(case.shape), wrong.bounds((case.size,))
    if case.size - span.stop < min(_BY_CHANCE, len(span) // 256):
        span = range(span.start, case.size)
        box = tuple(span if len(case.axes) == 1 and len(r) > 1 else r for r in box)
    if not _few_rows(case, box):
        yield _box(case.shape, box, case.box_text(box))
    if len(span) + _BY_CHANCE < box_size(box):
        ends = " to ".join(map(case.index_text, (span[0], span[-1])))
        place = f"the run from {ends}, which starts at element {span.start:,}"
        yield _box((case.size,), (span,), place)._replace(terms="")


def _few_rows(case: Case, box: Box) -> bool:
    """Whether a box is better told as rows. Two or more at the end of many are a tail tile."""
    row = case.shape[case.axes[-1]]
    if row < _SHORTEST_ROW or len(case.axes) < 2 or len(box[case.axes[-1]]) < 0.9 * row:
        return False
    count, extent = box_size(box) // len(box[case.axes[-1]]), case.shape[case.axes[-2]]
    tail = count > 1 and box[case.axes[-2]].stop == extent >= _FEW_ROWS**2
    return count <= _FEW_ROWS and not tail


def _box(shape: Shape, box: Box, place: str) -> Area:
    def holds(flat: Array) -> Mask:
        index = zip(np.unravel_index(flat, shape), box, strict=True)
        return np.asarray(np.all([(r.start <= at) & (at < r.stop) for at, r in index], axis=0))

    edges = []
    for axis, r in enumerate(box):
        thick = -(-_EDGE * len(r) // box_size(box))
        before, after = range(r.start)[-thick:], range(r.stop, shape[axis])[:thick]
        for sides in (r[:thick], before), (r[-thick:], after):
            if sides[1]:
                slabs = (spread((*box[:axis], side, *box[axis + 1 :]), 256) for side in sides)
                inner, outer = (positions(slab, shape).ravel() for slab in slabs)
                edges.append((inner, outer))
    inside = positions(spread(box, _LOOKED_AT), shape).ravel()
    area = Area("region", _REGION, place, box_size(box), holds, inside, edges=tuple(edges))
    return area._replace(terms=_as_tile(shape, box))


def _as_tile(shape: Shape, box: Box) -> str:
    """Words for a box that is one tile of the last two axes, or what whole tiles leave over."""
    cut = [axis for axis in range(len(shape))[-2:] if len(box[axis]) < shape[axis]]
    sizes = [1 << (len(box[axis]) - 1).bit_length() for axis in cut]
    for axis, size in zip(cut, sizes, strict=True):
        if box[axis].start % size or box[axis].stop != min(shape[axis], box[axis].start + size):
            return ""
    if len(cut) == 1 and box[cut[0]].stop == shape[cut[0]]:
        tail, widest = box[cut[0]], gcd(box[cut[0]].start, _POWERS[-1])
        if widest > max(2, len(tail)):
            return f"what tiles of {widest} leave over along axis {cut[0]}"
    if not cut or min(sizes) < 4:
        return ""
    index = [box[axis].start // size for axis, size in zip(cut, sizes, strict=True)]
    along = f" along axis {cut[0]}" if len(cut) == 1 else ""
    return f"tile {index} of size {'×'.join(map(str, sizes))}{along}"


def _slices(case: Case, wrong: Mismatches) -> Iterator[Area]:
    """Whole slices: along one axis, or along it and all before it, as rows are."""
    for axis in case.axes if len(case.axes) > 1 else ():
        yield from _whole_slices(case, wrong, range(axis, axis + 1))
        if axis in case.axes[1:-1]:
            yield from _whole_slices(case, wrong, range(axis + 1))


def _whole_slices(case: Case, wrong: Mismatches, axes: range) -> Iterator[Area]:
    extents, stride = case.shape[axes.start : axes.stop], row_major_strides(case.shape)[axes[-1]]
    number = prod(extents)
    chosen, counts = np.unique(wrong.flat // stride % number, return_counts=True)
    size = case.size // number
    in_every_row = number * stride <= case.metrics.rows.length  # so any row read shows them all
    seen = size * case.metrics.compared / case.size
    if in_every_row or size > case.metrics.rows.length:
        seen *= wrong.share_read
    if counts.min() < max(_FEWEST, _SPARSEST * seen / 2) or counts.mean() < _SPARSEST * seen:
        return

    def name(at: int) -> str:
        box = list(whole(case.shape))
        box[axes.start : axes.stop] = (range(i, i + 1) for i in unravel(int(at), extents))
        return case.box_text(tuple(box))

    def holds(flat: Array) -> Mask:
        return np.isin(flat // stride % number, chosen)

    def within(slices: Array) -> Array:
        grid = spread(whole((size // stride, len(slices), stride)), _LOOKED_AT)
        outer, picked, inner = np.ix_(*map(np.array, grid))
        return np.ravel((outer * number + slices[picked]) * stride + inner)

    whole_rows = stride == size == case.shape[case.axes[-1]]
    noun = "rows" if whole_rows else "columns" if stride == 1 else "slices"
    exact, inside = wrong.complete or in_every_row, within(chosen)
    place = f"{_at_least(exact)}{len(chosen):,} of {number:,} {noun}: "
    place += listed(map(name, chosen), len(chosen), 4)
    beside = np.setdiff1d(np.clip([chosen - 1, chosen + 1], 0, number - 1), chosen)
    edges = ((inside, within(beside)),) if exact and len(beside) else ()
    terms = _as_lanes(chosen, number, noun) if exact else ""
    hint = _LANES if terms else _ROWS
    yield Area("rows", hint, place, len(chosen) * size, holds, inside, exact, edges, terms)


def _as_lanes(chosen: Array, number: int, noun: str) -> str:
    """Words for indices that repeat with a period."""
    wrong = np.isin(np.arange(min(number, 1 << 16)), chosen)
    for period in range(2, min(_POWERS[-1], number // 2) + 1):
        if len(chosen) >= 3 and np.array_equal(wrong[period:], wrong[:-period]):
            return f"{_runs(np.flatnonzero(wrong[:period]))} of every {period} {noun}"
    return ""


def _runs(lanes: Array) -> str:
    runs = np.split(lanes, np.flatnonzero(np.diff(lanes) > 1) + 1)
    texts = (f"{run[0]}:{run[-1] + 1}" if len(run) > 1 else run[0] for run in runs)
    return f"lane{'s' * (len(lanes) > 1)} {listed(texts, len(runs))}"


def _lanes(case: Case, wrong: Mismatches) -> Iterator[Area]:
    """The same places in every stretch of memory, or in every tile: the smallest period."""
    flat, (height, width) = _thinned(wrong.flat), _matrix(case)
    periods = [(0, n) for n in sorted({*range(2, 17), *_POWERS[1:]})]  # 0 rows: along memory
    periods += [(h, w) for h, w in product(_POWERS[1:], _POWERS) if h <= height and w <= width]

    def lane(at: Array) -> Array:
        return np.asarray(at // width % height % h * w + at % width % w if h else at % w)

    def holds(at: Array) -> Mask:
        return np.isin(lane(at), lanes)

    for h, w in sorted(periods, key=lambda period: max(1, period[0]) * period[1]):
        if (area := max(1, h) * w) > _LOOKED_AT // 4:
            return  # the sample would miss some of its lanes
        lanes, counts = np.unique(lane(flat), return_counts=True)
        size = case.size * len(lanes) / area
        even = counts.min() >= max(_FEWEST, counts.mean() / 4)  # no lane is there for stray noise
        if even and wrong.estimate >= _FILLED * size and len(lanes) < 0.8 * area:
            place = f"{_runs(lanes)} of every {area} {'rows' if h else 'elements in memory'}"
            if h and w > 1:
                cells = listed(([*divmod(at, w)] for at in lanes.tolist()), len(lanes), 4)
                place = f"the same {counted(len(lanes), 'place')} of every {h}×{w} tile: {cells}"
            yield _sampled(case, _LANES, place, size, holds)
            return


def _tiles(case: Case, wrong: Mismatches) -> Iterator[Area]:
    """Several tiles of the last two axes: the largest that add little to what is wrong."""
    (height, width), some, options = _matrix(case), _thinned(wrong.flat), []
    shape = case.size // (height * width), height, width

    def tile(h: int, w: int, flat: Array) -> Array:
        """The position of the first element of each one's tile."""
        return np.asarray(flat - flat // width % height % h * width - flat % width % w)

    def box(h: int, w: int, start: int) -> Box:
        index = zip(unravel(start, shape), (1, h, w), shape, strict=True)
        return tuple(range(at, min(at + n, extent)) for at, n, extent in index)

    def covered(h: int, w: int, starts: Array) -> int:
        _, y, x = np.unravel_index(starts, shape)
        return int(np.minimum(h, height - y) @ np.minimum(w, width - x))

    for h, w in product(_POWERS, _POWERS[2:]) if wrong.complete else ():
        possible = h * w >= 16 and min(2, height) <= h < 2 * height and w < 2 * width
        if possible and len(wrong.flat) >= _FILLED * covered(h, w, np.unique(tile(h, w, some))):
            starts = np.unique(tile(h, w, wrong.flat))
            options.append((covered(h, w, starts), h, w, starts))
    least = min((size for size, *_ in options), default=0)
    tight = [option for option in options if option[0] <= 1.1 * least]
    if not tight:
        return
    size, h, w, starts = min(tight, key=lambda option: len(option[3]))
    if len(starts) > 1 and _FILLED * size <= len(wrong.flat) and 2 * size <= case.size:
        boxes = [box(h, w, start) for start in _thinned(starts, 16).tolist()]
        inside = flattened(positions(spread(b, _LOOKED_AT // len(boxes)), shape) for b in boxes)
        number = shape[0] * -(-height // h) * -(-width // w)
        place = f"{len(starts):,} of {number:,} tiles of {min(h, height)}×{min(w, width)}, from "
        place += listed(map(case.index_text, starts), len(starts), 4)
        yield Area(
            "region", _TILES, place, size, lambda at: np.isin(tile(h, w, at), starts), inside
        )


def _border(case: Case, wrong: Mismatches) -> Iterator[Area]:
    """The frame of an image, which is all that a convolution's padding reaches."""
    height, width = _matrix(case)
    if len(wrong.flat) < _BY_CHANCE:
        return

    def depth(flat: Array) -> Array:
        y, x = np.divmod(flat % (height * width), width)
        return np.asarray(np.min([y, x, height - 1 - y, width - 1 - x], axis=0))

    thick = int(depth(wrong.flat).max()) + 1
    y, x = np.divmod(wrong.flat % (height * width), width)
    both_ways = all(((thick <= at) & (at < n - thick)).any() for at, n in ((y, height), (x, width)))
    if both_ways and 4 * thick <= min(height, width):
        size = case.size * (1 - (1 - 2 * thick / height) * (1 - 2 * thick / width))
        place = f"the outermost {thick} of axes {case.axes[-2]} and {case.axes[-1]}"
        yield _sampled(case, _REGION, place, size, lambda at: depth(at) < thick)


def _sampled(
    case: Case, hint: str, place: str, size: float, holds: Callable[[Array], Mask]
) -> Area:
    """An area that is spread over the whole tensor, so that the sample has some of it."""
    flat = case.sample.flat
    return Area("region", hint, place, size, holds, _thinned(flat[holds(flat)]))


def _matrix(case: Case) -> tuple[int, int]:
    """The last two extents above 1."""
    height, width = [1, 1, *(case.shape[axis] for axis in case.axes)][-2:]
    return height, width


def _thinned(flat: Array, count: int = _LOOKED_AT) -> Array:
    """At random, since a fixed step could match the period of the fault."""
    return np.random.default_rng(0).choice(flat, count) if len(flat) > count else flat


def _at_least(exact: bool) -> str:
    return "" if exact else "at least "
