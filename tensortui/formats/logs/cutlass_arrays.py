"""CUTLASS fused attention: fragments and arrays, in rows of eight, and `problem_size` lines."""

import re

from tensortui.core.boxes import checked_shape
from tensortui.formats.logs.numbers import FLOAT
from tensortui.formats.logs.placed import Runs
from tensortui.formats.logs.reader import SIX_DECIMALS, Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import COUNT, NUMBER, Chunk, decoded

_TYPE = rb"(?:[^()]++|\([^()]*+\))++(?<=[]>&])"
_HEADING = re.compile(rb"(.{0,400}) \((len=%b|%b)\)" % (COUNT, _TYPE))
_LENGTH = re.compile(rb"len=(%b)" % COUNT)
_ARRAY = re.compile(rb"(?:const )?(?:\w+::)*Array<.*, ?(%b)[uUlL]*(?:, ?\w+)?\s*>[^<>]*" % COUNT)


def last_word(text: bytes) -> str:
    """The name after a logger's prefix: only a space or a colon separates them."""
    return decoded(re.split(rb"[\s:]", text)[-1])


class Arrays(Reader):
    markers = (b"[0:8] - {", b"printing")
    header = re.compile(
        rb"printing ([^\r\n]{1,2000}+)"
        rb"|\[(\d{1,12}):\d{1,12}\] - \{((?:[ \t]*+%b(?:,|(?=\})))*+)(\})?" % NUMBER
    )

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.headed: _Array | None = None
        self.alone: dict[str, _Array] = {}  # rows that carry their own name

    def begin(self, chunk: Chunk, header: Match) -> None:
        place = Place.of(chunk, header.start())
        if not header[1]:
            self._add_row(place, chunk, header)
        elif heading := _HEADING.fullmatch(header[1].rstrip()):
            length = _LENGTH.fullmatch(heading[2]) or _ARRAY.fullmatch(heading[2])
            self.headed = _Array(place, decoded(heading[1]), int(length[1]) if length else None)
            self.open(self.headed)

    def _add_row(self, place: Place, chunk: Chunk, row: Match) -> None:
        first, name = int(row[2]), last_word(chunk.before(row.start()))
        array = self.alone.get(name) if name else self.headed
        if array is None or first <= array.last_row:
            if name and array:
                self.close(array)
            array = _Array(place, name, None)
            if name:
                self.alone[name] = array
            else:  # its header is lost
                self.headed = array
                self.open(array)
        array.add(chunk, row)

    def finish(self) -> None:
        super().finish()
        for array in self.alone.values():
            self.close(array, last=True)


class _Array(Record):
    def __init__(self, place: Place, name: str, length: int | None) -> None:
        self.place, self.name, self.length = place, name, length
        self.runs = Runs(1, FLOAT)
        self.last_row = -1
        self.end = 0
        self.broken = False

    def add(self, chunk: Chunk, row: Match) -> None:
        count = row[3].count(b",") + (bool(row[3]) and not row[3].endswith(b","))
        self.last_row = int(row[2])
        self.end = max(self.end, self.last_row + max(count, 8))
        self.broken = self.broken or not row[4]
        self.runs.add((self.last_row,), chunk, *row.span(3), count)

    def finish(self, log: Log, last: bool) -> None:
        shape = checked_shape([self.end if self.length is None else self.length])
        values = self.runs.elements(shape, shape[0])
        whole = values.complete or (not self.broken and self.end >= shape[0])
        details = {"nameless": not self.name, "notes": missing(whole, last)}
        log.add(self.place, self.name or "array", shape, values, SIX_DECIMALS, **details)


class ProblemSizes(Reader):
    markers = (b"problem_size:",)
    header = re.compile(rb"problem_size: \{\.m=\d{1,19}, \.n=\d{1,19}, \.k=\d{1,19}\}")

    def begin(self, chunk: Chunk, header: Match) -> None:
        self.log.note(last_word(chunk.before(header.start())) + decoded(header[0]))
