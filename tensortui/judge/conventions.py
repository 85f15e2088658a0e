"""Whether a reordering is the port's own layout or a bug. One pair alone cannot tell."""

from typing import NamedTuple

from tensortui.core.views import squeezed
from tensortui.match.pair import Pair
from tensortui.match.vote import vote
from tensortui.measure.measured import Measured
from tensortui.run.nodes import SIBLINGS, Run

MeasuredPairs = list[tuple[Pair, Measured]]

_SPREAD = 10  # of the noise among the projections of one layer
_SLIGHT = 0.03  # mixing up the two rotary layouts gives a larger error than this


class Settled(NamedTuple):
    pair: Pair
    measured: Measured  # in the port's own layout
    fault: str | None  # why it differs even if its values agree


def settle_layouts(measured: MeasuredPairs, ref: Run) -> list[Settled]:
    """One entry for each pair, in order. Reads nothing."""
    if not any(found.reordered for _, found in measured):
        return [Settled(pair, found, None) for pair, found in measured]
    kinds = [ref[pair.ref.name].kind for pair, _ in measured]
    evidence = _Evidence(measured, ref)
    ballots = [(kind, *evidence.ballot(at)) for at, kind in enumerate(kinds)]
    usual = vote(sorted(ballots, key=lambda ballot: not ballot[1]))  # a tie goes to the layout

    def settled(pair: Pair, found: Measured, layout: str) -> Settled:
        if found.reordered and _layout(found) == layout:
            return Settled(pair, found.reordered, None)
        if layout and pair.of_weights and not found.reordered and pair.layout is None:
            return Settled(pair, found, f"the other layers are stored {layout!r}, and this is not")
        return Settled(pair, found, None)

    return [settled(*entry, usual[kind]) for entry, kind in zip(measured, kinds, strict=True)]


class _Evidence:
    def __init__(self, measured: MeasuredPairs, ref: Run) -> None:
        self._measured = measured
        # A converter transposes only if it does so to most matrices whose shape shows it.
        self._transposes = vote(
            (None, _layout(found).startswith("transpose"), 1)
            for pair, found in sorted(measured, key=lambda entry: _layout(entry[1]))
            if pair.of_weights and ref[pair.ref.name].layer is not None
            if len(set(squeezed(pair.ref.shape))) == 2
        ).get(None)
        # A cube's shape does not show that it is NHWC, but the other maps' shapes do.
        self._axis_orders = vote(
            (len(squeezed(pair.ref.shape)), found.aligned.layout, 1)
            for pair, found in measured
            if not (found.reordered or pair.of_weights)
        )

    def ballot(self, at: int) -> tuple[str, float]:
        """The layout that a pair speaks for, or "" for none, and the weight of its vote."""
        pair, found = self._measured[at]
        layout = _layout(found)
        if pair.of_weights:
            return layout if self._transposes or not layout.startswith("transpose") else "", 1
        if layout.startswith("transpose"):
            own = layout == self._axis_orders.get(len(squeezed(pair.ref.shape)))
        else:
            own = bool(layout) and self._harmless(at)
        # Behind a fault nothing fits well, so the layers before it decide.
        return layout if own else "", 1 / (_error(found.reordered or found) + _SLIGHT) ** 2

    def _harmless(self, at: int) -> bool:
        """Whether what follows a rotary reordering is no worse for it.

        Q and K must have the same layout. If only one shows it, its siblings prove nothing.
        """
        found = self._measured[at][1]
        around = self._measured[max(0, at - SIBLINGS) : at + 1 + SIBLINGS]
        both = sum(_layout(other) == _layout(found) for _, other in around) > 1
        following = self._measured[at + 1 : at + 1 + 3 * SIBLINGS]
        plain = [other for _, other in following if not other.reordered]
        bound = min(1.0, max(_SLIGHT, _SPREAD * _error(found.reordered or found)))
        return bool(plain) and all(_error(m) < bound for m in plain[: 1 if both else SIBLINGS])


def _layout(found: Measured) -> str:
    return found.reordered.aligned.layout if found.reordered else ""


def _error(found: Measured) -> float:
    return min(1.0, found.metrics.error) if found.metrics and found.metrics.finite else 1.0
