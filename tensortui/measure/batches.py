"""Many small pairs at a time: C reads and sums them on every core, without the interpreter."""

from collections.abc import Iterable, Iterator

import numpy as np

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
_named = tuple.__new__  # `_make` without its checks


class _Batch:
    """Pairs in order, and a job for each that lies plainly in two local files."""

    def __init__(self) -> None:
        self.pairs: list[tuple[Pair, Aligned | None, Rows]] = []
        self.jobs: list[kernel.Job] = []
        self.elements = self.rows = 0

    def add(self, pair: Pair) -> None:
        ref, test, aligned, rows = pair.ref, pair.test, None, Rows.of(pair.ref.shape)
        # Other shapes may need a look at the values to choose a layout.
        alike = ref.shape == test.shape or squeezed(ref.shape) == squeezed(test.shape)
        if alike and pair.layout is None and 0 < rows.size <= TASK:
            ours = kernel.file_side(ref.source, ref.shape)
            if ours and (theirs := kernel.file_side(test.source, test.shape)):
                aligned = plain_layouts(ref, test)[0]
                self.jobs.append((*ours, *theirs, rows.size, rows.length))
                self.elements += rows.size
                self.rows += rows.number
        self.pairs.append((pair, aligned, rows))

    def summed(self) -> "_Batch":
        rows, self.scale = np.zeros((self.rows, len(sums.COLUMNS))), np.empty(self.rows)
        self.results = kernel.sum_pairs(self.jobs, rows, self.scale) if self.jobs else []
        self.peaks, self.nonfinite = rows[:, sums.PEAK].copy(), rows[:, sums.NONFINITE] > 0
        return self

    def measured(self, progress: Progress) -> Iterator[tuple[Pair, Measured]]:
        results, end = iter(self.results), 0
        for pair, aligned, rows in self.pairs:
            summed = None
            if aligned:
                own = slice(end, end := end + rows.number)
                # A file that failed, and values that need another unit, take the usual way.
                if (result := next(results)) and (totals := _named(Totals, result[0])).unit == 1:
                    nonfinite = self.nonfinite[own] if result[1][0] < totals.known else None
                    per_row = self.scale[own], self.peaks[own], nonfinite
                    over = _named(OverRows, result[1])
                    summed = aligned, metrics_of(pair.ref, pair.test, rows, totals, over, *per_row)
            yield pair, measure_pair(pair, progress, None, summed)
        progress.advance(self.elements)


def measure_pairs(pairs: Iterable[Pair], progress: Progress) -> Iterator[tuple[Pair, Measured]]:
    """In order, and with the same bits as one by one."""
    for batch in in_threads(_Batch.summed, _batches(pairs)):
        yield from batch.measured(progress)


def _batches(pairs: Iterable[Pair]) -> Iterator[_Batch]:
    batch = _Batch()
    for pair in pairs:
        batch.add(pair)
        if len(batch.jobs) == _PAIRS or batch.elements >= TASK:
            yield batch
            batch = _Batch()
    if batch.pairs:
        yield batch
