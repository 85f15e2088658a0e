"""Elements as text of a known width, so that a page can be laid out before it is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tensortui.core.dtypes import Array, DType, is_integer, significant_bits, widen
from tensortui.measure.statistics import Statistics
from tensortui.render.summary import brief

UNKNOWN = "·"
DIGITS = range(1, 18)
USUAL_DIGITS = 4
_DIFFERENCE_WIDTH = len("+1e-100")


class Notation(StrEnum):
    FIXED = "fixed"
    SCIENTIFIC = "scientific"
    HEX = "hex"


@dataclass(frozen=True)
class NumberFormat:
    notation: Notation
    digits: int  # after the point
    whole: bool
    width: int

    @staticmethod
    def fitting(
        dtypes: Sequence[DType],
        notation: Notation,
        digits: int,
        whole_up_to: float | None = None,
        before_point: int = 2,
    ) -> "NumberFormat":
        """`whole_up_to` is the largest magnitude, if every value is known to be whole.

        A value with more than `before_point` digits there shows fewer after it.
        """
        if whole_up_to is None and all(map(is_integer, dtypes)):
            whole_up_to = 256.0 ** max(dtype.itemsize for dtype in dtypes)
        whole = whole_up_to is not None and notation is not Notation.SCIENTIFIC
        if whole:
            width = max(len("-inf"), len(f"-{2 * (whole_up_to or 0):.0f}"))
        else:
            rest = len("-1.e+00") if notation is Notation.SCIENTIFIC else 2 + before_point
            width = max(_DIFFERENCE_WIDTH, digits + rest)
        if notation is Notation.HEX:
            width = max(width if whole else _DIFFERENCE_WIDTH, *(2 * d.itemsize for d in dtypes))
        return NumberFormat(notation, digits, whole, width)

    def texts(self, values: Array) -> list[str]:
        """Of a one-dimensional array."""
        if self.notation is Notation.HEX:
            return [values[at : at + 1].tobytes()[::-1].hex() for at in range(len(values))]
        if self.whole and is_integer(values.dtype):
            return [f"{value:d}" for value in values.tolist()]
        return [self._text(value) for value in widen(values).tolist()]

    def difference(self, value: float) -> str:
        if value == 0 or not math.isfinite(value):
            return f"{value + 0:g}".replace("-0", "0")
        text = f"{value:+.0f}" if self.whole and value.is_integer() else signed(value)
        return text if len(text) <= self.width else "+" * (value > 0) + _with_exponent(value, 0)

    def relative(self, difference: float, ref: float) -> str:
        """As a percentage of `ref`. Whole numbers, and a `ref` of 0, keep the plain difference."""
        if self.whole or not (difference and ref and math.isfinite(share := difference / ref)):
            return self.difference(difference)
        if abs(share) >= 10:
            return f"{_short(1 + share)}×"
        percent = 100 * abs(share)
        text = f"{percent:.0f}" if percent >= 9.95 else f"{percent:.1f}"
        text = text if percent >= 0.1 else _short(percent) if percent >= 1e-9 else "0.0"
        return f"{'+' if share > 0 else '-'}{text}%"

    def _text(self, value: float) -> str:
        if not math.isfinite(value):
            return str(value)
        if self.whole and value.is_integer():
            return f"{value:.0f}"
        # A small value would pass for zero, so it takes an exponent as a large one does.
        # So does one of which a row of zeros would leave fewer than three digits.
        smallest = max(10.0**-self.digits, min(1e-4, 10.0 ** (2 - self.digits)))
        if self.notation is Notation.FIXED and not 0 < abs(value) < smallest:
            for digits in range(self.digits, 0, -1):
                if len(text := f"{value:.{digits}f}") <= self.width:
                    return text
        scientific = self.notation is Notation.SCIENTIFIC
        for digits in range(self.digits if scientific else 2, -1, -1):
            text = f"{value:.{digits}e}" if scientific else _with_exponent(value, digits)
            if len(text) <= self.width:
                break
        return text


def _with_exponent(value: float, digits: int) -> str:
    """`-2.17e6`: a sign and a zero in the exponent would take the room of two digits."""
    mantissa, exponent = f"{value:.{digits}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def _short(value: float) -> str:
    if 0.001 <= abs(value) < 1:
        return f"{value:.1g}"
    if 1 <= abs(value) < 9999:
        return f"{value:.0f}"
    return _with_exponent(value, 0)


def percent(share: float) -> str:
    """An error in five characters or so: `20%`, `2.1%`, `0.03%`, and `3e-7` below those."""
    if 2 <= share < math.inf:  # unrelated values give a huge figure whose size means nothing
        return ">200%"
    if not 1e-4 <= share < math.inf:
        return _short(share) if share and math.isfinite(share) else f"{share:g}"
    return f"{share:.{0 if share >= 0.0995 else 1 if share >= 0.00095 else 2}%}"


def telling_digits(typical: float, level: float) -> int:
    """Digits after the point that show a typical value, and a change of `level` times that."""
    if not 0 < typical < math.inf:
        return USUAL_DIGITS
    step = math.log10(typical) + math.log10(min(max(level, 1e-7), 2e-3))
    return max(3, min(7, math.ceil(-step)))


def telling_places(typical: float) -> int:
    """Digits before the point. Large values get the room to differ in more than their first."""
    return 1 if typical <= 3 else 2 if typical < 3000 else 4


def whole_up_to(found: Statistics | None) -> float | None:
    """The largest magnitude of a tensor of whole numbers."""
    if found is None or not found.whole_numbers or found.min is None or found.max is None:
        return None
    return max(abs(found.min), abs(found.max))


def signed(value: float) -> str:
    return f"{'+' if value > 0 else ''}{brief(value)}"


def signed_in_full(value: float) -> str:
    """A difference where there is room for it: `+32.67`, `-250`."""
    if value.is_integer() and abs(value) < 1e15:
        return f"{value:+.0f}" if value else "0"
    return f"{value:+.4g}" if math.isfinite(value) and 1e-3 <= abs(value) < 9999 else signed(value)


def in_full(value: Array) -> str:
    """The shortest text that reads back as this one element."""
    if is_integer(value.dtype):
        return str(int(value))
    return str((value if value.dtype.itemsize >= 4 else widen(value).astype(np.float32))[()])


def ulps(ref: Array, test: Array) -> int | None:
    """How many steps of the coarser float type lie between two elements."""
    if is_integer(ref.dtype) or is_integer(test.dtype):
        return None
    dtype = min(ref.dtype, test.dtype, np.dtype(np.float64), key=significant_bits)
    sign, places = 1 << (8 * dtype.itemsize - 1), []
    for value in ref, test:
        with np.errstate(all="ignore"):
            rounded = widen(value).astype(dtype)
        if not np.isfinite(widen(rounded)):
            return None
        bits = int(rounded.view(f"u{dtype.itemsize}"))
        places.append(sign - bits if bits & sign else bits)
    return abs(places[0] - places[1])
