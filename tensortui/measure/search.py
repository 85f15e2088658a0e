"""Counting and finding mismatches across a whole pair, reading as little as possible."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import getitem
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import (
    BLOCK,
    Box,
    Index,
    Shape,
    box_shape,
    box_size,
    flat_span,
    ravel,
    span_boxes,
    split,
    unravel,
    whole,
)
from tensortui.core.dtypes import Array, Floats, Mask, widen
from tensortui.core.progress import SILENT, Progress
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.measure.blocks import block_limit, paired_blocks
from tensortui.measure.stream import local_executor
from tensortui.measure.threshold import Threshold

_MOST_BINS = 1024  # along one axis


class MismatchCounts(NamedTuple):
    """How many elements mismatch, and where."""

    total: int
    along: list[Array]  # for each axis, the count in each of its bins
    compared: list[Array] | None  # elements in each bin; None if all were, or none differs


def bin_size(extent: int) -> int:
    return max(1, -(-extent // _MOST_BINS))


def _no_counts(shape: Shape) -> list[Array]:
    return [np.zeros(-(-extent // bin_size(extent)), np.int64) for extent in shape]


def _add_to_bins(along: list[Array], mask: Mask, box: Box, shape: Shape) -> None:
    for axis, indices in enumerate(box):
        counts = mask.sum(tuple(other for other in range(len(box)) if other != axis))
        bins = np.arange(indices.start, indices.stop) // bin_size(shape[axis])
        np.add.at(along[axis], bins, counts)


class Search:
    """Over two aligned tensors. It remembers the blocks that it has counted."""

    def __init__(self, ref: Tensor, test: Tensor, threshold: Threshold) -> None:
        self.ref = ref
        self.test = test
        self.threshold = threshold
        self._suspect = threshold.suspect_rows()
        self._counts: dict[Box, int] = {}
        self._limit = block_limit(ref.source, test.source)

    def reshaped(self, shape: Shape) -> "Search":
        """The same mismatches under other indices."""
        metrics = self.threshold.metrics
        metrics = replace(metrics, rows=metrics.rows._replace(shape=shape))
        threshold = replace(self.threshold, metrics=metrics)
        return Search(reshape(self.ref, shape), reshape(self.test, shape), threshold)

    def excess(self, box: Box) -> Floats:
        return self.threshold.excess(self.ref.read(box), self.test.read(box), box)

    def may_mismatch(self, box: Box) -> bool:
        return (
            self._counts.get(box) != 0
            and bool(self._suspect[self.threshold.metrics.rows.touched_by(box)].any())
            and self.ref.source.may_know(box)
            and self.test.source.may_know(box)
        )

    def suspect_boxes(self) -> list[Box]:
        """Each is small enough for `excess`."""
        return list(split(whole(self.ref.shape), min(4 * BLOCK, self._limit), self.may_mismatch))

    def count(self, progress: Progress = SILENT) -> int:
        suspects = split(whole(self.ref.shape), self._limit, self.may_mismatch)
        boxes = (box for box in suspects if box not in self._counts)
        executor = local_executor(self.ref.source, self.test.source)
        for size in executor(lambda box: self._mismatches(box).size, boxes):
            progress.advance(size)
        return sum(self._counts.values())

    def locate(self, progress: Progress = SILENT) -> MismatchCounts:
        shape, total = self.ref.shape, 0
        along = _no_counts(shape)
        for box in split(whole(shape), self._limit, self.may_mismatch):
            progress.advance(box_size(box))
            mask = self._mismatches(box).reshape(box_shape(box))
            total += self._counts[box]
            if self._counts[box]:
                _add_to_bins(along, mask, box, shape)
        partial = total and self.threshold.metrics.compared < self.ref.size
        return MismatchCounts(total, along, self._compared(progress) if partial else None)

    def _compared(self, progress: Progress) -> list[Array]:
        sources, along = (self.ref.source, self.test.source), _no_counts(self.ref.shape)
        for box in split(
            whole(self.ref.shape), self._limit, lambda box: all(s.may_know(box) for s in sources)
        ):
            progress.advance(box_size(box))
            known = self.ref.read(box).known_mask() & self.test.read(box).known_mask()
            _add_to_bins(along, known, box, self.ref.shape)
        return along

    def clearest(self, progress: Progress = SILENT) -> Index | None:
        """A mismatch to show first: a NaN, else the worst of the worst row. It reads little."""
        metrics, shape = self.threshold.metrics, self.ref.shape
        if not self._suspect.any():
            return None
        with np.errstate(all="ignore"):
            badness = np.nan_to_num(metrics.row_peak / metrics.row_scale)
        nonfinite = metrics.nonfinite_mismatches(self.threshold.equal_nan)
        if nonfinite and metrics.row_nonfinite is not None:
            badness = np.where(metrics.row_nonfinite, np.inf, badness)
        start = int(badness.argmax()) * metrics.rows.length
        row = span_boxes(shape, start, min(start + metrics.rows.length, self.ref.size))
        found = self.worst_in(row, progress)
        return self.next_mismatch(None, False, progress) if found is None else found

    def worst_in(self, boxes: Iterable[Box], progress: Progress = SILENT) -> Index | None:
        """The worst mismatch in these boxes, if they hold one."""
        found, worst = None, 1.0
        for part in boxes:
            for box in split(part, min(BLOCK, self._limit), self.may_mismatch):
                progress.advance(box_size(box))
                if (excess := self.excess(box)).max() > worst:
                    within = unravel(int(excess.argmax()), box_shape(box))
                    found, worst = tuple(map(getitem, box, within)), excess.max()
        return found

    def next_mismatch(
        self, after: Index | None, backwards: bool = False, progress: Progress = SILENT
    ) -> Index | None:
        """In row-major order, without wrapping round. With `after` None, among all elements."""
        return _find(
            self.ref, self._limit, self.may_mismatch, self._mismatches, after, backwards, progress
        )

    def _mismatches(self, box: Box) -> Mask:
        """Flat, in row-major order."""
        blocks = paired_blocks(self.ref.source, self.test.source, box)
        masks = [self.threshold.mismatches(ref, test, block) for block, ref, test in blocks]
        mask = np.concatenate(masks, axis=None)
        self._counts[box] = int(np.count_nonzero(mask))
        return mask


def next_nonfinite(
    sides: list[Tensor], after: Index | None, progress: Progress = SILENT
) -> Index | None:
    return next_value(sides, lambda values: ~np.isfinite(values), after, progress)


def next_value(
    sides: list[Tensor],
    wanted: Callable[[Floats], Mask],
    after: Index | None,
    progress: Progress = SILENT,
) -> Index | None:
    """The next element that is `wanted` on any of several aligned tensors."""

    def found(box: Box) -> Mask:
        blocks = [side.read(box) for side in sides]
        masks = [wanted(widen(block.values)) & block.known_mask() for block in blocks]
        return np.asarray(np.any(masks, axis=0))

    def may_know(box: Box) -> bool:
        return any(side.source.may_know(box) for side in sides)

    return _find(sides[0], BLOCK, may_know, found, after, False, progress)


def _find(
    tensor: Tensor,
    limit: int,
    may_hold: Callable[[Box], bool],
    marks: Callable[[Box], Mask],
    after: Index | None,
    backwards: bool,
    progress: Progress,
) -> Index | None:
    shape, wanted = tensor.shape, range(tensor.size)
    if after is not None:
        wanted = wanted[: ravel(after, shape)] if backwards else wanted[ravel(after, shape) + 1 :]

    def keep(box: Box) -> bool:
        span = flat_span(box, shape)
        return span.start < wanted.stop and wanted.start < span.stop and may_hold(box)

    for box in split(whole(shape), limit, keep, backwards):
        progress.advance(box_size(box))
        found = np.flatnonzero(marks(box)) + flat_span(box, shape).start
        found = found[(found >= wanted.start) & (found < wanted.stop)]
        if len(found):
            return unravel(int(found[-1 if backwards else 0]), shape)
    return None
