"""One pass over a pair, cut into tasks whose results merge the same way wherever they ran."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import starmap
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensortui.core.boxes import BLOCK, Box, box_size, flat_span, ravel, whole
from tensortui.core.dtypes import Array, Floats, widen
from tensortui.core.progress import Progress
from tensortui.core.source import Block, Source, known_on_both
from tensortui.core.threads import in_threads
from tensortui.measure import sums
from tensortui.measure.blocks import TILE, paired_blocks, shared_boxes
from tensortui.measure.kernel import add_block, add_files, block_size, file_side
from tensortui.measure.rows import Rows
from tensortui.measure.sums import Totals

TASK = TILE  # elements


class Part(NamedTuple):
    box: Box
    rows: Floats  # the sums of the rows that the box touches
    totals: Totals


# Like `map`: runs a task on each box, anywhere, and gives the results in order.
Executor = Callable[[Callable[[Box], Any], Iterable[Box]], Iterator[Any]]


def local_executor(ref: Source, test: Source) -> Executor:
    return map if ref.sequential or test.sequential else in_threads


def sum_pair(
    ref: Source,
    test: Source,
    rows: Rows,
    progress: Progress,
    executor: Executor | None = None,
    unit: float = 1.0,
) -> tuple[Floats, Totals]:
    """The per-row sums and the totals, of the values divided by `unit`."""
    if ref.complete and test.complete and 0 < (size := prod(rows.shape)) <= BLOCK and not executor:
        progress.advance(size)  # most tensors are small, and there are thousands
        return _sum_box(ref, test, rows, unit, whole(rows.shape))[1:]
    row_sums, totals = np.zeros((rows.number, len(sums.COLUMNS))), Totals()
    executor = executor or local_executor(ref, test)
    tasks = shared_boxes(ref, test, whole(rows.shape), TASK)
    for part in executor(partial(_sum_box, ref, test, rows, unit), tasks):
        touched = row_sums[rows.touched_by(part.box)]
        peak = np.maximum(touched[:, sums.PEAK], part.rows[:, sums.PEAK])
        with np.errstate(all="ignore"):  # huge values get a second pass, in another unit
            touched += part.rows
        touched[:, sums.PEAK] = peak
        totals = totals.merged(part.totals)
        progress.advance(box_size(part.box))
    return row_sums, totals


def _sum_box(ref: Source, test: Source, rows: Rows, unit: float, box: Box) -> Part:
    touched = rows.touched_by(box)
    row_sums = np.zeros((touched.stop - touched.start, len(sums.COLUMNS)))
    span = flat_span(box, rows.shape)
    ref_file, test_file = (file_side(side, rows.shape, span.start) for side in (ref, test))
    if ref_file and test_file and unit == 1:
        if found := add_files(ref_file, test_file, span, rows.length, row_sums):
            return Part(box, row_sums, found)
        row_sums[:] = 0  # reading it below tells what is wrong

    def add(block: Box, ours: Block, theirs: Block) -> Totals:
        start = ravel([r.start for r in block], rows.shape)
        own_rows = row_sums[start // rows.length - touched.start :]
        known = known_on_both(ours, theirs)
        known = None if known is None else known.ravel()
        return add_block(
            _flat(ours, unit), _flat(theirs, unit), known, start, rows.length, own_rows
        )

    blocks = paired_blocks(ref, test, box, block_size(ref.dtype, test.dtype))
    totals = list(starmap(add, blocks))  # a loop would keep one block while the next is read
    return Part(box, row_sums, reduce(Totals.merged, totals or [Totals()]))


def _flat(block: Block, unit: float) -> Array:
    if unit == 1:
        return block.values.ravel()
    with np.errstate(all="ignore"):  # unknown values may be anything
        return widen(block.values.ravel()) / unit
