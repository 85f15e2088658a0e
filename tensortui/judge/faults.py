"""Differences that need no statistics to see. Each test gives its reason, or None."""

import math

import numpy as np

from tensortui.core.boxes import Shape
from tensortui.core.ops import Op, Operand
from tensortui.core.text import counted
from tensortui.measure.measured import Measured
from tensortui.measure.metrics import Metrics

_SUM_SPREAD = 4  # standard deviations


def nonfinite(metrics: Metrics, equal_nan: bool) -> str | None:
    if not metrics.nonfinite_mismatches(equal_nan):
        return None
    totals = metrics.totals
    ignored = totals.both_nan if equal_nan else 0
    counts = {
        "NaN in the test": totals.test_nan - ignored,
        "NaN in the reference": totals.ref_nan - ignored,
        "infinite in the test": totals.test_inf - totals.same_inf,
        "infinite in the reference": totals.ref_inf - totals.same_inf,
    }
    reason = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if not equal_nan and not metrics.nonfinite_mismatches(equal_nan=True):
        reason += "; at the same places, so --equal-nan would accept them"
    return reason


def printed_sums(measured: Measured, level: float, slack: float, equal_nan: bool) -> str | None:
    """Sums cancel, so one is held against the noise that so many elements would give.

    `level` is the relative error and `slack` the absolute one that an element may have.
    """
    if measured.sums is None or measured.metrics is None:
        return None
    ref, test = measured.sums
    reason = f"the printed sums are {ref.value:.7g} and {test.value:.7g}"
    if not math.isfinite(ref.value + test.value):
        both_nan = math.isnan(ref.value) and math.isnan(test.value)
        return None if ref.value == test.value or (both_nan and equal_nan) else reason
    if not measured.metrics.finite and level:
        return None  # without one element, nothing tells how large they are
    root = math.sqrt(measured.aligned.ref.size)
    scale = float(np.max(measured.metrics.row_scale)) + measured.metrics.rounding.absolute
    size = _SUM_SPREAD * scale * root + max(abs(ref.value), abs(test.value))
    relative = level + (ref.epsilon + test.epsilon) * root
    allowed = relative * size + slack * root**2 + 1.01 * (ref.rounding + test.rounding)
    return reason if abs(test.value - ref.value) > allowed else None


def described_ops(ref: Op, test: Op) -> str | None:
    if ref.op != test.op:
        return f"the op is {test.op}, not {ref.op}"
    if len(ref.src) != len(test.src):
        return f"{test.op} has {counted(len(test.src), 'input')}, not {len(ref.src)}"
    for ours, theirs in zip((*ref.src, ref.dst), (*test.src, test.dst), strict=True):
        for wanted, found in zip(_traits(ours), _traits(theirs), strict=True):
            if wanted != found and wanted and found:
                return f"{theirs.name or 'an operand'} is {found}, not {wanted}"
    return None


def _traits(operand: Operand) -> tuple[str | None, ...]:
    contiguity = {True: "contiguous", False: "strided", None: None}[operand.contiguous]
    return str(list(_without_leading_units(operand.shape))), operand.type, contiguity


def _without_leading_units(shape: Shape) -> Shape:
    return shape[next((axis for axis, extent in enumerate(shape) if extent != 1), len(shape)) :]
