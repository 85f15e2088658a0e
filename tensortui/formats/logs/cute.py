"""CuTe's print_tensor."""

import re
from math import prod

from tensortui.core.boxes import Shape, checked_shape, row_major_strides
from tensortui.core.strided import Strided
from tensortui.core.tensor import Rounding
from tensortui.formats.logs.numbers import FLOAT, Numbers
from tensortui.formats.logs.reader import Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import LINE_END, NUMBER, Chunk, integers

_LINE = re.compile(rb"([^\r\n]++)([\r\n])?")
_NUMBERS = re.compile(rb"(?:[ \t]*+%b(?!\S))++[ \t]*+" % NUMBER)
_FLOATS = {8: ("f8", 0), 16: ("f16", 0), 32: ("f32", 5e-3), 64: ("f64", 5e-4)}


class CuteTensors(Reader):
    markers = (b"b](",)
    header = re.compile(
        rb"ptr\[(\d{1,3})b\]\(\w{1,24}\)[^\r\n]{0,100}? o ([(),_\d]++):([-(),_\d@]++)(:?)(?=%b)"
        % LINE_END
    )

    def begin(self, chunk: Chunk, header: Match) -> None:
        self.open(_Printed(chunk, header))


def _modes(layout: bytes) -> list[tuple[int, ...]]:
    """The numbers of each outermost mode: `((2,2),3)` has (2, 2) and (3,)."""
    modes: list[tuple[int, ...]] = []
    depth = 0
    for part in layout.split(b",")[:1024]:
        inside = modes.pop() if depth > 1 else ()
        modes.append(inside + integers(part))
        depth += part.count(b"(") - part.count(b")")
    return modes


class _Printed(Record):
    def __init__(self, chunk: Chunk, header: Match) -> None:
        self.place, self.bits = Place.of(chunk, header.start()), int(header[1])
        self.shape = checked_shape([min(prod(mode), 2**61) for mode in _modes(header[2])])
        strides = _modes(header[3])
        flat = len(strides) == len(self.shape) and all(len(mode) == 1 for mode in strides)
        self.layout = tuple(mode[0] for mode in strides) if flat else None
        self.size = prod(self.shape) if header[4] and len(self.shape) <= 4 else 0
        self.width = self.shape[1] if len(self.shape) > 1 else 1
        # Rows are bare numbers: only a prefix no longer than the header's tells them from others.
        before = re.sub(rb"(Sw<[\d,]*>_)?[a-z]*_$", b"", chunk.before(header.start()))
        self.prefix_fields = len(before.split())
        self.numbers = Numbers()
        self.exponents = False

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        while self.numbers.count < self.size and (line := _LINE.search(chunk.text, start, end)):
            start, fields = line.end(), len(line[1].split())
            cut = chunk.last and not line[2] and start == len(chunk.text)
            skipped = self.prefix_fields if cut else fields - self.width
            if not (line[2] or cut) or not 0 <= skipped <= min(self.prefix_fields, fields - 1):
                continue
            row = line[1].split(None, skipped)[-1]
            if _NUMBERS.fullmatch(row) and fields - skipped <= self.width:
                self.numbers.add(chunk, line.end(1) - len(row), line.end(1), fields - skipped)
                self.exponents = self.exponents or b"e" in row
                if not self.exponents:
                    self.prefix_fields = skipped

    def finish(self, log: Log, last: bool) -> None:
        whole = self.numbers.count >= self.size
        if not self.numbers.count or not (whole or last):  # no telling which rows are missing
            self.numbers = Numbers(FLOAT)
        dtype, relative = _FLOATS.get(self.bits, ("f32", 5e-3))
        rounding = Rounding(relative=relative or 5e-3) if self.exponents else Rounding(5e-3)
        log.add(
            self.place,
            "tensor",
            self.shape,
            Strided(self.numbers.limited(prod(self.shape)), _printed_strides(self.shape)),
            rounding,
            dtype if self.numbers.dtype.kind == "f" else f"i{self.bits}",
            nameless=True,
            layout=self.layout,
            notes=missing(whole, last),
        )


def _printed_strides(shape: Shape) -> tuple[int, ...]:
    """Lines follow the first mode, columns the second, and blocks the later ones, last slowest."""
    later = row_major_strides(shape[:1:-1])[::-1]
    return (*row_major_strides(shape[:2]), *(stride * prod(shape[:2]) for stride in later))
