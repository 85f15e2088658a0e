"""NumPy's basic indexing, parsed and never evaluated."""

import operator
import re
from types import EllipsisType

import numpy as np

from tensortui.core.boxes import Box, Index, Shape, box_shape
from tensortui.core.errors import UsageError
from tensortui.core.source import Block, Source, View

Key = int | slice | EllipsisType | None
# One entry per axis of the tensor; None adds an axis. A range may run backwards.
Selection = tuple[int | range | None, ...]

_INTEGER = r"\s*([+-]?\d{1,30})?\s*"
_SLICE = re.compile(f"{_INTEGER}:{_INTEGER}(?::{_INTEGER})?")


class SelectionError(UsageError, IndexError):
    """An index or a slice does not fit the tensor."""


def parse_keys(text: str) -> tuple[Key, ...]:
    """`0, :4, ::2`, with or without brackets around it."""
    inner = text.strip().replace("−", "-")
    if inner[:1] + inner[-1:] in ("[]", "()"):
        inner = inner[1:-1].strip()
    parts = inner.removesuffix(",").split(",") if inner else []
    return tuple(_parse_key(part.strip()) for part in parts)


def _parse_key(part: str) -> Key:
    if part in ("...", "…"):
        return ...
    if part == "None":
        return None
    if part and re.fullmatch(_INTEGER, part):
        return int(part)
    if match := _SLICE.fullmatch(part):
        return slice(*(None if bound is None else int(bound) for bound in match.groups()))
    raise SelectionError(f"{part!r} is no index or slice; write something like 0, :4, ::2")


def resolve(keys: tuple[Key, ...], shape: Shape) -> Selection:
    """Fit keys to a shape, as NumPy would."""
    if sum(key is ... for key in keys) > 1:
        raise SelectionError("a slice can have only one '...'")
    given = sum(key is not None and key is not ... for key in keys)
    if given > len(shape):
        raise SelectionError(f"{given} indices are too many for the shape {list(shape)}")
    at = next((i for i, key in enumerate(keys) if key is ...), len(keys))
    selection: list[int | range | None] = []
    axes = iter(enumerate(shape))
    for key in (*keys[:at], *[slice(None)] * (len(shape) - given), *keys[at + 1 :]):
        selection.append(None if key is None else _resolve_key(key, *next(axes)))
    return tuple(selection)


def _resolve_key(key: Key, axis: int, extent: int) -> int | range:
    if isinstance(key, slice):
        if key.step == 0:
            raise SelectionError("a slice's step cannot be 0")
        chosen = range(extent)[key]
        # The step of a single element means nothing, and may be too large for NumPy.
        return chosen if len(chosen) > 1 or abs(chosen.step) <= extent else _unit_step(chosen)
    try:
        at = operator.index(key)  # type: ignore[arg-type]
    except TypeError:
        raise SelectionError("only integers, slices, None and ... can index a tensor") from None
    if not -extent <= at < extent:
        raise SelectionError(f"index {at} is outside axis {axis}, which has {extent} elements")
    return at % extent


def _unit_step(chosen: range) -> range:
    return range(chosen.start, chosen.start + 1) if chosen else range(0)


def parse_selection(text: str, shape: Shape) -> Selection:
    return resolve(parse_keys(text), shape)


def selected_shape(selection: Selection) -> Shape:
    return tuple(1 if s is None else len(s) for s in selection if not isinstance(s, int))


def index_in_tensor(selection: Selection, index: Index) -> Index:
    """Where an element of the selection lies in the tensor."""
    at = iter(index)
    picked = [s if isinstance(s, int) else (s or range(1))[next(at)] for s in selection]
    return tuple(p for p, s in zip(picked, selection, strict=True) if s is not None)


def selection_text(selection: Selection, shape: Shape) -> str:
    """Text that `parse_selection` reads back."""
    extents = iter(shape)
    return ", ".join("None" if s is None else _key_text(s, next(extents)) for s in selection)


def _key_text(key: int | range, extent: int) -> str:
    if isinstance(key, int):
        return str(key)
    if not key:
        return "0:0"
    first, end = (0, extent) if key.step > 0 else (extent - 1, -1)
    start = "" if key.start == first else key.start
    stop = "" if (key.stop - end) * key.step >= 0 else key.stop
    return f"{start}:{stop}" + ("" if key.step == 1 else f":{key.step}")


class Selected(View):
    """The elements of a source that a selection picks."""

    def __init__(self, base: Source, selection: Selection) -> None:
        super().__init__(base)
        self.selection = selection

    def _ranges(self, box: Box) -> list[range]:
        wanted = iter(box)
        ranges = []
        for key in self.selection:
            if isinstance(key, int):
                ranges.append(range(key, key + 1))
                continue
            part = next(wanted)
            if key is not None:
                ranges.append(key[part.start : part.stop : part.step])
        return ranges

    def read(self, box: Box) -> Block:
        ranges = self._ranges(box)
        backwards = tuple(axis for axis, r in enumerate(ranges) if r.step < 0)
        return self.base.read(_ascending(ranges)).rearranged(
            lambda part: (np.flip(part, backwards) if backwards else part).reshape(box_shape(box))
        )

    def may_know(self, box: Box) -> bool:
        return self.base.may_know(_ascending(self._ranges(box)))


def _ascending(ranges: list[range]) -> Box:
    return tuple(r if r.step > 0 else r[::-1] for r in ranges)
