from array import array
from typing import Any

from numpy.typing import NDArray

from tensortui.core.source import InFile

BUILDS: int  # how many of the builds `portable`, `avx2` and `avx512` this processor runs

def add_block(
    ref: NDArray[Any] | InFile,
    ref_type: int,
    test: NDArray[Any] | InFile,
    test_type: int,
    known: NDArray[Any] | bytes,  # empty if all are
    count: int,
    start: int,
    row_length: int,
    rows: NDArray[Any],
    build: int,
    /,
) -> tuple[Any, ...] | None:
    """The fields of `Totals`, or None if a file cannot be read as it was listed.

    The arrays are contiguous; the types are kernel.h's.
    """

def sum_rows(rows: NDArray[Any], magnitude: float, scale: NDArray[Any], /) -> tuple[Any, ...]:
    """The fields of `OverRows`. Fills `scale`."""

def sum_pairs(
    jobs: tuple[tuple[InFile, int, InFile, int, int, int], ...],
    rows: NDArray[Any],
    scale: NDArray[Any],
    build: int,
    /,
) -> list[tuple[tuple[Any, ...], tuple[Any, ...]] | None]:
    """Both of the above for whole pairs, whose rows follow each other in `rows` and `scale`.

    A job is each side with its type, the number of elements, and the length of a row.
    """

def stat_files(paths: tuple[str, ...], /) -> list[tuple[int, int, int] | None]:
    """The size, mtime and ctime of each regular file; None for anything else."""

def read_ends(files: tuple[InFile, ...], head: int, tail: int, /) -> list[bytes]:
    """So many of each file's first and last bytes; none if it is shorter, or cannot be read."""

def read_runs(descriptor: int, offsets: array[int], out: memoryview, /) -> int:
    """Fill `out` with equal runs, up to the first short or failed read. Returns how many."""

def copy_transposed(matrix: NDArray[Any], out: NDArray[Any], /) -> bool:
    """False, with nothing done, unless it is 16x16 or more, in rows of 2- or 4-byte items."""
