"""Files inside a file: a stretch of it, stored as it is or deflated."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from tensortui.core.errors import ReadError
from tensortui.storage.files import File

_INPUT_STEP = 1 << 16
_OUTPUT_STEP = 1 << 20
_MAX_MARKS = 128  # per member, of about 100 KB each


class Window(File):
    """`size` bytes from `start` on, or as many of them as are there."""

    def __init__(self, parent: File, start: int, size: int) -> None:
        self.parent = parent
        self.start = start
        self.path = parent.path
        self.size = max(0, min(size, parent.size - start))
        self.sequential = parent.sequential

    def read_runs(self, offsets: Sequence[int], out: memoryview) -> None:
        self.parent.read_runs([self.start + offset for offset in offsets], out)


class _Mark(NamedTuple):
    """A place where inflating can resume."""

    position: int
    packed_position: int
    inflater: Any  # only ever copied, so threads can share it


@dataclass
class _Marks:
    latest: _Mark  # where the last read ended: a scan goes on from here
    spaced: dict[int, _Mark] = field(default_factory=dict)  # a jump starts from one of these


class Inflated(File):
    """A raw deflate stream. Only what is asked for is kept, however far it expands."""

    sequential = True

    def __init__(self, packed: File, size: int) -> None:
        self.packed = packed
        self.path = packed.path
        self.size = size

    def read_runs(self, offsets: Sequence[int], out: memoryview) -> None:
        length = len(out) // len(offsets)
        try:
            for number, offset in enumerate(offsets):
                self._read_into(offset, out[number * length : (number + 1) * length])
        except zlib.error as error:
            raise ReadError(self.path, f"damaged compressed data: {error}") from None

    def _read_into(self, offset: int, out: memoryview) -> None:
        marks, stop = _marks(self), offset + len(out)
        spacing = max(_OUTPUT_STEP, self.size // _MAX_MARKS)
        usable = [m for m in (marks.latest, *marks.spaced.values()) if m.position <= offset]
        position, packed_position, inflater = max(usable, key=lambda mark: mark.position)
        inflater = inflater.copy()
        while position < stop:
            if position // spacing not in marks.spaced:
                mark = _Mark(position, packed_position, inflater.copy())
                marks.spaced[position // spacing] = mark
            packed = self.packed.read(packed_position, _INPUT_STEP)
            wanted = (offset if position < offset else stop) - position
            data = inflater.decompress(packed, min(wanted, _OUTPUT_STEP))
            if not data and (inflater.eof or not packed):
                raise ReadError(self.path, "damaged: a compressed member ends early")
            if position >= offset:
                out[position - offset : position - offset + len(data)] = data
            position += len(data)
            packed_position += len(packed) - len(inflater.unconsumed_tail)
        marks.latest = _Mark(position, packed_position, inflater)


@lru_cache(maxsize=8)
def _marks(member: Inflated) -> _Marks:
    """Kept for the members read last, so memory does not grow with their number."""
    start = _Mark(0, 0, zlib.decompressobj(-zlib.MAX_WBITS))
    return _Marks(start, {0: start})


class InMemory(File):
    """A member that had to be decoded whole."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data, self.size = path, data, len(data)

    def read_runs(self, offsets: Sequence[int], out: memoryview) -> None:
        length = len(out) // len(offsets)
        out[:] = b"".join(self.data[offset : offset + length] for offset in offsets)
