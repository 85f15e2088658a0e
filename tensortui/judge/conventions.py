"""Whether a reordering is the port's own layout or a bug. One pair alone cannot tell."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property

from tensortui.core.views import squeezed
from tensortui.judge.upstream import BRANCH, REACH, Upstream
from tensortui.match import rotary
from tensortui.match.pair import Pair
from tensortui.measure.measured import Measured
from tensortui.run.names import templates

MeasuredPairs = list[tuple[Pair, Measured]]

_SPREAD = 10  # of the noise among the projections of one layer


class ActivationLayouts:
    def __init__(
        self, measured: MeasuredPairs, upstream: Upstream, agrees: Callable[[Pair, Measured], bool]
    ) -> None:
        self._measured = measured
        self._upstream = upstream
        self._agrees = agrees

    def chosen(self, at: int) -> Measured:
        """The pair's measurement in the other layout, if that is the port's own."""
        pair, found = self._measured[at]
        if found.reordered is None:
            return found
        aligned = found.reordered.aligned
        if rotary.STEP in aligned.steps:
            own = self._rotary_is_own(at, found.reordered)
        else:
            own = aligned.layout == self._axis_orders.get(len(squeezed(pair.ref.shape)))
        return found.reordered if own else found

    def _rotary_is_own(self, at: int, reordered: Measured) -> bool:
        """If what follows agrees again, or can no longer agree.

        Q and K must have the same layout. Beside one alone, the next pairs may be its siblings.
        """
        layout = reordered.aligned.layout
        if layout in self._upstream.layouts or self._upstream.spoiled:
            return True
        following = self._measured[at + 1 : at + REACH]
        twin = any(_layout(found) == layout for _, found in following[:BRANCH])
        plain = [m for m in following if not m[1].reordered][: 1 if twin else BRANCH]
        return bool(plain) and all(_no_worse(m[1], reordered) or self._agrees(*m) for m in plain)

    @cached_property
    def _axis_orders(self) -> dict[int, str]:
        """By rank, the layout that most pairs have: NHWC, which a cube's shape does not show."""
        layouts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        for pair, found in self._measured:
            if not (found.reordered or pair.of_weights):
                layouts[len(squeezed(pair.ref.shape))][found.aligned.layout] += 1
        return {rank: counts.most_common(1)[0][0] for rank, counts in layouts.items()}


def _no_worse(later: Measured, reordered: Measured) -> bool:
    """Under more noise than was declared nothing agrees, but what follows is no worse than this."""
    ours, theirs = reordered.metrics, later.metrics
    return bool(ours and theirs and 0 < theirs.error < min(1.0, _SPREAD * ours.error))


def weight_layouts(measured: MeasuredPairs) -> dict[Pair, tuple[Measured, str | None]]:
    """For each weight, its measurement in the converter's layout; and the fault, if it skipped it.

    A converter treats every layer alike. It transposes only if it does so to most of the
    matrices whose shape shows it, as for GPT-2's.
    """
    weights = [(pair, found) for pair, found in measured if pair.of_weights]
    names = templates(pair.ref.name for pair, _ in weights)
    oblong = Counter(
        _layout(found).startswith("transpose")
        for pair, found in weights
        if names[pair.ref.name].layer is not None and len(set(squeezed(pair.ref.shape))) == 2
    )
    transposes = oblong[True] > oblong[False]
    kin: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair, found in weights:
        allowed = transposes or not _layout(found).startswith("transpose")
        kin[names[pair.ref.name].pattern][_layout(found) if allowed else ""] += 1

    def chosen(pair: Pair, found: Measured) -> tuple[Measured, str | None]:
        counts = kin[names[pair.ref.name].pattern]
        usual = max(counts, key=lambda layout: (counts[layout], layout))
        if found.reordered and _layout(found) == usual:
            return found.reordered, None
        skipped = usual and not found.reordered and pair.layout is None
        return found, f"the other layers are stored {usual!r}, and this is not" if skipped else None

    return {pair: chosen(pair, found) for pair, found in weights}


def _layout(found: Measured) -> str:
    return found.reordered.aligned.layout if found.reordered else ""
