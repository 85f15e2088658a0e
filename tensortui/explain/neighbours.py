"""What the other tensors of the run tell about this one."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

import numpy as np

from tensortui.core.dtypes import Array, Floats
from tensortui.core.dump import BY_NAME
from tensortui.core.precision import FLOORS
from tensortui.core.tensor import Tensor
from tensortui.core.text import counted
from tensortui.core.views import reshape
from tensortui.explain.case import FALL, Case, agreeing, pooled
from tensortui.explain.corrections import values_at
from tensortui.explain.finding import Finding
from tensortui.explain.sample import Sample, rms
from tensortui.judge.upstream import GROWTH
from tensortui.judge.verdict import Judged
from tensortui.match.samples import sampled

_STALE = "a buffer that was reused before it was dumped, or an operation that never wrote to it"
_HEALS = "the dump is wrong and not the model (a reused buffer, a missing sync), or nothing uses it"
_NEAREST = 64  # pairs of the same size that are looked at
_FOLLOWING = 8  # pairs that must agree, since the next few may lie on another branch
_FEWEST = 8  # elements, for a likeness to be no chance


def stale(case: Case) -> Iterator[Finding]:
    """The test is a copy of another of its run, of which the reference is no copy."""
    for other, earlier in _same_size(case) if _varies(case) else ():
        ref, test = (reshape(side, case.shape) for side in (other.aligned.ref, other.aligned.test))
        residual = _copy_error(case, test) if earlier or other.agrees else None
        if residual is None:
            continue
        apart = rms(pooled(_gaps(sample, sample.ref, ref) for sample in case.samples))
        if residual < FALL * apart:
            within = f"to within {residual:.2g}" if residual else "exactly"
            message = (
                f"test equals {other.pair.test.name} of the same run {within}, while in the "
                f"reference the two differ by {apart:.2g}{case.basis}"
            )
            yield Finding("stale", message, residual, _STALE)
            return


def heals(case: Case) -> Iterator[Finding]:
    """What follows is as close as if this tensor had been right."""
    judged, everything = case.judged, case.outcome.judged
    if judged.pair.of_weights or not case.outcome.finished:
        return
    at = case.outcome.place[judged]
    if any(other.differs for other in everything[max(0, at - _FOLLOWING) : at]):
        return  # then it is the earlier fault that fades
    if case.outcome.plan.leader.order == BY_NAME and case.outcome.differing > 1:
        return  # any of the others may be what follows
    known = (j for j in everything[at + 1 : at + 8 * _FOLLOWING] if j.agrees or j.differs)
    later = list(islice(known, _FOLLOWING))
    if not later or not all(other.agrees for other in later):
        return
    error = max(other.error for other in later)
    undisturbed = not judged.noise or error <= max(GROWTH * judged.noise, FLOORS["f32"])
    spoilt = case.metrics.finite < case.metrics.compared
    if undisturbed and (spoilt or error < case.metrics.error / 5):
        message = f"what follows ({counted(len(later), 'pair')} checked) {agreeing(error)}"
        yield Finding("heals", message, None, _HEALS)


def lookalike(case: Case) -> Iterator[str]:
    """A note on another tensor of the reference that the test agrees with."""
    for other, _ in _same_size(case) if _varies(case) else ():
        residual = _copy_error(case, reshape(other.aligned.ref, case.shape))
        if residual is not None:
            yield (
                f"test matches the reference's {other.pair.ref.name} instead, to within "
                f"{residual:.2g}{case.basis}: are two weights, two dumps or two names swapped?"
            )
            return


def _copy_error(case: Case, original: Tensor) -> float | None:
    """How far the test is from a tensor, if it is a copy of it."""
    if rms(_gaps(case.probe, case.probe.test, original)) > 10 * case.noise:
        return None
    gaps = pooled(_gaps(sample, sample.test, original) for sample in case.samples)
    near = rms(gaps) <= min(case.noise, FALL * case.metrics.error)
    return rms(gaps) if near and np.count_nonzero(~np.isnan(gaps)) >= _FEWEST else None


def holder_of(case: Case, flat: Array, values: Floats) -> str | None:
    """Another tensor of the test's run that has these values at these positions."""
    flat, values = flat[:256], values[:256]
    apart = rms(values_at(case.ref, flat) - values)
    for other, _ in _same_size(case):
        gaps = values_at(other.aligned.test, flat) - values
        if (
            other.agrees
            and not np.isnan(gaps).any()
            and rms(gaps) <= min(case.noise * rms(values), apart / 10)
        ):
            return other.pair.test.name
    return None


def _same_size(case: Case) -> list[tuple[Judged, bool]]:
    """The nearest first, each with whether it comes earlier. Unpaired ones may be mere views."""
    at, places = case.outcome.place[case.judged], case.outcome.places_by_size[case.size]
    middle = bisect_left(places, at)
    near = places[max(0, middle - _NEAREST) : middle + _NEAREST + 1]
    others = sorted((place for place in near if place != at), key=lambda place: abs(place - at))
    return [(case.outcome.judged[place], place < at) for place in others[:_NEAREST]]


def _gaps(sample: Sample, values: Floats, other: Tensor) -> Floats:
    return (sampled(other, sample.box) - values) / sample.scale


def _varies(case: Case) -> bool:
    return case.metrics.totals.test_min < case.metrics.totals.test_max
