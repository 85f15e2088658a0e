"""The line that ggml ports print with each dump: `[Debug] name: [2, 3] first4: ...`."""

import re
from math import prod

from tensortui.core.boxes import checked_shape
from tensortui.formats.logs.numbers import FLOAT, Numbers, count_numbers
from tensortui.formats.logs.reader import SIX_DECIMALS, Match, Place, Reader, missing
from tensortui.formats.logs.text import Chunk, decoded, fixed, integers


class DebugLines(Reader):
    markers = (b"first4:",)
    header = re.compile(
        rb"\[Debug\] ((?:(?!\[Debug\] )[^\r\n]){0,400}?): \[([\d, ]*+)\][ \t]++first4:"
        rb"((?:[ \t]++%b(?=\s)){0,4})" % fixed(6)
    )

    def begin(self, chunk: Chunk, header: Match) -> None:
        name, shape = decoded(header[1]), checked_shape(integers(header[2]))
        numbers = Numbers(FLOAT)
        numbers.add(chunk, *header.span(3), count_numbers(header[3]))
        last = chunk.last and not chunk.text[header.end() : header.end() + 9].strip(b" ")
        self.log.add(
            Place.of(chunk, header.start()),
            name or "tensor",
            shape,
            numbers.limited(prod(shape)),
            SIX_DECIMALS,
            nameless=not name,
            notes=missing(numbers.count == min(4, prod(shape)), last),
        )
