"""NumPy's `.npy`, through NumPy's own header reader."""

import io
import struct
import warnings
from functools import lru_cache
from math import prod
from tokenize import TokenError
from typing import NamedTuple

from numpy.lib import format as npy_format

from tensortui.core.boxes import Shape, checked_shape, row_major_strides
from tensortui.core.dtypes import NAMES, DType, dtype_name, numpy_dtype, numpy_has
from tensortui.core.errors import FormatError
from tensortui.core.stamp import STAMP_BYTES, Stamp, parse_stamp
from tensortui.formats.contents import MAX_TENSORS, Contents, Kind, integers, stored_tensor
from tensortui.formats.raw_spec import RawSpec
from tensortui.storage.files import HEAD_BYTES, File

_GUESSES = {1: "f8e4m3fn", 2: "bf16"}  # by width, for the types that NumPy saves as bare bytes
_MAX_HEADER = 10_000  # NumPy's own limit, which it applies only after reading that much
_HEADER_ERRORS = (ValueError, TypeError, LookupError, SyntaxError, TokenError, struct.error)
_NESTING_ERRORS = (RecursionError, MemoryError)  # how Python's parser reports deep nesting


class _Header(NamedTuple):
    size: int  # in bytes
    shape: Shape
    strides: tuple[int, ...] | None
    dtype: DType


def read(file: File, name: str, head: bytes, raw: RawSpec | None = None) -> Contents | None:
    """Several calls of `np.save` into one file give `NAME`, `NAME__2` and so on."""
    if not head.startswith(npy_format.MAGIC_PREFIX) and not file.path.endswith(".npy"):
        return None
    contents, end = _array(file, name, 0, head, raw)
    contents.by_header = end == file.size
    while end < file.size:
        head, count = file.read(end, HEAD_BYTES), len(contents.tensors)
        try:
            if not head.startswith(npy_format.MAGIC_PREFIX):
                raise FormatError(f"too long: {file.size - end:,} bytes follow its array")
            if count == MAX_TENSORS:
                raise FormatError(f"it holds more than {MAX_TENSORS:,} arrays")
            more, end = _array(file, f"{name}__{count + 1}", end, head, raw)
        except FormatError as error:
            contents.problems.append(str(error))
            break
        contents.tensors += more.tensors
        contents.problems += more.problems
    return contents


def read_member(file: File, raw: RawSpec | None = None) -> Contents:
    """One array among others, where text such as a prompt is no fault."""
    head = file.read(0, HEAD_BYTES)
    if _header(file, 0, head).dtype.kind in "SU":
        return Contents(Kind.TENSOR, notes=["is text, so it is skipped"])
    return _array(file, "", 0, head, raw)[0]


def _array(
    file: File, name: str, at: int, head: bytes, raw: RawSpec | None
) -> tuple[Contents, int]:
    """The array whose header is at byte `at`, and where it ends, with its stamp."""
    size, shape, strides, dtype = _header(file, at, head)
    if dtype.hasobject:
        raise FormatError("holds pickled Python objects, which are never loaded")
    end = at + size + prod(shape) * dtype.itemsize
    stamp = _stamp(file, end)
    notes: tuple[str, ...] = ()
    if dtype.kind == "V" and dtype.names is None and dtype.itemsize in _GUESSES:
        dtype, notes = _untyped(dtype.itemsize, stamp, raw)
    elif dtype.kind not in "fiubc":
        raise FormatError(f"elements of type {dtype} are not numbers")
    contents = stored_tensor(file, name, at + size, dtype, shape, strides, notes)
    return contents, file.size if stamp else end


def _stamp(file: File, end: int) -> Stamp | None:
    """Our stamp, if nothing else follows the array."""
    if not 0 < file.size - end <= STAMP_BYTES:
        return None
    tail = file.read(end, STAMP_BYTES)
    stamp = parse_stamp(tail)
    return stamp if stamp and len(stamp.line()) == len(tail) else None


def _untyped(width: int, stamp: Stamp | None, raw: RawSpec | None) -> tuple[DType, tuple[str, ...]]:
    if stamp and stamp.dtype in NAMES and numpy_dtype(stamp.dtype).itemsize == width:
        return numpy_dtype(stamp.dtype), ()
    if raw and raw.dtype.itemsize == width and not numpy_has(dtype_name(raw.dtype)):
        return raw.dtype, ("NumPy saved no type: it is from --raw",)
    guess = _GUESSES[width]
    note = f"read as {guess}, a guess: NumPy saves it without a type"
    return numpy_dtype(guess), (f"{note}; --raw DTYPE sets it" if width == 1 else note,)


def _header(file: File, at: int, head: bytes) -> _Header:
    start = 10 if head[6:8] == b"\1\0" else 12
    length = int.from_bytes(head[8:start], "little")
    if not head.startswith(npy_format.MAGIC_PREFIX):
        return _parsed(head[:8])  # which raises, in NumPy's words
    if length > _MAX_HEADER:
        raise FormatError(f"damaged .npy header: it claims more than {_MAX_HEADER:,} bytes")
    size = start + length
    return _parsed(head[:size] if size <= len(head) else file.read(at, size))


@lru_cache(maxsize=1024)  # a run has few shapes, and parsing is half the cost of a small file
def _parsed(text: bytes) -> _Header:
    e5m2 = b"'<f1'" in text  # `np.save` writes this type, which NumPy itself cannot read
    stream = io.BytesIO(text.replace(b"'<f1'", b"'|V1'"))
    try:
        with warnings.catch_warnings(action="ignore"):  # about old spellings in the header
            if npy_format.read_magic(stream) == (1, 0):
                extents, fortran, dtype = npy_format.read_array_header_1_0(stream)
            else:
                extents, fortran, dtype = npy_format.read_array_header_2_0(stream)
    except _HEADER_ERRORS + _NESTING_ERRORS as error:
        cause = "truncated" if "EOF: reading" in str(error) else "damaged"
        raise FormatError(f"{cause} .npy header: {str(error)[:100]}") from None
    shape = checked_shape(integers(extents, "the shape"))
    strides = row_major_strides(shape[::-1])[::-1] if fortran else None
    if e5m2 and dtype.names is None:
        dtype = numpy_dtype("f8e5m2")
    return _Header(len(text), shape, strides, dtype)
