"""One pair under examination, the sample of it that is read, and the test of a claim about it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import islice
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Box, Index, Shape, box_size, unravel, whole
from tensortui.core.dtypes import Array, Floats
from tensortui.core.precision import FLOORS, storage_floor
from tensortui.core.progress import Progress
from tensortui.core.tensor import Rounding, Tensor
from tensortui.explain.corrections import held, positions, values_at
from tensortui.explain.finding import Finding
from tensortui.judge.expected import GROWTH
from tensortui.judge.outcome import Outcome
from tensortui.judge.verdict import Judged
from tensortui.match.layouts import Aligned
from tensortui.match.samples import sampled
from tensortui.measure.blocks import shared_boxes
from tensortui.measure.metrics import Metrics

SMALL = 1 << 16  # elements up to which a pair is held in memory and tested whole
FALL = 1 / 3  # the share of the error that an explanation may leave
_PATCH = 1 << 12  # neighbouring elements in the sample of a large pair
_LOG_PATCHES = 16
_LOUDEST_NOISE = 0.35  # beyond it, too much would pass as an explanation
_UNKNOWN_NOISE = 0.1  # 8-bit noise on a tensor with outliers, where nothing upstream tells
_CHANCE = 1e-5  # the highest accepted probability that unrelated values fit a claim
_COVERED = 0.25  # of the elements must remain comparable once a fault is undone
_LOST = 0.1  # a move that loses a larger share of the elements is vague


class Points(NamedTuple):
    """Some elements of both sides, in arrays of one shape, with NaN for whatever is unknown."""

    flat: Array  # their row-major positions
    ref: Floats
    test: Floats
    scale: Floats  # of each one's row
    printing: Floats  # how far printing may have moved the two sides apart

    def only(self, key: Array) -> "Points":
        return Points(*(values[key] for values in self))

    def gaps(self, values: Floats | None = None, infinities: bool = False) -> Floats:
        """How far the test, or other values, lie from the reference, in row scales.

        NaN where there is no distance. With `infinities`, a misplaced one counts as 1.
        """
        apart = np.abs((self.test if values is None else values) - self.ref)
        gaps = np.maximum(apart - self.printing, 0.0) / self.scale
        return np.where(np.isinf(apart), 1.0 if infinities else np.nan, gaps)

    def finite(self) -> "Points":
        return self.only(np.isfinite(self.ref) & np.isfinite(self.test))

    def live(self) -> "Points":
        """Finite, and not 0 on both sides, which agrees under almost any fault."""
        return self.only((self.ref != 0) | (self.test != 0)).finite()


class Case:
    def __init__(
        self,
        judged: Judged,
        aligned: Aligned,
        metrics: Metrics,
        outcome: Outcome,
        progress: Progress,
    ) -> None:
        self.judged = judged
        self.aligned = aligned
        self.metrics = metrics
        self.outcome = outcome
        self.progress = progress
        self.shape: Shape = aligned.ref.shape
        self.size = aligned.ref.size
        self.axes = [axis for axis, extent in enumerate(self.shape) if extent > 1]
        sides = aligned.ref, aligned.test
        self.ref, self.test = map(held, sides) if self.size <= SMALL else sides
        settings = outcome.settings
        self.floor = (judged.expected or 0.0) if settings.kernel else FLOORS[settings.precision]
        self.worst: Index = metrics.max_abs_index or (0,) * len(self.shape)

    def within(self, box: Box) -> Points:
        sides = sampled(self.ref, box), sampled(self.test, box)
        return self._points(positions(box, self.shape), *sides)

    def gaps_of(self, values: Floats) -> Floats:
        """Of values in the sample's places. A NaN where the reference has none counts as 1."""
        stray_nan = np.isnan(values) & ~np.isnan(self.sample.ref) & self.test.source.complete
        return np.where(stray_nan, 1.0, self.sample.gaps(values, infinities=True))

    def only_wrong(self, gaps: dict[str, Floats]) -> tuple[str, float, float] | None:
        """The one piece that is beyond the noise, its error, and the largest of the others."""
        if any(np.isnan(found).all() for found in gaps.values()):
            return None  # nothing is known of some piece
        errors = {name: rms(found) for name, found in gaps.items()}
        wrong = max(errors, key=errors.__getitem__)
        error, rest = errors.pop(wrong), max(errors.values())
        return None if rest > self.noise or rest >= FALL * error else (wrong, error, rest)

    def at(self, flat: Array) -> Points:
        return self._points(flat, values_at(self.ref, flat), values_at(self.test, flat))

    def _points(self, flat: Array, ref: Floats, test: Floats) -> Points:
        self.progress.advance(0)
        metrics = self.metrics
        scale = metrics.row_scale[flat // metrics.rows.length]
        rounding = Rounding() if metrics.whole_numbers else metrics.rounding
        printing = rounding.absolute + rounding.relative * np.where(np.isinf(ref), 0, np.abs(ref))
        return Points(flat, ref, test, np.where(scale > 0, scale, 1.0), printing)

    @cached_property
    def boxes(self) -> list[Box]:
        """The whole of a small pair; else a thin grid over it, its worst element and its end."""
        shape, sources = self.shape, (self.ref.source, self.test.source)
        if self.size <= SMALL:
            return [whole(shape)]
        if not all(source.complete for source in sources):
            return list(islice(shared_boxes(*sources, whole(shape), _PATCH), _LOG_PATCHES))
        return [spread(whole(shape)), around(shape, self.worst), around(shape, shape)]

    @cached_property
    def sample(self) -> Points:
        """The elements of `boxes`, in flat arrays."""
        return Points(*map(flattened, zip(*map(self.within, self.boxes), strict=True)))

    def sample_of(self, tensor: Tensor) -> Floats:
        """The same elements of another tensor of this shape."""
        return flattened(sampled(tensor, box) for box in self.boxes)

    @cached_property
    def probe_box(self) -> Box:
        """A few elements around the worst, on which most wrong guesses fail cheaply."""
        return around(self.shape, self.worst, 64, 64)

    @cached_property
    def probe(self) -> Points:
        return self.within(self.probe_box)

    @cached_property
    def row_peaks(self) -> Floats:
        """Each row's largest difference, in its scale. These cover the whole tensor."""
        return np.nan_to_num(self.metrics.row_peak / self.metrics.row_scale)

    @cached_property
    def noise(self) -> float:
        """The most error that may remain for a fault to count as explained."""
        judged, precision = self.judged, self.outcome.settings.precision
        levels = [self.floor, GROWTH * judged.noise, judged.tolerated]
        levels += map(storage_floor, (judged.pair.ref, judged.pair.test))
        if judged.threshold and judged.threshold.atol:
            levels.append(judged.threshold.atol / (float(np.median(self.metrics.row_scale)) or 1))
        if precision == "auto" and not judged.noise:
            levels.append(min(_UNKNOWN_NOISE, self.metrics.error / 10))
        return min(_LOUDEST_NOISE, max(levels))

    def residual(
        self, undone: Tensor, fall: float = FALL, moves: bool = False, noise: float = 0.0
    ) -> float | None:
        """The error that undoing a fault leaves, if that is noise and no coincidence.

        A fault that `moves` elements must also account for misplaced infinities.
        `noise` is an error that the fault itself brings and that cannot be undone.
        """
        self.progress.advance(0)
        noise, probe, sample = max(noise, self.noise), self.probe, self.sample
        left = rms(probe.gaps(sampled(undone, self.probe_box), moves))
        if left > max(noise, min(10 * noise, rms(probe.gaps(None, moves)) / 2)):
            return None
        before, after = sample.gaps(None, moves), sample.gaps(self.sample_of(undone), moves)
        residual, kept = rms(after), ~np.isnan(before + after)
        each_box = np.split(after, np.cumsum([box_size(box) for box in self.boxes]))
        if residual > noise or max(map(rms, each_box)) > 2 * noise:
            return None
        if kept.sum() <= _COVERED * np.count_nonzero(~np.isnan(before)):
            return None
        shown = self._is_evidence(sample.only(kept), before[kept], after[kept], fall, moves)
        return residual if shown else None

    def _is_evidence(
        self, points: Points, before: Floats, after: Floats, fall: float, moves: bool
    ) -> bool:
        """Whether the error fell, on enough elements, further than luck takes it.

        Values match by luck if they hardly vary, or have few digits. So the claim must also
        beat the error of elements drawn at random, which in a constant tensor is 0.
        """
        mended = before > after
        at_random = sqrt(2) * float(np.std((points.ref / points.scale).clip(-1e3, 1e3)))
        if mended.sum() < 3 or not rms(after) < fall * min(rms(before), at_random):
            return False
        left = rms((after + points.printing / points.scale)[mended])
        # Rounding to whole numbers leaves an RMS of 0.3, which hides as much of a mismatch.
        rounded = rms(0.3 / points.scale) if moves and self.metrics.whole_numbers else 1e-12
        luck = max(left / rms(before[mended]), max(rms(after), rounded) / at_random)
        return bool(min(1.0, luck) ** (mended.sum() - 1) <= _CHANCE)  # one element sets the claim

    def finding(self, kind: str, claim: str, hint: str, residual: float, undone: Tensor) -> Finding:
        message = f"{claim}; undoing that leaves {residual:.2g}{self.basis}"
        return Finding(kind, message, residual, hint, undone)

    def tested(
        self, kind: str, claim: str, hint: str, undone: Tensor, moves: bool = False
    ) -> list[Finding]:
        """The finding, if undoing the fault explains the error."""
        residual = self.residual(undone, moves=moves)
        if residual is None:
            return []
        lost = np.isnan(self.sample_of(undone)).mean() - np.isnan(self.sample.test).mean()
        found = self.finding(kind, claim, hint, residual, undone)
        return [replace(found, vague=bool(moves and lost > _LOST))]

    @cached_property
    def basis(self) -> str:
        """The end of a message whose claim was tested on less than the whole."""
        if self.size > SMALL:
            count = np.count_nonzero(~np.isnan(self.sample.ref) & ~np.isnan(self.sample.test))
            return f" (in a sample of {count:,} elements)"
        known = self.metrics.compared
        return f" (in the {known:,} known elements)" if known < self.size else ""

    def index_text(self, flat: int) -> str:
        """As an index of the reference."""
        return str(list(self.aligned.ref_index(unravel(int(flat), self.shape))))

    def box_text(self, box: Box) -> str:
        """As a slice of the reference: `[0, :, 380:384]`."""
        starts = self.aligned.ref_index(tuple(r.start for r in box))
        parts = [
            str(start) if len(r) == 1 else ":" if len(r) == extent else f"{start}:{start + len(r)}"
            for start, r, extent in zip(starts, box, self.judged.pair.ref.shape, strict=True)
        ]
        return f"[{', '.join(parts)}]"


def spread(box: Box, budget: int = 2 * _PATCH) -> Box:
    """About `budget` elements of a box, evenly along every axis."""
    thinned, left = list(box), float(budget)
    for done, axis in enumerate(sorted(range(len(box)), key=lambda a: len(box[a]))):
        count = max(1.0, left ** (1 / (len(box) - done)))
        step = ceil(len(box[axis]) / count) | 1  # an even step would hit the same lanes of tiles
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


def rms(values: Floats) -> float:
    """Ignores NaN, and is 0 if nothing is left."""
    kept = values[~np.isnan(values)]
    return float(np.sqrt(np.mean(kept * kept))) if kept.size else 0.0


def distinct(values: Floats) -> int:
    """Equal values agree or differ together, so only distinct ones are evidence."""
    return len(np.unique(values[np.isfinite(values)]))


def squashed(ref: Floats, test: Floats) -> tuple[Floats, Floats]:
    """For matching by value: a huge element or an infinity no longer outweighs the rest."""
    sizes = np.abs(ref[np.isfinite(ref) & (ref != 0)])
    unit = np.median(sizes[:: sizes.size // 1024 + 1]) if sizes.size else 1.0
    return np.arcsinh((ref / unit).clip(-1e6, 1e6)), np.arcsinh((test / unit).clip(-1e6, 1e6))


def flattened(parts: Iterable[Array]) -> Array:
    return np.concatenate([np.ravel(part) for part in parts])


def agreeing(error: float) -> str:
    return f"agrees to within {error:.2g}" if error else "is equal"


def listed(items: Iterable[object], count: int, most: int = 6) -> str:
    """The first few of `count` items."""
    return ", ".join([*map(str, islice(items, most)), *["…"] * (count > most)])
