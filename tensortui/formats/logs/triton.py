"""Triton's `device_print`: `pid (0, 0, 0) idx ( 3, 17) a: 0.123456`, in no fixed order."""

import re
from collections import defaultdict

from tensortui.core.boxes import Index, checked_shape
from tensortui.core.errors import FormatError
from tensortui.formats.logs.literals import REAL
from tensortui.formats.logs.points import Points
from tensortui.formats.logs.reader import LOST_NOTE, SIX_DECIMALS, Log, Match, Place, Reader
from tensortui.formats.logs.text import Chunk, decoded, integers

_HEX = rb"-?0x[0-9a-fA-F.]{1,40}+(?:p[-+]\d{1,3})?+"


class DevicePrints(Reader):
    """One tensor for each label and program, and for each turn of a loop."""

    markers = (b"idx(",)
    header = re.compile(
        rb"pid \(([\d, ]{1,80}+)\) idx \(([\d, ]{0,200}+)\)([^\r\n]{0,200}?):? ?"
        rb"(?:\(operand (\d{1,4})\) )?(?<=[ :=])(%b|%b)[ \t]*+(?=[\r\n])" % (_HEX, REAL)
    )

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.places: dict[tuple[str, int], Place] = {}  # by label and rank
        self.printed: defaultdict[tuple[str, int], dict[Index, dict[Index, list[bytes]]]]
        self.printed = defaultdict(dict)

    def begin(self, chunk: Chunk, header: Match) -> None:
        name = decoded(header[3].strip(b" :=")) + (f".{int(header[4])}" if header[4] else "")
        index = integers(header[2])
        if (key := (name, len(index))) not in self.places:
            self.places[key] = Place.of(chunk, header.start())
        block = self.printed[key].setdefault(integers(header[1]), {})
        block.setdefault(index, []).append(_decimal(header[5]))

    def finish(self) -> None:
        for key, programs in self.printed.items():
            try:
                for pid in sorted(programs):
                    self._add(self.places[key], key[0], pid, programs[pid])
            except FormatError as error:
                self.log.reject(self.places[key].line, error)

    def _add(self, place: Place, name: str, pid: Index, block: dict[Index, list[bytes]]) -> None:
        shape = checked_shape([max(axis) + 1 for axis in zip(*block, strict=True)])
        for words in _turns(block):
            points = Points(words, shape)
            notes = (f"printed by pid {pid}", *(() if points.complete else (LOST_NOTE,)))
            details = {"nameless": not name, "notes": notes}
            self.log.add(place, name or "tensor", shape, points, SIX_DECIMALS, **details)


def _turns(block: dict[Index, list[bytes]]) -> list[dict[Index, bytes]]:
    """Several threads may print one element, so a turn that equals the last is no new one."""
    turns: list[dict[Index, bytes]] = []
    for index, words in block.items():
        turns += [{} for _ in range(len(words) - len(turns))]
        for turn, word in zip(turns, words, strict=False):
            turn[index] = word
    return [turn for at, turn in enumerate(turns) if not at or turn.items() - turns[at - 1].items()]


def _decimal(word: bytes) -> bytes:
    if b"x" not in word:
        return word
    try:
        return repr(float.fromhex(word.decode()) if b"p" in word else int(word, 16)).encode()
    except (ValueError, OverflowError):
        raise FormatError(f"{word.decode()} is no number") from None
