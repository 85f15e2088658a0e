"""The op lines of llama.cpp's Hexagon backend, in every generation. They hold no values."""

import re
from collections import Counter, defaultdict, deque
from dataclasses import replace
from functools import lru_cache
from math import prod

from tensortui.core.boxes import checked_shape
from tensortui.core.ops import Op, Operand
from tensortui.core.source import NoValues
from tensortui.formats.logs.numbers import FLOAT
from tensortui.formats.logs.reader import EXACT, Log, Match, Place, Reader
from tensortui.formats.logs.text import Chunk, decoded

_EXTENTS = re.compile(r"[0-9]{1,19}(:[0-9]{1,19}){1,3}!?|NONE")
_TYPE = re.compile(r"[a-z]+[0-9]\w*|NONE")
_BUFFER = re.compile(r"[A-Za-z]\S*")
_PLAIN_TYPE = re.compile(r"(?:b?f|i)(8|16|32|64)")
_NO_VALUES = NoValues(FLOAT)
_QUERY_NOTE = "the backend was asked about this operation; the log does not say that it ran"


class OpLines(Reader):
    markers = (b"ggml-hex:",)
    header = re.compile(
        rb"ggml-hex: (\S{1,40}) (?:(execute|supports|profile)-op )?([\w+]{1,200})( ?: |\|)"
        rb"([^\r\n]{0,8000}+)"
    )

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.ran: list[tuple[Place, Op]] = []
        self.asked: dict[object, tuple[Place, Op]] = {}
        self.counts: dict[bool, Counter[object]] = {False: Counter(), True: Counter()}

    def begin(self, chunk: Chunk, header: Match) -> None:
        device, kind, name, separator, text = header.groups()
        separator = b"|" if separator == b"|" else b" : "
        fields = text.rpartition(separator)[0]  # the last has flags, an answer or timings
        has_buffers = (kind, separator) != (b"profile", b"|")
        op = _parse(device, name, fields, separator, has_buffers)
        if op is None:
            return
        place, key = Place.of(chunk, header.start()), _identity(op)
        if kind == b"supports":
            self.asked.setdefault(key, (place, replace(op, device=None)))
            return
        # One run of an operation may have both an execute line and a profile line.
        mine, other = self.counts[kind == b"profile"], self.counts[kind != b"profile"]
        mine[key] += 1
        if mine[key] > other[key]:
            self.ran.append((place, op))

    def finish(self) -> None:
        # The eval callback may print the same nodes into the same log, with their values.
        tensors, printed = self.log.tensors, defaultdict[object, deque[int]](deque)
        for at, tensor in enumerate(tensors if self.ran else ()):
            if tensor.op:
                printed[tensor.op.op, tensor.op.dst.name, tensor.size].append(at)
        for place, op in self.ran:
            if same := printed.get((op.op, op.dst.name, prod(op.dst.shape))):
                at = same.popleft()
                tensors[at] = replace(tensors[at], op=op)
            else:
                self._add(place, op, ())
        for key, (place, op) in self.asked.items():
            if not any(key in counts for counts in self.counts.values()):
                self._add(place, op, (_QUERY_NOTE,))

    def _add(self, place: Place, op: Op, notes: tuple[str, ...]) -> None:
        dst, layout = op.dst, None
        if dst.byte_strides and (bits := _PLAIN_TYPE.fullmatch(dst.type or "")):
            layout = tuple(stride * 8 // int(bits[1]) for stride in dst.byte_strides)
        details = {"nameless": not dst.name, "layout": layout, "op": op, "notes": notes}
        name = dst.name or "node"
        self.log.add(place, name, dst.shape, _NO_VALUES, EXACT, dst.type, **details)


def _identity(op: Op) -> object:
    return op.op, op.dst.name, *((operand.type, operand.shape) for operand in (*op.src, op.dst))


@lru_cache(maxsize=8192)  # every token repeats the lines, which then share their memory
def _parse(device: bytes, op: bytes, text: bytes, separator: bytes, has_buffers: bool) -> Op | None:
    fields = decoded(text).split(decoded(separator))
    for at in range(len(fields) - 2, 0, -1):  # from the right, since names are free text
        dims = _operands(fields[at], _EXTENTS)
        types = _operands(fields[at + 1], _TYPE, len(dims))
        if dims and types and types[-1] != "NONE" and dims[-1] != "NONE":
            break
    else:
        return None
    rest = [*fields[at + 2 :], "", ""]
    strides = _operands(rest[0], _EXTENTS, len(dims))
    buffers = _operands(rest[bool(strides) or rest[0][:1].isdigit()], _BUFFER, len(dims))
    names = _names(decoded(separator).join(fields[:at]), len(dims) - 1)
    *src, dst = (
        _operand(names[i], types[i], dims[i], strides[i : i + 1], buffers[i : i + has_buffers])
        for i in range(len(dims))
        if dims[i] != "NONE"
    )
    return Op(decoded(op), tuple(src), dst, decoded(device))


def _operands(field: str, pattern: re.Pattern[str], count: int | None = None) -> list[str]:
    """The parts of `a x b -> c`, or nothing if the field is of another kind or was cut."""
    parts = re.split(" x | -> ", field.strip())
    arrow = len(parts) == 1 or " -> " in field
    return (
        parts
        if arrow and count in (None, len(parts)) and all(map(pattern.fullmatch, parts))
        else []
    )


def _names(field: str, inputs: int) -> list[str]:
    if not inputs:
        return [field]
    sources, arrow, result = field.rpartition(" -> ")
    names = (sources if arrow else field).rsplit(" x ", inputs - 1)
    return [*names, *[""] * (inputs - len(names)), result if arrow else ""]


def _operand(name: str, kind: str, dims: str, strides: list[str], buffer: list[str]) -> Operand:
    shape = checked_shape(_reversed(dims))
    steps = _reversed(strides[0]) if strides and strides[0] != "NONE" else ()
    fits = len(steps) == len(shape)
    return Operand(
        name,
        kind,
        shape,
        steps if fits else None,
        not strides[0].endswith("!") if fits else None,
        buffer[0] if buffer else None,
    )


def _reversed(extents: str) -> tuple[int, ...]:
    return tuple(map(int, reversed(extents.rstrip("!").split(":"))))
