"""The arithmetic: in C where the extension and the element types allow, else in NumPy."""

from functools import cache
from typing import Any

import numpy as np

from tensortui.core.boxes import BLOCK, Shape
from tensortui.core.dtypes import Array, DType, Floats, Mask
from tensortui.core.source import InFile, Source
from tensortui.measure import numpy_kernel
from tensortui.measure.sums import OverRows, Totals
from tensortui.native import BUILDS, KERNEL

if KERNEL != "numpy":
    from tensortui.native import _extension

_TYPES = ["float32", "float16", "bfloat16", "float64"]  # as kernel.h numbers them

FileSide = tuple[InFile, int]  # with its type's number
Job = tuple[InFile, int, InFile, int, int, int]  # both sides, their size, and a row's length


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
    sides, build = (ref, ref_type, test, test_type), BUILDS.index(KERNEL)
    fields = _extension.add_block(*sides, flags, ref.size, start, row_length, rows, build)
    assert fields
    return Totals._make(fields)


def file_side(source: Source, shape: Shape, first: int = 0) -> FileSide | None:
    """The elements from a flat position on, if C can read them itself."""
    number = _stored_type(source.dtype)
    if KERNEL == "numpy" or number is None or not (place := source.in_file(shape, first)):
        return None
    return place, number


def add_files(
    ref: FileSide, test: FileSide, span: range, row_length: int, rows: Floats
) -> Totals | None:
    """As `add_block`. None if a file cannot be read as it was listed; that spoils `rows`."""
    fields = _extension.add_block(
        *ref, *test, b"", len(span), span.start, row_length, rows, BUILDS.index(KERNEL)
    )
    return Totals._make(fields) if fields else None


def over_rows(rows: Floats, magnitude: float) -> tuple[OverRows, Floats]:
    """Also each row's scale. `magnitude` is that of the largest value."""
    if KERNEL == "numpy":
        return numpy_kernel.over_rows(rows, magnitude)
    scale = np.empty(len(rows))
    return OverRows._make(_extension.sum_rows(rows, magnitude, scale)), scale


def sum_pairs(jobs: list[Job], rows: Floats, scale: Floats) -> list[Any]:
    """For each job None, or the fields of what `add_files` and `over_rows` give."""
    return _extension.sum_pairs(tuple(jobs), rows, scale, BUILDS.index(KERNEL))


@cache
def _stored_type(dtype: DType) -> int | None:
    return _TYPES.index(dtype.name) if dtype.name in _TYPES else None


@cache
def _native_type(dtype: DType) -> int | None:
    """Narrow integers and fp8 go as f32, which holds them exactly."""
    return _stored_type(dtype) or (0 if dtype.itemsize <= 2 or dtype == np.float32 else None)
