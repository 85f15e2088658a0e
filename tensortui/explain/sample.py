"""The bounded parts of a pair on which claims are tested."""

from dataclasses import dataclass
from itertools import islice
from math import ceil

import numpy as np

from tensortui.core.boxes import Box, Index, Shape, whole
from tensortui.core.dtypes import Floats
from tensortui.core.tensor import Rounding, Tensor
from tensortui.match.samples import sampled
from tensortui.measure.blocks import shared_boxes
from tensortui.measure.metrics import Metrics

WHOLE = 1 << 16  # elements up to which a pair is held in memory and tested whole
SPREAD = 1 << 13
_PATCH = 1 << 12
_LOG_PATCHES = 16


@dataclass(frozen=True, eq=False)
class Sample:
    """Both sides within a box, with NaN for whatever is unknown."""

    box: Box
    ref: Floats
    test: Floats
    scale: Floats  # of each element's row
    rounding: Rounding

    @classmethod
    def of(cls, ref: Tensor, test: Tensor, metrics: Metrics, box: Box) -> "Sample":
        scale = metrics.row_scale[metrics.rows.of_elements(box)]
        rounding = Rounding() if metrics.whole_numbers else metrics.rounding
        sides = sampled(ref, box), sampled(test, box)
        return cls(box, *sides, np.where(scale > 0, scale, 1.0), rounding)

    def gaps(self, values: Floats, infinities: bool = False) -> Floats:
        """Each distance from the reference in row scales, or NaN where there is none.

        With `infinities`, a misplaced infinity counts as much as an unrelated value.
        """
        printing = self.rounding.absolute + self.rounding.relative * np.abs(self.ref)
        apart = np.abs(values - self.ref)
        gaps = np.maximum(apart - printing, 0.0) / self.scale
        return np.where(np.isinf(apart), 1.0 if infinities else np.nan, gaps)


def rms(values: Floats) -> float:
    """Leaves NaN out; 0 of nothing."""
    kept = values[~np.isnan(values)]
    return float(np.sqrt(np.mean(kept * kept))) if kept.size else 0.0


def squashed(ref: Floats, test: Floats) -> tuple[Floats, Floats]:
    """For matching by value: a huge element or an infinity no longer outweighs the rest."""
    sizes = np.abs(ref[np.isfinite(ref) & (ref != 0)])
    unit = np.median(sizes[:: sizes.size // 1024 + 1]) if sizes.size else 1.0
    return np.arcsinh((ref / unit).clip(-1e6, 1e6)), np.arcsinh((test / unit).clip(-1e6, 1e6))


def spread(box: Box, budget: int = SPREAD) -> Box:
    """About `budget` elements of a box, evenly along every axis."""
    thinned, left = list(box), float(budget)
    for done, axis in enumerate(sorted(range(len(box)), key=lambda a: len(box[a]))):
        count = max(1.0, left ** (1 / (len(box) - done)))
        step = ceil(len(box[axis]) / count) | 1  # an even step would keep in phase with tiles
        thinned[axis] = box[axis][::step]
        left /= len(thinned[axis])
    return tuple(thinned)


def around(shape: Shape, index: Index, budget: int = _PATCH, width: int = 512) -> Box:
    """Up to `budget` neighbours of an element."""
    box: list[range] = []
    for at, extent in zip(index[::-1], shape[::-1], strict=True):
        count = max(1, min(extent, budget, budget if box or len(shape) == 1 else width))
        start = max(0, min(at - count // 2, extent - count))
        box.append(range(start, start + count))
        budget //= count
    return tuple(reversed(box))


def sample_boxes(ref: Tensor, test: Tensor, worst: Index) -> list[Box]:
    """The whole of a small pair; else a thin grid over it, its worst element and its end."""
    shape = ref.shape
    if ref.size <= WHOLE:
        return [whole(shape)]
    if not (ref.source.complete and test.source.complete):
        return list(
            islice(shared_boxes(ref.source, test.source, whole(shape), _PATCH), _LOG_PATCHES)
        )
    return [spread(whole(shape)), around(shape, worst), around(shape, shape)]
