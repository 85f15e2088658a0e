"""Ids, positions, counts and masks have no noise. Not all whole numbers are such, though."""

from tensortui.core.dtypes import is_integer
from tensortui.core.float_types import stored_type
from tensortui.core.precision import F32, F32_UNIT, PRECISION
from tensortui.core.settings import Settings
from tensortui.measure.metrics import Metrics
from tensortui.measure.table import Entry


def must_be_equal(entry: Entry, metrics: Metrics, settings: Settings) -> bool:
    if not metrics.whole_numbers or (entry.trusted and entry.trusted.error):
        return False
    if sizes := _integer_sizes(entry):
        return not (1 in sizes and settings.precision in ("q8", "q4"))  # quantised values
    # Floats that went through a 16-bit type of the given precision are whole for want of digits.
    grid = entry.look.grid if entry.look else F32_UNIT
    return not (grid <= PRECISION[settings.precision].unit and grid * metrics.totals.magnitude > 1)


def beyond_nearest(entry: Entry, metrics: Metrics) -> float:
    """For integers against fractions: the difference beyond which one rounds to another integer.

    0 if no difference is that large, or the pair is not of that sort.
    """
    totals = metrics.totals
    if totals.peak < 0.5:
        return 0.0
    if entry.ulps and entry.ulps.of.smallest == 0:  # a kernel's own noise may decide a tie
        limit = 0.5 + max(F32.floor, stored_type(entry.pair.ref).unit) * totals.magnitude
        return limit if totals.peak > limit else 0.0
    return 0.499 if totals.fractional and any(size > 1 for size in _integer_sizes(entry)) else 0.0


def _integer_sizes(entry: Entry) -> list[int]:
    """In bytes. 0 for booleans, which are never quantised values."""
    types = entry.pair.ref.source.dtype, entry.pair.test.source.dtype
    return [dtype.itemsize * (dtype.kind != "b") for dtype in types if is_integer(dtype)]
