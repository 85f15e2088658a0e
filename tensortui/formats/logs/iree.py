"""IREE's buffer views: `2x3xf32=[1 2 3][4 5 6]`, under `result[0]:` or `=== key ===`."""

import re
from math import prod

from tensortui.core.boxes import checked_shape
from tensortui.formats.logs.numbers import FLOAT, INTEGER, Numbers, count_numbers
from tensortui.formats.logs.reader import SIX_DIGITS, Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import NO_DIGITS, Chunk, decoded, integers

_TYPE = re.compile(rb"(?<![^\s:\]])((?:\d{1,19}x)*+)(b?f\d\d|f8E\w+|[su]?i\d\d?)\Z")
_NUMBER = rb"-?+(?:\d{1,400}+(?:\.\d++)?+(?:[eE][-+]?\d{1,4})?+|%b)" % NO_DIGITS
_VALUES = re.compile(rb"((?:[][ ]*+%b(?=[]\s]|\.\.\.))*+)[][ ]*+(\.\.\.|[\r\n]|\Z)?" % _NUMBER)


class BufferViews(Reader):
    bracketed = True
    markers = (b"===", b"result[", b"f32=", b"i32=", b"f8E")
    header = re.compile(
        rb"(result\[\d{1,9}\]): |=== ([^\r\n]{1,400}?) ==="
        rb"|=(?:(?<=[fi]\d\d=)|(?<=[iM]\d=)|(?<=FN=)|(?<=UZ=))(?=[-\[\dNI\s])"
    )

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.name = ""
        self.is_key = False  # a `=== key ===` names every tensor under it

    def begin(self, chunk: Chunk, header: Match) -> None:
        if label := header[1] or header[2]:
            self.name, self.is_key = decoded(label), bool(header[2])
            return
        kind = _TYPE.search(chunk.before(header.start()))
        if kind and (kind[1] or self.name):  # a bare `f16=1` is somebody's setting
            self.open(_View(Place.of(chunk, header.start()), self.name, kind))
            self.name = self.name if self.is_key else ""


class _View(Record):
    def __init__(self, place: Place, name: str, kind: Match) -> None:
        self.place, self.name = place, name
        self.shape = checked_shape(integers(kind[1]))
        self.dtype = decoded(kind[2]).lower().replace("si", "i").replace("ui", "u")
        self.numbers = Numbers(FLOAT if "f" in self.dtype else INTEGER)
        self.ending: bytes | None = b""  # empty while the line goes on

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        if self.ending == b"" and (values := _VALUES.match(chunk.text, start, end)):
            self.numbers.add(chunk, *values.span(1), count_numbers(values[1]))
            self.ending = values[2] or (b"" if values.end() == len(chunk.text) else None)

    def finish(self, log: Log, last: bool) -> None:
        size = prod(self.shape)
        if self.numbers.count > size or (self.ending is None and not self.name):
            return
        whole = self.ending == b"..." or self.numbers.count == size
        log.add(
            self.place,
            self.name or "buffer",
            self.shape,
            self.numbers.limited(size),
            SIX_DIGITS,
            self.dtype,
            nameless=not self.name,
            notes=missing(whole, self.ending == b""),
        )
