"""An error that grows with position."""

from collections.abc import Iterator

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.explain.case import Case
from tensortui.explain.finding import Finding
from tensortui.explain.sample import rms
from tensortui.measure.fills import fill_bound

_HINT = "a wrong rope theta or scaling, a sliding window, a sum that loses precision as it grows"
_BANDS = 8
_FEWEST_BANDS = 4
_VALUES_PER_BAND = 32
_DIP = 0.85  # a band may fall this far below the one before it, and one in six further
_RISE = 1.8  # from the first wrong band to the last


def ramp(case: Case) -> Iterator[Finding]:
    sample = case.samples[0]
    # The part that a causal mask hides shrinks with the position, whatever the error does.
    fill = fill_bound(case.metrics.totals) or -np.inf
    hidden = (sample.ref == sample.test) & ((sample.ref == 0) | (sample.ref < fill))
    gaps = np.where(hidden, np.nan, sample.gaps(sample.test))
    for axis in case.axes:
        count = min(_BANDS, gaps.shape[axis], np.count_nonzero(~np.isnan(gaps)) // _VALUES_PER_BAND)
        if count < _FEWEST_BANDS:
            continue
        parts = np.array_split(gaps, count, axis)
        errors = np.array([rms(part) for part in parts])
        # A few bands are often in order by chance, but rarely start from almost nothing.
        start = errors[-1] / 3 if count == _BANDS else min(case.noise, errors[-1] / 10)
        if errors[0] <= start and _rises(np.array([_typical(part) for part in parts])):
            origin = case.judged.aligned.ref_index((0,) * len(case.shape))[axis]
            bands = np.array_split(origin + np.array(sample.box[axis]), count)
            first, last = (
                f"{b[0]}:{b[-1] + 1}" if len(b) > 1 else b[0] for b in (bands[0], bands[-1])
            )
            message = (
                f"the error grows along axis {axis}, from {errors[0]:.2g} at {first} "
                f"to {errors[-1]:.2g} at {last}{case.basis}"
            )
            yield Finding("ramp", message, None, _HINT)
            return


def _typical(gaps: Floats) -> float:
    """Steadier than the RMS, which one large activation sets."""
    return rms(np.sqrt(np.sqrt(gaps))) ** 4


def _rises(errors: Floats) -> bool:
    """Steadily: one step up, with the band that straddles it, is the edge of a region."""
    wrong = errors[int(np.argmax(errors > errors[-1] / 8)) :]
    if errors[0] > errors[-1] / 3 or len(wrong) < 3:
        return False
    steady = np.count_nonzero(wrong[1:] < _DIP * wrong[:-1]) <= len(wrong) // 6
    return bool(steady and wrong[-1] > _RISE * wrong[0] and wrong[-1] > 1.25 * wrong[1])
