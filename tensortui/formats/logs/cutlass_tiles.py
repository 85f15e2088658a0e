"""CUTLASS fused attention: 4x4 tiles, assembled into their matrix."""

import re

from tensortui.core.boxes import checked_shape
from tensortui.formats.logs.numbers import FLOAT
from tensortui.formats.logs.placed import Runs
from tensortui.formats.logs.reader import SIX_DECIMALS, Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import LINE_END, Chunk, decoded, fixed

_VALUE = fixed(6)
_ROW = re.compile(rb"(?<![^\s:\]])(%b(?:, %b)*+)(?:(%b)|, ?\Z)?" % (_VALUE, _VALUE, LINE_END))
_SIDE = 4


class _Matrix(Record):
    def __init__(self, place: Place, name: str) -> None:
        self.place, self.name = place, name
        self.runs = Runs(2, FLOAT)
        self.corners: set[int] = set()
        self.rows = self.columns = 0
        self.notes: tuple[str, ...] = ()

    def finish(self, log: Log, last: bool) -> None:
        shape = checked_shape((self.rows, self.columns))
        values = self.runs.elements(shape, self.rows * self.columns)
        details = {"nameless": not self.name, "notes": self.notes}
        log.add(self.place, self.name or "tile", shape, values, SIX_DECIMALS, **details)


class Tiles(Reader):
    markers = (b"[0:4, 0:4]:",)
    header = re.compile(rb"\[(\d{1,9}):(\d{1,9}), (\d{1,9}):(\d{1,9})\]:(?=%b)" % LINE_END)

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.matrices: dict[str, _Matrix] = {}

    def begin(self, chunk: Chunk, header: Match) -> None:
        top, bottom, left, right = map(int, header.groups())
        if bottom - top == right - left == _SIDE:
            self.open(_Tile(self, chunk, header.start(), top, left))

    def matrix_for(self, tile: "_Tile", name: str) -> _Matrix:
        """The same tile again is a later moment, and starts another matrix."""
        matrix, corner = self.matrices.get(name), tile.top << 32 | tile.left
        if matrix is None or corner in matrix.corners:
            if matrix:
                self.close(matrix)
            matrix = self.matrices[name] = _Matrix(tile.place, name)
        matrix.corners.add(corner)
        matrix.rows = max(matrix.rows, tile.top + _SIDE)
        matrix.columns = max(matrix.columns, tile.left + _SIDE)
        return matrix

    def finish(self) -> None:
        super().finish()
        for matrix in self.matrices.values():
            self.close(matrix)


class _Tile(Record):
    def __init__(self, reader: Tiles, chunk: Chunk, at: int, top: int, left: int) -> None:
        self.reader, self.top, self.left = reader, top, left
        self.place, self.label = Place.of(chunk, at), chunk.before(at)
        self.rows: list[tuple[Chunk, Match]] = []

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        while len(self.rows) < _SIDE and (row := _ROW.search(chunk.text, start, end)):
            start, count = row.end(), row[1].count(b",") + 1
            cut = not row[2] and start == len(chunk.text) and row.end(1) < start
            if (count == _SIDE and row[2]) or (count < _SIDE and cut):
                self.rows.append((chunk, row))

    def _name(self) -> str:
        """The text before the header, without the logger's prefix that the rows have too."""
        chunk, row = self.rows[0]
        prefix = chunk.before(row.start()).split()
        words = self.label.strip().split(None, len(prefix))
        if len(words) > len(prefix):
            return decoded(words[-1])
        return decoded(words[-1][len(prefix[-1]) :]) if words else ""

    def finish(self, log: Log, last: bool) -> None:
        if not self.rows:  # only a line that ends like a header
            return
        matrix = self.reader.matrix_for(self, self._name())
        whole = len(self.rows) == _SIDE and bool(self.rows[-1][1][2])
        matrix.notes = missing(whole, last) or matrix.notes
        for number, (chunk, row) in enumerate(self.rows if whole or last else ()):
            index = self.top + number, self.left
            matrix.runs.add(index, chunk, *row.span(1), row[1].count(b",") + 1)
