"""The numbers of one record in the order of printing: located while indexing, parsed later."""

import re
from array import array
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tensortui.core.dtypes import DType
from tensortui.core.source import Block
from tensortui.core.strided import Elements
from tensortui.core.tensor import PrintedSum
from tensortui.formats.logs.text import UNKNOWN, Chunk, Extent, chunk_again

FLOAT = np.dtype(np.float64)  # holds whatever was printed, as it was printed
INTEGER = np.dtype(np.int64)

_PAGE_BYTES = 1 << 16
_SPACES = bytes.maketrans(b",[]()", b"     ")
_NAN_KIND = re.compile(rb"(?<=[nN])\([a-zA-Z]+\)")  # Microsoft's `-nan(ind)`
_DELIMITER = re.compile(rb"[ \]]")
_FRACTION = re.compile(rb"[.eEnN]|-0\b")
_WIDE = re.compile(rb"-?\d{19,}")


@dataclass(slots=True, eq=False)
class _Page:
    extent: Extent
    first: int  # how many numbers come before it
    cuts: "array[int]"  # the start and the end of each stretch of numbers in the chunk's text


class Numbers(Elements):
    """Integers until a fraction is seen. Those past `count` are unknown."""

    def __init__(self, dtype: DType = INTEGER) -> None:
        self.dtype = dtype
        self.count = 0
        self.has_holes = False
        self._pages: list[_Page] = []

    def add(self, chunk: Chunk, start: int, end: int, count: int) -> None:
        """The text from `start` to `end` holds `count` numbers, and punctuation."""
        text = chunk.text
        while end - start > _PAGE_BYTES and (cut := _DELIMITER.search(text, start + 60_000, end)):
            if cut.end() - start > _PAGE_BYTES:
                break
            part = count_numbers(text[start : cut.end()])
            self.add(chunk, start, cut.end(), part)
            start, count = cut.end(), count - part
        if not count:
            return
        page = self._pages[-1] if self._pages else None
        if page is None or page.extent is not chunk.extent or end - page.cuts[0] > _PAGE_BYTES:
            self._pages.append(page := _Page(chunk.extent, self.count, array("I")))
        page.cuts.extend((start, end))
        self.count += count
        self.has_holes = self.has_holes or text.find(UNKNOWN, start, end) >= 0
        if self.dtype is not FLOAT:
            self._widen(text[start:end])

    def _widen(self, text: bytes) -> None:
        if _FRACTION.search(text):
            self.dtype = FLOAT
        elif len(text) > 18 and any(not -(2**63) <= int(n) < 2**63 for n in _WIDE.findall(text)):
            unsigned = all(0 <= int(n) < 2**64 for n in _WIDE.findall(text))
            self.dtype = np.dtype(np.uint64) if unsigned else FLOAT

    def limited(self, size: int) -> "Numbers":
        """As the elements of a tensor of this size."""
        self.count = min(self.count, size)
        self.complete = self.count == size and not self.has_holes
        return self

    def read(self, start: int, count: int) -> Block:
        values, known = np.zeros(count, self.dtype), np.zeros(count, bool)
        at, stop = start, min(start + count, self.count)
        while at < stop:
            page = self._pages[bisect_right(self._pages, at, key=lambda page: page.first) - 1]
            parsed, wanted = _parsed(page, self.dtype), slice(at - page.first, stop - page.first)
            part = parsed.values[wanted]
            into = slice(at - start, at - start + len(part))
            values[into], known[into] = part, True if parsed.known is None else parsed.known[wanted]
            at += len(part) or count
        return Block(values, None if known.all() else known)

    def may_know(self, start: int, stop: int) -> bool:
        return start < self.count


def count_numbers(text: bytes) -> int:
    return len(_tokens(text))


def printed_sum(number: bytes, epsilon: float) -> PrintedSum | None:
    known = not number.endswith(UNKNOWN)
    return PrintedSum(float(number.partition(b"(")[0]), epsilon) if known else None


def _tokens(text: bytes) -> list[bytes]:
    if b"n(" in text or b"N(" in text:
        text = _NAN_KIND.sub(b"", text)
    return text.replace(b"...", b" ").translate(_SPACES).split()


@lru_cache(maxsize=256)  # 13 MB of typical pages, 64 MB at most
def _parsed(page: _Page, dtype: DType) -> Block:
    text, cuts = chunk_again(page.extent).text, page.cuts
    tokens = _tokens(b" ".join([text[a:b] for a, b in zip(cuts[::2], cuts[1::2], strict=True)]))
    known = None
    if text.find(UNKNOWN, cuts[0], cuts[-1]) >= 0:
        known = np.array([not token.endswith(UNKNOWN) for token in tokens], bool)
        tokens = [b"0" if token.endswith(UNKNOWN) else token for token in tokens]
    if dtype.kind == "f":
        return Block(np.fromiter(map(float, tokens), dtype, len(tokens)), known)
    return Block(np.fromiter((int(n) % 2**64 for n in tokens), np.uint64).view(dtype), known)
