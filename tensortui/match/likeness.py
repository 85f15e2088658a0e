"""How alike two tensors are, by a sample of their values."""

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.tensor import Tensor
from tensortui.match import rotary
from tensortui.match.alignment import align
from tensortui.match.layouts import Aligned
from tensortui.match.samples import FEWEST, SHORTEST_ROW, sample_box, sampled, to_last_row

RELATED = 1.0  # the distance at a correlation of a half
ALIKE = 0.3
_SAME = 0.005  # the sorted values of two unrelated samples are further apart
_SIGMAS = 4  # of a correlation by chance
_WIDEST = 1 << 16  # of the rows that models normalise
_BY_EPSILON = 0.05  # how far a norm's epsilon may keep a row's mean square from 1


def sampled_error(ref: Tensor, test: Tensor) -> float:
    """A relative error in the best layout, of at most about 1.4; 1 if no layout fits."""
    aligned = align(ref, test)
    if aligned.misfit == "shape":
        return 1.0
    error = _relative_error(aligned.ref, aligned.test)
    other = rotary.detected(aligned) if error > ALIKE else None
    error = _relative_error(other.ref, other.test) if other else error
    return max(error, 1.0) if aligned.misfit else error


def could_be_spoiled(ref: Tensor, test: Tensor, or_blank: bool = True, least: float = 0.5) -> bool:
    """Whether the test could be the reference gone wrong, where chance would not make it so.

    It is then correlated by `least`, mostly the same, or the same values in another order.
    With `or_blank`, it may also be constant or NaN.
    """
    aligned = align(ref, test)
    if aligned.misfit == "shape":
        return False
    a, b, count = _finite_sample(aligned)
    if len(a) < FEWEST or b.min() == b.max():
        return or_blank and test.source.complete and count >= FEWEST
    with np.errstate(all="ignore"):
        chance = min(1 - _SAME, max(least, _SIGMAS / np.sqrt(len(a))))
        return bool(
            abs(np.corrcoef(a, b)[0, 1]) > chance
            or np.mean(np.abs(b - a) < _SAME * np.abs(a)) > 0.5
            or np.linalg.norm(np.sort(b) - np.sort(a)) < _SAME * np.linalg.norm(a - a.mean())
        )


def is_half_a_norm(ref: Tensor, test: Tensor) -> bool:
    """Whether only the test has a mean square of 1, as a norm's result has before its weights."""
    return _is_normalised(test) and not _is_normalised(ref)


def _is_normalised(tensor: Tensor) -> bool:
    if not (tensor.size and tensor.ndim and FEWEST <= tensor.shape[-1] <= _WIDEST):
        return False
    last_row = (*(range(n - 1, n) for n in tensor.shape[:-1]), range(tensor.shape[-1]))
    with np.errstate(all="ignore"):
        return bool(abs(np.square(sampled(tensor, last_row)).mean() - 1) < _BY_EPSILON)


def correlation(ref: Tensor, test: Tensor) -> float:
    """0 where one is constant, or no layout fits."""
    aligned = align(ref, test)
    if aligned.misfit == "shape":
        return 0.0
    a, b, _ = _finite_sample(aligned)
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(a, b)[0, 1])) if len(a) >= FEWEST else 0.0


def _finite_sample(aligned: Aligned) -> tuple[Floats, Floats, int]:
    """Also how many elements were read."""
    box = sample_box(aligned.ref.shape)
    a, b = (sampled(side, box).ravel() for side in (aligned.ref, aligned.test))
    usable = np.isfinite(a) & np.isfinite(b)
    return a[usable], b[usable], len(usable)


def _relative_error(ref: Tensor, test: Tensor) -> float:
    box = to_last_row(sample_box(ref.shape), ref.shape)  # a fault in any token reaches that one
    a, b = (np.atleast_2d(sampled(side, box)) for side in (ref, test))
    if a.shape[-1] < SHORTEST_ROW or not (ref.source.complete and test.source.complete):
        a, b = a.reshape(1, -1), b.reshape(1, -1)
    usable = np.isfinite(a) & np.isfinite(b)
    with np.errstate(all="ignore"):
        norms = [np.linalg.norm(np.where(usable, x, 0), axis=-1) for x in (a - b, a, b)]
        errors = norms[0] / np.maximum(norms[1], norms[2])
    errors = errors[np.isfinite(errors)]
    return float(errors.mean()) if len(errors) else float(not np.array_equal(a, b, equal_nan=True))
