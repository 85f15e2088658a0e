"""`--mask`: views that leave out the padding, in every tensor that has the mask's axes."""

import re
from dataclasses import replace
from functools import reduce

import numpy as np

from tensortui.core.boxes import Box, Shape
from tensortui.core.dtypes import Mask, is_integer, widen
from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError, UsageError
from tensortui.core.shards import Joined, Unjoinable
from tensortui.core.source import Block, Source, View
from tensortui.core.tensor import Tensor

_SCORES = re.compile(
    r"(score|prob|soft_?max|mask(ed)?|att(n|ention)_?weight|attentions|kq(_scaled)?|qk)s?[-_.\d]*$",
    re.I,
)
_PARAMETER = re.compile(r"\.(weight|bias)$")
_FILL = -9e3


class Masked(View):
    """It stays `complete`: the values are all there, and are read in large blocks as before."""

    def __init__(self, base: Source, factors: list[Mask]) -> None:
        """An element is kept if all factors say so. They broadcast against the tensor."""
        super().__init__(base)
        self.factors = factors

    def read(self, box: Box) -> Block:
        values, known = self.base.read(box)
        kept = reduce(np.logical_and, (_part(factor, box) for factor in self.factors))
        if kept.all():
            return Block(values, known)
        kept = np.broadcast_to(kept, values.shape)
        return Block(values, kept.copy() if known is None else kept & known)

    def may_know(self, box: Box) -> bool:
        return self.base.may_know(box)


def _part(factor: Mask, box: Box) -> Mask:
    extents = zip(box, factor.shape, strict=True)
    return factor[tuple(slice(r.start, r.stop, r.step) if n > 1 else slice(1) for r, n in extents)]


def masked_sides(ref: Dump, test: Dump, kept: Mask) -> tuple[Dump, Dump]:
    ref, test = _with_mask(ref, kept), _with_mask(test, kept)
    if ref and test and not any(t.masked for side in (ref, test) for t in side.tensors.values()):
        first = next(iter(ref.tensors.values()))
        example = f"{first.name} is {list(first.shape)}"
        raise UsageError(f"no tensor has the axes of the mask, {list(kept.shape)}; {example}")
    return ref, test


def _with_mask(dump: Dump, kept: Mask) -> Dump:
    """`kept` has no unit axes. Ranks are joined later, and the other side masks them."""
    widths = {tensor.shape[-1] for tensor in dump.tensors.values() if tensor.ndim}
    square = (kept.shape[-1],) * 2
    as_wide = (
        kept.ndim < 3
        and any(  # the model has as many channels as the mask has tokens
            tensor.ndim == 3 and tensor.shape[1:] == square and not _per_token(tensor)
            for tensor in dump.tensors.values()
        )
    )
    masked: dict[str, Tensor] = {}
    doubts: dict[str, str] = {}
    for name, tensor in dump.tensors.items():
        parameter = tensor.weight or _PARAMETER.search(name)
        if tensor.masked or parameter or isinstance(tensor.source, Joined | Unjoinable):
            continue
        if tensor.size and (factors := _factors(tensor, kept, widths, as_wide)):
            source = Masked(tensor.source, factors)
            masked[name] = replace(tensor, source=source, masked=True, printed_sum=None)
            if kept.ndim < 3 and (doubt := _doubt(tensor, kept, factors)):
                doubts.setdefault(doubt, name)
    notes = (doubt.format(name) for doubt, name in doubts.items())
    return replace(dump, tensors=dump.tensors | masked, notes=(*dump.notes, *notes))


def _doubt(tensor: Tensor, kept: Mask, factors: list[Mask]) -> str | None:
    """Words for a guess that may hide a fault, with `{}` for the tensor's name."""
    if _per_token(tensor):
        return None
    if tensor.shape[1:-1].count(kept.shape[-1]) > 1:
        return "{} has two inner axes as long as the mask, which took the last"
    # With one full sequence, every channel is still compared somewhere.
    if not all(factor.reshape(-1, factor.shape[-1]).any(0).all() for factor in factors):
        return "the mask took the last axis of {} for tokens; if not, some channels go unchecked"
    return None


def _factors(tensor: Tensor, kept: Mask, widths: set[int], as_wide: bool) -> list[Mask]:
    shape = tensor.shape
    if kept.ndim > 2:
        axes = _in_order(shape, kept.shape)
        return [_spread(kept, axes, len(shape))] if axes else []
    rows = kept.reshape(-1, kept.shape[-1])
    count, length = rows.shape
    batch = shape.index(count) if count > 1 and count in shape[:3] else None
    tokens = [axis for axis, extent in enumerate(shape) if extent == length and axis != batch]
    if count > 1 and (batch is None or not tokens):
        if kept.size in (shape[:-1] or shape):  # the sequences one after the other
            return [_spread(kept.ravel(), [shape.index(kept.size)], len(shape))]
        if len(shape) != 3 or shape[0] % count or length not in shape[1:]:
            return []
        batch, rows = 0, rows.repeat(shape[0] // count, 0)  # batch and heads in one axis
        tokens = [axis for axis in (1, 2) if shape[axis] == length]
    if not tokens or (tokens == [len(shape) - 1] and as_wide and not _per_token(tensor)):
        return []
    inner = [axis for axis in tokens if axis < len(shape) - 1] or tokens
    square = tokens[-2:] == [len(shape) - 2, len(shape) - 1]
    axes = tokens[-2:] if square and _is_scores(tensor, rows, batch, widths) else inner[-1:]
    if batch is None:
        return [_spread(rows[0], [axis], len(shape)) for axis in axes]
    return [_spread(rows if batch < a else rows.T, [batch, a], len(shape)) for a in axes]


def _per_token(tensor: Tensor) -> bool:
    """Scores and ids have no channels."""
    return bool(_SCORES.search(tensor.name)) or is_integer(tensor.source.dtype)


def _is_scores(tensor: Tensor, rows: Mask, batch: int | None, widths: set[int]) -> bool:
    """Whether its last axis is one of keys. Channels that are as many must not be left out."""
    if _SCORES.search(tensor.name):
        return True
    if tensor.ndim > 3 and tensor.shape[-3] * tensor.shape[-1] not in widths - {tensor.shape[-1]}:
        return True  # heads of this size make up no tensor of the run
    sequence = int(rows.sum(1).argmin())
    index = [sequence if axis == batch else 0 for axis in range(tensor.ndim - 2)]
    box = (
        *(range(at, at + 1) for at in (*index, int(rows[sequence].argmax()))),
        range(rows.shape[1]),
    )
    try:
        padding = widen(tensor.read(box).values).ravel()[~rows[sequence]]
    except ReadError:  # measuring meets the same error, and reports it
        return False
    return bool((padding < _FILL).all() or not padding.any())


def _in_order(shape: Shape, extents: Shape) -> list[int]:
    """The first axes that have these extents, one after the other; empty if there are none."""
    axes: list[int] = []
    for axis, extent in enumerate(shape):
        if len(axes) < len(extents) and extent == extents[len(axes)]:
            axes.append(axis)
    return axes if len(axes) == len(extents) else []


def _spread(kept: Mask, axes: list[int], ndim: int) -> Mask:
    return np.expand_dims(kept, tuple(axis for axis in range(ndim) if axis not in axes))
