"""What a picture is of: one tensor, or an aligned pair."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import BLOCK, Box, Shape, box_size, split
from tensortui.core.dtypes import Array, Floats, Mask, difference, widen
from tensortui.core.progress import Progress
from tensortui.core.source import known_on_both
from tensortui.core.tensor import Tensor
from tensortui.measure.blocks import block_limit, shared_boxes
from tensortui.measure.search import Search


class Reading(NamedTuple):
    """One block. `heat` and `size` are 0 where an element is unknown or `nonfinite`."""

    box: Box
    values: list[Array]  # of each side
    heat: Floats  # the difference over what is allowed; of one side, the magnitude
    size: Floats  # the absolute difference; of one side, the magnitude
    known: Mask
    nonfinite: Mask  # NaN or infinite, and not in agreement


@dataclass(frozen=True)
class Pictured:
    ref: Tensor  # or the only side
    search: Search | None = None

    @property
    def shape(self) -> Shape:
        return self.ref.shape

    @property
    def sides(self) -> list[Tensor]:
        return [self.ref, self.search.test] if self.search else [self.ref]

    @property
    def complete(self) -> bool:
        return all(side.source.complete and not side.masked for side in self.sides)

    def tiles(self, box: Box, mismatching: bool = False) -> list[Box]:
        """The parts that may be known; with `mismatching`, only those that may also mismatch."""
        sources = self.sides[0].source, self.sides[-1].source
        limit = min(4 * BLOCK, block_limit(*sources))
        if mismatching and self.search:
            return list(split(box, limit, self.search.may_mismatch))
        return list(shared_boxes(*sources, box, limit))

    def read(self, tiles: list[Box], progress: Progress) -> Iterator[Reading]:
        progress.begin("reading", sum(map(box_size, tiles)))
        for tile in tiles:
            yield self._reading(tile)
            progress.advance(box_size(tile))

    def _reading(self, box: Box) -> Reading:
        blocks = [side.read(box) for side in self.sides]
        ref, test = blocks[0], blocks[-1]
        both = known_on_both(ref, test)
        known = ref.known_mask() if both is None else both
        if self.search is None:
            heat = size = np.abs(widen(ref.values))
            nonfinite = known & ~np.isfinite(size)
        else:
            heat = self.search.threshold.excess(ref, test, box)
            size = np.abs(difference(ref.values, test.values))
            nonfinite = (heat > 1) & ~np.isfinite(size)
        usable = known & np.isfinite(size)
        if not usable.all():
            heat, size = np.where(usable, heat, 0.0), np.where(usable, size, 0.0)
        values = [block.values for block in blocks]
        return Reading(box, values, *map(np.asarray, (heat, size, known, nonfinite)))
