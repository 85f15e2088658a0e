"""A print with `...` and no shape takes its shape from the other side."""

from dataclasses import replace
from functools import cache
from math import prod

import numpy as np

from tensortui.core.boxes import Shape
from tensortui.core.dtypes import Floats, widen
from tensortui.core.dump import Dump
from tensortui.core.errors import ReadError
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, squeezed
from tensortui.formats.logs.brackets import UNSIZED_NOTE, Printed, Unsized, fits, shortened


def with_shapes(dump: Dump, other: Dump) -> Dump:
    """From the tensor of the same name, or else from the one with the most similar values."""
    unsized = {n: t.source for n, t in dump.tensors.items() if isinstance(t.source, Unsized)}
    sized = {n: t for n, t in other.tensors.items() if not isinstance(t.source, Unsized)}
    corner, tensors = cache(_corner), dict(dump.tensors)
    for name, source in unsized.items():
        tensor, axes = dump[name], tuple(source.printed)
        peer = next(iter(other.values()), None) if dump.single and other.single else other.get(name)
        theirs = peer.source if peer is not None else None
        if isinstance(theirs, Unsized) and (shape := _common_shape(axes, tuple(theirs.printed))):
            placed = shortened(source.numbers, axes, shape)
            tensors[name] = replace(tensor, shape=shape, source=placed)
            continue
        twins = [sized[name]] if name in sized and not tensor.nameless else sized.values()
        shapes = {twin: shape for twin in twins if (shape := _shape_like(axes, twin))}
        if not shapes:
            continue
        twin = next(iter(shapes))
        if len(set(shapes.values())) > 1:
            own = corner(tensor, tensor.shape, axes)
            twin = max(shapes, key=lambda each: abs(own @ corner(each, shapes[each], axes)))
        note = f"its shape was not printed, and is taken from {twin.name} of the other side"
        tensors[name] = replace(
            tensor,
            shape=shapes[twin],
            source=shortened(source.numbers, axes, shapes[twin]),
            notes=tuple(note if each == UNSIZED_NOTE else each for each in tensor.notes),
        )
    return replace(dump, tensors=tensors)


def _common_shape(ours: tuple[Printed, ...], theirs: tuple[Printed, ...]) -> Shape | None:
    """The smallest that holds both prints, apart from unit axes."""
    own, others = ([axis for axis in axes if axis != Printed(1)] for axes in (ours, theirs))
    if len(own) != len(others):
        return None
    extents = [
        a.head if a.whole else b.head if b.whole else max(a.head, b.head) + max(a.tail, b.tail) + 1
        for a, b in zip(own, others, strict=True)
    ]
    if not (fits(own, tuple(extents)) and fits(others, tuple(extents))):
        return None
    return tuple(1 if axis == Printed(1) else extents.pop(0) for axis in ours)


def _shape_like(axes: tuple[Printed, ...], twin: Tensor) -> Shape | None:
    """The twin's extents, apart from unit axes. One open axis also follows from its size."""
    extents = iter(squeezed(twin.shape))
    shape = tuple(1 if axis == Printed(1) else next(extents, 0) for axis in axes)
    if (not fits(axes, shape) or prod(shape) != twin.size) and sum(not a.whole for a in axes) == 1:
        rest = prod(axis.head for axis in axes if axis.whole)
        shape = tuple(axis.head if axis.whole else twin.size // max(rest, 1) for axis in axes)
    return shape if fits(axes, shape) and prod(shape) == twin.size else None


def _corner(tensor: Tensor, shape: Shape, axes: tuple[Printed, ...]) -> Floats:
    """The values before the first `...` of every axis, scaled to length 1."""
    box = tuple(range(axis.head) for axis in axes)
    try:
        values = widen(reshape(tensor, shape).read(box).filled()).ravel()
    except ReadError:  # which is reported when the pair is measured
        return np.zeros(prod(map(len, box)))
    values = np.clip(np.nan_to_num(values), -1e100, 1e100)
    return np.asarray(values / (np.linalg.norm(values) or 1))
