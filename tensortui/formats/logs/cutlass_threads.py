"""CUTLASS fused attention: values that threads print, as `mat[...]` rows or one line each."""

import re
from collections import Counter, defaultdict
from math import prod

import numpy as np

from tensortui.core.boxes import Index, checked_shape
from tensortui.core.tensor import Rounding
from tensortui.formats.logs.numbers import FLOAT, count_numbers
from tensortui.formats.logs.placed import Runs
from tensortui.formats.logs.reader import CUT_NOTE, Log, Match, Place, Reader, Record
from tensortui.formats.logs.text import LINE_END, NUMBER, Chunk, decoded, integers

_WARP = 32
_ODD_NOTE = "rows with an odd number of values cannot be placed, and are left out"
_THREADS_NOTE = "axes: block x, y, z, then thread x, y, z"
_FIELD = re.compile(
    rb"(?:(?<![\w.\[\]])([A-Za-z_][\w.\[\]]{0,100}+) ?[=:]|^) *+(%b)(?=[\s,;)]|\Z)" % NUMBER
)


class WarpAccumulators(Reader):
    markers = (b"mat[",)
    header = re.compile(
        rb"mat\[ *+(\d{1,9}), *+(\d{1,9}): *+\d{1,9}\]((?:[ \t]*+%b(?=\s))*+)(%b)?"
        % (NUMBER, LINE_END)
    )

    def begin(self, chunk: Chunk, header: Match) -> None:
        index = int(header[1]), int(header[2])
        matrix = self.record
        if not isinstance(matrix, _Accumulator) or index <= matrix.last_index:
            self.open(matrix := _Accumulator(Place.of(chunk, header.start())))
        matrix.last_index = index
        matrix.cut = not header[4] and len(chunk.text) - header.end() < 16 and chunk.last
        count = count_numbers(header[3]) if header[4] or matrix.cut else 0
        matrix.runs.add(index, chunk, *header.span(3), count)


class _Accumulator(Record):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.runs = Runs(2, FLOAT)
        self.last_index = 0, 0
        self.cut = False

    def finish(self, log: Log, last: bool) -> None:
        if not self.runs.numbers.count:
            return
        rows, columns, counts, _ = self.runs.table().T
        # The label always claims 32 columns, so the last block is as wide as most of its lines.
        in_last_block = columns == columns.max()
        widths = Counter(counts[in_last_block].tolist())
        width = min(max(widths, key=widths.__getitem__), _WARP)
        placed = counts == np.where(in_last_block, width, _WARP)
        placed[-1] |= self.cut and counts[-1] <= (width if in_last_block[-1] else _WARP)
        shape = checked_shape((int(rows.max()) + 1, int(columns.max()) + width))
        placed &= columns + counts <= shape[1]
        notes = (CUT_NOTE,) * self.cut + (() if placed.all() else (_ODD_NOTE,))
        values = self.runs.elements(shape, prod(shape), placed)
        log.add(self.place, "mat", shape, values, Rounding(0.05), nameless=True, notes=notes)


class ThreadLines(Reader):
    """The message is free text; each `name=value` in it is an element of the tensor `name`."""

    markers = (b"[0,0,0][0,0,0]",)
    header = re.compile(rb"((?:\[\d{1,9},\d{1,9},\d{1,9}\]){2})([^\r\n]{0,2000}+)")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.grids: defaultdict[bytes, list[_Grid]] = defaultdict(list)
        self.printed: Counter[bytes] = Counter()  # threads do not keep in step with each other

    def begin(self, chunk: Chunk, header: Match) -> None:
        start = header.start(2)
        for field in _FIELD.finditer(header[2]):
            name = field[1] or b""
            grids, turn = self.grids[name], self.printed[header[1] + name]
            self.printed[header[1] + name] += 1
            if turn == len(grids):
                grids.append(_Grid(Place.of(chunk, start + field.start()), decoded(name)))
            grids[turn].add(integers(header[1]), chunk, start + field.start(2), field[2])

    def finish(self) -> None:
        for grids in self.grids.values():
            for grid in grids:
                self.close(grid)


class _Grid(Record):
    def __init__(self, place: Place, name: str) -> None:
        self.place, self.name = place, name
        self.runs = Runs(6)
        self.decimals = 0
        self.exponents = False

    def add(self, thread: Index, chunk: Chunk, start: int, number: bytes) -> None:
        self.runs.add(thread, chunk, start, start + len(number), 1)
        mantissa, exponent, _ = number.lower().partition(b"e")
        self.decimals = max(self.decimals, len(mantissa.partition(b".")[2]))
        self.exponents = self.exponents or bool(exponent)

    def finish(self, log: Log, last: bool) -> None:
        shape = checked_shape((self.runs.table()[:, :6].max(axis=0) + 1).tolist())
        half = 0.5 * 0.1**self.decimals  # the user chose the format, so only the numbers tell
        rounding = Rounding(relative=half) if self.exponents else Rounding(absolute=half)
        values = self.runs.elements(shape, prod(shape))
        details = {"nameless": not self.name, "notes": (_THREADS_NOTE,)}
        log.add(self.place, self.name or "thread", shape, values, rounding, **details)
