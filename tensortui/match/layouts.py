"""Every way in which two tensors could be laid over each other. No layout broadcasts."""

from collections.abc import Iterator
from itertools import accumulate, islice, permutations
from math import prod
from operator import mul
from typing import Literal

from tensortui.core.boxes import Index, Shape
from tensortui.core.slotted import slotted
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape, select, squeezed, transpose

_MAX_PERMUTED_RANK = 6
_MAX_TRANSPOSES = 48
_MAX_OFFSETS = 32


@slotted
class Aligned:
    """Two views of one shape, with the reference's axes; with misfit `shape`, the raw tensors."""

    ref: Tensor
    test: Tensor
    layout: str = "as-is"  # how the config spells this choice
    steps: tuple[str, ...] = ()  # how the JSON does
    description: str = ""
    origin: Index | None = None  # where the view starts in the reference, if it is a part
    misfit: Literal["length", "shape"] | None = None

    def ref_index(self, index: Index) -> Index:
        if self.origin is None:
            return index
        return tuple(start + at for start, at in zip(self.origin, index, strict=True))


def plain_layouts(ref: Tensor, test: Tensor) -> list[Aligned]:
    """What the shapes alone suggest, the likeliest first. Never empty."""
    if ref.shape == test.shape:
        return [Aligned(ref, test)]
    if ref.size != test.size:
        found = [*_last_rows(ref, test), *_overlaps(ref, test)]
        text = f"{list(ref.shape)} and {list(test.shape)} cannot be aligned"
        return found or [Aligned(ref, test, description=text, misfit="shape")]
    ours, theirs = squeezed(ref.shape), squeezed(test.shape)
    step = "reversed-extents" if ours == theirs[::-1] else "reshape"
    text = f"{list(test.shape)} read as {list(ref.shape)}"
    same_bytes = reshape(test, ref.shape)
    if ours == theirs or not ref.size:
        return [Aligned(ref, same_bytes, "reshape", ("unit-axes",), text)]
    return [Aligned(ref, same_bytes, "reshape", (step,), text), *transposes(ref, test)]


def transposes(ref: Tensor, test: Tensor) -> list[Aligned]:
    """Axis orders of the side with more axes that give the other's shape, or a split of it."""
    ours, theirs = squeezed(ref.shape), squeezed(test.shape)
    finer, coarser = (theirs, ours) if len(theirs) >= len(ours) else (ours, theirs)
    if ref.size != test.size or len(finer) > _MAX_PERMUTED_RANK:
        return []
    found = []
    for axes in islice(permutations(range(len(finer))), 1, None):
        permuted = tuple(finer[axis] for axis in axes)
        if not _splits(permuted, coarser):
            continue
        start, order = theirs, axes
        if finer is not theirs:
            start, order = permuted, tuple(map(axes.index, range(len(axes))))
        view = reshape(transpose(reshape(test, start), order), ref.shape)
        steps = ("transpose",) if len(ours) == len(theirs) else ("transpose", "reshape")
        spelled = ",".join(map(str, order))
        text = f"{list(start)} transposed by ({spelled})"
        found.append(Aligned(ref, view, f"transpose {spelled}", steps, text))
    return found[:_MAX_TRANSPOSES]


def _splits(finer: Shape, coarser: Shape) -> bool:
    """Whether merging neighbouring axes of one shape gives the other."""
    return set(accumulate(coarser, mul)) <= set(accumulate(finer, mul))


def same_axes(ours: Shape, theirs: Shape) -> bool:
    """But for unit axes, and axes that one side splits into heads."""
    ours, theirs = squeezed(ours), squeezed(theirs)
    return _splits(ours, theirs) or _splits(theirs, ours)


def _last_rows(ref: Tensor, test: Tensor) -> Iterator[Aligned]:
    """One side keeps only the last token."""
    long, short = (ref, test) if ref.size > test.size else (test, ref)
    if short.size < 2:
        return
    for axis, extent in enumerate(long.shape):
        rest = (*long.shape[:axis], 1, *long.shape[axis + 1 :])
        fits = extent * short.size == long.size and same_axes(rest, short.shape)
        if not fits or prod(long.shape[axis + 1 :]) == 1:
            continue
        origin = tuple(extent - 1 if a == axis else 0 for a in range(long.ndim))
        row = _part(long, origin, rest)
        text = f"only the last of the {'reference' if long is ref else 'test'}'s {extent} rows"
        if long is ref:
            yield Aligned(row, reshape(test, rest), "last-row", ("last-row",), text, origin)
        else:
            yield Aligned(ref, reshape(row, ref.shape), "last-row", ("last-row",), text)


def _overlaps(ref: Tensor, test: Tensor) -> Iterator[Aligned]:
    """Other lengths: the shorter side at each of a few offsets within the longer."""
    shape = _with_axes_of(ref.shape, test.shape)
    if shape is None:
        return
    test = reshape(test, shape)
    common = tuple(map(min, ref.shape, shape))
    extras = [b - a for a, b in zip(ref.shape, shape, strict=True)]
    axis, *others = (axis for axis, extra in enumerate(extras) if extra)
    extra, zeros = extras[axis], (0,) * ref.ndim
    near = range(min(abs(extra), _MAX_OFFSETS))
    offsets = dict.fromkeys([0, abs(extra), abs(extra) // 2, *near]) if prod(common) else [0]
    for offset in offsets:
        # Attention scores have the extra token on two axes.
        start = tuple(offset if other == extra else 0 for other in extras)
        ref_at, test_at = (zeros, start) if extra > 0 else (start, zeros)
        text = (
            f"the test is {list(shape)} and the reference {list(ref.shape)}; "
            f"test{list(test_at)} is laid over ref{list(ref_at)}"
            if others
            else f"axis {axis} is {shape[axis]:,} long in the test and {ref.shape[axis]:,} in the "
            f"reference; test[{test_at[axis]}] is laid over ref[{ref_at[axis]}]"
        )
        parts = _part(ref, ref_at, common), _part(test, test_at, common)
        yield Aligned(*parts, f"overlap {offset}", ("overlap",), text, ref_at, "length")


def _with_axes_of(ref: Shape, test: Shape) -> Shape | None:
    """The test's shape on the reference's axes, if the two differ only in lengths."""
    ours, theirs = squeezed(ref), squeezed(test)
    if len(ref) == len(test) and sum(a != b for a, b in zip(ref, test, strict=True)) == 1:
        return test
    if len(ours) == len(theirs):
        extents = iter(theirs)
        return tuple(1 if extent == 1 else next(extents) for extent in ref)
    row = prod(ours[1:])
    same_rows = len(theirs) < 2 or (row > 1 and prod(theirs[1:]) == row) or prod(theirs) == row
    if not ref or not row or prod(test) % row or not same_rows:
        return None
    axis = next((a for a, extent in enumerate(ref) if extent != 1), len(ref) - 1)
    return (*ref[:axis], prod(test) // row, *ref[axis + 1 :])


def _part(tensor: Tensor, start: Index, shape: Shape) -> Tensor:
    return select(tensor, tuple(range(at, at + n) for at, n in zip(start, shape, strict=True)))
