"""Errors of number types: a narrower one, another way of rounding, the right bytes misread."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from tensortui.core.boxes import Box
from tensortui.core.dtypes import Array, Floats, Mask, numpy_dtype, numpy_has, widen
from tensortui.core.float_types import FLOAT_TYPES, FloatType
from tensortui.core.source import Block
from tensortui.core.tensor import Tensor
from tensortui.explain.case import Case, Points, distinct
from tensortui.explain.corrections import computed, derived, excused, gathered, positions
from tensortui.explain.finding import Finding
from tensortui.match.samples import sampled

_NARROWED = "a tensor or a cache that is stored in a narrower type"
_ROUNDING = "a cast that truncates, floor for round, another rule for ties"
_BITS = "a buffer read under the wrong type, a converter with the other byte order"
_GRIDS = {
    "f16": FLOAT_TYPES["f16"],
    "TF32": FLOAT_TYPES["tf32"],
    "bf16": FLOAT_TYPES["bf16"],
    "f8e4m3": FloatType("f8e4m3", 4, -9),
    "f8e5m2": FloatType("f8e5m2", 3, -16),
}
_STORED = {  # with their widths
    **{"f32": 4, "f16": 2, "bf16": 2, "f64": 8},
    **dict.fromkeys(("f8e4m3fn", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz", "u8", "i8"), 1),
    **{"u16": 2, "i16": 2, "u32": 4, "i32": 4, "i64": 8},
}
_GARBLED = 0.2  # the least error of misread bytes
_FEWEST_STEPS = 12  # so many go the same way by chance once in a thousand times


def narrowed(case: Case) -> list[Finding]:
    """The test is the reference, rounded or truncated to a narrower type."""

    def restore(grid: str, cut: Callable[[Floats], Floats], values: Floats, box: Box) -> Floats:
        ref = sampled(case.ref, box)
        return values + np.nan_to_num(ref - _onto(grid, ref, cut))

    for grid in _grids_of(case.sample.test):
        alike = " or TF32" if grid == "f16" and case.judged.pair.test.dtype != "f16" else ""
        for mode, cut in ("rounded", np.rint), ("truncated", np.trunc):
            claim = f"test is ref {mode} to {grid}{alike}"
            undone = computed(case.test, partial(restore, grid, cut))
            if found := case.tested("precision", claim, _NARROWED, undone):
                return found
    return []


def _onto(grid: str, values: Floats, cut: Callable[[Floats], Floats] = np.rint) -> Floats:
    step = _GRIDS[grid].step(values)
    return cut(values / step) * step


def _grids_of(values: Floats) -> Iterator[str]:
    """The types that hold all these values exactly."""
    return (grid for grid in _GRIDS if np.array_equal(_onto(grid, values), values, equal_nan=True))


def off_by_one_step(case: Case) -> list[Finding]:
    """Both sides are rounded to one grid, and where they differ, it is always the same way."""
    points = case.sample.finite()
    wrong = points.only(points.ref != points.test)
    if len(wrong.flat) < _FEWEST_STEPS or distinct(points.ref) < 4:
        return []
    way, goes = max(_directions(wrong), key=lambda entry: entry[1](wrong.ref, wrong.test).sum())

    def is_step(step: Callable[[Floats], Floats], ref: Floats, test: Floats) -> Mask:
        steps = np.abs(test - ref) / step(np.minimum(np.abs(ref), np.abs(test)))
        return np.isclose(steps, 1, 0.01) & goes(ref, test)

    for name, step in _shared_grids(points, wrong):
        claim = f"test is off by one step ({name}) in {len(wrong.flat) / len(points.flat):.1%}"
        off = wrong.only(is_step(step, wrong.ref, wrong.test))
        claim += f" of the elements, {'always' if len(off.flat) == len(wrong.flat) else 'mostly'}"
        claim += f" {way}"
        for side, values in ("test", off.test), ("ref", off.ref):
            if not (np.rint(values / step(np.abs(values))) % 2).any():
                claim += f", and {side} is even there, as after a tie"
        undone = excused(case.ref, case.test, partial(is_step, step))
        if found := case.tested("rounding", claim, _ROUNDING, undone):
            return found
    return []


def _directions(wrong: Points) -> Iterator[tuple[str, Callable[[Floats, Floats], Mask]]]:
    yield "toward zero", lambda ref, test: np.abs(test) < np.abs(ref)
    yield "away from zero", lambda ref, test: np.abs(test) > np.abs(ref)
    yield "down", np.greater
    yield "up", np.less
    raised = np.count_nonzero(wrong.test > wrong.ref)
    if _FEWEST_STEPS <= raised <= len(wrong.ref) - _FEWEST_STEPS:
        zero = np.sort(wrong.test)[raised - 1 : raised + 1].mean()
        words = f"toward about {zero:.3g}, as to a zero point"
        yield words, lambda ref, test: np.abs(test - zero) < np.abs(ref - zero)


def _shared_grids(
    points: Points, wrong: Points
) -> Iterator[tuple[str, Callable[[Floats], Floats]]]:
    """Grids that the reference lies on, each with its step: an even one, and those of types."""
    even = float(np.median(np.abs(wrong.test - wrong.ref)))
    steps = points.ref / even
    if np.allclose(steps, np.rint(steps), 1e-4, 0.01) and distinct(np.rint(steps)) >= 4:
        yield f"{even:.4g}", lambda values: np.full_like(values, even)
    for grid in _grids_of(points.ref):
        yield grid, _GRIDS[grid].step


def misread(case: Case, buffer: Tensor | None = None) -> list[Finding]:
    """The test holds the reference's bytes, read under another type or byte order."""
    buffer = case.test if buffer is None else buffer
    values = case.sample.finite().test
    if not (buffer.source.complete and values.size) or case.metrics.error < _GARBLED:
        return []
    # A dump may have been widened since, so it may have been read as any type that holds it.
    own_first = sorted(_STORED, key=lambda name: name != buffer.dtype)
    holding = [name for name in own_first if _holds(name, values)]
    for swapped, read_as, really in product((False, True), holding, _STORED):
        reach = buffer.size * _STORED[read_as] / (case.size * _STORED[really])
        if swapped != (read_as == really) or not 0.5 <= reach <= 2:
            continue
        claim = f"test has ref's values as {really}, read as {read_as}"
        if swapped:
            claim = f"test has ref's values as {really} in the other byte order"
        read = partial(_reinterpreted, case, buffer, read_as, really)
        dtype = numpy_dtype("f32" if really == "bf16" else really)
        undone = replace(derived(case.test, read, dtype, complete=False), dtype=really)
        if found := case.tested("bits", claim, _BITS, undone, moves=True):
            return found
    return []


def _holds(name: str, values: Floats) -> bool:
    # The types that NumPy lacks can take most of a second to import. All lie within bf16.
    if not numpy_has(name) and not np.array_equal(_onto("bf16", values), values):
        return False
    return bool((widen(values.astype(numpy_dtype(name))) == values).all())


def _reinterpreted(case: Case, buffer: Tensor, read_as: str, really: str, box: Box) -> Block:
    """The bytes of the buffer's elements under the other type; swapped if the two are one."""
    old, new = numpy_dtype(read_as), numpy_dtype("u16" if really == "bf16" else really)
    first_bytes = positions(box, case.shape) * new.itemsize
    known = first_bytes + new.itemsize <= buffer.size * old.itemsize
    wanted = (first_bytes * known).reshape(-1, 1) + np.arange(new.itemsize)
    elements, byte = np.divmod(wanted[:, ::-1] if read_as == really else wanted, old.itemsize)
    with np.errstate(all="ignore"):
        values = gathered(buffer, elements.ravel()).values
        stored: Array = values.astype(old)
    if values.dtype != old:  # a cast may have changed the bits of a NaN
        known = known & ~np.isnan(widen(values)).reshape(*known.shape, -1).any(-1)
    picked = stored.view(np.uint8).reshape(-1, old.itemsize)[np.arange(byte.size), byte.ravel()]
    found = picked.view(new)
    if really == "bf16":
        found = (found.astype(np.uint32) << 16).view(np.float32)
    return Block(found.reshape(known.shape), known)
