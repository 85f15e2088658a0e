"""The expected error in a replayed run: the rounding of the operations that made a tensor.

A precision says how coarse a port may be. How coarse it is shows in the run: each sort of
operation is held to the finest arithmetic that explains most operations of that sort.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median, median_low
from typing import NamedTuple

from tensortui.core.precision import BF16_UNIT, F32, PRECISION, Precision, stored_precision
from tensortui.core.replay import Does, Operation, Point
from tensortui.measure.table import Entry

_MARGIN = 3  # times the error that the operands predict
_SUM_F32 = 1e-5  # a norm or a sum in f32, with an approximate square root
_ROUNDINGS = 2  # units of a narrow type, for a norm, a sum or an activation
_ATTENTION = 2  # the same for each unit of an attention core's growth
_SEVERAL = 2  # one operation may enlarge the error of the one before
STRETCH_MARGIN = _MARGIN * _SEVERAL
_FEWEST_LIKES = 3
_FITS = 1.5  # the median error over its prediction, if the port scales its integers that way
_SCALINGS = range(3)  # by blocks, by rows, by the tensor
_STEP = {"q8": 2.0**-7, "q4": 2.0**-3}  # over the largest value
_WEIGHTED = (Does.PROJECTION, Does.EMBEDDING)
F16, BF16, Q8 = (PRECISION[name] for name in ("f16", "bf16", "q8"))


class OwnNoise(NamedTuple):
    """Of one pair, whose inputs are exact."""

    level: float
    precision: Precision
    stretch: bool  # it is made by so many operations that it is also judged as between two runs


def own_noise(table: Sequence[Entry], precision: Precision) -> dict[Entry, OwnNoise]:
    """For the pairs that a replay made from the port's tensors."""
    points = {entry: entry.point for entry in table if entry.point and entry.measured.metrics}
    if not points:
        return {}
    scaling = _scaling(points, precision)
    narrow = any(0.9 * BF16_UNIT < point.unit < 1.1 * BF16_UNIT for point in points.values())
    likes: defaultdict[object, list[Entry]] = defaultdict(list)
    for entry, point in points.items():
        is_norm = point.alone and point.label == Does.NORM
        likes[Does.NORM if is_norm else entry.kind or entry].append(entry)

    found = {}
    for group, entries in likes.items():
        ladder = _ladder(points[entries[0]], precision, narrow)
        usual = median_low(points[entry].unit for entry in entries)  # one may leave the grid
        points |= {e: points[e]._replace(unit=max(usual, points[e].unit)) for e in entries}
        # A wrong epsilon spoils the norms of small values only, so a few exact ones are proof.
        enough = len(entries) / (4 if group == Does.NORM else 2)
        shown = (
            rung
            for rung in (ladder if len(entries) >= _FEWEST_LIKES or group == Does.NORM else ())
            if sum(e.error <= _level(e, points[e], rung, scaling) for e in entries) >= enough
        )
        rung = next(shown, ladder[-1])
        for entry in entries:
            point = points[entry]
            own = (
                rung
                if point.label == points[entries[0]].label
                else _ladder(point, precision, narrow)[-1]
            )
            unit = max(own.unit, _unit(entry, point))
            level = _level(entry, point, own, scaling)
            attends = any(operation.does is Does.ATTENTION for operation in point.operations)
            if precision is Q8 and not attends:  # which may read a cache of fewer bits
                level = min(level, Q8.ceiling)  # codes that lose more have a bad scale
            found[entry] = OwnNoise(level, own._replace(unit=unit, floor=level), point.is_stretch)
    return found


def _ladder(point: Point, precision: Precision, narrow: bool) -> list[Precision]:
    """The arithmetics that the precision allows these operations, from fine to coarse."""
    if precision is F32:
        return [F32]
    floats = [F32, F16, *[BF16] * (narrow or precision.unit == BF16_UNIT)]
    does = {operation.does for operation in point.operations}
    if does & {*_WEIGHTED}:  # a port may quantise some of them only
        return [*floats, *[BF16] * (not narrow), Q8] if precision.name == "auto" else [precision]
    unknown = any(
        operation.does in (Does.NORM, Does.CONSTANT) and not operation.weight_type
        for operation in point.operations
    )
    rounded = F16._replace(name=precision.name, parameters=precision.parameters)
    return [*floats, rounded] if unknown and precision.parameters > floats[-1].unit else floats


def _unit(entry: Entry, point: Point) -> float:
    return max(point.unit, stored_precision(entry.pair.ref, entry.pair.test).unit)


def _level(entry: Entry, point: Point, rung: Precision, scaling: int) -> float:
    unit = max(rung.unit, _unit(entry, point))
    levels = [_of_operation(operation, rung, unit, scaling) for operation in point.operations]
    several = _SEVERAL if len(levels) > 1 else 1
    return max(several * math.hypot(*levels), _ROUNDINGS * unit, _SUM_F32)


def _of_operation(operation: Operation, rung: Precision, unit: float, scaling: int) -> float:
    if operation.does in (Does.NORM, Does.CONSTANT):
        return max(_ROUNDINGS * unit, 0.0 if operation.weight_type else rung.parameters)
    if operation.does is Does.ACTIVATION:
        return max(2 * _ROUNDINGS * unit, _SUM_F32)  # its input is rounded too, as for a table
    if operation.does not in _WEIGHTED:
        return max(_ATTENTION * unit * (operation.growth + 2), F32.floor)
    if operation.does is Does.EMBEDDING and operation.weight_type:
        return _ROUNDINGS * unit
    in_floats = max(min(rung.floor, 5 * unit), _MARGIN * operation.growth * unit, F32.floor)
    if rung.name == "fp8":
        return max(rung.floor, operation.growth * rung.parameters)
    if rung.name not in _STEP:
        return in_floats
    predicted = _predicted(operation, rung, scaling)
    if predicted and operation.does is Does.EMBEDDING:  # it has no inputs to vary its error
        return max(in_floats, _FITS * predicted, min(rung.floor, _MARGIN * predicted))
    unknown = Q8.floor if operation.weight_type else rung.floor
    return max(in_floats, unknown if predicted is None else _MARGIN * predicted)


def _predicted(operation: Operation, rung: Precision, scaling: int) -> float | None:
    """With integer weights, and inputs of 8 bits. The port's own weights add nothing."""
    if len(operation.by_weights) < len(_SCALINGS):
        return None
    stored = operation.weight_type
    if stored:  # ggml's K and I types have one scale for 256 inputs, and the others for 32
        scaling = int(stored.endswith("K") or stored.startswith(("iq", "tq")))
    of_inputs = sum(operation.by_inputs[scaling : scaling + 1]) * _STEP["q8"]
    return math.hypot(
        of_inputs, 0.0 if stored else operation.by_weights[scaling] * _STEP[rung.name]
    )


def _scaling(points: dict[Entry, Point], precision: Precision) -> int:
    """How many values share a scale: the fewest that predict the projections' errors, if any."""
    rung = precision if precision.name in _STEP else Q8
    errors = [
        (entry.error, point.operations[0])
        for entry, point in points.items()
        if point.alone and point.label == Does.PROJECTION and not point.operations[0].weight_type
        if not point.cause
    ]
    for scaling in _SCALINGS:
        ratios = [error / p for error, op in errors if (p := _predicted(op, rung, scaling))]
        if not ratios or median(ratios) <= _FITS:
            return scaling
    return _SCALINGS[-1]
