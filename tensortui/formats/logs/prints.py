"""`print(tensor)` in PyTorch, NumPy, JAX, MLX, TensorFlow, candle, ttnn, ExecuTorch and MLIR."""

import os
import re
from enum import Enum, auto
from math import prod

import numpy as np

from tensortui.core.arrays import COMPLEX_NOTE
from tensortui.core.boxes import MAX_RANK, Shape, checked_shape, row_major_strides
from tensortui.core.dtypes import Array, is_integer, numpy_dtype, widen
from tensortui.core.errors import FormatError
from tensortui.core.source import Source
from tensortui.core.strided import Strided
from tensortui.core.tensor import Tensor
from tensortui.core.views import reshape
from tensortui.formats.logs.brackets import (
    UNSIZED_NOTE,
    VALUE,
    Nest,
    Printed,
    Unsized,
    fits,
    shortened,
)
from tensortui.formats.logs.labels import (
    ARGUMENTS,
    Label,
    label_after,
    label_before,
    like,
    logger_prefix,
)
from tensortui.formats.logs.literals import Parsed
from tensortui.formats.logs.numbers import FLOAT
from tensortui.formats.logs.reader import CUT_NOTE, Log, Match, Place, Reader
from tensortui.formats.logs.text import COLOUR, Chunk

_CONTEXT = 600  # bytes on either side of the brackets that may describe them
_MAX_WEAK = 10_000  # that are kept before a sure one; a training log has a loss on every line
_MAX_FOREIGN = 50  # lines of other output in a row, after which a print counts as broken
_WRAPPED = rb"(?:ensor\(|rray\(|dense<)%b(?:(?=\[)|(?P<scalar>%b|\"0x\w*+\"|(?<=<))(?=[,)>]))" % (
    ARGUMENTS,
    VALUE,
)
_BARE = rb"(?<![\w\](\[])(?=\[(?:\[|[ \t]*+%b(?:[,\s]|\][ \t]*+(?:[\r\n]|\Z))))" % VALUE
_WHOLE_NUMBERS = rb"\[[-\d ]++,[-\d, ]*+\](?!\s*+Tensor\[)"  # a shape or an index, most likely
_START = re.compile(rb"%b|(?=\[)(?:\A|(?!%b))%b" % (_WRAPPED, _WHOLE_NUMBERS, _BARE))
_LINE = re.compile(rb"[^\r\n]*+")
_PROSE = re.compile(r"(?i)(readme|license|changelog).*|.*\.(md|rst|html?|py|ipynb|ya?ml|toml|json)")
_TRAINING = re.compile(rb"(?i)\b(?:epoch|lr|loss)\b|[a-z][:= ]+-?\d+\.\d+\b(?![.:])")


class _Proof(Enum):
    """Programs also print settings, shapes and losses in brackets."""

    NONE = auto()
    WEAK = auto()  # counts beside a sure print
    SURE = auto()


class _Print:
    def __init__(self, place: Place, before: bytes, starts_line: bool, wrapped: bool) -> None:
        self.place, self.before, self.starts_line = place, before, starts_line
        self.wrapped = wrapped
        self.nest = Nest()
        self.lines, self.foreign = 1, 0
        self.suffix, self.after = Label(), b""
        self.blob: bytes | None = None  # MLIR's values as one string of hex digits

    def proof(self) -> _Proof:
        nest, count = self.nest, self.nest.literals.count
        line = self.before[max(map(self.before.rfind, (b"\r", b"\n"))) + 1 :]
        if self.wrapped or self.suffix.shapes:
            is_loss = count == 1 and _TRAINING.search(line)
            return _Proof.SURE if (nest.rank or self.blob) and not is_loss else _Proof.WEAK
        if count and nest.rank > 1 and self.lines > 1:
            return _Proof.SURE
        if not count or self.after.lstrip(b" \t")[:1] not in b"\r\n" or _TRAINING.search(line):
            return _Proof.NONE
        floats = nest.literals.array().dtype.kind == "f"
        elided = nest.closed and not all(axis.whole for axis in nest.printed_axes())
        if (floats and count >= 4) or (elided and count >= 6):
            return _Proof.SURE
        shapes = label_before(self.before, self.starts_line).shapes
        if any(fits(nest.printed_axes(), shape) for shape in shapes):
            return _Proof.SURE
        numpy_style = count > 1 and not nest.has_commas
        likely = nest.rank > 1 or numpy_style or (floats and count > 2)
        return _Proof.WEAK if likely else _Proof.NONE


class Prints(Reader):
    markers = (b"ensor(", b"rray(", b"dense<")
    header = re.compile(_WRAPPED)

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.wanted = not _PROSE.fullmatch(os.path.basename(log.file.path))
        self.found: list[tuple[_Print, _Proof]] = []
        self.is_sure = False
        self.current: _Print | None = None
        self.prefix = like(b"")
        self.between = b""  # the text since the last print
        self.starts_line = True  # `between` does
        self.line_end: tuple[Chunk | None, int] = None, 0
        self.skip = 0  # of the next chunk, which holds the end of the last print

    @property
    def _others(self) -> bool:
        """In a log of another format, bare brackets are that format's rows."""
        return bool(self.log.tensors) or self.log.has_rows

    def feed(self, chunk: Chunk) -> None:
        text, at = chunk.text, self.skip
        if self.current:
            at = self._read_lines(chunk, 0)
        since = at
        marked = any(map(chunk.may_hold, self.markers))
        if self.wanted and (marked or (not self._others and b"[" in text)):
            pattern = self.header if self._others else _START
            while not self.current and (start := pattern.search(text, at)):
                self._remember(text, since, start.end() - len(start["scalar"] or b""))
                since = start.end() - len(start["scalar"] or b"")
                at = max(self._start(chunk, start), start.start() + 1)
                since = since if self.between else at
                if at > len(text):
                    break
        self._remember(text, since, len(text))
        self.skip = max(0, at - len(text))

    def begin(self, chunk: Chunk, header: Match) -> None:
        self._start(chunk, header)

    def _remember(self, text: bytes, start: int, end: int) -> None:
        self.between = (self.between + text[max(start, end - _CONTEXT) : end])[-_CONTEXT:]

    def _start(self, chunk: Chunk, start: Match) -> int:
        place = Place.of(chunk, start.start())
        self.current = new = _Print(place, self.between, self.starts_line, bool(start[0]))
        self.prefix = like(logger_prefix(chunk.before(start.start())))
        if (scalar := start["scalar"]) is None:
            return self._read_lines(chunk, start.end(), first=True)
        if scalar.startswith(b'"') or not scalar:
            new.blob = scalar[3:-1] or None
        else:
            new.nest.add_values(scalar)
        return self._close(chunk, start.end())

    def _read_lines(self, chunk: Chunk, at: int, first: bool = False) -> int:
        """Returns where the print ends, or else the chunk."""
        text, current = chunk.text, self.current
        assert current
        while at < len(text):
            if not at <= self.line_end[1] or self.line_end[0] is not chunk or not first:
                self.line_end = chunk, _end(_LINE, text, at)  # one line may hold many prints
            end = self.line_end[1]
            start = at if first else _end(self.prefix, text, at, end)
            if first or current.nest.accepts(text, start, end):
                try:
                    stop = current.nest.take(text, start, end)
                except FormatError as error:
                    return self._give_up(error, at + 1 if first else at)
                if current.nest.closed:
                    return self._close(chunk, stop)
                current.lines, current.foreign = current.lines + 1, 0
            else:
                current.foreign += 1
                if current.foreign > _MAX_FOREIGN or self.header.search(text, at, end):
                    return self._give_up(FormatError("its last rows are missing"), at)
            at, first = end + 1, False
        return len(text)

    def _give_up(self, error: FormatError, at: int) -> int:
        current, self.current = self.current, None
        assert current
        if current.wrapped and (current.lines > 1 or current.nest.rank == MAX_RANK):
            self.log.reject(current.place.line, FormatError(f"a print cannot be read: {error}"))
        return at

    def _close(self, chunk: Chunk, at: int) -> int:
        current, self.current = self.current, None
        assert current
        after, (file, offset, size) = chunk.text[at : at + _CONTEXT], chunk.extent
        if len(after) < _CONTEXT:
            after += COLOUR.sub(b"", file.read(offset + size, _CONTEXT))
        lines = after.split(b"\n")
        after = b"\n".join([lines[0], *(line[_end(self.prefix, line, 0) :] for line in lines[1:])])
        current.suffix, length = label_after(after)
        current.after = after[length:]
        alone = current.place.line == 1 and not self.found and not current.after.strip()
        self.log.one_print = alone and len(after) < _CONTEXT
        meant = self.log.one_print and (current.wrapped or not current.before.strip())
        proof = _Proof.SURE if meant else current.proof()
        if proof is _Proof.NONE:
            return at
        self.is_sure = self.is_sure or proof is _Proof.SURE
        if self.is_sure or len(self.found) < _MAX_WEAK:
            self.found.append((current, proof))
        self.between, self.starts_line = b"", False
        return at + length

    def finish(self) -> None:
        if (cut := self.current) and cut.nest.literals.count and cut.proof() is _Proof.SURE:
            self.found.append((cut, _Proof.SURE))
        found = [(each, proof) for each, proof in self.found if each.wrapped or not self._others]
        if any(proof is _Proof.SURE for _, proof in found):
            for each, _ in found:
                try:
                    _add(self.log, each)
                except FormatError as error:
                    self.log.reject(each.place.line, error)


def _end(pattern: re.Pattern[bytes], text: bytes, start: int, end: int = 1 << 62) -> int:
    """Of a pattern that may be empty."""
    found = pattern.match(text, start, end)
    return found.end() if found else start


def _add(log: Log, found: _Print) -> None:
    nest, label = found.nest, label_before(found.before, found.starts_line)
    dtype = found.suffix.dtype or label.dtype
    values, axes = _values(found, dtype), nest.printed_axes()
    shapes = [*found.suffix.shapes, *label.shapes]
    notes: tuple[str, ...] = () if nest.closed else (CUT_NOTE,)
    if nest.is_complex:
        axes, shapes = [*axes, Printed(2)], [(*shape, 2) for shape in shapes]
        notes += (COMPLEX_NOTE,)
    if found.blob or not (nest.rank or len(values)):
        axes = [Printed(len(values))]
    if nest.closed and len(values) != prod(axis.head + axis.tail for axis in axes):
        raise FormatError("a print cannot be read: its rows differ in length")
    shape, source = _placed(Parsed(values), axes, shapes, splat=b"dense<" in found.before[-20:])
    if values.dtype.kind == "b":
        dtype = "bool"
    elif dtype and is_integer(numpy_dtype(dtype)) != is_integer(values.dtype):
        dtype = None  # the label speaks of something else
    elif dtype and dtype[0] == "i" and (values >= 2 ** (int(dtype[1:]) - 1)).any():
        dtype = f"u{dtype[1:]}"  # MLIR's integers have no sign
    notes += (UNSIZED_NOTE,) if isinstance(source, Unsized) else ()
    name, rounding = label.name or "tensor", nest.rounding()
    log.add(found.place, name, shape, source, rounding, dtype, nameless=not label.name, notes=notes)


def _values(found: _Print, dtype: str | None) -> Array:
    nest, stored = found.nest, numpy_dtype(dtype or "f32")
    if found.blob:
        try:
            values = np.frombuffer(bytes.fromhex(found.blob.decode()), stored)
        except ValueError:
            raise FormatError("a constant's hex digits do not fit its type") from None
        return values if is_integer(stored) else widen(values)
    values = nest.literals.array()
    if nest.is_complex:
        if nest.imaginary.count != len(values):
            raise FormatError("a print cannot be read: it mixes real and complex numbers")
        return np.stack([values, nest.imaginary.array()], -1).ravel().astype(FLOAT)
    if nest.is_bool or (dtype == "bool" and is_integer(values.dtype)):
        return values.astype(bool)
    if dtype and not is_integer(stored):
        values = values.astype(FLOAT)
    if nest.bits:
        width = min(stored.itemsize, 8)
        bits = np.array(list(nest.bits.values()), np.uint64).astype(f"u{width}")
        numbers = bits.view(stored if dtype and width == stored.itemsize else bits.dtype)
        with np.errstate(invalid="ignore"):
            values[list(nest.bits)] = numbers.astype(values.dtype)
    return values


def _placed(
    numbers: Parsed, axes: list[Printed], shapes: list[Shape], splat: bool
) -> tuple[Shape, Source]:
    """In the first stated shape that fits. A label may give the shape of more than was printed."""
    flat = Strided(numbers, row_major_strides(tuple(axis.head for axis in axes)))
    whole = all(axis.whole for axis in axes)
    for shape in shapes:
        if len(shape) > MAX_RANK or prod(shape) > 2**60:
            continue
        if splat and not axes:
            return checked_shape(shape), Strided(numbers, (0,) * len(shape))
        if fits(axes, shape) and not whole:
            return checked_shape(shape), shortened(numbers, axes, shape)
        if whole and len(axes) == 1 and prod(shape) == numbers.count:
            return checked_shape(shape), Strided(numbers, row_major_strides(shape))
        if not whole and fits(axes, size := (prod(shape),)) and len(shape) > 1:
            row = Tensor("", "", size, shortened(numbers, axes, size))
            return checked_shape(shape), reshape(row, shape).source
    if whole:
        return checked_shape([axis.head for axis in axes]), flat
    unsized = Unsized(numbers, axes)
    return checked_shape([axis.extent for axis in unsized.axes]), unsized
