"""Many small pairs at a time: C reads and sums them on every core, without the interpreter."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.progress import Progress
from tensortui.core.threads import in_threads
from tensortui.core.views import squeezed
from tensortui.match.layouts import Aligned, plain_layouts
from tensortui.match.pair import Pair
from tensortui.measure import kernel, sums
from tensortui.measure.measured import Measured, measure_pair
from tensortui.measure.metrics import metrics_of
from tensortui.measure.rows import Rows
from tensortui.measure.stream import TASK
from tensortui.measure.sums import OverRows, Totals

_PAIRS = 256  # in a batch: a few milliseconds of work, beside which taking the GIL costs little


class _Batch:
    """Pairs in order, and a job for each that lies plainly in two local files."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Pair, Aligned | None]] = []
        self.jobs: list[kernel.Job] = []
        self.elements = self.rows = 0

    def add(self, pair: Pair) -> None:
        ref, test, aligned = pair.ref, pair.test, None
        # Other shapes may need a look at the values to choose a layout.
        alike = ref.shape == test.shape or squeezed(ref.shape) == squeezed(test.shape)
        if alike and pair.layout is None and 0 < (size := ref.size) <= TASK:
            ours = kernel.file_side(ref.source, ref.shape)
            if ours and (theirs := kernel.file_side(test.source, test.shape)):
                aligned, rows = plain_layouts(ref, test)[0], Rows.of(ref.shape)
                self.jobs.append((*ours, *theirs, size, rows.length))
                self.elements += size
                self.rows += rows.number
        self.pairs.append((pair, aligned))

    def summed(self) -> tuple["_Batch", list[Any], Floats, Floats]:
        row_sums, scale = np.zeros((self.rows, len(sums.COLUMNS))), np.empty(self.rows)
        results = kernel.sum_pairs(self.jobs, row_sums, scale) if self.jobs else []
        return self, results, row_sums, scale


def measure_pairs(pairs: Iterable[Pair], progress: Progress) -> Iterator[tuple[Pair, Measured]]:
    """In order, and with the same bits as one by one."""
    for batch, results, row_sums, scale in in_threads(_Batch.summed, _batches(pairs)):
        peaks, nonfinite = row_sums[:, sums.PEAK].copy(), row_sums[:, sums.NONFINITE] > 0
        in_turn, end = iter(results), 0
        for pair, aligned in batch.pairs:
            summed = None
            if aligned:
                rows = Rows.of(aligned.ref.shape)
                own = slice(end, end := end + rows.number)
                # A file that failed, and values that need another unit, take the usual way.
                if (result := next(in_turn)) and (totals := Totals._make(result[0])).unit == 1:
                    per_row = scale[own], peaks[own], nonfinite[own]
                    over = OverRows._make(result[1])
                    summed = aligned, metrics_of(pair.ref, pair.test, rows, totals, over, *per_row)
                    progress.advance(totals.known)
            yield pair, measure_pair(pair, progress, None, summed)


def _batches(pairs: Iterable[Pair]) -> Iterator[_Batch]:
    batch = _Batch()
    for pair in pairs:
        batch.add(pair)
        if len(batch.jobs) == _PAIRS or batch.elements >= TASK:
            yield batch
            batch = _Batch()
    if batch.pairs:
        yield batch
