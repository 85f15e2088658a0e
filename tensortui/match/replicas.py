"""Whether shares of one shape are replicas or partial sums, from a sample.

Taking whichever fits better would go wrong just where there is a bug. A large bias on every
rank makes partial sums look alike, and one wild share makes any other look like the whole.
"""

import math
from typing import NamedTuple

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.joins import REPLICATED, SUM, Join
from tensortui.core.shards import Shares, join_shares
from tensortui.core.tensor import Tensor
from tensortui.match.alignment import align
from tensortui.match.samples import sample_box, sampled

_SAME = 1e-3  # replicas are equal, or differ by the order of a sum
_ALIKE = 0.1  # partial sums are further apart than this
_FITS = 0.25  # 4-bit noise
_CLEARLY = 0.5  # of the rival's error


class Evidence(NamedTuple):
    join: Join
    why: str
    sure: bool = True


def apart(ours: Floats, theirs: Floats) -> float:
    """Relative to `ours`, over what is finite in it. What `theirs` lacks counts as zero."""
    usable = np.isfinite(ours)
    with np.errstate(all="ignore"):
        gap = np.linalg.norm((np.where(np.isfinite(theirs), theirs, 0.0) - ours)[usable])
        error = float(gap / np.linalg.norm(ours[usable])) if gap else 0.0
    return math.inf if math.isnan(error) else error


def samples_of(shares: Shares) -> list[Floats]:
    return [sampled(share, sample_box(share.shape)) for share in shares.values()]


def look_replicated(shares: Shares) -> bool:
    first, *others = samples_of(shares)
    return all(max(apart(first, other), apart(other, first)) <= _SAME for other in others)


def has_signal(shares: Shares) -> bool:
    """Zeros and NaNs are equal on every rank, however they are joined."""
    first = next(iter(shares.values()))
    values = sampled(first, sample_box(first.shape))
    return bool(values[np.isfinite(values)].any())


def replicas_or_terms(shares: Shares, other: Tensor) -> Evidence:
    if look_replicated(shares):  # even if their sum fits: that is a wrong scale
        return Evidence(REPLICATED, "the shares are equal in a sample")
    total = align(other, join_shares(shares, SUM))
    if total.misfit == "shape":
        return Evidence(SUM, "the shares differ", sure=False)
    box = sample_box(total.ref.shape)
    whole = sampled(total.ref, box)
    parts = [sampled(align(other, share, total.layout).test, box) for share in shares.values()]
    with np.errstate(all="ignore"):
        return _weighed(whole, parts)


def _weighed(whole: Floats, parts: list[Floats]) -> Evidence:
    usable = np.isfinite(whole) & np.isfinite(parts).any(0)
    live = sum(bool(part[usable].any()) for part in parts)
    spoilt = bool((usable > np.isfinite(parts)).any())
    whole, *parts = (np.where(usable & np.isfinite(v), v, 0.0) for v in (whole, *parts))
    if live == 1 and apart(whole, np.sum(parts, axis=0)) < _FITS:
        # As for an embedding whose tokens all lie on one rank, or for a replica never written.
        return Evidence(SUM, "a guess: all shares but one are zero in a sample", sure=False)
    rows = whole.size // whole.shape[-1] if whole.ndim and whole.size else 1
    unbiased = rows > 1 and apart(whole, whole - _centred(whole)) > _SAME
    if unbiased:
        whole, parts = _centred(whole), [_centred(part) for part in parts]
    nearest = min(parts, key=lambda part: apart(whole, part))
    alone, together = apart(whole, nearest), apart(whole, np.sum(parts, axis=0))
    together = math.inf if spoilt else together
    spread = sorted(apart(nearest, part) for part in parts)
    if together < _CLEARLY * alone:
        return Evidence(SUM, "it fits the values", sure=together < _FITS)
    # With one row, nothing takes a bias out, and a share is as near the whole as another share.
    stands_out = unbiased or alone < _CLEARLY**2 * spread[-1]
    if stands_out and alone < min(_FITS, _CLEARLY * together):
        return Evidence(REPLICATED, "one share alone fits the values")
    if nearest.any() and spread[len(spread) // 2] < (_ALIKE if unbiased else _SAME):
        return Evidence(REPLICATED, "most shares are alike", sure=False)
    return Evidence(SUM, "the shares differ", sure=False)


def _centred(values: Floats) -> Floats:
    """Without what all rows have in common."""
    return np.asarray(values - values.mean(tuple(range(values.ndim - 1))))


def only_sums_agree(ours: Shares, theirs: Shares) -> bool:
    """Two runs that divide a sum in different ways, rather than hold the same shares in turn."""
    left, right = samples_of(ours), samples_of(theirs)
    if any(apart(a, b) < _FITS for a in left for b in right):
        return False
    with np.errstate(all="ignore"):
        return apart(np.sum(left, axis=0), np.sum(right, axis=0)) < _FITS
