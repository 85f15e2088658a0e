"""MLIR's vector.print: `( ( 1, -2 ), ( 3, 0 ) )`."""

import re
from math import prod

from tensortui.core.boxes import MAX_RANK, Shape
from tensortui.formats.logs.numbers import Numbers
from tensortui.formats.logs.reader import SIX_DIGITS, Match, Place, Reader
from tensortui.formats.logs.text import LINE_BYTES, NUMBER, Chunk

_ITEM = rb"(?:\( ){0,%d}+%b(?: \))*+" % (MAX_RANK, NUMBER)
_NUMBER = re.compile(NUMBER)


class Vectors(Reader):
    markers = (b"( 1 )", b"( 1,", b"( 1e", b"( nan", b"( inf")
    header = re.compile(rb"(\((?<!\( \() %b(?:, %b)*+)[ \t,(]*+([\r\n])?" % (_ITEM, _ITEM))

    def begin(self, chunk: Chunk, header: Match) -> None:
        text = header[1]
        if not header[2] and header.end() < len(chunk.text):
            return
        shape = nested_shape(text)
        if shape is None and not header[2] and b"," in text:
            cause = "is cut off" if chunk.last else f"is over {LINE_BYTES >> 20} MB long"
            line = chunk.line_at(header.start())
            self.log.note(f"the vector on line {line} {cause}, so its shape is not known")
        if shape is None or prod(shape) != text.count(b",") + 1 or not _is_regular(text, shape):
            return
        if prod(shape) == 1 and chunk.before(header.start()).rstrip()[-2:].isalpha():
            return  # prose, such as `retries ( 3 )`
        numbers = Numbers()
        numbers.add(chunk, *header.span(1), prod(shape))
        place = Place.of(chunk, header.start())
        self.log.add(
            place, "vector", shape, numbers.limited(prod(shape)), SIX_DIGITS, nameless=True
        )


def nested_shape(text: bytes) -> Shape | None:
    """The shape of the parentheses that `text` starts with, if they close."""
    skeleton = _skeleton(text)
    depth = len(skeleton) - len(skeleton.lstrip(b"("))
    shape: Shape = ()
    for level in range(1, depth + 1):
        end = skeleton.find(b")" * level)
        if end < 0:
            return None
        shape = ((skeleton.count(b",", 0, end) + 1) // prod(shape), *shape)
        if 0 in shape:
            return None
    return shape if len(shape) <= MAX_RANK else None


def _skeleton(text: bytes) -> bytes:
    return _NUMBER.sub(b"", text).replace(b" ", b"")


def _is_regular(text: bytes, shape: Shape) -> bool:
    expected = b""
    for extent in reversed(shape):
        expected = b"(" + b",".join([expected] * extent) + b")"
    return _skeleton(text) == expected
