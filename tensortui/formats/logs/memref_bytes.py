"""printMemRef of i8, whose elements are raw bytes: only their position tells them from text."""

import re
from math import prod

import numpy as np

from tensortui.core.boxes import Shape
from tensortui.core.source import Block
from tensortui.core.strided import Elements
from tensortui.formats.logs.text import CHUNK_BYTES, Chunk

# A line feed among the elements gets what every line end gets: CR before it, a prefix after it.
_ELEMENT = rb"(\r\n[^\n]{0,200}?|\n[^\n]{0,200}?|.)"
_RUN = 1024


class _Bytes(Elements):
    dtype = np.dtype(np.int8)

    def __init__(self, data: bytearray, size: int) -> None:
        self.values = np.frombuffer(data, self.dtype)
        self.complete = len(data) == size

    def read(self, start: int, count: int) -> Block:
        part = self.values[start : start + count]
        if len(part) == count:
            return Block(part)
        return Block(np.pad(part, (0, count - len(part))), np.arange(count) < len(part))

    def may_know(self, start: int, stop: int) -> bool:
        return start < len(self.values)


class _Cursor:
    """Matches patterns one after the other in the bytes as they are in the file."""

    def __init__(self, chunk: Chunk, line: int) -> None:
        self.file, self.offset, size = chunk.extent
        self.window = self.file.read(self.offset, size)
        self.at = size - len(self.window.split(b"\n", line - chunk.first_line)[-1])

    def take(self, pattern: bytes) -> re.Match[bytes] | None:
        more = self.offset + len(self.window) < self.file.size
        if more and len(self.window) - self.at < CHUNK_BYTES:
            self.offset, self.at = self.offset + self.at, 0
            self.window = self.file.read(self.offset, 4 * CHUNK_BYTES)
        match = re.compile(pattern, re.DOTALL).match(self.window, self.at)
        self.at = match.end() if match else self.at
        return match


def raw_bytes(chunk: Chunk, line: int, sizes: Shape) -> Elements | None:
    """The elements after the header on this line, unless they are all digits."""
    cursor, data = _Cursor(chunk, line), bytearray()
    separator = b"," + b" " * (len(sizes) + 1)
    width = sizes[-1] if sizes else 1
    while len(data) < prod(sizes):
        starts = sum(len(data) % prod(sizes[axis:]) == 0 for axis in range(len(sizes))) or 1
        follows = _ELEMENT + (separator if width > 1 else rb"\]")
        # The rest of the line, a few foreign lines, a prefix and the opening brackets.
        opening = rb"(?:[^\n]{0,1000}+\n){1,8}?[^\n]{0,200}?\[{%d}(?=%b)" % (starts, follows)
        if not cursor.take(opening) or not _read_row(cursor, data, width, separator):
            break
    return _Bytes(data, prod(sizes)) if data and not data.isdigit() else None


def _read_row(cursor: _Cursor, data: bytearray, width: int, separator: bytes) -> bool:
    end = len(data) + width
    while len(data) < end:
        plain = cursor.take(rb"(?:.%b){0,%d}" % (separator, min(end - len(data) - 1, _RUN)))
        data += plain[0][:: len(separator) + 1] if plain else b""
        element = cursor.take(_ELEMENT + (separator if len(data) < end - 1 else rb"\]"))
        if element is None:
            return False
        data += element[1] if len(element[1]) == 1 else b"\n"
    return True
