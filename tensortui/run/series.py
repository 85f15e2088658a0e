"""One tensor over the steps of a run, joined lazily along its token axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from tensortui.core.boxes import Box, Shape, box_shape, whole
from tensortui.core.dtypes import Array, is_integer
from tensortui.core.slotted import replace
from tensortui.core.source import Block, Source, joined
from tensortui.core.tensor import Rounding, Tensor
from tensortui.core.views import repeat, reshape, select, squeezed
from tensortui.run.counts import fits
from tensortui.run.logits import named_logits


class Piece(NamedTuple):
    """A tensor as it was dumped, and the positions of its rows."""

    tensor: Tensor
    positions: range


class Holds(Enum):
    TOKENS = auto()  # rows for the tokens of its step, or for the last of them
    CACHE = auto()  # rows for all tokens so far, of which the latest state is compared
    NO_TOKENS = auto()  # one piece that is compared whole, such as an encoder's output


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    pieces: list[Piece]
    holds: Holds
    row: Shape = ()  # the joined shape, with one token
    axis: int = 0

    @cached_property
    def holders(self) -> Array:
        """For each position, the number of the piece that has it, or -1."""
        found = np.full(max(piece.positions.stop for piece in self.pieces), -1, np.int32)
        numbers = range(len(self.pieces))
        # A run without a cache computes earlier rows again. They count where they were new.
        for number in numbers if self.holds is Holds.CACHE else reversed(numbers):
            positions = self.pieces[number].positions
            found[positions.start : positions.stop] = number
        return found

    @property
    def positions(self) -> Array:
        return np.flatnonzero(self.holders >= 0)

    @property
    def square(self) -> bool:
        """One pass with the tokens on a second axis, so that a row's size may depend on them."""
        shape, count = self.pieces[0].tensor.shape, len(self.pieces[0].positions)
        return len(self.pieces) == 1 < count and shape.count(count) > 1 and shape[-1] != count

    def piece_at(self, position: int) -> Piece | None:
        number = self.holders[position] if 0 <= position < len(self.holders) else -1
        return self.pieces[number] if number >= 0 else None

    def shape(self, count: int) -> Shape:
        return (*self.row[: self.axis], count, *self.row[self.axis + 1 :])

    def whole(self) -> Tensor:
        """Its last piece, under its name."""
        return replace(self.pieces[-1].tensor, name=self.name, step=None)

    def at(self, positions: Array) -> Tensor:
        """A row for each of these positions, unknown where no piece has it."""
        first, own = self.pieces[0]
        shape = self.shape(len(positions))
        if len(self.pieces) == 1 and np.array_equal(positions, own):
            return reshape(self.whole(), shape)
        tensors = [piece.tensor for piece in self.pieces]
        return replace(
            first,
            name=self.name,
            shape=shape,
            source=_Rows(self, positions),
            layout=None,
            offset=0,
            notes=tuple(dict.fromkeys(note for tensor in tensors for note in tensor.notes)),
            rounding=Rounding(*map(max, zip(*{t.rounding for t in tensors}, strict=True))),
            printed_sum=None,
            step=None,
        )


class _Rows(Source):
    def __init__(self, series: Series, positions: Array) -> None:
        self.series, self.positions = series, positions
        sources = [piece.tensor.source for piece in series.pieces]
        dtypes = {source.dtype for source in sources}
        wide = np.dtype(np.int64 if all(map(is_integer, dtypes)) else np.float64)
        self.dtype = dtypes.pop() if len(dtypes) == 1 else wide
        holders = series.holders
        held = bool((positions < len(holders)).all() and (holders[positions] >= 0).all())
        self.complete = held and all(source.complete for source in sources)
        self.scattered = any(source.scattered for source in sources)
        self.sequential = any(source.sequential for source in sources)

    def _parts(self, box: Box) -> Iterator[tuple[Tensor | None, Box]]:
        series, axis = self.series, self.series.axis
        wanted = self.positions[box[axis].start : box[axis].stop : box[axis].step]
        last = len(series.holders) - 1
        numbers = np.where(wanted <= last, series.holders[np.minimum(wanted, last)], -1).tolist()
        for number, group in groupby(zip(numbers, wanted.tolist(), strict=True), lambda p: p[0]):
            tensor, own = series.pieces[number]
            shaped = reshape(tensor, series.shape(len(own))) if number >= 0 else None
            for rows in _as_ranges([position - own.start for _, position in group]):
                yield shaped, (*box[:axis], rows, *box[axis + 1 :])

    def read(self, box: Box) -> Block:
        return joined([self._read(*part) for part in self._parts(box)], self.series.axis)

    def _read(self, tensor: Tensor | None, box: Box) -> Block:
        if tensor is None:
            return Block(np.zeros(box_shape(box), self.dtype), np.zeros(box_shape(box), bool))
        block = tensor.source.read(box)
        if block.values.dtype == self.dtype:
            return block
        with np.errstate(invalid="ignore"):  # signalling NaNs
            return Block(block.values.astype(self.dtype), block.known)

    def may_know(self, box: Box) -> bool:
        return self.complete or any(
            tensor is not None and tensor.source.may_know(part) for tensor, part in self._parts(box)
        )


def _as_ranges(rows: list[int]) -> list[range]:
    even = range(rows[0], rows[-1] + 1, rows[1] - rows[0] if len(rows) > 1 else 1)
    return [even] if list(even) == rows else [range(row, row + 1) for row in rows]


def join_pieces(
    name: str, pieces: list[Piece], late: bool, known_rows: set[tuple[Shape, int]]
) -> Series | None:
    """Each piece comes with the positions of its step. None if their shapes follow no rule.

    `late` says that nothing with a row for each token follows it in its step. `known_rows` are
    the other run's, which settle the axis where there are as many heads as tokens.
    """
    tensor, span = max(pieces, key=lambda piece: len(piece.positions))
    kinds = {(piece.tensor.shape, len(piece.positions)) for piece in pieces}
    axes = [
        axis
        for axis, extent in enumerate(tensor.shape)
        if extent == len(span) > 1 and all(fits(s, tensor.shape, axis, n) for s, n in kinds)
    ]
    hinted = [axis for axis in axes if (_one_row(tensor.shape, axis), axis) in known_rows]
    if len(pieces) == 1 and not hinted:
        if tensor.ndim == 4 and axes[-2:] == [2, 3]:
            return None  # attention weights, with the tokens on two axes
        vector = len(squeezed(tensor.shape)) == 1 and not is_integer(tensor.source.dtype)
        axes = [axis for axis in axes if not (vector and late and axis == tensor.ndim - 1)]
    if axes:
        axis = (hinted or axes)[0]
        return Series(name, pieces, Holds.TOKENS, _one_row(tensor.shape, axis), axis)
    row = (1, tensor.size // len(span))
    flat = all(len(shape) == 1 and shape[0] == count * row[1] for shape, count in kinds)
    if flat and len(span) > 1 and (len(kinds) > 1 or (row, 0) in known_rows or not late):
        return Series(name, pieces, Holds.TOKENS, row, 0)
    if len({squeezed(shape) for shape, _ in kinds}) > 1:
        return _cache(name, pieces) or _kept_logits(name, pieces)
    if len(pieces) == 1 and not late and len(span) > 1:
        return Series(name, pieces, Holds.NO_TOKENS)
    return _last_rows(name, pieces)


def _one_row(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], 1, *shape[axis + 1 :])


def _cache(name: str, pieces: Sequence[Piece]) -> Series | None:
    pattern = pieces[-1].tensor.shape
    for axis in range(len(pattern)):
        if all(fits(tensor.shape, pattern, axis, span.stop) for tensor, span in pieces):
            states = [Piece(tensor, range(span.stop)) for tensor, span in pieces]
            return Series(name, states, Holds.CACHE, _one_row(pattern, axis), axis)
    return None


def _kept_logits(name: str, pieces: Sequence[Piece]) -> Series | None:
    """Each step has them for some of its last tokens, as when a draft is checked."""
    pattern = max((piece.tensor.shape for piece in pieces), key=prod)
    if not named_logits(name) or len(pattern) < 2:
        return None
    axis, last = len(pattern) - 2, []
    for tensor, span in pieces:
        kept = tensor.size * pattern[axis] // prod(pattern)
        if not (0 < kept <= len(span) and fits(tensor.shape, pattern, axis, kept)):
            return None
        last.append(Piece(tensor, span[-kept:]))
    return Series(name, last, Holds.TOKENS, _one_row(pattern, axis), axis)


def as_cache(series: Series, like: Series) -> Series:
    """A cache that is allocated in full has one shape in all steps. Its like shows the axis."""
    shapes, axis = {piece.tensor.shape for piece in series.pieces}, like.axis
    shape, end = series.pieces[-1].tensor.shape, series.pieces[-1].positions.stop
    if len(series.pieces) == 1 or len(shapes) > 1 or prod(series.row) == prod(like.row):
        return series
    if len(shape) != len(like.row) or _one_row(shape, axis) != like.row or shape[axis] < end:
        return series
    return _filled(series, like)


def as_foreign_cache(series: Series, widths: set[int]) -> Series:
    """`as_cache` where the names differ: the token axis is the one that leaves a known width."""
    (last, final), shapes = series.pieces[-1], {piece.tensor.shape for piece in series.pieces}
    if series.holds is not Holds.TOKENS or "cache" not in series.name or len(shapes) > 1:
        return series
    slots = (a for a, n in enumerate(last.shape) if n >= final.stop and last.size // n in widths)
    if (axis := next(slots, None)) is None or prod(series.row) != last.size:
        return series
    return _filled(series, Series(series.name, [], Holds.CACHE, _one_row(last.shape, axis), axis))


def _filled(series: Series, like: Series) -> Series:
    states = [
        Piece(select(tensor, whole(like.shape(span.stop))), range(span.stop))
        for tensor, span in series.pieces
    ]
    return Series(series.name, states, Holds.CACHE, like.row, like.axis)


def for_each_sequence(series: Series, like: Series, batch: int) -> Series:
    """What the sequences of a batch share, such as rotary angles, one run may hold only once."""
    once = series.axis and series.row == (1, *like.row[1:]) and like.row[0] == batch > 1
    if not once or Holds.NO_TOKENS in (series.holds, like.holds):
        return series
    repeated = [
        Piece(reshape(repeat(reshape(t, (1, t.size)), batch), like.shape(len(span))), span)
        for t, span in series.pieces
    ]
    return replace(series, pieces=repeated, row=like.row) if series.axis == like.axis else series


def _last_rows(name: str, pieces: Sequence[Piece]) -> Series:
    """The same shape in every step: the logits of its last token, or a state after that token."""
    shape, span = pieces[0].tensor.shape, pieces[0].positions
    kept = prod(shape[:-1])
    if len(pieces) == 1 and named_logits(name) and 1 < kept == shape[-2] < len(span):
        axis = len(shape) - 2
    else:
        kept, units = 1, [axis for axis, extent in enumerate(shape[:-1]) if extent == 1]
        shape, axis = (shape, units[-1]) if units else ((1, *shape), 0)
    last = [p if len(p.positions) == kept else Piece(p.tensor, p.positions[-kept:]) for p in pieces]
    return Series(name, last, Holds.TOKENS, _one_row(shape, axis), axis)
