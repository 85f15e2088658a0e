"""Numbers whose format nobody states: their values, and how finely they were printed."""

import re
from collections.abc import Sequence

import numpy as np

from tensortui.core.dtypes import Array, Mask
from tensortui.core.source import Block
from tensortui.core.tensor import Rounding
from tensortui.formats.logs.numbers import FLOAT, INTEGER, Numbers
from tensortui.formats.logs.reader import SIX_DIGITS

UNSIGNED = (
    rb"(?:(?:\d{1,400}+(?:\.(?!\.)\d*+)?+|\.\d++)(?:[eE][-+]?\d{1,4})?+"
    rb"|(?i:inf(?:inity)?+|nan(?:\([a-z]{3,4}\))?+))"
)
REAL = rb"[-+]?+" + UNSIGNED

_DIGITS = re.compile(rb"(\d*+)\.?(\d*+)(?:[eE]([-+]?\d++))?")
_SAMPLE = 1000


class Parsed(Numbers):
    """Numbers that are in memory already."""

    def __init__(self, values: Array, known: Mask | None = None) -> None:
        super().__init__(values.dtype)
        self.values, self.count = values, len(values)
        self.known = np.ones(self.count, bool) if known is None else known
        self.has_holes = not self.known.all()
        self.complete = not self.has_holes

    def read(self, start: int, count: int) -> Block:
        wanted = slice(start, start + count)
        lacking = 0, count - len(self.values[wanted])
        values, known = np.pad(self.values[wanted], lacking), np.pad(self.known[wanted], lacking)
        return Block(values, None if known.all() else known)


class Literals:
    """Collects words that match REAL. They stay integers while all are whole."""

    def __init__(self) -> None:
        self.count = 0
        self._parts: list[Array] = []
        self._waiting: list[bytes] = []
        self._sample: list[bytes] = []

    def extend(self, words: Sequence[bytes]) -> None:
        self.count += len(words)
        self._waiting += words
        if len(self._waiting) > 1 << 16:
            self._parse()

    def _parse(self) -> None:
        words, self._waiting = self._waiting, []
        if len(self._sample) < _SAMPLE:  # a zero tells little of the format
            self._sample += [word for word in words if word.strip(b"-+.0")][:_SAMPLE] or words[:1]
        if words:
            self._parts.append(_array(words))

    def array(self) -> Array:
        self._parse()
        if {part.dtype.kind for part in self._parts} == {"i", "u"}:
            unsigned = all(part.min() >= 0 for part in self._parts)
            self._parts = [part.astype(np.uint64 if unsigned else FLOAT) for part in self._parts]
        return np.concatenate(self._parts) if self._parts else np.empty(0, FLOAT)

    def rounding(self) -> Rounding:
        """The most that the printer can have lost, whether it counts decimals or digits."""
        self._parse()
        found = (_DIGITS.fullmatch(word.lstrip(b"-+")) for word in self._sample)
        parts = [match.groups(b"") for match in found if match]
        decimals = {len(fraction) - int(power or 0) for _, fraction, power in parts}
        digits = max((len((whole + part).lstrip(b"0")) for whole, part, _ in parts), default=0)
        finest, scientific = max(decimals, default=0), any(power for *_, power in parts)
        # A few short numbers, or only halves and quarters, are more likely exact than rounded.
        varied = len({fraction[-1:] for _, fraction, _ in parts} - {b"", b"0", b"5"}) > 3
        if not scientific and (finest == 0 or (finest < 3 and not varied)):
            return Rounding(relative=min(SIX_DIGITS.relative, 5 * 0.1**digits))
        if not scientific and len(decimals) == 1:
            return Rounding(absolute=0.5 * 0.1**finest)
        if digits < 3 and not varied:
            return SIX_DIGITS
        return Rounding(0.5 * 0.1**finest if finest > 0 else 0.0, 5 * 0.1**digits)


def _array(words: list[bytes]) -> Array:
    try:
        whole = list(map(int, words))
        return np.array(whole, np.uint64 if max(whole) >= 2**63 else INTEGER)
    except (ValueError, OverflowError):
        return np.array([float(word.partition(b"(")[0]) for word in words], FLOAT)
