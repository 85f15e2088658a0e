"""The two layouts of rotary embeddings: pairs `a0 b0 a1 b1`, or halves `a0 a1 b0 b1`."""

from dataclasses import replace

import numpy as np

from tensortui.core.dtypes import Floats
from tensortui.core.views import deinterleave, interleave
from tensortui.match.layouts import Aligned
from tensortui.match.samples import between, directions, distance, sample_box, sampled

STEP = "interleaved"
_WIDEST_HEAD = 512
_FEWEST = 24  # compared elements; with fewer, one of so many head sizes would fit by chance


def head_axis(aligned: Aligned) -> int:
    """The channels: the last axis of an activation, the first of a weight."""
    shape = aligned.ref.shape
    if aligned.ref.weight or aligned.test.weight:
        return 0
    return max((axis for axis, extent in enumerate(shape) if extent > 1), default=0)


def head_sizes(aligned: Aligned) -> list[int]:
    if aligned.misfit == "shape" or not aligned.ref.shape or not aligned.ref.size:
        return []
    extent = aligned.ref.shape[head_axis(aligned)]
    return [head for head in range(4, min(extent, _WIDEST_HEAD) + 1, 2) if extent % head == 0]


def undone(aligned: Aligned, kind: str, head: int) -> Aligned:
    """`kind` is the test side's layout: `interleaved` or `halves`."""
    undo = deinterleave if kind == STEP else interleave
    theirs = "pairs" if kind == STEP else "halves"
    text = f"the test's {theirs} reordered within heads of {head}"
    return replace(
        aligned,
        test=undo(aligned.test, head_axis(aligned), head),
        layout=f"{kind} {head}",
        steps=(*aligned.steps, STEP),
        description="; ".join(filter(None, [aligned.description, text])),
    )


def detected(aligned: Aligned) -> Aligned | None:
    """The pair with the other rotary layout undone, if that makes the values far more alike."""
    heads = head_sizes(aligned)
    if not heads:
        return None
    shape, axis = aligned.ref.shape, head_axis(aligned)
    others = sample_box((*shape[:axis], *shape[axis + 1 :], 1), 8)[:-1]
    box = (*others[:axis], range(min(shape[axis], 2 * _WIDEST_HEAD)), *others[axis:])
    ref, test = (
        np.moveaxis(sampled(side, box), axis, -1).reshape(-1, len(box[axis]))
        for side in (aligned.ref, aligned.test)
    )
    usable = np.count_nonzero(np.isfinite(ref) & np.isfinite(test))
    if usable < _FEWEST:
        return None
    # Moving channels changes no row's length, so the rows are scaled only once if all take part.
    scaled = (directions(ref), directions(test)) if usable == ref.size else None
    best, choice = (distance(ref, test) or 0.0) / 2, None
    for head in heads:
        width = ref.shape[1] // head * head
        for kind, within in (STEP, (head // 2, 2)), ("halves", (2, head // 2)):
            if scaled and width == ref.shape[1]:
                apart: float | None = between(scaled[0], _swapped(scaled[1], within))
            else:
                apart = distance(ref[:, :width], _swapped(test[:, :width], within))
            if apart is not None and apart < best:
                best, choice = apart, (kind, head)
    return undone(aligned, *choice) if choice else None


def _swapped(rows: Floats, within: tuple[int, int]) -> Floats:
    return rows.reshape(-1, *within).swapaxes(1, 2).reshape(rows.shape)
