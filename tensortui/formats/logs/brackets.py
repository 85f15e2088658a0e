"""Numbers in nested brackets, with or without commas, and with `...` for those left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tensortui.core.boxes import MAX_RANK, Shape
from tensortui.core.errors import FormatError
from tensortui.core.tensor import Rounding
from tensortui.formats.logs.literals import REAL, UNSIGNED, Literals, Parsed
from tensortui.formats.logs.placed import Ends, Shortened

UNSIZED_NOTE = "its shape was not printed, so one unknown element stands for each `...`"

# Also MLIR's bit patterns, complex numbers, and NumPy's scalars within a Python list.
VALUE = rb"(?:0x[0-9A-Fa-f]{1,16}+|%b(?: *+[-+] *+%bj)?+|[Tt]rue|[Ff]alse|np\.\w{1,12}+\(%b\))" % (
    REAL,
    UNSIGNED,
    REAL,
)
_DOTS = rb"(?:\.\.\.|\xe2\x80\xa6)"
_CLOSER = rb"(?:; (?:b?f|[iu])\d\d?+(?:, [\w:]{1,30}+)?+)?+\]"  # candle's `Tensor[1.5, 2.5; f32]`
_TOKEN = re.compile(
    rb"[ \t,]*+(?:(\[)|(%b)|(%b)|((?:%b(?=[\s,;\]]|\Z)[ \t,]*+)++)|\Z)" % (_CLOSER, _DOTS, VALUE)
)
_LINE = re.compile(rb"(?:[][ \t,]++|%b|%b(?=[\s,\]]|\Z))*+" % (_DOTS, VALUE))
_IMAGINARY = re.compile(rb"(?<![eE])([-+]) *+(%b)j" % UNSIGNED)
_SCALAR_TYPE = re.compile(rb"np\.\w+\(|\)")
_TRUTH = re.compile(rb"(?i)(tru|fals)e")
_HEX = re.compile(rb"0x\w+")


@dataclass(slots=True)
class _Group:
    """A pair of brackets."""

    count: int = 0
    head: int | None = None  # how many items come before its `...`


class Nest:
    """One print, line by line. Raises FormatError where it is no tensor."""

    def __init__(self) -> None:
        self.literals = Literals()
        self.imaginary = Literals()  # PyTorch gives these a format of their own
        self.bits: dict[int, int] = {}  # values that were printed as bit patterns, by their place
        self.is_complex = self.is_bool = self.has_commas = False
        self.rank = 0
        self._open: list[_Group] = []
        self._first: dict[int, _Group] = {}  # the first that was closed at each depth
        self._value_depth = 0

    @property
    def closed(self) -> bool:
        return not self._open

    def accepts(self, text: bytes, start: int, end: int) -> bool:
        """Whether a line may go on with the print, and is not other output."""
        stop = line.end() if (line := _LINE.match(text, start, end)) else start
        closed = text.count(b"]", start, stop) - text.count(b"[", start, stop)
        return stop == end or closed >= len(self._open)

    def take(self, text: bytes, at: int, end: int) -> int:
        """Reads a line, or up to the last bracket. Returns where it stopped."""
        while at < end:
            if not (token := _TOKEN.match(text, at, end)):
                raise FormatError("other output stands among its numbers")
            at, (opener, closer, dots, values) = token.end(), token.groups()
            if opener:
                self._open_group()
            elif closer:
                self._close_group()
                if self.closed:
                    break
            elif dots:
                if self._open[-1].head is not None:
                    raise FormatError("it has `...` twice in one axis")
                self._open[-1].head = self._open[-1].count
            elif values:
                if self._value_depth not in (0, len(self._open)) or self.rank > len(self._open):
                    raise FormatError("its rows are not nested alike")
                self._value_depth = len(self._open)
                self._open[-1].count += self.add_values(values)
        return at

    def _open_group(self) -> None:
        if len(self._open) == (self._value_depth or MAX_RANK):
            raise FormatError("its brackets are nested too deeply")
        if self._open:
            self._open[-1].count += 1
        self._open.append(_Group())
        self.rank = max(self.rank, len(self._open))

    def _close_group(self) -> None:
        group = self._open.pop()
        if self._first.setdefault(len(self._open), group) != group:
            raise FormatError("its rows differ in length")

    def add_values(self, text: bytes) -> int:
        """Returns how many; a complex number is one."""
        self.has_commas = self.has_commas or b"," in text
        if b"np." in text:
            text = _SCALAR_TYPE.sub(b"", text)
        if b"ue" in text or b"se" in text:
            text, self.is_bool = _TRUTH.sub(lambda word: b"%d" % (len(word[1]) == 3), text), True
        if b"j" in text:
            text, self.is_complex = _IMAGINARY.sub(rb" \1\2", text), True
        words = text.replace(b",", b" ").split()
        for at, word in enumerate(words if b"x" in text else ()):
            if _HEX.fullmatch(word):
                self.bits[self.literals.count + at], words[at] = int(word, 16), b"0"
        if self.is_complex:
            self.imaginary.extend(words[1::2])
            words = words[::2]
        self.literals.extend(words)
        return len(words)

    def rounding(self) -> Rounding:
        parts = [self.literals, *[self.imaginary] * self.is_complex]
        return Rounding(*map(max, zip(*(part.rounding() for part in parts), strict=True)))

    def printed_axes(self) -> list["Printed"]:
        """Of a print that is cut off, as far as they can be told."""
        axes = []
        for depth in range(self.rank):
            whole = depth in self._first
            group = self._first[depth] if whole else self._open[depth]
            head = group.count if group.head is None else group.head
            tail = group.count - head
            if not whole and group.head is not None:  # printers show as many at either end
                tail = max(head, tail)
            axes.append(Printed(head, tail, whole and group.head is None))
        return axes


@dataclass(frozen=True, slots=True)
class Printed:
    """What a print shows of one axis."""

    head: int
    tail: int = 0
    whole: bool = True

    def fits(self, extent: int) -> bool:
        return extent == self.head if self.whole else extent >= self.head + self.tail


def fits(axes: Sequence[Printed], shape: Shape) -> bool:
    return len(axes) == len(shape) and all(map(Printed.fits, axes, shape))


def shortened(numbers: Parsed, axes: Sequence[Printed], shape: Shape) -> Shortened:
    return Shortened(numbers, [Ends(n, a.head, a.tail) for a, n in zip(axes, shape, strict=True)])


class Unsized(Shortened):
    """A print with `...` and no shape. One unknown element stands for each gap."""

    def __init__(self, numbers: Parsed, axes: Sequence[Printed]) -> None:
        ends = [Ends(a.head + a.tail + (not a.whole), a.head, a.tail) for a in axes]
        super().__init__(numbers, ends)
        self.numbers, self.printed = numbers, axes
