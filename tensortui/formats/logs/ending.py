"""Whether a log's program ran to its end."""

import re

from tensortui.core.text import visible
from tensortui.formats.logs.reader import Log
from tensortui.formats.logs.text import COLOUR, decoded

_TAIL_BYTES = 1 << 15  # a backtrace may follow the cause
_LAST_BYTES = b"\r\n])}>-"  # of a line or a record
_LINE_START = 8  # bytes in which one record's line begins like another's
_CRASH = re.compile(
    rb"(?i:segmentation (?:fault|violation)|core dumped|bus error|illegal (?:hardware )?instruction"
    rb"|floating point exception|stack smashing detected|access violation|double free"
    rb"|fatal (?:signal|python error|error:)|(?:cuda|hip|rocm) error|out of memory\b"
    rb"|assert(?:ion)?\b[^\r\n]{0,400}?failed|(?:exited with|received|terminated by) signal)"
    rb"|\b(?:Aborted|Killed|Terminated)(?=[ \t]*+(?:$|[:(])|  )|Abort trap|Trace/(?:BPT|breakpoint)"
    rb"|\bSIG(?:SEGV|ABRT|BUS|ILL|FPE|KILL)\b|GGML_A(?:SSERT|BORT)|- aborting|DeviceLost"
    rb"|terminate called|terminating (?:with|due to) uncaught|panicked at|ERROR: \w+Sanitizer"
    rb"|LLVM ERROR|Stack dump:|Traceback \(most recent call last\)",
    re.MULTILINE,
)
_HARMLESS = re.compile(rb"Exception ignored [^\n]{0,400}+\n[^\n]{0,100}?Traceback")  # at exit


def crash(log: Log) -> str | None:
    """The words of a crash after the last tensor. Text without tensors must be named as a log."""
    file = log.file
    if not log.tensors and not file.path.endswith((".log", ".err")):
        return None
    start = max(max(log.positions, default=0), file.size - _TAIL_BYTES)
    tail = _HARMLESS.sub(b"", _text(log, start, _TAIL_BYTES).replace(b"\r", b"\n"))
    for line in tail.splitlines():
        if _CRASH.search(line[:1000]):
            return f"{file.path} ends in a crash: {visible(decoded(line.strip()[:120]))}"
    return None


def is_cut(log: Log) -> bool:
    """It ends within a record, or within a line that starts like that of the last record."""
    if log.cut or not log.tensors:
        return log.cut
    tail = _text(log, max(0, log.file.size - _TAIL_BYTES), _TAIL_BYTES)
    if tail[-1:] in _LAST_BYTES:
        return False
    position = max(log.positions)
    before = _text(log, max(0, position - 400), min(400, position))
    header = before.rpartition(b"\n")[2] + _text(log, position, 100)
    return _outline(header).startswith(_outline(tail.splitlines()[-1])[:_LINE_START])


def _text(log: Log, start: int, count: int) -> bytes:
    return COLOUR.sub(b"", log.file.read(start, count))


def _outline(line: bytes) -> bytes:
    """Without what changes from line to line, such as a time."""
    return line.translate(None, b"0123456789 ").removeprefix(b"\xef\xbb\xbf")
