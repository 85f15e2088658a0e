"""NumPy's `.npy`, through NumPy's own header reader."""

import struct
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from tensortui.core.arrays import COMPLEX_NOTE
from tensortui.core.boxes import checked_shape, row_major_strides
from tensortui.core.dtypes import numpy_dtype
from tensortui.core.errors import FormatError
from tensortui.formats.contents import Contents, stored_tensor
from tensortui.storage.files import File

_BF16_NOTE = "read as bf16, a guess: NumPy saves bfloat16 as two bytes without a type"


def read(file: File, name: str, head: bytes) -> Contents | None:
    if not head.startswith(npy_format.MAGIC_PREFIX) and not file.path.endswith(".npy"):
        return None
    stream = file.stream()
    try:
        if npy_format.read_magic(stream) == (1, 0):
            extents, fortran, dtype = npy_format.read_array_header_1_0(stream)
        elif struct.unpack_from("<I", head, 8)[0] > file.size:
            raise ValueError("it claims to be longer than the file")
        else:
            extents, fortran, dtype = npy_format.read_array_header_2_0(stream)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError, struct.error) as error:
        cause = "truncated" if "EOF" in str(error) else "damaged"
        raise FormatError(f"{cause} .npy header: {str(error)[:100]}") from None

    shape = checked_shape(extents)
    strides = row_major_strides(shape[::-1])[::-1] if fortran else None
    notes: tuple[str, ...] = ()
    if dtype.hasobject:
        raise FormatError("holds pickled Python objects, which are never loaded")
    if dtype == np.dtype("V2"):
        dtype, notes = numpy_dtype("bf16"), (_BF16_NOTE,)
    elif dtype.kind == "c":
        dtype, notes = np.dtype(f"{dtype.str[0]}f{dtype.itemsize // 2}"), (COMPLEX_NOTE,)
        shape, strides = (*shape, 2), strides and (*(2 * stride for stride in strides), 1)
    elif dtype.kind not in "fiub":
        raise FormatError(f"elements of type {dtype} are not numbers")
    return stored_tensor(file, name, stream.tell(), dtype, shape, strides, notes)
