"""A pair with everything read that a verdict needs, at any precision."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, TypeVar

from tensortui.core.dtypes import Array
from tensortui.core.dump import Problem
from tensortui.core.errors import ReadError
from tensortui.core.float_types import FloatType
from tensortui.core.progress import SILENT, Progress
from tensortui.core.slotted import replace, slotted
from tensortui.core.tensor import PrintedSum, Tensor
from tensortui.match import rotary
from tensortui.match.alignment import align, sample_distance
from tensortui.match.layouts import Aligned, plain_layouts, transposes
from tensortui.match.pair import Pair
from tensortui.measure.detail import Detail, detail_of
from tensortui.measure.metrics import Metrics, measure, past_fill
from tensortui.measure.outliers import Outlier, outlier
from tensortui.measure.patterns import CloseLook, close_look
from tensortui.measure.replicas import worst_replica
from tensortui.measure.search import Search
from tensortui.measure.statistics import statistics
from tensortui.measure.stream import Executor
from tensortui.measure.threshold import Threshold
from tensortui.measure.ties import Tie, tie
from tensortui.measure.tokens import TokenSums, mismatches_by_token, sum_tokens
from tensortui.measure.ulps import Ulps, measure_ulps

Found = TypeVar("Found")

_FAR_APART = 0.3  # an error that another layout could explain


@slotted
class Measured:
    aligned: Aligned
    metrics: Metrics | None = None  # None if the shapes do not fit, or reading failed
    outlier: Outlier | None = None
    detail: Detail | None = None
    sums: tuple[PrintedSum, PrintedSum] | None = None  # where they cover more than the metrics
    reordered: "Measured | None" = None  # the same pair in another layout that fits far better
    problem: Problem | None = None
    replicas: str | None = None  # how a side's replicas disagree, if they do
    by_token: TokenSums | None = None  # where steps were joined
    _found: dict[object, Any] = field(default_factory=dict)  # what was read on demand

    @property
    def close_look(self) -> CloseLook | None:
        """Reads a sample, so it is asked only where an error is new."""
        return self._once(close_look, self.aligned, self.metrics) if self.metrics else None

    def ulps(self, of: FloatType, progress: Progress) -> Ulps:
        return self._once(measure_ulps, self.aligned, self.metrics, of, progress=progress)

    def tie(self, scores: Aligned) -> Tie | None:
        metrics = self.metrics
        return self._once(tie, scores, self.aligned, metrics.whole_numbers) if metrics else None

    def mismatches_by_token(self, threshold: Threshold, axis: int, progress: Progress) -> Array:
        return self._once(mismatches_by_token, self.search(threshold), axis, progress=progress)

    def search(self, threshold: Threshold) -> Search:
        """The same object for the same threshold, so that nothing is counted twice."""
        return self._once(Search, self.aligned.ref, self.aligned.test, threshold)

    def _once(self, find: Callable[..., Found], *given: object, **progress: Progress) -> Found:
        if (key := (find, *given)) not in self._found:
            self._found[key] = find(*given, **progress)
        found: Found = self._found[key]
        return found


def measure_pair(
    pair: Pair,
    progress: Progress = SILENT,
    executor: Executor | None = None,
    summed: tuple[Aligned, Metrics] | None = None,
) -> Measured:
    """`summed` is the first pass, if a batch has made it."""
    try:
        if summed:
            aligned, metrics = summed
            metrics = past_fill(metrics, aligned.ref, aligned.test, progress, executor)
            found = _completed(pair, aligned, metrics, progress)
        else:
            pair, aligned, replicas = _aligned(pair, progress, executor)
            found = _measured(pair, aligned, progress, executor)
            found = replace(found, replicas=replicas) if replicas else found
        if pair.layout is None and found.metrics and found.metrics.error > _FAR_APART:
            other = rotary.detected(aligned) or _transposed(pair, aligned)
            if other is not None:
                return replace(found, reordered=_measured(pair, other, progress, executor))
        return found
    except ReadError as error:
        unread = Aligned(pair.ref, pair.test, description="not read", misfit="shape")
        return Measured(unread, problem=Problem(error.path, error.cause))


def _aligned(
    pair: Pair, progress: Progress, executor: Executor | None
) -> tuple[Pair, Aligned, str | None]:
    """With the worst of each side's replicas, and how they disagree."""
    ref = worst_replica(pair.ref, pair.test, progress, executor)
    test = worst_replica(pair.test, ref.tensor, progress, executor)
    if ref.tensor is not pair.ref or test.tensor is not pair.test:
        pair = replace(pair, ref=ref.tensor, test=test.tensor)
    aligned = align(pair.ref, pair.test, pair.layout)
    if pair.of_weights and pair.layout is None and "transpose" in aligned.steps:
        aligned = plain_layouts(pair.ref, pair.test)[0]  # for a weight that may be the bug
    if pair.of_steps and "last-row" in aligned.steps:  # both have the same rows by now
        text = f"{list(pair.ref.shape)} and {list(pair.test.shape)} cannot be aligned"
        aligned = Aligned(pair.ref, pair.test, description=text, misfit="shape")
    return pair, aligned, test.disagreement or ref.disagreement


def _measured(
    pair: Pair, aligned: Aligned, progress: Progress, executor: Executor | None
) -> Measured:
    if aligned.misfit == "shape":
        return Measured(aligned)
    metrics = measure(aligned.ref, aligned.test, progress, executor)
    return _completed(pair, aligned, metrics, progress)


def _completed(pair: Pair, aligned: Aligned, metrics: Metrics, progress: Progress) -> Measured:
    sums = _sums(aligned, progress) if metrics.compared < metrics.rows.size else None
    found = Measured(
        aligned, metrics, outlier(aligned, metrics, progress), detail_of(aligned, metrics), sums
    )
    if pair.tokens and pair.of_steps and not aligned.misfit:
        return replace(found, by_token=sum_tokens(aligned, pair.tokens, metrics, progress))
    return found


def _transposed(pair: Pair, aligned: Aligned) -> Aligned | None:
    """An axis order that fits, of those that the alignment does not try."""
    untried = pair.of_weights or aligned.steps in ((), ("unit-axes",))
    candidates = transposes(pair.ref, pair.test) if untried else []
    return next((aligned for aligned in candidates if sample_distance(aligned) < _FAR_APART), None)


def _sums(aligned: Aligned, progress: Progress) -> tuple[PrintedSum, PrintedSum] | None:
    sides = aligned.ref, aligned.test
    if any(side.masked or not (side.printed_sum or side.source.complete) for side in sides):
        return None
    ref, test = (side.printed_sum or _exact_sum(side, progress) for side in sides)
    return ref, test


def _exact_sum(tensor: Tensor, progress: Progress) -> PrintedSum:
    found = statistics(tensor, progress)
    total = float("nan") if found.nan else float("inf") if found.inf else found.sum or 0.0
    return PrintedSum(total, 0.0, tensor.rounding.absolute * tensor.size**0.5)
