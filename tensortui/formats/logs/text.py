"""A log as chunks of text, and the pieces that patterns for it are made of.

Patterns are possessive or bounded, so that none takes quadratic time on a long line.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tensortui.storage.files import File

CHUNK_BYTES = 1 << 16
LINE_BYTES = 1 << 20  # a longer line comes in pieces, so that no call holds the GIL for long

UNKNOWN = b"??"  # no producer prints this; our own styles do, for an element that a log lacks
NO_DIGITS = rb"(?i:inf|nan(?:\([a-z]{3,4}\))?+|\?\?)"
NUMBER = rb"-?+(?:\d{1,400}+(?:\.\d*+)?+(?:[eE][-+]?\d{1,4})?+|%b)" % NO_DIGITS
COUNT = rb"\d{1,19}+"
LINE_END = rb"[ \t]*+[\r\n]"

COLOUR = re.compile(rb"\x1b\[[0-9;:?]{0,64}+[A-Za-z]")
_NUMBER_BYTES = b"0123456789+-.eEnNaAiIfF"
_BULK = b"0123456789.- "
_LONGEST_PREFIX = 400


class Extent(NamedTuple):
    """Where a chunk lies, which is all that is kept of it."""

    file: File
    offset: int
    size: int


class Chunk:
    """Whole lines without colour codes. Only a long line or a cut leaves the last one open."""

    def __init__(self, extent: Extent, raw: bytes, first_line: int) -> None:
        self.extent = extent
        self.text = _cleaned(extent, raw)
        self._outline = self.text.translate(None, _BULK)
        self.last = extent.offset + extent.size == extent.file.size
        self.first_line = first_line
        self._counted = 0, first_line

    def may_hold(self, marker: bytes) -> bool:
        """Ignores digits, signs and spaces, without which there is little left to search."""
        return marker.translate(None, _BULK) in self._outline

    def line_at(self, at: int) -> int:
        start, line = self._counted if self._counted[0] <= at else (0, self.first_line)
        self._counted = at, line + self.text.count(b"\n", start, at)
        return self._counted[1]

    def before(self, at: int) -> bytes:
        """What precedes a position on its line: a logger's prefix, a name, or both."""
        text = self.text[max(0, at - _LONGEST_PREFIX) : at]
        return text[max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 :]


def chunks(file: File) -> Iterator[Chunk]:
    offset, line = 0, 1
    while offset < file.size:
        raw = _whole_lines(file, offset)
        yield Chunk(Extent(file, offset, len(raw)), raw, line)
        offset += len(raw)
        line += raw.count(b"\n")


@lru_cache(maxsize=8)
def chunk_again(extent: Extent) -> Chunk:
    """For values that are read later. It does not know its line numbers."""
    return Chunk(extent, extent.file.read(extent.offset, extent.size), 0)


def fixed(decimals: int) -> bytes:
    """The pattern for printf's `%f`. Counting the decimals sets a value apart from other output."""
    return rb"-?+(?:\d{1,400}+\.\d{%d}|%b)" % (decimals, NO_DIGITS)


def decoded(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


def integers(text: bytes) -> tuple[int, ...]:
    return tuple(map(int, re.findall(rb"-?\d{1,19}", text)))


def _whole_lines(file: File, offset: int) -> bytes:
    for size in (CHUNK_BYTES, LINE_BYTES):
        raw = file.read(offset, size)
        if offset + size >= file.size:
            return raw
        if end := max(raw.rfind(b"\n"), raw.rfind(b"\r")) + 1:
            return raw[:end]
    return raw[: (raw.rfind(b" ") + 1) or (raw.rfind(b"]") + 1) or None]


def _cleaned(extent: Extent, raw: bytes) -> bytes:
    text = COLOUR.sub(b"", raw) if b"\x1b" in raw else raw
    if b"\xc2" in text:  # a log that was copied from a web page has no-break spaces
        text = text.replace(b"\xc2\xa0", b" ")
    if extent.offset == 0:
        text = text.removeprefix(b"\xef\xbb\xbf")
    if extent.offset + extent.size == extent.file.size and not text.endswith(b"..."):
        # `-1.2` may be what is left of `-1.271051`. The cut may also be inside a colour code.
        text = re.sub(rb"\x1b[\[0-9;]{0,64}\Z", b"", text).rstrip(_NUMBER_BYTES)
    return text
