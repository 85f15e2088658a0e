"""Where the mismatches are, from a bounded number of the rows that can hold any."""

from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Shape, span_boxes, split
from tensortui.core.dtypes import Array, Floats, Mask
from tensortui.explain.case import Case
from tensortui.explain.corrections import positions
from tensortui.measure.threshold import Threshold

_BUDGET = 1 << 20  # elements that are read to know every mismatch
_FEWEST_ROWS, _MOST_ROWS = 16, 256  # of a larger tensor: each may be a read of its own
_STRETCHES = 4  # runs of neighbouring rows that are read where all would be too many
_STANDS_OUT = 3  # times the peak of the next lower row


class Mismatches(NamedTuple):
    flat: Array  # their positions, ascending
    excess: Floats  # times the threshold; infinite for a NaN or an infinity
    share_read: float  # of the rows that can hold one

    @property
    def complete(self) -> bool:
        return self.share_read == 1

    @property
    def estimate(self) -> float:
        """How many the whole tensor probably has."""
        return len(self.flat) / self.share_read

    def only(self, kept: Mask) -> "Mismatches":
        return Mismatches(self.flat[kept], self.excess[kept], self.share_read)

    def bounds(self, shape: Shape) -> Box:
        return tuple(range(at.min(), at.max() + 1) for at in np.unravel_index(self.flat, shape))


def finite_mismatches(case: Case, level: float) -> Mismatches:
    peaks = case.row_peaks
    suspect = peaks > level
    if suspect.sum() > _affordable_rows(case):
        # Noise on a large element passes the level too: keep to the rows that stand out.
        ranked = np.sort(peaks.clip(level))
        steps = np.flatnonzero(ranked[1:] > _STANDS_OUT * ranked[:-1])
        suspect = peaks > ranked[steps[0]] if len(steps) else suspect
    threshold = Threshold(case.metrics, level, level, equal_nan=True)
    found = _read(case, threshold, np.flatnonzero(suspect), int(peaks.argmax()))
    return found.only(np.isfinite(found.excess))


def nonfinite_mismatches(case: Case, equal_nan: bool) -> Mismatches:
    threshold = Threshold(case.metrics, atol=np.inf, equal_nan=equal_nan)
    rows = np.flatnonzero(threshold.suspect_rows())
    if len(rows) > _affordable_rows(case):  # a mask that both sides share makes every row suspect
        first = case.judged.measured.search(threshold).next_mismatch(None, progress=case.progress)
        if first is not None:
            rows = rows[rows >= np.ravel_multi_index(first, case.shape) // case.metrics.rows.length]
    return _read(case, threshold, rows, int(rows[0]) if len(rows) else 0)


def _affordable_rows(case: Case) -> int:
    if case.size <= _BUDGET:
        return case.metrics.rows.number
    return max(_FEWEST_ROWS, min(_MOST_ROWS, _BUDGET // case.metrics.rows.length))


def _read(case: Case, threshold: Threshold, rows: Array, worst: int) -> Mismatches:
    chosen = rows
    if len(rows) > _affordable_rows(case):
        each = _affordable_rows(case) // _STRETCHES**2
        starts = np.linspace(0, len(rows) - each, _STRETCHES).round().astype(int)
        chosen = np.union1d(rows[starts[:, None] + np.arange(each)], [worst])
    flat, excess = [np.zeros(0, np.int64)], [np.zeros(0)]
    for box in _boxes(case, chosen):
        case.progress.advance(0)
        found = threshold.excess(case.ref.read(box), case.test.read(box), box)
        if (wrong := found > 1).any():
            flat.append(positions(box, case.shape)[wrong])
            excess.append(found[wrong])
    share = len(chosen) / len(rows) if len(rows) else 1.0
    return Mismatches(np.concatenate(flat), np.concatenate(excess), share)


def _boxes(case: Case, rows: Array) -> list[Box]:
    length, sources = case.metrics.rows.length, (case.ref.source, case.test.source)
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
    spans = [(int(run[0]) * length, min(case.size, (int(run[-1]) + 1) * length)) for run in runs]
    return [
        block
        for span in spans
        for box in span_boxes(case.shape, *span)
        for block in split(box, BLOCK, lambda part: all(s.may_know(part) for s in sources))
    ]
