"""Faults too local to move a norm: one element, one row or one column among millions."""

import math
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Index, point
from tensortui.core.progress import SILENT, Progress
from tensortui.match.layouts import Aligned
from tensortui.measure.metrics import VALUES_PER_PARAMETER, Metrics
from tensortui.measure.search import Search
from tensortui.measure.threshold import Threshold

# Times the pair's error. In correct runs an element reaches about 35, and a line about 10.
_ELEMENT, _LINE = 100, 15
_UNRELATED_LINE = 0.3  # zeros in place of normal values give 0.4
_STEP = 0.15  # more than a value that rounds to the next step of a coarse grid
_SHORTEST_LINE, _LONGEST_LINE = 8, 256


class Outlier(NamedTuple):
    level: float  # it is a mismatch at any level below this
    reason: str


def outlier(aligned: Aligned, metrics: Metrics, progress: Progress) -> Outlier | None:
    """Only the rows whose largest difference is suspect are read again."""
    line = max(_LINE * metrics.error, _UNRELATED_LINE)
    if not metrics.max_abs or metrics.max_abs <= metrics.scale * min(
        _ELEMENT * metrics.error, _STEP
    ):
        return None
    # In a small tensor, one wrong element is most of the error.
    others = math.sqrt(max(0.0, metrics.error**2 - metrics.peak**2 / metrics.finite))
    element = min(_ELEMENT * metrics.error, max(_ELEMENT * others, _STEP))
    level = max(min(element, line), 1e-12)  # print rounding can leave no error
    if metrics.peak <= level or metrics.finite < VALUES_PER_PARAMETER:
        return None
    worst, at = worst_element(aligned, metrics, level, progress)
    if worst <= level:
        return None
    index = list(aligned.ref_index(at))
    if worst > element:
        reason = f"element {index} is off by over {_ELEMENT} times the error of the others"
        return Outlier(worst, reason)
    search = _search(aligned, metrics, level)
    for axis, extent in enumerate(aligned.ref.shape):
        if extent >= _SHORTEST_LINE:
            along = range(extent)[:: -(-extent // _LONGEST_LINE)]
            excess = search.excess((*point(at[:axis]), along, *point(at[axis + 1 :])))
            if (typical := float(np.mean(excess)) * level) > line:
                reason = f"the line through {index} along axis {axis} is wrong; the rest is close"
                return Outlier(typical, reason)
    return None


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
