"""`.npy`, `.npz` and the ggml-port dump."""

import re
import struct
import zipfile
from collections.abc import Sequence
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from tensortui.core.dtypes import DType, is_integer
from tensortui.core.errors import UsageError
from tensortui.core.names import Namer
from tensortui.core.text import visible
from tensortui.export.values import F32, Values

_LEAVES_FOLDER = re.compile(r"^/|\\|(?<![^/])\.\.(?=/)")  # when the archive is unpacked
_LONGEST_KEY = 1000  # a ZIP archive allows 65,535 bytes


def numpy_type(dtype: DType) -> DType:
    """NumPy has no bf16 or fp8, and f32 holds all their values."""
    return dtype if is_integer(dtype) or issubclass(dtype.type, np.floating) else F32


def write_npy(file: IO[bytes], values: Values) -> None:
    dtype = numpy_type(values.dtype_with_nan())
    header = {"descr": dtype.str, "fortran_order": False, "shape": values.tensor.shape}
    npy_format.write_array_header_1_0(file, header)
    _write_elements(file, values, dtype)


def write_npz(file: IO[bytes], tensors: Sequence[Values]) -> None:
    namer = Namer()
    with zipfile.ZipFile(file, "w") as archive:
        for values in tensors:
            key = namer.unique(_LEAVES_FOLDER.sub("_", visible(values.tensor.name)[:_LONGEST_KEY]))
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_npy(member, values)


def write_bin(file: IO[bytes], values: Values) -> None:
    tensor = values.tensor
    if max(tensor.shape, default=0) >= 2**31:
        raise UsageError(f"{tensor.name}: an extent is too large for .bin; use .npy")
    values.dtype_with_nan()  # for its warning: the file is f32 whatever the tensor is
    file.write(struct.pack(f"<{tensor.ndim + 1}i", tensor.ndim, *tensor.shape))
    _write_elements(file, values, F32.newbyteorder("<"))


def _write_elements(file: IO[bytes], values: Values, dtype: DType) -> None:
    for block in values.blocks(dtype):
        file.write(block.filled().tobytes())
