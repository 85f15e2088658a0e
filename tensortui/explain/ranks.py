"""Which rank's share is wrong."""

import numpy as np

from tensortui.core.arrays import from_array
from tensortui.core.dtypes import Floats
from tensortui.core.joins import REPLICATED, SUM
from tensortui.core.shards import Joined, join_shares, joined_source
from tensortui.core.tensor import Tensor
from tensortui.explain.case import FALL, Case, distinct, rms
from tensortui.explain.finding import Finding
from tensortui.match.alignment import align

_SHARE = "that rank's slice of a weight, an offset computed from the rank, or its device"
_REPLICA = "a missing broadcast or all-reduce, a seed that differs by rank, or that rank's device"
_FEWEST = 8  # distinct values: a factor could fit fewer by chance


def wrong_rank(case: Case) -> list[Finding]:
    source = joined_source(case.judged.pair.test)
    if source is None or len(source.shares) < 2:
        return []
    if source.join == SUM:
        return _wrong_term(case, source)
    if source.join == REPLICATED:
        gaps = {rank: case.gaps_of(_sample(case, share)) for rank, share in source.shares.items()}
        return _only_one(case, "replica", _REPLICA, gaps)
    numbers = {
        rank: from_array(rank, np.broadcast_to(number, share.shape))
        for number, (rank, share) in enumerate(source.shares.items())
    }
    owners, joined = (
        _sample(case, join_shares(numbers, source.join)),
        case.gaps_of(case.sample.test),
    )
    gaps = {rank: joined[owners == number] for number, rank in enumerate(source.shares)}
    return _only_one(case, "share", _SHARE, gaps)


def _sample(case: Case, tensor: Tensor) -> Floats:
    """The sample of a tensor of the test's shape, aligned as the test is."""
    return case.sample_of(align(case.judged.pair.ref, tensor, case.aligned.layout).test)


def _only_one(case: Case, noun: str, hint: str, gaps: dict[str, Floats]) -> list[Finding]:
    if (found := case.only_wrong(gaps)) is None:
        return []
    wrong, error, rest = found
    others = f"the other ranks' are within {rest:.2g}" if rest else "the other ranks' are equal"
    message = f"only {wrong}'s {noun} is wrong, by {error:.2g}; {others}{case.basis}"
    return [Finding("rank", message, rest, hint)]


def _wrong_term(case: Case, source: Joined) -> list[Finding]:
    """A sum names a rank if only it has a NaN or an infinity, or a factor on it mends the sum."""
    _, ref, test, scale, _ = case.sample
    terms = {rank: _sample(case, share) for rank, share in source.shares.items()}
    broken = [rank for rank, term in terms.items() if (np.isfinite(ref) > np.isfinite(term)).any()]
    if len(broken) == 1 and source.complete:
        message = f"only {broken[0]}'s term of the sum has NaNs or infinities{case.basis}"
        return [Finding("rank", message, None, _SHARE)]
    usable = np.isfinite(ref + test)
    error, found = ((test - ref) / scale)[usable], []
    for rank, values in terms.items():
        term = (values / scale)[usable]
        excess = float(error @ term / (term @ term)) if term.any() else 0.0
        left = rms(error - excess * term)
        if left <= case.noise and left < FALL * rms(error) and distinct(term) >= _FEWEST:
            claim = f"the sum is right with {rank}'s term × {1 - excess:.3g}"
            message = f"{claim}, which leaves {left:.2g}{case.basis}"
            found.append(Finding("rank", message, left, _SHARE))
    return found if len(found) == 1 else []
