from array import array
from typing import Any

from numpy.typing import NDArray

FASTEST: str  # the build of the pass that this processor gets: `avx2` or `portable`

def add_block(
    ref: NDArray[Any],
    ref_type: int,
    test: NDArray[Any],
    test_type: int,
    known: NDArray[Any] | bytes,  # empty if all are
    start: int,
    row_length: int,
    rows: NDArray[Any],
    portable: bool,
    /,
) -> tuple[Any, ...]:
    """The fields of `Totals`. The arrays are contiguous; the types are kernel.h's."""

def read_runs(descriptor: int, offsets: array[int], out: memoryview, /) -> int:
    """Fill `out` with equal runs, up to the first short or failed read. Returns how many."""

def copy_transposed(matrix: NDArray[Any], out: NDArray[Any], /) -> bool:
    """False, with nothing done, unless it is 16x16 or more, in rows of 2- or 4-byte items."""
