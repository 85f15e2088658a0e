"""One pass over a block: in C where the extension and the element types allow, else in NumPy."""

from functools import cache

import numpy as np

from tensortui.core.boxes import BLOCK
from tensortui.core.dtypes import Array, DType, Floats, Mask
from tensortui.measure import numpy_kernel
from tensortui.measure.sums import Totals
from tensortui.native import KERNEL

if KERNEL != "numpy":
    from tensortui.native import _extension

_TYPES = ["float32", "float16", "bfloat16"]  # as kernel.h numbers them


def block_size(ref: DType, test: DType) -> int:
    """C is so quick that Python's cost per block shows; NumPy's temporaries want the cache."""
    in_c = KERNEL != "numpy" and None not in (_native_type(ref), _native_type(test))
    return 4 * BLOCK if in_c else BLOCK // 2


def add_block(
    ref: Array, test: Array, known: Mask | None, start: int, row_length: int, rows: Floats
) -> Totals:
    """Add flat blocks that begin at position `start` to `rows`, the sums of the rows they touch."""
    ref_type, test_type = _native_type(ref.dtype), _native_type(test.dtype)
    if KERNEL == "numpy" or ref_type is None or test_type is None:
        return numpy_kernel.add_block(ref, test, known, start, row_length, rows)
    ref = np.ascontiguousarray(ref, None if ref_type else np.float32)
    test = np.ascontiguousarray(test, None if test_type else np.float32)
    flags = b"" if known is None else np.ascontiguousarray(known)
    sides, portable = (ref, ref_type, test, test_type), KERNEL == "portable"
    return Totals._make(_extension.add_block(*sides, flags, start, row_length, rows, portable))


@cache
def _native_type(dtype: DType) -> int | None:
    """Narrow integers and fp8 go as f32, which holds them exactly."""
    if dtype.name in _TYPES:
        return _TYPES.index(dtype.name)
    return 0 if dtype.itemsize <= 2 else None
