"""Every workaround for Textual and for odd terminals. Only this file uses Textual's internals."""

import asyncio
import codecs
import locale
import os
import re
import select
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.control import Control
from textual import events
from textual._compositor import ChopsUpdate
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message
from textual.screen import Screen

from tensortui.core.text import STAND_INS

_SIGNALS = ("SIGTERM", "SIGHUP", "SIGINT", "SIGWINCH", "SIGTSTP", "SIGCONT", "SIGTTOU", "SIGTTIN")
_ENDING = signal.SIGTERM, signal.SIGHUP, signal.SIGINT
_POLL = 0.03  # seconds until the input thread sees that it should stop


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return "".join(STAND_INS.get(char, "?" * cell_len(char)) for char in lacking), error.end


codecs.register_error("tensortui", _stand_in)


def _encoding() -> str:
    """Python says UTF-8 under LC_ALL=C too, where tmux would draw it as underscores."""
    names = locale.getencoding(), getattr(sys.__stdout__, "encoding", "utf-8")
    return min(names, key=lambda name: "utf" in name.lower())


def _plain_keys(text: str) -> str:
    """Enter may come as a line feed, as when typed before the start. Esc before a key is no Alt."""
    return re.sub(r"\x1b(?=[^[O])", "\x1b[27u", re.sub(r"\r?\n", "\r", text))


class _Output:
    """Standard output, where Textual would use stderr. It outlives a hang-up."""

    def write(self, text: str) -> None:
        data = text.encode(_encoding(), "tensortui")
        with suppress(OSError):
            while data:
                data = data[os.write(1, data) :]

    def flush(self) -> None:
        pass


class _Driver(LinuxDriver):
    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._file = _Output()  # type: ignore[assignment]
        # Standard input may be a pipe that brought a tensor. A terminal's output reads too.
        self.fileno = 0 if self.input_tty else 1
        self.input_tty = True

    def run_input_thread(self) -> None:
        """Textual's own spins after a hang-up, and dies of one key that is not UTF-8."""
        parser, decoder = XTermParser(), codecs.getincrementaldecoder(_encoding())("ignore")
        while not self.exit_event.is_set():
            messages: list[Message] = []
            if select.select([self.fileno], [], [], _POLL)[0]:
                data = b""
                with suppress(OSError):
                    data = os.read(self.fileno, 4096)
                if not data:
                    self._app.call_later(self._app.exit, return_code=128 + signal.SIGHUP)
                    return
                if text := decoder.decode(data):
                    messages += parser.feed(_plain_keys(text))
            for message in [*messages, *parser.tick()]:
                # A change of the window's focus would redraw everything, to no effect.
                if not isinstance(message, events.AppBlur | events.AppFocus):
                    self.process_message(message)

    def _enable_mouse_support(self) -> None:
        """Without a report of every move, which is traffic for nothing."""
        if self._mouse:
            self.write("\x1b[?1000h\x1b[?1006h")


class _ExactUpdate(ChopsUpdate):
    """Textual sends a changed line from its widget's left edge, and this only what changed."""

    def render_segments(self, console: Console) -> str:
        sent: list[str] = []
        for y, start, stop in self.spans:
            for end, (x, strip) in zip(self.chop_ends[y], self.chops[y].items(), strict=False):
                if strip is not None and (left := max(start, x)) < (right := min(stop, end)):
                    sent += (
                        Control.move_to(left, y).segment.text,
                        strip.crop(left - x, right - x).render(console),
                    )
        return "".join(sent)


class TerminalApp(App[None]):
    """Draws in the terminal's own colours, sparingly, and always gives the terminal back."""

    ENABLE_COMMAND_PALETTE = False

    def __init__(self) -> None:
        super().__init__(_Driver, ansi_color=True)
        self.theme = "ansi-dark"  # its background and text are the terminal's, light ones too
        self.animation_level = "none"
        self._disable_notifications = self._disable_tooltips = True  # each costs a layout

    def run_in_terminal(self) -> None:
        """Raises whatever made the app fail, once the terminal is as it was."""
        with _own_loop() as loop, _handlers_kept():
            for number in _ENDING:
                loop.add_signal_handler(number, self.exit, None, 128 + number)
            try:
                self.run(loop=loop)
            finally:
                for number in *_ENDING, signal.SIGTSTP, signal.SIGCONT:
                    loop.remove_signal_handler(number)
        if self._exception:
            raise self._exception

    def on_ready(self) -> None:
        if not self.is_headless:  # Textual's own handlers come back to a blank screen
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGTSTP, self.stop_until_resumed, os.getpid())
            loop.add_signal_handler(signal.SIGCONT, self._continued)

    def redraw(self) -> None:
        self.screen.refresh(layout=True)
        for widget in self.screen.children:
            widget.refresh()

    def stop_until_resumed(self, process: int = 0) -> None:
        """0 is the whole job, as with Ctrl+Z elsewhere. Without a shell, nothing stops."""
        if self.is_headless:
            return
        with self.suspend(), _handlers_kept():
            for number in signal.SIGTSTP, signal.SIGCONT:
                signal.signal(number, signal.SIG_DFL)
            os.kill(process, signal.SIGTSTP)
            _wait_for_the_foreground()
        self.redraw()

    def _continued(self) -> None:
        """After SIGSTOP, which cannot be caught. The shell has reset the terminal since."""
        with _handlers_kept():
            signal.signal(signal.SIGCONT, signal.SIG_DFL)
            _wait_for_the_foreground()
        with self.suspend():
            pass
        self.redraw()

    def _print_error_renderables(self) -> None:
        """The caller reports a failure, without a traceback."""

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        if isinstance(renderable, ChopsUpdate):
            renderable = _ExactUpdate(renderable.chops, renderable.spans, renderable.chop_ends)
        super()._display(screen, renderable)


def _wait_for_the_foreground() -> None:
    """After `bg`, the terminal is the shell's."""
    with suppress(OSError):  # it is not this process's controlling terminal
        while os.tcgetpgrp(1) != os.getpgrp():
            os.kill(os.getpid(), signal.SIGSTOP)


@contextmanager
def _own_loop() -> Iterator[asyncio.AbstractEventLoop]:
    """A debugger may have stopped inside a coroutine, whose loop then steps aside."""
    outer = asyncio._get_running_loop()
    asyncio._set_running_loop(None)
    with ExitStack() as stack:
        stack.callback(asyncio._set_running_loop, outer)
        yield stack.enter_context(asyncio.Runner(loop_factory=asyncio.new_event_loop)).get_loop()


@contextmanager
def _handlers_kept() -> Iterator[None]:
    """Restores signal handlers: Textual leaves its own in the program that called `explore`."""
    handlers = {
        number: signal.getsignal(number) for number in map(signal.Signals.__getitem__, _SIGNALS)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
