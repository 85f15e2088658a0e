"""Faults in a part of the tensor: one block, a few rows, or scattered elements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from tensortui.core.boxes import Box, Shape, box_size, row_major_strides, unravel
from tensortui.core.dtypes import Array, Floats, Mask
from tensortui.core.text import counted
from tensortui.diagnosis.case import Case, listed, pooled
from tensortui.diagnosis.corrections import positions, values_at, without
from tensortui.diagnosis.finding import Fallback, Finding
from tensortui.diagnosis.marks import Marks, finite_marks
from tensortui.diagnosis.neighbours import holder_of
from tensortui.diagnosis.sample import rms, spread

_HINTS = {
    "region": "a tail tile that was skipped, a wrong loop bound, an offset that passes 2^31",
    "rows": "a wrong token, a masked or padded row, routing to another expert",
    "outliers": "a race, memory that was never written, an unstable operation",
}
_NOISE_PEAK = 15  # times the median error: Gaussian noise stays below it
_FINEST = 1e-6
_DENSE = 0.3  # of a part's elements mismatch; a wrong value is often near the right one
_CONTRAST = 5  # between the error within a part and outside it
_LARGEST, _WIDE, _SCATTERED = 0.9, 0.25, 0.05  # shares of the tensor
_FEW_ROWS = 4
_BY_CHANCE = 8  # wrong elements in a row that may seem right


@dataclass(frozen=True)
class _Part:
    kind: str
    place: str
    size: float
    holds: Callable[[Array], Mask]  # by flat position
    inside: Array  # the flat positions of a sample of it
    exact: bool = True  # `holds` knows all of it


def local(case: Case) -> Iterator[Finding]:
    """Raises the level of a mismatch until only the fault is marked, and no stray noise."""
    gaps = pooled(s.gaps(s.test)[(s.ref != 0) | (s.test != 0)] for s in case.samples)
    gaps = gaps[~np.isnan(gaps)]
    if not gaps.size or np.quantile(gaps, 1 - _LARGEST) > 2 * case.noise:
        return
    level = min(case.noise, max(_FINEST, _NOISE_PEAK * float(np.median(gaps)) / 2))
    marks, factor, tried = finite_marks(case, level), 1, 0
    while len(marks.flat) and level * factor <= 4 * case.noise:
        if len(marks.flat) != tried:
            tried = len(marks.flat)
            for part in _parts(case, marks, factor):
                if found := _tested(case, part):
                    yield found
                    return
        factor *= 2
        marks = marks.only(marks.excess > factor)


def blank(case: Case) -> Iterator[Finding]:
    """The test holds one value throughout."""
    totals = case.metrics.totals
    if totals.test_min == totals.test_max and totals.ref_min < totals.ref_max:
        which = "" if case.metrics.finite == case.size else " that were compared"
        message = (
            f"all {case.metrics.finite:,} elements{which} are {totals.test_min:.6g} in the test"
        )
        yield Finding("region", message, None, "a kernel that never ran, or a dump before it ended")


def _parts(case: Case, marks: Marks, factor: int) -> list[_Part]:
    """The tightest description first."""
    parts = [*_slices(case, marks), *_regions(case, marks)]
    # A block stays a block if one of its columns happens to agree.
    parts.sort(key=lambda part: part.size * (0.85 if part.kind == "region" else 1.0))
    count = len(marks.flat) / marks.share_read
    if count <= max(1, _SCATTERED * case.metrics.compared) and np.median(marks.excess) > 4 * factor:
        first = listed(
            map(case.index_text, (unravel(int(at), case.shape) for at in marks.flat[:3])),
            len(marks.flat),
        )
        place = f"{_at_least(marks)}{counted(len(marks.flat), 'element')}: {first}"
        parts.append(
            _Part(
                "outliers",
                place,
                count,
                lambda flat: np.isin(flat, marks.flat),
                marks.flat,
                marks.complete,
            )
        )
    return parts


def _regions(case: Case, marks: Marks) -> Iterator[_Part]:
    if len(marks.flat) < 3:
        return
    box, span = marks.bounds(case.shape), marks.bounds((case.size,))
    row = case.shape[case.axes[-1]]
    rows = box_size(box) // row if len(box[case.axes[-1]]) == row else None
    tail = span[0].stop == case.size and case.size >= _FEW_ROWS**2 * row
    if rows is None or rows > _FEW_ROWS or (rows > 1 and tail) or row < 8:
        yield _region(case.shape, box, case.box_text(box))
    if len(span[0]) + _BY_CHANCE < box_size(box):
        ends = (case.index_text(unravel(at, case.shape)) for at in (span[0][0], span[0][-1]))
        place = f"the run from {' to '.join(ends)}, which starts at element {span[0].start:,}"
        yield _region((case.size,), span, place)


def _region(shape: Shape, box: Box, place: str) -> _Part:
    def holds(flat: Array) -> Mask:
        index = np.unravel_index(flat, shape)
        return np.asarray(
            np.all(
                [(r.start <= at) & (at < r.stop) for r, at in zip(box, index, strict=True)], axis=0
            )
        )

    return _Part("region", place, box_size(box), holds, positions(spread(box, 4096), shape).ravel())


def _slices(case: Case, marks: Marks) -> Iterator[_Part]:
    """Whole rows, or whole slices along any axis."""
    if len(case.axes) < 2:
        return
    strides = row_major_strides(case.shape)
    for axis in case.axes:
        for first in {axis, 0 if axis != case.axes[-1] else axis}:
            stride, number = strides[axis], prod(case.shape[first : axis + 1])
            if first == axis or number > case.shape[axis]:
                yield from _whole_slices(case, marks, range(first, axis + 1), stride, number)


def _whole_slices(
    case: Case, marks: Marks, axes: range, stride: int, number: int
) -> Iterator[_Part]:
    wrong, counts = np.unique(marks.flat // stride % number, return_counts=True)
    size = case.size // number
    in_every_row = stride < case.metrics.rows.length and number * stride <= case.metrics.rows.length
    seen = size * (marks.share_read if in_every_row else 1) * case.metrics.compared / case.size
    if counts.min() < 3 or counts.mean() < _DENSE * seen / 2:
        return

    def name(at: int) -> str:
        index = dict(zip(axes, unravel(at, case.shape[axes.start : axes.stop]), strict=True))
        box = [
            range(index[a], index[a] + 1) if a in index else range(n)
            for a, n in enumerate(case.shape)
        ]
        return case.box_text(tuple(box))

    noun = (
        "rows"
        if stride == case.shape[case.axes[-1]] == size
        else "columns"
        if stride == 1
        else "slices"
    )
    exact = marks.complete or in_every_row
    names = listed(map(name, wrong[:4].tolist()), len(wrong))
    place = f"{'' if exact else 'at least '}{len(wrong):,} of {number:,} {noun}: {names}"
    grid = spread((range(case.size // (number * stride)), range(len(wrong)), range(stride)), 4096)
    outer, picked, inner = np.ix_(*(np.arange(r.start, r.stop, r.step) for r in grid))
    inside = ((outer * number + wrong[picked]) * stride + inner).ravel()
    yield _Part(
        "rows",
        place,
        len(wrong) * size,
        lambda flat: np.isin(flat // stride % number, wrong),
        inside,
        exact,
    )


def _tested(case: Case, part: _Part) -> Finding | None:
    if part.size > _LARGEST * case.size:
        return None
    outside = pooled(
        s.gaps(s.test)[~part.holds(positions(s.box, case.shape))] for s in case.samples
    )
    residual = rms(outside)
    if residual > case.noise or np.count_nonzero(~np.isnan(outside)) < 3:
        return None
    flat = part.inside[:: -(-len(part.inside) // 4096)]
    ref, test = (values_at(side, flat) for side in (case.ref, case.test))
    scale = case.metrics.row_scale[flat // case.metrics.rows.length]
    known = np.isfinite(ref) & np.isfinite(test)
    ref, test, scale = ref[known], test[known], scale[known]
    gaps = np.abs(test - ref) / scale
    if not rms(gaps) > _CONTRAST * residual:
        return None
    live = (ref != 0) | (test != 0)
    constant = len(test) > 2 and rms((test - np.median(test)) / scale) <= min(
        2 * residual, rms(gaps) / 10
    )
    if not constant and np.mean(gaps[live] > max(3 * residual, _FINEST)) < _DENSE * 1.5:
        return None
    there = _contents(case, flat[known], ref, test, constant, residual)
    message = f"wrong only in {part.place}{there}; the rest is within {residual:.2g}{case.basis}"
    wide = part.size > _WIDE * case.size and not constant
    undone = without(case.test, part.holds) if part.exact else None
    return (Fallback if wide else Finding)(part.kind, message, residual, _HINTS[part.kind], undone)


def _contents(
    case: Case, flat: Array, ref: Floats, test: Floats, constant: bool, noise: float
) -> str:
    """What the test holds in the wrong part, if that can be told."""
    if constant:
        value = float(np.median(test))
        if np.ptp(test):
            return f", where test is about {0 if abs(value) < np.std(test) else value:.3g}"
        return f", where test is {value:.6g}"
    if len(test) < 8:
        return ""
    gain = float(ref @ test / (ref @ ref))
    if rms(test - gain * ref) <= min(
        min(2 * noise + _FINEST, 0.1) * rms(test), rms(test - ref) / 5
    ):
        return f", where test is {gain:.4g} × ref"
    name = holder_of(case, flat, test)
    return f", where test has the values of {name}" if name else ""


def _at_least(marks: Marks) -> str:
    return "" if marks.complete else "at least "
