"""Replicas are checked against each other on every element, and the worst stands for all."""

from typing import NamedTuple

from tensortui.core.joins import REPLICATED
from tensortui.core.precision import storage_floor
from tensortui.core.progress import Progress
from tensortui.core.shards import join_shares, joined_source
from tensortui.core.tensor import Tensor
from tensortui.match.alignment import align
from tensortui.measure.metrics import Metrics, measure
from tensortui.measure.stream import Executor


class Replica(NamedTuple):
    tensor: Tensor
    disagreement: str | None = None  # if they differ by more than rounding


class _Uncounted(Progress):
    """These passes are not in the bar's total, but can be cancelled."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def advance(self, amount: int) -> None:
        self.progress.advance(0)


def worst_replica(
    tensor: Tensor, other: Tensor, progress: Progress, executor: Executor | None
) -> Replica:
    source, progress = joined_source(tensor), _Uncounted(progress)
    if source is None or source.join != REPLICATED:
        return Replica(tensor)
    (first, model), *others = source.shares.items()
    gaps = {rank: measure(model, share, progress, executor) for rank, share in others}
    unequal = [rank for rank, metrics in gaps.items() if any(_badness(metrics))]
    if not unequal:
        return Replica(tensor)

    def error(rank: str) -> tuple[float, ...]:
        aligned = align(other, source.shares[rank])
        fits = aligned.misfit != "shape"
        return _badness(measure(aligned.ref, aligned.test, progress, executor)) if fits else ()

    worst = max([first, *unequal], key=error)
    furthest = max(unequal, key=lambda rank: _badness(gaps[rank]))
    why = f"they are not equal; this is {worst}'s, the furthest from the other side"
    view = join_shares(source.shares, REPLICATED, why, worst)
    return Replica(view, _disagreement(first, furthest, gaps[furthest], model))


def _badness(metrics: Metrics) -> tuple[float, ...]:
    return metrics.nonfinite_mismatches(equal_nan=True), metrics.error, metrics.max_abs or 0.0


def _disagreement(first: str, other: str, metrics: Metrics, share: Tensor) -> str | None:
    if metrics.nonfinite_mismatches(equal_nan=True):
        return f"the replicas on {first} and {other} disagree in their NaNs or infinities"
    if metrics.whole_numbers or metrics.error > storage_floor(share):
        return f"the replicas on {first} and {other} disagree, by up to {metrics.max_abs:.3g}"
    return None
