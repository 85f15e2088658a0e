"""The noise rule: whether an error is more than the precision and the pairs upstream explain."""

from typing import NamedTuple

from tensortui.core.precision import FLOORS, storage_floor
from tensortui.judge.upstream import GROWTH, Upstream
from tensortui.match.pair import Pair
from tensortui.measure.measured import Measured
from tensortui.measure.metrics import Metrics
from tensortui.measure.threshold import Threshold

CEILING = 0.4  # small steps can add up to more than 8-bit noise ever is
_F32_NOISE = 2e-5  # below it, the rounding of a row's norm is structure too
_STEP_UP = 2  # an error with this many times the noise is mostly new
_BORDERLINE = 1.5  # times the level
_MOSTLY_GAIN = 0.5  # the share of the error that one gain per row leaves
_HIGHLIGHT = 4  # an error that is a bug, however small, is marked from this share of it up


class Excess(NamedTuple):
    reason: str
    level: float  # at which the wrong elements are mismatches


def noise_level(pair: Pair, precision: str, upstream: Upstream) -> float:
    if pair.of_weights:
        return max(storage_floor(pair.ref), storage_floor(pair.test))
    level = max(FLOORS[precision], upstream.growth * upstream.noise)
    return min(level, CEILING) if precision == "auto" and upstream.growth < GROWTH else level


def beyond_noise(
    pair: Pair, measured: Measured, metrics: Metrics, precision: str, upstream: Upstream
) -> Excess | None:
    error, level = metrics.error, noise_level(pair, precision, upstream)
    # Per-tensor quantisation costs weak rows most, so near the level the plain norm must agree.
    if error > level and (error > _BORDERLINE * level or not (metrics.rel_l2 or 1) < level):
        return Excess(f"the error is {error:.2g}, and noise explains up to {level:.2g}", level)
    if measured.outlier and measured.outlier.level > level:
        return Excess(measured.outlier.reason, level)
    if error <= _F32_NOISE:
        return None
    # A jump needs a margin against false alarms. What follows one does not.
    echo = max(FLOORS[precision], _STEP_UP * upstream.noise)
    if error > echo and upstream.may_be_echo(error) and not pair.of_weights:
        return Excess(
            f"the error is {error:.2g}, and was {upstream.noise:.2g} before the fault", echo
        )
    new = error > _STEP_UP * upstream.noise
    if new and _confined(measured, metrics, level):
        return Excess("a few elements are wrong, while most agree to within f32 noise", level)
    if (new or metrics.after_row_gain < _MOSTLY_GAIN) and measured.structure:
        reason = f"the error is only {error:.2g}, but it has structure: {measured.structure}"
        return Excess(reason, error / _HIGHLIGHT)
    # One noisy kind of tensor sets the level for all, but each kind also has its own history.
    if error > max(FLOORS[precision], upstream.noise) and not pair.of_weights:
        usual = upstream.usual_error(pair)
        if usual is not None and error > GROWTH * usual:
            reason = f"the error is {error:.2g}; its inputs and the layers before have {usual:.2g}"
            return Excess(reason, max(usual, error / _HIGHLIGHT))
    return None


def _confined(measured: Measured, metrics: Metrics, level: float) -> bool:
    """A local fault in a tensor too small for it to be 100 times the error of the whole."""
    threshold = Threshold(metrics, level, level, equal_nan=True)
    if not (threshold.suspect_rows().any() and measured.mostly_exact):
        return False
    return measured.search(threshold).count() > 0
