"""Statistics of one tensor, from the same pass that compares two."""

import math
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import difference, is_integer
from tensortui.core.progress import SILENT, Progress
from tensortui.core.tensor import Tensor
from tensortui.measure import sums
from tensortui.measure.rows import Rows
from tensortui.measure.stream import Executor, sum_pair


class Statistics(NamedTuple):
    """The five figures cover the finite elements, and are None without any."""

    known: int
    nan: int
    inf: int
    whole_numbers: bool
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    std: float | None = None
    sum: float | None = None


def statistics(
    tensor: Tensor, progress: Progress = SILENT, executor: Executor | None = None
) -> Statistics:
    source, rows = tensor.source, Rows.of(tensor.shape)
    row_sums, totals = sum_pair(source, source, rows, progress, executor)
    counts = totals.known, totals.ref_nan, totals.ref_inf
    finite = totals.known - totals.ref_nan - totals.ref_inf
    exact = totals.magnitude < 2**53
    whole = is_integer(source.dtype) or (exact and not totals.fractional)
    if not finite:
        return Statistics(*counts, whole)
    unit, scaled = totals.unit, totals
    if unit != 1:
        row_sums, scaled = sum_pair(source, source, rows, progress, unit=unit)
    mean = scaled.ref_sum / finite
    variance = float(row_sums[:, sums.REF_SQUARES].sum()) / finite - mean * mean
    if totals.ref_min == totals.ref_max and exact:
        variance = 0.0
    elif variance < 1e-6 * mean * mean:
        variance = _variance_around(tensor, mean * unit, unit, finite, progress)
    figures = (figure * unit for figure in (mean, math.sqrt(variance), scaled.ref_sum))
    return Statistics(*counts, whole, totals.ref_min, totals.ref_max, *figures)


def _variance_around(
    tensor: Tensor, mean: float, unit: float, count: int, progress: Progress
) -> float:
    """A second pass, for when the mean's square cancels the digits of the variance."""
    total = squares = 0.0
    for box in tensor.known_boxes():
        progress.advance(0)
        block = tensor.read(box)
        offsets = difference(np.array(mean), block.values[block.known_mask()])
        offsets = offsets[np.isfinite(offsets)] / unit
        total += float(offsets.sum())  # not 0, because the mean is rounded
        squares += float(np.square(offsets).sum())
    return max(0.0, squares / count - (total / count) ** 2)
