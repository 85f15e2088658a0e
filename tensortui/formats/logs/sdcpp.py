"""stable-diffusion.cpp: `latent (f32): shape(8, 2, 1, 1)`, then `[0, 0, 1, 7] = 0.123456`."""

import re
from math import prod

from tensortui.core.boxes import Index, checked_shape
from tensortui.formats.logs.labels import logger_prefix
from tensortui.formats.logs.literals import REAL
from tensortui.formats.logs.points import Points
from tensortui.formats.logs.reader import SIX_DECIMALS, Log, Match, Place, Reader, Record, missing
from tensortui.formats.logs.text import Chunk, decoded, integers

_ELEMENT = re.compile(rb"\[((?:\d{1,19}+, ){3}\d{1,19}+)\] = +(%b)(?=\s)" % REAL)
_EDGE = 3  # entries that are printed at each end of an axis


class IndexedElements(Reader):
    markers = (b"):shape(",)
    header = re.compile(rb"\((\w{1,12}+)\): shape\(((?:\d{1,19}+, ){3}\d{1,19}+)\)")

    def begin(self, chunk: Chunk, header: Match) -> None:
        self.open(_Elements(chunk, header))


class _Elements(Record):
    def __init__(self, chunk: Chunk, header: Match) -> None:
        self.place, before = Place.of(chunk, header.start()), chunk.before(header.start())
        self.name = decoded(before.removeprefix(logger_prefix(before)).strip())
        self.dtype, self.shape = decoded(header[1]), checked_shape(integers(header[2])[::-1])
        self.words: dict[Index, bytes] = {}

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        for index, word in _ELEMENT.findall(chunk.text, start, end):
            self.words.setdefault(integers(index), word)

    def finish(self, log: Log, last: bool) -> None:
        points = Points(self.words, self.shape, floats=not self.dtype.startswith("i"))
        whole = not self.words or len(self.words) >= prod(min(n, 2 * _EDGE) for n in self.shape)
        details = {"nameless": not self.name, "notes": missing(whole, last)}
        name = self.name or "tensor"
        log.add(self.place, name, self.shape, points, SIX_DECIMALS, self.dtype, **details)
