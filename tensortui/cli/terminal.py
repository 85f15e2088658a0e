"""Results go to stdout; progress and errors go to stderr."""

import codecs
import io
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO, cast

from tensortui.core.progress import Progress
from tensortui.core.text import STAND_INS, visible
from tensortui.core.urls import without_secrets

_QUIET_START = 0.5  # seconds; most work is done by then
_REDRAW = 0.1
_BAR = 24


def prepare_streams() -> None:
    """So that printing does not fail on a closed stream, or on text that the encoding lacks."""
    codecs.register_error("tensortui-report", _stand_in)
    for name in "stdout", "stderr":
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, open(os.devnull, "w", errors="replace"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="tensortui-report")


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):  # the caller's stream may be read back
        return "\ufffd", cast(UnicodeDecodeError, error).end
    lacking = error.object[error.start : error.end]
    return "".join(STAND_INS.get(char) or ascii(char)[1:-1] for char in lacking), error.end


def drop(stream: TextIO) -> None:
    """For a stream that failed, or Python would fail again when it flushes at exit."""
    with suppress(io.UnsupportedOperation):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(message: str) -> None:
    try:
        print(f"tensortui: {visible(without_secrets(message))}", file=sys.stderr)
    except OSError:  # the exit status must still be right
        drop(sys.stderr)


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    """Each line with a Rich style, which is used on a terminal only."""
    if not sys.stdout.isatty():
        sys.stdout.writelines(f"{text}\n" for text, _ in lines)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    for text, style in lines:
        console.print(Text(text, style))


class ProgressBar(Progress):
    """One line on a terminal, for work that takes long. Importing Rich would slow all the rest."""

    def __init__(self) -> None:
        self._wanted = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._next = time.monotonic() + _QUIET_START
        self._drawn = False
        self.begin("working", 0)

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            self._draw("")

    def begin(self, activity: str, total: int) -> None:
        self._activity, self._total, self._done = activity, total, 0

    def advance(self, amount: int) -> None:
        self._done += amount
        if self._wanted and time.monotonic() >= self._next:
            self._next, self._drawn = time.monotonic() + _REDRAW, True
            share = min(1.0, self._done / max(1, self._total))
            self._draw(
                f"{visible(self._activity)} [{'#' * int(share * _BAR):-<{_BAR}}] {share:.0%}"
            )

    def _draw(self, text: str) -> None:
        print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
