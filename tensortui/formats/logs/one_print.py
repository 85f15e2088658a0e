"""One print: whether it is a tensor at all, and its name, shape and values."""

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
from tensortui.formats.contents import UNREAD_PRINT
from tensortui.formats.logs.brackets import (
    UNSIZED_NOTE,
    Nest,
    Printed,
    Unsized,
    fits,
    shortened,
)
from tensortui.formats.logs.labels import Label, label_before
from tensortui.formats.logs.literals import Parsed
from tensortui.formats.logs.numbers import FLOAT
from tensortui.formats.logs.reader import CUT_NOTE, Log, Place

_CODE = re.compile(rb"[._](?:as)?(?:tensor|array)\(\Z")
_TRAINING = re.compile(rb"(?i)\b(?:epoch|lr|loss)\b")
_READING = re.compile(rb"(?i)[a-z][:= ]+-?\d+\.\d+\b(?![.:])")  # `mean=0.25`


class Proof(Enum):
    """Programs also print settings, shapes and losses in brackets."""

    NONE = auto()
    WEAK = auto()  # counts beside a sure print
    SURE = auto()


class Print:
    def __init__(self, place: Place, before: bytes, starts_line: bool, wrapped: bool) -> None:
        self.place, self.before, self.starts_line = place, before, starts_line
        self.wrapped = wrapped
        self.is_code = bool(_CODE.search(before[-20:]))  # source code that a warning quotes
        self.is_constant = before.rstrip().endswith(b"dense<")  # of MLIR
        self.nest = Nest()
        self.lines, self.foreign = 1, 0
        self.suffix, self.after = Label(), b""
        self.blob: bytes | None = None  # MLIR's values as one string of hex digits

    @property
    def has_many_floats(self) -> bool:
        return self.nest.literals.count >= 4 and self.nest.literals.array().dtype.kind == "f"

    def proof(self) -> Proof:
        nest, count = self.nest, self.nest.literals.count
        line = self.before[max(map(self.before.rfind, (b"\r", b"\n"))) + 1 :]
        if self.wrapped or self.suffix.shapes:
            is_loss = count == 1 and (_TRAINING.search(line) or _READING.search(line))
            is_tensor = (nest.rank or self.blob) and not is_loss and not self.is_code
            return Proof.SURE if is_tensor else Proof.WEAK
        if count and nest.rank > 1 and self.lines > 1:
            return Proof.SURE
        if not count:
            return Proof.NONE
        values = nest.literals.array()
        floats = values.dtype.kind == "f"
        elided = nest.closed and not all(axis.whole for axis in nest.printed_axes())
        is_table = nest.rank > 1 and count >= 24  # more than a setting, such as paddings, has
        is_long = self.has_many_floats or is_table or (elided and count >= 6)
        in_sentence = self.after.lstrip(b" \t")[:1] not in b"\r\n" or _READING.search(line)
        if in_sentence or _TRAINING.search(line):
            return Proof.WEAK if is_long else Proof.NONE
        if is_long:
            return Proof.SURE
        shapes = label_before(self.before, self.starts_line).shapes
        if any(fits(nest.printed_axes(), shape) for shape in shapes):
            return Proof.SURE
        numpy_style = count > 1 and not nest.has_commas
        # A setting has few digits, and a result has many.
        computed = floats and any(np.isinf(n) or float(f"{n:.4g}") != n for n in values)
        likely = nest.rank > 1 or numpy_style or computed or count > (2 if floats else 4)
        return Proof.WEAK if likely else Proof.NONE


def add_print(log: Log, found: Print) -> None:
    nest, label = found.nest, label_before(found.before, found.starts_line)
    dtype = found.suffix.dtype or label.dtype
    values, axes = _values(found, dtype), nest.printed_axes()
    shapes = [*found.suffix.shapes, *label.shapes]
    notes: tuple[str, ...] = () if nest.closed else (CUT_NOTE,)
    if nest.is_complex:
        axes, shapes = [*axes, Printed(2)], [(*shape, 2) for shape in shapes]
        notes += (COMPLEX_NOTE,)
    if not nest.rank and len(values) != 1:
        axes = [Printed(len(values))]
    if nest.closed and len(values) != prod(axis.head + axis.tail for axis in axes):
        raise FormatError(f"{UNREAD_PRINT}: its rows differ in length")
    shape, source = _placed(Parsed(values), axes, shapes, splat=found.is_constant)
    if values.dtype.kind == "b":
        dtype = "bool"
    elif dtype and is_integer(numpy_dtype(dtype)) != is_integer(values.dtype):
        dtype = None  # the label speaks of something else
    elif dtype and dtype[0] == "i" and (values >= 2 ** (int(dtype[1:]) - 1)).any():
        dtype = f"u{dtype[1:]}"  # MLIR's integers have no sign
    notes += (UNSIZED_NOTE,) if isinstance(source, Unsized) else ()
    name, rounding = label.name or "tensor", nest.rounding()
    log.add(found.place, name, shape, source, rounding, dtype, nameless=not label.name, notes=notes)
    log.prints.add(log.tensors[-1].name)


def _values(found: Print, dtype: str | None) -> Array:
    nest, stored = found.nest, numpy_dtype(dtype or "f32")
    if found.blob:
        return _from_hex(found.blob, found.suffix)
    values = nest.literals.array()
    if nest.is_complex:
        if nest.imaginary.count != len(values):
            raise FormatError(f"{UNREAD_PRINT}: it mixes real and complex numbers")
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


def _from_hex(digits: bytes, label: Label) -> Array:
    if not (label.dtype and label.shapes):
        raise FormatError(f"{UNREAD_PRINT}: its hex digits are of an unknown type")
    stored, size = numpy_dtype(label.dtype), prod(label.shapes[0])
    try:
        values = np.frombuffer(bytes.fromhex(digits.decode()), stored)
    except ValueError:
        values = np.empty(0, stored)
    if label.dtype == "bool" and len(values) == -(-size // 8):  # eight to a byte
        return np.unpackbits(values.view(np.uint8), count=size, bitorder="little").view(bool)
    if len(values) not in (1, size):
        raise FormatError(f"{UNREAD_PRINT}: its hex digits do not fit its type")
    return values if is_integer(stored) else widen(values)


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
