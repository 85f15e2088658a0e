"""The error that noise explains for a pair: from the precision, its inputs and earlier layers."""

import math
from functools import lru_cache
from typing import NamedTuple

from tensortui.core.precision import (
    F32,
    F32_UNIT,
    PRECISION,
    Precision,
    precision_of_types,
    storage_floor,
    stored_precision,
)
from tensortui.judge.upstream import Reach
from tensortui.judge.verdict import Judged
from tensortui.measure.metrics import UNRELATED, VALUES_PER_PARAMETER, Metrics
from tensortui.measure.table import NEW, Entry

STEEPEST = 3  # steps of correct runs multiply the error by up to this
GROWTH = 4  # the same, with a margin
_ROUNDINGS = 1.5  # units of a stored type: what a few roundings to it add up to
_TAIL_GROWTH = 3  # more again, for what keeps only the tail of its input
_F16_SUBNORMAL = 2.0**-25  # the most that f16 changes a value too small for its exponent
_LONGEST_SUM = 1 << 15  # a longer one is added up in parts
_MOST_LOST = 0.5  # to underflow or cancellation: beyond it, the values are gone
_SAME_SUM = 1e-4  # relative: a result whose total is this close to its input's is a sum of it
_REDUCES = 4  # times fewer elements than its input


class Expected(NamedTuple):
    """The three limits of a pair's error, of which the lowest is the expected error."""

    from_inputs: float  # the precision's floor, or what the inputs' noise may grow to
    from_layers: float  # lower, if earlier layers show that the run is more exact than the floor
    ceiling: float
    noise: float  # that reaches the pair
    least: float  # what the stated precision gives to one operation on exact inputs
    precision: Precision

    @property
    def error(self) -> float:
        return min(self.from_inputs, self.from_layers, self.ceiling)

    @property
    def of_one_token(self) -> float:
        """Up to this a token's error is noise, however exact the tokens before it were.

        Decode steps may run other kernels than the prompt, and one value may round the other way.
        """
        other_kernel = min(self.precision.floor, PRECISION["f16"].floor)
        return max(self.least / 2, _ROUNDINGS * self.precision.unit, other_kernel)


def expected_error(entry: Entry, metrics: Metrics, reach: Reach, precision: Precision) -> Expected:
    if entry.pair.of_weights:
        floor = max(storage_floor(entry.pair.ref), storage_floor(entry.pair.test))
        own = precision._replace(unit=floor / 4, parameters=floor / 4, ceiling=1.0)
        return Expected(floor, floor, math.inf, 0.0, floor, own)
    if (own_noise := reach.own) and not own_noise.stretch:
        level = own_noise.level
        return Expected(level, level, math.inf, 0.0, level, own_noise.precision)
    if entry.point and entry.point.has_port_weights and precision.name == "q4":
        precision = PRECISION["q8"]  # only the rounding of the activations is left
    types = entry.pair.ref.dtype, entry.pair.test.dtype
    grid = entry.look.grid if entry.look else 0.0
    precision, least, in_f16 = _of_types(precision.name, types, grid)
    # Earlier layers show what a tensor makes of inputs further back. In the first, allow for it.
    grown = max(GROWTH * reach.noise, (1 if entry.earlier else NEW) * reach.far_noise)
    grown = max(grown, reach.own.level) if reach.own else grown
    if reach.source and _keeps_tail(metrics, reach.source):
        grown *= _TAIL_GROWTH
    absolute = _absolute_noise(metrics, reach, in_f16)
    least = max(least, absolute)
    from_inputs = max(precision.floor, grown, absolute)
    from_layers = max(least, grown) if entry.repeated else from_inputs
    ceiling = precision.ceiling
    if precision.name == "auto" and reach.began_exact:
        ceiling = PRECISION["f16"].ceiling  # 8 bits would have shown in the first layers
    ceiling = max(PRECISION["q4"].ceiling if reach.after_tie else ceiling, absolute)
    return Expected(from_inputs, from_layers, ceiling, reach.noise, least, precision)


@lru_cache(256)
def _of_types(name: str, types: tuple[str, str], grid: float) -> tuple[Precision, float, bool]:
    """The precision that holds, what it gives to one operation, and whether f16 is involved."""
    given, stored = PRECISION[name], precision_of_types(types)
    stated = stored if given.name == "auto" else given
    unit = max(given.unit, stored.unit, grid)
    precision = max(given, stated, key=lambda p: p.floor)._replace(unit=unit)
    return precision, max(F32.floor, stated.typical, unit), "f16" in (stated.name, stored.name)


def assumed_precision(judged: list[Judged]) -> str | None:
    """The finest precision that explains the agreeing pairs' noise; None if their types do."""
    step = total = 0.0
    for pair in judged:
        if pair.error > F32.floor and pair.agrees and pair.expected and not pair.pair.of_weights:
            stored = stored_precision(pair.pair.ref, pair.pair.test)
            if pair.error > max(_ROUNDINGS * stored.unit, GROWTH * pair.noise) and not pair.excused:
                step = max(step, pair.error)
            if pair.error > stored.ceiling and not pair.excused:
                total = max(total, pair.error)
    if not (step or total):
        return None
    finer = (PRECISION[name] for name in ("f16", "bf16"))
    return next((p.name for p in finer if step <= _ROUNDINGS * p.unit and total <= p.ceiling), "q8")


def _keeps_tail(metrics: Metrics, source: Metrics) -> bool:
    """A softmax, a sigmoid or a sparse ReLU: its input's noise is large beside what is left."""
    totals = metrics.totals
    if totals.ref_min < 0 or source.totals.ref_min >= 0 or metrics.compared != source.compared:
        return False
    return totals.ref_max <= 1 or 2 * totals.ref_sum < metrics.finite * metrics.scale


def _absolute_noise(metrics: Metrics, reach: Reach, in_f16: bool) -> float:
    """Noise that does not shrink with the result, over the result's scale."""
    if not metrics.error:
        return 0.0
    source, noise = reach.source, _F16_SUBNORMAL if in_f16 else 0.0
    if source and reach.noise:
        noise = max(noise, GROWTH * reach.noise * source.scale * _noise_passed(metrics, source))
    cancelled = cancellation(metrics, source) if source else 0.0
    return max(cancelled, min(_MOST_LOST, noise / metrics.scale)) if noise else cancelled


def _noise_passed(metrics: Metrics, source: Metrics) -> float:
    """The factor on the source's absolute noise, where the result may be small by chance."""
    ours, theirs, size = metrics.totals, source.totals, metrics.rows.size
    terms = source.rows.size // size
    if terms >= _REDUCES and math.isclose(ours.ref_sum, theirs.ref_sum, rel_tol=_SAME_SUM):
        return math.sqrt(terms)  # a sum
    if terms >= _REDUCES and size < VALUES_PER_PARAMETER:
        return 1.0
    if terms == 1 and theirs.ref_min < ours.ref_min == 0 < ours.ref_max == theirs.ref_max:
        return math.sqrt(ours.ref_sum / ours.ref_max / size)  # a ReLU: only what fires has noise
    return 0.0


def cancellation(metrics: Metrics, source: Metrics) -> float:
    """The error of adding up the source's elements in f32, if the pair may be such a sum."""
    terms = source.rows.size // metrics.rows.size
    if terms < _REDUCES and (metrics.totals.ref_min or metrics.totals.ref_max):
        return 0.0
    rounding = F32_UNIT * source.scale * min(max(1, terms), _LONGEST_SUM)
    if metrics.totals.magnitude <= GROWTH * rounding:
        return UNRELATED  # only the rounding is left, and it is unrelated on the two sides
    return min(_MOST_LOST, rounding / metrics.scale)
