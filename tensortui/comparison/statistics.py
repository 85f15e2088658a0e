"""Statistics of one tensor, from the same pass that compares two."""

import math
from typing import NamedTuple

import numpy as np

from tensortui.comparison import sums
from tensortui.comparison.rows import Rows
from tensortui.comparison.stream import sum_pair
from tensortui.core.dtypes import difference, is_integer
from tensortui.core.progress import SILENT, Progress
from tensortui.core.tensor import Tensor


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


def statistics(tensor: Tensor, progress: Progress = SILENT) -> Statistics:
    row_sums, totals = sum_pair(tensor.source, tensor.source, Rows.of(tensor.shape), progress)
    counts = totals.known, totals.ref_nan, totals.ref_inf
    finite = totals.known - totals.ref_nan - totals.ref_inf
    whole = is_integer(tensor.source.dtype) or (not totals.fractional and totals.magnitude < 2**53)
    if not finite:
        return Statistics(*counts, whole)
    mean = totals.ref_sum / finite
    variance = float(row_sums[:, sums.REF_SQUARES].sum()) / finite - mean * mean
    if totals.ref_min == totals.ref_max:
        std = 0.0
    elif math.isfinite(variance) and variance > 1e-9 * mean * mean:
        std = math.sqrt(variance)
    else:
        std = _std_around(tensor, mean, totals.magnitude, finite, progress)
    return Statistics(*counts, whole, totals.ref_min, totals.ref_max, mean, std, totals.ref_sum)


def _std_around(tensor: Tensor, mean: float, unit: float, count: int, progress: Progress) -> float:
    """A second pass, for when the mean's square cancels the digits of the variance."""
    squares = 0.0
    for box in tensor.known_boxes():
        progress.advance(0)
        block = tensor.read(box)
        offsets = difference(np.array(mean), block.values[block.known_mask()]) / unit
        squares += float(np.square(offsets[np.isfinite(offsets)]).sum())
    return unit * math.sqrt(squares / count)
