"""Which rank's share is wrong."""

from collections.abc import Iterator

import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.dtypes import Floats
from tensortui.core.joins import REPLICATED, SUM
from tensortui.core.shards import Joined, join_shares, joined_source
from tensortui.core.tensor import Tensor
from tensortui.explain.case import FALL, Case, pooled
from tensortui.explain.finding import Finding
from tensortui.explain.sample import Sample, rms
from tensortui.match.alignment import align
from tensortui.match.samples import sampled

_SHARE = "that rank's slice of a weight, an offset computed from the rank, or its device"
_REPLICA = "a missing broadcast or all-reduce, a seed that differs by rank, or that rank's device"
_FEWEST = 8  # elements, for a fitted factor to be no chance


def wrong_rank(case: Case) -> Iterator[Finding]:
    source = joined_source(case.judged.pair.test)
    if source is None or len(source.shares) < 2:
        return
    if source.join == REPLICATED:
        yield from _only_one(case, "replica", _REPLICA, _of_replicas(case, source))
    elif source.join == SUM:
        yield from _wrong_term(case, source)
    else:
        yield from _only_one(case, "share", _SHARE, _of_pieces(case, source))


def _laid_over(case: Case, tensor: Tensor) -> list[Floats]:
    """The samples of a tensor of the test's shape, aligned as the test is."""
    view = align(case.judged.pair.ref, tensor, case.judged.aligned.layout).test
    return [sampled(view, sample.box) for sample in case.samples]


def _gaps(case: Case, values: list[Floats]) -> Floats:
    def gaps(sample: Sample, ours: Floats) -> Floats:
        found = sample.gaps(ours, infinities=True)
        stray = np.isnan(ours) & ~np.isnan(sample.ref) & case.test.source.complete
        return np.where(stray, 1.0, found)

    return pooled(map(gaps, case.samples, values))


def _of_replicas(case: Case, source: Joined) -> dict[str, Floats]:
    return {rank: _gaps(case, _laid_over(case, share)) for rank, share in source.shares.items()}


def _of_pieces(case: Case, source: Joined) -> dict[str, Floats]:
    numbers = {
        rank: from_array(rank, np.broadcast_to(number, share.shape))
        for number, (rank, share) in enumerate(source.shares.items())
    }
    owners = pooled(_laid_over(case, join_shares(numbers, source.join)))
    gaps = _gaps(case, [sample.test for sample in case.samples])
    return {rank: gaps[owners == number] for number, rank in enumerate(source.shares)}


def _only_one(case: Case, noun: str, hint: str, gaps: dict[str, Floats]) -> Iterator[Finding]:
    if any(np.isnan(found).all() for found in gaps.values()):
        return  # nothing is known of some rank
    errors = {rank: rms(found) for rank, found in gaps.items()}
    wrong = max(errors, key=errors.__getitem__)
    error, rest = errors.pop(wrong), max(errors.values())
    if rest <= case.noise and rest < FALL * error:
        others = f"the other ranks' are within {rest:.2g}" if rest else "the other ranks' are equal"
        message = f"only {wrong}'s {noun} is wrong, by {error:.2g}; {others}{case.basis}"
        yield Finding("rank", message, rest, hint)


def _wrong_term(case: Case, source: Joined) -> Iterator[Finding]:
    """A sum names a rank if only it has a NaN or an infinity, or a factor on it mends the sum."""
    ref, test, scale = (
        pooled(np.broadcast_to(getattr(sample, part), sample.ref.shape) for sample in case.samples)
        for part in ("ref", "test", "scale")
    )
    terms = {rank: pooled(_laid_over(case, share)) for rank, share in source.shares.items()}
    spoilt = [rank for rank, term in terms.items() if (np.isfinite(ref) > np.isfinite(term)).any()]
    if len(spoilt) == 1 and source.complete:
        message = f"only {spoilt[0]}'s term of the sum has NaNs or infinities{case.basis}"
        yield Finding("rank", message, None, _SHARE)
        return
    usable = np.isfinite(ref + test)
    error, fits = ((test - ref) / scale)[usable], []
    for rank, values in terms.items():
        term = (values / scale)[usable]
        excess = float(error @ term / (term @ term)) if term.any() else 0.0
        left = rms(error - excess * term)
        if left <= case.noise and left < FALL * rms(error) and len(error) >= _FEWEST:
            fits.append((rank, excess, left))
    if len(fits) == 1:
        [(rank, excess, left)] = fits
        message = f"the sum is right with {rank}'s term × {1 - excess:.3g}, which leaves {left:.2g}"
        yield Finding("rank", message + case.basis, left, _SHARE)
