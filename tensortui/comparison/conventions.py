"""Whether a reordering is the port's own layout or a bug. One pair alone cannot tell."""

from collections import Counter, defaultdict
from collections.abc import Callable

from tensortui.comparison.measured import Measured
from tensortui.comparison.pairing.pair import Pair
from tensortui.comparison.upstream import REACH, Upstream
from tensortui.core.names import templates
from tensortui.core.views import squeezed

MeasuredPairs = list[tuple[Pair, Measured]]

_SPREAD = 10  # of the noise among the projections of one layer


def activation_layout(
    measured: MeasuredPairs, at: int, upstream: Upstream, agrees: Callable[[Pair, Measured], bool]
) -> Measured:
    """The other rotary layout counts if what follows agrees again, or can no longer agree."""
    found = measured[at][1]
    if found.reordered is None:
        return found
    if found.reordered.aligned.layout in upstream.layouts or upstream.spoiled:
        return found.reordered
    following = next((m for m in measured[at + 1 : at + REACH] if not m[1].reordered), None)
    if following is None:
        return found
    # Under more noise than was declared nothing agrees, but what follows is no worse than this.
    ours, theirs = found.reordered.metrics, following[1].metrics
    no_worse = ours and theirs and 0 < theirs.error < min(1.0, _SPREAD * ours.error)
    return found.reordered if no_worse or agrees(*following) else found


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
