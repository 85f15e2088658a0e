"""ONNX Runtime's node dump: `Output 0 Name: y`, ` Shape: {1,4,6}`, then one row on each line."""

import re
from math import prod

from tensortui.core.boxes import Shape, checked_shape
from tensortui.core.errors import FormatError
from tensortui.core.source import NoValues, Source
from tensortui.core.tensor import Rounding, Tensor
from tensortui.core.views import reshape
from tensortui.formats.logs.labels import like
from tensortui.formats.logs.numbers import FLOAT, Numbers
from tensortui.formats.logs.placed import Ends, Shortened
from tensortui.formats.logs.reader import Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import NUMBER, Chunk, decoded, integers

_EIGHT_DIGITS = Rounding(relative=5e-8)
_EDGE = 3  # entries at each end of an axis of a large tensor, unless the user set another number
_LINE = re.compile(rb"[^\r\n]++")
_SHAPE = re.compile(rb" *+Shape: \{([\d,]*+)\}")
_ROW = re.compile(rb" *+(%b(?:, (?:\.\.\. , )?+%b)*+)(,?+) *+" % (NUMBER, NUMBER))


class NodeDumps(Reader):
    markers = (b"put1Name:",)
    header = re.compile(rb"(In|Out)put \d{1,9}+ Name: ([^\r\n]{1,400}?)(?= Shape: |[ \t]*+[\r\n])")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.seen: set[str] = set()

    def begin(self, chunk: Chunk, header: Match) -> None:
        name, is_input = decoded(header[2]), header[1] == b"In"
        repeats = is_input and name in self.seen  # an earlier node's output, or input
        self.seen.add(name)
        self.open(None if repeats else _Value(chunk, header, name, is_input))


class _Value(Record):
    def __init__(self, chunk: Chunk, header: Match, name: str, is_input: bool) -> None:
        self.place, self.name, self.is_input = Place.of(chunk, header.start()), name, is_input
        self.prefix = like(chunk.before(header.start()))
        self.shape: Shape | None = None
        self.numbers = Numbers()
        self.edge = 0  # entries before a row's `...`
        self.elided = False
        self.goes_on = False  # a line follows its shape

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        text = chunk.text
        for line in _LINE.finditer(text, start, end):
            prefix = self.prefix.match(text, *line.span())
            at = prefix.end() if prefix else line.start()
            self.goes_on = self.shape is not None
            if self.shape is None:
                if shape := _SHAPE.match(text, at):
                    self.shape = integers(shape[1])
            elif row := _ROW.fullmatch(text, at, line.end()):
                head, dots, _ = row[1].partition(b"...")
                self.edge, self.elided = head.count(b",") * bool(dots), self.elided or bool(dots)
                self.numbers.add(chunk, *row.span(1), row[1].count(b",") + 1 - bool(dots))
            elif text[at : line.end()].strip() == b"...":
                self.elided = True

    def finish(self, log: Log, last: bool) -> None:
        if self.shape is None or (self.is_input and not self.numbers.count):
            return
        shape, count = checked_shape(self.shape), self.numbers.count
        source: Source = NoValues(FLOAT)
        grid = (prod(shape[:-2]), *(1, 1, *shape)[-2:])  # as it merges the leading axes
        edges = [self.edge] if self.edge else [_EDGE, *range(1, 100)] if self.elided else [2**60]
        choices = [[Ends(n, n) if n <= 2 * e else Ends(n, e, e) for n in grid] for e in edges]
        axes = next((each for each in choices if _printed(each) == count), choices[0])
        if count > _printed(axes):
            raise FormatError(f"{self.name} has more values than its shape")
        if count and (last or count == _printed(axes)):  # else any row may be the lost one
            source = reshape(Tensor("", "", grid, Shortened(self.numbers, axes)), shape).source
        # Ending after a shape is a cut only if the log has values: it may list shapes alone.
        stops = last and not self.goes_on and _has_values(log)
        notes = missing(count == _printed(axes) or not (count or stops), last)
        log.add(self.place, self.name, shape, source, _EIGHT_DIGITS, notes=notes)


def _printed(axes: list[Ends]) -> int:
    return prod(axis.printed for axis in axes)


def _has_values(log: Log) -> bool:
    return not all(isinstance(tensor.source, NoValues) for tensor in log.tensors)
