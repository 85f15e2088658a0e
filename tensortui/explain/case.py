"""One pair under examination, and the test that a claim about it must pass."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from tensortui.core.boxes import Box, Index, Shape
from tensortui.core.dtypes import Floats
from tensortui.core.precision import FLOORS
from tensortui.core.progress import Progress
from tensortui.core.tensor import Tensor
from tensortui.explain.corrections import held
from tensortui.explain.finding import Fallback, Finding
from tensortui.explain.sample import WHOLE, Sample, around, rms, sample_boxes
from tensortui.judge.outcome import Outcome
from tensortui.judge.upstream import GROWTH
from tensortui.judge.verdict import Judged
from tensortui.match.samples import sampled
from tensortui.measure.metrics import Metrics

FALL = 1 / 3  # the share of the error that an explanation may leave
_LOUDEST_NOISE = 0.35  # beyond it, too much would pass as an explanation
_UNKNOWN_NOISE = 0.1  # 8-bit noise on a tensor with outliers, where nothing upstream tells
_CHANCE = 1e-5  # that a few unrelated values fit a claim
_COVERED = 0.25  # of the elements must remain comparable once a fault is undone
_LOST = 0.1  # a larger share that a move loses may be one that another move explains
_LISTED = 6


class Case:
    def __init__(
        self, judged: Judged, metrics: Metrics, outcome: Outcome, progress: Progress
    ) -> None:
        self.judged = judged
        self.metrics = metrics
        self.outcome = outcome
        self.progress = progress
        self.shape: Shape = judged.aligned.ref.shape
        self.size = judged.aligned.ref.size
        self.axes = [axis for axis, extent in enumerate(self.shape) if extent > 1]
        sides = judged.aligned.ref, judged.aligned.test
        self.ref, self.test = map(held, sides) if self.size <= WHOLE else sides
        self.worst: Index = metrics.max_abs_index or (0,) * len(self.shape)

    def sample(self, box: Box) -> Sample:
        self.progress.advance(0)
        return Sample.of(self.ref, self.test, self.metrics, box)

    @cached_property
    def samples(self) -> list[Sample]:
        return list(map(self.sample, sample_boxes(self.ref, self.test, self.worst)))

    @cached_property
    def probe(self) -> Sample:
        """A few elements around the worst, on which most wrong guesses fail cheaply."""
        return self.sample(around(self.shape, self.worst, 64, 64))

    @cached_property
    def row_peaks(self) -> Floats:
        """Each row's largest difference, in its scale. These cover the whole tensor."""
        return np.nan_to_num(self.metrics.row_peak / self.metrics.row_scale)

    @property
    def peak(self) -> float:
        return float(self.row_peaks.max())

    @cached_property
    def noise(self) -> float:
        """The most error that may remain for a fault to count as explained."""
        judged, precision = self.judged, self.outcome.settings.precision
        levels = [FLOORS[precision], GROWTH * judged.noise, judged.tolerated]
        if judged.threshold and judged.threshold.atol:
            levels.append(judged.threshold.atol / (float(np.median(self.metrics.row_scale)) or 1))
        if precision == "auto" and not judged.noise:
            levels.append(min(_UNKNOWN_NOISE, self.metrics.error / 10))
        return min(_LOUDEST_NOISE, max(levels))

    def residual(self, undone: Tensor, fall: float = FALL, moves: bool = False) -> float | None:
        """The error that is left, if it is noise and a small share of what it was.

        A fault that `moves` elements must also account for misplaced infinities.
        """
        self.progress.advance(0)
        probe = self.probe
        left = rms(probe.gaps(sampled(undone, probe.box), moves))
        if left > max(self.noise, min(10 * self.noise, rms(probe.gaps(probe.test, moves)) / 2)):
            return None
        pairs = [
            (s.gaps(s.test, moves), s.gaps(sampled(undone, s.box), moves)) for s in self.samples
        ]
        before, after = (pooled(side) for side in zip(*pairs, strict=True))
        kept = ~np.isnan(before + after)
        if kept.sum() <= _COVERED * np.count_nonzero(~np.isnan(before)):
            return None
        evidence = np.count_nonzero(before[kept]) - 1
        if evidence < 1 + (not moves):
            return None
        residual = rms(after)
        allowed = min(self.noise, rms(before[kept]) * min(fall, _CHANCE ** (1 / evidence)))
        everywhere = all(rms(gaps) <= 2 * self.noise for _, gaps in pairs)
        return residual if residual <= allowed and everywhere else None

    def undone(self, kind: str, claim: str, hint: str, residual: float, tensor: Tensor) -> Finding:
        message = f"{claim}; undoing that leaves {residual:.2g}{self.basis}"
        return Finding(kind, message, residual, hint, tensor)

    def rearranged(self, kind: str, claim: str, hint: str, tensor: Tensor) -> list[Finding]:
        """The finding, if moving the elements back explains the error."""
        residual = self.residual(tensor, moves=True)
        if residual is None:
            return []
        found, sample = self.undone(kind, claim, hint, residual, tensor), self.samples[0]
        lost = np.isnan(sampled(tensor, sample.box)).mean() - np.isnan(sample.test).mean()
        return [Fallback(**vars(found)) if lost > _LOST else found]

    @cached_property
    def basis(self) -> str:
        """The end of a message whose claim was tested on less than the whole."""
        count = sum(np.count_nonzero(~np.isnan(s.ref) & ~np.isnan(s.test)) for s in self.samples)
        if self.size > WHOLE:
            return f" (in a sample of {count:,} elements)"
        known = self.metrics.compared
        return f" (in the {known:,} known elements)" if known < self.size else ""

    def index_text(self, index: Iterable[int]) -> str:
        return str(list(self.judged.aligned.ref_index(tuple(map(int, index)))))

    def box_text(self, box: Box) -> str:
        """As a slice of the reference: `[0, :, 380:384]`."""
        starts = self.judged.aligned.ref_index(tuple(r.start for r in box))
        parts = [
            str(start) if len(r) == 1 else ":" if len(r) == extent else f"{start}:{start + len(r)}"
            for start, r, extent in zip(starts, box, self.judged.pair.ref.shape, strict=True)
        ]
        return f"[{', '.join(parts)}]"


def pooled(parts: Iterable[Floats]) -> Floats:
    return np.concatenate([part.ravel() for part in parts])


def agreeing(error: float) -> str:
    return f"agrees to within {error:.2g}" if error else "is equal"


def listed(items: Iterable[object], count: int) -> str:
    """The first few of `count` items."""
    shown = [str(item) for item, _ in zip(items, range(_LISTED), strict=False)]
    return ", ".join(shown + ["…"] * (count > len(shown)))
