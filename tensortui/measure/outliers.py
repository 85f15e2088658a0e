"""Faults too local to move a norm: one element, one row or one column among millions."""

import math
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Index, point
from tensortui.core.dtypes import Floats
from tensortui.core.progress import SILENT, Progress
from tensortui.match.layouts import Aligned
from tensortui.match.samples import FEWEST, sampled
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.search import Search
from tensortui.measure.threshold import Threshold

# Times the pair's error. In correct runs an element reaches about 35, and a line about 10.
_ELEMENT, _LINE = 100, 15
_UNRELATED_LINE = 0.3  # zeros in place of normal values give 0.4
_STEP = 0.15  # more than a value that rounds to the next step of a coarse grid
ABOVE_NOISE = 8  # what rounds to 0 is under twice the RMS of its rounding
_SHORTEST_LINE, _LONGEST_LINE = 8, 256


class Outlier(NamedTuple):
    level: float  # it is a mismatch at any level below this
    reason: str
    unwritten: bool = False  # zeros, in place of values far above the noise


def outlier(aligned: Aligned, metrics: Metrics, progress: Progress) -> Outlier | None:
    """Only the rows whose largest difference is suspect are read again."""
    line = max(_LINE * metrics.error, _UNRELATED_LINE)
    if not metrics.max_abs or metrics.max_abs <= metrics.scale * min(
        _ELEMENT * metrics.error, _STEP
    ):
        return None
    signed, peak_at = metrics.totals.ref_min < 0, metrics.max_abs_index  # noise can silence a ReLU
    stands_out = metrics.peak > max(ABOVE_NOISE * metrics.error, _UNRELATED_LINE)
    if signed and stands_out and peak_at and in_zeros(aligned, peak_at):
        reason = f"a run of elements is 0 at {list(aligned.ref_index(peak_at))}; the rest is close"
        return Outlier(metrics.peak / (1 + metrics.peak), reason, unwritten=True)
    # In a small tensor, one wrong element is most of the error.
    alone = metrics.peak / math.sqrt(metrics.finite)  # not squared, since garbage would overflow
    others = math.sqrt(max(0.0, (metrics.error - alone) * (metrics.error + alone)))
    element = min(_ELEMENT * metrics.error, max(_ELEMENT * others, _STEP))
    if peak_at and metrics.peak > _ELEMENT * others and (own := _lost(aligned, metrics, peak_at)):
        return _element(aligned, own, peak_at)
    level = max(min(element, line), 1e-12)  # print rounding can leave no error
    if metrics.peak <= level or metrics.finite < VALUES_PER_PARAMETER:
        return None
    worst, at = worst_element(aligned, metrics, level, progress)
    if worst <= level:
        return None
    if worst > element:
        return _element(aligned, worst, at)
    index = list(aligned.ref_index(at))
    search = _search(aligned, metrics, level)
    for axis, extent in enumerate(aligned.ref.shape):
        if extent >= _SHORTEST_LINE:
            along = range(extent)[:: -(-extent // _LONGEST_LINE)]
            excess = search.excess((*point(at[:axis]), along, *point(at[axis + 1 :])))
            if (typical := float(np.mean(excess)) * level) > line:
                reason = f"the line through {index} along axis {axis} is wrong; the rest is close"
                return Outlier(typical, reason)
    return None


def _lost(aligned: Aligned, metrics: Metrics, at: Index) -> float:
    """How far an element is off, if it is unrelated and its neighbours are not. Otherwise 0.

    Beside its own size, a value that shrinks is off by less than 1, which may be under 100 times
    the error. Noise does that to a huge value too, but then to all of its row.
    """
    ref, test = _around(aligned, at, _LONGEST_LINE)
    with np.errstate(all="ignore"):  # masks are infinite, and huge values overflow
        gaps = np.nan_to_num(np.abs(test - ref), posinf=0)
        worst = int(gaps.argmax())
        if len(gaps) < _ELEMENT or gaps[worst] <= _ELEMENT * np.delete(gaps, worst).mean():
            return 0.0
    own = _search(aligned, metrics, 1.0).excess(point(at)).item()
    return float(own) if own > _UNRELATED_LINE else 0.0


def _around(aligned: Aligned, at: Index, reach: int) -> tuple[Floats, Floats]:
    """Both sides of an element's row, from less than `reach` before it to as far behind."""
    near = range(aligned.ref.shape[-1])[max(0, at[-1] + 1 - reach) : at[-1] + reach]
    box = (*point(at[:-1]), near)
    return sampled(aligned.ref, box).ravel(), sampled(aligned.test, box).ravel()


def _element(aligned: Aligned, level: float, at: Index) -> Outlier:
    reason = f"is off by over {_ELEMENT} times the error of the others"
    return Outlier(level, f"element {list(aligned.ref_index(at))} {reason}")


def in_zeros(aligned: Aligned, at: Index) -> bool:
    """Whether the element lies in a run of zeros along its row, which the reference lacks."""
    ref, test = _around(aligned, at, _SHORTEST_LINE)
    lost = ((test == 0) & (ref != 0)).tobytes()
    return b"\1" * min(_SHORTEST_LINE, max(FEWEST, len(ref))) in lost


def _search(aligned: Aligned, metrics: Metrics, level: float) -> Search:
    return Search(aligned.ref, aligned.test, Threshold(metrics, level, level, equal_nan=True))


def worst_element(
    aligned: Aligned, metrics: Metrics, level: float, progress: Progress = SILENT
) -> tuple[float, Index]:
    """Its difference over its own size plus its row's scale, if that may be above `level`."""
    search = _search(aligned, metrics, level)
    worst: tuple[float, Index] = (0.0, ())
    for box in search.suspect_boxes():
        progress.advance(0)
        excess = search.excess(box)
        within = np.unravel_index(excess.argmax(), excess.shape)
        index = tuple(r[int(at)] for r, at in zip(box, within, strict=True))
        worst = max(worst, (float(excess.max()) * level, index))
    return worst
