"""Values that are right but displaced: along an axis, or a little further in each row."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from math import prod

import numpy as np

from tensortui.core.boxes import Shape, row_major_strides, whole
from tensortui.core.dtypes import Array, Floats
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.explain.case import Case, around, rms, spread, squashed
from tensortui.explain.corrections import moved
from tensortui.explain.finding import Finding
from tensortui.match.samples import sampled

_SHIFTED = "a position or a pointer that is off by some, padding on the other side"
_PITCH = "a stride ignored: padded rows read as contiguous, or the reverse"
_WINDOW = 1 << 13  # elements in which a shift is looked for
_OVERLAP = 0.3  # of the window must remain
_ALIKE = 0.2  # squared distance over energy; unrelated values give 1
_SHORT_AXIS = 16  # on a longer axis, a roll by half is reported as two swapped blocks
_LONGEST_ROW = 1 << 16


def shifted(case: Case) -> list[Finding]:
    """Along one axis, or along two as an image is."""
    for axes in [*((axis,) for axis in case.axes), *pairwise(case.axes[-3:])]:
        lags = _lags(*_window(case, axes), axes)
        if lags and all(lags) and (found := _along(case, dict(zip(axes, lags, strict=True)))):
            return found
    return []


def _along(case: Case, steps: dict[int, int]) -> list[Finding]:
    """What fills the edge that a shift opens tells a roll from padding."""
    where = " and ".join(f"{lag:+} along axis {axis}" for axis, lag in steps.items())
    axis, lag = next(iter(steps.items()))
    box, extent = whole(case.shape), case.shape[axis]
    lost_box, opened_box = (
        spread((*box[:axis], edge, *box[axis + 1 :]), _WINDOW)
        for edge in (box[axis][-k:] if k > 0 else box[axis][:-k] for k in (lag, -lag))
    )
    lost = case.within(lost_box)

    def recovers_edge(undone: Tensor) -> bool:
        gaps = lost.gaps(sampled(undone, lost_box), infinities=True)
        allowed = min(2 * case.noise, rms(lost.ref / lost.scale) / 2)
        return not np.isnan(gaps).all() and rms(gaps) <= allowed

    claim, undone = f"rolled by {where}", moved(case.test, partial(_shift, case.shape, steps, True))
    if recovers_edge(undone):
        swapped = 2 * abs(lag) == extent and (extent == 2 or extent > _SHORT_AXIS)
        return [] if swapped else _tested(case, claim, undone)
    claim, undone = _in_memory(case, lag * row_major_strides(case.shape)[axis])
    if len(steps) == 1 and recovers_edge(undone):
        return _tested(case, claim, undone)
    undone = moved(case.test, partial(_shift, case.shape, steps, False), lossy=True)
    fill = "" if sampled(case.test, opened_box).any() else ", with zeros moved in"
    return _tested(case, f"shifted by {where}{fill}", undone)


def shifted_in_memory(case: Case) -> list[Finding]:
    """A shift in row-major order that is too long for `shifted` to see within a row."""
    lags = _lags(*_flat(case, _WINDOW), (0,)) if len(case.axes) > 1 else None
    within_rows = lags and lags[0] % case.shape[case.axes[-1]]
    return _tested(case, *_in_memory(case, lags[0])) if lags and within_rows else []


def _in_memory(case: Case, lag: int) -> tuple[str, Tensor]:
    claim = f"shifted by {lag:+,} in row-major order, across the ends of rows"
    return claim, moved(case.test, lambda flat: flat + lag, lossy=True)


def _tested(case: Case, claim: str, undone: Tensor) -> list[Finding]:
    return case.tested("shifted", f"test is ref {claim}", _SHIFTED, undone, moves=True)


def _shift(shape: Shape, steps: dict[int, int], wraps: bool, flat: Array) -> Array:
    origin, lost = flat, np.zeros(flat.shape, bool)
    for axis, lag in steps.items():
        stride, extent = row_major_strides(shape)[axis], shape[axis]
        at = flat // stride % extent
        lost |= (at + lag < 0) | (at + lag >= extent)
        origin = origin + ((at + lag) % extent - at) * stride
    return origin if wraps else np.where(lost, -1, origin)


def _window(case: Case, axes: tuple[int, ...]) -> tuple[Floats, Floats]:
    """A few long lines along the axes."""
    extents, worst = (tuple(of[axis] for axis in axes) for of in (case.shape, case.worst))
    along = dict(zip(axes, around(extents, worst, _WINDOW, 96), strict=True))
    others = tuple(range(1) if axis in axes else r for axis, r in enumerate(whole(case.shape)))
    others = spread(others, max(1, _WINDOW // 2 // prod(map(len, along.values()))))
    # Through the worst element, since the first line of an image is often blank.
    others = tuple(
        range(at % r.step, extent, r.step)
        for r, at, extent in zip(others, case.worst, case.shape, strict=True)
    )
    points = case.within(tuple(along.get(axis, r) for axis, r in enumerate(others)))
    return squashed(points.ref, points.test)


def _flat(case: Case, count: int) -> tuple[Floats, Floats]:
    box = (range(min(count, case.size)),)
    ref, test = (sampled(reshape(side, (case.size,)), box) for side in (case.ref, case.test))
    return squashed(ref, test)


def _lags(ref: Floats, test: Floats, axes: tuple[int, ...]) -> list[int] | None:
    """The displacement at which the sides are most alike, from all of them at once by FFT."""
    padded = [2 << (ref.shape[axis] - 1).bit_length() for axis in axes]
    others = tuple(axis for axis in range(ref.ndim) if axis not in axes)

    def spectra(side: Floats) -> list[Array]:
        values = np.nan_to_num(side)
        return [np.fft.rfftn(part, padded, axes) for part in (~np.isnan(side), values, values**2)]

    def correlation(product: Array) -> Floats:
        return np.fft.irfftn(product.sum(others), padded, range(len(axes)))

    (ref_known, r, rr), (test_known, t, tt) = [x.conj() for x in spectra(ref)], spectra(test)
    overlap, energy = (
        correlation(ref_known * test_known),
        correlation(rr * test_known + ref_known * tt),
    )
    apart = 1 - 2 * correlation(r * t) / energy
    apart[(overlap < _OVERLAP * overlap.max()) | ~(energy > 1e-6 * energy.max())] = np.inf
    apart.flat[0] = np.inf
    apart -= 1e-9 * overlap / (overlap.max() or 1)  # if several lags fit, the shortest
    best = np.unravel_index(apart.argmin(), apart.shape)
    if not apart[best] < _ALIKE:
        return None
    return [int(at if at < n // 2 else at - n) for at, n in zip(best, padded, strict=True)]


def pitch(case: Case) -> Iterator[Finding]:
    """The first row agrees, and the second of one side is found elsewhere in the other."""
    for length in _row_lengths(case):
        ref, test = map(np.nan_to_num, _flat(case, 5 * length + 1024))
        if theirs := _second_row(test, ref, length):
            claim = f"test's rows of {length:,} were read from ref with a pitch of {theirs:,}"
            undone = moved(case.test, partial(_repitch, theirs, length), lossy=True)
            yield from case.tested("pitch", claim, _PITCH, undone, moves=True)
        if theirs := _second_row(ref, test, length):
            claim = f"ref's rows of {length:,} lie in test with a pitch of {theirs:,}"
            undone = moved(case.test, partial(_repitch, length, theirs), lossy=True)
            yield from case.tested("pitch", claim, _PITCH, undone, moves=True)


def _row_lengths(case: Case) -> list[int]:
    if len(case.axes) != 1:
        lengths = [row_major_strides(case.shape)[axis] for axis in case.axes[-2::-1]]
        return [length for length in lengths if length <= _LONGEST_ROW]
    # A flat file's rows end where it starts to differ; by chance, an element may seem to agree.
    ref, test = _flat(case, _LONGEST_ROW)
    first = int(np.argmax(np.abs(test - ref) > 5 * case.noise))
    return [length for length in range(first, first - 4, -1) if 4 <= length <= case.size // 3]


def _second_row(rows: Floats, other: Floats, length: int) -> int | None:
    """Where the start of the second row is in the other side, if not in its place."""
    row = rows[length : length + min(256, max(2, length // 2))]
    squares = np.convolve(other**2, np.ones(len(row)), "valid") + row @ row
    apart = np.nan_to_num(1 - 2 * np.correlate(other, row, "valid") / squares, nan=1.0)
    apart[0] = np.inf
    best = int(apart.argmin())
    return best if best != length and apart[best] < _ALIKE else None


def _repitch(ours: int, theirs: int, flat: Array) -> Array:
    row, column = np.divmod(flat, ours)
    return np.where(column < theirs, row * theirs + column, -1)
