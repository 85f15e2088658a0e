"""Choosing a layout: as the user declared, else by the values."""

import math

from tensortui.core.errors import UsageError
from tensortui.core.tensor import Tensor
from tensortui.match import rotary
from tensortui.match.layouts import Aligned, plain_layouts, transposes
from tensortui.match.samples import distance, sample_box, sampled

CLEARLY_BETTER = 0.7  # a less likely layout must cut the distance to this share


def align(ref: Tensor, test: Tensor, declared: str | None = None) -> Aligned:
    if declared is not None:
        choices = all_layouts(ref, test)
        if declared not in choices:
            raise UsageError(
                f"the layout {declared!r} does not fit {ref.name} {list(ref.shape)} and "
                f"{test.name} {list(test.shape)}; these do: {', '.join(choices)}"
            )
        return choices[declared]
    candidates = plain_layouts(ref, test)
    if len(candidates) == 1:
        return candidates[0]
    distances = [sample_distance(aligned) for aligned in candidates]
    best = min(distances)
    if distances[0] < math.inf and best < CLEARLY_BETTER * distances[0]:
        return candidates[distances.index(best)]
    return candidates[0]


def all_layouts(ref: Tensor, test: Tensor) -> dict[str, Aligned]:
    """Whatever a user may declare for this pair, by its spelling in the config."""
    usual = align(ref, test)
    layouts = [*plain_layouts(ref, test), *transposes(ref, test)] + [
        rotary.undone(usual, kind, head)
        for kind in (rotary.STEP, "halves")
        for head in rotary.head_sizes(usual)
    ]
    return {aligned.layout: aligned for aligned in layouts}


def sample_distance(aligned: Aligned) -> float:
    if aligned.misfit == "shape":
        return math.inf
    box = sample_box(aligned.ref.shape)
    apart = distance(sampled(aligned.ref, box), sampled(aligned.test, box))
    return math.inf if apart is None else apart
