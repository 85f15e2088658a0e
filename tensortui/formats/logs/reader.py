"""What the readers of all families share. Each sees every chunk and minds only its own lines."""

import re
from abc import ABC, abstractmethod
from array import array
from typing import Any, NamedTuple

from tensortui.core.boxes import Shape, row_major_strides
from tensortui.core.errors import FormatError
from tensortui.core.names import Namer
from tensortui.core.source import Source
from tensortui.core.strided import Elements, Strided
from tensortui.core.tensor import Rounding, Tensor
from tensortui.formats.logs.text import Chunk
from tensortui.storage.files import File

Match = re.Match[bytes]

EXACT = Rounding()
SIX_DECIMALS = Rounding(absolute=5e-7)
SIX_DIGITS = Rounding(relative=5e-6)
CUT_NOTE = "the log is cut off within this tensor"
LOST_NOTE = "some of its rows are missing from the log or broken by other output"

_MAX_NOTES = 20


class Place(NamedTuple):
    """Where a record starts."""

    position: int  # orders the records; not an exact offset in a coloured log
    line: int

    @classmethod
    def of(cls, chunk: Chunk, at: int) -> "Place":
        return cls(chunk.extent.offset + at, chunk.line_at(at))


class Log:
    """What has been found in one file."""

    def __init__(self, file: File) -> None:
        self.file = file
        self.tensors: list[Tensor] = []
        self.positions = array("q")
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.cut = False
        self.prints: set[str] = set()  # the names of the tensors that `print` wrote
        self.one_print = False  # the file holds one print and nothing else
        self.has_rows = False  # a record has begun whose rows are in square brackets
        self._namer = Namer()

    def add(
        self,
        place: Place,
        name: str,
        shape: Shape,
        values: Source | Elements,
        rounding: Rounding,
        dtype: str | None = None,
        /,
        **details: Any,
    ) -> None:
        """Without a `dtype`, the numbers decide. `details` are further fields of the tensor."""
        source = values if isinstance(values, Source) else Strided(values, row_major_strides(shape))
        floating = source.dtype.kind == "f"
        tensor = Tensor(
            self._namer.unique(name),
            dtype or ("f32" if floating else f"{source.dtype.kind}{8 * source.dtype.itemsize}"),
            shape,
            source,
            path=self.file.path,
            line=place.line,
            rounding=rounding if floating else EXACT,
            **details,
        )
        self.cut = self.cut or CUT_NOTE in tensor.notes
        self.tensors.append(tensor)
        self.positions.append(place.position)

    def note(self, text: str) -> None:
        if len(self.notes) < _MAX_NOTES and text not in self.notes:
            self.notes.append(text)

    def reject(self, line: int, error: FormatError) -> None:
        if len(self.problems) < _MAX_NOTES:
            self.problems.append(f"line {line}: {error}")


class Record(ABC):
    """A tensor whose rows follow its header."""

    place: Place

    def feed(self, chunk: Chunk, start: int, end: int) -> None:  # noqa: B027
        """Text after the header, foreign lines too. Unused where every row has a label."""

    @abstractmethod
    def finish(self, log: Log, last: bool) -> None:
        """Add the tensor. `last` is true if the log ended before another header."""


class Reader(ABC):
    markers: tuple[bytes, ...]  # quick check: every header has one, by `Chunk.may_hold`
    header: re.Pattern[bytes]
    bracketed = False  # its rows would pass for a printed list

    def __init__(self, log: Log) -> None:
        self.log = log
        self.record: Record | None = None

    @abstractmethod
    def begin(self, chunk: Chunk, header: Match) -> None:
        """Add a tensor, or `open` a record. May raise FormatError."""

    def feed(self, chunk: Chunk) -> None:
        at, text = 0, chunk.text
        marked = any(map(chunk.may_hold, self.markers))
        for header in self.header.finditer(text) if marked else ():
            if self.record:
                self.record.feed(chunk, at, header.start())
            at = header.end()
            try:
                self.begin(chunk, header)
            except FormatError as error:
                self.open(None)
                self.log.reject(chunk.line_at(header.start()), error)
        if self.record:
            self.record.feed(chunk, at, len(text))

    def open(self, record: Record | None, last: bool = False) -> None:
        """Finish the current record, and go on with another."""
        finished, self.record = self.record, record
        self.log.has_rows |= self.bracketed and record is not None
        if finished:
            self.close(finished, last)

    def close(self, record: Record, last: bool = False) -> None:
        try:
            record.finish(self.log, last)
        except FormatError as error:
            self.log.reject(record.place.line, error)

    def finish(self) -> None:
        self.open(None, last=True)


def missing(whole: bool, last: bool) -> tuple[str, ...]:
    """The notes of a record that lacks numbers which its producer printed."""
    return () if whole else (CUT_NOTE if last else LOST_NOTE,)
