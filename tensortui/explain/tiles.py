"""The same values with axes cut into blocks and moved, perhaps padded, or swizzled."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, pairwise, product
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Shape, row_major_strides
from tensortui.core.dtypes import Array, Floats
from tensortui.core.tensor import Tensor
from tensortui.explain.case import Case, rms, squashed
from tensortui.explain.corrections import moved, values_at
from tensortui.explain.finding import Finding
from tensortui.explain.permutations import divisors, same_values

Move = Callable[[Array], Array]  # from positions in the reference to those in the test

_BLOCKED = "a packed buffer (NC4HW4, tiles) dumped as it lies, a tile stored transposed"
_SHUFFLE = "depth to space with the other order of channels (DCR against CRD)"
_SWIZZLE = "a swizzle of shared memory that was not undone, or undone with another pattern"
_BLOCKS = (4, 8, 16, 32, 64)  # that an axis may be padded to
_PROBES = 16  # elements on which a guess is tried first
_TRIES = 48  # partial layouts that the search follows
_ALIKE = 0.25  # distance of squashed values; unrelated ones have more than 1


class _Digit(NamedTuple):
    """An axis, or one of the two that it was cut into, and its stride in the test."""

    extent: int
    stride: int


def tiled(case: Case) -> list[Finding]:
    gaps = case.sample.live().gaps()
    if not case.test.source.complete or np.count_nonzero(gaps > case.noise) <= len(gaps) / 8:
        return []  # every such layout moves most elements
    return blocked(case, case.test) or (_shuffled(case) if same_values(case) else [])


def blocked(case: Case, buffer: Tensor) -> list[Finding]:
    """`buffer` is the test side as it is stored, which may be larger than the reference."""
    for padded in _paddings(case, buffer):
        for digits in chain(_packings(padded), _LayoutSearch(case, buffer, padded).layouts()):
            move = partial(_blocked, case.shape, padded, digits)
            undone = moved(case.test, move, prod(padded) > buffer.size, buffer)
            claim = _claim(case.shape, padded, digits)
            if found := case.tested("tiled", claim, _BLOCKED, undone, moves=True):
                return found
    return []


def _paddings(case: Case, buffer: Tensor) -> list[Shape]:
    """The shapes that the reference may have been padded to."""
    shape = case.shape

    def padded(axes: list[int], block: int) -> Shape:
        return tuple(n + -n % block if axis in axes else n for axis, n in enumerate(shape))

    if buffer.size == case.size:  # the dump of padded channels may stop at the reference's size
        packed = [padded([1], block) for block in _BLOCKS[:2] if len(shape) > 3]
        return list(dict.fromkeys([*[shape] * same_values(case), *filter(shape.__ne__, packed)]))
    choices = [*([axis] for axis in range(len(shape))), case.axes[-2:], case.axes[:2]]
    found = [buffer.shape, *(padded(axes, block) for axes, block in product(choices, _BLOCKS))]
    return [
        option
        for option in dict.fromkeys(found)
        if prod(option) == buffer.size and len(option) == len(shape)
        if all(np.greater_equal(option, shape))
    ]


def _packings(padded: Shape) -> Iterator[tuple[_Digit, ...]]:
    """A block of one axis moved innermost: so common that it is tried even if values are sparse."""
    for axis, block in product(range(len(padded) - 1), _BLOCKS):
        inner, size = prod(padded[axis + 1 :]), prod(padded)
        if padded[axis] % block == 0 and inner > 1:
            outer = _Digit(size // (inner * block), inner * block)
            yield _Digit(inner, block), _Digit(block, 1), outer


class _LayoutSearch:
    """Finds a layout from the values, innermost digit first.

    In any such layout the first element stays first, and every stride divides the size. So the
    next stride is one at which the test holds the reference's next values, and its extent is how
    long that lasts.
    """

    def __init__(self, case: Case, buffer: Tensor, padded: Shape) -> None:
        self.case, self.buffer, self.padded = case, buffer, padded
        self.size = prod(padded)
        self.tries = _TRIES
        self.random = np.random.default_rng(0)

    def layouts(self, digits: tuple[_Digit, ...] = ()) -> Iterator[tuple[_Digit, ...]]:
        left = self.size // prod(digit.extent for digit in digits)
        self.tries -= 1
        if left == 1 and len(digits) > 1:
            yield digits
        if left == 1 or self.tries < 0:
            return
        strides = [n for n in (1, *divisors(self.size)) if _is_free(digits, _Digit(1, n))]
        apart = self._distances(digits, [_Digit(2, stride) for stride in strides])
        for at in np.argsort(apart, kind="stable")[: min(8, np.count_nonzero(apart <= _ALIKE))]:
            longest_first = (_Digit(n, strides[at]) for n in (left, *divisors(left)[::-1]))
            options = [
                digit
                for digit in longest_first
                if _is_free(digits, digit) and self.size % (digit.extent * digit.stride) == 0
            ]
            fitting = np.flatnonzero(self._distances(digits, options) <= _ALIKE)
            for index in fitting[:2]:
                yield from self.layouts((*digits, options[index]))

    def _distances(self, digits: tuple[_Digit, ...], options: list[_Digit]) -> Floats:
        """How far each option for the next digit is from right, on a few elements."""
        if not options:
            return np.zeros(0)
        extents, strides = np.array(options).T[:, :, None]
        inner = prod(digit.extent for digit in digits)
        below = self.random.integers(inner, size=_PROBES)
        steps = 1 + (np.linspace(0, 0.999, _PROBES) * (extents - 1)).astype(int)
        ours, theirs = below + steps * inner, _placed(digits, below) + steps * strides
        # Seen from the last element the layout is the same, which helps if the start is blank.
        ours, theirs = (np.c_[at, self.size - 1 - at] for at in (ours, theirs))
        index = np.unravel_index(ours, self.padded)
        shape = self.case.shape
        real = np.all([at < n for at, n in zip(index, shape, strict=True)], axis=0)
        real &= (theirs >= 0) & (theirs < self.buffer.size)
        ref = values_at(self.case.ref, np.asarray(np.ravel_multi_index(index, shape, "clip")))
        ref, test = squashed(ref, values_at(self.buffer, theirs * real))
        gaps = np.where(real & ((ref != 0) | (test != 0)), ref - test, np.nan)
        return np.array([_ALIKE if np.isnan(row).all() else rms(row) for row in gaps])


def _is_free(digits: tuple[_Digit, ...], new: _Digit) -> bool:
    """Whether a digit lies wholly outside or wholly inside each of the others."""
    return all(
        new.stride % (extent * stride) == 0
        or (stride != new.stride and stride % (new.extent * new.stride) == 0)
        for extent, stride in digits
    )


def _placed(digits: tuple[_Digit, ...], flat: Array) -> Array:
    found = np.zeros_like(flat)
    for extent, stride in digits:
        flat, at = np.divmod(flat, extent)
        found += at * stride
    return found


def _blocked(shape: Shape, padded: Shape, digits: tuple[_Digit, ...], flat: Array) -> Array:
    return _placed(digits, np.asarray(np.ravel_multi_index(np.unravel_index(flat, shape), padded)))


def _claim(shape: Shape, padded: Shape, digits: tuple[_Digit, ...]) -> str:
    """What was done to each axis, and the reshape and transpose that do the same."""
    starts = np.cumprod([1, *(digit.extent for digit in digits)]).tolist()
    edges = set(starts)
    for stride in row_major_strides(padded):
        if all(max(stride, edge) % min(stride, edge) == 0 for edge in edges):
            edges.add(stride)
    units = sorted(edges, reverse=True)
    split = [outer // inner for outer, inner in pairwise(units)]
    order = tuple(np.argsort(-_placed(digits, np.array(units[1:]))).tolist())
    done = []
    for axis, (extent, stride) in enumerate(zip(padded, row_major_strides(padded), strict=True)):
        blocks = [str(unit // stride) for unit in units if stride < unit < stride * extent]
        changes = [f"padded to {extent}"] * (extent > shape[axis])
        changes += [f"in blocks of {' and '.join(blocks)}"] * (bool(blocks) and stride in edges)
        done += [f"axis {axis} {', '.join(changes)}"] * bool(changes)
    words = f"with {' and '.join(done)}: " if done else ""
    return f"test is ref {words}read as {split} and transposed by {order}"


def _shuffled(case: Case) -> list[Finding]:
    """The layouts that no one transpose gives. All are tried at once on a few wrong elements."""
    guesses = [*_pixel_shuffles(case), *_swizzles(case)]
    wrong = case.sample.live()
    wrong = wrong.only(np.flatnonzero(wrong.gaps() > case.noise))
    wrong = wrong.only(np.random.default_rng(0).integers(len(wrong.flat), size=_PROBES))
    places = np.array([move(wrong.flat) for *_, move in guesses], int).reshape(-1, _PROBES)
    errors = np.square(wrong.gaps(values_at(case.test, places))).mean(1) ** 0.5
    for at in np.flatnonzero(errors <= 3 * case.noise):
        claim, hint, move = guesses[at]
        if found := case.tested("tiled", claim, hint, moved(case.test, move), moves=True):
            return found
    return []


def _pixel_shuffles(case: Case) -> Iterator[tuple[str, str, Move]]:
    """Depth to space reads its channels as [channel, y, x], or as [y, x, channel]."""

    def move(axes: Shape, block: int, blocks_first: bool, flat: Array) -> Array:
        index = list(np.unravel_index(flat, case.shape))
        (c, y, x), channels, area = (index[axis] for axis in axes), case.shape[axes[0]], block**2
        pixel = y % block * block + x % block
        if blocks_first:
            pixel, c = np.divmod(c * area + pixel, channels)
        else:
            c, pixel = np.divmod(pixel * channels + c, area)
        places = c, y - y % block + pixel // block, x - x % block + pixel % block
        for axis, at in zip(axes, places, strict=True):
            index[axis] = at
        return np.asarray(np.ravel_multi_index(index, case.shape))

    for axes, block in product([(-3, -2, -1), (-1, -3, -2)], range(2, 9)):
        if len(case.shape) > 2 and not any(case.shape[axis] % block for axis in axes[1:]):
            for first, theirs, ours in (True, "DCR", "CRD"), (False, "CRD", "DCR"):
                claim = f"test is depth to space by {block} in {theirs} order, and ref in {ours}"
                yield claim, _SHUFFLE, partial(move, axes, block, first)


def _swizzles(case: Case) -> Iterator[tuple[str, str, Move]]:
    """Vectors of a row change places by the low bits of the row's number."""

    def move(width: int, rows: int, group: int, period: int, vector: int, flat: Array) -> Array:
        return np.asarray(flat ^ (flat // width % rows // group % period * vector))

    width = case.shape[case.axes[-1]]
    rows = case.shape[case.axes[-2]] if len(case.axes) > 1 else 1
    views = [(width, rows, group) for group in (1, 2, 4, 8) if group < rows]
    views += [(1 << bits, case.size, 1) for bits in range(2, 9) if case.size % (1 << bits) == 0]
    for (width, rows, group), period, vector in product(views, (2, *_BLOCKS), (1, 2, 4, 8, 16)):
        if width % (period * vector) == 0:
            row = f"row{f' // {group}' * (group > 1)} % {period}{f' × {vector}' * (vector > 1)}"
            claim = f"test is ref swizzled in rows of {width:,}: column XOR ({row})"
            yield claim, _SWIZZLE, partial(move, width, rows, group, period, vector)
