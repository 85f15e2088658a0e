"""Paddle-Lite's DumpCPUMem and DumpXPUMem: a banner, labelled rows, a banner."""

import re

from tensortui.core.boxes import checked_shape
from tensortui.formats.logs.numbers import FLOAT, count_numbers, printed_sum
from tensortui.formats.logs.placed import Runs, Sampled
from tensortui.formats.logs.reader import SIX_DECIMALS, Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import COUNT, LINE_END, NUMBER, Chunk, decoded, fixed

# Floats, each with a comma after it, or integers.
_VALUES = rb"((?: *+%b,)++|(?: *+(?:-?\d{1,20}+|\?\?)(?=\s))*+)(%b)?" % (fixed(6), LINE_END)
_ROW = re.compile(rb"line\[(\d{1,12})\] --" + _VALUES)
_REST_OF_ROW = re.compile(rb"()" + _VALUES)
_COMMENT = re.compile(rb"-{4} \[(.*)", re.DOTALL)
_NO_VALUES_NOTE = "Paddle-Lite prints no values for its element type, only their sum"


class Banners(Reader):
    markers = (b"stride=1 sum=",)
    header = re.compile(
        rb"\] len=(%b) stride=(%b) sum=(%b) ++(BEGIN|END) " % (COUNT, COUNT, NUMBER)
    )

    def begin(self, chunk: Chunk, header: Match) -> None:
        comment = _COMMENT.search(chunk.before(header.start()))
        name = decoded(comment[1]) if comment else ""
        self.open(_Dump(chunk, header, name) if header[4] == b"BEGIN" else None)


class _Dump(Record):
    def __init__(self, chunk: Chunk, header: Match, name: str) -> None:
        self.place, self.name = Place.of(chunk, header.start()), name
        (self.size,) = checked_shape([int(header[1])])
        self.step = max(1, int(header[2]))
        self.sum = printed_sum(header[3], epsilon=2.0**-53)
        self.runs = Runs(2)
        self.row, self.column = -1, 0
        self.mid_line = self.row_is_whole = False
        self.width = 0  # known once a whole row is followed by another

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        if self.mid_line and (rest := _REST_OF_ROW.match(chunk.text, start, end)):
            self._take(chunk, rest)
        for row in _ROW.finditer(chunk.text, start, end):
            if int(row[1]) > self.row:
                self.width = max(self.width, self.column * self.row_is_whole)
                self.row, self.column = int(row[1]), 0
                self._take(chunk, row)

    def _take(self, chunk: Chunk, row: Match) -> None:
        count = row[2].count(b",") if row[2].endswith(b",") else count_numbers(row[2])
        self.runs.add((self.row, self.column), chunk, *row.span(2), count)
        self.column += count
        self.row_is_whole = bool(row[3])
        self.mid_line = not row[3] and len(chunk.text) - row.end() < 2

    def finish(self, log: Log, last: bool) -> None:
        numbers, samples = self.runs.numbers, -(-self.size // self.step)
        unprinted = not numbers.count and self.row_is_whole
        if not numbers.count:
            numbers.dtype = FLOAT
        rows = self.runs.table()[:, 0]
        placed = rows <= (samples // self.width if self.width else 0)
        printed = self.runs.elements((1, self.width), samples, placed)
        log.add(
            self.place,
            self.name or "dump",
            (self.size,),
            printed if self.step == 1 or self.size < 2 else Sampled(printed, self.step),
            SIX_DECIMALS,
            "f32" if numbers.dtype.kind == "f" else "i16",
            nameless=not self.name,
            printed_sum=self.sum,
            notes=(_NO_VALUES_NOTE,)
            if unprinted
            else missing(printed.complete or numbers.has_holes, last),
        )
