"""GGML_VULKAN_CHECK_RESULTS: up to 10x10 values of a wrong tensor, from the GPU and the CPU."""

import re

from tensortui.core.boxes import Index, checked_shape
from tensortui.core.tensor import Rounding
from tensortui.core.views import squeezed
from tensortui.formats.logs.literals import REAL
from tensortui.formats.logs.points import Points
from tensortui.formats.logs.reader import Log, Match, Place, Reader, Record
from tensortui.formats.logs.text import Chunk, decoded, integers

_TWO_DECIMALS = Rounding(absolute=5e-3)
_LINE = re.compile(
    rb"First error:[^\r\n]{0,200}? i3=(?P<i3>-?\d{1,19}) i2=(?P<i2>-?\d{1,19})"
    rb"|\b(?P<side>Result|Correct):(?=[ \t]*+[\r\n])"
    rb"|(?<=  )(?P<columns>\d{1,19}+(?: ++\d{1,19}+){9})(?=[ \t]*+[\r\n])"
    rb"|(?<= )(?P<row>\d{1,19}+):(?P<values>(?: ++%b){1,10}+)(?=\s)" % REAL
)
_INVALID = re.compile(rb"Invalid value in \w+ i3=(\d{1,19}) i2=(\d{1,19})")


class CheckResults(Reader):
    """Gives `result/NAME` and `correct/NAME`."""

    markers = (b"tensor>name=",)
    header = re.compile(
        rb"tensor->name=([^\r\n]{0,200}?) tensor->type: (\w{1,12}+)"
        rb"((?: ne\d=\d{1,19}+ nb\d=\d{1,19}+){4})"
    )

    def begin(self, chunk: Chunk, header: Match) -> None:
        self.open(_Tables(chunk, header))


class _Tables(Record):
    def __init__(self, chunk: Chunk, header: Match) -> None:
        self.place = Place.of(chunk, header.start())
        self.name, self.dtype = decoded(header[1]) or "tensor", decoded(header[2])
        self.shape = checked_shape(integers(header[3])[1::4][::-1])
        # The tables are of the plane with the NaN, if there is one, or else of the first error.
        invalid = _INVALID.search(chunk.text, max(0, header.start() - 300), header.start())
        self.plane = (int(invalid[1]), int(invalid[2])) if invalid else None
        self.columns: tuple[int, ...] = ()
        self.tables: dict[str, dict[Index, bytes]] = {}
        self.table: dict[Index, bytes] = {}

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        for line in _LINE.finditer(chunk.text, start, end):
            if line["i3"]:
                self.plane = self.plane or (max(0, int(line["i3"])), max(0, int(line["i2"])))
            elif line["side"]:
                self.table = self.tables.setdefault(decoded(line["side"]).lower(), {})
            elif line["columns"]:
                self.columns = integers(line["columns"])
            else:  # a row of the table runs along ggml's second axis
                for column, word in zip(self.columns, line["values"].split(), strict=False):
                    self.table.setdefault((*(self.plane or (0, 0)), column, int(line["row"])), word)

    def finish(self, log: Log, last: bool) -> None:
        shape = self.shape[min(2, self.shape.index((*squeezed(self.shape), 1)[0])) :]
        for side, words in self.tables.items():
            points = Points(words, self.shape, floats=True)
            log.add(self.place, f"{side}/{self.name}", shape, points, _TWO_DECIMALS, self.dtype)
