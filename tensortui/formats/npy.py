"""NumPy's `.npy`, through NumPy's own header reader."""

import struct
import warnings
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from tensortui.core.boxes import checked_shape, row_major_strides
from tensortui.core.dtypes import NAMES, DType, numpy_dtype
from tensortui.core.errors import FormatError
from tensortui.core.stamp import STAMP_BYTES, parse_stamp
from tensortui.formats.contents import Contents, integers, stored_tensor
from tensortui.storage.files import File

_BF16_NOTE = "read as bf16, a guess: NumPy saves bfloat16 as two bytes without a type"
_MAX_HEADER = 10_000  # NumPy's own limit, which it applies only after reading that much
_HEADER_ERRORS = (ValueError, TypeError, LookupError, SyntaxError, TokenError, struct.error)
_NESTING_ERRORS = (RecursionError, MemoryError)  # how Python's parser reports deep nesting


def read(file: File, name: str, head: bytes) -> Contents | None:
    if not head.startswith(npy_format.MAGIC_PREFIX) and not file.path.endswith(".npy"):
        return None
    return read_array(file, name)


def read_array(file: File, name: str) -> Contents:
    stream = file.stream()
    try:
        with warnings.catch_warnings(action="ignore"):  # about old spellings in the header
            if npy_format.read_magic(stream) == (1, 0):
                extents, fortran, dtype = npy_format.read_array_header_1_0(stream)
            elif struct.unpack("<I", file.read(8, 4))[0] > _MAX_HEADER:
                raise ValueError(f"it claims more than {_MAX_HEADER:,} bytes")
            else:
                extents, fortran, dtype = npy_format.read_array_header_2_0(stream)
    except _HEADER_ERRORS + _NESTING_ERRORS as error:
        cause = "truncated" if "EOF: reading" in str(error) else "damaged"
        raise FormatError(f"{cause} .npy header: {str(error)[:100]}") from None

    shape = checked_shape(integers(extents, "the shape"))
    strides = row_major_strides(shape[::-1])[::-1] if fortran else None
    notes: tuple[str, ...] = ()
    if dtype.hasobject:
        raise FormatError("holds pickled Python objects, which are never loaded")
    if dtype.kind == "V" and (stamped := _stamped_dtype(file, dtype.itemsize)) is not None:
        dtype = stamped
    elif dtype == np.dtype("V2"):
        dtype, notes = numpy_dtype("bf16"), (_BF16_NOTE,)
    elif dtype.kind not in "fiubc":
        raise FormatError(f"elements of type {dtype} are not numbers")
    return stored_tensor(file, name, stream.tell(), dtype, shape, strides, notes)


def _stamped_dtype(file: File, width: int) -> DType | None:
    stamp = parse_stamp(file.read(max(0, file.size - STAMP_BYTES), STAMP_BYTES))
    if stamp is None or stamp.dtype not in NAMES or numpy_dtype(stamp.dtype).itemsize != width:
        return None
    return numpy_dtype(stamp.dtype)
