"""Which pair a fault begins at: origins, and the pairs that inherit their error."""

import math
from collections.abc import Sequence

from tensortui.core.precision import FLOORS
from tensortui.judge.expected import GROWTH, STEEPEST
from tensortui.judge.rules import Breach
from tensortui.judge.upstream import severity
from tensortui.judge.verdict import Judged, Role
from tensortui.measure.table import Entry


def origin_of(judged: Judged, fault: Judged | None, earlier: Sequence[Judged]) -> Judged | None:
    """The origin whose error a pair inherits, or None if its error is new.

    `fault` is the worst pair that may feed it, and `earlier` the same tensor in earlier layers.
    """
    if fault is None:
        return None
    ours, theirs = severity(judged), severity(fault)
    first_beyond_measure = ours == math.inf and theirs < math.inf
    # An error under the floor may grow faster than noise, and one near 1 explains any other.
    jumps = ours > max(GROWTH * theirs, FLOORS["auto"]) and GROWTH * theirs < 1
    in_every_layer = any(other.role is Role.ORIGIN for other in earlier) and fault not in earlier
    if first_beyond_measure or (jumps and not in_every_layer):
        return None
    return fault.origin or fault


def hidden_start(judged: list[Judged]) -> tuple[Entry, Breach] | None:
    """An earlier pair that only the safety margin let pass, if the first fault began there.

    It did if that fault is a drift by a milder step, or is the same tensor in a later layer.
    """
    fault = next((pair for pair in judged if pair.differs), None)
    if fault is None or fault.rule not in ("jump", "drift"):
        return None
    kind = fault.entry.kind
    for pair in judged[: judged.index(fault)]:
        steeper = pair.error * fault.noise >= fault.error * pair.noise
        related = (fault.rule == "drift" and steeper) or (
            kind is not None and pair.entry.kind == kind
        )
        if related and _within_margin(pair):
            reason = f"the error goes from {pair.noise:.2g} to {pair.error:.2g}, and grows on"
            return pair.entry, Breach(reason, STEEPEST * pair.noise)
    return None


def _within_margin(pair: Judged) -> bool:
    """It agrees, but its step is steeper than any that correct runs take."""
    if not (pair.expected and pair.noise) or pair.tie:
        return False
    return pair.error > STEEPEST * max(pair.noise, pair.expected / GROWTH)
