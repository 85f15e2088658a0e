"""One pass over a pair, cut into tasks whose results merge the same way wherever they ran."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tensortui.comparison import sums
from tensortui.comparison.numpy_kernel import add_block
from tensortui.comparison.rows import Rows
from tensortui.comparison.sums import Totals
from tensortui.core.boxes import BLOCK, Box, box_size, flat_span, split, whole
from tensortui.core.dtypes import Floats, widen
from tensortui.core.progress import Progress
from tensortui.core.source import Source, known_on_both

TASK = 1 << 22  # elements


class Part(NamedTuple):
    box: Box
    rows: Floats  # the sums of the rows that the box touches
    totals: Totals


# Like `map`: runs a task on each box, anywhere, and gives the results in order.
Executor = Callable[[Callable[[Box], Part], Iterable[Box]], Iterator[Part]]


def shared_boxes(ref: Source, test: Source, box: Box, limit: int) -> Iterator[Box]:
    """The blocks in which both sides may know an element."""
    if ref.complete and test.complete:
        return split(box, limit)
    return split(box, limit, lambda part: ref.may_know(part) and test.may_know(part))


def block_limit(ref: Source, test: Source) -> int:
    if not (ref.complete and test.complete):
        return BLOCK // 16  # a log may know four elements of a million
    return TASK if ref.scattered or test.scattered else BLOCK


def sum_pair(
    ref: Source,
    test: Source,
    rows: Rows,
    progress: Progress,
    executor: Executor = map,
    unit: float = 1.0,
) -> tuple[Floats, Totals]:
    """The per-row sums and the totals, of the values divided by `unit`."""
    row_sums, totals = np.zeros((rows.number, len(sums.COLUMNS))), Totals()
    tasks = shared_boxes(ref, test, whole(rows.shape), TASK)
    for part in executor(partial(_sum_box, ref, test, rows, unit), tasks):
        touched = row_sums[rows.touched_by(part.box)]
        peak = np.maximum(touched[:, sums.PEAK], part.rows[:, sums.PEAK])
        touched += part.rows
        touched[:, sums.PEAK] = peak
        totals = totals.merged(part.totals)
        progress.advance(box_size(part.box))
    return row_sums, totals


def _sum_box(ref: Source, test: Source, rows: Rows, unit: float, box: Box) -> Part:
    touched = rows.touched_by(box)
    row_sums = np.zeros((touched.stop - touched.start, len(sums.COLUMNS)))

    def add(block: Box) -> Totals:
        a = ref.read(block).rearranged(np.ravel)
        b = a if test is ref else test.read(block).rearranged(np.ravel)
        values = [s.values if unit == 1 else widen(s.values) / unit for s in (a, b)]
        own = rows.touched_by(block)
        out = row_sums[own.start - touched.start : own.stop - touched.start]
        start = flat_span(block, rows.shape).start
        return add_block(values[0], values[1], known_on_both(a, b), start, rows.length, out)

    blocks = shared_boxes(ref, test, box, block_limit(ref, test))
    return Part(box, row_sums, reduce(Totals.merged, map(add, blocks), Totals()))
