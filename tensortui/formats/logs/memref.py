"""MLIR's printMemRef."""

import re
from math import prod

from tensortui.core.arrays import COMPLEX_NOTE
from tensortui.core.boxes import Shape, checked_shape, row_major_strides
from tensortui.core.errors import FormatError
from tensortui.formats.logs.memref_bytes import raw_bytes
from tensortui.formats.logs.numbers import FLOAT, Numbers
from tensortui.formats.logs.reader import SIX_DIGITS, Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import COUNT, NUMBER, Chunk, integers
from tensortui.formats.logs.vector import nested_shape

_ITEM = rb"\({0,32}+%b\){0,32}+" % NUMBER
# The numbers, the closing brackets, a comma, the end of the line. Only the first must be there.
_RUN = rb"(%b(?:, *+%b)*+)(\]*+)(,?+)[ \t(]*+([\r\n])?" % (_ITEM, _ITEM)
_ROW = re.compile(rb"\[" + _RUN)
_REST_OF_LINE = re.compile(rb" *+" + _RUN)
_REST_OF_VECTOR = re.compile(rb"(?=\()" + _RUN)
_WORD = re.compile(rb"[A-Za-z]\S*")
_VECTOR_NOTE = "its elements are vectors, whose axes come last"


class Memrefs(Reader):
    bracketed = True
    markers = (b"base@",)
    header = re.compile(
        rb"Memref base@ = \S{1,40} rank = (%b) offset = (-?%b)"
        rb"(?: sizes = \[([-\d, ]*+)\] strides = \[([-\d, ]*+)\])?( data =|(?=[ \t]*+[\r\n]|\Z))"
        % (COUNT, COUNT)
    )

    def begin(self, chunk: Chunk, header: Match) -> None:
        if header[3] is not None or header[5]:
            self.open(_Memref(chunk, header))


class _Memref(Record):
    def __init__(self, chunk: Chunk, header: Match) -> None:
        self.chunk, self.place = chunk, Place.of(chunk, header.start())
        self.sizes = checked_shape(integers(header[3] or b""))
        self.strides, self.offset = integers(header[4] or b""), int(header[2])
        if not int(header[1]) == len(self.sizes) == len(self.strides):
            raise FormatError("the memref's rank, sizes and strides do not agree")
        prefix = chunk.before(header.start()).removesuffix(b"Unranked ")
        self.prefix_words = len(_WORD.findall(prefix))
        self.has_data = bool(header[5]) and 0 not in self.sizes  # an empty one prints stray memory
        self.reading = self.has_data
        self.openers = b"[" * len(self.sizes)
        self.numbers = Numbers()
        self.element: Shape = ()
        self.first_element = b""  # its text so far, while it spans lines
        self.in_row = 0  # numbers of a row that is not closed yet
        self.rows = 0
        self.mid_line = False

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        while self.reading:
            if self.mid_line:
                run = _REST_OF_LINE.match(chunk.text, start, end)
                self.reading = run is not None
            else:
                run = (_REST_OF_VECTOR if self.in_row else _ROW).search(chunk.text, start, end)
            if run is None:
                return
            start = run.end()
            self._take(chunk, run)
            if start == len(chunk.text):
                return

    def _take(self, chunk: Chunk, run: Match) -> None:
        text, closers, comma, line_end = run.groups()
        open_end = not line_end and run.end() == len(chunk.text)
        spaced = b",  " in text  # only printMemRef puts two spaces after a comma
        if not self.mid_line and not spaced and not self._is_ours(chunk, run, open_end):
            return
        if not (closers or open_end or (comma and line_end and text.endswith(b")"))):
            self.reading = False  # other output landed inside the row
            return
        if not self.numbers.count and not chunk.text.endswith(self.openers, 0, run.start(1)):
            self.reading = not spaced  # the first row is lost
            return
        if not self.rows and not self.element:
            self._learn_element(text)
        count = text.count(b",") + 1
        width = (self.sizes[-1] if self.sizes else 1) * prod(self.element)
        if closers and self.in_row + count != width:
            self.reading = not spaced and not self.in_row
            return
        self.numbers.add(chunk, *run.span(1), count)
        self.in_row, self.mid_line = 0 if closers else self.in_row + count, open_end and not closers
        if closers:
            self.rows += 1
            self.reading = self.rows < prod(self.sizes[:-1])
            if len(closers) != self._closers() and not open_end:
                self.numbers.count, self.reading = width, False  # rows were lost, anywhere

    def _closers(self) -> int:
        """How many brackets close after the rows so far."""
        rows, closers = self.rows, 1
        for extent in reversed(self.sizes[:-1]):
            rows, rest = divmod(rows, extent)
            if rest:
                break
            closers += 1
        return closers

    def _is_ours(self, chunk: Chunk, run: Match, open_end: bool) -> bool:
        """For a row that its spacing does not give away: `[0]` or `shape = [1, 8]` is foreign."""
        before = chunk.before(run.start())
        if not run[4] and not (open_end and (run[3] or not run[2] or run.end() == run.end(2))):
            return False
        return not before.strip(b" [") or len(_WORD.findall(before)) <= self.prefix_words

    def _learn_element(self, text: bytes) -> None:
        if self.first_element or text.startswith(b"("):
            self.first_element += b", " * bool(self.first_element) + text
            self.element = nested_shape(self.first_element) or ()
            self.reading = bool(self.element) or len(self.first_element) < 1 << 16

    def finish(self, log: Log, last: bool) -> None:
        shape = checked_shape((*self.sizes, *self.element))
        if self.first_element and not self.element:
            self.numbers.count = 0
        if not self.numbers.count:
            self.numbers.dtype = FLOAT
        values = self.numbers.limited(prod(shape))
        raw = None
        whole = not self.has_data or values.count == prod(shape)
        if not whole and not self.first_element:
            raw = raw_bytes(self.chunk, self.place.line, self.sizes)
        notes = missing(raw.complete if raw else whole, last)
        if self.element:
            is_complex = re.match(rb"\([^,]*,[^ ]", self.first_element)
            notes += (COMPLEX_NOTE if is_complex else _VECTOR_NOTE,)
        lanes = prod(self.element)
        layout = (*(stride * lanes for stride in self.strides), *row_major_strides(self.element))
        details = {"layout": layout, "offset": self.offset * lanes, "notes": notes}
        log.add(self.place, "memref", shape, raw or values, SIX_DIGITS, nameless=True, **details)
