"""llama.cpp's eval callback, old and new, and its imitation in the conversion scripts."""

import re
from dataclasses import replace
from functools import lru_cache
from math import isfinite

from tensortui.core.boxes import Shape, checked_shape
from tensortui.core.dtypes import named_dtype
from tensortui.core.errors import FormatError
from tensortui.core.ops import Op, Operand
from tensortui.core.tensor import Rounding, Tensor
from tensortui.formats.logs.eval_rows import EvalRows, Header, Stretch
from tensortui.formats.logs.numbers import printed_sum
from tensortui.formats.logs.reader import CUT_NOTE, Log, Match, Place, Reader, Record
from tensortui.formats.logs.text import NUMBER, Chunk, decoded, integers

_FOUR_DECIMALS = Rounding(absolute=5e-5)
_F32_EPSILON = 2.0**-24
_HEADER = re.compile(
    rb" *+(.*?) = \((\w+)\) ++(?:\.\.\. = \{torch\.Size\(\[([\d, ]*)\]\)\}"
    rb"|([\w+]+)\((.*)\) = \{([\d, ]+)\})"
)
_INPUT = re.compile(rb"(?:, )?(.*?)\{(\d+(?:, \d+)*)\}")
_SUM = re.compile(rb"sum *+= *+(%b)[ \t]*+[\r\n]" % NUMBER)
_WITNESSES = 16  # so many sums that match the printed entries are no coincidence


class EvalCallbacks(Reader):
    bracketed = True
    markers = (b"_cb_eval:", b"ggml_debug:")
    header = re.compile(rb"_(?:cb_eval|debug(?<=ggml_debug)):([^\r\n]{0,1000}+)")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.doubtful: list[int] = []  # tensors whose sum may cover only the printed entries

    def begin(self, chunk: Chunk, header: Match) -> None:
        if parsed := _parse_header(header[1]):
            old_tag = header[0].startswith(b"_debug")
            self.open(_Printed(self, chunk, header.start(), parsed, old_tag))
        else:
            self.open(None)

    def finish(self) -> None:
        super().finish()
        tensors = self.log.tensors
        if self.doubtful and not _sums_are_whole([tensors[at] for at in self.doubtful]):
            self.log.note("its sums cover only the printed entries, so they are not used")
            for at in self.doubtful:
                tensors[at] = replace(tensors[at], printed_sum=None)


@lru_cache(maxsize=8192)  # every token repeats the headers, which then share their memory
def _parse_header(text: bytes) -> Header | None:
    match = _HEADER.match(text)
    if match is None:
        return None
    name, kind = decoded(match[1]), decoded(match[2])
    if match[4] is None:
        shape = checked_shape(integers(match[3]))
        return Header(name, kind, shape, None) if len(shape) in (3, 4) else None
    inputs = (Operand(decoded(m[1]), None, _shape(m[2])) for m in _INPUT.finditer(match[5]))
    shape = _shape(match[6])
    return Header(name, kind, shape, Op(decoded(match[4]), (*inputs,), Operand(name, kind, shape)))


@lru_cache(maxsize=1024)
def _shape(extents: bytes) -> Shape:
    """Row-major, without the padding to four axes."""
    shape = checked_shape(integers(extents)[::-1])
    if len(shape) > 4:
        raise FormatError(f"a ggml tensor has four extents, not {len(shape)}")
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    return shape


class _Printed(Record):
    """Only notes where the rows are: a log has too many to look at each."""

    def __init__(
        self, reader: EvalCallbacks, chunk: Chunk, at: int, header: Header, old_tag: bool
    ) -> None:
        self.reader, self.header, self.old_tag = reader, header, old_tag
        self.place = Place.of(chunk, at)
        self.stretches: list[Stretch] = []
        self.dots = False
        self.sum = b""
        # Each slice along the slowest of four axes ends with a sum, in old versions a running one.
        self.sums_due = max(1, header.shape[0]) if header.op and len(header.shape) == 4 else 1

    def feed(self, chunk: Chunk, start: int, end: int) -> None:
        if not self.sums_due:
            return
        text, at = chunk.text, start
        while self.sums_due and (found := _SUM.search(text, at, end)):
            at = found.end()
            if not text[found.start() - 1 : found.start()].strip(b" \t\r\n:]"):
                self.sum, self.sums_due = found[1], self.sums_due - 1
        end = end if self.sums_due else at
        self.stretches.append((chunk.extent, start, end))
        self.dots = self.dots or text.find(b"...", start, end) >= 0

    def finish(self, log: Log, last: bool) -> None:
        name, kind, shape, op = self.header
        rows = EvalRows(self.header, self.stretches, ended=not self.sums_due)
        if not self.dots or max(shape) <= 6:
            rows.complete = rows.source().complete
        total = None
        if self.sum and named_dtype(kind) is not None and (rows.ended or not self.old_tag):
            total = printed_sum(self.sum, _F32_EPSILON)
            if total and op and self.old_tag and not rows.complete:
                self.reader.doubtful.append(len(log.tensors))
        notes = (CUT_NOTE,) if last and not rows.ended and rows.lacks_rows() else ()
        details = {"nameless": not name, "printed_sum": total, "op": op, "notes": notes}
        log.add(self.place, name or "node", shape, rows, _FOUR_DECIMALS, kind, **details)


def _sums_are_whole(shortened: list[Tensor]) -> bool:
    """Builds until August 2025 add up only what they print, and look the same as later ones."""
    witnesses = 0
    for tensor in shortened[: 64 * _WITNESSES]:
        assert tensor.printed_sum and isinstance(tensor.source, EvalRows)
        printed = tensor.source.printed()
        if not len(printed) or not isfinite(mass := float(abs(printed).sum())):
            continue
        slack = len(printed) * (_FOUR_DECIMALS.absolute + _F32_EPSILON * mass) + 1e-6
        if not abs(printed.sum() - tensor.printed_sum.value) <= slack:
            return True
        witnesses += mass > 0
        if witnesses == _WITNESSES:
            break
    return False
