"""What the text around a printed tensor says about it: a name, a shape, an element type."""

import re
from functools import lru_cache
from typing import NamedTuple

from tensortui.core.boxes import Shape
from tensortui.core.dtypes import dtype_name, named_dtype
from tensortui.formats.logs.text import decoded, integers

_LEVEL = rb"(?:DEBUG|INFO|WARNING|WARN|ERROR|TRACE)"
_PREFIX = re.compile(
    rb"(?:[ \t|-]*+(?:"
    rb"\[(?:rank ?\d+|default\d+|%b *+|[^\]\n]{0,40}?\d[:.]\d[^\]\n]{0,40}+)\]:?"  # [rank0]:
    rb"|[A-Z]?[\d/T-]{1,30}+[:.][\d:.,]{4,30}+Z?|\d{2,4}[/-]\d\d(?:[/-]\d\d)?(?= )"  # a time
    rb"|(?:\d+ +\d+ )[VDIWEF] [^:\n]{1,40}:|[VDIWEF](?:\d{4})?(?= \d)"  # logcat, glog
    rb"|%b(?::[\w.]+:|:|(?= ))|(?:\d+ )?[\w.:]{1,80}\.\w{1,3}:\d+\]|\(\w+ pid=\d+\)"
    rb"|>(?= )"  # quoted in a reply
    rb"))*+" % (_LEVEL, _LEVEL)
)
_EXTENTS = rb"(?:\d{1,19}+(?:\[\d+\])?+,? ?)*+"  # ttnn adds the padded extent: `4[32]`
_SHAPE = re.compile(
    rb"(?:\b(?:shape|sizes?)[ =:]*+|(?<![^\s,:=]))(?:[\w.]{0,20}?(?:Size|Shape)\()?"
    rb"[\[(](%b)[\])]\)?" % _EXTENTS
)
_DTYPE = re.compile(
    rb"(?i)(?:\bdtype[ =:]*+)?(?<![\w.])(?:(?:torch|jnp|np|mlx\.core|DataType)(?:\.|::))?"
    rb"(b?float\d+\w*|u?int\d+|bool)\b"
)
_ARGUMENT = rb"\w{1,40}+=(?:[^,()\[\]<>\n]++|\([^()\n]*+\)|\[[^\[\]\n]*+\]|<[^<>\n]*+>)++"
ARGUMENTS = rb"(?:%b,\s*+){0,12}+(?:value=)?\s*+" % _ARGUMENT  # before the values
_SUFFIX = re.compile(
    rb">\s*:\s*(?:tensor|vector|memref)<(?P<dims>(?:\d{1,19}x)*+)(?P<type>\w+)>"
    rb"|\s*+Tensor\[\[(?P<candle>[\d, ]*+)\], (?P<kind>\w+)[^\]\n]*+\]"
    rb"|(?:,\s*+%b){0,12}+\)?>?(?: (?:torch\.Size\(\[[\d, ]*+\]\)|\([\d, ]*+\))(?= *+$))?"
    % _ARGUMENT,
    re.MULTILINE,
)
_WRAPPER = re.compile(
    rb"(?:<tf\.(?:Tensor:|Variable)[^\n]*?numpy=\s*+)?(?:(?<![\w.])[\w.]*?(?:[Tt]ensor|[Aa]rray)\(%b"
    rb"|(?:%%\d+ = |%%cst\w* = )?(?:[\w.]*constant\S* )?dense<\s*+)?\Z" % ARGUMENTS
)
_LONGEST_NAME = 200


class Label(NamedTuple):
    name: str = ""
    shapes: tuple[Shape, ...] = ()  # the likeliest first
    dtype: str | None = None


def logger_prefix(line: bytes) -> bytes:
    """A time, a rank or a level at the start of a line."""
    found = _PREFIX.match(line)
    return found[0] if found else b""


def like(prefix: bytes) -> re.Pattern[bytes]:
    """Matches the same prefix with other numbers, or else nothing."""
    return _outline(re.sub(rb" *\d+", b"0", prefix.rstrip()))


@lru_cache(maxsize=64)
def _outline(prefix: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"(?:%b)?" % re.escape(prefix).replace(b"0", rb" *+\d++"))


def label_after(text: bytes) -> tuple[Label, int]:
    """From the text after the last bracket. Also how much of that belongs to the print."""
    found = _SUFFIX.match(text)
    assert found  # it may be empty
    if kind := found["type"] or found["kind"]:
        shape = integers(found["dims"] or found["candle"] or b"")
        return Label("", (shape,), _dtype(kind.replace(b"ui", b"u"))), found.end()
    return _facts(found[0]), found.end()


def label_before(text: bytes, starts_line: bool) -> Label:
    """From the text before the first bracket: on its line, or on up to two lines above."""
    lines = [line[len(logger_prefix(line)) :] for line in text.splitlines(keepends=True)[-5:]]
    text = b"".join(lines)
    wrapper = _WRAPPER.search(text)
    assert wrapper  # it may be empty
    inner = _facts(wrapper[0])
    *above, line = re.split(rb"\r\n|[\r\n]", text[: wrapper.start()])
    label = _facts(line)
    for line in above[not starts_line :][:-3:-1]:
        if label.name:
            break
        more, line = _facts(line), line.strip()
        if line == b"Parameter containing:":
            continue
        if line.endswith(b"Parameter containing:"):
            more = _facts(line.removesuffix(b"Parameter containing:"))
        elif not (more.shapes or line.endswith((b":", b"=")) or len(line.split()) == 1):
            break
        label = Label(more.name, label.shapes + more.shapes, label.dtype or more.dtype)
    return Label(label.name, inner.shapes + label.shapes, inner.dtype or label.dtype)


def _facts(line: bytes) -> Label:
    shapes = tuple(integers(re.sub(rb"\[\d+\]", b"", text)) for text in _SHAPE.findall(line))
    dtype = next(map(_dtype, _DTYPE.findall(line)), None)
    rest = _DTYPE.sub(b"", _SHAPE.sub(b"", line)).rstrip(b" \t:=,([{<")
    while (opener := max(rest.rfind(b"("), rest.rfind(b"{"))) > rest.rfind(b")"):
        rest = rest[opener + 1 :].rpartition(b",")[2]  # a field: `Output(loss=None, logits=`
    rest = re.sub(rb"\b(?:cpu|cuda:\d+|mps:0)\W*\Z", b"", rest) if shapes else rest
    name = rest.strip(b" \t:=,'\"%#*>-").lstrip(b")]}, ")
    name = name[1:-1] if re.fullmatch(rb"\[[^\]]*\]", name) else name
    is_name = re.search(rb"[A-Za-z\x80-\xff]", name) and len(name) <= _LONGEST_NAME
    return Label(decoded(name) if is_name else "", shapes[::-1], dtype)


def _dtype(word: bytes) -> str | None:
    name = decoded(word).lower().removeprefix("s")
    dtype = named_dtype({"i1": "bool", "index": "i64"}.get(name, name))
    return None if dtype is None else dtype_name(dtype)
